"""Made-up runs of the demo company's kb-writing, in which `optimize` has something to find."""

from playgate import v1 as pb


def _report(number: int, seconds: float, clarity: list[float], errors: int = 0) -> pb.RunReport:
    verdict = pb.VERDICT_PASS if clarity[-1] >= 4 else pb.VERDICT_PARTIAL
    run = pb.Run(
        id=f"article-{number}",
        agent="kb-writer",
        task_id=f"kb-{number}",
        skill="kb-writing",
        version=1,
        status=pb.RUN_STATUS_COMPLETED,
        verdict=verdict,
        duration_seconds=seconds,
        timeout_seconds=300,
        steps=[
            pb.RunStep(name="Look for an article", errors=errors, duration_seconds=15),
            pb.RunStep(name="Write", retries=len(clarity) - 1, duration_seconds=seconds - 15),
        ],
        checks=[pb.RunCheck(name="clarity", verdict=verdict, scores=clarity)],
        outputs=["article"],
    )
    return pb.RunReport(run=run)


REPORTS = [
    _report(1, 140, [2, 3, 4]),
    _report(2, 155, [3, 3, 3]),
    _report(3, 170, [2, 3, 3]),
    _report(4, 285, [3, 3, 2]),
    _report(5, 120, [3, 3, 5], errors=1),
    _report(6, 160, [3, 2, 3]),
]
