"""Runs the pytest files side by side, each in a process of its own and with a time limit.

usage: run_files.py REPORT_FOLDER

A fault in stock Paddle then costs only one file. Paddle is imported once, before the forks.
"""

import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest

from support import run_paddle  # noqa: F401
from support.sanitizers import SANITIZED

TESTS = Path(__file__).resolve().parent
SECONDS = 900
# These start first, so that none of them is left to run alone at the end.
LONGEST = {"test_bisect", "test_corpus", "test_cuda", "test_inspect", "test_pir_conversion"}


def start(file, reports, log):
    sys.stdout.flush()
    if child := os.fork():
        return child
    for descriptor in 1, 2:
        os.dup2(log.fileno(), descriptor)
    signal.alarm(SECONDS)
    report = reports / ("-".join(file.relative_to(TESTS).parts) + ".xml")
    status = pytest.main(["--quiet", "--junitxml", str(report), str(file)])
    sys.stdout.flush()
    # A file may hold only slow tests.
    os._exit(0 if status == pytest.ExitCode.NO_TESTS_COLLECTED else status)


def main(reports):
    files = sorted(TESTS.rglob("test_*.py"), key=lambda path: (path.stem not in LONGEST, path))
    if SANITIZED:
        print("skipped tests/python, since Python cannot load an instrumented module")
        files = [file for file in files if file.parent.name != "python"]
    running, failed = {}, []
    while files or running:
        while files and len(running) < len(os.sched_getaffinity(0)):
            file, log = files.pop(0), tempfile.TemporaryFile("w+", errors="replace")
            running[start(file, reports, log)] = file, log, time.monotonic()
        child, status = os.wait()
        file, log, began = running.pop(child)
        name, code = file.relative_to(TESTS.parent), os.waitstatus_to_exitcode(status)
        ending = f", ended by {signal.Signals(-code).name}" if code < 0 else ""
        with log:
            log.seek(0)
            print(f"{name} ({time.monotonic() - began:.0f} s{ending})\n{log.read()}", end="")
        if code:
            failed.append(str(name))
    if failed:
        sys.exit("failed: " + " ".join(failed))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
