"""Work done in good faith keeps its standing, and the everyday commands serve it."""

import hashlib
import json
import shutil
import subprocess
import sys
import tomllib
from datetime import UTC, datetime

import pytest
from support.cli import foreseal
from support.lab import Lab, snapshot, table
from support.needs import shared

ELIGIBLE = {"new": "eligible_for_human_review"}


def test_a_study_from_plan_to_result(lab):
    lab.register()
    assert "next: foreseal run trial" in lab("status").out
    lab("verify")
    result = lab.run()
    assert (result["standing"], result["reasons"], result["verdicts"]) == (
        "confirmatory",
        [],
        ELIGIBLE,
    )
    assert {test["id"]: test["p_holm"] for test in result["tests"]} == {
        "accuracy": 0.008,
        "latency": 0.5,
    }
    assert lab.show() == result
    assert [entry["kind"] for entry in lab("log", "--json").json["entries"]] == [
        "plan",
        "opening",
        "result",
    ]
    assert "next: foreseal bundle trial" in lab("status").out


def test_the_registry_can_be_checked_with_plain_hashes(lab):
    lab.register()
    lab.run()
    objects = list(lab.registry.glob("objects/**/*.json"))
    assert len(objects) == 6
    assert all(hashlib.sha256(path.read_bytes()).hexdigest() == path.stem for path in objects)
    digests = [hashlib.sha256(path.read_bytes()).hexdigest() for path in lab.entry_files()]
    assert [entry["previous"] for entry in lab.entries()] == [None, *digests[:-1]]


def test_the_registry_holds_no_data_and_the_log_no_private_text(lab):
    lab.register()
    lab("note", "trial", "a private remark")
    lab.run()
    stored = b"".join(snapshot(lab.registry).values()).decode()
    assert lab.read("holdout.csv").splitlines()[5] not in stored
    assert str(lab.folder) not in stored
    log = json.dumps(lab.entries())
    assert not any(text in log for text in ("private remark", "holdout", "Does the new", '"new"'))
    assert "a private remark" in lab("log").out


def test_comments_formatting_and_litter_are_not_changes(lab):
    lab.register()
    before = snapshot(lab.registry)
    text = lab.read("study.toml").replace("alpha = 0.05", "alpha=5e-2  # as agreed")
    lab.write("study.toml", "\ufeff# A comment\r\n" + text.replace("\n", "\r\n"))
    lab.write("helpers/__pycache__/x.pyc", "")
    lab.write("helpers/.DS_Store", "")
    assert "unchanged" in lab("register", "study.toml").out
    assert snapshot(lab.registry) == before
    assert lab.run()["standing"] == "confirmatory"


def test_the_same_study_has_the_same_digests_anywhere_and_as_json(lab, tmp_path):
    first = lab("register", "study.toml", "--json").json
    other = Lab(tmp_path / "é far" / "away")
    other.write("study.json", json.dumps(tomllib.loads(other.read("study.toml"))))
    second = other("register", "study.json", "--json").json
    parts = ("protocol", "candidates", "family", "vintage")
    assert [first[part] for part in parts] == [second[part] for part in parts]


def test_amending_before_a_look(lab):
    lab.register()
    lab.write("helpers/more.sh", ":")
    lab.register("--reason", "a fix", version="1.0.1")
    assert lab.run()["standing"] == "confirmatory"
    assert "files.helpers/more.sh" in lab("diff", "trial").out
    assert "superseded" in lab.refused("run", "trial@1.0.0")


@pytest.mark.parametrize("rows", [12, 200])
def test_new_data_with_shared_training_inputs(lab, rows):
    lab.write("holdout.csv", table(1, rows))
    lab.register()
    lab.run()
    lab.write("next.csv", table(3, rows))
    lab.register(
        "--reason", "new data", "--yes", version="2", source="holdout-2027", outcomes=["next.csv"]
    )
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


def test_a_source_name_alone_does_not_follow_a_user_to_another_registry(lab, tmp_path):
    lab.register()
    lab.run()
    other = Lab(tmp_path / "other")
    other.write("holdout.csv", table(3))
    other.register()
    assert other.run()["standing"] == "confirmatory"


def test_two_plans_before_the_first_opening_are_both_confirmatory(lab):
    lab.register()
    lab.register(study="rival", alpha=0.001)
    assert lab.run(study="trial")["standing"] == "confirmatory"
    rival = lab.run()
    assert (rival["standing"], rival["verdicts"]) == ("confirmatory", {"new": "inconclusive"})
    (other,) = rival["same_outcomes"]
    assert other["results"] == [
        {"standing": "confirmatory", "verdicts": {"eligible_for_human_review": 1}}
    ]


