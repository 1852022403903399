"""Labels, from rows of time and label or from a list of events, as one value for each step.

They are also read when a vintage is pinned, so that no problem waits for the opening.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreseal import limits
from foreseal.errors import InvalidInput, Mismatch
from foreseal.evaluators.events.axis import (
    ABSENT,
    NO_TIMES,
    TIME,
    Axis,
    Times,
    Track,
    gathered,
    micros_of,
)
from foreseal.evaluators.events.settings import EventEnd, SeriesFrom
from foreseal.evaluators.events.spec import MEASURED, PERIODS, PILOT, TEST, EventsSpec
from foreseal.evaluators.events.steps import (
    by_series,
    in_plan,
    named_after,
    one_row_a_time,
    refuse_mistyped,
    require_all_named,
    require_on_steps,
    with_series,
)
from foreseal.evaluators.shared.extracts import Extract
from foreseal.evaluators.shared.intake import refuse_rows, with_cause
from foreseal.evaluators.shared.near_misses import of_names
from foreseal.stats.ranking import Flags, Ints
from foreseal.strict_json import unique_keys
from foreseal.study.names import is_within
from foreseal.study.opened import Data
from foreseal.tables import Column
from foreseal.tables.reader import read_tables
from foreseal.tables.sources import table_files
from foreseal.words import listed

MASKED = -1

_BY_STEP = (Column("time", "time"), Column("label", "flag", blank=True))
_BY_EVENT = (
    Column("start", "time"),
    Column("end", "time"),
    Column("masked", "flag", optional=True, blank=True),
)
_LABELS = pl.Schema({"label": pl.Int8()})
_HOLDOUT_HINT = "keep the test period's labels in vintage.outcomes alone"


@dataclass(frozen=True)
class Labels:
    axis: Axis
    values: NDArray[np.int8]
    """1, 0 or MASKED for each place on the axis."""

    def within(self, *periods: str) -> "Labels":
        """Return the labels of these periods, with every other step masked."""
        values = np.full_like(self.values, MASKED)
        for track in self.axis.tracks:
            for places in map(track.places, periods):
                values[places] = self.values[places]
        return Labels(self.axis, values)


@dataclass(frozen=True)
class LabelFile:
    name: str
    columns: tuple[str, ...]
    series: dict[str, pl.DataFrame]
    """The rows of each series that the plan takes."""
    is_outcome: bool
    measured: str
    is_empty: bool
    """Whether it has no row at all, of any series."""

    @property
    def lists_events(self) -> bool:
        return "start" in self.columns


_Rows = tuple[LabelFile, str, pl.DataFrame]
"""A file's rows of one series."""


def label_files(spec: EventsSpec, data: Data) -> list[LabelFile]:
    """Read the inputs, then the outcomes. Sealed ones, and those yet to arrive, are absent."""
    others = (*spec.feature_files, *spec.vintage.times, *spec.settings.candidates.weights)
    inputs = {name: p for name, p in data.inputs.items() if not is_within(name, others)}
    files = _read(spec, inputs, False) + _read(spec, data.outcomes, True)
    kinds = {file.lists_events: file.name for file in files}
    if len(kinds) > 1:
        raise InvalidInput(
            f"{kinds[True]} lists events, but {kinds[False]} has a label for each time.",
            hint="give all labels in one layout",
        )
    require_all_named({name for file in files for name in file.series}, "labels")
    return files


def _read(spec: EventsSpec, paths: Mapping[str, Path], is_outcome: bool) -> list[LabelFile]:
    declared, files = spec.reading_labels, []
    layouts = (with_series(spec, *_BY_STEP), with_series(spec, *_BY_EVENT))
    sources = {name: _as_table(spec, name, path) for name, path in paths.items()}
    for name, frame, header in read_tables(table_files(sources), declared, *layouts):
        if "time" in frame.columns:
            frame = one_row_a_time(frame, name, declared)
            frame = frame.with_columns(pl.col("label").cast(pl.Int8).fill_null(MASKED))
        (measured,) = (header.folded(column) for column in MEASURED if column in frame.columns)
        columns, series = tuple(frame.drop("row").columns), by_series(spec, frame, name, declared)
        files.append(LabelFile(name, columns, series, is_outcome, measured, frame.is_empty()))
    return files


def _as_table(spec: EventsSpec, name: str, path: Path) -> Path | pl.DataFrame:
    """Return the file, or its events if it is a JSON object of each series' starts and ends."""
    series_from = spec.protocol.series_from
    is_document = name.lower().endswith(".json") and path.stat().st_size <= limits.DOCUMENT_BYTES
    if series_from is SeriesFrom.NONE or not is_document:
        return path
    try:
        document = json.loads(path.read_bytes(), object_pairs_hook=unique_keys)
        windows = msgspec.convert(document, dict[str, list[tuple[str, str]]])
    except (ValueError, RecursionError, msgspec.ValidationError):
        return path
    named = named_after if series_from is SeriesFrom.FILE else str
    rows = [(named(key), *pair) for key, pairs in windows.items() for pair in pairs]
    return pl.DataFrame(rows, ["series", "start", "end"], orient="row") if rows else path


