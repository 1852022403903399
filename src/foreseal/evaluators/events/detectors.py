"""Pinned detectors: fitted on each series' training labels, and never shown any others."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from foreseal.errors import InvalidInput
from foreseal.evaluators.events.axis import TIME, each_series, micros_of
from foreseal.evaluators.events.facts import Fault
from foreseal.evaluators.events.periods import Period
from foreseal.evaluators.events.settings import Detector
from foreseal.evaluators.events.spec import TEST, EventsSpec
from foreseal.evaluators.events.steps import (
    by_series,
    in_plan,
    one_row_a_time,
    require_all_named,
    require_on_steps,
    with_series,
)
from foreseal.evaluators.events.submissions import About, Scored, encode_scores
from foreseal.evaluators.shared.extracts import Extract
from foreseal.evaluators.shared.recorded import Computed, keep_output, recorded_output
from foreseal.sandbox.pinned import PinnedFunction
from foreseal.stats.inference import Floats
from foreseal.stats.ranking import Flags, Ints
from foreseal.study.contract import FINAL
from foreseal.study.findings import Cause
from foreseal.study.names import is_within
from foreseal.study.opened import Data, OpenedPlan
from foreseal.tables import Column
from foreseal.tables.reader import read_table
from foreseal.tables.repeats import has_repeats
from foreseal.tables.sources import table_files

FEATURES = "features"
_SCORES = "detectors/scores.parquet"
_ADAPTER = "foreseal.evaluators.events.detector_child:adapt"
_PROBES = (0.0, 0.3, 0.7)
# Single precision may round differently in batches of another size.
_SAME_SCORE = 1e-5


@dataclass(frozen=True)
class _Series:
    """One series' features, with the labels that a detector may see."""

    name: str
    features: pl.DataFrame
    training: Ints
    """The rows that have a label in the train period."""
    label: Flags
    before_test: int
    """How many rows come before its test period."""


def read_features(spec: EventsSpec, data: Data) -> pl.DataFrame:
    """Return any `series`, `time` and every detector's columns, in order of series and time."""
    if data.extract:
        extract = Extract.read(data.extract)
        columns = dict.fromkeys(spec.feature_names, pl.Float64())
        is_named = extract.frames.get(FEATURES, pl.DataFrame()).columns[:1] == ["series"]
        names = {"series": pl.String()} if is_named else {}
        return extract.table(FEATURES, pl.Schema({**names, "time": TIME, **columns}))
    declared, paths = spec.reading_features, spec.feature_files
    files = {name: path for name, path in data.inputs.items() if is_within(name, paths)}
    numbers = (Column(name, "number", blank=True) for name in spec.feature_names)
    layout, parts = with_series(spec, Column("time", "time"), *numbers), []
    for name, path in table_files(files).items():
        frame = read_table(path, name, declared, layout)
        for series, given in by_series(spec, frame, name, declared).items():
            rows = one_row_a_time(in_plan(spec, series, given), name, declared)
            require_on_steps(spec, series, rows, name)
            parts.append((series, rows.select("time", *spec.feature_names)))
    require_all_named({series for series, _ in parts}, "features")
    if not any(_reaches_test(spec, *part) for part in parts):
        raise InvalidInput(
            "The features have no row in the test period.",
            hint="check candidates.features.files and [protocol.split]",
        )
    named = (rows.select(pl.lit(s).alias("series"), pl.all()) if s else rows for s, rows in parts)
    keys = ["series", "time"] if parts[0][0] else ["time"]
    features = pl.concat(named).sort(keys)
    if has_repeats(features, keys):
        raise InvalidInput(
            "Two files of features have rows for the same time.",
            hint="join their columns into one table, or split them by series or time alone",
        )
    return features


def _reaches_test(spec: EventsSpec, series: str, rows: pl.DataFrame) -> bool:
    test_from, times = spec.dates(series).test_from, micros_of(rows["time"])
    return len(times) > 0 and (test_from is None or bool(times.max() >= test_from))


