"""How a subject's module declares its commands, and what its events do.

@rule(pb.AddCommentRequest)                 decides a command: checks, and then records events
@folds(pb.Change, "change_commented")       changes the entity of the event's own stream
@remembers("canary_started")                changes anything else in the state
@marks("eval_recorded")                     changes what is known to fail, which Postgres keeps
@invariant(1, "change_commented")           is what an audit holds the event to; see `step.py`
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from google.protobuf.message import Message

from playgate import v1 as pb
from playgate_kernel.domain.state import State

F = TypeVar("F", bound=Callable[..., None])


class Watched(NamedTuple):
    """A command that is worth an event even when it is tried without the authority."""

    action: str
    resources: Callable[[State, Any], list[str]]  # Those that a request concerns.


# Whether a principal has the authority for a request. It loads nothing, and must be quick.
Authorised = Callable[[State, pb.Principal, Any], bool]


class Rule(NamedTuple):
    decide: Callable[[Any, Any], None]  # Takes a `Decision` and the request.
    watched: Watched | None
    issues_token: bool
    while_held: bool  # Whether the kernel may give this command while a restore holds the store.
    incident: Authorised | None
    is_light: bool


class Fold(NamedTuple):
    entity: type[Message]
    change: Callable[[Any, Any, pb.Event], None]  # Takes the entity, the payload and the event.


RULES: dict[type, Rule] = {}  # By the type of the request.
FOLDS: dict[str, Fold] = {}  # By the type of the event.
AFTER_EACH: dict[type[Message], Callable[[Any, pb.Event], None]] = {}
AFTER_RUN: dict[str, Callable[[Any, list[pb.Event]], None]] = {}
MEMORIES: dict[str, list[Callable[[State, pb.Event], None]]] = defaultdict(list)
MARKS: dict[str, Callable[[State, pb.Event], None]] = {}
DEFERRED: dict[str, Callable[[State, pb.Event], None]] = {}


def rule(
    request: type,
    *,
    watched: Watched | None = None,
    issues_token: bool = False,
    while_held: bool = False,
    incident: Authorised | None = None,
    light: bool = False,
) -> Callable[[F], F]:
    """An RPC that takes this request is served by the rule, with no more code.

    `incident` marks a command that stops harm. From a caller whom it accepts, that goes first.
    `light` marks a frequent command that declares all its costly work, and so is safe to try on
    the event loop.
    """

    def declare(decide: F) -> F:
        RULES[request] = Rule(decide, watched, issues_token, while_held, incident, light)
        return decide

    return declare


def folds(entity: type[Message], *types: str) -> Callable[[F], F]:
    """Also says which sort of stream these events belong in, and so which views get them."""

    def declare(change: F) -> F:
        FOLDS.update(dict.fromkeys(types, Fold(entity, change)))
        return change

    return declare


def after_each(entity: type[Message]) -> Callable[[F], F]:
    """For what every event of the entity does, after its own fold."""

    def declare(change: F) -> F:
        AFTER_EACH[entity] = change
        return change

    return declare


def remembers(*types: str) -> Callable[[F], F]:
    """It is given the state in which the event's own entity has not yet changed."""

    def declare(remember: F) -> F:
        for each in types:
            MEMORIES[each].append(remember)
        return remember

    return declare


def marks(happened: str) -> Callable[[F], F]:
    """Like `remembers`, but run only where the event is decided or audited, so it may load."""
    return partial(_declare, MARKS, happened)


def after_run(happened: str) -> Callable[[F], F]:
    """For what is done once for consecutive events of this type, after their folds."""
    return partial(_declare, AFTER_RUN, happened)


def defers(happened: str) -> Callable[[F], F]:
    """Takes the event into the state in place of its fold, which it runs later."""
    return partial(_declare, DEFERRED, happened)


def _declare(table: dict[str, Any], happened: str, function: F) -> F:
    table[happened] = function
    return function


def events_of(entity: type[Message]) -> list[str]:
    return [name for name, fold in FOLDS.items() if fold.entity is entity]
