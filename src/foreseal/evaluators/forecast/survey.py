"""What pinning learns of a vintage, and what would waste the analysis before it is opened."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from foreseal.calendars import LATEST
from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast.archive import Archive, Flags, on_scale, planned_series
from foreseal.evaluators.forecast.baselines import Baselines
from foreseal.evaluators.forecast.clusters import read_clusters
from foreseal.evaluators.forecast.design import require_few_enough_attempts, schedule, scored_span
from foreseal.evaluators.forecast.extract import (
    Cut,
    Outline,
    earlier_starts,
    side_tables,
    stretches,
)
from foreseal.evaluators.forecast.forecasts import Reason
from foreseal.evaluators.forecast.outcomes import OutcomeFiles, earlier_outcomes
from foreseal.evaluators.forecast.pieces import Piece, reaches_of
from foreseal.evaluators.forecast.settings import (
    Scale,
    Unit,
)
from foreseal.evaluators.forecast.spec import ForecastSpec, Stage
from foreseal.evaluators.interface import Survey
from foreseal.evaluators.shared.counting import encode_keys
from foreseal.evaluators.shared.extracts import TableHash, Tables, digest_of
from foreseal.evaluators.shared.threads import Result
from foreseal.evaluators.shared.values import Hashed, SketchedValues
from foreseal.study.contract import Span
from foreseal.study.opened import Data
from foreseal.tables.spool import runs_of

_TIMES_NAMED = 50
_NEAR_STEPS = 7
"""Times this close to the planned ones are kept, to tell a user by how much they miss."""


def survey(spec: ForecastSpec, data: Data) -> Survey:
    reading = _Reading(spec, data)
    parts = reading.each(lambda piece: (_outside_scale(piece), piece.kept(_counted(piece))))
    unusable, kept = zip(*parts, strict=True)
    outcomes = pl.concat(kept, rechunk=False)
    series = planned_series(spec, outcomes, LATEST)
    require_few_enough_attempts(spec, len(series))
    name = ", ".join(list(data.outcomes)[:3]) + (", ..." if len(data.outcomes) > 3 else "")
    _refuse_values_outside_scale(spec, unusable, name)
    archive = Archive(spec, outcomes, series)
    known = {stage.name: _first_known(archive, stage) for stage in spec.stages}
    if data.outcomes:
        with np.errstate(all="ignore"):
            problems = list(_gaps(archive, known))
        if problems:
            raise InvalidInput(f"{name} cannot serve this plan.", problems)
    through = {}
    for analysis, (stage, cutoff) in () if spec.from_end else schedule(spec).items():
        available = known[stage.name].filter(pl.col("known_at") <= cutoff)["target"]
        through[analysis] = spec.calendar.ends(available[-1]) if len(available) else None
    blanked = outcomes.with_columns(value=pl.when(pl.col("value").is_finite()).then(1.0))
    if reading.clusters is not None:
        blanked = blanked.join(reading.clusters, on="series", how="left", maintain_order="left")
    keys = encode_keys(blanked, data) if data.outcomes else None
    return replace(reading.described(), through=through, keys=keys, read=reading.files)


def glance(spec: ForecastSpec, data: Data) -> Survey:
    reading = _Reading(spec, data)
    reading.each(lambda piece: None)
    return reading.described()


def extracted(spec: ForecastSpec, data: Data) -> Tables:
    """Return the outcomes' part of the extract."""
    files = OutcomeFiles(spec, data)

    def publications() -> Iterator[pl.DataFrame]:
        cut = files.each(lambda rows: Cut(Piece(spec, rows)).publications())
        return (rows.cast({"series": pl.String}) for rows in cut)

    outlines = list(files.each(lambda rows: Cut(Piece(spec, rows)).outline()))
    tables = side_tables(spec, outlines, read_clusters(spec, data.outcomes))
    return {"publications": publications if len(files) > 1 else next(publications()), **tables}


