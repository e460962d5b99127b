"""The server's log lines, which must never hold a secret or anything from a run's payload."""

import logging
import re
import sys
import traceback
from collections.abc import Iterable
from typing import Any

import psycopg
import structlog
from structlog.typing import EventDict

from playgate.errors import PlaygateError

_TOKEN = r"pg_[\w-]{43}"
_SHORTEST_SECRET = 6  # Blanking a shorter one would spoil ordinary words, and so give it away.


def configure_logs(level: str, secrets: Iterable[str] = ()) -> None:
    """Lines for people on a terminal, and JSON anywhere else."""
    known = [re.escape(secret) for secret in secrets if len(secret) >= _SHORTEST_SECRET]
    secret = re.compile("|".join([_TOKEN, *known]))

    def blank_secrets(_: Any, __: str, line: EventDict) -> EventDict:
        return {k: secret.sub("[secret]", v) if isinstance(v, str) else v for k, v in line.items()}

    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.ExceptionRenderer(lambda exc_info: _describe(exc_info[1])),
            blank_secrets,
            structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
            if sys.stderr.isatty()
            else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_Libraries(logging.WARNING)], force=True)


def _describe(error: BaseException | None) -> str:
    """Where it was raised, and its type. The message of an unforeseen error may quote anything."""
    if isinstance(error, BaseExceptionGroup):
        return _describe(error.exceptions[0])
    if isinstance(error, psycopg.OperationalError | PlaygateError):
        first_line = str(error).partition("\n")[0]
        return f"{type(error).__name__}: {first_line}"
    # Postgres quotes rows only in the other parts of its message.
    said = error.diag.message_primary if isinstance(error, psycopg.Error) else None
    frames = traceback.format_tb(error.__traceback__) if error else []
    return "".join([*frames, type(error).__name__, f": {said}" if said else ""])


class _Libraries(logging.Handler):
    """Passes on what libraries log, without the values that they would fill in."""

    def emit(self, record: logging.LogRecord) -> None:
        template = str(record.msg).partition("\n")[0]
        structlog.get_logger().log(
            min(record.levelno, logging.ERROR) // 10 * 10,
            "library",
            logger=record.name,
            said=template,
            exc_info=record.exc_info,
        )
