"""The mechanisms by which principals share a replica."""

import asyncio

from hypothesis import given
from hypothesis import strategies as st

from playgate_kernel.domain.access.authority import store_is_held
from playgate_kernel.log import shares
from playgate_kernel.log.shares import ACCOUNT, Allowance, Pacing, Turns
from playgate_kernel.log.waiting import Queue, settle


@given(st.lists(st.sampled_from("abc"), max_size=200))
def test_three_greedy_principals_leave_room_for_a_fourth(takers):
    allowance = Allowance("things", 64)
    for who in takers:
        if allowance.has_room(who):
            allowance.take(who)
    assert allowance.has_room("d", 8)


def test_a_queue_serves_incidents_and_then_each_principal_in_rotation():
    async def order():
        queue = Queue("commands", 100)
        for who, item in ["a1", "a2", "a3", "b1", "b2", "c!"]:
            ACCOUNT.set(who)
            queue.put(who + item, 0, urgent=item == "!")
        first = queue.take(4, 1)
        queue.put_back(first[3:])
        return [waiting.item for waiting in first[:3] + queue.take(9, 1)]

    assert asyncio.run(order()) == ["c!", "a1", "b1", "b2", "a2", "a3"]


def test_a_place_goes_to_whoever_holds_fewest_and_a_cancelled_wait_loses_none():
    async def play():
        turns = Turns(2, most_each=2)
        waits = [asyncio.create_task(turns.acquire(who)) for who in "aaaabb"]
        await asyncio.sleep(0)
        waits[2].cancel()
        turns.release("a")
        waits[4].cancel()  # Just as it was given its place.
        await asyncio.wait([waits[2], waits[4], waits[5]])
        assert not waits[3].done()
        turns.release("b")
        await waits[3]

    asyncio.run(play())


def test_a_streak_of_calls_is_paced_only_while_others_are_calling(monkeypatch):
    monkeypatch.setattr(shares, "_STREAK_SECONDS", -1)
    pacing = Pacing()
    pacing.must_wait("flooder", now=0)
    assert not any(pacing.must_wait("flooder", now=60) for _ in range(100))
    assert not pacing.must_wait("other", now=61)
    assert any(pacing.must_wait("flooder", now=61) for _ in range(10))
    assert not pacing.must_wait("other", now=61)


def test_a_refusal_from_the_writer_still_says_how_long_its_cause_will_last():
    async def refused():
        settle(answer := asyncio.get_running_loop().create_future(), store_is_held())
        return answer.exception()

    assert asyncio.run(refused()).retry_seconds == store_is_held().retry_seconds > 0
