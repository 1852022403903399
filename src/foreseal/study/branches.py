"""Where a study's step stands among branches that were merged, since any branch can be backdated.

No entry is dated before the one that it follows, so a study's later steps close a round to a clock
that is set back. A branch escapes that, and these rules apply it again once the branches meet.
"""

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from foreseal.store.log import Entry, Merge
from foreseal.study.entries import Opening, Purpose, SubmissionEntry, UnderPlan, VintageEntry
from foreseal.study.history import History, per_history


class Place(NamedTuple):
    """Where an entry lay in the copy that wrote the history's last one."""

    order: int
    side: int
    """0 for that copy's numbered chain, and higher for each branch that it merged."""


def place_of(history: History, entry: Entry) -> Place:
    """Return a place that is the same in every copy, however those were merged since."""
    return _places(history)[entry.digest] if history.has_merges else Place(entry.sequence, 0)


@per_history
def _places(history: History) -> dict[str, Place]:
    places: dict[str, Place] = {}
    sides = 0

    def adopt(head: str | None) -> None:
        nonlocal sides
        side, sides, chain = sides, sides + 1, []
        while head and head not in places:
            chain.append(history.entry(head, Entry))
            head = chain[-1].previous
        for entry in reversed(chain):
            if isinstance(entry, Merge):
                adopt(entry.other)
            places[entry.digest] = Place(len(places), side)

    adopt((history.until or history.log.entries[-1]).digest)
    return places


def outrun_until(history: History, submission: SubmissionEntry) -> datetime | None:
    """Return how late the study went on without a submission, on another branch, if it did.

    The submission replaces only what one logged at that time could.
    """
    if submission.format == 1 or submission.targets.first is None:
        return None
    step = outrun_by(history, submission, submission.targets.first)
    return step.time if step else None


@per_history
def outrun_by(history: History, entry: UnderPlan, outcomes_from: datetime) -> Entry | None:
    """Return the study's last later step on another branch, unless the entry's own prevails.

    It does if a run rested on the entry, or if it took the other in, unless only the other had gone
    on until the entry's outcomes.
    """
    steps = _latest_steps(history, entry.study) if history.has_merges else []
    for step in takewhile(lambda one: one.time > entry.time, steps):
        if step.before(entry) or entry.before(step):
            continue
        met = (one for one in history.all(Merge) if entry.before(one) and step.before(one))
        merge = min(met, key=partial(place_of, history))
        own = _between(history, entry, merge)
        kept_up = step.time < outcomes_from or any(one.time >= outcomes_from for one in own)
        if not (_has_run(history, own) or (kept_up and place_of(history, entry).side == 0)):
            return step
    return None


def taken_in_by(history: History, entry: UnderPlan) -> Merge | None:
    """Return the merge that brought an entry from a branch on which it may have been held back.

    It was not if a run rested on it there, or if the study went on only there.
    """
    if place_of(history, entry).side == 0:
        return None
    own_merges = (one for one in history.all(Merge) if place_of(history, one).side == 0)
    merge = min(filter(entry.before, own_merges), key=partial(place_of, history))
    own, theirs = _between(history, entry, merge), history.entry(merge.other, Entry)
    steps = _latest_steps(history, entry.study)
    is_only = own and all(one.within(theirs) for one in steps if one.before(merge))
    return None if is_only or _has_run(history, own) else merge


def _between(history: History, entry: UnderPlan, merge: Merge) -> list[Entry]:
    steps = _latest_steps(history, entry.study)
    return [one for one in steps if entry.before(one) and one.before(merge)]


def _has_run(history: History, steps: Iterable[Entry]) -> bool:
    openings = (one for one in steps if isinstance(one, Opening))
    void = history.spent_nothing()
    return any(one.purpose is Purpose.SCHEDULED and one not in void for one in openings)


@per_history
def _latest_steps(history: History, study: str) -> list[Entry]:
    """Return a study's submissions, vintages and runs, the latest first."""
    runs = (one for one in history.of(study, Opening) if one.purpose is not Purpose.EXPORT)
    steps = [*history.of(study, SubmissionEntry), *history.of(study, VintageEntry), *runs]
    return sorted(steps, key=lambda one: one.time, reverse=True)
