"""Bundles, and what an audit makes of honest and forged ones."""

import hashlib
import json
import subprocess
import zipfile

import bagit
import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st
from support.authority import ssh_key
from support.cli import foreseal
from support.forecasts_lab import ForecastLab
from support.forgery import Twin
from support.lab import rezip, table, unzip
from support.needs import program

from foreseal.auditing.bag import parse_manifest
from foreseal.errors import Mismatch


def bundle(lab, *options):
    lab("bundle", "trial", "-o", "trial.zip", *options)
    return lab.folder / "trial.zip"


def audit(path, *options, expect=0):
    """From an empty folder and with an empty state folder, as a stranger."""
    nowhere = path.parent.parent / "reviewer"
    nowhere.mkdir(exist_ok=True)
    env = {"FORESEAL_STATE": nowhere / "state"}
    found = foreseal("audit", path, "--json", *options, cwd=nowhere, env=env, expect=expect).json
    assert not any(nowhere.iterdir())
    return found | {"by_name": {check["name"]: check for check in found["checks"]}}


def failure(path, *options):
    (failed,) = [c for c in audit(path, *options, expect=1)["checks"] if c["status"] == "failed"]
    return failed["name"], " ".join(failed["problems"])


@pytest.fixture
def finished(lab):
    lab.register()
    lab.run()
    return lab


@pytest.fixture
def forecast(tmp_path):
    lab = ForecastLab(tmp_path / "forecast")
    lab.register()
    lab.submit()
    lab.run()
    return lab


def test_a_bundle_is_a_reproducible_bag(finished, tmp_path):
    first = bundle(finished).read_bytes()
    finished.env = {"TZ": "Asia/Tokyo", "FORESEAL_STATE": tmp_path / "other"}
    finished("bundle", "trial", "-o", "again.zip", process=True)
    assert (finished.folder / "again.zip").read_bytes() == first
    with zipfile.ZipFile(finished.folder / "trial.zip") as archive:
        archive.extractall(tmp_path / "bag")
    assert bagit.Bag(str(tmp_path / "bag")).validate()
    manifests = ["manifest-sha256.txt", "tagmanifest-sha256.txt"]
    subprocess.run(
        [program("sha256sum"), "--quiet", "-c", *manifests], cwd=tmp_path / "bag", check=True
    )


def test_an_audit_numbers_its_checks_and_says_what_is_not_proved(finished):
    found = audit(bundle(finished))
    assert [check["number"] for check in found["checks"]] == list(range(1, 16))
    assert found["by_name"]["Replay"]["status"] == "not checked"
    assert [result["standing"] for result in found["results"]] == ["confirmatory"]
    assert len(found["not_proved"]) == 5


def test_data_and_logs_are_bundled_only_on_request(finished):
    row = finished.read("holdout.csv").splitlines()[5].encode()
    files = unzip(bundle(finished))
    assert not any(row in content for content in files.values())
    assert finished.read("analysis.sh").encode() in files.values()
    assert sum(row in content for content in unzip(bundle(finished, "--with-data")).values()) == 2


def test_unopened_outcomes_are_never_bundled(lab):
    lab.register()
    files = unzip(bundle(lab, "--with-data"))
    assert lab.read("holdout.csv").encode() not in files.values()
    assert audit(lab.folder / "trial.zip")["results"] == []


def test_other_studies_appear_only_as_log_entries(finished):
    finished.write("other.csv", table(3))
    finished.write("helpers/secret.sh", "# rival's secret method")
    finished.register(study="rival", source="other", outcomes=["other.csv"])
    finished("note", "rival", "rival's secret note")
    path = bundle(finished)
    assert not any(
        b"secret" in content for name, content in unzip(path).items() if "schema" not in name
    )
    assert sum("/log/" in name for name in unzip(path)) == 5
    audit(path)


def test_bundled_code_runs_only_when_asked(finished):
    path = bundle(finished, "--with-data")
    assert "--run-code" in audit(path)["by_name"]["Replay"]["summary"]
    assert audit(path, "--run-code")["by_name"]["Replay"]["status"] == "passed"


