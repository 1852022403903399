"""Standing where predictions are submitted and outcomes have times."""

import json
import random
from datetime import UTC, datetime
from unittest import mock

import pytest
from support.forecasts_lab import DAYS, ForecastLab, day, days_in, outcomes, predictions, walk
from support.lab import unzip

import foreseal

EVALUATE = "foreseal.evaluators.forecast.EVALUATOR.evaluate"
LATER = {"study": "later", "first": day(DAYS + 5), "last": day(2 * DAYS + 5)}
TRAINED = LATER | {"protocol": f"selection = {{ first = {day(0)}, last = {day(DAYS)} }}"}


@pytest.fixture
def lab(tmp_path):
    lab = ForecastLab(tmp_path / "lab")
    lab.register()
    return lab


def scored(result):
    return next(row for row in result["attempts"] if row["model"] == "new" and not row["horizon"])


def test_running_without_predictions_asks_first(lab):
    assert "No predictions were submitted for new" in lab.refused("run", "trial")
    assert "submit trial" in lab("status").out
    assert lab.run("--yes")["verdicts"] == {"new": "blocked"}


def test_the_same_file_is_logged_once_but_can_be_gone_back_to(lab):
    lab.submit()
    assert "logged already" in lab.submit().out
    lab.write("worse.csv", predictions(2))
    lab.submit(file="worse.csv")
    lab.submit()
    assert len(lab.entries("submission")) == 3
    assert lab.run()["verdicts"] == {"new": "eligible_for_human_review"}


def logged_sources(lab):
    (path,) = lab.registry.rglob(f"{lab.entries('submission')[-1]['submission']}.json")
    return json.loads(path.read_bytes())["sources"]


def test_a_files_folder_is_logged_only_if_it_is_a_models(lab):
    names = ["login-name/p.csv", "downloads/p.csv", "new/p.csv"]
    for number, name in enumerate(names):
        lab.write(name, predictions(1, range(number * 10, number * 10 + 10)))
    lab("submit", "trial", *names)
    assert sorted(logged_sources(lab)) == ["#2/p.csv", "new/p.csv", "p.csv"]
    again = lab("submit", "trial", *reversed(names), "--json").json
    assert (again["entry"], again["already_logged"]) == (None, 3)


def test_a_file_that_was_logged_with_its_folder_is_still_known(lab):
    with mock.patch("foreseal.gate.steps.submit.public_name", lambda name, models: name):
        lab.submit()
    assert list(logged_sources(lab)) == [f"{lab.folder.name}/predictions.csv"]
    assert lab.submit("--json").json["already_logged"] == 1


def test_a_folder_may_gain_a_week_that_the_plan_leaves_out(lab):
    lab.write("weeks/planned.csv", predictions(1))
    lab.submit(file="weeks")
    lab.write("weeks/beyond.csv", predictions(1, [DAYS + 1]))
    assert "outside the plan" in lab.submit(file="weeks").err
    assert "no prediction that the plan scores" in lab.submit(file="weeks/beyond.csv", expect=2).err
    assert len(lab.entries("submission")) == 1


def named(series, text):
    first, *rows = text.splitlines()
    return f"series,{first}\n" + "".join(f"{name},{row}\n" for name in series for row in rows)


@pytest.mark.parametrize("where", ["lab", "another registry"])
@pytest.mark.parametrize("shift", [0, 2])
@pytest.mark.parametrize("column", [False, True])
def test_a_new_name_does_not_make_a_series_new(tmp_path, where, shift, column):
    for name, folder, start in (("06", "lab", 0), ("California", where, shift)):
        lab = ForecastLab(tmp_path / folder, first=day(start), last=day(start + DAYS - 1))
        lab.write(f"{name}.csv", named([name], outcomes(1)) if column else outcomes(1))
        settings = {"study": name, "protocol": f'series = ["{name}"]', "outcomes": [f"{name}.csv"]}
        if name == "06":
            lab.register(**settings)
            lab.run("--yes")
    assert "a column agrees" in lab.register("--yes", expect=3, **settings).err
    assert "only be exploratory" in lab.register("--exploratory", **settings).out
    lab.refused("run", "California", "--yes")
    assert lab.run("--exploratory", "--yes")["standing"] == "exploratory"


