"""Which registered outcomes nobody has opened yet."""

from dataclasses import replace

from foreseal.store.log import Entry
from foreseal.study.contract import Span
from foreseal.study.footprint import Footprint, hull
from foreseal.study.history import History, schedule
from foreseal.times import MICROSECOND


def unopened(history: History) -> list[tuple[Entry, Footprint]]:
    """Each current plan that has unopened outcomes, with them."""
    plans = filter(None, map(history.current, history.studies))
    return [(plan, part) for plan in plans if (part := unopened_of(history, plan))]


def unopened_of(history: History, plan: Entry) -> Footprint | None:
    opened = {name for opening in history.under(plan, "opening") for name in opening["analyses"]}
    waiting = [analysis for analysis in schedule(plan).values() if analysis.id not in opened]
    if not waiting:
        return None
    outcomes = history.outcomes(plan)
    pinned = Footprint.from_json(plan["outcomes"]).fingerprints
    files = {fingerprint for fingerprint in pinned if fingerprint.startswith("sha256:")}
    span: Span | None = hull(analysis.scored for analysis in waiting)
    for release, data in history.releases_of(outcomes):
        # Sharing a name or some rows costs standing, but does not make all of it opened.
        own = release.fields.get("plan") == plan["plan"]
        if span and (own or (files and files <= data.fingerprints)):
            span = _after(span, data.span)
    return outcomes.over(span) if span else None


def _after(span: Span, opened: Span) -> Span | None:
    """What is left of `span` once `opened` has covered its start."""
    if opened.covers(span):
        return None
    if opened.last and span.intersect(opened) and opened.covers(replace(span, last=opened.last)):
        return replace(span, first=opened.last + MICROSECOND)
    return span
