"""What an evaluator is handed besides data, alike in a run, a rehearsal and a replay."""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from foreseal.errors import Mismatch
from foreseal.gate.session import Session
from foreseal.registered.files import locate, on_disk
from foreseal.registered.pinned_bytes import pinned_bytes
from foreseal.registered.plans import Plan, load_plan_unless_lost
from foreseal.registered.results import Results
from foreseal.registered.rounds import contract_at
from foreseal.registered.study_file import Part, Spec
from foreseal.registered.submissions import load_submissions
from foreseal.store.canonical import canonical_bytes
from foreseal.store.registry import Registry
from foreseal.study.aliases import written_paths
from foreseal.study.entries import Confinement, Opening
from foreseal.study.history import History
from foreseal.study.names import fixed_part, portable_name
from foreseal.study.opened import _GATE_KEY, Data, Decoded, OpenedPlan, Raised, Sandbox
from foreseal.study.unopened import unopened

_DEEPEST_CLIMB = 16

if TYPE_CHECKING:
    from foreseal.sandbox.confinement import Unconfined


def sandbox_for(
    spec: Spec,
    folder: Path,
    hidden: list[Path | None],
    if_unconfined: Callable[["Unconfined"], None],
) -> Sandbox | None:
    if spec.design.program is None:
        return None
    from foreseal.sandbox.confinement import prepare_sandbox

    required = spec.settings.protocol.evidence.confinement
    return prepare_sandbox(
        spec.design.program,
        code_folder=folder,
        hidden=[*filter(None, hidden)],
        required=required,
        data=spec.design.opened_by_code,
        if_unconfined=if_unconfined,
    )


def warning(session: Session) -> Callable[["Unconfined"], None]:
    """Return what tells a user that their own code is not confined, though they would expect it."""

    def warn(why: "Unconfined") -> None:
        if why.is_fault:
            session.notify(f"The study's code runs unconfined: {why.reason}")

    return warn


def private_folders(session: Session, spec: Spec, study_file: Path) -> list[Path | None]:
    """List where outcomes lie on this machine, so that users' code does not see them there."""
    data = [
        (study_file.parent / fixed_part(name)).resolve() for name in spec.declared(Part.OUTCOMES)
    ]
    folders = [path if path.is_dir() else path.parent for path in data]
    return [study_file.parent, session.folder, session.state.root, *folders]


def installed_for(spec: Spec, code: Mapping[str, bytes], hidden: list[Path | None]) -> bytes | None:
    """Return the record of the installed packages that a study's code uses, if it has any code."""
    if spec.design.program is None:
        return None
    from foreseal.sandbox.environment import installed_code

    return canonical_bytes(installed_code(spec.design.program, code, [*filter(None, hidden)]))


def holdouts_here(session: Session, history: History, handed: Collection[str]) -> list[Path]:
    """List the files on this machine that hold waiting plans' outcomes, less the `handed` ones."""
    found = []
    for entry, _ in unopened(history):
        plan = load_plan_unless_lost(session.registry, history, entry)
        if plan is None:
            continue
        pins, held = plan.vintage.outcomes, pinned_bytes(session, history, plan.binding)
        found += [session.state.data_path(d) for d in pins.values() if d not in handed]
        if study_file := held.study_file:
            try:
                names = [name for name, digest in held.named(pins).items() if digest not in handed]
            except Mismatch:
                names = list(locate(study_file, written_paths(pins)))
            found += [on_disk(study_file.parent, name) for name in names]
    return [path for path in found if path.is_file()]


@contextmanager
def watched(
    sandbox: Sandbox | None, files: Callable[[], Sequence[Path]], code: Mapping[str, bytes]
) -> Iterator[None]:
    """Refuse unconfined code that reaches for these files, which it was not handed."""
    if sandbox is None or sandbox.confinement == Confinement.BUBBLEWRAP:
        yield
        return
    from foreseal.sandbox.tripwire import watching

    with watching(sandbox, files(), code):
        yield


def stored_code(registry: Registry, plan: Plan) -> dict[str, bytes]:
    return {name: registry.read_file(digest) for name, digest in plan.stored_files.items()}


def opened_plan(
    registry: Registry,
    history: History,
    plan: Plan,
    opening: Opening,
    data: Mapping[str, Data],
    folder: Path,
    sandbox: Sandbox | None,
    recorded: Mapping[str, Path] | None = None,
    *,
    results: Results,
    rescore: Sequence[str],
    on_raised: Callable[[Raised], None] | None = None,
    decoded: Decoded | None = None,
) -> OpenedPlan:
    """Gather all that follows from the opening's entry, so that a replay gets the same."""
    past = history.as_of(opening)
    return OpenedPlan(
        _GATE_KEY,
        contract_at(registry, history, plan, opening),
        plan.design.tests,
        [analysis for analysis in plan.design.analyses if analysis.id in opening.analyses],
        data,
        folder,
        load_submissions(
            registry, past, plan.entry, past.scored_by(opening), opening, decoded=decoded
        ),
        results.earlier(opening),
        sandbox,
        recorded or {},
        rescore,
        on_raised,
    )


def stage_code(scratch: Path, files: Mapping[str, bytes], later: Iterable[str] = ()) -> Path:
    """Make a folder like the study file's, deep enough for these and `later` names with `..`."""
    names = map(portable_name, (*files, *later))
    climb = max((name.split("/").count("..") for name in names), default=0)
    folder = scratch.joinpath("code", *["study"] * min(climb + 1, _DEEPEST_CLIMB))
    folder.mkdir(parents=True)
    add_to_folder(scratch, folder, files)
    return folder


def add_to_folder(scratch: Path, folder: Path, files: Mapping[str, bytes | Path]) -> None:
    for name, content in files.items():
        target = (folder / portable_name(name)).resolve()
        if not target.is_relative_to(scratch.resolve() / "code"):
            raise Mismatch(f"The pinned path {name!r} leads out of the staged folder.")
        target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            target.write_bytes(content)
        else:
            shutil.copyfile(content, target)
        target.chmod(0o755)
