"""A result as it is stored and read back: a public part, and tables that count as data.

The public part is in the registry. The tables are among the run's outputs, so they are in the
runner's state folder and in a bundle with data.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from foreseal.evaluators import evaluator_for
from foreseal.evaluators.shared.disclosure import public_part, with_public_scores
from foreseal.registered.artifacts import load
from foreseal.registered.plans import Plan
from foreseal.registered.private_tables import Opener, read_tables, write_tables
from foreseal.store.hashing import hash_stream
from foreseal.store.registry import Registry, data_key, object_key
from foreseal.store.state import State
from foreseal.study.artifacts import (
    Digests,
    FailureArtifact,
    PlanArtifact,
    ProtocolArtifact,
    ResultArtifact,
    Vintage,
)
from foreseal.study.entries import FailureEntry, Opening, Purpose, ResultEntry
from foreseal.study.findings import Details, Findings
from foreseal.study.history import History
from foreseal.study.schedule import so_far
from foreseal.study.stored_findings import decode_findings, encode_findings

PRIVATE_TABLES = "foreseal-tables.zip"
"""The name of the private tables among a run's outputs."""


@dataclass(frozen=True)
class Stored:
    """What is kept of one run."""

    public: bytes
    """For the registry."""
    outputs: Mapping[str, Path]
    """For the state folder: the evaluator's files and, if anything is withheld, the tables."""


class Run:
    """What one logged run found, without the earlier runs of its schedule."""

    def __init__(self, results: "Results", entry: ResultEntry) -> None:
        self._results = results
        self._artifact = load(results.registry, entry.result, ResultArtifact)
        self._details = results.details(self._artifact.plan)

    @cached_property
    def public(self) -> Findings:
        content = self._results.registry.read_file(self._artifact.findings)
        return decode_findings(content, self._details)

    @cached_property
    def private(self) -> Findings | None:
        """All that it found, if some is withheld and the tables are at hand."""
        return read_tables(self._tables, self._details) if self._tables else None

    @property
    def is_all_at_hand(self) -> bool:
        return not self.public.withholds or self._tables is not None

    @cached_property
    def _tables(self) -> Opener | None:
        digest = self._artifact.outputs.get(PRIVATE_TABLES)
        if digest is None or not self.public.withholds:
            return None
        for opener in self._results.openers(digest):
            with opener() as stream:
                if hash_stream(stream) == digest:
                    return opener
        return None

    @property
    def fullest(self) -> Findings:
        return self.private or self.public

    @cached_property
    def at_cutoffs(self) -> Findings:
        """The fullest findings, without the scores that the next cutoff's run replaces."""
        if self._tables is None:
            return self.public
        return read_tables(self._tables, self._details, only_cutoffs=True)


