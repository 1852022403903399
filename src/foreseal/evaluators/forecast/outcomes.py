"""Reading a vintage's outcomes, in pieces of whole series.

An outcome may be published several times. Each publication is a row, with the time when it
became available. Messages and study files call it a release.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import combinations
from pathlib import Path, PurePosixPath

import polars as pl

from foreseal.calendars import Calendar, Months
from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast import oracle
from foreseal.evaluators.forecast.hubverse import output_types
from foreseal.evaluators.forecast.layouts import (
    hub_selection,
    is_derived,
    measured_name,
    outcome_layouts,
)
from foreseal.evaluators.forecast.pieces import Piece
from foreseal.evaluators.forecast.settings import (
    Protocol,
    Revisions,
)
from foreseal.evaluators.forecast.spec import ForecastSpec
from foreseal.evaluators.shared.intake import (
    is_among,
    is_selected,
    refuse_rows,
    with_series,
)
from foreseal.evaluators.shared.near_misses import loosely
from foreseal.evaluators.shared.threads import Result, in_order
from foreseal.study.names import within
from foreseal.study.opened import Data
from foreseal.study.settings import Exclusion
from foreseal.tables import Declared
from foreseal.tables.batch import FILE, ROW, Batch
from foreseal.tables.cells import by_distinct
from foreseal.tables.declared import fold
from foreseal.tables.headers import Header
from foreseal.tables.instants import INSTANT
from foreseal.tables.positions import after
from foreseal.tables.reader import Refusals, read_batches
from foreseal.tables.repeats import describe_repeats, drop_repeats, has_repeats
from foreseal.tables.sources import table_files
from foreseal.tables.spool import Spool, runs_of
from foreseal.times import format_instant, parse_instant

KEY = ("series", "time")
_PUBLICATION = (*KEY, "available_at")
_OWN_NAMES = {"target_end_date": "time"}
_STATED = ("available_at", "first_published_at", "last_updated_at")
DATE_IN_NAME = re.compile(
    r"(?<![0-9])((?:19|20)[0-9]{2})([-_.]?)([01][0-9])\2([0-3][0-9])(?![0-9])"
)
_SCHEMA = pl.Schema(
    {
        FILE: pl.Categorical(),
        ROW: pl.UInt32(),
        "series": pl.Categorical(),
        "time": INSTANT,
        "value": pl.Float64(),
        "available_at": INSTANT,
        "first_published_at": INSTANT,
        "is_revision": pl.Boolean(),  # by its own first_published_at and last_updated_at
        "dated": INSTANT,  # as the file or its name gives it; null if neither does
        "source_release_id": pl.Categorical(),
    }
)


def read_outcomes(spec: ForecastSpec, data: Data) -> pl.DataFrame:
    """Return a row for each publication of an outcome, in order.

    The columns are series, time, value, available_at and first_available_at. The last counts
    excluded publications too, since a forecaster could have seen them. Where models give
    probabilities, each of the plan's horizons has its own rows, told by a column `horizon`.
    """
    return pl.concat(OutcomeFiles(spec, data)).cast({"series": pl.String})


def earlier_outcomes(spec: ForecastSpec, data: Data) -> dict[str, Path]:
    """Return the inputs, less the models' weights."""
    weights = within(data.inputs, spec.settings.candidates.weights)
    return {name: path for name, path in data.inputs.items() if name not in weights}


