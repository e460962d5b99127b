"""Writes docs/api.md from the .proto files and the table of errors. Run it after changing one."""

import re
from collections.abc import Iterator
from pathlib import Path

from playgate.errors import Reason

PAGE = Path(__file__).with_name("api.md")
PROTOS = Path(__file__).parent.parent / "proto/playgate/v1"
INTRODUCTION = """\
# The API

<!-- Written by docs/generate_api.py. Edit that script, the protos or the errors, and run it. -->

This page lists every call and error of the API. You can make each call over gRPC,
[over HTTP](http.md), or with [the Python SDK](sdk.md). The server supports gRPC reflection and the
standard health service, so this works without any proto files:

<!-- not run: grpcurl is not a dependency -->
```sh
grpcurl -plaintext -H "authorization: Bearer $PLAYGATE_TOKEN" -d '{"skill": "ticket-support"}' \\
  127.0.0.1:50551 playgate.v1.ServingService/Resolve
```

The package is `playgate.v1`. Its [proto files](../proto/playgate/v1) describe every field. They
import only Google's well-known types.

## Conventions

- **Authentication.** Send `authorization: Bearer TOKEN` with each call. Health, reflection and the
  [sign-on](sign-on.md) calls that get you a token need none.
- **Commands.** A command is a call that changes something. It takes a `request_id`, and returns a
  `Receipt` with its position in the event log.
- **Retries.** Send a command again with the same id, and you get the first receipt back. This works
  on any replica and after a restart. Each account has its own ids. A command that was refused is
  decided again. A new token's secret is never stored, so only the first response has it.
- **Freshness.** Queries are up to date. `Resolve` answers from the replica's memory, which learns
  of other replicas' writes in about 50 ms. To see a write at once, pass its position as
  `min_position`.
- **Lists.** The newest item comes first, except that the directory's lists are sorted by name. Send
  back `next_page_token` to get the next page.
- **Errors.** An error has a gRPC status code, and [a reason](#errors) in the trailer
  `playgate-reason`. The trailer `grpc-status-details-bin` holds a `google.rpc.Status`. Its
  `ErrorInfo` has the same reason. Its `BadRequest` lists as many invalid fields as fit in gRPC's
  metadata.
- **Names.** A name has 1 to 128 characters: letters or digits of any script, `-`, `_` and `.`. It
  starts with a letter or digit.
- **Requests.** Text can be any Unicode except U+0000. Unknown fields are refused.
  [Limits](limits.md) gives the maximum sizes.
- **Responses.** Let your client accept 16 MiB. A card's comments and results are truncated to fit.
"""


def page() -> str:
    return "\n".join([INTRODUCTION, "## Services", *_services(), *_errors()]) + "\n"


def _services() -> Iterator[str]:
    comment = r"((?: *//.*\n)+)"
    for proto in sorted(PROTOS.glob("*.proto")):
        for about, service, body in re.findall(
            comment + r"service (\w+) \{\n([^}]*)", proto.read_text()
        ):
            yield f"\n### [{service}](../proto/playgate/v1/{proto.name})\n\n{_prose(about)}\n"
            yield "| RPC | Does |\n|---|---|"
            for does, rpc, signature in re.findall(comment + r" *rpc (\w+)(.*)", body):
                yield f"| `{rpc}`{' (stream)' * ('stream ' in signature)} | {_prose(does)} |"


def _errors() -> Iterator[str]:
    yield "\n## Errors\n\n| Reason | Status | Meaning |\n|---|---|---|"
    for reason in Reason:
        yield f"| `{reason.name}` | `{reason.code}` | {reason.meaning} |"


def _prose(comment: str) -> str:
    return " ".join(line.strip().removeprefix("// ") for line in comment.splitlines())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
