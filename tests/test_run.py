"""The options of `oarlock run`, and its inputs as people save them."""

import zipfile

import numpy as np
import pytest

from support import corpus, descs
from support.builder import Builder
from support.cli import EXAMPLES, oarlock, refusal, report
from support.descs import Lod

GPT = corpus.Case(EXAMPLES / "gpt-tiny-train")
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
IDS = np.int64([3, 1])


def echo(folder, **inputs):
    """A program whose outputs `NAME.out` are its inputs; the first axis of each is dynamic."""
    builder = Builder()
    for name, value in inputs.items():
        builder.input(name, value)
        builder.block.vars[-1].type.lod_tensor.tensor.dims[0] = -1
        builder.variable(f"{name}.out", value, dynamic=True)
        builder.op("assign", {"X": name}, {"Out": f"{name}.out"})
        builder.fetch(f"{name}.out")
    return builder.save(folder)


@pytest.fixture
def model(tmp_path):
    return echo(tmp_path / "echo", x=X, ids=IDS)


def run(model, tmp_path, *flags):
    notes = oarlock("run", model, *flags, "-o", tmp_path / "out.npz").stderr
    return dict(np.load(tmp_path / "out.npz")), notes


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "x, ids, note",
    [
        (np.asfortranarray(X), IDS, ""),
        (X.astype(">f4"), IDS.astype(">i8"), ""),
        (X.astype(np.float64), IDS, "converted input x from f64 to f32"),
        (X, IDS.astype(np.int32), "converted input ids from i32 to i64"),
        (X, IDS.astype(np.float64), "converted input ids from f64 to i64"),
    ],
)
def test_arrays_as_people_save_them(save, x, ids, note, model, tmp_path):
    save(tmp_path / "in.npz", x=x, ids=ids)
    got, notes = run(model, tmp_path, "--input", tmp_path / "in.npz")
    corpus.assert_same_bits(got, {"x.out": X, "ids.out": IDS})
    assert note in notes if note else not notes


def test_every_element_type_and_lod_come_back(tmp_path):
    inputs = {f"x_{dtype}": np.arange(3).astype(dtype) for dtype in descs.ELEMENTS}
    inputs |= {"词 s": Lod(X, [[0, 2], [0, 0, 2]]), "empty": np.zeros((0, 2), np.float32)}
    got, _ = run(echo(tmp_path, **inputs), tmp_path, "--input", tmp_path / "inputs.npz")
    corpus.assert_same_bits(got, descs.npz_arrays({f"{k}.out": v for k, v in inputs.items()}))
    assert zipfile.ZipFile(tmp_path / "out.npz").testzip() is None


def test_npy_files(model, tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "ids.npy", IDS)
    flags = ["--input", f"x={tmp_path}/x.npy", "--input", f"ids={tmp_path}/ids.npy"]
    corpus.assert_same_bits(run(model, tmp_path, *flags)[0], {"x.out": X, "ids.out": IDS})
    assert "NAME=" in refusal("run", model, "--input", tmp_path / "x.npy")
    single = echo(tmp_path / "single", x=X)
    oarlock("run", single, "--input", tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    assert (tmp_path / "y.npy").read_bytes() == (tmp_path / "x.npy").read_bytes()
    np.savez(tmp_path / "unnamed.npz", X)
    got, _ = run(single, tmp_path, "--input", tmp_path / "unnamed.npz")
    corpus.assert_same_bits(got, {"x.out": X})


@pytest.mark.parametrize("taken", [0, 1])
def test_a_fetch_of_what_was_never_written_is_refused(taken, tmp_path):
    text = f"""
        %x = feed : f32[2]
        %c = fill_constant() {{shape = [1], dtype = 0, value = {taken}}}
        %y = undef()
        conditional_block(%c) {{is_scalar_condition = true}} carry(%y) capture(%x) {{
          %y#2 = relu(%x)
        }}
        fetch %x"""
    command = ["run", "-", "--fetch", "y", "-o", tmp_path / "out.npz"]
    if taken:
        oarlock(*command, input=text)
        assert sorted(np.load(tmp_path / "out.npz")) == ["x", "y"]
    else:
        assert "y has no value after this run" in refusal(*command, input=text)
        assert not (tmp_path / "out.npz").exists()


@pytest.mark.parametrize(
    "arrays, cause",
    [
        ({}, "missing inputs x, ids"),
        ({"X": X, "ids": IDS}, "missing input x; given, but no input of the program: X"),
        ({"x": X[0], "ids": IDS}, "x has shape [3,4], but the program takes f32[?,3,4]"),
        ({"x": X, "ids": np.float32([0.5])}, "would change"),
        ({"x": X, "ids": np.uint64([2**63])}, "would change"),
        ({"x": np.full(X.shape, 2**24 + 1), "ids": IDS}, "would change"),
        ({"x": X, "ids": np.array([None])}, "not numbers"),
        ({"x": X, "ids": IDS, "x.lod0": [1, 1]}, "offsets (not lengths)"),
    ],
)
def test_bad_inputs_leave_the_output_alone(arrays, cause, model, tmp_path):
    np.savez(tmp_path / "in.npz", **arrays)
    (tmp_path / "out.npz").write_text("old")
    message = refusal("run", model, "--input", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert "in.npz" in message and cause in message
    assert (tmp_path / "out.npz").read_text() == "old"


def test_ops_without_a_kernel_are_listed_at_once(tmp_path):
    builder = Builder()
    builder.input("x", X)
    for op_type in "first_custom", "relu", "second_custom":
        builder.op(op_type, {"X": "x"}, {"Out": builder.variable(op_type, X)})
    assert "first_custom, second_custom" in refusal("run", builder.save(tmp_path))
    assert report("info", tmp_path)["missing_kernels"] == ["first_custom", "second_custom"]


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["-p", "dce,canonicalise"], "did you mean canonicalize?"),
        (["--step", "2"], "did you mean --steps?"),
        (["--steps", "0"], "from 1 up"),
        (["--memory", "all"], "plan or fresh"),
        (["--fetch", "x.ot"], "did you mean x.out?"),
        (["--shape", "id=2"], "did you mean ids?"),
        (["--shape", "x=1,2,3"], "the program takes f32[?,3,4]"),
        (["--shape", "x=-1,3,4"], "cannot read the shape"),
        (["-o", "model.pdmodel"], "name an .npz file"),
        (["extra"], 'unexpected argument "extra"'),
    ],
)
def test_usual_mistakes(flags, cause, model):
    assert cause in refusal("run", model, *flags)


