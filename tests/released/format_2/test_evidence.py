"""What 0.2.0 stored is complete, its forged copies fail, and what it saw stays seen."""

import io
import json
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from released import twins
from released.harness import Desk, Release
from support.lab import snapshot, unzip

RELEASE = Release(Path(__file__).parent)
TRIAL, HUB, SEASON = "signed/trial-with-data", "hub/hub-with-data", "upgraded/season-with-data"
LABELS, PANEL = "holdouts/labels-with-data", "holdouts/panel-with-data"
CRASHED, LOOKED = "mishaps/crashed", "mishaps/looked"


@pytest.fixture(scope="module")
def desks(tmp_path_factory):
    """No test changes these."""
    root = tmp_path_factory.mktemp("format_2")
    return {project: RELEASE.unpack(project, root) for project in RELEASE.projects}


def test_every_kind_that_the_release_could_write_is_here(desks):
    """The kinds are those of the schemas that its bundles carry."""
    bundle = unzip(desks["hub"].folder / "bundles/hub-with-data.zip")
    schemas = {Path(n).name.split(".")[0]: c for n, c in bundle.items() if "/schemas/" in n}

    def written(folder):
        paths = (p for d in desks.values() for p in d.folder.glob(f"registry/{folder}/*/*"))
        return [one for path in paths if (one := json.loads(path.read_bytes()))["format"] == 2]

    def allowed(schema, key):
        return json.loads(schemas[schema]).get("properties", {}).get(key, {})

    entries, objects = written("log"), written("objects")
    assert {entry["kind"] for entry in entries} == set(allowed("entry", "kind")["enum"])
    kinds = {allowed(name, "kind").get("const") for name in schemas}
    sealed = [one["seal"] for one in objects if one.get("seal")]
    assert {one["kind"] for one in objects + sealed} == kinds - {None}
    assert {one["topic"] for one in objects if "topic" in one} == set(
        allowed("note", "topic")["enum"]
    )
    methods = {one["method"].replace("/", "-") for one in objects if "method" in one}
    assert methods >= {name for name in schemas if re.search(r"-\d+$", name)}
    assert {one.get("purpose") for one in entries} == {None, "scheduled", "exploratory", "export"}
    assert {one.get("ending") for one in entries} == {None, "seen", "blind", "unopened"}


def members(content):
    """Yield the name and bytes of each file in a zip, and of those in zips inside it."""
    if zipfile.is_zipfile(stream := io.BytesIO(content)):
        for name, inner in unzip(stream).items():
            yield name, inner
            yield from members(inner)


def test_the_hubs_bundle_has_an_extract_and_intervals_that_wait_to_be_read(desks):
    names = dict(members((desks["hub"].folder / "bundles/hub-with-data.zip").read_bytes()))
    assert {"outcomes/publications.parquet", "totals/0.parquet"} <= names.keys()


def test_no_path_of_the_makers_machine_is_here(desks):
    files = snapshot(desks["hub"].folder.parent) | snapshot(RELEASE.folder / "answers")
    contents = [*files.values(), *(inner for c in files.values() for _, inner in members(c))]
    path = re.compile(rb"(?<!\w)/(?:home|root|tmp|work|Users|var|private)/[\w.-]+")
    assert {found for c in contents for found in path.findall(c)} <= {b"/tmp/foreseal-fixtures"}


def edited_name(twin):
    twin.files[twin.under("names/")[0]] += b"x"


def forged_blindness(twin):
    twin.forge(twin.entry("failure"), lambda entry: entry.update(ending="blind"))


def swapped_extract(twin):
    first, second = (name for name in twin.files if name.startswith("data/extracts/"))
    twin.files[first], twin.files[second] = twin.files[second], twin.files[first]


TWINS = [
    (LOOKED, twins.edit_under_the_old_manifests, "Manifests"),
    (LOOKED, twins.dropped_entry, "Log"),
    (TRIAL, twins.dropped_branch, "Log"),
    (LOOKED, twins.edited_object, "Artifacts"),
    (LOOKED, edited_name, "Artifacts"),
    (HUB, twins.edited_data, "Artifacts"),
    (LOOKED, twins.stray_file, "Contents"),
    (LOOKED, twins.forged_standing, "Format"),
    (LOOKED, twins.forged_attempt_limit, "Links"),
    (CRASHED, forged_blindness, "Links"),
    (TRIAL, twins.swapped_signature, "Signatures"),
    (LOOKED, twins.backdated_entry, "Trusted time"),
    (LOOKED, twins.nudged("tests", "p_adjusted"), "Replay"),
    (HUB, swapped_extract, "Replay"),
    (LABELS, twins.changed_verdict, "Replay"),
    (PANEL, twins.nudged("tests", "estimate"), "Replay"),
    (SEASON, twins.nudged("attempts", "scored", by=1), "Replay"),
]


@pytest.mark.parametrize(
    ("bundle", "edit", "check"), TWINS, ids=lambda value: getattr(value, "__name__", value)
)
def test_a_forged_bundle_fails_its_check(desks, bundle, edit, check, tmp_path):
    twins.assert_fails_its_check(desks, bundle, edit, check, tmp_path)


@pytest.mark.parametrize(
    ("pattern", "named"),
    [
        ("registry/log/*/00000002.json", None),
        ("registry/objects/*/*", "file"),
        ("sites/*/*", "file"),
    ],
)
def test_a_damaged_project_is_mended_from_the_old_state(pattern, named, tmp_path):
    twins.assert_noticed_and_mended(RELEASE.unpack("signed", tmp_path), pattern, named, "trial")


@pytest.mark.parametrize(
    ("project", "studies"),
    [("mishaps", ["mended", "crashed", "looked", "imported"]), ("holdouts", ["labels", "panel"])],
)
def test_the_registry_alone_refuses_a_second_run(project, studies, tmp_path):
    desk = RELEASE.unpack(project, tmp_path).stranger
    for study in studies:
        desk("run", study, "--yes", "--retry", expect=3)


@pytest.mark.parametrize("seen", ["practice.csv", "sites/site=north/errors.csv"])
def test_the_state_folder_alone_knows_part_of_what_was_rehearsed_or_opened(seen, tmp_path):
    old = RELEASE.unpack("signed", tmp_path)
    new = Desk(tmp_path / "new", old.state)
    new.folder.mkdir()
    header, *rows = (old.folder / seen).read_text().splitlines()
    (new.folder / "again.csv").write_text("\n".join([header, *reversed(rows[5:])]))
    study = (old.folder / "sealed.toml").read_text().replace("sealed.seal.json", "again.csv")
    (new.folder / "again.toml").write_text(study.replace("sealed", "again"))
    shutil.copy(old.folder / "analysis.py", new.folder)
    shutil.rmtree(old.folder)
    new("register", "again.toml", "--yes", "--distinct", "A lie")
    new("run", "again", "--yes", expect=3)
    assert new("run", "again", "--exploratory", "--yes").json["standing"] == "exploratory"
