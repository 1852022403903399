"""A hub's `tasks.json` and `admin.json`, read as rounds and seasons."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path
from statistics import median_low
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from foreseal import limits
from foreseal.errors import Failed, InvalidInput
from foreseal.times import zone_named

SCORED_TYPES = ("quantile", "pmf", "cdf", "sample", "median", "mean")
"""The output types that a study can score, in order of preference."""

_ORIGIN_IDS = ("reference_date", "origin_date", "forecast_date")
_TARGET_DATE_IDS = ("target_end_date", "target_date")
_DAYS_IN = {"day": 1, "week": 7}
_SEASON_GAP = timedelta(days=60)
_MOST_SHIFT = 21
_Config = TypeVar("_Config")

Value = str | int | float | bool


class Choices(Struct, frozen=True):
    required: list[Value | None] | None = None
    optional: list[Value | None] | None = None

    @property
    def values(self) -> list[Value]:
        given = (*(self.required or ()), *(self.optional or ()))
        return list(dict.fromkeys(one for one in given if one is not None and one != "NA"))


class SampleRules(Struct, frozen=True):
    max_samples_per_task: int


class OutputType(Struct, frozen=True):
    output_type_id: Choices | None = None
    output_type_id_params: SampleRules | None = None


class About(Struct, frozen=True):
    target_name: str | None = None
    target_keys: dict[str, Any] | None = None
    target_type: str | None = None
    time_unit: str | None = None


class Task(Struct, frozen=True):
    task_ids: dict[str, Choices]
    output_type: dict[str, OutputType]
    target_metadata: list[About] = []

    def values(self, *names: str) -> list[Value]:
        return [one for name in names for one in self.task_ids.get(name, Choices()).values]

    def about(self, target: str | None) -> About:
        own = (one for one in self.target_metadata if target in (one.target_keys or {}).values())
        return next(own, self.target_metadata[0] if self.target_metadata else About())


class Window(Struct, frozen=True):
    end: int | date
    relative_to: str | None = None


class Block(Struct, frozen=True):
    """One item of `rounds`, which is many rounds if its id is a variable."""

    model_tasks: list[Task]
    round_id: str = ""
    submissions_due: Window | None = None


class _Tasks(Struct, frozen=True):
    rounds: list[Block]


class Admin(Struct, frozen=True):
    timezone: str = "UTC"
    model_output_dir: str = "model-output"


@dataclass(frozen=True)
class Ask:
    """What one model task asks for one target in one round."""

    origin: date
    origin_id: str | None
    """The task id that holds the origin, unless only the round's own id does."""
    target: str | None
    task: Task
    block: int
    leads: tuple[int, ...]
    """The days from the origin to each target; empty for a target with no horizon."""
    due: int | None
    """The days from the origin to the last day on which submissions are taken."""

    @property
    def about(self) -> About:
        return self.task.about(self.target)

    @property
    def locations(self) -> list[str]:
        return [str(one) for one in self.task.values("location")]

    @property
    def other_ids(self) -> dict[str, list[Value]]:
        """The task ids that split a target further, as by age group."""
        usual = {"target", "horizon", "location", self.origin_id, *_ORIGIN_IDS, *_TARGET_DATE_IDS}
        return {name: one.values for name, one in self.task.task_ids.items() if name not in usual}


@dataclass(frozen=True)
class Hub:
    root: Path
    admin: Admin
    asks: list[Ask]

    @property
    def model_output(self) -> Path:
        return self.root / self.admin.model_output_dir


def read_hub(given: Path) -> Hub:
    """Read a hub, given its folder or its `tasks.json`."""
    path = given
    if given.is_dir():
        path = (
            given / "tasks.json" if given.name == "hub-config" else given / "hub-config/tasks.json"
        )
    folder = path.absolute().parent.resolve()
    admin = Admin()
    if (folder / "admin.json").exists():
        admin = _decoded(folder / "admin.json", Admin)
        zone_named(admin.timezone)
    blocks = _decoded(path, _Tasks).rounds
    try:
        asks = [ask for number, block in enumerate(blocks) for ask in _asks(number, block)]
    except (ValueError, OverflowError) as error:
        raise _not_hubverse(path, error) from None
    if not asks:
        raise _not_hubverse(path, "no round has a date")
    return Hub(folder.parent if folder.name == "hub-config" else folder, admin, asks)


def _decoded(path: Path, kind: type[_Config]) -> _Config:
    try:
        limits.require_within(
            f"The size of {path.name}", path.stat().st_size, limits.DOCUMENT_BYTES
        )
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=kind)
    except (FileNotFoundError, NotADirectoryError):
        raise InvalidInput(
            f"{path} does not exist.",
            hint="give --hub the folder that holds hub-config/, or the hub's tasks.json",
        ) from None
    except OSError as error:
        raise Failed(f"{path} cannot be read: {error.strerror}.") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _not_hubverse(path, error) from None


def _not_hubverse(path: Path, cause: object) -> InvalidInput:
    kind = "admin.json" if path.name == "admin.json" else "tasks.json with dated rounds"
    return InvalidInput(
        f"{path.name} is not a hubverse {kind}.",
        [str(cause)],
        hint="give the hub's folder, or its hub-config/tasks.json",
    )