def observed_times(spec: EventsSpec, data: Data) -> Times | None:
    """Return the plan's times in `vintage.times`, or None if there is no such file."""
    paths = {name: p for name, p in data.inputs.items() if is_within(name, spec.vintage.times)}
    if not paths:
        return None
    declared, layout, parts = spec.reading_labels, with_series(spec, Column("time", "time")), []
    for name, frame, _ in read_tables(table_files(paths), declared, layout):
        for series, rows in by_series(spec, frame, name, declared).items():
            parts.append((name, series, in_plan(spec, series, rows)))
    times = gathered((series, micros_of(rows["time"])) for _, series, rows in parts)
    require_all_named(set(times), "times")
    _require_observed(spec.series or (), times, "protocol")
    for name, series, rows in parts:
        if len(rows):
            require_on_steps(spec, series, rows, name, int(times[series].min()))
    return times


def _require_observed(names: Iterable[str], times: Times, where: str) -> None:
    if absent := sorted(set(names) - set(times)):
        shown = listed([*map(repr, absent)], 5)
        raise InvalidInput(
            f"vintage.times has no row of some series in {where}: {shown}.",
            hint=with_cause(
                of_names(absent, times),
                "name each series alike in both; protocol.series_from says where names come from",
            ),
        )


def _rows_of(files: list[LabelFile]) -> list[_Rows]:
    return [(file, series, rows) for file in files for series, rows in file.series.items()]


def read_labels(spec: EventsSpec, data: Data) -> Labels:
    if data.extract:
        return _from_extract(spec, Extract.read(data.extract))
    return planned_labels(spec, label_files(spec, data), observed_times(spec, data))


def extract_of(labels: Labels) -> Extract:
    """Return the axis's outline, and a label for each step; none between periods."""
    values = pl.DataFrame({"label": labels.within(*PERIODS).values}, _LABELS)
    return Extract({"start": labels.axis.outline(), "labels": values})


def _from_extract(spec: EventsSpec, extract: Extract) -> Labels:
    values = extract.table("labels", _LABELS)["label"].fill_null(MASKED).to_numpy()
    is_named = "series" in extract.frames.get("start", pl.DataFrame()).columns
    names = {"series": pl.String()} if is_named else {}
    outline = extract.table("start", pl.Schema({**names, "time": TIME})).drop_nulls()
    axis = Axis.from_outline(spec, outline)
    if axis.size != len(values) or not axis.outline().equals(outline):
        raise Mismatch("The extract's labels do not cover this plan's periods.")
    return Labels(axis, values)


def planned_labels(spec: EventsSpec, files: list[LabelFile], observed: Times | None) -> Labels:
    """Return each series' labels from the start of its training to the end of its test period."""
    for file in files if observed is not None else ():
        _require_observed(file.series, observed or {}, file.name)
    if any(file.lists_events for file in files):
        return _planned_events(spec, files, observed)

    parts = []
    for file, series, given in _rows_of(files):
        rows = in_plan(spec, series, given)
        if file.is_outcome and spec.prospective:
            # Labels that arrive after the scores must not be able to move a threshold.
            rows = rows.filter(pl.col("time").to_physical() >= spec.dates(series).test_from)
        parts.append((file, series, rows))
    times = observed or _label_times(parts)
    if not (observed or spec.series):
        refuse_mistyped(times)
    return _merged(Axis.planned(spec, times), parts)


def labels_as_given(spec: EventsSpec, files: list[LabelFile], observed: Times | None) -> Labels:
    """Return all the labels that a pilot's files hold, whether or not the plan covers them."""
    parts = _rows_of(files)
    if not any(file.lists_events for file in files):
        return _merged(Axis.of_pilot(spec, _label_times(parts)), parts)
    if not spec.step:
        for file in files:
            _require_observed(file.series, observed or {}, file.name)
        return _painted(Axis.of_pilot(spec, observed or {}), parts)
    ends = ((name, times) for file, name, rows in parts for times in _ends(spec, file, rows))
    return _painted(Axis.of_pilot(spec, gathered(ends), in_phase=True), parts)


def _label_times(parts: list[_Rows]) -> Times:
    return gathered((series, micros_of(rows["time"])) for _, series, rows in parts)


def _on_tracks(axis: Axis, parts: list[_Rows]) -> Iterator[tuple[LabelFile, Track, pl.DataFrame]]:
    for file, series, rows in parts:
        if track := axis.track(series):
            yield file, track, rows


def _refuse(rows: pl.DataFrame, flags: Flags, message: str, cause: str, hint: str = "") -> None:
    """Refuse the flagged rows. Filtering the rows of thousands of sound series would be slow."""
    if flags.any():
        refuse_rows(rows.filter(flags), message, cause, hint)


