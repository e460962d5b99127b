"""The kernel's pure rules on skills, so that nothing is paid for that it would refuse.

This is authoring's only import from the kernel. Files can be evolved with no server to ask.
"""

from itertools import chain

from playgate import v1 as pb
from playgate.errors import Problem, refuse_any
from playgate_kernel.domain.changes.origins import MAX_EVIDENCE as MAX_EVIDENCE
from playgate_kernel.domain.kinds.blanks import blank_problems
from playgate_kernel.domain.kinds.findings import summarised
from playgate_kernel.domain.kinds.skill_validation import skill_problems
from playgate_kernel.domain.kinds.weakening import skill_findings
from playgate_kernel.domain.wellformed import shape_problems


def require_valid(source: str, skill: pb.Skill) -> None:
    refuse_any(Problem(f"{source}: {field}", text) for field, text in skill_problems(skill))


def fault(before: pb.Skill, after: pb.Skill) -> str:
    """Why no machine may propose this, if so: it changes nothing, is not valid, or weakens."""
    if before == after:
        return "It changes nothing."
    blanks = blank_problems(pb.Content(skill=after), lambda: pb.Content(skill=before))
    for field, text in shape_problems(after) or chain(skill_problems(after), blanks):
        return f"It is not valid: {field}: {text}."
    for finding in summarised(skill_findings(before, after)):
        if finding.kind == pb.FINDING_KIND_WEAKENING:
            return f"It weakens the playbook. {finding.text}"
    return ""
