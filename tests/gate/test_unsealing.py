"""Sealed outcomes, from the custodian to the audit."""

import hashlib
import json
import os
import signal
import time

import pytest
from support import events
from support.authority import Key, tool
from support.cli import start
from support.evidence import check
from support.forgery import pseudonym
from support.lab import Lab, snapshot, table

from foreseal import Project
from foreseal.times import format_instant

SECRET = table(1).splitlines()[7].encode()
SEALED = ["holdout.seal.json"]


def seal(lab, owner, study="study.toml", plain="holdout.csv"):
    lab("seal", study, "--to", f"{owner.path}.pub", "-o", SEALED[0])
    (lab.folder / plain).unlink()
    return json.loads(lab.read(SEALED[0]))


@pytest.fixture
def sealed(lab, owner):
    lab.write("analysis.sh", ". helpers/report.sh\ngrep -q id,score holdout.csv && report\n")
    seal(lab, owner)
    return lab


def plaintext_in(folder):
    return [name for name, content in snapshot(folder).items() if SECRET in content]


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    """Under `tmp_path`, where tests search for plaintext."""
    monkeypatch.setenv("FORESEAL_STATE", str(tmp_path / "state"))


def test_a_sealed_study_from_custodian_to_audit(sealed, owner, tmp_path):
    statement = json.loads(sealed.read(SEALED[0]))
    assert (statement["source"], statement["columns"]) == ("holdout-2026", ["id", "score", "label"])
    assert hashlib.sha256(table(1).encode()).hexdigest() not in json.dumps(statement)
    file = sealed.folder / statement["files"]["holdout.csv"]["sealed"]
    assert tool("age", "-d", "-i", owner.path, file).decode() == table(1)

    sealed.register(outcomes=SEALED)
    sealed("rehearse", "study.toml", sealed.write("stand-in.csv", table(9)))
    assert "sealed" in sealed.refused("run", "trial")
    sealed.refused("run", "trial", "--identity", Key(tmp_path / "other").path)
    assert sealed.run("--identity", owner.path)["standing"] == "confirmatory"
    assert [entry["kind"] for entry in sealed.entries()[1:]] == ["opening", "unsealing", "result"]

    sealed("bundle", "trial", "-o", "trial.zip", "--with-data")
    replay = ("Replay", "audit", "trial.zip", "--run-code")
    assert check(sealed, *replay).startswith("not checked")
    assert check(sealed, *replay, "--identity", tmp_path / "other").startswith("not checked")
    assert check(sealed, *replay, "--identity", owner.path).startswith("passed")
    assert plaintext_in(tmp_path) == []
    plain = sealed.write("plain.csv", table(1))
    assert check(sealed, *replay, "--data", plain).startswith("passed")


def test_a_failed_run_leaves_no_plaintext(sealed, owner, tmp_path):
    sealed.write("analysis.sh", "exit 1")
    sealed.register(outcomes=SEALED)
    sealed("run", "trial", "--identity", owner.path, expect=4)
    assert plaintext_in(tmp_path) == []


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_stopped_run_leaves_no_plaintext(sealed, owner, tmp_path, name):
    sealed.write("analysis.sh", "touch started; exec sleep 30")
    sealed.register(outcomes=SEALED)
    command = ("run", "trial", "--identity", owner.path)
    with start(*command, cwd=sealed.folder) as child:
        while child.poll() is None and not any(tmp_path.glob("state/work/*/code/*/started")):
            time.sleep(0.05)
        assert plaintext_in(tmp_path)
        child.send_signal(getattr(signal, name))
        child.communicate()
    if name == "SIGKILL":
        # The next command clears up, even if it is refused.
        sealed(*command, expect=3)
    assert plaintext_in(tmp_path) == []


def test_a_broken_commitment_hands_nothing_over(sealed, owner, tmp_path):
    statement = json.loads(sealed.read(SEALED[0]))
    file = statement["files"]["holdout.csv"]
    file["commitment"] = "0" * 64 + file["commitment"][64:]
    sealed.write(SEALED[0], json.dumps(statement))
    sealed.register(outcomes=SEALED)
    assert "committed" in sealed("run", "trial", "--identity", owner.path, expect=1).err
    assert [entry["kind"] for entry in sealed.entries()[1:]] == []
    assert plaintext_in(tmp_path) == []


