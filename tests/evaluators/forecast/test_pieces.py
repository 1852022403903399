"""A panel gives the same however it is saved, and in however many pieces it is read."""

from dataclasses import replace

import msgspec
import numpy as np
import polars as pl
import pytest
from support.forecasting import evaluate
from support.panels import contract, month, panel, predictions

from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast import EVALUATOR, archive, packing, submissions
from foreseal.evaluators.forecast.extract import Outcomes
from foreseal.evaluators.forecast.spec import ForecastSpec
from foreseal.evaluators.shared.extracts import Extract
from foreseal.report.tables import write_pieces
from foreseal.study.opened import Data
from foreseal.tables import samples, spool, structured

TERMS = contract(protocol={"season": 12, "primary": "mase"})


def saved(folder, *parts, suffix="parquet"):
    files = {f"{number}.{suffix}": folder / f"{number}.{suffix}" for number in range(len(parts))}
    for part, path in zip(parts, files.values(), strict=True):
        getattr(part, f"write_{suffix}")(path)
    return Data(files)


@pytest.fixture
def in_pieces(monkeypatch):
    def cut():
        monkeypatch.setattr(spool, "PIECE_ROWS", 900)
        monkeypatch.setattr(structured, "BATCH_ROWS", 700)

    return cut


def learnt(data, folder):
    survey = EVALUATOR.survey(TERMS, data)
    sketches = msgspec.msgpack.encode(survey.values.sketches(), enc_hook=lambda a: a.tobytes())
    counts = EVALUATOR.count(TERMS, EVALUATOR.design(TERMS).analyses, survey.keys, [])
    sizing = EVALUATOR.size(TERMS, folder, data, pilot=False)
    assert EVALUATOR.size(TERMS, folder, replace(data, read=survey.read), pilot=False) == sizing
    training = EVALUATOR.training_data(TERMS, data).rows()
    return replace(survey, values=None, keys=None, read=None), sketches, counts, sizing, training


def test_neither_order_nor_files_nor_pieces_change_what_is_learnt(tmp_path, monkeypatch, in_pieces):
    # The sketches are thinned, as those of a long table are.
    for name, size in {"KEPT_CELLS": 2000, "KEPT_HASHES": 300, "_UNBROKEN_CELLS": 90}.items():
        monkeypatch.setattr(samples, name, size)
    rows = panel()
    expected = learnt(saved(tmp_path, rows), tmp_path)
    in_pieces()
    shuffled = rows.sample(fraction=1, shuffle=True, seed=1)
    assert learnt(saved(tmp_path, rows), tmp_path) == expected
    assert learnt(saved(tmp_path, rows.sort("ds"), suffix="csv"), tmp_path) == expected
    assert learnt(saved(tmp_path, *shuffled.iter_slices(500)), tmp_path) == expected


def test_an_extract_gives_the_same_scales_wherever_it_is_cut(tmp_path, in_pieces):
    data, spec, path = saved(tmp_path, panel()), ForecastSpec(TERMS), tmp_path / "extract"
    whole = EVALUATOR.extract(TERMS, data, tmp_path)
    expected = Outcomes.of(spec, spec.holdout, whole).abridged
    assert len(expected.publications) < len(whole.outcomes["publications"]) / 4
    in_pieces()
    within_series = {"publications": lambda: whole.outcomes["publications"].iter_slices(777)}
    for extract in (
        EVALUATOR.extract(TERMS, data, tmp_path),
        Extract(whole.outcomes | within_series),
    ):
        extract.write(path)
        read = Extract.read(path)
        assert read.digest == whole.digest
        assert "publications" not in read.frames
        found = Outcomes.of(spec, spec.holdout, read).abridged
        assert found.publications.equals(expected.publications)
        assert found.scales.absolute.tolist() == expected.scales.absolute.tolist()


def test_a_scale_that_only_old_values_give_is_counted(tmp_path):
    rows = panel(stagger=1).filter(~pl.col("ds").is_between(month(22), month(40)))
    keys = EVALUATOR.survey(TERMS, saved(tmp_path, rows)).keys
    (count,) = EVALUATOR.count(TERMS, EVALUATOR.design(TERMS).analyses, keys, [])
    assert count.models["persistence"].scorable == 60 * 6


def test_faults_are_found_between_distant_rows_and_leave_no_export(tmp_path, in_pieces):
    in_pieces()
    rows = panel()
    conflicting = saved(tmp_path, rows[-1].with_columns(y=1.0), rows)
    with pytest.raises(InvalidInput, match="conflicting values") as refusal:
        write_pieces(EVALUATOR.training_pieces(TERMS, conflicting), tmp_path / "training.csv")
    assert f"0.parquet, row 1 and 1.parquet, row {len(rows)}" in refusal.value.problems[0]
    assert not (tmp_path / "training.csv").exists()
    respelled = rows[-1].with_columns(unique_id=pl.lit("S059"), ds=month(99))
    with pytest.raises(InvalidInput, match="spelled both"):
        EVALUATOR.survey(TERMS, saved(tmp_path, rows, respelled))


def test_predictions_score_the_same_when_placed_a_few_at_a_time(tmp_path, monkeypatch):
    outcomes = panel()
    given = predictions(outcomes).gather_every(7, 1)
    whole = evaluate(tmp_path, TERMS, outcomes, given)
    monkeypatch.setattr(packing, "_PART_ROWS", 11)
    cut = evaluate(tmp_path, TERMS, outcomes, given)
    assert whole.tests[0]["pairs"] == len(given)
    assert (cut.tests, cut.attempts) == (whole.tests, whole.attempts)


@pytest.mark.parametrize("size", [1, 50, 333])
def test_scales_are_the_same_when_found_for_a_few_series_at_a_time(monkeypatch, tmp_path, size):
    spec = ForecastSpec(TERMS)
    rows = EVALUATOR.extract(TERMS, saved(tmp_path, panel()), tmp_path).outcomes["publications"]
    # The first and the last series have no row, and so are in no piece of rows.
    series = ["a", *sorted(rows["series"].unique()), "z"]
    origins = np.array(spec.holdout.origins)
    whole = archive.Archive(spec, rows, series).scales(origins)
    monkeypatch.setattr(archive, "PIECE_ROWS", size)
    np.testing.assert_array_equal(archive.Archive(spec, rows, series).scales(origins), whole)
    assert np.isfinite(whole.absolute).all(axis=1).tolist() == [False, *[True] * 60, False]


@pytest.mark.parametrize("repeated", range(2, 7))
def test_a_repeated_key_is_found_wherever_a_piece_ends(monkeypatch, tmp_path, repeated):
    monkeypatch.setattr(submissions, "PIECE_ROWS", 4)
    given = predictions(panel())
    path = tmp_path / "predictions.parquet"
    pl.concat([given[:repeated], given[repeated - 1 :]]).write_parquet(path)
    with pytest.raises(InvalidInput, match="duplicate keys"):
        EVALUATOR.read_submission(TERMS, {path.name: path}, [])
