"""Real processes: racing each other, or short of memory or rights."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from support.cli import start
from support.forecasts_lab import ForecastLab
from support.lab import Lab, table
from support.needs import program

from foreseal import limits


def race(lab, commands, states):
    racers = [
        start(*words, cwd=lab.folder, env={"FORESEAL_STATE": lab.folder / f"state-{n % states}"})
        for n, words in enumerate(commands)
    ]
    return [(racer.communicate()[1], racer.returncode) for racer in racers]


def test_sixteen_processes_lose_no_entry(lab):
    lab.register()
    ended = race(lab, [("note", "trial", f"note {n}") for n in range(16)], states=2)
    assert ended == [("", 0)] * 16
    texts = [entry["text"] for entry in lab("log", "--json").json["entries"][1:]]
    assert sorted(texts) == sorted(f"note {n}" for n in range(16))
    lab("verify")


@pytest.mark.parametrize("states", [1, 16])
def test_sixteen_processes_get_one_confirmatory_result(tmp_path, states):
    lab = ForecastLab(tmp_path / "lab")
    lab.register()
    lab.submit()
    ended = race(lab, [("run", "trial", "--yes")] * 16, states)
    assert sorted(status for _, status in ended) == [0] + [3] * 15, ended
    assert [entry["kind"] for entry in lab.entries()] == ["plan", "submission", "opening", "result"]
    assert lab.show()["standing"] == "confirmatory"


@pytest.mark.parametrize("folder", ["registry", "state"])
def test_a_read_only_folder_spends_nothing(lab, folder):
    lab.env = {"FORESEAL_STATE": lab.folder / "state"}
    lab.register()
    # A read-only mount stops root too, which permissions do not.
    mount = [program("bwrap"), "--dev-bind", "/", "/", "--ro-bind", *[lab.folder / folder] * 2]

    def mounted(*words):
        line = [*mount, sys.executable, "-m", "foreseal", *words]
        return subprocess.run(
            line, cwd=lab.folder, env=os.environ | lab.env, capture_output=True, text=True
        )

    failed = mounted("run", "trial")
    assert (failed.returncode, "Read-only file system" in failed.stderr) == (4, True)
    assert mounted("verify").returncode == 0
    assert lab.run()["standing"] == "confirmatory"


def huge_document(lab):
    with (lab.folder / "study.toml").open("ab") as file:
        file.truncate(8 << 30)
    return "check", "study.toml"


def deep_document(lab):
    lab.write("study.toml", "a = " + "[" * 100_000 + "]" * 100_000)
    return "check", "study.toml"


def huge_family(lab):
    lab.edit(horizons=[f"{n}d" for n in range(1, 101)], models=[f"m{n}" for n in range(10_000)])
    return "check", "study.toml"


def huge_command_family(lab):
    Lab(lab.folder, tests=["accuracy", *map(str, range(limits.FAMILY_TESTS))])
    return "check", "study.toml"


def huge_bootstrap(lab):
    lab.edit(replicates=1_000_000, models=[f"m{n}" for n in range(1000)])
    return "register", "study.toml"


def zip_bomb(lab):
    with zipfile.ZipFile(lab.folder / "b.zip", "w") as archive:
        archive.writestr("data/x", b"")
        archive.filelist[0].file_size = limits.BUNDLE_BYTES + 1
    return "audit", "b.zip"


def crowded_zip(lab):
    with zipfile.ZipFile(lab.folder / "b.zip", "w") as archive:
        archive.writestr("x", b"")
        archive.filelist *= limits.BUNDLE_ENTRIES + 1
    return "audit", "b.zip"


@pytest.mark.parametrize(
    "excess",
    [
        huge_document,
        deep_document,
        huge_family,
        huge_command_family,
        huge_bootstrap,
        zip_bomb,
        crowded_zip,
    ],
)
def test_input_past_a_limit_is_refused_within_little_memory_and_time(tmp_path, excess):
    resource = pytest.importorskip("resource")

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    lab = ForecastLab(tmp_path / "lab")
    process = start(*excess(lab), cwd=lab.folder, preexec_fn=cap)
    message = process.communicate()[1]
    assert process.returncode == 2, message
    assert "limit" in message or "deeper than" in message


def test_a_registry_survives_git_another_folder_locale_and_time_zone(tmp_path):
    lab = Lab(tmp_path / "mes études", outcomes=["données 2026.csv"])
    lab.write("données 2026.csv", table(1))
    lab.write(".gitattributes", "* -text\nregistry/** text=auto\n")
    lab.register()
    lab("note", "trial", "naïve\r\nnote")

    def git(*words, cwd=lab.folder):
        options = [
            "-c",
            "core.autocrlf=true",
            "-c",
            "user.name=t",
            "-c",
            "user.email=t@example.org",
        ]
        subprocess.run([program("git"), *options, *words], cwd=cwd, check=True, capture_output=True)

    git("init")
    git("add", ".")
    git("commit", "-m", "Register")
    git("clone", lab.folder, tmp_path / "ünï cödé")
    shutil.rmtree(lab.folder)
    lab.folder, lab.registry = tmp_path / "ünï cödé", tmp_path / "ünï cödé" / "registry"
    lab.env = {"LC_ALL": "C", "TZ": "Pacific/Kiritimati", "FORESEAL_STATE": tmp_path / "other"}
    lab("verify", process=True)
    assert lab("run", "trial", "--json", process=True).json["standing"] == "confirmatory"
    assert "naïve\\r\\nnote" in lab("log", process=True).out
