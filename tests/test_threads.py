"""Results under OpenMP's settings, which may give a kernel fewer threads than it asks for."""

import os
import subprocess
import sys

import numpy as np
import pytest

from support import corpus
from support.cli import EXAMPLES, ROOT, oarlock
from support.sanitizers import needs_shared_libraries

GPT = corpus.Case(EXAMPLES / "gpt-tiny-train")
SETTINGS = [
    "OMP_THREAD_LIMIT=1",
    "OMP_THREAD_LIMIT=3",
    "OMP_DYNAMIC=true",
    "OMP_MAX_ACTIVE_LEVELS=0",
    "OMP_MAX_ACTIVE_LEVELS=4 OMP_NUM_THREADS=3,2",
]
# A sum whose last bits tell how many threads shared it.
SUM = "%x = feed : f64[400000]\n%y = reduce_sum(%x)\nfetch %y"
# Runs the example in Python: alone, then in each thread of the caller's own parallel region.
SCRIPT = """
import ctypes, sys
import numpy as np
import oarlock

folder = sys.argv[1]
inputs, expected = (dict(np.load(f"{folder}/{name}.npz")) for name in ("inputs", "expected"))
omp = ctypes.CDLL("libgomp.so.1")
settings = omp.omp_get_max_threads(), omp.omp_get_dynamic()
right = []

def train(_=None):
    session = oarlock.Session(oarlock.load(folder), threads=6)
    got = [session.run(inputs) for _ in range(3)][-1]
    right.append(all(np.allclose(got[name], want, 1e-4) for name, want in expected.items()))

train()
assert settings == (omp.omp_get_max_threads(), omp.omp_get_dynamic()), "the settings have changed"
omp.GOMP_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(train), None, 2, 0)
assert len(right) > 1 and all(right), right
"""


def environment(setting):
    others = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    return others | {"OMP_WAIT_POLICY": "passive"} | dict(x.split("=") for x in setting.split())


@pytest.mark.parametrize("threads", [[], ["--threads", 6]], ids=["default", "six"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_the_example_trains(setting, threads, tmp_path):
    def runner(*args):
        return oarlock(*args, env=environment(setting), timeout=120)

    GPT.check(GPT.run(tmp_path, *threads, runner=runner))


def test_omp_num_threads_is_the_default(tmp_path):
    def total(setting, *flags):
        output = tmp_path / "out.npz"
        oarlock("run", "-", "-o", output, *flags, input=SUM, env=environment(setting))
        return np.load(output)["y"].item()

    by_flag = [total("OMP_NUM_THREADS=2", "--threads", count) for count in (1, 3, 5)]
    assert len(set(by_flag)) == 3
    assert [total(f"OMP_NUM_THREADS={count}") for count in (1, 3, 5)] == by_flag


@needs_shared_libraries
@pytest.mark.parametrize("setting", ["", "OMP_THREAD_LIMIT=2", "OMP_DYNAMIC=true"])
def test_from_python(setting):
    variables = environment(setting) | {"PYTHONPATH": str(ROOT / "bazel-bin" / "python")}
    subprocess.run(
        [sys.executable, "-c", SCRIPT, GPT.folder], env=variables, timeout=120, check=True
    )
