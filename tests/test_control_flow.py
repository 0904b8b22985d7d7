"""Loops, branches and their gradients as Paddle's own Python builds them, against stock Paddle."""

import resource
import subprocess

import numpy as np
import paddle
import pytest
from paddle.static import nn

from support import corpus, run_paddle
from support.cli import BINARY, oarlock
from support.descs import write_weights
from support.sanitizers import needs_memory_cap

WIDTH = 3


def parameter(name):
    return paddle.static.create_parameter([WIDTH, WIDTH], "float32", name=name)


def counter():
    return paddle.full([1], 0, "int64")


def cell(x, n):
    w = parameter("w")
    body = lambda i, h: [i + 1, paddle.tanh(paddle.matmul(h, w) + x)]  # noqa: E731
    return nn.while_loop(lambda i, h: i < n, body, [counter(), x * 2])[1]


def two_carried(x, n):
    w = parameter("w")

    def body(i, a, b):
        return [i + 1, paddle.tanh(paddle.matmul(b, w)), a * b]

    _, a, b = nn.while_loop(lambda i, a, b: i < n, body, [counter(), x * 2, x + 1])
    return a + b


def nested(x, n):
    w = parameter("w")

    def outer(i, h):
        inner = lambda j, g: [j + 1, paddle.tanh(paddle.matmul(g, w))]  # noqa: E731
        return [i + 1, nn.while_loop(lambda j, g: j < n, inner, [counter(), h * 0.5])[1] + h]

    return nn.while_loop(lambda i, h: i < n, outer, [counter(), x * 2])[1]


def branch_in_loop(x, n):
    w, v = parameter("w"), parameter("v")

    def body(i, h):
        even = i % 2 == 0
        return [i + 1, nn.cond(even, lambda: paddle.matmul(h, w), lambda: paddle.tanh(h @ v))]

    return nn.while_loop(lambda i, h: i < n, body, [counter(), x * 2])[1]


def nested_branches(x, n):
    w, v = parameter("w"), parameter("v")
    h = x * 2
    inner = lambda: nn.cond(n > 2, lambda: h @ w, lambda: paddle.tanh(h @ v))  # noqa: E731
    return nn.cond(n > 1, inner, lambda: h @ w @ v)


def array_of_states(x, n):
    w = parameter("w")
    states = paddle.tensor.array_write(x * 2, counter())
    states.stop_gradient = False

    def body(i, states):
        h = paddle.tanh(paddle.matmul(paddle.tensor.array_read(states, i), w))
        paddle.tensor.array_write(h, i + 1, states)
        return [i + 1, states]

    nn.while_loop(lambda i, states: i < n, body, [counter(), states])
    return paddle.tensor.array_read(states, n)


def growing(x, n):
    w = parameter("w")
    body = lambda i, h: [i + 1, paddle.concat([h, paddle.tanh(h @ w)])]  # noqa: E731
    return nn.while_loop(lambda i, h: i < n, body, [counter(), x * 2])[1]


def build(network, folder):
    """Saves the network with its backward part, and returns the names to compare."""
    program = paddle.static.Program()
    with paddle.static.program_guard(program), paddle.utils.unique_name.guard():
        x = paddle.static.data("x", [-1, WIDTH])
        x.stop_gradient = False
        loss = paddle.sum(paddle.sin(network(x, paddle.static.data("n", [1], "int64"))))
        gradients = [gradient.name for _, gradient in paddle.static.append_backward(loss)]
    (folder / "model.pdmodel").write_bytes(program.desc.serialize_to_string())
    return [loss.name, "x@GRAD", *gradients]


NETWORKS = [cell, two_carried, nested, branch_in_loop, nested_branches, array_of_states, growing]


