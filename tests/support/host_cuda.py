"""Runs `--device cuda` on the GPU that tests/cuda/host makes of host memory.

NVRTC compiles each kernel for real, which takes a while, so they are cached between runs. ptxas
then assembles each new one for every architecture, and a spilled register fails the test.
"""

import os
import re
import subprocess
import zlib
from collections import Counter
from pathlib import Path

import pytest

from support.cli import BINARY, oarlock

HOST_BINARY = BINARY.parents[1] / "tests" / "cuda" / "host-oarlock"
NO_TOOLKIT = "needs the CUDA toolkit, and a build of //tests:tools"
needs_toolkit = pytest.mark.skipif(not HOST_BINARY.exists(), reason=NO_TOOLKIT)
KERNELS = Path(os.environ["OARLOCK_CACHE"], "test-kernels")
ARCHITECTURES = ["sm_80", "sm_90", "sm_100"]
# Of the tests that compare devices, one in so many runs on CUDA. ./dev sweep runs all.
SHARE = int(os.environ.get("OARLOCK_CUDA_SHARE", "8"))
# Whether the present test has had to do without CUDA; conftest.py reports that.
left_out = False


def device_flags() -> list[list[str]]:
    """The flags of `run` for each device that a test should check."""
    global left_out
    left_out = not HOST_BINARY.exists()
    test = os.environ.get("PYTEST_CURRENT_TEST", "").split("::")[-1]
    chosen = not left_out and zlib.crc32(test.encode()) % SHARE == 0
    return [[], ["--device", "reference"], *([["--device", "cuda"]] if chosen else [])]


def assemble(kernel: Path, *options: str) -> None:
    ptxas = Path(os.environ["OARLOCK_CUDA_TOOLKIT"], "bin/ptxas")
    for architecture in ARCHITECTURES:
        command = [
            str(ptxas),
            "-arch",
            architecture,
            "--warn-on-spills",
            "--warning-as-error",
            *options,
        ]
        done = subprocess.run([*command, "-o", os.devnull, kernel], capture_output=True, text=True)
        assert done.returncode == 0, f"{kernel} for {architecture}: {done.stderr}"


def assemble_new_kernels() -> None:
    done = KERNELS / "assembled"
    done.mkdir(parents=True, exist_ok=True)
    for name in set(os.listdir(KERNELS)) - set(os.listdir(done)):
        if re.fullmatch("[0-9a-f]{64}", name):
            assemble(KERNELS / name)
            (done / name).touch()


def on_host(
    *args: object, mode: str = "", status: int | None = 0, cache: Path = KERNELS
) -> subprocess.CompletedProcess[str]:
    """`mode` is one of those in tests/cuda/host/device.h."""
    environment = os.environ | {"OARLOCK_HOST_CUDA": mode, "OARLOCK_CUDA_CACHE": str(cache)}
    done = oarlock(*args, binary=HOST_BINARY, status=status, env=environment)
    assemble_new_kernels()
    return done


def calls(*args: object) -> Counter[str]:
    """How often `run --device cuda` calls each of NVIDIA's functions."""
    text = on_host("run", *args, "--device", "cuda", mode="count").stderr
    return Counter({name: int(n) for name, n in re.findall(r"^count (\S+) (\d+)$", text, re.M)})
