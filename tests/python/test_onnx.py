"""The export to ONNX is right in ONNX Runtime, or it refuses."""

import json
import subprocess
import tarfile
from collections import Counter

import numpy as np
import onnx
import pytest

import oarlock
from oarlock import op
from support import cli, corpus, in_onnx

GPT = cli.EXAMPLES / "gpt-tiny-train"
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def build(function, **inputs):
    """The first axis of each input is open."""
    model = oarlock.Model()
    with model.edit() as edit:
        values = [edit.input(k, [f"{k}_rows", *v.shape[1:]], v.dtype) for k, v in inputs.items()]
        results = function(*values)
        for i, result in enumerate(results if isinstance(results, list) else [results]):
            edit.output(result, f"out{i}")
    return model


def agrees(model, inputs, folder, opset=17):
    """Returns the export."""
    model.save(folder / "m.onnx", opset=opset)
    got = in_onnx.run(folder / "m.onnx", inputs)
    corpus.assert_close(got, model.run(inputs, pipeline="none"), 1e-4, 1e-5)
    return onnx.load(folder / "m.onnx")


def types(exported):
    return {node.op_type for node in exported.graph.node}


def tally(cases, folder, *flags):
    results = {case.name: in_onnx.judge(case, folder, *flags) for case in cases}
    assert {k: v for k, v in results.items() if v[0] in ("wrong", "fails")} == {}
    return Counter(word for word, _ in results.values())["right"] / len(results)


