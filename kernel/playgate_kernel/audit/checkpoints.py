"""Signed statements of where the log had got to, and the key that signs them."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playgate.errors import PlaygateError, Reason
from playgate_kernel.audit import notes
from playgate_kernel.domain.messages import timestamp

KEY_NAME = "playgate"
# Its second line is no number, so nothing can take it for the checkpoint of a Merkle tree.
_TEXT = "playgate hash chain v1\nposition {}\nsha256 {}\ntime {}\n"
_PATTERN = re.compile(_TEXT.format("([1-9][0-9]{0,18})", "([0-9a-f]{64})", r"\S+"))


class Checkpoint(NamedTuple):
    position: int
    hash: bytes

    @classmethod
    def open(cls, note: str, trusted: Iterable[notes.PublicKey]) -> "Checkpoint":
        if found := _PATTERN.fullmatch(notes.signed_text(note, trusted)):
            return cls(int(found[1]), bytes.fromhex(found[2]))
        raise ValueError("is signed, but is not a Playgate checkpoint")


class Signer:
    def __init__(self, private: Ed25519PrivateKey) -> None:
        self._private = private
        self.public_key = notes.PublicKey.of(KEY_NAME, private)

    def sign(self, checkpoint: Checkpoint, now: int) -> str:
        time = timestamp(now).ToJsonString()
        text = _TEXT.format(checkpoint.position, checkpoint.hash.hex(), time)
        return notes.sign(text, KEY_NAME, self._private)


def load_signer(chosen: Path | None, data: Path) -> Signer:
    """Only the default key is made when missing: a mistyped path must not start a new identity."""
    path = chosen or data / "checkpoint.key"
    if chosen is None and not path.exists():
        _create_key(path)
    try:
        private = serialization.load_pem_private_key(path.read_bytes(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        private = None
    if not isinstance(private, Ed25519PrivateKey):
        raise PlaygateError(
            Reason.INVALID_ARGUMENT,
            f"{path} is not an unencrypted Ed25519 key in PEM. Restore it, or make a new one "
            "with `openssl genpkey -algorithm ed25519`.",
        )
    signer = Signer(private)
    (data / "checkpoint.pub").write_text(f"{signer.public_key}\n")
    return signer


def _create_key(path: Path) -> None:
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    # Linked in whole and with mode 0600, and never over a key that another process just made.
    with NamedTemporaryFile(dir=path.parent, buffering=0) as file, suppress(FileExistsError):
        file.write(pem)
        os.fsync(file.fileno())
        os.link(file.name, path)
