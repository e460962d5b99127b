"""Users' text inside a message of ours."""

from collections.abc import Sequence


def quote(text: str, limit: int = 80) -> str:
    """The text on one line, in quotation marks, and cut short if it is long."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def some(names: Sequence[str]) -> str:
    """The first ten names, and how many more there are."""
    rest = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return ", ".join(name[:160] for name in names[:10]) + rest