class Results:
    """A registry's results. Private tables are sought in its data and in a state folder."""

    def __init__(self, registry: Registry, history: History, state: State | None = None) -> None:
        self.registry, self._history, self._state = registry, history, state
        self._runs: dict[str, Run] = {}
        self._details: dict[str, type[Details]] = {}

    def public(self, result: ResultEntry) -> Findings:
        """Return what everyone has of a result, with its schedule's earlier cutoffs."""
        return so_far([run.public for run in self._up_to(result)])

    def fullest(self, result: ResultEntry) -> Findings:
        """Return a result with every row that is at hand."""
        return so_far(_at_hand(self._up_to(result)))

    def rescored(self, result: ResultEntry) -> list[str]:
        """Name the cutoffs whose rows at hand are a later run's, and not their own run's."""
        runs = _at_hand(self._up_to(result))
        again = {cutoff.cutoff for run in runs if run.rescored for cutoff in run.rescored.cutoffs}
        return [c.cutoff for run in runs for c in run.cutoffs if c.withheld and c.cutoff in again]

    def run(self, result: ResultEntry) -> Run:
        if result.digest not in self._runs:
            self._runs[result.digest] = Run(self, result)
        return self._runs[result.digest]

    def earlier(self, opening: Opening) -> Findings | None:
        """Return what an opening's run is held to: the public findings before it."""
        if not (runs := self._before(opening)):
            return None
        public = so_far([run.public for run in runs])
        if public.first_releases and public.first_releases.sha256 is None:
            return replace(public, first_releases=runs[-1].fullest.first_releases)
        return public

    def cutoffs_elsewhere(self, opening: Opening) -> list[str]:
        """Name the cutoffs before an opening of which only the public rows are at hand."""
        runs = self._before(opening)
        if all(run.is_all_at_hand for run in runs):
            return []
        cutoffs = so_far(_at_hand(runs)).cutoffs
        return [cutoff.cutoff for cutoff in cutoffs if cutoff.withheld]

    def public_part(self, plan: Plan, opening: Opening, found: Findings) -> Findings:
        """Return what may be public of a run's findings, beside the results before its opening."""
        if plan.design.result_file:
            # They only repeat a file that the study's own code wrote to be published.
            return with_public_scores(found)
        past, runs = self._history.as_of(opening), self._before(opening)
        outcomes = past.outcomes(plan.entry)
        others = [
            self.run(other)
            for other in past.of(plan.study, ResultEntry)
            if self._history.is_whole(other)
            and past.outcomes(past.plan_of(other)).overlaps(outcomes)
        ]
        return public_part(
            found,
            [run.public for run in runs],
            [run.public for run in others if run not in runs],
            scheduled=opening.purpose is Purpose.SCHEDULED,
            chosen=self._chosen(plan, opening),
        )

    def _chosen(self, plan: Plan, opening: Opening) -> frozenset[str] | None:
        """Return the only models whose figures may be public, if others must not be trusted."""
        if not plan.design.open_roster:
            return None
        openings = self._history.as_of(opening).under(plan.entry, Opening)
        vintages = {digest for one in openings for digest in one.vintages.values()}
        at_hand = (one for one in vintages if object_key(one) not in self._history.lost)
        is_sealed = any(load(self.registry, digest, Vintage).seal for digest in at_hand)
        if plan.design.public_outcomes and not is_sealed:
            return None
        named = plan.settings.candidates
        return frozenset((*named.models, *named.comparators, *named.keys))

    def split(self, plan: Plan, opening: Opening, found: Findings, scratch: Path) -> Stored:
        """Encode the public part, and write the tables into `scratch` if it withholds any."""
        public, outputs = self.public_part(plan, opening, found), dict(found.outputs)
        if public.withholds:
            try:
                write_tables(found, tables := scratch / PRIVATE_TABLES)
                outputs[PRIVATE_TABLES] = tables
            except OSError:
                # A full disk must not cost the result, and the tables can be computed again.
                tables.unlink(missing_ok=True)
        return Stored(encode_findings(public), outputs)

    def openers(self, digest: str) -> Iterator[Opener]:
        if self._state and self._state.files.exists(data_key(digest)):
            yield partial(self._state.files.open, data_key(digest))
        if self.registry.backend.exists(data_key(digest)):
            yield partial(self.registry.backend.open, data_key(digest))

    def details(self, plan: str) -> type[Details]:
        if plan not in self._details:
            self._details[plan] = _details(self.registry, plan)
        return self._details[plan]

    def _up_to(self, result: ResultEntry) -> list[Run]:
        run = self.run(result)
        # A result of format 1 repeats the earlier ones.
        if run.public.format == 1:
            return [run]
        return [*self._before(self._history.opening_of(result)), run]

    def _before(self, opening: Opening) -> list[Run]:
        """Return the runs that an opening carries forward, oldest first, but for lost ones."""
        runs: list[Run] = []
        while opening.earlier and not (runs and runs[-1].public.format == 1):
            result = self._history.entry(opening.earlier, ResultEntry)
            if self._history.is_whole(result):
                runs.append(self.run(result))
            opening = self._history.opening_of(result)
        return runs[::-1]


def _at_hand(runs: Sequence[Run]) -> list[Findings]:
    """Return as much of a schedule's runs as `so_far` joins. An interim one gives its cutoffs."""
    *earlier, last = runs
    own = (run.at_cutoffs if run.public.interim else run.fullest for run in earlier)
    return [*own, last.fullest]


def load_outputs(registry: Registry, end: ResultEntry | FailureEntry) -> Digests:
    """Return the digests of the files that a run left, by name."""
    if isinstance(end, ResultEntry):
        return load(registry, end.result, ResultArtifact).outputs
    return load(registry, end.failure, FailureArtifact).outputs


def _details(registry: Registry, plan: str) -> type[Details]:
    """Return the type of a plan's details. A lost plan names no evaluator, so they go unread."""
    if not registry.can_read(object_key(plan)):
        return Details
    protocol = load(registry, plan, PlanArtifact).protocol
    if not registry.can_read(object_key(protocol)):
        return Details
    return evaluator_for(load(registry, protocol, ProtocolArtifact).method).details
