"""CSV and its relatives: finding a file's dialect, and parsing its rows.

The separator is the one under which a line names the wanted columns. Where no columns are wanted,
it is the one that nearly every line has. polars parses regular blocks, and `csv` all others.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import polars as pl

from foreseal.errors import InvalidInput
from foreseal.tables.batch import FILE, ROW, Batch, located
from foreseal.tables.cells import ALWAYS_MISSING
from foreseal.tables.declared import Declared
from foreseal.tables.headers import LINES_SEARCHED, Header, Wanted, are_row_numbers
from foreseal.tables.numbers import Dots
from foreseal.tables.sources import wrong_encoding

SEPARATORS = (",", ";", "\t", "|", " ")
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_EMPTY_LINE = re.compile(rb"\n(?=\r?\n)")
_LONGEST_HEADER = 1 << 20
_COUNTED_BYTES = 1 << 19
_NUMBER_OR_TIME = re.compile(r"\s*[-+.]?[0-9]")


@dataclass(frozen=True)
class Dialect:
    header: Header
    separator: str
    preamble: bytes
    """Everything before the first row. Files that start alike are read alike."""

    @property
    def first_row(self) -> int:
        return len(self.preamble.splitlines()) + 1


@dataclass(frozen=True)
class Block:
    name: str
    dialect: Dialect
    first_row: int
    body: bytes
    lines: int

    @classmethod
    def of(cls, name: str, dialect: Dialect, first_row: int, body: bytes) -> "Block":
        if not body.endswith(b"\n"):
            body += b"\n"
        return cls(name, dialect, first_row, body, _line_ends(body))


def _line_ends(text: bytes) -> int:
    """Count them four times as fast as `bytes.count`, in pieces that stay in the cache."""
    codes = np.frombuffer(text, np.uint8)
    pieces = (codes[at : at + _COUNTED_BYTES] for at in range(0, len(text), _COUNTED_BYTES))
    return sum(int(np.count_nonzero(piece == ord("\n"))) for piece in pieces)


def _head_lines(block: bytes) -> list[bytes]:
    return [line[0] for line in islice(_LINE.finditer(block, 0, _LONGEST_HEADER), LINES_SEARCHED)]


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line.strip("\r\n ")], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def find_dialect(block: bytes, wanted: Wanted) -> Dialect:
    """Return the dialect of the first line that names the wanted columns, below any title."""
    lines, declared = _head_lines(block), wanted.declared
    if not block.strip():
        raise InvalidInput(f"{wanted.name} is empty.")
    if b"\0" in lines[0]:
        raise wrong_encoding(wanted.name, declared)
    tried = []
    for number, line in enumerate(lines):
        text = line.decode()
        for separator in SEPARATORS:
            names, start = _split(text, separator), number + 1
            if declared.header and len(names) == len(declared.header) and text[0] != "#":
                is_own_header = not any(character.isdigit() for character in text)
                names, start = list(declared.header), number + is_own_header
            elif _has_row_names(text, len(names), separator, lines[start:]):
                names = ["", *names]
            # A title in plain words may well mention the columns.
            if separator == " " and not _is_aligned(len(names), lines[start:]):
                continue
            if (header := wanted.fit(names)) and not _is_comment_above(text, lines[start:], wanted):
                return Dialect(header, separator, b"".join(lines[:start]))
            if len(names) > 1:
                tried.append(names)
    raise wanted.not_found(tried or [[lines[0].decode().strip()]])


def _has_row_names(header: str, width: int, separator: str, below: Sequence[bytes]) -> bool:
    """Tell whether each row starts with a name that has no header, as R's `write.table` writes."""
    lines, rows = [], []
    for line in filter(bytes.strip, below):
        lines.append(line)
        rows.append(_split(line.decode(errors="replace"), separator))
        if len(rows[-1]) != width + 1:
            return False
    if not any(row[-1].strip() for row in rows):
        return False
    names = [row[0] for row in rows]
    if header.startswith('"') and all(line.startswith(b'"') for line in lines):
        return len(set(names)) == len(names)
    # After a column of ids, an extra field could come from a comma or a space inside a cell.
    return separator not in ", " and are_row_numbers(names)


def _is_aligned(width: int, below: Sequence[bytes]) -> bool:
    rows = [line for line in below if line.strip()][:2]
    return all(len(_split(row.decode(errors="replace"), " ")) == width for row in rows)


