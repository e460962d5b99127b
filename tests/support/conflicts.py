"""Changes that clash with what went live after they were filed."""

from playgate import v1 as pb
from tests.support.bundles import RESOURCE, release


def rewritten(client, goal, step=None):
    """Proposes another goal and, with `step`, another text for the step at that place."""
    playbook = client.get_revision(resource=RESOURCE).content.skill.playbook
    playbook.goal = goal
    if step is not None:
        playbook.steps[step].do += f" {goal}"
    draft = pb.Draft(resource=RESOURCE, playbook=playbook)
    return client.wait_for_evals(client.propose(draft=draft, reason="To test.").change_id).id


def clashing(author, admin):
    """A stale change. Both sides changed the goal, and each changed a different step."""
    change_id = rewritten(author, "Be quick.", step=0)
    release(admin, rewritten(admin, "Be kind.", step=-1))
    return change_id


def proposed_skill(client, change_id):
    return client.get_change(change_id=change_id).card.comparisons[0].after.skill
