"""Hubverse model output, which has a row for each value, as one row for each prediction.

Neighbouring rows nearly always describe one prediction. Each such run is checked once, and
only the level and the value are handled row by row.
"""

from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreseal.errors import PROBLEMS_SHOWN, InvalidInput
from foreseal.evaluators.forecast import distributions
from foreseal.evaluators.forecast.layouts import HUB_ENTRY, KEY, hub_selection
from foreseal.evaluators.forecast.screening import (
    DESCRIPTION,
    WEIGHT,
    Screen,
    lacks_output,
)
from foreseal.evaluators.forecast.settings import (
    Distribution,
    Form,
    HubPoint,
)
from foreseal.evaluators.forecast.target_dates import with_targets
from foreseal.evaluators.shared.intake import is_selected, refuse_rows
from foreseal.evaluators.shared.threads import in_threads
from foreseal.tables.batch import FILE, ROW, Batch
from foreseal.tables.cells import by_distinct
from foreseal.tables.repeats import counted, describe_repeats, row_codes

_PER_ROW = (ROW, *HUB_ENTRY)
_LEVEL_TOLERANCE = 4e-7
"""Wide enough for a level that was computed in 32-bit floats."""
_ROWS_CHECKED_AT_ONCE = 1_000_000
"""Checking takes some 200 calls of polars, which cost more than the few runs of one batch."""
_OUTPUT_TYPES = ("quantile", "median", "mean", "sample", "pmf", "cdf")


def output_types(batch: Batch) -> pl.Series:
    given = batch.typed(["output_type"])
    types = by_distinct(given["output_type"], lambda text: text.str.to_lowercase())
    refuse_rows(
        given.filter(~types.is_in(_OUTPUT_TYPES)),
        "An output_type is not one of hubverse's.",
        lambda row: f"output_type {row['output_type'][:60]!r}",
        hint=f"write one of {', '.join(_OUTPUT_TYPES)}",
    )
    return types


class Runs(NamedTuple):
    """A batch as each run's first row and length, and every row's level and value."""

    heads: Batch
    lengths: NDArray[np.int64]
    entries: Batch

    @classmethod
    def of(cls, batch: Batch) -> "Runs":
        batch, starts = _in_runs(batch)
        lengths = np.diff(starts, append=len(batch.cells))
        return cls(batch.take(starts).coded(), lengths, batch.select(FILE, *_PER_ROW))


@dataclass(frozen=True)
class _Part:
    """Some batches' planned rows, with the description of each run held once."""

    runs: pl.DataFrame
    """Each run's description, and as its weight, how many of the entries below are its own."""
    slots: NDArray[np.signedinteger]
    """0 for the point, and from 1 the quantiles or a distribution's values."""
    values: NDArray[np.float64]
    rows: NDArray[np.uint32]


_Placed = tuple[_Part, NDArray[np.int64]]
"""A part, and the prediction to which each of its runs belongs."""


