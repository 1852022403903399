"""Geometry for the page's plots, which templates draw as inline SVG.

Forest plots come from any result's tests and rules. The rest are what its evaluator describes.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import median_high, median_low

from foreseal.evaluators.shared.figures import (
    Bars,
    Dates,
    Estimates,
    Figures,
    Lines,
    Point,
    Ranks,
    Scale,
    Shares,
    Tag,
    Values,
    adjusted_remark,
)
from foreseal.evaluators.shared.wording import Aim
from foreseal.records import Word
from foreseal.report import axes
from foreseal.report.axes import Axis
from foreseal.report.folding import grouped
from foreseal.report.marks import mark
from foreseal.study.findings import Outcome, RuleRow, TestFigures
from foreseal.study.verdict import Claim, Rule

_MOST_METRICS = 30
_MOST_ROWS, _MOST_AT_TOP = 400, 10
# On one axis, a model this many times further off than most would flatten them.
_FAR, _FAR_LINE = 6, 20
_COLOURS = 8
_MOST_DOTS = 30
_FAINT = "faint"


class Limit(Word):
    """What a rule holds an estimate to."""

    FLOOR = "floor"
    MARGIN = "margin"
    CLAIM = "claim"


_LIMITS: Mapping[str, Limit] = {
    Rule.IMPROVEMENT_FLOOR: Limit.FLOOR,
    Rule.GUARDRAIL: Limit.MARGIN,
    Rule.MARGIN_NOT_RULED_OUT: Limit.CLAIM,
}

_Cell = TestFigures | RuleRow
"""A test, or a guardrail's rule where no test has its difference."""
_Limits = Mapping[tuple[str | None, ...], RuleRow]


@dataclass(frozen=True)
class Row:
    label: str
    estimate: float
    ci: Sequence[float] | None
    remark: str
    pooled: bool = False
    limits: Sequence[float] = ()
    limit_name: Limit | None = None
    held: bool | None = None
    mark: Tag | None = None
    part_time: str | None = None
    """Says how little the candidate scored, if that is far less than others."""

    @property
    def values(self) -> list[float]:
        return [self.estimate, *(self.ci or ()), *self.limits]


@dataclass(frozen=True)
class Forest:
    title: str
    panels: Sequence[tuple[Axis, Sequence[Row]]]
    rows: Sequence[Row]
    reference: float
    left_out: int
    higher_is_better: bool | None = None
    """None for a metric that decides nothing."""
    caption: str = ""


@dataclass(frozen=True)
class Forests:
    primary: Forest | None
    by_metric: list[Forest]
    left_out: int


@dataclass(frozen=True)
class Line:
    name: str
    style: str
    path: str
    dots: Sequence[tuple[float, float]]
    off: Sequence[tuple[float, float]]
    """Where on the edge its values leave the axis."""
    mark: tuple[float, float] | None = None
    beyond: float | None = None
    """Its furthest value, if that is off the axis."""


@dataclass(frozen=True)
class Chart:
    described: Lines
    x: Axis
    y: Axis
    lines: Sequence[Line]

    @property
    def has_gaps(self) -> bool:
        """Whether a line over time lacks a value at some date."""
        if not isinstance(dates := self.described.x, Dates):
            return False
        known = (sum(up is not None for _, up in own) for own in self.described.points.values())
        return any(amount < len(dates.instants) for amount in known)


@dataclass(frozen=True)
class Drawn:
    """An evaluator's own plots."""

    forests: list[Forest]
    charts: list[Chart]
    bars: list[tuple[Bars, Axis]]


