"""Who may call what. Every RPC needs a row."""

import time
from types import SimpleNamespace

import grpc
import pytest
from grpc import StatusCode

from playgate import v1 as pb
from playgate_kernel.domain.messages import SECOND, nanoseconds, timestamp
from tests.kernel.domain.world import refused
from tests.support import changes
from tests.support.changes import SKILL, TICKET
from tests.support.rpcs import RPCS, request_type, send
from tests.support.sign_on import CODE, ISSUER, TRUST

# The calls are about `ticket-support`, which `support-agent` holds and `maya` owns, and about a
# change to it that `ci` proposed and an execution of it that `runtime` started.
# `pat` leads another team, and `triage` holds another skill.
SERVICES = {
    "cd": pb.ROLE_RELEASE,
    "siem": pb.ROLE_AUDITOR,
    "pager": pb.ROLE_OPERATOR,
    "responder": pb.ROLE_RESPONDER,
    "judge": pb.ROLE_SCORER,
}
PEOPLE = "ada maya pat tom auditor operator"
READERS = f"{PEOPLE} ci cd siem"
EVERYONE = f"{READERS} pager responder judge runtime support-agent triage"

# Who is let in, and after it any fields that `usual_fields` does not get right.
ACCESS = {
    "Propose": "ada maya ci support-agent",
    "Amend": "ada maya ci",
    "Rebase": "ada maya ci",
    "RerunEvals": "ada maya ci",
    "ReportCheck": ("", {"outcome": pb.OUTCOME_PASSED}),  # None of them is granted the check.
    "Approve": "ada maya",
    "ApproveWithoutEvals": "ada",
    "StartCanary": "ada maya cd",
    "Promote": "ada maya cd",
    "Reject": "ada maya ci cd",
    "CancelOrder": "ada maya ci cd",
    "AddComment": READERS,
    "Activate": "ada operator",
    "Disable": ("ada operator pager responder", {"resource": "skill/none"}),
    "Enable": "ada operator",
    "GetChange": READERS,
    "PreviewChange": "ada maya ci support-agent",
    "PreviewMerge": ("ada maya ci", {"draft": None}),
    "ListChanges": READERS,
    "ListInbox": READERS,
    "TryEvals": "ada maya ci",
    "ListResources": f"{READERS} responder",
    "ListRevisions": f"{READERS} responder",
    "GetRevision": f"{READERS} runtime support-agent",
    "Resolve": f"{READERS} runtime support-agent",
    "ResolveAgent": (f"{PEOPLE} cd siem runtime support-agent", {"agent": "support-agent"}),
    "Watch": f"{READERS} runtime support-agent triage",  # An agent is sent only what it holds.
    "ListOptions": f"{READERS} responder",
    "ListCapabilities": EVERYONE,
    "SearchKnowledge": (f"{PEOPLE} cd siem runtime support-agent triage", {"query": "refund"}),
    "CheckAction": (
        f"{PEOPLE} cd siem runtime support-agent",
        {"agent": "support-agent", "tool": "read"},
    ),
    "StartExecution": (f"{PEOPLE} runtime support-agent", {"payload": TICKET}),
    "HoldExecution": "ada runtime",
    "OpenGate": "ada runtime",
    "AnswerGate": ("ada maya", {"answer": pb.GATE_STATE_REFUSED}),
    "RecordStep": "ada runtime",
    "FailStep": "ada runtime",
    "StopExecution": "ada maya runtime",
    "GetExecution": f"{PEOPLE} runtime",
    "ListExecutions": PEOPLE,
    "GetGate": PEOPLE,
    "ListGates": PEOPLE,
    "FindMissingFiles": "ada maya pat ci",
    "UploadFiles": "ada maya pat ci",
    "DownloadFile": (f"{READERS} runtime support-agent", {"execution_id": ""}),
    "ReportRuns": "ada runtime support-agent triage",
    "ReportScores": "ada runtime support-agent triage judge",
    "LabelRun": PEOPLE,
    "EraseRun": "ada",
    "GetRun": PEOPLE,
    "ListRuns": PEOPLE,
    "ListScorecards": PEOPLE,
    "GetCanaryHistory": READERS,
    "CreatePrincipal": ("ada", {"kind": pb.PRINCIPAL_KIND_PERSON}),
    "SetAccess": "ada",
    "RemovePrincipal": ("ada", {"name": "curator"}),
    "CreateTeam": "ada",
    "RemoveTeam": "ada",
    "IssueToken": "ada",
    "RevokeToken": "ada",
    "ResetTokens": "ada",
    "GetPrincipal": PEOPLE,
    "ListPrincipals": PEOPLE,
    "ListTeams": PEOPLE,
    "StreamEvents": "ada auditor siem",
    "ListEvents": "ada auditor siem",
    "GetCheckpoint": "ada auditor siem",
    # These five need no token, and let nobody in while there is no provider and no trust.
    "BeginSignIn": "",
    "FinishSignIn": "",
    "BeginLogin": "",
    "CollectLogin": "",
    "ExchangeToken": "",
    "ConfirmLogin": (PEOPLE, {"user_code": CODE}),
    "GetSignOn": "ada auditor siem",
    "MapGroup": ("ada", {"mapping": {"group": "staff"}}),
    "UnmapGroup": "ada",
    "AddTrust": ("ada", {"trust": TRUST}),
    "RemoveTrust": "ada",
    "LinkPerson": ("ada", {"name": "none", "issuer": ISSUER, "subject": "s"}),
    "ConfirmPerson": ("ada", {"name": "tom"}),
    "AddWebhook": ("ada", {"types": ["order.lapsed"]}),
    "ListWebhooks": "ada",
    "TestWebhook": ("ada", {"name": "none"}),
    "RemoveWebhook": "ada",
    "GetProjectionStatus": "ada operator pager",
    "RebuildProjections": ("ada operator pager", {"name": "live"}),
}


