import pytest

from playgate import v1 as pb
from playgate_client import describe, sentences

TYPES = [field.name for field in pb.Event.DESCRIPTOR.oneofs_by_name["payload"].fields]


@pytest.mark.parametrize("kind", TYPES)
def test_every_type_of_event_has_a_sentence(kind):
    event = pb.Event(actor="ada", stream="change/0123456789abcdef", **{kind: {}})
    assert sentences.deed(event), f"sentences.py has no words for {kind}"
    assert sentences.sentence(event) == f"ada {sentences.deed(event)}"


def test_an_event_from_a_newer_release_still_gets_a_sentence():
    newer = pb.Event(actor="(kernel)", stream="gate/7").SerializeToString() + b"\xa2\x38\x00"
    event = pb.Event.FromString(newer)
    assert sentences.deed(event) is None
    assert sentences.sentence(event) == "The kernel recorded an event of a newer type on gate/7"


def test_a_waiver_names_its_cases_and_its_reason():
    waiver = pb.Approval(
        by="ada", kind=pb.APPROVAL_KIND_WAIVER, authority="an admin", waived=["a"], note="No key"
    )
    event = pb.Event(
        actor="ada", stream="change/0123456789", change_approved_without_evals={"approval": waiver}
    )
    assert sentences.sentence(event) == (
        "ada approved change 01234567 without evals as an admin, waiving a: No key"
    )


def test_enum_values_have_short_names_even_when_unknown():
    assert describe.word(pb.RunStatus, pb.RUN_STATUS_TIMED_OUT) == "timed out"
    assert describe.word(pb.Verdict, 0) == ""
    assert describe.word(pb.Verdict, 99) == "unknown (99)"


def test_a_tally_adds_up_its_shares():
    first = pb.Stage(percent=10, canary_runs=10, canary_failures=3, live_runs=90, live_failures=9)
    tally = pb.Tally(stages=[first, pb.Stage(percent=20, canary_runs=10, live_runs=10)])
    assert describe.failures(tally) == (
        "failures on the canary 3 of 20 (15.0%), on the live revision 9 of 100 (9.0%)"
    )


def test_a_canary_without_runs_is_never_called_healthy():
    tally = pb.Tally(verdict=pb.CANARY_VERDICT_INCONCLUSIVE, stages=[pb.Stage(live_runs=500)])
    assert "nothing is known" in describe.verdict(tally)