def test_an_unknown_command_or_pass(model):
    assert "did you mean print?" in refusal("prnt", model)
    before = model.read_bytes()
    assert "did you mean dce?" in refusal("opt", model, "-p", "dcee", "-o", model)
    assert model.read_bytes() == before


def test_random_inputs_follow_the_seed_and_the_shape(model, tmp_path):
    first, notes = run(model, tmp_path, "--shape", "x = 5, 3, 4")
    assert first["x.out"].shape == (5, 3, 4) and first["x.out"].std() > 0.5
    assert "assuming the shapes ids=1" in notes
    corpus.assert_same_bits(run(model, tmp_path, "--shape", "x=5,3,4")[0], first)
    other, _ = run(model, tmp_path, "--shape", "x=5,3,4", "--seed", 1)
    assert (other["x.out"] != first["x.out"]).all()


@pytest.mark.parametrize(
    "ops, given, assumed",
    [
        ("%x = feed : f32[?,?]\n%w = feed : f32[700,2]\n%y = matmul_v2(%x, %w)", [], "x=1,700"),
        ("%x = feed : f32[?,3]\n%w = feed : f32[?,3]\n%y = stack([%x, %w])", ["w=5,3"], "x=5,3"),
        ("%x = feed : f32[?,?]\n[%y, %a, %b] = split(%x) {axis = 1, num = 3}", [], "x=1,9"),
        (
            "%x = feed : f32[1,2,?,?]\n%w = feed : f32[98,2]\n%y = mul(%x, %w)",
            [],
            "x=1,2,7,7",
        ),
    ],
)
def test_assumed_shapes_fit_the_ops(ops, given, assumed, tmp_path):
    (tmp_path / "m.oir").write_text(f"{ops}\nfetch %y")
    _, notes = run(tmp_path / "m.oir", tmp_path, *(f"--shape={shape}" for shape in given))
    assert f"assuming the shapes {assumed};" in notes


@pytest.mark.parametrize(
    "source", [["--startup", GPT.folder / "startup.pdmodel"], ["--random-weights"]]
)
def test_training_without_a_weights_file_lowers_the_loss(source, tmp_path):
    program = tmp_path / "model.pdmodel"
    program.write_bytes(GPT.program.read_bytes())
    assert "--random-weights" in refusal("run", program, "--input", GPT.inputs)
    first, last = (
        run(program, tmp_path, *source, "--input", GPT.inputs, "--steps", steps)[0][GPT.fetch[0]]
        for steps in (1, 20)
    )
    assert 0 < last < first < 50


def test_saved_state_resumes_training(tmp_path):
    state = tmp_path / "resumed.pdiparams"
    oarlock("run", GPT.folder, "--input", GPT.inputs, "--steps", 2, "--save-state", state)
    flags = ["--input", GPT.inputs, "--weights", state, "--save-state", state]
    got, _ = run(GPT.folder, tmp_path, *flags)
    GPT.check(got | GPT.read_state(state))


def test_timing_leaves_the_results_alone(tmp_path):
    GPT.check(GPT.run(tmp_path, "--repeat", 2, "--threads", 1))
    timed = report("run", GPT.folder, "--repeat", 3, "--profile")
    assert 0 < timed["min_ms"] <= timed["median_ms"]
    assert {op["calls"] for op in timed["profile"] if op["type"].startswith("matmul")} == {4}
