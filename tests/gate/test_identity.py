"""Spent outcomes are recognised under any name, and new outcomes are not taken for them."""

import random
import shutil

import pytest
from support.forecasts_lab import day, period
from support.lab import DISGUISES, Lab, assert_only_exploratory, table
from support.needs import ROOT
from support.sketching import sketch_values

from foreseal.registered.study_file import load_study_file
from foreseal.study.opened import Data
from foreseal.tables.agreement import compare


@pytest.mark.parametrize("disguise", DISGUISES)
@pytest.mark.parametrize("where", ["same registry", "new registry", "new state folder"])
def test_a_spent_holdout_stays_spent_under_new_names(spent, tmp_path, disguise, where):
    lab = Lab(tmp_path / "elsewhere") if where == "new registry" else spent
    if where == "new state folder":
        lab.env = {"FORESEAL_STATE": tmp_path / "teammate"}
    lab.write("fresh.csv", DISGUISES[disguise](spent.read("holdout.csv")))
    done = lab.register(study="second", source="brand-new", outcomes=["fresh.csv"])
    assert "can only be exploratory" in done.out
    assert_only_exploratory(lab)
    assert spent.show("trial")["standing"] == "confirmatory"


@pytest.mark.parametrize("source", ["holdout-2026", "Holdout-2026 "])
def test_a_spent_source_name_stays_spent(spent, source):
    spent.write("fresh.csv", table(3))
    spent.register(study="second", source=source, outcomes=["fresh.csv"])
    assert_only_exploratory(spent)


def test_plans_spread_over_registries_do_not_each_get_a_look(registered, tmp_path):
    other = Lab(tmp_path / "elsewhere", alpha=0.2)
    other.register()
    registered.run()
    assert_only_exploratory(other)
    # The exploratory run there came later, so it costs the first result nothing.
    registered.register(version="1.0.0", study="third")
    assert registered.show("trial")["standing"] == "confirmatory"


def test_deleting_the_registry_buys_no_second_look(spent):
    shutil.rmtree(spent.registry)
    spent.register()
    assert_only_exploratory(spent)


def test_an_imported_copy_of_an_opening_does_not_count_against_it(lab, tmp_path):
    lab.register()
    lab.run()
    other = Lab(tmp_path / "other")
    assert "only be exploratory" in other.register(study="follow-up").out
    lab("reconcile", other.registry)
    trial, follow_up = lab("status", "--json").json["studies"]
    assert trial["results"][0]["standing"] == "confirmatory"
    assert follow_up["reasons"]


def test_an_exported_training_table_is_no_holdout(forecast, lab):
    forecast.register(
        **period(80), protocol=f"selection = {{ first = {day(0)}, last = {day(70)} }}"
    )
    forecast("training", "trial", "-o", lab.folder / "exported.csv")
    lab.edit(outcomes=["exported.csv"])
    assert "training data that `training` handed over" in lab.refused("register", "study.toml")


@pytest.mark.parametrize("rows", [12, 200])
def test_new_data_with_shared_training_inputs(lab, rows):
    lab.write("holdout.csv", table(1, rows))
    lab.register()
    lab.run()
    lab.write("next.csv", table(3, rows))
    lab.register(study="second", source="holdout-2027", outcomes=["next.csv"])
    assert lab.run()["standing"] == "confirmatory"


def test_new_labels_for_the_same_ids_are_new_data(lab):
    def labels(seed):
        return "".join(",".join(line.split(",")[::2]) + "\n" for line in table(seed).splitlines())

    lab.write("holdout.csv", labels(1))
    lab.write("next.csv", labels(3))
    lab.register()
    lab.run()
    lab.register(study="second", source="holdout-2027", outcomes=["next.csv"])
    assert lab.run()["standing"] == "confirmatory"


@pytest.mark.parametrize("share", [0.03, 0.5])
def test_independent_labels_are_new_data_however_common_events_are(tmp_path, share):
    study = load_study_file(ROOT / "examples" / "rain-hours" / "study.toml")
    times = [
        row.split(",")[0] for row in (study.path.parent / "labels.csv").read_text().split()[1:]
    ]

    def labels(seed):
        draw = random.Random(seed)
        text = "".join(f"{time},{int(draw.random() < share)}\n" for time in times)
        (tmp_path / "labels.csv").write_text(f"time,label\n{text}")
        data = Data({"labels.csv": tmp_path / "labels.csv"})
        return study.evaluator.glance(study.contract, data).values

    first = labels(1)
    assert compare(sketch_values(first), sketch_values(labels(2))) is None
    assert compare(sketch_values(first), sketch_values(first[::2])).certain


def test_a_source_name_alone_only_asks_in_another_registry(lab, tmp_path):
    lab.register()
    lab.run()
    other = Lab(tmp_path / "other")
    other.write("holdout.csv", table(3))
    assert "same `source`, in another registry" in other.refused("register", "study.toml")
    other.register("--distinct", "Another client's holdout.")
    assert other.run()["standing"] == "confirmatory"
