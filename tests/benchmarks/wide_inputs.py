"""The inputs of the wide benchmark, and the company that they are tried in."""

import itertools
import json
import random
import tempfile
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from playgate import prompt
from playgate import v1 as pb
from playgate.names import digest
from playgate_authoring.formats import read_skill
from playgate_authoring.formats.messages import to_plain
from playgate_client.local import save_token
from tests.benchmarks import store
from tests.benchmarks.prose import prose
from tests.benchmarks.store import CASE
from tests.support import kinds
from tests.support.issuer import Issuer
from tests.support.model_server import ModelServer
from tests.support.receiver import Receiver

RARE_NEWS = ["canary.rolled_back"]
_serial = itertools.count()


def fresh(stem):
    return f"{stem}-{next(_serial)}"


class Size(NamedTuple):
    """Of a skill. A step has about 200 bytes, and a file 50 KB."""

    steps: int = 20
    files: int = 1
    cases: int = 1


class Subject:
    """A new skill of some size, which an agent of its own is to hold."""

    def __init__(self, size):
        self.name = fresh("subject")
        self.resource = f"skill/{self.name}"
        self.files = {
            f"references/{n}.md": prose(50_000, f"{self.name} {n}").encode()
            for n in range(size.files)
        }
        self.skill = pb.Skill(
            playbook={
                "goal": prose(40, self.name),
                "steps": [{"name": f"Step {n}", "do": prose(140, n)} for n in range(size.steps)],
            },
            tools=["read"],
            files=[
                pb.File(path=path, digest=digest(data), size=len(data))
                for path, data in self.files.items()
            ],
            evals=[
                pb.Case(name=f"case-{n}", ask=f"{n}. {prose(60, n)}", expect=CASE.expect)
                for n in range(size.cases)
            ],
        )
        self.agent = pb.Content(agent={"team": "support", "skills": [self.name], "prompt": "Help."})

    def whole(self):
        return pb.Draft(resource=self.resource, content={"skill": self.skill})

    def edited(self):
        """The playbook with a tenth of its steps reworded, as never before."""
        playbook, edit = pb.Playbook(), fresh("Edit")
        playbook.CopyFrom(self.skill.playbook)
        for step in playbook.steps[::10]:
            step.do += f" {edit}."
        return playbook

    def edit(self):
        return pb.Draft(resource=self.resource, playbook=self.edited())

    def write(self, parent, name):
        """As a folder in the Agent Skills format."""
        head = f"---\nname: {name}\ndescription: For measuring.\nallowed-tools: read\n---\n"
        files = {"SKILL.md": (head + prompt.render(self.skill)).encode(), **self.files}
        if self.skill.evals:
            files["evals/playgate.yaml"] = as_json(self.skill.evals).encode()
        for path, data in files.items():
            (parent / name / path).parent.mkdir(parents=True, exist_ok=True)
            (parent / name / path).write_bytes(data)
        return parent / name


def as_json(value):
    return json.dumps(to_plain(value) if hasattr(value, "DESCRIPTOR") else [*map(to_plain, value)])


def reports(skill, number):
    """Of the first revision, each with a payload of 1 KB."""
    runs = (store.run(skill, 1) for _ in range(number))
    return [pb.RunReport(run=run, payload={"summary": prose(1000, run.id)}) for run in runs]


class Company:
    """A server with two teams, a lead, a knowledge base, a blueprint and outside services."""

    def __init__(self, rig, size=0):
        self.rig, self.model = rig, rig.enter_context(ModelServer())
        self.model.requests = self.model.headers = deque(maxlen=1)  # Or they would fill memory.
        self.issuer, self.receiver = rig.enter_context(Issuer()), Receiver()
        rig.callback(self.receiver.stop)
        self.server = rig.server(
            size,
            anthropic_api_key="not-a-key",
            anthropic_base_url=self.model.url,
            oidc_issuer=self.issuer.url,
            oidc_client_id="playgate",
        )
        self.groups, self.crowds_folder = [], self.folder()
        self.admin = admin = self.server.client("admin")
        for team in ("support", "sales"):
            admin.create_team(name=team)
        lead = {"kind": pb.PRINCIPAL_KIND_PERSON, "access": {"leads": ["sales"]}}
        save_token(self.server.data, "lead", admin.create_principal(name="lead", **lead).token)
        kinds.install(admin, "knowledge_base/faq", kinds.base())
        kinds.install(admin, "knowledge_item/faq/refunds", kinds.item())
        kinds.install(admin, "blueprint/sample", kinds.samples("Help.")["blueprint/sample"])

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self.rig.folder))

    def settle(self):
        self.rig.settle(self.server)

    def service(self, **access):
        """A new one's name. Its token is saved."""
        kind, name = pb.PRINCIPAL_KIND_SERVICE, fresh("service")
        token = self.admin.create_principal(name=name, kind=kind, access=access).token
        save_token(self.server.data, name, token)
        return name

    def checked_skill(self):
        """The name of a new skill and of its outside check, and the service that reports that."""
        checker = self.service(checks=[name := fresh("checked")])
        skill = pb.Skill(playbook={"goal": "Be checked."}, checks=[name])
        kinds.install(self.admin, f"skill/{name}", pb.Content(skill=skill))
        return name, checker

    @contextmanager
    def crowded(self, number):
        """The agent `crowd` gets half that many skills, `crowd-0` and so on, which stay.

        Meanwhile there are a fifth as many mapped groups, and a twentieth as many webhooks.
        """
        admin, names = self.admin, [f"crowd-{n}" for n in range(number // 2)]

        def install(name):
            source = Subject(Size(files=0, cases=0)).write(self.crowds_folder, name)
            _, skill, files = read_skill(source / "SKILL.md", [])
            admin.upload_missing(files.values())
            kinds.install(admin, f"skill/{name}", pb.Content(skill=skill))

        with ThreadPoolExecutor(8) as threads:
            list(threads.map(install, names))
        kinds.install(admin, "agent/crowd", pb.Content(agent={"team": "support", "skills": names}))
        self.groups, hooks = [fresh("group") for _ in range(number // 5)], names[::10]
        for group in self.groups:
            admin.map_group(mapping={"group": group, "access": {"member_of": ["support"]}})
        for name in hooks:
            admin.add_webhook(name=name, url=self.receiver.url, types=RARE_NEWS)
        yield
        for name in hooks:
            admin.remove_webhook(name=name)

    def fill_queue(self, changes):
        """Open changes to 100 held skills. The lead can act on five, which are the oldest."""
        names = [f"queued-{n}" for n in range(100)]
        skill = {"playbook": {"goal": "Help."}, "tools": ["read"], "evals": [CASE]}
        members = {name: pb.Content(skill=skill) for name in names}
        members["seller"] = pb.Content(agent={"team": "sales", "skills": names[:1]})
        members["helper"] = pb.Content(agent={"team": "support", "skills": names[1:]})
        kinds.install(self.admin, "module/queued", kinds.module(**members))

        # With no model each case ends at once as not run, which spares minutes of model calls.
        self.server.stop()
        modelless = self.rig.server(like=self.server)
        admin = modelless.client("admin")

        def propose(name):
            playbook = {"goal": "Help.", "instructions": prose(400, fresh("edit"))}
            draft = pb.Draft(resource=f"skill/{name}", playbook=playbook)
            return admin.propose(draft=draft, reason="To measure.").change_id

        others = random.Random(0).choices(names[1:], k=changes - 5)
        with ThreadPoolExecutor(32) as threads:
            *_, last = threads.map(propose, names[:1] * 5 + others)
        admin.wait_for_evals(last)
        modelless.close()
        self.server.start()
        self.settle()
