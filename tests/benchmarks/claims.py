"""What evals, importing and the executor may cost, each beside the least that it could."""

import argparse
import time

from anthropic import Anthropic

from playgate import v1 as pb
from playgate_authoring.formats import read_skill
from playgate_client.executor import Executor
from tests.benchmarks import rows, timing
from tests.benchmarks.rig import Rig, command
from tests.benchmarks.timing import alternate, at_most, p50, seconds
from tests.benchmarks.wide_inputs import Company, Size, Subject, fresh
from tests.support import kinds

CASES = 16  # The default limit on model calls.
SLOWEST_SECONDS = 1.0


def evals(company):
    admin, model, usual = company.admin, company.model, company.model.answer

    def answer(request):
        number = int(request["messages"][0]["content"].partition(".")[0].split()[-1])
        time.sleep(SLOWEST_SECONDS * (number + 1) / CASES)
        return usual(request)

    def evaluate(draft):
        change = admin.wait_for_evals(admin.propose(draft=draft, reason="To measure.").change_id)
        assert [result.outcome for result in change.results] == [pb.OUTCOME_PASSED] * CASES

    model.answer = answer
    found = alternate({0: lambda: seconds(evaluate, Subject(Size(files=0, cases=CASES)).whole())})
    times = {"Playgate": found[0], "its slowest case": SLOWEST_SECONDS}
    at_most(f"A change's {CASES} cases", 1.25, times)


def importing(company, skills=500):
    admin = company.admin

    def written():
        folder = company.folder()
        for _ in range(skills):
            subject = Subject(Size(files=0, cases=0))
            subject.write(folder, subject.name)
        company.settle()
        return folder

    def by_command(folder):
        said = command(company.server, "import", folder, "--reason", "To measure.")
        assert f"{skills:,} proposed" in said

    def plainly(folder):
        """One after another, as a script would."""
        for path in folder.iterdir():
            name, skill, _ = read_skill(path / "SKILL.md", [])
            skill.ClearField("playbook_sources")
            draft = pb.Draft(resource=f"skill/{name}", content={"skill": skill})
            admin.propose(draft=draft, reason="To measure.")

    found = alternate(
        {
            "Playgate": lambda: seconds(by_command, written()),
            "proposing each in turn": lambda: seconds(plainly, written()),
        }
    )
    at_most(f"`import` of {skills:,} skills", 3, found)


def executing(company, steps=200):
    admin, subject = company.admin, Subject(Size(steps=steps, files=0, cases=0))
    del subject.skill.tools[:]
    kinds.install(admin, subject.resource, pb.Content(skill=subject.skill))
    api = Anthropic(api_key="not-a-key", base_url=company.model.url)
    executor, create, asking = Executor(admin, api=api), api.messages.create, []

    def ask(**request):
        reply = []
        asking.append(seconds(lambda: reply.append(create(**request))))
        return reply[0]

    def step():
        asking.clear()
        whole = seconds(executor.run, subject.name)
        assert len(asking) == steps
        return (whole - sum(asking)) / steps

    def round_trip():
        return p50(lambda _: admin.create_team(name=fresh("team")), 0.3)

    api.messages.create = ask
    found = alternate({"Playgate": step, "one command": round_trip})
    at_most(f"One of {steps} steps, less its model call", 2, found)


def measure(rig, claim):
    claim(company := Company(rig))
    company.server.close()


if __name__ == "__main__":
    claims = {"evals": evals, "import": importing, "execute": executing}
    options = rows.read_options(argparse.ArgumentParser(description=__doc__), claims)
    with Rig() as rig:
        timing.header_of_ratios()
        for claim in options.rows:
            measure(rig, claim)