def usual_fields(company):
    ci = company.client("ci")
    execution_id, gate_id = changes.at_a_gate(company.client("runtime"))
    return {
        "execution_id": execution_id,
        "gate_id": gate_id,
        "change_id": ci.wait_for_evals(changes.proposed(ci)).id,
        "draft": changes.draft(ci),
        "resource": f"skill/{SKILL}",
        "resources": [f"skill/{SKILL}"],
        "skill": SKILL,
        "version": 1,
        "attempt": 99,  # So that no step is taken, and each caller finds the change as it was.
        "percent": 10,
        "run_id": "r-1",
        "url": f"http://{company.address}/",
        "verdict": pb.VERDICT_PASS,
        "name": "kb-writer",
        "reason": "To test.",
        "text": "To test.",
    }


@pytest.fixture
def tokens(company):
    ada, service = company.client("ada"), pb.PRINCIPAL_KIND_SERVICE
    return {
        name: ada.create_principal(
            name=name, kind=service, access={"roles": [SERVICES[name]]}
        ).token
        if name in SERVICES
        else company.token(name)
        for name in EVERYONE.split()
    }


def test_every_rpc_has_a_row():
    assert ACCESS.keys() == RPCS.keys()


def test_no_rpc_answers_without_a_valid_token(company):
    revoked = company.token("tom")
    company.client("ada").reset_tokens(name="tom", reason="To test.")
    with grpc.insecure_channel(company.address) as channel:
        for name in RPCS:
            for token in (None, "", "pg_unknown", revoked):
                assert send(channel, name, b"", token)[0] is StatusCode.UNAUTHENTICATED, name


def test_every_rpc_lets_in_those_in_its_row_and_nobody_else(company, tokens):
    usual, wrong = usual_fields(company), []
    with grpc.insecure_channel(company.address) as channel:
        for name, row in ACCESS.items():
            allowed, own = (row, {}) if isinstance(row, str) else row
            kind = request_type(name)
            fields = {key: usual[key] for key in usual.keys() & kind.DESCRIPTOR.fields_by_name}
            raw = kind(**fields | own).SerializeToString()
            for who, token in tokens.items():
                code, message = send(channel, name, raw, token)
                # A request that is turned away as malformed says nothing about access.
                if code in (
                    StatusCode.INVALID_ARGUMENT,
                    StatusCode.INTERNAL,
                    StatusCode.UNKNOWN,
                ) or (code in (StatusCode.PERMISSION_DENIED, StatusCode.UNAUTHENTICATED)) == (
                    who in allowed.split()
                ):
                    wrong.append(f"{name} as {who}: {code.name} {message}")
    assert not wrong, "\n".join(wrong)


def test_an_expired_token_is_refused_without_asking_the_database(company, monkeypatch):
    ada = company.client("ada")
    expiry = timestamp(time.time_ns() + 3600 * SECOND)
    issued = ada.acting_as(ada.issue_token(expire_time=expiry).token)
    later = SimpleNamespace(monotonic=time.monotonic, time_ns=lambda: nanoseconds(expiry))
    monkeypatch.setattr("playgate_kernel.services.gateway.time", later)
    monkeypatch.setattr(company.replica.store.writer, "sync", None)

    with refused("UNAUTHENTICATED", "expired"):
        issued.resolve(skill="ticket-support")
