"""Why a call is refused. A reason's name is stable; it travels in `google.rpc.ErrorInfo`."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

ERROR_DOMAIN = "playgate"
_PRECONDITION = "FAILED_PRECONDITION"


class Reason(Enum):
    """Each reason, with the name of its gRPC status code and its meaning."""

    INVALID_ARGUMENT = "INVALID_ARGUMENT", "Fields are missing or wrong; all are listed."
    REQUEST_ID_REUSED = "INVALID_ARGUMENT", "The request id was used for a different request."
    BAD_EVIDENCE = "INVALID_ARGUMENT", "A cited run cannot serve as evidence."
    SECRET_FOUND = "INVALID_ARGUMENT", "Text looks like a private key or token. Nothing was stored."
    UNAUTHENTICATED = "UNAUTHENTICATED", "The token is missing, unknown, expired or revoked."
    NOT_ALLOWED = (
        "PERMISSION_DENIED",
        "The caller lacks permission; the message says who has it.",
    )
    NOT_SOLE_HOLDER = "PERMISSION_DENIED", "An agent proposed for a skill that others hold too."
    NOT_FOUND = "NOT_FOUND", "What the request names does not exist."
    ALREADY_EXISTS = "ALREADY_EXISTS", "The name or id is taken."
    NO_CHANGE = _PRECONDITION, "The request would change nothing."
    WRONG_STATE = _PRECONDITION, "The step is not possible in the current state."
    DISABLED = _PRECONDITION, "The resource is not served until a person enables it."
    NO_EVAL_CASES = _PRECONDITION, "The skill has no case to check the change with."
    STALE_BASE = _PRECONDITION, "The change's base is no longer live."
    MERGE_CONFLICT = _PRECONDITION, "The change and the live revision altered the same thing."
    CONTENT_CHANGED = _PRECONDITION, "The change was amended after the caller read it."
    ATTEMPT_REQUIRED = _PRECONDITION, "Somebody else amended the change. Name the attempt you read."
    CANARY_RUNNING = _PRECONDITION, "Another change of the resource is on canary."
    EVALS_PENDING = _PRECONDITION, "Cases are still running."
    EVALS_FAILED = _PRECONDITION, "Cases failed."
    EVALS_NOT_RUN = _PRECONDITION, "Cases could not be run, or there are none."
    APPROVAL_LAPSED = (
        _PRECONDITION,
        "The approver no longer has permission, or a check no longer passes.",
    )
    FORBIDDEN_BY_POLICY = _PRECONDITION, "A policy forbids the step; the message names the rule."
    NEEDS_ANOTHER_APPROVER = _PRECONDITION, "A policy wants one more person's approval first."
    CAPABILITY_PROVIDER_UNCONFIGURED = (
        _PRECONDITION,
        "A capability flag requires a provider that no admin has declared.",
    )
    PROPOSAL_OPEN = _PRECONDITION, "The agent has an open proposal for the skill."
    TOO_SOON = _PRECONDITION, "The agent proposed for the skill less than 24 hours ago."
    BAD_REFERENCE = _PRECONDITION, "The content refers to something that is not live, or to itself."
    IN_USE = _PRECONDITION, "Something live refers to it."
    LIMIT_REACHED = _PRECONDITION, "A change or a caller has reached one of the documented limits."
    LAST_ADMIN = _PRECONDITION, "It would leave no admin."
    GATE_SHUT = _PRECONDITION, "A person has yet to approve the execution's gate."
    HELD_ELSEWHERE = _PRECONDITION, "Another executor holds the execution."
    VIEW_STOPPED = _PRECONDITION, "A view met an event that it could not apply."
    OVERLOADED = (
        "RESOURCE_EXHAUSTED",
        "A limit on waiting commands, streams or model calls was reached.",
    )
    UNAVAILABLE = "UNAVAILABLE", "The server or its database cannot be reached. Try again."
    SERVER_OUTDATED = "UNAVAILABLE", "A newer release has written to the log. Upgrade this replica."
    DEADLINE_EXCEEDED = (
        "DEADLINE_EXCEEDED",
        "Time ran out. A command may still have been committed.",
    )
    NOT_VERIFIED = "DATA_LOSS", "An audit found a bad event, export or checkpoint, and names it."
    INTERNAL = "INTERNAL", "A fault in Playgate. The server's log has the details."

    def __init__(self, code: str, meaning: str) -> None:
        self.code = code
        self.meaning = meaning


class Problem(NamedTuple):
    """What is wrong with one field, and how to put it right."""

    field: str
    text: str


class PlaygateError(Exception):
    """A refusal, as the kernel raises it and as the SDK raises it again."""

    retry_seconds = 0  # How long the cause is likely to last, if that is known.

    def __init__(self, reason: Reason, message: str, problems: Iterable[Problem] = ()) -> None:
        self.reason = reason
        self.message = message
        self.problems = tuple(problems)
        super().__init__(reason, message, self.problems)

    def __str__(self) -> str:
        return f"{self.reason.name}: {self.message}"


def refuse_any(problems: Iterable[Problem], reason: Reason = Reason.INVALID_ARGUMENT) -> None:
    """Raises one error that lists the problems, if there are any."""
    if found := list(problems):
        raise PlaygateError(reason, listing(found), found)


def listing(problems: Iterable[Problem]) -> str:
    return "; ".join(f"{field}: {text}" for field, text in problems)


def invalid(message: str) -> PlaygateError:
    return PlaygateError(Reason.INVALID_ARGUMENT, message)


def bad_field(field: str, text: str) -> PlaygateError:
    """The error for a request with this one problem."""
    return PlaygateError(Reason.INVALID_ARGUMENT, f"{field}: {text}", [Problem(field, text)])


def disabled(resource: str) -> PlaygateError:
    message = f"{resource} is disabled until an admin or operator enables it. Its history says why."
    return PlaygateError(Reason.DISABLED, message)
