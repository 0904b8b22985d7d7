"""Lossy passes, and what judges them: --check, compare, view, bisect and regress."""

import json
import re
import shutil

import numpy as np
import pytest

import oarlock
from oarlock import op
from support import cli, consumers, corpus, in_onnx
from support.halves import relative_error
from support.package import GPT

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def batches(seed, count=4):
    random = np.random.default_rng(seed)
    return [{"x": random.normal(size=(8, 32)).astype(np.float32)} for _ in range(count)]


def layers(gains=(1, 1, 1, 1), offset=0.0):
    """`offset` is added to the first product and taken off again, which loses bits."""
    random = np.random.default_rng(1)
    model = oarlock.Model()
    with model.edit() as edit:
        x = edit.input("x", ["rows", 32], "float32")
        for i, gain in enumerate(gains):
            w = (random.normal(size=(32, 32)) * gain / 4).astype(np.float32)
            x = op.matmul_v2(x, edit.weight(f"w{i}", w))
            if i == 0 and offset:
                x = op.scale(op.scale(x, bias=offset), bias=-offset)
            x = op.relu(x)
        edit.output(x, "y")
    return model


def converted(model, pipeline, data, **options):
    copy = model.copy()
    return copy, "\n".join(copy.apply(pipeline, inputs=data, check=True, **options).notes)


def worst_error(a, b, data, **options):
    runs = ((a.run(batch), b.run(batch, **options)) for batch in data)
    return max(relative_error(got[name], want[name]) for want, got in runs for name in want)


@pytest.mark.parametrize(
    "pipeline, share",
    [
        ("to-half{dtype=f16;max-error=0.02}", 0.5),
        ("to-half{dtype=bf16;max-error=0.02}", 0.5),
        ("quantize{max-error=0.08}", 0.33),
    ],
)
def test_a_pass_keeps_names_and_flags_and_its_result_goes_anywhere(pipeline, share, tmp_path):
    model, data = layers(), batches(0)
    small, notes = converted(model, pipeline, data)
    budget = float(pipeline[:-1].rpartition("=")[2])
    assert "stays f32" not in notes
    assert 0 < worst_error(model, small, batches(1)) < budget
    assert sum(w.nbytes for w in small.weights.values()) <= share * 4 * 4 * 32 * 32
    assert [name for name in small.weights if small.variables[name].is_parameter] == list(
        model.weights
    )
    want = small.run(data[0], pipeline="none")["y"]
    small.save(tmp_path / "model.onnx")
    assert relative_error(in_onnx.run(tmp_path / "model.onnx", data[0])["y"], want) < budget / 4
    small.save(tmp_path / "model.pdmodel")
    assert not oarlock.diff(small, tmp_path / "model.pdmodel")
    if pipeline.startswith("quantize"):
        np.savez(tmp_path / "inputs.npz", **data[0])
        consumers.run("paddle3", [tmp_path])
        assert relative_error(consumers.results("paddle3", tmp_path, ["y"])["y"], want) < budget / 4


@pytest.mark.parametrize("budget", [0.004, 0.007, 0.012, 0.02, 0.035])
@pytest.mark.parametrize("name", ["to-half", "quantize"])
def test_the_error_stays_within_the_budget_however_it_is_run(name, budget):
    model, data = layers((1,) * 10), batches(0)
    try:
        small, notes = converted(model, f"{name}{{max-error={budget}}}", data)
    except oarlock.Error as error:
        assert name == "quantize" and budget < 0.01 and "nothing can be converted" in str(error)
        return
    for pipeline in None, "none":
        assert worst_error(model, small, data, pipeline=pipeline) <= budget
    done, total = map(int, re.search(r"converted (\d+) of (\d+)", notes).groups())
    assert notes.count("stays f32: ") == total - done


def test_only_the_ops_that_lose_bits_stay_in_f32():
    _, notes = converted(layers(offset=300), "to-half{max-error=0.02}", batches(0))
    assert re.findall(r"(\w+) at op \d+ \S+ stays f32", notes) == ["scale", "scale"]


def test_an_overflow_is_named_by_compare_and_kept_in_f32():
    model, data = layers((1, 1e5, 1e-5, 1)), batches(0)
    small, notes = converted(model, "to-half{dtype=f16;max-error=0.02}", data)
    assert re.search(r"matmul_v2 at op 3 .* overflows in f16", notes)
    assert worst_error(model, small, data) < 0.02

    # Small inputs hide the overflow from the pass.
    model = layers((1, 1e4, 1e-3, 1))
    naive, _ = converted(model, "to-half{dtype=f16;max-error=0.02}", {"x": data[0]["x"] / 10})
    found = oarlock.compare(model, naive, {"x": data[0]["x"] * 10})
    assert found.worst[0].overflows > 0 and found.worst[0].error == np.inf
    assert [each.name for each in found.values if each.overflows_first] == [found.worst[0].name]
    assert found.worst[0].name == list(model.walk("matmul_v2"))[1].result.name
    assert "overflow in matmul_v2" in str(found)


