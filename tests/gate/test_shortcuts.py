"""Each way of getting a second look or a bent plan past the gate, through the command line."""

import hashlib
import json
import random
import shutil
import time
from datetime import UTC, datetime

import pytest
from support.cli import start
from support.lab import ANALYSIS, Lab, table


@pytest.fixture
def registered(lab):
    lab.register()
    return lab


@pytest.fixture
def spent(registered):
    assert registered.run()["standing"] == "confirmatory"
    return registered


def shuffled(text):
    header, *rows = text.splitlines(keepends=True)
    random.Random(0).shuffle(rows)
    return header + "".join(rows)


def assert_only_exploratory(lab):
    study = lab.settings["study"]
    assert "would not be confirmatory" in lab.refused("run", study, "--yes")
    result = lab.run("--exploratory", "--yes")
    assert (result["standing"], result["verdicts"]) == ("exploratory", {"new": "inconclusive"})


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("study.toml", "alpha = 0.05", "alpha = 0.1"),
        ("study.toml", ', "latency"', ""),
        ("study.toml", "alpha =", "alhpa ="),
        ("holdout.csv", "199,", "200,"),
        ("train.csv", "199,", "200,"),
        ("analysis.sh", "report\n", "report # \n"),
        ("helpers/report.sh", "0.004", "0.001"),
    ],
)
def test_an_edit_after_registering_is_named(registered, name, old, new):
    registered.write(name, registered.read(name).replace(old, new))
    for command in (("verify",), ("verify", "trial"), ("run", "trial", "--exploratory", "--yes")):
        assert name in registered.refused(*command, expect=1)


def test_every_difference_is_named_at_once(registered):
    registered.write("helpers/extra.sh", ":")
    registered.write("holdout.csv", table(9))
    (registered.folder / "train.csv").unlink()
    message = registered.refused("run", "trial", expect=1)
    assert "helpers/extra.sh: was added" in message
    assert "holdout.csv: was changed" in message
    assert "train.csv: is missing" in message


def test_converted_line_ends_are_refused_and_explained(registered):
    registered.write("holdout.csv", registered.read("holdout.csv").replace("\n", "\r\n"))
    assert "only in its line ends" in registered.refused("run", "trial", expect=1)


@pytest.mark.parametrize("renamed", [False, True])
def test_an_edited_object_is_caught(registered, renamed):
    digest = registered("register", "study.toml", "--json").json["protocol"]
    path = next(registered.registry.rglob(f"{digest}.json"))
    forged = path.read_bytes().replace(b'"alpha":0.05', b'"alpha":0.5')
    path.write_bytes(forged)
    if renamed:
        new = hashlib.sha256(forged).hexdigest()
        (path.parents[1] / new[:2]).mkdir(exist_ok=True)
        path.rename(path.parents[1] / new[:2] / f"{new}.json")
    registered.edit(alpha=0.5)
    for command in ("verify", "run", "register"):
        target = "study.toml" if command == "register" else "trial"
        assert digest in registered.refused(command, target, expect=1)


@pytest.mark.parametrize("index", [0, 1, 2])
def test_a_removed_entry_is_caught_even_by_a_stranger(spent, tmp_path, index):
    removed = spent.entry_files()[index]
    removed.unlink()
    spent.env = {"FORESEAL_STATE": tmp_path / "stranger"}
    for command in ("verify", "run", "show"):
        assert removed.name in spent.refused(command, "trial", expect=1)


def test_reordered_entries_are_caught(spent):
    _, opening, result = spent.entry_files()
    first, second = opening.read_bytes(), result.read_bytes()
    opening.write_bytes(second)
    result.write_bytes(first)
    assert "chain is broken" in spent.refused("verify", expect=1)


def test_an_unknown_kind_of_entry_fails_closed(registered):
    (first,) = registered.entry_files()
    entry = json.loads(first.read_bytes())
    entry |= {
        "kind": "pardon",
        "sequence": 2,
        "previous": hashlib.sha256(first.read_bytes()).hexdigest(),
    }
    first.with_name("00000002.json").write_text(json.dumps(entry))
    assert "pardon" in registered.refused("run", "trial", expect=1)


@pytest.mark.parametrize("version", ["1.0.0", "1.0", "0.9"])
def test_a_changed_contract_needs_a_higher_version(registered, version):
    registered.edit(alpha=0.1, version=version)
    message = registered.refused("register", "study.toml", "--reason", "why not", "--yes")
    assert "protocol.decision.alpha: 0.05 -> 0.1" in message


def test_a_new_version_needs_a_reason(registered):
    registered.edit(alpha=0.1, version="1.0.1")
    assert "needs a reason" in registered.refused("register", "study.toml")
    assert "needs a reason" in registered.refused("register", "study.toml", "--reason", " ")


def test_running_twice(spent):
    assert "has had its scheduled analysis" in spent.refused("run", "trial", "--yes")
    again = spent.run("--exploratory")
    assert (again["standing"], again["verdicts"]) == ("exploratory", {"new": "inconclusive"})
    assert [first["standing"] for first in again["other_results"]] == ["confirmatory"]


@pytest.mark.parametrize("attempts", [1, 2])
def test_killing_a_run_spends_an_attempt(lab, attempts):
    lab.write("analysis.sh", "sleep 2\n" + ANALYSIS)
    lab.register(protocol=f"max_attempts = {attempts}")
    with start("run", "trial", cwd=lab.folder) as running:
        while not lab.entries("opening"):
            assert running.poll() is None, running.stderr.read()
            time.sleep(0.01)
        running.kill()
    lab("verify")
    if attempts == 1:
        assert "allows 1 attempt" in lab.refused("run", "trial", "--yes")
    else:
        assert lab.run()["standing"] == "confirmatory"
        assert len(lab.entries("opening")) == 2


