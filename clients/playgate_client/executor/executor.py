"""Takes an execution from wherever it stands to its end."""

import json
import logging
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from playgate import inputs as declared_inputs
from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.quoting import quote
from playgate.states import UNFINISHED
from playgate.steps import label
from playgate_client.client import Client
from playgate_client.describe import question
from playgate_client.executor.attempt import Attempt
from playgate_client.executor.hold import Ended, Hold
from playgate_client.executor.offering import Offers
from playgate_client.executor.outcome import Halted, Outcome, StepFailed
from playgate_client.executor.reviews import Approved
from playgate_client.executor.scope import Scope
from playgate_client.executor.shell import Shell
from playgate_client.executor.tools import as_tools, lacking
from playgate_client.executor.workplace import Workplace
from playgate_client.tracing import name_prompt
from playgate_models.model import SET_UP_A_MODEL, Prices
from playgate_models.remote import BlockingModel

if TYPE_CHECKING:
    from anthropic import Anthropic, AnthropicBedrock, AnthropicVertex
    from openai import OpenAI

    from playgate_client.executor.tools import Tool

log = logging.getLogger("playgate")


class Executor:
    """Runs playbooks with the host program's tools. Threads may share it, a run to each.

    `on_gate` is told of each open gate and `on_step` of each step that begins; neither decides
    anything. `prices` are dollars for a million tokens: input, output and, if it is not a tenth
    of the first, read from the cache.
    """

    def __init__(
        self,
        client: Client,
        tools: Iterable["Callable[..., object] | Tool"] = (),
        *,
        folder: str | Path = ".",
        api: "Anthropic | AnthropicBedrock | AnthropicVertex | OpenAI | None" = None,
        model: str | None = None,
        prices: tuple[float, float] | tuple[float, float, float] = (0, 0),
        rounds: int = 3,
        max_turns: int = 30,
        on_gate: Callable[[pb.GateRecord], object] = lambda gate: None,
        on_step: Callable[[pb.Execution], object] = lambda execution: None,
    ) -> None:
        self.client, self.tools, self.model = client, as_tools(tools), BlockingModel(api, model)
        self.prices, self.rounds, self.max_turns = Prices(*prices), rounds, max_turns
        self.on_gate, self._on_step = on_gate, on_step
        secrets = [client._session.token, *self.model.secrets]
        self._shell = Shell(Path(folder).resolve(strict=True), secrets)

    def run(
        self,
        skill: str,
        inputs: Mapping[str, object] | None = None,
        *,
        task_id: str = "",
        agent: str = "",
        persona: str = "",
    ) -> Outcome:
        """Runs a skill to its end, waiting at its gates. Raises `Halted` unless it passes."""
        return self.resume(self.start(skill, inputs, task_id=task_id, agent=agent, persona=persona))

    def start(
        self,
        skill: str,
        inputs: Mapping[str, object] | None = None,
        *,
        task_id: str = "",
        agent: str = "",
        persona: str = "",
    ) -> str:
        """Has the inputs checked and the revisions pinned, and gives the id. Nothing runs yet."""
        given = declared_inputs.as_texts(inputs or {})
        if not self.model.is_set_up:  # Report a bad skill or input before the missing model.
            playbook = self.client.resolve(skill=skill, task_id=task_id).playbook
            declared_inputs.check(playbook.inputs, given)
        self._require_model()
        texts = [pb.NamedText(name=name, text=text) for name, text in given.items()]
        payload = pb.ExecutionPayload(inputs=texts, persona=persona)
        return self.client.start_execution(
            skill=skill, task_id=task_id, agent=agent, payload=payload
        ).execution_id

    def resume(self, execution_id: str) -> Outcome:
        """Goes on from the first step that is not done, on the revisions that it began with."""
        self._require_model()
        failure = ""
        with (
            Hold(self.client, execution_id) as hold,
            tempfile.TemporaryDirectory(prefix="playgate-") as scratch,
        ):
            try:
                self._run_steps(Workplace(self.client, hold, self._shell, Path(scratch)))
            except StepFailed as error:
                failure = str(error)
            except Ended:
                pass
            except PlaygateError as error:
                if not self._was_just_stopped(hold, error):
                    raise
            execution = hold.until_ended()
        outputs = {
            step.name: output
            for step, output in zip(execution.steps, hold.outputs, strict=False)
            if not step.depth and step.kind != pb.STEP_KIND_CALL
        }
        outcome = Outcome(execution, outputs)
        if why := _why_not_passed(execution, hold.skills[execution.skill].playbook, failure):
            raise Halted(f"{why} Note: {hold.note}" if hold.note else why, outcome)
        return outcome

    def propose(self, outcome: Outcome, playbook: pb.Playbook, reason: str) -> pb.Receipt:
        """Ends a run by proposing a better playbook, with the run as its evidence."""
        execution = outcome.execution
        draft = pb.Draft(
            resource=f"skill/{execution.skill}", base=execution.version, playbook=playbook
        )
        origin = pb.Origin(run_id=execution.id, machine_written=True)
        return self.client.propose(draft=draft, reason=reason, origin=origin)

    def _require_model(self) -> None:
        if not self.model.is_set_up:
            message = f"Running a playbook needs a model. {SET_UP_A_MODEL}"
            raise PlaygateError(Reason.INVALID_ARGUMENT, message)

    def _was_just_stopped(self, hold: Hold, refusal: PlaygateError) -> bool:
        """Whether a command was refused because somebody had just stopped the run."""
        if refusal.reason is not Reason.WRONG_STATE or not hold.execution.epoch:
            return False
        return self.client.get_execution(execution_id=hold.execution.id).state not in UNFINISHED

    def _run_steps(self, workplace: Workplace) -> None:
        hold = workplace.hold
        first = hold.until_connected()
        name_prompt(first.skill, first.version)
        for name, skill in hold.skills.items():
            if absent := ", ".join(map(quote, lacking(self.tools, skill.tools))):
                log.warning("%s runs without these tools, which were not given: %s", name, absent)
        offers = Offers(first, hold.skills, self.tools)
        scopes = [Scope(workplace, first.skill, hold.inputs)]
        for index, entry in enumerate(first.steps):
            within = scopes.pop().reviews.so_far if entry.kind == pb.STEP_KIND_RETURN else set()
            scope = scopes[-1]
            if index >= first.done:
                self._on_step(hold.execution)
                was_interrupted = first.epoch > 1 and index == first.done
                Attempt(self, workplace, scope, offers).run(was_interrupted)
            step, output = scope.steps[entry.name], hold.outputs[index]
            if entry.kind == pb.STEP_KIND_CALL:
                called, approved = first.steps[index + 1].skill, scope.reviews.before(step)
                scopes.append(Scope(workplace, called, json.loads(output), approved))
            else:
                scope.remember(step, output)
                own = Approved(index, label(entry), output) if step.gate == pb.GATE_REVIEW else None
                scope.reviews.record(step, own, within)


def _why_not_passed(execution: pb.Execution, playbook: pb.Playbook, failure: str) -> str:
    """Why a run that has ended did not pass, if it did not."""
    match execution.state:
        case pb.EXECUTION_STATE_FAILED:
            return f"Step {label(execution.steps[execution.done])} failed. {failure}"
        case pb.EXECUTION_STATE_REFUSED:
            return (
                f"{execution.gate.answered_by} refused, when asked to {question(execution.gate)}."
            )
        case pb.EXECUTION_STATE_STOPPED:
            return "The run was stopped."
    delivered = {name for step in execution.steps for name in step.report.outputs}
    missing = [o.name for o in playbook.outputs if o.required and o.name not in delivered]
    return f"Its steps are done, but it lacks the outputs {', '.join(missing)}." if missing else ""
