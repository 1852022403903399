"""`bundle --with-data` ships an extract of what a built-in evaluator read, and spends nothing."""

from functools import partial

import polars as pl
import pytest
from support.cli import foreseal
from support.evidence import check
from support.forecasts_lab import day, period, walk
from support.lab import rezip, table, unzip
from support.seasons import Season

from foreseal.evaluators.shared.extracts import Extract


@pytest.fixture
def bundled(forecast):
    """A study of 40 days of one series, in a longer file that holds another."""
    rows = (
        f"{name},{day(n)},{value}\n"
        for seed, name in enumerate(["north", "Patient 0042"], 1)
        for n, value in enumerate(walk(seed))
    )
    forecast.write("holdout.csv", "series,time,value\n" + "".join(rows))
    forecast.register(protocol='series = ["north"]')
    header, *body = forecast.read("predictions.csv").splitlines(keepends=True)
    text = f"series,{header}" + "".join(f"north,{row}" for row in body)
    forecast.submit(file=forecast.write("login-name/predictions.csv", text))
    forecast.run()
    forecast("bundle", "trial", "-o", "b.zip", "--with-data")
    return forecast


def extract_in(lab):
    files = unzip(lab.folder / "b.zip")
    (name,) = (name for name in files if name.startswith("data/extracts/"))
    (lab.folder / "extract").write_bytes(files[name])
    return files, name, Extract.read(lab.folder / "extract")


def test_an_extract_replays_and_spends_nothing(bundled):
    assert check(bundled, "Replay", "audit", "b.zip").startswith("passed")
    assert len(bundled.entries("opening")) == 1
    files, _, extract = extract_in(bundled)
    floats = (frame.select(pl.col(pl.Float64)) for frame in extract.outcomes.values())
    values = {value for frame in floats for column in frame for value in column}
    assert set(walk(1)[1:41]) <= values <= set(walk(1)[:41])
    for private in (b"Patient 0042", b"login-name"):
        assert not any(private in raw for raw in files.values())

    bundled.register(study="later", **period(80))
    assert bundled.run("--yes")["standing"] == "confirmatory"
    bundled.register(study="other", protocol='series = ["Patient 0042"]', **period(0))
    assert bundled.run("--yes")["standing"] == "confirmatory"


def test_a_forged_extract_fails_the_audit(bundled):
    files, name, extract = extract_in(bundled)
    # The change is too small for the replay's figures to show it.
    moved = {k: f.with_columns(pl.col(pl.Float64) + 1e-13) for k, f in extract.outcomes.items()}
    Extract(outcomes=moved, family=extract.family).write(forged := bundled.folder / "forged")
    rezip(bundled.folder / "b.zip", files | {name: forged.read_bytes()}, manifests=True)
    assert "not the one that the vintage pins" in bundled("audit", "b.zip", expect=1).out


@pytest.fixture
def season(tmp_path):
    """A season of two cutoffs, whose file of outcomes now holds only the last vintage."""
    season = Season(tmp_path / "s", cutoffs=[20, 31], protocol={"timing": "prospective"})
    season.register().run(20)
    season.run(31)
    return season


def as_teammate(season, *words, **options):
    state = {"FORESEAL_STATE": season.folder.parent / "teammate"}
    return foreseal(*words, cwd=season.folder, env=state, **options)


def test_a_teammate_bundles_the_vintages_that_they_hold(season):
    said = as_teammate(season, "bundle", "season", "-o", "../b.zip", "--with-data").out
    assert "with 1 data file(s)" in said
    assert "earlier runs' data that is not on this machine (entry 4)" in said
    replay = check(partial(as_teammate, season), "Replay", "audit", "../b.zip")
    assert replay.startswith("not checked: 1 of 2 result(s) not recomputed")
    whole = season.project().bundle("season", season.folder.parent / "all.zip", with_data=True)
    assert whole.not_held == []


def test_a_teammate_without_the_latest_data_is_told_what_to_do(season):
    (season.folder / "outcomes.parquet").unlink()
    said = as_teammate(season, "bundle", "season", "-o", "../b.zip", "--with-data", expect=1).err
    assert "outcomes.parquet" in said
    assert "leave out --with-data" in said
    assert not (season.folder.parent / "b.zip").exists()


def test_an_earlier_versions_file_that_was_replaced_is_left_out(lab, tmp_path):
    lab.register()
    lab.run()
    lab.write("holdout.csv", table(3))
    lab.register("--reason", "New", "--distinct", "Later", "--yes", version="2", source="next")
    lab.run()
    teammate = {"FORESEAL_STATE": tmp_path / "teammate"}
    done = lab("bundle", "trial", "-o", "b.zip", "--with-data", "--json", env=teammate).json
    assert (done["data_files"], done["not_held"]) == (2, [2])
    lab("audit", "b.zip")
