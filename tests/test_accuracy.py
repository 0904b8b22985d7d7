"""No pipeline costs an output its accuracy, or spreads a NaN.

Each result is compared with the same program in f64. Its error may be a small multiple of the
larger of the original's and the rounding of that output's own terms.
"""

import numpy as np
import pytest

from support.cli import oarlock

PIPELINES = ["training", "inference", "run", "run-training"]
EPSILON = 2.0**-24
MULTIPLE = 8
ACTIVATIONS = ["relu", "relu6", "hard_swish", "hard_sigmoid"]


class Program:
    def __init__(self, folder, body, weights=None, **inputs):
        self.folder, self.body = folder, body
        self.weights = {name: np.float32(value) for name, value in (weights or {}).items()}
        self.inputs = {name: np.float32(value) for name, value in inputs.items()}

    def text(self, element="f32", change=np.asarray):
        def declared(array):
            return f"{element}[{','.join(map(str, array.shape))}]"

        lines = [
            f"var %{name} : {declared(array)} persistable = {change(array).ravel().tolist()}"
            for name, array in self.weights.items()
        ]
        lines += [f"%{name} = feed : {declared(array)}" for name, array in self.inputs.items()]
        return "\n".join([*lines, self.body])

    def run(self, pipeline, element="f32", change=np.asarray):
        dtype = {"f32": np.float32, "f64": np.float64}[element]
        given, got = self.folder / "in.npz", self.folder / "out.npz"
        np.savez(given, **{name: dtype(change(array)) for name, array in self.inputs.items()})
        text = self.text(element, change)
        oarlock("run", "-", "-p", pipeline, "--input", given, "-o", got, input=text)
        return dict(np.load(got))

    def check(self, sums=False, pipelines=PIPELINES):
        """With `sums`, the program adds products up, and their sizes say what rounding is due."""
        exact, original = self.run("none", "f64"), self.run("none")
        terms = self.run("none", "f64", np.abs) if sums else exact
        for pipeline in pipelines:
            for name, got in self.run(pipeline).items():
                finite = np.isfinite(original[name])
                np.testing.assert_array_equal(got[~finite], original[name][~finite])
                assert np.isfinite(got[finite]).all(), f"{pipeline}: {name} is not finite"
                want = exact[name][finite]
                due = EPSILON * np.nan_to_num(np.abs(terms[name][finite]), posinf=0)
                error = np.abs(original[name][finite] - want)
                if sums:  # A sum rounds many times: as many as the original's worst element shows.
                    due *= max(1, np.max(error[due > 0] / due[due > 0]))
                allowed = MULTIPLE * np.maximum(error, due)
                excess = np.abs(got[finite] - want) > allowed
                assert not excess.any(), f"{pipeline}: {excess.sum()} elements of {name} are off"

    def tuned(self):
        return oarlock("opt", "-", "-p", "run", input=self.text()).stdout


def test_centring(tmp_path):
    body = """
        %a = scale(%t) {bias = -2020}
        %b = scale(%a) {scale = 0.142857149}
        %y = floor(%b)
        fetch %y"""
    program = Program(tmp_path, body, t=[2020, 2027, 2034])
    for pipeline in PIPELINES:
        assert program.run(pipeline)["y"].tolist() == [0, 1, 2]


def test_chains_of_scales_near_their_zeros(tmp_path):
    random = np.random.default_rng(0)
    lines, inputs = [], {}
    for i in range(200):
        scale, other = random.choice([1, 1, 2, 0.1, -7, 1e-3], 2)
        bias, term = random.choice([0, 0, -2020, 0.1, 1e6], 2)
        first, second = random.choice(["true", "false"], 2)
        zero = -bias / scale if first == "true" else -bias
        inputs[f"x{i}"] = zero + np.arange(-4, 5) / 4
        lines += [
            f"%a{i} = scale(%x{i}) {{scale = {scale}, bias = {bias}, bias_after_scale = {first}}}",
            f"%y{i} = scale(%a{i}) {{scale = {other}, bias = {term}, bias_after_scale = {second}}}",
        ]
    body = "\n".join([*lines, "fetch " + ", ".join(f"%y{i}" for i in range(200))])
    program = Program(tmp_path, body, **inputs)
    program.check()
    assert (
        200
        < oarlock("opt", "-", "-p", "training", input=program.text()).stdout.count("scale(")
        < 350
    )


