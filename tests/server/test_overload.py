"""More than the server can take is refused at once, and what it did take is not lost."""

import asyncio
from collections import Counter

import grpc
import psycopg
import pytest
from grpc import StatusCode

from playgate import v1 as pb
from playgate_server.background import event_loop
from tests.support.changes import events, proposed
from tests.support.waiting import until

CALLS = 40
COMMENT = "/playgate.v1.ChangeCommandService/AddComment"


@pytest.mark.parametrize(
    ("limit", "most_held"),
    [
        # As many again may be in the batch that is waiting for the lock.
        ({"max_waiting_commands": 5}, 10),
        ({"max_calls": 5}, 5),
        ({"max_request_mib": 1}, 13),
    ],
)
def test_while_the_log_is_stalled_only_so_much_is_held(start_server, limit, most_held):
    company = start_server(**limit)
    ada = company.client("ada")
    change_id = ada.wait_for_evals(proposed(ada)).id
    raw = pb.AddCommentRequest(change_id=change_id, text="🙂" * 20_000).SerializeToString()
    metadata = [("authorization", f"Bearer {company.token('ada')}")]

    with grpc.insecure_channel(company.address) as channel:
        with psycopg.connect(company.database_url) as stall:
            stall.execute("LOCK TABLE playgate.events IN EXCLUSIVE MODE")
            comment = channel.unary_unary(COMMENT)
            calls = [comment.future(raw, metadata=metadata) for _ in range(CALLS)]
            until(lambda: sum(call.done() for call in calls) >= CALLS - most_held)
            assert {call.code() for call in calls if call.done()} == {StatusCode.RESOURCE_EXHAUSTED}
        accepted = [call.code() for call in calls].count(StatusCode.OK)

    assert 0 < accepted == len(events(ada, types=["change_commented"]))
    ada.add_comment(change_id=change_id, text="It takes calls again.")


def test_callers_with_no_token_have_a_small_share_of_their_own(company, monkeypatch):
    allowed, answer = 64, asyncio.Event()
    # Every such call first waits for the replica to catch up, which is held back here.
    monkeypatch.setattr(company.replica.store.writer, "sync", answer.wait)

    with grpc.insecure_channel(company.address) as channel:
        begin = channel.unary_unary("/playgate.v1.SignOnService/BeginLogin")
        calls = [begin.future(b"") for _ in range(allowed + 6)]
        until(lambda: sum(call.done() for call in calls) >= 6)
        assert company.client("ada").create_team(name="unaffected").position
        with pytest.raises(grpc.RpcError) as too_large:
            begin(bytes(2**15 + 1))
        event_loop().call_soon_threadsafe(answer.set)
        codes = Counter(call.code() for call in calls)

    # Those that were let in learn that this server has no identity provider.
    assert codes == {StatusCode.RESOURCE_EXHAUSTED: 6, StatusCode.UNAUTHENTICATED: allowed}
    assert "token is missing" in too_large.value.details()
