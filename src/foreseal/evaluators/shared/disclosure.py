"""The public part of findings, for every evaluator.

A figure counts as data if it rests on fewer than ten outcomes, or differs by fewer than ten from
a public one. An evaluator knows which outcomes lie under each figure, and says in a `Disclosure`
which pass. Here they are also held to the study's earlier results and to a size, and the rest is
taken out. Verdicts, statuses, counts of attempts and whether each rule held are always public.
"""

import math
from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from msgspec import UNSET, structs

from foreseal.limits import FEWEST_OUTCOMES
from foreseal.study.facts import agree
from foreseal.study.findings import (
    ROUNDED,
    WITHHELD,
    AttemptRow,
    Cutoff,
    Disclosure,
    Findings,
    RuleRow,
    Sample,
    ScoredFirstValues,
    ScoreRow,
    TestRow,
    Withheld,
)
from foreseal.study.score_table import blocks_of, pooled
from foreseal.study.verdict import Rule

# A season logs an interim result every week, and a final one once.
_MOST_SCORES, _MOST_INTERIM_SCORES = 5_000, 900
_OF_COUNTS = (Rule.MINIMUM_SAMPLE, Rule.UNSCORED_ATTEMPTS, Rule.PARTICIPATION)
_TEST_FIGURES = (
    "estimate",
    "se",
    "p",
    "p_holm",
    "p_adjusted",
    "ci",
    "comparator_mean",
    "undefined",
)


def too_few(outcomes: int) -> bool:
    """Whether a figure that rests on so many outcomes, or differs by so many, counts as data."""
    return 0 < outcomes < FEWEST_OUTCOMES


def public_part(
    found: Findings,
    earlier: Sequence[Findings] = (),
    others: Sequence[Findings] = (),
    *,
    scheduled: bool = True,
    chosen: frozenset[str] | None = None,
) -> Findings:
    """Return what the registry may hold of one run's findings.

    `earlier` has the public parts of the schedule's earlier runs, and `others` those of the
    study's other results on the same outcomes. If `chosen` is given, no other model's figures are
    public, since its predictions may have been built to give an outcome away.
    """
    shadow = None
    if found.shadow:
        shadows = [other.shadow for other in others if other.shadow]
        shadow = public_part(found.shadow, (), shadows, scheduled=scheduled, chosen=chosen)
    if found.carried:
        return replace(found, shadow=shadow, outputs={})

    disclosure = found.disclosure or _by_counts(found)
    scored = {row.model for row in found.attempts if row.scored}
    strangers = frozenset() if chosen is None else frozenset(scored - chosen)
    if strangers:
        disclosure = _apart_from(disclosure, strangers)
    offered, close = _held_apart(found, disclosure, earlier, others)
    latest = {None, *(cutoff.cutoff for cutoff in found.cutoffs[-1:])}
    models = frozenset(model for model, cutoff in close if cutoff in latest)
    disclosure = replace(
        disclosure,
        samples=_without(disclosure.samples, models),
        # Only the registered analysis has a claim to its primary test.
        decisive=disclosure.decisive if scheduled else _without(disclosure.decisive, models),
    )
    scores = _scores(found, offered)
    if strangers:
        scores = [structs.replace(row, rank=None) if row.rank else row for row in scores]
    public = replace(
        found,
        attempts=_attempts(found, disclosure),
        scores=scores,
        tests=[_test(test, disclosure) for test in found.tests],
        rules=[_rule(rule, disclosure) for rule in found.rules],
        details=disclosure.details.without(models),
        first_releases=found.first_releases and _first_values(found.first_releases),
        cutpoints=disclosure.cutpoints,
        shadow=shadow,
        rescored=None,
        disclosure=None,
        outputs={},
    )
    lacking: Counter[str | None] = Counter()
    for block in blocks_of(found.scores):
        lacking[block.head.cutoff] += 1 + block.width
    lacking.subtract(row.cutoff for row in scores if row.cause not in (WITHHELD, ROUNDED))
    ranked = {row.cutoff for row in scores if row.value is not None and not strangers}
    cutoffs = [_cutoff(one, lacking[one.cutoff], one.cutoff in ranked) for one in found.cutoffs]
    withheld = Withheld(
        attempts=len(found.attempts) - len(public.attempts),
        scores=lacking[None],
        tests=sum(a is not b for a, b in zip(found.tests, public.tests, strict=True)),
        rules=sum(a is not b for a, b in zip(found.rules, public.rules, strict=True)),
    )
    rest = ("attempts", "details", "first_releases", "cutpoints")
    differs = any(getattr(found, name) != getattr(public, name) for name in rest)
    if differs or withheld != Withheld() or lacking.total():
        return replace(public, cutoffs=cutoffs, withheld=withheld)
    return public


