"""A wrong name is an error that suggests the right one, and right names mean what they say."""

import random

import numpy as np
import paddle
import pytest

import oarlock
from oarlock import op
from support import cli, corpus
from support.package import CHAIN

MEAN = "%x = feed : f32[2,2]\n%y = reduce_mean(%x) {dim = [1]}\nfetch %y"
PIR = cli.EXAMPLES / "pir-while" / "model.json"


@pytest.mark.parametrize(
    "mistake, error, right",
    [
        (lambda m, x: op.reduce_mean(x, axis=[1]), TypeError, "dim"),
        (lambda m, x: op("reduce_mean")(x, axis=[1]), TypeError, "dim"),
        (lambda m, x: op.reduce_sum(x, keepdim=...), TypeError, "keep_dim"),
        (lambda m, x: op.transpose2(x, perm=[1, 0]), TypeError, "axis"),
        (lambda m, x: op.cast(x, dtype="int32"), TypeError, "out_dtype"),
        (lambda m, x: op.leaky_relu(x, negative_slope=0.1), TypeError, "alpha"),
        (lambda m, x: op.matmul_v2(x, x, transpose_y=True), TypeError, "trans_y"),
        (lambda m, x: op.matmul(x, x, transpose_y=True), TypeError, "transpose_Y"),
        (lambda m, x: op("matmul", "matmul_v2")(x, x, alpa=1.0), TypeError, "alpha"),
        (lambda m, x: op.elementwise_add(x, y=3), TypeError, "Y"),
        (lambda m, x: op.conv2d(x, weight=x), TypeError, "Filter"),
        (lambda m, x: op("relu")(x=x), TypeError, "X"),
        (lambda m, x: op("rellu")(x), TypeError, "relu"),
        (lambda m, x: op.add, AttributeError, "elementwise_add"),
        (lambda m, x: m.ops[1].set_attrs(axis=[0]), TypeError, "dim"),
        (lambda m, x: m.ops[1].attrs["axis"], KeyError, "dim"),
        (lambda m, x: m.ops[1].input("x"), oarlock.Error, "X"),
        (lambda m, x: m.ops[1].set_input("Input", x), oarlock.Error, "X"),
        (lambda m, x: m.ops[1].inputs["x"], KeyError, "X"),
        (lambda m, x: m.ops[1].outputs["Output"], KeyError, "Out"),
        (lambda m, x: m.walk("relu", "reduce_meen"), oarlock.Error, "reduce_mean"),
        (lambda m, x: m.walk("Conv2D"), oarlock.Error, "conv2d"),
        (lambda m, x: oarlock.load(PIR).walk("while"), oarlock.Error, "pd_op.while"),
        (lambda m, x: oarlock.load(PIR).walk("pd_op.whlie"), oarlock.Error, "pd_op.while"),
    ],
)
def test_a_wrong_name_suggests_the_right_one(mistake, error, right):
    model = oarlock.parse(MEAN)
    with pytest.raises(error, match=rf"did you mean {right}\?"):
        mistake(model, model.inputs[0])
    assert str(model) == str(oarlock.parse(MEAN))


def test_no_op_takes_an_attribute_that_only_others_have():
    schemas, rng = cli.report("ops"), random.Random(0)
    every = {name for schema in schemas.values() for name in schema["attrs"]}
    every = sorted(every - {*oarlock._names.HINTS, "min", "max", "in_dtype", "values"})
    for type, schema in schemas.items():
        foreign = rng.choice([name for name in every if name not in schema["attrs"]])
        with pytest.raises(TypeError, match=f"{type} has no attribute {foreign}"):
            getattr(op, type)(**{foreign: 1})
        getattr(op, type)(**dict.fromkeys(schema["attrs"], ...))


def test_names_without_a_schema_still_serve():
    model = oarlock.parse(CHAIN.replace("%d = tanh(%c)", "Out: %d = theirs(X: %c) : f32[2,4]"))
    (theirs,) = model.walk("theirs")
    theirs.set_attrs(limit=3)
    x = model.inputs[0]
    model.ops[1].replace(op("relu")(op.abs(x, use_mkldnn=False), my_unit="npu"))
    model.ops[2].set_attrs(my_unit="dsp", op_device="cpu")
    assert (theirs.attrs["limit"], model.ops[2].attrs["my_unit"]) == (3, "dsp")
    theirs.replace(x)
    op("of_my_rules")
    paddles = paddle.base.core.get_all_op_names()
    assert len(paddles) > 1000
    absent = set(paddles) - {each.type for each in model.ops}
    assert not list(model.walk("theirs", "of_my_rules", *absent))
    assert not list(oarlock.load(PIR).walk("pd_op.conv2d", "pd_op.relu_", "pd_op.add_grad"))
    with pytest.raises(oarlock.Error, match="there is no op qqq"):
        model.walk("qqq")


