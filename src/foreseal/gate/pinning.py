"""Reading data blind: for its digests, its faults and its sketches, and never for a figure.

Nothing here returns a value of the data, which is why it needs no record. All that does is in
`release`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from foreseal import limits
from foreseal.errors import ForesealError, InvalidInput, Mismatch, Refused
from foreseal.evaluators.interface import Sizing, Survey
from foreseal.gate.identity import Recogniser
from foreseal.gate.session import Session
from foreseal.registered.artifacts import load
from foreseal.registered.files import SEAL_SUFFIX, Located, Notify, as_paths, digests_of
from foreseal.registered.listings import Listings, keep_listing, pin_names
from foreseal.registered.pinned_bytes import PinnedBytes, pinned_bytes
from foreseal.registered.plans import Plan, load_plan
from foreseal.registered.study_file import Part, Spec, StudyFile
from foreseal.store import schemas
from foreseal.store.canonical import parse_json
from foreseal.store.state import State
from foreseal.study.aliases import alias, revealed, without_listings, written_paths
from foreseal.study.artifacts import Digests, Identity, Seal, Vintage
from foreseal.study.contract import Span
from foreseal.study.entries import Opening, PlanEntry, Purpose, VintageEntry
from foreseal.study.footprint import CONTENT, Footprint, Role, file_fingerprints, hash_columns
from foreseal.study.formats import require_readable
from foreseal.study.history import History
from foreseal.study.names import within
from foreseal.study.opened import Data
from foreseal.study.settings import Exclusion
from foreseal.tables.folders import refuse_pointers
from foreseal.words import listed, when

if TYPE_CHECKING:
    import polars as pl

    from foreseal.evaluators.shared.values import SketchedValues
    from foreseal.tables.codebook import Fit
    from foreseal.tables.sketches import Sketch

_HEADERS_COMPARED = 20


@dataclass(frozen=True)
class Pinned:
    """A vintage whose files were just read."""

    vintage: Vintage
    paths: Located
    """By digest."""
    listings: Listings
    keys: bytes | None = None
    """Which outcomes it has, for counting attempts."""
    unlisted: Sequence[str] = ()
    """The columns that its plan's codebook does not have."""
    read: object = None
    """Its survey's `read`, which only a release of its files may hand on."""

    def by_name(self, files: Digests) -> Digests:
        """Return some of its files under their real names."""
        return revealed(files, lambda path: self.listings[files[alias(path)]])

    def are_alike(self, own: Digests, logged: Digests) -> bool:
        """Whether some of its files are as a record has them, which in format 1 is by name."""
        return logged in (own, self.by_name(own))

    def say_unlisted(self, notify: Notify) -> None:
        if self.unlisted:
            names = listed(map(repr, self.unlisted), 10)
            notify(f"These columns are not in the codebook, so they were not checked: {names}.")

    def keep_copies(self, state: State) -> list[str]:
        """Copy files to the state folder while the budget lasts; returns those left out."""
        state.create()
        for listing in self.listings.values():
            keep_listing(state, listing)
        budget, left_out = limits.KEPT_COPY_BYTES, []
        for count, (digest, path) in enumerate(self.paths.items()):
            if count < limits.KEPT_COPY_FILES and (size := Path(path).stat().st_size) <= budget:
                state.keep_data(Path(path), digest)
                budget -= size
            else:
                left_out.append(path)
        return left_out


