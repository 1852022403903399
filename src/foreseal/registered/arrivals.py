"""Whether the outcomes that a plan awaits are on this machine, told without reading a table."""

from pathlib import Path

from foreseal.errors import Refused
from foreseal.registered.files import Located, list_files
from foreseal.registered.study_file import Part, Spec
from foreseal.store.hashing import hash_file
from foreseal.store.state import State
from foreseal.study.aliases import written_paths
from foreseal.study.artifacts import Vintage
from foreseal.tables.kinds import last_suffix

_HEAD_BYTES = 1 << 20


def awaited(spec: Spec, study_file: Path, state: State) -> list[str]:
    """Return the names among a plan's outcomes that stand for no data yet."""
    return [
        name
        for name in spec.declared(Part.OUTCOMES)
        if not holds_data(list_files(study_file, [name]).found, state)
    ]


def holds_data(files: Located, state: State) -> bool:
    """Whether any of these files is more than empty, a mere header or a made-up stand-in."""
    return any(
        _has_rows(name, Path(path)) and not is_made_up(Path(path), state)
        for name, path in files.items()
    )


def _has_rows(name: str, path: Path) -> bool:
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    lines = sum(bool(line.strip()) for line in head.splitlines())
    has_header = last_suffix(name) in (".csv", ".tsv") and len(head) < _HEAD_BYTES
    return lines > (1 if has_header else 0)


def remember_made_up(path: Path, state: State) -> None:
    """Note a stand-in that was handed out, so that it is never taken for the outcomes."""
    state.keep_note(_of_size(path), "")
    state.keep_note(f"made up {hash_file(path)}", "")


def remember_made_up_content(sketch: str | None, state: State) -> None:
    if sketch:
        state.keep_note(f"made up {sketch}", "")


def is_made_up_content(vintage: Vintage, state: State) -> bool:
    """Whether outcomes are a stand-in which was handed out, however it was saved since."""
    sketch = vintage.identity.scored
    return bool(sketch) and state.recall_note(f"made up {sketch}") is not None


def refuse_made_up(vintage: Vintage, state: State) -> None:
    if is_made_up_content(vintage, state):
        raise Refused(
            "The outcomes are the stand-in that was made up:",
            written_paths(vintage.outcomes),
            hint="put the real data in its place",
        )


def is_made_up(path: Path, state: State) -> bool:
    # Asking by size first spares hashing real data.
    return (
        state.recall_note(_of_size(path)) is not None
        and state.recall_note(f"made up {hash_file(path)}") is not None
    )


def _of_size(path: Path) -> str:
    return f"made up, of {path.stat().st_size} bytes"
