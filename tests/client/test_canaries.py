"""Canaries judged from runs that come through the SDK, with no person involved."""

from playgate import v1 as pb
from playgate.names import KERNEL
from tests.client.steps import SKILL, start_canary, tasks
from tests.support.waiting import until


def traffic(change_id, count):
    """Task ids of which exactly every tenth is on a 10% canary, each with its number in its arm."""
    live = tasks(change_id, 10, on_canary=False, count=count * 9 // 10)
    for number, task_id in enumerate(tasks(change_id, 10, on_canary=True, count=count // 10)):
        yield task_id, number
        yield from ((live[index], index) for index in range(9 * number, 9 * number + 9))


def work(runtime, change_id, count, *, live_fails, canary_fails):
    """Runs the tasks, failing so many of every ten in each arm."""
    for task_id, number in traffic(change_id, count):
        skill = runtime.resolve(SKILL, task_id)
        with runtime.run(skill, task_id) as run:
            if number % 10 < (canary_fails if skill.on_canary else live_fails):
                run.verdict = pb.VERDICT_FAIL
    assert runtime.flush(60)
    assert runtime.reports.refused == runtime.reports.dropped == 0


def assert_the_kernel_rejects(ada, change_id, runtimes):
    until(lambda: ada.get_change(change_id=change_id).state == pb.CHANGE_STATE_REJECTED)
    change = ada.get_change(change_id=change_id)
    assert (change.rejection.by, change.canary.verdict) == (KERNEL, pb.CANARY_VERDICT_HARM)
    (task_id,) = tasks(change_id, 10, on_canary=True, count=1)
    until(lambda: all(runtime.resolve(SKILL, task_id).version == 1 for runtime in runtimes))


def test_a_canary_that_fails_three_times_as_often_is_rejected_and_runtimes_return(company):
    ada = company.client("ada")
    change_id = start_canary(ada, 10).change_id
    runtimes = [company.client(name).runtime() for name in ("runtime", "support-agent", "runtime")]
    assert all(runtime.resolve(SKILL).canary_id == change_id for runtime in runtimes)
    work(runtimes[0], change_id, 600, live_fails=1, canary_fails=3)
    assert_the_kernel_rejects(ada, change_id, runtimes)


def test_a_canary_whose_runs_start_and_never_end_is_rejected(company):
    ada = company.client("ada")
    change_id = start_canary(ada, 10).change_id
    runtime = company.client("runtime").runtime()
    for task_id, _ in traffic(change_id, 50):
        skill = runtime.resolve(SKILL, task_id)
        if skill.on_canary:
            runtime.run(skill, task_id, timeout=0.05).__enter__()
        else:
            with runtime.run(skill, task_id):
                pass
    assert_the_kernel_rejects(ada, change_id, [runtime])


def test_a_healthy_canary_is_inconclusive_until_called_safe_and_then_waits_for_a_person(company):
    ada = company.client("ada")
    change_id = start_canary(ada, 10).change_id
    assert ada.get_change(change_id=change_id).canary.verdict == pb.CANARY_VERDICT_INCONCLUSIVE
    runtime = company.client("runtime").runtime()
    work(runtime, change_id, 1100, live_fails=0, canary_fails=0)
    change = ada.get_change(change_id=change_id)
    assert (change.state, change.canary.verdict) == (pb.CHANGE_STATE_CANARY, pb.CANARY_VERDICT_SAFE)
    assert runtime.resolve(SKILL).version == 1
    runtime.wait_for(company.client("maya").promote(change_id=change_id).position)
    assert runtime.resolve(SKILL).version == 2


def test_late_outcomes_of_a_rejected_canary_do_not_count_for_the_next(company):
    ada = company.client("ada")
    first = start_canary(ada, 10).change_id
    runtime = company.client("runtime").runtime()
    slow = {
        task: runtime.resolve(SKILL, task) for task in tasks(first, 10, on_canary=True, count=9)
    }
    ada.reject(change_id=first, reason="Enough.")
    second = start_canary(ada, 10, "Never assume.").change_id
    for task_id, skill in slow.items():
        with runtime.run(skill, task_id) as run:
            run.verdict = pb.VERDICT_FAIL
    assert runtime.flush(30)
    assert len(ada.list_runs(version=2, skill=SKILL).runs) == 9
    change = ada.get_change(change_id=second)
    assert change.state == pb.CHANGE_STATE_CANARY
    assert list(change.canary.stages) == [pb.Stage(percent=10)]