class OutcomeFiles:
    """What `read_outcomes` returns, in pieces of whole series, whose names are categories.

    The files are read once. A fault in a piece is raised when that piece is reached.
    """

    def __init__(self, spec: ForecastSpec, data: Data) -> None:
        self._spec, self._excluded = spec, [*spec.vintage.exclude, *data.exclude]
        self._schema = pl.Schema(_SCHEMA | oracle.MARKS) if spec.is_categorical else _SCHEMA
        self._spool = Spool(self._schema)
        files = table_files(earlier_outcomes(spec, data)) | table_files(data.outcomes)
        self._faulty = [name for name in files if _is_excluded_file(name, self._excluded)]
        sound = {name: path for name, path in files.items() if name not in self._faulty}
        headers, names = self._read(sound)
        self._unread = []
        for name in self._faulty:
            try:
                self._read({name: files[name]})
            except InvalidInput:
                self._unread.append(name)
        if data.outcomes and names.is_empty():
            raise InvalidInput(
                f"{next(iter(data.outcomes))} holds no outcome of this study.",
                hint="check that it has rows, and the protocol's series and hub.target",
            )
        self._count = len(self._spool)
        self._refuse_split_series(names)
        self._may_mix = bool(spec.protocol.hub) and not all(one.has("target") for one in headers)
        self.measured = _measured(spec.protocol, headers)
        """What tells these outcomes from others in the same files."""

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self.each(lambda rows: rows)

    def each(self, work: Callable[[pl.DataFrame], Result]) -> Iterator[Result]:
        """Yield what `work` makes of each piece, in order. It is called in other threads."""
        return in_order(lambda number: work(self._piece(number)), range(self._count))

    def _read(self, files: Mapping[str, Path]) -> tuple[list[Header], pl.Series]:
        """Set the files' rows aside. Returns their headers, and their series in file order."""
        spec, headers, refusals = self._spec, [], Refusals()
        names = pl.Series(dtype=pl.Categorical)

        def convert(batch: Batch) -> tuple[Header, pl.DataFrame | InvalidInput]:
            try:
                rows = _with_availability(_planned(batch, spec), spec)
            except InvalidInput as refusal:
                return batch.header, refusal
            if spec.season_end is not None:
                # What was published during the season is only its peak so far.
                rows = rows.filter((pl.col("dated") >= pl.col("time")).fill_null(True))
            return batch.header, rows.select(self._schema.names())

        batches = read_batches(files, spec.reading_outcomes, *outcome_layouts(spec.protocol))
        for header, rows in in_order(convert, batches):
            headers.append(header)
            with refusals:
                if isinstance(rows, InvalidInput):
                    raise rows
                self._spool.add(rows)
                names = names.append(runs_of(rows["series"])[0]).unique(maintain_order=True)
        refusals.raise_any()
        return headers, names

    def _piece(self, number: int) -> pl.DataFrame:
        spec, given = self._spec, self._spool.piece(number)
        rows = self._sound(given)
        seen = [rows := oracle.decoded(spec, rows) if spec.is_categorical else rows]
        for name in (name for name in self._faulty if name not in self._unread):
            own = given.filter(pl.col(FILE) == name)
            with suppress(InvalidInput):
                seen.append(oracle.decoded(spec, own) if spec.is_categorical else own)
        if self._may_mix:
            _refuse_mixed_targets(rows.filter(~_is_excluded(self._excluded)))
        published = pl.concat(seen).drop_nulls("value")
        settle = partial(_publications, spec, published, self._excluded, bool(self._faulty))
        if not spec.is_categorical:
            return settle(rows)
        by_horizon = pl.concat(
            settle(rows.filter(pl.col("horizon").fill_null(horizon) == horizon)).with_columns(
                horizon=pl.lit(horizon, pl.Int64)
            )
            for horizon in spec.horizons
        )
        return by_horizon.sort(KEY, maintain_order=True)

    def _sound(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(~is_among(rows[FILE], self._faulty)) if self._faulty else rows

    def _refuse_split_series(self, names: pl.Series) -> None:
        """Refuse names such as `06` and `6` that never share a time: they are one series."""
        first_spelling: dict[str, str] = {}
        spellings = [(name, first_spelling.setdefault(loosely(name), name)) for name in names]
        pairs = [(name, other) for name, other in spellings if name != other]
        if not pairs:
            return
        alike = [name for pair in pairs for name in pair]
        rows = pl.concat(
            self._sound(one.filter(is_among(one["series"], alike))) for one in self._spool
        )
        for name, other in pairs:
            ours, theirs = (rows.filter(pl.col("series") == each) for each in (name, other))
            if ours.join(theirs, on="time", how="semi").is_empty():
                message = f"One series seems to be spelled both {other!a} and {name!a}."
                refuse_rows(ours, message, lambda row: ascii(row["series"]), "keep to one spelling")


def _publications(
    spec: ForecastSpec,
    published: pl.DataFrame,
    excluded: Sequence[Exclusion],
    faulty: bool,
    rows: pl.DataFrame,
) -> pl.DataFrame:
    """Settle the rows. `published` has every value that was seen, in `faulty` files too."""
    settled = rows.filter(~_is_excluded(excluded)) if excluded else rows
    if not (is_plain := _is_plain(settled)):
        settled = _settled(settled, spec.reading_outcomes)
    first = pl.col("available_at").alias("first_available_at")
    if published["first_published_at"].count():
        first = pl.min_horizontal(first, "first_published_at")
    if spec.protocol.revisions is Revisions.FIRST and rows["is_revision"].any():
        _refuse_revisions_alone(published, spec)
    if not faulty and len(rows) == len(settled) and (is_plain or _is_plain(settled)):
        valued = pl.when(pl.col("value").is_not_null()).then(first)
        settled = settled.with_columns(valued if settled["value"].null_count() else first)
    else:
        firsts = published.group_by(KEY).agg(first.min())
        settled = settled.join(firsts, on=KEY, how="left", maintain_order="left")
        # Provisional values published before their own time all count as available at it.
        is_early = pl.col("available_at").shift(-1).over(KEY) <= pl.col("time")
        settled = settled.filter(~is_early.fill_null(False))
    is_early_anywhere = (settled["available_at"] < settled["time"]).any()
    return settled.select(
        "series",
        "time",
        "value",
        pl.max_horizontal("available_at", "time") if is_early_anywhere else "available_at",
        "first_available_at",
    )


def _is_plain(rows: pl.DataFrame) -> bool:
    """Whether the rows are in order, and there is only one for each outcome."""
    names, lengths = runs_of(rows["series"])
    times = rows["time"].to_physical().to_numpy()
    rises = times[1:] > times[:-1]
    rises[lengths.cumsum()[:-1] - 1] = True
    return bool(rises.all()) and names.equals(names.unique().sort())


def _measured(protocol: Protocol, headers: Sequence[Header]) -> frozenset[str] | None:
    if is_derived(protocol):
        return None
    names = set()
    for header in headers:
        value = header.folded("value")
        names.add(measured_name(value, protocol))
        if header.has("target"):
            continue
        if "target" in map(fold, [*header.names, *header.folder_keys]):
            # These may be the values of whichever target another plan chose.
            return None
        # The file names no target, so a plan that chose none would read the same values.
        names.add(value)
    return frozenset(names) or None


def compare_vintages(spec: ForecastSpec, old: Data, new: Data) -> pl.DataFrame:
    """Return time, series, old and new for each outcome whose latest value differs."""
    keys = ["time", "series", "horizon"] if spec.is_categorical else ["time", "series"]

    def latest(data: Data, name: str) -> pl.DataFrame:
        rows = read_outcomes(spec, data).drop_nulls("value")
        if spec.is_categorical:
            rows = oracle.in_words(spec, rows)
        return rows.unique(keys, keep="last").select(*keys, pl.col("value").alias(name))

    both = latest(old, "old").join(latest(new, "new"), on=keys, how="full", coalesce=True)
    return both.filter(pl.col("old").ne_missing(pl.col("new"))).sort(keys)


def _planned(batch: Batch, spec: ForecastSpec) -> pl.DataFrame:
    protocol = spec.protocol
    batch = batch.filter(is_selected(batch, hub_selection(protocol)))
    if "output_type" in batch.cells.columns:
        # For these types an oracle file holds probabilities, not the outcome.
        is_flag = output_types(batch).is_in(["pmf", "cdf"]).fill_null(False)
        batch = batch if spec.is_categorical else batch.filter(~is_flag)
    rows = with_series(batch.typed().rename(_OWN_NAMES, strict=False), protocol.series, batch)
    if protocol.series:
        rows = rows.filter(is_among(rows["series"], protocol.series))
    if spec.season_end is not None:
        rows = oracle.at_season_end(spec, rows)
    return oracle.marked(spec, rows, batch) if spec.is_categorical else rows


def _with_availability(rows: pl.DataFrame, spec: ForecastSpec) -> pl.DataFrame:
    lag = spec.vintage.release_lag
    is_stated = "available_at" in rows.columns
    if "as_of" in rows.columns and lag is None and not is_stated and len(rows):
        raise InvalidInput(
            f"{rows[FILE][0]} dates its releases by 'as_of', which in many hubs is some days"
            " before the data appeared.",
            hint='add release_lag = "4d" under [vintage] in the study file, with the real delay'
            ' or "0d"',
        )
    stated, has_dates = [name for name in _STATED if name in rows.columns], "as_of" in rows.columns
    absent = [name for name in (*_STATED, "as_of", "source_release_id") if name not in rows.columns]
    rows = rows.with_columns(
        pl.lit(None, _SCHEMA.get(name, INSTANT)).alias(name) for name in absent
    )
    dated = pl.col("as_of")
    if lag is not None and spec.calendar.has_clock:
        dated = pl.coalesce(pl.lit(by_distinct(rows[FILE], snapshot_dates)), dated)
        has_dates = True
    since = pl.max_horizontal(dated, "time") if has_dates else pl.col("time")
    inferred = after(spec.calendar, since, spec.release_lag)
    # A row's value is the one it has had since it was last updated.
    available = pl.max_horizontal(*stated, *([] if is_stated else [inferred]))
    is_revision = pl.col("last_updated_at") > pl.col("first_published_at")
    rows = rows.with_columns(
        available_at=available,
        dated=pl.coalesce("available_at", dated, *_STATED[::-1]) if stated else dated,
        is_revision=is_revision.fill_null(False) if stated else False,
    )
    if rows["available_at"].null_count():
        undated = rows.filter(pl.col("available_at").is_null() & pl.col("value").is_not_null())
        refuse_rows(undated, "An outcome has no release time.", "'available_at' is empty")
    return rows.drop_nulls("available_at")


def snapshot_dates(names: pl.Series) -> pl.Series:
    def last_date(name: str) -> datetime | None:
        for year, _, month, day in reversed(DATE_IN_NAME.findall(name)):
            with suppress(ValueError):
                return datetime(int(year), int(month), int(day), tzinfo=UTC)
        return None

    return pl.Series([last_date(name) for name in names], dtype=INSTANT)


def _is_excluded_file(name: str, excluded: Sequence[Exclusion]) -> bool:
    return any(each.file in (name, PurePosixPath(name).name) for each in excluded)


def _is_excluded(excluded: Sequence[Exclusion]) -> pl.Expr:
    matches = [pl.repeat(False, pl.len())]
    for one in excluded:
        if one.available_at:
            moment = parse_instant(one.available_at)
            matches.append(pl.col("dated") == moment)
            matches.append(pl.col("dated").is_not_null() & (pl.col("available_at") == moment))
        if one.source_release_id:
            matches.append(pl.col("source_release_id") == one.source_release_id)
    return pl.any_horizontal(matches).fill_null(False)


def _refuse_revisions_alone(published: pl.DataFrame, spec: ForecastSpec) -> None:
    published, spell = published.sort(KEY, maintain_order=True), spec.calendar.spell_moment
    at = pl.lit(pl.Series(Piece(spec, published).at))
    only_revised = pl.col("is_revision").all().over(KEY) & (at >= spec.holdout.grid.start)
    refuse_rows(
        published.filter(only_revised),
        "The plan scores first releases, but some outcomes are given only as revised.",
        lambda row: f"{spell(row['time'])} was last updated after it was first published",
        hint='add a row for each first release, or register revisions = "latest" under [protocol]',
    )


def _refuse_mixed_targets(rows: pl.DataFrame) -> None:
    """Refuse two runs of snapshots that lie side by side in one folder, and disagree.

    Only their names tell them apart, so each would pass for a revision of the other.
    """
    dates: dict[str, list[datetime]] = {}
    files = rows[FILE].unique().cast(pl.String)
    patterns = {name: DATE_IN_NAME.sub("*", name) for name in files}
    for name, date in zip(files, snapshot_dates(files), strict=True):
        if date:
            dates.setdefault(patterns[name], []).append(date)
    if len(dates) < 2:
        return
    named = rows.select(pl.col(FILE).cast(pl.String).replace(patterns), *KEY, "value")
    runs = named.drop_nulls("value").unique().partition_by(FILE, as_dict=True)
    for pair in combinations(sorted(dates), 2):
        one, other = (dates[pattern] for pattern in pair)
        is_together = len({PurePosixPath(pattern).parent for pattern in pair}) == 1
        # A run that was only renamed ends before the next begins.
        if not is_together or min(one) > max(other) or min(other) > max(one):
            continue
        ours, theirs = (runs.get((pattern,), named.clear()) for pattern in pair)
        shared = ours.join(theirs, on=KEY, how="semi")
        if len(shared.join(theirs, on=(*KEY, "value"), how="anti")):
            raise InvalidInput(
                "The snapshots seem to hold several targets, and have no column 'target'.",
                [f"{pattern} matches {len(dates[pattern]):,} file(s)" for pattern in pair],
                hint=f'give only one target, as in "{pair[0]}" or "{pair[1]}"',
            )


def _settled(rows: pl.DataFrame, declared: Declared) -> pl.DataFrame:
    """Return the rows sorted, with one value for each publication of an outcome."""
    if 0 < rows["dated"].null_count() < len(rows):
        rows = _without_undated_copies(rows, declared.calendar)
    if declared.repeated_times:
        rows = drop_repeats(rows, (FILE, *_PUBLICATION), "", declared)
    if has_repeats(rows, _PUBLICATION):
        rows = rows.filter(pl.struct(*_PUBLICATION, "value").is_first_distinct())
        _refuse_conflicts(rows, _PUBLICATION, declared)
    named = rows.drop_nulls("source_release_id")
    by_name = (*KEY, "source_release_id")
    _refuse_conflicts(named.unique([*by_name, "value"], maintain_order=True), by_name, declared)
    return rows.sort(_PUBLICATION)


def _without_undated_copies(rows: pl.DataFrame, calendar: Calendar) -> pl.DataFrame:
    """Drop undated copies of dated rows. Such a value may be a revision, not known at once."""
    dated, undated = rows.drop_nulls("dated"), rows.filter(pl.col("dated").is_null())
    copies = undated.drop_nulls("value").join(dated, on=KEY, how="semi", maintain_order="left")
    refuse_rows(
        copies.join(dated, on=(*KEY, "value"), how="anti", maintain_order="left"),
        "A file without release times disagrees with the dated releases.",
        lambda row: f"no release has this value for {calendar.spell_moment(row['time'])}",
        hint="give that file an available_at column or a date in its name, or leave it out",
    )
    return pl.concat([dated, undated.join(dated, on=KEY, how="anti", maintain_order="left")])


def _refuse_conflicts(rows: pl.DataFrame, keys: Sequence[str], declared: Declared) -> None:
    if not has_repeats(rows, keys):
        return
    conflicts = rows.filter(pl.struct(keys).is_duplicated())
    _refuse_mixed_targets(conflicts)
    first = conflicts.row(0, named=True)
    if first["dated"] is not None:
        line = f'{{ available_at = {format_instant(first["dated"])}, reason = "..." }}'
        hint = f"if that release is faulty, add exclude = [{line}] under [vintage]"
    elif conflicts[FILE].n_unique() > 1 and DATE_IN_NAME.search(first[FILE]):
        hint = 'if the files are dated snapshots, add release_lag = "4d" under [vintage]'
        hint += ", with the delay from a name's date to its release"
    else:
        hint = "give revisions an available_at column, or "
        hint += declared.advice('repeated_times = "first" (or "last")')
    if isinstance(declared.calendar, Months):
        hint += f"; the plan counts {declared.calendar.name}, so each series has one value in each"
    if not first["series"]:
        hint += f"; if there are several series, {declared.column_advice({'series': 'its header'})}"
    named = KEY if first["dated"] is None and keys == _PUBLICATION else keys
    raise InvalidInput(
        "The outcomes have conflicting values for one time and release.",
        describe_repeats(conflicts, named, declared.calendar),
        hint=hint,
    )
