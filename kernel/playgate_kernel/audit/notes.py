"""Signed notes with Ed25519 keys, as https://c2sp.org/signed-note defines them."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

_ED25519 = b"\x01"
_KEY = re.compile(r"([^\s+]+)\+[0-9a-f]{8}\+([A-Za-z0-9+/]{44})")
_SIGNATURE = re.compile(r"— ([^\s+]+) ([A-Za-z0-9+/]+={0,2})")
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f]")
MAX_SIGNATURES = 100


class PublicKey(NamedTuple):
    """Its text is the format's verifier key: NAME+ID+BASE64."""

    name: str
    raw: bytes

    @classmethod
    def of(cls, name: str, private: Ed25519PrivateKey) -> "PublicKey":
        return cls(name, private.public_key().public_bytes_raw())

    @classmethod
    def parse(cls, text: str) -> "PublicKey":
        found = _KEY.fullmatch(text)
        if found and str(key := cls(found[1], b64decode(found[2])[1:])) == text:
            return key
        raise ValueError("is not an Ed25519 public key of the form NAME+ID+BASE64")

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.raw).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64encode(_ED25519 + self.raw).decode()}"


def sign(text: str, name: str, private: Ed25519PrivateKey) -> str:
    """The text must end in a newline."""
    signature = PublicKey.of(name, private).id + private.sign(text.encode())
    return f"{text}\n— {name} {b64encode(signature).decode()}\n"


def signed_text(note: str, trusted: Iterable[PublicKey]) -> str:
    """The note's text, if a trusted key signed it. Other keys' signatures are ignored."""
    text, blank, signatures = note.rpartition("\n\n")
    lines = signatures.split("\n")
    if not blank or lines.pop() or _CONTROL.search(note) or not 0 < len(lines) <= MAX_SIGNATURES:
        raise ValueError("is not a signed note")
    text += "\n"
    keys, verified = {(key.name, key.id): key for key in trusted}, False
    for name, signature in map(_signature, lines):
        if key := keys.get((name, signature[:4])):
            try:
                Ed25519PublicKey.from_public_bytes(key.raw).verify(signature[4:], text.encode())
            except InvalidSignature:
                raise ValueError("was altered after it was signed") from None
            verified = True
    if not verified:
        raise ValueError("is not signed by any key that you gave")
    return text


def _signature(line: str) -> tuple[str, bytes]:
    found = _SIGNATURE.fullmatch(line)
    if found and len(found[2]) % 4 == 0:
        signature = b64decode(found[2])
        if len(signature) > 4 and b64encode(signature).decode() == found[2]:
            return found[1], signature
    raise ValueError("has a malformed signature line")
