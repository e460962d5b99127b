"""Calls whose cost could grow with a company's people, agents and traffic, not with its history.

    python -m tests.benchmarks.company [SHAPE ...]

Each shape gets a new server. Run it on an otherwise idle machine.
"""

import argparse
import secrets
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from playgate import v1 as pb
from playgate_client import Client
from tests.benchmarks.floods import RUNTIME, skill
from tests.benchmarks.rig import Rig, restart_seconds
from tests.benchmarks.timing import ROUNDS, duration, header, p50, row, seconds
from tests.support.kinds import install, module
from tests.support.runs import ended, started

TEAMS = 500


def for_each(call, items):
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(call, items))


def hire(admin, people):
    """Spreads them over the teams. The first in each team leads it."""

    def create(n):
        team = [f"team-{n % TEAMS}"]
        access = pb.Access(member_of=team, leads=team if n < TEAMS else [])
        admin.create_principal(name=f"person-{n}", kind=pb.PRINCIPAL_KIND_PERSON, access=access)

    for_each(lambda n: admin.create_team(name=f"team-{n}"), range(TEAMS))
    for_each(create, range(people))


def propose(admin, resource, content):
    draft = pb.Draft(resource=resource, content=content)
    admin.wait_for_evals(change_id := admin.propose(draft=draft, reason="To measure.").change_id)
    return change_id


def approved(admin, resource, content):
    change_id = propose(admin, resource, content)
    return admin.approve_without_evals(change_id=change_id, reason="No model.").change_id


def skills(number, goal="Help."):
    return module(**{f"skill-{n}": skill(goal, cases=0) for n in range(number)})


def shared_skill(rig, server, admin):
    hire(admin, 5_000)
    install(admin, "skill/shared", skill("Help.", cases=0))
    agents = {
        f"agent-{n}": pb.Content(agent={"team": f"team-{n % TEAMS}", "skills": ["shared"]})
        for n in range(1_000)
    }
    install(admin, "module/agents", module(**agents))
    changes = [propose(admin, "skill/shared", skill(f"Way {n}.", cases=0)) for n in range(50)]
    rig.settle(server)
    assert len(admin.list_inbox().changes) == 50
    card = p50(lambda _: admin.get_change(change_id=changes[0]))
    yield "The card of a skill that 1,000 agents in 500 teams hold", duration(card)
    yield "An inbox of 50 changes to that skill", duration(p50(lambda _: admin.list_inbox()))


def large_module(rig, server, admin):
    cards, promotions = [], []
    for n in range(ROUNDS):
        change_id = approved(admin, "module/large", skills(1_000, f"Way {n}."))
        rig.settle(server)
        cards.append(seconds(lambda id: admin.get_change(change_id=id), change_id))
        promotions.append(seconds(lambda id: admin.promote(change_id=id), change_id))
    yield "The card of a module of 1,000 skills", duration(statistics.median(cards))
    yield "Promoting that module", duration(statistics.median(promotions))


def many_people(rig, server, admin):
    hire(admin, 20_000)
    install(admin, "skill/skill-0", skill("Help.", cases=0))
    rig.settle(server)
    restarts = [restart_seconds(server, server.stop) for _ in range(ROUNDS)]
    yield "A restart with 20,000 people", duration(statistics.median(restarts))


def many_canaries(rig, server, admin):
    names = [f"skill-{n}" for n in range(500)]

    def start(name):
        install(admin, f"skill/{name}", skill("Help.", cases=0))
        change_id = approved(admin, f"skill/{name}", skill("Help more.", cases=0))
        admin.start_canary(change_id=change_id, percent=50)

    def report():
        tasks = [(name, secrets.token_hex(8)) for name in names for _ in range(2)]
        runs = [started(runtime.resolve(skill=name, task_id=id), id) for name, id in tasks]
        scores = [
            pb.Score(skill=name, task_id=id, name="thumbs", verdict=pb.VERDICT_PASS)
            for name, id in tasks
        ]
        return (
            seconds(accepted, lambda: runtime.report_runs(reports=list(map(ended, runs)))),
            seconds(accepted, lambda: runtime.report_scores(scores=scores)),
        )

    def accepted(send):
        assert not (refused := send().refused_runs), refused[0].message

    for_each(start, names)
    runtime = rig.enter_context(
        Client(server.address, admin.create_principal(name="runtime", **RUNTIME).token)
    )
    rig.settle(server)
    process = psutil.Process(server.process.pid)
    process.cpu_percent()
    time.sleep(5)
    yield "An idle replica with 500 canaries", f"{process.cpu_percent():.0f}% of a core"
    runs, scores = zip(*(report() for _ in range(2 * ROUNDS)), strict=True)
    yield "A batch of 1,000 runs under those canaries", duration(statistics.median(runs))
    yield "A batch of 1,000 scores under those canaries", duration(statistics.median(scores))


def busy_canary(rig, server, admin):
    def thumbs(tasks):
        passed = {"skill": "busy", "name": "thumbs", "verdict": pb.VERDICT_PASS}
        return [pb.Score(task_id=id, **passed) for id in tasks]

    install(admin, "skill/busy", skill("Help.", cases=0))
    change = {"change_id": approved(admin, "skill/busy", skill("Help more.", cases=0))}
    admin.start_canary(**change, percent=50, signals=[{"name": "thumbs"}])
    client = admin.acting_as(admin.create_principal(name="runtime", **RUNTIME).token)
    with client.runtime("skill/busy") as runtime:
        for _ in range(200):
            tasks = [secrets.token_hex(8) for _ in range(1000)]
            runs = [started(runtime.resolve("busy", task_id=id), id) for id in tasks]
            assert not client.report_runs(reports=list(map(ended, runs))).refused_runs
            strays = [f"no-run-{id}" for id in tasks[:500]]
            assert not client.report_scores(scores=thumbs(tasks[:500] + strays)).refused_runs
    cards = admin.list_scorecards(skill="busy").scorecards
    assert sum(card.scores[0].scored for card in cards) == 100_000
    time.sleep(35)  # Until the scores are too old to be tried again at each read.
    history = duration(p50(lambda _: admin.get_canary_history(**change)))
    scorecards = duration(p50(lambda _: admin.list_scorecards(skill="busy")))
    yield "The history of a canary with 200,000 tasks", history
    yield "Its skill's scorecards, with 100,000 scores whose runs never came", scorecards


SHAPES = {
    each.__name__: each
    for each in (shared_skill, large_module, many_people, many_canaries, busy_canary)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"of {', '.join(SHAPES)}; by default, all")
    shapes = [SHAPES[name] for name in parser.parse_args().shapes or SHAPES]
    header("Work", "Cost")
    for shape in shapes:
        with Rig() as rig:
            server = rig.server()
            for cells in shape(rig, server, server.client("admin")):
                row(*cells)
