"""What a forecast plan reads: its extract, its spans and its survey."""

import random
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support.forecasting import FIRST, HOUR, at, contract, noisy, submission, vintage, walk
from support.own_code import write_files
from support.sketching import sketch_values

from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast import EVALUATOR
from foreseal.evaluators.forecast.extract import Cut
from foreseal.evaluators.forecast.outcomes import read_outcomes
from foreseal.evaluators.forecast.pieces import Piece
from foreseal.evaluators.forecast.spec import ForecastSpec
from foreseal.evaluators.shared.extracts import Extract
from foreseal.sandbox.confinement import prepare_sandbox
from foreseal.study.opened import _GATE_KEY, Data, OpenedPlan
from foreseal.study.schedule import so_far
from foreseal.study.settings import Exclusion
from foreseal.tables import spool

CODE = "def total(known):\n    return [sum(h.values.sum() for h in known.histories.values())] * 2\n"
BASELINES = ["persistence", "drift_4h", "seasonal_naive_6h", "ema_return_4h"]


class Case:
    """A synthetic study with seeded options, on data that runs well past it at both ends."""

    def __init__(self, seed, folder, blind=False):
        self.folder, self.rng = folder, random.Random(seed)
        rng, protocol, family = self.rng, {"bootstrap": {"replicates": 100}}, {"strata": {}}

        def chance(share=0.35):
            return rng.random() < share

        every = rng.choice([2, 4])
        protocol["origins"] = {"last": at(48), "every": f"{every}h"}
        protocol["origins"]["except"] = [at(0), at(8)] if chance(0.2) else []
        protocol["scale"] = rng.choice(["level", "log1p", "log_return"])
        horizons = [0 if protocol["scale"] != "log_return" and chance() else 2, 6]
        protocol["horizons"] = [f"{hours}h" for hours in horizons]
        protocol["revisions"] = rng.choice(["first", "latest"])
        protocol["series"] = ["b", "a"] if chance(0.5) else None
        if protocol["scale"] == "log_return" and chance():
            protocol["units"] = {"outcomes": "log_return", "predictions": "log_return"}
        comparators = rng.sample(BASELINES, rng.randrange(3)) or ["old"]
        if chance():
            protocol["walk_forward"] = {"train_from": at(-60), "fold": "12h"}
            protocol["walk_forward"]["choices"] = ["persistence", "drift_4h", "ar1"]
            comparators += rng.sample(["ar1", "best_simple"], rng.randrange(3))
        elif chance(0.6):
            protocol["selection"] = {"first": at(-40), "last": at(-12)}
        if {"walk_forward", "selection"} & protocol.keys() and chance(0.5):
            family["strata"]["trend"] = ["down", "up"]
            family["rules"] = {
                "trend": {"rule": rng.choice(["trend", "volatility"]), "window": "6h"}
            }
        if chance():
            family["strata"]["side"], family["membership"] = ["left", "right"], "sides.csv"
            self._write_membership(["a", "b", "c"] if chance(0.5) else None)
        if chance(0.6):
            protocol["cutoff_schedule"] = [at(rng.choice([-5, 1, 9])), at(29), at(70)]
            protocol["timing"] = "prospective" if chance(0.5) else "retrospective"
        elif chance(0.5):
            protocol["shadow"] = {"first": at(rng.choice([80, 81])), "days": 1}
        candidates = {"comparators": comparators, "outputs": {"new": "point"}}
        if blind:
            candidates |= {"functions": {"new": "model:total"}, "code": ["model.py"]}
        lag = rng.choice([0, 0, 1, 3])
        read = {"release_lag": f"{lag}h"} if lag else {}
        if is_hub := chance(0.2):
            protocol["hub"] = {"target": "flu"}
        protocol = {key: value for key, value in protocol.items() if value is not None}
        self.terms = contract(protocol=protocol, candidates=candidates, family=family, vintage=read)
        self.design = EVALUATOR.design(self.terms)

        self.is_regular = chance(0.4)
        self.exclude = [Exclusion(available_at=at(20), reason="faulty")] if chance() else []
        self.rows = self._publications(seed, lag)
        if is_hub:
            other = self.rows.with_columns(pl.col("value") + 7, target=pl.lit("cold"))
            self.rows = pl.concat([self.rows.with_columns(target=pl.lit("flu")), other])
        truth, self.logged = walk(-100, 130, ["a", "b"], seed), []
        origins = sorted({*range(0, 49, every), *range(80, 104)})
        for model in self.design.submitted_models:
            rows = noisy(truth, model, 0.01, origins, horizons)
            rows = rows.drop("q10", "q50", "q90") if model == "new" else rows
            self.logged.append(submission(self.terms, rows, FIRST + rng.choice([-9, 15]) * HOUR))

    def _write_membership(self, series):
        table = walk(-20, 110, series).rename({"time": "origin_at"})
        sides = self.rng.choices(["left", "right"], k=len(table))
        table.with_columns(side=pl.Series(sides)).write_csv(self.folder / "sides.csv")

    def _publications(self, seed, lag):
        """Regular data has every value on time. The rest has gaps, delays and revisions."""
        rows = walk(-100, 130, ["a", "b", "c"], seed).with_columns(pl.col("value") / 100)
        if self.is_regular:
            return rows.with_columns(available_at=pl.col("time") + lag * HOUR)
        hour = (pl.col("time") - FIRST).dt.total_hours()
        gaps = {"a": (-self.rng.randrange(20), 2), "b": (-52, -38), "c": (-70, 200)}
        for name, ends in gaps.items():
            rows = rows.filter((pl.col("series") != name) | ~hour.is_between(*ends))
        rng, parts = np.random.default_rng(seed), []
        for wait in (self.rng.choice([0, 5]), 9, 40):
            part = rows.filter(rng.random(len(rows)) < 0.7)
            value = pl.when(pl.Series(rng.random(len(part)) > 0.05)).then(
                pl.col("value") + wait / 99
            )
            parts.append(part.with_columns(value, available_at=pl.col("time") + wait * HOUR))
        return pl.concat(parts)

    def vintages(self, rows=None):
        """By analysis, its data. What arrives is a little more than was published by then."""
        rows, found = self.rows if rows is None else rows, {}
        whole = replace(vintage(self.folder, rows), exclude=self.exclude)
        for number, one in enumerate(self.design.analyses):
            found[one.id] = whole
            if one.arrives:
                known = rows.filter(pl.col("available_at") <= one.due + 3 * HOUR)
                found[one.id] = replace(
                    vintage(self.folder, known, f"{number}.parquet"), exclude=self.exclude
                )
        return found

    def extracted(self, vintages):
        """The same vintages as extracts, with no other file left."""
        made = {}
        for data in {id(data): data for data in vintages.values()}.values():
            extract = EVALUATOR.extract(self.terms, data, self.folder)
            assert EVALUATOR.glance(self.terms, data).extract == extract.digest
            assert (
                EVALUATOR.family_digest(self.terms, self.folder, Data({})) == extract.family_digest
            )
            extract.write(path := self.folder / f"{len(made)}.extract")
            made[id(data)] = Data({}, exclude=data.exclude, extract=path)
        for path in [*self.folder.glob("*.parquet"), *self.folder.glob("*.csv")]:
            path.unlink()
        return {name: made[id(data)] for name, data in vintages.items()}

    def evaluate(self, vintages, analyses=slice(None), **fields):
        design = self.design
        opened = self.terms, design.tests, design.analyses[analyses], vintages, self.folder
        return EVALUATOR.evaluate(OpenedPlan(_GATE_KEY, *opened, self.logged, **fields))

    def in_turn(self, vintages):
        """The findings after each analysis, each carried on from the one before."""
        found = []
        for number in range(len(self.design.analyses)):
            analyses = slice(number, number + 1)
            earlier = so_far(found) if found else None
            found.append(facts(self.evaluate(vintages, analyses, earlier=earlier)))
        return found

    def changed_outside(self, span, first=None):
        time, first = pl.col("time"), first or span.first
        inside = (time <= span.last) & (time >= first if first else True)
        inside &= pl.col("series").is_in(span.series) if span.series else True
        noise = pl.Series(np.random.default_rng(0).uniform(1.1, 2, len(self.rows)))
        value = pl.when(inside).then("value").otherwise(pl.col("value") * noise)
        return self.rows.with_columns(value)


