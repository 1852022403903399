"""Ranks at a cutoff or over several tasks, among the models that took part enough."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from statistics import fmean

from foreseal.records import Word

RELATIVE = "relative_"
"""Begins the name of a pairwise relative score."""

_USUAL_SHARE = 0.75
# Scores that differ only by rounding share a rank.
_TIE = 1e-12


class Ranking(Word):
    """What decides a model's rank."""

    RELATIVE = "relative"
    COMPLETENESS = "completeness"


@dataclass(frozen=True)
class Showing:
    coverage: Fraction
    """The share of what the baseline scored that the model scored too."""
    skill: float | None
    """On that share alone."""
    withheld: bool = False
    """It has a skill that counts as data, or such a skill is missing from its mean."""
    takes_part: bool = True
    """In every task, it scored the share that a rank needs and its skill is public."""

    @property
    def is_known(self) -> bool:
        return self.skill is not None or self.withheld

    @property
    def merit(self) -> float:
        """The skill, with no gain on what was skipped. A loss is not thinned by skipping."""
        if self.skill is None:
            return -math.inf
        return min(self.skill, self.skill * self.coverage)


Field = Mapping[str, Showing]
"""By model. One that is absent scored nothing."""


def least_share(registered: float | None) -> float:
    """Return the share of attempts that a rank needs."""
    return _USUAL_SHARE if registered is None else registered


def places(merits: Mapping[str, float]) -> dict[str, int]:
    """Rank the highest first. Equal models share a rank."""
    worst_first = sorted(merits.values())
    return {
        model: 1 + len(merits) - bisect_right(worst_first, merit + _TIE)
        for model, merit in merits.items()
    }


def averaged(fields: Sequence[Field], models: Sequence[str]) -> Field:
    """Average with equal weight on each field: the cutoffs of a task, or the tasks of a group."""
    means = {}
    for model in models:
        own = [field[model] for field in fields if model in field]
        skills = [showing.skill for showing in own if showing.skill is not None]
        coverage = sum((showing.coverage for showing in own), Fraction()) / len(fields)
        withheld = any(showing.withheld for showing in own)
        takes_part = sum(showing.takes_part for showing in own) == len(fields)
        means[model] = Showing(coverage, fmean(skills) if skills else None, withheld, takes_part)
    return means


def ranked(field: Field) -> dict[str, int]:
    """Rank the models that took part by their merit."""
    return places({m: one.merit for m, one in field.items() if one.takes_part and one.is_known})


def ranked_by_completeness(field: Field) -> dict[str, int]:
    """Rank by coverage and only then by skill, as plans of `forecast/1` do."""
    scored = {
        model: (one.coverage, -math.inf if one.skill is None else one.skill)
        for model, one in field.items()
        if one.is_known
    }
    worst_first = sorted(scored.values())
    return {
        model: 1 + len(scored) - bisect_right(worst_first, (coverage, skill + _TIE))
        for model, (coverage, skill) in scored.items()
    }
