"""What the model did in a case, cut to a size that the log can keep for good."""

from playgate import v1 as pb
from playgate_models.evals.calls import Call, compact
from playgate_models.evals.conversation import Conversation
from playgate_models.model import capped

MAX_ENTRIES = 40
MAX_CHARACTERS = 8_000


def transcript(
    conversation: Conversation, characters: int = MAX_CHARACTERS
) -> list[pb.TranscriptEntry]:
    """The texts share the room equally, so that a long one hides no later call."""
    entries = [pb.TranscriptEntry(turn=turn, text=text) for turn, text in conversation.remarks]
    entries = sorted([*entries, *map(_entry, conversation.calls)], key=lambda entry: entry.turn)
    if missing := conversation.workspace.missing:
        text = f"Run without these files, which are not there: {', '.join(missing)}"
        entries.insert(0, pb.TranscriptEntry(text=text))
    if (more := len(entries) - MAX_ENTRIES + 1) > 1:
        entries[MAX_ENTRIES - 1 :] = [pb.TranscriptEntry(text=f"And {more} more.")]
    for entry in entries:
        room = characters // (2 * max(len(entries), 4))
        entry.tool = capped(entry.tool, 100)
        entry.text, entry.result = capped(entry.text, room), capped(entry.result, room)
    return entries


def _entry(call: Call) -> pb.TranscriptEntry:
    return pb.TranscriptEntry(
        turn=call.turn,
        tool=call.tool,
        text=compact(call.arguments),
        result=f"(the content of {call.read})" if call.read else call.result,
        failed=call.failed,
    )
