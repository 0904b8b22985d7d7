"""What Oarlock writes runs where users take it: in Paddle 2.6.2, Paddle 3.3.1, OpenVINO, and by
way of Paddle2ONNX."""

import numpy as np
import pytest

from support import consumers, corpus, descs, run_paddle
from support.cli import oarlock, refusal, report
from support.run_paddle import CPU, core, paddle

# As Paddle 2.4, 2.6.2 and 3.3.1 stamp a program, and as text need not.
STAMPS = {
    "2.4": "version 2004002\nop_versions {set_value = 3}",
    "2.6": "version 2006002\nop_versions {set_value = 4}",
    "3.3": "version 3003001\nop_versions {assign_value = 1, set_value = 4}",
    "text": "",
}
FILL = "fill_constant() {{shape = [1], dtype = {}, value = {}}}"


def constants(stamp, seed):
    """Constants that folding turns into fill_constant and assign_value ops."""
    random = np.random.default_rng(seed)
    lines, want = [stamp, "%x = feed : f32[3]"], {}
    for name, dtype in ("f", np.float32), ("i", np.int32), ("l", np.int64):
        number = descs.ELEMENTS[np.dtype(dtype)]
        parts = random.choice(4000, 3, replace=False) + 4097
        for index, part in enumerate(parts):
            lines.append(f"%{name}{index} = {FILL.format(number, part | 1)}")
        odd = (parts | 1).astype(dtype)
        lines += [
            f"%{name}x = cast(%x) {{out_dtype = {number}}}",
            f"%{name}v = concat([%{name}0, %{name}1, %{name}2])",
            f"%{name}sum = elementwise_add(%{name}x, %{name}v) {{axis = -1}}",
            # No f32 holds this square.
            f"%{name}square = elementwise_mul(%{name}0, %{name}0) {{axis = -1}}",
            f"%{name}large = elementwise_add(%{name}x, %{name}square) {{axis = -1}}",
        ]
        x = np.arange(3, dtype=dtype)
        want |= {f"{name}sum": x + odd, f"{name}large": x + odd[0] * odd[0]}
    fetch = "fetch " + ", ".join(f"%{name}" for name in want)
    return "\n".join([*lines, fetch]), {"x": np.arange(3, dtype=np.float32)}, want


def network():
    """A site for each fusion of `inference`."""
    text = """
        var %w : f32[2,2] persistable = [1, -2, 3, 0.5]
        var %b : f32[2] persistable = [0.25, -1]
        %x = feed : f32[3,2]
        %p = matmul_v2(%x, %w) {trans_x = false, trans_y = false}
        %q = elementwise_add(%p, %b) {axis = -1}
        %dense = relu(%q)
        %gate = sigmoid(%x)
        %swish = elementwise_mul(%x, %gate)
        %product = matmul_v2(%x, %x) {trans_y = true}
        %scores = scale(%product) {scale = 0.5}
        %mean = reduce_mean(%x) {dim = [1], keep_dim = true}
        %centred = elementwise_sub(%x, %mean)
        %square = elementwise_mul(%centred, %centred)
        %variance = reduce_mean(%square) {dim = [1], keep_dim = true}
        %padded = scale(%variance) {bias = 0.0001}
        %deviation = sqrt(%padded)
        %normal = elementwise_div(%centred, %deviation)
        %column, %s1 = unsqueeze2(%x) {axes = [0]}
        %flat, %s2 = reshape2(%column) {shape = [-1]}
        fetch %dense, %swish, %scores, %normal, %flat
    """
    x = np.float32([[1, 2], [-1, 0.5], [3, -2]])
    centred = x - x.mean(1, keepdims=True)
    want = {
        "dense": (x @ np.float32([[1, -2], [3, 0.5]]) + np.float32([0.25, -1])).clip(0),
        "swish": x / (1 + np.exp(-x)),
        "scores": x @ x.T / 2,
        "normal": centred / np.sqrt(x.var(1, keepdims=True) + np.float32(1e-4)),
        "flat": x.ravel(),
    }
    return text, {"x": x}, want


PROGRAMS = {name: constants(stamp, seed) for seed, (name, stamp) in enumerate(STAMPS.items())}
PROGRAMS["network"] = network()


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp("export") for name in PROGRAMS}
    for name, (text, inputs, _) in PROGRAMS.items():
        oarlock("opt", "-", "-p", "inference", "-o", folders[name] / "model.pdmodel", input=text)
        np.savez(folders[name] / "inputs.npz", **inputs)
    return folders


