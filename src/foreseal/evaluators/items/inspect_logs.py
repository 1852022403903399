"""Inspect's logs: one JSON document, or a `.eval` archive with a member for each sample."""

import hashlib
import io
import re
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec
import polars as pl
from msgspec import Raw, Struct

from foreseal import limits
from foreseal.errors import InvalidInput
from foreseal.evaluators.items.runs import HASHES, Run, Value, as_text, damaged, decoded, narrow
from foreseal.evaluators.items.settings import Seen
from foreseal.tables.batch import ROW
from foreseal.tables.sources import holds_records, opened, suffix_of

_HARNESS = "Inspect"
_MOST_MEMBER_BYTES = 200 * limits.MIB
"""Inspect writes a larger one as several frames, of which `zipfile` reads just the first."""
_MOST_SAMPLES = 20_000_000
_START = re.compile(rb'\s*\{\s*"(?:version|status)"\s*:')
_EVAL = re.compile(rb'"eval"\s*:\s*\{')
_BLOCK_BYTES = 16 * limits.MIB
_FIRST_SAMPLE = b'\n  "samples": [\n    {'
_NEXT_SAMPLE = b"\n    },"
_LAST_SAMPLE = b"\n    }\n  ]"
_HEADERS = ("header.json", "_journal/start.json")
"""A run that never ended has only the second."""
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


class _Dataset(Struct):
    samples: int | None = None
    sample_ids: list[int | str] | None = None


class _Config(Struct):
    epochs: int | None = None


class _Eval(Struct):
    task: str
    model: str
    created: datetime | None = None
    dataset: _Dataset = msgspec.field(default_factory=_Dataset)
    config: _Config = msgspec.field(default_factory=_Config)


class _Log(Struct):
    eval: _Eval
    status: str = "started"
    samples: list[Raw] | None = None


class _Part(Struct, omit_defaults=True):
    text: Any = None
    image: Any = None
    audio: Any = None
    video: Any = None
    document: Any = None


class _Message(Struct):
    """A message without its id, which is drawn anew in each run."""

    role: str
    content: str | list[_Part]


class _Score(Struct):
    value: Any = None


class _Error(Struct):
    message: str = ""


_SAMPLE: list[tuple[Any, ...]] = [
    ("id", int | str),
    ("epoch", int, 1),
    ("input", str | list[_Message] | None, None),
    ("choices", list[str] | None, None),
    ("target", str | list[str] | None, None),
    ("scores", dict[str, _Score] | None, None),
    ("error", _Error | None, None),
    ("invalidation", dict[str, Raw] | None, None),
]
_DECODE_LOG = msgspec.json.Decoder(_Log).decode


def is_log(name: str, path: Path) -> bool:
    if suffix_of(name) != ".json":
        return suffix_of(name) == ".eval"
    with opened(path, name) as stream:
        head = stream.read(1 << 16)
        # Inspect's own order of keys tells a log at once, and even one that is cut short.
        if _START.match(head) and _EVAL.search(head):
            return True
        if holds_records(io.BytesIO(head)):
            return False
        try:
            decoded(_DECODE_LOG, head + stream.read(), name, _HARNESS)
        except InvalidInput:
            return False
    return True


def read_run(name: str, path: Path, fields: Mapping[str, str]) -> Run:
    """Read a log. `fields` gives, by column, a key of the samples' metadata."""
    with opened(path, name) as stream:
        parts = (_pieces if suffix_of(name) == ".json" else _members)(stream, name)
        log = decoded(_DECODE_LOG, next(parts), name, _HARNESS)
        return _run(name, log, chain(map(bytes, log.samples or ()), parts), fields)


def _pieces(stream: IO[bytes], name: str) -> Iterator[bytes]:
    """Yield a JSON log's header and then its samples; or, if it was reformatted, all of it.

    No JSON string holds a line end, so Inspect's indentation marks where each sample ends.
    """
    start = stream.read(_BLOCK_BYTES)
    header, found, rest = start.partition(_FIRST_SAMPLE)
    if not (found and b'\n  "status":' in header and b'\n  "eval":' in header):
        yield start + stream.read()
        return
    yield header.removesuffix(b",") + b"}"
    rest, ended = b"{" + rest, False
    while True:
        if not ended:
            samples, last, after = rest.partition(_LAST_SAMPLE)
            *whole, rest = samples.split(_NEXT_SAMPLE)
            if ended := bool(last):
                whole, rest = [*whole, rest], after
            yield from (sample + b"}" for sample in whole)
        if not (block := stream.read(max(_BLOCK_BYTES, len(rest)))):
            break
        rest = (rest[-8:] if ended else rest) + block
    if not (ended and rest.rstrip().endswith(b"\n}")):
        raise damaged(name, _HARNESS)


