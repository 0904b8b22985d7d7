"""check=True fails wrong rules of every kind, and passes right ones."""

import numpy as np
import pytest

import oarlock
from support import cli

SEEDS = range(3)


def model_of(source, types):
    """A program of the rule's own pattern, on inputs x, y and z of these types."""
    names = "xyz"[: len(types)]
    feeds = "".join(f"%{name} = feed : {kind}\n" for name, kind in zip(names, types))
    # An op without a kernel keeps the whole program from running, and from showing the error.
    return oarlock.parse(f"{feeds}{source}\nOut: %out = my_op(X: %r)\nfetch %out")


def replaced(source, new, types, seed=0):
    """Replaces the op that makes %r by `new` of the inputs."""
    model = model_of(source, types)

    def edit(model):
        inputs = [model.value(name) for name in "xyz"[: len(types)]]
        assert model.value("r").op.replace(new(oarlock.op, *inputs))

    return model.apply(edit, check=True, seed=seed)


ONE, TWO = ["f32[4,16]"], ["f32[4,16]"] * 2
AXIS = {"dim": [-1], "keep_dim": True}


def same(op, x):
    return op.scale(x, scale=1.0)


def unshifted_softmax(op, x):
    return op.elementwise_div(op.exp(x), op.reduce_sum(op.exp(x), **AXIS))


def one_pass_variance(op, x):
    return op.elementwise_sub(op.reduce_mean(op.square(x), **AXIS), op.square(mean(op, x)))


def mean(op, x):
    return op.reduce_mean(x, **AXIS)


def layer_norm_parts(op, x):
    centred = op.elementwise_sub(x, mean(op, x))
    return op.elementwise_div(centred, op.sqrt(op.scale(mean(op, op.square(centred)), bias=1e-5)))


CENTRED = "%m = reduce_mean(%x) {dim = [-1], keep_dim = true}\n%d = elementwise_sub(%x, %m)\n"
VARIANCE = CENTRED + "%s = square(%d)\n%r = reduce_mean(%s) {dim = [-1], keep_dim = true}"

