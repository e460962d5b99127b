import codecs
from random import Random

import pytest

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.merge import Merger, merge
from playgate.names import digest
from playgate.sections import sections

SEEDS = range(300)


def skill(tools=(), evals=(), files=(), **playbook):
    return pb.Content(skill={"playbook": playbook, "tools": tools, "evals": evals, "files": files})


def steps(text):
    """`a b:x` is the steps a and b, of which b says x."""
    pairs = (word.partition(":") for word in text.split())
    return skill(steps=[{"name": name, "do": do or f"Do {name}."} for name, _, do in pairs])


def rules(text):
    return skill(guardrails=text.split("|") if text else [])


def lines(text):
    return skill(instructions=text.replace("|", "\n"))


def tools(text):
    return skill(tools=text.split())


def step_tools(text):
    return skill(steps=[{"name": "a", "tools": text.split()}])


def conflicts(*sides):
    merger = Merger()
    merger.merge(*sides)
    return merger.conflicts


def settled(sides, **choice):
    merger = Merger(pb.Resolution(conflict_id=each.id, **choice) for each in conflicts(*sides))
    merged = merger.merge(*sides)
    assert not (merger.unsettled or merger.unused)
    return merged


@pytest.mark.parametrize(
    ("make", "base", "mine", "theirs", "merged"),
    [
        (steps, "a b", "a:x b", "a b:y", "a:x b:y"),
        (steps, "a b c", "a n b c", "a b", "a n b"),
        (steps, "a b c", "c a b", "a b:y c", "c a b:y"),
        (steps, "a b c d", "b a c d", "a b d c", "b a d c"),
        (steps, "a b", "a n b", "a n m b", "a n m b"),
        (steps, "a b c", "a b n c", "a c", "a n c"),
        (steps, "a:x b", "z:x b", "a:y b", "z:y b"),
        (rules, "A|B", "A2|B", "A|B2", "A2|B2"),
        (rules, "A|B", "A|B2", "A|B|C", "A|B2|C"),
        (rules, "A|B|C", "B|C|A", "B|C", "B|C"),
        (rules, "A|B", "N|A|B", "A2|B", "N|A2|B"),
        (rules, "A|A|B", "A|A|B|C", "A|B", "A|B|C"),
        (rules, "A|B|A", "B|A", "A|B|A2", "B|A2"),
        (rules, "A|B", "N|B", "A|N|B", "N|B"),
        (lines, "a|b|c", "top|a|b|c", "a|b|c|end", "top|a|b|c|end"),
        (lines, "a|b|c|", "x|b|c|", "a|y|c|", "x|y|c|"),
        (lines, "a|b|c", "x|b|z", "x|b|c", "x|b|z"),
        (tools, "a b", "a b c", "b", "b c"),
    ],
)
def test_separate_edits_are_both_kept(make, base, mine, theirs, merged):
    assert merge(make(base), make(mine), make(theirs)) == make(merged)
    assert merge(make(base), make(theirs), make(mine)) == make(merged)


def test_items_added_at_one_place_come_mine_first():
    assert merge(steps("a"), steps("a m"), steps("a t u")) == steps("a m t u")
    assert merge(rules("A"), rules("A|M"), rules("A|T")) == rules("A|M|T")


@pytest.mark.parametrize(
    ("make", "base", "mine", "theirs", "place"),
    [
        (steps, "a b", "a:x b", "a:y b", 'steps, "a", what to do'),
        (steps, "a b", "b", "a:y b", 'steps, "a"'),
        (steps, "a", "a n:x", "a n:y", 'steps, "n"'),
        (steps, "a:x b", "z:x b", "b", 'steps, "z"'),
        (steps, "a:x", "y:x", "z:x", 'steps, "{}", name'),
        (steps, "a b c", "b a c", "a c b", "steps, their order"),
        (steps, "a", "n a", "a n", "steps, their order"),
        (rules, "A|B", "A|B2", "A|B3", "guardrails, item 2"),
        (rules, "A|B", "A|B2", "A", "guardrails, item 2"),
        (rules, "Pay no one|B", "B|Pay no one twice", "B", "guardrails, item 1"),
        (lines, "a|b|c", "a|x|c", "a|y|c", "instructions, line 2"),
        (lines, "a|b|c|d", "a|d", "a|b|n|c|d", "instructions, lines 2 to 3"),
        (lines, "a|b", "a|x|b", "a|y|b", "instructions, after line 1"),
        (lines, "a|b|c|d", "b|c|d|a", "b|c|d", "instructions, after line 4"),
        (lines, "a|b", "x|n|b", "a|n|b", "instructions, line 1"),
        (lines, "", "x", "y", "instructions"),
        (lines, '{|"a":1|}', '{|"n":1,|"a":1|}', '{|"a":1|,"n":2|}', "instructions"),
        (step_tools, "x y", "x", "y", 'steps, "a", tools'),
    ],
)
def test_a_clash_is_named_in_words_and_either_side_settles_it(make, base, mine, theirs, place):
    sides = make(base), make(mine), make(theirs)
    assert [each.place for each in conflicts(*sides)] == [place.format("y")]
    assert [each.place for each in conflicts(sides[0], *sides[:0:-1])] == [place.format("z")]
    assert settled(sides, take=pb.SIDE_MINE) == sides[1]
    assert settled(sides, take=pb.SIDE_THEIRS) == sides[2]
    with pytest.raises(PlaygateError, match="MERGE_CONFLICT"):
        merge(*sides)


