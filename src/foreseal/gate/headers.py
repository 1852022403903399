"""Holding the real outcomes' headers to the rehearsed ones, so that a script meets no surprise."""

import difflib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from foreseal.gate.pinning import headers_of
from foreseal.gate.session import Session
from foreseal.registered.files import Located, on_disk
from foreseal.study.aliases import written_paths
from foreseal.study.artifacts import Vintage
from foreseal.study.names import within


def remember_headers(session: Session, study_file: Path, stand_in: Located) -> None:
    session.state.keep_note(
        _subject(study_file), msgspec.json.encode(headers_of(stand_in)).decode()
    )


def unrehearsed_headers(
    session: Session, study_file: Path, vintage: Vintage, code: Iterable[bytes]
) -> Iterator[str]:
    """Describe each column that the last rehearsal's stand-in had, and the outcomes lack."""
    note = session.state.recall_note(_subject(study_file))
    rehearsed = msgspec.json.decode(note or "{}", type=dict[str, list[str]])
    if vintage.seal:
        real = {name: list(vintage.seal.columns) for name in rehearsed if vintage.seal.columns}
    else:
        pinned = within(rehearsed, written_paths(vintage.outcomes))
        paths = {name: on_disk(study_file.parent, name) for name in pinned}
        here = {name: str(path) for name, path in paths.items() if path.is_file()}
        real = headers_of(here) if here else {}
    text = b"\n".join(code)
    for name, columns in real.items():
        by_lower_case = {column.strip().lower(): column for column in columns}
        for column in (column for column in rehearsed[name] if column not in columns):
            nearest = difflib.get_close_matches(column.strip().lower(), by_lower_case, n=1)
            spelling = by_lower_case[nearest[0]] if nearest else None
            # The code has been mended since the rehearsal if it has only the real spelling.
            if spelling and spelling.encode() in text and column.encode() not in text:
                continue
            instead = f", only {spelling!r}" if spelling else ""
            yield f"The rehearsal had a column {column!r}, but {name} has none{instead}."


def _subject(study_file: Path) -> str:
    return f"headers {study_file.resolve()}"
