"""The three-way merge of a resource: lists by item, messages by field, and text by line."""

import codecs
import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from google.protobuf.message import Message

from playgate import merge_items
from playgate import v1 as pb
from playgate.descriptors import is_repeated
from playgate.errors import PlaygateError, Problem, Reason, bad_field
from playgate.lines import field_lines, item_lines
from playgate.merge_items import Key, Keyed, name_of
from playgate.merge_lines import stretches
from playgate.names import digest
from playgate.sections import value_of

MAX_MERGED_FILE_BYTES = 2**20

_CONFLICT: Any = object()
_CONTEXT_LINES = 2
_UNITS_A_LINE = 2
_UNITS_A_FIELD = 1
# Lists of text whose items are reworded. Every other list of text holds names.
_PROSE_LISTS = {"guardrails", "approval_points", "measures", "returns", "triggers"}
# Emptying one of these lifts a restriction, which is more than taking each of its items out.
_RESTRICTIONS = {"playgate.v1.Content.owners", "playgate.v1.Step.tools", "playgate.v1.Input.enum"}
# These only group fields, so a missing one is an empty one.
_GROUPS = (pb.Playbook, pb.When, pb.RunSettings)
_ORDERED_BY_NAME = (pb.Step, pb.GraphNode, pb.Input, pb.Output)
_WORDS: dict[str, tuple[str, ...]] = {
    "playbook": (),
    "evals": ("cases",),
    "do": ("what to do",),
    "playbook_sources": ("imported files",),
    "case_sources": ("files of the cases",),
}

# The base's value, mine and theirs. None stands for one that is not there.
Sides = Sequence[Any]


class _Place(NamedTuple):
    field: str = ""
    words: tuple[str, ...] = ()

    def inside(self, name: str) -> "_Place":
        words = _WORDS.get(name, (name.replace("_", " "),))
        return _Place(f"{self.field}.{name}".lstrip("."), self.words + words)

    def item(self, label: str, words: str) -> "_Place":
        return _Place(f"{self.field}[{label}]", (*self.words, words))

    def at(self, words: str) -> "_Place":
        return _Place(self.field, (*self.words, words))

    def __str__(self) -> str:
        return ", ".join(self.words) or "the kind of resource"


