"""Each model's forecasts on the planned grid: which logged row counts, and what it loses."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from fractions import Fraction
from functools import cached_property, partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreseal.calendars import EARLIEST
from foreseal.evaluators.forecast import distributions
from foreseal.evaluators.forecast.archive import Archive, Flags, Times, Truth, on_scale
from foreseal.evaluators.forecast.earlier_cutoffs import Publications
from foreseal.evaluators.forecast.ends import implied_origin
from foreseal.evaluators.forecast.layouts import KEY, PROVENANCE_TIMES
from foreseal.evaluators.forecast.packing import parts_of
from foreseal.evaluators.forecast.scales import Scales
from foreseal.evaluators.forecast.settings import (
    Form,
    Scale,
    Unit,
)
from foreseal.evaluators.forecast.spec import (
    DISTRIBUTION_LOSSES,
    SEASONAL_LOSSES,
    ForecastSpec,
    Metric,
    MetricKind,
)
from foreseal.evaluators.shared.lateness import Late, lateness, not_reopened, with_moves
from foreseal.evaluators.shared.threads import in_order
from foreseal.stats import scoring
from foreseal.stats.inference import Floats
from foreseal.study.contract import Span
from foreseal.study.opened import FormerDeadline
from foreseal.tables.cells import by_distinct
from foreseal.tables.positions import after, instants, instants_at, positions
from foreseal.tables.spool import runs_of
from foreseal.times import micros

Reasons = NDArray[np.int8]


class Reason(IntEnum):
    """Why an attempt has its status."""

    SCORED = 0
    NO_ROW = 1
    NO_HISTORY = 2
    REPORTED_MISSING = 3
    ABSTAINED = 4
    REPORTED_FAILURE = 5
    EXCEPTION = 6
    NON_FINITE = 7
    OUTSIDE_SCALE = 8
    CROSSED_QUANTILES = 9
    LOGGED_AFTER_DEADLINE = 10
    LOGGED_AFTER_OUTCOME = 11
    LOGGED_AFTER_OPENING = 12
    INPUT_AFTER_ORIGIN = 13
    SELECTION_AFTER_ORIGIN = 14
    REPORTED_INELIGIBLE = 15
    NO_OUTCOME = 16
    SERIES_TOO_SHORT = 17
    NO_WEIGHT = 18
    NO_SCALE = 19
    ZERO_SCALE = 20


STATUSES = {
    "scored": range(Reason.SCORED, Reason.NO_ROW),
    "failed": range(Reason.REPORTED_FAILURE, Reason.LOGGED_AFTER_DEADLINE),
    "abstained": range(Reason.ABSTAINED, Reason.REPORTED_FAILURE),
    "missing": range(Reason.NO_ROW, Reason.ABSTAINED),
    "ineligible": range(Reason.LOGGED_AFTER_DEADLINE, len(Reason)),
}

_LATE_REASONS = {
    Late.NO: Reason.SCORED,
    Late.AFTER_DEADLINE: Reason.LOGGED_AFTER_DEADLINE,
    Late.AFTER_OUTCOME: Reason.LOGGED_AFTER_OUTCOME,
    Late.AFTER_OPENING: Reason.LOGGED_AFTER_OPENING,
}
_FEW_CHANGED = 1 / 4
_STATUS_REASONS = {
    "abstained": Reason.ABSTAINED,
    "failed": Reason.REPORTED_FAILURE,
    "missing": Reason.REPORTED_MISSING,
    "ineligible": Reason.REPORTED_INELIGIBLE,
    "exception": Reason.EXCEPTION,
}


class _IntervalScores:
    """One model's WIS. A cutoff changes few outcomes, so only theirs are scored anew."""

    def __init__(self, quantiles: Floats) -> None:
        self._quantiles = quantiles
        self._last: tuple[Floats, Floats] | None = None

    def of(self, actual: Floats, levels: Sequence[float]) -> Floats:
        quantiles, last = self._quantiles, self._last
        if last and last[0] is actual:
            return last[1]
        changed = np.flatnonzero(actual.view(np.int64) != last[0].view(np.int64)) if last else ()
        if last and len(changed) < actual.size * _FEW_CHANGED:
            # Picking columns lays them out by cell, which is slower to sum over levels.
            own = np.ascontiguousarray(quantiles.reshape(len(quantiles), -1)[:, changed])
            scores = last[1].copy()
            scores.put(changed, scoring.weighted_interval_score(actual.take(changed), own, levels))
        else:
            scores = scoring.weighted_interval_score(actual, quantiles, levels)
        scores.flags.writeable = False
        self._last = actual, scores
        return scores


