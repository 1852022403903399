"""What lm-evaluation-harness writes with `--log_samples`.

A samples file names its task and its time. The results file of that time, beside it, names the
model. A document has a row for each filter.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import polars as pl
from msgspec import Struct

from foreseal import progress
from foreseal.errors import InvalidInput
from foreseal.evaluators.items.runs import HASHES, Run, Value, as_text, decoded, narrow
from foreseal.evaluators.items.settings import Seen
from foreseal.tables.batch import ROW
from foreseal.tables.sources import opened

_HARNESS = "lm-evaluation-harness"
_TIME = r"\d{4}-\d\d-\d\dT\d\d[-:]\d\d[-:]\d\d(?:\.\d+)?"
_SAMPLES = re.compile(rf"samples_(?P<task>.+?)(?:_(?P<time>{_TIME}))?(?i:\.jsonl(?:\.gz)?)")
_RESULTS = re.compile(rf"(?:results|.+_(?P<time>{_TIME}))(?i:\.json(?:\.gz)?)")
_HASHED = {Seen.DOCUMENTS: "doc_hash", Seen.PROMPTS: "prompt_hash", Seen.TARGETS: "target_hash"}
_NOT_METRICS = {"doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter"}
_NOT_METRICS |= {"metrics", *_HASHED.values()}
_FLAGS = {"True": 1.0, "False": 0.0}
_BLOCK_BYTES = 4 << 20


class _Counts(Struct):
    original: int | None = None
    effective: int | None = None


class _Config(Struct):
    model: Any = None


class _Results(Struct):
    model_name: str | None = None
    config: _Config = msgspec.field(default_factory=_Config)
    higher_is_better: dict[str, dict[str, bool | None] | None] = {}
    counts: dict[str, _Counts] = msgspec.field(default_factory=dict, name="n-samples")

    @property
    def model(self) -> str | None:
        kind = self.config.model
        return self.model_name or (kind if isinstance(kind, str) else None)


def is_samples(name: str, path: Path) -> bool:
    if not (match := _SAMPLES.fullmatch(PurePosixPath(name).name)):
        return False
    with opened(path, name) as stream:
        return bool(match["time"]) or b'"filtered_resps"' in stream.readline(_BLOCK_BYTES)


def run_of(name: str) -> tuple[PurePosixPath, str] | None:
    """Return the folder and the time that a run's samples and results share."""
    path = PurePosixPath(name)
    match = _SAMPLES.fullmatch(path.name) or _RESULTS.fullmatch(path.name)
    return (path.parent, match["time"] or "") if match else None


def read_runs(
    samples: Mapping[str, Path], others: Mapping[str, Path], fields: Mapping[str, str]
) -> Iterator[Run]:
    """Yield a run for each samples file. `fields` gives, by column, a key of the documents."""
    beside = {run_of(name): name for name in others if _RESULTS.fullmatch(PurePosixPath(name).name)}
    known: dict[str | None, _Results] = {None: _Results()}
    for name, path in samples.items():
        if (own := beside.get(run_of(name))) not in known and own:
            with opened(others[own], own) as stream:
                decode = msgspec.json.Decoder(_Results).decode
                known[own] = decoded(decode, stream.read(), own, _HARNESS)
        yield _run(name, path, known[own], fields)


def _run(name: str, path: Path, results: _Results, fields: Mapping[str, str]) -> Run:
    match = _SAMPLES.fullmatch(PurePosixPath(name).name)
    assert match
    task, metrics = match["task"], dict[str, bool]()
    parts = list(_parts(name, path, fields, metrics))
    if not parts:
        raise InvalidInput(f"{name} has no samples.", hint="run the task again, or remove the file")
    lines = pl.concat(parts, how="diagonal").with_row_index(ROW, 1)
    if lines.select(pl.struct("item", "filter").is_duplicated().any()).item():
        raise InvalidInput(
            f"{name} has a document more than once under one filter.",
            hint="give each run's samples file as the harness wrote it",
        )
    rows = lines.drop("filter", *map(_column, metrics)).unique(
        "item", keep="first", maintain_order=True
    )
    values: dict[Value, bool] = {}
    for (chosen,), own in lines.group_by("filter", maintain_order=True):
        found = {Value(metric, filter=str(chosen)): plain for metric, plain in metrics.items()}
        columns = (pl.col(_column(value.name)).alias(value.column) for value in found)
        rows = rows.join(own.select("item", *columns), "item", "left", maintain_order="left")
        values |= found
    counts = results.counts.get(task, _Counts())
    directions = results.higher_is_better.get(task) or {}
    return Run(
        file=name,
        model=results.model,
        task=task,
        started=(match["time"] or "").replace(":", "-"),
        rows=rows.with_columns(repeat=pl.lit("1"), status=pl.lit(None, pl.String)),
        values=values,
        # Under the name perplexity, a document's row holds its log likelihood.
        higher_is_better={
            metric: higher or metric == "perplexity"
            for metric, higher in directions.items()
            if higher is not None
        },
        whole=counts.original or counts.effective,
    )


