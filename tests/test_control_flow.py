"""Loops, branches and their gradients as Paddle's own Python builds them.

Gradients are checked against finite differences, since some of Paddle's are wrong.
"""

import random
import resource
import subprocess
from functools import partial

import numpy as np
import paddle
import pytest
from paddle.static import nn

from support import corpus, run_paddle
from support.cli import BINARY, oarlock, refusal
from support.descs import pb, write_weights
from support.finite_differences import central_differences
from support.sanitizers import needs_memory_cap

WIDTH = 3


def parameter(name):
    return paddle.static.create_parameter([WIDTH, WIDTH], "float64", name=name)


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


def joined_states(x, n):
    w, states = parameter("w"), paddle.tensor.create_array("float64")
    for h in x * 2, paddle.tanh(x @ w):
        paddle.tensor.array_write(h, paddle.tensor.array_length(states), states)
    states.stop_gradient = False
    return paddle.tensor.manipulation.tensor_array_to_tensor(states, axis=0)[0]


def unread_state(x, n):
    w = parameter("w")
    body = lambda i, h, last: [i + 1, paddle.tanh(h @ w), paddle.sin(h)]  # noqa: E731
    return nn.while_loop(lambda i, *_: i < n, body, [counter(), x * 2, x * 3])[2]


def inner_loop_reads_the_outer_state(x, n):
    w = parameter("w")

    def outer(i, h):
        inner = lambda j, g: [j + 1, paddle.tanh(g @ w) * h]  # noqa: E731
        return [i + 1, nn.while_loop(lambda j, g: j < n, inner, [counter(), x * 0.5])[1]]

    return nn.while_loop(lambda i, h: i < n, outer, [counter(), x * 2])[1]


def switch_in_loop(x, n):
    w = parameter("w")

    def body(i, h):
        choices = [lambda: h @ w, lambda: h, lambda: paddle.sin(h) * x]
        return [i + 1, nn.switch_case(i % 3, choices)]

    return nn.while_loop(lambda i, h: i < n, body, [counter(), x * 2])[1]


def branch_appends(x, n):
    w, states = parameter("w"), paddle.tensor.create_array("float64")
    paddle.tensor.array_write(x * 2, counter(), states)
    states.stop_gradient = False

    def body(i, h):
        def append():
            g = paddle.tanh(h @ w)
            paddle.tensor.array_write(g, paddle.tensor.array_length(states), states)
            return g

        return [i + 1, nn.cond(i % 2 == 0, append, lambda: paddle.sin(h))]

    h = nn.while_loop(lambda i, h: i < n, body, [counter(), x * 3])[1]
    return paddle.tensor.manipulation.tensor_array_to_tensor(states, axis=0)[0] + h


def overwritten_start(x, n):
    w = parameter("w")
    return nn.while_loop(
        lambda i, h: i < n, lambda i, h: [i + 1, h @ w], [counter(), paddle.tanh(x)]
    )[1]


def state_from_state(x, n):
    w = parameter("w")
    body = lambda i, a, b: [i + 1, a @ w, a]  # noqa: E731
    _, a, b = nn.while_loop(lambda i, *_: i < n, body, [counter(), x * 2, x * 3])
    return a * b


def hidden_state(x, n, nest, shown=False):
    w = parameter("w")

    def body(i, a, b):
        if nest == "branch":
            return [i + 1, a * b, nn.cond(i > 0, lambda: b @ w, lambda: paddle.sin(b))]
        inner = nn.while_loop(lambda j, g: j < n, lambda j, g: [j + 1, g @ w], [counter(), b * 0.5])
        return [i + 1, a * b, inner[1]]

    _, a, b = nn.while_loop(lambda i, *_: i < n, body, [counter(), x @ w, x * 0.5])
    return a + 0 * b if shown else a


def overwriting_branch(x, n):
    w, h = parameter("w"), x * 2

    def change():
        paddle.assign(h + x @ w, h)

    nn.cond(n > 1, change)
    return h


def seeded_network(seed, careless):
    """Nested loops and branches. If `careless`, the loops overwrite values that others need."""
    draw = random.Random(seed)

    def pick(values):
        return values[-1] if draw.random() < 0.4 else draw.choice(values)

    def network(x, n):
        weights = parameter("w"), parameter("v")

        def combine(values):
            a, b, w = pick(values), pick(values), draw.choice(weights)
            return draw.choice([lambda: paddle.tanh(a @ w), lambda: paddle.sin(a) * b])()

        def loop(values, depth):
            def body(i, *states):
                return [i + 1, *block([*values, *states], depth - 1, i, len(states))]

            starts = [
                combine(values) if careless else pick(values) * 0.5
                for _ in range(draw.randint(1, 2))
            ]
            return nn.while_loop(lambda i, *_: i < n, body, [counter(), *starts])[1:]

        def block(values, depth, i, count):
            for _ in range(draw.randint(1, 2)):
                kind = draw.choice(["op", "branch", "loop"]) if depth else "op"
                if kind == "branch":
                    side = lambda seen=values: block(seen, depth - 1, i, 1)[0]  # noqa: E731
                    values = [*values, nn.cond(i % 2 == draw.randint(0, 1), side, side)]
                else:
                    values = [
                        *values,
                        *(loop(values, depth) if kind == "loop" else [combine(values)]),
                    ]
            if careless:
                return [pick(values) for _ in range(count)]
            return [paddle.sin(values[-1]), *(combine(values) for _ in range(count - 1))]

        return paddle.sin(block([x * 1.5], 2, n, 1)[0]) + x @ weights[0] @ weights[1]

    return network


def own_gradient(x, n):
    w = parameter("w")
    return nn.static_pylayer(lambda h: h * 3, [x @ w], lambda dy: dy * 3) @ w


