"""Real English to fill playbooks with, since repeated bytes compress away: Python's own manual."""

import random
import re
from pydoc_data.topics import topics

_SENTENCES = sorted(
    {
        sentence
        for topic in topics.values()
        for sentence in re.findall(r"[A-Z][a-z][\w ,'()-]{40,200}\.", " ".join(topic.split()))
    }
)


def prose(size, seed):
    chance, sentences, length = random.Random(seed), [], 0
    while length < size:
        sentences.append(chance.choice(_SENTENCES))
        length += len(sentences[-1]) + 1
    return " ".join(sentences)


def sections(skill, edit, size=4000):
    """A playbook of about that many bytes. Each edit rewrites its last step."""
    steps = [{"name": f"Step {n}", "do": prose(size // 10, f"{skill} {n}")} for n in range(8)]
    steps[-1]["do"] = f"Edit {edit}. " + prose(size // 10, edit)
    guardrails = [prose(40, f"{skill} rail {n}") for n in range(3)]
    return {"goal": prose(40, skill), "steps": steps, "guardrails": guardrails}
