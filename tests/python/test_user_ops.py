"""Ops that users define: from a body alone they run, are found, saved and checked."""

import inspect
import json
import pickle
import threading
from pathlib import Path

import numpy as np
import pytest

import oarlock
from oarlock import _names, op
from support import cli, run_paddle
from support.package import BUILT, ENVIRONMENT

RANDOM = np.random.default_rng(0)
A, B = RANDOM.normal(size=(2, 3, 8)).astype(np.float32)
GATED = A / (1 + np.exp(-A)) * B
PARTS = """
%a = feed : f32[?,8]
%b = feed : f32[?,8]
%s = silu(%a)
%y = elementwise_mul(%b, %s)
fetch %y
"""
PLUGIN = """
import oarlock

@oarlock.define_op
def gated(op, a, b):
    return op.elementwise_mul(op.{}(a), b)

@oarlock.rule
def {}(op, a, b):
    return op.elementwise_mul(op.{}(a), b), gated(a, b)
"""


@pytest.fixture(autouse=True)
def own_scope():
    with _names.scope.of({}):
        yield


def define_gated():
    @oarlock.define_op
    def gated(op, a, b):
        return op.elementwise_mul(op.silu(a), b)

    return gated


def build(make, *arrays):
    """A model that gives `make` of its inputs, and those inputs."""
    model, inputs = oarlock.Model(), {f"x{i}": array for i, array in enumerate(arrays)}
    with model.edit() as edit:
        made = make(*(edit.input(name, x.shape, x.dtype) for name, x in inputs.items()))
        for i, value in enumerate(made if isinstance(made, list | tuple) else [made]):
            edit.output(value, f"y{i}")
    return model, inputs


def types(model):
    return [each.type for each in model.walk() if each.type not in ("feed", "fetch")]


def in_paddle(path, inputs, fetch):
    return run_paddle.DescProgram(path).step(run_paddle.core.Scope(), inputs, fetch)


def command(*arguments, **options):
    return cli.oarlock(*arguments, binary=BUILT / "oarlock-python", env=ENVIRONMENT, **options)


def this_line():
    return f"test_user_ops.py, line {inspect.currentframe().f_back.f_lineno}"


def test_a_rule_makes_the_op_and_it_is_whole(tmp_path):
    gated = define_gated()

    @oarlock.rule
    def fuse(op, a, b):
        return op.elementwise_mul(op.silu(a), b), gated(a, b)

    model = oarlock.parse(PARTS)
    report = model.apply(fuse, check=True)
    assert (report.rewrites, types(model)) == (1, ["gated"])
    assert str(model.outputs[0].dims) == "(broadcast(a.0,b.0), 8)" and model.outputs[0].name == "y"
    for options in {}, {"pipeline": "none"}, {"device": "reference"}:
        np.testing.assert_allclose(model.run({"a": A, "b": B}, **options)["y"], GATED, rtol=1e-5)
    assert model.plan("none", shapes={"a": (3, 8), "b": (3, 8)}).no_reuse_bytes > 0
    assert "gated" in model.view().dot()
    # The rule has not taken the name of the pass away.
    model.apply("inline", check=True)
    assert types(model) == ["silu", "elementwise_mul"]
    assert model.apply("fuse{ops=gated}", fuse, check=True).rewrites == 1

    model.save(tmp_path / "m.pdmodel")
    assert types(oarlock.load(tmp_path / "m.pdmodel")) == ["silu", "elementwise_mul"]
    got = in_paddle(tmp_path / "m.pdmodel", {"a": A, "b": B}, ["y"])
    np.testing.assert_allclose(got["y"], GATED, rtol=1e-5)


