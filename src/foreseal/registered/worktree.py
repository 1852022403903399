"""Comparing a plan with the study file, the code and the data on this machine."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from msgspec.structs import replace

from foreseal import limits
from foreseal.errors import InvalidInput, Mismatch
from foreseal.registered.artifacts import load_unless_lost
from foreseal.registered.files import Located, digests_of, locate, on_disk
from foreseal.registered.listings import kept_listing, remade_listing
from foreseal.registered.plans import Plan, logged_vintages
from foreseal.registered.study_file import Part, read_document, without_follows
from foreseal.registered.workspace import Workspace
from foreseal.store.canonical import digest_of
from foreseal.store.registry import data_key, file_key, whereabouts_key
from foreseal.store.whitespace import CAUSE, untidied
from foreseal.study.aliases import alias, listed_paths, members, revealed, unaliased, written_path
from foreseal.study.artifacts import Digests, PlanArtifact, Vintage
from foreseal.study.changes import Change, changes
from foreseal.study.entries import PlanEntry, VintageEntry
from foreseal.study.history import History
from foreseal.study.names import within
from foreseal.tables.folders import pointer_at
from foreseal.words import count, listed


@dataclass(frozen=True)
class Difference:
    """One way in which the work tree is not as a plan pinned it."""

    name: str
    """The file, or the folder whose listing is not at hand, relative to the study file's folder."""
    problem: str
    pinned: str | None = None
    """The digest that it should have, if it should exist."""
    missing: bool = False

    def __str__(self) -> str:
        return f"{self.name}: {self.problem}"


def recorded_study_file(workspace: Workspace, plan: PlanArtifact) -> str:
    """Return where the registry says that the study file is, from the registry's parent folder."""
    noted = workspace.registry.whereabouts(plan.study)
    path = Path((noted or b"").decode(errors="replace").removesuffix("\n"))
    # Nothing vouches for the note, so it cannot lead out of the project.
    return (
        path.as_posix() if noted and not path.anchor and ".." not in path.parts else plan.study_file
    )


def find_study_file(
    workspace: Workspace, history: History, plan: PlanArtifact, given: str = ""
) -> Path | None:
    """Find a plan's study file on this machine."""
    remembered = workspace.state.preferences(history.log, plan.study).study_file
    named = given if Path(given).suffix.lower() in (".toml", ".json") else None
    if found := _first_file(named, workspace.own_file(remembered)):
        return found
    recorded = recorded_study_file(workspace, plan)
    in_project = workspace.folder and workspace.folder.parent / recorded
    return _first_file(in_project, recorded, Path(recorded).name)


def _first_file(*candidates: Path | str | None) -> Path | None:
    paths = (Path(candidate) for candidate in candidates if candidate)
    return next((path.absolute() for path in paths if path.is_file()), None)


def require_study_file(workspace: Workspace, history: History, plan: Plan, given: str = "") -> Path:
    path = find_study_file(workspace, history, plan.binding, given)
    if path is None:
        recorded = recorded_study_file(workspace, plan.binding)
        raise Mismatch(
            f"The study file of {plan.study}, {recorded}, is missing.",
            hint="if it moved, register it again; to check the registry alone, "
            "use `foreseal verify --registry-only`",
        )
    return path


def remember_study_file(
    workspace: Workspace, history: History, plan: PlanEntry, path: Path
) -> None:
    state, digest = workspace.state, digest_of(path.read_bytes())
    known = state.preferences(history.log, plan.study)
    state.create()
    state.keep_data(path, digest)
    _note_whereabouts(workspace, plan.study, path)
    places = known.study_file | {workspace.registry.backend.location: str(path)}
    texts = known.text | {plan.plan: digest}
    state.prefer(history.log, plan.study, replace(known, study_file=places, text=texts))