class Merger:
    """Merges contents, and collects their conflicts. Mine stands in for one that is not settled.

    `read` gives the bytes of the three sides of a file, or None if they are not at hand. `spend` is
    told of work before it is done, in units of about ten microseconds.
    """

    def __init__(
        self,
        resolutions: Iterable[pb.Resolution] = (),
        read: Callable[[Sequence[pb.File]], Sequence[bytes] | None] = lambda files: None,
        spend: Callable[[float], None] = lambda units: None,
    ) -> None:
        self.conflicts: list[pb.Conflict] = []
        self.files: dict[str, bytes] = {}  # Those merged by line, by digest.
        self._resolutions = _by_conflict(resolutions)
        self._read, self._spend = read, spend
        self._resource = ""
        self._times_seen: Counter[str] = Counter()
        self._in_playbook: dict[object, pb.Conflict] = {}

    @property
    def unsettled(self) -> list[pb.Conflict]:
        return [each for each in self.conflicts if not each.HasField("resolution")]

    @property
    def unused(self) -> list[pb.Resolution]:
        met = {each.id for each in self.conflicts}
        return [each for id, each in self._resolutions.items() if id not in met]

    def merge(
        self, base: pb.Content, mine: pb.Content, theirs: pb.Content, resource: str = ""
    ) -> pb.Content:
        """Both sides' changes to `base`, which is empty if each side created the resource."""
        self._resource, self._in_playbook = resource, {}
        merged = pb.Content()
        whole = _pick(base, mine, theirs)
        merged.CopyFrom(
            self._message(_Place(), (base, mine, theirs)) if whole is _CONFLICT else whole
        )
        return merged

    def require_settled(self) -> None:
        if unsettled := self.unsettled:
            several = len({each.resource for each in self.conflicts}) > 1
            places = [f"{each.resource}: " * several + each.place for each in unsettled[:5]]
            more = f"; and {len(unsettled) - 5:,} more" if len(unsettled) > 5 else ""
            raise PlaygateError(
                Reason.MERGE_CONFLICT,
                f"Both sides changed {'; '.join(places)}{more}. "
                "Compare them, and settle what clashes.",
                [Problem(each.field[:140], each.place) for each in unsettled[:20]],
            )

    def _message(self, place: _Place, sides: Sides) -> Any:
        _, mine, theirs = sides
        sides = [type(mine)() if side is None else side for side in sides]
        self._spend(_UNITS_A_FIELD * len(mine.DESCRIPTOR.fields))
        fields = {}
        for field in mine.DESCRIPTOR.fields:
            if isinstance(mine, pb.Content) and field.containing_oneof:
                continue
            values = [value_of(side, field) for side in sides]
            fields[field.name] = self._field(place.inside(field.name), field, values)
        if isinstance(mine, pb.Content):
            kind = mine.WhichOneof("kind")
            if kind is None or kind != theirs.WhichOneof("kind"):
                return self._choose(place, sides, str)
            fields[kind] = self._message(place, [getattr(side, kind) for side in sides])
        return type(mine)(**fields)

    def _field(self, place: _Place, field: Any, sides: Sides) -> Any:
        if (picked := _pick(*sides)) is not _CONFLICT:
            return picked
        if is_repeated(field):
            return self._list(place, field, sides)
        if groups := [type(side) for side in sides if isinstance(side, _GROUPS)]:
            return self._message(place, [groups[0]() if side is None else side for side in sides])
        if None in sides[1:] or isinstance(sides[1], pb.BlueprintRevision):
            return self._whole(place, field, sides)
        if isinstance(sides[1], Message):
            return self._message(place, sides)
        if isinstance(sides[1], str):
            return self._text(place, [side or "" for side in sides])
        return self._whole(place, field, sides)

    def _list(self, place: _Place, field: Any, sides: Sides) -> list[Any]:
        base, mine, theirs = sides
        self._spend(sum(map(len, sides)))
        if field.full_name in _RESTRICTIONS and _is_lifted(*map(set, sides)):
            return list(self._choose(place, [s or None for s in sides], "\n".join, _names) or ())
        named = field.name not in _PROSE_LISTS and all(map(merge_items.has_names, sides))
        old: Keyed = dict(enumerate(base))
        if named:
            ours, other = (merge_items.by_name(base, *two) for two in (sides[1:], sides[:0:-1]))
        else:
            ours, other = merge_items.by_likeness(base, mine, theirs)

        items = {}
        for key in ours | other:
            versions = old.get(key), ours.get(key), other.get(key)
            if (item := _pick(*versions)) is _CONFLICT:
                item = self._item(place, field, key, versions, named=named)
            items[key] = item

        def listed(keys: list[Key]) -> str:
            run = [ours[key] for key in keys]
            return "\n".join(map(name_of, run) if named else field_lines(field, run))

        shared = []
        for runs in merge_items.orders(old, ours, other):
            if (run := _pick(*runs)) is not _CONFLICT:
                shared += run
            elif named and not isinstance(mine[0], _ORDERED_BY_NAME):
                shared += runs[1]
            else:
                shared += self._choose(place.at("their order"), runs, listed)
        merged = (items[key] for key in merge_items.arranged(shared, ours, other))
        return [item for item in merged if item is not None]

    def _item(self, place: _Place, field: Any, key: Key, sides: Sides, *, named: bool) -> Any:
        if named:
            name = name_of(sides[1] or sides[2])[:200]
            place = place.item(name, f'"{name}"')
        else:
            assert isinstance(key, int)  # New items without names are the same only if equal.
            place = place.item(str(key), f"item {key + 1}")
        if field.message_type is pb.File.DESCRIPTOR:
            return self._file(place, sides)
        if None in sides:
            return self._whole(place, field, sides)
        if isinstance(sides[0], str):
            return self._text(place, sides) or None
        return self._message(place, sides) if named else self._whole(place, field, sides)

    def _text(self, place: _Place, sides: Sides) -> str:
        if (picked := _pick(*sides)) is not _CONFLICT:
            return str(picked)
        self._spend(_UNITS_A_LINE * sum(side.count("\n") + 1 for side in sides))
        base, mine, theirs = map(_split, sides)
        known, done = len(self.conflicts), 0
        lines: list[str] = []
        for start, *versions, clashes in stretches(base, mine, theirs):
            lines += base[done:start]
            done = start + len(versions[0])
            if clashes:
                lines += self._lines(place, base, start, versions)
            else:
                lines += _pick(*versions)
        merged = "\n".join(lines + base[done:])
        if len(self.conflicts) == known and all(map(_is_json, sides[1:])) and not _is_json(merged):
            return str(self._choose(place, sides, str, str))
        return merged

    def _lines(self, place: _Place, base: list[str], start: int, sides: Sides) -> list[str]:
        stop = start + len(sides[0])
        if len(base) > len(sides[0]) or len(base) > 1:
            place = place.at(_span(start, stop))
        before, after = (
            "\n".join(line[:200] for line in near)
            for near in (base[max(start - _CONTEXT_LINES, 0) : start], base[stop:][:_CONTEXT_LINES])
        )
        chosen = self._choose(
            place, [side or None for side in sides], "\n".join, _split, before, after
        )
        return list(chosen or ())

    def _file(self, place: _Place, sides: Sides) -> Any:
        base, mine, theirs = files = [side or pb.File() for side in sides]
        path = _pick(base.path, mine.path, theirs.path)
        if None in sides[1:] or path is _CONFLICT:
            return self._choose(place, sides, _described)
        stored = _pick(*((file.digest, file.size) for file in files))
        if stored is _CONFLICT:
            small = max(file.size for file in files) <= MAX_MERGED_FILE_BYTES
            data = self._file_text(place, self._read(files) if small else None)
            if data is None:
                return self._choose(place, sides, _described)
            stored = digest(data), len(data)
            self.files[stored[0]] = data
        executable = _pick(*(file.executable for file in files))
        return pb.File(path=path, digest=stored[0], size=stored[1], executable=executable)

    def _file_text(self, place: _Place, sides: Sequence[bytes] | None) -> bytes | None:
        """None unless all are UTF-8 text. A byte order mark and CRLF are edits of their own."""
        if sides is None or any(b"\0" in side for side in sides):
            return None
        self._spend(sum(map(len, sides)) / 1024)
        try:
            texts = [side.decode("utf-8-sig") for side in sides]
        except UnicodeDecodeError:
            return None
        has_crlf = [text.count("\r\n") == text.count("\n") > 0 for text in texts]
        plain = [
            text.replace("\r\n", "\n") if crlf else text
            for text, crlf in zip(texts, has_crlf, strict=True)
        ]
        merged = self._text(place, plain)
        if _pick(*has_crlf):
            merged = merged.replace("\r\n", "\n").replace("\n", "\r\n")
        has_mark = _pick(*(side.startswith(codecs.BOM_UTF8) for side in sides))
        return merged.encode("utf-8-sig" if has_mark else "utf-8")

    def _whole(self, place: _Place, field: Any, sides: Sides) -> Any:
        own = (lambda text: text or None) if field.type == field.TYPE_STRING else None
        return self._choose(place, sides, lambda side: "\n".join(item_lines(field, side)), own)

    def _choose(
        self,
        place: _Place,
        sides: Sides,
        show: Callable[[Any], str],
        read_own: Callable[[str], Any] | None = None,
        before: str = "",
        after: str = "",
    ) -> Any:
        """Records a conflict, and gives the value that settles it."""
        base, mine, theirs = shown = [None if side is None else show(side) for side in sides]
        seen = json.dumps([self._resource, place.field, str(place), shown])
        self._times_seen[seen] += 1  # Two runs of equal items can be out of order in the same way.
        conflict = pb.Conflict(
            id=digest(f"{self._times_seen[seen]} {seen}".encode())[:16],
            resource=self._resource,
            place=str(place),
            field=place.field,
            base=base,
            mine=mine,
            theirs=theirs,
            before=before,
            after=after,
            takes_text=read_own is not None,
        )
        if conflict.id in self._resolutions:
            conflict.resolution.CopyFrom(self._resolutions[conflict.id])
        # The file that a playbook was imported from repeats its lines, which are settled once.
        if place.field.startswith("playbook_sources") and tuple(shown) in self._in_playbook:
            conflict = self._in_playbook[tuple(shown)]
        else:
            self.conflicts.append(conflict)
            if place.field.startswith("playbook.") and read_own:
                self._in_playbook[tuple(shown)] = conflict
        if not conflict.resolution.HasField("text"):
            return sides[2 if conflict.resolution.take == pb.SIDE_THEIRS else 1]
        if read_own is None:
            raise bad_field("resolutions", f"{conflict.place} is not text; take one of its sides")
        return read_own(conflict.resolution.text.replace("\r\n", "\n"))


