"""Diffs in colour."""

from playgate import v1 as pb
from playgate_cli.terminal import Styled, cyan, dim, green, heading, red, say
from playgate_client.cards import differences
from playgate_client.diff import Line, Section

_COLOURS = {"-": red, "+": green}
_BOLD_AND_UNDERLINED = ";1;4"


def of_change(change: pb.Change) -> None:
    for pair in change.card.comparisons:
        if sections := differences(pair):
            heading("Diff", pair.resource)
            show(sections)


def show(sections: list[Section]) -> None:
    for section in sections:
        say("  ", cyan(section.name))
        for line in section.lines:
            say("  ", *_coloured(line))


def _coloured(line: Line) -> list[Styled]:
    colour = _COLOURS.get(line.mark, dim)
    start, end = line.stress
    stressed = Styled(line.text[start:end], colour("").code + _BOLD_AND_UNDERLINED)
    return [colour(f"{line.mark} {line.text[:start]}"), stressed, colour(line.text[end:])]
