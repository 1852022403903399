"""Tables whose cells have types: Parquet, Arrow, JSON Lines, and frames in memory."""

import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import IO, Any

import polars as pl

from foreseal import limits
from foreseal.errors import PROBLEMS_SHOWN, InvalidInput
from foreseal.strict_json import DuplicateKey, unique_keys
from foreseal.tables.cells import lies_within
from foreseal.tables.dtypes import as_text, without_extension
from foreseal.tables.headers import INDEX
from foreseal.tables.sources import ARROW_FILE, FEATHER_1, PARQUET_FILE, blocks

BATCH_ROWS = 500_000
_BATCH_CELLS = 10_000_000
_BATCH_BYTES = 256 << 20
_HEAVY_CELL_BYTES, _HEAVY_BATCH_BYTES = 64, 64 << 20
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_ARROW_ENDS = (b"ARROW1", b"\xff\xff\xff\xff\0\0\0\0")
"""How a file ends, and how a stream does."""
_LONGEST_SCHEMA = 4 << 20
_ANY_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_FARTHEST_DAY = 200_000 * 365
"""polars panics if it has to write a date that is much further from 1970."""
_UNITS_IN_A_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def rows_in_a_batch(width: int) -> int:
    """Return how many rows of so many columns are converted at a time."""
    return min(BATCH_ROWS, _BATCH_CELLS // max(width, 1) + 1)


def _seekable(stream: IO[bytes]) -> IO[bytes]:
    """Return a plain file as it is, and the content of a gzipped one."""
    return stream if isinstance(stream, io.BufferedReader) else io.BytesIO(stream.read())


def _rewind(source: IO[bytes]) -> int:
    """Return a file's size. Seeking its end drops Python's buffer, which polars would not see."""
    size = source.seek(0, io.SEEK_END)
    source.seek(0)
    return size


def _unreadable(name: str, kind: str, is_whole: bool, otherwise: str = "") -> InvalidInput:
    """Explain a failure without the library's own message, which may quote a value."""
    if not is_whole:
        return InvalidInput(f"{name} is not a whole {kind} file.", hint="copy or save it again")
    return InvalidInput(
        f"{name} is a damaged {kind} file, or has a repeated header or a type of column that"
        " cannot be read.",
        hint=f"save it again with only plain numbers, text, truth values and times{otherwise}",
    )


def parquet_frames(
    stream: IO[bytes], name: str, *, bounded: bool = False, format_1: bool = False
) -> Iterator[pl.DataFrame]:
    """Yield a batch of rows at a time. If `bounded`, a batch is limited in bytes, not cells."""
    source = _seekable(stream)
    try:
        size = _rewind(source)
        scan, step = pl.scan_parquet(source), BATCH_ROWS
        with _any_zone():
            width = len(scan.collect_schema())
            rows = scan.select(pl.len()).collect().item()
        if not bounded:
            step = rows_in_a_batch(width)
        elif size > _BATCH_BYTES // 64:
            step = min(step, _BATCH_BYTES // max(8 * width, size // max(1, rows)) + 1)
            # polars holds a whole row group beside each slice, and one of images may be vast.
            # Format 1's fingerprints can depend on where a table was cut.
            if size > _HEAVY_CELL_BYTES * rows * width and not format_1:
                step = min(step, _HEAVY_BATCH_BYTES * rows // size + 1)
        for start in range(0, rows or 1, step):
            yield _collected(scan.slice(start, step))
    except (*_POLARS_ERRORS, OSError):
        raise _unreadable(name, "Parquet", _ends_with(source, PARQUET_FILE)) from None


def _ends_with(source: IO[bytes], *endings: bytes) -> bool:
    source.seek(max(_rewind(source) - max(map(len, endings)), 0))
    return source.read().endswith(endings)


def indexed_parquet_frames(stream: IO[bytes], name: str) -> Iterator[pl.DataFrame]:
    """Yield what `parquet_frames` does, with any index that pandas saved only as a range."""
    source = _seekable(stream)
    described, first = None, 0
    for frame in parquet_frames(source, name):
        if described is None:
            source.seek(0)
            described = pl.read_parquet_metadata(source).get("pandas", "")
        yield _with_range_index(frame, described, first)
        first += len(frame)


def _with_range_index(frame: pl.DataFrame, described: str | bytes, first: int) -> pl.DataFrame:
    """Add the named range that pandas' metadata describes, given the frame's first row."""
    with suppress(ValueError, LookupError, TypeError, OverflowError):
        match json.loads(described)["index_columns"]:
            case [{"name": str(header), "start": int(start), "stop": int(stop), "step": int(step)}]:
                labels = range(start, stop, step)[first : first + len(frame)]
                if header not in frame.columns and len(labels) == len(frame):
                    return frame.with_columns(pl.Series(header, labels))
    return frame


def arrow_frames(stream: IO[bytes], name: str, *, bounded: bool = False) -> Iterator[pl.DataFrame]:
    """Yield the rows of an Arrow file or stream, which is read whole unless `bounded` forbids."""
    if bounded:
        limits.require_within(f"The size of {name}", _rewind(stream), limits.READ_BYTES)
    source = _seekable(stream)
    start = source.read(len(ARROW_FILE))
    if start.startswith(FEATHER_1):
        raise InvalidInput(
            f"{name} is in the first Feather format, which is not Arrow.",
            hint="save it again with arrow::write_feather in R, or with to_feather in pandas",
        )
    try:
        with _any_zone():
            whole = _collected(_read_arrow(source, is_file=start == ARROW_FILE).lazy())
    except (*_POLARS_ERRORS, OSError, ValueError, TypeError, ImportError):
        otherwise = "; if it has categories with empty cells, install pyarrow"
        raise _unreadable(name, "Arrow", _ends_with(source, *_ARROW_ENDS), otherwise) from None
    # Tables are compared without a range index, in Parquet too.
    if not bounded:
        whole = _with_range_index(whole, _pandas_metadata(source), 0)
    for first in range(0, len(whole) or 1, BATCH_ROWS):
        yield whole.slice(first, BATCH_ROWS)


def _pandas_metadata(source: IO[bytes]) -> bytes:
    """Find what pandas noted in an Arrow schema, which comes first and which polars drops."""
    _rewind(source)
    head = source.read(_LONGEST_SCHEMA)
    # Arrow ends each text of its schema with a zero byte.
    found = re.search(rb'\{"index_columns": [^\0]*', head)
    return found[0] if found else b""


def _read_arrow(source: IO[bytes], *, is_file: bool) -> pl.DataFrame:
    try:
        _rewind(source)
        return pl.read_ipc(source) if is_file else pl.read_ipc_stream(source)
    except pl.exceptions.ComputeError:
        # polars rejects the code -1, which pandas leaves under a missing category.
        ipc = import_module("pyarrow.ipc")
        _rewind(source)
        table = (ipc.open_file if is_file else ipc.open_stream)(source).read_all()
        table.validate(full=True)
        return pl.DataFrame(table)


@contextmanager
def _any_zone() -> Iterator[None]:
    """Let polars load times in a zone that it does not know, such as +05:30, and not panic."""
    before = os.environ.get(_ANY_ZONE)
    os.environ[_ANY_ZONE] = "1"
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(_ANY_ZONE, None)
        else:
            os.environ[_ANY_ZONE] = before


def _collected(scan: pl.LazyFrame) -> pl.DataFrame:
    """Collect a scan. Times are stored in UTC, so a zone that polars lacks can be left out."""
    with _any_zone():
        frame = scan.collect()
    for place, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pl.Datetime) and dtype.time_zone and not _is_zone(dtype.time_zone):
            instants = frame.to_series(place).to_physical()
            frame.replace_column(place, instants.cast(pl.Datetime(dtype.time_unit, "UTC")))
        elif isinstance(dtype, pl.BaseExtension):
            cells = frame.to_series(place)
            frame.replace_column(place, without_extension(cells).alias(cells.name))
    return frame


def _is_zone(name: str) -> bool:
    try:
        pl.Series(dtype=pl.Datetime).dt.replace_time_zone(name)
    except _POLARS_ERRORS:
        return False
    return True


def refuse_absurd_dates(cells: pl.Series, name: str, heading: str, rows: pl.Series) -> None:
    """Refuse dates or times that lie so far off that converting them would overflow."""
    units = _UNITS_IN_A_DAY[cells.dtype.time_unit] if isinstance(cells.dtype, pl.Datetime) else 1
    farthest = float(_FARTHEST_DAY * units)
    if cells.dtype not in (pl.Date, pl.Datetime) or lies_within(cells, -farthest, farthest):
        return
    if (is_absurd := ~cells.to_physical().is_between(-farthest, farthest)).any():
        raise InvalidInput(
            f"{name} cannot be read as it is.",
            (
                f"{name}, row {row}: {heading!r} is a date that is not in the years 1000 to 9499"
                for row in rows.filter(is_absurd).head(PROBLEMS_SHOWN)
            ),
            hint="correct or remove those rows; seconds may have been stored as days",
        )


def json_frames(
    stream: IO[bytes], name: str, encoding: str
) -> Iterator[tuple[pl.DataFrame, pl.Series | int]]:
    """Yield frames, each with its rows' line numbers or the first one's."""
    first, texts = 1, blocks(stream, encoding, quoted=False)
    for block in texts:
        if first == 1 and block.lstrip().startswith(b"["):
            yield _from_records(_load(b"".join([block, *texts]), name, 1), name), 1
            return
        yield _from_lines(block, name, first)
        first += block.count(b"\n")


def document_frame(stream: IO[bytes], name: str, encoding: str) -> pl.DataFrame:
    """Return the table that one JSON object spells, or no rows if it is some other document."""
    text = stream.read(limits.DOCUMENT_BYTES + 1)
    if len(text) > limits.DOCUMENT_BYTES:
        return pl.DataFrame()
    document = _load(text.decode(encoding).removeprefix("\ufeff").encode(), name, 1)
    columns = _columns_of(document) if isinstance(document, dict) else {}
    lengths = {len(cells) for cells in columns.values()}
    # A few short lists are more likely settings, or the fields of one item.
    if len(lengths) != 1 or lengths.pop() < limits.FEWEST_OUTCOMES:
        return pl.DataFrame()
    return pl.DataFrame({key: as_text(cells) for key, cells in columns.items()})


def _columns_of(document: dict[str, Any]) -> dict[str, list[Any]]:
    """Return the columns of an object of lists, or of any object that pandas saves a frame as."""
    parts = list(document.values())
    match document:
        case {"columns": list(names), "data": list(rows)} if _all_are(list, rows):
            if any(len(row) != len(names) for row in rows):
                return {}
            columns = {str(key): [row[place] for row in rows] for place, key in enumerate(names)}
            labels = document.get("index")
            return _with_labels(labels, columns) if isinstance(labels, list) else columns
        case {"schema": dict(), "data": list(records)} if _all_are(dict, records):
            columns = _by_key(records)
            return _with_labels(columns.pop("index", []), columns)
        case _ if len(parts) == 1 and isinstance(parts[0], list) and _all_are(dict, parts[0]):
            return _by_key(parts[0])
        case _ if _all_are(list, parts):
            return document
        case _ if _all_are(dict, parts) and all(each.keys() == parts[0].keys() for each in parts):
            # Either level may name the columns, and a table is taller than it is wide.
            if len(parts) > len(parts[0]):
                return _with_labels(list(document), _by_key(parts))
            columns = {key: [cells[row] for row in parts[0]] for key, cells in document.items()}
            return _with_labels(list(parts[0]), columns)
    return {}


def _all_are(kind: type, values: list[Any]) -> bool:
    return bool(values) and all(isinstance(value, kind) for value in values)


def _by_key(records: list[dict[str, Any]]) -> dict[str, list[Any]]:
    keys = dict.fromkeys(key for record in records for key in record)
    return {key: [record.get(key) for record in records] for key in keys}


def _with_labels(labels: list[Any], columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Add pandas' row labels, unless they only count the rows. Long numbers are epoch times."""
    labels = list(map(str, labels))
    if labels == list(map(str, range(len(labels)))):
        return columns
    are_numbers = all(label.isdigit() and len(label) < 10 for label in labels)
    return {INDEX if are_numbers else "index": labels} | columns


def _from_lines(block: bytes, name: str, first: int) -> tuple[pl.DataFrame, pl.Series | int]:
    try:
        frame = pl.read_ndjson(block, infer_schema_length=None)
        # polars skips empty lines, and keeps the first of a repeated key.
        may_repeat = any(block.count(f'"{key}":'.encode()) > len(frame) for key in frame.columns)
        if len(frame) == block.rstrip().count(b"\n") + 1 and not may_repeat:
            return frame, first
    except _POLARS_ERRORS:
        pass  # Python writes NaN, which is not JSON; and its parser can name the line at fault.
    lines = {n: line for n, line in enumerate(block.splitlines(), first) if line.strip()}
    records = [_load(line, name, number) for number, line in lines.items()]
    return _from_records(records, name), pl.Series(list(lines), dtype=pl.UInt32)


def _load(text: bytes, name: str, first: int) -> Any:
    try:
        return json.loads(
            text.decode(),
            object_pairs_hook=unique_keys,
            parse_int=str,
            parse_float=str,
            parse_constant=str,
        )
    except json.JSONDecodeError as error:
        raise InvalidInput(
            f"{name}, row {first + error.lineno - 1}: not JSON ({error.msg}).",
            hint="write one whole object on each line",
        ) from None
    except DuplicateKey:
        message = f"{name}, row {first}: an object has a key twice."
        raise InvalidInput(message, hint="keep one") from None
    except RecursionError:
        raise InvalidInput(f"{name}, row {first}: nested too deeply for a table.") from None


def _from_records(records: list[Any], name: str) -> pl.DataFrame:
    if not all(isinstance(record, dict) for record in records):
        raise InvalidInput(f"{name} is not a table.", hint="write one JSON object for each row")
    return pl.DataFrame([as_text(cells).alias(key) for key, cells in _by_key(records).items()])


def _from_arrow(table: Any, name: str) -> pl.DataFrame:
    try:
        with _any_zone():
            frame = _collected(pl.DataFrame(table).lazy())
    except _POLARS_ERRORS:
        raise InvalidInput(
            f"{name} has a repeated header, or a column of a type that cannot be read.",
            hint="give only the columns that the study needs",
        ) from None
    described = (getattr(table.schema, "metadata", None) or {}).get(b"pandas", b"")
    return _with_range_index(frame, described, 0)


def frame_columns(frame: Any, name: str) -> tuple[list[str], list[Any]]:
    """Return a frame's headers and columns, each to be converted by `as_series` if wanted."""
    if isinstance(frame, pl.LazyFrame):
        frame = _collected(frame)
    elif hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "schema"):
        frame = frame if isinstance(frame, pl.DataFrame) else _from_arrow(frame, name)
    if isinstance(frame, pl.DataFrame):
        return frame.columns, frame.get_columns()
    if not (hasattr(frame, "iloc") and hasattr(frame, "columns")):
        raise InvalidInput(
            f"{name} is a {type(frame).__name__}, not a path or a pandas, polars or pyarrow table."
        )
    headers = [str(header) for header in frame.columns]
    columns = [frame.iloc[:, place] for place in range(len(headers))]
    for level, header in enumerate(frame.index.names):
        if header is not None and header not in headers:
            headers.append(str(header))
            columns.append(frame.index.get_level_values(level).to_series())
    return headers, columns
