"""What `seal` leaves for the custodian to hand over, however it ends."""

import errno
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.authority import tool
from support.lab import table

KILLED_ONCE_ENCRYPTED = """
import os, signal, sys
import foreseal, pyrage

encrypt = pyrage.encrypt_io

def encrypt_and_die(*arguments):
    encrypt(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

pyrage.encrypt_io = encrypt_and_die
foreseal.seal("study.toml", [sys.argv[1]], "out/holdout.seal.json")
"""
WHOLE = ["holdout.seal.json", "holdout.sealed", "holdout.sealed/1.age"]


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def seal(lab, owner):
    lab("seal", "study.toml", "--to", owner.public, "-o", "out/holdout.seal.json")
    sealed = lab.folder / "out/holdout.sealed/1.age"
    assert tool("age", "-d", "-i", owner.path, sealed).decode() == table(1)
    return listing(lab.folder / "out")


def test_a_seal_killed_while_it_writes_leaves_nothing_to_hand_over(lab, owner, own_state_folder):
    command = [sys.executable, "-c", KILLED_ONCE_ENCRYPTED, owner.public]
    assert subprocess.run(command, cwd=lab.folder).returncode == -signal.SIGKILL
    assert listing(lab.folder / "out") == []
    assert list(own_state_folder.rglob("*.part"))
    assert seal(lab, owner) == WHOLE
    assert listing(own_state_folder / "work") == []


def test_a_refused_seal_still_removes_what_a_killed_one_staged(lab, owner, own_state_folder):
    seal(lab, owner)
    staged = own_state_folder / "work" / ("0" * 16)
    (staged / "names").mkdir(parents=True)
    lab("seal", "study.toml", "--to", owner.public, "-o", "out/holdout.seal.json", expect=3)
    assert not staged.exists()


@pytest.mark.parametrize("own", [[], ["holdout.sealed/notes.txt"]])
def test_what_an_earlier_seal_left_is_removed(lab, owner, own):
    left = ["holdout.sealed/2.age", "holdout.sealed/.0a.part", f".holdout.sealed.{'0' * 16}/x"]
    for name in left + own:
        lab.write(f"out/{name}", "x")
    assert seal(lab, owner) == WHOLE + own


def test_a_state_folder_on_another_disk_is_no_obstacle(lab, owner, own_state_folder, monkeypatch):
    rename = Path.rename

    def within_a_disk(source, target):
        if source.is_relative_to(own_state_folder) != target.is_relative_to(own_state_folder):
            raise OSError(errno.EXDEV, "another disk")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", within_a_disk)
    assert seal(lab, owner) == WHOLE


def test_sealing_needs_no_state_folder(lab, owner, monkeypatch):
    monkeypatch.setenv("FORESEAL_STATE", str(lab.folder / "study.toml" / "state"))
    assert seal(lab, owner) == WHOLE
