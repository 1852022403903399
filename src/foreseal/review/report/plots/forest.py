"""Forest plots: estimates with their intervals, against the floor and the margins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from foreseal.review.report.folding import grouped
from foreseal.review.report.plan import Aim
from foreseal.review.report.plots.axes import Axis, linear
from foreseal.study.contract import Json

_MOST_FORESTS = 30
_MOST_ROWS = 400
_LIMITS = {"improvement_floor": "floor", "guardrail": "margin"}


@dataclass(frozen=True)
class Row:
    label: str
    estimate: float
    ci: Sequence[float] | None
    remark: str = ""
    limit: float | None = None
    limit_name: str | None = None
    held: bool | None = None
    pooled: bool = False


@dataclass(frozen=True)
class Forest:
    title: str
    axis: Axis
    rows: Sequence[Row]
    reference: float = 0
    higher_is_better: bool | None = None
    decides: bool = False
    left_out: int = 0


def forest(title: str, rows: Sequence[Row], reference: float = 0, **marks: bool | None) -> Forest:
    shown = rows[:_MOST_ROWS]
    values = [value for row in shown for value in (row.estimate, row.limit, *(row.ci or ()))]
    axis = linear("", [reference, *values])
    better, decides = marks.get("higher_is_better"), bool(marks.get("decides"))
    return Forest(title, axis, shown, reference, better, decides, len(rows) - len(shown))


def forests(tests: Sequence[Json], rules: Sequence[Json], aim: Aim) -> Json:
    """The primary tests by themselves, and the unstratified tests and guardrails by metric."""
    limits = {
        _cell(rule): rule
        for rule in rules
        if rule["rule"] in _LIMITS and rule["threshold"] is not None
    }
    cells = [test for test in tests if test["stratum"] is None and test["estimate"] is not None]
    tested = set(map(_cell, cells))
    cells += [rule for cell, rule in limits.items() if cell not in tested]
    name_candidates = len(grouped(cells, "candidate")) > 1 or len(aim.comparators) < 2
    by_metric = {
        metric: [_row(cell, limits.get(_cell(cell)), aim, name_candidates) for cell in group]
        for metric, group in grouped(cells, "metric").items()
    }
    primary = [row for row in by_metric.get(aim.metric, ()) if row.pooled]
    ranked = sorted(
        primary, key=lambda row: -row.estimate if aim.higher_is_better else row.estimate
    )
    return {
        "primary": forest(aim.metric, ranked, higher_is_better=aim.higher_is_better)
        if primary
        else None,
        "by_metric": sorted(_panels(by_metric, aim), key=lambda one: not one.decides)[
            :_MOST_FORESTS
        ],
        "left_out": max(0, len(by_metric) - _MOST_FORESTS),
    }


def _panels(by_metric: dict[str | None, list[Row]], aim: Aim) -> Iterator[Forest]:
    for metric, rows in by_metric.items():
        guarded = any(row.limit_name for row in rows)
        # Every guarded metric is a loss. Of the others, such as coverage, no side is claimed.
        higher = aim.higher_is_better if metric == aim.metric else False if guarded else None
        yield forest(str(metric), rows, higher_is_better=higher, decides=higher is not None)


def _cell(row: Json) -> tuple[str | None, ...]:
    return row["candidate"], row["comparator"], row["metric"], row["horizon"]


def _row(cell: Json, rule: Json | None, aim: Aim, name_candidate: bool) -> Row:
    pair = [cell["candidate"]] * name_candidate + ["against", cell["comparator"]]
    label = " ".join(pair) if aim.built_in else cell["metric"]
    label += f", {cell['horizon']}" if cell["horizon"] else ""
    if cell is rule:
        estimate, ci, remark = rule["observed"], None, "as its guardrail judged it"
    else:
        estimate, ci = cell["estimate"], cell["ci"]
        remark = "blocked" if cell["p_holm"] is None else f"Holm p {cell['p_holm']:.3g}"
    pooled = cell["horizon"] is None
    if rule is None:
        return Row(label, estimate, ci, remark, pooled=pooled)
    name = _LIMITS[rule["rule"]]
    limit = (
        -rule["threshold"] if name == "floor" and not aim.higher_is_better else rule["threshold"]
    )
    return Row(label, estimate, ci, remark, limit, name, rule["held"], pooled)
