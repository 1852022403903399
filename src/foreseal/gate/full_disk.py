"""Getting a run's end into the log though a disk has filled, since the opening cannot be undone."""

import errno
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from foreseal import limits
from foreseal.errors import Failed
from foreseal.gate.session import Draft, Session
from foreseal.registered.files import digests_of
from foreseal.store.canonical import canonical_bytes
from foreseal.store.registry import Content, file_key, object_key
from foreseal.store.state import State
from foreseal.study.artifacts import Digests
from foreseal.study.entries import FailureEntry, PlanEntry, ResultEntry
from foreseal.study.formats import entry_fields, read_entry

End = ResultEntry | FailureEntry
_RESERVE, _LISTING = "reserve", "listing"
_LISTING_BYTES = 64 << 10
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def reserve_room(scratch: Path) -> None:
    """Set room aside for the run's end. A disk that is full already then costs no opening."""
    (scratch / _RESERVE).write_bytes(os.urandom(limits.MIB))
    (scratch / _LISTING).write_bytes(os.urandom(_LISTING_BYTES))


def free_reserve(scratch: Path) -> None:
    (scratch / _RESERVE).unlink(missing_ok=True)


def keep_names(state: State, scratch: Path, digest: str, listing: bytes) -> None:
    """Keep the listing of a run's files in the room set aside. Without it, they are numbered."""
    with suppress(OSError):
        with (scratch / _LISTING).open("r+b") as stream:
            stream.write(listing)
            stream.truncate()
        state.take_data(scratch / _LISTING, digest)


def digests_of_outputs(outputs: Mapping[str, Path]) -> Digests:
    return digests_of({name: str(path) for name, path in outputs.items()})


def log_end(session: Session, draft: Draft, outputs: Mapping[str, Path], digests: Digests) -> End:
    """Log a run's end, and keep its files. The end comes first: files are dropped to make room."""
    # Moving takes no room, and a crash after the entry then loses nothing.
    files = _moved(session.state, outputs, digests)
    end = _append_making_room(session, draft, files.values())
    _keep_or_report(session, files, digests)
    return end


def _moved(state: State, outputs: Mapping[str, Path], digests: Digests) -> dict[str, Path]:
    """Move what can be moved into the state folder, and return where each file is now."""
    files = dict(outputs)
    for name, path in outputs.items():
        with suppress(OSError):
            if state.take_data(path, digests[name]):
                files[name] = state.data_path(digests[name])
    return files


def _append_making_room(session: Session, draft: Draft, files: Iterable[Path]) -> End:
    """Append the end or postpone it. While neither has room, delete the largest of the files."""
    by_size = sorted(files, key=_size)
    while True:
        try:
            return _append_once(session, draft)
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            # The entry stands even if there was no room for the HEAD that follows it.
            if end := _logged_end(session, draft):
                return end
            if _postponed(session, draft):
                raise Failed(
                    f"The run has ended, but the registry has no room for its entry: {error}.",
                    hint=f"free some space; `foreseal run {draft.entry.study}` then logs it",
                ) from None
            if not by_size:
                raise
            by_size.pop().unlink(missing_ok=True)


def _keep_or_report(session: Session, files: Mapping[str, Path], digests: Digests) -> None:
    """Try again to keep the files that could not be moved, and name each one that is lost."""
    for name, path in files.items():
        kept = session.state.data_path(digests[name])
        with suppress(OSError):
            if path.is_file() and not kept.is_file():
                session.state.take_data(path, digests[name])
        if not kept.is_file():
            session.notify(f"There was no room to keep {name}. Only its digest is on record.")


def log_postponed(session: Session, plan: PlanEntry) -> End | None:
    """Log the end of the plan's last run, if there was no room for it at the time."""
    history, mirror = session.history(), session.state.mirror
    for opening in history.runs(plan)[-1:]:
        note = session.state.recall_note(_subject(opening.digest))
        if note and history.end_of(opening) is None:
            entry = read_entry(note.encode(), "A postponed entry")
            entry.study = plan.study
            content = Content(
                {digest: mirror.read_checked(object_key(digest)) for digest in entry.objects},
                {digest: mirror.read_checked(file_key(digest)) for digest in entry.files},
            )
            return _append_once(session, Draft(entry, content))
    return None


def _append_once(session: Session, draft: Draft) -> End:
    """Append the end, unless a try that then ran out of room has written it."""
    session.append(lambda history: [] if _logged_end(session, draft) else [draft])
    end = _logged_end(session, draft)
    assert end is not None
    return end


def _logged_end(session: Session, draft: Draft) -> End | None:
    assert isinstance(draft.entry, End)
    history = session.history()
    return history.end_of(history.opening_of(draft.entry))


def _postponed(session: Session, draft: Draft) -> bool:
    """Keep the end in the state folder, if that has room."""
    assert isinstance(draft.entry, End)
    try:
        session.state.mirror.store(draft.content.by_key())
        fields = entry_fields(session.unlogged(draft))
        session.state.keep_note(_subject(draft.entry.opening), canonical_bytes(fields).decode())
    except OSError:
        return False
    return True


def _subject(opening: str) -> str:
    return f"end of {opening}"


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
