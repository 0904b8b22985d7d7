"""from_paddle and to_paddle, and one process with both."""

import numpy as np
import paddle
import pytest

import oarlock
from support import corpus, descs, venvs
from support.package import GPT, script

INPUTS = dict(np.load(GPT / "inputs.npz"))


def gpt():
    """A forward program with the sizes of examples/gpt-tiny-train, its scope and its loss."""
    main, startup, scope = paddle.static.Program(), paddle.static.Program(), paddle.static.Scope()
    startup.random_seed = 1
    nn = paddle.nn
    with paddle.utils.unique_name.guard(), paddle.static.program_guard(main, startup):
        ids, labels = (paddle.static.data(name, [-1, 12], "int64") for name in ("ids", "labels"))
        mask = paddle.static.data("loss_mask", [-1, 12])
        words = nn.Embedding(67, 32)
        places = nn.Embedding(12, 32, weight_attr=paddle.ParamAttr(trainable=False))
        slow = paddle.ParamAttr(learning_rate=0.5, regularizer=paddle.regularizer.L2Decay(0.1))
        layers = [
            nn.TransformerEncoderLayer(
                32, 4, 64, 0.0, "gelu", normalize_before=True, bias_attr=attr
            )
            for attr in (None, slow)
        ]
        hidden = words(ids) + places(paddle.arange(12))
        for layer in layers:
            hidden = layer(hidden, paddle.triu(paddle.full([12, 12], -1e4), 1))
        logits = paddle.matmul(nn.LayerNorm(32)(hidden), words.weight, transpose_y=True)
        losses = nn.functional.cross_entropy(logits, labels.unsqueeze(2), reduction="none")
        loss = (losses.squeeze(2) * mask).sum() / mask.sum()
    # Each of the two alone freezes a parameter too.
    layers[0].linear1.weight.stop_gradient = True
    layers[0].linear2.weight.trainable = False
    paddle.static.Executor().run(startup, scope=scope)
    frozen = [places.weight, layers[0].linear1.weight, layers[0].linear2.weight]
    return main, scope, loss.name, {parameter.name for parameter in frozen}


def flags(program):
    return [(p.name, p.trainable, p.stop_gradient) for p in program.all_parameters()]


def parameters(program, scope):
    return {p.name: np.array(scope.find_var(p.name).get_tensor()) for p in program.all_parameters()}


def train(program, scope, loss):
    """The names of the parameters that two steps change, and their values then."""
    before, startup = parameters(program, scope), paddle.static.Program()
    with paddle.static.program_guard(program, startup):
        paddle.optimizer.Momentum(0.1).minimize(program.global_block().var(loss))
    executor = paddle.static.Executor()
    executor.run(startup, scope=scope)
    for _ in range(2):
        executor.run(program, INPUTS, [loss], scope=scope)
    after = parameters(program, scope)
    return {name for name in before if (before[name] != after[name]).any()}, after


@pytest.mark.parametrize("pipeline", ["none", "training"])
def test_frozen_parameters_stay_frozen(pipeline):
    program, scope, loss, frozen = gpt()
    model = oarlock.from_paddle(program, scope, fetch=loss)
    assert (model.apply(pipeline, check=True).rewrites > 0) == (pipeline == "training")
    ours, our_scope = model.to_paddle()
    assert flags(ours) == flags(program)
    stops = {variable.name: variable.stop_gradient for variable in program.list_vars()}
    assert all(stops.get(v.name, v.stop_gradient) == v.stop_gradient for v in ours.list_vars())

    changed, got = train(ours, our_scope, loss)
    also_changed, want = train(program, scope, loss)
    assert not changed & frozen and "embedding_0.w_0" in changed & also_changed
    corpus.assert_close(got, want, 1e-5, 1e-6)


def test_paddles_own_loader_thaws_them_and_a_file_of_ours_does_not(tmp_path):
    program, scope, loss, frozen = gpt()
    oarlock.from_paddle(program, scope).save(tmp_path / "model.pdmodel")
    ours, our_scope = oarlock.load(tmp_path / "model.pdmodel").to_paddle()
    assert {p.name for p in ours.all_parameters() if not p.trainable} == frozen
    assert not train(ours, our_scope, loss)[0] & frozen
    theirs = paddle.static.Program.parse_from_string((tmp_path / "model.pdmodel").read_bytes())
    assert train(theirs, scope, loss)[0] & frozen