@pytest.mark.parametrize(("weights", "centre"), [([[1], [-1]], 0), ([[1], [0]], -20200)])
def test_a_factor_is_not_folded_into_an_exact_difference(tmp_path, weights, centre):
    body = """
        %p = matmul_v2(%x, %w)
        %d = elementwise_add(%p, %b)
        %y = scale(%d) {scale = 0.1}
        fetch %y"""
    x = 20200 + np.random.default_rng(0).integers(-9, 9, (40, 2))
    Program(tmp_path, body, {"w": weights, "b": [centre]}, x=x).check()


def test_a_scale_that_prevents_overflow_stays_first(tmp_path):
    body = """
        %small = scale(%q) {scale = 1e-20}
        %scores = matmul_v2(%small, %k) {trans_y = true}
        %weights = softmax(%scores)
        %y = matmul_v2(%weights, %k)
        %again = scale(%k) {scale = 1e-20}
        %z = matmul_v2(%again, %q) {trans_y = true}
        fetch %y, %z"""
    q, k = np.random.default_rng(0).uniform(1e20, 2e20, (2, 1, 3, 4))
    program = Program(tmp_path, body, q=q, k=k)
    program.check()
    assert "fused_attention_qkv" in program.tuned()


def test_hard_swish_from_parts_does_not_overflow(tmp_path):
    body = """
        %a = scale(%x) {bias = 3.0}
        %b = relu6(%a)
        %c = scale(%b) {scale = 0.166666672}
        %y = elementwise_mul(%x, %c)
        fetch %y"""
    Program(tmp_path, body, x=[3e38, -3e38, -2.9999, 1]).check()


LINEAR = {
    "fc": ("matmul_v2(%x, %w)", (30, 8), (8, 8), -1),
    "conv": ("conv2d(%x, %w)", (1, 8, 5, 6), (8, 8, 1, 1), 1),
    "depthwise": ("depthwise_conv2d(%x, %w) {groups = 8}", (1, 8, 5, 12), (8, 1, 3, 3), 1),
}


@pytest.mark.parametrize("kind", LINEAR)
def test_fused_activations_treat_nan_and_infinity_as_plain_ones(tmp_path, kind):
    op, x_shape, w_shape, axis = LINEAR[kind]
    random = np.random.default_rng(0)
    x = random.standard_normal(x_shape)
    x.flat[random.choice(x.size, 6, replace=False)] = [np.nan, np.inf, -np.inf] * 2
    for activation in ACTIVATIONS:
        body = f"%p = {op}\n%s = elementwise_add(%p, %b) {{axis = {axis}}}\n%y = {activation}(%s)"
        weights = {"w": random.standard_normal(w_shape), "b": random.standard_normal(8)}
        program = Program(tmp_path, body + "\nfetch %y", weights, x=x)
        assert f'"{activation}"' in program.tuned()
        np.testing.assert_allclose(program.run("run")["y"], program.run("none")["y"], atol=1e-5)


def test_a_large_bias_is_added_last(tmp_path):
    random = np.random.default_rng(0)
    weights = {"w": random.uniform(0, 0.02, (700, 4)), "b": [1e6] * 4}
    body = "%p = matmul_v2(%x, %w)\n%y = elementwise_add(%p, %b)\nfetch %y"
    Program(tmp_path, body, weights, x=random.uniform(0, 1, (3, 700))).check(sums=True)


def spoil(random, x, w, trouble):
    """Changes an image or a filter in a way that Winograd's algorithm does not bear."""
    place = tuple(random.integers(x.shape))
    if trouble == "blank":
        x[:, :, 3:9, 2:11] = 0
    elif trouble == "steep":
        x *= 10.0 ** np.arange(x.shape[-1])
    elif trouble == "unread-channel":
        w[0, 0], x[:, 0], x[0, 1, 5, 5] = 0, 1e7, 1e7
    elif trouble == "one-tap":
        w[0] *= np.eye(9)[0].reshape(3, 3)
    elif trouble != "none":
        x[place] = float(trouble)


