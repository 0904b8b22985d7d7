"""The tuning passes and their kernels against stock Paddle, on each instruction set."""

import os

import numpy as np
import pytest

from support import corpus, run_paddle
from support.builder import Builder
from support.cli import oarlock

ACTIVATIONS = [None, "relu", "relu6", "hard_swish", "hard_sigmoid"]
MACHINES = [("ALL", 1), ("ALL", 3), ("AVX2", 2), ("SSE41", 1)]


class Network(Builder):
    """Each method returns the name of a new value."""

    def __init__(self, seed):
        super().__init__()
        self.random = np.random.default_rng(seed)

    def name(self):
        return f"v{len(self.block.vars)}"

    def normal(self, shape, scale=1.0):
        return (self.random.standard_normal(shape) * scale).astype(np.float32)

    def data(self, *shape):
        return self.input(self.name(), self.normal(shape))

    def constant(self, *shape, scale=1.0):
        return self.weight(self.name(), self.normal(shape, scale))

    def result(self):
        return self.variable(self.name(), np.zeros([0] * 4, np.float32), dynamic=True)

    def apply(self, op_type, inputs, slot="Out", **attrs):
        result = self.result()
        self.op(
            op_type, inputs if isinstance(inputs, dict) else {"X": inputs}, {slot: result}, **attrs
        )
        return result

    def conv(self, x, *shape, op_type="conv2d", **attrs):
        weights = self.constant(*shape, scale=np.prod(shape[1:]) ** -0.5)
        return self.apply(op_type, {"Input": x, "Filter": weights}, "Output", **attrs)

    def add(self, x, y, **attrs):
        return self.apply("elementwise_add", {"X": x, "Y": y}, **attrs)

    def finish(self, x, channels, twin=None):
        """Fetches `x` after a random choice of bias, residual and activation."""
        if self.random.integers(3):
            x = self.add(x, self.constant(channels), axis=1)
        if twin and self.random.integers(2):
            x = self.add(twin(), x)
        activation = ACTIVATIONS[self.random.integers(len(ACTIVATIONS))]
        self.fetch(self.apply(activation, x) if activation else x)

    def check(self, folder, *expected):
        """`expected` are pieces of the tuned program's text."""
        model = self.save(folder)
        tuned = oarlock("opt", model, "-p", "run").stdout
        assert [piece for piece in expected if piece not in tuned] == []
        program, scope = run_paddle.DescProgram(model), run_paddle.core.Scope()
        run_paddle.load_weights(scope, program.state, model.with_suffix(".pdiparams"))
        want = program.step(scope, self.inputs, self.outputs)
        for isa, threads in MACHINES:
            runs = []
            for flags in ["--sanitize"], ["--memory", "fresh"]:
                command = ["run", model, "--input", folder / "inputs.npz", "-o", folder / "out.npz"]
                env = os.environ | {"ONEDNN_MAX_CPU_ISA": isa}
                oarlock(*command, "--threads", threads, "--steps", 2, *flags, env=env)
                runs.append(dict(np.load(folder / "out.npz")))
            corpus.assert_close(runs[0], want, rtol=1e-4, atol=2e-5)
            corpus.assert_same_bits(runs[0], runs[1])
        return tuned


def test_direct_convolutions(tmp_path):
    net = Network(1)
    random = net.random
    for _ in range(40):
        groups = int(random.choice([1, 1, 1, 2, 9]))
        inputs, outputs = random.choice([1, 3, 8, 21]), random.choice([2, 16, 24, 70])
        x = net.data(random.integers(1, 3), groups * inputs, *random.integers(7, 14, 2))
        shape = [groups * outputs, inputs, *random.choice([1, 1, 2, 3], 2)]
        attrs = {
            "groups": groups,
            "strides": random.choice([1, 1, 2], 2),
            "dilations": random.choice([1, 1, 3], 2),
            "paddings": random.choice([0, 0, 1, 2], 4),
            "padding_algorithm": str(random.choice(["EXPLICIT", "EXPLICIT", "SAME"])),
        }

        def conv(x=x, shape=shape, attrs=attrs):
            return net.conv(x, *shape, **attrs)

        net.finish(conv(), shape[0], conv)
    tuned = net.check(tmp_path, "packed_conv2d", "Residual", "input_channels_first")
    assert "= elementwise_add" not in tuned