def test_the_example_program_trains_in_paddle_with_a_weight_frozen():
    model = oarlock.load(GPT)
    model.apply("freeze{names=embedding_1.w_0}")
    with paddle.base.dygraph.guard():  # As Paddle starts.
        program, scope = model.to_paddle()
    assert [name for name, trainable, _ in flags(program) if not trainable] == ["embedding_1.w_0"]
    assert flags(oarlock.from_paddle(program, scope).to_paddle()[0]) == flags(program)
    (loss,) = paddle.static.Executor().run(program, INPUTS, ["tmp_10"], scope=scope)
    np.testing.assert_allclose(loss, model.run(INPUTS, threads=1)["tmp_10"], rtol=1e-5)
    after = parameters(program, scope)
    assert (after["embedding_1.w_0"] == model.weights["embedding_1.w_0"]).all()
    assert (after["embedding_0.w_0"] != model.weights["embedding_0.w_0"]).any()


def test_an_edited_flag_wins_over_the_remembered_one(tmp_path):
    program, scope, _, frozen = gpt()
    model = oarlock.from_paddle(program, scope)
    model.apply("unfreeze")
    model.variables["embedding_0.w_0"].stop_gradient = True
    stopped = [each for each in flags(model.to_paddle()[0]) if each[1:] != (True, False)]
    assert stopped == [("embedding_0.w_0", False, True)]
    model.save(tmp_path / "model.pdmodel")
    assert descs.flags(tmp_path / "model.pdmodel")["embedding_0.w_0"]["stop_gradient"]
    with pytest.raises(TypeError, match="static Program"):
        oarlock.from_paddle(scope)


# Each side uses its oneDNN, its OpenMP, its protobuf and its C++ streams and exceptions, twice.
SIDES = {
    "oarlock": f"""
import numpy as np, oarlock
x = np.random.default_rng(0).normal(size=(2, 8, 32, 32)).astype("f4")
w = np.random.default_rng(1).normal(size=(8, 8, 3, 3)).astype("f4")
text = "%x = feed : f32[2,8,32,32]\\n%w = feed : f32[8,8,3,3]\\n%y = conv2d(%x, %w)\\nfetch %y"
ours = oarlock.parse(text).run(dict(x=x, w=w), threads=2)["y"]
oarlock.load({str(GPT)!r}).save("gpt.pbtxt")
try:
    oarlock.parse("no program")
except oarlock.Error:
    pass
""",
    "paddle": """
import numpy as np, paddle
x = np.random.default_rng(0).normal(size=(2, 8, 32, 32)).astype("f4")
w = np.random.default_rng(1).normal(size=(8, 8, 3, 3)).astype("f4")
layer = paddle.nn.Conv2D(8, 8, 3, bias_attr=False)
layer.weight.set_value(w)
paddle.jit.save(layer, "conv", [paddle.static.InputSpec(x.shape, name="x")])
program = "conv.pdmodel" if paddle.__version__ < "3" else "conv.json"
config = paddle.inference.Config(program, "conv.pdiparams")
config.enable_mkldnn()
config.set_cpu_math_library_num_threads(2)
predictor = paddle.inference.create_predictor(config)
predictor.get_input_handle("x").copy_from_cpu(x)
predictor.run()
theirs = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
try:
    paddle.matmul(paddle.ones([2, 3]), paddle.ones([2, 3]))
except ValueError:
    pass
""",
}


@pytest.mark.parametrize("first, second", [("oarlock", "paddle"), ("paddle", "oarlock")])
@pytest.mark.parametrize("venv", ["paddle2", "paddle3"])
def test_one_process_in_either_order(venv, first, second, tmp_path):
    check = """
np.testing.assert_allclose(ours, theirs, atol=1e-4)
np.testing.assert_allclose(*oarlock.load(program).run(dict(x=x)).values(), theirs, atol=1e-4)
print(*{line.split("/")[-1].strip() for line in open("/proc/self/maps")})
"""
    source = (SIDES[first] + SIDES[second]) * 2 + check
    loaded = script(source, venvs.python_with(venv), cwd=tmp_path).split()
    assert {"libdnnl.so.3", "liboarlock_dnnl.so.3", "liboarlock_gomp.so.1"} <= set(loaded)
