"""The declared facts of a result, and how a replay's differ from those recorded.

docs/reference/format.md lists the same facts. Nothing else is compared, so wording, plots and
keys that a later release adds can change without failing an honest result.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

from msgspec import UNSET, Struct

from foreseal.records import plain
from foreseal.store.canonical import field_name
from foreseal.study.findings import Cause, Findings, ScoreRow
from foreseal.study.score_table import Block, ScoreTable

TOLERANCE = 1e-9

Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Table:
    """The declared columns of a table: those that say which row it is, and its facts."""

    keys: tuple[str, ...]
    facts: tuple[str, ...]
    since: Mapping[str, int] = field(default_factory=dict)
    """The first format that has a fact, where that is not format 1."""


def _table(keys: str, facts: str, **since: int) -> Table:
    return Table(tuple(keys.split()), tuple(facts.split()), since)


TABLES = {
    "attempts": _table(
        "model horizon stratum",
        "scored failed abstained missing ineligible planned masked no_direction causes",
    ),
    "scores": _table(
        "model metric horizon series stratum cutoff",
        "value n ci nominal gap undefined rank baseline_n prequential_cutoff_count cause",
    ),
    "tests": _table(
        "id candidate comparator metric horizon stratum",
        "status estimate se pairs blocks p p_holm p_adjusted ci comparator_mean undefined cause "
        "claim margin outcome same_as",
        claim=2,
        outcome=2,
    ),
    "rules": _table(
        "candidate comparator rule metric horizon stage test",
        "threshold observed held otherwise cause gain bound claim margin relative gated",
    ),
    "cutoffs": _table("cutoff", "status cause origins ranks apart withheld"),
    "published_before_logging": _table("series first last", "by"),
}
VERDICTS = ("verdicts", "holdout_verdicts")
VALUES = ("interim", "demoted", "first_releases", "cutpoints", "carried", "withheld")
NESTED = ("shadow", "rescored")

# Format 1 kept these numbers only in a sentence, to four digits.
_ROUNDED = {(1, "falsification", "figures"): 5e-4}


@dataclass(frozen=True)
class Discrepancy:
    """A fact that a replay did not reproduce.

    The first text in `path` is the table, and the last is the column. A row that only one side
    has is None on the other, and its path has no column.
    """

    path: Path
    recorded: Any
    recomputed: Any
    private: bool = False
    """It is in the tables that count as data."""

    def __str__(self) -> str:
        values = f"recorded {_spelt(self.recorded)}, recomputed {_spelt(self.recomputed)}"
        return f"{'private ' if self.private else ''}{field_name(self.path)}: {values}"


def discrepancies(recorded: Findings, again: Findings, *, figures: bool) -> Iterator[Discrepancy]:
    """Compare the declared facts and, with `figures`, the points that plots are drawn from."""
    format = recorded.format
    for name in VERDICTS:
        before, now = getattr(recorded, name) or {}, getattr(again, name) or {}
        for model in before | now:
            if before.get(model) != now.get(model):
                yield Discrepancy((name, model, "verdict"), before.get(model), now.get(model))
    for name, table in TABLES.items():
        before, now = getattr(recorded, name), getattr(again, name)
        if isinstance(before, ScoreTable) and isinstance(now, ScoreTable):
            yield from _in_blocks(before, now, format)
        else:
            yield from _in_table(name, table, list(before), list(now), format)
    for name in VALUES:
        yield from _in_value((name,), getattr(recorded, name), getattr(again, name), format)
    for name in recorded.details.__struct_fields__:
        before = getattr(recorded.details, name)
        if before is not UNSET and (figures or name not in recorded.details.plotted):
            yield from _in_value((name,), before, getattr(again.details, name), format)
    for name in NESTED:
        before, now = getattr(recorded, name), getattr(again, name)
        if before and now:
            for found in discrepancies(before, now, figures=figures):
                yield replace(found, path=(found.path[0], name, *found.path[1:]))
        elif before or now:
            yield Discrepancy((name,), before and before.verdicts, now and now.verdicts)


def _in_blocks(recorded: ScoreTable, again: ScoreTable, format: int) -> Iterator[Discrepancy]:
    """Compare large tables a block at a time, and make rows only of those that differ."""
    table, start = TABLES["scores"], 0
    key_of = attrgetter(*table.keys)
    unmatched = {key_of(block.head): block for block in again.blocks}
    for block in recorded.blocks:
        twin = unmatched.pop(key_of(block.head), None)
        rows: tuple[list[ScoreRow], list[ScoreRow]]
        if twin and _same_parts(block, twin):
            rows = [block.head], [twin.head]
        else:
            rows = [*block.rows()], [*twin.rows()] if twin else []
        for found in _in_table("scores", table, *rows, format):
            yield replace(found, path=("scores", start + int(found.path[1]), *found.path[2:]))
        start += 1 + block.width
    for block in unmatched.values():
        yield Discrepancy(("scores", start), None, block.head)


def _same_parts(one: Block, other: Block) -> bool:
    import numpy as np

    if one.cells is None or other.cells is None or one.width != other.width:
        return one.width == other.width == 0
    ours, theirs = one.cells(), other.cells()
    compared = [(ours.values, theirs.values)]
    if isinstance(ours.intervals, np.ndarray) or not ours.intervals.is_like(theirs.intervals):
        compared.append((ours.ends(), theirs.ends()))
    return (
        ours.places == theirs.places
        and np.array_equal(ours.sizes, theirs.sizes)
        and all(
            a.shape == b.shape and np.allclose(a, b, TOLERANCE / 2, TOLERANCE / 2, equal_nan=True)
            for a, b in compared
        )
    )


def _in_table(
    name: str, table: Table, recorded: Sequence[Struct], again: Sequence[Struct], format: int
) -> Iterator[Discrepancy]:
    """Match rows by their keys, so that their order is no fact."""
    key_of, whole = attrgetter(*table.keys), attrgetter(*table.keys, *table.facts)
    if len(recorded) == len(again) and all(
        whole(before) == whole(now) for before, now in zip(recorded, again, strict=True)
    ):
        return
    unmatched: defaultdict[Any, deque[int]] = defaultdict(deque)
    for index, row in enumerate(again):
        unmatched[key_of(row)].append(index)
    for index, row in enumerate(recorded):
        if not unmatched[key_of(row)]:
            yield Discrepancy((name, index), row, None)
            continue
        twin = again[unmatched[key_of(row)].popleft()]
        if whole(row) == whole(twin):
            continue
        for column in table.facts:
            before, now = getattr(row, column), getattr(twin, column)
            came_later = before is UNSET and format < table.since.get(column, 1)
            if not (came_later or agree(before, now, TOLERANCE)):
                yield Discrepancy((name, index, column), before, now)
    for index in sorted(index for indices in unmatched.values() for index in indices):
        yield Discrepancy((name, index), None, again[index])


def _in_value(path: Path, before: Any, now: Any, format: int) -> Iterator[Discrepancy]:
    """Descend through records, and compare whatever their fields hold as a whole."""
    if before == now:
        return
    parts: list[tuple[str | int, Any, Any]]
    if _is_record(before) and _is_record(now):
        names = (name for name in before.__struct_fields__ if getattr(before, name) is not UNSET)
        parts = [(name, getattr(before, name), getattr(now, name)) for name in names]
    elif _alike(before, now, list) and all(map(_is_record, before)):
        parts = list(zip(range(len(before)), before, now, strict=True))
    elif _alike(before, now, dict) and all(map(_is_record, before.values())):
        parts = [(key, before[key], now[key]) for key in before]
    else:
        if not agree(before, now, _ROUNDED.get((format, str(path[0]), str(path[-1])), TOLERANCE)):
            yield Discrepancy(path, before, now)
        return
    for part, one, other in parts:
        yield from _in_value((*path, part), one, other, format)


def _is_record(value: Any) -> bool:
    return isinstance(value, Struct) and not isinstance(value, Cause)


def _alike(before: Any, now: Any, kind: type[list[Any] | dict[Any, Any]]) -> bool:
    """Whether both are lists of one length, or both dicts with the same keys."""
    if not (isinstance(before, kind) and isinstance(now, kind)):
        return False
    return set(before) == set(now) if kind is dict else len(before) == len(now)


def agree(before: Any, now: Any, tolerance: float = TOLERANCE) -> bool:
    """Whether two values are the same, but for the rounding of floats."""
    if before == now:
        return True
    if _alike(before, now, list):
        return all(agree(*pair, tolerance) for pair in zip(before, now, strict=True))
    if _alike(before, now, dict):
        return all(agree(before[key], now[key], tolerance) for key in before)
    floats = isinstance(before, float) and isinstance(now, float)
    return floats and math.isclose(before, now, rel_tol=tolerance, abs_tol=TOLERANCE)


def _spelt(value: Any) -> str:
    return "nothing" if value is UNSET else f"{plain(value)!r:.80}"
