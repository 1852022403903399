import os
import subprocess
import tempfile
import uuid
from unittest import mock

import pytest
from hypothesis import settings
from support import needs, s3_server
from support.authority import Authority, Key, tool
from support.forecasts_lab import ForecastLab
from support.lab import Lab

from foreseal.sandbox import runtimes

pytest.register_assert_rewrite("faults.scenes", "released.twins")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def no_personal_settings():
    """Even a fixture that many tests share must not find the user's own registry or keys."""
    personal = ("FORESEAL_REGISTRY", "FORESEAL_KEY", "FORESEAL_IDENTITY", "SSH_AUTH_SOCK", "AWS_")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(personal)]:
            patch.delenv(name)
        yield


@pytest.fixture(autouse=True, scope="session")
def no_waiting_for_the_disk():
    """Only a power cut could tell. Child processes still sync, and its order has a test."""
    with mock.patch.object(os, "fsync", lambda descriptor: None):
        yield


@pytest.fixture(scope="session")
def pythons():
    return {}


@pytest.fixture(autouse=True)
def each_python_is_asked_once(pythons, monkeypatch, tmp_path_factory):
    """Starting one to ask for its paths is a third of the cost of a small study of own code."""

    def inspect(program, variables, real=runtimes._inspect_python):
        if program.is_relative_to(tmp_path_factory.getbasetemp()):
            return real(program, variables)
        key = program, *(one for one in variables.items() if one[0].startswith(("PYTHON", "PATH")))
        if key not in pythons:
            pythons[key] = real(program, variables)
        return pythons[key]

    monkeypatch.setattr(runtimes, "_inspect_python", inspect)


@pytest.fixture(autouse=True)
def own_state_folder(tmp_path_factory, monkeypatch):
    """No test reads or spends what the person running it has opened."""
    state = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("FORESEAL_STATE", str(state))
    monkeypatch.delenv("CI", raising=False)
    return state


@pytest.fixture
def lab(tmp_path):
    """A study that is written but not registered."""
    return Lab(tmp_path / "lab")


@pytest.fixture
def registered(lab):
    lab.register()
    return lab


@pytest.fixture
def spent(registered):
    assert registered.run()["standing"] == "confirmatory"
    return registered


@pytest.fixture
def git(lab, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_EDITOR", "true")

    def git(line):
        author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return tool("git", *author, *line.split(), cwd=lab.folder)

    git("init -b main")
    return git


@pytest.fixture
def forecast(tmp_path):
    return ForecastLab(tmp_path / "forecast")


@pytest.fixture
def ssh_agent(monkeypatch):
    # A socket's path must be short, which pytest's folders are not.
    with tempfile.TemporaryDirectory() as folder:
        command = [needs.program("ssh-agent"), "-D", "-a", f"{folder}/agent"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as agent:
            agent.stdout.readline()
            monkeypatch.setenv("SSH_AUTH_SOCK", f"{folder}/agent")
            yield
            agent.terminate()


@pytest.fixture
def authority(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    authority = Authority(tmp_path_factory.mktemp("authority"))
    with authority.serve() as authority.url:
        yield authority


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    with s3_server.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as port:
        yield port


@pytest.fixture
def s3_url(s3_port, monkeypatch):
    """An empty prefix in a bucket on loopback."""
    s3_server.aim_at(monkeypatch, f"http://127.0.0.1:{s3_port}")
    return f"s3://{s3_server.BUCKET}/{uuid.uuid4().hex}/a team"


@pytest.fixture
def s3_proxy(s3_port, s3_url, monkeypatch):
    proxy = s3_server.Proxy(s3_port)
    with proxy.serve() as endpoint:
        s3_server.aim_at(monkeypatch, endpoint)
        yield proxy


@pytest.fixture
def owner(tmp_path):
    return Key(tmp_path / "owner")


@pytest.fixture
def stranger(tmp_path):
    """The variables of a user whose state folder has seen nothing."""
    return {"FORESEAL_STATE": tmp_path / "stranger"}


def pytest_terminal_summary(terminalreporter):
    passed = terminalreporter.stats.get("passed", [])
    counts = [value for test in passed for name, value in test.user_properties if name == "kills"]
    if counts:
        landed, places, missed = map(sum, zip(*counts, strict=True))
        terminalreporter.write_line(
            f"{landed} kills landed between a command's first write and its last, at {places} "
            f"different writes of {len(counts)} scenes. {missed} came later, and were drawn again."
        )
