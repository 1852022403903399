"""A process that has imported foreseal, and forks a child to be killed for each command.

It runs no command itself, since a fork would lose the threads that polars then starts.
"""

import gc
import json
import os
import pkgutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import datetime
from importlib import import_module
from pathlib import Path

WRITES = {"os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "subprocess.Popen"}
WROTE = b"\n"


@contextmanager
def forking():
    """Yield a function that runs a command, as `serve` describes."""
    start = f"import sys; sys.path[:0] = {[str(Path(__file__).parents[1])]!r}; "
    command = [sys.executable, "-c", f"{start}import faults.victim as v; v.serve()"]
    with subprocess.Popen(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as own:

        def run(play, after=None, delay=0):
            request = [str(play.root), play.scene.now, play.words, after, delay]
            print(json.dumps(request, default=str), file=own.stdin, flush=True)
            return json.loads(own.stdout.readline())

        yield run


def serve():
    """Run each command, and kill it `delay` seconds after its write number `after`, if given.

    The answer is its exit status, and the times at which it began its writes.
    """
    import foreseal

    for module in pkgutil.walk_packages(foreseal.__path__, "foreseal."):
        if "__main__" not in module.name and "child" not in module.name:
            import_module(module.name)
    for name in ("faults.scenes", "filelock", "scipy.special"):
        import_module(name)
    # Python's own cache of bytecode is no write of the command's.
    sys.dont_write_bytecode = True
    gc.freeze()
    for line in sys.stdin:
        root, now, words, after, delay = json.loads(line)
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            _run(Path(root), now and datetime.fromisoformat(now), words, writing)
        os.close(writing)
        with os.fdopen(reading, "rb", buffering=0) as news:
            heard = b""
            while after is not None and heard.count(WROTE) <= after and (more := news.read(4096)):
                heard += more
            if after is not None:
                time.sleep(delay)
                os.kill(child, signal.SIGKILL)
            heard += news.readall()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        times = [int(at) / 1e9 for at in heard.split()]
        print(json.dumps([status, times]), flush=True)


def _run(root, now, words, news):
    from faults.scenes import staged

    from foreseal.cli import main

    def tell(event, arguments):
        if event in WRITES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            os.write(news, b"%d" % time.monotonic_ns() + WROTE)

    status = 70
    try:
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in range(3):
            os.dup2(nowhere, descriptor)
        os.chdir(root / "lab")
        sys.argv[1:] = words
        with staged(root, now):
            sys.addaudithook(tell)
            main()
    except SystemExit as ending:
        status = ending.code
    finally:
        os._exit(status)
