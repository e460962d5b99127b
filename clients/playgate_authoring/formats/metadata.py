"""A skill's checks, signals and owners, in `metadata`, where Agent Skills lets tools keep keys."""

from collections.abc import Sequence

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.names import fold
from playgate_authoring.formats.fields import Fields
from playgate_authoring.formats.front_matter import Document
from playgate_authoring.formats.sources import Sources
from playgate_client.canary_options import read_signal, write_signal

_CHECKS, _SIGNALS, _OWNERS = "playgate-checks", "playgate-signals", "playgate-owners"


def read(sources: Sources, skill: pb.Skill) -> None:
    document = _document(sources)
    skill.checks.extend(_names(_metadata(document), _CHECKS))
    skill.signals.extend(_signals(_metadata(document)))
    if "signals" in document.front:
        sources.notes.append(f"`signals` is ignored; use `{_SIGNALS}` under `metadata`")


def read_owners(sources: Sources) -> list[str]:
    return _owners(_metadata(_document(sources)))


def write(sources: Sources, skill: pb.Skill, owners: Sequence[str] | None = None) -> None:
    """Leaves the main file as it is if it lists these already."""
    document = _document(sources)
    metadata, changed = _metadata(document), dict[str, Sequence[str]]()
    if _names(metadata, _CHECKS) != skill.checks:
        changed[_CHECKS] = skill.checks
    if _signals(metadata) != skill.signals:
        changed[_SIGNALS] = list(map(write_signal, skill.signals))
    if owners is not None and _owners(metadata) != list(owners):
        changed[_OWNERS] = owners
    if not changed:
        return
    entries: dict[str, object] = dict(metadata.nodes)
    for key, words in changed.items():
        entries[key] = " ".join(words)
        if not words:
            del entries[key]
    block = document.block.nodes
    sources.put(sources.main, document.edited({"metadata": entries or None}, document.body, block))


def _names(metadata: Fields, key: str) -> list[str]:
    return " ".join(metadata.texts(key)).replace(",", " ").split()


def _owners(metadata: Fields) -> list[str]:
    return sorted(set(map(fold, _names(metadata, _OWNERS))))


def _signals(metadata: Fields) -> list[pb.Signal]:
    words = " ".join(metadata.texts(_SIGNALS)).split()
    try:
        return list(map(read_signal, words))
    except PlaygateError as error:
        raise metadata.refusal(error.message, _SIGNALS) from None


def _document(sources: Sources) -> Document:
    return Document(sources.text(sources.main), sources.where(sources.main))


def _metadata(document: Document) -> Fields:
    front = document.front
    return front.child("metadata") if front.is_mapping("metadata") else Fields(None, front.file)
