"""Users' text inside a message of ours."""


def quote(text: str, limit: int = 80) -> str:
    """The text on one line, in quotation marks, and cut short if it is long."""
    return repr(text if len(text) <= limit else text[:limit] + "…")
