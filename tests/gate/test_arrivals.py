"""A study that registers before its data exists, through the command line."""

import random
import re
import shutil
from unittest import mock

import pytest
from support.lab import HELPER, STUDY_FILE, Lab, assert_only_exploratory, shuffled, snapshot

CODEBOOK = """\
rows = {{ min = {fewest}, max = 60 }}

[[vintage.codebook]]
name = "len"
type = "number"
constraints = {{ required = true, minimum = 0, maximum = 100 }}

[[vintage.codebook]]
name = "supp"
constraints = {{ required = true, enum = ["OJ", "VC"] }}
"""


def sample(rows=60, seed=0):
    draw = random.Random(seed)
    lines = [
        f'"{n + 1}",{draw.uniform(0, 40):.5f},"{draw.choice(["OJ", "VC"])}"\n' for n in range(rows)
    ]
    return '"","len","supp"\n' + "".join(lines)


class Trial(Lab):
    template = STUDY_FILE + CODEBOOK

    def amend(self, **changes):
        return self.register("--reason", "Mend it", "--yes", version="1.1.0", **changes)

    def state(self):
        return self("status", "--json").json["studies"][0]["state"]

    def page(self):
        self("report", "trial", "-o", "page.html")
        return self.read("page.html")

    def audit(self, *options, expect=0):
        self("bundle", "trial", "-o", "trial.zip")
        return self("audit", "trial.zip", *options, expect=expect)


@pytest.fixture
def draft(tmp_path):
    settings = {"outcomes": ["trial.csv"], "inputs": [], "protocol": 'timing = "prospective"'}
    lab = Trial(tmp_path / "lab", fewest=60, **settings)
    lab.write("analysis.sh", ". helpers/report.sh\ngrep -q OJ trial.csv || exit 1\nreport\n")
    lab.registry.mkdir()
    return lab


@pytest.fixture
def trial(draft):
    draft.register()
    return draft


def test_data_is_awaited_then_pinned_and_the_result_is_prospective(trial):
    for placeholder in (None, "", "len,supp\n"):
        if placeholder is not None:
            trial.write("trial.csv", placeholder)
        assert trial.state() == "awaiting data"
        assert "have not arrived" in trial.refused("run", "trial", "--yes")
    trial.write("trial.csv", sample())
    assert trial.state() == "ready"
    result = trial.run()
    assert (result["standing"], result["prospective"]) == ("confirmatory", True)
    (pinned,) = result["declared"]["samples"]
    assert (pinned["planned"], pinned["actual"]) == ({"min": 60, "max": 60}, 60)
    checks = trial.audit("--data", "trial.csv", "--run-code", "--yes", "--json").json["checks"]
    assert checks[-1]["status"] == "passed"


def test_data_that_fits_but_that_the_code_cannot_read_may_be_saved_anew(draft):
    draft.write("analysis.sh", ". helpers/report.sh\ngrep -q , trial.csv || exit 1\nreport\n")
    draft.register()
    draft.write("trial.csv", sample().replace(",", ";"))
    assert "`foreseal vintage trial --yes`" in draft("run", "trial", expect=4).err
    draft.write("trial.csv", sample())
    draft("vintage", "trial", "--yes")
    result = draft.run()
    assert (result["standing"], result["prospective"]) == ("confirmatory", True)


@pytest.mark.parametrize("verb", ["run", "vintage"])
def test_a_misfit_names_rows_and_columns_and_spends_nothing(trial, verb):
    trial.write("trial.csv", sample(58) + '"59",731.25,"OJ"\n"60",NA,"milk"\n')
    said = trial.refused(verb, "trial", "--yes", expect=2)
    assert "row 60: 'len' is above the maximum" in said
    assert "row 61: 'len' is missing" in said
    assert "row 61: 'supp' is not in the enum" in said
    assert "731" not in said
    assert "milk" not in said
    trial.write("trial.csv", sample())
    assert trial.run()["standing"] == "confirmatory"


