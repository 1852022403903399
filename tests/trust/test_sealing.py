import base64
import errno
import hashlib
import random
from contextlib import contextmanager

import pytest
from support.authority import ssh_key, tool

from foreseal import progress
from foreseal.errors import InvalidInput, Mismatch
from foreseal.trust.sealing import can_unseal, load_identity, seal_file, unseal


def age_key(path):
    tool("age-keygen", "-o", path)
    return tool("age-keygen", "-y", path).decode()


@pytest.fixture
def plain(tmp_path):
    (tmp_path / "plain").write_bytes(random.Random(1).randbytes(200_000))
    return tmp_path / "plain"


@pytest.mark.parametrize("make_key", [age_key, ssh_key])
@pytest.mark.parametrize("size", [0, 10, 200_000])
def test_age_reads_the_file_and_the_commitment(tmp_path, plain, make_key, size):
    plain.write_bytes(content := plain.read_bytes()[:size])
    key, sealed = tmp_path / "key", tmp_path / "sealed"
    commitment = seal_file(plain, sealed, [age_key(tmp_path / "second"), make_key(key)])
    assert tool("age", "-d", "-i", key, sealed) == content
    digest, salt_message = commitment.split(":")
    salt = tool("age", "-d", "-i", key, input=base64.b64decode(salt_message))
    assert digest == hashlib.sha256(salt + content).hexdigest()

    make_key(tmp_path / "other")
    assert not can_unseal(sealed, load_identity(tmp_path / "other"))
    assert can_unseal(sealed, load_identity(key))
    unseal(sealed, tmp_path / "out", load_identity(key), commitment)
    assert (tmp_path / "out").read_bytes() == content


def test_an_ssh_key_with_a_passphrase_unseals(tmp_path, plain):
    seal_file(plain, tmp_path / "sealed", [ssh_key(tmp_path / "key", "right")])
    assert can_unseal(tmp_path / "sealed", load_identity(tmp_path / "key", lambda: "right"))


def test_a_failure_leaves_no_plaintext(tmp_path, plain):
    key, sealed, out = tmp_path / "key", tmp_path / "sealed", tmp_path / "out"
    recipient = age_key(key).strip()
    commitment = seal_file(plain, sealed, [recipient])
    good, swapped = sealed.read_bytes(), tool("age", "-r", recipient, input=b"other")
    for content, claim in [(good[:-1], commitment), (swapped, commitment), (good, "0:!")]:
        sealed.write_bytes(content)
        with pytest.raises(Mismatch):
            unseal(sealed, out, load_identity(key), claim)
        assert not out.exists()


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
def test_an_interruption_is_not_mistaken_for_damage(tmp_path, plain, error):
    recipients, sealed, out = [age_key(tmp_path / "key")], tmp_path / "sealed", tmp_path / "out"
    commitment = seal_file(plain, sealed, recipients)

    @contextmanager
    def failing(description, total):
        def advance(amount):
            raise error

        yield advance

    before = progress.display.set(failing)
    try:
        with pytest.raises(type(error)):
            unseal(sealed, out, load_identity(tmp_path / "key"), commitment)
        with pytest.raises(type(error)):
            seal_file(plain, out, recipients)
    finally:
        progress.display.reset(before)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["key", "plain", "sealed"]


def test_keys_in_the_wrong_place_are_refused_unshown(tmp_path, plain):
    (tmp_path / "public").write_text(age_key(tmp_path / "key"))
    ssh_key(tmp_path / "ecdsa", kind="ecdsa")
    secret = (tmp_path / "key").read_text().split()[-1]
    with pytest.raises(InvalidInput) as refusal:
        seal_file(plain, tmp_path / "sealed", [secret])
    assert secret not in str(refusal.value)
    for name in ("public", "plain", "ecdsa"):
        with pytest.raises(InvalidInput, match="neither"):
            load_identity(tmp_path / name)
