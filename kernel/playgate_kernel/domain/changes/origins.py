"""Where a proposal comes from: its writer, the runs that it cites, and the limits on agents."""

from collections.abc import Iterable, Iterator

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import digest, fold, kind_of
from playgate.quoting import quote
from playgate.states import OPEN
from playgate.times import when
from playgate_kernel.domain.access import roles
from playgate_kernel.domain.access.holding import holders
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import remembers
from playgate_kernel.domain.lookup import find_run
from playgate_kernel.domain.messages import DAY, copy, nanoseconds, timestamp
from playgate_kernel.domain.secret_shapes import FINGERPRINT
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import change_stream, run_stream
from playgate_kernel.domain.wellformed import name_problems, remark_problems

MAX_EVIDENCE = 1000
MAX_VOUCHED = 1000
MAX_WRITERS = 100
EVIDENCE_DAYS = 7
MAX_OPEN = 500  # Open changes stay in every replica's memory, and an agent can loop.


def origin_problems(state: State, origin: pb.Origin) -> Iterator[Problem]:
    if not origin.ByteSize():
        return
    if len(origin.also_written_by) > MAX_WRITERS:
        yield Problem("origin.also_written_by", f"names more than {MAX_WRITERS} people; name fewer")
    first = [("origin.written_by", origin.written_by)] if origin.written_by else []
    others = enumerate(origin.also_written_by[:MAX_WRITERS])
    for field, name in first + [(f"origin.also_written_by[{i}]", name) for i, name in others]:
        if not ((writer := state.principal(name)) and roles.is_person(writer)):
            advice = "correct it, or have an admin add them with `playgate principals add`"
            yield Problem(field, f"{quote(name)} is not a person in the directory; {advice}")
    if len(origin.evidence) > MAX_EVIDENCE:
        yield Problem("origin.evidence", f"cites more than {MAX_EVIDENCE:,} runs; cite fewer")
    if len(origin.vouched) > MAX_VOUCHED or not all(map(FINGERPRINT.fullmatch, origin.vouched)):
        text = (
            f"must be up to {MAX_VOUCHED:,} fingerprints of 12 hex digits, as a refusal gives them"
        )
        yield Problem("origin.vouched", text)
    if origin.run_id:
        yield from name_problems("origin.run_id", origin.run_id)
    yield from remark_problems("origin.source", origin.source, required=False)
    yield from remark_problems("origin.location", origin.location, required=False)
    yield from remark_problems("origin.import_digest", origin.import_digest, required=False)


def checked_origin(decision: Decision, resource: str, origin: pb.Origin) -> pb.Origin:
    state, origin = decision.state, copy(origin)
    if not (origin.ByteSize() or roles.is_agent(decision.actor)):
        return origin
    if writer := state.principal(origin.written_by):
        origin.written_by = writer.name
    others = filter(None, map(state.principal, origin.also_written_by))
    origin.also_written_by[:] = [writer.name for writer in others]
    if roles.is_agent(decision.actor):
        origin.machine_written = True
        if len(holders(state, resource)) > 1:
            raise PlaygateError(
                Reason.NOT_SOLE_HOLDER,
                f"Other agents hold {resource} too, so a person must propose this change.",
            )
    state.require(pb.RunRecord, map(run_stream, filter(None, [origin.run_id, *origin.evidence])))
    refuse_any(_evidence_problems(decision, origin), Reason.BAD_EVIDENCE)
    cited = (find_run(state, run_id) for run_id in origin.evidence)
    origin.evidence_digest = evidence_digest(cited) if origin.evidence else ""
    return origin


def evidence_digest(cited: Iterable[pb.RunRecord]) -> str:
    """Runs are not in the log, so this is what shows later that they are the ones it rested on."""
    lines = (f"{digest(each.run.SerializeToString())} {each.payload_digest}\n" for each in cited)
    return digest("".join(lines).encode())


def _evidence_problems(decision: Decision, origin: pb.Origin) -> Iterator[Problem]:
    by_agent, name = roles.is_agent(decision.actor), fold(decision.actor.name)
    # The run that an agent is in has usually not been reported yet.
    current = decision.state.get(pb.RunRecord, run_stream(origin.run_id))
    if by_agent and current and fold(current.run.agent) != name:
        yield Problem("origin.run_id", "is not this agent's run")
    for index, run_id in enumerate(origin.evidence):
        field = f"origin.evidence[{index}]"
        record = decision.state.get(pb.RunRecord, run_stream(run_id))
        if record is None or (by_agent and fold(record.run.agent) != name):
            yield Problem(field, f"{run_id[:140]!r} is not a run that this caller can cite")
        elif by_agent and record.run.verdict != pb.VERDICT_PASS:
            yield Problem(field, f"{run_id} did not pass; an agent cites only runs that did")
        elif by_agent and decision.now - nanoseconds(record.time) > EVIDENCE_DAYS * DAY:
            yield Problem(field, f"{run_id} is over {EVIDENCE_DAYS} days old; cite a newer run")


def require_turn(decision: Decision, resource: str) -> None:
    """An agent has one open proposal for a skill, and makes one a day at most."""
    who = decision.actor
    if roles.is_agent(who) and decision.state.open_machine_written(who.name) >= MAX_OPEN:
        raise PlaygateError(
            Reason.LIMIT_REACHED,
            f"{who.name} has {MAX_OPEN} open changes. Wait for a person to review some.",
        )
    last = decision.state.get(pb.LastProposal, proposal_key(who.name, resource))
    if last is None:
        return
    change = decision.state.get(pb.Change, change_stream(last.change_id))
    if change and change.state in OPEN:
        raise PlaygateError(
            Reason.PROPOSAL_OPEN, f"Change {change.id} is still open. Amend it, or wait."
        )
    # One that is dated further ahead was made under a wrong clock, and must not bind until then.
    if abs(decision.now - nanoseconds(last.time)) < DAY:
        allowed = nanoseconds(last.time) + DAY
        raise PlaygateError(
            Reason.TOO_SOON,
            f"An agent proposes once in 24 hours. Try after {timestamp(allowed).ToJsonString()}.",
        )


def proposal_key(agent: str, resource: str) -> str:
    return fold(f"{agent}@{resource}")


@remembers("change_proposed")
def _remember_proposal(state: State, event: pb.Event) -> None:
    proposer = state.principal(event.actor)
    of_skill = kind_of(event.resources[0]) == "skill"
    if of_skill and proposer and proposer.kind == pb.PRINCIPAL_KIND_AGENT:
        last = pb.LastProposal(change_id=event.stream.removeprefix("change/"), time=when(event))
        state.put(proposal_key(event.actor, event.resources[0]), last)
