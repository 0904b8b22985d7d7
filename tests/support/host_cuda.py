"""Runs `--device cuda` on the GPU that tests/cuda/host makes of host memory."""

import os
import re
import subprocess
from collections import Counter

import pytest

from support.cli import BINARY, oarlock

HOST_BINARY = BINARY.parents[1] / "tests" / "cuda" / "host-oarlock"
NO_TOOLKIT = "needs nvcc, cuBLASLt and cuDNN, and a build of //tests:tools"
needs_toolkit = pytest.mark.skipif(not HOST_BINARY.exists(), reason=NO_TOOLKIT)
# Whether the present test has had to do without CUDA; conftest.py reports that.
left_out = False


def device_flags() -> list[list[str]]:
    """The flags of `run` for each device that a test should check."""
    global left_out
    left_out = not HOST_BINARY.exists()
    return [[], ["--device", "reference"], *([] if left_out else [["--device", "cuda"]])]


def on_host(
    *args: object, mode: str = "", status: int | None = 0
) -> subprocess.CompletedProcess[str]:
    """`mode` is one of those in tests/cuda/host/device.h."""
    environment = os.environ | {"OARLOCK_HOST_CUDA": mode}
    return oarlock(*args, binary=HOST_BINARY, status=status, env=environment)


def calls(*args: object) -> Counter[str]:
    """How often `run --device cuda` calls each of NVIDIA's functions."""
    text = on_host("run", *args, "--device", "cuda", mode="count").stderr
    return Counter({name: int(n) for name, n in re.findall(r"^count (\S+) (\d+)$", text, re.M)})