@dataclass(frozen=True)
class Forecasts:
    """Predictions by horizon, series and origin, without outcomes. Quantiles lead with levels."""

    point: Floats
    quantiles: Floats
    """Or the probabilities or samples of a plan with a distribution."""
    reasons: Reasons
    in_returns: bool = False
    """The values are log returns already, not log prices."""

    @cached_property
    def await_outcomes(self) -> Flags:
        """The attempts of which a missing outcome is the first fault."""
        return np.isin(self.reasons, (Reason.SCORED, Reason.NO_HISTORY))

    @cached_property
    def interval_scores(self) -> _IntervalScores:
        return _IntervalScores(self.quantiles)

    @cached_property
    def is_absent(self) -> bool:
        return bool((self.reasons == Reason.NO_ROW).all())


class Basis:
    """What losses are divided and weighted by, which is the same for every model."""

    def __init__(
        self,
        spec: ForecastSpec,
        truth: Truth,
        scales: Scales | None = None,
        weights: Floats | None = None,
    ) -> None:
        self._truth, self._scales = truth, scales
        self.reasons = self.unscaled(spec.metrics[spec.primary])
        """By series and origin, why no model's attempts count there, or zero."""
        if weights is not None:
            self.reasons[weights == 0] = Reason.NO_WEIGHT

    @cached_property
    def scorable(self) -> Flags:
        """The attempts that a model can score."""
        known = self._truth.known
        return known & (self.reasons == 0) if self.reasons.any() else known

    def scale(self, metric: Metric) -> Floats | None:
        """Return what a metric is divided by, for each series and origin, if by anything."""
        if metric.kind in (MetricKind.WAPE, MetricKind.WQL):
            return self._truth.size
        if self._scales is None or metric.kind not in SEASONAL_LOSSES:
            return None
        return self._scales.root if metric.kind is MetricKind.RMSSE else self._scales.absolute

    def unscaled(self, metric: Metric) -> Reasons:
        """Return why a metric is undefined for each series and origin, or zero."""
        reasons = np.zeros(self._truth.actual.shape[1:], dtype=np.int8)
        if (scale := self.scale(metric)) is not None:
            reasons[scale == 0] = Reason.ZERO_SCALE
            reasons[~np.isfinite(scale)] = Reason.NO_SCALE
        return reasons


