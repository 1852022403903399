"""A long log in a bundle, where each finished folder of entries is one file."""

import shutil
import subprocess
import zipfile
from importlib import import_module
from pathlib import Path

import pytest
from released.harness import RELEASES
from support import needs
from support.authority import Authority, ssh_key
from support.cli import foreseal
from support.lab import rezip, unzip
from support.reporting import Page

from foreseal import audit, limits
from foreseal.errors import InvalidInput

LOG = "data/registry/log/"
SECOND = f"{LOG}00001.jsonl"


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """A folder with a registry of 2,000 entries, and its bundle."""
    folder = tmp_path_factory.mktemp("long") / "work"
    folder.mkdir()
    with pytest.MonkeyPatch.context() as patch, pytest.warns(UserWarning, match="as tables"):
        patch.setenv("FORESEAL_STATE", str(folder.parent / "state"))
        patch.syspath_prepend(Path(__file__).parents[2])
        import_module("benchmarks.studies").grow_log(folder, 2000)
    env = {"FORESEAL_STATE": folder.parent / "state"}
    foreseal("bundle", "trial", "-o", "trial.zip", cwd=folder, env=env)
    return folder


def failure(path):
    (failed,) = [check for check in audit(path).checks if check.status == "failed"]
    return failed.name, " ".join(failed.problems)


def test_a_volume_has_the_entries_of_its_folder_one_to_a_line(long):
    files = unzip(long / "trial.zip")
    names = [name.removeprefix(LOG) for name in files if name.startswith(LOG)]
    assert names == ["00000.jsonl", "00001.jsonl", "00002/00002000.json"]
    for folder in ("00000", "00001"):
        entries = sorted((long / "registry/log" / folder).iterdir())
        assert files[f"{LOG}{folder}.jsonl"] == b"".join(e.read_bytes() + b"\n" for e in entries)
    found = audit(long / "trial.zip")
    assert found.passed
    assert found.checks[2].summary.startswith("2,000 entries")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda lines: lines.__setitem__(7, lines[7].replace(b"system", b"injected")), 1007),
        (lambda lines: lines.__setitem__(7, lines[7][:-9] + b"\n"), 1007),
        (lambda lines: lines.pop(7), 1007),
        (lambda lines: lines.insert(7, b"\n"), 1007),
        (lambda lines: lines.pop(), 1999),
        (lambda lines: lines.append(b"\n"), 1999),
        (lambda lines: lines.append(lines[0]), 1999),
    ],
)
@pytest.mark.parametrize(("manifests", "check"), [(False, "Manifests"), (True, "Log")])
def test_a_damaged_entry_is_named(long, tmp_path, change, named, manifests, check):
    files = unzip(long / "trial.zip")
    change(lines := files[SECOND].splitlines(keepends=True))
    altered = rezip(tmp_path / "a.zip", files | {SECOND: b"".join(lines)}, manifests=manifests)
    name, problems = failure(altered)
    assert name == check
    assert f"log/00001/{named:08d}.json" in problems


@pytest.mark.parametrize(
    ("name", "check"), [(f"{LOG}00001/00001007.json", "Contents"), (f"{LOG}00005.jsonl", "Log")]
)
def test_no_entry_hides_behind_a_volume_or_past_the_head(long, tmp_path, name, check):
    files = unzip(long / "trial.zip") | {name: b"{}"}
    assert failure(rezip(tmp_path / "a.zip", files, manifests=True))[0] == check


def test_lines_count_towards_the_limit_on_entries(long, monkeypatch):
    monkeypatch.setattr(limits, "BUNDLE_ENTRIES", 2000)
    with pytest.raises(InvalidInput, match="The bundle's entries"):
        audit(long / "trial.zip")
    env = {"FORESEAL_STATE": long.parent / "state"}
    refusal = foreseal("bundle", "trial", "-o", "more.zip", cwd=long, env=env, expect=2)
    assert "The bundle's entries" in refusal.err


def test_a_long_log_of_format_1_needs_no_volumes(tmp_path, monkeypatch):
    monkeypatch.setattr("foreseal.store.volumes.FOLDER_ENTRIES", 2)
    assert audit(RELEASES[0].unpack("signed", tmp_path).folder / "bundles/trial.zip").passed


def test_the_pages_commands_check_volumes_without_foreseal(lab, tmp_path, monkeypatch):
    # Short folders keep the shell's loops short.
    for module in ("log", "volumes"):
        monkeypatch.setattr(f"foreseal.store.{module}.FOLDER_ENTRIES", 2)
    for name in ("sha256sum", "ssh-keygen", "openssl", "awk"):
        needs.program(name)
    authority, key = Authority(tmp_path / "authority"), tmp_path / "key"
    (tmp_path / "allowed_signers").write_text(f"author {ssh_key(key)}\n")
    shutil.copy(authority.roots, tmp_path / "roots.pem")
    lab.register("--key", key)
    shutil.copytree(lab.registry, tmp_path / "other")
    teammate = {"FORESEAL_STATE": tmp_path / "teammate"}
    lab("note", "trial", "theirs", "--registry", tmp_path / "other", "--key", key, env=teammate)
    with authority.serve() as server:
        lab("stamp", "trial", "--server", server)
    lab("reconcile", tmp_path / "other", "--key", key)
    lab("note", "trial", "ours")
    lab("bundle", "trial", "-o", "trial.zip")
    with zipfile.ZipFile(lab.folder / "trial.zip") as archive:
        archive.extractall(bag := tmp_path / "bag")
    page = Page((bag / "data/report.html").read_text(encoding="utf-8"))

    def output(check):
        line = [needs.program("sh"), "-c", page.raw(f"check-{check}")]
        return subprocess.run(line, cwd=bag, capture_output=True, text=True).stdout

    said = {c: output(c) for c in ("files", "names", "split", "chain", "signatures", "stamps")}
    assert all(text.endswith("OK\n") for text in said.values()), said
    assert said["signatures"].count("Good") == 5
    assert "../log/00000001.json Time stamp" in said["stamps"]
    assert audit(bag).passed

    first = bag / LOG / "00000.jsonl"
    first.write_bytes(first.read_bytes().replace(b"system", b"injected"))
    shutil.rmtree(tmp_path / "log")
    assert output("split") == "OK\n"
    assert not any(output(check).endswith("OK\n") for check in ("chain", "signatures", "stamps"))
