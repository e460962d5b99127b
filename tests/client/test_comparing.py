"""Both clients fetch a comparison's files several at a time."""

import asyncio

import pytest

from playgate_client import AsyncClient, Reason
from tests.client.steps import refusal
from tests.support.bundles import RESOURCE, propose_files, release
from tests.support.store import tamper

FILES = 20


@pytest.fixture(params=["blocking", "awaited"])
def compare(request, company):
    ada = company.client("ada")
    for word in "Old", "New":
        files = {f"{n:02}.txt": f"{word} {n}.\n".encode() for n in range(FILES)}
        release(ada, propose_files(ada, files))

    async def awaited():
        async with AsyncClient(company.address, company.token("ada")) as client:
            return await client.compare_revisions(RESOURCE, 2, 3)

    if request.param == "awaited":
        return lambda: asyncio.run(awaited())
    return lambda: ada.compare_revisions(RESOURCE, 2, 3)


def test_each_file_gets_its_own_diff_and_one_that_is_lost_is_an_error(compare, company):
    lines = [[line.mark + line.text for line in file.diff.lines] for file in compare().files]
    assert lines == [[f"-Old {n}.", f"+New {n}."] for n in range(FILES)]

    tamper(company.database_url, "DELETE FROM files WHERE content = %s", b"New 9.\n")
    assert refusal(compare).reason is Reason.NOT_FOUND
