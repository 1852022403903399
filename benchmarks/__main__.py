"""Every timing, as one table: `python -m benchmarks [--quick]`."""

import subprocess
import sys

TIMINGS = (
    "verbs",
    "hashing",
    "logs",
    "tables",
    "memory",
    "forecast",
    "panel",
    "events",
    "items",
    "hub",
    "weekly",
    "results",
    "features",
)

print(
    "| Work | foreseal | Peak memory | Beside | Its time / ours |\n|---|---|---|---|---|",
    flush=True,
)
for name in TIMINGS:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]], check=True)
