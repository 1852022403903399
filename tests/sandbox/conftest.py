import subprocess

import pytest
from support import needs
from support.own_code import prepare, write_files

from foreseal.errors import Refused


@pytest.fixture
def study(tmp_path):
    write_files(tmp_path / "study", {"helper.py": "", "holdout.csv": "secret"})
    (tmp_path / "staged").mkdir()
    return tmp_path / "study"


@pytest.fixture
def without_bubblewrap(monkeypatch):
    monkeypatch.setenv("FORESEAL_UNCONFINED", "1")


@pytest.fixture
def confined(study):
    try:
        prepare(study, (), required=True)
    except Refused:
        needs.unavailable("a working bubblewrap")


@pytest.fixture(params=["confined", "without_bubblewrap"])
def either_way(request):
    request.getfixturevalue(request.param)
    return {"confined": "bubblewrap", "without_bubblewrap": "none"}[request.param]


@pytest.fixture(scope="session")
def r():
    asked = subprocess.run(
        [needs.program("Rscript"), "-e", "library(jsonlite)"], capture_output=True
    )
    if asked.returncode:
        needs.unavailable("jsonlite")


@pytest.fixture(autouse=True)
def each_python_is_asked_once():
    """Here it is asked every time, since these tests change what it would answer."""
