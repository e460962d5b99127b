"""Catches arguments of the wrong type, such as an `Agent` where a name belongs."""

from playgate import v1 as pb
from playgate.errors import bad_field
from playgate_client.runtime.agent import Agent
from playgate_client.runtime.skill import Skill


def require_name(field: str, given: object) -> None:
    if not isinstance(given, str):
        raise bad_field(field, f"Give a name, as a string, in place of this {_type_name(given)}.")


def require_skill(given: object) -> None:
    if not isinstance(given, Skill | pb.ResolvedSkill):
        raise bad_field(
            "skill",
            "Give a skill from `resolve(NAME)` or from an agent's `skills[NAME]`, in place of "
            f"this {_type_name(given)}.",
        )


def require_bool(field: str, given: object) -> None:
    if given not in (True, False):  # Otherwise "fail", being truthy, would count as True.
        raise bad_field(field, f"Give True or False, in place of this {_type_name(given)}.")


def _type_name(given: object) -> str:
    kind = type(given).__name__
    return f"{kind} ({given.name})" if isinstance(given, Agent | Skill) else kind
