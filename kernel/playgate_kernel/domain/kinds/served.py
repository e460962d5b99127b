"""The part of a revision's content that affects what an agent does."""

from playgate import v1 as pb
from playgate_kernel.domain.messages import copy

_TESTS_AND_SOURCES = frozenset({"evals", "checks", "signals", "case_sources", "playbook_sources"})


def served_part(content: pb.Content) -> pb.Content:
    """A copy without the owners, the tests, and the files that it was imported from."""
    served = copy(content)
    del served.owners[:]
    if kind := served.WhichOneof("kind"):
        spec = getattr(served, kind)
        for field in _TESTS_AND_SOURCES.intersection(spec.DESCRIPTOR.fields_by_name):
            spec.ClearField(field)
    return served
