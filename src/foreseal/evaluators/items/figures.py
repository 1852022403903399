"""An items result's differences by stratum, its items won and lost, and its curves."""

from collections.abc import Iterator, Mapping, Sequence

from foreseal.evaluators.items.facts import Calibration, ItemsDetails, Tally
from foreseal.evaluators.items.settings import Task
from foreseal.evaluators.items.spec import ItemsSpec
from foreseal.evaluators.shared.curves import curve_plots
from foreseal.evaluators.shared.figures import (
    Cell,
    Estimate,
    Estimates,
    Figures,
    Lines,
    Section,
    Shares,
    Shown,
    Table,
    adjusted_remark,
)
from foreseal.study.findings import Findings, TestRow
from foreseal.words import count, number

_MOST_PLOTS, _MOST_OPEN_ROWS = 6, 25


def figures(spec: ItemsSpec, findings: Findings) -> Figures:
    details = findings.details_as(ItemsDetails)
    lines = (
        list(curve_plots(details.curves, details.at_threshold, "item, in counts rounded to tens"))
        if details.curves
        else []
    )
    if details.calibration:
        lines.append(_calibration(spec, details.calibration))
    return Figures(
        estimates=list(_by_stratum(spec, findings.tests)),
        lines=lines,
        tables=[_tallies(details.tallies)] if details.tallies else [],
    )


def _by_stratum(spec: ItemsSpec, tests: Sequence[TestRow]) -> Iterator[Estimates]:
    by_pair: dict[tuple[str | None, str | None], list[TestRow]] = {}
    for test in tests:
        if test.metric == spec.primary:
            by_pair.setdefault((test.candidate, test.comparator), []).append(test)
    plotted = {
        pair: own
        for pair, own in by_pair.items()
        if any(test.stratum and test.estimate is not None for test in own)
    }
    better = "right" if spec.higher_is_better(spec.primary) else "left"
    for (candidate, comparator), own in list(plotted.items())[:_MOST_PLOTS]:
        rows = [
            Estimate(_label(test), test.estimate, test.ci, adjusted_remark(test.p_adjusted))
            for test in own
            if test.estimate is not None
        ]
        caption = f"Paired differences with 95% intervals. To the {better}, {candidate} is better."
        if absent := len(own) - len(rows):
            caption += f" {count(absent, 'stratum has', 'strata have')} no public figure."
        if len(plotted) > _MOST_PLOTS:
            caption += f" Of {len(plotted):,} pairs, the rest are in the family's table."
        title = f"{spec.primary} of {candidate} against {comparator}, by benchmark and subgroup"
        yield Estimates(title, caption, 0.0, rows)


def _label(test: TestRow) -> str:
    return f"{test.stratum or 'all'} ({count(test.pairs or 0, 'item')})"


def _tallies(tallies: Sequence[Tally]) -> Table:
    rows = [
        [
            *map(Cell, (one.candidate, one.comparator, one.metric)),
            *(Cell(number(items)) for items in (one.won, one.lost, one.tied)),
        ]
        for one in tallies
    ]
    return Table(
        Section.SCORES,
        "Items won, lost and tied",
        rows,
        ("Candidate", "Comparator", "Metric"),
        ("Won", "Lost", "Tied"),
        remark="by the candidate, of the items that both scored",
        shown=Shown.OPEN if len(rows) <= _MOST_OPEN_ROWS else Shown.FOLDED,
    )


def _calibration(spec: ItemsSpec, curves: Mapping[str, Calibration]) -> Lines:
    binary = spec.task is Task.BINARY
    return Lines(
        "Calibration",
        "Bins of 50 items or more, with counts rounded to tens. The diagonal is perfect.",
        Shares("stated probability" if binary else "probability of the likeliest class"),
        Shares("share positive" if binary else "share right"),
        {model: list(zip(c.stated, c.observed, strict=False)) for model, c in curves.items()},
        diagonal=True,
        half=True,
    )
