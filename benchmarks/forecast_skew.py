"""False claims about a forecast that is a little better on most days and far worse on a few.

Each synthetic study has daily origins and a family of one test, so Holm gives no protection. The
candidate's expected loss is the comparator's, or lies on the margin. The losses go through the
evaluator's own resampler, test, adverse origin and verdict.
"""

from typing import NamedTuple

import numpy as np

from benchmarks.forecast import study
from benchmarks.harness import QUICK, table_of_shares
from foreseal.evaluators.forecast import EVALUATOR
from foreseal.evaluators.forecast.adverse_origin import adverse_origin
from foreseal.evaluators.forecast.spec import ForecastSpec
from foreseal.evaluators.shared import family
from foreseal.evaluators.shared.verdicts import Contest, judge, verdict
from foreseal.stats.draws import Draws
from foreseal.stats.resampling import BlockResampler
from foreseal.study.verdict import Verdict

BLOCK, BLOCKS, REPLICATES, MARGIN = 4, (5, 8, 20, 40, 90), 400, 0.05
STANDARD = family.Standard(0.05, family_size=1, min_blocks=2)


class Scenario(NamedTuple):
    """On one day in `every`, the candidate's loss rises by `excess` times the comparator's."""

    every: int
    excess: float
    noise: float = 0.05
    lasts: int = 1
    """How many days such a failure lasts."""
    gain: float = 0.0


SCENARIOS = {
    "no skew": Scenario(1, 0, noise=0.3),
    "doubled on 1 day in 10": Scenario(10, 1),
    "doubled on 1 day in 20": Scenario(20, 1),
    "doubled on 1 day in 50": Scenario(50, 1, noise=0.02),
}
LARGE_FAILURES = {
    "five times on 1 day in 40": Scenario(40, 4),
    "doubled in 1 block in 10": Scenario(10, 1, lasts=BLOCK),
}
BETTER = Scenario(1, 0, noise=0.5, gain=0.2)


def plan(**decision):
    document = study(2_161, REPLICATES, 720)
    document["protocol"]["decision"] = decision
    document["protocol"]["origins"]["every"] = "1d"
    return ForecastSpec(EVALUATOR.read(document, EVALUATOR.method, "study"))


def simulate(scenario, blocks, studies, claim="better"):
    """Return each study's primary test."""
    random, origins = np.random.default_rng([blocks, scenario.every]), blocks * BLOCK
    terms = {} if claim == "better" else {"claim": claim, "margin": MARGIN}
    hypothesis = plan(**terms).hypothesis("absolute_error")
    theirs = random.gamma(4, 0.25, (studies, origins))
    fails = random.random((studies, origins // scenario.lasts)) < 1 / scenario.every
    skew = scenario.excess * (fails.repeat(scenario.lasts, axis=1) - 1 / scenario.every)
    mean = terms.get("margin", 0) - scenario.gain
    change = theirs * (mean + skew + random.normal(0, scenario.noise, theirs.shape))
    resampler = BlockResampler(Draws(origins, BLOCK, REPLICATES, seed=blocks))
    drawn, base = (resampler.sums(values).T / origins for values in (change, theirs))
    figures = change.mean(axis=1), theirs.mean(axis=1), change.min(axis=1), change.max(axis=1)
    cells = [
        family.Cell(estimate, level, origins, blocks, False, origins, hypothesis, (low, high))
        for estimate, level, low, high in np.transpose(figures).tolist()
    ]
    return family.differences(cells, drawn, STANDARD, base)


def eligible_share(tests, **decision):
    spec, eligible = plan(**decision), 0
    for test in tests:
        if test.p <= STANDARD.alpha:
            (primary,) = family.adjusted([test])
            adverse = adverse_origin(spec, primary)
            contest = Contest("new", "old", spec.primary, primary, 0, (0, 0), adverse=adverse)
            eligible += verdict(judge(contest, STANDARD)) == Verdict.ELIGIBLE
    return eligible / len(tests)


def main():
    studies = 100 if QUICK else 4_000
    print(f"Share of {studies:,} studies that end as eligible, by blocks of {BLOCK} days\n")
    row = table_of_shares("The candidate's loss", BLOCKS)

    def shares(scenario, claim="better", **decision):
        return [eligible_share(simulate(scenario, n, studies, claim), **decision) for n in BLOCKS]

    def worst(claim="better", among=SCENARIOS | LARGE_FAILURES, **decision):
        return np.max([shares(one, claim, **decision) for one in among.values()], axis=0)

    for name, scenario in (SCENARIOS | LARGE_FAILURES).items():
        row(name, shares(scenario))
    row("the worst of these, with `adverse_origin = 0`", worst(adverse_origin=0))
    for claim in ("no_worse", "equivalent"):
        row(f"`{claim}`, the worst of the first four", worst(claim, SCENARIOS))
    row("`no_worse`, the worse of the last two", worst("no_worse", LARGE_FAILURES))
    row("the same, with `adverse_origin = 4`", worst("no_worse", LARGE_FAILURES, adverse_origin=4))
    row("power", shares(BETTER))
    row("power, with `adverse_origin = 0`", shares(BETTER, adverse_origin=0))


if __name__ == "__main__":
    main()