WRONG = {
    "dropped bound": ("%r = clip(%x) {min = -300, max = 300}", same, ONE),
    "dropped far bound": ("%r = clip(%x) {min = -1e30, max = 1e30}", same, ONE),
    "dropped bound of a scalar": ("%r = clip(%x) {min = -1e38, max = 7e4}", same, ["f32[1]"]),
    "dropped bound of integers": ("%r = clip(%x) {min = -1e6, max = 1e6}", same, ["i64[8]"]),
    "bound in a constant": (
        "%c = fill_constant() {shape = [1], value = 1e12}\n%r = elementwise_min(%x, %c)",
        same, ONE),
    "added bound": ("%r = relu(%x)", lambda op, x: op.clip(x, min=0, max=65504), ONE),
    "shifted bound": (
        "%r = clip(%x) {min = 0, max = 300}", lambda op, x: op.clip(x, min=0, max=301), ONE),
    "shifted threshold": (
        "%r = thresholded_relu(%x) {threshold = 41.5}",
        lambda op, x: op.thresholded_relu(x, threshold=41.501), ONE),
    "tie": ("%r = less_equal(%x, %y)", lambda op, x, y: op.less_than(x, y), TWO),
    "tie of scalars": (
        "%r = greater_than(%x, %y)", lambda op, x, y: op.greater_equal(x, y), ["f64[1]"] * 2),
    "tie of integers": (
        "%r = less_equal(%x, %y)", lambda op, x, y: op.less_than(x, y), ["i32[1]"] * 2),
    "tie with a constant": (
        "%c = fill_constant() {shape = [1], value = 0.37}\n%r = less_equal(%x, %c)",
        lambda op, x: op.less_than(x, op.const(0.37)), ONE),
    "tie after other ops": (
        "%a = abs(%x)\n%b = abs(%y)\n%r = less_equal(%a, %b)",
        lambda op, x, y: op.less_than(op.square(x), op.square(y)), TWO),
    "halves": ("%r = round(%x)", lambda op, x: op.floor(op.scale(x, bias=0.5)), ONE),
    "whole numbers": ("%r = ceil(%x)", lambda op, x: op.scale(op.floor(x), bias=1.0), ONE),
    "zero": ("%r = sign(%x)", lambda op, x: op.elementwise_div(x, op.abs(x)), ONE),
    "zero by zero": (
        "%p = elementwise_mul(%x, %x)\n%r = elementwise_div(%p, %x)", same, ONE),
    "dropped epsilon": (
        "%e = scale(%y) {bias = 1e-12}\n%r = elementwise_div(%x, %e)",
        lambda op, x, y: op.elementwise_div(x, y), TWO),
    "domain": ("%l = log(%x)\n%r = exp(%l)", same, ONE),
    "softplus": ("%r = softplus(%x)", lambda op, x: op.log1p(op.exp(x)), ONE),
    "softplus in f64": ("%r = softplus(%x)", lambda op, x: op.log1p(op.exp(x)), ["f64[8]"]),
    "softmax": ("%r = softmax(%x)", unshifted_softmax, ONE),
    "sigmoid": (
        "%r = sigmoid(%x)",
        lambda op, x: op.elementwise_div(op.exp(x), op.scale(op.exp(x), bias=1.0)), ONE),
    "square": ("%r = abs(%x)", lambda op, x: op.sqrt(op.square(x)), ONE),
    "centring": (
        "%a = scale(%x) {bias = -2020}\n%r = scale(%a) {scale = 0.142857149}",
        lambda op, x: op.scale(x, scale=0.142857149, bias=-2020 * 0.142857149), ["f32[3]"]),
    "variance": (VARIANCE, one_pass_variance, ONE),
    "rounding by a large number": (
        "%a = scale(%x) {bias = 12582912}\n%r = scale(%a) {bias = -12582912}", same, ONE),
    "mask as a factor": (
        "%z = fill_constant() {shape = [4, 16], value = 0}\n%r = where(%y, %x, %z)",
        lambda op, x, y: op.elementwise_mul(x, op.cast(y, in_dtype=0, out_dtype=5)),
        ["f32[4,16]", "bool[4,16]"]),
    "only at 1": ("%r = reduce_sum(%x) {dim = [0], keep_dim = true}", same, ["f32[?,4]"]),
    "only above 1": (
        "%s = squeeze(%x) {axes = [0]}\n%m = reduce_max(%s) {dim = [0]}\n%r = mean(%m)",
        lambda op, x: op.mean(op.reduce_max(x, dim=[0])), ["f32[?,3,4]"]),
    "not when one broadcasts": (
        "%s = elementwise_add(%x, %y)\n%r = reduce_sum(%s) {dim = [0]}",
        lambda op, x, y: op.elementwise_add(op.reduce_sum(x, dim=[0]), op.reduce_sum(y, dim=[0])),
        ["f32[?,4]"] * 2),
    "only when equal": (
        "%t = transpose2(%x) {axis = [1, 0]}\n%r = shape(%t)",
        lambda op, x: op.shape(x), ["f32[?,?]"]),
    "only when short": (
        "%r = slice(%x) {axes = [1], starts = [0], ends = [100]}", same, ["f32[2,?]"]),
    "declared rank": (
        "%s = squeeze(%x) {axes = [0]} : f32[2,4]\n%r = softmax(%s) {axis = -1}",
        lambda op, x: op.softmax(op.squeeze(x, axes=[0]), axis=1), ["f32[?,2,4]"]),
    "in a large tensor": ("%r = clip(%x) {min = -300, max = 300}", same, ["f32[64,512,512]"]),
}  # fmt: skip

