"""What the tables of an items study have in common: keys, groups, statuses and whose rows they are.

A column that a table lacks is filled in, so that later steps see one shape.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from foreseal.errors import InvalidInput
from foreseal.evaluators.items.facts import Fate
from foreseal.evaluators.items.spec import MOST_SEEDS
from foreseal.evaluators.shared.intake import refuse_rows
from foreseal.limits import require_within
from foreseal.tables import Column, Declared
from foreseal.tables.batch import FILE, ROW
from foreseal.tables.cells import by_distinct
from foreseal.tables.declared import fold
from foreseal.tables.reader import read_batches, read_header
from foreseal.tables.repeats import describe_repeats, has_repeats

KEY = ("benchmark", "item")
"""What names an item. The benchmark is "" where there is none."""
ATTEMPT_KEY = ("model", *KEY, "seed", "repeat")
PLACE = "place"
"""An item's row in the holdout's table of items."""

ITEM = (Column("item", "text"), Column("benchmark", "text", optional=True))
MODEL = Column("model", "text", optional=True)
ATTEMPT = tuple(
    Column(name, "text", optional=True, blank=True) for name in ("seed", "repeat", "status")
)

_BATCH_CELLS = 12_000_000
_ONE_ROLE = ("model", "benchmark", "cluster", "seed", "repeat", "status", "split")
_STATUSES = {
    **dict.fromkeys(("ok", "success", "succeeded", "scored"), Fate.SCORED),
    **dict.fromkeys(("abstained", "abstain"), Fate.ABSTAINED),
    **dict.fromkeys(("failed", "fail", "error"), Fate.FAILED),
    "missing": Fate.NO_ROW,
    "ineligible": Fate.INELIGIBLE,
}


def groups(subgroups: Sequence[str]) -> list[Column]:
    """Return the columns that say to which cluster and subgroups an item belongs."""
    named = (Column(name, "text", optional=True, blank=True) for name in subgroups)
    return [Column("cluster", "text", optional=True), *named]


class Table:
    """One file or frame, whose headers decide what is read from it."""

    def __init__(self, name: str, source: Any, declared: Declared, *needed: Column) -> None:
        self.name, self._source, self._declared = name, source, declared
        header = read_header(source, name, declared, (ITEM[0], *needed))
        self.headers = (*header.names, *header.folder_keys)
        self.unread: list[str] = []
        self._exact = {header.strip(): header for header in self.headers}
        self._folded = {fold(header): header for header in self.headers}

    def header(self, name: str, *aliases: str) -> str | None:
        """Return the header of one of our columns, or None if the table lacks it."""
        if declared := self._declared.columns.get(name):
            return self._exact.get(declared) or self._folded.get(fold(declared))
        # A column `seed` that the plan declares to be the repeat is not the seed as well.
        if name in _ONE_ROLE and fold(name) in map(fold, self._declared.columns.values()):
            return None
        spellings = map(fold, (name, *aliases))
        return next((self._folded[one] for one in spellings if one in self._folded), None)

    def headed(self, names: Collection[str], prefixes: Sequence[str] = ("",)) -> dict[str, str]:
        """Return the header of each model or class that has a column.

        They are matched exactly, since `-1` and `1` may both be classes.
        """
        return {
            name: self._exact[prefix + name]
            for name in names
            for prefix in reversed(prefixes)
            if prefix + name in self._exact
        }

    def batches(
        self, layout: Sequence[Column], headers: Mapping[str, str] | None = None
    ) -> Iterator[pl.DataFrame]:
        """Yield the rows in parts, with each `file` and `row`. `headers` places some columns."""
        columns = {**self._declared.columns, **(headers or {})}
        # Files may differ in their optional columns, but failures must not pass as scored.
        needed = {c.name for c in layout if not c.optional} | ({"status"} & columns.keys())
        found = [c for c in layout if c.name in needed or self.header(c.name, *c.aliases)]
        absent = {c.name for c in layout} - {c.name for c in found}
        lacking = {c.name: pl.lit(None, pl.Categorical) for c in layout if c.name in absent}
        if "benchmark" in lacking:
            lacking["benchmark"] = pl.lit("", pl.Categorical)
        declared = replace(self._declared, columns=columns)
        for batch in read_batches({self.name: self._source}, declared, found):
            self.unread = batch.header.unread()
            # Each part has a cost for every column, so the reader's own batches stay whole.
            step = _BATCH_CELLS // len(layout)
            for start in range(0, len(batch.cells) or 1, step):
                part = replace(batch, cells=batch.cells.slice(start, step))
                yield part.typed().with_columns(**lacking)

    def read(
        self, layout: Sequence[Column], headers: Mapping[str, str] | None = None
    ) -> pl.DataFrame:
        names = [FILE, ROW, *(column.name for column in layout)]
        return pl.concat(frame.select(names) for frame in self.batches(layout, headers))

    def read_wide(
        self, about: Sequence[Column], models: Mapping[str, str], value: Column
    ) -> pl.DataFrame:
        """Return a row for each model and row, given the header of each model's column."""
        names = {model: f"model {model}" for model in models}
        wide = self.read(
            [*about, *(replace(value, name=name, aliases=()) for name in names.values())],
            {names[model]: header for model, header in models.items()},
        )
        return pl.concat(
            wide.select(
                FILE,
                ROW,
                pl.lit(model, pl.Categorical).alias("model"),
                *(column.name for column in about),
                pl.col(name).alias(value.name),
            )
            for model, name in names.items()
        )


