"""From logged rows of predictions to each model's grid: which row counts, and whether it may."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from foreseal.evaluators.forecast.forecasts import Forecasts, Reason, Reasons
from foreseal.evaluators.forecast.intake.layouts import KEY, PROVENANCE_TIMES
from foreseal.evaluators.forecast.intake.screening import value_columns
from foreseal.evaluators.forecast.plan import EARLIEST, LATEST, Plan
from foreseal.evaluators.forecast.publications import Publications
from foreseal.evaluators.forecast.releases import Releases, Times, on_scale
from foreseal.stats.inference import Floats
from foreseal.study.contract import Span
from foreseal.times import micros, to_micros

_STATUS_REASONS = {
    "abstained": Reason.ABSTAINED,
    "failed": Reason.REPORTED_FAILURE,
    "missing": Reason.REPORTED_MISSING,
    "ineligible": Reason.REPORTED_INELIGIBLE,
    "exception": Reason.EXCEPTION,
}


@dataclass(frozen=True)
class Logged:
    """Rows in the layout of `load_predictions`. Those that the gate computes are never late."""

    rows: pl.DataFrame
    at: int = EARLIEST
    opened_before: Sequence[Span] = ()


def forecasts_from(
    releases: Releases, origins: Times, logged: Sequence[Logged], published: Publications | None
) -> dict[str, Forecasts]:
    """The grid of every model that is not a baseline, from rows in the order of the log.

    `published` is given for an analysis whose outcomes arrive, in which late rows are ineligible.
    """
    plan = releases.plan
    models = [name for name in plan.models if name not in plan.baselines]
    shape = (len(models), len(plan.horizons), len(releases.series), len(origins))
    located = [_located(plan, releases.series, origins, models, batch) for batch in logged]
    values = np.full((1 + len(plan.levels), np.prod(shape)), np.nan)
    reasons = np.full(np.prod(shape), Reason.NO_ROW, dtype=np.int8)
    for batch, rows in zip(logged, located, strict=True):
        cells = rows["cell"].to_numpy()
        late = _lateness(plan, batch, rows, published)
        if late.any():
            # A late row only fills a gap, so that it can never displace a timely one.
            counts = (late == 0) | (reasons[cells] == Reason.NO_ROW)
            rows, cells, late = rows.filter(counts), cells[counts], late[counts]
        declared = rows["reason"].to_numpy()
        reasons[cells] = np.where(late == 0, declared, late) if published else declared
        for target, column in zip(values, value_columns(plan), strict=True):
            target[cells] = rows[column].to_numpy()
    grids = values.reshape(-1, *shape).swapaxes(0, 1)
    return {
        name: _checked(plan, name, grid, own)
        for name, grid, own in zip(models, grids, reasons.reshape(shape), strict=True)
    }


def scored_columns(plan: Plan) -> list[str]:
    """The stored columns that scoring reads."""
    return [*KEY, *value_columns(plan), "status", *PROVENANCE_TIMES]


def _located(
    plan: Plan, series: Sequence[str], origins: Times, models: Sequence[str], batch: Logged
) -> pl.DataFrame:
    """The planned rows, each with its cell in the flattened grid and the reason it declares."""
    rows = batch.rows.with_columns(pl.col(pl.Datetime).to_physical())
    if plan.protocol["series"] is None and len(series) == 1:
        names = rows["series"].unique().to_list()
        if len(names) == 1 and "" in (names[0], series[0]):
            rows = rows.with_columns(series=pl.lit(series[0]))
    origin = pl.col("origin_at")
    axes: list[tuple[pl.Expr, Sequence[str] | Sequence[int] | Times]] = [
        (pl.col("model"), models),
        (pl.col("target_at") - origin, plan.horizons),
        (pl.col("series"), series),
        (origin, origins),
    ]
    cell = pl.lit(0, pl.Int64)
    for column, labels in axes:
        places = pl.int_range(len(labels), eager=True)
        cell = cell * len(labels) + column.replace_strict(pl.Series(labels), places, default=None)
    codes = {status: int(reason) for status, reason in _STATUS_REASONS.items()}
    reason = (
        pl.when(pl.col("input_available_at") > origin)
        .then(int(Reason.INPUT_AFTER_ORIGIN))
        .when(pl.col("selection_data_through") > origin)
        .then(int(Reason.SELECTION_AFTER_ORIGIN))
        .otherwise(pl.col("status").replace_strict(codes, default=int(Reason.SCORED)))
    )
    return rows.select(
        "origin_at", "target_at", *value_columns(plan), cell=cell, reason=reason.cast(pl.Int8)
    ).drop_nulls("cell")


def _lateness(
    plan: Plan, batch: Logged, rows: pl.DataFrame, published: Publications | None
) -> Reasons:
    """Why each row is late, or zero. Without `published`, only the deadline matters."""
    late = np.zeros(len(rows), dtype=np.int8)
    if published is not None:
        targets = rows["target_at"].to_numpy()
        for span in batch.opened_before:
            first = to_micros(span.first) if span.first else EARLIEST
            last = to_micros(span.last) if span.last else LATEST
            late[(first <= targets) & (targets <= last)] = Reason.LOGGED_AFTER_OPENING
        late[published.published_by(rows["cell"].to_numpy(), batch.at)] = (
            Reason.LOGGED_AFTER_OUTCOME
        )
    if deadline := plan.protocol["deadline"]:
        due = rows["origin_at"].to_numpy() + micros(deadline)
        late[batch.at > due] = Reason.LOGGED_AFTER_DEADLINE
    return late


def _checked(plan: Plan, model: str, grid: Floats, reasons: Reasons) -> Forecasts:
    """Fail what cannot be scored as it stands, and put the rest on the scale."""
    units = plan.protocol["units"]["predictions"]
    given = grid[0 if plan.gives_point(model) else 1 : None if plan.gives_quantiles(model) else 1]
    faults = np.zeros_like(reasons)
    if plan.gives_quantiles(model):
        faults[(grid[2:] < grid[1:-1]).any(axis=0)] = Reason.CROSSED_QUANTILES
    finite = np.isfinite(given).all(axis=0)
    given[:] = on_scale(given, plan.scale, units)
    faults[~np.isfinite(given).all(axis=0)] = Reason.OUTSIDE_SCALE
    faults[~finite] = Reason.NON_FINITE
    median_serves = not plan.gives_point(model) and 0.5 in plan.levels
    point = grid[1 + plan.levels.index(0.5) if median_serves else 0]
    reasons = np.where(reasons == Reason.SCORED, faults, reasons)
    return Forecasts(point, grid[1:], reasons, in_returns=units == "log_return")
