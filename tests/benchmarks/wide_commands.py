"""Runs every command. `timed` runs one as a process, and notes how long that takes."""

import asyncio
import json
import re
import shlex
import sys
from contextlib import AsyncExitStack, closing
from pathlib import Path

import mcp

from playgate import v1 as pb
from playgate_kernel.domain.kinds.case_validation import MAX_CASES
from tests.benchmarks import store
from tests.benchmarks.rig import PLAYGATE
from tests.benchmarks.wide_inputs import RARE_NEWS, Size, Subject, as_json, fresh, reports
from tests.support import kinds

UNTIMED = {
    "serve": "It never ends. Its start is timed by `tests.benchmarks.targets`.",
    "demo": "Its time is that of making a new Postgres, and of a fixed tour.",
}
WHY = "--reason", "To measure."
FILED = *WHY, "--no-wait", "--json"
MCP_SERVER = shlex.join([sys.executable, str(Path(kinds.__file__).with_name("mcp_server.py"))])


def everything(company, timed):
    life_of_a_skill(company, subject := Subject(Size()), timed)
    _runs(company, subject.name, 1, timed)
    _gates(company, subject.name, timed)
    _an_outside_check(company, timed)
    _catalog(company, timed)
    _administration(company, timed)
    _sign_on(company, timed)
    _login(company, timed)
    _a_webhook(company, timed)
    whole_store(company, timed)


def life_of_a_skill(company, subject, timed):
    admin, name, resource, folder = company.admin, subject.name, subject.resource, company.folder()

    def file(value):
        (path := folder / f"{fresh('file')}.json").write_text(as_json(value))
        return path

    def drop(printed):
        """Rejects what was filed, so that its evals do not slow what follows."""
        admin.reject(change_id=json.loads(printed)["id"], reason="Measured.")

    source = subject.write(folder, fresh("imported"))
    [imported] = json.loads(timed("import", source, *FILED))["changes"]
    admin.wait_for_evals(imported["id"])
    admin.approve_without_evals(change_id=imported["id"], reason="To measure.")
    admin.promote(change_id=imported["id"])
    timed("drift", source)
    admin.upload_missing(subject.files.values())
    kinds.install(admin, resource, pb.Content(skill=subject.skill))
    kinds.install(admin, f"agent/{name}", subject.agent)
    timed("export", resource, "--out", folder / "exported")
    _served(company, name, name, timed)
    timed("owners show", resource)
    drop(timed("owners set", resource, "sales", *FILED))
    timed("playbook show", name)
    timed("playbook export", name)
    timed("agents resolve", name)
    timed("evals run", name, "--check")
    if len(subject.skill.evals) < MAX_CASES:
        drop(timed("evals add", name, "--ask", "Anything new?", "--expect", "read", *FILED))
    drop(timed("playbook edit", name, *FILED))
    change = json.loads(timed("playbook propose", name, file(subject.edited()), *FILED))["id"]
    timed("changes amend", change, file(subject.edited()), *FILED)
    admin.wait_for_evals(change)
    timed("changes rerun", change, "--check")
    timed("changes show", change)
    timed("changes comment", change, "Looks right.")
    timed("inbox")
    timed("changes list", "--resource", resource)
    timed("changes review", change)
    timed("changes canary", change, "--ramp", "10,50", "--signal", "thumbs")
    timed("changes cancel-order", change)
    whole = pb.Manifest(name=name, content={"skill": subject.skill})
    whole.content.skill.playbook.CopyFrom(subject.edited())
    rival = json.loads(timed("propose", file(whole), *FILED))["id"]
    admin.wait_for_evals(rival)
    timed("changes promote", change)
    mine = [f"--mine={each.id}" for each in admin.preview_merge(change_id=rival).conflicts]
    timed("changes rebase", rival, *mine, "--no-wait")
    timed("changes reject", rival, *WHY)
    drop(timed("playbook rollback", name, "--to", 1, *FILED))
    drop(timed("rollback", resource, "--to", 1, *FILED))
    timed("history", resource)
    timed("diff", resource, 1, 2)
    timed("events", "--change", change)
    timed("activate", resource, 1, *WHY)
    timed("disable", resource, *WHY)
    timed("enable", resource, *WHY)
    timed("run", name, "--tools", "tools:TOOLS")

    samples = "--samples", file([_sample(n) for n in range(6)])
    timed("compare", f"{name}@1", f"{name}@2", *samples, status=4)
    timed("evolve", name, *samples, "--history", folder / "history")


