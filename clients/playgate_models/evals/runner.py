"""Runs one case against a model and says what came of it."""

import asyncio
import logging
from functools import partial

from playgate import v1 as pb
from playgate.cases import CaseFiles, can_pass
from playgate.errors import PlaygateError
from playgate.inputs import fill
from playgate.names import fold
from playgate_models.evals import checks, plans, triggers
from playgate_models.evals.checks import Shortfall
from playgate_models.evals.conversation import Conversation, earlier_messages
from playgate_models.evals.setting import Setting
from playgate_models.evals.transcripts import transcript
from playgate_models.model import SET_UP_A_MODEL, Ending, Model, Reply, Request, Usage, capped

# Results stay in the log for good, so each of their texts is cut to this many characters.
# Checks see the whole answer.
MAX_TEXT = 4_000
MAX_FILES_READ = 100
NO_MODEL = f"The server has no model. {SET_UP_A_MODEL} Then restart it."

_log = logging.getLogger("playgate")


async def run_case(
    model: Model | None, setting: Setting, case: pb.Case, judge: Model | None = None
) -> pb.EvalResult:
    """The case's result on the prompt that a runtime would get. Raises only if cancelled."""
    if (why := obstacle(case, setting.home)) or model is None:
        return not_run(case, why or NO_MODEL)
    case_run = _CaseRun(model, judge or model, setting, case)
    try:
        await case_run.run()
    except PlaygateError as error:
        why = f"A file of the case could not be read. {error.message}"
        case_run.shortfalls.append(Shortfall(pb.OUTCOME_NOT_RUN, why))
    except Exception:
        _log.exception("A fault stopped the case %s.", case.name)
        why = "A bug in Playgate stopped the case. The server's log has the details."
        case_run.shortfalls.append(Shortfall(pb.OUTCOME_NOT_RUN, why))
    return case_run.result()


def obstacle(case: pb.Case, home: pb.Skill) -> str:
    """Why no model could run the case, if that is so."""
    # With its files, a case that cannot pass could only begin to fail.
    if needs := CaseFiles(home).unmet_needs(case) if can_pass(case) else case.needs:
        return (
            f"The case needs {', '.join(needs)}, and evals run no real tool and fetch nothing. "
            "Give it `files` or `mocks` instead, or answer it with an outside check."
        )
    if not (case.expect or case.checks or case.HasField("should_trigger")):
        return "The case expects nothing. Give it `expect` or `checks`."
    return ""


def not_run(case: pb.Case, why: str) -> pb.EvalResult:
    expected = [plans.expectation(case)] if case.expect else []
    expected += [triggers.expectation(case)] if case.HasField("should_trigger") else []
    expected += map(checks.expectation, case.checks)
    return pb.EvalResult(
        case=pb.CaseRef(name=case.name),
        outcome=pb.OUTCOME_NOT_RUN,
        asked=capped(case.ask, MAX_TEXT),
        expected=capped("\n".join(expected), MAX_TEXT),
        detail=capped(why, MAX_TEXT),
    )


