"""Runs a replica as a process: its logs, its signals, and what it tells whoever started it."""

import asyncio
import gc
import shlex
import signal
import sys
from contextlib import suppress

import uvloop

from playgate.errors import PlaygateError, Reason
from playgate_client.local import default_folder, token_file
from playgate_kernel.log.database import options_in
from playgate_models.model import SET_UP_A_MODEL
from playgate_server.app import Replica, running
from playgate_server.listening import from_here
from playgate_server.logs import configure_logs
from playgate_server.settings import Settings

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def serve(settings: Settings, *, demo: bool = False) -> None:
    configure_logs(settings.log_level, _secrets(settings))
    _tune_the_interpreter()
    with suppress(asyncio.CancelledError):
        uvloop.run(_serve(settings, demo))


def _secrets(settings: Settings) -> list[str]:
    options = options_in(settings.database_url.get_secret_value()) if settings.database_url else {}
    passwords = options.get("password", ""), options.get("sslpassword", "")
    oidc = settings.oidc_client_secret
    return [*settings.model_secrets(), *passwords, oidc.get_secret_value() if oidc else ""]


def _tune_the_interpreter() -> None:
    # Each call makes hundreds of short-lived objects, and what was imported never dies.
    gc.freeze()
    gc.set_threshold(20_000)
    # So that a rebuild or a large batch, on its thread, holds a Resolve up only briefly.
    sys.setswitchinterval(0.0002)


async def _serve(settings: Settings, demo: bool) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None

    def stop() -> None:
        task.cancel()
        for number in _SIGNALS:  # A second signal ends the process at once, which loses nothing.
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)

    for number in _SIGNALS:
        loop.add_signal_handler(number, stop)
    async with running(settings, demo=demo) as replica:
        print(_welcome(settings, replica, demo), flush=True)
        await replica.health.broken.wait()
    raise PlaygateError(Reason.INTERNAL, replica.health.cause)


def _welcome(settings: Settings, replica: Replica, demo: bool) -> str:
    lines = [f"Playgate is listening on {replica.address}. Its data is in {settings.data}."]
    if replica.console:
        lines.append(f"The review console is at {replica.console}/")
    if replica.store.state.held:
        lines.append("The store is held after a restore: only the token that it printed works.")
        lines.append("Repeat what the restore undid, then run `playgate restore --finish`.")
        return "\n".join(lines)
    if replica.admin_token and settings.print_first_token and not demo:
        lines += [f"The token of the first admin, {replica.admin}, is shown only this once:"]
        lines += [f"\n    {replica.admin_token}\n"]
    if has_token := token_file(settings.data, replica.admin).exists():
        lines.append(
            f"On this machine, `playgate` acts as {replica.admin}; `--as NAME` picks another."
        )
        lines.append("Elsewhere, set PLAYGATE_SERVER and PLAYGATE_TOKEN.")
    else:
        lines.append("That folder has no admin's token. Set PLAYGATE_SERVER and PLAYGATE_TOKEN.")
        lines.append("If every admin's token is lost, see `playgate recover-admin --help`.")
    if not settings.has_model():
        answerer = "a scripted stand-in answers the evals" if demo else 'evals will be "not run"'
        lines.append(f"No model is set up, so {answerer}.\n{SET_UP_A_MODEL}")
    lines.append("\nIn another terminal, try:")
    if not has_token:
        lines.append(f"    export PLAYGATE_SERVER={from_here(replica.address)} PLAYGATE_TOKEN=...")
    elif settings.data != default_folder(demo=demo):
        lines.append(f"    export PLAYGATE_DATA={shlex.quote(str(settings.data.resolve()))}")
    if demo:
        lines += [
            "    playgate playbook show ticket-support",
            "    playgate playbook edit ticket-support --as maya",
        ]
    else:
        lines += [
            "    playgate import PATH --reason 'First import' --install",
            "    playgate list skill",
        ]
    return "\n".join(lines)
