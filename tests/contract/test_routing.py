import re
from pathlib import Path

from playgate.routing import bucket, on_canary


def test_the_published_vectors_are_right():
    page = (Path(__file__).parents[2] / "docs/canaries.md").read_text(encoding="utf-8")
    vectors = re.findall(r"^\| `(\w{32})` \| `(.+)` \| (\d+) \|$", page, re.MULTILINE)
    assert len(vectors) == 5
    for change, task, expected in vectors:
        assert bucket(change, task) == int(expected)


def test_a_task_without_an_id_stays_on_the_live_revision():
    assert not any(on_canary(str(change), "", 50) for change in range(100))
