"""Private key files, which signing and sealing both read."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from foreseal import limits
from foreseal.errors import InvalidInput

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.serialization import SSHPrivateKeyTypes

Passphrase = Callable[[], str] | None

SSH_HEADER = b"-----BEGIN OPENSSH PRIVATE KEY-----"


def read_trust_file(path: Path, what: str, hint: str = "") -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limits.DOCUMENT_BYTES + 1)
    except OSError as error:
        message = f"The {what} {path} cannot be read: {error.strerror}."
        raise InvalidInput(message, hint=hint) from None
    if len(content) > limits.DOCUMENT_BYTES:
        raise InvalidInput(f"{path} is too large to be a {what}.")
    return content


def create_private(path: Path) -> BinaryIO:
    """Create a file that only its owner can read."""
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))


def ask_passphrase(path: Path, passphrase: Passphrase) -> str:
    if passphrase is None:
        raise InvalidInput(
            f"The key {path} has a passphrase, and there is no way to ask for it.",
            hint="run this in a terminal; a signing key can also be added to ssh-agent",
        )
    return passphrase()


def load_ssh_key(content: bytes, path: Path, passphrase: Passphrase) -> "SSHPrivateKeyTypes":
    """Load a private key in OpenSSH's format, or in PEM, which older tools write."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization as forms

    load = forms.load_ssh_private_key if SSH_HEADER in content else forms.load_pem_private_key
    try:
        return cast("SSHPrivateKeyTypes", load(content, None))
    except (ValueError, UnsupportedAlgorithm, TypeError) as error:
        if "password" not in str(error).lower():
            raise InvalidInput(
                f"{path} is not a usable OpenSSH private key.",
                hint="if ssh-keygen reads it, rewrite it with `ssh-keygen -p -Z aes256-ctr -f KEY`",
            ) from None
    secret = ask_passphrase(path, passphrase).encode()
    try:
        return cast("SSHPrivateKeyTypes", load(content, secret))
    except (ValueError, UnsupportedAlgorithm, TypeError):
        raise InvalidInput(f"The passphrase does not unlock {path}.") from None
