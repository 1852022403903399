"""Counting a plan's attempts before the opening, and stopping a run that lacks too many.

Like pinning, it is blind: an evaluator counts from the keys of a survey, which hold no value.
"""

from collections.abc import Sequence
from contextlib import suppress

from foreseal.errors import ForesealError, Refused, with_details
from foreseal.gate.pinning import Pinned, keys_of
from foreseal.gate.session import Session
from foreseal.registered.artifacts import load
from foreseal.registered.counts import keep_counts, kept_counts
from foreseal.registered.pinned_bytes import pinned_bytes
from foreseal.registered.plans import Plan, by_vintage, load_plan, logged_vintages
from foreseal.registered.results import Results
from foreseal.registered.rounds import contract_in_force
from foreseal.registered.study_file import Spec
from foreseal.registered.submissions import load_submissions
from foreseal.store.canonical import canonical_bytes, digest_of
from foreseal.study.artifacts import Vintage
from foreseal.study.counts import Count
from foreseal.study.history import History

# Each count reads every submission, which a job that submits every hour should not wait for.
_MOST_SUBMISSIONS = 100


def count_proposed(spec: Spec, pinned: Pinned) -> list[Count]:
    """Count the attempts of a plan that is not registered, and so has no predictions."""
    counts = []
    for arrives in (False, True):
        if analyses := [one for one in spec.design.analyses if one.arrives == arrives]:
            keys = None if arrives else pinned.keys
            counts += spec.evaluator.count(spec.contract, analyses, keys, [])
    return counts


def count_pending(session: Session, history: History, plan: Plan) -> list[Count]:
    """Count the attempts of the analyses that are yet to be run, on what is logged by now."""
    if (kept := kept_counts(session.state, history, plan.entry)) is not None:
        return kept
    pending = {analysis.id for analysis in history.pending(plan.entry)}
    waiting = (analysis for analysis in plan.design.analyses if analysis.id in pending)
    entries = history.submissions(plan.entry)
    submissions = load_submissions(session.registry, history, plan.entry, entries)
    contract, counts = contract_in_force(session.registry, history, plan), []
    for digest, analyses in by_vintage(waiting, logged_vintages(history, plan)).items():
        vintage = load(session.registry, digest, Vintage) if digest else None
        keys = keys_for(session, history, plan, vintage) if vintage else None
        counts += plan.evaluator.count(contract, analyses, keys, submissions)
    return counts


def count_if_possible(session: Session, history: History, study: str) -> list[Count] | None:
    """Count for `status`, which must work on a damaged registry too."""
    with suppress(ForesealError):
        return count_pending(session, history, load_plan(session.registry, history.find(study)))
    return None


def recount(session: Session, plan: Plan, pinned: Pinned | None = None) -> list[Count] | None:
    """Count after a step has logged something, and keep the counts for `status`.

    The entry stands whatever happens here, so a failure only leaves the counts unknown.
    """
    history, counts = session.history(), None
    with suppress(ForesealError, OSError):
        if pinned:
            keep_keys(session, plan, pinned.vintage, pinned.keys)
        if len(history.submissions(plan.entry)) <= _MOST_SUBMISSIONS:
            counts = count_pending(session, history, plan)
            keep_counts(session.state, history, plan.entry, counts)
    return counts


def keep_keys(session: Session, plan: Plan, vintage: Vintage, keys: bytes | None) -> None:
    with suppress(OSError):
        if keys:
            session.state.keep_bytes(_subject(plan, vintage), keys)


def keys_for(session: Session, history: History, plan: Plan, vintage: Vintage) -> bytes | None:
    """Return the keys of a vintage's outcomes, unless those are sealed or not on this machine."""
    if kept := session.state.recall_bytes(_subject(plan, vintage)):
        return kept
    if vintage.seal or not vintage.outcomes:
        return None
    with suppress(ForesealError):
        return keys_of(plan, vintage, pinned_bytes(session, history, plan.binding))
    return None


def _subject(plan: Plan, vintage: Vintage) -> str:
    files = digest_of(canonical_bytes([vintage.files, repr(vintage.exclude)]))
    return f"keys of {files} under {plan.digest}"


def confirm_counts(
    session: Session, plan: Plan, counts: Sequence[Count], *, allow_blocked: bool, asks: bool
) -> None:
    """Refuse a run that is certain to be blocked, and ask before one that lacks too much."""
    expected = plan.settings.protocol.expected_missing
    arriving = {one.id for one in plan.design.analyses if one.arrives}
    for count in counts:
        blocked = [f"{name} would be blocked. {why}" for name, why in count.blocked.items()]
        first, *details = *count.lines(), *blocked[:5]
        # A season that is under way cannot be amended, so stopping it would mend nothing.
        if count.lacks_only_late and session.history().finished(plan.entry):
            session.notify(with_details(first, details))
            continue
        if count.hopeless and not allow_blocked:
            raise Refused(
                f"Every candidate of {plan.study} is certain to be blocked, so nothing was opened:",
                [*count.lines(), *blocked],
                hint="supply what is lacking, or amend the plan; "
                "--yes spends the opening to put that verdict on record",
            )
        # Predictions cannot follow outcomes that arrive, so one team's gaps hold up no other.
        mendable = count.without_blocked() if count.analysis in arriving else count
        if asks and not count.hopeless and mendable.lacks_too_much(expected):
            session.ask(
                first,
                f"supply what is lacking; or declare the share, now {count.lacking:.3f}, as "
                "protocol.expected_missing",
                details,
            )
        if count.lacking:
            session.notify(with_details(first, details))


def say_if_nothing_new(
    session: Session, history: History, plan: Plan, counts: Sequence[Count]
) -> None:
    """Warn of a cutoff whose vintage lets no model score more than it did at the last one."""
    last = history.leading_result(plan.entry)
    if last is None or not history.is_scheduled(last):
        return
    # A shadow stage has other attempts than the cutoffs before it.
    findings = Results(session.registry, history).run(last).public
    if not findings.interim:
        return
    pooled = (row for row in findings.attempts if row.is_pooled)
    scored = {row.model: row.scored for row in pooled}
    for count in counts[:1]:
        known = [(one.scorable, scored.get(name, 0)) for name, one in count.models.items()]
        if count.with_outcome and all((now or 0) <= before for now, before in known):
            session.notify(
                f"The vintage for {count.analysis} has nothing new: the plan's models can score no "
                "more than at the last cutoff. Are the outcome files up to date?"
            )


def confirm_exploring(session: Session, counts: Sequence[Count]) -> None:
    """Ask before an exploratory run in which some model has no prediction at all."""
    for count in counts:
        if count.due and any(model.predicted == 0 for model in count.models.values()):
            first, *details = *count.lines(), *dict.fromkeys(count.blocked.values())
            session.ask(first, details=details)
