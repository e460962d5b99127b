"""Settles what skills are called when their files give several of them one name."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from playgate.errors import PlaygateError, Reason
from playgate.names import fold
from playgate_authoring.formats.discovery import plugin_of, prompt_folder
from playgate_authoring.formats.folders import MAIN_FILES
from playgate_authoring.formats.skills import usable_name
from playgate_authoring.importing.one_skill import SkillImport


def one_for_each_name(imports: list[SkillImport], notes: list[str]) -> list[SkillImport]:
    """Copies count once. Namesakes that differ are scoped, or else none of them is right."""
    copies = set()
    for namesakes in _namesakes(imports):
        firsts: dict[bytes, SkillImport] = {}
        for each in namesakes:
            if (first := firsts.setdefault(each.skill.SerializeToString(), each)) is not each:
                notes.append(f"{each.path} is a copy of {first.path}")
                copies.add(id(each))
    imports = [each for each in imports if id(each) not in copies]
    for scope_of in (plugin_of, _folder_of_prompts):
        for namesakes in _namesakes(imports):
            _scope(namesakes, scope_of)
    for first, *others in _namesakes(imports):
        for each in first, *others:
            rival = others[0] if each is first else first
            message = f"{rival.path} has the same name. Rename one, or import it with --name."
            each.refuse(PlaygateError(Reason.ALREADY_EXISTS, message))
    return imports


def _namesakes(imports: Iterable[SkillImport]) -> list[list[SkillImport]]:
    by_name = defaultdict(list)
    for each in imports:
        if not each.error:
            by_name[fold(each.name)].append(each)
    return [group for group in by_name.values() if len(group) > 1]


def _scope(namesakes: list[SkillImport], scope_of: Callable[[Path], str]) -> None:
    try:
        scopes = [scope_of(each.path) for each in namesakes]
    except PlaygateError as error:
        for each in namesakes:
            each.refuse(error)
        return
    for each, scope in zip(namesakes, scopes, strict=True):
        if scope and len(set(scopes)) > 1:
            each.notes.append(f"another skill here is named {each.name}, so this one gets a prefix")
            each.name = usable_name(f"{scope}-{each.name}")


def _folder_of_prompts(main: Path) -> str:
    """Such as `agents`, or `git` for `commands/git/commit.md`."""
    is_prompt = main.name not in MAIN_FILES and prompt_folder(main)
    return main.absolute().parent.name if is_prompt else ""
