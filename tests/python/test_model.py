"""Loading, walking, weights, running and planning from Python."""

import ast
import gc
import inspect
import os
import shutil
import warnings

import numpy as np
import pytest

import oarlock
from support import cli, corpus, descs
from support.package import CHAIN, GPT, LOOP

X = np.arange(8, dtype=np.float32).reshape(2, 4) / 10 - 0.2


def test_the_public_surface_is_documented():
    for name in oarlock.__all__:
        thing = getattr(oarlock, name)
        assert inspect.getdoc(thing), name
        for member, value in vars(thing).items() if inspect.isclass(thing) else ():
            if not member.startswith("_") and (callable(value) or isinstance(value, property)):
                assert value.__doc__, f"{name}.{member}"
    assert cli.oarlock("--version").stdout.split() == ["oarlock", oarlock.__version__]


def test_the_stub_lists_what_the_extension_has():
    def compare(definitions, real):
        named = {node.name: node for node in definitions if hasattr(node, "name")}
        constants = {node.target.id for node in definitions if isinstance(node, ast.AnnAssign)}
        assert set(named) - {"__init__"} | constants == {
            name for name in vars(real) if name[0] != "_"
        }
        for name, node in named.items():
            if isinstance(node, ast.ClassDef):
                compare(node.body, getattr(real, name))

    compare(ast.parse((cli.ROOT / "python/oarlock/_core.pyi").read_text()).body, oarlock._core)


def test_a_model_comes_back_byte_for_byte(tmp_path):
    model = oarlock.load(GPT)
    assert model.apply("none").rewrites == 0
    model.copy().save(tmp_path / "model.pdmodel")
    for name in "model.pdmodel", "model.pdiparams":
        assert (tmp_path / name).read_bytes() == (GPT / name).read_bytes()


@corpus.needs_shared
def test_the_corpus_comes_back_byte_for_byte(tmp_path):
    for path in [each.values[0] for each in corpus.programs() + corpus.programs(pir=True)]:
        model = oarlock.load(path)
        for op in model.walk():
            assert op.type and all(value.name for slot in op.inputs.values() for value in slot)
        # Not beside a weights file, which may be large.
        bare = tmp_path / f"bare{'.json' if path.suffix == '.json' else '.pdmodel'}"
        shutil.copyfile(path, bare)
        oarlock.load(bare).save(tmp_path / f"again{bare.suffix}")
        assert (tmp_path / f"again{bare.suffix}").read_bytes() == path.read_bytes(), path


def test_walking_agrees_with_the_command():
    model, info = oarlock.load(GPT), cli.report("info", GPT)
    assert [op.type for op in model.ops] == descs.op_types(GPT / "model.pdmodel")
    assert [(v.name, list(v.shape)) for v in model.inputs] == [
        (each["name"], each["shape"]) for each in info["inputs"]
    ]
    variables = model.variables.values()
    assert [v.name for v in variables if v.is_parameter] == info["parameters"]
    assert [v.name for v in variables if v.stop_gradient] == info["stop_gradient"]
    assert str(model) == cli.oarlock("print", GPT).stdout


def test_ops_and_values():
    model = oarlock.parse(CHAIN)
    _, relu, mul, scale, tanh, fetch = model.ops
    assert mul.inputs == {"X": (relu.result,), "Y": (mul.input("Y"),)}
    assert mul.result.op == mul and mul.result.users == [scale] and {mul, model.ops[2]} == {mul}
    assert (scale.attrs["scale"], scale.attrs["bias_after_scale"]) == (2.0, True)
    assert (tanh.result.type, tanh.result.dtype, tanh.result.shape) == ("f32[2,4]", "f4", (2, 4))
    assert model.outputs == [model.value("d")] == [fetch.input("X")]
    assert mul.input("Y").op is None and mul.input("Y").constant.tolist() == [1, 2, 3, 4]
    assert relu.result.constant is None
    with pytest.raises(oarlock.Error, match=r"no input Z\[0\]; its slots are \['X', 'Y'\]"):
        mul.input("Z")


def test_regions():
    model = oarlock.parse(LOOP)
    (loop,) = model.walk("while")
    (body,) = loop.regions
    assert [value.name for value in body.arguments] == ["h", "i", "go", "n"]
    assert list(model.walk("swish")) == body.ops[:1] and body.ops[0] not in model.ops
    assert model.ops[2].result.constant.tolist() == [0]


def test_weights_are_the_mapped_file():
    model = oarlock.load(GPT)
    stored = descs.read_weights(GPT / "model.pdiparams", descs.weight_names(GPT / "model.pdmodel"))
    corpus.assert_same_bits(dict(model.weights), stored)
    weight = model.weights["embedding_0.w_0"]
    with open("/proc/self/maps") as maps:
        ranges = [line.split()[0].split("-") for line in maps if "model.pdiparams" in line]
    assert any(int(low, 16) <= weight.ctypes.data < int(high, 16) for low, high in ranges)
    with pytest.raises(ValueError, match="read-only"):
        weight[0] = 0
    with pytest.raises(ValueError, match="WRITEABLE"):
        weight.flags.writeable = True


def test_an_array_outlives_its_weight_and_its_model():
    model = oarlock.load(GPT)
    given = np.ones(model.weights["embedding_0.w_0"].shape)
    mapped = model.weights["embedding_0.w_0"][1:]
    before = mapped.copy()
    model.weights["embedding_0.w_0"] = given
    given[:] = 2
    own = model.weights["embedding_0.w_0"]
    model.weights["embedding_0.w_0"] = given
    del model
    gc.collect()
    assert (mapped == before).all() and (own == 1).all() and own.dtype == np.float32