def as_date(value: Value) -> date | None:
    is_date = isinstance(value, str) and re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", value)
    return date.fromisoformat(str(value)) if is_date else None


def _dates(values: Iterable[Value]) -> list[date]:
    return sorted(filter(None, map(as_date, values)))


def _asks(number: int, block: Block) -> Iterator[Ask]:
    for task in block.model_tasks:
        names = (*_ORIGIN_IDS, block.round_id)
        origin_id = next((name for name in names if _dates(task.values(name))), None)
        origins = _dates(task.values(origin_id) if origin_id else [block.round_id])
        targets: list[str | None] = [str(one) for one in task.values("target")]
        for target in targets or [None]:
            leads = _leads(task, target, origins)
            for origin in origins:
                due = _due(block.submissions_due, task, origins, origin)
                yield Ask(origin, origin_id, target, task, number, leads, due)


def _leads(task: Task, target: str | None, origins: Sequence[date]) -> tuple[int, ...]:
    """Count days by the targets' dates if there are any, since a horizon may only number them."""
    ends = {one.toordinal() for one in _dates(task.values(*_TARGET_DATE_IDS))}
    starts = [one.toordinal() for one in origins]
    steps = sorted({int(one) for one in task.values("horizon")})
    if not steps:
        if not (starts and ends and task.about(target).time_unit):
            return ()
        reach = range(min(ends) - starts[0], max(ends) - starts[-1] + 1)
        return tuple(lead for lead in reach if all(at + lead in ends for at in starts))
    # A unit that is not counted in days is refused only if its target is chosen.
    unit = _DAYS_IN.get(task.about(target).time_unit or "week", 1)
    counted = {at + step * unit for at in starts for step in steps}
    shifts = sorted(range(-_MOST_SHIFT, _MOST_SHIFT + 1), key=abs)
    shift = max(shifts, key=lambda days: sum(at + days in ends for at in counted))
    return tuple(step * unit + shift for step in steps)


def _due(window: Window | None, task: Task, origins: Sequence[date], origin: date) -> int | None:
    if window is None:
        return None
    if isinstance(window.end, date):
        # One window over many rounds is the deadline of none.
        return (window.end - origin).days if len(origins) == 1 else None
    anchors = _dates(task.values(window.relative_to or ""))
    return window.end + ((anchors[0] - origins[0]).days if anchors else 0)


def unit_of(ask: Ask) -> int:
    """Return how many days a target's horizon counts."""
    unit = ask.about.time_unit or "week"
    if unit not in _DAYS_IN:
        raise InvalidInput(
            f"The hub's horizons are in {unit!r}, not in days or weeks.",
            hint="start from `foreseal init` without --hub, which has calendars of months",
        )
    return _DAYS_IN[unit]


@dataclass(frozen=True)
class Season:
    """A run of rounds, with what each asks for."""

    rounds: dict[date, list[Ask]]

    def __str__(self) -> str:
        return f"{self.first} to {self.last}"

    @property
    def first(self) -> date:
        return min(self.rounds)

    @property
    def last(self) -> date:
        return max(self.rounds)

    @property
    def asks(self) -> list[Ask]:
        return [ask for own in self.rounds.values() for ask in own]

    @property
    def leads(self) -> list[int]:
        """The leads that every round asks for, less those that end before their origin."""
        each = ({lead for ask in own for lead in ask.leads} for own in self.rounds.values())
        return sorted(lead for lead in set.intersection(*each) if lead >= 0)

    @property
    def locations(self) -> list[str]:
        """The locations that every round asks for, in the hub's order."""
        each = [[code for ask in own for code in ask.locations] for own in self.rounds.values()]
        shared = set.intersection(*map(set, each))
        return [code for code in dict.fromkeys(each[0]) if code in shared]

    def since(self, first: date) -> "Season":
        return replace(self, rounds={at: own for at, own in self.rounds.items() if at >= first})


def seasons_of(asks: Iterable[Ask]) -> list[Season]:
    """Split rounds at each long break, and where a hub that never pauses changes its tasks."""
    rounds: dict[date, list[Ask]] = defaultdict(list)
    days_of: dict[int, list[date]] = defaultdict(list)
    for ask in sorted(asks, key=lambda one: one.origin):
        rounds[ask.origin].append(ask)
        days_of[ask.block].append(ask.origin)
    gaps = [later - earlier for earlier, later in pairwise(rounds)]
    longest = max(_SEASON_GAP, 3 * median_low(gaps)) if gaps[1:] else _SEASON_GAP

    def is_break(earlier: date, later: date) -> bool:
        one, other = (Season({at: rounds[at]}) for at in (earlier, later))
        blocks = [days_of[rounds[at][0].block] for at in (earlier, later)]
        is_changed = (one.leads, set(one.locations)) != (other.leads, set(other.locations))
        are_long = all(days[-1] - days[0] > _SEASON_GAP for days in blocks)
        return later - earlier > longest or (is_changed and are_long)

    starts = {later for earlier, later in pairwise(rounds) if is_break(earlier, later)}
    runs: list[dict[date, list[Ask]]] = []
    for origin, own in rounds.items():
        if origin in starts or not runs:
            runs.append({})
        runs[-1][origin] = own
    return [Season(run) for run in runs]