def _merged(axis: Axis, parts: list[_Rows]) -> Labels:
    values = np.full(axis.size, MASKED, dtype=np.int8)
    for file, track, rows in _on_tracks(axis, parts):
        require_on_steps(
            axis.spec, track.name, rows, file.name, track.start, pilot=PILOT in track.periods
        )
        at = track.find(micros_of(rows["time"]))
        message = f"{file.name} has labels for times that are not in vintage.times."
        _refuse(rows, at == ABSENT, message, "its series has no row at this time")
        new = rows["label"].to_numpy()
        if not file.is_outcome:
            leaked = (at >= track.places(TEST).start) & (new != MASKED)
            message = f"{file.name} is an input, but holds labels of the test period."
            _refuse(rows, leaked, message, "in the test period", _HOLDOUT_HINT)
        old = values[at]
        _refuse(
            rows,
            (old != new) & (old != MASKED) & (new != MASKED),
            f"{file.name} disagrees with another file of labels.",
            "an earlier file has another label for this time",
            hint="give each time one label",
        )
        values[at] = np.maximum(old, new)
    return Labels(axis, values)


def _planned_events(spec: EventsSpec, files: list[LabelFile], observed: Times | None) -> Labels:
    parts = _rows_of(files)
    if observed is None:
        _require_periods_without_times(spec, files)
    axis = Axis.planned(spec, observed or {series: NO_TIMES for _, series, _ in parts})
    for file, track, rows in _on_tracks(axis, parts):
        first, last = _ends(spec, file, rows)
        starts, stops = track.touched(first, last)
        is_inside = (last >= track.start) & (first < track.time(track.size))
        _refuse(
            rows,
            (starts == stops) & is_inside & ~_is_masked(rows),
            f"{file.name} has events during which their series has no row.",
            "no detector could alarm during it",
            hint="widen each to take in a row, or remove it",
        )
        if not file.is_outcome:
            message = f"{file.name} is an input, but holds events of the test period."
            leaked = is_inside & (starts >= track.periods[TEST].start)
            _refuse(rows, leaked, message, "starts in the test period", _HOLDOUT_HINT)
    labels = _painted(axis, parts, outcomes_in_test=spec.prospective)
    if observed and spec.step:
        has_row = np.zeros(axis.size, dtype=bool)
        for track in axis.tracks:
            has_row[track.find(observed[track.name])] = True
        labels.values[~has_row] = MASKED
    is_alone = all(file.is_outcome for file in files)
    return labels.within(TEST) if spec.prospective and is_alone else labels


def _require_periods_without_times(spec: EventsSpec, files: list[LabelFile]) -> None:
    """Refuse a list of events unless the plan itself says what was observed."""
    name, times = files[0].name, "list files with a row for each time under vintage.times"
    if not spec.plans_its_steps:
        raise InvalidInput(
            f"{name} lists events, so it does not say at which times there are rows.", hint=times
        )
    if any(spec.dates(series).first is None for series in spec.series or [""]):
        raise InvalidInput(
            f"{name} lists events, so it does not say when observation began.",
            hint=f"add train_from = <that time> under [protocol.split] in the study file, "
            f"or {times}",
        )
    if not spec.series and any("series" in file.columns for file in files):
        raise InvalidInput(
            f"{name} lists events by series, so it does not name the series that have none.",
            hint=f"name them all in protocol.series, or {times}",
        )


def _ends(spec: EventsSpec, file: LabelFile, rows: pl.DataFrame) -> tuple[Ints, Ints]:
    """Return each event's first and last microsecond."""
    first, end = micros_of(rows["start"]), micros_of(rows["end"])
    last = end if spec.vintage.event_end is EventEnd.INCLUSIVE else end - 1
    _refuse(
        rows,
        last < first,
        f"{file.name} has events of no length, or less.",
        "it ends before it has begun",
        hint="correct the end; an event that passes midnight ends on the next date",
    )
    return first, last


def _is_masked(rows: pl.DataFrame) -> Flags:
    if "masked" not in rows.columns:
        return np.zeros(len(rows), dtype=bool)
    return rows["masked"].fill_null(False).to_numpy()


def _painted(axis: Axis, parts: list[_Rows], *, outcomes_in_test: bool = False) -> Labels:
    """Return labels that are negative outside events. A masked stretch hides its events."""
    changes = np.zeros((2, axis.size + 1), dtype=np.int32)
    for file, track, rows in _on_tracks(axis, parts):
        starts, stops = track.touched(*_ends(axis.spec, file, rows))
        if file.is_outcome and outcomes_in_test:
            starts = np.maximum(starts, track.periods[TEST].start)
        layer = _is_masked(rows).astype(np.int8)
        for steps, change in ((starts, 1), (np.maximum(starts, stops), -1)):
            np.add.at(changes, (layer, steps + track.offset), change)
    positive, masked = changes.cumsum(axis=1, out=changes)[:, :-1] > 0
    values = positive.astype(np.int8)
    values[masked] = MASKED
    return Labels(axis, values)