class Attempts:
    """Forecasts beside their outcomes. Losses stop at the last origin that can be scored."""

    def __init__(
        self, spec: ForecastSpec, forecasts: Forecasts, truth: Truth, basis: Basis | None = None
    ) -> None:
        """Without a `basis`, no attempt is set aside and no loss is scaled."""
        self._spec, self._basis, self._forecasts, self._truth = spec, basis, forecasts, truth
        self.reasons = np.where(
            forecasts.await_outcomes > truth.known, np.int8(Reason.NO_OUTCOME), forecasts.reasons
        )
        if truth.too_short is not None:
            self.reasons[:, truth.too_short] = Reason.SERIES_TOO_SHORT
        scorable = basis.scorable if basis else truth.known
        if basis and basis.reasons.any():
            self.reasons = np.where(truth.known > scorable, basis.reasons, self.reasons)
        self.absent = forecasts.is_absent
        self.with_outcome = int(np.count_nonzero(scorable))
        units = np.s_[..., : truth.units]
        self.scored: Flags = self.reasons[units] == Reason.SCORED.value
        self._actual, self._start = truth.actual[units], truth.at_origin[units]
        self._point, self._quantiles = forecasts.point[units], forecasts.quantiles[units]
        if spec.scale is Scale.LOG_RETURN:
            if not forecasts.in_returns:
                self._point = self._point - self._start
                self._quantiles = self._quantiles - self._start
            self._start = np.zeros_like(self._start)

    @property
    def unscored(self) -> int:
        return int(np.count_nonzero(self.reasons))

    @property
    def participation(self) -> Fraction:
        """The share of the attempts with an outcome that the model scored."""
        return Fraction(int(np.count_nonzero(self.scored)), self.with_outcome or 1)

    def losses(self, metric: Metric) -> tuple[Floats, Flags]:
        """Return the metric's values and where they count: `scored`, less any undefined."""
        if metric.kind is MetricKind.DIRECTION_ERROR:
            dead_zone = self._spec.decision.direction_dead_zone
            changes = self._point - self._start, self._actual - self._start
            wrong, defined = scoring.direction_error(*changes, dead_zone)
            return wrong, self._within(defined)
        if metric.kind in (MetricKind.PERCENT_ERROR, MetricKind.PERCENT_BIAS):
            percent, defined = self._percent_bias()
            signed = metric.kind is MetricKind.PERCENT_BIAS
            return percent if signed else np.abs(percent), self._within(defined)
        values = self._unscaled(metric)
        scale = self._basis.scale(metric) if self._basis else None
        if scale is None:
            return values, self.scored
        scale = scale[:, : values.shape[-1]]
        return values / scale, self._within(np.isfinite(scale) & (scale > 0))

    def _within(self, defined: Flags) -> Flags:
        return self.scored & defined if (self.scored > defined).any() else self.scored

    def _percent_bias(self) -> tuple[Floats, Flags]:
        point, actual = self._point, self._actual
        if self._spec.scale is Scale.LOG_RETURN:
            return 100 * np.expm1(point - actual), self.scored
        if self._spec.scale is Scale.LOG1P:
            point, actual = np.expm1(point), np.expm1(actual)
        return 100 * (point - actual) / np.abs(actual), actual != 0

    def _interval_scores(self) -> Floats:
        levels, truth = self._spec.levels, self._truth
        if self._spec.scale is Scale.LOG_RETURN:
            # A revised price at the origin moves the quantiles too.
            return scoring.weighted_interval_score(self._actual, self._quantiles, levels)
        return self._forecasts.interval_scores.of(truth.actual, levels)[..., : truth.units]

    def _unscaled(self, metric: Metric) -> Floats:
        actual, levels = self._actual, self._spec.levels
        if (given := self._spec.distribution) and metric.kind in DISTRIBUTION_LOSSES:
            return distributions.losses(given, metric.kind, actual, self._quantiles)
        bounds = [self._quantiles[position] for position in metric.quantiles]
        match metric.kind:
            case MetricKind.ABSOLUTE_ERROR | MetricKind.MASE | MetricKind.WAPE:
                return np.abs(self._point - actual)
            case MetricKind.RMSE | MetricKind.RMSSE:
                # Their pooling takes the square and the root.
                return np.abs(self._point - actual)
            case MetricKind.SMAPE:
                return scoring.symmetric_percent_error(actual, self._point)
            case MetricKind.BIAS:
                return self._point - actual
            case MetricKind.SCALED_PINBALL if not bounds:
                return self._interval_scores() / 2
            case MetricKind.WIS | MetricKind.WQL:
                return self._interval_scores()
            case MetricKind.PINBALL | MetricKind.SCALED_PINBALL:
                return scoring.pinball(actual, bounds[0], levels[metric.quantiles[0]])
            case MetricKind.WINKLER:
                return scoring.winkler(
                    actual, bounds[0], bounds[1], 2 * levels[metric.quantiles[0]]
                )
            case MetricKind.COVERAGE:
                return scoring.coverage(actual, *bounds)
            case MetricKind.WIDTH:
                return np.asarray(bounds[1] - bounds[0])
            case _:
                return np.asarray(100 * (np.exp(bounds[1]) - np.exp(bounds[0])))


