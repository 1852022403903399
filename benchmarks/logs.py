"""Commands on long logs, beside `preregister`, bare reads and bare signature checks."""

import json
import sys
from pathlib import Path

from preregister.ledger import Ledger

import foreseal
from benchmarks.harness import FORESEAL, QUICK, report, scratch, time_call, time_process
from benchmarks.studies import grow_log, write_study

BARE_READ = """
import hashlib, json, pathlib, sys
for folder in sys.argv[1:]:
    for path in pathlib.Path("registry", folder).glob("*/*.json"):
        raw = path.read_bytes()
        hashlib.sha256(raw).hexdigest(), json.loads(raw)
"""
BARE_SIGNATURES = """
import sys
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
key = Ed25519PrivateKey.generate()
signature, verify = key.sign(bytes(100)), key.public_key().verify
for _ in range(int(sys.argv[1])):
    verify(signature, bytes(100))
"""
VERIFY = (FORESEAL, "verify", "--registry-only")


def against_preregister(entries: int) -> None:
    with scratch() as folder:
        grow_log(folder, entries)
        # The peer's ledger holds the same entries as its payloads.
        files = sorted(folder.glob("registry/log/*/*.json"))
        payloads = [("link", json.loads(path.read_bytes())) for path in files[1:]]
        Ledger(folder / ".prereg" / "ledger.jsonl").append_many([("init", {}), *payloads])
        peer = Path(FORESEAL).with_name("preregister")
        theirs = time_process(peer, "verify", "--ledger-only", cwd=folder, repeats=3)
        ours = time_process(*VERIFY, cwd=folder, repeats=3)
        report(f"verify a log of {entries:,} entries and its objects", ours, "preregister", theirs)
        ours = time_process(FORESEAL, "verify", "trial", cwd=folder, repeats=3)
        report(f"verify a log of {entries:,} entries and one study", ours, "preregister", theirs)


def signed(entries: int) -> None:
    with scratch() as folder:
        foreseal.make_key(folder / "key")
        grow_log(folder, entries, folder / "key")
        floor = time_process(sys.executable, "-c", BARE_SIGNATURES, entries, repeats=3)
        floor += time_process(FORESEAL, "--help", repeats=3)
        ours = time_process(*VERIFY, cwd=folder, repeats=3)
        report(f"verify {entries:,} signed entries", ours, "bare Ed25519 plus start-up", floor)


def every_command(entries: int) -> None:
    with scratch() as folder:
        grow_log(folder, entries)
        write_study(folder, "next")
        # A first run tells the state folder of the copied openings, as real ones would have.
        time_process(FORESEAL, "register", write_study(folder, "first"), cwd=folder)
        time_process(FORESEAL, "run", "first", cwd=folder)
        log, with_objects = (
            time_process(sys.executable, "-c", BARE_READ, *folders, cwd=folder, repeats=3)
            for folders in (["log"], ["log", "objects"])
        )
        for command in (
            "status",
            "show trial",
            "verify trial",
            "verify --registry-only",
            "log",
            "note trial text",
            "check next.toml",
            "register next.toml",
            "run next",
            "report trial",
            "bundle trial -o trial.zip",
            "audit trial.zip",
        ):
            repeats = 1 if command.startswith(("register", "run")) else 3
            ours = time_process(FORESEAL, *command.split(), cwd=folder, repeats=repeats)
            reads_objects = command in ("log", "verify --registry-only")
            peer = "bare read of log and objects" if reads_objects else "bare read of the log"
            report(
                f"{entries:,} entries: {command}",
                ours,
                peer,
                with_objects if reads_objects else log,
            )
        status = time_call(foreseal.Project(folder / "registry").status)
        report(f"{entries:,} entries: Project.status()", status, "bare read of the log", log)


def main() -> None:
    against_preregister(1_000 if QUICK else 10_000)
    signed(1_000 if QUICK else 10_000)
    every_command(2_000 if QUICK else 100_000)


if __name__ == "__main__":
    main()
