"""Where each study stands, and what to type next."""

from contextlib import suppress
from datetime import datetime

from foreseal.errors import ForesealError
from foreseal.records import Keyed
from foreseal.registered.counts import kept_counts
from foreseal.registered.plans import load_plan
from foreseal.registered.study_file import Part
from foreseal.registered.workspace import Workspace
from foreseal.report.result_summary import ResultSummary, summarize
from foreseal.store.registry import Registry
from foreseal.store.state import State
from foreseal.study.counts import Count
from foreseal.study.entries import PlanEntry, Purpose, ResultEntry, VintageEntry
from foreseal.study.history import History
from foreseal.study.standing import plan_reasons, prospects
from foreseal.times import format_instant


class StudyStatus(Keyed):
    study: str
    version: str
    plan: str
    state: str
    reasons: list[str]
    """Why its results can only be exploratory."""
    submissions: int
    results: list[ResultSummary]
    next: str
    """The command to type."""
    counts: list[Count] | None
    """None if they were not counted on this machine since the last change."""
    awaited: list[str]
    """The outcome files that its next analysis needs, and that have not arrived."""


def status_of(workspace: Workspace, history: History, study: str, now: datetime) -> StudyStatus:
    registry, own, plan = workspace.registry, workspace.state, history.find(study)
    absent = _awaited(workspace, history, plan)
    reasons = plan_reasons(history, plan)
    submissions, spent = _submissions(registry, history, plan), bool(prospects(history, plan))
    counts = kept_counts(own, history, plan)
    has_predictions = bool(submissions) and not _lacks_a_model(history, plan, counts or [])
    state, step = _next_step(history, plan, spent, has_predictions, bool(absent), now, own)
    return StudyStatus(
        study=study,
        version=plan.version,
        plan=plan.plan,
        state=state,
        reasons=reasons,
        submissions=submissions,
        results=[summarize(registry, history, entry) for entry in history.of(study, ResultEntry)],
        next=f"foreseal {step.format(study)}",
        counts=counts,
        awaited=absent,
    )


def _submissions(registry: Registry, history: History, plan: PlanEntry) -> int:
    """Count the submissions of which this version can read anything."""
    entries = history.submissions(plan)
    if any(entry.terms != plan.terms for entry in entries):
        from foreseal.registered.submissions import load_submissions

        with suppress(ForesealError, OSError):
            return sum(bool(load_submissions(registry, history, plan, [e])) for e in entries)
    return len(entries)


def _lacks_a_model(history: History, plan: PlanEntry, counts: list[Count]) -> bool:
    """Return whether the next run is sure to be blocked while a model can still be submitted."""
    mendable = {one.id for one in history.pending(plan)[:1] if not one.arrives}
    return any(
        count.hopeless and any(model.predicted == 0 for model in count.models.values())
        for count in counts
        if count.analysis in mendable
    )


def _awaited(workspace: Workspace, history: History, entry: PlanEntry) -> list[str]:
    pinned = {name for one in history.under(entry, VintageEntry) for name in one.analyses}
    if any(one.arrives and one.id not in pinned for one in history.pending(entry)[:1]):
        from foreseal.registered.arrivals import awaited
        from foreseal.registered.worktree import find_study_file

        # `status` must work on a damaged registry too.
        with suppress(ForesealError, OSError):
            plan = load_plan(workspace.registry, entry)
            study_file = find_study_file(workspace, history, plan.binding)
            if study_file is None:
                return plan.declared(Part.OUTCOMES)
            return awaited(plan, study_file, workspace.state)
    return []


def _next_step(
    history: History,
    plan: PlanEntry,
    spent: bool,
    has_predictions: bool,
    lacks_data: bool,
    now: datetime,
    own: State,
) -> tuple[str, str]:
    pending = history.pending(plan)
    openings = history.runs(plan)
    explored = any(opening.purpose is Purpose.EXPLORATORY for opening in openings)
    if not pending or (explored and history.under(plan, ResultEntry)):
        return "explored" if pending else "finished", "bundle {0} -o {0}.zip"
    tries = history.tries(plan, pending[0].id)
    if (live := history.unended_try(plan, pending[0].id)) and not own.is_runner(
        plan.plan, live.runner
    ):
        return (
            f"opened by someone else at {format_instant(live.time)}, whose run may still be going",
            "status {}",
        )
    if plan.takes_submissions and not has_predictions and not openings:
        return "awaiting predictions", "submit {} PREDICTIONS"
    if plan.follows:
        return "a follow-up, ready", "run {}"
    if spent or explored or (plan.max_attempts and len(tries) >= plan.max_attempts):
        return "can only be exploratory", "run {} --exploratory"
    if history.owes_stamp(plan):
        return "owed a timestamp", "stamp {}"
    if (due := pending[0].due) and due > now:
        return f"waiting until {format_instant(due)}", "run {}"
    if lacks_data:
        return "awaiting data", "run {}"
    return "opened, not finished" if tries else "ready", "run {}"
