"""Which strata each series and origin belongs to, from a pinned table or a registered rule."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast.archive import Archive, Flags, Times
from foreseal.evaluators.forecast.baselines import Past
from foreseal.evaluators.forecast.settings import (
    Measure,
    StrataRule,
)
from foreseal.evaluators.forecast.spec import ForecastSpec
from foreseal.evaluators.shared.disclosure import too_few
from foreseal.evaluators.shared.extracts import Extract, Frames
from foreseal.records import Json
from foreseal.stats.inference import Floats
from foreseal.study.names import fixed_part, portable_name, within
from foreseal.tables import Column
from foreseal.tables.folders import is_side_file
from foreseal.tables.instants import INSTANT
from foreseal.tables.positions import positions, positions_of
from foreseal.tables.reader import read_table
from foreseal.tables.repeats import drop_repeats
from foreseal.tables.sources import table_files

_LABELS_SHOWN = 50
_MEMBERSHIP = "membership"


@dataclass(frozen=True)
class Strata:
    """The strata that each series and origin belongs to."""

    names: Sequence[str | None]
    """None, for every attempt, and then labels such as `regime=up`."""
    members: Flags
    """By stratum, series and origin."""
    cutpoints: Json
    """By rule and series."""
    thin: frozenset[tuple[str, str]] = frozenset()
    """The rules and series whose cutpoints come from so few values that they count as data."""

    @classmethod
    def none(cls, series: int, origins: int) -> "Strata":
        return cls([None], np.ones((1, series, origins), dtype=bool), {})


def assign(
    archive: Archive, origins: Times, membership: pl.DataFrame | None, cutpoints: Json
) -> Strata:
    """Return a stage's strata. The `cutpoints` of an earlier stage stay frozen."""
    spec, series = archive.spec, archive.series
    family, cutpoints = spec.family, dict(cutpoints)
    members = [np.ones((len(series), len(origins)), dtype=bool)]
    thin: set[tuple[str, str]] = set()
    for name, labels in sorted(family.strata.items()):
        if rule := family.rules.get(name):
            frozen, values = cutpoints.get(name, {}), _training_measures(archive, rule)
            cutpoints[name] = _cutpoints(values, len(labels)) | frozen
            thin |= {(name, one) for one in values.keys() - frozen if too_few(len(values[one]))}
            cuts = [cutpoints[name].get(one, [np.nan] * (len(labels) - 1)) for one in series]
            measure = _measure(Past(archive, origins), rule)
            codes = (measure[:, None, :] > np.array(cuts)[:, :, None]).sum(axis=1)
            codes[np.isnan(measure) | np.isnan(cuts).any(axis=1, keepdims=True)] = -1
        else:
            assert membership is not None
            codes = _listed(archive, membership, name, origins)
        members += [codes == code for code in range(len(labels))]
    return Strata([None, *spec.strata], np.array(members), cutpoints, frozenset(thin))


def _as_planned(name: str, labels: Sequence[str]) -> pl.Expr:
    """Respell truth values and whole numbers, which each format prints in its own way."""
    spellings: dict[str, str] = {}
    for label in labels:
        if label.lower() in ("true", "false"):
            spellings |= dict.fromkeys((label.lower(), label.title(), label.upper()), label)
        elif (whole := label.removesuffix(".0")).removeprefix("-").isdecimal():
            spellings |= dict.fromkeys((whole, f"{whole}.0"), label)
    return pl.col(name).replace(spellings | {label: label for label in labels})


def read_membership(spec: ForecastSpec, folder: Path) -> pl.DataFrame | None:
    """Return `origin_at`, `series` if the table has it, and each listed stratum's labels."""
    path = spec.family.membership
    if path is None:
        return None
    listed, declared = _listed_strata(spec), spec.reading_membership
    layout = [Column("origin_at", "time", names_step=True), Column("series", "text", optional=True)]
    if spec.from_end:
        # The origins are unknown until the vintage is read, so a series has one label for all.
        layout = [Column("series", "text")]
    layout += [Column(name, "text", blank=True) for name in listed]
    files = _membership_files(folder, path).items()
    parts = [read_table(file, name, declared, layout) for name, file in files]
    if len({frozenset(part.columns) for part in parts}) > 1:
        raise InvalidInput(f"Only some of the files in {path} have a column 'series'.")
    table = pl.concat(parts, how="diagonal")
    table = table.with_columns(_as_planned(name, labels) for name, labels in listed.items())
    problems = [
        f"row {row}: {name} is not one of {', '.join(labels)}"
        for name, labels in listed.items()
        for row in table.filter(~pl.col(name).is_in(labels))["row"].head(_LABELS_SHOWN)
    ]
    if problems:
        hint = "correct the labels, or list them in family.strata"
        raise InvalidInput(f"{path} has labels that the plan does not.", problems, hint=hint)
    keys = [key for key in ("origin_at", "series") if key in table.columns]
    return drop_repeats(table, keys, path, declared).select(*keys, *listed)