def test_a_conflict_shows_its_sides_and_its_resolution_keeps_every_other_edit():
    sides = lines("a|b|c|d|e"), lines("A|b|mine|d|e"), lines("a|b|theirs|d|E")
    (found,) = conflicts(*sides)
    assert (found.base, found.mine, found.theirs) == ("c", "mine", "theirs")
    assert (found.field, found.before, found.after) == ("playbook.instructions", "a\nb", "d\ne")
    assert settled(sides, take=pb.SIDE_THEIRS) == lines("A|b|theirs|d|E")
    assert settled(sides, text="one\r\ntwo") == lines("A|b|one|two|d|E")
    assert settled(sides, text="") == lines("A|b|d|E")
    assert settled((rules("A|B"), rules("A2|B"), rules("B")), text="") == rules("B")


def test_a_resolution_fits_only_the_sides_that_its_author_saw():
    (seen,) = conflicts(lines("a"), lines("b"), lines("c"))
    merger = Merger([resolution := pb.Resolution(conflict_id=seen.id, take=pb.SIDE_MINE)])
    merger.merge(lines("a"), lines("b"), lines("d"))
    assert merger.unsettled and merger.unused == [resolution]


def test_bad_resolutions_are_refused():
    with pytest.raises(PlaygateError, match="is not text"):
        settled((steps("a b"), steps("b"), steps("a:y b")), text="x")
    with pytest.raises(PlaygateError, match="set `take`"):
        Merger([pb.Resolution(conflict_id="a")])
    with pytest.raises(PlaygateError, match="second time"):
        Merger([pb.Resolution(conflict_id="a", text="")] * 2)


def test_items_without_names_are_never_blended():
    def case(**check):
        return skill(evals=[{"name": "c", "checks": [check]}])

    (found,) = conflicts(case(contains="a"), case(regex="a"), case(contains="a", negate=True))
    assert (found.place, found.mine) == ('cases, "c", checks, item 1', "regex: a")


def test_other_kinds_merge_too():
    merged = merge(pb.Content(), pb.Content(agent={"team": "t"}), pb.Content(agent={"prompt": "p"}))
    assert merged.agent == pb.Agent(team="t", prompt="p")
    assert list(sections(merged))[:3] == ["owners", "team", "skills"]


def test_a_modules_members_merge_by_kind_and_name():
    def module(voice, description):
        members = {"persona": {"voice": voice}}, {"tool": {"description": description}}
        return pb.Content(module={"parts": [{"name": "x", "content": m} for m in members]})

    assert merge(module("a", "a"), module("b", "a"), module("a", "c")) == module("b", "c")


def merged_file(*sides, resolutions=()):
    blobs = {digest(data): data for data in sides}
    merger = Merger(resolutions, lambda files: [blobs[file.digest] for file in files])
    contents = (skill(files=[{"path": "a", "digest": digest(d), "size": len(d)}]) for d in sides)
    (file,) = merger.merge(*contents).skill.files
    return merger.unsettled or merger.files[file.digest]


def test_text_files_merge_by_line_however_they_were_saved():
    assert merged_file(b"a\nb\n", b"A\nb\n", b"a\nB\n") == b"A\nB\n"
    saved = codecs.BOM_UTF8 + b"a\r\nB\r\n"
    assert merged_file(b"a\nb\n", b"A\nb\n", saved) == codecs.BOM_UTF8 + b"A\r\nB\r\n"
    (binary,) = merged_file(b"\xff\na\nb", b"\xff\nA\nb", b"\xff\na\nB")
    assert binary.place == 'files, "a"' and not binary.takes_text


