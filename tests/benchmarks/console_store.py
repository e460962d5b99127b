"""Fills a server with all that the console's pages show, for `console` to time them."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

from playgate import routing
from playgate import v1 as pb
from playgate_client import Client
from tests.benchmarks.store import CASE
from tests.console.steps import install

WORDS = ["read", "the", "ticket", "and", "reply", "never", "refund", "customer", "order", "check"]
SHORT, LONG, BUNDLE, TRIED = "skill/short", "skill/long", "skill/bundle", "skill/tried"
FILES, FILE_KB = 100, 4
WHY = {"reason": "To measure the console."}


def prose(kilobytes, chance):
    lines = (f"{n}. {' '.join(chance.choices(WORDS, k=12))}." for n in range(kilobytes * 1024))
    text, size = [], 0
    while size < kilobytes * 1024:
        size += len(line := next(lines)) + 1
        text.append(line)
    return text


def skill(text, **more):
    playbook = {"goal": "Help.", "instructions": text}
    return pb.Skill(playbook=playbook, tools=["read"], evals=[CASE], **more)


def propose(admin, resource, text):
    draft = pb.Draft(resource=resource, playbook=skill(text).playbook)
    return admin.propose(draft=draft, **WHY).change_id


def fill(server, changes, diff_kb, runs):
    """Gives the ids that the pages' addresses need."""
    admin, chance = server.client("admin"), random.Random(1)
    old = prose(diff_kb // 2, chance)
    install(admin, SHORT, skill=skill("Read."))
    install(admin, LONG, skill=skill("\n".join(old)))
    with ThreadPoolExecutor(16) as threads:
        *_, small = threads.map(lambda n: propose(admin, SHORT, f"Read {n}."), range(changes))
    edits = {
        "every line reworded": [line.replace(". ", ". always ", 1) for line in old],
        "all rewritten": prose(diff_kb // 2, chance),
        "all added": old + [f"New {line}" for line in prose(diff_kb, chance)],
    }
    cards = {"small": small}
    for name, lines in edits.items():
        cards[f"{diff_kb} KB, {name}"] = propose(admin, LONG, "\n".join(lines))
    cards[f"{FILES} files of {FILE_KB} KB"], file = many_files(admin, chance)
    stale, cards[f"a canary of {runs:,} runs, with a signal"] = canary(server, admin, runs)
    for change_id in cards.values():
        admin.wait_for_evals(change_id)
    return SimpleNamespace(cards=cards, file=file, stale=stale, gate=gate(admin))


def many_files(admin, chance):
    """A change that rewords every tenth line of each file, and one of those files' changes.

    The skill's two revisions differ in the same way.
    """
    texts = [prose(FILE_KB, chance) for _ in range(FILES)]

    def worded(word):
        files = []
        for number, lines in enumerate(texts):
            edited = (f"{line} {word}" if n % 10 == 0 else line for n, line in enumerate(lines))
            data = "\n".join(edited).encode()
            files.append(pb.File(path=f"{number}.md", digest=admin.upload(data), size=len(data)))
        return skill("Read.", files=files)

    for word in ("Today.", "Now."):
        install(admin, BUNDLE, skill=worded(word))
    draft = pb.Draft(resource=BUNDLE, content={"skill": worded("Soon.")})
    change = admin.wait_for_evals(admin.propose(draft=draft, **WHY).change_id)
    return change.id, change.card.comparisons[0].files[0]


def canary(server, admin, runs):
    """A stale change that conflicts with the live revision, and a canary with its runs."""
    install(admin, TRIED, skill=skill("Read."))
    stale = admin.wait_for_evals(propose(admin, TRIED, "Read slowly.")).id
    install(admin, TRIED, skill=skill("Read quickly."))
    change_id = admin.wait_for_evals(propose(admin, TRIED, "Read twice.")).id
    admin.approve_without_evals(change_id=change_id, **WHY)
    admin.start_canary(change_id=change_id, percent=50, signals=[{"name": "thumbs"}])
    service = {"kind": pb.PRINCIPAL_KIND_SERVICE, "access": {"roles": [pb.ROLE_RUNTIME]}}
    with Client(server.address, admin.create_principal(name="runner", **service).token) as runtime:
        for start in range(0, runs, 500):
            batch = [run(change_id, n) for n in range(start, min(start + 500, runs))]
            reports = [{"run": each, "payload": {"summary": "Done."}} for each in batch]
            assert not runtime.report_runs(reports=reports).refused_runs
            scores = [{"run_id": r.id, "name": "thumbs", "verdict": r.verdict} for r in batch]
            runtime.report_scores(scores=scores)
    return stale, change_id


def run(change_id, number):
    return pb.Run(
        id=f"run-{number:06}",
        task_id=(task := f"task-{number}"),
        skill=TRIED.removeprefix("skill/"),
        version=2 + routing.on_canary(change_id, task, 50),
        canary_id=change_id,
        canary_percent=50,
        status=pb.RUN_STATUS_COMPLETED,
        verdict=pb.VERDICT_PASS,
        # So that the skill's page has patterns to show.
        checks=[{"name": "clarity", "verdict": pb.VERDICT_PASS, "scores": [2, 3, 4]}],
        duration_seconds=290,
        timeout_seconds=300,
    )


def gate(admin):
    steps = [{"name": "Plan", "do": "Plan.", "gate": pb.GATE_REVIEW}]
    playbook = {"goal": "Deploy.", "inputs": [{"name": "target"}], "steps": steps}
    install(admin, "skill/gated", skill={"playbook": playbook})
    inputs = {"inputs": [{"name": "target", "text": "staging"}]}
    execution_id = admin.start_execution(skill="gated", payload=inputs).execution_id
    with closing(admin.hold_execution(execution_id=execution_id)) as news:
        next(each for each in news if each.HasField("execution"))
        admin.record_step(execution_id=execution_id, epoch=1, payload={"output": "A plan."})
    return admin.get_execution(execution_id=execution_id).gate.id
