"""Ed25519 signatures in OpenSSH's SSHSIG format (PROTOCOL.sshsig), as `ssh-keygen -Y` makes."""

import base64
import hashlib
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from foreseal import progress
from foreseal.errors import Failed, InvalidInput
from foreseal.trust import keys
from foreseal.trust.ssh_wire import KEY_TYPE, key_blob, key_text, raw_key, strings

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

NAMESPACE = "foreseal"

_MAGIC = b"SSHSIG"
_NAMESPACE_AND_HASH = strings(NAMESPACE.encode(), b"", b"sha512")
_BEGIN, _END = b"-----BEGIN SSH SIGNATURE-----\n", b"\n-----END SSH SIGNATURE-----\n"
_LINE = 70
_SIGNATURE_BYTES = 64
_BATCH = 256
_ED25519_BLOB = re.compile(re.escape(strings(KEY_TYPE.encode())) + rb"\0\0\0\x20.{32}", re.DOTALL)
# A header alone, as in code that handles keys, is not a key.
_PRIVATE_KEYS = (
    rb"PRIVATE KEY(?: BLOCK)?-----(?s:.){1,300}?[A-Za-z0-9+/]{40}",
    rb"AGE-SECRET-KEY-(?:PQ-)?1[A-Z0-9]{58}",
    rb"Private-Lines: [0-9]+\s+[A-Za-z0-9+/]{40}",
)

Signed = tuple[bytes, bytes, str]
"""A message, its signature file and the public key."""


@dataclass(frozen=True)
class Signer:
    public_key: str
    _sign: Callable[[bytes], bytes]

    def sign(self, message: bytes) -> bytes:
        signature = _armored(_preamble(self.public_key), self._sign(_signed_bytes(message)))
        if invalid_signatures([(message, signature, self.public_key)]):
            raise Failed("The key made a signature that does not verify.")
        return signature


def load_signer(path: Path, passphrase: keys.Passphrase) -> Signer:
    """Load a signer from a private key or its `.pub`.

    ssh-agent is tried before a passphrase is asked for.
    """
    from foreseal.trust import agent

    content = keys.read_trust_file(
        path, "key", "name your key with --key; `foreseal keygen FILE` makes a new one"
    )
    blob = _public_part(content, path)
    through_agent = Signer(key_text(blob), partial(agent.sign, blob))
    if keys.SSH_HEADER not in content:
        if agent.holds(blob):
            return through_agent
        if path.suffix == ".pub" and path.with_suffix("").is_file():
            return load_signer(path.with_suffix(""), passphrase)
        raise InvalidInput(
            f"{path} is a public key, and ssh-agent does not hold its private key.",
            hint="add the key with ssh-add, or name the private key",
        )
    try:
        key = keys.load_ssh_key(content, path, None)
    except InvalidInput:
        if agent.holds(blob):
            return through_agent
        key = keys.load_ssh_key(content, path, passphrase)
    return Signer(key_text(blob), cast("Ed25519PrivateKey", key).sign)


def make_key(path: Path, passphrase: str | None) -> str:
    """Write a new private key and its `.pub`, and return the public key."""
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    public_path = path.with_name(f"{path.name}.pub")
    for taken in filter(os.path.lexists, (path, public_path)):
        raise InvalidInput(f"{taken} exists already.", hint="use that key, or choose another name")
    key = Ed25519PrivateKey.generate()
    lock = (
        forms.BestAvailableEncryption(passphrase.encode()) if passphrase else forms.NoEncryption()
    )
    private = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, lock)
    public = key.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with keys.create_private(path) as file:
        file.write(private)
        file.flush()
        os.fsync(file.fileno())
    public_path.write_bytes(public + b"\n")
    return public.decode()


def fingerprint(public_key: str) -> str:
    """Return a key's fingerprint, as `ssh-keygen -l` prints it."""
    digest = hashlib.sha256(key_blob(public_key)).digest()
    return f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}"


def holds_private_key(content: bytes) -> bool:
    return any(re.search(pattern, content) for pattern in _PRIVATE_KEYS)


def invalid_signatures(items: Sequence[Signed]) -> list[int]:
    """Return the indices that fail. A file must be byte for byte what ssh-keygen would write."""
    check = partial(_invalid_in_batch, items, cache(_verifier))
    if len(items) <= _BATCH:
        return check(0)
    from concurrent.futures import ThreadPoolExecutor

    invalid = []
    with (
        ThreadPoolExecutor(os.cpu_count()) as pool,
        progress.task("Checking signatures", len(items)) as advance,
    ):
        for found in pool.map(check, range(0, len(items), _BATCH)):
            invalid += found
            advance(_BATCH)
    return invalid


_Verifier = tuple[bytes, Callable[[bytes, bytes], None]]


def _invalid_in_batch(
    items: Sequence[Signed], verifier: Callable[[str], _Verifier], start: int
) -> list[int]:
    from cryptography.exceptions import InvalidSignature

    invalid = []
    for index, (message, file, public_key) in enumerate(items[start : start + _BATCH], start):
        try:
            preamble, verify = verifier(public_key)
            signature = base64.b64decode(file[len(_BEGIN) : -len(_END)])[-_SIGNATURE_BYTES:]
            if file != _armored(preamble, signature):
                raise InvalidSignature
            verify(signature, _signed_bytes(message))
        except (InvalidSignature, InvalidInput, ValueError):
            invalid.append(index)
    return invalid


def _verifier(public_key: str) -> _Verifier:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    key = Ed25519PublicKey.from_public_bytes(raw_key(key_blob(public_key)))
    return _preamble(public_key), key.verify


def _signed_bytes(message: bytes) -> bytes:
    return _MAGIC + _NAMESPACE_AND_HASH + b"\0\0\0\x40" + hashlib.sha512(message).digest()


def _preamble(public_key: str) -> bytes:
    """Return all of a signature's blob before the 64 bytes that depend on the message."""
    signature = strings(strings(KEY_TYPE.encode(), bytes(_SIGNATURE_BYTES)))
    blob = (
        _MAGIC + (1).to_bytes(4) + strings(key_blob(public_key)) + _NAMESPACE_AND_HASH + signature
    )
    return blob[:-_SIGNATURE_BYTES]


def _armored(preamble: bytes, signature: bytes) -> bytes:
    text = base64.b64encode(preamble + signature)
    return _BEGIN + b"\n".join([text[at : at + _LINE] for at in range(0, len(text), _LINE)]) + _END


def _public_part(content: bytes, path: Path) -> bytes:
    """Return the public key, which a private key's file holds in the clear even when locked."""
    try:
        if keys.SSH_HEADER not in content:
            return key_blob(content.decode("utf-8-sig"))
        body = content.partition(keys.SSH_HEADER)[2].partition(b"-----")[0]
        if found := _ED25519_BLOB.search(base64.b64decode(body)):
            return found[0]
    except (InvalidInput, ValueError):
        pass
    raise InvalidInput(
        f"{path} is not an Ed25519 SSH key.", hint="make one with `ssh-keygen -t ed25519`"
    )
