"""A study file with all that it names, read and found fit to register."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from foreseal import limits
from foreseal.errors import InvalidInput, Refused
from foreseal.gate.identity import Match, Recogniser, Sighting
from foreseal.gate.pinning import Pinned, family_extract, identify_files, learn, pin_vintage
from foreseal.gate.session import Session
from foreseal.registered.arrivals import holds_data, is_made_up_content, remember_made_up
from foreseal.registered.files import Located, digests_of, locate
from foreseal.registered.listings import pin_names
from foreseal.registered.plans import outcomes_of
from foreseal.registered.study_file import STORED_PARTS, Part, Spec, StudyFile
from foreseal.study.aliases import written_paths
from foreseal.study.artifacts import Digests, Vintage
from foreseal.study.footprint import Footprint, Release, Role, file_fingerprints
from foreseal.study.history import History
from foreseal.study.samples import sample_in
from foreseal.study.unopened import unopened
from foreseal.tables.kinds import is_source_or_document, may_be_settings


@dataclass(frozen=True)
class Proposal:
    study: StudyFile
    stored: dict[Part, dict[str, bytes]]
    """Its code and documents."""
    may_be_data: list[str]
    """The names of those that are not plainly source code, documents or settings."""
    stored_data: Release | None
    """The data among those, which registering would publish."""
    family: Digests
    family_extract: str | None
    pinned: Pinned
    outcomes: list[Footprint]
    """Its outcomes and, if they are to arrive later, what exists of them already."""
    on_disk: bool
    """Whether outcomes that are to arrive later are there already."""
    doubts: list[Match]
    """The ways in which its own code or inputs resemble them."""
    recogniser: Recogniser

    @property
    def code(self) -> dict[str, bytes]:
        return {name: raw for files in self.stored.values() for name, raw in files.items()}


def propose(session: Session, history: History, study: StudyFile) -> Proposal:
    parts = {part: study.files(part, session.notify) for part in STORED_PARTS}
    code = {name: path for files in parts.values() for name, path in files.items()}
    size = sum(Path(path).stat().st_size for path in code.values())
    way_in = "vintage.inputs" if study.design.opened_by_code else "candidates.weights"
    hint = f"list large files, such as a model's weights, under {way_in} instead of with the code"
    limits.require_within("The size of code and documents in bytes", size, limits.CODE_BYTES, hint)
    if study.design.program:
        from foreseal.sandbox.entry_points import require_pinned_script

        require_pinned_script(study.design.program, code)

    if codebook := study.settings.vintage.codebook:
        from foreseal.tables.codebook import require_sound

        require_sound(codebook)

    recogniser, inputs = Recogniser(session), study.files(Part.INPUTS, session.notify)
    files = study.files(Part.OUTCOMES, session.notify) if study.pins_outcomes else {}
    pinned = pin_vintage(study, recogniser, files, inputs)
    outcomes, data_files = [outcomes_of(study, pinned.vintage)], dict(pinned.vintage.files)
    pinned.say_unlisted(session.notify)
    if (sample := sample_in(pinned.vintage)) and not sample.is_as_planned:
        raise InvalidInput(
            f"The outcomes of {study.study} have {sample}.",
            hint='correct vintage.rows; or, if they are still coming, set timing = "prospective"',
        )
    on_disk = False
    if not study.pins_outcomes and (early := locate(study.path, study.declared(Part.OUTCOMES))):
        is_series = any(analysis.due for analysis in study.design.analyses)
        on_disk = not is_series and holds_data(early, session.state)
        # Before outcomes arrive, their file may be empty or a mere header.
        with suppress(InvalidInput):
            so_far = pin_vintage(study, recogniser, early, inputs, must_serve=False).vintage
            outcomes.append(outcomes_of(study, so_far))
            data_files |= so_far.outcomes
            has_begun = study.scored.first and study.scored.first <= session.now()
            if is_made_up_content(so_far, session.state):
                on_disk = False
                # Other steps know a stand-in by its bytes. Of several files, some may be real.
                if len(early) == 1:
                    remember_made_up(Path(*early.values()), session.state)
            elif is_series and has_begun and (so_far.seal or so_far.identity.scored):
                # A series' file holds earlier times all along, so only those that are scored count.
                on_disk = True
    _say_if_known_by_digest(session, recogniser, pinned.vintage)
    learn(session, history, recogniser)

    doubtful = [name for name, path in code.items() if _may_be_data(name, Path(path))]
    tables = _tables_among(code, doubtful, data_files)
    stored = identify_files(study, recogniser, tables)
    stored_data = stored.released_as(Role.CODE) if stored.sketch else None
    doubts = inputs_among_outcomes(study, recogniser, pinned.vintage, outcomes)
    if stored_data:
        doubts += _code_among_outcomes(history, recogniser, stored_data, list(tables), outcomes)
    digests = digests_of(members := study.files(Part.FAMILY, session.notify))
    family, listings = pin_names(members, digests, study.declared(Part.FAMILY))
    pinned.paths.update({digest: members[name] for name, digest in digests.items()})
    pinned.listings.update(listings)
    study.evaluator.check_family(study.contract, study.path.parent, pinned.vintage.holds.series)
    contents = {
        part: {name: _read_storable(name, path) for name, path in files.items()}
        for part, files in parts.items()
    }
    return Proposal(
        study,
        contents,
        doubtful,
        stored_data,
        family,
        family_extract(study, inputs),
        pinned,
        outcomes,
        on_disk,
        doubts,
        recogniser,
    )


def inputs_among_outcomes(
    spec: Spec, recogniser: Recogniser, vintage: Vintage, outcomes: list[Footprint]
) -> list[Match]:
    """Refuse inputs that hold a study's outcomes, and return how they merely resemble them."""
    known = vintage.identity
    inputs = Release(fingerprints=known.inputs, sketch=known.of_inputs, role=Role.INPUTS)
    matches = [m for data in outcomes if (m := recogniser.compare(data, Sighting(inputs, None)))]
    if any(match.ground.is_certain for match in matches):
        earlier = spec.earlier_outcomes_among(vintage.inputs)
        raise Refused(
            "Inputs may be used again, and these hold the study's outcomes:",
            written_paths(name for name in vintage.inputs if name not in earlier),
            hint="list them under `outcomes` only",
        )
    return matches


