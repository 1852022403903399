"""What the log says of samples that were collected after their plan."""

from foreseal.codebook import Rows, Sample
from foreseal.store.log import Entry
from foreseal.study.artifacts import Vintage
from foreseal.study.entries import NoteEntry, PlanEntry, VintageEntry
from foreseal.study.history import History, outcomes_released, per_history


def sample_in(vintage: Vintage) -> Sample | None:
    """Return a vintage's size beside the planned one, if its plan states that."""
    planned = vintage.settings.get("rows")
    if planned is None or vintage.row_count is None:
        return None
    return Sample(planned=Rows(**planned), actual=vintage.row_count)


def sized_analysis(plan: PlanEntry) -> str | None:
    """Return the analysis whose arriving outcomes must have the planned size: the last one."""
    return plan.analyses[-1].id if all(one.arrives for one in plan.analyses) else None


def deviation_for(
    history: History, plan: PlanEntry, sample: Sample, before: Entry | None = None
) -> NoteEntry | None:
    """Return the latest deviation that was logged for a sample of this size and source."""
    for note in reversed(history.of(plan.study, NoteEntry)):
        if note.sample == sample and (before is None or note.before(before)):
            then = history.as_of(note).current(plan.study)
            if then and then.outcomes.source == plan.outcomes.source:
                return note
    return None


def was_pinned(history: History, plan: PlanEntry) -> bool:
    """Whether the log pins outcomes that a plan awaits. Ask the log as it was at that plan."""
    if not plan.awaits_sample:
        return False
    arrived = (entry.outcomes for entry in history.all(VintageEntry))
    # A plan may have pinned a mere header, which has no fingerprint.
    pinned = (entry.outcomes for entry in history.all(PlanEntry) if entry.outcomes.fingerprints)
    return any(data.overlaps(plan.outcomes) for data in (*arrived, *pinned))


@per_history
def came_after_data(history: History, plan: PlanEntry) -> bool:
    """Whether outcomes that a plan awaits were there before it, as was found then or since.

    Data that was moved away and given another source is known again only when it arrives.
    """
    if plan.on_disk or not plan.awaits_sample:
        return plan.on_disk
    # A vintage that was replaced may have been the wrong file.
    last = history.under(plan, VintageEntry)[-1:]
    opened = (data for run in history.runs(plan) for data in outcomes_released(run))
    arrived = [*(entry.outcomes for entry in last), *opened]
    pins: list[PlanEntry | VintageEntry] = [*history.all(PlanEntry), *history.all(VintageEntry)]
    return any(entry.on_disk for entry in last) or any(
        pin.before(plan) and data.same_content(pin.outcomes) for data in arrived for pin in pins
    )
