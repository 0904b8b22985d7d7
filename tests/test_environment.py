"""The build environment appears whole or not at all."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.cli import ROOT


@pytest.fixture
def folder(tmp_path):
    for installer in Path(os.environ["OARLOCK_CACHE"]).glob("py-rattler-*"):
        (tmp_path / installer.name).symlink_to(installer)
    return tmp_path / "env"


def make(folder, **options):
    command = [sys.executable, ROOT / "bazel/make_environment.py", folder, "zlib"]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def test_a_broken_connection_leaves_nothing(folder):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        names = {name: proxy for name in ("https_proxy", "HTTPS_PROXY")}
        process = make(folder, env=os.environ | names | {"no_proxy": "", "NO_PROXY": ""})
        said = process.communicate()[1]
    assert process.returncode == 1 and "could not install" in said and "Traceback" not in said
    assert list(folder.parent.glob("env*")) == []


def test_a_killed_installation_is_made_again(folder):
    process = make(folder)
    while process.poll() is None and not folder.with_suffix(".draft").exists():
        time.sleep(0.001)
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL and not folder.exists()

    process = make(folder)
    assert "installing" in process.communicate()[1] and process.returncode == 0
    assert [path.name for path in folder.parent.glob("env*")] == ["env"]
    assert f"prefix={folder}\n" in (folder / "lib/pkgconfig/zlib.pc").read_text()
