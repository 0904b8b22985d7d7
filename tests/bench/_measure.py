"""Fresh processes, with their time and peak memory."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from typing import Any

# A child's peak memory starts from its parent's, so a small process launches it.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_utime + usage.ru_stime}", usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


class Failed(Exception):
    pass


@dataclass
class Process:
    output: str
    seconds: float
    cpu_seconds: float
    peak_mib: float

    def json(self) -> Any:
        """The JSON object that ends the output."""
        return json.loads(self.output[self.output.rfind("\n{") + 1 :])


def launch(*command: object, threads: int = 1) -> Process:
    limits = {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "MKL", "OPENBLAS")}
    # Without cached bytecode, Python would take several times as long to import a peer.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(
        [sys.executable, "-IS", "-c", LAUNCHER, *map(str, command)],
        capture_output=True,
        text=True,
        errors="replace",
        env=env | limits,
    )
    if done.returncode:
        raise Failed(done.stderr.strip()[-2000:])
    output, usage = done.stdout.rstrip().rsplit("\n", 1)
    return Process(output, *map(float, usage.split()))


def print_table(rows: list[list[str]]) -> None:
    """In Markdown; the first row is the heading, and the first column is text."""
    rule = ["---"] + ["--:"] * (len(rows[0]) - 1)
    print("\n".join(f"| {' | '.join(row)} |" for row in [rows[0], rule, *rows[1:]]), end="\n\n")
