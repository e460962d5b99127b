"""Finds the skills in a folder, and the plugins that they belong to."""

import os
from collections.abc import Iterator
from pathlib import Path

from playgate.errors import PlaygateError
from playgate_authoring.formats import syntax
from playgate_authoring.formats.documents import read_documents
from playgate_authoring.formats.fields import Fields
from playgate_authoring.formats.folders import IGNORED_NAMES, MAIN_FILES, main_file, unreadable
from playgate_authoring.formats.front_matter import OPENING, Document
from playgate_authoring.formats.playbooks import RUNBOOK

_PROMPT_FOLDERS = ("agents", "commands")  # Where Claude Code looks for subagents and commands.
_FOR_PEOPLE = ("readme", "license", "changelog", "contributing", "claude", "agents")


def find_skills(path: Path, notes: list[str]) -> list[Path]:
    """The main file of each skill at or under a path. A skill's own folder is not searched.

    Where there is no skill, each subagent or command file counts as one.
    """
    if not path.is_dir():
        return [path]
    mains: list[Path] = []
    linked: list[Path] = []
    markdown: list[Path] = []
    for top, folders, files in os.walk(path, onerror=unreadable):
        folder = Path(top)
        if main := _main_of(folder, files):
            folders.clear()
            mains.append(main)
            continue
        folders[:] = sorted(set(folders) - IGNORED_NAMES)
        for file in map(folder.joinpath, sorted(files)):
            if _may_be_main(file) or _is_broken_link_to_a_folder(file):
                mains.append(file)
            elif file.suffix.lower() == ".md" and file.stem.lower() not in _FOR_PEOPLE:
                markdown.append(file)
        for link in filter(Path.is_symlink, map(folder.joinpath, folders)):
            if behind := _linked_skills(link):
                linked += behind
            elif not link.resolve().is_relative_to(path.resolve()):
                notes.append(f"{link} is a link to a folder that holds no skill")
    if not (found := mains + linked):
        found = [file for file in markdown if prompt_folder(file) or _has_description(file)]
    else:
        for folder in dict.fromkeys(filter(None, map(prompt_folder, markdown))):
            notes.append(f"{folder} is skipped; to import its files, give its path too")
    return list(map(_followed, found))


def _main_of(folder: Path, names: list[str]) -> Path | None:
    return main_file(folder, (name for name in names if _may_be_main(folder / name)))


def _may_be_main(file: Path) -> bool:
    """Many repositories have a RUNBOOK.md or PLAYBOOK.md for people. It has no front matter."""
    if file.name != "PLAYBOOK.md" and not RUNBOOK.fullmatch(file.name):
        return file.name in MAIN_FILES
    if not file.is_file():
        return file.is_symlink()
    try:
        return bool(OPENING.match(syntax.read_text(file)))
    except PlaygateError:
        return True  # Reading it as a skill will say what is wrong.


def _is_broken_link_to_a_folder(file: Path) -> bool:
    """It may have been a skill, so it is read as one, and refused."""
    return not file.suffix and file.is_symlink() and not file.exists()


def _linked_skills(link: Path) -> list[Path]:
    """A linked skill, or those directly in a linked folder. A link could lead to a whole disk."""
    try:
        if main := _main_of(link, os.listdir(link)):
            return [main]
        inside = (each for each in sorted(link.iterdir()) if each.is_dir())
        return list(filter(None, (_main_of(each, os.listdir(each)) for each in inside)))
    except OSError as error:
        unreadable(error)


def _followed(main: Path) -> Path:
    """A main file that links to another skill's stands for that skill, with its other files."""
    target = Path(os.path.realpath(main))
    leads_out = main.is_symlink() and not target.is_relative_to(main.parent.resolve())
    alike = target.name in MAIN_FILES or (main.name not in MAIN_FILES and target.suffix == ".md")
    return target if leads_out and alike and target.is_file() else main


def _has_description(file: Path) -> bool:
    if not file.is_file():
        return False
    try:
        return "description" in Document(syntax.read_text(file), str(file)).front
    except PlaygateError:
        return True  # Reading it as a skill will say what is wrong.


def prompt_folder(file: Path) -> Path | None:
    """The folder of subagents or commands that a file is in, or is one level below."""
    parents = Path(os.path.abspath(file)).parents[:2]
    return next((folder for folder in parents if folder.name in _PROMPT_FOLDERS), None)


def plugin_of(main: Path) -> str:
    """The name of the plugin that holds a skill, by its own manifest or its marketplace's."""
    main = Path(os.path.abspath(main))
    for folder in main.parents:
        if manifest := _manifest(folder, "plugin.json"):
            return manifest.text("name") or folder.name
        if market := _manifest(folder, "marketplace.json"):
            holding = (pair for pair in _plugin_folders(folder, market) if pair[0] in main.parents)
            return max(holding, key=lambda pair: len(pair[0].parts), default=(folder, ""))[1]
    return ""


def _manifest(folder: Path, name: str) -> Fields | None:
    file = folder / ".claude-plugin" / name
    return Fields(read_documents(file)[0], str(file)) if file.is_file() else None


def _plugin_folders(root: Path, market: Fields) -> Iterator[tuple[Path, str]]:
    """Plugins can share a source, and then each lists its own skills."""
    for plugin in market.children("plugins"):
        if not plugin.is_mapping("source"):  # That would be another repository.
            source = plugin.text("source")
            below = "" if source.startswith(".") else market.child("metadata").text("pluginRoot")
            for inside in ["", *plugin.texts("skills")]:
                yield Path(os.path.normpath(root / below / source / inside)), plugin.text("name")
