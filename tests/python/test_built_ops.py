"""An op that is built from its meaning alone gets all else that stock Paddle needs."""

import numpy as np
import paddle
import pytest

import oarlock
from oarlock import op
from support import cli, corpus, descs
from support.run_paddle import core

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 8 + np.float32(1 / 16)
ONE, BIG = np.int32([1]), 2**40 + 1


def with_slice(x, value):
    x = x.copy()
    x[:1] = value
    return x


def set_slice(x, **given):
    return op.set_value(x, axes=[0], starts=[0], ends=[1], steps=[1], shape=[1], **given)


# Each on X, with what NumPy gives.
BUILT = {
    "cast": (lambda x: op.cast(op.cast(x, out_dtype="float64"), out_dtype="float32"), X),
    "transpose": (lambda x: op.transpose2(x, axis=[2, 0, 1]), X.transpose(2, 0, 1)),
    "flatten": (lambda x: op.flatten_contiguous_range(x, stop_axis=2), X.reshape(2, 12)),
    "einsum": (lambda x: op.einsum(x, x, equation="bij,bkj->bik"), X @ X.transpose(0, 2, 1)),
    "sum": (
        lambda x: op.cast(op.reduce_sum(x, dim=[1], out_dtype="float64"), out_dtype="float32"),
        X.sum(1),
    ),
    "clip": (lambda x: op.clip(x, min=1), X.clip(1)),
    "layer_norm": (
        lambda x: op.elementwise_add(op.layer_norm(x, begin_norm_axis=2, epsilon=0.0), x),
        X + (X - X.mean(2, keepdims=True)) / X.std(2, keepdims=True),
    ),
    "tile": (lambda x: op.tile(x, repeat_times=[2, 1, 1]), np.tile(X, [2, 1, 1])),
    "slice": (lambda x: op.slice(x, axes=[1], StartsTensor=ONE, ends=[3]), X[:, 1:]),
    "strided_slice": (
        lambda x: op.strided_slice(x, axes=[2], starts=[0], ends=[4], strides=[2]),
        X[..., ::2],
    ),
    "set_value": (lambda x: set_slice(x, values=[7]), with_slice(X, 7)),
    "assign_value": (
        lambda x: op.elementwise_mul(
            x, op.assign_value(shape=[4], dtype="float32", values=[1, 2, 3, 4])
        ),
        X * np.float32([1, 2, 3, 4]),
    ),
    "nearest": (
        lambda x: op.nearest_interp_v2(
            op.unsqueeze2(x, axes=[0]), scale=[2.0, 2.0], align_corners=False
        ),
        X.repeat(2, 1).repeat(2, 2)[None],
    ),
    "linear": (lambda x: op.linear_interp_v2(x, out_w=2), X[..., ::3]),
}


def model_of(build, want, version=4):
    dtype = {"float32": "f32", "int64": "i64"}[want.dtype.name]
    model = oarlock.parse(f"""
        op_versions {{set_value = {version}}}
        %x = feed : f32[2,3,4]
        Out: %y = hole(X: %x) : {dtype}{list(want.shape)}
        fetch %y
    """)
    model.ops[1].replace(build(model.inputs[0]))
    return model


def in_paddle(model, with_gradient=False):
    paddle.enable_static()
    program, scope = model.to_paddle()
    block = program.global_block()
    for index in len(block.ops) - 1, 0:
        block._remove_op(index)
    x, y = block.var("x"), block.var("y")
    with paddle.static.program_guard(program):
        fetch = [y, *(paddle.static.gradients((y * y).sum(), x) if with_gradient else [])]
    return paddle.static.Executor("cpu").run(program, {"x": X}, fetch, scope=scope)


@pytest.mark.parametrize("name", BUILT)
def test_paddle_runs_and_differentiates_it(name):
    build, want = BUILT[name]
    model = model_of(build, want)
    got, gradient = in_paddle(model, with_gradient=True)
    corpus.assert_close({"y": got}, {"y": want}, 1e-5, 1e-6)
    session = oarlock.Session(model, threads=1)
    step = np.random.default_rng(0).standard_normal(X.shape, np.float32) / 64
    up, down = ((session.run({"x": X + h})["y"].astype("f8") ** 2).sum() for h in (step, -step))
    assert (gradient * step).sum() == pytest.approx((up - down) / 2, rel=1e-2)


@pytest.mark.parametrize("version", [3, 4])
def test_listed_values_have_the_form_of_the_op_version(version):
    want = with_slice(X.astype(np.int64), BIG)
    model = model_of(lambda x: set_slice(op.cast(x, out_dtype="int64"), values=[5]), want, version)
    model.ops[2].set_attrs(values=[BIG])
    assert np.array_equal(in_paddle(model)[0], want)
    assert np.array_equal(model.run({"x": X})["y"], want)


def test_a_new_value_counts_though_another_attribute_repeated_the_old():
    model = model_of(lambda x: op.fill_constant(shape=[1], dtype="int64", value=BIG), np.int64([0]))
    assert in_paddle(model)[0] == model.run()["y"] == BIG
    model.ops[1].set_attrs(value=3)
    assert in_paddle(model)[0] == model.run()["y"] == 3


def test_a_cast_follows_its_new_operand():
    model = model_of(lambda x: op.cast(x, out_dtype="int64"), X.astype(np.int64))
    cast = model.ops[1]
    cast.set_input("X", op.cast(model.inputs[0], out_dtype="int32"))
    assert cast.attrs["in_dtype"] == 2


def test_paddle_finds_all_that_it_looks_up_for_any_gradient(tmp_path):
    """Each op is written with no more than its required operands and attributes."""
    protos = {p.type: p for p in map(descs.pb.OpProto.FromString, core.get_all_op_protos())}
    placeholders = {"string": '""', "bool": "false", "int": "5", "long": "0", "float": "0.0"}
    lines = ["Out: %x = anything()"]  # Of no known element type, so that every slot takes it.
    for type, schema in cli.report("ops").items():
        if not schema["differentiable"] or type not in protos or "Scope" in str(schema["outputs"]):
            continue
        if type in ("flash_attn", "fused_rotary_position_embedding", "rms_norm"):
            continue  # Saving opens their bodies, since Paddle has no CPU kernel for them.
        needed = [slot.name for slot in protos[type].inputs if not slot.dispensable] or ["X"]
        attrs = [
            f"{name} = {placeholders.get(attr['kind'], '[] : ' + attr['kind'])}"
            for name, attr in schema["attrs"].items()
            if "default" not in attr
        ]
        results = [s.name for s in protos[type].outputs if not (s.intermediate or s.dispensable)]
        lines.append(
            ", ".join(f"{slot}: %{type}.{slot}" for slot in results)
            + f" = {type}({', '.join(f'{slot}: %x' for slot in needed)}) {{{', '.join(attrs)}}}"
        )
    model = oarlock.parse("\n".join(lines))
    for each in model.ops[1:]:
        each.set_attrs(**each.attrs)  # Stores the defaults.
    model.apply("complete-ops{for=training}")
    model.save(tmp_path / "model.pdmodel")
    program = core.ProgramDesc((tmp_path / "model.pdmodel").read_bytes())
    assert program.block(0).op_size() > 150
    for index in range(1, program.block(0).op_size()):
        gradients, _ = core.get_grad_op_desc(program.block(0).op(index), set(), [])
        assert gradients
