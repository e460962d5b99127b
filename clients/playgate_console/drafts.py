"""A draft as it travels from page to page in a form, and the change that it comes to."""

import json
import secrets
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from google.protobuf.message import DecodeError

from playgate import v1 as pb
from playgate.errors import invalid
from playgate.names import digest, kind_of

_DAMAGED = "The draft is damaged. Start the edit again."


def new_key() -> str:
    return secrets.token_hex(16)


def vouched_in(form: Mapping[str, str]) -> dict[str, str]:
    """The fingerprints whose boxes are ticked, each with the place that its refusal named."""
    return {name.removeprefix("vouch:"): form[name] for name in form if name.startswith("vouch:")}


@dataclass
class Draft:
    resource: str
    base: int  # The revision that it is written against; 0 for a new resource.
    content: pb.Content
    origin: pb.Origin = field(default_factory=pb.Origin)
    # The files that are open, by digest. None is uploaded before the draft is proposed.
    files: dict[str, bytes] = field(default_factory=dict)
    members: dict[str, int] = field(default_factory=dict)  # The base of each part of a module.
    attempt: int = 0  # The one that it amends.
    key: str = field(default_factory=new_key)  # The request's id, so that a retry lands once.

    @property
    def fields(self) -> dict[str, str]:
        """The hidden fields of a form that carries it."""
        bulk = pb.PreviewChangeRequest(
            draft=self.whole, origin=self.origin, files=self.files.values()
        )
        return {
            "draft": b64encode(bulk.SerializeToString()).decode(),
            "members": json.dumps(self.members),
            "attempt": str(self.attempt),
            "key": self.key,
        }

    @classmethod
    def sent(cls, form: Mapping[str, str], kind: str) -> "Draft":
        try:
            bulk = pb.PreviewChangeRequest.FromString(b64decode(form["draft"]))
            draft = cls(
                bulk.draft.resource,
                bulk.draft.base,
                bulk.draft.content,
                bulk.origin,
                {digest(data): data for data in bulk.files},
                {name: int(base) for name, base in dict(json.loads(form["members"])).items()},
                int(form["attempt"]),
                form["key"],
            )
            if draft.content.WhichOneof("kind") == kind_of(draft.resource) == kind:
                return draft
        except (KeyError, TypeError, ValueError, DecodeError) as error:
            raise invalid(_DAMAGED) from error
        raise invalid(_DAMAGED)

    def add_files(self, files: Iterable[bytes]) -> None:
        self.files |= {digest(data): data for data in files}

    @property
    def whole(self) -> pb.Draft:
        # The form shows the owners, so none means none.
        return pb.Draft(
            resource=self.resource, base=self.base, content=self.content, clear_owners=True
        )

    def narrowest(self, base: pb.Content) -> pb.Draft:
        """The less that a change replaces, the more people can approve it.

        The server sees by itself that only cases changed. It takes a change of the playbook alone
        only if something tests it.
        """
        if not (base.skill.evals or base.skill.checks):
            return self.whole
        edited = pb.Content()
        edited.CopyFrom(base)
        edited.skill.playbook.CopyFrom(playbook := self.content.skill.playbook)
        if edited != self.content:
            return self.whole
        return pb.Draft(resource=self.resource, base=self.base, playbook=playbook)
