"""The column names of a command's sealed table, which its statement makes public."""

import re
from pathlib import Path

from foreseal.tables.delimited import head_lines, split
from foreseal.tables.sources import blocks, format_of, is_named_as_table, opened
from foreseal.tables.undeclared import frames_of

_NUMBER_OR_TIME = re.compile(r"\s*[-+.]?[0-9]")
_MISSING = {"", "na", "n/a", "nan", "none", "null"}


def columns_of(path: Path, name: str) -> list[str]:
    """Empty unless they are surely names, since publishing a first row would be a leak."""
    if not is_named_as_table(name):
        return []
    with opened(path, name) as stream:
        form = format_of(stream, name)
        if form == "parquet":
            return next((frame.columns for frame in frames_of(stream, name)), [])
        if form in ("json", "workbook"):
            return []
        head = head_lines(next(blocks(stream, "utf-8"), b""))
    lines = [line.decode("utf-8-sig", "replace") for line in head if line.strip()]
    if len(lines) < 2:
        return []
    separator = max(",;\t|", key=lines[0].count)
    header, *rows = (split(line, separator) for line in lines)
    named = {at for at, cell in enumerate(header) if cell.strip().lower() not in _MISSING}
    names_numbers = named.intersection(*map(_numeric_places, rows))
    return header if names_numbers and not _numeric_places(header) else []


def _numeric_places(cells: list[str]) -> set[int]:
    return {at for at, cell in enumerate(cells) if _NUMBER_OR_TIME.match(cell)}
