"""Where a command may write: never over evidence, nor into what a plan has pinned."""

from pathlib import Path

from foreseal.errors import InvalidInput
from foreseal.gate.plans import load_plan, study_named
from foreseal.gate.session import Session
from foreseal.gate.studyfile import DATA_PARTS, FILE_PARTS
from foreseal.gate.worktree import find_study_file
from foreseal.store.hashing import hash_file
from foreseal.store.registry import content_keys


def require_free(session: Session, study: str, path: Path, *suffixes: str) -> None:
    """With `suffixes`, `path` is a file, which may replace only an unpinned one of its kind."""
    history, target = session.history(), path.resolve()
    entry = history.find(study_named(study))
    guarded = [session.state.root, *filter(None, [session.folder])]
    if history.lost.isdisjoint(content_keys([entry])):
        plan = load_plan(session.registry, entry)
        if study_file := find_study_file(session, history, plan.binding, study):
            names = (name for part in (*FILE_PARTS, *DATA_PARTS) for name in plan.declared(part))
            guarded += [study_file, *(study_file.parent / name for name in names)]
    for place in (place.resolve() for place in guarded):
        if target.is_relative_to(place):
            raise InvalidInput(
                f"{path} is pinned, or part of the registry.", hint="write elsewhere"
            )
    if suffixes:
        require_replaceable(path, *suffixes)
    if path.is_file():
        digest = hash_file(path)
        pinned = (e["files"] + e["outcomes"]["fingerprints"] for e in history.all("plan"))
        if any(digest in names or f"sha256:{digest}" in names for names in pinned):
            raise InvalidInput(f"{path} is pinned by a plan.", hint="write elsewhere")


def require_replaceable(path: Path, *suffixes: str) -> None:
    if path.is_dir() or (path.exists() and path.suffix.lower() not in suffixes):
        raise InvalidInput(
            f"{path} exists, and is not a {' or '.join(suffixes)} file.", hint="write elsewhere"
        )
