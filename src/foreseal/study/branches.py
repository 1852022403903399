"""Where a submission stands among branches that were merged, since any branch can be backdated.

No entry is dated before the one that it follows, so a study's later steps close a round to a clock
that is set back. A branch escapes that, and these rules apply it again once the branches meet.
"""

from datetime import datetime
from functools import partial
from typing import NamedTuple

from foreseal.store.log import Entry, Merge
from foreseal.study.entries import Opening, Purpose, SubmissionEntry, VintageEntry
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


def is_settled(history: History, entry: Entry, merge: Merge) -> bool:
    """Whether a scheduled run rested on an entry before a merge."""
    runs = (one for one in history.of(entry.study, Opening) if one.purpose is Purpose.SCHEDULED)
    void = history.spent_nothing()
    return any(entry.before(one) and one.before(merge) and one not in void for one in runs)


@per_history
def outrun_until(history: History, submission: SubmissionEntry) -> datetime | None:
    """Return how late the study went on without a submission, on another branch, if it did.

    The submission replaces only what one logged at that time could.
    """
    if not history.has_merges or submission.format == 1 or submission.targets.first is None:
        return None
    for step in _latest_steps(history, submission.study):
        if step.time <= submission.time:
            break
        if not (step.before(submission) or submission.before(step)):
            met = (one for one in history.all(Merge) if submission.before(one) and step.before(one))
            if not _prevails(history, submission, min(met, key=partial(place_of, history))):
                return step.time
    return None


def _prevails(history: History, submission: SubmissionEntry, merge: Merge) -> bool:
    """Whether a submission's side of a merge is the study's own.

    It is if a run rested on it, or if it went on until the outcomes and then took the other in.
    """
    first = submission.targets.first
    went_on = any(
        first and one.time >= first and submission.before(one) and one.before(merge)
        for one in _latest_steps(history, submission.study)
    )
    is_own = went_on and place_of(history, submission).side == 0
    return is_own or is_settled(history, submission, merge)


@per_history
def _latest_steps(history: History, study: str) -> list[Entry]:
    """Return a study's submissions, vintages and openings, the latest first."""
    kinds: list[type[Entry]] = [SubmissionEntry, VintageEntry, Opening]
    steps = (entry for kind in kinds for entry in history.of(study, kind))
    return sorted(steps, key=lambda one: one.time, reverse=True)
