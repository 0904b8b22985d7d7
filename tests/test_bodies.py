"""Whole programs through the bodies of their ops: on the reference, decomposed, and exported."""

import json

import numpy as np
import pytest

from support import corpus
from support.cli import EXAMPLES, oarlock, refusal, report

EXAMPLE = corpus.Case(EXAMPLES / "gpt-tiny-train")


@pytest.fixture(scope="module")
def ops():
    return report("ops")


def op_types(program):
    return set(report("info", program)["op_counts"])


def test_each_op_that_runs_has_a_body_or_a_reason(ops):
    running = {name: op for name, op in ops.items() if op["devices"] and not op["primitive"]}
    assert [name for name, op in running.items() if op["body"] == bool(op["opaque"])] == []
    forward = [op for name, op in running.items() if "_grad" not in name]
    assert sum(op["body"] for op in forward) >= 0.8 * len(forward)


@corpus.needs_shared
def test_most_of_paddles_forward_ops_run(ops):
    registry = json.loads((corpus.SHARED / "paddle-ops.json").read_text())["ops"]
    theirs = [name for name, op in registry.items() if op.get("cpu") and "_grad" not in name]
    assert sum("cpu" in ops.get(name, {}).get("devices", []) for name in theirs) >= 400


def test_the_example_decomposes_into_primitives_that_check_and_train(ops, tmp_path):
    program = tmp_path / "model.oir"
    oarlock("opt", EXAMPLE.program, "-p", "decompose", "--check", "-o", program)
    assert {name for name in op_types(program) if ops[name]["body"]} == set()
    EXAMPLE.check(EXAMPLE.run(tmp_path, program=program))


@pytest.mark.parametrize(
    "case", corpus.cases("made/*", "traps/*") + corpus.cases("made/*", pir=True)
)
def test_the_reference_gives_paddles_values(case, tmp_path):
    case.check(case.run(tmp_path, "--device", "reference"))


@pytest.mark.parametrize("case", corpus.cases("made/*"))
def test_a_decomposed_program_gives_them_too(case, tmp_path):
    program = tmp_path / "model.oir"
    oarlock("opt", case.program, "-p", "decompose", *case.fetch_flags(), "-o", program)
    case.check(case.run(tmp_path, program=program))


@pytest.mark.slow
@pytest.mark.parametrize("case", corpus.cases("public/*"))
def test_published_models_through_bodies(case, tmp_path):
    case.check(case.run(tmp_path, "--device", "reference"))
    case.check(case.run(tmp_path, "-p", "decompose"))


@pytest.mark.parametrize("pipeline", ["decompose", "run-training"])
def test_stock_paddle_trains_what_had_ops_of_our_own(pipeline, ops, tmp_path):
    program = tmp_path / "model.pdmodel"
    oarlock("opt", EXAMPLE.program, "-p", pipeline, "-o", program)
    EXAMPLE.check_in_paddle(program)


def test_what_paddle_cannot_say_is_listed_and_nothing_is_written(tmp_path):
    (tmp_path / "model.oir").write_text("%x = feed : f32[2]\n%y = prim.polygamma(%x, %x)\nfetch %y")
    message = refusal("opt", tmp_path / "model.oir", "-o", tmp_path / "out.pdmodel")
    assert "stock Paddle cannot run" in message and "prim.polygamma" in message
    assert not (tmp_path / "out.pdmodel").exists()


def test_the_reference_rounds_once_for_each_op(tmp_path):
    (tmp_path / "model.oir").write_text(
        "%x = feed : f32[3]\n%w = feed : f32[3]\n%y = matmul_v2(%x, %w)\nfetch %y"
    )
    np.savez(tmp_path / "in.npz", x=np.float32([1e8, 1, -1e8]), w=np.ones(3, "f4"))
    files = ["--input", tmp_path / "in.npz", "-o", tmp_path / "out.npz"]
    oarlock("run", tmp_path / "model.oir", *files, "--device", "reference")
    assert np.load(tmp_path / "out.npz")["y"] == 1


@pytest.mark.parametrize(
    "x, op, message",
    [
        ("f32[2,0]", "%y, %z = softmax_with_cross_entropy(%x, %i)", "no classes"),
        ("bool[2]", "%y, %z = dropout(%x)", "bool"),
        ("f32[0,3]", "%y = lookup_table_v2(W: %x, Ids: %i) {padding_idx = 0}", "no row"),
    ],
)
def test_an_op_without_a_meaning_is_refused(x, op, message, tmp_path):
    (tmp_path / "m.oir").write_text(f"%x = feed : {x}\n%i = feed : i64[2,1]\n{op}\nfetch %y")
    assert message in refusal("run", tmp_path / "m.oir")
