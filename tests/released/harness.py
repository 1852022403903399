"""Unpacking a release's projects, and comparing today's answers with that release's."""

import csv
import json
import math
import tarfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from support.cli import foreseal

HERE = Path(__file__).resolve().parent

# A later release may reword these, so only whether there is one is a fact.
SENTENCES = {"reason", "reasons", "sentence", "what", "next", "problems"}
SENTENCES |= {"remedy", "resembles", "shown"}
# These keys must stay, but hold remarks, plots' points or one machine's measurements.
FREE = {"summary", "hint", "notes", "not_proved", "unreplayed"}
FREE |= {"loss_over_time", "curves", "timeline"}
# `status` gives the counts that this very version last made, if any.
FREE |= {"counts"}
# A schedule's own memory may be kept anywhere. The onward runs show that it still works.
BOOKKEEPING = {"first_releases", "published_before_logging"}
# These differ between any two runs of one study.
OF_ONE_RUN = {"digest", "recorded_at", "receipt", "registered_result"}


@dataclass(frozen=True)
class Release:
    folder: Path

    @property
    def described(self):
        return _loaded(self.folder / "release.json")

    @property
    def projects(self):
        return sorted(path.stem for path in self.folder.glob("answers/*.json"))

    def answers(self, project):
        return _loaded(self.folder / "answers" / f"{project}.json")

    def unpack(self, project, root):
        """The project as its author left it, on another machine and at another path."""
        for name in (project, "keys", "state"):
            with tarfile.open(self.folder / f"{name}.tar.xz") as archive:
                archive.extraction_filter = getattr(tarfile, "data_filter", None)
                archive.extractall(root)
        return Desk(root / project, root / "state")


@dataclass(frozen=True)
class Desk:
    """A folder to work in, and the state folder of the person at it."""

    folder: Path
    state: Path

    def __call__(self, *words, expect=0):
        env = {"FORESEAL_STATE": self.state}
        return foreseal(*words, "--json", cwd=self.folder, env=env, expect=expect)

    @property
    def stranger(self):
        return Desk(self.folder, self.state.with_name("stranger"))

    def audit(self, bundle, *options, expect=0):
        return self.stranger("audit", bundle, *options, expect=expect).json

    def entries(self):
        return self("log").json["entries"]


RELEASES = [Release(path.parent) for path in sorted(HERE.glob("format_*/release.json"))]


@cache
def _loaded(path):
    return json.loads(path.read_bytes())


def statuses(answer):
    return {check["name"]: check["status"] for check in answer["checks"]}


def without(answer, keys):
    return {key: value for key, value in answer.items() if key not in keys}


def lost_facts(then, now, path="answer"):
    """Where today's answer lacks or changes a fact of the old one. New keys are welcome."""
    if isinstance(then, dict) and isinstance(now, dict):
        return [line for key in then for line in _lost_at(key, then[key], now, f"{path}.{key}")]
    if isinstance(then, list) and isinstance(now, list):
        if len(then) != len(now):
            return [f"{path} had {len(then)} items, and has {len(now)}"]
        pairs = enumerate(zip(then, now, strict=True))
        return [line for n, pair in pairs for line in lost_facts(*pair, f"{path}[{n}]")]
    if type(then) in (int, float) and type(now) in (int, float):
        same = math.isclose(then, now, rel_tol=1e-9, abs_tol=1e-12)
    else:
        same = then == now
    return [] if same else [f"{path} was {then!r:.80}, and is {now!r:.80}"]


def _lost_at(key, then, parent, path):
    if key in BOOKKEEPING:
        return []
    if key not in parent:
        return [f"{path} is gone"]
    now = parent[key]
    if key in FREE:
        return []
    # An attempt's `reasons` are counts by code, which are facts.
    if key in SENTENCES and not isinstance(then, dict):
        return lost_facts(bool(then), bool(now), f"bool({path})")
    if key == "verdicts":
        return [] if then == now else [f"{path} was {then}, and is {now}"]
    if key == "checks":
        # Checks may be added, and only the release that wrote a page can derive it again.
        old, new = ({check["name"]: check for check in side} for side in (then, now))
        if new.get("Derived files", {}).get("status") == "not checked":
            old.pop("Derived files", None)
        return lost_facts(old, new, path)
    return lost_facts(then, now, path)


def table(path):
    """An exported table's rows, with its numbers as numbers."""

    def typed(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    with path.open(newline="", encoding="utf-8") as file:
        return [{name: typed(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