@pytest.mark.parametrize(
    "trouble", "none 1e4 1e9 3e37 nan inf blank steep unread-channel one-tap".split()
)
def test_winograd_keeps_trouble_within_its_windows(tmp_path, trouble):
    random = np.random.default_rng(0)
    x, w = random.standard_normal((2, 32, 14, 13)), random.standard_normal((16, 32, 3, 3)) / 17
    spoil(random, x, w, trouble)
    body = """
        %c = conv2d(%x, %w) {paddings = [1, 1]}
        %s = elementwise_add(%c, %b) {axis = 1}
        %y = elementwise_add(%s, %r)
        fetch %y"""
    weights = {"w": w, "b": random.standard_normal(16) * 1e-9}
    program = Program(
        tmp_path, body, weights, x=x, r=random.standard_normal((2, 16, 14, 13)) * 1e-9
    )
    assert "winograd = true" in program.tuned()
    program.check(sums=True, pipelines=["run"])


def test_layer_norm_from_parts_far_from_zero(tmp_path):
    body = """
        %mean = reduce_mean(%x) {dim = [1], keep_dim = true}
        %d = elementwise_sub(%x, %mean)
        %square = square(%d)
        %variance = reduce_mean(%square) {dim = [1], keep_dim = true}
        %padded = scale(%variance) {bias = 1e-5}
        %deviation = sqrt(%padded)
        %y = elementwise_div(%d, %deviation)
        fetch %y"""
    x = 1e4 + np.random.default_rng(0).standard_normal((2, 200_000)) * [[1], [0]] + 0.1
    program = Program(tmp_path, body, x=x)
    assert "layer_norm" in program.tuned()
    np.testing.assert_allclose(program.run("run")["y"], program.run("none", "f64")["y"], atol=1e-5)


def test_sums_over_a_large_channels_last_image(tmp_path):
    body = """
        %c = conv2d(%x, %w)
        %y = pool2d(%c) {pooling_type = "avg", ksize = [1, 1], global_pooling = true}
        fetch %y"""
    program = Program(
        tmp_path, body, {"w": np.ones((2, 1, 1, 1))}, x=np.full((1, 1, 600, 600), 0.1)
    )
    np.testing.assert_allclose(program.run("run")["y"], np.float32(0.1), rtol=MULTIPLE * EPSILON)


def test_max_pooling_passes_nan_and_infinity_on(tmp_path):
    x = [[[[np.nan, 1, -np.inf, -np.inf], [2, 3, -np.inf, -np.inf]]]]
    body = """
        %y = pool2d(%x) {pooling_type = "max", ksize = [2, 2], strides = [2, 2]}
        %z, %mask = max_pool2d_with_index(%x) {ksize = [2, 2], strides = [2, 2]}
        fetch %y, %z"""
    for got in Program(tmp_path, body, x=x).run("none").values():
        np.testing.assert_array_equal(got.ravel(), [np.nan, -np.inf])


@pytest.mark.parametrize("axis", [0, 1])
def test_log_softmax_of_a_sure_class(tmp_path, axis):
    x = np.full((20, 20), -18.0) + 18 * np.eye(20)
    got = Program(tmp_path, f"%y = log_softmax(%x) {{axis = {axis}}}\nfetch %y", x=x).run("none")
    np.testing.assert_allclose(np.diag(got["y"]), -np.log1p(19 * np.exp(-18)), rtol=1e-6)


def test_a_product_after_one_of_a_transposed_vector(tmp_path):
    """oneDNN would reuse the first's code for the second, in too little scratch memory."""
    body = """
        %first = matmul_v2(%row, %b) {trans_x = true}
        %second = matmul_v2(%column, %b)
        fetch %first, %second"""
    program = Program(tmp_path, body, row=[[1, 2, 3]], column=[[4], [5], [6]], b=[[1, 10]])
    assert program.run("none")["second"].tolist() == [[4, 40], [5, 50], [6, 60]]
    verbose = {"env": {"ONEDNN_VERBOSE": "1"}, "input": program.text()}
    assert ":ba:" not in oarlock("run", "-", "-p", "none", **verbose).stdout
