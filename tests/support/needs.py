"""What a test needs from outside: skipped without it, except in CI, where it fails."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def unavailable(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")


def shared(relative):
    """A path in the folder of reference data and study files beside the checkout."""
    path = Path(os.environ.get("FORESEAL_SHARED", ROOT.parent / "shared")) / relative
    if not path.exists():
        unavailable(f"shared/{relative}")
    return path


def program(name):
    return shutil.which(name) or unavailable(name)