def test_compare_tells_an_ops_own_error_from_what_it_inherits():
    model, data = layers(), batches(0)
    changed = model.copy()
    changed.weights["w1"] = model.weights["w1"] * 1.25
    found = oarlock.compare(model, changed, data)
    assert (found.output, found.batches, found.unmatched) == ("y", 4, 0)
    assert [each.error for each in found.values] == pytest.approx([0] * 2 + [0.25] * 6, abs=1e-6)
    assert [each.own_error for each in found.values] == pytest.approx(
        [0, 0, 0.25] + [0] * 5, abs=1e-6
    )
    assert [each.depth for each in found.values] == list(range(2, 10))
    want = max(np.abs(model.run(batch)["y"]).max() for batch in data)
    assert found.values[-1].largest == pytest.approx(want / 4)


def test_sizes_are_not_rounded():
    model = oarlock.parse("""
        var %two : f32[1] persistable = [2]
        %x = feed : f32[?]
        %shape = shape(%x)
        %length = cast(%shape) {out_dtype = 5}
        %twice = elementwise_mul(%length, %two)
        %size = cast(%twice) {out_dtype = 2}
        %ones = fill_constant(ShapeTensor: %size) {value = 1.0}
        %y = tanh(%x)
        fetch %ones
        fetch %y""")
    small, _ = converted(model, "to-half{max-error=0.02}", {"x": np.ones(4, np.float32)})
    assert len(small.run({"x": np.ones(257, np.float32)})["ones"]) == 514


@pytest.mark.parametrize("half", ["f16", "bf16"])
def test_a_training_program_keeps_f32_parameters_and_trains(half, tmp_path):
    model, batch = oarlock.load(GPT), dict(np.load(GPT / "inputs.npz"))
    small, _ = converted(model, f"to-half{{dtype={half};max-error=0.02}}", batch)
    small.save(tmp_path / "model.pdmodel")
    small = oarlock.load(tmp_path / "model.pdmodel")
    small.apply("rederive")

    def parameters(each):
        return {k: (v.type, v.stop_gradient) for k, v in each.variables.items() if v.is_parameter}

    assert parameters(small) == parameters(model)
    assert all(half in each.input("X").type for each in small.walk("matmul_v2", "matmul_v2_grad"))
    assert ("loss_scaling" in small.weights) == (half == "f16")
    corpus.assert_close(small.run(batch, steps=8), model.run(batch, steps=8), 0.02, 0)
    if half == "f16":
        small.weights["loss_scaling"] = np.float32([2**30])
        session = oarlock.Session(small)
        session.run(batch)
        state = session.state()
        assert state["loss_scaling"] == 2**29
        assert all((state[name] == small.weights[name]).all() for name in parameters(small))


def test_one_large_channel_does_not_cost_the_others_their_bits():
    model, data = layers((1,)), batches(0)
    for batch in data:
        batch["x"][:, 3] *= 300
    weight = model.weights["w0"].copy()
    weight[3] /= 300
    model.weights["w0"] = weight
    small, notes = converted(model, "quantize{max-error=0.06}", data)
    assert "converted 2 of 2" in notes and "w0@smoothing" in small.weights


@pytest.fixture
def files(tmp_path):
    layers().save(tmp_path / "f32" / "model.pdmodel")
    (tmp_path / "data").mkdir()
    for i, batch in enumerate(batches(0)):
        np.save(tmp_path / "data" / f"{i}.npy", batch["x"])
    (tmp_path / "data" / "._0.npy").write_bytes(b"what macOS leaves")
    return tmp_path


@pytest.mark.parametrize(
    "pipeline, data, message",
    [
        ("quantize{max-error=0.05}", None, "needs data"),
        ("to-half", "data", "needs max-error"),
        ("to-half{dtype=f64;max-error=1}", "data", "f16 or bf16"),
        ("to-half{max-error=1e-6}", "data", "nothing can be converted"),
        ("quantize{max-error=0.05}", "f32", "has no .npz or .npy file"),
    ],
)
def test_a_refusal_writes_nothing(files, pipeline, data, message):
    flags = ["--input", files / data] if data else []
    assert message in cli.refusal(
        "opt", files / "f32", "-p", pipeline, *flags, "-o", files / "out" / "m.pdmodel"
    )
    assert not (files / "out").exists()


def test_the_commands_take_a_folder_of_batches(files):
    data = ["--input", files / "data"]
    done = cli.oarlock(
        "opt",
        files / "f32",
        "-p",
        "quantize{max-error=0.08}",
        *data,
        "-o",
        files / "i8" / "model.pdmodel",
    )
    found = cli.report("compare", files / "f32", files / "i8", *data)
    assert f"error of {found['error']:.3g} on 4 batches" in done.stderr
    assert found["values"][found["worst"][0]]["op_type"] == "matmul_v2"
    cli.oarlock("compare", files / "f32", files / "i8", *data, "--max-error", 0.001, status=1)
    cli.oarlock("view", files / "i8", "--against", files / "f32", *data, "-o", files / "graph.dot")
    assert (files / "graph.dot").read_text().count("own 0.0") == 4