def test_another_series_of_the_same_file_is_a_fresh_holdout(tmp_path):
    lab = ForecastLab(tmp_path / "lab")
    # They move together and often agree to the degree, as neighbouring stations' readings do.
    draw = random.Random(0)
    rows = (
        f"{name},{day(n)},{round(value + draw.gauss(0, 0.4))}\n"
        for name in "ab"
        for n, value in enumerate(walk(1))
    )
    lab.write("holdout.csv", "series,time,value\n" + "".join(rows))
    for name in "ab":
        lab.register(study=name, protocol=f'series = ["{name}"]')
        assert lab.run("--yes")["standing"] == "confirmatory"


def test_predictions_carry_over_an_amendment(lab):
    lab.submit()
    lab.register("--reason", "stricter", version="2", alpha=0.01)
    result = lab.run()
    assert (result["standing"], scored(result)["scored"]) == ("confirmatory", DAYS)


def test_predictions_after_the_opening_serve_only_exploratory_runs(lab):
    lab.write("first.csv", predictions(2))
    lab.submit(file="first.csv")
    first = lab.run()
    assert "--exploratory" in lab.refused("submit", "trial", "predictions.csv")
    lab.submit("--exploratory")
    again = lab.run("--exploratory")
    assert again["tests"][0]["estimate"] < 0 < first["tests"][0]["estimate"]
    assert (again["standing"], again["verdicts"]) == ("exploratory", {"new": "inconclusive"})


def test_a_rival_who_submits_after_the_first_opening_is_exploratory(lab):
    lab.submit()
    lab.register(study="rival")
    lab.run("--yes", study="trial")
    assert "any result on them is exploratory" in lab.submit().err
    assert "Predictions (entry" in lab.refused("run", "rival", "--yes")


def test_a_rival_cannot_replace_timely_predictions_after_the_first_opening(lab):
    lab.submit()
    lab.register(study="rival")
    lab.submit()
    lab.run(study="trial")
    lab.write("tuned.csv", predictions(1, noise=5))
    lab.refused("submit", "rival", "tuned.csv")
    assert lab.run()["standing"] == "confirmatory"


def test_a_look_declared_later_reaches_back_to_the_predictions(lab):
    lab.register(study="rival")
    between = datetime.now(UTC).isoformat()
    lab.submit()
    lab.run("--yes")
    lab("look", "Saw it while modelling", "--study", "trial", "--at", between, "--yes")
    assert any("Predictions" in reason for reason in lab.show()["reasons"])


def test_a_crash_without_users_code_is_retried_on_the_identical_chain(lab):
    lab.submit()
    for _ in range(2):
        with mock.patch(EVALUATE, side_effect=MemoryError):
            lab("run", "trial", expect=4)
    lab.write("tuned.csv", predictions(1, noise=5))
    lab.refused("submit", "trial", "tuned.csv")
    assert lab.run()["standing"] == "confirmatory"
    assert len({opening["basis"] for opening in lab.entries("opening")}) == 1


def test_another_users_unfinished_run_is_not_raced(lab, tmp_path):
    lab.submit()
    with mock.patch(EVALUATE, side_effect=KeyboardInterrupt):
        lab("run", "trial", expect=130)
    lab.env = {"FORESEAL_STATE": tmp_path / "teammate"}
    assert "may still be running" in lab.refused("run", "trial", "--yes")
    assert lab.run("--retry")["standing"] == "confirmatory"


def test_a_later_period_of_the_same_file_is_a_fresh_holdout(lab):
    lab.submit()
    lab.run()
    lab.register(**LATER)
    lab.write("later.csv", predictions(1, range(DAYS + 5, 2 * DAYS + 6)))
    lab.submit(file="later.csv")
    assert lab.run()["standing"] == "confirmatory"


def test_one_shared_target_is_an_overlap(lab):
    lab.submit()
    lab.run()
    assert "only be exploratory" in lab.register(**LATER | {"first": day(DAYS - 1)}).out


