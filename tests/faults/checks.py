"""What must hold after any run of faults. Each check reads the database for itself."""

from collections import Counter

from playgate import v1 as pb
from playgate_kernel.audit.verifier import Verifier
from tests.support.store import stored_events
from tests.support.views import view_rows
from tests.support.waiting import until


def _events(url):
    return [pb.Event.FromString(stored) for stored in stored_events(url)]


def nothing_acknowledged_is_lost(url, acknowledged):
    """`acknowledged` maps each request id to the position on its receipt."""
    found = {(event.request_id, event.position) for event in _events(url)}
    lost = sorted(set(acknowledged.items()) - found)
    assert not lost, f"acknowledged, but not in the log: {lost[:5]}"


def nothing_is_applied_twice(url, acknowledged):
    """None of the commands used here makes two events of one type."""
    made = Counter((e.request_id, e.WhichOneof("payload")) for e in _events(url))
    twice = [key for key, times in made.items() if times > 1 and key[0] in acknowledged]
    assert not twice, f"applied twice: {twice[:5]}"


def the_log_verifies(url):
    return Verifier().verify(stored_events(url)).position


def every_view_equals_a_rebuild(url, operator):
    kept_up = view_rows(url)
    list(operator.rebuild_projections())
    differing = [table for table, rows in view_rows(url).items() if rows != kept_up[table]]
    assert not differing, f"not what a rebuild gives: {differing}"


def every_watcher_converges(url, runtimes, seconds=30):
    live = {
        event.resources[0].removeprefix("skill/"): event.revision_promoted.revision.digest
        for event in _events(url)
        if event.HasField("revision_promoted") and event.resources[0].startswith("skill/")
    }
    for runtime in runtimes:
        until(lambda: {n: runtime.resolve(n).digest for n in live} == live, seconds)  # noqa: B023
