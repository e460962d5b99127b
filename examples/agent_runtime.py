"""An agent runtime: resolves a skill for each ticket, works, and reports the run.

Set PLAYGATE_SERVER, and PLAYGATE_TOKEN to the token of `support-agent` in the demo company.
"""

from playgate_client import Client

TICKETS = {"t-1001": "I was charged twice.", "t-1002": "My reset link has expired."}


def answer(system_prompt: str, ticket: str) -> str:
    """Your call to a model goes here."""
    return f"Thank you for writing. We are looking into this: {ticket}"


with Client() as playgate:
    runtime = playgate.runtime(agent="support-agent")
    for task_id, ticket in TICKETS.items():
        skill = runtime.resolve("ticket-support", task_id=task_id)
        with runtime.run(skill, task_id=task_id, timeout=60) as run:
            run.input("ticket", ticket)
            with run.step("Reply"):
                run.output("reply", answer(skill.prompt, ticket))
        print(f"{task_id}: answered with {skill.name} v{skill.version}")
