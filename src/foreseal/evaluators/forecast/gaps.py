"""What models have not forecast at the origins of a submission, told without any outcome."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from operator import itemgetter

import polars as pl

from foreseal.evaluators.forecast.layouts import KEY
from foreseal.evaluators.forecast.spec import ForecastSpec
from foreseal.evaluators.forecast.submissions import load_predictions
from foreseal.evaluators.interface import Gap
from foreseal.study.opened import Submission
from foreseal.tables.positions import positions
from foreseal.words import count, listed

_NAMED = 6
_POINT, _QUANTILES = "needs a point", "needs quantiles"


def gaps(spec: ForecastSpec, new: Submission, earlier: Sequence[Submission]) -> Iterator[Gap]:
    ours = load_predictions(new)
    near = [load_predictions(one) for one in earlier if one.targets.intersect(new.targets)]
    rows = pl.concat([*near, ours], how="diagonal").unique(KEY, keep="last", maintain_order=True)
    rows = rows.join(ours.select("origin_at").unique(), on="origin_at", how="semi")
    origin, target = (positions(spec.calendar, pl.col(n)) for n in ("origin_at", "target_at"))
    models, is_ok = rows["model"].unique(), pl.col("status") == "ok"
    rows = rows.with_columns(
        (is_ok & pl.col("model").is_in([*filter(spec.gives_point, models)])).alias(_POINT),
        (is_ok & pl.col("model").is_in([*filter(spec.gives_quantiles, models)])).alias(_QUANTILES),
        lead=target - origin,
    )
    series = spec.protocol.series or sorted(rows["series"].unique())
    given = set(ours.select("model", "origin_at").unique().rows())
    rounds = rows.sort("origin_at", maintain_order=True).group_by(
        "origin_at", "model", maintain_order=True
    )
    found = rounds.agg("series", "lead", *_faults(spec)).iter_rows(named=True)
    for at, at_origin in groupby(found, itemgetter("origin_at")):
        moment, by_model = spec.calendar.spell_moment(at), {own["model"]: own for own in at_origin}
        for model, own in by_model.items():
            if (model, at) in given:
                held = set(zip(own["series"], own["lead"], strict=True))
                for text in (*_absent(spec, held, series), *_unusable(spec, own)):
                    yield Gap(model, at, f"{model} at {moment}: {text}")
        for model in spec.submitted:
            if model in spec.registered and model not in by_model:
                yield Gap(model, at, f"{model} at {moment}: no forecast yet")


def _absent(spec: ForecastSpec, held: set[tuple[str, int]], series: Sequence[str]) -> Iterator[str]:
    horizons = dict(zip(spec.horizons, spec.horizon_names, strict=True))
    named, leads = {name for name, _ in held}, {lead for _, lead in held}
    if absent := [name for name in series if name not in named]:
        yield f"series {listed(absent, _NAMED)}"
    if absent := [name for lead, name in horizons.items() if lead not in leads]:
        yield f"horizon {listed(absent, _NAMED)}"
    holes = [
        f"{name} at {horizons[lead]}"
        for name in series
        for lead in horizons
        if name in named and lead in leads and (name, lead) not in held
    ]
    if holes:
        yield f"series {listed(holes, _NAMED)}"


def _faults(spec: ForecastSpec) -> Iterator[pl.Expr]:
    """Count the forecasts that lack each value they need, that lack any, and that fall."""
    point, *quantiles = spec.value_columns
    lacking = {
        name: ~pl.col(name).is_finite().fill_null(False) & pl.col(needed_as)
        for name, needed_as in [(point, _POINT), *((one, _QUANTILES) for one in quantiles)]
    }
    falls = (pl.col(high) < pl.col(low) for low, high in pairwise(quantiles))
    yield from (flags.sum().alias(name) for name, flags in lacking.items())
    yield pl.any_horizontal(lacking.values()).sum().alias("failed")
    yield (pl.any_horizontal(False, *falls) & pl.col(_QUANTILES)).sum().alias("crossed")


def _unusable(spec: ForecastSpec, faults: Mapping[str, int]) -> Iterator[str]:
    """Name the values for want of which forecasts would count as failed."""
    if failed := faults["failed"]:
        names = ["the point", *(f"quantile {level:g}" for level in spec.levels)]
        lacking = [name for name, c in zip(names, spec.value_columns, strict=True) if faults[c]]
        yield f"a finite value for {listed(lacking, _NAMED)}, in {count(failed, 'forecast')}"
    if crossed := faults["crossed"]:
        yield f"quantiles in rising order, in {count(crossed, 'forecast')}"
