"""Each primary comparison in plain words: how large it is, and what the plan required of it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from foreseal.evaluators.shared.wording import Quantity, Wording
from foreseal.registered.plans import Plan
from foreseal.report.result_summary import primary_tests
from foreseal.report.skills import with_stand_ins
from foreseal.study.contract import Contract
from foreseal.study.findings import ROUNDED, Findings, RuleRow, TestRow
from foreseal.study.score_table import pooled
from foreseal.study.verdict import Claim, Rule, Verdict
from foreseal.words import p_value, percent, rounded

STATED = frozenset(
    {
        Rule.SIGNIFICANCE,
        Rule.IMPROVEMENT_FLOOR,
        Rule.IMPROVEMENT_NOT_RULED_OUT,
        Rule.MARGIN_NOT_RULED_OUT,
        Rule.CLAIM_NOT_CONTRADICTED,
    }
)
"""The rules whose substance an effect states."""


@dataclass(frozen=True)
class Effect:
    """A sentence in three parts, of which the middle one is stressed, and what was required."""

    subject: str
    size: str
    rest: str
    required: str


def effects(wording: Wording, contract: Contract, findings: Findings) -> dict[str, list[Effect]]:
    """Word each candidate's primary comparisons, from the least favourable to the most."""
    found = defaultdict(list)
    quantities: dict[str, Quantity] = {}
    for stage in filter(None, (findings, findings.shadow)):
        rules: dict[tuple[str | None, ...], dict[str, RuleRow]] = defaultdict(dict)
        for rule in stage.rules:
            if rule.rule in STATED:
                rules[rule.candidate, rule.comparator, rule.metric][rule.rule] = rule
        for primary, test in primary_tests(findings, stage):
            own = rules[primary.candidate, primary.comparator, primary.metric]
            if test.estimate is None or (claimed := own.get(Rule.SIGNIFICANCE)) is None:
                continue
            if test.metric not in quantities:
                quantities[test.metric] = wording.quantity(contract, test.metric)
            quantity = quantities[test.metric]
            if test.is_paired:
                subject, size, rest = _difference(test, quantity, stage is not findings)
            else:
                subject, size, rest = _own_estimate(test, quantity, stage)
            effect = Effect(subject, size, rest, _required(test, own, quantity))
            met = all(rule.held for rule in own.values())
            found[primary.candidate].append((met, claimed.gain or 0.0, effect))
    return {
        model: [effect for _, _, effect in sorted(own, key=lambda one: one[:2])]
        for model, own in found.items()
    }


def effects_so_far(wording: Wording, plan: Plan, findings: Findings) -> list[Effect]:
    """Word each candidate's skill at the latest cutoff, the least favourable first."""
    aim, candidates = wording.aim(plan.contract), plan.settings.candidates
    if not (aim.metric and findings.cutoffs):
        return []
    quantity, last = wording.quantity(plan.contract, aim.metric), findings.cutoffs[-1].cutoff
    skills = {
        row.model: row
        for row in with_stand_ins(plan, findings.scores)
        if row.baseline_n and row.cutoff == last and row.model in candidates.models
    }
    in_percent, found = Quantity(quantity.name, is_share=True), []
    for model, row in sorted(skills.items(), key=lambda item: item[1].value or 0.0):
        if row.value is None:
            continue
        size, rest = f"{in_percent.level(abs(row.value))} {_side(-row.value)}", "than"
        if not row.value:
            size, rest = "the same", "as"
        rest = f" {rest} that of {candidates.comparators[0]}"
        if row.cause == ROUNDED:
            rest += ", going by the relative score"
        elif row.ci:
            rest += f"; 95% interval, in percent: {_ends([-row.ci[1], -row.ci[0]], in_percent)}"
        found.append(Effect(f"So far, the {quantity.name} of {model} is", size, f"{rest}.", ""))
    return found


def _difference(test: TestRow, quantity: Quantity, later: bool) -> tuple[str, str, str]:
    """Say how far a candidate lies from a comparator. The percentage has no interval of its own."""
    estimate, mean = test.estimate or 0.0, test.comparator_mean
    subject = f"{'In the second test, its' if later else 'Its'} {quantity.name} was"
    ends = f"; 95% interval: {_ends(test.ci, quantity)}" if test.ci else ""
    theirs = "that" if mean is None else f"the {quantity.level(mean)}"
    if not estimate:
        return subject, "the same", f" as {theirs} of {test.comparator}{ends}."
    size = f"{quantity.amount(abs(estimate))}{_share(estimate, mean)} {_side(estimate)}"
    return subject, size, f" than {theirs} of {test.comparator}{ends}."


