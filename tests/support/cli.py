"""Runs the oarlock binary."""

import json
import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
BINARY = Path(os.environ.get("OARLOCK_BINARY", ROOT / "bazel-bin" / "cli" / "oarlock"))


def oarlock(
    *args: object, status: int | None = 0, binary: Path = BINARY, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Checks the exit status, unless it is None. `options` (input, cwd, env) go to subprocess."""
    command = [str(binary), *map(str, args)]
    options.setdefault("timeout", 600)
    # run_paddle sets this for Paddle, and oarlock would follow.
    options.setdefault("env", {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"})
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    if status is not None and done.returncode != status:
        raise AssertionError(
            f"exit status {done.returncode}, not {status}: {shlex.join(command)[:2000]}\n"
            f"{done.stderr[-4000:]}{done.stdout[-1000:]}"
        )
    return done


def report(*args: object, **options: Any) -> Any:
    """What a command prints with --json."""
    return json.loads(oarlock(*args, "--json", **options).stdout)


def refusal(*args: object, **options: Any) -> str:
    """The one message of a command that must exit with status 2."""
    done = oarlock(*args, status=2, **options)
    assert done.stderr.count("error: ") == 1, done.stderr
    return done.stderr
