"""Writes docs/settings.md from the server's `Settings`."""

from pathlib import Path

from pydantic.fields import FieldInfo

from playgate_server.settings import Settings

PAGE = Path(__file__).with_name("settings.md")
_TOP = """\
# Server settings

<!-- Written by docs/generate_settings.py from deploy/playgate_server/settings.py. -->

This page lists the environment variables that configure `playgate serve`. An empty variable counts
as unset. The options `--data`, `--database-url`, `--listen` and `--http` override their variables.

[For operators](operations.md) explains when you need each setting. Clients have
[variables of their own](sdk.md#connecting).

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
        default = "" if field.default in (None, "") else f"`{str(field.default).lower()}`"
    meaning = " ".join((field.description or "").split())
    return f"| `{variable}` | {default} | {meaning} |\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
