"""Any table's rows, read without declarations or refusals, only so that they can be compared."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import IO

import polars as pl

from foreseal.tables.cell_hashes import NUMBER
from foreseal.tables.cells import ALWAYS_MISSING
from foreseal.tables.delimited import head_lines, split
from foreseal.tables.headers import LINES_SEARCHED
from foreseal.tables.sources import blocks, format_of, suffix_of
from foreseal.tables.spellings import TIME
from foreseal.tables.structured import json_frames, parquet_frames
from foreseal.tables.workbook import sheets

INDEX = ""
"""The name given to a first column without a header, as pandas and R write their row labels."""
_VALUE = re.compile(f"{NUMBER}|{TIME}|^(true|false|[-+]?inf)$", re.IGNORECASE)
_INDEX_NAMES = ("", "Unnamed: 0", "__index_level_0__")


def frames_of(stream: IO[bytes], name: str) -> Iterator[pl.DataFrame]:
    form = format_of(stream, name)
    encoding = "utf-16" if stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8"
    stream.seek(0)
    if form == "parquet":
        yield from map(_with_index_named, parquet_frames(stream, name))
    elif form == "json":
        yield from (frame for frame, _ in json_frames(stream, name, encoding))
    elif form == "workbook":
        for _, grid in sheets(stream, name):
            yield from _below_header(iter([grid]), may_be_prose=False)
    else:
        may_be_prose = suffix_of(name) not in (".csv", ".tsv")
        grids = _grids(blocks(stream, encoding), may_be_spaced=may_be_prose)
        yield from _below_header(grids, may_be_prose=may_be_prose)


def _with_index_named(frame: pl.DataFrame) -> pl.DataFrame:
    index = next((name for name in _INDEX_NAMES if name in frame.columns), None)
    return frame if index is None else frame.rename({index: INDEX})


def _grids(texts: Iterator[bytes], *, may_be_spaced: bool) -> Iterator[pl.DataFrame]:
    first = next(texts, b"")
    lines = [line.decode(errors="replace") for line in head_lines(first) if line.strip()]
    lines = [line for line in lines if not line.startswith("#")]
    if not lines or b"\0" in first[:4096]:
        return
    separator, width = _separator(lines[len(lines) // 2 :], may_be_spaced)
    header = separator.join(map(str, range(width))).encode() + b"\n"
    for text in chain([first], texts):
        if b"\n" not in text:
            text = text.replace(b"\r", b"\n")
        if separator == " ":
            text = re.sub(rb"(?m)^ ", b"", re.sub(rb"[ \t]{2,}|\t", b" ", text))
        for quote in ('"', None):
            try:
                yield pl.read_csv(
                    header + text,
                    separator=separator,
                    quote_char=quote,
                    comment_prefix="# ",
                    infer_schema=False,
                    encoding="utf8-lossy",
                    truncate_ragged_lines=True,
                )
                break
            except pl.exceptions.PolarsError:
                continue


def _separator(lines: list[str], may_be_spaced: bool) -> tuple[str, int]:
    """The first that nearly every line has. Commas come late, as they may be decimal marks."""
    for separator in "\t;|," + " " * may_be_spaced:
        widths = Counter(len(split(line, separator)) for line in lines)
        if widths[0] + widths[1] <= len(lines) // 10:
            return separator, max(widths)
    return "\t", 1


def _below_header(grids: Iterator[pl.DataFrame], *, may_be_prose: bool) -> Iterator[pl.DataFrame]:
    """The rows start at the first that has no words in a column of numbers or times."""
    first = next(grids, None)
    if first is None or first.is_empty():
        return
    rows = [[(cell or "").strip() for cell in row] for row in first.head(LINES_SEARCHED).rows()]
    lower = [list(map(_kind, row)) for row in rows[len(rows) // 2 :][-10:]]
    columns = enumerate(zip(*lower, strict=True))
    typed = [place for place, kinds in columns if kinds.count("value") > kinds.count("word")]
    if typed:
        kinds = ({_kind(row[place]) for place in typed} - {"empty"} for row in rows)
        start = next((number for number, found in enumerate(kinds) if found == {"value"}), 0)
    elif may_be_prose and first.width == 1:
        return
    else:
        filled = [sum(map(bool, row)) for row in rows]
        start = filled.index(max(filled)) + 1
    is_unnamed = start > 0 and rows[start - 1][0] in _INDEX_NAMES
    has_index = is_unnamed and all(row[0].isdigit() for row in rows[start:] if row[0])
    for grid in chain([first[start:]], grids):
        yield grid.rename({grid.columns[0]: INDEX}) if has_index else grid


def _kind(cell: str) -> str:
    if cell.lower() in ALWAYS_MISSING:
        return "empty"
    return "value" if _VALUE.match(cell) else "word"