def test_code_that_does_not_reproduce_its_result_fails_the_replay(lab):
    lab.write(
        "helpers/report.sh", lab.read("helpers/report.sh").replace("0.03", "0.'$(date +%N)'1")
    )
    lab.register()
    lab.run()
    assert failure(bundle(lab, "--with-data"), "--run-code")[0] == "Replay"


def test_a_built_in_result_is_replayed_from_bundled_or_supplied_data(forecast):
    assert audit(bundle(forecast))["by_name"]["Replay"]["status"] == "not checked"
    supplied = audit(bundle(forecast), "--data", forecast.folder / "holdout.csv")
    assert supplied["by_name"]["Replay"]["status"] == "passed"
    assert audit(bundle(forecast, "--with-data"))["by_name"]["Replay"]["status"] == "passed"


def test_the_audit_counts_the_data_files_that_the_bundle_did(forecast):
    made = forecast("bundle", "trial", "-o", "trial.zip", "--with-data", "--json").json
    summary = audit(forecast.folder / "trial.zip")["by_name"]["Artifacts"]["summary"]
    assert f"extracts, which are 1 of {made['data_files']} data file" in summary


def test_every_version_and_result_is_bundled(finished):
    finished.register("--reason", "again", "--yes", version="2")
    finished.run("--exploratory")
    results = audit(bundle(finished))["results"]
    assert [(r["version"], r["standing"], r["standing_when_recorded"]) for r in results] == [
        ("1.0.0", "exploratory", "confirmatory"),
        ("2", "exploratory", "exploratory"),
    ]


def test_an_edited_result_fails_even_with_fresh_manifests(finished):
    path = bundle(finished)
    files = unzip(path)
    name = next(name for name in files if finished.show()["digest"] in name)
    files[name] = files[name].replace(b"eligible_for_human_review", b"negative")
    assert failure(rezip(path, files))[0] == "Manifests"
    assert failure(rezip(path, files, manifests=True)) == ("Artifacts", f"{name} was changed")


def forge_last_entry(lab, change):
    """Rewrite the log's last entry in the registry itself, which an unsigned log allows."""
    path = lab.entry_files()[-1]
    path.write_bytes(rfc8785.dumps(change(json.loads(path.read_bytes()))))
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    (lab.registry / "HEAD").write_text(f"foreseal-receipt:{int(path.stem)}:{digest}\n")
    lab.env = {"FORESEAL_STATE": lab.folder / "forger"}


def store(lab, folder, content, suffix=""):
    digest = hashlib.sha256(content).hexdigest()
    (lab.registry / folder / digest[:2]).mkdir(exist_ok=True)
    (lab.registry / folder / digest[:2] / f"{digest}{suffix}").write_bytes(content)
    return digest


def test_a_result_forged_with_all_its_digests_fails_the_replay(forecast):
    def nudge(entry):
        result = json.loads(next(forecast.registry.rglob(f"{entry['result']}.json")).read_bytes())
        findings = json.loads(next(forecast.registry.rglob(result["findings"])).read_bytes())
        findings["tests"][0]["estimate"] += 1e-6
        result["findings"] = store(forecast, "files", json.dumps(findings).encode())
        digest = store(forecast, "objects", rfc8785.dumps(result), ".json")
        return entry | {"result": digest, "objects": [digest], "files": [result["findings"]]}

    forge_last_entry(forecast, nudge)
    name, problems = failure(bundle(forecast, "--with-data"))
    assert name == "Replay"
    assert "tests[0].estimate" in problems


@pytest.mark.parametrize("field", ["objects", "files"])
@pytest.mark.parametrize("digest", ["../holdout.csv", "a\0b"])
def test_a_path_in_place_of_a_digest_is_never_read(lab, field, digest):
    lab.register()
    lab.write("holdout.csv.json", "{}")
    forge_last_entry(lab, lambda entry: entry | {field: [*entry[field], digest]})
    said = lab("verify", expect=1).err
    assert "is missing" in said
    assert "its digest is" not in said