def forests(
    tests: Sequence[TestFigures], rules: Sequence[RuleRow], aim: Aim, part_time: Mapping[str, str]
) -> Forests:
    """Plot the primary tests by themselves, and the unstratified tests and guardrails by metric.

    Candidates in `part_time` come last, since a few easy attempts can give the best estimate.
    """
    judged = (rule for rule in rules if rule.threshold is not None and rule.observed is not None)
    limits = {_key(rule): rule for rule in judged if rule.rule in _LIMITS}
    cells: list[_Cell] = [t for t in tests if t.stratum is None and t.estimate is not None]
    tested = set(map(_key, cells))
    cells += [rule for key, rule in limits.items() if key not in tested]
    by_metric = grouped(cells, "metric")
    metrics = sorted(by_metric, key=lambda metric: metric != aim.metric)[:_MOST_METRICS]
    primary = [cell for cell in by_metric.get(aim.metric, ()) if cell.horizon is None]
    primary.sort(key=_estimate, reverse=bool(aim.higher_is_better))
    return Forests(
        primary=_of_metric(primary, limits, aim, part_time, _MOST_AT_TOP) if primary else None,
        by_metric=[_of_metric(by_metric[metric], limits, aim, part_time) for metric in metrics],
        left_out=len(by_metric) - len(metrics),
    )


def draw(figures: Figures, models: Sequence[str], comparators: Sequence[str]) -> Drawn:
    """Lay out what an evaluator describes. A model has one style in every chart."""
    plotted = dict.fromkeys(model for lines in figures.lines for model in lines.points)
    first = figures.prominent if len(plotted) > _COLOURS else ()
    models = [model for model in dict.fromkeys([*first, *models, *plotted]) if model in plotted]
    styles = {
        model: f"c{place} dashed" if model in comparators else f"c{place}"
        for place, model in enumerate(models[:_COLOURS])
    }
    return Drawn(
        [_estimates(one) for one in figures.estimates],
        [_chart(one, styles) for one in figures.lines],
        [(one, axes.dated(one.across, one.dates)) for one in figures.bars],
    )


def _forest(
    title: str, groups: Sequence[Sequence[Row]], reference: float = 0, room: int = _MOST_ROWS
) -> Forest:
    """Give groups of rows one axis for each order of size, so that none flattens the others."""
    kept = []
    for group in groups:
        if room > 0:
            kept.append(group[:room])
        room -= len(group)
    reaches = [max(abs(v - reference) for row in group for v in row.values) for group in kept]
    panels = []
    for alike in _alike(reaches):
        rows = [row for place in alike for row in kept[place]]
        panels.append((axes.snug([reference, *(v for row in rows for v in row.values)]), rows))
    panels.sort(key=lambda panel: -sum(not row.part_time for row in panel[1]))
    shown = [row for _, rows in panels for row in rows]
    return Forest(title, panels, shown, reference, left_out=max(0, -room))


def _alike(sizes: Sequence[float]) -> list[list[int]]:
    """Divide the places of some sizes into runs of the same order, the smallest first."""
    runs: list[list[int]] = []
    for place in sorted(range(len(sizes)), key=sizes.__getitem__):
        usual = [sizes[one] for one in runs[-1] if sizes[one]] if runs else []
        if not runs or (usual and sizes[place] > _FAR * median_low(usual)):
            runs.append([])
        runs[-1].append(place)
    return [sorted(run) for run in runs]


def _of_metric(
    cells: Sequence[_Cell],
    limits: _Limits,
    aim: Aim,
    part_time: Mapping[str, str],
    room: int = _MOST_ROWS,
) -> Forest:
    first, by_comparator = cells[0], grouped(cells, "comparator")
    metric = str(first.metric)
    paired = first.comparator is not None and (isinstance(first, RuleRow) or first.is_paired)
    one_comparator = paired and len(by_comparator) == 1
    one_candidate = len(grouped(cells, "candidate")) == 1

    def label(cell: _Cell) -> str:
        if not paired:
            name = metric
        elif one_comparator:
            name = str(cell.candidate)
        elif one_candidate:
            name = f"against {cell.comparator}"
        else:
            name = f"{cell.candidate} against {cell.comparator}"
        return f"{name}, {cell.horizon}" if cell.horizon else name

    def row(cell: _Cell) -> Row:
        plain = _row(label(cell), cell, limits.get(_key(cell)), aim)
        return replace(plain, part_time=part_time.get(cell.candidate or ""))

    contests = (one for own in by_comparator.values() for one in grouped(own, "candidate").values())
    groups = [[row(cell) for cell in contest] for contest in contests]
    groups.sort(key=lambda rows: bool(rows[0].part_time))
    # Every guarded metric is a loss. Of the others, such as coverage, no side is claimed.
    guarded = any(_key(cell) in limits for cell in cells)
    higher = aim.higher_is_better if metric == aim.metric else False if guarded else None
    title = f"{metric} against {first.comparator}" if one_comparator else metric
    return replace(_forest(title, groups, room=room), higher_is_better=higher)


