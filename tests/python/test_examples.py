"""The files of examples/python do what they say, here and in stock Paddle."""

import subprocess
import sys

import numpy as np
import pytest

import oarlock
from support import corpus
from support.cli import EXAMPLES
from support.package import ENVIRONMENT, LOOP

LLAMA = corpus.SHARED / "suites/models/llama-tiny"


def plugin(name):
    return oarlock.load_plugin(EXAMPLES / f"python/{name}.py")


def count(model, *types):
    return [len(list(model.walk(each))) for each in types]


def is_right(model, case, tmp_path):
    for name in "m.oir", "m.pdmodel":
        model.save(tmp_path / name[2:] / name)
        case.check(case.run(tmp_path, program=tmp_path / name[2:] / name))
    case.check_in_paddle(tmp_path / "pdmodel/m.pdmodel")


@corpus.needs_shared
def test_the_three_fusions_of_a_llama(tmp_path):
    model = oarlock.load(LLAMA)
    report = model.apply(*plugin("llama").values(), check=True)
    assert count(model, "rms", "gated", "rotary") == [5, 2, 4] and not report.unchecked
    is_right(model, corpus.Case(LLAMA), tmp_path)


@corpus.needs_shared
def test_merging_q_k_and_v(tmp_path):
    model = oarlock.load(LLAMA)
    report = model.apply(plugin("linear")["merge_qkv"], "drop-unused", check=True)
    assert (report.rewrites, count(model, "matmul_v2", "split")) == (3, [15, 2])
    assert model.weights["linear_0.w_0.qkv"].shape == (64, 128)
    assert "linear_1.w_0" not in model.weights
    is_right(model, corpus.Case(LLAMA), tmp_path)


@corpus.needs_shared
def test_lora(tmp_path):
    model = oarlock.load(LLAMA)
    assert model.apply(plugin("linear")["lora"], check=True).rewrites == 1
    assert len([name for name in model.weights if ".lora_" in name]) == 30
    is_right(model, corpus.Case(LLAMA), tmp_path)


@corpus.needs_shared
def test_pruning_is_the_same_as_setting_the_channels_to_zero(tmp_path):
    case, model, masked = corpus.Case(LLAMA), oarlock.load(LLAMA), oarlock.load(LLAMA)
    model.apply(plugin("linear")["prune_channels"], check=True)
    for name in "linear_6.w_0", "linear_13.w_0":
        assert model.weights[name].shape == (64, 64)
        kept = np.isin(masked.weights[name], model.weights[name]).all(axis=1)
        masked.weights[name] = masked.weights[name] * kept[:, None]
    want = masked.run(np.load(case.inputs))
    model.save(tmp_path / "m.pdmodel")
    case.weights = tmp_path / "m.pdiparams"
    for got in model.run(np.load(case.inputs)), case.run_in_paddle(tmp_path / "m.pdmodel"):
        corpus.assert_close(got, want, case.rtol, case.atol)


def test_unrolling_is_checked():
    text = LOOP.replace("feed : i64[1]", "fill_constant() {shape = [1], dtype = 3, value = 3}")
    unroll, model = plugin("unroll")["unroll"], oarlock.parse(text)
    model.apply(unroll.with_options(times=3), check=True)
    assert count(model, "while", "swish") == [0, 3]
    with pytest.raises(oarlock.CheckError):
        oarlock.parse(text).apply(unroll.with_options(times=2), check=True)


def test_unrolling_a_loop_of_the_corpus(tmp_path):
    case = corpus.case("made/pir-while")
    model = oarlock.load(case.folder)
    model.apply(plugin("unroll")["unroll"].with_options(times=np.load(case.inputs)["x"].shape[1]))
    assert count(model, "while") == [0]
    is_right(model, case, tmp_path)


@corpus.needs_shared
def test_the_count_of_flops_and_bytes():
    command = [sys.executable, EXAMPLES / "python/cost.py", LLAMA, "set-shape{ids=1,8}"]
    lines = subprocess.check_output(command, env=ENVIRONMENT, text=True).replace(",", "")
    rows = {row[0]: (int(row[1]), int(row[3])) for row in map(str.split, lines.splitlines())}
    matrices = 2 * (2 * 64 * 64 + 2 * 64 * 32 + 3 * 64 * 128) + 64 * 96
    assert rows["matmul_v2"][0] == 2 * 8 * matrices + 4 * (2 * 4 * 8 * 8 * 16)
    assert rows["silu"] == (2 * 8 * 128, 2 * 2 * 8 * 128 * 4)
