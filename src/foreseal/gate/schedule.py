"""Which of a plan's analyses a run takes."""

from datetime import datetime
from itertools import takewhile

from foreseal.errors import Refused
from foreseal.gate.arrivals import logged_vintages
from foreseal.gate.plans import Plan
from foreseal.study.contract import Analysis
from foreseal.study.history import History
from foreseal.times import format_instant


def is_due(analysis: Analysis, now: datetime) -> bool:
    return analysis.due is None or analysis.due <= now


def scheduled_analyses(history: History, plan: Plan, now: datetime) -> list[Analysis]:
    finished = history.finished(plan.entry)
    pending = [analysis for analysis in plan.design.analyses if analysis.id not in finished]
    if not pending:
        raise Refused(
            f"{plan.label} has had its scheduled analysis, so another would be exploratory.",
            hint=f"`foreseal show {plan.study}` has the result; or run with --exploratory",
        )
    first = pending[0]
    if attempts := history.attempts(plan.entry, first.id):
        return [analysis for analysis in pending if analysis.id in attempts[0]["analyses"]]
    if first.due and not is_due(first, now):
        raise Refused(f"The next analysis of {plan.label} is due at {format_instant(first.due)}.")
    # A holdout and its shadow have different vintages, so each gets an opening of its own.
    return list(takewhile(lambda a: is_due(a, now) and a.arrives == first.arrives, pending))


def exploratory_analyses(history: History, plan: Plan, now: datetime) -> list[Analysis]:
    """All that has data by now, and at least the first."""
    logged, analyses = logged_vintages(history, plan), plan.design.analyses
    whole_plan_arrives = not plan.pins_outcomes
    ready = takewhile(lambda a: a.id in logged or (whole_plan_arrives and is_due(a, now)), analyses)
    return list(ready) or [analyses[0]]
