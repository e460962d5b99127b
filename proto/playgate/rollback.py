"""What going back to an earlier revision brings back, and what it leaves."""

from playgate import v1 as pb
from playgate.cases import CaseFiles, as_skill
from playgate.checks import listed_checks
from playgate.names import fold
from playgate.sections import sections


def restored(live: pb.Content, older: pb.Content) -> pb.Content:
    """The older content. It keeps today's owners, and cases and checks that were added since."""
    content = pb.Content()
    content.CopyFrom(older)
    content.owners[:] = live.owners
    if listed_checks(live):
        checks = {fold(name): name for name in (*listed_checks(live), *listed_checks(older))}
        listed_checks(content)[:] = list(checks.values())
    if (kind := content.WhichOneof("kind") or "") in ("skill", "agent"):
        skill, now = getattr(content, kind), getattr(live, kind)
        cases = {fold(case.name): case for case in (*now.evals, *skill.evals)}
        del skill.evals[:]
        skill.evals.extend(cases.values())
        if skill.evals == now.evals:
            del skill.case_sources[:]
            skill.case_sources.extend(now.case_sources)
        else:
            paths, files = {file.path for file in skill.case_sources}, CaseFiles(as_skill(live))
            inputs = {file.path: file for case in now.evals for file in files.inputs_of(case)}
            skill.case_sources.extend(file for path, file in inputs.items() if path not in paths)
    return content


def left_by_playbook_rollback(live: pb.Content, older: pb.Content) -> list[str]:
    """The sections, such as `tools`, that `restore` brings back and `rollback_to` does not."""
    if not live.HasField("skill"):
        return []
    now, then = sections(live), sections(restored(live, older))
    return [name for name in now if now[name] != then[name] and not name.startswith("playbook.")]
