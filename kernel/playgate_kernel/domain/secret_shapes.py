"""Text that has the shape of a private key or of a well-known service's live token."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import regex

from playgate import v1 as pb
from playgate.names import digest

FINGERPRINT = regex.compile("[0-9a-f]{12}")


class _Shape(NamedTuple):
    name: str
    prefixes: tuple[str, ...]
    body: str  # It must fail within a bounded distance, so that a scan takes linear time.


_KEY_LINES = r"(?:(?!-----).){0,200}?[A-Za-z0-9+/]{48}[A-Za-z0-9+/=\s\\]*+"
# Where names in code have the same prefix, only a random mix of letter case counts.
_MIXED = r"(?=[\w-]{0,42}[A-Z])(?=[\w-]{0,42}[a-z])"
_SHAPES = [
    _Shape(
        "a private key",
        ("PRIVATE KEY-----", "PRIVATE KEY BLOCK-----", "Private-Lines: "),
        _KEY_LINES,
    ),
    _Shape("an age key", ("AGE-SECRET-KEY-1",), "[0-9A-Z]{58}"),
    _Shape("a Playgate token", ("pg_",), _MIXED + r"[\w-]{43}(?![\w-])"),
    _Shape("an Anthropic key", ("sk-ant-",), r"[a-z]{3,8}\d\d-[\w-]{32,}+"),
    _Shape("an OpenAI key", ("sk-proj-", "sk-svcacct-", "sk-admin-"), _MIXED + r"[\w-]{40,}+"),
    _Shape("an OpenAI key", ("sk-",), _MIXED + "[A-Za-z0-9]{48}"),
    _Shape("an AWS access key", ("AKIA", "ASIA"), "[A-Z0-9]{16}"),
    _Shape("a GitHub token", ("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), "[A-Za-z0-9]{36,}+"),
    _Shape("a GitHub token", ("github_pat_",), r"\w{60,}+"),
    _Shape("a GitLab token", ("glpat-",), r"[\w-]{20,}+"),
    _Shape("a Google key", ("AIza",), r"[\w-]{35}(?![\w-])"),
    _Shape("a Google client secret", ("GOCSPX-",), r"[\w-]{28}"),
    _Shape("a Slack token", ("xoxb-", "xoxp-", "xoxa-", "xoxr-", "xapp-"), r"\d[A-Za-z0-9-]{30,}+"),
    _Shape("a Slack webhook", ("hooks.slack.com/services/",), r"T\w{8,12}/B\w{8,12}/\w{24}"),
    _Shape("a Stripe key", ("sk_live_", "rk_live_"), "[A-Za-z0-9]{24,}+"),
    _Shape("a SendGrid key", ("SG.",), r"[\w-]{22}\.[\w-]{43}"),
    _Shape("a Hugging Face token", ("hf_",), _MIXED + "[A-Za-z0-9]{34}"),
    _Shape("an npm token", ("npm_",), _MIXED + "[A-Za-z0-9]{36}"),
    _Shape("a PyPI token", ("pypi-AgEI",), r"[\w-]{50,}+"),
]
# A token stands alone, or follows an escape such as \n or %20.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]|%[0-9A-F]{2}))"
_BY_PREFIX = {prefix: shape for shape in _SHAPES for prefix in shape.prefixes}
_PLACEHOLDER = regex.compile(r"(?i)example|placeholder|redacted|\byour[-_]|[-_]here$|x{8}")
# The fingerprints of the examples in GitHub's and Google's documentation, which look like any key.
_DOCUMENTED = ("7e498f91828a", "8c029ad8efa1", "b7c9c3b56f40")
_LAYOUT = regex.compile(r"\\[nr]|\s")


def _any_prefix() -> re.Pattern[bytes]:
    """It stops only at a character of each prefix that is rare in prose, and looks round."""
    stops, rests = "", []
    for prefix in _BY_PREFIX:
        end = next((prefix.index(mark) for mark in "_-/" if mark in prefix), 0) + 1
        stops += prefix[end - 1]
        rests.append(f"(?<={re.escape(prefix[:end])}){re.escape(prefix[end:])}")
    return re.compile(f"[{re.escape(''.join(set(stops)))}](?:{'|'.join(rests)})".encode())


_ANY_PREFIX = _any_prefix()


@lru_cache(maxsize=1)  # The gateway asks of a proposal, and then its handler does.
def may_hold_secrets(encoded: bytes) -> bool:
    """A quick look at UTF-8 or a serialised message, which clears nearly all of them."""
    return bool(_ANY_PREFIX.search(encoded))


def suspects_in(text: str) -> Iterator[pb.SuspectedSecret]:
    """Each once, where it first stands. Placeholders and documentation's examples are left out."""
    seen = set(_DOCUMENTED)
    for prefix, shape in _BY_PREFIX.items():
        line, counted = 1, 0
        # Concurrent, so that a thread which scans a large file lets the others run.
        for match in _pattern(prefix).finditer(text, concurrent=True) if prefix in text else ():
            body = _LAYOUT.sub("", match[1])
            fingerprint = digest(body.encode())[:12]
            if fingerprint not in seen and not _is_placeholder(body):
                seen.add(fingerprint)
                line, counted = line + text.count("\n", counted, match.start()), match.start()
                yield pb.SuspectedSecret(shape=shape.name, line=line, fingerprint=fingerprint)


@cache  # Compiling them all would slow every start.
def _pattern(prefix: str) -> regex.Pattern[str]:
    token = f"{regex.escape(prefix)}({_BY_PREFIX[prefix].body})"
    return regex.compile(f"{_START}{token}(?![A-Za-z0-9])", regex.ASCII | regex.DOTALL)


def _is_placeholder(body: str) -> bool:
    return len(set(body)) < 6 or bool(_PLACEHOLDER.search(body))
