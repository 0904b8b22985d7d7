"""Paddle 3.3.1 saves and runs a program; Paddle 2.6.2 and Oarlock must get its values from ours."""

import shutil
import subprocess

import numpy as np
import pytest

from paddle3 import conventions, expressions
from support import corpus, run_paddle
from support.cli import ROOT, oarlock, report
from support.venvs import python_with

SCRIPTS = ROOT / "tests" / "paddle3"


def in_venv(name, script, *args):
    done = subprocess.run(
        [python_with(name), SCRIPTS / script, *args], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]


def check(folder, runs_here=True):
    assert not (folder / "error.txt").exists(), (folder / "error.txt").read_text()
    case, converted = corpus.Case(folder), folder / "converted" / "model.pdmodel"
    assert any(np.isfinite(array).any() for array in case.expected().values())
    oarlock("opt", case.program, "-o", folder / "back" / "model.json")
    assert (folder / "back" / "model.json").read_bytes() == case.program.read_bytes()
    oarlock("opt", case.program, "-o", converted, "--check")
    assert conventions.departures(converted) == []
    worst = run_paddle.check(folder, converted, case.weights) if not case.trains else None
    assert not worst or worst.ratio <= 1, worst.text
    if case.trains:
        case.check(train_in_paddle(case, converted))
    if runs_here:
        case.check(case.run(folder))
    else:
        assert report("info", case.program)["missing_kernels"]


def train_in_paddle(case, path):
    program, scope = run_paddle.DescProgram(path), run_paddle.core.Scope()
    run_paddle.load_weights(scope, program.state, case.weights)
    for _ in range(case.steps):
        got = program.step(scope, dict(np.load(case.inputs)), case.fetch)
    state = run_paddle.read_state(scope, program.state)
    return got | {f"state {i}": array for i, array in enumerate(state.values())}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root = tmp_path_factory.mktemp("paddle3")
    in_venv("paddle2", "make_cases.py", "originals", root)
    in_venv("paddle3", "make_cases.py", "expressions", root)
    return root


@pytest.mark.parametrize("expression", expressions.ALL)
def test_expression(expression, saved):
    folder = saved / str(expressions.ALL.index(expression))
    check(folder, runs_here=expression not in expressions.NO_KERNEL)


@pytest.mark.slow
@pytest.mark.parametrize("name", expressions.ARCHITECTURES)
def test_architecture(name, tmp_path):
    in_venv("paddle3", "make_cases.py", "architecture", tmp_path / name)
    check(tmp_path / name)
    shutil.rmtree(tmp_path / name)  # Up to a gigabyte.


def with_random_weights(program, folder):
    """Makes a case of a program that has no weights."""
    oarlock("opt", program, "--random-weights", "-p", "lower-pir", "-o", folder / "model.pdmodel")
    shutil.copy(program, folder / "model.json")
    random, inputs = np.random.default_rng(0), {}
    for value in report("info", program)["inputs"]:
        shape = [
            size if size >= 0 else 96 if axis else 1 for axis, size in enumerate(value["shape"])
        ]
        dtype = {"f32": np.float32, "i64": np.int64}[value["dtype"]]
        inputs[value["name"]] = np.array(random.standard_normal(shape) * 2, dtype)
    np.savez(folder / "inputs.npz", **inputs)
    in_venv("paddle3", "make_cases.py", "expected", folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("program", corpus.programs("public/*", pir=True))
def test_public_program(program, tmp_path):
    check(with_random_weights(program, tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["made/pir-resnet-tiny", "public/pir-ppocr-v5-mobile-det"])
def test_openvino_reads_the_conversion(name, tmp_path):
    folder = corpus.folder(name)
    if not (folder / "case.json").exists():
        folder = with_random_weights(folder / "inference.json", tmp_path)
    case, converted = corpus.Case(folder), tmp_path / "converted" / "model.pdmodel"
    oarlock("opt", case.program, "-o", converted)
    in_venv("openvino", "run_openvino.py", converted, case.inputs, tmp_path / "got.npz")
    got = np.load(tmp_path / "got.npz")
    assert all(array.std() > 100 * case.atol for array in case.expected().values())
    case.check({name: got[name] for name in case.fetch})