class HubOutput:
    """A submission's batches, collected to be turned into a row for each prediction."""

    def __init__(self, screen: Screen) -> None:
        self._screen, self._spec = screen, screen.spec
        hub = self._spec.protocol.hub
        self._point = (hub.point if hub else HubPoint.MEDIAN).value
        self._distribution = given = self._spec.distribution
        self._type = given.form.value if given else "quantile"
        self._waiting: list[Runs] = []
        self._parts: list[_Part] = []
        self._targets: set[str] = set()

    def add(self, runs: Runs) -> None:
        """Take a batch. Its faults may be raised only with a later one, or by `check`."""
        waiting = self._waiting
        is_full = sum(len(one.entries.cells) for one in waiting) >= _ROWS_CHECKED_AT_ONCE
        try:
            if waiting and (is_full or not runs.heads.is_like(waiting[0].heads)):
                self.check()
        finally:
            self._waiting.append(runs)

    def check(self) -> None:
        """Check the batches that wait, and keep their planned rows."""
        waiting, self._waiting = self._waiting, []
        if waiting:
            heads, lengths, entries = zip(*waiting, strict=True)
            self._keep(Batch.joined(heads), np.concatenate(lengths), Batch.joined(entries))

    def _keep(self, heads: Batch, lengths: NDArray[np.int64], entries: Batch) -> None:
        near = self._screen.may_be_planned(heads, lengths)
        runs = self._planned_runs(heads.filter(near), lengths[near.to_numpy()])
        is_kept = np.zeros(len(lengths), bool)
        is_kept[near.arg_true().to_numpy()[runs["run"].to_numpy()]] = True
        if not is_kept.all():
            entries = entries.filter(pl.Series(np.repeat(is_kept, lengths)))
        kept = lengths[is_kept]
        slots = self._slots(entries, np.repeat(runs["is_point"].to_numpy(), kept))
        if not (is_planned := slots >= 0).all():
            self._screen.leave_out(
                "other thresholds" if self._distribution else "other quantile levels",
                int((~is_planned).sum()),
            )
            kept = np.add.reduceat(is_planned, kept.cumsum() - kept, dtype=np.int64)
            entries, slots = entries.filter(pl.Series(is_planned)), slots[is_planned]
        values = entries.typed(["value"])
        runs = runs.select(FILE, ROW, *DESCRIPTION, pl.Series(WEIGHT, kept, pl.UInt32))
        runs = runs.filter(pl.col(WEIGHT) > 0)
        self._parts.append(_Part(runs, slots, values["value"].to_numpy(), values[ROW].to_numpy()))

    def predictions(self) -> list[pl.DataFrame]:
        if not self._parts:
            return []
        described, places = _distinct(pl.concat(part.runs for part in self._parts))
        if (given := self._distribution) and given.form is Form.SAMPLE:
            self._number_samples(given, described, places)
        names = self._spec.value_columns
        values = np.empty((len(names), len(described)))
        filled = np.zeros(values.shape, bool)

        def place(placed: _Placed) -> None:
            cells = _cells(*placed, len(described))
            values.reshape(-1)[cells] = placed[0].values
            filled.reshape(-1)[cells] = True

        in_threads("Placing predictions", place, self._placed(places))
        if np.count_nonzero(filled) < sum(len(part.slots) for part in self._parts):
            raise self._duplicates(places, len(described))
        self._parts.clear()
        np.copyto(values, np.nan, where=~filled)
        self._require_points(described, filled[0])
        if given:
            distributions.settle(given, described, values[1:], filled[1:])
        columns = [pl.Series(n, v, nan_to_null=True) for n, v in zip(names, values, strict=True)]
        return [described.hstack(columns)]

    def _planned_runs(self, batch: Batch, lengths: NDArray[np.int64]) -> pl.DataFrame:
        """Return the plan's runs. Other targets need not have times, so they go first."""
        selection, screen = hub_selection(self._spec.protocol), self._screen
        types = output_types(batch)
        is_target, is_point = is_selected(batch, selection), types == self._point
        keep = is_target & (is_point | (types == self._type))
        screen.leave_out("other targets", int(lengths[~is_target.to_numpy()].sum()))
        screen.leave_out("other output types", int(lengths[(is_target & ~keep).to_numpy()].sum()))
        if "target" in selection and "target" in batch.cells.columns and not is_target.all():
            blank = batch.typed(["target"]).filter(pl.col("target").is_null())
            refuse_rows(blank, "Some rows name no target.", "its 'target' is empty")
        batch = batch.filter(keep)
        if "target" in batch.cells.columns and "target" not in selection:
            self._require_one_target(batch.typed(["target"])["target"])
        extra = pl.DataFrame({"is_point": is_point, WEIGHT: lengths}).with_row_index("run")
        runs = batch.typed(set(batch.cells.columns) - set(_PER_ROW)).hstack(extra.filter(keep))
        runs = screen.passed(with_targets(screen, runs), batch)
        unused = [m for m in runs["model"].unique() if not self._spec.gives_point(m)]
        if (is_unused := runs["is_point"] & runs["model"].cast(pl.String).is_in(unused)).any():
            screen.leave_out(
                "other output types", int(lengths[runs["run"].filter(is_unused)].sum())
            )
        return runs.filter(~is_unused)

    def _require_one_target(self, targets: pl.Series) -> None:
        self._targets |= set(targets.unique().drop_nulls())
        if len(self._targets) > 1:
            raise InvalidInput(
                "The submission has several targets, and the plan names none.",
                sorted(map(repr, self._targets)),
                hint='add target = "..." under [protocol.hub] in the study file',
            )

    def _slots(self, entries: Batch, is_point: NDArray[np.bool_]) -> NDArray[np.signedinteger]:
        """Return each entry's slot, or -1 for a level that the plan does not have."""
        if self._distribution:
            return distributions.slots_of(self._distribution, entries.typed(["output_type_id"]))
        levels, no_level = np.array([np.inf, *self._spec.levels]), -2

        def slots_of(text: pl.Series) -> pl.Series:
            given = text.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
            with np.errstate(invalid="ignore"):
                gaps = np.abs(given[:, None] - levels)
            slots = np.where(gaps.min(axis=1) < _LEVEL_TOLERANCE, gaps.argmin(axis=1), -1)
            return pl.Series(np.where((given >= 0) & (given <= 1), slots, no_level), dtype=pl.Int16)

        ids = entries.typed(["output_type_id"])
        slots = by_distinct(ids["output_type_id"], slots_of).fill_null(no_level).to_numpy()
        slots = np.where(is_point, np.int16(0), slots)
        refuse_rows(
            ids.filter(pl.Series(slots == no_level)),
            "A quantile has no level between 0 and 1.",
            lambda row: f"output_type_id {(row['output_type_id'] or '')[:60]!r}",
        )
        return slots

    def _number_samples(
        self, given: Distribution, described: pl.DataFrame, places: NDArray[np.int64]
    ) -> None:
        """Turn samples' ids into slots, now that each prediction's are all known."""
        parts = self._parts
        owners = np.repeat(places, pl.concat(part.runs[WEIGHT] for part in parts).to_numpy())
        ids = np.concatenate([part.slots for part in parts], dtype=np.int64)
        slots = distributions.sample_slots(given, described, owners, ids)
        pieces = np.split(slots, np.cumsum([len(part.slots) for part in parts[:-1]], dtype=int))
        self._parts = [replace(part, slots=own) for part, own in zip(parts, pieces, strict=True)]

    def _placed(self, places: NDArray[np.int64]) -> list[_Placed]:
        ends = np.cumsum([len(part.runs) for part in self._parts])
        return list(zip(self._parts, np.split(places, ends[:-1]), strict=True))

    def _duplicates(self, places: NDArray[np.int64], width: int) -> InvalidInput:
        cells = [_cells(*placed, width) for placed in self._placed(places)]
        repeated = np.flatnonzero(np.bincount(np.concatenate(cells)) > 1)
        labels = list(map(str, self._spec.levels))
        if given := self._distribution:
            labels = distributions.labels(given) or ["of a sample"] * given.width
        names = pl.Series("output_type_id", [self._point, *labels])
        found = []
        for part, own in zip(self._parts, cells, strict=True):
            entries = np.flatnonzero(np.isin(own, repeated[: PROBLEMS_SHOWN - 1]))
            runs = np.searchsorted(part.runs[WEIGHT].to_numpy().cumsum(), entries, side="right")
            rows = pl.Series(ROW, part.rows[entries])
            found.append(part.runs[runs].with_columns(rows, names.gather(part.slots[entries])))
        problems = describe_repeats(pl.concat(found), (*KEY, names.name), self._spec.calendar)
        return InvalidInput(
            "The submission has duplicate keys.",
            counted(problems, len(repeated)),
            hint="keep one row for each; if they differ in another task column, name its value"
            " in `where` under [protocol.hub]",
        )

    def _require_points(self, described: pl.DataFrame, has_point: NDArray[np.bool_]) -> None:
        with_points = set(described["model"].filter(pl.Series(has_point)).unique())
        for model, file in described.select("model", FILE).unique("model", keep="first").rows():
            if self._spec.gives_point(model) and model not in with_points:
                raise lacks_output(self._spec, model, file, [f"no {self._point!r} rows"])


