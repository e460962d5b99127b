"""Runs a replica as a process: its logs, its signals, and what it tells whoever started it."""

import asyncio
import logging
import shlex
import signal
import sys

import structlog
import uvloop

from playgate_client.local import default_folder, token_file
from playgate_server.app import Replica, running
from playgate_server.settings import Settings


def serve(settings: Settings, *, demo: bool = False) -> None:
    configure_logs(settings.log_level)
    uvloop.run(_serve(settings, demo))


def configure_logs(level: str) -> None:
    """Lines for people on a terminal, and JSON anywhere else. Neither shows local variables."""
    plain = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    json = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            *([plain] if sys.stderr.isatty() else json),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(
            logging.getLevelNamesMapping()[level.upper()]
        ),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )


async def _serve(settings: Settings, demo: bool) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with running(settings, demo=demo) as replica:
        print(_welcome(settings, replica, demo), flush=True)
        await stopping.wait()


def _welcome(settings: Settings, replica: Replica, demo: bool) -> str:
    lines = [f"Playgate is listening on {replica.address}. Its data is in {settings.data}."]
    if replica.admin_token and not demo:
        lines += [f"The token of the first admin, {replica.admin}, is shown only this once:"]
        lines += [f"\n    {replica.admin_token}\n"]
    if token_file(settings.data, replica.admin).exists():
        lines.append(
            f"On this machine, `playgate` acts as {replica.admin}; `--as NAME` picks another."
        )
    lines.append("Elsewhere, set PLAYGATE_SERVER and PLAYGATE_TOKEN.")
    if settings.anthropic_api_key is None:
        answerer = "a scripted stand-in answers the evals" if demo else 'evals will be "not run"'
        lines.append(f"ANTHROPIC_API_KEY is not set, so {answerer}.")
    lines.append("\nIn another terminal, try:")
    if settings.data != default_folder(demo=demo):
        lines.append(f"    export PLAYGATE_DATA={shlex.quote(str(settings.data.resolve()))}")
    if demo:
        lines += [
            "    playgate playbook show ticket-support",
            "    playgate playbook edit ticket-support --as maya",
        ]
    else:
        lines += [
            "    playgate import PATH --reason 'First import' --install",
            "    playgate list skill",
        ]
    return "\n".join(lines)
