import os

import pytest
from hypothesis import settings
from support.lab import Lab

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_state_folder(tmp_path_factory, monkeypatch):
    """No test reads or spends what the person running it has opened."""
    state = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("FORESEAL_STATE", str(state))
    personal = ("FORESEAL_REGISTRY", "FORESEAL_KEY", "FORESEAL_IDENTITY", "SSH_AUTH_SOCK", "AWS_")
    for name in [name for name in os.environ if name.startswith(personal)]:
        monkeypatch.delenv(name)
    return state


@pytest.fixture
def lab(tmp_path):
    """A study that is written but not registered."""
    return Lab(tmp_path / "lab")
