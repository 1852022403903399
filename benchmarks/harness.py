"""Timing a whole process or a call, and printing one table row for each comparison."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

FORESEAL = str(Path(sys.executable).with_name("foreseal"))
QUICK = "--quick" in sys.argv

# A forked child inherits its parent's peak memory, so a small launcher does the measuring.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_maxrss, used.ru_utime + used.ru_stime)
sys.exit(status)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float | None = None
    cpu_seconds: float | None = None

    def __add__(self, other: "Timing") -> "Timing":
        return Timing(self.seconds + other.seconds, max(self.peak_mb or 0, other.peak_mb or 0))


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, with a state folder of its own so that no holdout is remembered."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FORESEAL_STATE"] = str(Path(folder, "state"))
        os.environ.pop("FORESEAL_REGISTRY", None)
        # Without its bytecode cache, each process would compile every module again.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        Path(folder, "work").mkdir()
        yield Path(folder, "work")


def time_process(*command: object, cwd: Path | None = None, repeats: int = 1) -> Timing:
    """The fastest of `repeats` runs, with its peak resident memory."""
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    runs = [subprocess.check_output(launch, cwd=cwd).split() for _ in range(repeats)]
    seconds, peak, cpu = min(tuple(map(float, run)) for run in runs)
    return Timing(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), cpu)


def time_call(call: Callable[[], object]) -> Timing:
    start, used = time.perf_counter(), time.process_time()
    call()
    return Timing(time.perf_counter() - start, cpu_seconds=time.process_time() - used)


def median(timings: Sequence[Timing]) -> Timing:
    return sorted(timings, key=lambda one: one.seconds)[len(timings) // 2]


def report(work: str, ours: Timing, peer: str = "", theirs: Timing | None = None) -> None:
    memory = f"{ours.peak_mb:,.0f} MB" if ours.peak_mb else ""
    beside = f"{peer}: {theirs.seconds:.3f} s" if theirs else ""
    ratio = f"{theirs.seconds / ours.seconds:.2f}x" if theirs else ""
    print(f"| {work} | {ours.seconds:.3f} s | {memory} | {beside} | {ratio} |", flush=True)


def table_of_shares(title: str, sizes: Sequence[int]) -> Callable[[str, Iterable[float]], None]:
    """Print a table's head, and return the function that prints a row of it."""
    print(f"| {title} |", " | ".join(map(str, sizes)), "|")
    print("|---|" + "---:|" * len(sizes))

    def row(name: str, shares: Iterable[float]) -> None:
        print(f"| {name} |", " | ".join(f"{share:.1%}" for share in shares), "|", flush=True)

    return row