def test_a_bad_weight_changes_nothing():
    model = oarlock.parse(CHAIN)
    for name, array, message in [
        ("w", np.zeros(5), r"f32\[5\]"),
        ("w", np.zeros(4, int), "i64"),
        ("a", np.zeros((2, 4)), "no persistable tensor a"),
        ("v", np.zeros(4), "no variable v"),
    ]:
        with pytest.raises(oarlock.Error, match=message):
            model.weights.update({"w": np.zeros(4), name: array})
    with pytest.raises(TypeError, match="cannot hold"):
        model.weights["w"] = ["a"] * 4
    assert model.weights["w"].tolist() == [1, 2, 3, 4] and "a" not in model.weights


def test_a_weights_file_that_is_written_over(tmp_path):
    shutil.copytree(GPT, tmp_path / "gpt")
    model = oarlock.load(tmp_path / "gpt")
    model.save(tmp_path / "gpt" / "model.pdmodel")  # A new file takes the name.
    assert np.isfinite(model.weights["embedding_0.w_0"]).all()
    model = oarlock.load(tmp_path / "gpt")
    (tmp_path / "gpt" / "model.pdiparams").write_bytes(b"")
    for use in model.run, lambda: model.weights["embedding_0.w_0"], model.copy().plan:
        with pytest.raises(oarlock.Error, match="has been written over"):
            use()


def test_training_matches_paddle():
    model, inputs = oarlock.load(GPT), np.load(GPT / "inputs.npz")
    session = oarlock.Session(model, threads=1)
    session.run(inputs, steps=2)
    corpus.assert_close(session.run(inputs), dict(np.load(GPT / "expected.npz")), 1e-4, 1e-5)
    want = descs.read_weights(GPT / "expected.pdiparams", descs.weight_names(GPT / "model.pdmodel"))
    corpus.assert_close(session.state(), want, 1e-4, 1e-5)
    assert not oarlock.diff(model, GPT)


def test_inputs_in_any_layout_and_further_outputs():
    model = oarlock.parse(CHAIN)
    want = np.tanh(np.maximum(X, 0) * [1, 2, 3, 4] * 2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for x in X, X.tolist(), np.asfortranarray(X), X.astype(">f4"), X[::-1].copy()[::-1]:
            outputs = model.run({"x": x}, fetch="a", threads=1)
            np.testing.assert_allclose(outputs["d"], want, rtol=1e-6)
    assert (outputs["a"] == np.maximum(X, 0)).all() and outputs["a"].flags.writeable
    with pytest.raises(oarlock.Error, match="x"):
        model.run({"y": X})
    with pytest.raises(TypeError, match="mapping"):
        model.run(X)


def test_sequences_go_in_and_out():
    model = oarlock.parse("%x = feed : f32[?,1]\n%y = sequence_softmax(%x)\nfetch %y")
    outputs = model.run({"x": np.zeros((3, 1), "f4"), "x.lod0": [0, 1, 3]}, threads=1)
    assert outputs["y"].ravel().tolist() == [1, 0.5, 0.5]
    assert outputs["y.lod0"].tolist() == [0, 1, 3]


def test_a_pir_program(tmp_path):
    folder = cli.EXAMPLES / "pir-while"
    model = oarlock.load(folder)
    first = model.ops[0]
    got = model.run(np.load(folder / "inputs.npz"), threads=1)
    corpus.assert_close(got, dict(np.load(folder / "expected.npz")), 1e-4, 1e-5)
    with pytest.raises(oarlock.Error, match="lower-pir"):
        first.erase()
    model.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").read_bytes() == (folder / "model.json").read_bytes()
    model.apply("lower-pir")
    assert first.erased and list(model.walk("while"))


def test_the_plan_is_that_of_the_command():
    shapes = dict.fromkeys(["ids", "labels", "loss_mask"], (4, 12))
    plan = oarlock.load(GPT).plan(shapes=shapes, why="tmp_10")
    # With this process's number of threads, on which the workspaces depend.
    want = cli.report("plan", GPT, *(f"--shape={name}=4,12" for name in shapes), env=os.environ)
    for key in "arena_bytes", "lower_bound_bytes", "no_reuse_bytes", "state_bytes", "in_place":
        assert getattr(plan, key) == want[key]
    assert [r.message for r in plan.refusals] == [r["message"] for r in want["refusals"]]
    assert 0 <= plan.arena_bytes - max(b.offset + b.bytes for b in plan.buffers) < 64
    assert "tmp_10" in plan.why["tmp_10"][0]


def test_bad_files_and_names(tmp_path):
    with pytest.raises(oarlock.Error, match="nothing"):
        oarlock.load(tmp_path / "nothing.pdmodel")
    with pytest.raises(oarlock.Error, match="<text>:1"):
        oarlock.parse("%x = = feed")
    with pytest.raises(oarlock.Error, match="must end in"):
        oarlock.parse(CHAIN).save(tmp_path / "model.tflite")
    with pytest.raises(oarlock.Error, match="did you mean dce"):
        oarlock.parse(CHAIN).apply("dcee")
    with pytest.raises(TypeError):
        oarlock.Model("model.pdmodel")
    path = tmp_path / "caf\udce9 模型" / "model.pdmodel"  # Not UTF-8.
    oarlock.parse(CHAIN).save(path)
    assert oarlock.load(path).weights["w"].tolist() == [1, 2, 3, 4]


def test_cuda_never_falls_back_to_the_cpu(monkeypatch, tmp_path):
    monkeypatch.setenv("OARLOCK_CUDA_LIBRARY", str(tmp_path / "absent.so"))
    model = oarlock.parse("%x = feed : f32[2]\n%y = relu(%x)")
    with pytest.raises(oarlock.Error, match="cannot load the CUDA back end"):
        model.run(device="cuda")