def facts(findings):
    return replace(findings, outputs={}, unreplayed={})


SEEDS = range(24)


def values_read(terms, data):
    """Return the values that a survey sketches, having checked that it sketches just those."""
    spec = ForecastSpec(terms)
    values = Cut(Piece(spec, read_outcomes(spec, data))).values()
    sketches = filter(None, EVALUATOR.glance(terms, data).values.sketches())
    hashes = [row for sketch in sketches for row in sketch.rows.tolist()]
    assert sorted(hashes) == sketch_values(values).rows.tolist()
    return values


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_small_abridged_pieces_give_what_all_the_rows_at_once_do(tmp_path, monkeypatch, seed):
    case = Case(seed, tmp_path)
    vintages = case.vintages()
    last = vintages[case.design.analyses[-1].id]

    def pinned():
        found = EVALUATOR.glance(case.terms, last)
        digests = [sketch and sketch.digest for sketch in found.values.sketches()]
        return replace(found, values=None), digests, found.values.until

    with monkeypatch.context() as patch:
        patch.setattr(Piece, "needed", lambda piece, _: np.ones(len(piece.rows), bool))
        expected = pinned(), facts(case.evaluate(vintages))
    monkeypatch.setattr(spool, "PIECE_ROWS", 100)
    assert (pinned(), facts(case.evaluate(vintages))) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_an_extract_gives_the_findings_of_the_whole_files(tmp_path, seed):
    case = Case(seed, tmp_path)
    vintages = case.vintages()
    expected = case.in_turn(vintages)
    assert any(row.scored for row in so_far(expected).attempts)
    assert case.in_turn(case.extracted(vintages)) == expected


