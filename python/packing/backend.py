"""What `pip install` calls on a checkout (PEP 517). It leaves the work to ./dev."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def dev(*arguments: str) -> str:
    # pip isolates a build with these, which would hide the packages of ./dev's own Python.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
    environment["OARLOCK_HOST_PYTHON"] = sys.executable
    command = [str(ROOT / "dev"), *arguments]
    return subprocess.check_output(command, env=environment, text=True)


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    if sysconfig.get_platform() != "linux-x86_64" or sys.implementation.name != "cpython":
        sys.exit("Oarlock needs CPython on Linux, on x86-64")
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        sys.exit("Oarlock needs a Python with the GIL")
    first_build = not (ROOT / "bazel-bin").exists()
    try:
        wheel = dev("wheel", sysconfig.get_python_version(), os.path.abspath(wheel_directory))
    finally:
        # pip removes its clone, and would leave a server and its outputs behind. The cache stays.
        if first_build and (ROOT / "bazel-bin").exists():
            dev("bazel", "clean", "--expunge")
    return Path(wheel.strip()).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    script = str(ROOT / "python/packing/pack.py")
    archive = dev("exec", "python", script, "sdist", os.path.abspath(sdist_directory))
    return Path(archive.strip()).name
