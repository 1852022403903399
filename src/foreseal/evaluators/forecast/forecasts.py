"""One model's attempts on the planned grid: what became of each, and its losses."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from foreseal.evaluators.forecast.names import Metric
from foreseal.evaluators.forecast.plan import Plan
from foreseal.evaluators.forecast.releases import Flags, Truth
from foreseal.stats import scoring
from foreseal.stats.inference import Floats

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


STATUSES = {
    "scored": range(Reason.SCORED, Reason.NO_ROW),
    "failed": range(Reason.REPORTED_FAILURE, Reason.LOGGED_AFTER_DEADLINE),
    "abstained": range(Reason.ABSTAINED, Reason.REPORTED_FAILURE),
    "missing": range(Reason.NO_ROW, Reason.ABSTAINED),
    "ineligible": range(Reason.LOGGED_AFTER_DEADLINE, len(Reason)),
}


@dataclass(frozen=True)
class Forecasts:
    """By horizon, series and origin, before any outcome is known. Quantiles lead with levels."""

    point: Floats
    quantiles: Floats
    reasons: Reasons
    in_returns: bool = False
    """The values are log returns already, not log prices."""


class Attempts:
    """Forecasts beside their outcomes. Losses stop at the last origin that can be scored."""

    def __init__(self, plan: Plan, forecasts: Forecasts, truth: Truth) -> None:
        self._plan = plan
        usable = (forecasts.reasons == Reason.SCORED) | (forecasts.reasons == Reason.NO_HISTORY)
        self.reasons = np.where(usable & ~truth.known, Reason.NO_OUTCOME, forecasts.reasons)
        self.absent = bool((forecasts.reasons == Reason.NO_ROW).all())
        units = np.s_[..., : truth.units]
        self.scored: Flags = self.reasons[units] == Reason.SCORED
        self._actual, self._start = truth.actual[units], truth.at_origin[units]
        self._point, self._quantiles = forecasts.point[units], forecasts.quantiles[units]
        if plan.scale == "log_return":
            if not forecasts.in_returns:
                self._point = self._point - self._start
                self._quantiles = self._quantiles - self._start
            self._start = np.zeros_like(self._start)

    @property
    def unscored(self) -> int:
        return int(np.count_nonzero(self.reasons))

    def losses(self, metric: Metric) -> tuple[Floats, Flags]:
        """The metric's values and where they count: `scored` itself, unless some are undefined."""
        if metric.kind == "direction_error":
            dead_zone = self._plan.decision["direction_dead_zone"]
            changes = self._point - self._start, self._actual - self._start
            wrong, defined = scoring.direction_error(*changes, dead_zone)
            return wrong, self._within(defined)
        if metric.kind in ("percent_error", "percent_bias"):
            percent, defined = self._percent_bias()
            signed = metric.kind == "percent_bias"
            return percent if signed else np.abs(percent), self._within(defined)
        return self._always_defined(metric), self.scored

    def _within(self, defined: Flags) -> Flags:
        return self.scored & defined if (self.scored > defined).any() else self.scored

    def _percent_bias(self) -> tuple[Floats, Flags]:
        point, actual = self._point, self._actual
        if self._plan.scale == "log_return":
            return 100 * np.expm1(point - actual), self.scored
        if self._plan.scale == "log1p":
            point, actual = np.expm1(point), np.expm1(actual)
        return 100 * (point - actual) / np.abs(actual), actual != 0

    def _always_defined(self, metric: Metric) -> Floats:
        actual, levels = self._actual, self._plan.levels
        bounds = [self._quantiles[position] for position in metric.quantiles]
        match metric.kind:
            case "absolute_error":
                return np.abs(self._point - actual)
            case "bias":
                return self._point - actual
            case "wis":
                return scoring.weighted_interval_score(actual, self._quantiles, levels)
            case "pinball":
                return scoring.pinball(actual, bounds[0], levels[metric.quantiles[0]])
            case "winkler":
                return scoring.winkler(
                    actual, bounds[0], bounds[1], 2 * levels[metric.quantiles[0]]
                )
            case "coverage":
                return scoring.coverage(actual, *bounds)
            case "width":
                return np.asarray(bounds[1] - bounds[0])
            case _:
                return np.asarray(100 * (np.exp(bounds[1]) - np.exp(bounds[0])))
