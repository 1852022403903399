"""Driving foreseal's command line as a user would."""

import contextlib
import io
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from unittest import mock

COMMAND = [sys.executable, "-m", "foreseal"]


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


def foreseal(*arguments, cwd, expect=0, env=None, process=False):
    """Run one command, and check its exit status unless `expect` is None.

    The same entry point runs in this process, which spares a second of imports;
    `process=True` starts a real one.
    """
    words = [str(argument) for argument in arguments]
    variables = {name: str(value) for name, value in (env or {}).items()}
    done = (_in_process_of_its_own if process else _in_this_process)(words, cwd, variables)
    assert "Traceback" not in done.err or done.status == 4, done.err
    assert expect in (None, done.status), f"foreseal {words} gave {done.status}:\n{done.text}"
    return done


def start(*arguments, cwd, env=None, **options):
    """A real process that the test waits for, races or kills."""
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        encoding="utf-8",
        **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        | options,
    )


def _in_process_of_its_own(words, cwd, variables):
    child = start(*words, cwd=cwd, env=variables)
    out, err = child.communicate(timeout=300)
    return Done(child.returncode, out, err)


def _in_this_process(words, cwd, variables):
    from foreseal.cli.app import run

    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        mock.patch.dict(os.environ, variables),
        mock.patch.multiple(sys, stdin=io.StringIO(), stdout=out, stderr=err),
        contextlib.chdir(cwd),
    ):
        status = run(words)
    return Done(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