class _CaseRun:
    """One run of one case. It passes only if it ends without a shortfall."""

    def __init__(self, model: Model, judge: Model, setting: Setting, case: pb.Case) -> None:
        self.model, self.judge = model, judge
        self.setting, self.case = setting, case
        self.conversation = Conversation(setting, case)
        self.replies: list[Reply] = []
        self.got: list[str] = []
        self.shortfalls: list[Shortfall] = []

    async def run(self) -> None:
        if self.case.HasField("should_trigger"):
            await self._check_trigger()
        elif (prompt := self._prompt()) is not None:
            if self.case.expect:
                await self._check_plan(prompt)
            if self.case.checks:
                await self._check_answer(prompt)

    def result(self) -> pb.EvalResult:
        failures_first = sorted(self.shortfalls, key=lambda s: s.outcome != pb.OUTCOME_FAILED)
        result = not_run(self.case, "\n".join(detail for _, detail in failures_first))
        result.outcome = failures_first[0].outcome if failures_first else pb.OUTCOME_PASSED
        result.got = capped("\n".join(self.got), MAX_TEXT)
        result.model = capped(self.replies[0].model if self.replies else "", MAX_TEXT)
        result.stand_in = self.model.stand_in
        usage = sum((reply.usage for reply in self.replies), Usage())
        result.input_tokens = _uint32(usage.input_tokens)
        result.output_tokens = _uint32(usage.output_tokens)
        result.transcript.extend(transcript(self.conversation))
        result.files_read.extend(self.conversation.workspace.bundled_read()[:MAX_FILES_READ])
        return result

    def _prompt(self) -> str | None:
        playbook = self.setting.skill.playbook
        # With no playbook, as in a comparison with no skill, there is no form to fill.
        if not (self.case.inputs and playbook.goal):
            return self.setting.prompt
        try:
            return fill(self.setting.prompt, playbook, {i.name: i.text for i in self.case.inputs})
        except PlaygateError as error:
            self._fail(f"The playbook does not take the case's inputs. {error.message}")
            return None

    async def _check_trigger(self) -> None:
        request = triggers.request(self.setting, self.case)
        replies = await asyncio.gather(*(self._ask(request) for _ in range(triggers.TRIES)))
        picks = list(map(triggers.pick, replies))
        self.got.append("It picked: " + ", ".join(pick or "(no answer)" for pick in picks))
        own, wanted = fold(self.setting.name), self.case.should_trigger
        right = sum((pick == own) == wanted for pick in picks if pick is not None)
        lost = [reply.problem for reply in replies if reply.ending is Ending.NO_ANSWER]
        if right + len(lost) < triggers.MAJORITY:
            self._fail(f"Not met: {triggers.expectation(self.case)}.")
        elif right < triggers.MAJORITY:
            self.shortfalls.append(Shortfall(pb.OUTCOME_NOT_RUN, lost[0]))

    async def _check_plan(self, prompt: str) -> None:
        skill, earlier = self.setting.skill, earlier_messages(self.case)
        question = plans.question(skill, await self.conversation.workspace.question())
        request = Request(prompt, question, plans.schema(skill), may_call=False, earlier=earlier)
        if (text := self._text_of(await self._ask(request))) is None:
            return
        plan = plans.parse(text)
        if plan is None:
            self.got.append(text)
            self._fail("The answer is not a plan.")
            return
        self.got.append(plans.in_words(plan) or "An empty plan")
        if fault := plans.fault(plan, skill, self.case):
            self._fail(fault)

    async def _check_answer(self, prompt: str) -> None:
        if (answer := self._text_of(await self.conversation.run(prompt, self._ask))) is None:
            return
        self.got.append(answer)
        await self._apply([c for c in self.case.checks if not c.HasField("criterion")], answer)
        # A judge costs money and cannot save a case that has failed.
        if not any(outcome == pb.OUTCOME_FAILED for outcome, _ in self.shortfalls):
            await self._apply([c for c in self.case.checks if c.HasField("criterion")], answer)

    async def _apply(self, chosen: list[pb.Check], answer: str) -> None:
        ask_judge = partial(self._ask, model=self.judge)
        found = await asyncio.gather(
            *(checks.shortfall(check, self.conversation, answer, ask_judge) for check in chosen)
        )
        self.shortfalls += filter(None, found)

    def _text_of(self, reply: Reply) -> str | None:
        if reply.ending is Ending.ANSWERED and reply.text.strip():
            return reply.text
        outcome = pb.OUTCOME_NOT_RUN if reply.ending is Ending.NO_ANSWER else pb.OUTCOME_FAILED
        self.got.append(reply.text)
        self.shortfalls.append(Shortfall(outcome, reply.problem or "The model's answer was empty."))
        return None

    def _fail(self, why: str) -> None:
        self.shortfalls.append(Shortfall(pb.OUTCOME_FAILED, why))

    async def _ask(self, request: Request, model: Model | None = None) -> Reply:
        reply = await (model or self.model).ask(request)
        self.replies.append(reply)
        return reply


def _uint32(count: int) -> int:
    return min(max(count, 0), 2**32 - 1)
