"""Show an agent, or create one from a blueprint."""

from typing import Annotated

from playgate import v1 as pb
from playgate_cli.filing import Filing
from playgate_cli.options import Why, argument, option, pairs
from playgate_cli.session import Session
from playgate_cli.terminal import bold, dim, fields, hang, heading, say, table
from playgate_client.describe import short

Agent = Annotated[str, argument("AGENT", "The agent's name.")]


def resolve(
    session: Session,
    agent: Agent,
    persona: Annotated[str, option("NAME", "Apply this persona.", "--persona")] = "",
    task: Annotated[str, option("ID", "Show what this task gets during a canary.", "--task")] = "",
) -> None:
    """Show an agent as a runtime gets it: its prompt, and the revisions that it uses."""
    found = session.client.resolve_agent(agent=agent, persona=persona, task_id=task)
    if session.printed_json(found):
        return
    own, made_from = found.definition, found.definition.blueprint
    arm = "the canary" if found.on_canary else "the live revision"
    canary = f"change {short(found.canary.change_id)} at {found.canary.percent}%; this is {arm}"
    say(bold(f"agent/{found.name}"), f" v{found.version}", dim(f"  at position {found.position}"))
    fields(
        [
            ("Canary", found.canary.change_id and canary),
            ("Team", own.team),
            ("Model", own.model),
            ("Capabilities", ", ".join(own.capabilities)),
            ("Blueprint", made_from.name and f"{made_from.name} v{made_from.version}"),
        ]
    )
    heading("Prompt")
    hang("  ", found.prompt)
    say()
    rows = [(used.resource, f"v{used.version}") for used in found.uses[1:]]
    table(("uses", "revision"), rows, "It refers to nothing.")


def instantiate(
    session: Session,
    filing: Filing,
    blueprint: Annotated[str, argument("BLUEPRINT", "The blueprint's name.")],
    agent: Agent,
    reason: Why,
    values: Annotated[
        list[str] | None, option("NAME=VALUE", "A parameter's value. Repeatable.", "--set")
    ] = None,
) -> None:
    """Propose an agent made from a blueprint's live revision."""
    made = pb.Instantiation(blueprint=blueprint)
    for name, text in pairs("--set", values):
        made.arguments.add(name=name, text=text)
    draft = pb.Draft(resource=f"agent/{agent}", instantiate=made)
    filing.propose(draft, reason)


COMMANDS = {"resolve": resolve, "instantiate": instantiate}
