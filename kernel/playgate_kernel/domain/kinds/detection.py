"""All the findings of a part, by the rules of one version."""

from collections.abc import Collection, Iterator
from functools import lru_cache

from playgate import v1 as pb
from playgate.cases import as_skill
from playgate.states import OPEN
from playgate_kernel.domain.kinds.file_findings import file_findings
from playgate_kernel.domain.kinds.findings import Found, summarised
from playgate_kernel.domain.kinds.owners import changed_owners
from playgate_kernel.domain.kinds.table import kind_for
from playgate_kernel.domain.kinds.text_findings import hidden_text, vouched_text
from playgate_kernel.domain.lookup import content_of, spec_of
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.state import State


def findings_of(
    rules: int, part: pb.Part, before: pb.Content, after: pb.Content, vouched: Collection[str] = ()
) -> list[pb.Finding]:
    def found() -> Iterator[Found]:
        old, new = spec_of(before), spec_of(after)
        for since, detect in kind_for(part).detectors if part.base else ():
            if since <= rules:
                yield from detect(old, new)
        if rules >= 2 and part.scope != pb.SCOPE_PLAYBOOK:
            yield from changed_owners(before, after) if part.base else ()
            facts = {facts.digest: facts for facts in part.file_facts}
            yield from file_findings(as_skill(before), as_skill(after), facts)
        if rules >= 2:
            yield from hidden_text(before, after)
            yield from vouched_text(before, after, vouched)

    return [] if part.scope == pb.SCOPE_RETIRE else summarised(found())


def with_current_findings(state: State, change: pb.Change) -> pb.Change:
    """An open change that was filed under older rules is held to the findings of today's.

    A part whose base is stale is left as it is, since only a rebase can move it on.
    """
    if change.state not in OPEN or change.rules_version >= state.rules:
        return change
    change = copy(change)
    for part in change.parts:
        if (live := state.resource(part.resource).live).version == part.base:
            current = _found_again(state.rules, part.SerializeToString(), live.content)
            vouched = [each for each in part.findings if each.kind == pb.FINDING_KIND_VOUCHED]
            del part.findings[:]
            part.findings.extend(current)
            part.findings.extend(each for each in vouched if each not in current)
    return change


# One decision asks many times.
@lru_cache(maxsize=32)
def _found_again(rules: int, stored_part: bytes, base: bytes) -> list[pb.Finding]:
    part = pb.Part.FromString(stored_part)
    return findings_of(rules, part, pb.Content.FromString(base), content_of(part))