def with_fates(rows: pl.DataFrame) -> pl.DataFrame:
    """Turn the words of `status` into the codes of `Fate`. An empty cell means scored."""
    codes = {word: int(fate) for word, fate in _STATUSES.items()}
    fates = by_distinct(
        rows["status"],
        lambda text: text.str.to_lowercase().replace_strict(
            codes, default=-1, return_dtype=pl.Int8
        ),
    )
    refuse_rows(
        rows.select(FILE, ROW).filter(fates == -1),
        "The column 'status' has an unknown word.",
        "it is not ok, abstained, failed, missing or ineligible",
        hint="write one of those or leave it empty, or rename the column",
    )
    return rows.with_columns(status=fates.fill_null(int(Fate.SCORED)))


def as_class(cells: pl.Series) -> pl.Series:
    """Return the names of classes, where `1.0` is `1`, as it is once a column has had a gap."""
    return by_distinct(
        cells, lambda text: text.str.replace(r"^(-?[0-9]+)\.0+$", "${1}").cast(pl.Categorical)
    )


def require_declared(rows: pl.DataFrame, names: Sequence[str], declared: Declared) -> None:
    """Refuse optional columns that the plan declares and no file fills, as after a typing slip."""
    for name in names:
        if name in declared.columns and not (rows[name] != "").any():
            raise InvalidInput(
                f"No file has values in a column {declared.columns[name]!r}.",
                hint=f"correct or remove {declared.section}.columns.{name}",
            )


def require_once(rows: pl.DataFrame, keys: Sequence[str], what: str, hint: str) -> None:
    """Refuse rows that share their keys, since nothing but their order would tell them apart."""
    if has_repeats(rows, keys):
        raise InvalidInput(f"{what} more than once.", describe_repeats(rows, keys), hint=hint)


def require_distinct_attempts(rows: pl.DataFrame, declared: Declared) -> None:
    advice = declared.column_advice({"repeat": "its header"})
    require_once(
        rows,
        ATTEMPT_KEY,
        "A model has the same item",
        f"tell the rows apart by a column 'repeat', 'seed' or 'benchmark'; for one with another "
        f"header, {advice}",
    )


def require_few_seeds(rows: pl.DataFrame, declared: Declared) -> None:
    advice = declared.column_advice({"repeat": "seed"})
    hint = f"a seed is one training run; if the column tells samples apart, {advice}"
    require_within("The number of seeds", rows["seed"].n_unique(), MOST_SEEDS, hint)


def places(rows: pl.DataFrame, items: pl.DataFrame) -> pl.Series:
    """Return each row's place among the items, or null.

    Where either side names no benchmark, an id is enough, unless several benchmarks have it.
    """
    known = items.select(pl.col(KEY).cast(pl.Categorical)).with_row_index(PLACE)
    given = rows.select(pl.col(KEY).cast(pl.Categorical))
    found = given.join(known, on=KEY, how="left", maintain_order="left")[PLACE]
    if not found.has_nulls():
        return found
    alone = known.filter(pl.col("item").is_unique())
    loose = given.join(alone, on="item", how="left", maintain_order="left")
    unnamed = (pl.col("benchmark") == "") | (pl.col("benchmark_right") == "")
    return found.fill_null(loose.select(pl.when(unnamed).then(PLACE)).to_series())