class _Reading:
    """One pass over a vintage, which hashes and sketches what the plan reads."""

    def __init__(self, spec: ForecastSpec, data: Data) -> None:
        self._spec, self._data, self.files = spec, data, OutcomeFiles(spec, data)
        self._hash, self._values = TableHash(), SketchedValues(scored_span(spec))
        self._outlines: list[Outline] = []
        self._held: list[pl.DataFrame] = []

    @cached_property
    def clusters(self) -> pl.DataFrame | None:
        return read_clusters(self._spec, self._data.outcomes)

    def each(self, more: Callable[[Piece], Result]) -> list[Result]:
        """Make the pass, and return what `more` makes of each piece."""

        def work(rows: pl.DataFrame) -> tuple[pl.DataFrame, Hashed, Outline, pl.DataFrame, Result]:
            cut = Cut(piece := Piece(self._spec, rows))
            hashed = self._values.hashed(cut.values())
            return cut.publications(), hashed, cut.outline(), _ends_of(rows), more(piece)

        results = []
        for publications, hashed, outline, held, result in self.files.each(work):
            self._hash.add(publications)
            self._values.add(hashed)
            self._outlines.append(outline)
            self._held.append(held)
            results.append(result)
        return results

    def described(self) -> Survey:
        spec, data, outlines = self._spec, self._data, self._outlines
        extract = None
        if data.outcomes:
            tables = side_tables(spec, outlines, self.clusters)
            extract = digest_of({"publications": self._hash, **tables})
        return Survey(
            span=_held(spec, data, self._held),
            columns=("series", "time", "value", "available_at"),
            values=self._values,
            measured=self.files.measured,
            extract=extract,
            reaches=earlier_starts(spec, outlines),
            stretches=stretches(spec, outlines) if data.outcomes else None,
        )


def _counted(piece: Piece) -> Flags:
    """Flag the rows from which attempts are counted just as they would be from all."""
    spec = piece.spec
    is_scaled = spec.primary_is_scaled
    season = (spec.protocol.season or 1) * spec.step if is_scaled else 0
    flags = piece.needed(
        reach
        for stage in spec.stages
        for reach in reaches_of(spec, stage, season, _NEAR_STEPS * spec.step)
    )
    for stage in spec.stages if is_scaled else ():
        # Where gaps leave no two recent values a season apart, older ones may give a scale.
        origins = np.array(stage.origins)
        lacking = np.isnan(Piece(spec, piece.rows.filter(flags)).scales(origins).absolute)
        if lacking.any():
            flags |= piece.spread((lacking != np.isnan(piece.scales(origins).absolute)).any(axis=1))
    return flags


def _outside_scale(piece: Piece) -> tuple[int, pl.DataFrame]:
    """Count the values that are read and cannot be scored, and give the first ones' keys."""
    spec = piece.spec
    scaled = on_scale(piece.values, spec.scale, spec.protocol.units.outcomes)
    rows = np.flatnonzero(~(np.isfinite(scaled) | np.isnan(piece.values)))
    at, last = piece.at[rows], spec.stages[-1].last + max(spec.horizons)
    rows = rows[(spec.reads_from <= at) & (at <= last)]
    return len(rows), piece.rows.select("series", "time")[rows[:_TIMES_NAMED]]


def _refuse_values_outside_scale(
    spec: ForecastSpec, unusable: Sequence[tuple[int, pl.DataFrame]], name: str
) -> None:
    if not (count := sum(count for count, _ in unusable)):
        return
    bound = ""
    if spec.scale is Scale.LOG1P:
        bound = " and above -1"
    elif spec.scale is Scale.LOG_RETURN and spec.protocol.units.outcomes is Unit.VALUE:
        bound = " and positive"
    raise InvalidInput(
        f"{name} has {count:,} values that the {spec.scale} scale cannot score; "
        f"each must be finite{bound}.",
        [
            f"the value at {spec.calendar.spell_moment(time)}"
            + (f" of series {series}" if series else "")
            for series, time in pl.concat(rows for _, rows in unusable).head(_TIMES_NAMED).rows()
        ],
        hint="correct or empty those cells, or list the marker in vintage.read.missing",
    )


