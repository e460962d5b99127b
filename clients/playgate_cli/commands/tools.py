"""Discover, import and test an MCP server's tools.

Needs `pip install 'playgate[mcp]'`.
"""

import json
from typing import Annotated, Any

import typer

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import fold, name_of
from playgate.quoting import some
from playgate_authoring.mcp_tools import McpServer, tools_draft
from playgate_cli import terminal
from playgate_cli.filing import Filing
from playgate_cli.options import Secrets, Why, argument, invalid, option
from playgate_cli.session import Session
from playgate_cli.terminal import bold, dim, note, say, table

Server = Annotated[str, argument("SERVER", "An http(s) URL, or a command that serves on stdio.")]


def discover(session: Session, address: Server, secrets: Secrets = None) -> None:
    """List an MCP server's tools, without calling or proposing them."""
    found = McpServer(address, secrets or []).tools()
    if session.json:
        terminal.json({"tools": found})
    else:
        rows = [(bold(tool["name"]), tool.get("description", "")) for tool in found]
        table(("name", "description"), rows, "The server has no tools.")


def import_tools(
    session: Session,
    filing: Filing,
    address: Server,
    reason: Why = "",
    toolkit: Annotated[str, option("NAME", "Also group them in this toolkit.", "--toolkit")] = "",
    only: Annotated[
        list[str] | None, option("TOOL", "Only this tool. Repeatable.", "--only")
    ] = None,
    prefix: Annotated[str, option("TEXT", "Put this before each name.", "--prefix")] = "",
    secrets: Secrets = None,
) -> None:
    """Propose an MCP server's tools, as one module."""
    draft = tools_draft(address, secrets or [], toolkit=toolkit, only=only or [], prefix=prefix)
    filing.propose(draft, reason or f"Import the tools of {address}")


def try_tool(
    session: Session,
    name: Annotated[str, argument("NAME", "A live tool, or one in --file.")],
    sample: Annotated[str, option("JSON", "The arguments to call it with.", "--input")] = "{}",
    address: Annotated[str, option("SERVER", "Call it on this MCP server instead.", "--mcp")] = "",
    file: Annotated[str, option("FILE", "Take the tool from this manifest.", "--file")] = "",
) -> None:
    """Call a tool for real from this machine, and print its answer with secrets redacted."""
    name, tool = _in_file(file, name) if file else _live(session, name)
    if not (address := address or tool.mcp_server):
        raise invalid(f"tool/{name} names no MCP server. Give one with --mcp.")
    source = McpServer(address, tool.secrets)
    answer = session.client.check_action(tool=name, arguments=source.redacted(sample))
    if answer.ruling != pb.RULING_ALLOW:
        raise PlaygateError(Reason.FORBIDDEN_BY_POLICY, answer.message)
    arguments = json.loads(sample or "{}")
    refuse_any(Problem("--input", source.redacted(fault)) for fault in _faults(tool, arguments))
    note(dim(f"Calling {tool.mcp_name or name} on {source.redacted(address)}"))
    result = source.call(tool.mcp_name or name, arguments)
    if session.json:
        terminal.json(result)
    else:
        for block in result["content"]:
            say(block.get("text", f"({block['type']})"))
    if result.get("isError"):
        note(terminal.red("The tool reported an error."))
        raise typer.Exit(1)


def _live(session: Session, name: str) -> tuple[str, pb.Tool]:
    try:
        found = session.client.get_revision(resource=f"tool/{name}")
    except PlaygateError as error:
        if error.reason is not Reason.NOT_FOUND:
            raise
        cure = "To try one that is not live yet, give its manifest with --file."
        raise PlaygateError(error.reason, f"{error.message} {cure}") from None
    return name_of(found.revision.resource), found.content.tool


def _in_file(file: str, name: str) -> tuple[str, pb.Tool]:
    from playgate_authoring.formats.documents import read_manifests

    manifests = [
        part for each in read_manifests(file) for part in (each, *each.content.module.parts)
    ]
    tools = {fold(each.name): each for each in manifests if each.content.HasField("tool")}
    if not (found := tools.get(fold(name))):
        raise invalid(f"{file} has no tool named {name}. It has: {some(list(tools)) or 'none'}.")
    return found.name, found.content.tool


def _faults(tool: pb.Tool, arguments: Any) -> list[str]:
    from jsonschema import SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry

    try:  # No server has checked the schema of a tool in a file.
        schema = json.loads(tool.input_schema or "{}")
        validator_for(schema).check_schema(schema)
    except (ValueError, TypeError, SchemaError) as error:
        cause = str(error).partition("\n")[0]
        raise invalid(f"The tool's input_schema is not a JSON Schema: {cause}.") from None
    errors = validator_for(schema)(schema, registry=Registry()).iter_errors(arguments)
    return [f"{error.json_path}: {error.message}" for error in errors]


COMMANDS = {"discover": discover, "import": import_tools, "test": try_tool}