def test_another_size_needs_a_deviation_for_that_very_sample(trial):
    trial("note", "trial", "A cage was moved", "--deviation")
    trial.write("trial.csv", sample(30))
    trial("note", "trial", "The scale was replaced", "--deviation")
    trial.write("trial.csv", sample(58))
    trial("note", "trial", "Only a note")
    for verb in ("run", "vintage"):
        said = trial.refused(verb, "trial", "--yes")
        assert 'foreseal note trial "WHY" --deviation' in said
    trial("note", "trial", "Two animals died", "--deviation")
    assert trial.run()["standing"] == "confirmatory"
    for text in (trial("show", "trial").out, trial.page(), trial.audit().out):
        assert "58 rows, where the plan has 60" in text
        assert "Two animals died" in text
    trial("report", "trial", "-o", "paper.md")
    assert "| Sample size | 60 rows | 58 rows | Two animals died |" in trial.read("paper.md")


def test_the_audit_fails_a_log_that_skipped_the_deviation(trial):
    trial.write("trial.csv", sample(58))
    with mock.patch("foreseal.gate.steps.run.require_planned_size"):
        trial.run()
    assert "no deviation for that came first" in trial.audit(expect=1).text


def test_a_replay_counts_the_rows_again(trial):
    trial.write("trial.csv", sample(58))
    with mock.patch("foreseal.gate.pinning.require_fit", return_value=(60, [])):
        trial.run()
    failed = trial.audit("--data", "trial.csv", "--run-code", "--yes", expect=1)
    assert "as many rows as their vintage says" in failed.text


def test_data_from_elsewhere_takes_the_plans_name_and_its_deviation(trial):
    trial.write("export/wave.csv", sample(58))
    trial.refused("vintage", "trial", "export/wave.csv")
    trial("note", "trial", "Two animals died", "--deviation")
    trial("vintage", "trial", "export/wave.csv")
    assert trial.run()["standing"] == "confirmatory"


def test_a_file_that_changes_after_its_vintage_must_be_pinned_again_in_the_open(trial):
    trial.write("trial.csv", sample())
    trial("vintage", "trial")
    trial.write("trial.csv", sample(seed=1))
    assert "foreseal vintage trial" in trial.refused("run", "trial", "--yes", expect=1)
    trial.refused("vintage", "trial")
    trial("vintage", "trial", "--yes")
    assert [one["replaces"] for one in trial.run()["declared"]["samples"]] == [None, 2]
    assert "replaces other data" in trial.page()
    trial.write("trial.csv", sample(seed=2))
    assert "was opened" in trial.refused("vintage", "trial", "--yes")


def test_a_look_at_part_of_the_sample_ends_its_standing(trial):
    trial.write("trial.csv", sample(30))
    trial.run("--exploratory", "--yes")
    trial.write("trial.csv", sample())
    assert_only_exploratory(trial)


def test_an_amendment_is_labelled_only_once_the_data_is_there(trial):
    trial.write("trial.csv", "len,supp\n")
    assert "on the disk" not in trial.register("--reason", "Early", version="1.0.1").text
    trial.write("trial.csv", sample())
    assert "on the disk" in trial.amend(fewest=50).text
    assert [entry["on_disk"] for entry in trial.entries("plan")] == [False, False, True]
    assert trial.run()["prospective"] is False
    changes = {one["field"]: one for one in trial("diff", "trial", "--json").json["changes"]}
    assert changes["vintage.rows.min"]["weaker"]
    assert changes["data on the disk"]["new"]
    assert "1.1.0, once the data was on the disk" in trial("log").out
    for text in (trial("show", "trial").out, trial.page(), trial.audit().out):
        assert "Version 1.1.0 is an amendment made once the data was on the disk" in text


def test_moving_pinned_data_away_does_not_hide_it_from_an_amendment(trial):
    path = trial.write("trial.csv", sample())
    trial("vintage", "trial")
    path.unlink()
    with mock.patch("foreseal.gate.steps.register.was_pinned", return_value=False):
        trial.register("--reason", "Forged", version="1.0.1")
    assert "had been pinned before it" in trial.audit(expect=1).text
    trial.amend()
    assert trial.entries("plan")[-1]["on_disk"]


