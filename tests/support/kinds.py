"""Two revisions of a resource of every kind, for tests that must hold for them all."""

from playgate import v1 as pb


def policy(rules):
    return pb.Content(policy=pb.Policy(rules=rules))


def item(text="Refunds take five days.", **fields):
    return pb.Content(knowledge_item=pb.KnowledgeItem(text=text, **fields))


def base(team="support"):
    return pb.Content(knowledge_base=pb.KnowledgeBase(team=team))


def tool(description="Looks up an order.", **fields):
    return pb.Content(tool=pb.Tool(description=description, **fields))


def persona(voice="Be warm."):
    return pb.Content(persona=pb.Persona(voice=voice))


def module(**members):
    parts = [pb.Manifest(name=name, content=content) for name, content in members.items()]
    return pb.Content(module=pb.Module(parts=parts))


# What the samples refer to.
GIVEN = {"tool/orders": tool(), "knowledge_base/faq": base()}


def samples(text):
    """One resource of each kind, each holding the text."""
    rule = f'forbid (principal, action == Action::"call_tool", resource == Tool::"{text}");'
    return {
        "skill/sample": pb.Content(skill=pb.Skill(playbook=pb.Playbook(goal=text))),
        "agent/sample": pb.Content(agent=pb.Agent(team="support", prompt=text, tools=["orders"])),
        "module/sample": module(member=persona(text)),
        "tool/sample": tool(text),
        "toolkit/sample": pb.Content(toolkit=pb.Toolkit(description=text, tools=["orders"])),
        "provider/search": pb.Content(provider=pb.Provider(service=text)),
        "persona/sample": persona(text),
        "knowledge_base/sample": pb.Content(
            knowledge_base=pb.KnowledgeBase(team="support", description=text)
        ),
        "knowledge_item/faq/sample": item(text),
        "policy/sample": policy(rule),
        "blueprint/sample": pb.Content(
            blueprint=pb.Blueprint(agent=pb.Agent(team="support", prompt=text))
        ),
    }


def install(client, resource, content):
    """Takes content through the pipeline, as an admin."""
    draft = pb.Draft(resource=resource, content=content)
    change_id = client.propose(draft=draft, reason="To test.").change_id
    client.wait_for_evals(change_id)
    client.approve_without_evals(change_id=change_id, reason="To test.")
    client.promote(change_id=change_id)
    return change_id
