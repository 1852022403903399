"""What a log's timestamps prove, and whether its own times agree with them."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path

from foreseal.errors import InvalidInput, Mismatch
from foreseal.registered.integrity import Check, not_checked, outcome
from foreseal.store.log import Clock, Entry
from foreseal.store.registry import Registry, file_key
from foreseal.study.entries import ClockCorrection, Opening, PlanEntry, Purpose, Stamp
from foreseal.study.history import History
from foreseal.times import CLOCK_TOLERANCE, format_instant

_NAME = "Trusted time"

Times = Mapping[str, datetime]
"""By an entry's digest."""


def time_check(
    registry: Registry, history: History, roots: Path | None, studies: list[str]
) -> Check:
    problems = [*_backward_times(history), *_unstamped_openings(history)]
    try:
        tokens = dict(_token_times(registry, history, roots, problems))
    except InvalidInput as error:
        if roots:
            raise
        return outcome(_NAME, problems, "") if problems else not_checked(_NAME, error.message)
    existed_by = _existed_by(history, tokens)
    problems += _contradictions(history, tokens, existed_by)
    plans = [history.find(study) for study in studies]
    if problems or (roots and any(plan.digest in existed_by for plan in plans)):
        return outcome(_NAME, problems, "; ".join(_claim(history, p, existed_by) for p in plans))
    why = "the times are only self-declared"
    if tokens and roots:
        why += ": every token was made before the plan"
    elif roots:
        why += ": the log has no token for --roots to verify"
    elif tokens:
        why += f": {len(tokens)} token(s) agree with them, but are not verified; give --roots"
    if any(entry.clock is Clock.INJECTED for entry in history.log.entries):
        why += "; some come from a clock that a program supplied"
    if history.all(ClockCorrection):
        why += "; the log's time was once set back"
    if owing := [plan.study for plan in plans if history.owes_stamp(plan)]:
        why += f"; a stamp is owed for {', '.join(owing)}"
    return not_checked(_NAME, why)


def _token_times(
    registry: Registry, history: History, roots: Path | None, problems: list[str]
) -> Iterator[tuple[str, datetime]]:
    for stamp in history.all(Stamp):
        from foreseal.trust.timestamps import token_time, verify_token

        if file_key(stamp.token) in history.lost:
            continue
        try:
            token, head = registry.read_file(stamp.token), stamp.head
            time = verify_token(token, head, roots) if roots else token_time(token, head)
            yield stamp.digest, time
        except Mismatch as error:
            problems.append(f"{stamp.key}: {' '.join([error.message, *error.problems])}")


def _existed_by(history: History, tokens: Times) -> Times:
    """Find the earliest token over each entry or over one that follows it, across merges too."""
    bounds: dict[str, datetime] = {}
    for stamp, time in tokens.items():
        head = history.entry(history.entry(stamp, Stamp).head, Entry).digest
        bounds[head] = min(time, bounds.get(head, time))
    for entry in reversed(history.log.entries) if bounds else ():
        if bound := bounds.get(entry.digest):
            for parent in entry.parents:
                bounds[parent] = min(bound, bounds.get(parent, bound))
    return bounds


def _contradictions(history: History, tokens: Times, existed_by: Times) -> Iterator[str]:
    made_after: dict[str, datetime] = {}
    disowned = {entry for one in history.all(ClockCorrection) for entry in history.misdated(one)}
    for entry in history.log.entries if tokens else ():
        latest = None if entry in disowned else existed_by.get(entry.digest)
        if latest and entry.time > latest + CLOCK_TOLERANCE:
            yield f"{entry.key} is dated after a token over it ({format_instant(latest)})"
        known = (tokens.get(entry.digest), *map(made_after.get, entry.parents))
        if earliest := max(filter(None, known), default=None):
            made_after[entry.digest] = earliest
            if entry.time < earliest - CLOCK_TOLERANCE:
                yield f"{entry.key} is dated before an earlier token ({format_instant(earliest)})"


def _backward_times(history: History) -> Iterator[str]:
    by_digest = history.log.by_digest
    for entry in history.log.entries:
        parent = by_digest.get(entry.previous or "")
        if parent and entry.time < parent.time and not isinstance(entry, ClockCorrection):
            yield f"{entry.key} is dated before the entry that it follows"


def _unstamped_openings(history: History) -> Iterator[str]:
    for plan in (plan for plan in history.all(PlanEntry) if plan.needs_stamp):
        for opening in history.under(plan, Opening):
            if opening.purpose is Purpose.SCHEDULED and history.as_of(opening).owes_stamp(plan):
                yield f"{opening.key} opened a plan that was owed the stamp which it requires"


def _claim(history: History, plan: PlanEntry, existed_by: Times) -> str:
    """Say what the verified tokens prove of one study."""
    study, submissions = plan.study, history.submissions(plan)
    if plan.digest not in existed_by:
        return f"{study}: no token covers the plan, so its time is only self-declared"
    covered = [entry for entry in submissions if entry.digest in existed_by]
    starts: dict[Entry, datetime | None] = {plan: plan.outcomes.first}
    starts |= {entry: entry.targets.first for entry in covered}
    late = [
        entry for entry, start in starts.items() if not (start and existed_by[entry.digest] < start)
    ]
    what = "the plan and these predictions" if covered else "the plan"
    if 0 < len(covered) < len(submissions):
        what = f"the plan and {len(covered)} of {len(submissions)} submissions"
    claim = (
        f"{study}: {what} existed by {format_instant(max(existed_by[e.digest] for e in starts))}"
    )
    if not late:
        claim += f", before {'their' if covered else 'its'} outcomes did"
    elif plan in late:
        claim += ", which does not show that the outcomes did not exist yet"
    else:
        claim += f", but {len(late)} submission(s) were stamped only after their first target"
    if uncovered := len(submissions) - len(covered):
        claim += f", and the times of {uncovered} submission(s) are only self-declared"
    return claim
