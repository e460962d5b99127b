"""Builds a realistic store of a given size, through the real rules and the real commit path.

Its size counts events and runs, and four in five are runs. There is one skill for each 100, and one
agent for each 1,000. The events are of changes: three in four of them promoted, the others
rejected, and the last 50 left open.
"""

import random
import secrets

from playgate import v1 as pb
from playgate_kernel.domain.canaries.tasks import Tasks
from playgate_kernel.domain.changes.results import RecordEval
from playgate_kernel.domain.decision import Command
from playgate_kernel.domain.directory.principals import CreateFirstAdmin
from playgate_kernel.domain.runs import reports
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import change_stream
from playgate_kernel.evidence import tables
from playgate_kernel.evidence.following import Evidence
from playgate_kernel.log.batch import Batch, Submission, commit, now
from playgate_kernel.log.database import Database
from playgate_kernel.log.events import Log
from playgate_kernel.log.schema import migrate
from playgate_kernel.services.commands import new_token
from tests.benchmarks.prose import sections

CASE = pb.Case(name="opens", ask="Begin.", expect=[pb.PlanStep(tool="read")])
AT_ONCE = 100


def run(skill, version, chance=random, **fields):
    return pb.Run(
        id=secrets.token_hex(16),
        skill=skill,
        version=version,
        task_id=f"t-{chance.randrange(10**9)}",
        status=pb.RUN_STATUS_COMPLETED,
        verdict=pb.VERDICT_PASS if chance.random() < 0.9 else pb.VERDICT_FAIL,
        duration_seconds=chance.uniform(1, 60),
        cost_usd=chance.uniform(0.001, 0.1),
        steps=[{"name": f"Step {n}", "duration_seconds": chance.uniform(0, 9)} for n in range(2)],
        outputs=["reply"],
        **fields,
    )


def propose(admin, skill):
    """A new edit, sent to a running server. Gives its change."""
    draft = pb.Draft(resource=f"skill/{skill}", playbook=sections(skill, secrets.token_hex(8)))
    return admin.propose(draft=draft, reason="Next.").change_id


def approved(admin, skill):
    admin.wait_for_evals(change_id := propose(admin, skill))
    return admin.approve_without_evals(change_id=change_id, reason="No model.").change_id


def generate(url, events):
    """Gives the admin's token."""
    database = Database(url)
    with database.connect() as connection:
        migrate(connection)
        builder = _Builder(Log(database, Evidence()), connection, events)
        builder.build()
        connection.execute("VACUUM ANALYZE")
    database.close()
    return builder.token


class _Builder:
    def __init__(self, log, connection, events):
        self.log, self.connection, self.events = log, connection, events
        self.state, self.chance, self.runs = State(), random.Random(1), 0
        self.token, self.credential = new_token()
        self.skills = [f"skill-{n}" for n in range(events // 100)]

    def build(self):
        self.commit([Command(CreateFirstAdmin("admin"), fresh=self.credential)])
        self.as_admin([pb.CreateTeamRequest(name=f"team-{n}") for n in range(10)])
        drafts = [self.new_skill(name) for name in self.skills]
        drafts += [self.new_agent(n) for n in range(len(self.skills) // 10)]
        for group in (drafts[: len(self.skills)], drafts[len(self.skills) :]):
            for start in range(0, len(group), AT_ONCE):
                self.ship(self.propose(group[start : start + AT_ONCE]))
        while (size := self.state.position + self.runs) < self.events - 100:
            if self.runs < 0.8 * size:
                self.report(min(1000, self.events - 100 - size))
            else:
                changes = self.propose(self.edits(min(AT_ONCE, len(self.skills) // 5)))
                self.ship(changes[len(changes) // 4 :])
                self.as_admin(
                    [
                        pb.RejectRequest(change_id=id, reason="No.")
                        for id in changes[: len(changes) // 4]
                    ]
                )
        self.propose(self.edits(50))

    def new_skill(self, name):
        skill = pb.Skill(playbook=sections(name, 0), tools=["read"], evals=[CASE])
        return pb.Draft(resource=f"skill/{name}", content={"skill": skill})

    def new_agent(self, n):
        agent = pb.Agent(
            team=f"team-{n % 10}", skills=self.skills[n * 10 : n * 10 + 10], prompt="Help."
        )
        return pb.Draft(resource=f"agent/agent-{n}", content={"agent": agent})

    def edits(self, number):
        return [
            pb.Draft(resource=f"skill/{name}", playbook=sections(name, self.chance.random()))
            for name in self.chance.sample(self.skills, number)
        ]

    def propose(self, drafts):
        origin = pb.Origin(machine_written=True)  # So that each waits for its review.
        proposals = [
            pb.ProposeRequest(draft=draft, reason="Better.", origin=origin) for draft in drafts
        ]
        changes = [receipt.change_id for receipt in self.as_admin(proposals)]
        passed = {
            "outcome": pb.OUTCOME_PASSED,
            "asked": "Begin.",
            "got": "read",
            "model": "generator",
        }
        self.commit(
            Command(RecordEval(id, 1, pb.EvalResult(case=case, **passed)))
            for id in changes
            for case in self.state.get(pb.Change, change_stream(id)).cases
        )
        return changes

    def ship(self, changes):
        self.as_admin(
            [
                step(change_id=id)
                for id in changes
                for step in (pb.ApproveRequest, pb.PromoteRequest)
            ]
        )

    def report(self, number):
        batch = []
        for _ in range(number):
            # A few skills do most of the work, as in any company.
            n = int(len(self.skills) * self.chance.random() ** 3)
            version = self.state.resource(f"skill/{self.skills[n]}").live.version
            batch.append(
                {"run": run(self.skills[n], version, self.chance, agent=f"agent-{n // 10}")}
            )
        request, admin = pb.ReportRunsRequest(reports=batch), self.state.principal("admin")
        checked = reports.check(self.state, admin, request, now())
        assert not checked.refused
        ledger = reports.Ledger(self.state, {}, Tasks(self.state, {}, now()))
        for record in checked.records.values():
            ledger.enter(record)
        tables.RunRows(ledger).write(self.connection.cursor(binary=True))
        self.runs += number

    def as_admin(self, requests):
        return self.commit(
            Command(request, self.credential, secrets.token_hex(16)) for request in requests
        )

    def commit(self, commands):
        submissions, outcomes = list(map(Submission, commands)), []
        while undecided := submissions[len(outcomes) :]:
            batch = commit(
                Batch(self.log, self.state, undecided), self.connection.cursor(), alone=True
            )
            self.state.merge(batch.state)
            outcomes += batch.outcomes
        for outcome in outcomes:
            assert isinstance(outcome, pb.Receipt), outcome
        return outcomes