def test_a_file_opens_without_the_definition(tmp_path):
    @oarlock.define_op(inputs=["X", "Bias"], outputs=["Y", "Mean"])
    def centred(op, x, bias=None, *, factor=1.0, double=False):
        mean = op.reduce_mean(x, dim=[-1], keep_dim=True)
        y = op.elementwise_mul(op.elementwise_sub(x, mean), factor * (2 if double else 1))
        return op.elementwise_add(y, bias) if bias else y, mean

    @oarlock.define_op
    def halves(op, *parts):
        x = op.concat(parts, axis=parts[0].ndim - 1)
        half = parts[0].shape[-1] * len(parts) // 2
        return centred(op.slice(x, axes=[-1], starts=[0], ends=[half]), factor=0.25)

    def make(x, y):
        return [*centred(x, y, factor=3, double=True), centred(x), halves(x, y)]

    model, inputs = build(make, A, B)
    a = A - A.mean(-1, keepdims=True)
    want = {"y0": a * 6 + B, "y1": A.mean(-1, keepdims=True), "y2": a, "y3": a / 4}
    model.save(tmp_path / "m.oir")
    np.savez(tmp_path / "in.npz", **inputs)
    text = (tmp_path / "m.oir").read_text()
    assert text.startswith("oir 2\n") and text.count("define ") == 2
    assert cli.oarlock("opt", tmp_path / "m.oir").stdout == text
    for flags in [], ["-p", "none"], ["--device", "reference"], ["-p", "inline,fuse{ops=centred}"]:
        out = tmp_path / "out.npz"
        cli.oarlock("run", tmp_path / "m.oir", "--input", tmp_path / "in.npz", "-o", out, *flags)
        for name, array in np.load(out).items():
            np.testing.assert_allclose(array, want[name], atol=1e-5)
    cli.oarlock("opt", tmp_path / "m.oir", "-o", tmp_path / "m.pdmodel")
    for name, array in in_paddle(tmp_path / "m.pdmodel", inputs, list(want)).items():
        np.testing.assert_allclose(array, want[name], atol=1e-5)


def test_a_stored_body_serves_only_the_forms_that_it_was_built_for(tmp_path):
    @oarlock.define_op
    def averaged(op, x):
        return op.scale(x, scale=1 / x.shape[-1])

    build(averaged, A)[0].save(tmp_path / "m.oir")
    text = (tmp_path / "m.oir").read_text()
    with _names.scope.of({}):
        taller = oarlock.parse(text.replace("f32[3,8]", "f32[5,8]"))
        assert taller.run({"x0": np.ones((5, 8), np.float32)})["y0"].sum() == 5
        with pytest.raises(oarlock.Error, match="only for other attributes or types"):
            oarlock.parse(text.replace("f32[3,8]", "f32[3,4]")).run()