def _sample(number):
    return pb.Case(name=f"sample-{number}", ask=f"Begin {number}.", expect=store.CASE.expect)


def _served(company, agent, skill, timed):
    """`mcp` is timed until it has given a skill."""
    timed("sync", company.folder() / "skills", "--agent", agent)
    arguments = ["mcp", "--agent", agent, "--as", "admin"]
    server = mcp.StdioServerParameters(command=PLAYGATE, args=arguments, env=timed.environment)

    async def load_skill():
        async with AsyncExitStack() as stack:
            with timed.timing("mcp"):
                client = await stack.enter_async_context(mcp.Client(server))
                assert not (await client.call_tool("load_skill", {"name": skill})).is_error

    asyncio.run(load_skill())


def _runs(company, name, number, timed):
    batch, file = reports(name, number), company.folder() / "runs.json"
    file.write_text(as_json(batch))
    run_id = batch[0].run.id
    timed("runs report", file)
    timed("runs score", "--run", run_id, "--name", "thumbs", "--verdict", "pass")
    timed("runs list", "--skill", name, "--limit", number)
    timed("runs show", run_id)
    timed("runs label", run_id, "pass")
    timed("runs scorecard", name)
    timed("optimize", name, "--no-model")
    timed("runs erase", run_id)


def _gates(company, name, timed):
    admin = company.admin
    execution_id = admin.start_execution(skill=name).execution_id
    with closing(admin.hold_execution(execution_id=execution_id)) as news:
        next(each for each in news if each.HasField("execution"))
        asked = {"execution_id": execution_id, "epoch": 1, "tool": "read"}
        gate_id = admin.open_gate(**asked, payload={"summary": "May I?"}).gate_id
        timed("gates list")
        timed("gates show", gate_id)
        timed("gates approve", gate_id)
        timed("gates refuse", admin.open_gate(**asked, payload={"summary": "And now?"}).gate_id)
    timed("runs stop", admin.start_execution(skill=name).execution_id)


def _an_outside_check(company, timed):
    name, checker = company.checked_skill()
    changes = [
        json.loads(timed("checks require", name, "another", "--json"))["id"],
        json.loads(timed("checks drop", name, name, "--json"))["id"],
    ]
    assert timed("checks waiting", "--as", checker)
    result = "--name", name, "--attempt", 1, "--status", "pass"
    timed("checks report", changes[0], *result, "--as", checker)
    for change in changes:
        company.admin.reject(change_id=change, reason="Measured.")


def _catalog(company, timed):
    admin, folder = company.admin, company.folder()
    timed("list")
    timed("agents instantiate", "sample", fresh("agent"), *WHY)
    timed("capabilities list")
    timed("capabilities declare", "search", "--service", fresh("service"), *WHY)
    timed("policies schema")
    timed("policies check", "read")
    secret = "--secret", "SHOP_TOKEN"
    timed("tools discover", MCP_SERVER, *secret)
    timed("tools import", MCP_SERVER, *secret, "--prefix", f"{fresh('shop')}-", *WHY)
    finder = kinds.tool(mcp_server=MCP_SERVER, mcp_name="orders/find", secrets=["SHOP_TOKEN"])
    kinds.install(admin, f"tool/{(tool := fresh('finder'))}", finder)
    timed("tools test", tool, "--input", '{"number": 7}')
    timed("retire", f"tool/{tool}", *WHY)

    def propose_a_note():
        (note := folder / f"{fresh('note')}.md").write_text(f"Refunds take a week: {note.stem}.")
        timed("knowledge import", "faq", note, *WHY)
        timed("knowledge pending", "faq")

    propose_a_note()
    timed("knowledge review", "faq")
    timed("knowledge promote", "faq")
    propose_a_note()
    timed("knowledge reject", "faq", *WHY)
    timed("knowledge search", "refunds")


