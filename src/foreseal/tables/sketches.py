"""What is remembered of data in order to recognise it, however it is saved or cut later."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from foreseal.tables.archives import Files, unpacked
from foreseal.tables.fingerprints import TEXT, Floats, Hashes, cell_numbers, hash_numbers, mix
from foreseal.tables.information import (
    CONCLUSIVE,
    NEARLY_ALL,
    Places,
    distinct_share,
    resolution,
    run_starts,
)
from foreseal.tables.keyed import Table, arrange
from foreseal.tables.samples import Sampler, row_sums, sample_files
from foreseal.tables.spool import runs_of

_DOCUMENT = re.compile(
    r"(readme|licen[cs]e|copying|notice|changelog|citation|code.?book|data.?dictionary"
    r"|datasheet|~\$).*|.*\.(rst|cff|names)|\.(git.*|ds_store)|thumbs\.db|source\.md"
    r"|(classes|class.?(names|list|map)|label.?(names|map)|id2label|label2id)(\.\w+)?"
)
_TELLING_BYTES = 32
"""A shorter file, such as one label, may be equal to another by chance."""
_KEPT_MARKS = 1 << 17
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Marks(msgspec.Struct, frozen=True, eq=False):
    """Hashes in order, each with where it came from. Of too many, the lowest are kept."""

    hashes: Hashes
    places: Places


class Sketch(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    """Tables by their content, and other files by their digests."""

    digest: str
    """Equal for the same content, however it was saved, named or ordered."""
    informative: bool
    """Whether it holds enough information that equal content cannot be chance."""
    of_values: bool
    span: tuple[float, float] | None
    """In a sketch of values with times, the first and the last, as seconds since 1970."""
    tables: list[Table]
    rows: Hashes
    """The distinct hashes of all rows, in order, up to `ceiling`."""
    ceiling: int
    first_rows: Hashes
    """The hash of one row of each file, so that a first look misses no table, however small."""
    shapes: Marks
    """Of stretches of a column's ups and downs, by the place among all tables' cells."""
    rarities: Marks
    """Of values that hardly repeat, by the number among all tables' columns; see `_rarities`."""
    files: Marks
    """Of files' digests, by the file's number."""
    others: Hashes
    """Of the digests of all files that are neither tables nor documents."""
    file_names: msgspec.Raw
    unusual: dict[str, str]
    """The paths, by name, of the tables whose rows format 1 hashed in another way."""
    encoding: str
    first_other: str | None = None
    """The name of one of the files in `others`."""

    def file_name(self, number: int) -> str | None:
        names = msgspec.msgpack.decode(self.file_names, type=list[bytes])
        return names[number].decode(errors="surrogateescape") if names else None


def sketch_files(files: Files, encoding: str = "utf-8") -> Sketch | None:
    """Sketch files, and those in archives among them. Return None if all are empty."""
    with unpacked(files) as members:
        return _sketch_unpacked(members, encoding)


def _sketch_unpacked(files: Files, encoding: str) -> Sketch | None:
    sizes = {name: size for name, (path, _) in files.items() if (size := path.stat().st_size)}
    data = [name for name in sizes if not _DOCUMENT.fullmatch(name.rpartition("/")[2].lower())]
    names = sorted(data or sizes, key=_natural_order)
    if not names:
        return None
    sampler, sample_of = sample_files({name: files[name][0] for name in names}, encoding)
    arranged = {each: arrange(each, names) for each in sampler.samples.values()}
    tables = list(arranged.values())

    digests = [files[name][1] for name in names]
    hashes = np.array([int(digest[:16], 16) for digest in digests], np.uint64)
    others = [number for number in range(len(names)) if number not in sample_of]
    telling = [
        number
        for number, name in enumerate(names)
        if sizes[name] >= _TELLING_BYTES
        and (number not in sample_of or arranged[sample_of[number]].measured)
    ]
    informative = not set(others).isdisjoint(telling) or _is_informative(tables)
    content = sorted(digests[number] for number in others)
    if not informative:
        # Bare labels have nothing but their order, or their files' names, to tell them apart.
        bare = (each for each in sampler.samples.values() if not arranged[each].keyed)
        content += sorted(str(each.order) for each in bare)
        if len(others) > 1:
            content += [digests[number] + PurePosixPath(names[number]).name for number in others]
    unusual = {
        names[number]: str(files[names[number]][0])
        for number, sample in sample_of.items()
        if sample.blobs or sample.mixed or sample.kept < sample.seen or encoding != "utf-8"
    }
    return msgspec.structs.replace(
        _sketch(sampler, tables, ["files", *content]),
        informative=informative,
        files=_marks([(hashes[telling], np.array(telling, np.int64))], len(telling)),
        others=np.unique(hashes[others]),
        file_names=_packed(names),
        unusual=unusual,
        encoding=encoding,
        first_other=names[others[0]] if others else None,
    )


class HashedValues(NamedTuple):
    """Values as `ValueSketcher` takes them. The columns are any series, the axis and the value."""

    columns: list[str]
    cells: Floats
    sums: Hashes


def hashed_values(values: pl.DataFrame) -> HashedValues:
    """Hash the columns `series`, `time` and `value`, or `item` and `value`."""
    axis = "time" if "time" in values.columns else "item"
    groups = ["series"] if "series" in values.columns else []
    values = values.select(*groups, axis, pl.col("value").cast(pl.Float64))
    values = values.filter(values["value"].is_not_nan())
    cells = np.empty((values.width, len(values)))
    if values.is_empty():
        return HashedValues(values.columns, cells, np.zeros(0, np.uint64))
    cells[-2], cells[-1] = cell_numbers(values[axis]), values["value"].to_numpy()
    sums = row_sums(cells[-2:])
    if groups:
        names, lengths = runs_of(values["series"])
        numbers = cell_numbers(names)
        cells[0] = numbers.repeat(lengths)
        sums += hash_numbers(numbers).repeat(lengths)
    return HashedValues(values.columns, cells, sums)