def _apart_from(disclosure: Disclosure, models: frozenset[str]) -> Disclosure:
    """Take out all that some models' predictions went into, which includes every relative score."""
    return replace(
        disclosure,
        scores=[[row for row in rows if row.model not in models] for rows in disclosure.scores],
        samples=_without(disclosure.samples, models),
        details=disclosure.details.without(models),
        relative=(),
    )


def with_public_scores(found: Findings) -> Findings:
    """Return findings that lack only the scores which their evaluator did not offer."""
    if found.disclosure is None:
        return found
    scores, details = found.disclosure.scores[0], found.disclosure.details
    withheld = Withheld(scores=len(found.scores) - len(scores))
    return replace(found, scores=scores, details=details, withheld=withheld, disclosure=None)


def _by_counts(found: Findings) -> Disclosure:
    """Judge samples by their sizes, for an evaluator that says no more of them."""
    kept: set[int] = {0}

    def admit(size: int | None) -> bool:
        if size is not None:
            if any(too_few(abs(size - other)) for other in kept):
                return False
            kept.add(size)
        return True

    def sample(test: TestRow) -> Sample:
        return Sample(test.candidate or "", test.comparator, test.stratum)

    tests = sorted(found.tests, key=lambda test: not test.is_pooled)
    refused = {sample(test) for test in tests if not admit(test.pairs)}
    rows = pooled(found.scores)
    refused |= {Sample(row.model) for row in rows if not admit(row.n)}
    samples = {*map(sample, tests), *(Sample(row.model) for row in rows)} - refused
    decisive = (sample(test) for test in tests if test.is_pooled and not too_few(test.pairs or 0))
    return Disclosure(
        scores=[[row for row in rows if Sample(row.model) in samples]],
        samples=frozenset(samples),
        decisive=frozenset(decisive),
        primary=next((r.metric for r in found.rules if r.rule == Rule.SIGNIFICANCE), None),
        details=found.details,
        cutpoints=found.cutpoints,
    )


class _Public:
    """The sizes and values of public pooled scores, by model and metric."""

    def __init__(self, results: Iterable[Findings], least: int) -> None:
        self._least = least
        self._figures: defaultdict[tuple[str, str], list[tuple[int, float]]] = defaultdict(list)
        for row in chain.from_iterable(pooled(result.scores) for result in results):
            self.add(row)

    def add(self, row: ScoreRow) -> None:
        is_exact = row.cause != ROUNDED
        if row.value is not None and is_exact and row.prequential_cutoff_count is UNSET:
            insort(self._figures[row.model, row.metric], (row.n, row.value))

    def is_close(self, row: ScoreRow) -> bool:
        """Whether it is another figure on nearly as many attempts, or on revised outcomes."""
        if row.value is None:
            return False
        figures = self._figures[row.model, row.metric]
        sizes = (row.n - self._least + 1, row.n + self._least)
        start, stop = (bisect_left(figures, (size, -math.inf)) for size in sizes)
        return any(n != row.n or not agree(value, row.value) for n, value in figures[start:stop])


def _held_apart(
    found: Findings, disclosure: Disclosure, earlier: Sequence[Findings], others: Sequence[Findings]
) -> tuple[list[list[ScoreRow]], set[tuple[str, str | None]]]:
    """Drop the offered scores that are close to public ones, and name their models and cutoffs.

    The evaluator cannot see another plan's samples, nor a value that a vintage overwrote.
    """
    horizons = max(len({row.horizon for row in found.attempts} - {None}), 1)
    own, foreign = _Public(earlier, FEWEST_OUTCOMES), _Public(others, FEWEST_OUTCOMES * horizons)
    close = {(row.model, row.cutoff) for row in pooled(found.scores) if foreign.is_close(row)}
    dropped = set()
    for row in chain.from_iterable(disclosure.scores):
        if too_few(row.n) and row.value is not None:
            dropped.add(id(row))
        elif not row.is_pooled:
            continue
        elif not own.is_close(row):
            own.add(row)
        elif row.metric == disclosure.primary:
            close.add((row.model, row.cutoff))
        else:
            dropped.add(id(row))
    offered = [
        [row for row in rows if id(row) not in dropped and (row.model, row.cutoff) not in close]
        for rows in disclosure.scores
    ]
    anchor = disclosure.baseline, disclosure.primary
    anchored = {row.cutoff for row in offered[0] if (row.model, row.metric) == anchor}
    for row in disclosure.relative:
        if row.cutoff in anchored:
            is_close = (row.model, row.cutoff) in close and row.cause != ROUNDED
            offered[0].append(without_figures(row) if is_close else row)
    return offered, close