@pytest.mark.parametrize("registry", ["registry", "other"])
@pytest.mark.parametrize("protocol", ["", 'timing = "prospective"'])
def test_data_that_was_moved_away_is_known_when_it_returns(draft, stranger, registry, protocol):
    path = draft.write("trial.csv", sample())
    draft.register("--registry", registry, study="first", source="first", protocol=protocol)
    path.unlink()
    draft.register(study="trial", source="other", protocol='timing = "prospective"')
    if registry == "registry" and not protocol:
        draft.env = stranger
    draft.write("trial.csv", shuffled(sample()))
    result = draft.run("--yes")
    assert (result["standing"], result["prospective"]) == ("confirmatory", False)
    for text in (draft.page(), draft.audit().out):
        assert "calls itself prospective, but data was on the disk" in text


def test_neither_a_twin_plan_nor_a_wrong_file_costs_a_plan_its_label(draft):
    path = draft.write("trial.csv", sample(seed=1))
    draft.register(study="old", source="old", protocol="")
    path.unlink()
    draft.register(study="twin", source="new", protocol='timing = "prospective"')
    draft.register(study="trial")
    draft.write("trial.csv", sample(seed=1))
    draft("vintage", "trial")
    draft.write("trial.csv", sample())
    draft("vintage", "twin")
    draft("vintage", "trial", "--yes")
    assert draft.run("--yes")["prospective"]


def test_renaming_the_outcomes_does_not_hide_them_from_an_amendment(trial):
    trial.write("trial.csv", sample())
    trial.amend(outcomes=["final.csv"])
    assert trial.entries("plan")[-1]["on_disk"]


def test_calling_opened_data_prospective_confirms_nothing(draft):
    draft.write("trial.csv", sample())
    draft.register(study="first", source="first", protocol="")
    draft.run()
    said = draft.register(study="trial", source="other", protocol='timing = "prospective"').text
    assert "data was on the disk" in said
    assert "That data was seen before" in said
    assert_only_exploratory(draft)


def test_a_plan_whose_data_exists_holds_it_to_the_codebook_at_once(draft):
    draft.edit(protocol="")
    draft.write("trial.csv", sample(59))
    assert "59 rows" in draft.refused("register", "study.toml", expect=2)
    draft.write("trial.csv", sample().replace("VC", "XX"))
    assert "not in the enum" in draft.refused("register", "study.toml", expect=2)


def test_a_made_up_stand_in_is_no_look_and_never_the_outcomes(draft, tmp_path):
    draft.env["FORESEAL_STATE"] = state = tmp_path / "own"
    assert draft("rehearse", "study.toml", "-o", "out", "--json").json["standing"] == "exploratory"
    assert len(draft.read("out/stand-in/trial.csv").splitlines()) == 61
    assert not any(b'"look"' in content for content in snapshot(state).values())
    shutil.copy(draft.folder / "out/stand-in/trial.csv", draft.folder)
    assert "on the disk" not in draft.register().text
    assert "made up" in draft.refused("run", "trial")
    draft.write("trial.csv", shuffled(draft.read("trial.csv")))
    assert "made up" in draft.refused("run", "trial")
    # Even data that nearly repeats it resembles nothing.
    *most, _ = draft.read("trial.csv").splitlines(keepends=True)
    draft.write("trial.csv", "".join(most) + "1.5,OJ\n")
    draft("rehearse", "trial")
    assert draft.run()["standing"] == "confirmatory"


def test_a_stand_in_that_was_saved_anew_costs_no_version_its_label(draft):
    draft("rehearse", "study.toml", "-o", "out")
    draft.write("trial.csv", shuffled(draft.read("out/stand-in/trial.csv")))
    draft.register()
    draft.write("trial.csv", shuffled(draft.read("trial.csv")))
    draft.amend(fewest=50)
    assert [entry["on_disk"] for entry in draft.entries("plan")] == [False, False]


def test_a_rehearsal_on_a_made_up_stand_in_finds_a_broken_script(draft):
    draft.write("helpers/report.sh", HELPER.replace("result.json", "wrong.json"))
    draft("rehearse", "study.toml", expect=4)


def test_a_rehearsal_on_the_real_file_is_refused_or_remembered(trial):
    path = trial.write("trial.csv", sample())
    assert "real outcomes" in trial.refused("rehearse", "trial", "trial.csv")
    path.rename(trial.folder / "elsewhere.csv")
    trial("rehearse", "trial", "elsewhere.csv")
    trial.write("trial.csv", sample())
    assert_only_exploratory(trial)


