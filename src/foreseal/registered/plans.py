"""A registered plan: its artifacts, read back by digest, and what its entry says of them."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from foreseal.errors import InvalidInput, Mismatch
from foreseal.evaluators import evaluator_for
from foreseal.records import Json
from foreseal.registered.artifacts import load
from foreseal.registered.study_file import Part, Spec
from foreseal.store.canonical import canonical_bytes, digest_of
from foreseal.store.registry import Registry, object_key
from foreseal.study.aliases import alias, listed_paths, members, unaliased
from foreseal.study.artifacts import (
    CandidatesArtifact,
    Digests,
    FamilyArtifact,
    PlanArtifact,
    ProtocolArtifact,
    Vintage,
)
from foreseal.study.contract import Analysis, Contract, Span
from foreseal.study.entries import PlanEntry, Purpose, Scheduled, VintageEntry
from foreseal.study.footprint import (
    CONTENT,
    Footprint,
    Items,
    Lineup,
    Side,
    hash_models,
    hash_series,
    hash_source,
)
from foreseal.study.history import History
from foreseal.study.names import is_within
from foreseal.words import count, when

_MOST_SERIES = 2_000
"""More would swell each entry that names them, so the data then counts as all series."""


@dataclass(frozen=True)
class Plan(Spec):
    """One registered version of a study."""

    entry: PlanEntry
    binding: PlanArtifact
    protocol: ProtocolArtifact
    candidates: CandidatesArtifact
    family: FamilyArtifact
    vintage: Vintage

    @property
    def digest(self) -> str:
        return self.entry.plan

    @property
    def stored_files(self) -> Digests:
        return self.protocol.files | self.candidates.files

    @property
    def pins(self) -> dict[Part, Digests]:
        return {
            Part.PROTOCOL: self.protocol.files,
            Part.CANDIDATES: self.candidates.files,
            Part.FAMILY: self.family.files,
            Part.OUTCOMES: self.vintage.outcomes,
            Part.INPUTS: self.vintage.inputs,
        }

    @property
    def tables(self) -> dict[str, Json]:
        """The settings, by the study file's table."""
        return {name: getattr(self.contract, name) for name in self.binding.tables}

    def as_read_in(self, format: int) -> "Plan":
        """Return the plan as a run of that format read it. In format 1, no folder was a column."""
        if format > 1 or self.design.opened_by_code:
            return self

        def ignoring_folders(table: Json) -> Json:
            return table | {"read": table.get("read", {}) | {"folder_columns": False}}

        old, candidates = self.contract, self.contract.candidates
        if "features" in candidates:
            candidates = candidates | {"features": ignoring_folders(candidates["features"])}
        contract = dataclasses.replace(
            old,
            candidates=candidates,
            family=ignoring_folders(old.family),
            vintage=ignoring_folders(old.vintage),
        )
        return dataclasses.replace(self, contract=contract)

    def fields(self) -> Json:
        """Return everything that a later version could change, for comparing."""
        files = (self.protocol.files, self.candidates.files, self.family.files, self.vintage.files)
        tables = zip(self.tables.items(), files, strict=True)
        found = {
            name: settings | {"files": _by_path(pinned)} for (name, settings), pinned in tables
        }
        if stretches := self.vintage.stretches:
            # Other files may end elsewhere, and so move the holdout though no setting changed.
            ends = stretches.scored.first, stretches.scored.last
            found["vintage"]["holdout"] = " to ".join(map(when, ends))
        return found


def _by_path(pins: Digests) -> dict[str, str]:
    """Sum up each folder in one value, since a new file shifts the aliases of all the others."""
    found = unaliased(pins)
    for path in listed_paths(pins):
        digests = members(pins, path)
        whole = digest_of("".join([pins[alias(path)], *digests]).encode())
        found[path] = f"{count(len(digests), 'file')} ({whole[:12]})"
    return found


def load_plan(registry: Registry, entry: PlanEntry) -> Plan:
    binding = load(registry, entry.plan, PlanArtifact)
    protocol = load(registry, binding.protocol, ProtocolArtifact)
    candidates = load(registry, binding.candidates, CandidatesArtifact)
    family = load(registry, binding.family, FamilyArtifact)
    vintage = load(registry, binding.vintage, Vintage)
    tables = (protocol, candidates, family, vintage)
    stored = Contract(binding.study, binding.version, *(table.settings for table in tables))
    evaluator = evaluator_for(protocol.method)
    try:
        contract = evaluator.upgrade(stored, protocol.method)
    except InvalidInput as error:
        raise Mismatch(f"The plan of {entry.key} is malformed: {error.message}") from None
    return Plan(contract, evaluator, protocol.method, binding.follows, entry, binding, *tables)


