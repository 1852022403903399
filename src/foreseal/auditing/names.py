"""Which studies a bundle names. Every other stays a pseudonym in its log."""

from foreseal.store.names import name_files, names_in
from foreseal.store.registry import hidden_names
from foreseal.study.entries import Loss, PlanEntry
from foreseal.study.history import History


def bundled_names(history: History, study: str) -> dict[str, bytes]:
    """Return the files of the names that a study's page and audit can show, by key."""
    names = {study, *history.follow_ups(study)}
    for entry in history.log.entries:
        # A loss lists studies that have nothing else in common.
        if study in (named := names_in(entry)) and not isinstance(entry, Loss):
            names |= named
    for outcomes in map(history.outcomes, history.of(study, PlanEntry)):
        plans = history.all(PlanEntry)
        names.update(plan.study for plan in plans if history.outcomes(plan).overlaps(outcomes))
        names.update(entry.study for entry, _ in history.releases_of(outcomes) if entry.study)
    return name_files(sorted(names & hidden_names(history.log.entries)))