@pytest.mark.parametrize("iterations", [1, 2, 3])
@pytest.mark.parametrize("network", NETWORKS)
def test_gradients_match_paddle(network, iterations, tmp_path):
    fetch = build(network, tmp_path)
    model = tmp_path / "model.pdmodel"
    rng = np.random.default_rng(iterations)
    oracle = run_paddle.DescProgram(model)
    weights = {name: rng.normal(size=(WIDTH, WIDTH)).astype("f") for name in oracle.state}
    write_weights(tmp_path / "model.pdiparams", weights)
    inputs = {"x": rng.normal(size=(2, WIDTH)).astype("f"), "n": np.array([iterations])}
    np.savez(tmp_path / "in.npz", **inputs)

    def in_paddle(path):
        program, scope = run_paddle.DescProgram(path), run_paddle.core.Scope()
        run_paddle.load_weights(scope, program.state, path.with_suffix(".pdiparams"))
        return program.step(scope, inputs, fetch)

    def in_oarlock(*flags):
        arguments = ["--input", tmp_path / "in.npz", "--fetch", ",".join(fetch)]
        oarlock("run", model, *arguments, "-o", tmp_path / "out.npz", *flags)
        return dict(np.load(tmp_path / "out.npz"))

    want = in_paddle(model)
    planned = in_oarlock("-p", "none", "--sanitize")
    corpus.assert_close(planned, want, 1e-4, 1e-5)
    corpus.assert_same_bits(planned, in_oarlock("-p", "none", "--memory", "fresh"))
    corpus.assert_close(in_oarlock("--sanitize"), want, 1e-4, 1e-5)
    oarlock(
        "opt", model, "-p", "training", "--fetch", ",".join(fetch), "-o", tmp_path / "o.pdmodel"
    )
    corpus.assert_close(in_paddle(tmp_path / "o.pdmodel"), want, 1e-4, 1e-5)


def test_a_loop_that_never_runs_gives_its_weights_zero_gradients(tmp_path):
    """Paddle leaves them uninitialised, so the right values are worked out here."""
    fetch = build(cell, tmp_path)
    x = np.arange(6, dtype="f").reshape(2, WIDTH)
    np.savez(tmp_path / "in.npz", x=x, n=np.array([0]))
    arguments = ["--input", tmp_path / "in.npz", "--fetch", ",".join(fetch), "--random-weights"]
    oarlock("run", tmp_path / "model.pdmodel", *arguments, "--sanitize", "-o", tmp_path / "out.npz")
    got = np.load(tmp_path / "out.npz")
    np.testing.assert_array_equal(got["w@GRAD"], np.zeros((WIDTH, WIDTH), "f"))
    np.testing.assert_allclose(got["x@GRAD"], 2 * np.cos(2 * x), atol=1e-6)


SHIFTING = """
%x = feed : f32[262144]
%n = feed : i64[1]
%i = fill_constant() {shape = [1], dtype = 3}
%go = less_than(%i, %n)
%h = where_index(%x)
while(%go) carry(%h, %i, %go) capture(%n) {
  %flipped = flip(%h) {axis = [0]}
  %h#2 = elementwise_max(%h, %flipped)
  %i#2 = increment(%i)
  %go#2 = less_than(%i#2, %n)
}
%total = reduce_sum(%h#2) {reduce_all = true}
fetch %total
"""


@needs_memory_cap
def test_a_loop_on_pooled_values_reuses_them(tmp_path):
    """Each iteration makes two values of 2 MiB, so keeping them would need 4 GiB."""
    (tmp_path / "loop.oir").write_text(SHIFTING)
    np.savez(tmp_path / "in.npz", x=np.ones(262144, "f"), n=np.array([1000]))
    limit = lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 29, 1 << 29))  # noqa: E731
    command = [BINARY, "run", "loop.oir", "--input", "in.npz", "--threads", "1", "-o", "out.npz"]
    subprocess.run(command, cwd=tmp_path, preexec_fn=limit, check=True)
    positions = np.arange(262144)
    assert np.load(tmp_path / "out.npz")["total"] == np.maximum(positions, positions[::-1]).sum()
