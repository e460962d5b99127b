"""Each page of the console beside the gRPC calls that it makes.

    python -m tests.benchmarks.console [--changes 10000] [--diff-kb 200]

A page may take twice as long as its calls, plus 50 ms. Exits 1 if one takes longer.
"""

import argparse
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from google.protobuf.timestamp_pb2 import Timestamp

from playgate import v1 as pb
from tests.benchmarks.rig import Rig
from tests.benchmarks.store import CASE
from tests.benchmarks.timing import alternate, duration, header, p50, row
from tests.console.steps import install
from tests.console.visitor import Visitor

WORDS = ["read", "the", "ticket", "and", "reply", "never", "refund", "customer", "order", "check"]
SKILL, LONG = "skill/short", "skill/long"


def prose(kilobytes, chance):
    lines = (f"{n}. {' '.join(chance.choices(WORDS, k=12))}." for n in range(kilobytes * 1024))
    text, size = [], 0
    while size < kilobytes * 1024:
        size += len(line := next(lines)) + 1
        text.append(line)
    return text


def fill(admin, changes, diff_kb):
    """Gives the ids of a small change and of three long ones, each with a diff of `diff_kb`."""

    def propose(resource, text):
        draft = pb.Draft(resource=resource, playbook={"goal": "Help.", "instructions": text})
        return admin.propose(draft=draft, reason="To measure the console.").change_id

    chance = random.Random(1)
    old = prose(diff_kb // 2, chance)
    for resource, text in ((SKILL, "Read."), (LONG, "\n".join(old))):
        skill = pb.Skill(
            playbook={"goal": "Help.", "instructions": text}, tools=["read"], evals=[CASE]
        )
        install(admin, resource, skill=skill)
    with ThreadPoolExecutor(16) as threads:
        *_, small = threads.map(lambda n: propose(SKILL, f"Read {n}."), range(changes))
    edits = {
        "every line reworded": [line.replace(". ", ". always ", 1) for line in old],
        "all rewritten": prose(diff_kb // 2, chance),
        "all added": old + [f"New {line}" for line in prose(diff_kb, chance)],
    }
    cards = {"small": small} | {
        f"{diff_kb} KB, {name}": propose(LONG, "\n".join(lines)) for name, lines in edits.items()
    }
    for change_id in cards.values():
        admin.wait_for_evals(change_id)
    return cards


def pages(admin, cards):
    """Each page's name and path, and the calls that it makes after asking who is signed in."""

    def skill():
        admin.get_revision(resource=LONG)
        admin.list_resources(refers_to=LONG)
        states = [pb.CHANGE_STATE_PROPOSED, pb.CHANGE_STATE_REVIEWED, pb.CHANGE_STATE_CANARY]
        admin.list_changes(resource=LONG, states=states, page_size=5)

    def log():
        head = max(answer.head for answer in admin.stream_events(until=Timestamp()))
        with closing(admin.stream_events(after_position=max(head - 51, 0))) as answers:
            next(answer for answer in answers if answer.position >= head)

    yield "Inbox", "/", admin.list_inbox
    yield "Changes", "/changes", admin.list_changes
    yield "Changes, searched", "/changes?search=long", lambda: admin.list_changes(search="long")
    for name, id in cards.items():
        yield f"Card, {name}", f"/changes/{id}", lambda id=id: admin.get_change(change_id=id)
    yield "Catalog", "/catalog", admin.list_resources
    yield "Skill", f"/catalog/{LONG}", skill
    yield "Editor", f"/catalog/{LONG}/edit", lambda: admin.get_revision(resource=LONG)
    yield "History", f"/catalog/{LONG}/history", lambda: admin.list_revisions(resource=LONG)
    yield "Log", "/events", log


def is_quick_enough(person, admin, name, path, calls):
    found = alternate(
        {
            "page": lambda: p50(lambda _: person.get(path).raise_for_status(), 0.3),
            "calls": lambda: p50(lambda _: (admin.get_principal(), calls()), 0.3),
        }
    )
    limit = 2 * found["calls"] + 0.05
    met = found["page"] <= limit
    row(name, *map(duration, (found["page"], found["calls"], limit)), "yes" if met else "NO")
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changes", type=int, default=10_000)
    parser.add_argument("--diff-kb", type=int, default=200, help="removed and added text together")
    options = parser.parse_args()
    with Rig() as rig:
        server = rig.server(http="127.0.0.1:0")
        address = re.search(r"console is at (\S+)", server.process.stdout.readline())[1]
        admin = server.client("admin")
        cards = fill(admin, options.changes, options.diff_kb)
        rig.settle(server)
        person = rig.enter_context(Visitor(base_url=address))
        person.submit("/sign-in", token=server.token("admin"))
        header(f"Page, with {options.changes:,} changes", "Page", "Its calls", "Limit", "Met")
        met = [is_quick_enough(person, admin, *page) for page in pages(admin, cards)]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
