"""Whether a result is confirmatory: four rules, read from the log each time."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from foreseal.records import Word
from foreseal.store.log import Entry
from foreseal.study.contract import Span
from foreseal.study.entries import (
    Look,
    Loss,
    Opening,
    PlanEntry,
    Purpose,
    Releasing,
    ResultEntry,
    Scheduled,
    SubmissionEntry,
    Unsealing,
    Verb,
)
from foreseal.study.footprint import Footprint, remainder
from foreseal.study.grounds import Ground
from foreseal.study.history import History, outcomes_released, per_history, version_order
from foreseal.words import count

_MOST_REASONS = 20


class Standing(Word):
    CONFIRMATORY = "confirmatory"
    EXPLORATORY = "exploratory"


CONFIRMATORY, EXPLORATORY = Standing


def standing(reasons: list[str]) -> Standing:
    return EXPLORATORY if reasons else CONFIRMATORY


def result_reasons(history: History, result: ResultEntry) -> list[str]:
    """Say why a result is exploratory. With no reason, it is confirmatory."""
    return opening_reasons(history, history.opening_of(result), result)


def opening_reasons(
    history: History, opening: Opening, result: ResultEntry | None = None
) -> list[str]:
    """Say why this opening's result is exploratory or, if it has none yet, would be."""
    plan = history.plan_of(opening)
    if plan.follows:
        return plan_reasons(history, plan)
    found: list[Iterable[str]] = [_plan_reasons(history, plan, history.outcomes(plan))]
    # A later cutoff carries the earlier ones forward, and so their faults too.
    while True:
        found.append(_reasons_of_run(history, plan, opening, result))
        if opening.earlier is None:
            return _first_few(chain.from_iterable(found))
        result = history.entry(opening.earlier, ResultEntry)
        opening = history.opening_of(result)


def plan_reasons(history: History, plan: PlanEntry) -> list[str]:
    """Say why no result of this plan can be confirmatory."""
    return _first_few(_plan_reasons(history, plan, history.outcomes(plan)))


def prospects(history: History, plan: PlanEntry) -> list[str]:
    """Say why what is left of a plan's schedule could only be exploratory."""
    outcomes = history.outcomes(plan)
    looks = (
        _looked_first(history, plan, release, data.span.intersect(analysis.scored))
        for analysis in history.pending(plan)
        for release, data in history.releases_of(outcomes.over(analysis.scored))
    )
    return _first_few(chain(_plan_reasons(history, plan, outcomes), filter(None, looks)))


def precedes(entry: Entry, release: Releasing) -> bool:
    """Whether `entry` was surely logged before the release; a concurrent one counts as earlier."""
    match release:
        case Loss() | Look(at=None):
            return False
        case Look(at=at) if at:
            return entry.before(release) and entry.time < at
    return entry.before(release)


def name_of(release: Releasing) -> str:
    match release:
        case Loss():
            return "a lost part of the log"
        case Look(verb=Verb.REHEARSE):
            return "a rehearsal"
        case Look(verb=Verb.CHECK):
            return "a check on pilot data"
        case Look(verb=Verb.REGISTER):
            return "a table stored with some study's code"
        case Look(imported=None) | Look(verb=Verb.LOOK):
            return "a declared look"
        case Look(verb=None):
            return "a rehearsal, or an opening elsewhere or under other names,"
        case Look():
            return "an opening in another registry or copy"
        case Opening(verb=verb) if verb and release.purpose is Purpose.EXPORT:
            return f"`{verb}` on {release.study}"
    return f"an opening by {release.study}"


def describe(release: Releasing) -> str:
    return f"{name_of(release)} (entry {release.sequence})"


def _ground(history: History, release: Releasing, data: Footprint, outcomes: Footprint) -> str:
    """Say why a release is of these outcomes."""
    for look in history.all(Look):
        if look.ground and data in look.releases and release.digest in (look.digest, look.imported):
            return look.ground.in_words
    if data.same_content(outcomes):
        return "their content is the same"
    return Ground.SOURCE.in_words


def _first_few(reasons: Iterator[str]) -> list[str]:
    return list(dict.fromkeys(islice(reasons, _MOST_REASONS)))


def _plan_reasons(history: History, plan: PlanEntry, outcomes: Footprint) -> Iterator[str]:
    if plan.follows:
        yield f"It is a follow-up of {plan.follows}."
        return
    if plan.exploratory:
        yield "It was registered as exploratory."
    # Rule 3. Two branches may each have logged a version, and then neither is the last.
    for other in history.of(plan.study, PlanEntry):
        later = version_order(other.version) >= version_order(plan.version)
        if other.plan != plan.plan and (later or not other.before(plan)):
            yield f"It is superseded by version {other.version} (entry {other.sequence})."
    # Rule 4.
    for loss in history.losses(plan.study):
        yield f"A recorded loss touches this study (entry {loss.sequence})."
    # Rule 1, for the plan.
    logged = history.under(plan, PlanEntry)
    for release, data in history.releases_of(outcomes):
        in_time = any(precedes(entry, release) for entry in logged)
        if not in_time and any(data.span.intersect(analysis.scored) for analysis in plan.analyses):
            why = _ground(history, release, data, outcomes)
            yield (
                f"The plan was not logged before {describe(release)} of overlapping outcomes: "
                f"{why}."
            )


