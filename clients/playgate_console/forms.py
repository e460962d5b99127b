"""Any message as a form. Only what the person altered is written back, so the rest stays exact."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from playgate import v1 as pb
from playgate.errors import Problem, invalid
from playgate_client.describe import word
from playgate_console import wording

_SORTS = {
    FieldDescriptor.CPPTYPE_STRING: "text",
    FieldDescriptor.CPPTYPE_BOOL: "choice",
    FieldDescriptor.CPPTYPE_ENUM: "choice",
    FieldDescriptor.CPPTYPE_MESSAGE: "group",
}
# Records of where something came from. They stay in the draft as they are.
_KEPT = {"playgate.v1.Skill.playbook_sources", "playgate.v1.Agent.blueprint"}
_NEVER_ADDED = ("unsupported", "module")
_ALWAYS_SHOWN = {
    f"playgate.v1.{name}" for name in ("Case.expect", "Case.match", "Case.checks", "Mock.returns")
}


class Control(NamedTuple):
    """A field of a message, or one item of a repeated field."""

    path: str  # Such as `steps.0.do`.
    field: Any
    owner: Any
    place: int | None = None
    within: tuple[str, ...] = ()  # The titles of the groups that it is in.

    @property
    def title(self) -> str:
        label = wording.label(self.field)
        return label if self.place is None else f"{label} {self.place + 1}"

    @property
    def trail(self) -> tuple[str, ...]:
        return *self.within, self.title

    @property
    def help(self) -> str:
        return wording.help_for(self.field)

    @property
    def is_name(self) -> bool:
        return self.sort == "text" and self.field.name in wording.NAMES

    @property
    def holds_files(self) -> bool:
        return self.field.message_type is pb.File.DESCRIPTOR

    @property
    def value(self) -> Any:
        held = getattr(self.owner, self.field.name)
        return held if self.place is None else held[self.place]

    @property
    def sort(self) -> str:
        if self.field.is_repeated and self.place is None:
            return "list"
        return _SORTS.get(self.field.cpp_type, "number")

    @property
    def is_set(self) -> bool:
        if self.field.has_presence:
            return bool(self.owner.HasField(self.field.name))
        return self.place is not None or bool(self.value)

    @property
    def text(self) -> str:
        if self.sort == "choice" and (self.is_set or not self.field.has_presence):
            return str(int(self.value))
        return str(self.value) if self.is_set else ""

    @property
    def choices(self) -> dict[str, str]:
        if self.field.enum_type is None:
            return ({"": "not set"} if self.field.has_presence else {}) | {"0": "no", "1": "yes"}
        enum = getattr(pb, self.field.enum_type.name)
        return {str(number): word(enum, number) or "not set" for number in enum.values()}

    @property
    def variants(self) -> dict[str, str]:
        """For a list whose items each hold one of several things, those things' labels."""
        item = self.field.message_type
        if item is pb.Manifest.DESCRIPTOR:
            item = pb.Content.DESCRIPTOR
        fields = item.fields if item else ()
        offered = (f for f in fields if _alternatives(f) and f.name not in _NEVER_ADDED)
        return {field.name: wording.label(field) for field in offered}

    @property
    def inside(self) -> list["Control"]:
        if self.sort == "list":
            places = range(len(self.value))
            return [self._replace(path=f"{self.path}.{place}", place=place) for place in places]
        return controls(self.value, f"{self.path}.", self.trail) if self.sort == "group" else []


def controls(message: Message, prefix: str = "", within: tuple[str, ...] = ()) -> list[Control]:
    """Of several fields that exclude each other, only the one that is chosen."""
    every = (Control(prefix + f.name, f, message, None, within) for f in message.DESCRIPTOR.fields)
    return [control for control in every if not _alternatives(control.field) or control.is_set]


def _alternatives(field: Any) -> bool:
    return bool(field.containing_oneof) and len(field.containing_oneof.fields) > 1


def sections(content: pb.Content, prefix: str = "", within: tuple[str, ...] = ()) -> list[Control]:
    """All that can be edited, at one level: a playbook's fields, its kind's, and the owners."""
    spec = getattr(content, content.WhichOneof("kind") or "skill")
    holders = [spec.playbook, spec] if isinstance(spec, pb.Skill) else [spec]
    found = [control for holder in holders for control in controls(holder, prefix, within)]
    shown = [c for c in found if c.field.name != "playbook" and c.field.full_name not in _KEPT]
    return [*shown, controls(content, prefix, within)[-1]]