def test_a_body_that_reads_an_open_size_waits_for_the_run(tmp_path):
    @oarlock.define_op
    def averaged(op, x):
        return op.scale(x, scale=1 / x.shape[0])

    model = oarlock.Model()
    with model.edit() as edit:
        edit.output(averaged(edit.input("x", ["batch"])), "y")
    session = oarlock.Session(model)
    for size in 2, 5:
        assert session.run({"x": np.ones(size, np.float32)})["y"].sum() == pytest.approx(1)
    for name in "m.oir", "m.pdmodel":
        with pytest.raises(oarlock.Error, match="axis 0 of x, which is open"):
            model.save(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_a_number_in_a_body_takes_the_type_beside_it(dtype):
    @oarlock.define_op
    def affine(op, x, k=3):
        return op.elementwise_add(op.elementwise_mul(x, k), 1)

    x = np.arange(4).astype(dtype)
    model, inputs = build(lambda x: affine(x, k=5), x)
    for pipeline in "none", "inline":
        got = model.run(inputs, pipeline=pipeline)["y0"]
        assert got.dtype == dtype and (got == x * 5 + 1).all()


def test_fuse_finds_the_attributes_and_nothing_else():
    @oarlock.define_op
    def shifted(op, x, *, eps=1e-6, axis=0, top=6.0):
        total = op.cumsum(op.elementwise_add(x, eps), axis=axis)
        return op.clip(op.scale(total, scale=top / 2), min=0, max=top)

    def parts(x, eps, axis, top, half):
        total = op.cumsum(op.elementwise_add(x, eps), axis=axis)
        return op.clip(op.scale(total, scale=half), min=0, max=top)

    model, _ = build(lambda x: [parts(x, 1e-3, 1, 4, 2), parts(x, 0.5, 0, 4, 3)], A)
    report = model.apply(shifted, check=True)
    (fused,) = model.walk("shifted")
    assert [fused.attrs[name] for name in ("eps", "axis", "top")] == [1e-3, 1, 4]
    assert "scale.scale is 3, wanted 2" in str(report.near_misses)


def test_fuse_finds_several_results_lists_and_inner_ops():
    gated = define_gated()

    @oarlock.define_op
    def both(op, *parts):
        low, high = op.split(op.concat(parts, axis=-1), num=2, axis=-1)
        return gated(low, high), op.tanh(high)

    def make(a, b):
        low, high = op.split(op.concat([a, b, a], axis=-1), num=2, axis=-1)
        return [op.elementwise_mul(op.silu(low), high), op.tanh(high)]

    model, inputs = build(make, A, B)
    want = model.run(inputs)
    model.apply("fuse{ops=both}", check=True)
    assert types(model) == ["both"]
    for name, array in model.run(inputs, pipeline="none").items():
        np.testing.assert_allclose(array, want[name], rtol=1e-5)


def test_an_implementation_runs_and_is_checked():
    gated, calls = define_gated(), []
    model = oarlock.parse(PARTS)
    model.apply(gated)

    @gated.implementation
    def right(a, b):
        calls.append(a.shape)
        return a / (1 + np.exp(-a)) * b

    np.testing.assert_allclose(model.run({"a": A, "b": B})["y"], GATED, rtol=1e-5)
    assert calls == [(3, 8)]
    model.apply("none", check=True)
    assert len(calls) > 5

    line = this_line()
    gated.implementation(lambda a, b: np.maximum(a, 0) * b)
    with pytest.raises(oarlock.CheckError, match="implementation of gated differs") as caught:
        model.apply("none", check=True)
    assert line[:-1] in str(caught.value)


@pytest.mark.parametrize(
    "code, error, message",
    [
        (
            lambda a, b: a[:1],
            oarlock.Error,
            r"gives f32\[1,8\] for Out, which should be f32\[3,8\]",
        ),
        (lambda a, b: a > b, oarlock.Error, r"gives bool\[3,8\]"),
        (lambda a, b: None, oarlock.Error, "must return 1 array"),
        (lambda a, b: (a, b), oarlock.Error, "must return 1 array"),
        (lambda a, b: {}["key"], KeyError, "key"),
    ],
)
def test_a_faulty_implementation(code, error, message):
    gated = define_gated()
    gated.implementation(code)
    model = oarlock.parse(PARTS)
    model.apply(gated)
    with pytest.raises(error, match=message) as caught:
        model.run({"a": A, "b": B})
    line = code.__code__.co_firstlineno
    assert f"line {line})" in str(caught.value) or caught.traceback[-1].lineno + 1 == line


def test_an_op_without_a_body(tmp_path):
    @oarlock.define_op(
        shapes=lambda x, top: [((x.shape[0], top), x.dtype), ([None], "int64")],
        outputs=["Top", "Where"],
    )
    def pick(x, top=2):
        return np.sort(x)[:, -top:], np.flatnonzero(x > 0)

    model = oarlock.Model()
    with model.edit() as edit:
        top, where = pick(edit.input("x", ["batch", 8]), top=3)
        edit.output(op.scale(top, scale=2), "top")
        edit.output(where, "where")
    assert str(model.outputs[0].dims) == "(batch, 3)"
    model.save(tmp_path / "m.oir")
    with pytest.raises(oarlock.Error, match="pick: it has no body; .* keep_ops"):
        model.save(tmp_path / "m.pdmodel")
    model.save(tmp_path / "m.pdmodel", keep_ops="pick")
    for each in model, oarlock.load(tmp_path / "m.oir"), oarlock.load(tmp_path / "m.pdmodel"):
        got = each.run({"x": A})
        assert (got["top"] == np.sort(A)[:, -3:] * 2).all()
        assert (got["where"] == np.flatnonzero(A > 0)).all()
    assert "no CPU kernel for pick" in cli.refusal("run", tmp_path / "m.oir")
    assert cli.report("info", tmp_path / "m.oir")["op_counts"]["pick"] == 1


def test_redefining_leaves_the_ops_that_are_there(tmp_path):
    model = oarlock.parse(PARTS)
    model.apply(define_gated())
    before = model.copy()
    same = define_gated()
    with model.edit() as edit:
        edit.output(same(*model.inputs[::-1]), "same")

    @oarlock.define_op
    def gated(op, a, b):
        return op.elementwise_mul(op.relu(a), b)

    with model.edit() as edit:
        edit.output(gated(*model.inputs), "other")
    assert types(model) == ["gated", "gated", "gated_2"]
    model.save(tmp_path / "m.oir")
    for each in model, oarlock.load(tmp_path / "m.oir"):
        got = each.run({"a": A, "b": B})
        np.testing.assert_allclose(got["y"], GATED, rtol=1e-5)
        np.testing.assert_allclose(got["other"], A.clip(0) * B, rtol=1e-5)

    other = oarlock.parse(PARTS.replace("silu", "relu"))
    other.apply("fuse{ops=gated}")
    assert [change.what for change in oarlock.diff(before, other).differences[0].changes][
        0
    ] == "body"


def test_the_name_of_a_built_in_op_may_be_taken(tmp_path):
    @oarlock.define_op
    def relu(op, x):
        return op.scale(op.relu(x), scale=2)

    model, inputs = build(lambda x: op.relu(relu(x)), A)
    model.apply("canonicalize", "cse", check=True)
    model.save(tmp_path / "m.oir")
    assert types(oarlock.load(tmp_path / "m.oir")) == ["user.relu", "relu"]
    assert (model.run(inputs)["y0"] == A.clip(0) * 2).all()


def test_threads_do_not_see_each_other():
    barrier, found = threading.Barrier(2), {}

    def work(activation):
        assert not hasattr(op, "gated")

        @oarlock.define_op
        def gated(op, a, b):
            return op.elementwise_mul(op(activation)(a), b)

        barrier.wait(60)
        found[activation] = oarlock.parse(PARTS).apply("fuse{ops=gated}").rewrites

    threads = [threading.Thread(target=work, args=[name]) for name in ("silu", "relu")]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {"silu": 1, "relu": 0}
    with pytest.raises(oarlock.Error, match="no op named gated"):
        oarlock.parse(PARTS).apply("fuse{ops=gated}")


def test_plugins_do_not_see_each_other(tmp_path):
    for name in "silu", "relu":
        (tmp_path / f"{name}.py").write_text(PLUGIN.format(name, f"fuse_{name}", name))
    both = PARTS.replace("fetch %y", "%r = relu(%y)\n%z = elementwise_mul(%r, %a)\nfetch %z")
    (tmp_path / "m.oir").write_text(both)
    plugins = ["--plugin", "silu.py", "--plugin", "relu.py"]
    flags = ["-p", "fuse_silu,fuse_relu", "--check", "-o", "out.oir"]
    command("opt", "m.oir", *plugins, *flags, cwd=tmp_path)
    got = oarlock.load(tmp_path / "out.oir").run({"a": A, "b": B})
    np.testing.assert_allclose(got["z"], GATED.clip(0) * A, rtol=1e-5)
    done = command("opt", "m.oir", *plugins, "-p", "fuse{ops=gated}", cwd=tmp_path, status=2)
    assert "two different ops are named gated (silu.py, line 4 and relu.py, line 4)" in done.stderr

    loaded = oarlock.load_plugin(tmp_path / "silu.py")
    assert not hasattr(op, "gated")
    rule = pickle.loads(pickle.dumps(loaded["fuse_silu"]))
    assert oarlock.parse(PARTS).apply(rule).rewrites == 1
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite/m.oir").write_text(PARTS)
    assert oarlock.regress(tmp_path / "suite", loaded["gated"], update=True).regressions == 0


def test_bisect_finds_a_wrong_use_and_its_reproducer_runs(tmp_path):
    gated = define_gated()

    @oarlock.rule
    def swapped(op, a, b):
        return op.elementwise_mul(op.silu(a), b), gated(b, a)

    found = oarlock.bisect(oarlock.parse(PARTS), swapped, output=tmp_path / "bug")
    assert (found.fault.kind, found.fault.pass_name) == ("wrong_result", "swapped")
    flags = ["--plugin", tmp_path / "bug/passes.py", "--json"]
    again = command("bisect", tmp_path / "bug", *flags, status=1)
    assert json.loads(again.stdout)["fault"]["pass"] == "swapped"


def test_mistakes_in_a_body_name_their_line():
    @oarlock.define_op
    def endless(op, x):
        return op.relu(endless(x))

    @oarlock.define_op
    def ping(op, x):
        return pong(x) if x.ndim == 2 else x

    @oarlock.define_op
    def pong(op, x):
        return ping(x) if x.ndim == 2 else x

    @oarlock.define_op
    def mistyped(op, x):
        return op.elementwise_add(x, op.cast(x, out_dtype="int32"))

    @oarlock.define_op
    def noisy(op, x):
        return op.dropout(x)

    model = oarlock.parse(PARTS)
    before = str(model)
    for each, message, offset in [
        (endless, "endless uses endless itself", 2),
        (ping, "uses p[io]ng itself", None),
        (mistyped, "elementwise_add is invalid", 2),
        (noisy, "dropout, which has an effect", 2),
    ]:
        with pytest.raises(oarlock.Error, match=message) as caught, model.edit() as edit:
            edit.output(each(model.inputs[0]))
        line = each.__wrapped__.__code__.co_firstlineno + offset if offset else ""
        assert f"test_user_ops.py, line {line}" in str(caught.value)
        assert str(model) == before
    with pytest.raises(oarlock.Error, match="itself"):
        model.apply("fuse{ops=endless}")


@pytest.mark.parametrize(
    "text, message",
    [
        ("define f(x) -> (Out)\nbody f(%x) {\n%1 = f(%x)\nyield %1\n}", "defined before its own"),
        ("body f(%x) {\nyield %x\n}", "must follow its definition"),
        ("define f(x) -> (Out)\ndefine f(x) -> (Out)", "defined once"),
        ("define f(x) -> (A, B)\nbody f(%x) {\nyield %x\n}", "a value for each output"),
        ("define f(x) -> (Out)\nbody f(%x) {\n%1 = print(%x)\nyield %1\n}", "cannot hold print"),
        (
            "define f0(x) -> (Out)\nbody f0(%x) {\n%1 = relu(%x)\nyield %1\n}\n"
            + "".join(
                f"define f{i + 1}(x) -> (Out)\nbody f{i + 1}(%x) {{\n"
                f"%1 = f{i}(%x)\n%2 = f{i}(%1)\nyield %2\n}}\n"
                for i in range(40)
            ),
            "at most 65536 ops",
        ),
    ],
)
def test_bad_definitions_in_a_file(text, message):
    with pytest.raises(oarlock.Error, match=message):
        oarlock.parse(text + "\n%a = feed : f32[2]\nfetch %a\n")


def test_each_op_has_a_signature_and_a_docstring():
    assert str(inspect.signature(op.scale)).startswith(
        "(X: Operand, ScaleTensor: Operand = None, *"
    )
    assert inspect.signature(op.leaky_relu).parameters["alpha"].default == 0.02
    stubs = (Path(oarlock.__file__).parent / "_op_methods.pyi").read_text()
    compile(stubs, "stubs", "exec")
    for type, schema in _names.schemas().items():
        assert schema.interface["summary"], f"ops/summaries.cc lacks {type}"
        assert getattr(op, type).__doc__.startswith(schema.interface["summary"])
        assert "." in type or type in ("assert", "while", "yield") or f"def {type}(" in stubs
