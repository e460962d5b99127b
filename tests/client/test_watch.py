"""What `Watch` promises, as a client sees it."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise

import grpc
import pytest

from playgate import v1 as pb
from playgate_client import Client
from tests.client.steps import RESOURCE, SKILL, activate, approved, draft, promote
from tests.support.proxy import Proxy
from tests.support.waiting import until


@pytest.fixture
def history(company):
    """What one watcher got while two resources changed at once, and the commands' receipts."""
    ada = company.client("ada")
    promote(ada)
    change_id = approved(ada, draft(ada, "Never assume."))
    watch = company.client("runtime").watch(resources=[RESOURCE])
    messages = [next(watch)]
    with ThreadPoolExecutor() as pool:
        noise = pool.map(lambda number: ada.create_team(name=f"team-{number}"), range(20))
        receipts = [ada.promote(change_id=change_id)]
        receipts += [activate(ada, 1 + number % 3) for number in range(12)]
        list(noise)
    while messages[-1].position < receipts[-1].position:
        messages.append(next(watch))
    return messages, receipts


def test_a_watch_is_a_snapshot_and_then_updates_in_order(history):
    messages, _ = history
    assert [message.snapshot for message in messages] == [True] + [False] * (len(messages) - 1)
    positions = [message.position for message in messages]
    assert positions == sorted(positions)


def test_a_watch_has_no_gaps(history):
    messages, receipts = history
    assert [message.sequence for message in messages] == list(range(1, len(messages) + 1))
    versions = [entry.version for message in messages for entry in message.entries]
    assert versions == [2] + [receipt.version for receipt in receipts]


def test_a_watch_repeats_nothing_even_when_it_is_resumed(history, company):
    messages, _ = history
    etags = [entry.etag for message in messages for entry in message.entries]
    assert all(earlier != later for earlier, later in pairwise(etags))
    last = messages[-1]
    resumed = company.client("runtime").watch(
        resources=[RESOURCE], etags=etags[-1:], position=last.position, head_hash=last.head_hash
    )
    snapshot = next(resumed)
    assert (list(snapshot.entries), snapshot.unchanged) == ([], [RESOURCE])
    assert not snapshot.restored


def test_an_idle_watch_stays_on_its_one_connection(start_server):
    company = start_server(heartbeat_seconds=0.05)
    with Proxy(company.address) as proxy, Client(proxy.address, company.token("runtime")) as client:
        runtime = client.runtime()

        def stays():
            before = proxy.connections
            # Forty heartbeats take longer than the silence that a runtime puts up with.
            beats = list(islice(company.client("runtime").watch(), 1, 41))
            assert not any(beat.entries or beat.removed for beat in beats)
            return not runtime.stale and proxy.connections == before

        until(stays)  # A machine that stalls is a true silence, and earns another try.


def test_a_stalled_watcher_is_dropped_and_holds_nobody_back(start_server):
    company = start_server(watch_backlog=4)
    ada = company.client("ada")
    for letter in "ab":
        edit = draft(ada, f"Never say {letter}.")
        edit.playbook.instructions = letter * 100_000
        ada.promote(change_id=approved(ada, edit))
    # Without this, gRPC would widen its window and take in megabytes for the stalled reader.
    with grpc.insecure_channel(company.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        stalled = channel.unary_stream(
            "/playgate.v1.ServingService/Watch", pb.WatchRequest.SerializeToString
        )(pb.WatchRequest(), metadata=[("authorization", f"Bearer {company.token('runtime')}")])
        next(stalled)
        runtime = company.client("runtime").runtime()
        for number in range(30):
            receipt = activate(ada, 2 + number % 2)
            runtime.wait_for(receipt.position)
            assert runtime.resolve(SKILL).version == receipt.version
        with pytest.raises(grpc.RpcError) as dropped:
            list(islice(stalled, 30))
    assert dropped.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
