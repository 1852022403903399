"""`restore` puts pinned files back, and loses nothing."""

import os

import pytest
from support.forecasts_lab import ForecastLab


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


def test_restore_never_writes_another_versions_study_file(lab, tmp_path):
    lab.register()
    lab.edit(version="2")
    lab("register", "study.toml", "--reason", "why", env={"FORESEAL_STATE": tmp_path / "teammate"})
    edited = lab.edit(alpha=0.2).read_text()
    assert "study.toml" in lab("restore", "trial", expect=1).err
    assert lab.read("study.toml") == edited


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_restore_keeps_each_files_mode(lab):
    lab.register()
    modes = {"analysis.sh": 0o755, "holdout.csv": 0o600}
    for name, mode in modes.items():
        lab.write(name, "overwritten")
        (lab.folder / name).chmod(mode)
    kept = lab("restore", "trial", "--json").json["kept_in"]
    for folder in (lab.folder, lab.folder / kept):
        assert {name: (folder / name).stat().st_mode & 0o777 for name in modes} == modes


def test_restore_keeps_namesakes_inside_and_above_the_folder_apart(tmp_path):
    lab = ForecastLab(tmp_path / "lab")
    header, *rows = lab.read("holdout.csv").splitlines(keepends=True)
    lab.write("holdout.csv", "".join([header, *rows[:20]]))
    lab.write("../holdout.csv", "".join([header, *rows[20:]]))
    lab.register(outcomes=["holdout.csv", "../holdout.csv"])
    lab.write("holdout.csv", "new work inside")
    lab.write("../holdout.csv", "new work above")
    kept = lab.folder / lab("restore", "trial", "--yes", "--json").json["kept_in"]
    texts = {path.read_text() for path in kept.rglob("holdout.csv")}
    assert texts == {"new work inside", "new work above"}
