"""One try at one step: its gate, its conversation with the model, its checks and its checkpoint."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

from playgate import inputs
from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.steps import GATES_BEFORE, covers, label
from playgate.templates import state_keys
from playgate_client.client import Client
from playgate_client.executor import tools, wording
from playgate_client.executor.offering import Offers
from playgate_client.executor.outcome import StepFailed
from playgate_client.executor.scope import Scope
from playgate_client.executor.shell import MAX_TEXT_BYTES
from playgate_client.executor.workplace import Workplace
from playgate_client.runtime.run import storable
from playgate_models.matcher import CannotCheck, matches
from playgate_models.model import Ending, Prices, Reply, Request, ToolCall, ToolResult
from playgate_models.remote import BlockingModel

_FENCED = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
_NOTE_LENGTH = 1_000
_MAX_NOTES = 100


class Host(Protocol):
    """What an attempt needs of its executor."""

    client: Client
    tools: list[tools.HostTool]
    model: BlockingModel
    prices: Prices
    rounds: int
    max_turns: int
    on_gate: Callable[[pb.GateRecord], object]


class Attempt:
    def __init__(self, executor: Host, workplace: Workplace, scope: Scope, offers: Offers) -> None:
        self._executor, self._workplace, self._scope = executor, workplace, scope
        self._client, self._hold = executor.client, workplace.hold
        execution = self._hold.execution
        self._index = execution.done
        self._entry = execution.steps[self._index]
        self._step = scope.steps[self._entry.name]
        self._held: dict[str, Any] = {
            "execution_id": execution.id,
            "epoch": execution.epoch,
            "step": self._index,
        }
        self._tools = offers.tools(self._index) if self._entry.kind == pb.STEP_KIND_WORK else []
        self._is_behind_a_gate = offers.is_behind_a_gate(self._index)
        self._report, self._payload = pb.StepReport(), pb.ExecutionPayload()
        self._began = time.monotonic()

    def run(self, was_interrupted: bool) -> None:
        """Returns once the step is done. A resumed one may only need its review."""
        if not self._entry.HasField("report"):
            try:
                self._scope.require_script(self._step)
                self._pass_gate()
                if was_interrupted:
                    self._ask_before_repeating_a_script()
                self._payload.output = _within_limit("The output", self._produce())
            except StepFailed as failure:
                self._note_error(str(failure))
                self._client.fail_step(**self._held, report=self._measured(), payload=self._payload)
                raise
            self._report.outputs.extend(self._delivered())
            if self._entry.gate == pb.GATE_REVIEW:
                self._payload.summary = self._for_the_reviewer()
            self._hold.until_connected()  # This survives a longer outage than a call's retries do.
            self._client.record_step(**self._held, report=self._measured(), payload=self._payload)
        self._wait(lambda execution: execution.done > self._index)

    def _measured(self) -> pb.StepReport:
        self._report.duration_seconds = max(time.monotonic() - self._began, 0)
        return self._report

    def _for_the_reviewer(self) -> str:
        earlier = wording.approved_before(self._scope, self._step)
        fits = len(f"{earlier}{self._payload.output}".encode()) <= MAX_TEXT_BYTES
        return earlier if fits else "It is too long to repeat here. Read it at the earlier gates."

    def _delivered(self) -> list[str]:
        """The playbook's outputs that are this step's, or that are files which the run wrote."""
        ours = state_keys(self._step) if self._entry.kind != pb.STEP_KIND_CALL else set()
        declared = (output.name for output in self._scope.skill.playbook.outputs)
        # Runbooks name their files relative to this input.
        folder, has_written = self._scope.inputs.get("results_dir", ""), self._workplace.has_written
        delivered = [name for name in declared if name in ours or has_written(folder, name)]
        return [] if self._entry.depth else delivered

    def _pass_gate(self) -> None:
        entry = self._entry
        if entry.gate not in GATES_BEFORE:
            return
        asked = entry.approved or self._hold.execution.state == pb.EXECUTION_STATE_WAITING
        if not (asked or entry.let_through):
            self._ask(wording.step_summary(self._scope, self._step, self._workplace.folder))
        self._wait(lambda execution: execution.steps[self._index].let_through)

    def _ask_before_repeating_a_script(self) -> None:
        """A step's own gate is asked again by the kernel, but that of a call around it is not."""
        entry, script = self._entry, self._step.script
        has_own_gate = entry.gate in GATES_BEFORE or entry.kind == pb.STEP_KIND_CALL
        if script and self._is_behind_a_gate and not has_own_gate:
            self._await_approval(wording.repeat_summary(self._scope, self._step), script)

    def _await_approval(self, summary: str, tool: str) -> None:
        asked = self._ask(summary, tool), pb.GATE_STATE_APPROVED
        self._wait(lambda execution: (execution.gate.id, execution.gate.state) == asked)

    def _ask(self, summary: str, tool: str = "") -> str:
        # A summary is never cut, since what was cut could be what matters.
        payload = pb.ExecutionPayload(summary=_within_limit("The gate's summary", summary))
        return self._client.open_gate(**self._held, tool=tool, payload=payload).gate_id

    def _wait(self, is_over: Callable[[pb.Execution], bool]) -> None:
        """Waits for the kernel, telling the host of the gate if one is open meanwhile."""
        began, waiting = time.monotonic(), pb.EXECUTION_STATE_WAITING
        execution = self._hold.until(lambda now: is_over(now) or now.state == waiting)
        if not is_over(execution):
            self._executor.on_gate(execution.gate)
            self._hold.until(is_over)
        self._began += time.monotonic() - began

    def _produce(self) -> str:
        if self._entry.kind == pb.STEP_KIND_CALL:
            return self._inputs_of_call()
        if self._entry.kind == pb.STEP_KIND_WORK:
            return self._work()
        output, problem = self._checked(self._hold.outputs[self._index - 1])
        if problem:
            raise StepFailed(problem)
        return output

    def _inputs_of_call(self) -> str:
        texts = {each.name: self._scope.expand(each.text) for each in self._step.call.inputs}
        given = {name: text for name, text in texts.items() if text}
        called = self._hold.execution.steps[self._index + 1].skill
        try:
            inputs.check(self._hold.skills[called].playbook.inputs, given)
        except PlaygateError as error:
            raise StepFailed(f"{called} refuses its inputs. {error.message}") from None
        return json.dumps(given, ensure_ascii=False)

    def _work(self) -> str:
        skill, available = self._scope.skill, self._executor.tools
        others = (tool.name for tool in available if tool not in self._tools)
        withheld = [name for name in others if any(covers(each, name) for each in skill.tools)]
        request = Request(
            wording.system(
                self._scope, tools.lacking(available, skill.tools), self._workplace.voice
            ),
            wording.task(self._scope, self._step, withheld),
            tools=[tool.described() for tool in self._tools],
        )
        while True:
            request, reply = self._converse(request)
            output, problem = self._checked(storable(reply.text))
            if not problem:
                return output
            if (rounds := self._report.retries + 1) >= self._executor.rounds:
                raise StepFailed(f"It is still wrong after round {rounds}. {problem}")
            self._note_error(problem)
            self._report.retries += 1
            request = request.followed_by(reply, wording.correction(problem))
            # An approval covers one try, so a gated step may fix its text but not call tools again.
            request = replace(request, may_call=not self._is_behind_a_gate)

    def _checked(self, output: str) -> tuple[str, str]:
        """The output as it would be kept, and what is wrong with it, if anything."""
        if not output.strip() and self._entry.kind == pb.STEP_KIND_WORK:
            return output, "It is empty."
        if schema := self._step.output_schema:
            output = fenced[1] if (fenced := _FENCED.fullmatch(output.strip())) else output
            try:
                meets, why = matches("json_schema", schema, output)
            except CannotCheck as error:
                raise StepFailed(f"The output's schema cannot be checked: {error}.") from None
            if not meets:
                return output, f"It does not meet the schema: {why}"
        problem = self._scope.check(self._step, output)
        # Such a script may act, as by pushing a tag, and may have done so before it failed.
        if problem and (self._is_behind_a_gate or self._scope.name in self._hold.scripts_run_once):
            raise StepFailed(problem)
        return output, problem

    def _converse(self, request: Request) -> tuple[Request, Reply]:
        """Makes the model's tool calls until it answers. Gives the request that it answered."""
        for _ in range(self._executor.max_turns):
            reply = self._reply_to(request)
            if not reply.calls:
                return request, reply
            request = request.followed_by(reply, [self._result(call) for call in reply.calls])
        raise StepFailed(f"The model still calls tools after {self._executor.max_turns} turns.")

    def _reply_to(self, request: Request) -> Reply:
        self._hold.until_connected()
        reply = self._executor.model.ask(request)
        self._report.cost_usd += reply.usage.dollars(self._executor.prices)
        if reply.ending is Ending.BAD_ANSWER:
            raise StepFailed(reply.problem)
        if reply.ending is Ending.NO_ANSWER:  # It says nothing about the step.
            reason = Reason.UNAVAILABLE if reply.temporary else Reason.INVALID_ARGUMENT
            raise PlaygateError(reason, f"{reply.problem.rstrip('.')}. The run can be resumed.")
        return reply

    def _result(self, call: ToolCall) -> ToolResult:
        arguments = json.dumps(call.arguments)
        tool = next((tool for tool in self._tools if tool.name == call.name), None)
        objection = self._why_forbidden(call, arguments) if tool else "This step has no such tool."
        result = ToolResult(call.id, storable(objection), failed=True)
        if tool and not objection:
            self._hold.confirm()
            run_id, entry = self._hold.execution.id, self._entry
            step = tools.CurrentStep(run_id, self._index, entry.skill, entry.name)
            result = tools.use(tool, call, step)
        text = tools.in_words(result)
        _note(self._payload.timeline, call.name, f"{arguments}\n{text}")
        if result.failed:
            self._note_error(f"{call.name}: {text}")
        return result

    def _why_forbidden(self, call: ToolCall, arguments: str) -> str:
        """Why policy forbids a call, if it does. One that needs approval waits for it here."""
        agent, skill = self._hold.execution.agent, self._scope.name
        try:
            checked = self._client.check_action(
                agent=agent, skill=skill, tool=call.name, arguments=arguments
            )
        except PlaygateError as error:
            if error.reason is not Reason.INVALID_ARGUMENT:
                raise
            return error.message
        if checked.ruling == pb.RULING_NEEDS_APPROVAL:
            summary = wording.call_summary(self._scope, self._step, call, checked.message)
            self._await_approval(summary, call.name)
        elif checked.ruling != pb.RULING_ALLOW:
            return f"Policy forbids this call. {checked.message}"
        return ""

    def _note_error(self, text: str) -> None:
        self._report.errors += 1
        _note(self._payload.errors, label(self._entry), text)


def _note(notes: Any, name: str, text: str) -> None:
    """Keeps the latest notes, cut short, so that they fit in the payload beside any output."""
    cut = text if len(text) <= _NOTE_LENGTH else f"{text[:_NOTE_LENGTH]} [cut to fit]"
    notes.add(name=storable(name)[:128], text=storable(cut))
    del notes[:-_MAX_NOTES]


def _within_limit(what: str, text: str) -> str:
    if len((text := storable(text)).encode()) > MAX_TEXT_BYTES:
        raise StepFailed(f"{what} is over 1 MiB. Keep long text in a file.")
    return text
