"""What `check` says of a forecast plan: whether it could end as eligible, and its power."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from foreseal.calendars import LATEST, Months
from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast.adverse_origin import adverse_origin
from foreseal.evaluators.forecast.archive import Archive, Times, Truth
from foreseal.evaluators.forecast.baselines import Baselines
from foreseal.evaluators.forecast.clusters import cluster_numbers, read_clusters
from foreseal.evaluators.forecast.contests import guardrails
from foreseal.evaluators.forecast.forecasts import Attempts, Basis
from foreseal.evaluators.forecast.outcomes import OutcomeFiles, earlier_outcomes
from foreseal.evaluators.forecast.pieces import Abridged, Piece, Reach
from foreseal.evaluators.forecast.series_sizing import (
    DEPARTURE,
    TOO_LITTLE_DATA,
    TYPICAL_GAIN,
    estimate_power,
    flat_series,
    origins_like_the_holdout,
)
from foreseal.evaluators.forecast.spec import (
    Baseline,
    BaselineKind,
    ForecastSpec,
    MetricKind,
    Pooling,
    Stage,
)
from foreseal.evaluators.forecast.strata import read_membership
from foreseal.evaluators.forecast.training import TrainingOutcomes
from foreseal.evaluators.forecast.weights import read_weights, weights_of
from foreseal.evaluators.interface import Sizing
from foreseal.evaluators.shared.claims import tight_guardrail_warnings
from foreseal.evaluators.shared.family import Difference, Standard
from foreseal.evaluators.shared.power import eligibility, thin_sample_warnings
from foreseal.evaluators.shared.settings import PValue
from foreseal.evaluators.shared.verdicts import UNWINNABLE, Contest
from foreseal.records import Json
from foreseal.stats.inference import Floats, half_width, ratio
from foreseal.stats.least_sample import POWER
from foreseal.stats.resampling import block_sums
from foreseal.study.opened import Data
from foreseal.tables.positions import positions_of
from foreseal.times import micros

_PLAIN_BASELINES = (BaselineKind.PERSISTENCE.value, BaselineKind.BEST_SIMPLE.value)
_LEAST_BLOCKS = 4
HORIZONS_IN_A_BLOCK = 3
_MOST_BLOCKS = 10**9
_MOST_ORIGINS = 200_000
_MOST_ATTEMPTS = 2_500_000


def size(spec: ForecastSpec, folder: Path, data: Data, *, pilot: bool) -> Sizing:
    if not spec.candidates:
        return _size_leaderboard(spec)
    problems = [*_unwinnable_terms(spec)]
    for stage in spec.stages:
        problems += _unwinnable_stage(spec, stage)
    if problems:
        raise InvalidInput(UNWINNABLE, problems)
    spec.standard(spec.holdout).require_enough_replicates(spec.protocol.bootstrap.replicates)

    warnings = [*_cautions(spec), *_decision_cautions(spec), *_membership_gaps(spec, folder)]
    if spec.is_categorical or spec.season_end is not None:
        # The stand-ins for models need a series of numbers.
        if pilot:
            warnings.append("Power cannot be estimated for this target, so the pilot was not used.")
        blocks = spec.holdout_blocks
        if not spec.over_series:
            warnings += thin_sample_warnings(spec.standard(spec.holdout), blocks)
        return Sizing(_facts(spec), warnings=tuple(warnings))
    if spec.over_series:
        estimates, from_data = _size_across_series(spec, folder, data, pilot=pilot)
        return Sizing(_facts(spec), estimates, (*warnings, *from_data), tuple(from_data))
    fewest = min(len(stage.origins) for stage in spec.stages) // spec.block
    thin = tuple(thin_sample_warnings(spec.standard(spec.holdout), fewest))
    estimates, from_data = {}, []
    if sample := _sample(spec, data, pilot=pilot):
        archive = sample.archive()
        weights = weights_of(read_weights(spec, folder), archive.series)
        with np.errstate(all="ignore"):
            estimates, cautions = _estimate_power(archive, sample.origins, weights)
            from_data = cautions if pilot else [*_short_training(archive), *cautions]
    return Sizing(_facts(spec), estimates, (*warnings, *from_data, *thin), tuple(from_data))


def _sample(spec: ForecastSpec, data: Data, *, pilot: bool) -> Abridged | None:
    """Return what the stand-ins read of the pilot or the training data, if there is any."""
    pieces: Iterable[pl.DataFrame]
    if pilot:
        pieces = OutcomeFiles(spec, data)
    elif (spec.from_end and data.outcomes) or (
        spec.training and (data.outcomes or earlier_outcomes(spec, data))
    ):
        pieces = TrainingOutcomes(spec, data)
    else:
        return None
    origins = np.array(spec.holdout.origins)
    if not (spec.over_series and spec.from_end):
        times, series = _times_and_series(spec, pieces)
        times = times if pilot else times[times >= spec.reads_from]
        if spec.over_series:
            origins = origins_like_the_holdout(spec, times)
        elif len(times):
            origins = _latest_origins(spec, times, series)
    # The stand-ins drift over the longest horizon, or over a block.
    drift = max(*spec.horizons, spec.step) if spec.over_series else spec.block * spec.every
    reach = Reach(int(origins[0]), int(origins[-1]), max(drift, spec.longest_window))
    return Abridged.of(spec, pieces, origins, [reach], whole=pilot)


def _times_and_series(spec: ForecastSpec, pieces: Iterable[pl.DataFrame]) -> tuple[Times, int]:
    """Return the distinct times on the plan's grid, and the number of series."""
    times, series = pl.Series(dtype=pl.Int64), 0
    for rows in pieces:
        piece = Piece(spec, rows)
        times, series = times.append(pl.Series(piece.at)).unique(), series + len(piece.names)
    return times.sort().to_numpy(), series