def load_plan_unless_lost(registry: Registry, history: History, entry: PlanEntry) -> Plan | None:
    needed = (object_key(digest) for digest in entry.objects if digest != entry.note)
    return load_plan(registry, entry) if history.lost.isdisjoint(needed) else None


def plan_entry(spec: Spec, plan: str, outcomes: Footprint) -> PlanEntry:
    """Return the entry of a plan, which repeats all of its artifacts that standing depends on."""
    protocol, design = spec.settings.protocol, spec.design
    analyses = []
    for analysis in design.analyses:
        scored = outcomes.span if outcomes.aligned else hash_series(analysis.scored)
        analyses.append(
            Scheduled(
                id=analysis.id,
                due=analysis.due,
                arrives=analysis.arrives,
                first=scored.first,
                last=scored.last,
                series=scored.series or outcomes.series,
            )
        )
    return PlanEntry(
        study=spec.study,
        version=spec.contract.version,
        plan=plan,
        note=None,
        outcomes=outcomes,
        analyses=tuple(analyses),
        max_attempts=None if design.program is None else protocol.max_attempts,
        terms=submission_terms(spec),
        access=protocol.access,
        code=(),
        follows=spec.follows,
        takes_submissions=design.open_roster or bool(design.submitted_models),
        needs_stamp=protocol.evidence.timestamp_server is not None,
    )


def submission_terms(spec: Spec) -> str:
    terms = spec.design.submission_terms | spec.design.model_terms
    # The first method names the evaluator, so that predictions carry over to a later method.
    return digest_of(canonical_bytes([spec.evaluator.methods[0], terms]))


def logged_vintages(history: History, plan: Plan) -> dict[str, str]:
    """Return the digest of each analysis's vintage, for those that have one."""
    found = {a.id: plan.binding.vintage for a in plan.design.analyses if not a.arrives}
    for entry in history.under(plan.entry, VintageEntry):
        found |= dict.fromkeys(entry.analyses, entry.vintage)
    # After a merge, what was opened stands over what another branch logged.
    for opening in reversed(history.runs(plan.entry)):
        if opening.purpose is Purpose.SCHEDULED:
            found |= opening.vintages
    return found


def by_vintage(
    analyses: Iterable[Analysis], logged: Mapping[str, str]
) -> dict[str | None, list[Analysis]]:
    """Group analyses by their `logged_vintages`, and under None those that have none yet."""
    groups: dict[str | None, list[Analysis]] = {}
    for analysis in analyses:
        groups.setdefault(logged.get(analysis.id), []).append(analysis)
    return groups


def outcomes_of(spec: Spec, vintage: Vintage) -> Footprint:
    """Return the footprint of what a plan scores in a vintage."""
    known, design = vintage.identity, spec.design
    models = hash_models(design.lineup)
    data = Footprint(
        hash_source(vintage.source),
        known.outcomes,
        items=side_of(spec, vintage, Side.HOLDOUT),
        columns=known.columns,
        sketch=known.scored,
        lineup=Lineup(models, design.of_scores, known.marks) if models else None,
    )
    return data.over(logged_span(spec, vintage, spec.scored)).along(
        vintage.stretches.scored if vintage.stretches else None
    )


def logged_span(spec: Spec, vintage: Vintage, span: Span) -> Span:
    """Return a span of a plan's design as a log holds it, with any series that the data decides."""
    held = vintage.holds.series
    # A seal names only the series that its custodian's study file took.
    is_known = spec.design.series_as_pinned and not vintage.seal
    if span.series is None and is_known and held and len(held) <= _MOST_SERIES:
        span = Span(span.first, span.last, held)
    return hash_series(span)


def side_of(spec: Spec, vintage: Vintage, side: Side) -> Items | None:
    """Name one side of a plan's split. The same rule divides other files in another way."""
    if spec.design.split is None:
        return None
    inputs = {n: d for n, d in vintage.inputs.items() if not is_within(n, spec.design.undivided)}
    divided = [spec.design.split, vintage.outcomes, inputs, reading_of(vintage.settings)]
    scored = vintage.identity.scored
    tested = scored if scored and CONTENT + scored in vintage.identity.outcomes else None
    return Items(digest_of(canonical_bytes(divided)), side, tested)


def reading_of(settings: Json) -> Json:
    """Return the settings that say how outcome files are read, apart from where they are."""
    others = ("source", "outcomes", "inputs", "times", "rows", "codebook")
    return {key: value for key, value in settings.items() if key not in others}
