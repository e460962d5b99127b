"""Writes docs/settings.md from the server's `Settings`."""

from pathlib import Path

from pydantic.fields import FieldInfo

from playgate_server.settings import Settings

PAGE = Path(__file__).with_name("settings.md")
_TOP = """\
# Server settings

<!-- Written by docs/generate_settings.py from deploy/playgate_server/settings.py. -->

`playgate serve` reads these from the environment; an empty one counts as unset. `--data`,
`--database-url`, `--listen` and `--http` win over theirs. [Operations](operations.md) says when you
need them, and [the SDK's page](sdk.md) lists the clients' variables.

| Variable | Default | Meaning |
|---|---|---|
"""


def page() -> str:
    return _TOP + "".join(_row(*field) for field in Settings.model_fields.items())


def _row(name: str, field: FieldInfo) -> str:
    variable = name.upper() if field.validation_alias else f"PLAYGATE_{name.upper()}"
    if name == "data":
        default = "`playgate` in the user's data folder; for root, in `/var/lib`"
    else:
        default = "" if field.default is None else f"`{str(field.default).lower()}`"
    meaning = " ".join((field.description or "").split())
    return f"| `{variable}` | {default} | {meaning} |\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
