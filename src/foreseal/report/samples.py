"""What a reader is told of data that came after its plan: its size, and what was done with it."""

from collections.abc import Iterator

from foreseal.codebook import Rows, Sample
from foreseal.records import Keyed
from foreseal.registered.artifacts import load_unless_lost
from foreseal.store.registry import Registry
from foreseal.study.artifacts import Note, Vintage
from foreseal.study.entries import Opening, PlanEntry, VintageEntry
from foreseal.study.history import History
from foreseal.study.samples import came_after_data, deviation_for, sample_in, sized_analysis
from foreseal.times import format_instant
from foreseal.words import LOST, count


class PinnedSample(Keyed, kw_only=True):
    """Outcomes that were pinned after their plan."""

    entry: int
    at: str
    version: str
    planned: Rows | None
    actual: int | None
    """Its rows, which are counted if the plan has a codebook or a planned size."""
    deviation: int | None
    """The entry of the deviation that let another size in."""
    reason: str | None
    replaces: int | None
    """The entry that had pinned other files for this study."""

    @property
    def is_as_planned(self) -> bool:
        return self.planned is None or self.actual is None or self.planned.admits(self.actual)

    def __str__(self) -> str:
        said = f"The data pinned for version {self.version} (entry {self.entry})"
        parts = []
        if self.planned and self.actual is not None:
            parts.append(f"has {Sample(planned=self.planned, actual=self.actual)}")
        elif self.actual is not None:
            parts.append(f"has {count(self.actual, 'row')}")
        if self.replaces:
            parts.append(f"replaces other data (entry {self.replaces})")
        said += f" {'; it '.join(parts)}."
        if self.deviation:
            reason = self.reason or LOST
            said += f" A deviation was logged (entry {self.deviation}): “{reason}”."
        return said


class PlanAfterData(Keyed, kw_only=True):
    """A version that awaits outcomes, and was registered when some were there already."""

    entry: int
    version: str
    amendment: bool

    def __str__(self) -> str:
        if self.amendment:
            return f"Version {self.version} is an amendment made once the data was on the disk."
        return (
            f"Version {self.version} calls itself prospective, but data was on the disk when it "
            "was registered."
        )


def plans_after_data(history: History, study: str) -> list[PlanAfterData]:
    return [
        PlanAfterData(entry=plan.sequence, version=plan.version, amendment=place > 0)
        for place, plan in enumerate(history.of(study, PlanEntry))
        if came_after_data(history, plan)
    ]


def pinned_samples(registry: Registry, history: History, study: str) -> list[PinnedSample]:
    """List a study's arrivals that were counted, or that took the place of others."""
    found: list[PinnedSample] = []
    last: tuple[int, set[str]] | None = None
    for entry, digest in _pins(history, study):
        plan, vintage = history.plan_of(entry), load_unless_lost(registry, history, digest, Vintage)
        if vintage is None:
            continue
        # The file of a time series is expected to grow.
        files = set(vintage.outcomes.values())
        replaces = last[0] if last and plan.awaits_sample and last[1] != files else None
        last = entry.sequence, files
        if vintage.row_count is None and replaces is None:
            continue
        sample = sample_in(vintage)
        note = sample and deviation_for(history, plan, sample, entry)
        text = load_unless_lost(registry, history, note.note, Note) if note else None
        found.append(
            PinnedSample(
                entry=entry.sequence,
                at=format_instant(entry.time),
                version=plan.version,
                planned=sample.planned if sample else None,
                actual=vintage.row_count,
                deviation=note.sequence if note else None,
                reason=text.text if text else None,
                replaces=replaces,
            )
        )
    return found


def _pins(history: History, study: str) -> Iterator[tuple[VintageEntry | Opening, str]]:
    """Yield each vintage of a last analysis, with the entry that first named it."""
    entries: list[VintageEntry | Opening] = [
        *history.of(study, VintageEntry),
        *history.of(study, Opening),
    ]
    seen = set()
    for entry in sorted(entries, key=lambda entry: entry.sequence):
        name = sized_analysis(history.plan_of(entry))
        if name is None or name not in entry.analyses:
            continue
        digest = entry.vintage if isinstance(entry, VintageEntry) else entry.vintages[name]
        # Only an exploratory run opens a vintage that has no entry of its own.
        if isinstance(entry, VintageEntry) or digest not in seen:
            seen.add(digest)
            yield entry, digest