class Training:
    """A network with its backward part, and its true gradients."""

    def __init__(self, network, iterations, folder):
        program = paddle.static.Program()
        self.model, forward = folder / "model.pdmodel", folder / "forward.pdmodel"
        with paddle.static.program_guard(program), paddle.utils.unique_name.guard():
            x = paddle.static.data("x", [-1 if network is growing else 1, WIDTH], "float64")
            x.stop_gradient = False
            loss = paddle.sum(paddle.sin(network(x, paddle.static.data("n", [1], "int64"))))
            forward.write_bytes(program.desc.serialize_to_string())
            paddle.static.append_backward(loss)
        self.model.write_bytes(program.desc.serialize_to_string())

        rng, oracle = np.random.default_rng(iterations), run_paddle.DescProgram(forward)
        weights = {name: rng.normal(size=(WIDTH, WIDTH)) * 0.6 for name in oracle.state}
        write_weights(folder / "model.pdiparams", weights)
        self.inputs = {"x": rng.normal(size=(1, WIDTH)), "n": np.array([iterations])}
        np.savez(folder / "in.npz", **self.inputs)

        def value():
            return oracle.step(run_paddle.core.Scope(), self.inputs | weights, [loss.name])[
                loss.name
            ]

        self.loss = loss.name
        self.truth = {loss.name: value()}
        for name, array in {"x": self.inputs["x"], **weights}.items():
            self.truth[f"{name}@GRAD"] = central_differences(value, array)
        self.fetch = ["--fetch", ",".join(self.truth)]
        self.output = folder / "out.npz"
        self.files = ["--input", folder / "in.npz", "-o", self.output]

    def check(self, got):
        corpus.assert_close(got, self.truth, 1e-6, 1e-7)

    def run(self, *flags, model=None):
        oarlock("run", model or self.model, *self.files, *self.fetch, *flags)
        return dict(np.load(self.output))


NETWORKS = [cell, two_carried, nested, branch_in_loop, nested_branches, array_of_states, growing]
NETWORKS += [joined_states, unread_state, inner_loop_reads_the_outer_state, switch_in_loop]
NETWORKS += [branch_appends, own_gradient] + [
    partial(hidden_state, nest=nest, shown=True) for nest in ("branch", "loop")
]


@pytest.mark.parametrize("iterations", [0, 1, 3])
@pytest.mark.parametrize("network", NETWORKS)
def test_gradients_are_true(network, iterations, tmp_path):
    training = Training(network, iterations, tmp_path)
    planned = training.run("-p", "none", "--sanitize")
    training.check(planned)
    corpus.assert_same_bits(planned, training.run("-p", "none", "--memory", "fresh"))
    training.check(training.run("--sanitize"))
    export = tmp_path / "export.pdmodel"
    oarlock("opt", training.model, "-p", "training", *training.fetch, "-o", export)
    training.check(training.run(model=export))
    if iterations > 0:  # Otherwise Paddle leaves the gradients of the weights uninitialised.
        program, scope = run_paddle.DescProgram(export), run_paddle.core.Scope()
        run_paddle.load_weights(scope, program.state, export.with_suffix(".pdiparams"))
        training.check(program.step(scope, training.inputs, list(training.truth)))


def test_pylayer_keeps_both_its_blocks(tmp_path):
    training = Training(own_gradient, 1, tmp_path)
    for model in training.model, tmp_path / "forward.pdmodel":
        text, copy = tmp_path / f"{model.stem}-text.oir", tmp_path / f"{model.stem}-copy.pdmodel"
        oarlock("opt", model, "-p", "none", "-o", text)
        oarlock("opt", text, "-p", "none", "-o", copy)
        programs = [pb.ProgramDesc.FromString(path.read_bytes()) for path in (model, copy)]
        ours, theirs = (
            [attr.blocks_idx for op in each.blocks[0].ops for attr in op.attrs if attr.blocks_idx]
            for each in programs
        )
        assert ours == theirs == [[1, 2]]
    weights = ["--weights", tmp_path / "model.pdiparams"]
    oarlock("run", model, *weights, *training.files, "--fetch", training.loss)
    np.testing.assert_allclose(
        np.load(training.output)[training.loss], training.truth[training.loss]
    )


@pytest.mark.parametrize(
    ("network", "culprit"),
    [
        (overwritten_start, "tanh_grad at op"),
        (state_from_state, "while_grad at op"),
        (partial(hidden_state, nest="branch"), "the gradient of conditional_block at op"),
        (partial(hidden_state, nest="loop"), "the gradient of while at op"),
        (overwriting_branch, "conditional_block_grad at op"),
    ],
)
def test_a_backward_part_that_is_no_gradient_is_refused(network, culprit, tmp_path):
    training = Training(network, 2, tmp_path)
    message = refusal("run", training.model, *training.files, *training.fetch)
    assert culprit in message and "would not give the true gradient" in message
    oarlock("run", training.model, *training.files, "--fetch", training.loss, "-p", "to-inference")


@pytest.mark.parametrize(
    "seeds", [range(8), pytest.param(range(8, 150), marks=pytest.mark.slow)], ids=["few", "many"]
)
@pytest.mark.parametrize("careless", [False, True])
def test_seeded_networks(careless, seeds, tmp_path):
    right = 0
    for seed in seeds:
        print("seed", seed)
        training = Training(seeded_network(seed, careless), 2 + seed % 2, tmp_path)
        done = oarlock("run", training.model, *training.files, *training.fetch, status=None)
        if done.returncode == 0:
            training.check(dict(np.load(training.output)))
            right += 1
        else:  # For some networks Paddle writes a file that it cannot read itself.
            assert "would not give the true gradient" in done.stderr or "damaged" in done.stderr
    assert right >= len(seeds) * (0.5 if careless else 0.75)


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
