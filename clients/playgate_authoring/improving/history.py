"""What evolve keeps on disk: every round's text, what was rejected, and where to resume."""

import json
import tempfile
from datetime import datetime
from functools import cached_property
from pathlib import Path

from platformdirs import user_state_path

from playgate import v1 as pb
from playgate.errors import invalid
from playgate.names import digest
from playgate_authoring.formats import documents, syntax
from playgate_authoring.improving import edits, rules
from playgate_authoring.improving.loop import Rejection, Round, prompt_digest
from playgate_authoring.improving.subjects import Subject
from playgate_client.files import replace_files


class History:
    def __init__(self, subject: Subject, root: Path | None) -> None:
        self._subject = subject
        root = root or user_state_path("playgate") / "evolve"
        self._home = root / f"{subject.name[:40]}-{digest(subject.identity.encode())[:8]}"
        self._rejected = self._home / "rejected.jsonl"
        # Named for the original, so that a resumed run never undoes a later edit.
        self._best = self._home / f"best-{prompt_digest(subject.skill)[:16]}.yaml"

    @cached_property
    def folder(self) -> Path:
        """This invocation's own, which starts with the original."""
        self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{datetime.now():%Y%m%d-%H%M%S}-", dir=self._home))
        (folder / "round-0.yaml").write_bytes(self._text(self._subject.skill))
        for path, data in self._subject.files.items():
            (saved := folder / "original" / path).parent.mkdir(parents=True, exist_ok=True)
            saved.write_bytes(data)
        return folder

    def record(self, round_: Round) -> None:
        if round_.candidate:
            text = self._text(round_.candidate)
            (self.folder / f"round-{round_.number}.yaml").write_bytes(text)
            if round_.kept:
                replace_files({self._best: text})

    def keep_winner(self, winner: pb.Skill) -> None:
        (self.folder / "winner.yaml").write_bytes(self._text(winner))

    def can_resume(self) -> bool:
        return self._best.exists()

    def resume(self) -> pb.Skill:
        if not self.can_resume():
            raise invalid(
                "There is no unfinished run of this playbook to resume. Leave out --resume."
            )
        best = edits.with_playbook(self._subject.skill, documents.read_playbook(self._best)[0])
        if why := rules.fault(self._subject.skill, best):
            raise syntax.refusal(self._best, f"cannot be resumed. {why}")
        return best

    def close(self) -> None:
        """After a final verdict. Trying one text until it passes would void the error rate."""
        self._best.unlink(missing_ok=True)

    def remember(self, rejection: Rejection) -> None:
        with self._rejected.open("a") as file:
            file.write(json.dumps(rejection._asdict()) + "\n")

    def rejections(self) -> list[Rejection]:
        lines = self._rejected.read_bytes().splitlines() if self._rejected.exists() else []
        try:
            return [Rejection(**json.loads(line)) for line in lines if line.strip()]
        except (ValueError, TypeError):
            raise syntax.refusal(self._rejected, "is damaged; fix it or delete it") from None

    def _text(self, skill: pb.Skill) -> bytes:
        return documents.write_playbook(skill.playbook, self._subject.version).encode()
