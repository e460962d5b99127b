"""What `optimize` finds in a skill's latest runs without a model."""

from playgate import v1 as pb
from playgate.names import name_of
from playgate_authoring.improving.survey import LAST_RUNS, Survey, survey_of
from playgate_client import AsyncClient


async def patterns_of(client: AsyncClient, found: pb.GetRevisionResponse) -> Survey | None:
    """Only the live revision of a skill has any."""
    if not (found.content.HasField("skill") and found.revision.status == pb.REVISION_STATUS_LIVE):
        return None
    # One page, or a flood of unfinished runs would hold up the skill's page.
    page = await client.list_runs(skill=name_of(found.revision.resource), page_size=5 * LAST_RUNS)
    ended = [record for record in page.runs if record.run.status != pb.RUN_STATUS_RUNNING]
    return survey_of(found, ended[:LAST_RUNS])
