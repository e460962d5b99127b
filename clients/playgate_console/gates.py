"""The gates at which a run waits for a person."""

from starlette.responses import Response

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_console.forms import edited
from playgate_console.visit import Visit, go_to

_ANSWERS = {"approve": pb.GATE_STATE_APPROVED, "refuse": pb.GATE_STATE_REFUSED}


async def gate(visit: Visit) -> Response:
    if visit["reader"]:  # The page's script is asking, on behalf of whoever opened it.
        visit.require_reader()
    found, refusal = await visit.client.get_gate(gate_id=visit["id"]), None
    if visit.posting:
        try:
            await _answer(visit, found)
            return go_to("gates", found.gate.id)
        except PlaygateError as error:
            refusal = error
        found = await visit.client.get_gate(gate_id=found.gate.id)
    execution = await visit.client.get_execution(execution_id=found.gate.execution_id)
    return await visit.show("gate", refusal, found=found, execution=execution)


async def _answer(visit: Visit, found: pb.GetGateResponse) -> None:
    answer = _ANSWERS.get(visit["do"], pb.GATE_STATE_UNSPECIFIED)
    payload = pb.ExecutionPayload(note=visit["note"])
    output = edited(found.text, visit.form.get("output"))
    if answer == pb.GATE_STATE_APPROVED and output != found.text:
        payload.output = output
    await visit.client.answer_gate(gate_id=found.gate.id, answer=answer, payload=payload)