def walk(level: list[Control]) -> Iterator[Control]:
    for control in level:
        yield control
        yield from walk(below(control))


def below(control: Control) -> list[Control]:
    """What the editor shows inside a control."""
    if control.place is None or not isinstance(item := control.value, pb.Manifest | pb.File):
        return control.inside
    if isinstance(item, pb.File):
        return [inner for inner in control.inside if inner.field.name in ("path", "executable")]
    return [control.inside[0], *sections(item.content, f"{control.path}.", control.trail)]


def edited(original: str, sent: str | None) -> str:
    """What came back from a text area, without the changes that the browser made by itself."""
    if sent is None or sent == re.sub(r"\r\n?", "\n", original).replace("\0", "\ufffd"):
        return original
    return (
        sent.replace("\n", "\r\n") if 0 < original.count("\n") == original.count("\r\n") else sent
    )


def fill(level: list[Control], form: Mapping[str, str]) -> list[Problem]:
    """Writes the form's alterations into the message that it was drawn from, as far as it can."""
    every = list(walk(level))
    typed = (c for c in every if c.sort not in ("list", "group"))
    changes = [
        (c, text) for c in typed if (text := edited(c.text, form.get(f".{c.path}"))) != c.text
    ]
    problems = []
    for control, text in changes:
        try:
            _write(
                control, text if control.sort == "text" and not control.is_name else text.strip()
            )
        except (TypeError, ValueError):
            is_whole = not isinstance(control.value, float)
            wanted = "a whole number, such as 3" if is_whole else "a number, such as 0.5"
            problems.append(Problem(control.path, f"must be {wanted}"))
    _drop_emptied_groups(every, [control.path for control, _ in changes])
    return problems


def _drop_emptied_groups(every: list[Control], altered: list[str]) -> None:
    """Or a step whose call was erased would still have one, and no way to be rid of it."""
    around = {path[: dot.start()] for path in altered for dot in re.finditer(r"\.", path)}
    for group in reversed(every):
        if group.path not in around or group.sort != "group" or group.place is not None:
            continue
        if not (_alternatives(group.field) or group.value.ListFields()):
            group.owner.ClearField(group.field.name)


def _write(control: Control, text: str) -> None:
    read = type(control.value)
    value = text == "1" if read is bool else read(text) if text else read()
    if control.place is not None:
        getattr(control.owner, control.field.name)[control.place] = value
    elif text or _alternatives(control.field):
        setattr(control.owner, control.field.name, value)
    else:
        control.owner.ClearField(control.field.name)


def rearrange(level: list[Control], verb: str, target: str) -> str:
    """Adds, removes or moves an item of a list. Returns the path to put the cursor in.

    `target` is a path or, to add one of a list's variants, PATH:VARIANT.
    """
    path, _, variant = target.partition(":")
    for control in (every := list(walk(level))):
        if control.path != path or not control.field.is_repeated:
            continue
        items, place = getattr(control.owner, control.field.name), control.place
        if place is None:
            _add(control, variant)
            return f"{path}.{len(items) - 1}"
        item, parent = items.pop(place), path.rpartition(".")[0]
        if verb == "remove":
            _drop_emptied_groups(every, [parent])
            return parent
        place = max(place - 1, 0) if verb == "up" else min(place + 1, len(items))
        items.insert(place, item)
        return f"{parent}.{place}"
    return ""


def _add(control: Control, variant: str) -> None:
    if control.field.message_type is None:
        control.value.append("")
        return
    if control.variants and variant not in control.variants:
        raise invalid(f"Choose what to add to {control.title}.")
    item = control.value.add()
    if control.variants:
        holder = item.content if isinstance(item, pb.Manifest) else item
        if isinstance(blank := getattr(holder, variant), Message):
            blank.SetInParent()
        else:
            setattr(holder, variant, blank)


def rarely_used(inside: list[Control]) -> dict[str, Control]:
    """The empty fields of a group that are folded away, by path."""
    rare = {c.path: c for c in inside[2:] if not (c.is_set or c.field.full_name in _ALWAYS_SHOWN)}
    return rare if len(rare) > 1 else {}
