"""What the names of metrics and baselines mean, without loading any array library."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from foreseal.times import micros

POINT_METRICS = ("absolute_error", "percent_error", "bias", "percent_bias", "direction_error")
LOSSES = ("absolute_error", "percent_error", "pinball", "winkler", "wis")
"""The kinds of metric that can be primary: never negative, and lower is better."""

_BASELINE = re.compile(
    r"(persistence|ar1|best_simple)|(seasonal_naive|drift|ema_return)_([0-9]{1,9}[smhdw])"
)


@dataclass(frozen=True)
class Metric:
    name: str
    kind: str
    quantiles: tuple[int, ...] = ()
    """Positions among the protocol's levels: one for pinball, two for an interval."""

    @property
    def needs_point(self) -> bool:
        return self.kind in POINT_METRICS


@dataclass(frozen=True)
class Baseline:
    name: str
    kind: str
    window: int = 0
    """How far back it reads, in microseconds."""

    @property
    def trained(self) -> bool:
        return self.kind in ("ar1", "best_simple")


def baseline_named(name: str) -> Baseline | None:
    """The baseline that the evaluator computes under this name, if there is one."""
    match = _BASELINE.fullmatch(name)
    if match is None:
        return None
    return Baseline(name, match[1]) if match[1] else Baseline(name, match[2], micros(match[3]))


def metrics_for(levels: Sequence[float], scale: str) -> dict[str, Metric]:
    """Every metric that a protocol with these ascending quantile levels defines."""
    metrics = [Metric(name, name) for name in POINT_METRICS]
    metrics += [Metric(f"pinball_{q:.10g}", "pinball", (at,)) for at, q in enumerate(levels)]
    position = {round(level, 12): at for at, level in enumerate(levels)}
    kinds = ["winkler", "coverage", "width", *(["width_percent"] if scale == "log_return" else [])]
    for lower, level in enumerate(levels):
        upper = position.get(round(1 - level, 12), lower)
        if upper > lower:
            nominal = f"{100 * (1 - 2 * level):.10g}"
            metrics += [Metric(f"{kind}_{nominal}", kind, (lower, upper)) for kind in kinds]
    if levels:
        metrics.append(Metric("wis", "wis"))
    return {metric.name: metric for metric in metrics}
