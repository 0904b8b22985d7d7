"""The ways to install Oarlock. `./dev test-installs` runs those that build or download much."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import numpy as np
import pytest

from support import cli, corpus
from support.host_cuda import HOST_BINARY, needs_toolkit
from support.package import GPT, PARTS, PLUGIN, script

# The environment of ./dev is left out, so that nothing of it can be found.
PATH = os.pathsep.join(
    folder for folder in os.get_exec_path() if not folder.startswith(os.environ["OARLOCK_CACHE"])
)
CLEAN = {
    name: value
    for name, value in (os.environ | {"PATH": PATH}).items()
    if name not in ("CC", "CONDA_PREFIX", "JAVA_HOME", "LD_LIBRARY_PATH", "PYTHONPATH")
}


def run(*command, **options):
    options = {"env": CLEAN, "stdout": subprocess.PIPE, "text": True, "check": True} | options
    return subprocess.run(list(map(str, command)), **options).stdout


def install(python, requirement, folder):
    """The programs of a new venv, made without ensurepip, which a system's Python may lack."""
    run(python, "-m", "venv", "--without-pip", folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    run(*pip, "install", "--quiet", "--no-cache-dir", requirement)
    return folder / "bin"


def system_python():
    """Its libstdc++ is the system's. Without one, the environment's Python has to do."""
    name = f"python{sysconfig.get_python_version()}"
    return shutil.which(name, path=os.defpath) or os.path.join(sys.base_prefix, "bin", name)


def check_the_main_job(programs, folder):
    """Optimises, plans and trains the GPT program, with the command and from Python."""
    gpt = shutil.copytree(GPT, folder / "gpt")
    oarlock, python = programs / "oarlock", programs / "python"
    options = {"cwd": folder, "env": {"PATH": os.defpath}}
    run(oarlock, "opt", gpt, "-p", "training", "--check", "-o", "new/model.pdmodel", **options)
    assert "arena" in run(python, "-m", "oarlock", "plan", "new", **options)
    steps = ["--input", gpt / "inputs.npz", "--steps", 3, "--threads", 2]
    run(oarlock, "run", "new", *steps, "-o", "out.npz", **options)
    want = dict(np.load(GPT / "expected.npz"))
    corpus.assert_close(dict(np.load(folder / "out.npz")), want, 1e-4, 1e-5)
    for picture in "graph.svg", "page.html":
        run(oarlock, "view", PARTS, "-o", picture, cwd=folder, env={"PATH": ""})
        assert "elementwise_mul" in (folder / picture).read_text()
    assert "silu" in run(oarlock, "opt", PARTS, "--plugin", PLUGIN, "-p", "swap_ops", **options)

    source = """
        import importlib.metadata, numpy, oarlock
        assert importlib.metadata.version("oarlock") == oarlock.__version__
        print(oarlock.load("new").run(numpy.load("gpt/inputs.npz"), steps=3)["tmp_10"])
        print(*{line.split()[-1] for line in open("/proc/self/maps")})
    """
    loss, *mapped = script(source, python, **options).split()
    np.testing.assert_allclose(float(loss), want["tmp_10"], rtol=1e-4)
    if not python.resolve().is_relative_to(os.environ["OARLOCK_CACHE"]):
        outside = (os.environ["OARLOCK_CACHE"], str(cli.ROOT))
        assert [path for path in mapped if path.startswith(outside)] == []


def test_the_wheel(tmp_path):
    wheel = run(cli.ROOT / "dev", "wheel", sysconfig.get_python_version(), tmp_path).strip()
    assert wheel.endswith("-manylinux_2_28_x86_64.whl")
    names = zipfile.ZipFile(wheel).namelist()
    licensed = {name.split("/")[2] for name in names if ".dist-info/licenses/" in name}
    assert licensed >= {
        "graphviz",
        "libgomp",
        "libhwy",
        "libstdcxx",
        "libzip",
        "llvmdev",
        "onednn",
        "openssl",
    }
    assert {"oarlock/py.typed", "oarlock/_core.pyi"} <= set(names)
    assert ("oarlock/liboarlock_cuda.so" in names) == HOST_BINARY.exists()
    assert not any("libcu" in name or "libnv" in name for name in names)
    programs = install(system_python(), wheel, tmp_path / "venv")
    check_the_main_job(programs, tmp_path)
    missing = subprocess.run([programs / "oarlock", "info", "nothing"], capture_output=True)
    assert (missing.returncode, missing.stderr.count(b"\n")) == (2, 1)

    # A user's type checker sees the package's types.
    (tmp_path / "user.py").write_text("import oarlock\nn: str = oarlock.load('m').apply().rewrites")
    mypy = ["mypy", "--config-file=", "--python-executable", programs / "python", "user.py"]
    said = run(*mypy, cwd=tmp_path, env=CLEAN | {"PATH": os.environ["PATH"]}, check=False)
    assert 'expression has type "int"' in said and "Found 1 error" in said


@needs_toolkit
@pytest.mark.install
def test_the_extra_brings_all_that_cuda_needs_but_a_driver(tmp_path):
    wheel = run(cli.ROOT / "dev", "wheel", sysconfig.get_python_version(), tmp_path).strip()
    programs = install(system_python(), f"{wheel}[cuda]", tmp_path / "venv")
    source = """
        import oarlock
        try:
            oarlock.parse("%x = feed : f32[2]\\n%y = relu(%x)").run(device="cuda")
        except oarlock.Error as error:
            assert "no NVIDIA driver is installed" in str(error), error
        print(*{line.split()[-1] for line in open("/proc/self/maps")})
    """
    mapped = script(source, programs / "python", env={"PATH": os.defpath}).split()
    for name in "libcublasLt", "libcudart", "libcudnn", "libnvrtc":
        paths = [path for path in mapped if f"/{name}." in path]
        assert paths and all(path.startswith(str(tmp_path)) for path in paths), name


@pytest.mark.install
def test_pip_installs_the_last_commit(tmp_path):
    python = os.environ.get("OARLOCK_TEST_PYTHON") or system_python()
    check_the_main_job(install(python, f"git+file://{cli.ROOT}", tmp_path / "venv"), tmp_path)


@pytest.mark.install
def test_another_workspace_adds_a_pass(tmp_path):
    workspace = tmp_path / "workspace"
    ignore = shutil.ignore_patterns("bazel-*")
    shutil.copytree(cli.EXAMPLES / "workspace", workspace, ignore=ignore)
    text = (workspace / "WORKSPACE").read_text()
    (workspace / "WORKSPACE").write_text(text.replace('"../.."', f'"{cli.ROOT}"'))
    try:
        run(cli.ROOT / "dev", "bazel", "build", "//:my-oarlock", cwd=workspace)
        program = "%x = feed : f32[4]\n%y = elementwise_mul(%x, %x)\nfetch %y"
        tool = workspace / "bazel-bin/my-oarlock"
        assert "%y = square(%x)" in run(
            tool, "opt", "-", "-p", "fuse-square", "--check", input=program
        )
    finally:
        run(cli.ROOT / "dev", "bazel", "clean", "--expunge", cwd=workspace)
