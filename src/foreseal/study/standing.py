"""Whether a result is confirmatory: four rules, read from the log each time."""

from collections.abc import Iterator
from itertools import chain, islice

from foreseal.store.log import Entry
from foreseal.study.contract import Analysis, Span
from foreseal.study.footprint import Footprint, optional_time, span_from_json
from foreseal.study.history import History, per_history, schedule, version_order

CONFIRMATORY, EXPLORATORY = "confirmatory", "exploratory"
_MOST_REASONS = 20


def standing(reasons: list[str]) -> str:
    return EXPLORATORY if reasons else CONFIRMATORY


def result_reasons(history: History, result: Entry) -> list[str]:
    """Why a result is exploratory. With no reason, it is confirmatory."""
    return opening_reasons(history, history.entry(result["opening"]), result)


def opening_reasons(history: History, opening: Entry, result: Entry | None = None) -> list[str]:
    """Why this opening's result is exploratory or, if it has none yet, would be."""
    plan = history.plan_of(opening)
    outcomes = history.outcomes(plan)
    found = [_plan_reasons(history, plan, outcomes)]
    # A later cutoff carries the earlier ones forward, and so their faults too.
    while True:
        found.append(_analysis_reasons(history, plan, outcomes, opening, result))
        if opening["earlier"] is None:
            return _first_few(chain.from_iterable(found))
        result = history.entry(opening["earlier"])
        opening = history.entry(result["opening"])


def plan_reasons(history: History, plan: Entry) -> list[str]:
    """Why no result of this plan can be confirmatory."""
    return _first_few(_plan_reasons(history, plan, history.outcomes(plan)))


def precedes(entry: Entry, release: Entry) -> bool:
    """Whether `entry` was surely logged before the release; a concurrent one counts as earlier."""
    if release.kind in ("look", "loss"):
        at = optional_time(release.fields.get("at"))
        return at is not None and entry.before(release) and entry.time < at
    return entry.before(release)


def describe(release: Entry) -> str:
    if release.kind == "loss":
        what = "a lost part of the log"
    elif release.kind == "look":
        what = (
            "a rehearsal, or an opening elsewhere or under other names,"
            if release["imported"]
            else "a declared look"
        )
    else:
        what = f"an opening by {release['study']}"
    return f"{what} (entry {release.sequence})"


def _first_few(reasons: Iterator[str]) -> list[str]:
    return list(dict.fromkeys(islice(reasons, _MOST_REASONS)))


def _plan_reasons(history: History, plan: Entry, outcomes: Footprint) -> Iterator[str]:
    study = plan["study"]
    # Rule 3. Two branches may each have logged a version, and then neither is the last.
    for other in history.of(study, "plan"):
        later = version_order(other["version"]) >= version_order(plan["version"])
        if other["plan"] != plan["plan"] and (later or not other.before(plan)):
            yield f"It is superseded by version {other['version']} (entry {other.sequence})."
    # Rule 4.
    for loss in history.all("loss"):
        if study in loss["studies"]:
            yield f"A recorded loss touches this study (entry {loss.sequence})."
    # Rule 1, for the plan.
    logged = history.under(plan, "plan")
    spans = [analysis.scored for analysis in schedule(plan).values()]
    for release, data in history.releases_of(outcomes):
        in_time = any(precedes(entry, release) for entry in logged)
        if not in_time and any(data.span.intersect(span) for span in spans):
            yield f"The plan was not logged before {describe(release)} of overlapping outcomes."


def _analysis_reasons(
    history: History, plan: Entry, outcomes: Footprint, opening: Entry, result: Entry | None
) -> Iterator[str]:
    if opening["purpose"] != "scheduled":
        yield "It was run as exploratory."
        return
    planned, finished = schedule(plan), history.finished(plan)
    for name in opening["analyses"]:
        analysis = planned.get(name)
        if analysis is None or (analysis.due and opening.time < analysis.due):
            yield f"The analysis {name} was not scheduled for that time."
            continue
        for other in finished.get(name, ()):
            if other is not result and not (result and result.before(other)):
                yield f"The analysis {name} had already finished (entry {other.sequence})."
        yield from _retry_reasons(history, plan, opening, name)
        yield from _exposure_reasons(history, outcomes, opening, result, analysis)


def _retry_reasons(history: History, plan: Entry, opening: Entry, name: str) -> Iterator[str]:
    """Rule 2: only the identical chain may be retried, and users' code only so often."""
    attempts = history.attempts(plan, name)
    earlier = [other for other in attempts if other is not opening and not opening.before(other)]
    if plan["max_attempts"] is not None and len(earlier) >= plan["max_attempts"]:
        yield (
            f"The plan allows {plan['max_attempts']} attempt(s) at the analysis {name}, and "
            f"{len(earlier)} came before (entry {earlier[-1].sequence})."
        )
    for other in earlier:
        same_vintage = other["vintages"][name] == opening["vintages"][name]
        if not same_vintage or history.scored_by(other) != history.scored_by(opening):
            yield f"An earlier attempt had other predictions or data (entry {other.sequence})."


def _exposure_reasons(
    history: History, outcomes: Footprint, opening: Entry, result: Entry | None, analysis: Analysis
) -> Iterator[str]:
    """Rule 2 for the study's own looks, and rule 1 for its predictions."""
    for release, data in history.releases_of(outcomes.over(analysis.scored)):
        if result and precedes(result, release):
            continue
        origin = history.entry(release["opening"]) if release.kind == "unsealing" else release
        if origin.fields.get("purpose") != "scheduled" and origin["study"] in (
            None,
            opening["study"],
        ):
            yield f"Its study had an exploratory look at these outcomes first: {describe(origin)}."
        if exposed := data.span.intersect(analysis.scored):
            late = _late_predictions(history.whole, opening, release, exposed, analysis.arrives)
            yield from (
                f"Predictions (entry {submission.sequence}) were not logged before "
                f"{describe(release)} of their outcomes."
                for submission in late
            )


# Each cutoff of a season asks this again for all the cutoffs before it.
@per_history
def _late_predictions(
    history: History, opening: Entry, release: Entry, exposed: Span, arrives: bool
) -> list[Entry]:
    return [
        submission
        for submission in history.scored_by(opening)
        # Where outcomes arrive later, predictions known to be late are not scored at all.
        if not (arrives and release.before(submission))
        and not precedes(submission, release)
        and exposed.intersect(span_from_json(submission["targets"]))
    ]