def _with_labels(features: pl.DataFrame, train: Period) -> Iterator[_Series]:
    """Yield the series that have both features and labels."""
    parts = each_series(features)
    for name, own in parts.items():
        if track := train.axis.track(name, parts):
            times = micros_of(own["time"])
            at = track.find(times)
            labelled = np.searchsorted(train.steps, at)
            training = np.flatnonzero(labelled < len(train.steps))
            training = training[train.steps[labelled[training]] == at[training]]
            before = int(np.searchsorted(times, track.time(track.periods[TEST].start)))
            yield _Series(name, own, training, train.positive[labelled[training]], before)


def detect(spec: EventsSpec, opened: OpenedPlan, train: Period) -> Computed:
    if recorded := recorded_output(opened, _SCORES, "the detectors' recorded scores"):
        return Computed(recorded.read_bytes())

    all_series = list(_with_labels(read_features(spec, opened.data[FINAL]), train))
    scores, about, found = {}, {}, Computed(b"")
    detectors = sorted(spec.detectors.items())
    for number, (model, detector) in enumerate(detectors, 1):
        with PinnedFunction(opened, detector.function, adapter=_ADAPTER) as pinned:
            scores[model], fault, latency = _run_all(pinned, all_series, detector)
        # One exception fails all of a detector's attempts.
        opened.report(pinned.raised(always=True))
        about[model] = About(fault=fault)
        found.outputs[f"detectors/{number}.log"] = pinned.log
        found.runs[model] = pinned.record.to_json() | {"latency_us": latency}

    found.content = encode_scores(scores, about)
    found.outputs[_SCORES] = keep_output(opened, found.content, ".parquet")
    return found


def _run_all(
    pinned: PinnedFunction, all_series: list[_Series], detector: Detector
) -> tuple[Scored, Cause | None, float | None]:
    """Return the scores, why none of them counts if so, and the microseconds that a row took."""
    scored, seconds = {}, 0.0
    for series in all_series:
        columns = {"time": micros_of(series.features["time"])}
        columns |= {name: series.features[name].to_numpy() for name in detector.features}
        values, fault, took = _run(pinned, series, columns, detector.look_ahead)
        if fault:
            return {}, fault, None
        scored[series.name], seconds = (columns["time"], values), seconds + took
    rows = sum(len(series.features) for series in all_series)
    return scored, None, 1e6 * seconds / rows if rows else None


def _rows(columns: dict[str, Any], rows: Ints | slice) -> dict[str, Any]:
    return {name: values[rows] for name, values in columns.items()}


def _run(
    pinned: PinnedFunction,
    series: _Series,
    columns: dict[str, Any],
    look_ahead: bool,
) -> tuple[Floats, Cause | None, float]:
    """Fit and score one series. Returns the scores, any fault, and the seconds of scoring."""
    nothing, rows, before = np.empty(0), len(series.features), series.before_test
    training = _rows(columns, series.training) | {"label": series.label}
    if error := pinned.call((series.name, True, training)).error:
        return nothing, Cause(Fault.FITTING_RAISED, error=error), 0.0
    # Scores of the table cut short must survive the arrival of the later rows.
    probes = () if look_ahead or before == rows else _PROBES
    cuts = [before + 1 + int(share * (rows - before - 1)) for share in probes]
    earlier = nothing
    for stop in sorted({*cuts, rows}):
        reply = pinned.call((series.name, False, _rows(columns, slice(stop))))
        if reply.error:
            return nothing, Cause(Fault.SCORING_RAISED, error=reply.error), 0.0
        try:
            values = np.array(reply.value, dtype=np.float64).reshape(stop)
        except (ValueError, TypeError, OverflowError):
            return nothing, Cause(Fault.WRONG_SHAPE), 0.0
        if not _agree(earlier, values[: len(earlier)]):
            return nothing, Cause(Fault.LOOKS_AHEAD), 0.0
        earlier = values
    return values, None, reply.seconds


def _agree(earlier: Floats, later: Floats) -> bool:
    finite = np.abs(earlier[np.isfinite(earlier)])
    typical = float(np.median(finite)) if len(finite) else 0.0
    return np.allclose(earlier, later, _SAME_SCORE, _SAME_SCORE * typical, equal_nan=True)