@pytest.mark.parametrize("seed", range(2))
def test_a_blind_function_gives_the_same_from_an_extract_when_run_or_replayed(tmp_path, seed):
    case = Case(seed, tmp_path, blind=True)
    write_files(tmp_path, {"model.py": CODE})
    sandbox = prepare_sandbox((), code_folder=tmp_path, hidden=[], required=False)
    vintages = case.vintages()
    expected = case.evaluate(vintages, sandbox=sandbox)
    assert any(row.scored for row in expected.attempts if row.model == "new")
    extracts = case.extracted(vintages)
    assert facts(case.evaluate(extracts, recorded=expected.outputs)) == facts(expected)
    assert facts(case.evaluate(extracts, sandbox=sandbox)) == facts(expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_value_outside_what_an_analysis_releases_changes_its_findings(tmp_path, seed):
    case = Case(seed, tmp_path)
    vintages = case.vintages()
    reaches = {n: EVALUATOR.glance(case.terms, data).reaches.get(n) for n, data in vintages.items()}
    assert not (case.is_regular and not case.exclude and any(reaches.values()))
    expected = [None, *case.in_turn(vintages)]
    for number, one in enumerate(case.design.analyses):
        changed = case.vintages(case.changed_outside(one.released, reaches[one.id]))
        found = case.evaluate(changed, slice(number, number + 1), earlier=expected[number])
        assert facts(found) == expected[number + 1]


@pytest.mark.parametrize("seed", range(4))
def test_no_value_outside_the_training_span_changes_what_is_said_of_it(tmp_path, seed):
    case = Case(seed, tmp_path)
    period = {"selection": {"first": at(-60), "last": at(-8)}, "series": ["a", "b"]}
    if seed % 2:
        period["walk_forward"] = {"train_from": at(-70), "fold": "12h"}
    comparators = ["drift_4h", "best_simple" if seed % 2 else "persistence"]
    period["bootstrap"] = {"replicates": 2000}
    terms = contract(400, protocol=period, candidates={"comparators": comparators})
    case.rows = case.rows.unique(["series", "time", "available_at"], keep="first").drop(
        "target", strict=False
    )

    def said(rows):
        data = vintage(tmp_path, rows)
        sizing = EVALUATOR.size(terms, tmp_path, data, pilot=False)
        assert set(sizing.warnings) - set(sizing.from_data) == set(blind.warnings)
        return (
            sizing,
            EVALUATOR.training_data(terms, data).rows(),
            EVALUATOR.score_training(terms, data, {}),
        )

    blind = EVALUATOR.size(terms, tmp_path, Data({}), pilot=False)
    assert (blind.estimates, blind.from_data) == ({}, ())
    span, expected = EVALUATOR.design(terms).training, said(case.rows)
    assert said(case.changed_outside(span)) == expected
    assert said(case.changed_outside(span, FIRST - 30 * HOUR)) != expected


def hours(column):
    return sorted({(time - FIRST) // HOUR for time in column})


def test_an_extract_holds_no_other_series_period_step_or_column(tmp_path):
    protocol = {"series": ["a"], "horizons": ["2h"], "origins": {"every": "2h"}, "cutoff": at(12)}
    family = {"strata": {"side": ["left", "right"]}, "membership": "sides.csv"}
    candidates = {"comparators": ["drift_4h"]}
    terms = contract(9, protocol=protocol, family=family, candidates=candidates)
    rows = walk(-30, 30, ["a", "b"]).with_columns(available_at="time", note=pl.lit("secret"))
    late = rows.with_columns(pl.col("value") + 1, available_at=FIRST + 40 * HOUR)
    rows.rename({"time": "origin_at"}).with_columns(side=pl.lit("left")).write_csv(
        tmp_path / "sides.csv"
    )
    data = vintage(tmp_path, pl.concat([rows, late]))
    extract, survey = EVALUATOR.extract(terms, data, tmp_path), EVALUATOR.survey(terms, data)
    (kept,), (membership,) = extract.outcomes.values(), extract.family.values()
    read = rows.filter(
        pl.col("time").is_in([FIRST + h * HOUR for h in range(-4, 11, 2)]), series="a"
    )
    assert kept.columns == ["series", "time", "value", "available_at", "first_available_at"]
    assert kept[:, :3].equals(read.select("series", "time", "value"))
    assert values_read(terms, data).equals(kept[:, :3])
    assert membership.columns == ["origin_at", "series", "side"]
    assert (hours(membership["origin_at"]), set(membership["series"])) == ([0, 2, 4, 6, 8], {"a"})

    read.reverse().drop("note").write_csv(tmp_path / "twin.csv")
    twin = Data({"twin.csv": tmp_path / "twin.csv"})
    assert EVALUATOR.survey(terms, twin).extract == survey.extract == extract.digest
    edited = vintage(tmp_path, read.with_columns(pl.col("value") + (pl.col("time") == FIRST) / 1e9))
    assert EVALUATOR.survey(terms, edited).extract != extract.digest
    extract.write(tmp_path / "extract")
    assert Extract.read(tmp_path / "extract").family_digest == extract.family_digest


def test_the_digest_does_not_depend_on_the_order_of_rows_or_series(tmp_path):
    terms, rows = contract(4), walk(0, 9, ["é", "b", "Z", "a"])
    for order in (rows, rows.sample(fraction=1, shuffle=True, seed=1)):
        extract = EVALUATOR.extract(terms, vintage(tmp_path, order), tmp_path)
        kept = extract.outcomes["publications"].select("series", "time").rows()
        assert kept == sorted(kept)
        assert extract.outcomes["series"]["series"].to_list() == ["Z", "a", "b", "é"]


def test_a_survey_says_how_far_back_a_gap_takes_a_baseline(tmp_path):
    terms = contract(candidates={"comparators": ["drift_2h"]})
    assert EVALUATOR.design(terms).analyses[0].released.first == FIRST - 2 * HOUR
    rows = walk(-30).filter(~pl.col("time").is_between(FIRST - 9 * HOUR, FIRST))
    survey = EVALUATOR.survey(terms, vintage(tmp_path, rows))
    assert survey.reaches == {"final": FIRST - 12 * HOUR}
    assert hours(values_read(terms, vintage(tmp_path, rows))["time"]) == [
        -12,
        -11,
        -10,
        *range(1, 123),
    ]


def test_values_include_earlier_outcomes_and_each_distinct_revision(tmp_path):
    terms = contract(4, protocol={"selection": {"first": at(-6), "last": at(-5)}})
    earlier = vintage(tmp_path, walk(-9, -1), "earlier.parquet").outcomes
    rows = pl.concat(
        walk(0, 9).with_columns(value=value, available_at=pl.col("time") + wait * HOUR)
        for wait, value in enumerate([1.0, 1.0, 2.0, pl.lit(None, pl.Float64), 1.0])
    )
    values = values_read(terms, Data(vintage(tmp_path, rows).outcomes, earlier))
    assert hours(values["time"]) == list(range(-6, 7))
    assert values.filter(time=FIRST).rows() == [("", FIRST, 1.0), ("", FIRST, 2.0)]
    sealed = EVALUATOR.glance(terms, Data({}, earlier))
    assert hours(values_read(terms, Data({}, earlier))["time"]) == list(range(-6, 0))
    assert sealed.extract is None


@pytest.mark.parametrize(
    ("columns", "target", "headers", "declared", "found"),
    [
        ({}, None, ["Value", "wind"], None, {"value"}),
        ({"value": "value"}, None, ["Value", "wind"], {"value"}, {"value"}),
        ({"value": "Wind Speed"}, None, ["value", "wind_speed"], {"windspeed"}, {"windspeed"}),
        ({"value": "y"}, "flu", ["y", "target"], {"y flu"}, {"y flu"}),
        ({}, "flu", ["value"], None, {"value", "value flu"}),
        ({}, None, ["value", "target"], None, None),
    ],
)
def test_what_was_measured_is_the_header_as_found(
    tmp_path, columns, target, headers, declared, found
):
    protocol = {"hub": {"target": target}} if target else {}
    terms = contract(protocol=protocol, vintage={"columns": columns})
    cells = {name: pl.lit("flu") if name == "target" else pl.col("value") for name in headers}
    data = vintage(tmp_path, walk().select("time", **cells))
    assert EVALUATOR.design(terms).measured == declared
    assert EVALUATOR.survey(terms, data).measured == EVALUATOR.glance(terms, data).measured == found


@pytest.mark.parametrize(
    "text",
    [
        f"time,value\n{at(1)},7319x\n",
        f"time,value\n{at(1)},-7319\n",
        f"time,value\n{at(1)},7319\n{at(1)},7319.5\n",
        f"time,value\n7319.25,{at(1)}\n",
        f"time,value,available_at\n{at(1)},7319,\n",
        f"time,value\n{at(1)},7319,7319\n",
        f"time,other\n{at(1)},7319\n",
        f"{at(1)},7319\n",
    ],
)
def test_a_refusal_shows_no_value(tmp_path, text):
    with pytest.raises(InvalidInput) as refusal:
        EVALUATOR.survey(
            contract(protocol={"scale": "log1p"}), Data(write_files(tmp_path, {"o.csv": text}))
        )
    assert "7319" not in str(refusal.value)


@pytest.mark.parametrize("row", [f"{at(0)},7319", "7319.25,left"])
def test_a_refusal_of_a_membership_table_shows_no_cell(tmp_path, row):
    write_files(tmp_path, {"sides.csv": f"origin_at,side\n{row}\n"})
    terms = contract(family={"strata": {"side": ["left", "right"]}, "membership": "sides.csv"})
    with pytest.raises(InvalidInput, match="row 2") as refusal:
        EVALUATOR.family_digest(terms, tmp_path, Data({}))
    assert "7319" not in str(refusal.value)
