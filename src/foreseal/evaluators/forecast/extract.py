"""The part of a vintage that a forecast plan reads, cut out of it and read back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from foreseal.calendars import LATEST
from foreseal.evaluators.forecast.archive import Flags, planned_series
from foreseal.evaluators.forecast.clusters import CLUSTERS
from foreseal.evaluators.forecast.design import released_times, schedule, training_span
from foreseal.evaluators.forecast.ends import EXTENTS, stretch
from foreseal.evaluators.forecast.pieces import Abridged, Piece, reaches_of
from foreseal.evaluators.forecast.spec import ForecastSpec, Stage
from foreseal.evaluators.shared.extracts import Extract
from foreseal.study.contract import Span
from foreseal.study.footprint import Stretches
from foreseal.tables.fingerprints import cell_numbers
from foreseal.tables.instants import INSTANT

PUBLICATIONS = pl.Schema(
    {
        "series": pl.String(),
        "time": INSTANT,
        "value": pl.Float64(),
        "available_at": INSTANT,
        "first_available_at": INSTANT,
    }
)
_SERIES = pl.Schema({"analysis": pl.String(), "series": pl.String()})
_TIME, _AVAILABLE = pl.col("at"), pl.col("known_at")


def within(span: Span) -> pl.Expr:
    """Return whether a publication's time lies in a span, which may have no beginning."""
    ends_in_time = pl.col("time") <= span.last
    return ends_in_time & (pl.col("time") >= span.first) if span.first else ends_in_time


@dataclass(frozen=True)
class Outcomes:
    """A vintage as one stage's evaluation takes it, from its whole files or from their extract."""

    abridged: Abridged
    listed: pl.DataFrame | None = None
    """In an extract, the series that each analysis found in the whole files."""
    clusters: pl.DataFrame | None = None
    weights: pl.DataFrame | None = None
    """Each series' weight, from the family's files."""

    @classmethod
    def of(cls, spec: ForecastSpec, stage: Stage, extract: Extract) -> Self:
        listed = None if spec.protocol.series else extract.table("series", _SERIES)
        extents = extract.table("extents", EXTENTS) if spec.from_end else None
        clusters = extract.table("clusters", CLUSTERS) if spec.protocol.bootstrap.cluster else None
        schema = pl.Schema(PUBLICATIONS | ({"horizon": pl.Int64()} if spec.is_categorical else {}))
        pieces = _whole_series(extract.pieces("publications", schema))
        return cls(abridged_for(spec, stage, pieces, extents), listed, clusters)

    def series(self, analysis: str, cutoff: int) -> tuple[str, ...]:
        if self.listed is None:
            return planned_series(self.abridged.spec, self.abridged.publications, cutoff)
        return tuple(self.listed.filter(pl.col("analysis") == analysis)["series"])


def abridged_for(
    spec: ForecastSpec,
    stage: Stage,
    pieces: Iterable[pl.DataFrame],
    extents: pl.DataFrame | None = None,
) -> Abridged:
    # Blind models are handed the whole past.
    reaches = None if spec.functions else reaches_of(spec, stage)
    return Abridged.of(spec, pieces, np.array(stage.origins), reaches, extents=extents)


