import json

import pytest

from playgate_authoring.importing import read_skills
from playgate_authoring.importing.locations import location_of
from tests.authoring.formats.samples import save
from tests.support.git import git


def skill(goal):
    return f"---\ndescription: {goal}\n---\nDo it.\n"


def found(*paths, notes=None):
    return {
        each.name or each.path.name: each.error.reason.name
        if each.error
        else each.skill.playbook.goal
        for each in read_skills(paths, notes)
    }


def test_only_namesakes_that_differ_are_scoped_by_their_plugins(tmp_path):
    market = {
        "plugins": [{"name": "Chat", "source": "./b"}, {"name": "x", "source": {"repo": "x"}}]
    }
    files = {
        ".claude-plugin/marketplace.json": json.dumps(market),
        "a/.claude-plugin/plugin.json": '{"name": "mail"}',
        "a/skills/setup/SKILL.md": skill("Mail"),
        "b/skills/setup/SKILL.md": skill("Chat"),
        "mirror/setup/SKILL.md": skill("Mail"),
        "a/skills/help/SKILL.md": skill("Help"),
        "b/skills/help/SKILL.md": skill("Help"),
    }

    assert found(save(tmp_path, files)) == {
        "help": "Help",
        "mail-setup": "Mail",
        "Chat-setup": "Chat",
    }


def test_a_folder_of_subagents_and_commands_imports(tmp_path):
    files = {
        "agents/review.md": "---\nname: review\ndescription: Reviews\ntools: Read\n---\nLook.",
        "agents/README.md": "# About these",
        "commands/review.md": "Review the diff.",
        "commands/git/push.md": skill("Git"),
        "commands/hg/push.md": skill("Hg"),
        "notes/todo.md": "# Not a prompt",
    }
    folder = save(tmp_path / ".claude", files)

    assert found(folder / "agents") == {"review": "Reviews"}
    assert found(folder) == {
        "agents-review": "Reviews",
        "commands-review": "Review the diff.",
        "git-push": "Git",
        "hg-push": "Hg",
    }


def test_subagents_beside_skills_are_named_and_imported_by_their_own_path(tmp_path):
    save(tmp_path, {"skills/a/SKILL.md": skill("A"), "agents/b.md": skill("B")})

    assert found(tmp_path, notes=(notes := [])) == {"a": "A"}
    assert "agents is skipped" in notes[0]
    assert found(tmp_path, tmp_path / "agents") == {"a": "A", "b": "B"}


def test_linked_skills_are_imported_once_and_a_broken_link_is_refused(tmp_path):
    away = {f"away/{name}/SKILL.md": skill(name[-1]) for name in ("a", "set/b", "c")}
    folder = save(tmp_path, away | {"skills/d/SKILL.md": skill("d")}) / "skills"
    links = {"a": "../away/a", "more": "../away/set", "alias": "d", "loop": ".", "gone": "../no"}
    (folder / "c").mkdir()
    for name, target in (links | {"c/SKILL.md": "../../away/c/SKILL.md"}).items():
        (folder / name).symlink_to(target)

    assert found(folder) == {name: name for name in "abcd"} | {"gone": "INVALID_ARGUMENT"}


@pytest.mark.parametrize(
    "remote",
    [
        "git@github.com:Acme/skills.git",
        "https://someone:word@github.com/acme/skills",
        "ssh://git@github.com:22/acme/skills.git/",
    ],
)
def test_every_clone_gives_a_skill_the_same_location(tmp_path, remote):
    git(tmp_path, "init")
    git(tmp_path, "remote", "add", "origin", remote)

    assert location_of(tmp_path / "a/SKILL.md") == "github.com/acme/skills/a/SKILL.md"
