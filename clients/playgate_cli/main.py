"""The entry point: the table of commands, and the one place where errors become messages."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence

import typer

from playgate.errors import PlaygateError, Reason
from playgate_cli import terminal

# The sections of `--help`. Each command is MODULE:NAME under `playgate_cli.commands`. NAME is a
# function, or for a group a dict of them, which the module's docstring describes. A module is
# imported only when its command is used.
_SECTIONS = {
    "Get started": {
        "demo": "server:demo",
        "serve": "server:serve",
        "login": "login:login",
        "logout": "login:logout",
        "whoami": "principals:whoami",
    },
    "Propose changes": {
        "playbook": "playbook:COMMANDS",
        "propose": "catalog:propose",
        "import": "transfer:import_skills",
        "evals": "evals:COMMANDS",
        "checks": "checks:COMMANDS",
        "rollback": "catalog:rollback",
        "retire": "catalog:retire",
    },
    "Review and release": {
        "inbox": "changes:inbox",
        "changes": "changes:COMMANDS",
    },
    "See what is live": {
        "list": "catalog:list_resources",
        "history": "catalog:history",
        "diff": "catalog:diff",
        "export": "transfer:export",
        "drift": "drift:drift",
    },
    "Use skills": {
        "run": "execute:run",
        "gates": "gates:COMMANDS",
        "runs": "runs:COMMANDS",
        "sync": "coding_agents:sync",
        "mcp": "coding_agents:mcp",
    },
    "Improve playbooks": {
        "optimize": "improving:optimize",
        "evolve": "improving:evolve",
        "compare": "improving:compare",
    },
    "Respond to an incident": {
        "disable": "incidents:disable",
        "enable": "incidents:enable",
        "activate": "incidents:activate",
    },
    "Manage other resources": {
        "agents": "agents:COMMANDS",
        "tools": "tools:COMMANDS",
        "capabilities": "capabilities:COMMANDS",
        "knowledge": "knowledge:COMMANDS",
        "policies": "policies:COMMANDS",
    },
    "Manage access": {
        "principals": "principals:COMMANDS",
        "teams": "teams:COMMANDS",
        "owners": "owners:COMMANDS",
        "tokens": "tokens:COMMANDS",
        "sign-on": "sign_on:COMMANDS",
    },
    "Audit": {
        "events": "events:events",
        "audit": "audit:COMMANDS",
    },
    "Operate the server": {
        "webhooks": "webhooks:COMMANDS",
        "projections": "projections:COMMANDS",
        "backup": "maintenance:backup",
        "restore": "maintenance:restore",
        "recover-admin": "maintenance:recover_admin",
    },
}
COMMANDS = {
    name: (section, target)
    for section, commands in _SECTIONS.items()
    for name, target in commands.items()
}


def main(arguments: Sequence[str] | None = None) -> int:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its notes would bury our own errors.
    # Our children only exec. With gRPC's fork handlers on, one can die before it gets that far.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    if arguments is None:  # A process of its own, whose modules live until it ends.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _run(sys.argv[1:] if arguments is None else list(arguments))
    except PlaygateError as error:
        terminal.error(error.reason.name, error.message)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        cure = f" See `{context.command_path} --help`." if context else ""
        cause = error.format_message()
        stop = "" if cause.endswith((".", "?")) else "."
        terminal.error(Reason.INVALID_ARGUMENT.name, cause + stop + cure)
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        reason = Reason.NOT_FOUND if missing else Reason.INVALID_ARGUMENT
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        terminal.error(reason.name, message)
    except (KeyboardInterrupt, typer.Abort):
        terminal.error("CANCELLED", "Interrupted. Anything that was already saved is not undone.")
    except Exception as error:
        if os.environ.get("PLAYGATE_TRACEBACK"):
            raise
        cure = "This is a bug in Playgate. Set PLAYGATE_TRACEBACK=1 for the details."
        terminal.error(Reason.INTERNAL.name, f"{type(error).__name__}: {error}. {cure}")
    return 1


def _run(arguments: list[str]) -> int:
    from playgate_cli import frame  # Here, so that Ctrl-C while gRPC loads is handled too.

    for argument in arguments:
        if any("\ud800" <= character <= "\udfff" for character in argument):
            message = f"The argument {argument!a} is not UTF-8. Check your terminal's encoding."
            raise PlaygateError(Reason.INVALID_ARGUMENT, message)
    if arguments == ["--version"]:
        from importlib.metadata import version

        terminal.say(f"playgate {version('playgate')}")
        return 0
    command, arguments = frame.load(COMMANDS, arguments)
    status = command.main(arguments, "playgate", standalone_mode=False)
    if status == 130:  # How typer reports Ctrl-C.
        raise KeyboardInterrupt
    return int(status or 0)