def _administration(company, timed):
    name = fresh("someone")
    timed("whoami")
    timed("teams add", name)
    timed("teams list")
    timed("principals add", name, "--kind", "person", "--role", "admin")
    timed("principals whoami")
    timed("principals list")
    timed("principals show", name)
    timed("recover-admin", name, *WHY, "--database-url", company.server.database_url)
    timed("principals set-access", name, "--role", "auditor")
    timed("tokens reset", name, *WHY)
    timed("tokens revoke", json.loads(timed("tokens issue", "--json"))["token_id"])
    timed("tokens list")
    timed("principals remove", name)
    timed("teams remove", name)


def _sign_on(company, timed):
    issuer, name, stranger = company.issuer, fresh("someone"), company.admin.acting_as("")
    timed("sign-on map", name, "--role", "auditor")
    begun, email = stranger.begin_sign_in(), f"{name}@example.com"
    back = issuer.authorize(begun.url, sub=name, email=email, groups=[name, *company.groups])
    stranger.finish_sign_in(flow=begun.flow, **back)
    timed("sign-on show")
    timed("sign-on confirm", email)
    timed("sign-on unmap", name)
    company.admin.create_principal(name=name, kind=pb.PRINCIPAL_KIND_PERSON)
    timed("sign-on link", name, "--subject", fresh("subject"), *WHY)

    job = company.service(proposes=["skill"])
    trust = "--issuer", issuer.url, "--audience", "playgate", "--claim", f"sub={job}"
    timed("sign-on trust", job, "--service", job, *trust)
    (proof := company.folder() / "token").write_text(issuer.sign(sub=job))
    timed("sign-on exchange", proof)
    timed("sign-on distrust", job)


def _login(company, timed):
    """It is timed until it shows its code, since it then waits for a person."""
    with timed.timing("login"):
        process = timed.start("login")
        asked = process.stderr.readline()
    with process:
        company.admin.confirm_login(user_code=re.search(r"the code (\S+)", asked)[1])
        assert "Signed in" in process.communicate()[0]
    assert "Signed out" in timed("logout")


def _a_webhook(company, timed):
    name, receiver = fresh("hook"), company.receiver
    added = timed("webhooks add", name, receiver.url, "--on", *RARE_NEWS, "--json")
    receiver.secret = json.loads(added)["secret"]
    timed("webhooks test", name)
    timed("webhooks list")
    timed("webhooks remove", name)


def crowd(company, number, timed):
    """In a company that is `crowded`."""
    _runs(company, "crowd-0", number, timed)
    _served(company, "crowd", "crowd-0", timed)
    timed("drift", company.crowds_folder)
    timed("agents resolve", "crowd")
    timed("list")
    _sign_on(company, timed)
    _a_webhook(company, timed)


def whole_store(company, timed):
    folder = company.folder()
    timed("projections status")
    timed("projections rebuild", "review_queue")
    timed("audit checkpoint")
    timed("audit export", folder / "log")
    timed("audit verify")
    timed("audit report")
    timed("backup", folder / "backup.zip", "--database-url", company.server.database_url)
    empty = "--data", folder / "restored", "--database-url", company.rig.database()
    timed("restore", folder / "backup.zip", *empty)


def queue(who, timed):
    timed("inbox", "--as", who)
    timed("changes list", "--open", "--as", who)