RIGHT = {
    "bounds": ("%r = clip(%x) {min = 0, max = 6}", lambda op, x: op.relu6(x), ONE),
    "no upper bound": (
        "%r = clip(%x) {min = 0, max = 3.40282347e38}", lambda op, x: op.relu(x), ONE),
    "relu": ("%r = relu(%x)", lambda op, x: op.elementwise_max(x, op.const(0)), ONE),
    "mirrored": ("%r = less_equal(%x, %y)", lambda op, x, y: op.greater_equal(y, x), TWO),
    "stable softplus": ("%e = exp(%x)\n%r = log1p(%e)", lambda op, x: op.softplus(x), ONE),
    "softplus in parts": (
        "%r = softplus(%x)",
        lambda op, x: op.elementwise_add(
            op.relu(x), op.log1p(op.exp(op.scale(op.abs(x), scale=-1.0)))), ONE),
    "stable softmax": (
        "%e = exp(%x)\n%s = reduce_sum(%e) {dim = [-1], keep_dim = true}\n"
        "%r = elementwise_div(%e, %s)", lambda op, x: op.softmax(x), ONE),
    "softmax in parts": (
        "%r = softmax(%x)",
        lambda op, x: unshifted_softmax(op, op.elementwise_sub(x, op.reduce_max(x, **AXIS))), ONE),
    "log of softmax": ("%s = softmax(%x)\n%r = log(%s)", lambda op, x: op.log_softmax(x), ONE),
    "sigmoid in parts": (
        "%r = sigmoid(%x)",
        lambda op, x: op.reciprocal(op.scale(op.exp(op.scale(x, scale=-1.0)), bias=1.0)), ONE),
    "tanh by sigmoid": (
        "%r = tanh(%x)",
        lambda op, x: op.scale(op.sigmoid(op.scale(x, scale=2.0)), scale=2.0, bias=-1.0), ONE),
    "gelu in parts": (
        "%r = gelu(%x)",
        lambda op, x: op.elementwise_mul(
            x, op.scale(op.erf(op.scale(x, scale=0.5**0.5)), scale=0.5, bias=0.5)), ["f32[1]"]),
    "layer norm in parts": ("%r = layer_norm(%x)", layer_norm_parts, ONE),
    "reciprocal": (
        "%r = elementwise_div(%x, %y)",
        lambda op, x, y: op.elementwise_mul(x, op.reciprocal(y)), TWO),
    "root": ("%s = sqrt(%x)\n%r = reciprocal(%s)", lambda op, x: op.rsqrt(x), ONE),
    "magnitude": ("%s = square(%x)\n%r = sqrt(%s)", lambda op, x: op.abs(x), ONE),
    "small bias": (
        "%a = scale(%x) {bias = 1}\n%r = scale(%a) {scale = 3}",
        lambda op, x: op.scale(x, scale=3.0, bias=3.0), ONE),
    "associated": (
        "%a = elementwise_add(%x, %y)\n%r = elementwise_add(%a, %z)",
        lambda op, x, y, z: op.elementwise_add(x, op.elementwise_add(y, z)), ["f32[32,64]"] * 3),
    "mean": (
        "%r = reduce_mean(%x) {dim = [1]}",
        lambda op, x: op.scale(op.reduce_sum(x, dim=[1]), scale=1 / 3000), ["f32[?,3000]"]),
    "transposed product": (
        "%t = transpose2(%y) {axis = [1, 0]}\n%r = matmul_v2(%x, %t)",
        lambda op, x, y: op.matmul_v2(x, y, trans_y=True), ["f32[?,?]"] * 2),
    "indices": (
        "%g = gather(%x, %y)\n%r = exp(%g)",
        lambda op, x, y: op.gather(op.exp(x), y), ["f32[5,4]", "i64[?]"]),
    "divisors": (
        "%r = elementwise_floordiv(%x, %y)",
        lambda op, x, y: op.elementwise_floordiv(op.assign(x), y), ["i32[40]"] * 2),
    "sequences": (
        '%p = sequence_pool(%x) {pooltype = "SUM"}\n%r = scale(%p) {scale = 2}',
        lambda op, x: op.sequence_pool(op.scale(x, scale=2.0), pooltype="SUM"), ["f32[?,4]"]),
}  # fmt: skip


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_rule_fails(name):
    for seed in SEEDS:
        with pytest.raises(oarlock.CheckError, match="rewrite 1 is wrong"):
            replaced(*WRONG[name], seed)


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_rule_passes(name):
    for seed in SEEDS:
        report = replaced(*RIGHT[name], seed)
        assert (report.rewrites, report.unchecked) == (1, {})


def test_sizes_that_the_program_rejects_do_not_count():
    source, new, types = WRONG["only when equal"]
    assert replaced("%square = matmul_v2(%x, %x)\n" + source, new, types).rewrites == 1


FOREIGN = """
import oarlock

@oarlock.rule
def foreign(op, x):
    return op.tanh(x), op("my_tanh")(X=x)
"""
TANH = "%x = feed : f32[?,4]\n%a = tanh(%x)\n%y = exp(%a)\nfetch %y"


