"""A company on the pure rules, for tests that read as given, when, then."""

from collections import defaultdict
from contextlib import contextmanager
from itertools import count

import pytest

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.names import digest
from playgate.rules import RULES_VERSION
from playgate_kernel.domain.canaries.counting import CountCanary
from playgate_kernel.domain.canaries.tasks import Tasks, as_counts
from playgate_kernel.domain.changes import actions, cards
from playgate_kernel.domain.changes.results import RecordEval
from playgate_kernel.domain.decide import decide
from playgate_kernel.domain.decision import Command
from playgate_kernel.domain.directory.principals import CreateFirstAdmin
from playgate_kernel.domain.evolve import replay
from playgate_kernel.domain.kinds.file_facts import facts_of
from playgate_kernel.domain.lookup import content_of, find_change
from playgate_kernel.domain.messages import SECOND, copy
from playgate_kernel.domain.orders.carrying_out import FollowOrder
from playgate_kernel.domain.runs import reports, scores
from playgate_kernel.domain.state import Missing, State
from playgate_kernel.domain.streams import counts_key

PASSED, FAILED, NOT_RUN = pb.OUTCOME_PASSED, pb.OUTCOME_FAILED, pb.OUTCOME_NOT_RUN
PENDING = pb.OUTCOME_PENDING
PERSON, AGENT, SERVICE = (
    pb.PRINCIPAL_KIND_PERSON,
    pb.PRINCIPAL_KIND_AGENT,
    pb.PRINCIPAL_KIND_SERVICE,
)
GUARDRAIL = "Never refund over $50."


def case(name="reads-first"):
    return pb.Case(name=name, ask=f"Do {name}.", expect=[pb.PlanStep(tool="read")])


def playbook(goal="Help.", **sections):
    return pb.Playbook(goal=goal, **{"guardrails": [GUARDRAIL], **sections})


def skill(goal="Help.", cases=("reads-first",), **fields):
    fields = {"playbook": playbook(goal), "tools": ["read"], **fields}
    return pb.Content(skill=pb.Skill(evals=[case(name) for name in cases], **fields))


def agent(team="support", skills=(), **fields):
    return pb.Content(agent=pb.Agent(team=team, skills=skills, **fields))


@contextmanager
def refused(reason, saying=None):
    with pytest.raises(PlaygateError, match=saying) as caught:
        yield caught
    assert caught.value.reason.name == reason, caught.value


