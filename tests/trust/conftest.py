import subprocess
import tempfile

import pytest
from support import needs
from support.authority import Authority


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
