"""The templates, and what they may call."""

from datetime import UTC
from operator import contains
from typing import Any
from urllib.parse import quote, urlencode

from google.protobuf.timestamp_pb2 import Timestamp
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from playgate import names
from playgate import v1 as pb
from playgate.quoting import visible
from playgate.states import CLOSED
from playgate_client import canaries, cards, checks, describe, diff, sentences
from playgate_console import chart, forms, marks


def url(*path: object, **query: object) -> str:
    """An address in the console. Empty values are left out."""
    asked = urlencode({name: value for name, value in query.items() if value})
    return (
        "/"
        + "/".join(quote(str(step), safe=":") for step in path if step)
        + (asked and f"?{asked}")
    )


def resource_url(resource: str, *rest: str, **query: object) -> str:
    name = names.name_of(resource).replace("/", ":")  # A knowledge item's name has a slash.
    return url("catalog", names.kind_of(resource), name, *rest, **query)


def _when(time: Timestamp) -> Markup:
    """The script turns it into the reader's own zone."""
    moment = time.ToDatetime(UTC)
    return Markup(f'<time datetime="{moment:%FT%TZ}">{moment:%F %H:%M} UTC</time>')


def _label(name: str) -> str:
    """`playbook.approval_points` as `Approval points`."""
    return name.rpartition(".")[2].partition("[")[0].replace("_", " ").capitalize()


def _plural(kind: str) -> str:
    return _label(kind[:-1] + "ies" if kind.endswith("y") else kind + "s")


def _shown(value: object) -> object:
    """Spells out what would hide or reorder text. A form's value goes through `exact` instead."""
    return visible(value.replace("\r\n", "\n")) if type(value) is str else value


_templates = Environment(
    loader=PackageLoader("playgate_console"),
    autoescape=True,
    finalize=_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    when=_when,
    label=_label,
    plural=_plural,
    sentence=lambda text: text[:1].upper() + text[1:],
    exact=escape,
)
_templates.tests.update(holding=contains)
_templates.globals.update(
    pb=pb,
    names=names,
    cards=cards,
    checks=checks,
    canaries=canaries,
    describe=describe,
    sentences=sentences,
    CLOSED=CLOSED,
    visible=visible,
    diff=diff,
    chart=chart,
    forms=forms,
    marks=marks,
    url=url,
    resource_url=resource_url,
)


def render(name: str, **facts: Any) -> str:
    return _templates.get_template(f"{name}.html").render(facts)