def _cells(part: _Part, places: NDArray[np.int64], width: int) -> NDArray[np.int64]:
    """Return a part's places in the flattened table of values."""
    cells: NDArray[np.int64] = np.multiply(part.slots, width, dtype=np.int64)
    cells += np.repeat(places, part.runs[WEIGHT].to_numpy())
    return cells


def _in_runs(batch: Batch) -> tuple[Batch, NDArray[np.int64]]:
    """Return the batch and where each run starts. Files written level by level are regrouped."""
    starts = _run_starts(batch.cells)
    if 2 * len(starts) > len(batch.cells):
        firsts = _first_alike(batch.coded().cells.drop(_PER_ROW))
        batch = batch.take(np.argsort(firsts, kind="stable"))
        starts = _run_starts(batch.cells)
    return batch, starts


def _distinct(runs: pl.DataFrame) -> tuple[pl.DataFrame, NDArray[np.int64]]:
    """Return the predictions in order, and the prediction to which each run belongs."""
    firsts = _first_alike(runs.select(DESCRIPTION))
    described = runs.with_row_index("run").filter(pl.col("run") == pl.Series(firsts))
    described = described[np.argsort(row_codes(described.select(KEY)), kind="stable")]
    places = np.zeros(len(runs), np.int64)
    places[described["run"].to_numpy()] = np.arange(len(described))
    return described.drop("run", WEIGHT), places[firsts]


def _first_alike(frame: pl.DataFrame) -> NDArray[np.int64]:
    """Return for each row the position of the first that equals it."""
    _, firsts, kinds = np.unique(row_codes(frame), return_index=True, return_inverse=True)
    return firsts[kinds]


def _run_starts(frame: pl.DataFrame) -> NDArray[np.int64]:
    """Find the first row, and each that describes another prediction than the one above."""
    # Column by column, this takes a third less time than one expression does.
    columns = (cells.to_physical() for cells in frame if cells.name not in _PER_ROW)
    differs = reduce(or_, (cells[1:].ne_missing(cells[:-1]) for cells in columns))
    return np.flatnonzero(np.append(len(frame) > 0, differs.to_numpy()))