@dataclass(frozen=True)
class Logged:
    """Rows in the layout of `load_predictions`, whose text may be categories.

    Those that the gate computes are never late.
    """

    parts: Sequence[Callable[[], pl.DataFrame]]
    """Each reads some of the rows, since all of them take many times the memory of their grid."""
    at: int = EARLIEST
    opened_before: Sequence[Span] = ()
    former_deadlines: Sequence[FormerDeadline] = ()
    untested: bool = False

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "Logged":
        return cls([partial(rows.slice, *part) for part in parts_of(len(rows), rows.columns)])

    @cached_property
    def series(self) -> set[str]:
        return {name for read in self.parts for name in read()["series"].unique()}


def forecasts_from(
    archive: Archive, origins: Times, logged: Sequence[Logged], published: Publications | None
) -> dict[str, Forecasts]:
    """Return the grid of every model that is not a baseline, from rows in the order logged.

    `published` is given for an analysis whose outcomes arrive, in which late rows are ineligible.
    """
    spec, models = archive.spec, _predicting(archive.spec)
    shape = len(spec.horizons), len(archive.series), len(origins)
    values = np.empty((len(spec.value_columns), len(models), *shape))
    reasons = reasons_from(archive, origins, logged, published, values)
    in_returns = spec.protocol.units.predictions is Unit.LOG_RETURN
    forecasts = {}
    for model, grid in zip(models, values.swapaxes(0, 1), strict=True):
        grid[:, reasons[model] == Reason.NO_ROW] = np.nan
        forecasts[model] = Forecasts(
            _point(spec, model, grid), grid[1:], reasons[model], in_returns
        )
    return forecasts


def reasons_from(
    archive: Archive,
    origins: Times,
    logged: Sequence[Logged],
    published: Publications | None,
    values: Floats | None = None,
) -> dict[str, Reasons]:
    """Return the reasons alone of `forecasts_from`. The rows that count are put in any `values`."""
    spec, models = archive.spec, _predicting(archive.spec)
    shape = len(models), len(spec.horizons), len(archive.series), len(origins)
    reasons = np.full(np.prod(shape), Reason.NO_ROW, dtype=np.int8)

    def place(batch: Logged, rows: pl.DataFrame) -> None:
        cells = rows["cell"].to_numpy()
        late = _lateness(spec, batch, rows, published)
        if batch.untested and batch.opened_before and not published:
            is_opened = late_causes(spec, rows, EARLIEST, opened=batch.opened_before) != Late.NO
            late[is_opened] = Reason.LOGGED_AFTER_OPENING
        if late.any():
            # A late row only fills a gap, so that it can never displace a timely one.
            counts = (late == 0) | (reasons[cells] == Reason.NO_ROW)
            rows, cells, late = rows.filter(counts), cells[counts], late[counts]
        is_barred = late != 0 if published else late == Reason.LOGGED_AFTER_OPENING
        reasons[cells] = np.where(is_barred, late, rows["reason"].to_numpy())
        if values is not None:
            for own, name in zip(values, spec.value_columns, strict=True):
                own.reshape(-1)[cells] = rows[name].to_numpy()

    for batch in logged if models else ():
        for rows in _in_parts(archive, origins, models, batch):
            place(batch, rows.drop_nulls("cell"))
        if published:
            published.record(batch.at)
    return dict(zip(models, reasons.reshape(shape), strict=True))


def _predicting(spec: ForecastSpec) -> list[str]:
    return [name for name in spec.models if name not in spec.baselines]


def _point(spec: ForecastSpec, model: str, grid: Floats) -> Floats:
    """Return a model's point forecasts, for which its medians may serve."""
    if spec.distribution and spec.distribution.form is Form.SAMPLE:
        return distributions.median(grid[1:])
    median_serves = not spec.gives_point(model) and 0.5 in spec.levels
    return np.asarray(grid[1 + spec.levels.index(0.5) if median_serves else 0])


def scored_columns(spec: ForecastSpec) -> list[str]:
    """Return the stored columns that scoring reads."""
    return [*KEY, *spec.value_columns, "status", *PROVENANCE_TIMES]


def count_unplaced(archive: Archive, origins: Times, batch: Logged) -> int:
    """Count the rows that lie off the planned grid."""
    return sum(rows["cell"].null_count() for rows in _in_parts(archive, origins, None, batch))


