from base64 import b64decode

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playgate.errors import PlaygateError
from playgate_kernel.audit.checkpoints import Checkpoint, load_signer
from playgate_kernel.audit.notes import PublicKey, sign, signed_text

# The worked example of the C2SP signed-note specification.
KEY = PublicKey.parse("example.com/foo+530d903a+AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k")
TEXT = "This is an example message.\n"
NOTE = (
    f"{TEXT}\n— example.com/foo Uw2QOkn8srV1yJGh2VYRlL1Tnagv1YEq6TfXppzi2ONncAlTgK7Ztg1ERYNZXsYj"
    "OBH3mFXmRKuwHjG1Yu72IneyaQM=\n"
)


def test_the_specifications_example_opens_and_no_altered_copy_does():
    assert signed_text(NOTE, [KEY]) == TEXT
    for index, character in enumerate(NOTE):
        for other in ("", chr(ord(character) + 1)):
            with pytest.raises(ValueError):
                signed_text(NOTE[:index] + other + NOTE[index + 1 :], [KEY])


def test_signing_gives_the_bytes_that_gos_note_package_publishes():
    seed = b64decode("AYEKFALVFGyNhPJEMzD1QIDr+Y7hfZx09iUvxdXHKDFz")[1:]
    text = (
        "If you think cryptography is the answer to your problem,\n"
        "then you don't know what your problem is.\n"
    )
    assert sign(text, "PeterNeumann", Ed25519PrivateKey.from_private_bytes(seed)) == (
        f"{text}\n— PeterNeumann x08go/ZJkuBS9UG/SffcvIAQxVBtiFupLLr8pAcElZInNIuGUgYN1FFYC2pZSNXg"
        "KvqfqdngotpRZb6KE6RyyBwJnAM=\n"
    )


def test_a_strangers_signature_is_ignored_and_is_not_enough():
    theirs = sign(TEXT, KEY.name, Ed25519PrivateKey.generate())
    assert signed_text(NOTE + theirs.removeprefix(TEXT + "\n") * 16, [KEY]) == TEXT
    with pytest.raises(ValueError, match="not signed by any key"):
        signed_text(theirs, [KEY])


def test_a_key_with_the_wrong_id_and_a_note_that_is_no_checkpoint_are_refused():
    with pytest.raises(ValueError, match="not an Ed25519 public key"):
        PublicKey.parse(str(KEY).replace("530d", "530e"))
    with pytest.raises(ValueError, match="not a Playgate checkpoint"):
        Checkpoint.open(NOTE, [KEY])


def test_the_default_key_is_made_once_for_its_owner_alone(tmp_path):
    checkpoint = Checkpoint(7, bytes(range(32)))
    note = load_signer(None, tmp_path).sign(checkpoint, 0)
    load_signer(None, tmp_path)

    published = PublicKey.parse((tmp_path / "checkpoint.pub").read_text().strip())
    assert Checkpoint.open(note, [published]) == checkpoint
    assert (tmp_path / "checkpoint.key").stat().st_mode & 0o777 == 0o600


def test_a_chosen_key_that_is_missing_or_damaged_is_not_replaced(tmp_path):
    chosen = tmp_path / "key.pem"
    with pytest.raises(FileNotFoundError):
        load_signer(chosen, tmp_path)
    chosen.write_text("not a key")
    with pytest.raises(PlaygateError, match="openssl genpkey"):
        load_signer(chosen, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["not a key"]
