"""A program that is optimised with open dimensions is right at every size."""

import numpy as np
import pytest

from support import consumers, run_paddle
from support.cli import oarlock

NORM = """
%m = reduce_mean(%s) {dim = [-1], keep_dim = true}
%d = elementwise_sub(%s, %m)
%q = square(%d)
%v = reduce_mean(%q) {dim = [-1], keep_dim = true}
%e = scale(%v) {bias = 0.00001}
%r = sqrt(%e)
%y = elementwise_div(%d, %r)
fetch %y
"""


def optimised(folder, text):
    (folder / "m.oir").write_text(text)
    oarlock("opt", folder / "m.oir", "-p", "inference", "-o", folder / "model.pdmodel")
    return folder / "model.pdmodel"


def run(program, **inputs):
    folder = program.parent
    np.savez(folder / "inputs.npz", **inputs)
    oarlock("run", program, "--input", folder / "inputs.npz", "-o", folder / "out.npz")
    return np.load(folder / "out.npz")["y"]


@pytest.mark.parametrize("axes", ["[0]", "[]"])
@pytest.mark.parametrize("declared", ["", "var %s : f32[2,4]\nvar %t : f32[2,4]\n"])
def test_a_squeezed_open_dimension_may_stay(axes, declared, tmp_path):
    head = f"%x = feed : f32[?,2,4]\n%t, %t.shape = squeeze2(%x) {{axes = {axes}}}\n%s = abs(%t)"
    program = optimised(tmp_path, declared + head + NORM)
    for batch in 1, 3:
        x = np.arange(batch * 8, dtype="f4").reshape(batch, 2, 4)
        centred = x.squeeze() - x.squeeze().mean(-1, keepdims=True)
        want = centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5)
        in_paddle = run_paddle.open_program(program).step(run_paddle.core.Scope(), {"x": x}, ["y"])
        for got in run(program, x=x), in_paddle["y"]:
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, rtol=1e-5)


def test_sizes_bring_the_fusion_back(tmp_path):
    (tmp_path / "m.oir").write_text("%x = feed : f32[?,2,4]\n%s = squeeze(%x) {axes = [0]}" + NORM)
    for shape, axis in ("1,2,4", 1), ("3,2,4", 2):
        text = oarlock("opt", tmp_path / "m.oir", "-p", f"set-shape{{x={shape}}},inference").stdout
        assert "layer_norm(" in text and f"begin_norm_axis = {axis}" in text


def test_a_constant_may_raise_an_unknown_rank(tmp_path):
    program = optimised(
        tmp_path,
        """%x = feed : f32[?]
        %s = squeeze(%x)
        %three = fill_constant() {shape = [1], value = 3}
        %a = elementwise_add(%s, %three)
        %g = relu6(%a)
        %p = elementwise_mul(%s, %g)
        %y = scale(%p) {scale = 0.166666667} : f32[1]
        fetch %y""",
    )
    assert run(program, x=np.float32([3])).tolist() == [3]


def test_a_concat_may_raise_an_unknown_rank(tmp_path):
    text = (
        "%x = feed : f32[?]\n%s = squeeze(%x)\n%c = concat([%s]) : f32[1]\n%y = abs(%c)\nfetch %y"
    )
    assert run(optimised(tmp_path, text), x=np.float32([-3])).tolist() == [3]


def test_a_folded_reshape_still_takes_an_empty_batch(tmp_path):
    program = optimised(
        tmp_path,
        """%x = feed : f32[?,?]
        %n = feed : i32[1]
        %size = shape(%x)
        %batch = slice(%size) {axes = [0], starts = [0], ends = [1]}
        %y, %y.shape = reshape2(%x, ShapeTensor: [%batch, %n])
        fetch %y""",
    )
    assert run(program, x=np.zeros((0, 3), "f4"), n=np.int32([3])).shape == (0, 3)


def test_paddle_3_runs_an_export_with_unknown_ranks(tmp_path):
    head = "%x = feed : f32[?,2,4]\n%s, %s.shape = squeeze2(%x) {axes = [0]}"
    program = optimised(tmp_path, head + NORM)
    x = np.arange(24, dtype="f4").reshape(3, 2, 4)
    want = run(program, x=x)
    consumers.run("paddle3", [tmp_path])
    np.testing.assert_allclose(consumers.results("paddle3", tmp_path, ["y"])["y"], want, rtol=1e-5)


def test_the_lowest_integer_is_not_taken_for_a_size(tmp_path):
    text = f"""var %w : i64[1] persistable = [{-(2**63)}]
        %x = feed : i64[1]
        %r = reshape(%w) {{shape = [1, 1]}}
        %y = elementwise_add(%r, %x)
        fetch %y"""
    (tmp_path / "m.oir").write_text(text)
    oarlock("opt", tmp_path / "m.oir", "-p", "fold-shapes", "-o", tmp_path / "folded.oir")
    assert run(tmp_path / "folded.oir", x=np.int64([1])).tolist() == [[1 - 2**63]]