def merge(base: pb.Content, mine: pb.Content, theirs: pb.Content) -> pb.Content:
    """Both sides' changes to `base`, or MERGE_CONFLICT."""
    merger = Merger()
    merged = merger.merge(base, mine, theirs)
    merger.require_settled()
    return merged


def _pick(base: Any, mine: Any, theirs: Any) -> Any:
    if theirs in (base, mine):
        return mine
    return theirs if mine == base else _CONFLICT


def _by_conflict(resolutions: Iterable[pb.Resolution]) -> dict[str, pb.Resolution]:
    found = {}
    for index, each in enumerate(resolutions):
        if not each.HasField("text") and each.take not in (pb.SIDE_MINE, pb.SIDE_THEIRS):
            raise bad_field(f"resolutions[{index}]", "set `take` to a side, or give `text`")
        if each.conflict_id in found:
            raise bad_field(f"resolutions[{index}]", "settles a conflict for the second time")
        found[each.conflict_id] = each
    return found


def _is_lifted(base: set[str], mine: set[str], theirs: set[str]) -> bool:
    return not (mine and theirs and ((mine | theirs) - base or mine & theirs))


def _is_json(text: str) -> bool:
    """Whether it is a JSON object in which no key comes twice, and so hides an edit."""

    def distinct(pairs: list[tuple[str, object]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise ValueError

    if text.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            json.loads(text, object_pairs_hook=distinct)
            return True
    return False


def _span(start: int, stop: int) -> str:
    if start == stop:
        return f"after line {start}" if start else "at the start"
    return f"line {stop}" if stop == start + 1 else f"lines {start + 1} to {stop}"


def _split(text: str) -> list[str]:
    return text.split("\n") if text else []


def _names(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _described(file: pb.File) -> str:
    mode = ", executable" if file.executable else ""
    return f"{file.path}: {file.size:,} bytes{mode}, SHA-256 {file.digest}"
