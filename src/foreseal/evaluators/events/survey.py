"""What pinning learns of labels, and the rows that a made-up stand-in for them needs."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from foreseal.errors import InvalidInput
from foreseal.evaluators.events.axis import Axis, Track, joined, keyed, micros_of
from foreseal.evaluators.events.counting import keys_of
from foreseal.evaluators.events.labels import (
    MASKED,
    LabelFile,
    Labels,
    extract_of,
    label_files,
    observed_times,
    planned_labels,
)
from foreseal.evaluators.events.spec import TEST, TRAIN, EventsSpec
from foreseal.evaluators.interface import Survey
from foreseal.evaluators.shared.stand_ins import header_of, require_few_rows
from foreseal.stats.ranking import Ints
from foreseal.study.contract import FINAL, Span
from foreseal.study.opened import Data
from foreseal.times import DAY, MICROSECOND, format_instant, from_micros
from foreseal.words import listed

# Where neither the plan nor its inputs say, a stand-in has so many series and steps.
_SERIES, _STEPS = 12, 1000


def survey(spec: EventsSpec, data: Data) -> Survey:
    files = label_files(spec, data)
    outcomes = [file for file in files if file.is_outcome]
    # To say whether the test period has an event would let a search over periods find them.
    if outcomes and all(file.lists_events and file.is_empty for file in outcomes):
        raise InvalidInput(
            "The outcomes have a header and no event, so no detector could be tested:",
            [file.name for file in outcomes],
            hint="give the whole list; if no event occurred, add one from before the test period",
        )
    found, split = _described(spec, data, files), spec.protocol.split
    if found.through == {FINAL: None}:
        if spec.has_own_periods:
            raise InvalidInput(
                "The outcomes have no label in the test period of any series.",
                hint="check [protocol.split], the series' names, and vintage.outcomes",
            )
        raise InvalidInput(
            f"The outcomes have no label from {split.test_from} until {split.test_until}, "
            "the test period.",
            hint="check test_from and test_until under [protocol.split], and vintage.outcomes",
        )
    return found


def glance(spec: EventsSpec, data: Data) -> Survey:
    return _described(spec, data, label_files(spec, data))


def _described(spec: EventsSpec, data: Data, files: list[LabelFile]) -> Survey:
    labels = planned_labels(spec, files, observed_times(spec, data))
    axis, outcomes = labels.axis, [file for file in files if file.is_outcome]
    measured = frozenset(file.measured for file in files) or None
    if not outcomes:
        # Earlier events say nothing of the test period, though they leave it negative.
        return Survey(values=_values(labels, with_test=False), measured=measured)

    _require_thresholds(axis)
    if outcomes[0].lists_events:
        alone = len(outcomes) == len(files) and not spec.prospective
        begins, ends = axis.extent(TRAIN if alone else TEST, TEST)
        ends -= max(spec.step, 1) * MICROSECOND
        # In a list the times are the values, so an end beyond the plan shows only its year.
        first, last = _extent(outcomes, "start", "end")
        first = datetime(first.year, 1, 1, tzinfo=UTC) if first and first < begins else begins
        last = datetime(last.year + 1, 1, 1, tzinfo=UTC) if last and last > ends else ends
    else:
        first, last = _extent(outcomes, "time", "time")
    # Series that the plan leaves out were not looked at, and may run for longer.
    is_whole = spec.series is None
    names = frozenset(axis.names) if axis.is_named else None
    reached = [time for track in axis.tracks if (time := _last_labelled(labels, track))]
    return Survey(
        span=Span(first, last, names) if is_whole else Span(series=names),
        through={FINAL: max(reached, default=None)},
        columns=outcomes[0].columns,
        values=_values(labels, with_test=True),
        measured=measured,
        extract=extract_of(labels).digest,
        keys=keys_of(labels, data, [file.name for file in outcomes]),
    )


def _require_thresholds(axis: Axis) -> None:
    for model, fixed in axis.spec.settings.candidates.fixed_threshold.items():
        if isinstance(fixed, dict) and (odd := sorted(set(axis.names) ^ set(fixed))):
            raise InvalidInput(
                f"candidates.fixed_threshold.{model} must name each series and no other.",
                hint=f"add or remove {listed([*map(repr, odd)], 5)}",
            )


def _last_labelled(labels: Labels, track: Track) -> datetime | None:
    usable = np.flatnonzero(labels.values[track.places(TEST)] != MASKED)
    if not len(usable):
        return None
    return from_micros(track.time(track.periods[TEST].start + int(usable[-1])))


def _values(labels: Labels, *, with_test: bool) -> pl.DataFrame:
    """Return the labels as rows. With own periods, `training` marks those before a test."""
    times, values, training = {}, [], []
    for track in labels.axis.tracks:
        test, own = track.periods[TEST].start, labels.values[track.places()]
        kept = np.flatnonzero(own[: None if with_test else test] != MASKED)
        times[track.name] = track.times(kept)
        values.append(own[kept])
        training.append(kept < test)
    rows = keyed(times).with_columns(value=pl.Series(joined(values)).cast(float))
    if not labels.axis.is_named:
        rows = rows.select(pl.lit("").alias("series"), pl.all())
    return (
        rows.with_columns(training=pl.Series(joined(training)))
        if labels.axis.spec.has_own_periods
        else rows
    )


def _extent(
    files: list[LabelFile], start: str, end: str
) -> tuple[datetime | None, datetime | None]:
    parts = [rows for file in files for rows in file.series.values() if len(rows)]
    if not parts:
        return None, None
    first = min(int(micros_of(rows[start]).min()) for rows in parts)
    last = max(int(micros_of(rows[end]).max()) for rows in parts)
    return from_micros(first), from_micros(last)


def stand_in_columns(spec: EventsSpec, data: Data) -> dict[str, list[str]]:
    """Return the times, and any series, of a label for each step or of a list of events."""
    contract = spec.contract
    start, series = header_of(contract, "start"), header_of(contract, "series")
    observed = observed_times(spec, data)
    if observed is None:
        usual = [f"series-{number + 1}" for number in range(_SERIES)] if series else [""]
        observed = {name: _made_up_times(spec, name) for name in spec.series or usual}
    axis, chosen = Axis.planned(spec, observed), []
    for track in axis.tracks:
        test = track.periods[TEST]
        steps = range(test.start if spec.vintage.inputs else 0, track.size)
        # A list of events gets about a hundred in each series, each two steps long.
        chosen.append(steps[: -1 : max(len(test) // 100, 10)] if start else steps)
    require_few_rows(sum(map(len, chosen)))
    rows = [
        (track, step) for track, steps in zip(axis.tracks, chosen, strict=True) for step in steps
    ]

    def spelled(later: int) -> list[str]:
        return [format_instant(from_micros(track.time(step + later))) for track, step in rows]

    columns = {start or header_of(contract, "time") or "time": spelled(0)}
    if start:
        columns[header_of(contract, "end") or "end"] = spelled(1)
    if axis.is_named:
        columns[series or "series"] = [track.name for track, _ in rows]
    return columns


def _made_up_times(spec: EventsSpec, series: str) -> Ints:
    dates = spec.dates(series)
    if dates.test_from is None or dates.last is None:
        return np.arange(_STEPS) * (spec.step or DAY // 24)
    length = dates.last - dates.test_from + max(spec.step, 1)
    first = dates.test_from - length if dates.first is None else dates.first
    if spec.step:
        return np.array([first])
    return np.linspace(first, dates.last, _STEPS).astype(np.int64)
