"""The names of files in a pinned folder are data: no public byte has them, yet they are pinned."""

import hashlib
import io
import json
import shutil
import zipfile

import polars as pl
import pytest
from support import events, items
from support.evidence import check
from support.forecasts_lab import between, outcomes
from support.lab import HELPER, snapshot, table

SECRET = "zqx"
"""It is in each name that must stay private."""
FILES = {"y/zqx-cat/zqx-1.csv": 1, "y/zqx-cat/zqx-2.csv": 3, "y/zqx-dog/zqx-1.csv": 4}
# It needs the real names, prints them, and names a file of its own after one.
ANALYSIS = """. helpers/report.sh
ls y/*/*
for file in y/*-dog/*; do cp "$file" "$(basename "$file").copy" || exit 1; done
report
"""
SEAL = "y.seal.json"


def unpacked(name, content):
    """Yield a file's name and bytes, and all that is packed or compressed in it."""
    yield name, name.encode() + content
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.namelist():
                yield from unpacked(f"{name}/{member}", archive.read(member))
    elif content.startswith(b"PAR1"):
        yield name, str(pl.read_parquet(content).rows()).encode()


def leaks(files):
    found = (part for name, content in files.items() for part in unpacked(name, content))
    return [name for name, content in found if SECRET.encode() in content]


def assert_nothing_public(lab, study="trial"):
    lab("bundle", study, "-o", "b.zip")
    public = snapshot(lab.folder / "registry") | {"b.zip": (lab.folder / "b.zip").read_bytes()}
    public["log"] = lab("log", "--json").text.encode()
    public["audit"] = lab("audit", "b.zip").text.encode()
    assert leaks(public) == []


def assert_replays(lab, *options):
    assert check(lab, "Replay", "audit", "b.zip", "--run-code", *options).startswith("passed")


def swap(folder):
    cat, dog = folder / "zqx-cat/zqx-1.csv", folder / "zqx-dog/zqx-1.csv"
    first, second = cat.read_bytes(), dog.read_bytes()
    cat.write_bytes(second)
    dog.write_bytes(first)


@pytest.fixture
def lab(lab):
    for name, seed in FILES.items():
        lab.write(name, table(seed))
    lab.write("x/zqx-train.csv", table(2))
    lab.write("analysis.sh", ANALYSIS)
    lab.edit(outcomes=["y"], inputs=["x/*.csv"])
    return lab


def test_a_study_from_a_blind_failure_to_its_audit(lab, stranger):
    lab.write("helpers/report.sh", "report() { exit 3; }")
    lab.register()
    assert SECRET not in lab("run", "trial", expect=4).text
    lab.write("helpers/report.sh", HELPER)
    lab.write("y/zqx-dog/zqx-2.csv", table(5))
    lab.register("--reason", "mended", "--yes", version="1.0.1")
    changes = lab("diff", "trial").out
    assert "3 files" in changes
    assert "4 files" in changes
    assert SECRET not in changes

    lab.env = stranger
    assert lab.run()["standing"] == "confirmatory"
    assert_nothing_public(lab)
    lab("export", "trial", "-o", "out")
    assert lab.read("out/outputs/files/zqx-2.csv.copy") == table(5)

    shutil.copytree(lab.folder / "y", lab.folder / "mine/download")
    given = ("--data", "mine", "--data", "x")
    assert_replays(lab, *given)
    swap(lab.folder / "mine/download")
    assert "other names or folders" in lab("audit", "b.zip", *given, expect=1).out
    lab.write("mine/download/zqx-cat/zqx-2.csv", table(6))
    assert "zqx-2.csv" in lab("audit", "b.zip", *given, expect=1).out

    lab("bundle", "trial", "-o", "b.zip", "--with-data")
    assert leaks({"b.zip": (lab.folder / "b.zip").read_bytes()})
    assert_replays(lab)


def test_changes_are_named_as_far_as_each_user_can_know_them(registered, stranger):
    lab, folder = registered, registered.folder / "y"

    def said(**options):
        return lab("verify", expect=1, **options).text

    lab("verify", env=stranger)
    swap(folder)
    assert "y/zqx-dog/zqx-1.csv: was changed" in said()
    assert "y: has all the pinned bytes, but files were renamed" in said(env=stranger)
    before = snapshot(folder)
    lab("restore", "trial", env=stranger, expect=1)
    assert snapshot(folder) == before
    lab("restore", "trial")

    (folder / "zqx-cat/zqx-2.csv").rename(folder / "zqx-cat/zqx-3.csv")
    assert "y/zqx-cat/zqx-2.csv: is missing" in said()
    assert "renamed" in lab("run", "trial", env=stranger, expect=1).text
    lab("restore", "trial")

    lab.write("y/zqx-cat/zqx-0.csv", table(6))
    assert "y/zqx-cat/zqx-0.csv: was added" in said(env=stranger)
    (folder / "zqx-cat/zqx-2.csv").unlink()
    assert "changed or added ones: y/zqx-cat/zqx-0.csv" in said(env=stranger)