def test_a_value_that_cannot_be_compared_fails_unless_allowed(tmp_path):
    (tmp_path / "foreign.py").write_text(FOREIGN)
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite/tanh.oir").write_text(TANH)
    rule, model = oarlock.load_plugin(tmp_path / "foreign.py")["foreign"], oarlock.parse(TANH)
    with pytest.raises(oarlock.CheckError, match=r"rewrite 1 cannot be checked.*my_tanh"):
        model.apply(rule, check=True)
    assert list(model.walk("tanh"))
    report = model.apply(rule, check=True, allow_unchecked=True)
    assert list(report.unchecked) == [1] and "not checked: the whole program" in str(report)

    flags = "--plugin", tmp_path / "foreign.py", "-p", "foreign", "--check"
    opt = "opt", tmp_path / "suite/tanh.oir", *flags, "-o", tmp_path / "out.oir"
    assert "--allow-unchecked" in cli.oarlock(*opt, status=1).stderr
    assert not (tmp_path / "out.oir").exists()
    assert cli.report(*opt, "--allow-unchecked")["unchecked"][0]["replaces_value"]
    for allowed, verdict in (False, "fail"), (True, "pass"):
        rows = oarlock.regress(tmp_path / "suite", rule, check=True, allow_unchecked=allowed).models
        assert rows["tanh.oir"]["checks"]["rewrites"] == verdict


def test_allowing_the_unchecked_allows_nothing_wrong():
    wrong = oarlock.rule(lambda op, x: (op.tanh(x), op.sigmoid(x)))
    with pytest.raises(oarlock.CheckError, match="is wrong"):
        oarlock.parse(TANH).apply(wrong, check=True, allow_unchecked=True)


@pytest.mark.parametrize(
    "source",
    [
        "%r = dropout(%x)",
        "Out: %a = my_op(X: %x) : f32[4,16]\n%r = scale(%a) {scale = 2}",
    ],
)
def test_what_rests_on_an_effect_or_an_unknown_op_is_not_called_wrong(source):
    with pytest.raises(oarlock.CheckError, match="cannot be checked"):
        replaced(source, same, ONE)


WEIGHTED = """
var %w : f32[4] persistable = [1, 2, 3, 4]
var %n : f32[1] persistable = 0
%x = feed : f32[?,4]
%a = elementwise_min(%x, %w)
%y = elementwise_add(%a, %n)
%n#2 = increment(%n)
fetch %y
"""


def test_the_whole_program_shows_what_replaces_no_value():
    def reweigh(model):
        model.weights["w"] = np.float32([1, 2, 3, 5])

    with pytest.raises(oarlock.CheckError, match="whole program computes: y is off by 1"):
        oarlock.parse(WEIGHTED).apply(reweigh, check=True)
    # An edit is meant to change the results, and hides nothing on either side of it.
    assert oarlock.parse(WEIGHTED).apply("prune{outputs=a}", "dce", check=True).notes == []
    for pipeline in (reweigh, "rename{y=z}"), ("rename{y=z}", reweigh):
        with pytest.raises(oarlock.CheckError, match="whole program"):
            oarlock.parse(WEIGHTED).apply(*pipeline, check=True)


def test_the_whole_program_shows_merged_random_ops():
    def merge(model):
        model.value("y").op.set_input("Y", model.value("a"))

    draw = "uniform_random() {shape = [4]}"
    text = f"%a = {draw}\n%b = {draw}\n%y = elementwise_sub(%a, %b)\nfetch %y"
    with pytest.raises(oarlock.CheckError):
        oarlock.parse(text).apply(merge, check=True)


def test_an_endless_loop_is_not_waited_for():
    text = """
    %x = feed : f32[4]
    %h = assign(%x)
    %go = fill_constant() {shape = [1], dtype = 0, value = 1}
    while(%go) carry(%h, %go) {
      %t = assign(%h)
      %h#2 = tanh(%t)
      %go#2 = logical_or(%go, %go)
    }
    fetch %h#2
    """
    report = oarlock.parse(text).apply("canonicalize", check=True)
    assert report.notes == ["not checked: the whole program: a loop does not end"]


def test_a_conversion_is_checked_as_by_the_command(tmp_path):
    path = cli.EXAMPLES / "pir-while"
    oarlock.load(path).save(tmp_path / "model.json")
    (bare,) = oarlock.load(tmp_path / "model.json").apply("dce", check=True).notes
    assert "compares no values" in bare
    (note,) = oarlock.load(path).apply("dce", check=True).notes
    assert "its values on other inputs" in note
    assert note in cli.oarlock("opt", path, "-p", "dce", "--check").stderr