def without_figures(row: ScoreRow) -> ScoreRow:
    """Return a row that keeps only its counts and its rank."""
    return structs.replace(row, value=None, ci=None, cause=WITHHELD)


def _without(samples: frozenset[Sample], models: frozenset[str]) -> frozenset[Sample]:
    return frozenset(one for one in samples if models.isdisjoint((one.model, one.comparator)))


def _scores(found: Findings, offered: Sequence[Sequence[ScoreRow]]) -> list[ScoreRow]:
    """Take the offered rows that there is room for, in the order of the table."""
    room = _MOST_INTERIM_SCORES if found.interim else _MOST_SCORES
    rows = list(offered[0])
    for group in offered[1:]:
        if len(rows) + len(group) <= room:
            rows += group
    chosen = defaultdict(list)
    for row in sorted(rows, key=lambda row: not row.is_pooled):
        chosen[row.model, row.metric, row.cutoff].append(row)
    shown = {None, *(row.cutoff for row in rows)}
    scores = []
    for head in pooled(found.scores):
        if own := chosen.get((head.model, head.metric, head.cutoff)):
            scores += own
        elif head.baseline_n is not UNSET and head.cutoff in shown:
            # A leaderboard needs to know how much each model scored.
            scores.append(without_figures(head))
    return scores


def _attempts(found: Findings, disclosure: Disclosure) -> list[AttemptRow]:
    """Keep the counts that say nothing of values, as a week's count in a stratum would."""
    rows = []
    for row in found.attempts:
        if found.interim and not row.is_pooled:
            continue
        known = not (found.interim or row.stratum) and Sample(row.model) in disclosure.samples
        hidden = isinstance(row.no_direction, int) and not known
        rows.append(structs.replace(row, no_direction=None) if hidden else row)
    return rows


def _test(test: TestRow, disclosure: Disclosure) -> TestRow:
    sample = Sample(test.candidate or "", test.comparator, test.stratum)
    if test.metric not in disclosure.untestable and not too_few(test.pairs or 0):
        if sample in disclosure.samples:
            return test
        if test.is_pooled and test.metric == disclosure.primary and sample in disclosure.decisive:
            return structs.replace(test, comparator_mean=None)
    if test.estimate is None and test.comparator_mean is None:
        return test
    # The outcome of a test that ran gives away the sign of its estimate.
    hidden = dict.fromkeys(_TEST_FIGURES if test.cause else (*_TEST_FIGURES, "outcome"))
    return structs.replace(test, **hidden, cause=test.cause or WITHHELD)


def _rule(rule: RuleRow, disclosure: Disclosure) -> RuleRow:
    sample = Sample(rule.candidate, rule.comparator)
    if rule.rule in _OF_COUNTS or rule.observed is None or sample in disclosure.samples:
        return rule
    # Any other threshold may be a share of the comparator's mean.
    stated = rule.rule in (Rule.SIGNIFICANCE, Rule.REQUIRED_TEST) or not rule.threshold
    threshold = rule.threshold if stated else None
    if sample._replace(horizon=rule.horizon) not in disclosure.decisive:
        return structs.replace(rule, threshold=threshold, observed=None, gain=None, cause=WITHHELD)
    return rule if stated else structs.replace(rule, threshold=None, cause=WITHHELD)


def _cutoff(cutoff: Cutoff, lacking: int, ranked: bool) -> Cutoff:
    return structs.replace(cutoff, ranks=cutoff.ranks if ranked else {}, withheld=lacking)


def _first_values(record: ScoredFirstValues) -> ScoredFirstValues:
    values = sum(record.edges[1::2]) - sum(record.edges[::2])
    return structs.replace(record, sha256=None) if too_few(values) else record