def _own_estimate(test: TestRow, quantity: Quantity, findings: Findings) -> tuple[str, str, str]:
    """Give an estimate of the authors' own analysis, whose interval has a level that they chose."""
    estimate = test.estimate or 0.0
    ends = "with no interval reported"
    if test.ci:
        ends = f"with the reported interval {' to '.join(map(quantity.bare, test.ci))}"
    subject, size = f"The estimate of {quantity.name} is", quantity.amount(estimate)
    baseline = _baseline(test, findings)
    if baseline and (share := _share(estimate, baseline)):
        return (
            subject,
            size + share,
            f" against the {quantity.level(baseline)} of {test.comparator}, {ends}.",
        )
    return subject, size, f", {ends}. No reported score gives a base for a percentage."


def _baseline(test: TestRow, findings: Findings) -> float | None:
    """Return the comparator's score, if the estimate is the difference in just one score."""
    values = {(row.model, row.metric): row.value for row in pooled(findings.scores)}
    matching = {
        theirs
        for (model, metric), theirs in values.items()
        if model == test.comparator
        and theirs is not None
        and (ours := values.get((str(test.candidate), metric))) is not None
        and math.isclose(ours - theirs, test.estimate or 0.0, rel_tol=1e-6)
    }
    return matching.pop() if len(matching) == 1 else None


def _share(amount: float, base: float | None) -> str:
    """Add an amount's percentage of a base, if that is above zero."""
    return f" ({rounded(100 * abs(amount) / base)}%)" if base and base > 0 else ""


def _side(difference: float) -> str:
    return "higher" if difference > 0 else "lower"


def _ends(ci: Sequence[float], quantity: Quantity) -> str:
    low, high = ci
    if low < 0 < high:
        return f"{quantity.bare(-low)} lower to {quantity.bare(high)} higher"
    near, far = sorted((abs(low), abs(high)))
    return f"{quantity.bare(near)} to {quantity.bare(far)} {_side(low + high)}"


def _required(test: TestRow, rules: Mapping[str, RuleRow], quantity: Quantity) -> str:
    claimed, floor = rules[Rule.SIGNIFICANCE], rules.get(Rule.IMPROVEMENT_FLOOR)
    good, bad = ("higher", "lower") if quantity.higher_is_better else ("lower", "higher")
    needed = good
    if claimed.margin is not None:
        margin = percent(claimed.margin) if claimed.relative else quantity.amount(claimed.margin)
        needed = f"no more than {margin} {bad}"
        if claimed.claim is Claim.EQUIVALENT:
            needed = f"within {margin} either way"
    elif floor and floor.threshold:
        least = quantity.amount(floor.threshold) + _share(floor.threshold, test.comparator_mean)
        needed = f"at least {least} {good} ({_met(floor)}), and {good}"
    elif not test.is_paired:
        needed = f"{'above' if quantity.higher_is_better else 'below'} zero"
    why = f"p = {p_value(claimed.observed)}"
    if claimed.observed != test.p:
        why += ", allowing for the other tests"
    if claimed.margin is None and (claimed.gain or 0.0) < 0:
        why = f"it went the other way, with {why}"
    elif claimed.margin is None and not claimed.held and test.ci and test.ci[0] * test.ci[1] > 0:
        # A reader would take an interval that excludes zero for a pass.
        why += "; the test is stricter than the interval"
    return (
        f"Required: {needed} with p at most {p_value(claimed.threshold)} ({_met(claimed)}: {why})."
    )


def further_reason(wording: Wording, contract: Contract, rule: RuleRow) -> str | None:
    """Word a broken guardrail or required test without terms of art. Others need no such help."""
    if rule.cause or rule.observed is None or rule.threshold is None:
        return None
    if rule.rule == Rule.REQUIRED_TEST:
        found = "contradicts" if rule.otherwise is Verdict.NEGATIVE else "does not establish"
        return f"The plan also requires the test {rule.test}, which {found} its claim."
    if rule.rule not in (Rule.GUARDRAIL, Rule.GUARDRAIL_NOT_RULED_OUT):
        return None
    quantity = wording.quantity(contract, str(rule.metric))
    ahead = f" at {rule.horizon} ahead" if rule.horizon else ""
    allowed, observed = quantity.amount(rule.threshold), quantity.amount(rule.observed)
    found = f"Allowing for chance, it could be {observed}" if rule.bound else f"It is {observed}"
    if rule.rule == Rule.GUARDRAIL_NOT_RULED_OUT:
        found = f"Even allowing for chance, it is at least {observed}"
    return (
        f"The plan lets its {quantity.name}{ahead} be at most {allowed} higher than that of "
        f"{rule.comparator}. {found} higher."
    )


def _met(rule: RuleRow) -> str:
    return "met" if rule.held else "not met"