def _say_if_known_by_digest(session: Session, recogniser: Recogniser, vintage: Vintage) -> None:
    sketch = recogniser.added(vintage.identity.scored)
    if sketch and sketch.first_other:
        more = f" and {len(sketch.others) - 1:,} more" if len(sketch.others) > 1 else ""
        session.notify(
            "Outcomes that do not read as tables are compared only by their digest, so the same "
            f"data saved in another way would pass as new: {sketch.first_other}{more}."
        )


def _may_be_data(name: str, path: Path) -> bool:
    """Whether a file is anything but source code, a document or a few settings."""
    size = path.stat().st_size
    if not size or is_source_or_document(name):
        return False
    if not may_be_settings(name) or size > limits.SETTINGS_BYTES or b"\0" in path.read_bytes():
        return True
    from foreseal.tables.samples import sample_files
    from foreseal.tables.sources import is_named_as_table

    if not is_named_as_table(name):
        return False
    samples = sample_files({name: path}, "utf-8")[0].samples.values()
    return any(sample.seen >= limits.FEWEST_OUTCOMES for sample in samples)


def _tables_among(code: Located, doubtful: list[str], data_files: Digests) -> Located:
    from foreseal.tables.sources import is_named_as_table

    digests, pinned = digests_of(code), file_fingerprints(data_files.values())
    if both := [name for name, d in digests.items() if file_fingerprints([d]) & pinned]:
        raise Refused(
            "Code is stored in the registry and data is not, and these are both:",
            both,
            hint="keep outcomes and inputs out of the pinned code",
        )
    return {name: code[name] for name in (*filter(is_named_as_table, code), *doubtful)}


def _code_among_outcomes(
    history: History,
    recogniser: Recogniser,
    code: Release,
    names: list[str],
    outcomes: list[Footprint],
) -> list[Match]:
    """Refuse tables among the code that hold unopened outcomes; return how they resemble ours."""
    sighting = Sighting(code, None)
    own = [match for data in outcomes if (match := recogniser.compare(data, sighting))]
    others = recogniser.touched(history, sighting, unopened(history))
    held = {"this study" for match in own if match.ground.is_certain}
    held |= {plan.study for plan, match in others if match.ground.is_certain}
    if held:
        raise Refused(
            "Code and documents are stored in the registry, and among these files are the "
            f"outcomes of {', '.join(sorted(held))}:",
            names,
            hint="keep outcomes out of the pinned code",
        )
    return own


def _read_storable(name: str, path: str) -> bytes:
    from foreseal.trust.signing import holds_private_key

    content = Path(path).read_bytes()
    if holds_private_key(content):
        raise Refused(f"{name} holds a private key, which must never enter a registry.")
    return content
