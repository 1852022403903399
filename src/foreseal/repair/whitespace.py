"""Undoing what a whitespace fixer did to a registry and to pinned files. Digests prove each."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from foreseal import limits
from foreseal.errors import Failed, InvalidInput, Mismatch
from foreseal.gate.session import Session
from foreseal.registered.files import on_disk
from foreseal.registered.plans import load_plan
from foreseal.registered.worktree import differences, find_study_file, stored_copies
from foreseal.store.canonical import digest_in, digest_of
from foreseal.store.git import git, may_be_in_git
from foreseal.store.registry import HEAD, Registry
from foreseal.store.whitespace import untidied
from foreseal.study.history import History

_DIGEST = re.compile(rb"[0-9a-f]{64}")
_COMMITS = 5


def mend_entries(registry: Registry) -> list[str]:
    """Take off the line end that entries were given. This needs no copy of them."""
    backend = registry.backend
    keys = [HEAD, *(key for folder in ("log", "forks") for key in backend.keys(folder))]
    stored = {key: raw or b"" for key, raw in zip(keys, backend.read_many(keys), strict=True)}
    ended = [key for key, raw in stored.items() if key.endswith(".json") and raw.endswith(b"\n")]
    if not ended:
        return []
    # If anything links to an entry as it is, that is how it was written.
    links = {digest.decode() for raw in stored.values() for digest in _DIGEST.findall(raw)}
    mended = sorted(key for key in ended if digest_of(stored[key]) not in links)
    for key in mended:
        backend.replace(key, stored[key].rstrip(b"\r\n"))
    return mended


def original_of(session: Session, key: str) -> bytes | None:
    """Return what a file of the registry that is named by its digest was before a fixer."""
    raw = session.registry.find(key)
    copies = _in_git(session.folder / key) if session.folder else ()
    return None if raw is None else untidied(raw, digest_in(key), copies)


def mend_pinned_files(session: Session, history: History) -> list[str]:
    """Put whitespace back in the work tree's pinned files. Any other change is left alone."""
    mended = []
    for name, path, digest in _changed_files(session, history):
        if path.stat().st_size <= limits.DOCUMENT_BYTES:
            copies = (c for some in (stored_copies(session, digest), _in_git(path)) for c in some)
            if (original := untidied(path.read_bytes(), digest, copies)) is not None:
                # Written in place, a script keeps its mode.
                path.write_bytes(original)
                mended.append(name)
    return mended


def _changed_files(session: Session, history: History) -> Iterator[tuple[str, Path, str]]:
    for study in history.studies:
        # `verify` reports a study that cannot be compared, and the others need not wait for it.
        with suppress(InvalidInput, Mismatch):
            plan = load_plan(session.registry, history.find(study))
            if study_file := find_study_file(session, history, plan.binding):
                for found in differences(session, history, plan, study_file):
                    path = on_disk(study_file.parent, found.name)
                    if found.pinned and not found.missing and path.is_file():
                        yield found.name, path, found.pinned


def _in_git(path: Path) -> Iterator[bytes]:
    """Yield a file as it is staged, and as its last few commits have it."""
    if may_be_in_git(path.parent):
        with suppress(Failed):
            changes = (
                "rev-list",
                f"--max-count={_COMMITS}",
                "HEAD",
                "--",
                f":(literal){path.name}",
            )
            for revision in ("", *git(path.parent, *changes, may_fail=True).decode().split()):
                name = f"{revision}:./{path.name}"
                yield git(path.parent, "cat-file", "blob", name, may_fail=True)
