"""Executions and their gates, with the queries about them. No payload is ever copied here."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb
from playgate.names import fold
from playgate.steps import label
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.declarations import events_of
from playgate_kernel.domain.evolve import evolve
from playgate_kernel.domain.executions import gates
from playgate_kernel.domain.lookup import WHOLE_ID, content_of, find_execution, find_revision
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import execution_stream
from playgate_kernel.log import payloads
from playgate_kernel.services.gateway import Caller
from playgate_projections import queries
from playgate_projections.folds import continued, key_of
from playgate_projections.view import Rows, Table, View

EXECUTION_ROWS = Table(
    "executions",
    pb.Execution,
    {
        "position": ("bigint", lambda execution: execution.position),
        "skill": ("text", lambda execution: fold(execution.skill)),
        "state": ("integer", lambda execution: execution.state),
    },
    ["(position)", "(skill, position)", "(state, position)"],
)
GATE_ROWS = Table(
    "gates",
    pb.GateRecord,
    {
        "position": ("bigint", lambda gate: gate.position),
        "skill": ("text", lambda gate: fold(gate.skill)),
        "state": ("integer", lambda gate: gate.state),
        "execution": ("text", lambda gate: gate.execution_id),
    },
    ["(position)", "(state, position)", "(execution)"],
)


def _fold(
    events: Sequence[pb.Event], executions: Rows[pb.Execution], asked: Rows[pb.GateRecord]
) -> None:
    executions.load(continued(events))
    latest = {}
    for event in events:
        key = key_of(event)
        after = evolve(executions.get(key), event)
        executions.put(key, after)
        if after.HasField("gate"):
            latest[after.gate.id] = copy(after.gate)
    asked.load(latest)
    for key, gate in latest.items():
        asked.put(key, gate)


EXECUTIONS = View("executions", 1, events_of(pb.Execution), [EXECUTION_ROWS, GATE_ROWS], _fold)


class ExecutionQueries(queries.ViewQueries):
    async def get_execution(self, caller: Caller, request: pb.GetExecutionRequest) -> pb.Execution:
        name = request.execution_id.lower()
        if not WHOLE_ID.fullmatch(name):
            reading.require_person(caller.identify(), "look for runs")
            name = await self.key_from(caller, EXECUTIONS, EXECUTION_ROWS, name, "execution")
        state = caller.state
        execution = copy(await caller.store.consult(lambda s: find_execution(s, name)))
        if (who := caller.identify()).name != execution.started_by:
            reading.require_person(who, "read runs that others started")
        if execution.HasField("gate"):
            execution.gate.CopyFrom(gates.shown_to(state, who, execution.gate))
        return execution

    async def list_executions(
        self, caller: Caller, request: pb.ListExecutionsRequest
    ) -> pb.ListExecutionsResponse:
        reading.require_person(caller.identify(), "read runs")
        filters = {"skill = %s": fold(request.skill), "state = ANY(%s)": list(request.states)}
        found, token = await self.page(caller, EXECUTIONS, EXECUTION_ROWS, request, filters)
        for execution in found:
            del execution.steps[:]
        return pb.ListExecutionsResponse(executions=found, next_page_token=token)

    async def get_gate(self, caller: Caller, request: pb.GetGateRequest) -> pb.GetGateResponse:
        reading.require_person(caller.identify(), "read gates")
        key = await self.key_from(caller, EXECUTIONS, GATE_ROWS, request.gate_id.lower(), "gate")

        def read(cursor: Cursor[Any]) -> pb.GetGateResponse:
            query = f"SELECT entity FROM {EXECUTIONS.table_name(GATE_ROWS)} WHERE key = %s"
            [(entity,)] = cursor.execute(query, [key])
            gate = pb.GateRecord.FromString(entity)
            at = partial(payloads.read, pb.ExecutionPayload, execution_stream(gate.execution_id))
            question = at(gate.question_event, cursor)
            found = pb.GetGateResponse(gate=gate, text=question.summary)
            if gate.level == pb.GATE_REVIEW:
                found.text, found.approved_earlier = question.output, question.summary
            found.gate.inputs.extend(at(1, cursor).inputs)
            found.answer.CopyFrom(at(gate.answer_event, cursor))
            return found

        response = await caller.store.query(read)
        if response.text:  # Once the texts are gone, nobody knows which inputs were left out.
            defaults = partial(default_inputs, response.gate.execution_id, response.gate.inputs)
            response.gate.inputs.extend(await caller.store.consult(defaults))
        state = caller.state
        response.gate.CopyFrom(gates.shown_to(state, caller.identify(), response.gate))
        return response

    async def list_gates(
        self, caller: Caller, request: pb.ListGatesRequest
    ) -> pb.ListGatesResponse:
        reading.require_person(caller.identify(), "read gates")
        filters = {
            "state = ANY(%s)": list(request.states),
            "execution = %s": request.execution_id,
            "skill = %s": fold(request.skill),
        }
        found, token = await self.page(caller, EXECUTIONS, GATE_ROWS, request, filters)
        state, who = caller.state, caller.identify()
        shown = [gates.shown_to(state, who, gate) for gate in found]
        return pb.ListGatesResponse(gates=shown, next_page_token=token)


def default_inputs(
    execution_id: str, given: Sequence[pb.NamedText], state: State
) -> list[pb.NamedText]:
    """The defaults of the inputs that a run was not given. One of them may mean production."""
    execution = find_execution(state, execution_id)
    revision = find_revision(state, f"skill/{execution.skill}", execution.version)
    names = {each.name for each in given}
    return [
        pb.NamedText(name=each.name, text=each.default)
        for each in content_of(revision).skill.playbook.inputs
        if each.HasField("default") and each.name not in names
    ]


def run_payload(execution: pb.Execution, cursor: Cursor[Any]) -> pb.RunPayload | None:
    """An execution's payloads, put together as an ordinary run's."""
    kept = payloads.read_all(pb.ExecutionPayload, execution_stream(execution.id), cursor)
    if not kept:
        return None
    whole, notes = pb.RunPayload(), []
    for payload in filter(None, kept.values()):
        whole.inputs.extend(payload.inputs)
        whole.timeline.extend(payload.timeline)
        whole.errors.extend(payload.errors)
        notes.append(payload.note)
    for step in execution.steps[: execution.done]:
        if step.kind != pb.STEP_KIND_CALL and (output := kept.get(step.output_event)):
            whole.step_outputs.add(name=label(step), text=output.output)
    if None in kept.values():
        notes.append("The text of earlier steps is left out, since the whole is over 3 MiB.")
    whole.summary = "\n".join(filter(None, notes))
    return whole