def test_a_statement_cannot_name_a_file_outside_the_staged_folder(sealed, owner, tmp_path):
    sealed.write(SEALED[0], sealed.read(SEALED[0]).replace('"holdout.csv"', '"../../../../x.csv"'))
    sealed.register(outcomes=SEALED)
    assert "leads out" in sealed("run", "trial", "--identity", owner.path, expect=1).err
    assert plaintext_in(tmp_path) == []


@pytest.mark.parametrize("known_as", ["spent", "spent elsewhere", "code", "input"])
def test_sealing_does_not_make_known_outcomes_fresh(lab, owner, tmp_path, known_as):
    header, *rows = table(1).splitlines(keepends=True)
    if known_as.startswith("spent"):
        earlier = Lab(tmp_path / "earlier") if "elsewhere" in known_as else lab
        earlier.register(study="earlier")
        earlier.run()
    lab.write("holdout.csv", header + "".join(reversed(rows)))
    lab.edit(study="trial", source="a new name")
    seal(lab, owner)
    if not known_as.startswith("spent"):
        lab.write({"code": "helpers/peek.csv", "input": "train.csv"}[known_as], table(1))
    lab.register("--yes", outcomes=SEALED)
    lab("run", "trial", "--identity", owner.path, "--yes", expect=3)
    assert [entry for entry in lab.entries("result") if entry["study"] == pseudonym("trial")] == []


def test_a_locked_identity_is_asked_for_once(sealed, owner):
    sealed.register(outcomes=SEALED)
    tool("ssh-keygen", "-p", "-a", 1, "-N", "locked", "-f", owner.path)
    sealed.refused("run", "trial", "--identity", owner.path, expect=2)
    project = Project(sealed.registry, identity=owner.path, passphrase=["locked"].pop)
    assert project.run("trial").standing == "confirmatory"


@pytest.mark.parametrize("content", ["a,1\nb,2\n", "yes,no\nno,no\n", "a,NA\nb,2\n", "x\n"])
def test_a_first_row_is_not_published_as_columns(lab, owner, content):
    lab.write("holdout.csv", content)
    assert seal(lab, owner)["columns"] == []


def test_predictions_are_submitted_against_a_seal_while_training_stays_open(lab, owner):
    labels, scores = events.synthetic()
    events.write_study(lab.folder, labels, scores)
    lab("register", "study.json", "--registry", "plain", env={"FORESEAL_STATE": "plain-state"})
    lab("submit", "alarms", "scores.csv", "--registry", "plain")
    options = ("--registry", "plain", "--json")
    expected = lab("run", "alarms", *options, env={"FORESEAL_STATE": "plain-state"}).json

    study = json.loads(lab.read("study.json"))
    header, *rows = lab.read(study["vintage"]["outcomes"][0]).splitlines(keepends=True)
    lab.write("history.csv", header + "".join(rows[: events.TEST_FROM]))
    lab.write("test.csv", header + "".join(rows[events.TEST_FROM :]) + "soon,1\n")
    study["vintage"] |= {"outcomes": ["test.csv"], "inputs": ["history.csv"]}
    lab.write("study.json", json.dumps(study))
    lab("seal", "study.json", "--to", owner.public, "-o", SEALED[0], expect=2)
    lab.write("test.csv", lab.read("test.csv").removesuffix("soon,1\n"))
    statement = seal(lab, owner, "study.json", "test.csv")
    assert statement["holds"]["first"] == format_instant(events.at(events.TEST_FROM))

    study["vintage"]["outcomes"] = SEALED
    lab.write("study.json", json.dumps(study))
    lab("register", "study.json")
    lab("training", "alarms", "-o", "training.csv")
    assert len(lab.read("training.csv").splitlines()) == 1 + events.TEST_FROM
    lab("submit", "alarms", "scores.csv")
    result = lab.run("--identity", owner.path, study="alarms")
    assert (result["standing"], result["tests"]) == ("confirmatory", expected["tests"])


def test_a_seal_made_after_the_plain_file_was_pinned_is_not_shown_as_whole(lab, owner):
    lab.register()
    seal(lab, owner)
    lab.register("--reason", "sealed", version="2.0.0", outcomes=SEALED)
    lab("report", "trial", "-o", "page.html")
    assert "sealed, but also pinned unsealed" in lab.read("page.html")
