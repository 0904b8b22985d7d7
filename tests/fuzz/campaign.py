"""`./dev fuzz [SECONDS [TARGET...]]`: runs libFuzzer on each target in turn.

What it learns stays in .out/fuzz/TARGET/corpus, and inputs that break it go to .../faults.
"""

import os
import subprocess
import sys
from pathlib import Path

from fuzz.seeds import CRASHERS, FUZZ, OF_ANY_PROGRAM, targets, write_seeds
from support.cli import ROOT

OUT = ROOT / ".out" / "fuzz"


def op_cases() -> Path:
    """A small valid program for each form of each op that tests/ops checks."""
    folder = OUT / "op-cases"
    if not folder.exists():
        folder.mkdir(parents=True)
        for path in sorted(ROOT.glob("tests/ops/test_*.py")):
            command = [sys.executable, "-m", "pytest", "-p", "fuzz.op_cases", str(path)]
            subprocess.run(command, env=os.environ | {"OARLOCK_OP_CASES": str(folder)})
    return folder


def fuzz(target: str, seconds: str) -> bool:
    home = OUT / target
    write_seeds(target, home / "seeds")
    folders = [home / "corpus", home / "seeds", *CRASHERS.glob(target)]
    folders += [op_cases()] if target in OF_ANY_PROGRAM else []
    for name in "corpus", "faults":
        (home / name).mkdir(exist_ok=True)
    flags = [f"-max_total_time={seconds}", f"-artifact_prefix={home}/faults/", "-timeout=60"]
    flags += ["-max_len=60000", "-close_fd_mask=3", "-print_final_stats=1", "-verbosity=0"]
    print(f"== {target}", flush=True)
    return subprocess.run([FUZZ, "guided", target, *flags, *folders]).returncode == 0


if __name__ == "__main__":
    seconds, *chosen = sys.argv[1:] or ["600"]
    if not seconds.isdigit() or set(chosen) - set(targets()):
        sys.exit(f"usage: ./dev fuzz [SECONDS [TARGET...]]; the targets are {' '.join(targets())}")
    failed = [target for target in chosen or targets() if not fuzz(target, seconds)]
    sys.exit(f"faults in {', '.join(failed)}: see {OUT}/TARGET/faults" if failed else 0)