def test_a_line_is_settled_once_for_a_playbook_and_the_file_that_it_came_from():
    blobs, sides = {}, []
    for word in "base", "mine", "theirs":
        blobs[word] = f"---\nname: x\n---\nTop.\n{word}\n".encode()
        sides.append(lines(f"Top.|{word}"))
        sides[-1].skill.playbook_sources.add(path="SKILL.md", digest=word)

    def read(files):
        return [blobs[file.digest] for file in files]

    (first := Merger(read=read)).merge(*sides)
    (found,) = first.conflicts
    merger = Merger([pb.Resolution(conflict_id=found.id, text="own")], read)
    assert merger.merge(*sides).skill.playbook.instructions == "Top.\nown"
    assert list(merger.files.values()) == [b"---\nname: x\n---\nTop.\nown\n"]


# Seeded properties. An item is a name and a text, and each shape shows a list of them in its way.

SHAPES = {
    "steps": lambda items: skill(steps=[{"name": name, "do": text} for name, text in items]),
    "guardrails": lambda items: skill(guardrails=[f"{n} {n}x {text}" for n, text in items]),
    "lines": lambda items: skill(instructions="\n".join(f"{n} {text}" for n, text in items)),
}
shapes = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


def edited(random, items, mark):
    items = list(items)
    for serial in range(random.randint(0, 3)):
        at = random.randrange(len(items))
        match random.choice(["add", "remove", "reword", "move"]):
            case "add":
                items.insert(at + random.randint(0, 1), (f"{mark}{serial}", f"new-{mark}{serial}"))
            case "remove":
                del items[at]
            case "reword":
                items[at] = items[at][0], f"{mark}{serial}_reworded"
            case "move":
                items.insert(random.randrange(len(items)), items.pop(at))
    return items


def random_sides(seed):
    random = Random(seed)
    base = [(f"i{number}", f"text{number}") for number in range(random.randint(4, 9))]
    return base, edited(random, base, "m"), edited(random, base, "t")


def held(content):
    playbook = content.skill.playbook
    steps = [f"{step.name} {step.do}" for step in playbook.steps]
    return [*steps, *playbook.guardrails, *playbook.instructions.splitlines()]


@shapes
def test_a_side_that_changed_nothing_else_leaves_the_other_as_it_is(shape):
    for seed in SEEDS:
        base, mine, _ = map(shape, random_sides(seed))
        assert merge(base, mine, base) == merge(base, base, mine) == merge(base, mine, mine) == mine


@shapes
def test_edits_to_different_items_all_survive_in_order(shape):
    for seed in SEEDS:
        random, sides = Random(seed), ([], [], [], [])
        for number in range(12):
            old, kept = [(f"i{number}", f"text{number}")], [(f"k{number}", f"kept{number}")]
            new = random.choice([[], [(f"i{number}", "reworded")], [*old, (f"n{number}", "new")]])
            by = random.choice(["mine", "theirs", "both"])
            versions = old, old if by == "theirs" else new, old if by == "mine" else new, new
            for side, version in zip(sides, versions, strict=True):
                side += version + kept
        assert merge(*map(shape, sides[:3])) == shape(sides[3]), seed


@shapes
def test_a_clean_merge_loses_nothing_revives_nothing_and_is_symmetric(shape):
    clean = 0
    for seed in SEEDS:
        base, mine, theirs = sides = list(map(shape, random_sides(seed)))
        found, mirrored = conflicts(*sides), conflicts(base, theirs, mine)
        assert len(found) == len(mirrored), seed
        if not found:
            clean += 1
            old, ours, other = (set(held(side)) for side in sides)
            expected = sorted((ours & other) | (ours | other) - old)
            assert sorted(held(merge(*sides))) == expected, seed
            assert sorted(held(merge(base, theirs, mine))) == expected, seed
    assert len(SEEDS) / 3 < clean < len(SEEDS)


@shapes
def test_taking_a_side_everywhere_keeps_all_that_it_wrote(shape):
    for seed in SEEDS:
        base, mine, theirs = sides = list(map(shape, random_sides(seed)))
        for take, side in (pb.SIDE_MINE, mine), (pb.SIDE_THEIRS, theirs):
            merged = set(held(settled(sides, take=take)))
            assert set(held(side)) - set(held(base)) <= merged <= {*held(mine), *held(theirs)}, seed
