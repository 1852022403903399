"""Verifying, bundling and auditing much data, beside the tools that only hash or copy it."""

import sys
from pathlib import Path

from benchmarks.harness import FORESEAL, QUICK, report, scratch, time_process
from benchmarks.studies import write_study

SCALE = 100 if QUICK else 1
GB = 10**9 // SCALE
BAGIT = "import bagit, sys; bagit.Bag('trial').validate(processes=int(sys.argv[1]))"


def verified(folder: Path, files: int, size: int):
    write_study(folder, files=files, size=size)
    registering = time_process(FORESEAL, "register", "trial.toml", cwd=folder)
    report(f"register {files:,} file(s) of {size:,} bytes", registering)
    return time_process(FORESEAL, "verify", cwd=folder, repeats=3)


def large(files: int) -> None:
    with scratch() as folder:
        ours = verified(folder, files, 4 * GB // files)
        theirs = time_process("openssl", "dgst", "-sha256", *folder.glob("trial/*/*"), repeats=3)
        report(f"verify {4 * GB / 1e9:g} GB in {files} file(s)", ours, "openssl dgst", theirs)


def small(files: int) -> None:
    with scratch() as folder:
        ours, work = verified(folder, files, 2000), f"verify {files:,} small files"
        make = "import bagit; bagit.make_bag('trial', checksums=['sha256'])"
        time_process(sys.executable, "-c", make, cwd=folder)
        check = ("sha256sum", "--quiet", "-c", "manifest-sha256.txt")
        report(work, ours, "sha256sum -c", time_process(*check, cwd=folder / "trial", repeats=3))
        report(work, ours, "bagit", time_process(sys.executable, "-c", BAGIT, 2, cwd=folder))


def bundled() -> None:
    with scratch() as folder:
        write_study(folder, files=20, size=GB // 10)
        time_process(FORESEAL, "register", "trial.toml", cwd=folder)
        time_process(FORESEAL, "run", "trial", cwd=folder)
        # The bundle is synced to disk, so the copy is too.
        line = "rm -rf copy; cp -r trial copy && sync copy/*/* && openssl dgst -sha256 copy/*/*"
        floor = time_process("sh", "-c", line, cwd=folder, repeats=2)
        for command in ("bundle trial -o trial.zip --with-data", "audit trial.zip"):
            ours = time_process(FORESEAL, *command.split(), cwd=folder, repeats=2)
            report(
                f"{command.split()[0]} {2 * GB / 1e9:g} GB of data", ours, "copy and hash", floor
            )


def main() -> None:
    large(400)
    large(1)
    small(100_000 // SCALE)
    bundled()


if __name__ == "__main__":
    main()
