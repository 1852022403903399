"""The command line, which only parses and prints."""

import gc
import os
import signal
import sys


def main() -> None:
    # A command is short and builds few cycles, while a long log makes each collection slow.
    gc.disable()
    # Each copy of OpenBLAS that is loaded would otherwise keep the other cores spinning for 0.1 s.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Asked to stop, a run must still unwind, so that no decrypted holdout stays behind.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    from foreseal.cli.app import run

    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:
        # Otherwise Python reports the same failure again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()
    sys.exit(status)