@pytest.mark.parametrize("name", PROGRAMS)
def test_paddle_2_runs_an_export(name, exported):
    _, inputs, want = PROGRAMS[name]
    program, scope = run_paddle.DescProgram(exported[name] / "model.pdmodel"), core.Scope()
    run_paddle.load_weights(scope, program.state, exported[name] / "model.pdiparams")
    corpus.assert_close(program.step(scope, inputs, [*want]), want, 1e-5, 1e-6)
    made = {"swish", "matmul", "layer_norm"} if name == "network" else {"assign_value"}
    assert made <= set(descs.op_types(exported[name] / "model.pdmodel"))


@pytest.mark.parametrize(
    "consumer", ["paddle3", "openvino", pytest.param("onnxruntime", marks=pytest.mark.slow)]
)
def test_others_run_the_exports(consumer, exported):
    consumers.run(consumer, [*exported.values()])
    for name, (_, _, want) in PROGRAMS.items():
        corpus.assert_close(consumers.results(consumer, exported[name], [*want]), want, 1e-5, 1e-6)


def test_a_program_of_an_old_release_gets_no_attribute_that_it_cannot_parse(exported):
    (block,) = descs.read_program(exported["2.4"] / "model.pdmodel").blocks
    assert descs.pb.SCALARS not in {attr.type for op in block.ops for attr in op.attrs}


@pytest.mark.parametrize("pipeline, fused", [("inference", 0), ("run", 1), ("run-cuda", 1)])
def test_fc_is_only_for_running(pipeline, fused):
    assert oarlock("opt", "-", "-p", pipeline, input=network()[0]).stdout.count("fc(") == fused


def test_a_pipeline_leaves_a_pass_out():
    def passes(pipeline):
        ran = report("opt", "-", "-p", pipeline, input=network()[0])["passes"]
        return [each["pass"] for each in ran]

    whole = passes("run")
    assert whole.count("dce") > 1
    assert passes("run,-dce, -cse") == [name for name in whole if name not in ("dce", "cse")]
    assert passes("run,-dce,dce") == [*(name for name in whole if name != "dce"), "dce"]
    for pipeline, message in {
        "inference,-csee": "did you mean cse",
        "dce,-cse,inference": "no step before it is cse",
        "run,-inference": "only a pass can be left out",
        "inference,-cse{for=run}": "by its name alone",
    }.items():
        assert message in refusal("opt", "-", "-p", pipeline, input=network()[0])


class Varied(paddle.nn.Layer):
    """With the ops whose by-products jit.save drops."""

    def __init__(self):
        super().__init__()
        self.linear, self.norm = paddle.nn.Linear(4, 4), paddle.nn.InstanceNorm1D(4)
        self.batch_norm, self.gru = paddle.nn.BatchNorm1D(4), paddle.nn.GRU(4, 4)

    def forward(self, x):
        y = self.linear(x).transpose([0, 2, 1])
        y = self.norm(y) + self.batch_norm(y)
        y = paddle.einsum("bij,bjk->bik", y, x)
        y = paddle.nn.functional.dropout(y, 0.5, training=False) * y.unsqueeze(1).exp().squeeze(1)
        return self.gru(y.tanh())[0].flatten(1)


def test_an_exported_model_trains_as_its_layer_does(tmp_path):
    x = np.random.default_rng(0).standard_normal((2, 3, 4), np.float32)
    with paddle.base.dygraph.guard(), paddle.utils.unique_name.guard():
        paddle.seed(0)
        layer = Varied()
        paddle.jit.save(
            layer, str(tmp_path / "saved"), [paddle.static.InputSpec([2, 3, 4], name="x")]
        )
        layer.eval()
        layer.gru.train()  # Only so does it keep what its gradient needs.
        layer(paddle.to_tensor(x)).mean().backward()
        want = layer.linear.weight.numpy() - layer.linear.weight.grad.numpy()
    result = tmp_path / "trainable" / "model.pdmodel"
    oarlock("opt", tmp_path / "saved.pdmodel", "-p", "restore-flags,training", "-o", result)

    paddle.enable_static()
    executor = paddle.static.Executor(CPU)
    with paddle.static.scope_guard(paddle.static.Scope()):
        main, _, (y,) = paddle.static.load_inference_model(str(result.with_suffix("")), executor)
        startup = paddle.static.Program()
        with paddle.static.program_guard(main, startup):
            paddle.optimizer.SGD(1.0).minimize(y.mean())
        executor.run(startup)
        executor.run(main, {"x": x}, [y])
        got = np.array(paddle.static.global_scope().find_var(layer.linear.weight.name).get_tensor())
    assert abs(want - layer.linear.weight.numpy()).max() > 1e-3
    np.testing.assert_allclose(got, want, atol=1e-5)
