"""The commands that the page prints, run as printed, on a good bundle and on altered ones."""

import shutil
import subprocess

import pytest
from support import needs
from support.authority import Authority, ssh_key
from support.reporting import Page

CHECKS = ("files", "names", "chain", "signatures", "stamps")


@pytest.fixture
def reviewer(season, tmp_path):
    for name in ("sha256sum", "ssh-keygen", "openssl"):
        needs.program(name)
    for name in ("allowed_signers", "roots.pem"):
        shutil.copy(season.root / name, tmp_path)
    return shutil.copytree(season.root / "bundle", tmp_path / "bundle")


def passes(season, check, folder):
    script = Page(season.page).raw(f"check-{check}")
    done = subprocess.run([needs.program("sh"), "-c", script], cwd=folder, capture_output=True)
    assert (done.returncode == 0) == done.stdout.endswith(b"OK\n")
    return done.returncode == 0


def append_space(folder, pattern, place=0):
    path = sorted(folder.glob(pattern))[place]
    path.write_bytes(path.read_bytes() + b" ")


@pytest.mark.parametrize("check", CHECKS)
def test_a_good_bundle_passes(season, reviewer, check):
    assert passes(season, check, reviewer)


@pytest.mark.parametrize(
    ("check", "alter"),
    [
        ("files", lambda bag: append_space(bag, "data/report.html")),
        ("files", lambda bag: (bag / "extra.txt").write_text("")),
        ("names", lambda bag: append_space(bag, "data/registry/objects/*/*")),
        ("names", lambda bag: append_space(bag, "data/registry/files/*/*")),
        ("names", lambda bag: append_space(bag, "data/registry/data/*/*")),
        ("chain", lambda bag: append_space(bag, "data/registry/log/*/*", 2)),
        ("chain", lambda bag: sorted(bag.glob("data/registry/log/*/*"))[-1].unlink()),
        ("signatures", lambda bag: append_space(bag, "data/registry/log/*/*")),
        ("signatures", lambda bag: next(bag.glob("data/registry/signatures/*/*")).unlink()),
        (
            "signatures",
            lambda bag: (bag / "../allowed_signers").write_text(f"b {ssh_key(bag / '../k')}\n"),
        ),
        ("stamps", lambda bag: append_space(bag, "data/registry/log/*/*")),
        ("stamps", lambda bag: shutil.copy(Authority(bag / "../b").roots, bag / "../roots.pem")),
    ],
)
def test_an_altered_bundle_fails(season, reviewer, check, alter):
    alter(reviewer)
    assert not passes(season, check, reviewer)