def test_the_pins_are_as_the_format_says_whoever_registers(lab, stranger):
    first = lab.register("--json").json["vintage"]
    assert lab.register("--json", "--registry", "other").json["vintage"] == first
    assert (
        lab("register", "study.toml", "--json", "--registry", "third", env=stranger).json["vintage"]
        == first
    )

    def sha256(text):
        return hashlib.sha256(text.encode()).hexdigest()

    ordered = sorted((sha256(lab.read(name)), name) for name in FILES)
    listing = {"names": [name for _, name in ordered]}
    listing["salt"] = sha256("salt:" + lab.read(ordered[0][1]))
    pins = {f"y//{number}": digest for number, (digest, _) in enumerate(ordered, 1)}
    pins["y//"] = sha256(json.dumps(listing, separators=(",", ":")))
    assert json.loads(lab.read(f"registry/objects/{first[:2]}/{first}.json"))["outcomes"] == pins


def test_shared_data_brings_its_names(registered, stranger):
    assert registered("share", "trial", "--yes", "--json").json["files"] == 4
    for folder in "xy":
        shutil.rmtree(registered.folder / folder)
    registered.env = stranger
    assert registered.run("--exploratory", "--yes")["verdicts"]


def test_a_seal_hides_the_names_too(lab, owner):
    lab("seal", "study.toml", "--to", f"{owner.path}.pub", "-o", SEAL)
    (lab.folder / "y").rename(lab.folder / "plain")
    lab.register(outcomes=[SEAL])
    lab("share", "trial", "--yes")
    shared = snapshot(lab.registry / "data").values()
    assert not any(b"zqx-cat" in content for content in (*shared, lab.read(SEAL).encode()))
    shutil.rmtree(lab.registry / "data")
    assert lab.run("--identity", owner.path)["standing"] == "confirmatory"
    assert_nothing_public(lab)
    assert_replays(lab, "--data", "plain", "--data", "x")


def test_a_sample_that_arrives_later(lab, stranger):
    (lab.folder / "y").rename(lab.folder / "later")
    lab.register(protocol='timing = "prospective"')
    (lab.folder / "later").rename(lab.folder / "y")
    lab("vintage", "trial")
    swap(lab.folder / "y")
    assert "renamed" in lab("verify", env=stranger, expect=1).text
    swap(lab.folder / "y")
    lab.env = stranger
    assert lab.run()["standing"] == "confirmatory"
    assert_nothing_public(lab)


def test_a_forecasts_vintage_from_a_folder_that_has_grown_since(forecast, stranger):
    forecast.register(protocol='timing = "prospective"')
    forecast.submit()
    for number in (0, 1):
        rows = between(outcomes(1), 30 * number, 30 * number + 30)
        forecast.write(f"week/batch=zqx{number}/zqx.csv", rows)
    forecast("vintage", "trial", "week")
    forecast.write("week/batch=zqx2/zqx.csv", between(outcomes(1), 60, 90))
    forecast.env = stranger
    forecast.run("--exploratory", "--yes")
    assert_nothing_public(forecast)
    assert_replays(forecast, "--data", "week")


def test_labels_that_are_folders(tmp_path):
    labels, predictions = items.binary()
    plan = items.document("binary", ["accuracy"], vintage={"outcomes": ["y"]})
    study = items.Study(tmp_path, plan)
    for (label,), rows in labels.group_by("label"):
        study.write(f"y/label={label}/zqx.csv", rows.drop("label"))
    assert study.result(predictions)["standing"] == "confirmatory"
    assert_nothing_public(study)
    assert b"label=" not in b"".join(snapshot(tmp_path / "registry").values())
    assert_replays(study, "--data", "y")


def test_events_in_files_that_a_pattern_finds(tmp_path):
    labels, scores = events.synthetic()
    study = items.Study(tmp_path, events.study_file(vintage={"outcomes": ["y/*.csv"]}))
    study.write("y/zqx-1.csv", events.label_frame(labels, range(1000)))
    study.write("y/zqx-2.csv", events.label_frame(labels, range(1000, events.HOURS)))
    assert study.result(events.score_frame(scores))["standing"] == "confirmatory"
    assert_nothing_public(study, "alarms")
    study("bundle", "alarms", "-o", "b.zip", "--with-data")
    assert leaks({"b.zip": (tmp_path / "b.zip").read_bytes()}) == []
    assert_replays(study)