def test_a_missing_signature_of_another_study_stops_the_bundle(finished, tmp_path):
    ssh_key(key := tmp_path / "key")
    finished.write("other.csv", table(3))
    finished.register("--key", key, study="rival", source="other", outcomes=["other.csv"])
    (signature,) = finished.registry.glob("signatures/*/*")
    signature.unlink()
    said = finished("bundle", "trial", "-o", "trial.zip", expect=1).err
    assert signature.name in said.replace("\n", "")
    assert "foreseal recover" in said


def test_another_studys_damaged_signature_stops_the_bundle(finished, tmp_path):
    ssh_key(key := tmp_path / "key")
    finished.write("other.csv", table(3))
    finished.register("--key", key, study="rival", source="other", outcomes=["other.csv"])
    (signature,) = finished.registry.glob("signatures/*/*")
    signature.chmod(0o644)
    signature.write_bytes(signature.read_bytes()[:-40])
    said = finished("bundle", "trial", "-o", "trial.zip", expect=1).err
    assert f"{signature.name}, the signature of" in said
    assert not (finished.folder / "trial.zip").exists()


@pytest.mark.parametrize(
    ("change", "check"),
    [
        ({"max_attempts": 50}, "Links"),
        ({"version": "9"}, "Links"),
        ({"standing": "confirmatory"}, "Format"),
    ],
)
def test_an_entry_must_agree_with_its_artifacts(lab, change, check):
    lab.register()
    forge_last_entry(lab, lambda entry: entry | change)
    assert failure(bundle(lab))[0] == check


@pytest.mark.parametrize(
    ("name", "manifests", "check"),
    [
        ("extra.txt", True, "Manifests"),
        ("data/extra.txt", False, "Manifests"),
        ("data/extra.txt", True, "Contents"),
        (f"data/registry/data/2d/{hashlib.sha256(b'x').hexdigest()}", True, "Contents"),
        ("../escape.txt", False, "Paths"),
        ("/absolute.txt", False, "Paths"),
        ("data/..\\escape.txt", True, "Paths"),
        ("data/100%25.txt", True, "Paths"),
        ("data/REPORT.html", True, "Paths"),
    ],
)
def test_unlisted_files_and_unsafe_paths_are_refused(finished, name, manifests, check):
    path = bundle(finished)
    assert failure(rezip(path, unzip(path) | {name: b"x"}, manifests=manifests))[0] == check


@pytest.mark.parametrize(
    "name", ["report.html", "ro-crate-metadata.json", "schemas/plan.schema.json"]
)
def test_an_altered_page_fails_and_a_fresh_one_can_be_written(finished, name):
    path = bundle(finished)
    files = unzip(path)
    altered = rezip(path, files | {f"data/{name}": files[f"data/{name}"] + b" "}, manifests=True)
    assert failure(altered, "--report", finished.folder / "fresh.html")[0] == "Derived files"
    assert (finished.folder / "fresh.html").read_bytes() == files["data/report.html"]


def test_what_is_not_a_bundle(finished):
    path = bundle(finished)
    assert "not a whole zip" in finished("audit", "holdout.csv", expect=2).err
    assert "not a file" in finished("audit", "trial.zip", "--signers", "absent", expect=2).err
    path.write_bytes(path.read_bytes()[:5000])
    assert "not a whole zip" in finished("audit", path, expect=1).err


@given(st.binary() | st.text("0a \t*/\r\n").map(lambda text: ("0" * 63 + text).encode()))
def test_any_manifest_is_read_or_refused(content):
    try:
        listed = parse_manifest(content, "manifest")
    except Mismatch as error:
        assert "manifest, line" in error.message
    else:
        assert len(listed) == len(content.splitlines())
        assert all(len(bytes.fromhex(digest)) == 32 for digest in listed.values())


@pytest.mark.parametrize("ending", ["blind", "unopened"])
def test_a_failure_that_was_seen_cannot_be_said_to_have_spent_nothing(lab, ending):
    lab.write("analysis.sh", "exit 1")
    lab.register()
    lab("run", "trial", "--exploratory", "--yes", expect=4)
    twin = Twin(path := bundle(lab))
    twin.forge(twin.entry("failure"), lambda entry: entry.update(ending=ending))
    assert "its ending disagrees" in failure(twin.write(path))[1]