def _note_whereabouts(workspace: Workspace, study: str, path: Path) -> None:
    """Tell teammates' clones where the study file is. Its plan is public, so names no folder."""
    path = path.parent.resolve() / path.name
    if not (workspace.folder and path.is_relative_to(project := workspace.folder.parent)):
        return
    key, note = whereabouts_key(study), path.relative_to(project).as_posix().encode()
    (noted,) = workspace.registry.backend.read_many([key])
    if note != noted and (noted or path.parent != project):
        workspace.registry.backend.replace(key, note)


def differences(
    workspace: Workspace, history: History, plan: Plan, study_file: Path
) -> list[Difference]:
    found = list(_contract_differences(plan, study_file))
    for part, pinned in plan.pins.items():
        if part is not Part.OUTCOMES or _outcomes_must_stay(history, plan):
            files = locate(study_file, plan.declared(part), unaliased(pinned))
            found += _file_differences(workspace, study_file.parent, pinned, files)
    found += _sample_differences(workspace, history, plan, study_file)
    return [difference for difference in found if not _is_shared(workspace, difference)]


def _sample_differences(
    workspace: Workspace, history: History, plan: Plan, study_file: Path
) -> Iterator[Difference]:
    """Compare a sample that arrived with its vintage, unless that was pinned from elsewhere."""
    for digest in set(logged_vintages(history, plan).values()) if plan.entry.awaits_sample else ():
        vintage = load_unless_lost(workspace.registry, history, digest, Vintage)
        files = locate(study_file, plan.declared(Part.OUTCOMES))
        if vintage and _is_in_place(workspace, vintage.outcomes, files):
            yield from _file_differences(workspace, study_file.parent, vintage.outcomes, files)


def _is_in_place(workspace: Workspace, pins: Digests, files: Located) -> bool:
    """Whether any of these files has a pinned one's name or, if those are unknown, its folder."""
    listings = _kept_listings(workspace, pins)
    unknown = [path for path in listed_paths(pins) if path not in listings]
    return bool(files.keys() & _named(pins, listings).keys() or within(files, unknown))


def require_unchanged(workspace: Workspace, history: History, plan: Plan, study_file: Path) -> None:
    if found := differences(workspace, history, plan, study_file):
        raise Mismatch(
            f"These differ from what {plan.label} pinned:",
            map(str, found),
            hint=remedy(history, plan.entry),
        )


def remedy(history: History, plan: PlanEntry) -> str:
    """Say what to do about a study whose files were changed."""
    restore = f"`foreseal restore {plan.study}` puts pinned bytes back"
    if history.finished(plan) and not plan.follows:
        return f"{restore}; {follow_up_hint(plan)}"
    if plan.awaits_sample and history.under(plan, VintageEntry) and not history.runs(plan):
        return (
            f"if the data was corrected, `foreseal vintage {plan.study}` pins it anew, which the "
            f"result shows; else {restore}; or register a higher version"
        )
    return f"{restore}; or register a higher version"


def follow_up_hint(plan: PlanEntry) -> str:
    return (
        "for a further analysis that leaves the result its standing, register copies of the files "
        f'under a new study name, with follows = "{plan.study}"'
    )


def _is_shared(workspace: Workspace, difference: Difference) -> bool:
    """Whether it is data that the registry holds, which need not be on this machine."""
    pinned = difference.pinned
    return bool(difference.missing and pinned and workspace.registry.holds(data_key(pinned)))


def _outcomes_must_stay(history: History, plan: Plan) -> bool:
    """Whether they must be as pinned. A file is expected to grow once only arrivals are left."""
    if not any(analysis.arrives for analysis in plan.design.analyses):
        return True
    return any(not analysis.arrives for analysis in history.pending(plan.entry))


def _contract_differences(plan: Plan, study_file: Path) -> Iterator[Difference]:
    try:
        document, follows = without_follows(read_document(study_file), study_file.name)
        if follows != plan.follows:
            yield Difference(study_file.name, str(Change("follows", plan.follows, follows, False)))
        if plan.evaluator.read_unchanged(document, plan.method, plan.contract):
            return
        contract = plan.evaluator.read(document, plan.method, study_file.name)
    except InvalidInput as error:
        for problem in error.problems or [error.message]:
            yield Difference(study_file.name, problem)
    else:
        for change in changes(asdict(plan.contract), asdict(contract)):
            yield Difference(study_file.name, str(change))


