import pytest

from playgate import v1 as pb
from playgate_kernel.audit import verifier
from playgate_kernel.audit.report import report
from playgate_kernel.audit.violations import Violation
from playgate_kernel.domain.directory.tokens import RecoverAdmin
from playgate_kernel.domain.messages import DAY
from playgate_kernel.domain.secret_shapes import suspects_in
from tests.kernel.audit.forging import rechained
from tests.kernel.domain.test_secret_shapes import TOKENS
from tests.kernel.domain.world import FAILED, case, playbook, skill


def entries_of(world, steps):
    since = world.now + 1
    steps()
    return list(report(world.stored, since, None).entries)


def test_a_recovery_through_the_database_is_told_from_a_reset(world):
    [entry] = entries_of(world, lambda: world.do(None, RecoverAdmin("", "Lost it.")))
    assert (entry.topic, entry.subject) == (pb.AUDIT_TOPIC_RECOVERY, "principal/ada")


def test_an_automatic_approval_is_a_self_approval_and_says_so(world):
    [entry] = entries_of(world, lambda: world.evaluate(world.propose("maya")))
    assert (entry.topic, entry.approvers) == (pb.AUDIT_TOPIC_SELF_APPROVAL, ["maya"])
    assert entry.detail.startswith("Automatic.")


def test_a_promotion_shows_a_case_that_landed_failing(world):
    change_id = world.evaluate(world.propose("maya", add_case=case("new")), by_name={"new": FAILED})
    world.approve("ada", change_id)
    [entry] = entries_of(world, lambda: world.promote("ada", change_id))
    assert (entry.cases_passed, entry.cases_failed, entry.cases_not_run) == (1, 1, 0)


def test_a_module_gives_a_line_for_each_resource_with_its_own_cases(world):
    members = [{"name": "a", "content": skill()}, {"name": "b", "content": skill(cases="xy")}]
    change_id = world.reviewed("module/m", by="ada", content=pb.Content(module={"parts": members}))
    entries = entries_of(world, lambda: world.promote("ada", change_id))
    assert [(entry.subject, entry.cases_passed) for entry in entries] == [
        ("module/m", 0),
        ("skill/a", 1),
        ("skill/b", 2),
    ]


def test_a_false_alarm_that_was_vouched_for_is_reported(world):
    reason = f"Drop {TOKENS['AWS']}."
    origin = pb.Origin(vouched=[each.fingerprint for each in suspects_in(reason)])
    [entry] = entries_of(world, lambda: world.propose("maya", origin=origin, reason=reason))
    assert entry.topic == pb.AUDIT_TOPIC_VOUCHED and "an AWS access key" in entry.detail


def test_there_is_no_report_on_a_period_that_does_not_verify(world):
    del world.stored[-3]
    with pytest.raises(Violation):
        report(world.stored, 0, None)
    assert report(world.stored, 0, world.events[-6].time.ToNanoseconds()).entries


def test_a_report_on_a_long_log_fails_for_forged_content_in_its_period(world, monkeypatch):
    monkeypatch.setattr(verifier, "SHORT_LOG", 0)
    world.propose("maya", playbook=playbook(guardrails=[]))
    del world.events[-1].change_proposed.parts[0].findings[:]
    until = world.now = world.now + DAY
    world.do("ada", pb.CreateTeamRequest(name="later"))
    with pytest.raises(Violation):
        report(rechained(world.events), 0, until)
