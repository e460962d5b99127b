import io
from hashlib import sha256

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_kernel.audit import exports, verifier
from playgate_kernel.audit.checkpoints import Checkpoint
from playgate_kernel.audit.verifier import Verifier
from playgate_kernel.audit.violations import Violation
from playgate_kernel.domain.messages import DAY
from playgate_kernel.domain.step import Invariant, require
from tests.kernel.audit.forging import caught, last, plain_run, rechained, run_under
from tests.kernel.domain.world import World


def checkpoint(log, position):
    return Checkpoint(position, sha256(log[position - 1]).digest())


def exported(log, folder):
    exports.write(folder / "log", log)
    return (folder / "log").read_bytes()


@pytest.fixture(scope="module")
def busy():
    world = World()
    world.report(*(plain_run(f"plain-{number}") for number in range(5)))
    world.canary("ada", change_id := world.reviewed(), 50)
    world.report(*(run_under(change_id, n, status=pb.RUN_STATUS_RUNNING) for n in range(3)))
    world.report(run_under(change_id, 0), run_under(change_id, 3))
    world.now += DAY
    world.monitor()
    world.do("tom", pb.LabelRunRequest(run_id="r-0", verdict=pb.VERDICT_FAIL))
    world.promote("ada", change_id)
    world.report(run_under(change_id, 1), run_under(change_id, 2))
    world.do("tom", pb.AddCommentRequest(change_id=change_id, text="Late, but well done."))
    world.activate("otto", 1)
    return world


@pytest.fixture
def log(busy):
    return list(busy.stored)


def test_an_honest_log_verifies_and_leaves_no_closed_change_or_ended_run_in_memory(log):
    checker = Verifier([checkpoint(log, 7), checkpoint(log, 30)])
    verified = checker.verify(log)

    assert (verified.position, verified.checkpoint_position) == (len(log), 30)
    assert verified.hash == sha256(log[-1]).hexdigest()
    for kind in (pb.Change, pb.RunRecord, pb.Task, pb.Tally, pb.Event):
        assert not checker.state.own(kind)


def test_an_edited_event_is_named_wherever_it_is(log, tmp_path):
    file = exported(log, tmp_path)
    for index, stored in enumerate(log):
        event = pb.Event.FromString(stored)
        event.request_id += "!"
        framed = [len(each).to_bytes(4) + each for each in (stored, event.SerializeToString())]
        assert caught(exports.read(io.BytesIO(file.replace(*framed)))) == (index + 1, "chain")


@pytest.mark.parametrize("position", [1, 2, 40])
def test_a_deleted_repeated_or_reordered_event_is_named(log, position):
    before, (it, following), after = (
        log[: position - 1],
        log[position - 1 :][:2],
        log[position + 1 :],
    )

    assert caught([*before, following, *after]) == (position, "position")
    assert caught([*before, following, it, *after]) == (position, "position")
    assert caught([*before, it, it, following, *after]) == (position + 1, "position")


def test_a_skipped_stream_version_is_named(log):
    event = pb.Event.FromString(log.pop())
    event.stream_version += 1
    assert caught([*log, event.SerializeToString()]) == (event.position, "envelope")


def test_a_log_cut_back_passes_alone_and_fails_against_a_checkpoint(log):
    assert Verifier().verify(log[:10]).position == 10
    assert caught(log[:10], [checkpoint(log, 30)]) == (11, "checkpoint")


def test_a_log_that_is_empty_or_ends_inside_a_command_is_incomplete(busy, log):
    position = last(busy, "change_promoted").position
    assert caught(log[:position]) == (position + 1, "complete")
    assert caught([]) == (1, "complete")


def test_a_history_rewritten_within_the_rules_fails_against_a_checkpoint(world):
    signed = [checkpoint(world.stored, 5), checkpoint(world.stored, len(world.stored))]
    last(world, "team_created").request_id = "rewritten"
    log = rechained(world.events)

    assert Verifier().verify(log).position == len(log)
    assert caught(log, signed) == (5, "checkpoint")


def test_an_invariant_spares_events_from_before_its_rules_version(world, monkeypatch):
    later = verifier.RULES_VERSION + 1
    stricter = Invariant("stricter", later, ("team_created",), lambda step: require(False, "No."))
    monkeypatch.setitem(verifier._INVARIANTS_OF, "team_created", [stricter])
    monkeypatch.setattr(verifier, "RULES_VERSION", later)
    assert Verifier().verify(world.stored)

    world.events[2].rules_version = later
    assert caught(rechained(world.events)) == (3, "stricter")


def test_an_export_cut_at_any_byte_is_noticed(log, tmp_path):
    whole = exported(log[:3], tmp_path)
    assert list(exports.read(io.BytesIO(whole))) == log[:3]
    assert exports.promised(io.BytesIO(whole)) == 3
    for damaged in [*(whole[:size] for size in range(len(whole))), whole + b"\0"]:
        with pytest.raises(PlaygateError):
            exports.promised(file := io.BytesIO(damaged))
            list(exports.read(file))


def test_a_failed_export_leaves_the_earlier_file_and_nothing_else(log, tmp_path):
    def broken():
        yield from log[:5]
        raise KeyboardInterrupt

    earlier = exported(log, tmp_path)
    with pytest.raises(KeyboardInterrupt):
        exports.write(tmp_path / "log", broken())

    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]
    assert (tmp_path / "log").stat().st_mode & 0o777 == 0o600


@settings(max_examples=150)
@given(st.data())
def test_any_flipped_bit_is_a_violation_no_later_than_its_own_event(busy, data):
    log = list(busy.stored)
    index = data.draw(st.integers(0, len(log) - 2))
    damaged = bytearray(log[index])
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    log[index] = bytes(damaged)

    with pytest.raises(Violation) as raised:
        Verifier().verify(log)
    # A damaged link cannot be told from damage to the event that it points at.
    assert raised.value.position in (index, index + 1)
