"""Logged predictions, read back for an evaluator under whichever version of the study asks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from foreseal.registered.artifacts import load
from foreseal.registered.plans import Plan, load_plan_unless_lost, submission_terms
from foreseal.registered.study_file import Spec
from foreseal.registered.team_keys import barred_models
from foreseal.store.log import Entry
from foreseal.store.registry import Registry
from foreseal.study.artifacts import SubmissionArtifact
from foreseal.study.branches import outrun_until, place_of
from foreseal.study.contract import Span
from foreseal.study.entries import Opening, PlanEntry, SubmissionEntry
from foreseal.study.history import History, per_history
from foreseal.study.opened import Decoded, FormerDeadline, Submission
from foreseal.study.standing import prospects


def load_submissions(
    registry: Registry,
    history: History,
    plan: PlanEntry,
    entries: Sequence[SubmissionEntry],
    opening: Opening | None = None,
    *,
    proposed: Spec | None = None,
    unstored: Submission | None = None,
    decoded: Decoded | None = None,
) -> list[Submission]:
    """Return what a plan reads of these entries, or what its `proposed` successor would.

    `unstored` stands for the predictions of an entry that is only being tried.
    """
    # No merge after a run's first try may change which predictions prevail.
    settled = history.as_of(history.entry(opening.basis, Entry)) if opening else history
    barred = {} if unstored else barred_models(registry, settled, plan.study)
    releases = history.releases_of(history.outcomes(plan))
    # A run of format 1 knew only its own plan.
    is_old = opening is not None and opening.format == 1
    former = () if is_old else tuple(former_deadlines(registry, history, plan))
    if not (is_old or unstored):
        entries = sorted(entries, key=partial(place_of, settled))
    submissions: list[tuple[SubmissionEntry, Submission]] = []
    for entry in entries:
        opened = (
            Span(data.first, data.last)
            for by, data in releases
            if history.known_late(opening, by, entry)
        )
        found: Submission | None = replace(
            unstored or as_logged(registry, history, entry),
            opened_before=tuple(dict.fromkeys(opened)),
            former_deadlines=former,
            untested=entry.is_untested_in(plan),
            decoded=decoded,
        )
        if found and not is_old and (proposed or entry.plan != plan.plan):
            reader = proposed or version_of(history, registry, plan)
            found = carried(found, version_of(history, registry, history.plan_of(entry)), reader)
        if found and (keyless := barred.get(entry.digest)):
            for name in filter(keyless.get, found.models):
                _put_beneath(submissions, entry, replace(found, models=(name,)))
            models = tuple(name for name in found.models if name not in keyless)
            found = replace(found, models=models) if models else None
        if found:
            submissions.append((entry, found))
    if unstored:
        return [found for _, found in submissions]
    return _across_branches(settled, plan, submissions)


def _across_branches(
    history: History, plan: PlanEntry, submissions: Sequence[tuple[SubmissionEntry, Submission]]
) -> list[Submission]:
    """Date each submission by how late another branch went on without it.

    Where late rows are ineligible, it is also given beneath all others at its own time, so that it
    still fills their gaps.
    """
    beneath, dated = [], []
    for entry, found in submissions:
        until = outrun_until(history, entry)
        dated.append(replace(found, logged_at=max(until, found.logged_at)) if until else found)
        scoring = (one for one in plan.analyses if one.scored.intersect(entry.targets))
        if until and all(one.arrives for one in scoring):
            beneath.append((place_of(history, entry).side, found))
    beneath.sort(key=lambda pair: -pair[0])
    return [*(found for _, found in beneath), *dated]


def _put_beneath(
    submissions: list[tuple[SubmissionEntry, Submission]], entry: SubmissionEntry, own: Submission
) -> None:
    """Insert one model's predictions where they replace none that another branch signed."""
    rivals = (
        place
        for place, (other, theirs) in enumerate(submissions)
        if other.signer and own.models[0] in theirs.models and not other.before(entry)
    )
    submissions.insert(next(rivals, len(submissions)), (entry, own))


def yet_to_submit(registry: Registry, history: History, entry: PlanEntry) -> list[str]:
    """Return the models without any prediction, of a retrospective plan with standing to lose."""
    if entry.analyses[0] not in history.pending(entry) or entry.analyses[0].arrives:
        return []
    plan = version_of(history, registry, entry) if entry.takes_submissions else None
    if plan is None or prospects(history, entry):
        return []
    logged = filter(history.is_whole, history.submissions(entry))
    given = {name for one in logged for name in as_logged(registry, history, one).models}
    return [name for name in plan.design.submitted_models if name not in given]


def as_logged(registry: Registry, history: History, entry: SubmissionEntry) -> Submission:
    artifact = load(registry, entry.submission, SubmissionArtifact)
    read = partial(registry.read_file, artifact.content)
    held = tuple(artifact.holdings().values()) if _is_signed(history, entry.study) else ()
    logged_at = history.counted_at(entry)
    return Submission(logged_at, artifact.models, artifact.targets, read, held=held)


@per_history
def _is_signed(history: History, study: str) -> bool:
    return any(one.signer for one in history.of(study, SubmissionEntry))


def carried(submission: Submission, own: Spec | None, reader: Spec | None) -> Submission | None:
    """Return what one version can read of predictions that were logged under their `own`."""
    if own is None or reader is None or own.evaluator.methods[0] != reader.evaluator.methods[0]:
        return None
    if submission_terms(own) == submission_terms(reader) and all(
        map(reader.design.takes, submission.models)
    ):
        return submission
    return reader.evaluator.carry(submission, own.contract, reader.contract)


@per_history
def version_of(history: History, registry: Registry, entry: PlanEntry) -> Plan | None:
    """Load a version once, since every submission that was logged under it needs it."""
    return load_plan_unless_lost(registry, history, entry)


def amendments_of(registry: Registry, history: History, study: str) -> Iterator[tuple[Plan, Plan]]:
    """Yield each version after the one that it supersedes, if the study has any submission."""
    entries = history.of(study, PlanEntry)
    if len(entries) > 1 and history.of(study, SubmissionEntry):
        plans = {entry.plan: version_of(history, registry, entry) for entry in entries}
        for new in filter(None, plans.values()):
            if old := plans.get(new.binding.supersedes or ""):
                yield old, new


def former_deadlines(
    registry: Registry, history: History, plan: PlanEntry
) -> Iterator[FormerDeadline]:
    versions = [one for one in history.of(plan.study, PlanEntry) if one.within(plan)]
    for entry, successor in pairwise(versions):
        old, new = (version_of(history, registry, one) for one in (entry, plan))
        if not (old and new and (delay := old.design.deadline)):
            continue
        if (delay, old.design.grace) != (new.design.deadline, new.design.grace):
            grace = tuple(old.design.grace.items())
            yield FormerDeadline(delay, entry.time, successor.time, grace)