class _Places:
    """Finds cells among some names. A cast to an Enum would read every name for every part."""

    def __init__(self, names: Sequence[str]) -> None:
        # The codes keep their meaning only while these categories are held.
        self._names = pl.Series(names, dtype=pl.Categorical)
        codes = self._names.to_physical().to_numpy()
        places = np.full(int(codes.max(initial=0)) + 2, -1)
        places[codes] = np.arange(len(codes))
        self._places = pl.Series(places).replace(-1, None)

    def of(self, cells: pl.Series) -> pl.Series:
        """Return each cell's place, or null."""
        codes = cells.cast(pl.Categorical).to_physical().clip(upper_bound=len(self._places) - 1)
        return self._places.gather(codes).alias(cells.name)


def _in_parts(
    archive: Archive, origins: Times, models: Sequence[str] | None, batch: Logged
) -> Iterator[pl.DataFrame]:
    """Yield the rows on the scale, each with its own reason and its cell in the flattened grid.

    The cell is null off the grid. Without `models`, only whether it is null has a meaning.
    """
    spec, series = archive.spec, _Places(archive.series)
    if spec.protocol.series is None and len(archive.series) == 1:
        whole = pl.concat(read() for read in batch.parts)
        batch = Logged.of(_as_lone_series(spec, archive.series[0], whole))

    def locate(read: Callable[[], pl.DataFrame]) -> pl.DataFrame:
        rows = read()
        names = _Places(models or rows["model"].unique().to_list())
        return _checked(spec, _in_cells(archive, origins, names, series, rows))

    return in_order(locate, batch.parts)


