"""Users' text inside a message of ours."""

import re
from collections.abc import Sequence

# Controls, and the characters that reorder or hide text. Joiners stay: scripts and emoji need them.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    "\ud800-\udfff\U000e0000-\U000e007f]"
)


def visible(text: str) -> str:
    """Spells out what a terminal would obey, or a screen would hide."""
    return text if text.isprintable() else _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def quote(text: str, limit: int = 80) -> str:
    """The text on one line, in quotation marks, and cut short if it is long."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def some(names: Sequence[str]) -> str:
    """The first ten names, and how many more there are."""
    rest = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return ", ".join(name[:160] for name in names[:10]) + rest
