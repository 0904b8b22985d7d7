"""Paddle 3.3.1 saves and runs a program; Paddle 2.6.2 and Oarlock must get its values from ours."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from paddle3 import conventions, expressions, unreached, written
from support import consumers, corpus, descs
from support.cli import ROOT, oarlock, refusal, report
from support.venvs import python_with

# Cases that Paddle's own translator turns into PIR without a loss.
TRANSLATABLE = """made/cond-train made/gpt-greedy-decode made/rare-quantize-linear
    made/rare-zero-dim public/efficientgcn-while-2.2 public/ppocr-v2.0-cls"""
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
    oarlock("opt", case.program, "-o", converted, *(["--check"] if runs_here else []))
    departures, text = conventions.departures(converted), case.program.read_text()
    if any(f'"1.{name}"' in text for name in unreached.OPENED):
        # The ops of a body lack the attributes of Paddle's back ends, which it fills in itself.
        departures = [line for line in departures if not re.search("mkldnn|quantizer", line)]
    assert departures == []
    case.check(case.run_in_paddle(converted))
    if runs_here:
        case.check(case.run(folder))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root = tmp_path_factory.mktemp("paddle3")
    in_venv("paddle2", "make_cases.py", "originals", root)
    in_venv("paddle3", "make_cases.py", "expressions", root)
    return root


@pytest.mark.parametrize("expression", expressions.ALL)
def test_expression(expression, saved):
    folder = saved / str(expressions.ALL.index(expression))
    check(folder, runs_here=expression not in expressions.ONLY_IN_PADDLE)


@pytest.mark.parametrize("name", ["translator", "beam", "tagger", "table", "detector"])
def test_paddle_2_deploys_the_conversion(name, saved, tmp_path):
    case = corpus.Case(saved / str(expressions.ALL.index(name)))
    oarlock("opt", case.program, "-o", tmp_path / "model.pdmodel")
    in_venv("paddle2", "deploy.py", tmp_path / "model", case.inputs)
    for way in "predictor", "executor":
        case.check(dict(np.load(tmp_path / f"{way}.npz")))


def write(build, folder):
    folder.mkdir(exist_ok=True)
    build(program := written.Program())
    return program.save(folder)


@pytest.mark.parametrize("build", written.PROGRAMS)
def test_written_program(build, tmp_path):
    write(build, tmp_path)
    check(tmp_path)


@pytest.fixture(scope="module")
def overwritten(tmp_path_factory):
    root = tmp_path_factory.mktemp("overwritten")
    in_venv("paddle3", "overwritten_slices.py", root)
    return root


@pytest.fixture(scope="module")
def programs(saved, overwritten):
    by_hand = [write(build, saved / build.__name__) for build in written.PROGRAMS]
    return [*saved.glob("*/model.json"), *by_hand, overwritten / "chained/model.json"]


def test_every_schema_is_reached_or_has_a_reason(saved, programs):
    made = set()
    for program in programs:
        if not (converted := program.parent / "converted" / "model.pdmodel").exists():
            oarlock("opt", program, "-o", converted)
        made.update(descs.op_types(converted))
    paddle_3 = json.loads((saved / "ops.json").read_text())
    excused = {*unreached.SUPERSEDED, *unreached.OPENED, *unreached.NO_ROW, *unreached.OTHERS}

    def needs_a_reason(name):
        forward, suffix, _ = name.partition("_grad")
        in_pir = paddle_3["renamed"].get(forward, forward) + suffix in paddle_3["ops"]
        return in_pir and not excused & {name, forward}

    assert set(filter(needs_a_reason, report("ops").keys() - made)) == set()
    assert excused & made == set() and set(unreached.SUPERSEDED.values()) <= made


def test_every_row_is_tested(saved, programs, tmp_path):
    every, program = json.loads((saved / "ops.json").read_text())["ops"], written.Program()
    for name in every:
        program.op(name, [])
    message = refusal("opt", program.save(tmp_path), "-o", tmp_path / "model.pdmodel")
    known = set(every) - set(re.findall(r"pd_op\.(\w+): no counterpart", message))
    text = "".join(path.read_text() for path in programs)
    assert known - set(re.findall(r'"#":"1\.(\w+?)_?"', text)) == {"sync_batch_norm_grad"}


@pytest.mark.slow
@pytest.mark.parametrize("name", TRANSLATABLE.split())
def test_translated_program(name, tmp_path):
    shutil.copytree(corpus.folder(name), tmp_path / "case", copy_function=shutil.copyfile)
    in_venv("paddle3", "make_cases.py", "translated", tmp_path / "case")
    check(tmp_path / "case")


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
    shutil.copy(case.inputs, converted.parent)
    consumers.run("openvino", [converted.parent])
    assert all(array.std() > 100 * case.atol for array in case.expected().values())
    case.check(consumers.results("openvino", converted.parent, case.fetch))


def test_a_backward_slice_from_before_the_axis_is_empty(tmp_path):
    """Only here: Paddle 2.6 has no empty slices."""
    program, bounds = written.Program(), [np.array([n]) for n in (-9, -(2**31))]
    step = program.op(
        "full_int_array", [], written.tensor(np.array([-1])), value=[-1], dtype="int64"
    )
    program.gives(written.M[-9::-1], "strided_slice", [written.M, *bounds, step], axes=[0])
    program.save(tmp_path)
    corpus.Case(tmp_path).check(corpus.Case(tmp_path).run(tmp_path))


def test_an_overwritten_slice_has_no_gradient(overwritten, tmp_path):
    """Paddle 3 lets it keep one."""
    np.savez(tmp_path / "in.npz", x=np.ones((2, 3), np.float32))
    flags = ["--input", tmp_path / "in.npz", "-o", tmp_path / "out.npz"]
    oarlock("run", overwritten / "chained", *flags)
    (got,) = np.load(tmp_path / "out.npz").values()
    assert got.tolist() == [[14, 0, 0], [8, 14, 14]]
    assert "which slice" in refusal("run", overwritten / "apart", *flags)