def _as_lone_series(spec: ForecastSpec, name: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Give rows the name of the outcomes' only series, if either side leaves it unnamed."""
    rows = rows.with_columns(pl.col("model", "series").cast(pl.String))
    # How a participant names the series has no bearing on anyone else's rows.
    owner = pl.when(pl.col("model").is_in(spec.participants)).then("model")
    is_lone = pl.col("series").n_unique().over(owner) == 1
    is_meant = is_lone & ((pl.col("series") == "") | (name == ""))
    return rows.with_columns(series=pl.when(is_meant).then(pl.lit(name)).otherwise("series"))


def _in_cells(
    archive: Archive, origins: Times, models: _Places, series: _Places, rows: pl.DataFrame
) -> pl.DataFrame:
    spec = archive.spec
    rows = rows.with_columns(
        positions(spec.calendar, pl.col(pl.Datetime)),
        models.of(rows["model"]),
        series.of(rows["series"]),
        name="model",
    )
    origin = pl.col("origin_at")
    if spec.from_end:
        ends = pl.lit(pl.Series(archive.ends).gather(rows["series"]))
        rows = rows.with_columns(pl.col("origin_at", "target_at", *PROVENANCE_TIMES) - ends)
        rows = rows.with_columns(origin.fill_null(implied_origin(spec, pl.col("target_at"))))

    def place(times: pl.Expr, planned: Sequence[int] | Times) -> pl.Expr:
        places = pl.int_range(len(planned), eager=True)
        return times.replace_strict(pl.Series(planned), places, default=None)

    horizon = place(pl.col("target_at") - spec.counted_from(origin), spec.horizons)
    cell = (pl.col("model") * len(spec.horizons) + horizon) * len(archive.series) + pl.col("series")
    cell = cell * len(origins) + place(origin, origins)
    codes = {status: int(reason) for status, reason in _STATUS_REASONS.items()}
    declared = by_distinct(
        rows["status"], lambda given: given.replace_strict(codes, default=int(Reason.SCORED))
    )
    reason = (
        pl.when(pl.col("input_available_at") > origin)
        .then(int(Reason.INPUT_AFTER_ORIGIN))
        .when(pl.col("selection_data_through") > origin)
        .then(int(Reason.SELECTION_AFTER_ORIGIN))
        .otherwise(pl.lit(declared).fill_null(int(Reason.SCORED)))
    )
    return rows.select(
        pl.col("name").alias("model"),
        "origin_at",
        "target_at",
        *spec.value_columns,
        cell=cell,
        reason=reason.cast(pl.Int8),
    )


def late_causes(
    spec: ForecastSpec,
    rows: pl.DataFrame,
    logged_at: int,
    published: Flags | None = None,
    opened: Sequence[Span] = (),
    former: Sequence[FormerDeadline] = (),
) -> NDArray[np.int8]:
    """Return a `Late` for each row, given its model and the positions of its origin and target."""
    calendar, due = spec.calendar, _due_times(spec, rows, former)
    targets = instants_at(calendar, rows["target_at"].to_numpy()).to_physical().to_numpy()
    # To open any part of a month is to open that month.
    opened = [Span(*calendar.widened(span.first, span.last)) for span in opened]
    return lateness(logged_at, targets, due=due, published=published, opened=opened)


def _due_times(
    spec: ForecastSpec, rows: pl.DataFrame, former: Sequence[FormerDeadline]
) -> Times | None:
    calendar, origin = spec.calendar, pl.col("origin_at")

    def time_after(position: pl.Expr, delay: str) -> Times:
        moments = after(calendar, instants(calendar, position), delay)
        return rows.with_columns(at=moments.to_physical())["at"].to_numpy()

    def due(delay: str | None, grace: Mapping[str, str]) -> Times:
        times = time_after(origin, delay) if delay else np.full(len(rows), np.iinfo(np.int64).max)
        if spec.moved:
            times = with_moves(times, time_after(origin, "0s"), spec.moved)
        if not grace:
            return times
        lengths = {model: micros(length) for model, length in grace.items()}
        more = rows["model"].cast(pl.String).replace_strict(lengths, default=0).to_numpy()
        first_target = pl.lit(min(spec.horizons), pl.Int64) + spec.counted_from(origin)
        first_outcome = time_after(first_target, spec.release_lag)
        return np.asarray(np.maximum(times, np.minimum(times + more, first_outcome - 1)))

    if not (spec.protocol.deadline or former or spec.moved):
        return None
    closed = ((one, due(one.delay, dict(one.grace))) for one in former)
    return not_reopened(due(spec.protocol.deadline, spec.grace), closed)


def _lateness(
    spec: ForecastSpec, batch: Logged, rows: pl.DataFrame, published: Publications | None
) -> Reasons:
    """Return why each row is late, or zero. Without `published`, only the deadline matters."""
    if published is None:
        late = late_causes(spec, rows, batch.at, former=batch.former_deadlines)
    else:
        known = published.published_by(rows["cell"].to_numpy(), batch.at)
        late = late_causes(spec, rows, batch.at, known, batch.opened_before, batch.former_deadlines)
    return np.array([_LATE_REASONS[cause] for cause in Late], dtype=np.int8)[late]


def _checked(spec: ForecastSpec, rows: pl.DataFrame) -> pl.DataFrame:
    """Fail the rows that cannot be scored as they stand, and put the values on the scale."""

    def giving(gives: Callable[[str], bool]) -> Flags:
        models, lengths = runs_of(rows["model"])
        return models.is_in(list(filter(gives, models.unique()))).to_numpy().repeat(lengths)

    values = rows.select(spec.value_columns).to_numpy(order="fortran").T
    has_quantiles, used = giving(spec.gives_quantiles), np.empty(values.shape, bool)
    used[0], used[1:] = giving(spec.gives_point), has_quantiles | bool(spec.distribution)
    if spec.distribution and spec.distribution.form is Form.SAMPLE:
        # A prediction may have fewer samples than there are places, but not none.
        used[2:] = ~np.isnan(values[2:])
    scaled = on_scale(values, spec.scale, spec.protocol.units.predictions)
    faults = np.zeros(len(rows), np.int8)
    faults[has_quantiles & (values[2:] < values[1:-1]).any(axis=0)] = Reason.CROSSED_QUANTILES
    faults[(used > np.isfinite(scaled)).any(axis=0)] = Reason.OUTSIDE_SCALE
    faults[(used > np.isfinite(values)).any(axis=0)] = Reason.NON_FINITE
    declared = rows["reason"].to_numpy()
    reasons = pl.Series("reason", np.where(declared == Reason.SCORED, faults, declared))
    return rows.with_columns(reasons, *map(pl.Series, spec.value_columns, scaled))
