"""Reading live revisions, for the jobs that import, export and compare them."""

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_client import Client


def live_revision(client: Client, resource: str) -> pb.GetRevisionResponse | None:
    try:
        return client.get_revision(resource=resource)
    except PlaygateError as error:
        if error.reason is not Reason.NOT_FOUND:
            raise
        return None


def require_full_content(found: pb.GetRevisionResponse) -> None:
    """A runtime's token gets only what is served, which lacks the cases and the source files."""
    if not found.revision.change_id:
        raise PlaygateError(
            Reason.NOT_ALLOWED,
            f"This token can use {found.revision.resource}, but cannot read all of it. "
            "Use a person's token, or that of a service that may propose this kind of resource.",
        )
