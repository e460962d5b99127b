"""An answer case's tool loop. Files and mocks answer every call, so nothing real is run."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from playgate import v1 as pb
from playgate.cases import LIST_FILES, READ_FILE
from playgate.names import fold
from playgate.steps import covers, is_pattern
from playgate_models.evals.calls import Call, fits
from playgate_models.evals.setting import Setting
from playgate_models.evals.workspace import Unreadable, Workspace
from playgate_models.model import Ask, Block, Ending, Reply, Request, Tool, ToolCall, ToolResult

MAX_TURNS = 15
MAX_CALLS = 100


class Conversation:
    def __init__(self, setting: Setting, case: pb.Case) -> None:
        self.workspace = Workspace(setting, case)
        self.case = case
        self.question = case.ask
        self.turns = 0
        self.calls: list[Call] = []
        self.remarks: list[tuple[int, str]] = []  # What the model said before calling, by turn.
        self._tools = [*self.workspace.tools, *_offered(setting, case)]
        self._hits: Counter[tuple[str, int]] = Counter()

    async def run(self, prompt: str, ask: Ask) -> Reply:
        """Goes on until the model answers, and gives that reply."""
        self.question = await self.workspace.question()
        request = Request(
            prompt,
            self.question,
            tools=self._tools,
            may_call=bool(self._tools),
            earlier=earlier_messages(self.case),
        )
        while True:
            reply = await ask(request)
            self.turns += 1
            if reply.ending is not Ending.ANSWERED or not reply.calls:
                return reply
            if self.turns == MAX_TURNS or len(self.calls) + len(reply.calls) > MAX_CALLS:
                problem = f"The model gave no answer within {MAX_TURNS} turns or {MAX_CALLS} calls."
                return Reply(Ending.BAD_ANSWER, problem=problem)
            if reply.text.strip():
                self.remarks.append((self.turns, reply.text))
            request = request.followed_by(reply, [await self._answer(c) for c in reply.calls])

    async def _answer(self, asked: ToolCall) -> ToolResult:
        call = Call(self.turns, asked.name, asked.arguments, "")
        content: str | Sequence[Block] = ""
        try:
            if all(tool.name != call.tool for tool in self._tools):
                raise Unreadable("There is no such tool.")
            if call.tool == LIST_FILES:
                call = call._replace(result=self.workspace.listing())
            elif call.tool == READ_FILE:
                path, content = await self.workspace.open(call.arguments)
                call = call._replace(read=path, result=content if isinstance(content, str) else "")
            else:
                call = await self._mocked(call)
        except Unreadable as why:
            call = call._replace(result=str(why), failed=True)
        self.calls.append(call)
        return ToolResult(asked.id, content or call.result, call.failed)

    async def _mocked(self, call: Call) -> Call:
        mocks = (mock for mock in self.case.mocks if fold(mock.tool) == fold(call.tool))
        for number, mock in enumerate(mocks, 1):
            if fits(mock.when, call.arguments):
                earlier = self._hits[call.tool, number]
                self._hits[call.tool, number] += 1
                if mock.returns_file:
                    result = await self.workspace.mocked(mock.returns_file)
                else:
                    result = mock.returns[: earlier + 1][-1] if mock.returns else ""
                return call._replace(result=result, failed=mock.error, mock=number)
        return call._replace(result="The call failed: no mock answers it.", failed=True)


def earlier_messages(case: pb.Case) -> list[tuple[str, str]]:
    return [("user", m.user) if m.user else ("assistant", m.assistant) for m in case.messages]


def _offered(setting: Setting, case: pb.Case) -> Iterator[Tool]:
    """With mocks: the skill's tools, and each mocked one unless the change takes it away."""
    if not case.mocks:
        return
    now, before = _entries(setting.skill), _entries(setting.home)
    mocked = [
        mock.tool
        for mock in case.mocks
        if any(covers(each, mock.tool) for each in now)
        or not any(covers(each, mock.tool) for each in before)
    ]
    names = {fold(name): name for name in (*mocked, *now) if name and not is_pattern(name)}
    for key, name in names.items():
        if key not in (LIST_FILES, READ_FILE):
            declared = setting.declared.get(key, pb.Tool())
            schema = json.loads(declared.input_schema or '{"type": "object", "properties": {}}')
            yield Tool(name, declared.description, schema)


def _entries(skill: pb.Skill) -> list[str]:
    """Agent Skills narrow a tool in parentheses, as in `Bash(npm:*)`."""
    return [entry.partition("(")[0] for entry in skill.tools]