def unpacked(name, folder):
    with tarfile.open(corpus.SHARED / f"suites/{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return [corpus.Case(path.parent) for path in sorted(folder.rglob("case.json"))]


@corpus.needs_shared
@pytest.mark.parametrize(
    "opset", [17, *(pytest.param(n, marks=pytest.mark.slow) for n in (13, 26))]
)
def test_the_op_suite(opset, tmp_path):
    assert tally(unpacked("ops", tmp_path), tmp_path, "--opset", opset) >= 0.95


@corpus.needs_shared
def test_the_reports_and_the_corpus(tmp_path):
    cases = [corpus.Case(path.parent) for path in sorted(corpus.CORPUS.glob("*/*/case.json"))]
    assert tally(unpacked("reports", tmp_path) + cases, tmp_path) >= 0.9


def test_generated_programs(tmp_path):
    generator = cli.ROOT / "bazel-bin/tests/property/generated"
    subprocess.run([generator, "programs", "0", "200", tmp_path], check=True, capture_output=True)
    assert tally([corpus.Case(each) for each in sorted(tmp_path.iterdir())], tmp_path) >= 0.95


@pytest.mark.parametrize("opset", [13, 17, 18, 20, 26])
def test_what_onnx_lacks_or_leaves_open(opset, tmp_path):
    def function(x, n):
        bits = op.scale(n, scale=-3.0, bias=1.0)
        return [
            op.reduce_max(x, dim=[1]),
            op.argsort(x, axis=1, descending=True)["Indices"],
            op.log1p(op.abs(x)),
            op.expm1(x),
            op.atan2(x, op.flip(x, axis=[1])),
            op.cumprod(x, dim=0),
            op.bitwise_xor(n, bits),
            op.reduce_sum(n, dim=[0]),
            op.elementwise_pow(op.elementwise_mod(n, 7), 21),
        ]

    x = np.array([[1, np.nan, np.inf, 1], [1e-9, -2, 0, -np.inf]], np.float32)
    inputs = {"x": x, "n": np.array([2**60 + 1, -5, 0, 2**55 + 3])}
    agrees(build(function, **inputs), inputs, tmp_path, opset)


def test_a_pool_that_is_both_global_and_adaptive_keeps_each_pixel(tmp_path):
    attrs = {"ksize": [1, 1], "pooling_type": "max", "global_pooling": True, "adaptive": True}
    inputs = {"x": floats(2, 3, 4, 4)}
    agrees(build(lambda x: op.pool2d(x, **attrs), **inputs), inputs, tmp_path)


@pytest.mark.parametrize("shape", [(2, 0), (0, 4), (3, 4)])
def test_open_axes_may_be_empty(shape, tmp_path):
    model = oarlock.parse("""
        %x = feed : f32[?,?]
        %where = where_index(%x)
        [%a, %b] = shuffle_channels([%x])
        fetch %where, %a, %b""")
    agrees(model, {"x": floats(*shape)}, tmp_path)


@pytest.mark.parametrize(
    "ops",
    [
        "%c = fill_constant() {dtype = 2, shape = [1], value = 1.0}\n"
        "%q = elementwise_div(%c, %n)\n%y = elementwise_mul(%q, %n)",
        "%c = fill_constant() {dtype = 2, shape = [1], value = 1.0}\n%y = prim.pow(%n, %c)",
        "%s = concat([%n, %n])\n%y = bilinear_interp_v2(%x, SizeTensor: [%s])",
        "%b, %_ = reshape2(%x) {shape = [1, 4, 4]}\n"
        "%y, %i, %k = multiclass_nms3(%b, %b) "
        "{score_threshold = 0.1, nms_threshold = 2.0, nms_top_k = -1, keep_top_k = 3}",
    ],
)
def test_forms_at_which_the_runtime_would_stumble(ops, tmp_path):
    model = oarlock.parse(f"%x = feed : f32[1,1,4,4]\n%n = feed : i32[1]\n{ops}\nfetch %y")
    agrees(model, {"x": floats(1, 1, 4, 4), "n": np.int32([3])}, tmp_path)


def test_a_program_without_outputs_is_refused(tmp_path):
    with pytest.raises(oarlock.Error, match="no output"):
        oarlock.parse("%x = feed : f32[2]").save(tmp_path / "m.onnx")


def test_runtimes_see_their_own_ops_and_the_names_of_dimensions(tmp_path):
    def function(x):
        image = op.conv2d(x, op.const(floats(4, 3, 3, 3)), paddings=[1, 1])
        image = op.bilinear_interp_v2(op.relu(image), scale=[2.0, 2.0], align_corners=False)
        image = op.pool2d(image, pooling_type="max", ksize=[2, 2], strides=[2, 2])
        return op.softmax(op.layer_norm(image, op.const(floats(5)), begin_norm_axis=3))

    inputs = {"x": floats(2, 3, 5, 5)}
    exported = agrees(build(function, **inputs), inputs, tmp_path)
    assert types(exported) >= {"Conv", "Resize", "MaxPool", "LayerNormalization", "Softmax"}
    (x,), (y,) = exported.graph.input, exported.graph.output
    assert (x.name, y.name) == ("x", "out0")
    assert y.type.tensor_type.shape.dim[0].dim_param == "x_rows"


@pytest.mark.parametrize("keep", [-1, 5])
@pytest.mark.parametrize("normalized", [False, True])
def test_non_maximum_suppression(keep, normalized, tmp_path):
    attrs = {"score_threshold": 0.2, "nms_top_k": 9, "keep_top_k": keep, "normalized": normalized}
    corners = RANDOM.uniform(0, 6, (1, 30, 2, 2)).astype(np.float32).cumsum(axis=2)
    inputs = {"boxes": corners.reshape(1, 30, 4).repeat(2, 0), "scores": floats(2, 3, 30)}
    model = build(lambda b, s: list(op.multiclass_nms3(b, s, **attrs)), **inputs)
    model.save(tmp_path / "m.onnx")
    got, want = in_onnx.run(tmp_path / "m.onnx", inputs), model.run(inputs)
    assert len(got["out0"]) >= 10
    corpus.assert_close(got, {name: want[name] for name in got}, 0, 0)


def test_a_complex_value_is_two_real_ones(tmp_path):
    def function(x):
        square = op.elementwise_mul(*[op.complex(x, op.exp(x))] * 2)
        return [
            op.imag(square),
            op.abs(square),
            op.real(op.fft_c2c(square, axes=[1], forward=False, normalization="backward")),
        ]

    inputs = {"x": floats(2, 6)}
    agrees(build(function, **inputs), inputs, tmp_path)


def test_a_users_op_is_a_function(tmp_path):
    @oarlock.define_op
    def gated_for_onnx(op, a, b):
        return op.elementwise_mul(op.silu(a), b)

    inputs = {"x": floats(3, 4)}
    model = build(lambda x: gated_for_onnx(gated_for_onnx(x, x), x), **inputs)
    exported = agrees(model, inputs, tmp_path)
    assert types(exported) == {"gated_for_onnx"} and len(exported.functions) == 1


def test_a_training_step_has_its_state_and_flags(tmp_path):
    assert in_onnx.judge(corpus.Case(GPT), tmp_path) == ("right", "")
    exported = onnx.load(tmp_path / "model.onnx")
    flags = {each.key: json.loads(each.value) for each in exported.metadata_props}
    assert "linear_0.w_0" in set(flags["is_parameter"]) - set(flags["stop_gradient"])
    assert "linear_0.w_0" in {each.name for each in exported.graph.input}
    assert "linear_0.w_0.next" in {each.name for each in exported.graph.output}


def test_a_refusal_lists_each_op_and_leaves_the_old_file(tmp_path):
    lines = ["%x = feed : f32[2]", "%y = lgamma(%x)", "Out: %z = my_op(X: %y) : f32[2]", "fetch %z"]
    (tmp_path / "m.oir").write_text("\n".join(lines))
    (tmp_path / "m.onnx").write_text("old")
    message = cli.refusal("opt", tmp_path / "m.oir", "-o", tmp_path / "m.onnx")
    assert "lgamma" in message and "my_op" in message
    assert "from 13 to" in cli.refusal("opt", GPT, "--opset", 9, "-o", tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_text() == "old"


def test_the_check_names_the_first_op_that_differs(tmp_path, monkeypatch):
    model = build(lambda x: op.exp(op.tanh(op.relu(x))), x=floats(2, 3))
    model.save(tmp_path / "right.onnx", check=True)
    run, sizes = oarlock._onnx.run, set()

    def with_a_wrong_kernel(path, inputs):
        exported = onnx.load(path)
        next(node for node in exported.graph.node if node.op_type == "Tanh").op_type = "Sin"
        onnx.save(exported, path)
        return run(path, inputs)

    def watched(path, inputs):
        sizes.add(oarlock._arrays.from_raws(inputs)["x"].shape)
        return run(path, inputs)

    monkeypatch.setattr(oarlock._onnx, "run", watched)
    model.save(tmp_path / "right.onnx", check=True)
    assert len(sizes) == 2
    monkeypatch.setattr(oarlock._onnx, "run", with_a_wrong_kernel)
    with pytest.raises(oarlock.CheckError, match="first for tanh at op 2"):
        model.save(tmp_path / "wrong.onnx", check=True)
    assert not (tmp_path / "wrong.onnx").exists()


@pytest.mark.slow
def test_weights_past_two_gigabytes_go_beside_the_file(tmp_path):
    table = np.arange(560_000_000, dtype=np.int32).reshape(-1, 1000)
    model = oarlock.Model()
    with model.edit() as edit:
        edit.output(op.gather(edit.weight("table", table), edit.input("i", [1], "int64")), "row")
    model.save(tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").stat().st_size < 1000
    got = in_onnx.run(tmp_path / "m.onnx", {"i": np.array([559_999])})
    assert np.array_equal(got["row"], table[-1:])
