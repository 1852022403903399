"""The forms in which Python callers give paths."""

from pathlib import Path

import foreseal
from foreseal.arguments import paths


def test_a_tilde_is_the_home_folder_in_every_path(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    foreseal.make_key("~/key")
    assert foreseal.scaffold("~/study.toml") == tmp_path / "study.toml"
    assert (tmp_path / "key.pub").is_file()
    assert not any(Path().iterdir())
    assert paths(["~/a", "~$book.xlsx"]) == [tmp_path / "a", Path("~$book.xlsx")]