def _whole_series(pieces: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Join up a series that an extract cuts in two, which its digest would not show."""
    held = next(pieces)
    for rows in filter(len, pieces):
        if len(held) and held["series"][-1] != rows["series"][0]:
            yield held
            held = rows
        else:
            held = pl.concat([held, rows])
    yield held


class Outline(NamedTuple):
    """What is left to know of a piece once its rows are hashed."""

    series: pl.DataFrame
    """Each one's extent, and its first `available_at`."""
    earliest: dict[str, int]
    """By stage, the first position that it reads, if any."""
    stretches: list[pl.DataFrame]
    """The extreme positions that are scored, released and for training, as `stretch` takes them."""


def side_tables(
    spec: ForecastSpec, outlines: Sequence[Outline], clusters: pl.DataFrame | None
) -> dict[str, pl.DataFrame]:
    """Return the outcomes' part of the extract, less the publications."""
    series, frames = pl.concat(one.series for one in outlines), {}
    if spec.from_end:
        frames["extents"] = series.select(EXTENTS.names())
    if clusters is not None:
        frames["clusters"] = clusters
    if not spec.protocol.series:
        # A series is attempted even if all its values lie outside the plan's periods.
        frames["series"] = pl.concat(
            pl.DataFrame({"analysis": name, "series": planned_series(spec, series, at)}, _SERIES)
            for name, (_, at) in schedule(spec).items()
        )
    return frames


def stretches(spec: ForecastSpec, outlines: Sequence[Outline]) -> Stretches | None:
    """Return the real times of a plan that counts from each series' end."""
    parts = [pl.concat(part) for part in zip(*(one.stretches for one in outlines), strict=True)]
    if not parts or any(part.is_empty() for part in parts):
        return None
    extents = pl.concat(one.series for one in outlines)
    return Stretches(*(stretch(spec, extents, part) for part in parts))


def earlier_starts(spec: ForecastSpec, outlines: Sequence[Outline]) -> dict[str, datetime]:
    """Return the earliest time that each analysis reads, if its `released` starts later."""
    reaches = {}
    for name, (stage, cutoff) in () if spec.from_end else schedule(spec).items():
        times = [one.earliest[stage.name] for one in outlines if stage.name in one.earliest]
        released = released_times(spec, stage, cutoff)
        if times and released and min(times) < released[0]:
            reaches[name] = spec.calendar.begins(min(times))
    return reaches


def is_training(piece: Piece) -> Flags:
    """Whether each series' first origin could see a publication, where that is its own."""
    return piece.visible_at <= piece.spec.holdout.first


class Cut:
    """The publications that a plan reads, among all those of some series."""

    def __init__(self, piece: Piece) -> None:
        self._spec, self._piece, self._given = piece.spec, piece, piece.rows
        self._publications = piece.rows.with_columns(at=piece.at, known_at=piece.known_at)
        self._schedule = schedule(piece.spec)

    def publications(self) -> pl.DataFrame:
        """Return its rows of the extract."""
        rows = self._given.filter(pl.any_horizontal(self._read.values()))
        if not rows["value"].null_count():
            return rows
        return rows.with_columns(pl.when(pl.col("value").is_not_null()).then("first_available_at"))

    def outline(self) -> Outline:
        spec, piece, holdout = self._spec, self._piece, self._spec.holdout
        since = piece.least(self._given["available_at"].to_physical().to_numpy())
        series = piece.extents.with_columns(available_at=pl.Series(since).cast(INSTANT))
        if not spec.from_end:
            read = {name: flags.to_numpy() for name, flags in self._read.items() if flags.any()}
            return Outline(
                series, {name: int(piece.at[own].min()) for name, own in read.items()}, []
            )
        is_scored = piece.at >= holdout.first + min(spec.horizons)
        is_scored &= piece.at <= holdout.last + max(spec.horizons)
        parts = (is_scored, is_scored | self._read[holdout.name].to_numpy(), is_training(piece))
        # Times rise within a series, so its extremes lie where a run of flags starts or ends.
        edges = np.zeros(len(piece.at), bool)
        edges[piece.starts] = edges[piece.starts - 1] = True
        rows = (
            np.flatnonzero(own & (edges | ~(np.roll(own, 1) & np.roll(own, -1)))) for own in parts
        )
        extremes = [pl.DataFrame({"at": piece.at[own], "real": piece.real[own]}) for own in rows]
        return Outline(series, {}, extremes)

    def values(self) -> pl.DataFrame:
        """Return each distinct value that an analysis reads or the training period holds."""
        read = [pl.lit(flags) for flags in self._read.values()]
        given, kept = self._given, ["series", "time", "value"]
        if self._spec.from_end:
            # No one date divides the holdout from the training data.
            is_early = self._publications["at"] < self._spec.holdout.first + min(
                self._spec.horizons
            )
            given, kept = given.with_columns(training=is_early), [*kept, "training"]
            read.append(pl.lit(pl.Series(is_training(self._piece))))
        elif span := training_span(self._spec):
            known = pl.col("available_at") <= self._spec.calendar.moment(
                self._spec.holdout.grid.start
            )
            read.append(within(span) & known)
        rows = given.filter(pl.any_horizontal(read), pl.col("value").is_not_nan())
        rows = rows.select(kept)
        if self._spec.distribution and (names := self._spec.distribution.categories):
            # A category is known by its name, wherever a plan lists it.
            numbers = pl.Series(cell_numbers(pl.Series(names)))
            rows = rows.with_columns(value=numbers.gather(rows["value"].cast(pl.Int64)))
        if self._spec.season_end is not None:
            # Its time is the plan's, so another season's plan could read the very same row.
            return rows.select("value", item="series", training=False).unique(maintain_order=True)
        if not (rows["time"][1:] == rows["time"][:-1]).any():
            return rows
        # Publications of one outcome are adjacent, and most repeat the value of the one before.
        columns = pl.col("series", "time", "value")
        rows = rows.filter(pl.any_horizontal(columns.ne_missing(columns.shift())))
        return rows.unique(maintain_order=True)

    @cached_property
    def _read(self) -> dict[str, pl.Series]:
        """Whether each stage reads each publication."""
        return {
            stage.name: self._publications.select(self._is_read(stage)).to_series()
            for stage in self._spec.stages
        }

    def _is_read(self, stage: Stage) -> pl.Expr:
        spec = self._spec
        cutoffs = [cutoff for own, cutoff in self._schedule.values() if own is stage]
        released = released_times(spec, stage, max(cutoffs))
        if released is None:
            return pl.repeat(False, pl.len())
        first, last = released
        starts = [pl.lit(first, pl.Int64), *self._earlier_starts(stage, first, min(cutoffs))]
        start = pl.max_horizontal(pl.min_horizontal(starts), spec.reads_from)
        read = _TIME.is_between(start, last) & (max(cutoffs) >= _AVAILABLE)
        if spec.functions:
            return read
        return read & (self._in_step(stage.first) | self._in_step(spec.holdout.first))

    def _earlier_starts(self, stage: Stage, first: int, cutoff: int) -> Iterator[pl.Expr]:
        """Yield where each series' reading starts, if that is before `first`.

        Baselines and rules count back from the latest value that an origin could see. After a
        gap or a late publication, that is older than any study file can foretell.
        """
        spec, window = self._spec, self._spec.longest_window
        if first <= spec.reads_from:
            return
        moments = [(stage.first, stage.first)] if spec.baselines else []
        if spec.family.rules and spec.training is not None:
            # An origin after the cutoff gets a stratum too, from what the cutoff could see.
            moments += [(at, min(at, cutoff)) for at in (stage.first, spec.training.start)]
        visible = pl.max_horizontal(_AVAILABLE, _TIME + int(0 in spec.horizons))
        for origin, moment in moments:
            usable = self._in_step(origin) & pl.col("value").is_not_null()
            usable &= _TIME.is_between(spec.reads_from, LATEST) & (visible <= stage.last)
            earlier = self._publications.filter(origin >= _TIME)
            # Most series have a recent value by then, and need no search.
            recent = earlier.filter(usable, first + window <= _TIME, visible <= moment)
            searched = list(set(earlier["series"].unique()) - set(recent["series"].unique()))
            if not searched:
                continue
            by = pl.col("visible").min().clip(lower_bound=moment)
            starts = (
                self._publications.filter(pl.col("series").is_in(searched))
                .filter(usable)
                .select("series", time=_TIME, visible=visible)
                .group_by("series")
                .agg(start=pl.col("time").filter(pl.col("visible") <= by).max() - window)
            )
            if len(starts):
                yield pl.col("series").replace_strict(*starts, default=first)

    def _in_step(self, origin: int) -> pl.Expr:
        return (_TIME - origin) % self._spec.step == 0