class ValueSketcher:
    """The sketch of some values, made a piece at a time. It is None if there is no value."""

    def __init__(self) -> None:
        self._sampler = Sampler()
        self._seconds: list[float] = []

    def add(self, values: HashedValues) -> None:
        if len(values.sums):
            self._sampler.add_hashed(*values, np.broadcast_to(np.int64(0), len(values.sums)))
            if "time" in values.columns:
                self._seconds += float(values.cells[-2].min()), float(values.cells[-2].max())

    def sketch(self) -> Sketch | None:
        samples = self._sampler.samples.values()
        tables = [arrange(one, [], (one.columns[-2], one.columns[:-2])) for one in samples]
        if not tables:
            return None
        return msgspec.structs.replace(
            _sketch(self._sampler, tables, ["values"]),
            informative=_is_informative(tables),
            of_values=True,
            span=(min(self._seconds), max(self._seconds)) if self._seconds else None,
        )


def _sketch(sampler: Sampler, tables: list[Table], content: list[str]) -> Sketch:
    digest = hashlib.sha256(sampler.totals.astype("<u8").tobytes())
    digest.update("\n".join(content).encode(errors="surrogateescape"))
    rows = sampler.hashes()
    return Sketch(
        digest=digest.hexdigest(),
        informative=False,
        of_values=False,
        span=None,
        tables=tables,
        rows=rows,
        ceiling=sampler.ceiling,
        first_rows=np.sort(np.concatenate([rows[:0], *map(_first_rows, tables)])),
        shapes=_marks(_shapes(tables)),
        rarities=_marks(_rarities(tables)),
        files=_marks([]),
        others=np.zeros(0, np.uint64),
        file_names=_packed([]),
        unusual={},
        encoding="utf-8",
    )


def _first_rows(table: Table) -> Hashes:
    starts = run_starts(table.files)
    return mix(table.sums[starts[np.unique(table.files[starts], return_index=True)[1]]])


def _packed(names: list[str]) -> msgspec.Raw:
    """Pack names so that loading a sketch of many files need not unpack them."""
    return msgspec.Raw(msgspec.msgpack.encode([n.encode(errors="surrogateescape") for n in names]))


def _natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _is_informative(tables: list[Table]) -> bool:
    bits = 0.0
    for table in tables:
        rows = np.arange(len(table))
        start = table.evidence(rows[:4096])
        # The start of a long table usually settles it.
        bits += start if start >= 16 * CONCLUSIVE or len(rows) <= 4096 else table.evidence(rows)
        if bits >= CONCLUSIVE:
            return True
    return False


def _marks(parts: Iterable[tuple[Hashes, Places]], most: int = _KEPT_MARKS) -> Marks:
    nothing = np.zeros(0, np.uint64), np.zeros(0, np.int64)
    hashes, places = map(np.concatenate, zip(nothing, *parts, strict=True))
    if len(hashes) > most:
        low = hashes <= np.partition(hashes, most)[most]
        hashes, places = hashes[low], places[low]
    order = hashes.argsort()
    return Marks(hashes[order], places[order])


def _shapes(tables: list[Table]) -> Iterable[tuple[Hashes, Places]]:
    """Hash stretches of ups and downs, which no change of units, names or times alters."""
    offset = 0
    for table in tables:
        if table.measured:
            cells = table.cells.ravel()
            is_known = ~np.isnan(cells)
            known = cells if is_known.all() else cells[is_known]
            starts = run_starts(known)
            values, moves = known[starts], np.diff(starts[1:]).view(np.uint64)
            if known is not cells:
                starts = np.flatnonzero(is_known)[starts]
            moves *= 4
            moves += (values[2:] > values[1:-1]) * np.uint8(2) + (values[2:] > values[:-2])
            eights = mix(moves)
            for step in (1, 2, 4):
                eights = eights[:-step] * (_ODD + np.uint64(2 * step)) + eights[step:]
            # Eight moves say enough where values seldom change, and elsewhere it takes 24.
            slow = np.flatnonzero(starts[9:] - starts[1:-8] >= 64)
            yield mix(eights[slow]), offset + starts[slow + 1]
            long = (eights[:-16] * _ODD + eights[8:-8]) * _ODD + eights[16:]
            yield mix(long), offset + starts[1 : len(long) + 1]
        offset += table.cells.size


def _rarities(tables: list[Table]) -> Iterable[tuple[Hashes, Places]]:
    """Hash the values that would be known without their keys or their order.

    After a table's columns, its rows without their keys count as one more.
    """
    number = 0
    for table in tables:
        if table.measured:
            rare = [_far_apart(column) for column in table.cells]
            places = np.arange(number, number + len(rare)).repeat([len(own) for own in rare])
            yield hash_numbers(np.concatenate(rare)), places
            if len(table.cells) > 1 and distinct_share(table.bodies) >= NEARLY_ALL:
                bodies = mix(np.unique(table.bodies))
                yield bodies, np.full(len(bodies), number + len(table.cells))
        number += len(table.cells) + 1


def _far_apart(column: Floats) -> Floats:
    """Return a column's values that have no near neighbour, unless values often repeat."""
    values = np.sort(column)
    values = values[: values.searchsorted(np.nan)]
    gaps = values[1:] - values[:-1]
    if not len(gaps) or np.count_nonzero(gaps > 0) / len(gaps) < NEARLY_ALL:
        return values[:0]
    return values if values[0] >= TEXT else values[1:][gaps >= 8 * resolution(values)]
