"""Opening a file, telling its format, and cutting text into blocks of whole records."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Literal, TypeVar, cast

from foreseal.errors import Failed, InvalidInput
from foreseal.tables.declared import Declared
from foreseal.tables.folders import is_side_file
from foreseal.tables.kinds import last_suffix

Format = Literal["text", "json", "parquet", "arrow", "workbook"]
Source = TypeVar("Source")

BLOCK_BYTES = 16 << 20
PARQUET_FILE, ARROW_FILE, FEATHER_1 = b"PAR1", b"ARROW1\0\0", b"FEA1"
_ARROW_STREAM = b"\xff\xff\xff\xff"
_ARROWS = {".arrow", ".arrows", ".feather", ".ipc"}
_LINES_IN_A_CELL = 1000
_TABLES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".psv", ".jsonl", ".ndjson", ".parquet", ".pq"}
_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
_BESIDE_TABLES = {".md", ".rst", ".yml", ".yaml", ".toml", ".json", ".html", ".pdf", ".png", ".ini"}
_BESIDE_TABLES |= {".jpg", ".svg", ".py", ".r", ".rmd", ".ipynb", ".sh", ".log", ".db", ".docx"}
_BESIDE_TABLES |= {".md5", ".sha1", ".sha256", ".sha512", ".lock"}
_NOTE = re.compile(
    "readme|licen[cs]e|notice|changelog|citation|metadata|(md5|sha1|sha256|sha512|check)sums"
)


def suffix_of(name: str) -> str:
    return last_suffix(name.lower().removesuffix(".gz"))


def is_named_as_table(name: str) -> bool:
    return suffix_of(name) in _TABLES | _ARROWS | _WORKBOOKS | {"", ".json"}


def has_workbook_suffix(name: str) -> bool:
    """Tell a renamed workbook from the many other formats that are zip files inside."""
    return not _WORKBOOKS.isdisjoint(PurePosixPath(name.lower()).suffixes)


def table_files(sources: Mapping[str, Source]) -> dict[str, Source]:
    """Leave out what people keep in a folder beside its tables.

    Anything unknown stays, so that data in a format we cannot read is refused and not skipped.
    """
    tables = {name: source for name, source in sources.items() if not is_beside(name, source)}
    if sources and not tables:
        raise InvalidInput(
            "None of the files is a table.",
            sources,
            hint="give CSV, TSV, Parquet, Arrow, JSON Lines or xlsx files",
        )
    return tables


def is_beside(name: str, source: object) -> bool:
    """Tell whether a file is one that people keep in a folder beside its tables."""
    file, suffix = name.rpartition("/")[2], suffix_of(name)
    if not isinstance(source, Path):
        return False
    if suffix == ".json":
        with opened(source, name) as stream:
            return not holds_records(stream)
    is_note = bool(_NOTE.match(file.lower())) and suffix in ("", ".txt", ".cff")
    return is_note or is_side_file(file) or suffix in _BESIDE_TABLES


def holds_records(stream: IO[bytes]) -> bool:
    """Tell whether a `.json` file is a table: an array, or an object on each line."""
    head = stream.read(1 << 16).removeprefix(codecs.BOM_UTF8).strip()
    return head.startswith(b"[") or b"\n{" in head


@contextmanager
def opened(path: Path, name: str) -> Iterator[IO[bytes]]:
    """Open a file's bytes, unzipped if it is gzipped."""
    try:
        with path.open("rb") as file:
            is_zipped = file.peek(2)[:2] == b"\x1f\x8b"
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if is_zipped else file
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InvalidInput(f"{name} is a damaged gzip file.", hint="copy it again") from None
    except OSError as error:
        raise Failed(f"{name} cannot be read: {error.strerror}.") from None


def format_of(stream: IO[bytes], name: str) -> Format:
    """Tell a file's format, by content where that is plain, since files are often misnamed."""
    start = stream.read(64)
    stream.seek(0)
    suffix = suffix_of(name)
    if start.startswith((ARROW_FILE, _ARROW_STREAM)):
        return "arrow"
    if start.startswith(PARQUET_FILE) or suffix in (".parquet", ".pq"):
        return "parquet"
    if suffix in _ARROWS:
        return "arrow"
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "workbook"
    is_object = re.match(rb'\s*\{\s*"', start.removeprefix(codecs.BOM_UTF8))
    return "json" if is_object or suffix in (".jsonl", ".ndjson", ".json") else "text"


def blocks(stream: IO[bytes], encoding: str, *, quoted: bool = True) -> Iterator[bytes]:
    """Yield text as UTF-8 without a byte-order mark, cut only at line ends outside quotes.

    Any other encoding is decoded strictly. UTF-8 is passed on as it is, for its parser to check.
    """
    is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    if not is_utf8:
        stream = io.BufferedReader(_Transcoded(stream, encoding))
    if stream.peek(3)[:3] == codecs.BOM_UTF8:  # type: ignore[attr-defined]
        stream.read(3)
    while block := stream.read(BLOCK_BYTES):
        if len(block) == BLOCK_BYTES:
            parts = [block, stream.readline(BLOCK_BYTES)]
            quotes = sum(part.count(b'"') for part in parts if b'"' in part) if quoted else 0
            while quotes % 2 and parts[-1] and len(parts) < _LINES_IN_A_CELL:
                parts.append(stream.readline(BLOCK_BYTES))
                quotes += parts[-1].count(b'"')
            block = b"".join(parts)
        yield block


class _Transcoded(io.RawIOBase):
    def __init__(self, stream: IO[bytes], encoding: str) -> None:
        self._text = io.TextIOWrapper(stream, encoding)
        self._pending = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        pending = self._pending or self._text.read(len(buffer)).encode()
        taken, self._pending = pending[: len(buffer)], pending[len(buffer) :]
        buffer[: len(taken)] = taken
        return len(taken)


def wrong_encoding(name: str, declared: Declared) -> InvalidInput:
    return InvalidInput(
        f"{name} is not text in the encoding {declared.encoding}.",
        hint="save it as UTF-8, or "
        + declared.advice('encoding = "cp1252" (Windows) or encoding = "utf-16" ("Unicode text")'),
    )