def _key(cell: _Cell) -> tuple[str | None, ...]:
    return cell.candidate, cell.comparator, cell.metric, cell.horizon


def _estimate(cell: _Cell) -> float:
    value = cell.observed if isinstance(cell, RuleRow) else cell.estimate
    assert value is not None
    return value


def _row(label: str, cell: _Cell, rule: RuleRow | None, aim: Aim) -> Row:
    pooled = cell.horizon is None
    if isinstance(cell, RuleRow):
        row = Row(label, _estimate(cell), None, "as its guardrail judged it", pooled)
    else:
        remark = adjusted_remark(cell.p_adjusted)
        row = Row(label, _estimate(cell), cell.ci, remark, pooled, mark=mark(cell))
    if rule is None or rule.threshold is None:
        return row
    name = _LIMITS[rule.rule]
    gain = rule.threshold if aim.higher_is_better else -rule.threshold
    if name is Limit.CLAIM:
        limits = [-gain, gain] if rule.claim is Claim.EQUIVALENT else [-gain]
        held = isinstance(cell, TestFigures) and cell.outcome is Outcome.SUPPORTED
        return replace(row, limits=limits, limit_name=name, held=held)
    limit = gain if name is Limit.FLOOR else rule.threshold
    return replace(row, limits=[limit], limit_name=name, held=rule.held)


def _estimates(described: Estimates) -> Forest:
    rows = [Row(row.label, row.value, row.ci, row.remark) for row in described.rows]
    return replace(_forest(described.title, [rows], described.reference), caption=described.caption)


def _chart(described: Lines, styles: Mapping[str, str]) -> Chart:
    coloured = {model: own for model, own in described.points.items() if model in styles}
    wild = _wild(coloured, described.y)
    x = _axis(described.x, (across for own in coloured.values() for across, _ in own))
    y = _axis(described.y, (up for m, own in coloured.items() if m not in wild for _, up in own))
    lines = []
    for model, own in described.points.items():
        line = _line(model, styles.get(model, _FAINT), own, x, y)
        if point := described.marks.get(model):
            line = replace(line, mark=(x.at(point[0]), y.down(point[1])))
        lines.append(replace(line, beyond=wild.get(model)))
    return Chart(described, x, y, sorted(lines, key=lambda line: line.style))


def _wild(points: Mapping[str, Sequence[Point]], scale: Scale) -> dict[str, float]:
    """Return the furthest value of each model that would flatten the others' lines."""
    if not (points and isinstance(scale, Values)):
        return {}
    peaks = {m: max((up or 0 for _, up in own), key=abs, default=0) for m, own in points.items()}
    usual = max(median_high(map(abs, peaks.values())), scale.ordinary)
    return {model: peak for model, peak in peaks.items() if abs(peak) > _FAR_LINE * usual > 0}


def _axis(scale: Scale, values: Iterable[float | None]) -> Axis:
    match scale:
        case Dates():
            return axes.dated(scale.label, scale.instants)
        case Values():
            return axes.linear(scale.label, [0, *values], 5)
        case Shares():
            return axes.shares(scale.label)
        case Ranks():
            return axes.ranks(scale.worst)


def _line(name: str, style: str, points: Sequence[Point], x: Axis, y: Axis) -> Line:
    """Trace a line, with a gap where a value is missing or off the axis. A lone point is a dot."""
    runs, off = [], []
    for holds, run in groupby(points, lambda point: point[1] is not None and y.holds(point[1])):
        placed = [(x.at(across), y.down(up)) for across, up in run if up is not None]
        if holds:
            runs.append(placed)
        elif style != _FAINT:
            off += placed
    few = sum(map(len, runs)) <= _MOST_DOTS and style != _FAINT
    path = "".join("M" + " ".join(f"{left:g},{top:g}" for left, top in run) for run in runs)
    return Line(
        name, style, path, [dot for run in runs if few or len(run) == 1 for dot in run], off
    )
