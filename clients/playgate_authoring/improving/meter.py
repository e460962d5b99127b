"""The model that the environment names, held to a budget."""

import asyncio
import json
from collections.abc import Awaitable
from typing import Any, TypeVar

from pydantic import ValidationError

from playgate.errors import Problem, invalid, refuse_any
from playgate_authoring.improving.budget import Budget
from playgate_models.messages_api import MAX_SENDS
from playgate_models.model import (
    MAX_OUTPUT_TOKENS,
    SET_UP_A_MODEL,
    Ending,
    JsonSchema,
    Model,
    Reply,
    Request,
    Usage,
    well_formed_json,
)
from playgate_models.settings import ModelSettings

T = TypeVar("T")
CAP_REACHED = "The cost cap was reached. Raise --max-tokens or --max-cost."
_FRAMING_TOKENS = 1_000  # Ample for what the API adds to a prompt.


def model_settings() -> ModelSettings:
    try:
        return ModelSettings()
    except ValidationError as error:
        refuse_any(Problem(f"PLAYGATE_{e['loc'][0]}".upper(), e["msg"]) for e in error.errors())
        raise


class Meter:
    """A model that passes its cap by one call at most, and is asked no more after an outage.

    One missing answer voids a comparison, so the remaining ones would be paid for in vain.
    """

    stand_in = False

    def __init__(self, budget: Budget) -> None:
        if not (settings := model_settings()).has_model():
            raise invalid(f"This command calls a model from this machine. {SET_UP_A_MODEL}")
        self._models = settings.open_models()
        self._budget = budget
        self._slots = asyncio.Semaphore(settings.model_concurrency)
        self._settled = asyncio.Condition()
        self._in_flight: list[float] = []  # The largest share that each call could take.
        self._stopped = ""

    async def ask(self, request: Request, *, judging: bool = False) -> Reply:
        budget = self._budget
        longest = len(str(request).encode()) + _FRAMING_TOKENS  # A token has a byte.
        worst = budget.share(
            Usage(input_tokens=longest, cache_write_tokens=longest, output_tokens=MAX_OUTPUT_TOKENS)
        )
        if request.schema:
            worst *= MAX_SENDS  # The adapter sends it again if the output misses the schema.
        async with self._slots:
            async with self._settled:
                await self._settled.wait_for(self._may_go_on)
            if self._stopped or budget.spent() >= 1:
                return Reply(Ending.NO_ANSWER, problem=self._stopped or CAP_REACHED)
            self._in_flight.append(worst)
            reply = await (self._models.judge if judging else self._models.default).ask(request)
            self._in_flight.remove(worst)
            budget.calls += 1
            budget.usage += reply.usage
            if reply.ending is Ending.NO_ANSWER:
                self._stopped = reply.problem
            async with self._settled:
                self._settled.notify_all()
            return reply

    async def close(self) -> None:
        await self._models.close()

    def run(self, work: Awaitable[T]) -> T:
        """Does all of a job's work with the model, and then closes it."""

        async def then_close() -> T:
            try:
                return await work
            finally:
                await self.close()

        return asyncio.run(then_close())

    def _may_go_on(self) -> bool:
        return not self._in_flight or self._budget.spent() + sum(self._in_flight) < 1


class NoAnswer(Exception):
    """The model could not be asked."""


class BadAnswer(Exception):
    """What the model gave is of no use."""


async def ask_json(model: Model, system: str, material: object, schema: JsonSchema) -> Any:
    """An answer that meets the schema. The material goes as JSON, so it cannot pose as orders."""
    from jsonschema import Draft202012Validator

    reply = await model.ask(Request(system, json.dumps(material, ensure_ascii=False), schema))
    if reply.ending is not Ending.ANSWERED:
        raise (NoAnswer if reply.ending is Ending.NO_ANSWER else BadAnswer)(reply.problem)
    try:
        answer = well_formed_json(json.loads(reply.text))
    except (ValueError, RecursionError) as error:
        raise BadAnswer("The model's answer is not JSON.") from error
    for fault in Draft202012Validator(schema).iter_errors(answer):
        # Models up to Claude 5.5 may change the letter case of an enum's value.
        if fault.validator != "enum" or str(fault.instance).lower() not in fault.validator_value:
            raise BadAnswer("The model's answer is not in the form that was asked for.")
    return answer