def _membership_files(folder: Path, path: str) -> dict[str, Path]:
    """Return the table's one file, or the parts that a folder or a glob stands for."""
    path = portable_name(path)
    if (folder / path).is_file():
        return {path: folder / path}
    top = path if (folder / path).is_dir() else fixed_part(path)
    files = {}
    below = os.walk(folder / top, followlinks=True)
    for file in sorted(Path(parent, name) for parent, _, names in below for name in names):
        inner = file.relative_to(folder / top)
        if not any(part[0] == "." or is_side_file(part) for part in inner.parts):
            files[portable_name(f"{top}/{inner}")] = file
    return table_files(within(files, [path]))


def family_frames(spec: ForecastSpec, folder: Path) -> Frames:
    """Return the family's part of an extract: the membership of the planned origins and series."""
    table = read_membership(spec, folder)
    if table is None:
        return {}
    if spec.protocol.series and "series" in table.columns:
        table = table.filter(pl.col("series").is_in(spec.protocol.series))
    if spec.from_end:
        return {_MEMBERSHIP: table.sort("series")}
    origins = pl.Series([origin for stage in spec.stages for origin in stage.origins])
    table = table.filter(positions(spec.calendar, pl.col("origin_at")).is_in(origins.implode()))
    # Where the outcomes name no series, the last row of an origin counts, so their order stays.
    return {_MEMBERSHIP: table.sort("origin_at", maintain_order=True)}


def extracted_membership(spec: ForecastSpec, extract: Extract) -> pl.DataFrame | None:
    if spec.family.membership is None:
        return None
    has_series = "series" in extract.frames.get(_MEMBERSHIP, ())
    texts = ["series", *_listed_strata(spec)] if has_series else _listed_strata(spec)
    times = {} if spec.from_end else {"origin_at": INSTANT}
    schema = pl.Schema({**times, **dict.fromkeys(texts, pl.String())})
    return extract.table(_MEMBERSHIP, schema)


def _listed_strata(spec: ForecastSpec) -> dict[str, Sequence[str]]:
    """Return the labels of the strata that no rule assigns."""
    family = spec.family
    return {
        name: family.strata[name] for name in sorted(family.strata.keys() - family.rules.keys())
    }


def _listed(archive: Archive, table: pl.DataFrame, name: str, origins: Times) -> Times:
    labels, series = archive.spec.family.strata[name], archive.series
    given = _positions(table[name], labels)
    codes = np.full((len(series), len(origins)), -1)
    if archive.spec.from_end:
        rows = _positions(table["series"], series)
        codes[rows[rows >= 0]] = given[rows >= 0, None]
        return codes
    times = positions_of(archive.spec.calendar, table["origin_at"])
    columns = np.searchsorted(origins, times).clip(max=len(origins) - 1)
    planned = origins[columns] == times
    if "series" in table.columns and list(series) != [""]:
        rows = _positions(table["series"], series)
        planned &= rows >= 0
        codes[rows[planned], columns[planned]] = given[planned]
    else:
        codes[:, columns[planned]] = given[planned]
    return codes


def _positions(column: pl.Series, labels: Sequence[str]) -> Times:
    codes = column.cast(pl.Enum(labels), strict=False).to_physical()
    return codes.cast(pl.Int64).fill_null(-1).to_numpy()


def _measure(past: Past, rule: StrataRule) -> Floats:
    window = past.archive.spec.calendar.length(rule.window)
    return past.change(window) if rule.rule is Measure.TREND else past.volatility(window)


def _training_measures(archive: Archive, rule: StrataRule) -> dict[str, Floats]:
    training = archive.spec.training
    assert training is not None
    measures = _measure(
        Past(archive, np.arange(training.start, training.stop, training.step)), rule
    )
    return {name: own[np.isfinite(own)] for name, own in zip(archive.series, measures, strict=True)}


def _cutpoints(measures: dict[str, Floats], labels: int) -> dict[str, list[float]]:
    return {
        series: np.quantile(known, np.arange(1, labels) / labels).tolist()
        for series, known in measures.items()
        if len(known) >= labels
    }