def _file_differences(
    workspace: Workspace, folder: Path, pins: Digests, files: Located
) -> Iterator[Difference]:
    present, listings = digests_of(files), _kept_listings(workspace, pins)
    unknown = []
    for path in (path for path in listed_paths(pins) if path not in listings):
        if listing := remade_listing(pins, path, files, present):
            listings[path] = listing
        else:
            unknown.append(path)
            problem = _without_listing(members(pins, path), within(present, [path]), files)
            yield Difference(path, problem, pins[alias(path)])
    pinned = _named(pins, listings)
    if present == pinned:
        return
    # What cannot be compared must not count as added, which `restore` would take away.
    for name in within(present, unknown).keys() - pinned.keys():
        del present[name]
    for name in sorted(pinned.keys() | present.keys()):
        if name not in pinned:
            yield Difference(name, "was added to a pinned folder")
        elif present.get(name) == pinned[name]:
            continue
        elif pointer := pointer_at(str(on_disk(folder, name))):
            yield Difference(name, pointer, pinned[name], missing=True)
        elif name not in present:
            yield Difference(name, "is missing", pinned[name], missing=True)
        else:
            problem = f"was changed (pinned {pinned[name][:12]}, now {present[name][:12]})"
            if _differs_in_line_ends(Path(files[name]), pinned[name]):
                problem = (
                    "differs only in its line ends (CRLF, LF), which git or an editor converted; "
                    "every byte is pinned, so mark it `-text` in .gitattributes"
                )
            elif _was_tidied(workspace, Path(files[name]), pinned[name]):
                problem += f", but only in whitespace, {CAUSE}; `foreseal recover` undoes that"
            yield Difference(name, problem, pinned[name])


def _kept_listings(workspace: Workspace, pins: Digests) -> dict[str, bytes]:
    """Return the listings that are at hand, by their folder or pattern."""
    found = {
        path: kept_listing(workspace.registry, workspace.state, pins[alias(path)])
        for path in listed_paths(pins)
    }
    return {path: listing for path, listing in found.items() if listing}


def _named(pins: Digests, listings: dict[str, bytes]) -> Digests:
    """Return the pinned files whose real names these listings give, or that need none."""
    if unknown := set(listed_paths(pins)) - listings.keys():
        pins = {name: digest for name, digest in pins.items() if written_path(name) not in unknown}
    return revealed(pins, listings.__getitem__)


def _without_listing(pinned: list[str], present: Digests, files: Located) -> str:
    """Say how a folder differs, as far as its files' digests alone tell."""
    known = set(pinned)
    others = [name for name, digest in present.items() if digest not in known]
    if others and (pointer := pointer_at(files[others[0]])):
        return f"{others[0]} {pointer}"
    if not (lacking := (Counter(pinned) - Counter(present.values())).total()):
        return "has all the pinned bytes, but files were renamed, swapped or copied"
    problem = f"lacks {lacking:,} of its {count(len(pinned), 'pinned file')}"
    return f"{problem}, and has changed or added ones: {listed(others, 10)}" if others else problem


def stored_copies(workspace: Workspace, digest: str) -> Iterator[bytes]:
    """Yield the registry's copy of pinned code or of a document, if it has one."""
    yield from filter(None, workspace.registry.backend.read_many([file_key(digest)]))


def _was_tidied(workspace: Workspace, path: Path, digest: str) -> bool:
    if path.stat().st_size > limits.DOCUMENT_BYTES:
        return False
    return untidied(path.read_bytes(), digest, stored_copies(workspace, digest)) is not None


def _differs_in_line_ends(path: Path, digest: str) -> bool:
    if path.stat().st_size > limits.DOCUMENT_BYTES:
        return False
    unix = path.read_bytes().replace(b"\r\n", b"\n")
    return digest in (digest_of(unix), digest_of(unix.replace(b"\n", b"\r\n")))
