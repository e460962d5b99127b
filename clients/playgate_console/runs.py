"""Runs and scorecards."""

from starlette.responses import Response

from playgate import v1 as pb
from playgate_console.catalog import resource_of
from playgate_console.visit import Visit, go_to

_VERDICTS = {"pass": pb.VERDICT_PASS, "partial": pb.VERDICT_PARTIAL, "fail": pb.VERDICT_FAIL}


async def listing(visit: Visit) -> Response:
    page = await _runs(visit, visit["skill"].strip(), visit["agent"].strip())
    return await visit.show("runs", page=page, verdicts=_VERDICTS)


async def of_resource(visit: Visit) -> Response:
    name, scorecards = visit["name"], pb.ListScorecardsResponse()
    if visit["kind"] == "skill":
        scorecards = await visit.client.list_scorecards(skill=name)
        page = await _runs(visit, skill=name)
    else:
        page = await _runs(visit, agent=name)
    return await visit.show(
        "scorecard", resource=resource_of(visit), page=page, scorecards=scorecards.scorecards
    )


def _verdict(visit: Visit) -> pb.Verdict.ValueType:
    return _VERDICTS.get(visit["verdict"], pb.VERDICT_UNSPECIFIED)


async def _runs(visit: Visit, skill: str = "", agent: str = "") -> pb.ListRunsResponse:
    return await visit.client.list_runs(
        page_token=visit["page"],
        skill=skill,
        agent=agent,
        version=visit.number("version"),
        verdict=_verdict(visit),
    )


async def run(visit: Visit) -> Response:
    if visit.posting:
        await visit.client.label_run(run_id=visit["id"], verdict=_verdict(visit))
        return go_to("runs", visit["id"])
    found = await visit.client.get_run(run_id=visit["id"])
    return await visit.show("run", found=found, verdicts=_VERDICTS)
