"""`playgate demo`: a change's way through a real server, in the commands that a user types."""

import os
import shlex
import tempfile
import time
from contextlib import chdir
from itertools import count
from pathlib import Path

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_authoring.formats.documents import write_playbook
from playgate_cli import terminal
from playgate_cli.card import canary
from playgate_cli.main import main
from playgate_client import Client, describe
from playgate_client.local import token_file
from playgate_server import logs, settings
from playgate_server.background import in_background

SKILL = "ticket-support"
_THUMBS = "--signal thumbs,settle=1s,unscored=pass"
_TASKS_AT_ONCE, _PAUSE_SECONDS = 100, 0.1
_MOST_SECONDS = 120


def play(data: Path | None, listen: str | None, database_url: str | None) -> None:
    logs.configure_logs("warning")
    # A throw-away demo must not touch the server or database that the environment names.
    for name in [name for name in os.environ if name.startswith("PLAYGATE_")]:
        if name != "PLAYGATE_MODEL":
            del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="playgate-demo-") as scratch:
        os.environ["PLAYGATE_DATA"] = str((data or Path(scratch)).resolve())
        chosen = settings.read_settings(
            listen=listen or "127.0.0.1:0", database_url=database_url, http="off"
        )
        terminal.say("Starting a server with the demo company…")
        with in_background(chosen, demo=True) as replica, chdir(scratch):
            if not replica.admin_token:
                raise PlaygateError(
                    Reason.WRONG_STATE, "The tour needs an empty store. Leave out --data."
                )
            _Tour(chosen.data, replica.address).play()


class _Tour:
    def __init__(self, data: Path, address: str) -> None:
        self._data, self._address = data, address
        self._chapters, self._tasks = count(1), count(1)

    def play(self) -> None:
        with self._client("ada") as ada:
            self._chapter("A backend service proposes a change to a playbook, and its evals run.")
            playbook = ada.resolve(skill=SKILL).playbook
            playbook.steps[1].do = "Draft the reply, and say what happens next."
            change = self._propose(ada, playbook, "Customers ask what happens next")

            self._chapter("Tom has no role, so he cannot approve it.")
            self._type(f"changes review {change} --as tom", refused=True)

            self._chapter("Maya leads the team whose agent holds the skill. She reads the card.")
            self._type(f"changes show {change} --as maya")
            self._type(f"changes review {change} --as maya")

            self._chapter(
                "She starts a canary. The server ramps it up, and promotes it if it is safe."
            )
            ramp = "--ramp 5,25,50 --hold 1s --promote-when-safe"
            self._type(f"changes canary {change} {_THUMBS} {ramp} --as maya")
            self._serve_tasks(ada, change, thumbs_down=1)
            self._type(f"playbook show {SKILL} --as runtime")

            self._chapter("The next change passes its evals and never crashes. Customers hate it.")
            playbook.steps[1].do = "Draft the reply in five words or fewer."
            hasty = self._propose(ada, playbook, "Answer faster")
            self._type(f"changes review {hasty} --as maya")
            self._type(f"changes canary {hasty} {_THUMBS} --percent 10 --as maya")
            self._serve_tasks(ada, hasty, thumbs_down=4)
            self._type(f"history skill/{SKILL}")

        self._chapter("Every step is an event that an auditor can read.")
        self._type(f"events --change {change} --as auditor")

        self._chapter("Views are disposable. An operator builds them again from the log.")
        self._type("projections rebuild --as operator")
        terminal.heading("To try it yourself:")
        terminal.say(terminal.cyan("    playgate demo --serve"))

    def _chapter(self, text: str) -> None:
        terminal.heading(f"{next(self._chapters)}. {text}")

    def _type(self, command: str, *, refused: bool = False) -> None:
        terminal.say()
        terminal.say(terminal.cyan(f"$ playgate {command}"))
        if bool(main(shlex.split(command))) != refused:
            raise PlaygateError(Reason.WRONG_STATE, "That step did not go as the demo expects.")

    def _propose(self, ada: Client, playbook: pb.Playbook, reason: str) -> str:
        Path("playbook.yaml").write_text(write_playbook(playbook, None), encoding="utf-8")
        self._type(f"playbook propose {SKILL} playbook.yaml --reason {shlex.quote(reason)} --as ci")
        return describe.short(ada.list_changes(page_size=1).changes[0].id)

    def _serve_tasks(self, ada: Client, change_id: str, thumbs_down: int) -> None:
        """Plays a runtime until the change is closed. No run fails, but some customers complain.

        Of every ten, one does on the live revision, and `thumbs_down` do on the canary.
        """
        served, complaints = {False: count(1), True: count(1)}, list[str]()
        change, deadline = ada.get_change(change_id=change_id), time.monotonic() + _MOST_SECONDS
        with self._client("runtime") as client, client.runtime(agent="support-agent") as runtime:
            while change.state == pb.CHANGE_STATE_CANARY:
                if time.monotonic() > deadline:
                    raise PlaygateError(
                        Reason.WRONG_STATE, "The canary reached no verdict in time."
                    )
                late, complaints = complaints, []
                for task in (f"t-{next(self._tasks)}" for _ in range(_TASKS_AT_ONCE)):
                    skill = runtime.resolve(SKILL, task_id=task)
                    with runtime.run(skill, task_id=task):
                        tenths = thumbs_down if skill.on_canary else 1
                    # Spreads that many complaints evenly over every ten tasks.
                    if -next(served[skill.on_canary]) * tenths % 10 < tenths:
                        complaints.append(task)
                for task in late:
                    runtime.score(SKILL, task, "thumbs", passed=False)
                runtime.flush()
                time.sleep(_PAUSE_SECONDS)
                change = ada.get_change(change_id=change_id)
            terminal.say()
            terminal.say("A simulated runtime served tasks, and later reported each thumbs-down.")
            canary.show(change.canary)
            runtime.wait_for(ada.get_projection_status().head)
            moved = "on" if change.state == pb.CHANGE_STATE_PROMOTED else "back on"
            version = runtime.resolve(SKILL, task_id=task).version
            terminal.say()
            terminal.say(f"With no person involved, the runtime is {moved} v{version}.")

    def _client(self, name: str) -> Client:
        return Client(self._address, token_file(self._data, name).read_text())
