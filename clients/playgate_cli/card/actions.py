"""What the reader may do next, as commands to paste."""

from playgate import v1 as pb
from playgate.states import CLOSED
from playgate_cli.session import Session
from playgate_cli.terminal import cyan, dim, fields, hang, heading, say
from playgate_client.canaries import next_share
from playgate_client.cards import forward, open_to_reader, refusals
from playgate_client.describe import short, word

# Naming the attempt ties a pasted command to the content that its reader saw.
_COMMANDS: dict[int, str] = {
    pb.ACTION_APPROVE: "review {id} --attempt {attempt}",
    pb.ACTION_WAIVE: "review {id} --attempt {attempt} --without-evals REASON",
    pb.ACTION_REBASE: "rebase {id}",
    pb.ACTION_CANARY: "canary {id} --attempt {attempt} --percent {percent}",
    pb.ACTION_PROMOTE: "promote {id} --attempt {attempt}",
    pb.ACTION_SCHEDULE: "promote {id} --attempt {attempt} --at TIME",
    pb.ACTION_RERUN: "rerun {id}",
    pb.ACTION_AMEND: "amend {id} FILE",
    pb.ACTION_REJECT: "reject {id} --attempt {attempt} --reason REASON",
}


def show(session: Session, change: pb.Change) -> None:
    if change.state in CLOSED or not change.HasField("card"):
        return
    heading("You can")
    for action in open_to_reader(change):
        if action != pb.ACTION_CANCEL_ORDER:  # Its command is shown under the order.
            say(f"  {word(pb.Action, action):9}", cyan(session.command(_words(change, action))))
    say(f"  {'comment':9}", cyan(session.command(f"changes comment {short(change.id)} TEXT")))
    if refused := refusals(change):
        heading("You cannot")
    fields(
        (", ".join(word(pb.Action, action) for action in actions), dim(message))
        for message, actions in refused.items()
    )


def suggest(session: Session, change: pb.Change) -> None:
    """The steps that would move the change on, or else what it is waiting for."""
    if change.state in CLOSED:
        return
    # An agent gets no card, and may not search by prefix.
    handle = short(change.id) if change.HasField("card") else change.id
    session.suggest("Read it", f"changes show {handle}")
    steps = forward(change)
    for action in steps:
        session.suggest(word(pb.Action, action).capitalize(), _words(change, action))
    wanted = pb.ACTION_APPROVE if change.state == pb.CHANGE_STATE_PROPOSED else pb.ACTION_PROMOTE
    for option in change.card.options:
        if option.action == wanted and not steps:
            hang(dim("Waiting: "), option.message)


def _words(change: pb.Change, action: int) -> str:
    percent = next_share(change)
    words = _COMMANDS[action].format(id=short(change.id), attempt=change.attempt, percent=percent)
    return f"changes {words}"
