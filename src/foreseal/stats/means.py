"""Standard errors over independent units: exact for a mean, and otherwise from replicates."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from foreseal.stats.draws import UnitDraws
from foreseal.stats.inference import ROUNDING, Floats, ratio
from foreseal.stats.ranking import Ints


def mean_and_error(
    values: Floats, cluster: Ints | None = None, part: Ints | None = None, scale: float = 0.0
) -> tuple[float, float, float]:
    """Return the mean of `values`, its standard error and the degrees of freedom of its t.

    For paired differences this is the paired t-test. With a `cluster` number for each value it
    is the cluster-robust one, with g - 1 degrees of freedom. With a `part` number for each, the
    parts' means count equally, and the degrees of freedom are Satterthwaite's. Rounding in
    numbers of size `scale` is not variation.
    """
    if not len(values):
        return math.nan, math.nan, 0.0
    parts: Sequence[slice | Ints] = [slice(None)] if part is None else members(part)
    residuals = np.empty(len(values))
    means, variances, freedoms = np.empty((3, len(parts)))
    for index, chosen in enumerate(parts):
        means[index] = values[chosen].mean()
        centred = values[chosen] - means[index]
        sums = unit_sums(centred, None if cluster is None else cluster[chosen])
        if len(sums) < 2:
            return float(np.mean([values[chosen].mean() for chosen in parts])), math.nan, 0.0
        weight = math.sqrt(len(sums) / (len(sums) - 1)) / (len(centred) * len(parts))
        residuals[chosen] = weight * centred
        variances[index], freedoms[index] = np.square(weight * sums).sum(), len(sums) - 1
    mean, variance, df = float(means.mean()), float(variances[0]), float(freedoms[0])
    if len(parts) > 1:
        # A cluster may have values in several parts, whose errors then go together.
        sums = unit_sums(residuals, cluster)
        variance = float(np.square(sums).sum())
        df = min(satterthwaite(variances, freedoms), len(sums) - 1.0)
    se = math.sqrt(variance)
    return mean, 0.0 if se <= ROUNDING * max(abs(scale), abs(mean)) else se, df


class ResampledError(NamedTuple):
    """A standard error that is read against Student's t with `df` degrees of freedom."""

    undefined: int
    """The replicates that were left out."""
    se: float = math.nan
    df: float = 0.0
    df_of_units: float = 0.0
    seed_variance: float = 0.0
    crossed_variance: float = 0.0
    skew: float = 0.0
    """The third moment over the variance."""


def resampled_error(
    terms: Mapping[tuple[int, ...], Floats],
    draws: UnitDraws,
    part_units: Sequence[int],
    units: int,
    scale: float = 0.0,
) -> ResampledError:
    """Return the error of a sum of terms, each a mean over seeds and parts that count equally.

    A term is keyed by its seeds, or the levels of any second factor that is crossed with the
    units. Its axes are seeds, parts, and the observed figure followed by those under each of
    `draws`. Seeds are resampled here.
    """
    defined = np.isfinite(sum(term.sum(axis=(0, 1)) for term in terms.values()))
    kept, count = defined[1:], int(defined[1:].sum())
    if not defined[0] or count < 2 or min(part_units) < 2:
        return ResampledError(draws.replicates - count)
    drawn = np.zeros((len(part_units), count))
    of_seeds, seed_freedoms, crossed = [], [], 0.0
    for seeds, term in terms.items():
        replicates = term[:, :, 1:][:, :, kept]
        if len(seeds) == 1:
            drawn += replicates[0]
            continue
        drawn += (draws.crossed(seeds)[:, None, kept] * replicates).sum(axis=0)
        observed = term[:, :, 0].mean(axis=1)
        of_seeds.append(float(observed.var(ddof=1)) / len(seeds))
        seed_freedoms.append(len(seeds) - 1)
        shifts = replicates.mean(axis=1) - observed[:, None]
        crossed += float(shifts.var(axis=0, ddof=1).mean()) / len(seeds)

    freedoms = np.array(part_units) - 1.0
    # Resampling g units understates a variance by (g - 1) / g.
    centred = (drawn - drawn.mean(axis=1, keepdims=True)) * np.sqrt(1 + 1 / freedoms)[:, None]
    variance = float(centred.mean(axis=0).var(ddof=1))
    df = df_of_units = min(satterthwaite(centred.var(axis=1), freedoms), units - 1.0)
    if of_seeds:
        variances = np.array([max(variance - sum(of_seeds), 0), *of_seeds])
        df = min(satterthwaite(variances, np.array([df, *seed_freedoms])), df)
    se = math.sqrt(variance) if variance > (ROUNDING * scale) ** 2 else 0.0
    # A few seeds say nothing of skew, so it is that of the units alone.
    by_units = sum(term.mean(axis=(0, 1)) for term in terms.values())
    shifts = np.asarray(by_units)[1:][kept]
    shifts -= shifts.mean()
    skew = float(np.mean(shifts**3)) / variance if se else 0.0
    undefined = draws.replicates - count
    return ResampledError(undefined, se, df, df_of_units, sum(of_seeds), crossed, skew)


def satterthwaite(variances: Floats, freedoms: Floats) -> float:
    """Return the degrees of freedom of a sum of independent estimates of variance."""
    if not variances.sum() > 0:
        return float(freedoms.min())
    return float(1 / (np.square(variances / variances.sum()) / freedoms).sum())


def effective_count(weights: Floats) -> Floats:
    """Return Kish's count of the equal weights that those on the last axis are worth."""
    counts = ratio(np.square(weights.sum(axis=-1)), np.square(weights).sum(axis=-1))
    return np.nan_to_num(counts).round(6)


def unit_sums(values: Floats, cluster: Ints | None) -> Floats:
    """Return the sum of each cluster that has a value, or the values if there are no clusters."""
    if cluster is None:
        return values
    return np.asarray(np.bincount(cluster, values)[np.bincount(cluster) > 0], dtype=np.float64)


def members(group: Ints) -> list[Ints]:
    """Return the positions that hold each distinct number, in rising order of both."""
    order = np.argsort(group, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(group[order])) + 1)