def _is_comment_above(text: str, below: Sequence[bytes], wanted: Wanted) -> bool:
    """Tell whether a line is a comment that only describes the real header below it.

    A comment may also be the header itself, as NumPy writes it.
    """
    return text.startswith("#") and any(
        wanted.fit(_split(line.decode(), separator)) for line in below for separator in SEPARATORS
    )


def _sample_lines(block: bytes) -> list[str]:
    return [line.decode(errors="replace") for line in _head_lines(block) if line.strip()]


def _usual_separator(lines: list[str], *, may_be_spaced: bool) -> tuple[str, int]:
    """Return the first separator that nearly every line has, and the most fields that it gives."""
    below_any_title = lines[len(lines) // 2 :]
    # Commas come late, as they may be decimal marks.
    for separator in "\t;|, " if may_be_spaced else "\t;|,":
        widths = Counter(len(_split(line, separator)) for line in below_any_title)
        if widths[0] + widths[1] <= len(below_any_title) // 10:
            return separator, max(widths)
    return "\t", 1


def certain_header(block: bytes) -> list[str]:
    """Return the first line's fields if they are surely names, and else nothing.

    They are if none is a number or a time, and one stands above a column that holds only those.
    """
    lines = _sample_lines(block)
    if len(lines) < 2 or "\ufffd" in lines[0]:
        return []
    # A mistaken separator must not pass off a row of data as names.
    if any(_numeric_places(_split(lines[0], separator)) for separator in ",;\t|"):
        return []
    separator, _ = _usual_separator(lines, may_be_spaced=False)
    header, *rows = (_split(line, separator) for line in lines)
    named = {at for at, cell in enumerate(header) if cell.strip().lower() not in ALWAYS_MISSING}
    return header if named.intersection(*map(_numeric_places, rows)) else []


def _numeric_places(cells: list[str]) -> set[int]:
    return {at for at, cell in enumerate(cells) if _NUMBER_OR_TIME.match(cell)}


def read_grids(texts: Iterator[bytes], *, may_be_spaced: bool) -> Iterator[pl.DataFrame]:
    """Yield every line as cells of text, titles and header included, and refuse nothing.

    A byte that is not UTF-8 becomes U+FFFD. Logged fingerprints depend on that.
    """
    first = next(texts, b"")
    lines = [line for line in _sample_lines(first) if not line.startswith("#")]
    if not lines or b"\0" in first[:4096]:
        return
    separator, width = _usual_separator(lines, may_be_spaced=may_be_spaced)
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


def read_blocks(blocks: Sequence[Block], declared: Declared) -> Iterator[Batch]:
    """Parse blocks of one dialect into batches, in one call if they are all regular."""
    dialect = blocks[0].dialect
    dots = Dots.DOUBTFUL if dialect.separator == ";" else Dots.LIKELY
    cells = _parse_regular(blocks, floats=dots is Dots.LIKELY and declared.decimal != ",")
    if cells is None and len(blocks) > 1:
        middle = len(blocks) // 2
        yield from read_blocks(blocks[:middle], declared)
        yield from read_blocks(blocks[middle:], declared)
    else:
        cells = _parse_irregular(blocks[0], declared) if cells is None else cells
        yield Batch.of(cells, dialect.header, declared, dots)


def _parse_regular(blocks: Sequence[Block], *, floats: bool) -> pl.DataFrame | None:
    """Parse with polars, or return None unless each line is one record of the header's width."""
    dialect, body = blocks[0].dialect, b"".join(block.body for block in blocks)
    header, separator = dialect.header, dialect.separator
    has_comments = b"#" in body and (body.startswith(b"#") or b"\n#" in body)
    if separator == " " or has_comments or f'{separator} "'.encode() in body[:4096]:
        return None
    schema = _schema(dialect, body, floats)
    try:
        # Every column is read, since polars lets a long row pass when only some are selected.
        cells = pl.read_csv(body, has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return _parse_regular(blocks, floats=False) if pl.Float64 in schema.values() else None
    lines = np.array([block.lines for block in blocks])
    if len(cells) != lines.sum():
        return None
    if cells[:, -1].null_count() and _has_short_rows(cells, body, separator):
        return None
    starts = np.array([block.first_row for block in blocks]) - (lines.cumsum() - lines)
    rows = np.arange(len(cells), dtype=np.int32) + np.repeat(starts.astype(np.int32), lines)
    names = pl.Series(FILE, [block.name for block in blocks], pl.Categorical)
    files = names.gather(np.repeat(np.arange(len(blocks), dtype=np.uint32), lines))
    columns = [cells[:, place].alias(name) for name, place in header.positions.items()]
    return pl.DataFrame([*columns, files, pl.Series(ROW, rows.view(np.uint32))])


def _has_short_rows(cells: pl.DataFrame, body: bytes, separator: str) -> bool:
    """Tell whether a row lacks fields, which polars pads with nulls, by counting separators.

    An empty line has none.
    """
    lacking = len(cells) * (cells.width - 1) - body.count(separator.encode())
    if b'"' in body:
        text = cells.select(pl.col(pl.String, pl.Categorical).cast(pl.String))
        lacking += sum(int(cell.str.count_matches(separator, literal=True).sum()) for cell in text)
    return lacking > 0 and lacking != len(_EMPTY_LINE.findall(b"\n" + body)) * (cells.width - 1)


def _schema(dialect: Dialect, body: bytes, floats: bool) -> dict[str, type[pl.DataType]]:
    """Return the columns' types: categories where cells repeat, so that each is converted once."""
    header = dialect.header
    sample = [line.split(dialect.separator.encode()) for line in _head_lines(body)]
    types: list[type[pl.DataType]] = [pl.String] * len(header.names)
    for column in header.layout:
        if (place := header.positions.get(column.name)) is None or column.in_runs:
            continue
        if column.kind == "number":
            is_shared = list(header.positions.values()).count(place) > 1
            types[place] = pl.Float64 if floats and not is_shared else pl.String
        elif column.kind != "time" or 4 * len(
            {tuple(row[place : place + 1]) for row in sample}
        ) < len(sample):
            types[place] = pl.Categorical
    return {str(place): dtype for place, dtype in enumerate(types)}


def _parse_irregular(block: Block, declared: Declared) -> pl.DataFrame:
    header = block.dialect.header
    try:
        numbers, records = _records(block)
    except UnicodeError:
        raise wrong_encoding(block.name, declared) from None
    _require_even(block.name, header, numbers, records)
    cells = {
        name: pl.Series([record[place] for record in records], dtype=pl.String)
        for name, place in header.positions.items()
    }
    return located(pl.DataFrame(cells), block.name, pl.Series(numbers, dtype=pl.UInt32))


def _records(block: Block) -> tuple[list[int], list[list[str]]]:
    """Return the records and the lines that they start on, without empty rows and comments."""
    text, separator = block.body.decode(), block.dialect.separator
    if separator == " ":
        text = re.sub(r"(?m) +(?=\r?$)", "", text)
    text = re.sub(rf'"[ ]+(?=[{separator}\r\n])', '"', text) if separator != " " else text
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    width, numbers, records = len(block.dialect.header.names), [], []
    number = block.first_row
    try:
        for record in reader:
            if "".join(record).strip(" \t\x1a"):
                first = record[0]
                if not first.startswith("# " if len(record) == width else "#"):
                    numbers.append(number)
                    records.append(record)
            number = block.first_row + reader.line_num
    except csv.Error:
        raise InvalidInput(
            f"{block.name}, row {number}: a quoted cell does not end where it should.",
            hint='close the quote, and write a quote inside a cell as ""',
        ) from None
    return numbers, records


def _require_even(name: str, header: Header, numbers: list[int], records: list[list[str]]) -> None:
    """Refuse rows of another width, since nothing says which field they lost or gained."""
    width = len(header.names)
    named = max(place for place, heading in enumerate(header.names) if heading.strip()) + 1
    usual = Counter(map(len, records)).most_common(1)[0][0] if records else width

    def is_even(record: list[str]) -> bool:
        # Some programs end every row, or only the header, with a separator.
        is_usual = len(record) == usual >= named and not "".join(record[named:]).strip()
        return len(record) == width or is_usual

    problems = [
        f"{name}, row {number}: {len(record)} fields, where the header has {width}"
        for number, record in zip(numbers, records, strict=True)
        if not is_even(record)
    ]
    if problems:
        raise InvalidInput(
            f"{name} has rows that do not match its header.",
            problems,
            hint="give each row a field for every column, quote cells that hold the separator,"
            " and remove notes between the rows; in R, write with row.names = FALSE",
        )
