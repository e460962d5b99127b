"""What `ListOptions` says is what the commands then do."""

from functools import partial

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.names import KINDS, kind_of
from tests.support import changes, kinds

SKILL = f"skill/{changes.SKILL}"


def refusal(call, **request):
    try:
        call(**request)
    except PlaygateError as error:
        return error.reason.name
    return ""


def told(client, **subject):
    options = client.list_options(**subject).options
    assert all(option.allowed != bool(option.reason) for option in options)
    return {(option.action, option.version): option.reason for option in options}


def test_each_proposal_is_refused_as_foretold(company):
    ada = company.client("ada")
    changes.promoted(ada)
    skill = ada.get_revision(resource=SKILL).content
    skill.skill.evals.add().CopyFrom(skill.skill.evals[0])
    skill.skill.evals[1].name = "another"
    kinds.install(ada, SKILL, skill)
    edit = changes.draft(ada)
    drafts = {
        (pb.ACTION_EDIT, 0): edit,
        (pb.ACTION_RETIRE, 0): pb.Draft(resource=SKILL, retire=True),
        **{(pb.ACTION_ROLL_BACK, n): pb.Draft(resource=SKILL, restore=n) for n in (1, 2, 3, 9)},
    }
    seen = set()
    for name in ("ada", "maya", "pat", "tom", "auditor", "operator", "ci"):
        client = company.client(name)
        options = told(client, resource=SKILL, versions=[1, 2, 3, 9])
        for action, draft in drafts.items():
            assert options[action] == refusal(client.preview_change, draft=draft), (name, action)
            seen.add(options[action])
    assert seen == {"", "NOT_ALLOWED", "IN_USE", "NO_CHANGE", "NOT_FOUND"}


def test_an_incidents_commands_are_refused_as_foretold_and_asking_records_nothing(company):
    changes.promoted(ada := company.client("ada"))
    ada.set_access(name="maya", access=pb.Access(admin_of=["support"]))
    accepted = []
    for name in ("pat", "maya", "operator"):
        client = company.client(name)
        for action, call in [
            (pb.ACTION_ENABLE, client.enable),
            (pb.ACTION_ACTIVATE_PREVIOUS, partial(client.activate, previous=True)),
            (pb.ACTION_DISABLE, client.disable),
            (pb.ACTION_ACTIVATE, partial(client.activate, version=1)),
        ]:
            before = len(changes.events(ada))
            foretold = {
                each: why for (each, _), why in told(client, resource=SKILL, versions=[1]).items()
            }[action]
            assert len(changes.events(ada)) == before
            assert foretold == refusal(call, resource=SKILL, reason="To test."), (name, action)
            accepted += [] if foretold else [name]
    assert accepted == ["maya", "maya", "operator", "operator"]


def test_a_policy_against_proposing_closes_the_edit(company):
    rule = """forbid (principal, action == Action::"propose", resource)
        when { context.scope != Scope::"cases" || resource.name != "kb-writing" };"""
    kinds.install(ada := company.client("ada"), "policy/freeze", kinds.policy(rule))
    assert told(ada, resource=SKILL)[pb.ACTION_EDIT, 0] == "FORBIDDEN_BY_POLICY"
    assert told(ada, resource="skill/kb-writing")[pb.ACTION_EDIT, 0] == ""
    assert told(ada, kind="skill")[pb.ACTION_CREATE, 0] == "FORBIDDEN_BY_POLICY"


def test_creating_each_kind_is_allowed_as_foretold(company):
    ada = company.client("ada")
    for resource, content in kinds.GIVEN.items():
        kinds.install(ada, resource, content)
    ada.set_access(name="pat", access=pb.Access(member_of=["support"]))
    samples = kinds.samples("new")
    assert set(map(kind_of, samples)) == set(KINDS)
    del samples["module/sample"]  # Each of its members is asked about by its own kind.
    for name in ("ada", "maya", "pat", "tom"):
        client = company.client(name)
        for resource, sample in samples.items():
            found = client.list_options(kind=kind_of(resource))
            draft = pb.Draft(resource=resource, content=sample)
            draft.content.owners.extend(found.teams if found.options[0].allowed else ["support"])
            reason = refusal(client.preview_change, draft=draft)
            assert found.options[0].reason == reason, (name, resource)
    assert company.client("pat").list_options(kind="skill").teams == ["support"]


def test_a_bad_question_is_refused(company):
    ask = partial(refusal, company.client("ada").list_options)
    assert ask() == ask(kind="skills") == "INVALID_ARGUMENT"
    assert ask(resource=SKILL, versions=range(101)) == "INVALID_ARGUMENT"
    assert ask(resource="skill/none") == "NOT_FOUND"
