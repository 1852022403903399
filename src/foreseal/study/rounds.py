"""Whether a change to a round counts: its deadline moved, or the round cancelled.

The gate refuses by these rules, and every reader of the log applies them again. So a change that
reached the log in another way is ignored, and the record says why.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from foreseal.study.branches import outrun_by, taken_in_by
from foreseal.study.contract import Contract, Span
from foreseal.study.entries import Opening, RoundEntry, VintageEntry
from foreseal.study.footprint import hash_series
from foreseal.study.history import History
from foreseal.study.standing import describe, precedes
from foreseal.words import count, when

MOST_MOVES = 2
"""How often one round's deadline may be moved."""


@dataclass(frozen=True)
class Rescheduled(Contract):
    """A contract with the changes to its rounds that count. It is never stored."""

    rounds: Mapping[datetime, datetime | None]
    """By origin, the new deadline, or None if the round is cancelled."""


@dataclass(frozen=True)
class Round:
    """One origin of a plan whose outcomes are yet to arrive, as registered."""

    origin: datetime
    name: str
    targets: Span
    deadline: datetime | None
    first_outcome: datetime
    """The earliest time at which one of its outcomes can be published."""
    after: tuple[datetime, str]
    """The time that an earlier deadline must follow, and what that time is."""
    before: tuple[datetime, str]
    """The time that a later deadline must precede, and what that time is."""
    notice: timedelta
    """How long an earlier deadline must leave for forecasting."""
    may_cancel: int
    """How many rounds the study may cancel in all."""
    spare: int
    """How many more rounds its stage can lose, and still have its least sample."""


def faults(
    history: History,
    change: RoundEntry,
    planned: Round,
    due: datetime | None,
    earlier: Sequence[RoundEntry],
) -> Iterator[str]:
    """Say why a change does not count, given the deadline in force and the changes that do."""
    now = _counted_at(history, change)
    if due and now >= due:
        yield f"Its deadline passed at {when(due)}."
    elif now >= planned.first_outcome:
        yield f"Its first outcome could be published from {when(planned.first_outcome)}."
    outcomes = history.outcomes(history.plan_of(change)).over(hash_series(planned.targets))
    for release, _ in history.releases_of(outcomes):
        if not precedes(change, release):
            yield f"Its outcomes were opened, as {describe(release)} records."
            break
    if change.deadline is None:
        yield from _cancelling_faults(planned, earlier)
    else:
        yield from _moving_faults(change.deadline, now, planned, due, earlier)
    closes = min(filter(None, (due, change.deadline, planned.first_outcome)))
    yield from _merging_faults(history, change, closes)


def _counted_at(history: History, change: RoundEntry) -> datetime:
    """Return a change's time, which setting the log's time back cannot put before its study's."""
    return max(one.time for one in (change, *history.misdated_before(change)))


def _cancelling_faults(planned: Round, earlier: Sequence[RoundEntry]) -> Iterator[str]:
    cancelled = sum(one.deadline is None for one in earlier)
    if not planned.may_cancel:
        yield "The plan lets no round be cancelled (protocol.max_cancelled_rounds)."
    elif cancelled >= planned.may_cancel:
        yield (
            f"The plan lets {count(planned.may_cancel, 'round')} be cancelled "
            f"(protocol.max_cancelled_rounds), and {cancelled:,} had been."
        )
    if planned.spare < 1:
        yield "Too few rounds would be left for the plan's tests."


def _moving_faults(
    new: datetime,
    now: datetime,
    planned: Round,
    due: datetime | None,
    earlier: Sequence[RoundEntry],
) -> Iterator[str]:
    if planned.deadline is None or due is None:
        yield "The plan has no protocol.deadline to move."
        return
    if sum(one.origin == planned.origin for one in earlier) >= MOST_MOVES:
        yield f"Its deadline had been moved {MOST_MOVES} times, which is the most allowed."
    if new == due:
        yield f"Its deadline was {when(due)} already."
    # Both bounds count from the plan's own deadlines, so that no run of moves can creep past them.
    if new > planned.deadline and new >= planned.before[0]:
        yield f"A later deadline must come before {planned.before[1]}, {when(planned.before[0])}."
    if new < planned.deadline and new <= planned.after[0]:
        yield f"An earlier deadline must come after {planned.after[1]}, {when(planned.after[0])}."
    if new < due and new - now < planned.notice:
        least = when(now + planned.notice)
        yield f"An earlier deadline must leave time to forecast, until {least} at least."


def _merging_faults(history: History, change: RoundEntry, closes: datetime) -> Iterator[str]:
    """Refuse a change that could have been kept on a branch until its round's outcome was known."""
    # An opening on another branch was evaluated without it, whichever side prevails.
    steps = (*history.of(change.study, Opening), *history.of(change.study, VintageEntry))
    apart = (one for one in steps if not (change.before(one) or one.before(change)))
    later = next((one for one in apart if one.time >= closes), None)
    if (step := later or outrun_by(history, change, closes)) and step.time >= closes:
        yield f"Another branch went on without it (entry {step.sequence})."
    elif (merge := taken_in_by(history, change)) and merge.time >= closes:
        yield f"It was merged from another branch only at {when(merge.time)}."