def _first_known(archive: Archive, stage: Stage) -> pl.DataFrame:
    """Return the planned targets that have a value, and since when, in time order."""
    targets = np.unique(archive.targets(np.array(stage.origins)))
    known_at = archive.first_known(targets)
    times, series = np.nonzero(known_at.T <= LATEST)
    columns = {"target": targets[times], "series": series, "known_at": known_at[series, times]}
    return pl.DataFrame(columns)


def _gaps(archive: Archive, known: dict[str, pl.DataFrame]) -> Iterator[str]:
    """Name the gaps that would waste the analysis. An early vintage may hold nothing yet."""
    spec = archive.spec
    if spec.shadow and len(known[spec.shadow.name]):
        yield from _baselines_without_data(archive, spec.shadow)
    elif spec.prospective:
        yield from _baselines_without_data(archive, spec.holdout)
    else:
        yield from _absent_targets(archive, known[spec.holdout.name])


def _absent_targets(archive: Archive, known: pl.DataFrame) -> Iterator[str]:
    spec, holdout = archive.spec, archive.spec.holdout
    cutoff = max(by for stage, by in schedule(spec).values() if stage is holdout)
    if spec.from_end and not archive.truth(np.array(holdout.origins), cutoff).units:
        yield f"no series has values both at its targets and {spec.from_end:,} steps before its end"
        return
    if spec.candidates and not spec.over_series and len(np.unique(archive.ends)) > 1:
        # One date's shock would fall in several blocks, and so pass for several.
        yield 'its series end at different times and share no origins, so set over = "series"'
    if known.is_empty():
        first = spec.calendar.spell(spec.counted_from(holdout.first) + min(spec.horizons))
        yield (
            f"it has no value at any planned target, the first of which is {first}; times must "
            "match exactly, so check the origins, vintage.read.time_zone and bar_length"
        )
        return
    in_time = known.filter(pl.col("known_at") <= cutoff)
    if in_time.is_empty():
        yield "none of its planned targets has an available_at by the last cutoff"
        return
    present = set(known["series"].unique())
    for position, name in enumerate(spec.protocol.series or ()):
        if position not in present:
            yield f"it has no value at any planned target of the series {name!r}"
    if not archive.truth(np.array(holdout.origins), cutoff).units:
        yield "it lacks the values that a log return needs: the origin's, or each step's return"


def _baselines_without_data(archive: Archive, stage: Stage) -> Iterator[str]:
    origins = np.array(stage.origins)
    scorable = archive.truth(origins, LATEST).known
    if scorable.any(axis=(0, 1)).sum() < stage.min_pairs:
        return
    baselines = Baselines(archive, origins)
    for name, baseline in archive.spec.baselines.items():
        if (baselines.forecasts(baseline).reasons[scorable] != Reason.SCORED).all():
            yield f"{name} can forecast none of its targets; include the earlier outcomes too"


def _ends_of(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each series' first and last row."""
    lengths = runs_of(rows["series"])[1]
    return rows.select("series", "time")[
        np.append(lengths.cumsum() - lengths, lengths.cumsum() - 1)
    ]


def _held(spec: ForecastSpec, data: Data, ends: Iterable[pl.DataFrame]) -> Span:
    """Return the span of all that the outcome files hold, planned or not."""
    contract = spec.contract
    if earlier_outcomes(spec, data) or spec.protocol.series:
        every_series = ForecastSpec(
            replace(contract, protocol=contract.protocol | {"series": None})
        )
        try:
            ends = list(OutcomeFiles(every_series, replace(data, inputs={})).each(_ends_of))
        except InvalidInput:
            return Span()
    outcomes = pl.concat(ends)
    if outcomes.is_empty():
        return Span()
    first, last = outcomes.select(first=pl.min("time"), last=pl.max("time")).row(0)
    series = frozenset(outcomes["series"].unique())
    return Span(*spec.calendar.widened(first, last), None if "" in series else series)