def _members(stream: IO[bytes], name: str) -> Iterator[bytes]:
    """Yield an archive's header, and then its samples. Inspect compresses them with Zstandard."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    try:
        archive = zipfile.ZipFile(stream)
        # Of members with one name, the last stands, as it does for Inspect.
        members = {member.filename: member for member in archive.infolist()}
        header = next((one for one in _HEADERS if one in members), "")
        samples = (one for one in members if one.startswith("samples/") and one.endswith(".json"))
        for member in (members[one] for one in (header, *samples)):
            what = f"The size of a sample in {name}"
            limits.require_within(what, member.file_size, _MOST_MEMBER_BYTES)
            yield archive.read(member)
    except (zipfile.BadZipFile, KeyError, EOFError, RuntimeError, ZstdError, zlib.error):
        raise damaged(name, _HARNESS) from None


def _run(name: str, log: _Log, contents: Iterator[bytes], fields: Mapping[str, str]) -> Run:
    keys = list(dict.fromkeys(fields.values()))
    metadata = [("metadata", narrow(keys) | None, None)] if keys else []
    decode = msgspec.json.Decoder(narrow((), *_SAMPLE, *metadata)).decode
    records, described = [], []
    cells: dict[Value, dict[int, Any]] = {}
    for number, content in enumerate(contents):
        sample = decoded(decode, content, name, _HARNESS)
        records.append((str(sample.id), str(sample.epoch), _status(sample), *_hashes(sample)))
        described.append(sample.metadata if keys else None)
        for value, cell in _scores(sample.scores or {}):
            cells.setdefault(value, {})[number] = cell
    if not records and log.status == "success":
        raise InvalidInput(f"{name} has no samples.", hint="run Inspect without --no-log-samples")
    schema: dict[str, Any] = dict.fromkeys(("item", "repeat", "status"), pl.String)
    schema |= {HASHES[seen]: pl.UInt64 for seen in (Seen.DOCUMENTS, Seen.PROMPTS, Seen.TARGETS)}
    rows = pl.DataFrame(records, schema, orient="row").with_columns(
        as_text([getattr(one, f"f{keys.index(key)}", None) for one in described]).alias(column)
        for column, key in fields.items()
    )
    values = {}
    for value, given in cells.items():
        try:
            numbers = [_number(given.get(number)) for number in range(len(rows))]
        except (TypeError, ValueError, OverflowError):
            values[value] = False
            continue
        # Where a scorer has entries, a sample that it could not score has one null instead.
        if any(cell is not None for cell in given.values()) or not any(
            other.name == value.name and other.key for other in cells if not value.key
        ):
            values[value] = True
            rows = rows.with_columns(pl.Series(value.column, numbers, pl.Float64))
    created = log.eval.created
    return Run(
        file=name,
        model=log.eval.model,
        task=log.eval.task,
        started=created.astimezone(UTC).isoformat() if created else "",
        rows=_with_absent(rows, log.eval).with_row_index(ROW, 1),
        values=values,
        whole=log.eval.dataset.samples,
        status="" if log.status == "success" else log.status,
        absent=set(map(str, log.eval.dataset.sample_ids or ())).difference(rows["item"]),
    )


def _status(sample: Any) -> str | None:
    if sample.invalidation is not None:
        return "ineligible"
    if sample.error is None:
        return None
    # Stopping a comparator's run must not make its open samples wrong.
    return "missing" if sample.error.message.startswith("CancelledError") else "failed"


def _hashes(sample: Any) -> Iterator[int | None]:
    """Yield hashes of the choices, the input and the target, however each is spelled."""
    prompt = sample.input
    if isinstance(prompt, str):
        prompt = [_Message("user", prompt)]
    messages = prompt and [
        (one.role, [_Part(one.content)] if isinstance(one.content, str) else one.content)
        for one in prompt
    ]
    target = [sample.target] if isinstance(sample.target, str) else sample.target
    for part in (sample.choices or [], messages, target):
        digest = hashlib.sha256(msgspec.json.encode(part)).digest()
        yield None if part is None else int.from_bytes(digest[:8])


def _scores(scores: Mapping[str, _Score]) -> Iterator[tuple[Value, Any]]:
    for scorer, score in scores.items():
        if isinstance(score.value, dict):
            yield from ((Value(scorer, key), cell) for key, cell in score.value.items())
        else:
            yield Value(scorer), score.value


def _number(cell: Any) -> float | None:
    """Convert a score as Inspect does, but raise where Inspect would warn and count 0."""
    if isinstance(cell, str):
        cell = _GRADES.get(cell, _WORDS.get(cell.lower(), cell))
    return None if cell is None else float(cell)


def _with_absent(rows: pl.DataFrame, plan: _Eval) -> pl.DataFrame:
    """Add the samples that the run was to have and lacks, so that none goes uncounted."""
    ids: Sequence[int | str] = plan.dataset.sample_ids or ()
    epochs = plan.config.epochs or 1
    limits.require_within("The number of samples in a log", len(ids) * epochs, _MOST_SAMPLES)
    if not ids:
        return rows
    planned = pl.DataFrame({"item": list(map(str, ids))}).join(
        pl.select(repeat=pl.int_range(1, epochs + 1).cast(pl.String)), how="cross"
    )
    absent = planned.join(rows, ["item", "repeat"], "anti").with_columns(status=pl.lit("missing"))
    return pl.concat([rows, absent], how="diagonal")
