"""The names of streams, and the other keys under which the state holds its entities."""

from google.protobuf.message import Message

from playgate import v1 as pb
from playgate.names import fold

RESTORE_STREAM = "store/restore"
SIGN_ON_STREAM = "sign_on/settings"

# A stream's name begins with the sort of entity that its events are folded into.
_ENTITIES: dict[str, type[Message]] = {
    "change": pb.Change,
    "resource": pb.Resource,
    "principal": pb.Principal,
    "team": pb.Team,
    "webhook": pb.Webhook,
    "execution": pb.Execution,
    "run": pb.RunRecord,
    "task": pb.Task,
    "store": pb.Restore,
    "sign_on": pb.SignOnSettings,
}


def entity_type(stream: str) -> type[Message]:
    return _ENTITIES[stream.partition("/")[0]]


def principal_stream(name: str) -> str:
    return f"principal/{fold(name)}"


def team_stream(name: str) -> str:
    return f"team/{fold(name)}"


def webhook_stream(name: str) -> str:
    return f"webhook/{fold(name)}"


def resource_stream(name: str) -> str:
    return f"resource/{fold(name)}"


def change_stream(change_id: str) -> str:
    return f"change/{change_id}"


def run_stream(run_id: str) -> str:
    return f"run/{run_id}"


def execution_stream(execution_id: str) -> str:
    return f"execution/{execution_id}"


def counts_key(change_id: str) -> str:
    return f"counts/{change_id}"


def event_key(stream: str, version: int) -> str:
    return f"{stream}@{version}"
