"""How often a false claim about a detector ends as eligible, by the number of days with an event.

Each synthetic study has 180 test days and a family of one test, so Holm gives no protection, and
its guardrail always holds. The days go through the evaluator's own test and verdict. With the
series as the unit, each series takes a day's place, and nine in ten have an event.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from benchmarks.harness import QUICK, table_of_shares
from foreseal.evaluators.events.adverse_unit import with_adverse_unit
from foreseal.evaluators.shared import family
from foreseal.evaluators.shared.claims import Hypothesis
from foreseal.evaluators.shared.verdicts import Contest, judge, verdict
from foreseal.stats.draws import Draws
from foreseal.stats.inference import ratio
from foreseal.study.verdict import Claim, Verdict

DAYS, REPLICATES, ALPHA = 180, 500, 0.05
EVENT_DAYS = (8, 12, 20, 40, 100)
MARGINS = (0.1, 0.25)
STANDARD = family.Standard(ALPHA, family_size=1, min_blocks=2)
BETTER = Hypothesis(higher_is_better=True)


# A scenario gives each event day's number of events, and both detectors' chances on that day.
def lone_events(rng, shape):
    return np.ones(shape, dtype=int), 0.7, 0.7


def clusters(rng, shape):
    difficulty = rng.normal(0.8, 1, shape)
    return rng.geometric(1 / 3, shape), *expit(difficulty + rng.normal(0, 1, (2, *shape)))


def bursts(rng, shape):
    events = np.ceil(rng.lognormal(0.5, 1.2, shape)).astype(int)
    return events, *(rng.random((2, *shape)) < 0.6)


def spells(rng, shape):
    """A detector's luck lasts beyond the day: it is correlated 0.2 with the last event day's."""
    luck = rng.normal(0, 1, (2, *shape))
    for day in range(1, shape[0]):
        luck[:, day] = 0.2 * luck[:, day - 1] + np.sqrt(1 - 0.2**2) * luck[:, day]
    return rng.geometric(1 / 3, shape), *expit(0.8 + luck)


def uneven(rng, shape):
    """The candidate has good and bad days, and the comparator has their mean on every day."""
    return rng.geometric(1 / 3, shape), rng.beta(2.1, 0.9, shape), 0.7


def blind_days(rng, shape):
    """The candidate is perfect but for one day in three, on which it sees nothing."""
    return rng.geometric(1 / 3, shape), rng.random(shape) < 2 / 3, 2 / 3


def rare_blind_days(rng, shape):
    """The candidate is blind on one day in five."""
    return rng.geometric(1 / 3, shape), rng.random(shape) < 0.8, 0.8


def very_rare_blind_days(rng, shape):
    """The candidate is blind on one day in ten."""
    return rng.geometric(1 / 3, shape), rng.random(shape) < 0.9, 0.9


def unequal_series(rng, shape):
    """A few series hold most events, and the candidate is blind in one series in five."""
    return np.ceil(rng.lognormal(0.5, 1.2, shape)).astype(int), rng.random(shape) < 0.8, 0.8


SCENARIOS = (
    lone_events,
    clusters,
    bursts,
    spells,
    uneven,
    blind_days,
    rare_blind_days,
    very_rare_blind_days,
)


def simulate(scenario, event_days, studies, **options):
    """Return each study's test of event recall, before any adverse day."""
    return tests_and_events(scenario, event_days, studies, **options)[0]


def tests_and_events(scenario, event_days, studies, *, handicap=0.0, shortfall=0.0, units=DAYS):
    """Return each study's test, and the events in each of its units.

    `handicap` is the share of its detections that the comparator loses. The candidate loses
    `shortfall` of recall, by being blind on further days.
    """
    rng = np.random.default_rng([event_days, *scenario.__name__.encode()])
    events, ours, theirs = scenario(rng, (event_days, studies))
    ours = ours * (rng.random(events.shape) >= shortfall / np.mean(theirs))
    ours, theirs = rng.binomial(events, ours), rng.binomial(events, theirs * (1 - handicap))
    # Days are drawn uniformly, so it does not matter which of them have the events.
    draws = Draws(units, 1, REPLICATES, seed=event_days)
    weights = np.vstack([counts[:, :event_days] for _, counts in draws.counts()])
    replicates = ratio(weights @ (ours - theirs), weights @ events)
    total = events.sum(axis=0)
    cells = [
        family.Cell(estimate, base, pairs=1, blocks=event_days, identical=same, hypothesis=BETTER)
        for estimate, base, same in zip(
            ((ours - theirs).sum(axis=0) / total).tolist(),
            (theirs.sum(axis=0) / total).tolist(),
            (ours == theirs).all(axis=0),
            strict=True,
        )
    ]
    return family.differences(cells, replicates, STANDARD), events.T


def eligible_share(tests, hypothesis=BETTER, *, adverse_day=True):
    eligible = 0
    for test in tests:
        if adverse_day:
            # A margin in units of recall only shifts the estimate, so the same `se` serves.
            test = with_adverse_unit(replace(test, hypothesis=hypothesis), "event_recall")
        if test.p is not None and test.p <= ALPHA:
            (primary,) = family.adjusted([test])
            contest = Contest("new", "old", "event_recall", primary, 0, (0, 0))
            eligible += verdict(judge(contest, STANDARD)) == Verdict.ELIGIBLE
    return eligible / len(tests)


def false_claims(scenario, event_days, studies):
    """Return the eligible shares for `better`, without the adverse day, and at the margins."""
    tests = simulate(scenario, event_days, studies)
    at_margin = {m: simulate(scenario, event_days, studies, shortfall=m) for m in MARGINS}
    return [
        eligible_share(tests),
        eligible_share(tests, adverse_day=False),
        *(
            max(eligible_share(at_margin[m], Hypothesis(claim, m, True)) for m in MARGINS)
            for claim in (Claim.NO_WORSE, Claim.EQUIVALENT)
        ),
    ]


def over_series(scenario, event_series, studies, **options):
    """Return the eligible share where the series is the unit."""
    units = event_series + event_series // 9
    tests, events = tests_and_events(scenario, event_series, studies, units=units, **options)
    pairs = zip(tests, events, strict=True)
    retested = [with_adverse_unit(test, "event_recall", own) for test, own in pairs]
    return eligible_share(retested, adverse_day=False)


def main():
    studies = 200 if QUICK else 8_000
    print(f"Share of {studies:,} studies that end as eligible, by test days with an event\n")
    row = table_of_shares("scenario", EVENT_DAYS)

    found = []
    for scenario in SCENARIOS:
        found.append(np.transpose([false_claims(scenario, days, studies) for days in EVENT_DAYS]))
        row(scenario.__name__.replace("_", " "), found[-1][0])
    _, plain, no_worse, equivalent = np.max(found, axis=0)
    row("the worst of these, without the adverse day", plain)
    row("`no_worse`, the worst scenario", no_worse)
    row("`equivalent`, the worst scenario", equivalent)
    better = [simulate(clusters, days, studies // 4, handicap=0.3) for days in EVENT_DAYS]
    row("power", map(eligible_share, better))
    row("power, without the adverse day", (eligible_share(t, adverse_day=False) for t in better))
    by_series = [[over_series(one, size, studies) for size in EVENT_DAYS] for one in SCENARIOS]
    row("over series, the worst scenario", np.max(by_series, axis=0))
    row("over series, unequal", [over_series(unequal_series, n, studies) for n in EVENT_DAYS])
    power = (over_series(clusters, n, studies // 4, handicap=0.3) for n in EVENT_DAYS)
    row("over series, power", power)


if __name__ == "__main__":
    main()
