"""Runs and scorecards."""

from functools import partial

from starlette.responses import Response

from playgate import v1 as pb
from playgate_console.catalog import resource_of
from playgate_console.filtering import chosen, show_list
from playgate_console.offers import offers_for
from playgate_console.visit import Visit, go_to

_VERDICTS = {"pass": pb.VERDICT_PASS, "partial": pb.VERDICT_PARTIAL, "fail": pb.VERDICT_FAIL}


async def listing(visit: Visit) -> Response:
    fetch = partial(_runs, skill=visit["skill"].strip(), agent=visit["agent"].strip())
    return await show_list(visit, "runs", fetch, verdicts=_VERDICTS)


async def of_resource(visit: Visit) -> Response:
    resource, name, scorecards = resource_of(visit), visit["name"], pb.ListScorecardsResponse()
    offers, fetch = await offers_for(visit, resource), partial(_runs, agent=name)
    if visit["kind"] == "skill":
        scorecards = await visit.client.list_scorecards(skill=name)
        fetch = partial(_runs, skill=name)
    return await show_list(
        visit,
        "scorecard",
        fetch,
        resource=resource,
        offers=offers,
        scorecards=scorecards.scorecards,
        verdicts=_VERDICTS,
    )


def _verdict(visit: Visit) -> pb.Verdict.ValueType:
    return chosen(visit, "verdict", _VERDICTS) or pb.VERDICT_UNSPECIFIED


async def _runs(visit: Visit, skill: str = "", agent: str = "") -> pb.ListRunsResponse:
    return await visit.client.list_runs(
        page_token=visit["page"],
        skill=skill,
        agent=agent,
        version=visit.number("version"),
        verdict=_verdict(visit),
        with_totals=True,
    )


async def run(visit: Visit) -> Response:
    if visit.posting:
        await visit.client.label_run(run_id=visit["id"], verdict=_verdict(visit))
        return go_to("runs", visit["id"])
    found = await visit.client.get_run(run_id=visit["id"])
    return await visit.show("run", found=found, verdicts=_VERDICTS)
