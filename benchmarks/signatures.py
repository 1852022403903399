"""Checking a log's signatures, beside the bare Ed25519 checks."""

import os

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.harness import QUICK, report, scratch, time_call
from foreseal.trust.signing import invalid_signatures, load_signer, make_key


def main() -> None:
    messages = [os.urandom(600) for _ in range(1_000 if QUICK else 10_000)]
    with scratch() as folder:
        public_key = make_key(folder / "key", None)
        signer = load_signer(folder / "key", None)
    items = [(message, signer.sign(message), public_key) for message in messages]
    key = Ed25519PrivateKey.generate()
    verify, bare = key.public_key().verify, [(key.sign(message), message) for message in messages]
    report(
        f"check {len(items):,} signatures",
        time_call(lambda: invalid_signatures(items)),
        "bare Ed25519",
        time_call(lambda: [verify(*pair) for pair in bare]),
    )


if __name__ == "__main__":
    main()