def test_depthwise_convolutions(tmp_path):
    net = Network(2)
    random = net.random
    for _ in range(80):
        channels, size = int(random.choice([5, 8, 12, 16, 58])), random.choice([2, 3, 3, 5, 5, 7])
        x = net.data(2, channels, random.integers(7, 10), random.choice([7, 10, 14, 16, 23, 32]))
        attrs = {
            "groups": channels,
            "strides": random.integers(1, 3, 2),
            "paddings": random.choice([size // 2] * 5 + [0, size], 4),
            "dilations": [1, 1] if size > 3 else random.choice([1, 1, 1, 2], 2),
        }
        net.finish(
            net.conv(x, channels, 1, size, size, op_type="depthwise_conv2d", **attrs), channels
        )
    assert "= depthwise_conv2d" not in net.check(tmp_path, "packed_conv2d")


def test_winograd_convolutions(tmp_path):
    net = Network(3)
    shapes = [(1, 32, 16, 14, 14), (2, 40, 24, 19, 22), (3, 33, 70, 30, 17), (4, 64, 64, 7, 7)]
    for batch, inputs, outputs, height, width in shapes * 2:
        x = net.data(batch, inputs, height, width)
        paddings = [1] * 4 if height < 16 else net.random.integers(0, 3, 4)

        def conv(x=x, shape=(outputs, inputs, 3, 3), paddings=paddings):
            return net.conv(x, *shape, paddings=paddings)

        net.finish(conv(), outputs, conv)
    tuned = net.check(tmp_path)
    assert tuned.count("winograd = true") == tuned.count("= packed_conv2d") > 0


def test_transposed_convolutions(tmp_path):
    net = Network(4)
    for outputs, size, strides in [(24, [2, 2], [2, 2]), (1, [3, 2], [3, 2]), (5, [3, 3], [2, 2])]:
        x = net.conv(
            net.data(2, 10, 5, 9), 10, outputs, *size, op_type="conv2d_transpose", strides=strides
        )
        net.finish(x, outputs)
    net.check(tmp_path, "= packed_conv2d_transpose", "= conv2d_transpose")


def test_products_of_few_columns_or_few_rows(tmp_path):
    net = Network(7)
    random = net.random
    for outputs in 1, 2, 3, 4, 7, 8:
        inputs, groups = int(random.choice([2, 4, 6, 100, 102])), int(random.choice([1, 3]))
        x = net.data(2, groups * inputs, 7, 9)
        shape = [groups * outputs, inputs, 3, 3]

        def conv(x=x, shape=shape, groups=groups):
            return net.conv(x, *shape, groups=groups, paddings=[1, 0], dilations=[1, 2])

        net.finish(conv(), shape[0], conv)
    sizes = [(rows, 900, 70) for rows in (5, 7, 10, 13, 20, 21)]
    for rows, depth, columns in [*sizes, (9, 1540, 1), (20, 1542, 2), (33, 772, 4), (1, 6, 8)]:
        operands = {
            "X": net.data(rows, depth),
            "Y": net.constant(depth, columns, scale=depth**-0.5),
        }
        net.finish(net.apply("matmul_v2", operands), columns)
    net.check(tmp_path, "= packed_conv2d", "= fc")


def test_short_rows(tmp_path):
    net = Network(8)
    for columns in 1, 2, 3, 8, 15, 16, 17, 24, 88:
        x = net.data(2, int(net.random.choice([1, 65, 131, 700])), columns)
        gated = net.apply("elementwise_mul", {"X": x, "Y": net.data(2, 1, columns)})
        shifted = net.add(net.data(columns), gated)
        for op_type in "softmax", "log_softmax":
            net.fetch(net.apply(op_type, shifted, axis=-1))
    net.check(tmp_path, "= fusion")


def test_ops_between_convolutions(tmp_path):
    net = Network(5)
    x = net.conv(net.data(2, 3, 8, 6), 12, 3, 1, 1)
    pooled = net.apply("pool2d", x, pooling_type="avg", ksize=[1, 1], adaptive=True)
    y = net.apply("elementwise_mul", {"X": x, "Y": net.conv(pooled, 12, 12, 1, 1)})
    for shape, axis in [((6,), -1), ((8,), 2), ((12, 1, 1), -1), ((2, 12), 0), ((1, 12, 8, 1), -1)]:
        y = net.add(y, net.constant(*shape), axis=axis)
    y = net.apply("prelu", {"X": y, "Alpha": net.constant(1, 12, 1, 1)}, mode="channel")
    y = net.apply("concat", {"X": [y, net.data(2, 12, 3, 6)]}, axis=-2)
    y = net.apply(
        "nearest_interp_v2", y, scale=[2.0, 2.0], interp_method="nearest", align_corners=False
    )
    y = net.apply("bilinear_interp_v2", y, out_h=9, out_w=5)
    y = net.apply("slice", {"Input": y}, axes=[1, 3], starts=[2, 1], ends=[9, 4])
    net.fetch(net.apply("reduce_mean", y, dim=[2, 3], keep_dim=False))
    net.fetch(net.apply("reduce_max", net.apply("softmax", y, axis=1), dim=[2], keep_dim=True))
    net.check(tmp_path, '"NHWC"')


@pytest.mark.parametrize(("width", "groups"), [(58, 2), (7, 2), (6, 3)])
def test_channel_shuffle(tmp_path, width, groups):
    net = Network(6)
    x = net.data(2, 5, 3, 4)
    y = net.apply("concat", {"X": [net.conv(x, width, 5, 1, 1) for _ in range(2)]}, axis=1)
    y = net.apply("reshape", y, shape=[0, groups, 2 * width // groups, 3, 4])
    y = net.apply("reshape", net.apply("transpose", y, axis=[0, 2, 1, 3, 4]), shape=[0, -1, 3, 4])
    halves = [net.result(), net.result()]
    net.op("split", {"X": y}, {"Out": halves}, num=2, axis=1)
    for half in halves:
        net.fetch(half)
    tuned = net.check(tmp_path, "shuffle_channels")
    assert "concat" not in tuned and "= split" not in tuned


@pytest.mark.parametrize("name", ["made/resnet-tiny-train", "made/gpt-tiny-train"])
def test_training_on_avx2(tmp_path, monkeypatch, name):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    case = corpus.case(name)
    case.check(case.run(tmp_path))
