"""`restore`: put pinned bytes back in the work tree, keeping whatever they replace."""

import shutil
from pathlib import Path

from foreseal.errors import Mismatch
from foreseal.gate.release import put_back
from foreseal.gate.session import Session
from foreseal.records import Keyed
from foreseal.registered.pinned_bytes import PinnedBytes
from foreseal.registered.worktree import differences, find_study_file, recorded_study_file
from foreseal.store.folder import copy_file, writing
from foreseal.study.names import portable_name

KEPT = ".foreseal-replaced"
_ABOVE = "_above"


class Restored(Keyed):
    files: list[str]
    kept_in: str | None
    """Where the bytes that were replaced are now."""


def restore(session: Session, study: str) -> Restored:
    history = session.history()
    plan = session.current_plan(study)
    project = session.folder.parent if session.folder else Path()
    recorded = project / recorded_study_file(session, plan.binding)
    study_file = find_study_file(session, history, plan.binding, study) or recorded
    found = {d.name: d.pinned for d in differences(session, history, plan, study_file)}
    if study_file.name in found:
        texts = session.state.preferences(history.log, plan.study).text
        found[study_file.name] = texts.get(plan.digest, "")
    kept = study_file.parent / KEPT / session.now().strftime("%Y%m%dT%H%M%S.%f")
    if outside := [name for name in found if portable_name(name).startswith("../")]:
        # A registry from elsewhere must not choose unasked where this machine writes.
        session.ask(f"This writes outside the study's folder: {', '.join(outside)}.")
    held, absent = PinnedBytes(session.registry, session.state), []
    with session.state.scratch() as scratch:
        for name, digest in found.items():
            target, pinned = study_file.parent / name, scratch / "pinned"
            if digest is not None and not put_back(held, name, digest, pinned):
                absent.append(name)
                continue
            replaced = _keep(target, kept, name) if target.is_file() else None
            if digest is None:
                target.unlink()
                continue
            copy_file(pinned, target)
            if replaced:
                # A script must stay executable, and a private file private.
                shutil.copymode(replaced, target)
    if absent:
        raise Mismatch(
            "No copy of the pinned bytes is held here, so these were left alone:", absent
        )
    return Restored(sorted(found), str(kept) if kept.exists() else None)


def _keep(path: Path, folder: Path, name: str) -> Path:
    """Copy a file that is about to be replaced, with its mode, and return the copy."""
    # It may be data, which must not reach git.
    with writing(folder.parent / ".gitignore") as stream:
        stream.write(b"*\n")
    # `../a` and `a` are two files, and need two copies.
    copy = folder.joinpath(*(_ABOVE if part == ".." else part for part in name.split("/")))
    copy_file(path, copy)
    shutil.copymode(path, copy)
    return copy