def test_a_spent_period_inside_a_much_longer_renamed_file_is_recognised(lab):
    lab.submit()
    lab.run()
    rows = outcomes(1).splitlines()[1:]
    rows += [f"{day(-n)},{n}.5" for n in range(1, 3000)]
    lab.write(
        "long.csv", "extra,time,value\n" + "".join(f"x{n},{row}\n" for n, row in enumerate(rows))
    )
    done = lab.register(study="second", source="other", outcomes=["long.csv"])
    assert "only be exploratory" in done.out


def test_a_look_at_other_times_costs_nothing(lab):
    lab.submit()
    lab("look", "Plotted 2019", "--study", "trial", "--last", day(0))
    assert lab.run()["standing"] == "confirmatory"


def test_a_bundle_leaves_out_the_unopened_rest_of_a_file(lab):
    lab.submit()
    lab.register(**LATER)
    lab.run(study="trial")
    done = lab("bundle", "trial", "-o", "trial.zip", "--with-data", "--json").json
    assert (done["withheld"], max(days_in(lab.folder / "trial.zip"))) == ([], DAYS)
    assert lab.read("holdout.csv").encode() not in unzip(lab.folder / "trial.zip").values()


def test_bundling_data_spends_nothing(lab):
    lab.submit()
    lab.run()
    lab("bundle", "trial", "-o", "a.zip", "--with-data")
    lab("bundle", "trial", "-o", "b.zip", "--with-data")
    assert (lab.folder / "a.zip").read_bytes() == (lab.folder / "b.zip").read_bytes()
    assert lab.show()["standing"] == "confirmatory"
    assert len(lab.entries("opening")) == 1
    assert "exploratory" not in lab.register(**LATER).out


def test_check_does_not_read_another_studys_holdout_as_training_data(lab):
    lab.edit("later.toml", **TRAINED)
    assert "unopened outcomes of trial" in lab.refused("check", "later.toml")
    assert "real outcomes" in lab.refused("check", "later.toml", "--pilot", "holdout.csv")
    lab("register", "later.toml")
    assert "unopened outcomes of trial" in lab.refused("training", "later", "-o", "train.csv")


def test_exporting_training_data_spends_only_the_training_period(tmp_path):
    lab = ForecastLab(tmp_path / "lab", **TRAINED)
    lab.register()
    for _ in range(2):
        lab("training", "later", "-o", "history.csv")
    assert len(lab.read("history.csv").splitlines()) <= DAYS + 7
    assert [opening["purpose"] for opening in lab.entries("opening")] == ["export"]
    assert lab("status", "--json").json["studies"][0]["reasons"] == []
    assert (
        "only be exploratory"
        in lab.register(study="early", protocol="", first=day(0), last=day(DAYS - 1)).out
    )


def test_no_flag_or_variable_runs_a_study_before_its_cutoff(tmp_path):
    lab = ForecastLab(tmp_path / "lab", protocol="cutoff = 2999-01-01")
    lab.register()
    lab.submit()
    assert "due at 2999-01-01" in lab.refused("run", "trial", "--yes")
    project = foreseal.Project(lab.registry, clock=lambda: datetime(2999, 1, 2, tzinfo=UTC))
    project.run("trial")
    assert [entry["clock"] for entry in lab.entries()] == ["system"] * 2 + ["injected"] * 2
    assert "a clock that a program supplied" in lab("verify").out


def test_a_late_second_model_cannot_cost_the_first_its_standing(tmp_path):
    lab = ForecastLab(tmp_path / "lab", models=["new", "late"])
    lab.register()
    lab.submit()
    lab.register(study="sibling")
    lab.run("--yes")
    lab.write("late.csv", predictions(1).replace("new,", "late,"))
    assert "come after an opening by sibling" in lab.refused("submit", "trial", "late.csv")
    assert lab.run("--yes", study="trial")["standing"] == "confirmatory"


def test_a_column_that_the_plan_does_not_read_is_named(lab):
    header, *rows = predictions(1).splitlines()
    lab.write("more.csv", f"{header},q90\n" + "".join(f"{row},1\n" for row in rows))
    assert "nothing in these columns: q90" in lab.submit(file="more.csv").err
