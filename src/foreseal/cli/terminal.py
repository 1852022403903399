"""Writing to the terminal, where users' text must stay text."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from foreseal.errors import ForesealError
from foreseal.progress import Advance

if TYPE_CHECKING:
    from rich.console import Console

# Escape codes, and the marks that reverse the direction of what follows.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029\ud800-\udfff]")
_ROWS_AT_ONCE = 10_000
_STYLES = {
    **dict.fromkeys(("confirmatory", "passed", "eligible_for_human_review"), "green"),
    **dict.fromkeys(("exploratory", "not checked", "inconclusive", "blocked", "weaker"), "yellow"),
    **dict.fromkeys(("failed", "negative"), "red"),
}


def plain(value: object) -> str:
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


def say(*lines: object) -> None:
    sys.stdout.write("".join(f"{plain(line)}\n" for line in lines))


def warn(*lines: object) -> None:
    sys.stderr.write("".join(f"{plain(line)}\n" for line in lines))


def bullets(items: Iterable[object]) -> None:
    say(*(f"  - {item}" for item in items))


def print_json(value: Any) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.writelines(_json_pieces(value))
    sys.stdout.buffer.write(b"\n")


def _json_pieces(value: Any) -> Iterator[bytes]:
    """Encode a value, but a table that is read as it is used a few rows at a time."""
    from msgspec.json import encode

    from foreseal.study.score_table import ScoreTable

    if isinstance(value, ScoreTable):
        value.resample()
        yield b"["
        for start in range(0, len(value), _ROWS_AT_ONCE):
            yield (b"," if start else b"") + encode(value[start : start + _ROWS_AT_ONCE])[1:-1]
        yield b"]"
    elif isinstance(value, dict) and any(isinstance(v, dict | ScoreTable) for v in value.values()):
        for place, (key, item) in enumerate(value.items()):
            yield (b"," if place else b"{") + encode(str(key)) + b":"
            yield from _json_pieces(item)
        yield b"}"
    else:
        yield encode(value, enc_hook=_encodable)


def _encodable(value: object) -> object:
    return dict(value.items()) if isinstance(value, Mapping) else str(value)


def complain(error: ForesealError, *, as_json: bool) -> None:
    first, *rest = error.lines()
    warn(f"foreseal: {first}", *rest)
    if as_json:
        print_error_json(error)


def print_error_json(error: ForesealError) -> None:
    print_json(error_fields(error))


def error_fields(error: ForesealError) -> dict[str, Any]:
    fields = {"message": plain(error.message), "problems": [*map(plain, error.problems)]}
    return {"error": error.kind, **fields, "hint": plain(error.hint)}


def cell(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(cell, value))}]"
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else plain(value)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table: fitted and coloured on a terminal, and elsewhere never wrapped."""
    lines = [[cell(value) for value in row] for row in (headers, *rows)]
    used = [index for index in range(len(headers)) if any(line[index] for line in lines[1:])]
    lines = [[line[index] for index in used] for line in lines]
    if not used:
        return
    if sys.stdout.isatty() and len(lines) < 500:
        _draw(lines)
        return
    sys.stdout.write("\n".join(aligned(lines)) + "\n")


def aligned(lines: Sequence[Sequence[str]]) -> Iterator[str]:
    """Join each line's cells, padded into columns."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _draw(lines: list[list[str]]) -> None:
    from rich.table import Column, Table
    from rich.text import Text

    drawn = Table(
        *(Column(Text(name), overflow="fold") for name in lines[0]), box=None, pad_edge=False
    )
    for line in lines[1:]:
        drawn.add_row(*(Text(text, style=_STYLES.get(text, "")) for text in line))
    _console(stderr=False).print(drawn)


def _console(*, stderr: bool) -> "Console":
    import os

    from rich.console import Console

    return Console(stderr=stderr, color_system=None if os.environ.get("NO_COLOR") else "auto")


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[Advance]:
    """Draw a bar, but only once the work has taken long enough to wonder about."""
    from time import monotonic

    from rich.progress import Progress

    bar = Progress(console=_console(stderr=True), transient=True)
    task, start = bar.add_task(description, total=total), monotonic()

    def advance(amount: int) -> None:
        bar.advance(task, amount)
        if monotonic() - start > 0.5:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
