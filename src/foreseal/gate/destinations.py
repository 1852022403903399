"""Where a command may write: never over evidence, nor into what a plan has pinned."""

from pathlib import Path

from foreseal.errors import InvalidInput
from foreseal.gate.plans import load_plan, study_named
from foreseal.gate.session import Session
from foreseal.gate.studyfile import DATA_PARTS, FILE_PARTS, Terms
from foreseal.gate.worktree import find_study_file
from foreseal.store.hashing import hash_file
from foreseal.store.registry import content_keys


def require_free(session: Session, study: str, path: Path, *suffixes: str) -> None:
    """With `suffixes`, `path` is a file, which may replace only an unpinned one of its kind."""
    history, registry = session.history(), session.registry
    entry, places = history.find(study_named(study)), []
    if history.lost.isdisjoint(content_keys([entry])):
        plan = load_plan(registry, entry)
        if study_file := find_study_file(session, history, plan.binding, study):
            places = pinned_places(plan, study_file)
    require_outside(session, path, places)
    if suffixes:
        require_replaceable(path, *suffixes)
    if path.is_file():
        digest = hash_file(path).encode()
        artifacts = registry.backend.read_many(
            [key for key in content_keys(history.all("plan")) if key.startswith("objects/")]
        )
        if any(digest in (raw or b"") for raw in artifacts):
            raise InvalidInput(f"{path} is pinned by a plan.", hint="write elsewhere")


def pinned_places(terms: Terms, study_file: Path) -> list[Path]:
    names = (name for part in (*FILE_PARTS, *DATA_PARTS) for name in terms.declared(part))
    return [study_file, *(study_file.parent / name for name in names)]


def require_outside(session: Session, path: Path, places: list[Path]) -> None:
    guarded = (session.state.root, *filter(None, [session.folder]), *places)
    if any(path.resolve().is_relative_to(place.resolve()) for place in guarded):
        raise InvalidInput(f"{path} is pinned, or part of the registry.", hint="write elsewhere")


def require_replaceable(path: Path, *suffixes: str) -> None:
    if path.is_dir() or (path.exists() and path.suffix.lower() not in suffixes):
        raise InvalidInput(
            f"{path} exists, and is not a {' or '.join(suffixes)} file.", hint="write elsewhere"
        )