@per_history
def _reasons_of_run(
    history: History, plan: PlanEntry, opening: Opening, result: ResultEntry | None
) -> list[str]:
    """Return one run's first reasons, which every later cutoff of its schedule asks for again."""
    reasons = _analysis_reasons(history, plan, history.outcomes(plan), opening, result)
    return list(islice(reasons, _MOST_REASONS))


def _analysis_reasons(
    history: History,
    plan: PlanEntry,
    outcomes: Footprint,
    opening: Opening,
    result: ResultEntry | None,
) -> Iterator[str]:
    if opening.purpose is not Purpose.SCHEDULED:
        yield "It was run as exploratory."
        return
    planned, finished = {one.id: one for one in plan.analyses}, history.finished(plan)
    for name in opening.analyses:
        analysis = planned.get(name)
        if analysis is None or (analysis.due and opening.time < analysis.due):
            yield f"The analysis {name} was not scheduled for that time."
            continue
        for other in finished.get(name, ()):
            if other is not result and not (result and result.before(other)):
                yield f"The analysis {name} had already finished (entry {other.sequence})."
        yield from _retry_reasons(history, plan, opening, name)
        yield from _exposure_reasons(history, plan, outcomes, opening, result, analysis)


def _retry_reasons(history: History, plan: PlanEntry, opening: Opening, name: str) -> Iterator[str]:
    """Apply rule 2: only the identical chain may be retried, and users' code only so often."""
    tries = history.tries(plan, name)
    earlier = [other for other in tries if other is not opening and not opening.before(other)]
    if plan.max_attempts is not None and len(earlier) >= plan.max_attempts:
        yield (
            f"The plan allows {count(plan.max_attempts, 'try', 'tries')} at the analysis {name}, "
            f"and {len(earlier)} came before (entry {earlier[-1].sequence})."
        )
    for other in earlier:
        same_vintage = other.vintages.get(name) == opening.vintages.get(name)
        if not same_vintage or history.scored_by(other) != history.scored_by(opening):
            yield f"An earlier try had other predictions or data (entry {other.sequence})."


def _exposure_reasons(
    history: History,
    plan: PlanEntry,
    outcomes: Footprint,
    opening: Opening,
    result: ResultEntry | None,
    analysis: Scheduled,
) -> Iterator[str]:
    """Apply rule 2 to the study's own looks, and rule 1 to its predictions and installed code."""
    for release, data in history.releases_of(outcomes.over(analysis.scored)):
        if result and precedes(result, release):
            continue
        if reason := _looked_first(history, plan, release, data.span.intersect(analysis.scored)):
            yield reason
        # A plan that came too late has that as its reason, whatever was installed.
        in_time = any(precedes(entry, release) for entry in history.under(plan, PlanEntry))
        if plan.environment and in_time and not _installed_before(history, opening, release):
            yield f"Installed code that the plan uses was changed after {describe(release)}."
        if exposed := data.span.intersect(analysis.scored):
            late = _late_predictions(history.whole, opening, release, exposed, analysis.arrives)
            yield from (
                f"Predictions (entry {submission.sequence}) were not logged before "
                f"{describe(release)} of their outcomes."
                for submission in late
            )


def _looked_first(
    history: History, plan: PlanEntry, release: Releasing, span: Span | None
) -> str | None:
    """Describe a release if it was the study's own, and was no scheduled analysis."""
    origin = history.opening_of(release) if isinstance(release, Unsealing) else release
    own = origin.study in (None, plan.study)
    if isinstance(origin, Opening):
        if origin.purpose is Purpose.SCHEDULED:
            return None
        if span and origin.verb and _was_reported(history, plan, origin, span):
            return None
        own = own or history.plan_of(origin).follows == plan.study
    if own:
        return f"Its study had an exploratory look at these outcomes first: {describe(origin)}."
    return None


def _was_reported(history: History, plan: PlanEntry, export: Opening, span: Span) -> bool:
    """Whether an export only copies a span that the plan's finished cutoffs had opened."""
    results = (result for results in history.finished(plan).values() for result in results)
    opened = (
        data.span
        for result in results
        if result.before(export)
        for data in outcomes_released(history.opening_of(result))
    )
    return export.purpose is Purpose.EXPORT and not remainder(span, opened)


def _installed_before(history: History, opening: Opening, release: Releasing) -> bool:
    """Whether the log shows this opening's installed code as it was by the time of the release."""
    records = history.recorded_under(opening.environment or "")
    return any(entry is release or precedes(entry, release) for entry in records)


# Each cutoff of a season asks this again for all the cutoffs before it.
@per_history
def _late_predictions(
    history: History, opening: Opening, release: Releasing, exposed: Span, arrives: bool
) -> list[SubmissionEntry]:
    return [
        submission
        for submission in history.scored_by(opening)
        # Where outcomes arrive later, predictions known to be late are not scored at all.
        if not (arrives and history.known_late(opening, release, submission))
        and not submission.is_untested_in(opening)
        and not precedes(submission, release)
        and exposed.intersect(submission.targets)
    ]
