"""Each page of the console beside the gRPC calls that it makes.

    python -m tests.benchmarks.console [--changes 10000] [--diff-kb 200] [--runs 10000]

A page may take twice as long as its calls, plus 50 ms. Exits 1 if one takes longer, or if the
console has a page that is not timed here.
"""

import argparse
import asyncio
import copy
import sys
from contextlib import aclosing, closing
from datetime import UTC, datetime
from itertools import islice
from unittest import mock

import httpx2
from starlette.routing import compile_path

from playgate_client import AsyncClient
from playgate_client.session import Session
from playgate_client.wire import finish, iterate
from playgate_console.app import PAGES, create_app
from tests.benchmarks.console_store import BUNDLE, LONG, SHORT, TRIED, fill
from tests.benchmarks.rig import Rig
from tests.benchmarks.timing import alternate, duration, header, p50, row
from tests.console.visitor import Visitor

PROOF = {"proof": "the same for both sign-ins, so that a form can be sent to either"}


def addresses(ids):
    file, small = ids.file, ids.cards["small"]
    yield "Inbox", "/"
    yield "Changes", "/changes"
    yield "Changes, searched", "/changes?search=long"
    yield "Changes, by id", f"/changes?search={small[:8]}"
    for name, change_id in ids.cards.items():
        yield f"Card, {name}", f"/changes/{change_id}"
        yield "Its update", f"/changes/{change_id}/live"
    sides = f"before={file.before.digest}&after={file.after.digest}"
    yield "A whole file's diff", f"/files/bundle?path={file.path}&{sides}"
    yield "A file's download", f"/files/bundle/{file.after.digest}"
    yield "Amend", f"/changes/{small}/amend"
    yield "Conflicts", f"/changes/{ids.stale}/rebase"
    yield "Gate", f"/gates/{ids.gate}"
    yield "Catalog", "/catalog"
    yield "Catalog, searched", "/catalog?search=long"
    yield "Catalog, retired", "/catalog?retired=1"
    for name, resource in [("long", LONG), ("many files", BUNDLE), ("with patterns", TRIED)]:
        yield f"Skill, {name}", f"/catalog/{resource}"
    for name, resource in [("long", LONG), ("many files", BUNDLE)]:
        yield f"Editor, {name}", f"/catalog/{resource}/edit"
    yield "New skill", "/new-skill"
    yield "History", f"/catalog/{BUNDLE}/history"
    yield "Compare, many files", f"/catalog/{BUNDLE}/compare?a=1&b=2"
    yield "Roll back, many files", f"/catalog/{BUNDLE}/rollback?to=1"
    yield "Retire, many files", f"/catalog/{BUNDLE}/retire"
    yield "Incident", f"/catalog/{TRIED}/incident"
    yield "A skill's runs", f"/catalog/{TRIED}/runs"
    yield "Runs", "/runs"
    yield "Runs, failed", "/runs?verdict=fail"
    yield "Run", "/runs/run-000000"
    yield "Log", "/events"
    yield "Log, filtered", f"/events?resource={LONG}"
    yield "Log, by date", f"/events?from={(today := datetime.now(UTC).date())}&to={today}"
    yield "Webhooks", "/webhooks"
    yield "Sign-on", "/sign-on"
    yield "Command line's sign-in", "/login"


def requests(person, ids):
    """Each page's name, and the request for it."""
    for name, path in addresses(ids):
        yield name, person.build_request("GET", path)
    for name, resource in [("short", SHORT), ("long", LONG), ("many files", BUNDLE)]:
        edit = {".goal": "Help more.", **PROOF}
        preview = person.submit(f"/catalog/{resource}/edit", edit, do="preview")
        yield f"Preview, {name}", preview.request
    approvers = person.submit(f"/catalog/{LONG}/edit", edit, do="approvers")
    yield "Who can approve a draft", approvers.request


async def calls_behind(request, server):
    """What the page asks of the API, noted while a console in this process draws it.

    Each is a request and, for a stream, the answers that the page read.
    """
    calls, call, stream = [], Session.call, Session.stream

    async def noted_call(session, asked, *more, **options):
        calls.append((copy.copy(asked), None))
        return await call(session, asked, *more, **options)

    async def noted_stream(session, asked, *more, **options):
        calls.append((copy.copy(asked), read := []))
        async with aclosing(stream(session, asked, *more, **options)) as answers:
            async for answer in answers:
                read.append(answer)
                yield answer

    async with AsyncClient(server.address, token="") as client:
        app = create_app(client, key=bytes(32), https=False, demo_tokens={})
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as person:
            await person.post(
                f"http://{server.http}/sign-in", data={"token": server.token("admin"), **PROOF}
            )
            form = {"content-type": "application/x-www-form-urlencoded"}
            with mock.patch.multiple(Session, call=noted_call, stream=noted_stream):
                page = await person.request(
                    request.method, request.url, content=request.content, headers=form
                )
            await person.post(f"http://{server.http}/sign-out")
    page.raise_for_status()
    return calls


def repeat(session, calls):
    for request, read in calls:
        if read is None:
            finish(session.call(request))
        else:
            with closing(iterate(session.stream(request))) as answers:
                list(islice(answers, len(read)))


def is_quick_enough(person, server, session, name, request):
    calls = asyncio.run(calls_behind(request, server))
    found = alternate(
        {
            "page": lambda: p50(lambda _: person.send(request).raise_for_status(), 0.3),
            "calls": lambda: p50(lambda _: repeat(session, calls), 0.3),
        }
    )
    limit = 2 * found["calls"] + 0.05
    met = found["page"] <= limit
    times = map(duration, (found["page"], found["calls"], limit))
    row(name, len(calls), *times, "yes" if met else "NO")
    return met


def untimed(paths):
    patterns = {route: compile_path(route)[0] for route, *_ in PAGES}
    return [route for route, pattern in patterns.items() if not any(map(pattern.match, paths))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changes", type=int, default=10_000)
    parser.add_argument("--diff-kb", type=int, default=200, help="removed and added text together")
    parser.add_argument("--runs", type=int, default=10_000)
    options = parser.parse_args()
    with Rig() as rig:
        server = rig.server()
        ids = fill(server, options.changes, options.diff_kb, options.runs)
        rig.settle(server)
        person = rig.enter_context(Visitor(base_url=f"http://{server.http}"))
        person.submit("/sign-in", PROOF, token=server.token("admin"))
        pages = list(requests(person, ids))
        session = server.client("admin")._session
        header(
            f"Page, with {options.changes:,} changes", "Calls", "Page", "Its calls", "Limit", "Met"
        )
        met = [is_quick_enough(person, server, session, *page) for page in pages]
    if missing := untimed([request.url.path for _, request in pages]):
        print(f"\nNot timed: {', '.join(missing)}")
    return all(met) and not missing


if __name__ == "__main__":
    sys.exit(not main())
