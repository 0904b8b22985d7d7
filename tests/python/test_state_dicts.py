"""Weights go to Paddle's dynamic mode and come back, and no pickle is executed."""

import json
import os
import pickle
import struct

import numpy as np
import paddle
import pytest

import oarlock
from support import cli
from support.package import CHAIN

X = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
W = np.float32([5, 6, 7, 8])


@pytest.fixture
def dynamic():
    paddle.disable_static()
    yield lambda: paddle.nn.Sequential(
        paddle.nn.Linear(4, 3), paddle.nn.BatchNorm1D(3), paddle.nn.Linear(3, 2)
    )
    paddle.enable_static()


@pytest.fixture
def program(tmp_path):
    oarlock.parse(CHAIN).save(tmp_path / "m.pdmodel")
    return tmp_path / "m.pdmodel"


def output(model):
    return next(iter(model.run({"x": X}).values()))


def test_an_export_is_trained_and_goes_back_to_its_layer(dynamic, tmp_path):
    layer = dynamic()
    layer.eval()
    paddle.jit.save(layer, str(tmp_path / "m"), [paddle.static.InputSpec([-1, 4], name="x")])
    train = ["-p", "to-training,add-loss,differentiate,add-optimizer{lr=0.1}"]
    cli.oarlock("opt", tmp_path / "m", *train, "-o", tmp_path / "train/m.pdmodel")
    np.savez(tmp_path / "in.npz", x=X, label=X[:, :2])
    run = ["run", tmp_path / "train", "--input", tmp_path / "in.npz", "--steps", 5]
    for name in "new.pdparams", "new.pdopt", "new.pdparams":
        cli.oarlock(*run, "--save-state", tmp_path / name)

    other, state = dynamic(), paddle.load(str(tmp_path / "new.pdparams"))
    assert sorted(state) == sorted(other.state_dict())
    other.set_state_dict(state)
    other.eval()
    with pytest.warns(UserWarning, match="has no use for"):
        tuned = oarlock.load(tmp_path / "m", weights=tmp_path / "new.pdparams")
    np.testing.assert_allclose(output(tuned), other(paddle.to_tensor(X)).numpy(), atol=1e-5)
    assert np.abs(output(tuned) - layer(paddle.to_tensor(X)).numpy()).max() > 0.1

    # With the optimizer's state, training goes on as if it had never stopped.
    resumed = oarlock.load(tmp_path / "train", weights=tmp_path / "new.pdparams")
    inputs = np.load(tmp_path / "in.npz")
    assert (
        resumed.run(inputs, steps=3)["loss"]
        == oarlock.load(tmp_path / "train").run(inputs, steps=8)["loss"]
    )


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_keys_count_and_not_the_names_of_variables(dynamic, protocol, tmp_path):
    first, second = dynamic(), dynamic()
    second.eval()
    paddle.jit.save(first, str(tmp_path / "m"), [paddle.static.InputSpec([-1, 4], name="x")])
    paddle.save(second.state_dict(), str(tmp_path / "second.pdparams"), protocol=protocol)
    paddle.save(
        {"model": second.state_dict(), "epoch": 3},
        str(tmp_path / "nested.pdparams"),
        protocol=protocol,
    )
    for name in "second.pdparams", "nested.pdparams":
        model = oarlock.load(tmp_path / "m", weights=tmp_path / name)
        np.testing.assert_allclose(output(model), second(paddle.to_tensor(X)).numpy(), atol=1e-5)


def safetensors(arrays, dtype="F32"):
    header, offset = {"__metadata__": {"format": "np"}}, 0
    for name, array in arrays.items():
        header[name] = {
            "dtype": dtype,
            "shape": array.shape,
            "data_offsets": [offset, offset := offset + array.nbytes],
        }
    text = json.dumps(header).encode().ljust(640)  # Whose length starts as a pickle does.
    return (
        struct.pack("<Q", len(text)) + text + b"".join(array.tobytes() for array in arrays.values())
    )


@pytest.mark.parametrize(
    "data", [safetensors({"w": W}), *(pickle.dumps({"w": W}, protocol) for protocol in (2, 4, 5))]
)
def test_each_form_is_read_whole_or_refused(data, program):
    path = program.with_name("weights")
    path.write_bytes(data)
    assert (oarlock.load(program, weights=path).weights["w"] == W).all()
    for length in range(0, len(data), 3):
        path.write_bytes(data[:length])
        with pytest.raises(oarlock.Error):
            oarlock.load(program, weights=path)


def test_a_transposed_array_and_the_file_beside_a_program(tmp_path):
    matrix = np.arange(6, dtype=np.float32).reshape(3, 2).T
    (tmp_path / "m.oir").write_text("var %w : f32[2,3] persistable\n%y = exp(%w)\nfetch %y")
    (tmp_path / "m.pdparams").write_bytes(pickle.dumps({"w": matrix}, 4))
    with pytest.warns(UserWarning, match="read the weights in"):
        assert (oarlock.load(tmp_path / "m.oir").weights["w"] == matrix).all()


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("protocol", [2, 4])
def test_code_is_refused_by_name(program, protocol, tmp_path):
    path = program.with_name("bad.pdparams")
    path.write_bytes(pickle.dumps({"w": W, "x": MakesFolder(tmp_path / "made")}, protocol))
    assert "it names posix.mkdir" in cli.refusal("run", program, "--weights", path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "data, message",
    [
        (pickle.dumps({"v": W}), "has no weight of the program; its keys are v"),
        (pickle.dumps({"w": W[:3]}), r"f32\[3\]"),
        (pickle.dumps({"w": np.array(["a"], object)}), "w: its elements are of the type O8"),
        (pickle.dumps([W]), "no dictionary of arrays"),
        (safetensors({"w": W}, "F64"), r"w: it has 16 bytes for f64\[4\]"),
    ],
)
def test_what_does_not_fit_is_named(data, message, program):
    program.with_name("bad.pdparams").write_bytes(data)
    with pytest.raises(oarlock.Error, match=message):
        oarlock.load(program, weights=program.with_name("bad.pdparams"))