class World:
    """ada is the admin, maya leads support and pat leads sales; tom has no role.

    `helper` (support) alone holds `tickets`. `triage` (support) and `seller` (sales) share
    `lookup`. `curator` (support) holds `notes`, which has no case. Nobody holds `spare`.
    """

    def __init__(self, rules=RULES_VERSION):
        self.state, self.now = State(), 1_800_000_000 * SECOND
        self.state.rules = rules
        self.stored, self.events, self.credentials = [], [], {}
        self.facts = {}  # Of the files that have been uploaded, by digest.
        self.runs, self.tasks = {}, {}
        self._streams, self._serial = defaultdict(list), count()
        self.do(None, CreateFirstAdmin("ada"), token_for="ada")
        for team in ("support", "sales"):
            self.do("ada", pb.CreateTeamRequest(name=team))
        self.hire("maya", leads=["support"])
        self.hire("pat", leads=["sales"])
        self.hire("tom")
        self.hire("audrey", roles=[pb.ROLE_AUDITOR])
        self.hire("otto", roles=[pb.ROLE_OPERATOR])
        self.hire("ci", SERVICE, proposes=["playbook"])
        self.hire("cd", SERVICE, roles=[pb.ROLE_RELEASE])
        self.hire("runtime", SERVICE, roles=[pb.ROLE_RUNTIME])
        if rules >= 2:
            self.hire("pager", SERVICE, roles=[pb.ROLE_RESPONDER])
        for name in ("tickets", "lookup", "spare"):
            self.install(f"skill/{name}", skill())
        self.install("skill/notes", skill(cases=()))
        for name, team, held in [
            ("helper", "support", "tickets"),
            ("triage", "support", "lookup"),
            ("seller", "sales", "lookup"),
            ("curator", "support", "notes"),
        ]:
            self.hire(name, AGENT)
            self.install(f"agent/{name}", agent(team, [held]))

    def do(self, who, request, token_for=None, payload_digest=""):
        """Decides a command as `who`, or as the kernel for None, and keeps its events."""
        facts = self.facts if self.state.rules >= 2 else {}
        fresh = digest(str(next(self._serial)).encode())
        command = Command(request, who and self.credentials[who], fresh, payload_digest, facts)
        self.now += SECOND
        decision = self.ask(lambda state: decide(state, command, self.now))
        self.state.merge(decision.state)
        for event, stored in decision.events:
            self.events.append(event)
            self.stored.append(stored)
            self._streams[event.stream].append(event)
        self._follow([event for event, _ in decision.events if event.stream.startswith("run/")])
        self.recorded = [event.WhichOneof("payload") for event, _ in decision.events]
        if decision.refusal:
            raise decision.refusal
        if token_for:
            self.credentials[token_for] = fresh
        return decision.receipt

    def ask(self, question):
        branch = self.state.branch()
        while True:
            try:
                return question(branch)
            except Missing as missing:
                found = {key: self._load(missing.kind, key) for key in missing.keys}
                branch.supply(missing, {key: each for key, each in found.items() if each})

    def _load(self, kind, key):
        name = key.partition("/")[2]
        if kind is pb.Event:
            stream, _, version = key.rpartition("@")
            return self._streams[stream][int(version) - 1]
        if kind is pb.Counts:
            return self.counts(name)
        if kind is pb.RunRecord and name in self.runs:
            self.runs[name].stream_version = len(self._streams[key])
            return copy(self.runs[name])
        return replay(self._streams[key])

    def counts(self, change_id):
        tasks = Tasks(self.state, {}, self.now)
        tasks.changed = {key: task for key, task in self.tasks.items() if key[0] == change_id}
        return as_counts(sorted(tasks.sums().items()))[counts_key(change_id)]

    @contextmanager
    def _ledger(self):
        ledger = reports.Ledger(self.state, self.runs, Tasks(self.state, self.tasks, self.now))
        yield ledger
        self.runs.update(ledger.changed)
        self.tasks.update(ledger.tasks.changed)

    def _follow(self, events):
        with self._ledger() as ledger:
            for event in events:
                if event.HasField("run_labelled") or event.HasField("run_erased"):
                    ledger.amend(replay([event], ledger.get(event.stream.removeprefix("run/"))))
                else:
                    ledger.enter(replay([event]))

    def monitor(self):
        """Does what a replica does all the time. `recorded` is all that came of it."""
        with self._ledger() as ledger:
            for record in self.runs.values():
                started = record.run.status == pb.RUN_STATUS_RUNNING and reports.counted_in(record)
                if started and reports.due_time(record) <= self.now:
                    ledger.end_overdue(record)
            for key in self.tasks:
                ledger.tasks.settle(key)
        before = len(self.events)
        for change_id in list(self.state.own(pb.Tally)):
            self.do(None, CountCanary(change_id))
        for change in self.state.changes_with_orders():
            self.do(None, FollowOrder(change.id))
        self.recorded = [event.WhichOneof("payload") for event in self.events[before:]]

    def upload(self, path, data, executable=False):
        facts = facts_of(data := data if isinstance(data, bytes) else data.encode())
        self.facts[facts.digest] = facts
        return pb.File(path=path, digest=facts.digest, size=len(data), executable=executable)

    def hire(self, name, kind=PERSON, **access):
        request = pb.CreatePrincipalRequest(name=name, kind=kind, access=pb.Access(**access))
        return self.do("ada", request, token_for=name)

    def set_access(self, name, by="ada", **access):
        return self.do(by, pb.SetAccessRequest(name=name, access=pb.Access(**access)))

    def propose(self, who, resource="skill/tickets", origin=None, reason="Why not.", **edit):
        """With no edit, a playbook that has never been proposed before."""
        if not edit.keys() - {"base"}:
            edit["playbook"] = playbook(f"Help, way {next(self._serial)}.")
        draft = pb.Draft(resource=resource, **edit)
        return self.do(who, pb.ProposeRequest(draft=draft, reason=reason, origin=origin)).change_id

    def amend(self, who, change_id, **edit):
        edit = edit or {"playbook": playbook(f"Help, way {next(self._serial)}.")}
        draft = pb.Draft(resource=self.change(change_id).parts[0].resource, **edit)
        return self.do(who, pb.AmendRequest(change_id=change_id, draft=draft))

    def evaluate(self, change_id, outcome=PASSED, stand_in=False, by_name=None):
        """Answers every pending case, as the eval worker would."""
        change = self.change(change_id)
        for ref in change.cases:
            answer = (by_name or {}).get(ref.name, outcome)
            result = pb.EvalResult(case=ref, outcome=answer, stand_in=stand_in)
            self.do(None, RecordEval(change_id, change.eval_run, result))
        return change_id

    def require_check(self):
        """Has `tickets` require the outside check `suite`, which `tester` reports."""
        self.hire("tester", SERVICE, checks=["suite"])
        self.install("skill/tickets", skill(checks=["suite"]))

    def check(self, change_id, outcome=PASSED, who="tester", name="suite", **fields):
        read = self.as_read(change_id, name=name, outcome=outcome, **fields)
        return self.do(who, pb.ReportCheckRequest(**read))

    def rerun(self, who, change_id):
        return self.do(who, pb.RerunEvalsRequest(change_id=change_id))

    def rebase(self, who, change_id):
        return self.do(who, pb.RebaseRequest(change_id=change_id))

    def as_read(self, change_id, **fields):
        """People here have read what they decide on. `attempt=0` is somebody who names none."""
        change = self.state.get(pb.Change, f"change/{change_id}")
        return {"change_id": change_id, "attempt": change.attempt if change else 0, **fields}

    def approve(self, who, change_id, **fields):
        return self.do(who, pb.ApproveRequest(**self.as_read(change_id, **fields)))

    def waive(self, who, change_id, reason="No model today.", **fields):
        read = self.as_read(change_id, reason=reason, **fields)
        return self.do(who, pb.ApproveWithoutEvalsRequest(**read))

    def canary(self, who, change_id, percent=10, **fields):
        read = self.as_read(change_id, percent=percent, **fields)
        return self.do(who, pb.StartCanaryRequest(**read))

    def promote(self, who, change_id, **fields):
        return self.do(who, pb.PromoteRequest(**self.as_read(change_id, **fields)))

    def reject(self, who, change_id, reason="No.", **fields):
        return self.do(who, pb.RejectRequest(**self.as_read(change_id, reason=reason, **fields)))

    def activate(self, who, version, resource="skill/tickets", reason="Incident."):
        return self.do(who, pb.ActivateRequest(resource=resource, version=version, reason=reason))

    def previous(self, who, resource="skill/tickets"):
        return self.do(
            who, pb.ActivateRequest(resource=resource, previous=True, reason="Incident.")
        )

    def disable(self, who, resource="skill/tickets"):
        return self.do(who, pb.DisableRequest(resource=resource, reason="Incident."))

    def enable(self, who, resource="skill/tickets"):
        return self.do(who, pb.EnableRequest(resource=resource, reason="It is over."))

    def report(self, *runs, who="runtime"):
        request = pb.ReportRunsRequest(reports=[pb.RunReport(run=run) for run in runs])
        reports.require_reporter(reporter := self.state.principal(who))
        checked = self.ask(lambda state: reports.check(state, reporter, request, self.now))
        with self._ledger() as ledger:
            for index, record in checked.records.items():
                try:
                    ledger.enter(record)
                except PlaygateError as error:
                    checked.refused[index] = error
        self.monitor()
        return {index: error.reason.name for index, error in checked.refused.items()}

    def score(self, *given, who="runtime"):
        request = pb.ReportScoresRequest(scores=given)
        scores.require_scorer(scorer := self.state.principal(who))
        checked = self.ask(lambda state: scores.check(state, scorer, request))
        with self._ledger() as ledger:
            for score in checked.scores.values():
                scores.enter(ledger.tasks, score)
        self.monitor()
        return {index: error.reason.name for index, error in checked.refused.items()}

    def passed(self, resource="skill/tickets", by="ci", **edit):
        """A change whose cases have passed, and which waits for a reviewer."""
        return self.evaluate(self.propose(by, resource, **edit), stand_in=by != "ci")

    def reviewed(self, resource="skill/tickets", approver="ada", **edit):
        change_id = self.passed(resource, **edit)
        self.approve(approver, change_id)
        return change_id

    def ship(self, resource="skill/tickets", **edit):
        self.promote("ada", change_id := self.reviewed(resource, **edit))
        return change_id

    def install(self, resource, content):
        change_id = self.evaluate(self.propose("ada", resource, content=content))
        self.waive("ada", change_id)
        self.promote("ada", change_id)
        return change_id

    def change(self, change_id):
        return self.ask(lambda state: find_change(state, change_id))

    def card(self, who, change_id):
        reader = self.state.principal(who)
        return self.ask(
            lambda s: cards.with_card(s, reader, self.now, find_change(s, change_id))
        ).card

    def inbox(self, who):
        reader = self.state.principal(who)
        changes = self.state.own(pb.Change).values()
        return [change.id for change in changes if actions.awaits(self.state, reader, change)]

    def live(self, resource="skill/tickets"):
        return self.state.resource(resource).live

    def content(self, resource="skill/tickets"):
        return content_of(self.live(resource))
