"""Decrypting a sealed holdout: checking the key before an opening, and using it afterwards."""

import posixpath
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from foreseal.errors import Refused
from foreseal.gate.session import Session
from foreseal.registered.files import SEAL_SUFFIX
from foreseal.study.aliases import alias, revealed
from foreseal.study.artifacts import SealedFile, Vintage
from foreseal.study.names import portable_name
from foreseal.study.opened import Data

if TYPE_CHECKING:
    from foreseal.trust.sealing import Identity


def require_key(session: Session, staged: Data) -> "Identity":
    if session.unsealer is None:
        raise Refused(
            "The outcomes are sealed.", hint="the custodian runs this with --identity KEY"
        )
    if not key_fits(session.unsealer, staged):
        raise Refused(f"{session.identity} is not a key that these outcomes were sealed to.")
    return session.unsealer


def key_fits(identity: "Identity", staged: Data) -> bool:
    from foreseal.trust.sealing import can_unseal

    sealed = [path for name, path in staged.outcomes.items() if not name.endswith(SEAL_SUFFIX)]
    return all(can_unseal(path, identity) for path in sealed)


def decrypt(vintage: Vintage, staged: Data, identity: "Identity") -> Data:
    """Write the plain outcomes beside their staged ciphertext."""
    if vintage.seal is None:
        return staged
    from foreseal.trust.sealing import unseal

    by_digest = {digest: staged.outcomes[name] for name, digest in vintage.outcomes.items()}
    files, numbers = vintage.seal.files, count(len(by_digest))

    def plain(name: str, file: SealedFile) -> Path:
        sealed = by_digest[file.sha256]
        target = staged_path(sealed.parent, next(numbers), name)
        unseal(sealed, target, identity, file.commitment)
        return target

    named = revealed(files, lambda path: plain("listing", files[alias(path)]).read_bytes())
    return replace(staged, outcomes={name: plain(name, named[name]) for name in sorted(named)})


def staged_path(folder: Path, number: int, name: str) -> Path:
    return folder / f"{number}-{posixpath.basename(portable_name(name))}"