@oarlock.pass_(max_error="budget")
def coarse(model, steps=127.0, broken="", budget=0.05):
    for each in model.walk("matmul_v2"):
        weight = each.input("Y")
        array = model.weights[weight.name]
        step = np.abs(array).max() / (1 if weight.name == broken else steps)
        with model.edit() as edit:
            rounded = edit.weight(
                f"{weight.name}.coarse", np.float32(np.round(array / step) * step)
            )
            each.replace(op.matmul_v2(each.input("X"), rounded))


@oarlock.rule(max_error=0.2)
def leaky(op, x):
    return op.relu(x), op.leaky_relu(x, alpha=0.01)


@oarlock.rule
def slightly_wrong(op, x):
    return op.relu(x), op.scale(op.leaky_relu(x, alpha=0.0), scale=1.002)


def test_a_lossy_pass_is_held_to_its_error_and_an_exact_one_stays_exact():
    data = batches(0)
    report = layers().apply(coarse, "inference", leaky, check=True, inputs=data)
    assert [report.passes[i].rewrites for i in (0, -1)] == [4, 4]
    assert sum("lossy pass" in note for note in report.notes) == 2
    with pytest.raises(oarlock.CheckError, match=r"lossy pass coarse moves y .* may by 0.05"):
        layers().apply(coarse.with_options(broken="w2"), check=True, inputs=data)
    with pytest.raises(oarlock.CheckError, match="slightly_wrong"):
        layers().apply(coarse, slightly_wrong, check=True, inputs=data)
    with pytest.raises(ValueError, match="max_error"):
        oarlock.pass_(max_error="missing")(lambda model: None)


def test_bisect_blames_the_rewrite_that_passes_the_error():
    options = {"inputs": batches(0)[0]}
    assert not oarlock.bisect(layers(), [coarse, leaky, "inference"], **options)
    assert not oarlock.bisect(layers(), "quantize{max-error=0.05},run", **options)
    fault = oarlock.bisect(layers(), coarse.with_options(broken="w2"), **options).fault
    assert (fault.pass_name, fault.number) == ("coarse", 3)
    assert (
        oarlock.bisect(layers(), [coarse, slightly_wrong], **options).fault.pass_name
        == "slightly_wrong"
    )


@pytest.mark.parametrize("declared", [True, False])
def test_regress_fails_when_an_error_grows(files, declared):
    suite = files / "suite"
    shutil.copytree(files / "f32", suite / "layers")
    np.savez(suite / "layers" / "inputs.npz", **batches(0)[0])
    (suite / "layers" / "case.json").write_text('{"program": "model.pdmodel"}')
    lossy = coarse if declared else oarlock.pass_(coarse.__wrapped__)

    def regress(steps, **options):
        return oarlock.regress(suite, lossy.with_options(steps=steps, budget=1.0), **options)

    regress(127.0, update=True)
    baseline = json.loads((suite / "baseline.json").read_text())
    row = baseline["models"]["layers"]
    assert 0.001 < row["error"] < 0.05
    assert row["checks"]["numerics"] == ("pass" if declared else "fail")
    assert regress(127.0).regressions == regress(1000.0).regressions == 0
    worse = regress(20.0)
    assert worse.regressions == 1 and f"error: {row['error']} -> " in str(worse)


@pytest.mark.skipif(not corpus.SHARED.exists(), reason=corpus.ABSENT)
@pytest.mark.parametrize(
    "pipeline", ["to-half{dtype=f16;max-error=0.03}", "quantize{max-error=0.03}"]
)
@pytest.mark.parametrize("name", ["bert-tiny", "gpt-greedy-decode", "mobilenet-v3-tiny", "pir-if"])
def test_real_programs(name, pipeline):
    case = corpus.Case(corpus.SHARED / "corpus" / "made" / name)
    model, batch = oarlock.load(case.program), dict(np.load(case.inputs))
    small, _ = converted(model, pipeline, batch)
    got = small.run(batch)
    assert all(relative_error(got[k], v) <= 0.03 for k, v in case.expected().items())
    assert sum(w.nbytes for w in small.weights.values()) < 0.75 * sum(
        w.nbytes for w in model.weights.values()
    )


def test_a_table_that_is_looked_up_and_multiplied_is_stored_in_half():
    model = oarlock.Model()
    with model.edit() as edit:
        table = edit.weight("table", np.random.default_rng(0).normal(size=(50, 16)).astype("f4"))
        rows = op.lookup_table_v2(edit.input("ids", [6], "int64"), table)
        edit.output(op.matmul_v2(rows, table, trans_y=True), "y")
    small, _ = converted(model, "to-half{dtype=f16;max-error=0.02}", [{"ids": np.arange(6)}])
    assert [weight.dtype for weight in small.weights.values()] == [np.float16]