def pin_vintage(
    spec: Spec,
    recogniser: Recogniser,
    outcomes: Located,
    inputs: Located,
    exclude: Sequence[Exclusion] = (),
    *,
    given: Sequence[str] = (),
    must_serve: bool = True,
) -> Pinned:
    """Pin these files. Unless they need not serve the plan, refuse those that could not.

    `given` has the paths that someone wrote for the outcomes, other than in the study file.
    """
    outcome_digests, input_digests = digests_of(outcomes), digests_of(inputs)
    if outcomes and not file_fingerprints(outcome_digests.values()):
        raise InvalidInput("The outcome files are empty:", outcomes)
    seal = _seal_among(spec, outcomes, outcome_digests)
    plain, earlier = {} if seal else outcomes, spec.earlier_outcomes_among(inputs)
    data, survey = Data(as_paths(plain), as_paths(inputs), exclude), Survey()
    row_count, unlisted = seal.row_count if seal else None, list[str]()
    if plain and must_serve:
        row_count, unlisted = require_fit(spec, data.outcomes)
        survey = spec.evaluator.survey(spec.contract, data)
    elif plain or earlier or (inputs and spec.design.lineup):
        with suppress(InvalidInput):
            survey = spec.evaluator.glance(spec.contract, data)

    scored, unscored, until = _sketch_values(spec, survey.values)
    if survey.values is None:
        scored = _sketch_files(spec, plain, outcome_digests)
    features, training_features, _ = _sketch_values(spec, survey.features)
    fingerprints = set()
    # A few labels could be identical by chance, and their digest could be guessed.
    if seal or (plain and any(sketch and sketch.informative for sketch in (scored, unscored))):
        fingerprints.add(recogniser.name_files(outcome_digests.values()))
    if scored and scored.informative:
        fingerprints.add(CONTENT + scored.digest)
    recogniser.note_pinned(fingerprints)
    others = {name: path for name, path in inputs.items() if name not in earlier}
    beside = identify_files(spec, recogniser, others, input_digests)
    earlier_files = [recogniser.name_files(input_digests[name] for name in earlier)]
    identity = Identity(
        outcomes=frozenset(fingerprints),
        columns=hash_columns(survey.measured or spec.design.measured),
        scored=recogniser.add(scored),
        earlier=frozenset(earlier_files if earlier and unscored and unscored.informative else ()),
        unscored=recogniser.add(unscored),
        inputs=beside.fingerprints,
        of_inputs=beside.sketch,
        until=until,
        extract=survey.extract if plain else None,
        marks=survey.marks,
        features=recogniser.add(features),
        training_features=recogniser.add(training_features),
    )
    # The names of encrypted files are only numbers.
    written = list(outcomes) if seal else spec.declared(Part.OUTCOMES)
    outcome_pins, listings = pin_names(outcomes, outcome_digests, written, given)
    input_pins, of_inputs = pin_names(inputs, input_digests, spec.declared(Part.INPUTS))
    recogniser.name_paths(identity.scored, [*outcomes, *written_paths(outcome_pins)])
    vintage = Vintage(
        method=spec.method,
        settings=spec.contract.vintage,
        outcomes=outcome_pins,
        inputs=input_pins,
        seal=seal and replace(seal, holds=_planned_part(spec, seal.holds)),
        exclude=list(exclude),
        holds=_planned_part(spec, seal.holds if seal else survey.span),
        through=dict(survey.through),
        reaches=dict(survey.reaches),
        stretches=survey.stretches,
        items=survey.items,
        identity=identity,
        row_count=row_count,
    )
    paths = {outcome_digests[name]: path for name, path in outcomes.items()}
    paths |= {input_digests[name]: path for name, path in inputs.items()}
    return Pinned(vintage, paths, listings | of_inputs, survey.keys, unlisted, survey.read)


def require_fit(spec: Spec, outcomes: Mapping[str, Path]) -> tuple[int | None, list[str]]:
    """Refuse outcomes that break the codebook. Returns their rows and their other columns."""
    if not spec.counts_rows:
        return None, []
    found = _fit(spec, outcomes)
    if found.problems:
        raise InvalidInput(
            f"The data does not fit the codebook of {spec.study}, so nothing was pinned or opened.",
            found.problems,
            hint="correct the data; or, if the codebook is wrong, register a higher version",
        )
    return found.rows, found.unlisted


def count_rows(spec: Spec, outcomes: Located) -> int | None:
    """Count rows as pinning would, whether or not they fit. Of sealed ones, the seal says."""
    if statements := [name for name in outcomes if name.endswith(SEAL_SUFFIX)]:
        return _read_seal(outcomes, statements[0]).row_count
    return _fit(spec, as_paths(outcomes)).rows


def _fit(spec: Spec, outcomes: Mapping[str, Path]) -> "Fit":
    from foreseal.tables.codebook import Fit, fit, require_sound
    from foreseal.tables.declared import Declared

    codebook = spec.settings.vintage.codebook
    require_sound(codebook)
    tables, logged = spec.evaluator.split_logs(outcomes)
    if codebook and logged is not None:
        raise InvalidInput(
            "A codebook describes the columns of tables, and the outcomes are harness logs.",
            hint="remove vintage.codebook, or give the scores as a table",
        )
    declared = Declared.of(spec.contract.vintage, "vintage", private=True)
    found = fit(tables, codebook, declared) if tables or logged is None else Fit()
    found.rows += logged or 0
    return found


def keys_of(spec: Spec, vintage: Vintage, held: PinnedBytes) -> bytes | None:
    """Read which outcomes a vintage has, if it was pinned elsewhere."""
    with held.at_hand(vintage.outcomes) as outcomes, held.at_hand(vintage.inputs) as inputs:
        data = Data(as_paths(outcomes), as_paths(inputs), vintage.exclude)
        return spec.evaluator.survey(spec.contract, data).keys