STOPPED = """
var %y stop_gradient
%a = feed : f32[4]
%b = feed : f32[4]
%s = silu(%a)
%y = elementwise_mul(%s, %b)
%z = relu(%y)
fetch %z
"""


@oarlock.rule
def fuse(op, a, b):
    return op.elementwise_mul(op.silu(a), b), op("my_op")(X=a, Y=b)


@oarlock.rule
def unfuse(op, a, b):
    return op("my_op")(X=a, Y=b), op.elementwise_mul(op.silu(a), b)


@pytest.mark.parametrize(
    "edit",
    [
        lambda m: m.apply(fuse),
        lambda m: m.value("y").op.replace(op("my_op")(X=m.value("s"))),
        lambda m: m.value("y").replace(op("my_op")(X=m.value("y"))),
    ],
)
@pytest.mark.parametrize("output", "zy")
def test_the_result_of_an_op_without_a_schema_keeps_name_and_flags(edit, output, tmp_path):
    model = oarlock.parse(STOPPED.replace("fetch %z", f"fetch %{output}"))
    edit(model)
    model.save(tmp_path / "model.pdmodel")
    for each in model, oarlock.load(tmp_path / "model.pdmodel"):
        (made,) = each.walk("my_op")
        assert (made.result.name, made.result.variable.stop_gradient) == ("y", True)
        assert made.input("X").name != "y" and not list(each.walk("assign"))


def test_run_applies_its_pipeline_before_it_refuses_an_op():
    model = oarlock.parse(STOPPED)
    want = model.run(threads=1)
    model.apply(fuse)
    corpus.assert_close(model.run(pipeline=[unfuse, "run"], threads=1), want, 1e-6, 0)
    for pipeline in None, "none":
        with pytest.raises(oarlock.Error, match="no CPU kernel for my_op"):
            model.run(pipeline=pipeline)


@pytest.mark.parametrize("path", [PIR, *corpus.programs(pir=True)])
def test_a_pir_model_has_the_inputs_and_outputs_that_run_uses(path):
    model = oarlock.load(path)
    lowered = model.copy()
    lowered.apply("lower-pir")
    for ours, theirs in (model.inputs, lowered.inputs), (model.outputs, lowered.outputs):
        assert [value.name for value in ours] == [value.name for value in theirs]
        assert [model.value(value.name) for value in ours] == ours


@pytest.mark.parametrize("name", ["bfloat16", "bf16", "uint16", np.uint16, paddle.bfloat16])
def test_bfloat16(name):
    model = oarlock.parse("%x = feed : f32[3]\n%y = relu(%x)\nfetch %y")
    narrow = op.cast(model.inputs[0], out_dtype=name)
    model.ops[1].replace(op.cast(narrow, out_dtype="float32"))
    assert model.ops[1].result.type == "bf16[3]"
    assert model.run({"x": np.float32([1.001, 3, -256.5])})["y"].tolist() == [1, 3, -256]
    widen = oarlock.rule(lambda op, x: (op.cast(x.where(dtype=name), out_dtype=...), op.exp(x)))
    (miss,) = [miss for miss in model.apply(widen).near_misses if "would change" in miss.reason]
    assert "bf16" in miss.reason


def test_constants_and_weights_of_bfloat16():
    model = oarlock.parse("""
        var %w : bf16[2] persistable = [1, 2]
        %x = feed : bf16[2]
        %y = concat([%x, %w])
        fetch %y
    """)
    model.weights["w"] = [1 + 2**-8, 1 + 3 * 2**-8]  # Each half-way between two.
    assert model.weights["w"].tolist() == [0x3F80, 0x3F82]
    model.ops[1].set_input("X", op.weight(model.weights["w"][::-1]))
    assert model.run({"x": np.uint16([0, 0])})["y"].tolist() == [0x3F82, 0x3F80, 0x3F80, 0x3F82]
    model.ops[1].replace(op.concat([model.inputs[0], 1, 2]))
    assert model.run({"x": np.uint16([0, 0])})["y"].tolist() == [0, 0, 0x3F80, 0x4000]


def test_an_option_called_dtype_stays_a_string():
    seen = []
    oarlock.parse(CHAIN).apply(lambda model, dtype="bfloat16": seen.append(dtype))
    assert seen == ["bfloat16"]