def _size_across_series(
    spec: ForecastSpec, folder: Path, data: Data, *, pilot: bool
) -> tuple[Json, list[str]]:
    sample = _sample(spec, data, pilot=pilot)
    if sample is None:
        return {}, []
    archive = sample.archive()
    clusters = read_clusters(spec, data.outcomes or earlier_outcomes(spec, data))
    # A pilot has other series than those that the plan weights.
    weights = None if pilot else weights_of(read_weights(spec, folder), archive.series)
    with np.errstate(all="ignore"):
        numbers = cluster_numbers(clusters, archive.series)
        estimates, cautions = estimate_power(archive, sample.origins, numbers, weights)
    return estimates, cautions if pilot else [*flat_series(archive, sample.origins), *cautions]


def _size_leaderboard(spec: ForecastSpec) -> Sizing:
    """Size a plan that tests nothing, and so needs no least sample."""
    if problems := list(_unwinnable_terms(spec)):
        raise InvalidInput("The models could not be scored under this plan.", problems)
    return Sizing(_facts(spec), warnings=tuple(_cautions(spec)))


def _facts(spec: ForecastSpec) -> Json:
    origins = len(spec.holdout.origins)
    facts: Json = {"origins": origins, "effective_blocks": origins // spec.block}
    if spec.over_series:
        del facts["effective_blocks"]
    if spec.from_end:
        return facts
    if spec.shadow:
        facts["shadow_origins"] = len(spec.shadow.origins)
    return facts | {"last_outcome_matures": spec.calendar.spell(spec.maturity(spec.stages[-1]))}


def _unwinnable_terms(spec: ForecastSpec) -> Iterator[str]:
    needed = spec.spanned
    if spec.block < needed:
        yield (
            f"protocol.bootstrap.block: a block of {spec.block} origins is shorter than the "
            f"longest horizon; it needs at least {needed}"
        )
    for model in spec.models:
        if lack := spec.lacks(model, spec.metrics[spec.primary]):
            yield f"protocol.primary: {spec.primary} can never be tested, since {lack}"
    if spec.decision.max_direction_regression is not None and 0 in spec.horizons:
        yield "protocol.decision.max_direction_regression: a horizon of zero has no direction"


def _unwinnable_stage(spec: ForecastSpec, stage: Stage) -> Iterator[str]:
    origins, standard = len(stage.origins), spec.standard(stage)
    if origins < standard.min_pairs:
        yield f"the {stage.name} has {origins:,} origins, and min_pairs is {stage.min_pairs:,}"
    if origins // spec.block < standard.least_blocks and not spec.over_series:
        yield (
            f"the {stage.name}'s {origins:,} origins make {origins // spec.block:,} blocks of "
            f"{spec.block}, and min_blocks is {standard.least_blocks:,}; it needs "
            f"{standard.least_blocks * spec.block:,} origins"
        )
    if stage.cutoffs and spec.calendar.read(stage.cutoffs[-1]) < spec.maturity(stage):
        yield (
            f"the {stage.name}'s last cutoff, {stage.cutoffs[-1]}, comes before its last outcome "
            f"matures at {spec.calendar.spell(spec.maturity(stage))}"
        )


def _cautions(spec: ForecastSpec) -> Iterator[str]:
    if BaselineKind.SEASONAL_NAIVE in spec.submitted:
        yield "Without protocol.season, seasonal_naive is not computed, and must be submitted."
    for name in spec.comparators:
        if name in spec.submitted and name != BaselineKind.SEASONAL_NAIVE:
            for meant in get_close_matches(name, _PLAIN_BASELINES, 1, 0.85):
                yield f"{name!r} must be submitted. If you meant the baseline, write {meant!r}."
    if spec.has_scales and not spec.protocol.season:
        yield "Without protocol.season, scaled losses divide by a series' changes over one step."
    if len(spec.horizons) == 1 and spec.metrics[spec.primary].pooling is Pooling.ROOTS:
        yield (
            f"The root in {spec.primary} is taken over the horizons of each series and origin. "
            "With one horizon, it weighs large errors no more than the absolute error does."
        )
    if spec.decision.p_value is PValue.PERCENTILE:
        yield "Percentile p-values can reject a true null far more often than alpha."
    for pair in product(spec.candidates, spec.comparators):
        ours, theirs = (micros(spec.grace.get(name, "0s")) for name in pair)
        if ours > theirs and pair[1] in spec.submitted:
            yield f"{pair[0]} may submit later than {pair[1]}, and so may know more."
    arrives = spec.shadow or spec.prospective
    if arrives and spec.takes_submissions and spec.protocol.deadline is None:
        yield "Without protocol.deadline, a prediction counts until its outcome is available."
        if isinstance(spec.calendar, Months):
            yield (
                f"Values of {spec.calendar.name} count as unknown until their last day. If yours "
                "are measured sooner, such as on the first, give a deadline or available_at."
            )


def _decision_cautions(spec: ForecastSpec) -> Iterator[str]:
    decision, enough = spec.decision, HORIZONS_IN_A_BLOCK * spec.spanned
    yield from tight_guardrail_warnings(
        decision.margin, "max_horizon_regression", decision.max_horizon_regression
    )
    overlapping = spec.spanned > 1 and not spec.over_series
    if overlapping and spec.block < enough and spec.standard(spec.holdout).gated:
        rounds = len(spec.holdout.origins) - spec.protocol.max_cancelled_rounds
        blocks = rounds * (decision.min_participation or 1) // enough
        advice = f"To allow for that, set protocol.bootstrap.block to {enough:,} or more."
        if blocks < spec.standard(spec.holdout).least_blocks:
            advice = f"There are too few origins for blocks of {enough:,}, so doubt a narrow win."
        yield (
            f"A block of {spec.block:,} origins is short beside the longest horizon, which spans "
            f"{spec.spanned:,}. Errors persist beyond it, so gatekeeping can reject a true null "
            f"more often than alpha. {advice}"
        )


def _membership_gaps(spec: ForecastSpec, folder: Path) -> Iterator[str]:
    table = read_membership(spec, folder)
    if table is None or spec.from_end:
        return
    path, origins = spec.family.membership, spec.holdout.origins
    listed = pl.Series(positions_of(spec.calendar, table["origin_at"]))
    unlisted = pl.Series(origins).filter(~pl.Series(origins).is_in(listed.implode()))
    if len(unlisted) == len(origins):
        raise InvalidInput(
            f"{path} lists none of the planned origins.",
            hint=f"give it a row for each origin from {spec.calendar.spell(origins[0])} on",
        )
    if len(unlisted):
        yield (
            f"{path} does not list {len(unlisted):,} planned origins, the first at "
            f"{spec.calendar.spell(unlisted[0])}. They will be in no stratum."
        )


def _short_training(archive: Archive) -> Iterator[str]:
    folds = Baselines(archive, np.array([archive.spec.holdout.first])).folds()
    if any(fold["choice"] is None for fold in folds):
        yield "The training data at hand is too short to choose best_simple for the first fold."


def _estimate_power(
    archive: Archive, origins: Times, weights: Floats | None
) -> tuple[Json, list[str]]:
    """Return what a plan could detect if its holdout is as noisy as this data, with warnings.

    No candidate has forecast yet. Persistence stands in for the comparator. The candidate's
    stand-in departs from it along the latest block's drift, on average by a fixed share of its
    error.
    """
    spec = archive.spec
    by_horizon = _stand_in_losses(archive, origins, weights)
    persistence, rival, _ = by_horizon.sum(axis=1) * by_horizon.shape[-1] / by_horizon[0].sum()
    if len(persistence) < _LEAST_BLOCKS * spec.block or not np.isfinite(persistence + rival).all():
        return {}, [TOO_LITTLE_DATA]
    blocks = spec.holdout_blocks
    noise = _noise_of_a_block(rival - persistence, spec.block)
    detectable = _detectable(spec, noise, blocks, POWER)
    margin = spec.decision.margin
    floor = margin or spec.decision.min_improvement
    enough = bisect_left(
        range(_MOST_BLOCKS),
        True,
        lo=spec.standard(spec.holdout).least_blocks,
        key=lambda count: _detectable(spec, noise, count, POWER) <= floor,
    )
    needed = max(enough * spec.block, spec.holdout.min_pairs) if enough < _MOST_BLOCKS else None
    # A perfect candidate gains all of the comparator's loss, with all of that loss's noise.
    fails = _detectable(spec, _noise_of_a_block(persistence, spec.block), blocks, 0.5) > 1
    estimates = {
        "origins_used": len(persistence),
        "smallest_detectable_improvement": detectable,
        "origins_for_80_percent_power": needed,
        "perfect_candidate_would_fail": fails,
        "chance_of_eligibility": [
            {"true_improvement": gain}
            | chance_of_eligibility(spec, _block_means(spec, by_horizon), gain)
            for gain in _assumed_gains(spec, detectable)
        ],
    }
    warnings = []
    if fails:
        warnings.append("With so few blocks, even a perfect candidate would probably fail.")
    if needed and detectable > floor:
        warnings.append(
            f"The plan has 80% power to detect an improvement of about {detectable:.1%}. "
            f"Detecting its {'margin' if margin else 'floor'} of {floor:.1%} would take about "
            f"{needed:,} origins."
        )
    return estimates, warnings


def _assumed_gains(spec: ForecastSpec, detectable: float) -> list[float]:
    """Return a typical gain and the detectable one, or no gain for a claim with a margin."""
    if spec.decision.margin:
        return [0.0]
    floor = spec.decision.min_improvement
    gains = {max(TYPICAL_GAIN, min(2 * floor, (1 + floor) / 2)), round(detectable, 2)}
    return sorted(gain for gain in gains if floor < gain < 1)


def _block_means(spec: ForecastSpec, by_horizon: Floats) -> Floats:
    """Return the stand-ins' differences in each block, as `chance_of_eligibility` takes them."""
    persistence, rival, wrong = by_horizon
    pooled = (rival - persistence).sum(axis=0) / persistence.sum(axis=0).mean()
    shares = (rival - persistence) / persistence.mean(axis=1, keepdims=True)
    # Two models' direction errors are taken to be independent, and each as variable as these.
    rows = np.vstack([pooled, shares, math.sqrt(2) * wrong])
    return block_sums(rows, spec.block) / spec.block


def chance_of_eligibility(spec: ForecastSpec, differences: Floats, gain: float) -> Json:
    """Simulate the holdout of a candidate whose loss is lower by the share `gain` throughout.

    `differences` has a column for each sample block. Its rows are the primary loss, pooled and
    then by horizon, as shares of the comparator's, and then the direction error by horizon.
    """
    decision, origins = spec.decision, len(spec.holdout.origins)
    blocks = origins // spec.block
    keys: list[tuple[str, str | None, str | None]]
    keys = [(spec.primary, horizon, None) for horizon in (None, *spec.horizon_names)]
    keys += [(MetricKind.DIRECTION_ERROR.value, horizon, None) for horizon in spec.horizon_names]
    margins = {spec.primary: decision.max_horizon_regression}
    used = [
        index
        for index, (metric, horizon, _) in enumerate(keys)
        if horizon is None or margins.get(metric, decision.max_direction_regression) is not None
    ]
    keys, differences = [keys[index] for index in used], differences[used]
    truth = [
        Difference(
            estimate=-gain if metric == spec.primary else 0.0,
            comparator_mean=1.0,
            se=noise / math.sqrt(blocks),
            blocks=blocks,
            origins=origins,
            hypothesis=spec.hypothesis(metric),
        )
        for (metric, _, _), noise in zip(keys, differences.std(axis=1, ddof=1), strict=True)
    ]

    def contest(standard: Standard, comparator: str, drawn: Sequence[Difference]) -> Contest:
        pair, found = (spec.candidates[0], comparator), dict(zip(keys, drawn, strict=True))
        return Contest(
            *pair,
            metric=spec.primary,
            primary=drawn[0],
            floor=decision.min_improvement,
            unscored=(0, 0),
            guardrails=list(guardrails(spec, standard, pair, found)),
            adverse=adverse_origin(spec, drawn[0]),
        )

    # A difference that never varies has no correlation.
    correlation = np.nan_to_num(np.atleast_2d(np.corrcoef(differences)))
    return eligibility(truth, correlation, contest, spec.comparators, spec.standard(spec.holdout))


def _latest_origins(spec: ForecastSpec, times: Times, series: int) -> Times:
    """Return the latest of these times that are a whole number of `every` apart."""
    phases = (times - spec.holdout.first) % spec.every
    fitting = _MOST_ATTEMPTS // (series * len(spec.horizons))
    most = min(_MOST_ORIGINS, max(fitting, _LEAST_BLOCKS * spec.block + spec.spanned + spec.block))
    return np.asarray(times[phases == phases.min()][-most:])


def _stand_in_losses(archive: Archive, origins: Times, weights: Floats | None) -> Floats:
    """Return both stand-ins' absolute errors and drift's direction error, by horizon and origin."""
    spec = archive.spec
    if archive.frame.is_empty():
        return np.empty((3, len(spec.horizons), 0))
    baselines, truth = Baselines(archive, origins), archive.truth(origins, LATEST)
    stand_ins = (
        Baseline("", BaselineKind.PERSISTENCE),
        Baseline("", BaselineKind.DRIFT, spec.block * spec.every),
    )
    attempts = [Attempts(spec, baselines.forecasts(one), truth) for one in stand_ins]
    shared = (attempts[0].scored & attempts[1].scored).all(axis=0)
    emphasis = _emphasis(archive, origins, truth, weights)[:, : truth.units]
    shared &= emphasis > 0
    error, drift_error = (
        np.where(shared, emphasis * one.losses(spec.metrics["bias"])[0], 0) for one in attempts
    )
    typical, departure = np.abs(error).sum(axis=(1, 2)), drift_error - error
    departure *= (DEPARTURE * typical / np.abs(departure).sum(axis=(1, 2)))[:, None, None]
    persistence, rival = (np.abs(one).sum(axis=1) for one in (error, error + departure))
    wrong, defined = attempts[1].losses(spec.metrics[MetricKind.DIRECTION_ERROR])
    # An origin without a direction counts as a coin's toss.
    rate = np.nan_to_num(
        ratio(np.where(defined, wrong, 0).sum(axis=1), defined.sum(axis=1)), nan=0.5
    )
    return np.array([persistence, rival, rate])[..., shared.any(axis=0)]


def _emphasis(archive: Archive, origins: Times, truth: Truth, weights: Floats | None) -> Floats:
    """Return by how much the primary loss multiplies an error, for each series and origin."""
    spec = archive.spec
    primary = spec.metrics[spec.primary]
    scale = Basis(spec, truth, archive.scales(origins)).scale(primary)
    if primary.kind is MetricKind.SMAPE:
        scale = truth.size
    emphasis = np.ones(truth.actual.shape[1:]) if scale is None else ratio(1, scale)
    return emphasis if weights is None else emphasis * weights[:, None]


def _noise_of_a_block(values: Floats, block: int) -> float:
    return float(np.std(block_sums(values, block) / block, ddof=1))


def _detectable(spec: ForecastSpec, noise: float, blocks: int, power: float) -> float:
    """Return the true improvement that passes the adjustment's first step with this probability."""
    standard = spec.standard(spec.holdout)
    se, tail = noise / math.sqrt(blocks), standard.alpha / standard.first_share / 2
    return float(half_width(se, blocks, tail) + half_width(se, blocks, 1 - power))