def identify_files(
    spec: Spec | None, recogniser: Recogniser, files: Located, digests: Digests | None = None
) -> Footprint:
    """Return the footprint of all that some files hold."""
    digests = digests or digests_of(files)
    sketch = _sketch_files(spec, files, digests)
    fingerprints = frozenset[str]()
    if sketch and sketch.informative:
        whole = recogniser.name_files(digests[name] for name in files)
        fingerprints = frozenset([whole, CONTENT + sketch.digest])
    return Footprint(None, fingerprints, sketch=recogniser.add(sketch))


def family_extract(study: StudyFile, inputs: Located) -> str | None:
    """Return the digest of just what a plan reads in its tables of membership and features."""
    data = Data({}, as_paths(inputs))
    return study.evaluator.family_digest(study.contract, study.path.parent, data)


def size_blind(study: StudyFile, pinned: Pinned) -> Sizing:
    """Size a plan from which outcomes it has, or from its inputs while those are unknown."""
    named = pinned.by_name(pinned.vintage.inputs)
    inputs = {name: pinned.paths[digest] for name, digest in named.items()}
    return study.evaluator.size_blind(study.contract, pinned.keys, Data({}, as_paths(inputs)))


def recognisable(
    spec: Spec, recogniser: Recogniser, vintage: Vintage, held: PinnedBytes
) -> Vintage:
    """Return a vintage whose sketches are at hand, reading its files if they are not.

    A teammate may have pinned it, or a format that had no sketches.
    """
    known = vintage.identity
    recogniser.name_files(without_listings(vintage.outcomes).values())
    recogniser.name_paths(known.scored, written_paths(vintage.outcomes))
    if vintage.format > 1 and not recogniser.lacks(known.sketches):
        return vintage
    with held.at_hand(vintage.outcomes) as outcomes, held.at_hand(vintage.inputs) as inputs:
        # Release 0.1.0 pinned a command's pointers as if they were its data.
        refuse_pointers(outcomes | inputs)
        found = pin_vintage(spec, recogniser, outcomes, inputs, vintage.exclude, must_serve=False)
    fresh = found.vintage.identity
    both = replace(
        fresh, outcomes=known.outcomes | fresh.outcomes, inputs=known.inputs | fresh.inputs
    )
    return replace(
        vintage, identity=replace(both, extract=known.extract), reaches=found.vintage.reaches
    )


def learn(session: Session, history: History, recogniser: Recogniser) -> None:
    """Sketch the data that others pinned or shared and that lies here too, to compare with it."""
    pins: list[PlanEntry | VintageEntry] = [*history.all(PlanEntry), *history.all(VintageEntry)]
    copies = [entry for entry in history.all(Opening) if entry.purpose is Purpose.EXPORT]
    unknown = recogniser.lacks(
        [
            *(entry.outcomes.sketch for entry in pins),
            *(data.sketch for entry in copies for data in entry.releases),
        ]
    )
    for entry in (*pins, *copies) if unknown else ():
        parts = entry.releases if isinstance(entry, Opening) else [entry.outcomes]
        if not recogniser.lacks(data.sketch for data in parts if data.sketch in unknown):
            continue
        # Data that is not here cannot be compared, and damage is for `verify` to report.
        with suppress(ForesealError):
            plan = load_plan(session.registry, history.plan_of(entry))
            held = pinned_bytes(session, history, plan.binding)
            if isinstance(entry, VintageEntry):
                recognisable(plan, recogniser, load(session.registry, entry.vintage, Vintage), held)
            elif isinstance(entry, PlanEntry):
                recognisable(plan, recogniser, plan.vintage, held)
            else:
                _learn_copies(plan, recogniser, held)
    for opening in {run.plan: run for run in history.all(Opening) if run.format == 1}.values():
        with suppress(ForesealError):
            _learn_format_1(session, history, recogniser, opening)


def _learn_format_1(
    session: Session, history: History, recogniser: Recogniser, opening: Opening
) -> None:
    """Sketch what a plan of format 1 opened, reading its files only the first time."""
    note = f"sketch of {opening.plan}"
    sketch = session.state.recall_note(note)
    if sketch is None or recogniser.lacks([sketch]):
        plan = load_plan(session.registry, history.plan_of(opening))
        digest = next(reversed(opening.vintages.values()), plan.binding.vintage)
        held = pinned_bytes(session, history, plan.binding)
        vintage = recognisable(plan, recogniser, load(session.registry, digest, Vintage), held)
        if sketch := vintage.identity.scored:
            session.state.keep_note(note, sketch)
    for run in history.under(opening, Opening) if sketch else ():
        recogniser.stand_for(run, sketch or "")


def _learn_copies(plan: Plan, recogniser: Recogniser, held: PinnedBytes) -> None:
    for pinned in file_groups(plan, plan.vintage).values():
        with suppress(Mismatch), held.at_hand(pinned) as files:
            identify_files(plan, recogniser, files, held.named(pinned))