def test_a_look_dated_after_the_result_costs_nothing(lab):
    lab.register()
    lab.run()
    lab("look", "Plotted the errors", "--study", "trial", "--at", datetime.now(UTC).isoformat())
    assert lab.show()["standing"] == "confirmatory"


def test_check_and_rehearse_write_and_spend_nothing(lab, own_state_folder):
    assert len(lab("check", "study.toml", "--json").json["tests"]) == 2
    assert not lab.registry.exists()
    assert snapshot(own_state_folder) == {}
    lab.register()
    before = snapshot(lab.registry)
    lab.write("fake.csv", table(7))
    result = lab("rehearse", "trial", "fake.csv", "--json", "-o", "out").json
    assert (result["standing"], result["digest"]) == ("exploratory", None)
    assert lab.read("fake.csv") in lab.read("out/logs/stdout.log")
    assert snapshot(lab.registry) == before
    assert lab.run()["standing"] == "confirmatory"


def test_restore_puts_pinned_bytes_back_and_keeps_the_rest(lab):
    lab.register()
    pinned = {name: lab.read(name) for name in ("study.toml", "holdout.csv", "analysis.sh")}
    lab.edit(alpha=0.3)
    lab.write("holdout.csv", "overwritten")
    lab.write("helpers/extra.sh", "new work")
    (lab.folder / "analysis.sh").unlink()
    done = lab("restore", "trial", "--json").json
    assert {name: lab.read(name) for name in pinned} == pinned
    assert lab.read(f"{done['kept_in']}/holdout.csv") == "overwritten"
    assert lab.read(f"{done['kept_in']}/helpers/extra.sh") == "new work"
    assert lab.run()["standing"] == "confirmatory"


def test_restore_without_a_copy_leaves_the_file_alone(lab, tmp_path):
    lab.register()
    lab.write("holdout.csv", "overwritten")
    lab.env = {"FORESEAL_STATE": tmp_path / "teammate"}
    assert "holdout.csv" in lab("restore", "trial", expect=1).err
    assert lab.read("holdout.csv") == "overwritten"


def test_the_registry_is_found_upward_or_by_option_or_variable(lab, tmp_path):
    lab.register()
    foreseal("verify", cwd=lab.folder / "helpers")
    foreseal("verify", "--registry", lab.registry, cwd=tmp_path)
    foreseal("--registry", lab.registry, "verify", cwd=tmp_path)
    foreseal("verify", cwd=tmp_path, env={"FORESEAL_REGISTRY": lab.registry})
    assert "no registry" in foreseal("verify", cwd=tmp_path, expect=2).err


def test_a_registry_outside_the_project_names_no_local_path(lab, tmp_path):
    lab.env = {"FORESEAL_REGISTRY": tmp_path / "far" / "away" / "registry"}
    lab.register()
    assert b"lab" not in b"".join(snapshot(tmp_path / "far").values()).replace(b"available", b"")
    assert (
        foreseal("run", "trial", "--json", cwd=tmp_path, env=lab.env).json["standing"]
        == "confirmatory"
    )


def test_a_copied_project_is_checked_against_its_own_files(lab, tmp_path):
    lab.register()
    copy = shutil.copytree(lab.folder, tmp_path / "copy")
    (copy / "holdout.csv").write_text("changed")
    assert "holdout.csv" in foreseal("verify", cwd=copy, expect=1).err
    foreseal("verify", "--registry-only", cwd=copy)
    lab("verify")


def test_the_reference_study_file_registers_as_it_is(lab):
    shutil.copyfile(shared("studies/command.toml"), lab.folder / "command.toml")
    report = '{"tests": {"accuracy": {"estimate": 0.031, "p": 0.004}}}'
    lab.write("analysis.py", f"open('result.json', 'w').write({report!r})")
    lab("register", "command.toml")
    result = lab.run(study="own-analysis")
    assert [(test["status"], test["p_holm"]) for test in result["tests"]] == [
        ("tested", pytest.approx(0.012)),
        *[("blocked", None)] * 2,
    ]


@pytest.mark.parametrize("command", ["--help", "status", "verify", "log", "show trial"])
def test_light_commands_import_no_heavy_library(lab, command):
    lab.register()
    lab.run()
    line = [sys.executable, "-X", "importtime", "-m", "foreseal", *command.split()]
    imports = subprocess.run(
        line, cwd=lab.folder, capture_output=True, text=True, check=True
    ).stderr
    assert "foreseal.cli" in imports
    assert not any(name in imports for name in ("numpy", "polars", "jsonschema", "cryptography"))
