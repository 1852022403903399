"""The `scores` rows: each model's own means, and its skill against the first comparator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import isfinite

import numpy as np

from foreseal.evaluators.forecast.means import (
    Tallier,
    Tally,
    observed_means,
    replicated_means,
    with_total,
)
from foreseal.evaluators.forecast.names import Metric
from foreseal.evaluators.forecast.releases import Flags
from foreseal.evaluators.forecast.window import Window, in_threads
from foreseal.stats.inference import Floats, percentile_intervals
from foreseal.study.contract import Json

SKILL = "skill"


@dataclass(frozen=True)
class _Summary:
    """Values and sizes in the order of `_Scorer._cells`."""

    values: Floats
    sizes: Floats
    tally: Tally


def score_rows(window: Window, metrics: Sequence[Metric], cutoff: str | None) -> list[Json]:
    by_model = in_threads("Scoring", _Scorer(window, metrics, cutoff).rows, window.plan.models)
    return [row for rows in by_model for row in rows]


class _Scorer:
    def __init__(self, window: Window, metrics: Sequence[Metric], cutoff: str | None) -> None:
        self._window, self._metrics, self._cutoff = window, metrics, cutoff
        self._plan = plan = window.plan
        self._named = [name for name in window.series if name]
        self._cells: list[tuple[str | None, str | None, str | None]] = [
            (horizon, None, stratum)
            for stratum, horizon in product(window.strata.names, [None, *plan.horizon_names])
        ]
        self._cells += [(None, name, None) for name in self._named]
        self._series_rows = [row for row, name in enumerate(window.series) if name]
        self._primary = plan.metrics[plan.primary]
        self._reference = window.attempts[plan.comparators[0]].losses(self._primary)

    def rows(self, model: str) -> list[Json]:
        attempts, tallier = self._window.attempts[model], Tallier(self._window.strata.members)
        metrics = [metric for metric in self._metrics if not self._plan.lacks(model, metric)]
        primary = attempts.losses(self._primary)
        summaries = [
            self._summary(tallier, *(primary if one is self._primary else attempts.losses(one)))
            for one in metrics
        ]
        # Where the reference scored all that the model did, skill needs no second tally of it.
        (ours, counted), (theirs, reference_counted) = primary, self._reference
        if (counted > reference_counted).any():
            counted = counted & reference_counted
            summaries.append(self._summary(tallier, ours, counted))
            own = len(summaries) - 1
        else:
            own = metrics.index(self._primary)
        summaries.append(self._summary(tallier, theirs, counted))

        rows: list[Json] = []
        replicates = replicated_means(self._window.resampler, _unstratified(summaries))
        for at, (summary, drawn) in enumerate(zip(summaries, replicates, strict=True)):
            if at == own:
                own_drawn = drawn
            if at < len(metrics):
                rows += self._metric_rows(model, metrics[at], summary, drawn)
        skill = 1 - summaries[own].values / summary.values
        skill_rows = self._rows(model, SKILL, skill, summary.sizes, 1 - own_drawn / drawn)
        skill_rows[0]["baseline_n"] = int(np.count_nonzero(reference_counted))
        return rows + skill_rows

    def _summary(self, tallier: Tallier, losses: Floats, counted: Flags) -> _Summary:
        tally = tallier.tally(losses, counted)
        values, sizes = tally.means.ravel(), with_total(tally.sizes).ravel()
        if self._named:
            sums = np.where(counted, losses, 0).sum(axis=-1).T[self._series_rows]
            counts = counted.sum(axis=-1).T[self._series_rows]
            values = np.append(values, observed_means(sums, counts)[:, 0])
            sizes = np.append(sizes, counts.sum(axis=1))
        return _Summary(values, sizes, tally)

    def _metric_rows(
        self, model: str, metric: Metric, summary: _Summary, drawn: Floats
    ) -> list[Json]:
        rows = self._rows(model, metric.name, summary.values, summary.sizes, drawn)
        if metric.kind == "coverage":
            nominal = round(1 - 2 * self._plan.levels[metric.quantiles[0]], 12)
            for row in rows:
                row["nominal"] = nominal
                row["gap"] = None if row["value"] is None else row["value"] - nominal
        return rows

    def _rows(
        self, model: str, metric: str, values: Floats, sizes: Floats, drawn: Floats
    ) -> list[Json]:
        cutoff = self._cutoff
        rows: list[Json] = [
            {
                "model": model,
                "metric": metric,
                "horizon": horizon,
                "series": series,
                "stratum": stratum,
                "cutoff": cutoff,
                "value": value if isfinite(value) else None,
                "n": size,
                "ci": None,
            }
            for (horizon, series, stratum), value, size in zip(
                self._cells, values.tolist(), sizes.astype(np.int64).tolist(), strict=True
            )
        ]
        lows, highs, _ = percentile_intervals(drawn[0].T)
        for row, low, high in zip(rows, lows.tolist(), highs.tolist(), strict=False):
            if row["value"] is not None and isfinite(low) and isfinite(high):
                row["ci"] = [low, high]
        return rows


def _unstratified(summaries: Sequence[_Summary]) -> Iterator[Tally]:
    """Only unstratified scores have intervals. Shared counts stay shared."""
    counts: dict[int, Floats] = {}
    for summary in summaries:
        tally = summary.tally
        yield Tally(tally.sums[:1], counts.setdefault(id(tally.counts), tally.counts[:1]))