def file_groups(plan: Plan, vintage: Vintage) -> dict[Role, Digests]:
    """Sort a plan's data files by what they are to it."""
    earlier = plan.earlier_outcomes_among(vintage.inputs)
    groups = {
        Role.OUTCOMES: vintage.outcomes,
        Role.TRAINING: earlier,
        Role.INPUTS: {name: d for name, d in vintage.inputs.items() if name not in earlier},
        Role.MEMBERSHIP: plan.family.files,
    }
    return {role: files for role, files in groups.items() if files}


def refuse_private_keys(held: PinnedBytes, files: Digests) -> None:
    from foreseal.trust.signing import holds_private_key

    with held.at_hand(files, unchecked=True) as paths:
        for name, path in paths.items():
            with Path(path).open("rb") as file:
                if holds_private_key(file.read(limits.MIB)):
                    raise Refused(f"{name} holds a private key, which must never enter a registry.")


def headers_of(files: Located) -> dict[str, list[str]]:
    """Return the column names of each table whose first row is surely a header."""
    from foreseal.tables.reader import public_columns

    found = {}
    for name, path in islice(files.items(), _HEADERS_COMPARED):
        with suppress(InvalidInput):
            found[name] = public_columns(Path(path), name)
    return {name: columns for name, columns in found.items() if columns}


def _sketch_files(spec: Spec | None, files: Located, digests: Mapping[str, str]) -> "Sketch | None":
    if not files:
        return None
    from foreseal.tables.sketches import sketch_files

    named = {name: (Path(path), digests[name]) for name, path in files.items()}
    return sketch_files(named, spec.encoding if spec else "utf-8")


def _sketch_values(
    spec: Spec, values: "pl.DataFrame | SketchedValues | None"
) -> tuple["Sketch | None", "Sketch | None", datetime | None]:
    """Sketch the values that a plan scores and its other ones, and find their last time."""
    if values is None:
        return None, None, None
    from foreseal.evaluators.shared.values import SketchedValues

    if not isinstance(values, SketchedValues):
        frame, values = values, SketchedValues(spec.scored)
        if not frame.is_empty():
            values.add(values.hashed(frame))
    return *values.sketches(), values.until


def _planned_part(spec: Spec, holds: Span) -> Span:
    """Leave out of a public artifact the names of series that the plan does not name."""
    planned = spec.scored.series
    return replace(holds, series=holds.series & planned) if holds.series and planned else holds


# Seals


def _seal_among(spec: Spec, outcomes: Located, digests: Digests) -> Seal | None:
    statements = [name for name in outcomes if name.endswith(SEAL_SUFFIX)]
    if not statements:
        return None
    name = statements[0]
    seal = _read_seal(outcomes, name)
    if {file.sha256 for file in seal.files.values()} != set(digests.values()) - {digests[name]}:
        raise InvalidInput(
            f"The outcomes must be exactly {name} and the sealed files that it lists.",
            hint="copy the custodian's files unchanged, and put unsealed data under `inputs`",
        )
    if conflicts := list(_conflicts(spec, seal)):
        raise InvalidInput(f"The study does not fit the outcomes that {name} describes.", conflicts)
    return seal


def _read_seal(outcomes: Located, name: str) -> Seal:
    document = parse_json(Path(outcomes[name]).read_bytes(), name)
    require_readable(document, name)
    schemas.validate(document, "seal", name)
    return msgspec.convert(document, Seal)


def _conflicts(spec: Spec, seal: Seal) -> Iterator[str]:
    """Find misfits now, since the opening is on record once the outcomes are decrypted."""
    for key, value in (seal.reading | {"source": seal.source}).items():
        if spec.contract.vintage.get(key) != value:
            yield f"vintage.{key} must be {value!r}"
    for key, value in seal.terms.items():
        if spec.design.outcome_terms.get(key) != value:
            yield f"protocol: {key} must be {value!r}"
    if spec.settings.vintage.rows and seal.row_count is None:
        yield "vintage.rows: the rows were not counted, so seal them with this setting"
    if spec.design.opened_by_code and not spec.pins_outcomes:
        opened = [name for name in spec.declared(Part.OUTCOMES) if not name.endswith(SEAL_SUFFIX)]
        for name in opened:
            if not within(seal.files, [name]):
                yield f"vintage.outcomes: no sealed file is named {name}"
    holds, scored = seal.holds, spec.scored
    if not holds.intersect(replace(scored, series=None)):
        first, last = (time and when(time) for time in (holds.first, holds.last))
        yield f"they run from {first} to {last}, outside the plan"
    if holds.series and scored.series and (absent := scored.series - holds.series):
        yield f"they lack the series {', '.join(sorted(absent))}"