def _column(metric: str) -> str:
    return f"metric {metric}"


def _parts(
    name: str, path: Path, fields: Mapping[str, str], metrics: dict[str, bool]
) -> Iterator[pl.DataFrame]:
    """Yield the file's lines in parts, and note in `metrics` whether each is always a number."""
    keys = list(dict.fromkeys(fields.values()))
    decode = None
    with opened(path, name) as stream, progress.task("Reading samples", path.stat().st_size) as did:
        while block := stream.read(_BLOCK_BYTES) + stream.readline():
            if block.isspace():
                continue
            if decode is None:
                first = block.lstrip().partition(b"\n")[0]
                top = decoded(_TOP_LEVEL, first, name, _HARNESS)
                # Older releases do not list the metrics of a row.
                if "metrics" not in top:
                    metrics |= {key: True for key in top if key not in _NOT_METRICS}
                else:
                    metrics |= dict.fromkeys(decoded(_LISTED, first, name, _HARNESS).metrics, True)
                decode = _decoder(list(metrics), keys)
            lines = decoded(decode, block, name, _HARNESS)
            listed = {metric for names in {line.metrics for line in lines} for metric in names}
            if further := sorted(listed - metrics.keys()):
                metrics |= dict.fromkeys(further, True)
                decode = _decoder(list(metrics), keys)
                lines = decoded(decode, block, name, _HARNESS)
            columns = {
                "item": pl.Series([str(line.doc_id) for line in lines]),
                "filter": pl.Series(_each(lines, "filter")),
            }
            for seen, key in _HASHED.items():
                columns[HASHES[seen]] = _shortened(pl.Series(_each(lines, key), dtype=pl.String))
            for column, key in fields.items():
                field = f"f{keys.index(key)}"
                columns[column] = as_text([getattr(line.doc, field, None) for line in lines])
            for number, metric in enumerate(metrics):
                cells = _each(lines, f"f{number}")
                try:
                    if not set(map(type, cells)) <= {float}:
                        cells = list(map(_number, cells))
                except (TypeError, ValueError, OverflowError):
                    metrics[metric], cells = False, [None] * len(cells)
                columns[_column(metric)] = pl.Series(cells, dtype=pl.Float64)
            yield pl.DataFrame(columns)
            did(len(block))


def _number(cell: Any) -> float | None:
    """Convert a metric's value. The harness writes NumPy's flags and narrow floats as text."""
    return None if cell is None else float(_FLAGS.get(cell, cell))


class _Listed(Struct):
    metrics: list[str]


_TOP_LEVEL = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_LISTED = msgspec.json.Decoder(_Listed).decode


def _decoder(metrics: Sequence[str], keys: Sequence[str]) -> Any:
    """Return what decodes lines, skipping the prompts and responses that are most of a file."""
    fixed: list[tuple[Any, ...]] = [
        ("doc_id", int | str),
        ("filter", str, "none"),
        ("metrics", tuple[str, ...], ()),
        *((key, str | None, None) for key in _HASHED.values()),
    ]
    if keys:
        fixed.append(("doc", narrow(keys) | None, None))
    return msgspec.json.Decoder(narrow(metrics, *fixed)).decode_lines


def _each(lines: Sequence[Any], field: str) -> list[Any]:
    return list(map(attrgetter(field), lines))


def _shortened(hashes: pl.Series) -> pl.Series:
    """Keep 64 bits of each hash. They are compared only within this process."""
    return hashes.hash().set(hashes.is_null(), None)