def test_a_custodian_seals_data_that_arrives_later(trial, tmp_path):
    trial("keygen", tmp_path / "key")
    shutil.copytree(trial.folder, custodian := tmp_path / "custodian")
    seal = ("seal", custodian / "study.toml", "--to", tmp_path / "key.pub", "-o", "trial.seal.json")
    (custodian / "trial.csv").write_text(sample(58).replace("VC", "XX"))
    assert "not in the enum" in trial.refused(*seal, expect=2)
    (custodian / "trial.csv").write_text(sample(58))
    trial(*seal)
    assert "58 rows" in trial.refused("vintage", "trial", "trial.seal.json")
    trial("note", "trial", "Two animals died", "--deviation")
    trial("vintage", "trial", "trial.seal.json")
    assert "sealed" in trial.refused("run", "trial")
    result = trial.run("--identity", tmp_path / "key")
    assert (result["standing"], result["prospective"]) == ("confirmatory", True)
    assert trial.audit("--json").json["declared"]["samples"][0]["actual"] == 58


def test_sealed_data_is_held_to_the_plans_own_codebook_before_the_opening(trial, tmp_path):
    trial("keygen", tmp_path / "key")
    custodian = tmp_path / "custodian"
    shutil.copytree(trial.folder, custodian)
    (custodian / "study.toml").write_text(trial.read("study.toml").split("[[vintage.codebook")[0])
    (custodian / "trial.csv").write_text(sample().replace("VC", "XX"))
    trial("seal", custodian / "study.toml", "--to", tmp_path / "key.pub", "-o", "trial.seal.json")
    trial("vintage", "trial", "trial.seal.json")
    said = trial.refused("run", "trial", "--identity", tmp_path / "key", expect=2)
    assert "not in the enum" in said


TIME = '{ name = "time", type = "datetime" }'
BUILT_IN = {
    "forecast": f'{TIME}, {{ name = "value", type = "number", constraints = {{ maximum = 9 }} }}',
    "events": f'{TIME}, {{ name = "label", type = "integer", constraints = {{ enum = [0, 1] }} }}',
    "items": '{ name = "model", constraints = { enum = ["new", "old"] } }, { name = "item" }, '
    '{ name = "score", type = "number", constraints = { maximum = 9 } }',
}


@pytest.mark.parametrize("evaluator", BUILT_IN)
def test_every_evaluator_rehearses_on_its_codebook_and_holds_arrivals_to_it(draft, evaluator):
    draft("init", "s.toml", "--evaluator", evaluator)
    text = re.sub(r"(?m)^timing = .*\n", "", draft.read("s.toml"))
    text = text.replace("[protocol]\n", '[protocol]\ntiming = "prospective"\n')
    text = text.replace('step = "1m"', 'step = "1h"')
    book = f"[vintage]\nrows = {{ min = 50 }}\ncodebook = [{BUILT_IN[evaluator]}]\n"
    if evaluator == "events":
        fixed = "learned = 0.5, threshold = 0.5, without_spectral = 0.5, with_housekeeping = 0.5"
        text = re.sub(r"(?m)^threshold_on = .*", f"fixed_threshold = {{ {fixed} }}", text)
        text = re.sub(r"(?s)\[\[protocol.falsification.*(?=\[candidates)", "", text)
    if evaluator == "items":
        draft.write("items.csv", "item\n" + "".join(f"q{n}\n" for n in range(50)))
        book += 'items = ["items.csv"]\n'
    draft.write("s.toml", text.replace("[vintage]\n", book))
    draft("rehearse", "s.toml", "-o", "out")
    draft("register", "s.toml")
    assert "data is awaited" in draft("status").out
    assert "have not arrived" in draft.refused("run", "s.toml", "--yes")
    header, *rows = draft.read("out/stand-in/stand-in.csv").splitlines(keepends=True)
    draft.write("new.csv", "".join([header, *rows, rows[0].rpartition(",")[0] + ",77\n"]))
    assert f"new.csv, row {len(rows) + 2}:" in draft.refused(
        "vintage", "s.toml", "new.csv", expect=2
    )
    draft.write("new.csv", "".join([header, *rows[-80::2]]))
    assert "40 rows" in draft.refused("vintage", "s.toml", "new.csv")
    draft("note", "s.toml", "It ended early", "--deviation")
    draft("vintage", "s.toml", "new.csv")
