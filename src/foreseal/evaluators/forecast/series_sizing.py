"""What `check` says where series are the unit: how many there are, and how many a claim needs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from foreseal.calendars import LATEST
from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast.across_series import (
    as_items,
    too_small,
)
from foreseal.evaluators.forecast.archive import Archive, Times, planned_series
from foreseal.evaluators.forecast.baselines import Baselines
from foreseal.evaluators.forecast.clusters import cluster_numbers
from foreseal.evaluators.forecast.forecasts import Forecasts
from foreseal.evaluators.forecast.spec import Baseline, BaselineKind, ForecastSpec
from foreseal.evaluators.forecast.strata import Strata
from foreseal.evaluators.forecast.window import Field, Window, units_of
from foreseal.evaluators.forecast.wording import FEWEST_PERIODS, ONE_PERIOD, ForecastWording
from foreseal.evaluators.interface import Sizing
from foreseal.evaluators.shared.counting import decode_keys
from foreseal.evaluators.shared.verdicts import UNWINNABLE
from foreseal.records import Json
from foreseal.stats.answers import Sample
from foreseal.stats.inference import Floats, ratio
from foreseal.stats.item_power import Counts, Factor, Pilot, pilot
from foreseal.stats.items import size_of
from foreseal.stats.ranking import Ints
from foreseal.study.verdict import Claim
from foreseal.words import listed

TYPICAL_GAIN = 0.1
DEPARTURE = 0.5
TOO_LITTLE_DATA = "The training or pilot data is too short or too flat to estimate power."
_LEAST_IN_A_PILOT = 5
_NAMED = 5


def size_blind(spec: ForecastSpec, keys: bytes | None) -> Sizing:
    """Count the series that can be scored, and refuse too few. No value is read."""
    if not (spec.over_series and spec.candidates):
        return Sizing()
    facts: Json = {"least_series": spec.least_series}
    if spec.protocol.bootstrap.cluster:
        facts["least_clusters"] = spec.least_units
    origins, size = np.array(spec.holdout.origins), None
    periods = max(len(origins) // spec.block, 1)
    if keys:
        outcomes = decode_keys(keys)
        archive = Archive(spec, outcomes, planned_series(spec, outcomes, LATEST))
        clusters = None
        if spec.protocol.bootstrap.cluster:
            named = outcomes.select("series", "cluster").unique().drop_nulls()
            clusters = cluster_numbers(named, archive.series)
        with np.errstate(all="ignore"):
            truth = archive.truth(origins, LATEST)
        scorable = np.flatnonzero(truth.known.any(axis=(0, 2)))
        size = size_of(Sample(len(archive.series), cluster=clusters), scorable)
        periods = units_of(archive, truth, clusters).count_of_periods
        facts |= {"series": size.items} | ({"clusters": size.units} if size.clustered else {})
    elif spec.protocol.series and not spec.protocol.bootstrap.cluster:
        size = size_of(Sample(len(spec.protocol.series)), np.arange(len(spec.protocol.series)))
    if size and (cause := too_small(spec, size)):
        instead = 'resample over = "origins" with many origins'
        if spec.season_end is not None:
            instead = "leave candidates.models empty, to rank models without a test"
        raise InvalidInput(
            UNWINNABLE,
            [f"the holdout has {ForecastWording().reason(cause)}"],
            hint=f"add series, or {instead}",
        )
    return Sizing(facts | {"periods": periods}, warnings=tuple(_cautions(spec, periods)))


def _cautions(spec: ForecastSpec, periods: int) -> Iterator[str]:
    origins = len(spec.holdout.origins)
    if periods == 1 and origins > 1:
        yield (
            "The origins make no two periods that all series share, so the claim will be about "
            f"{ONE_PERIOD}."
        )
    elif 1 < periods < FEWEST_PERIODS:
        yield (
            f"With only {periods} periods, a gain must be large and steady to be shown, however "
            f"many series there are. For a claim about {ONE_PERIOD}, set protocol.bootstrap.block "
            f"to {origins}."
        )


@dataclass(frozen=True)
class _Panel(Pilot):
    """A pilot across series, whose periods add a variance that no number of series removes."""

    of_periods: float = 0.0
    df_of_periods: float = math.inf

    def error(self, planned: Counts) -> tuple[float, float]:
        se, df = super().error(planned)
        return math.sqrt(se**2 + self.of_periods), min(df, self.df_of_periods)


def flat_series(archive: Archive, origins: Times) -> Iterator[str]:
    """Warn of series that leave the primary loss without a scale. Counts see no value."""
    spec = archive.spec
    if not spec.primary_is_scaled or not len(archive.frame):
        return
    scales = archive.scales(origins)
    if scales is None or not (is_flat := scales.absolute[:, -1] == 0).any():
        return
    left, names = int((~is_flat).sum()), np.array(archive.series)[is_flat]
    yield (
        f"{len(names):,} series never change over a season before the training data's last "
        f"origin, so {spec.primary} may have a zero scale there: {listed(names, _NAMED)}. Predict "
        f"them too, since the counts before the opening expect them. That leaves {left:,}, and a "
        f"test needs {spec.least_series:,}."
    )


def estimate_power(
    archive: Archive, origins: Times, clusters: Ints | None, weights: Floats | None
) -> tuple[Json, list[str]]:
    """Return how many series the claim needs if the holdout is as noisy as this data."""
    spec = archive.spec
    if not len(archive.frame):
        return {}, [TOO_LITTLE_DATA]
    window = _stand_ins(archive, origins, clusters, weights)
    primary = spec.metrics[spec.primary]
    metric = primary if primary.needs_point else spec.metrics["absolute_error"]
    (ours, our_cells), (theirs, their_cells) = (
        window.attempts[name].losses(metric) for name in (spec.candidates[0], spec.comparators[0])
    )
    rival, reference = (
        window.series_means(own, our_cells & their_cells, metric.pooling) for own in (ours, theirs)
    )
    found = pilot(*as_items(rival.of_series[0], reference.of_series[0], window.units), 0, 0)
    if found is None or found.found.size.units < _LEAST_IN_A_PILOT:
        return {}, [TOO_LITTLE_DATA]
    panel, series = _Panel(found.found, found.counts, found.components), found.found.size.items
    if window.units.periods is not None:
        planned = spec.holdout_blocks
        variance = rival.minus(reference, window.units).variance_of_periods(window.units)[0][0]
        variance = np.nan_to_num(variance) * window.units.count_of_periods / planned
        panel = replace(panel, of_periods=float(variance), df_of_periods=planned - 1)

    decision, mean = spec.decision, found.found.against_value
    target = decision.margin or decision.min_improvement or TYPICAL_GAIN
    sides = 2 if decision.claim is Claim.EQUIVALENT else 1
    tail = sides * decision.alpha / spec.standard(spec.holdout).first_share / 2
    planned_count = len(archive.series)
    needs = panel.needs({Factor.ITEMS: planned_count}, [target * mean] * sides, tail)
    enough = needs.enough[Factor.ITEMS]
    needed = enough and max(enough, spec.least_series)
    estimates = {
        "series_used": series,
        "smallest_detectable_improvement": needs.detectable / mean,
        "margin" if decision.margin else "assumed_improvement": target,
        "series_for_80_percent_power": needed,
    }
    if needed and needed <= planned_count:
        return estimates, []
    remedy = f"about {needed:,} series" if needed else "more periods, since no more series suffice"
    return estimates, [
        f"With {planned_count:,} series, there is 80% power to detect an improvement of about "
        f"{needs.detectable / mean:.1%}. {'Its margin of' if decision.margin else 'One of'} "
        f"{target:.1%} would take {remedy}."
    ]


def _stand_ins(
    archive: Archive, origins: Times, clusters: Ints | None, weights: Floats | None
) -> Window:
    """Forecast the data's last stretch with two stand-ins, since no candidate has forecast yet.

    The first comparator stands for itself if it is a simple baseline, and otherwise persistence
    does. The candidate's stand-in departs from it towards another baseline, in each series by a
    fixed share of its error.
    """
    spec = archive.spec
    baselines, persistence = Baselines(archive, origins), Baseline("", BaselineKind.PERSISTENCE)
    first = spec.baselines.get(spec.comparators[0], persistence)
    first = persistence if first.trained else first
    other = persistence
    # A season of one step repeats the last value too.
    if first.kind is BaselineKind.PERSISTENCE or first.window == spec.step:
        other = Baseline("", BaselineKind.DRIFT, max(*spec.horizons, spec.step))
    reference = baselines.forecasts(first)
    departure = baselines.forecasts(other).point - reference.point

    def window(rival: Forecasts) -> Window:
        forecasts = dict.fromkeys(spec.models, reference) | {spec.candidates[0]: rival}
        strata = Strata.none(len(archive.series), len(origins))
        return Window(Field(archive, origins, forecasts, strata, clusters, weights), LATEST)

    error, counted = window(reference).attempts[spec.comparators[0]].losses(spec.metrics["bias"])
    departure = np.nan_to_num(departure)
    typical, own = (
        np.abs(np.where(counted, one[..., : counted.shape[-1]], 0)).sum(axis=(0, 2))
        for one in (error, departure)
    )
    share = np.nan_to_num(DEPARTURE * ratio(typical, own))[:, None]
    return window(replace(reference, point=reference.point + share * departure))


def origins_like_the_holdout(spec: ForecastSpec, times: Times) -> Times:
    """Return the holdout's origins, moved so that their last target is the last of these times."""
    origins = np.array(spec.holdout.origins)
    if not len(times):
        return origins
    origins += times.max() - max(spec.horizons) - origins[-1]
    return origins[min(int(np.searchsorted(origins, times.min())), len(origins) - 1) :]