def test_a_failed_run_spends_an_attempt_and_keeps_its_logs(lab):
    lab.write("analysis.sh", "echo broken helper >&2; exit 7")
    lab.register()
    assert "broken helper" in lab("run", "trial", expect=4).err
    assert [entry["kind"] for entry in lab.entries()] == ["plan", "opening", "failure"]
    lab.refused("run", "trial")
    lab("export", "trial", "-o", "out")
    assert lab.read("out/outputs/logs/stderr.log") == "broken helper\n"


def test_an_exploratory_run_first(registered):
    assert "unopened outcomes of trial" in registered.refused("run", "trial", "--exploratory")
    registered.run("--exploratory", "--yes")
    assert "exploratory look" in registered.refused("run", "trial", "--yes")


def test_amending_after_a_look_buries_nothing(spent):
    spent.edit(version="2.0.0", alpha=0.01)
    assert "was opened" in spent.refused("register", "study.toml", "--reason", "stricter")
    spent.register("--reason", "stricter", "--yes")
    assert_only_exploratory(spent)
    old = spent.show("trial@1.0.0")
    assert old["verdicts"] == {"new": "eligible_for_human_review"}
    assert (old["standing"], old["standing_when_recorded"]) == ("exploratory", "confirmatory")
    assert "superseded by version 2.0.0" in old["reasons"][0]
    assert "(confirmatory when recorded)  new: eligible" in spent("status").out


@pytest.mark.parametrize("disguise", [str, shuffled])
@pytest.mark.parametrize("where", ["helpers/lookup.csv", "train.csv"])
def test_the_holdout_cannot_pass_as_code_or_as_an_input(lab, where, disguise):
    lab.write(where, disguise(lab.read("holdout.csv")))
    assert where in lab.refused("register", "study.toml", "--yes")


def test_another_studys_holdout_cannot_pass_as_code(registered):
    registered.write("other.csv", table(3))
    registered.write("helpers/lookup.csv", shuffled(registered.read("holdout.csv")))
    registered.edit("peek.toml", study="peek", source="other", outcomes=["other.csv"])
    assert "helpers/lookup.csv" in registered.refused("register", "peek.toml", "--yes")


def test_a_holdout_that_was_an_input_is_spent(lab):
    lab.write("other.csv", table(3))
    lab.register(study="peek", source="other", outcomes=["other.csv"], inputs=["holdout.csv"])
    lab.run()
    lab.register(study="trial", source="holdout-2026", outcomes=["holdout.csv"], inputs=[])
    assert_only_exploratory(lab)


def test_releasing_another_studys_holdout_as_an_input_asks_first(registered):
    registered.write("other.csv", table(3))
    registered.register(
        study="peek", source="other", outcomes=["other.csv"], inputs=["holdout.csv"]
    )
    assert "unopened outcomes of trial" in registered.refused("run", "peek")


DISGUISES = {
    "copied": str,
    "reordered": shuffled,
    "one more row": lambda text: shuffled(text) + "200,0.5,1\n",
    "half of it": lambda text: "".join(text.splitlines(keepends=True)[:101]),
    "re-saved": lambda text: "\ufeff" + text.replace(",", ";").replace("\n", "\r\n"),
}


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


def test_a_dropped_test_is_marked_weaker(registered):
    registered.register(
        "--reason", "tidy", version="1.1", tests=["accuracy"], alpha=0.01, comparators=[]
    )
    changes = registered("diff", "trial", "--json").json["changes"]
    assert {change["field"]: change["weaker"] for change in changes} == {
        "candidates.comparators": True,
        "family.tests": True,
        "protocol.decision.alpha": False,
    }


def test_an_undated_look_precedes_everything(spent):
    spent("look", "I had plotted it", "--study", "trial")
    result = spent.show()
    assert (result["standing"], result["standing_when_recorded"]) == ("exploratory", "confirmatory")


@pytest.mark.parametrize(
    "what", [("--study", "trial"), ("--source", "holdout-2026"), ("--file", "holdout.csv")]
)
def test_a_look_between_the_plan_and_the_run_costs_standing(registered, what):
    registered("look", "I peeked", *what, "--at", datetime.now(UTC).isoformat())
    assert_only_exploratory(registered)


def test_a_look_cannot_be_dated_in_the_future(registered):
    assert "future" in registered.refused(
        "look", "x", "--study", "trial", "--at", "2999-01-01", expect=2
    )


@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_rehearsal_refuses_the_real_outcomes(registered, disguise):
    registered.write("stand-in.csv", DISGUISES[disguise](registered.read("holdout.csv")))
    assert "real outcomes" in registered.refused("rehearse", "trial", "stand-in.csv")


def test_a_rehearsal_refuses_another_studys_unopened_outcomes(registered):
    registered.write("other.csv", table(3))
    registered.edit("peek.toml", study="peek", source="other", outcomes=["other.csv"])
    assert "unopened outcomes of trial" in registered.refused(
        "rehearse", "peek.toml", "holdout.csv"
    )
    registered.edit("peek.toml", inputs=["holdout.csv"])
    assert "unopened outcomes of trial" in registered.refused("rehearse", "peek.toml", "train.csv")
