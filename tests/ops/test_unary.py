"""Functions of one tensor, against stock Paddle."""

import itertools
import math

import numpy as np
import pytest

from support.builder import Builder
from support.op_check import Op, check_ops, results_on_each_device
from support.samples import SPECIAL, Samples

ANYWHERE = """abs asinh atan brelu ceil celu cos cosh elu erf exp expm1 floor gelu hard_shrink
hard_sigmoid hard_swish leaky_relu logsigmoid mish relu relu6 round selu sigmoid silu sin sinh
soft_relu softplus softshrink softsign square stanh swish tanh tanh_shrink thresholded_relu
trunc""".split()
DOMAINS = {
    **dict.fromkeys(ANYWHERE, (-8, 8)),
    **dict.fromkeys(["acos", "asin", "atanh", "tan"], (-0.95, 0.95)),
    **dict.fromkeys(["log", "log10", "log1p", "log2", "reciprocal", "rsqrt", "sqrt"], (0.05, 9)),
    "acosh": (1.1, 9),
    "logit": (0.02, 0.98),
}
ATTRIBUTES = [
    ("brelu", {"t_min": -1.0, "t_max": 2.0}),
    ("celu", {"alpha": 0.5}),
    ("elu", {"alpha": 1.5}),
    ("elu", {"alpha": -0.5}),
    ("gelu", {"approximate": True}),
    ("hard_shrink", {"threshold": 1.5}),
    ("hard_sigmoid", {"slope": 0.125, "offset": 0.25}),
    ("hard_swish", {"threshold": 5.0, "scale": 2.0, "offset": 1.0}),
    ("leaky_relu", {"alpha": 1.5}),
    ("logit", {"eps": 0.2}),
    ("relu6", {"threshold": 3.0}),
    ("selu", {"scale": 1.5, "alpha": 0.5}),
    ("softplus", {"beta": 2.0, "threshold": 3.0}),
    ("softshrink", {"lambda": 1.5}),
    ("stanh", {"scale_a": 0.5, "scale_b": 2.0}),
    ("swish", {"beta": 2.0}),
    ("thresholded_relu", {"threshold": -0.5}),
    ("scale", {"scale": 1.5, "bias": -2.0}),
    ("scale", {"scale": 1.5, "bias": -2.0, "bias_after_scale": False}),
    ("clip", {"min": -1.0, "max": 0.5}),
    ("pow", {"factor": 2.0}),
    ("pow", {"factor": 3.0}),
]
# Paddle's gradients of these are wrong: see test_gradients.py.
THRESHOLDS = [("mish", {"threshold": 2.0}), ("soft_relu", {"threshold": 2.0})]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_functions_and_their_gradients(dtype):
    make = Samples()
    cases = [
        Op(op, {"X": make.uniform(*span, 3, 23, dtype=dtype)}, grad=["X"])
        for op, span in DOMAINS.items()
    ]
    cases += [
        Op(op, {"X": make.uniform(-5, 5, 3, 23, dtype=dtype)}, attrs, grad=["X"])
        for op, attrs in ATTRIBUTES
    ]
    cases += [Op(op, {"X": SPECIAL.astype(dtype)}, attrs) for op, attrs in THRESHOLDS]
    check_ops(cases)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_special_functions(dtype):
    make = Samples()
    x = make.uniform(-9, 9, 40, dtype=dtype)
    positive = make.uniform(0.05, 9, 40, dtype=dtype)
    cases = [Op(op, {"X": positive}, grad=["X"]) for op in ("digamma", "lgamma")]
    cases += [Op("lgamma", {"X": x}), Op("erfinv", {"X": x / 9}, grad=["X"])]
    cases += [Op(op, {"x": x}, {}, ["out"], grad=["x"]) for op in ("i0", "i0e", "i1", "i1e")]
    cases += [Op("polygamma", {"x": positive}, {"n": n}, ["out"], grad=["x"]) for n in (1, 3)]
    cases.append(Op("nextafter", {"x": x, "y": positive}, {}, ["out"], rtol=0, atol=0))
    check_ops(cases)


def test_nan_and_infinity():
    # Paddle's vector maths is wrong for these at infinity: its sqrt(inf) is NaN. Ours is IEEE's.
    finite_only = {"sqrt", "asinh", "acosh", "silu", "celu", "pow", "abs", "hard_swish"}
    finite_only |= {"logsigmoid", "softshrink", "thresholded_relu"}  # See test_differences.py.
    finite = SPECIAL[~np.isinf(SPECIAL) & (SPECIAL != 0) & ~(SPECIAL > 20)]
    functions = [(op, {}) for op in DOMAINS] + ATTRIBUTES
    functions += [("pow", {"factor": factor}) for factor in (0.5, -1.0, 1.5)]
    # Paddle gives acosh a slope below -1, where it has no value.
    operands = dict.fromkeys(finite_only, finite) | {"acosh": np.abs(finite)}
    cases = [Op(op, {"X": operands.get(op, SPECIAL)}, attrs, grad=["X"]) for op, attrs in functions]
    tests = "sign", "isnan_v2", "isinf_v2", "isfinite_v2", "logical_not"
    cases += [Op(op, {"X": SPECIAL}) for op in tests]
    check_ops(cases, ["inputs"])


def test_infinity_where_paddle_is_wrong():
    x = np.float32([np.inf, -np.inf, 0.0, -0.0])
    with np.errstate(all="ignore"):
        want = {"sqrt": np.sqrt(x), "asinh": np.arcsinh(x), "acosh": np.arccosh(x), "pow": x**3}
    builder = Builder()
    builder.input("x", x)
    for op in want:
        attrs = {"factor": 3.0} if op == "pow" else {}
        builder.op(op, {"X": "x"}, {"Out": builder.variable(op, x)}, **attrs)
    for op in want:
        builder.fetch(op)
    for got in results_on_each_device(builder):
        for op, array in want.items():
            np.testing.assert_array_equal(got[op], array)


def test_any_length_and_rank():
    make = Samples()
    shapes = [(), (0,), (2, 0, 3), (1,), (7,), (16,), (33,), (2, 3, 4, 5), (70001,)]
    check_ops((Op("tanh", {"X": make.normal(*shape)}) for shape in shapes), flags=["--threads", 2])


def test_vector_maths_is_within_a_few_ulp():
    make = Samples()
    sizes = np.exp(make.uniform(-20, 4.4, 20000))
    x = np.concatenate([sizes, -sizes, make.uniform(-5, 5, 20000)])
    exact = {
        "exp": np.exp, "expm1": np.expm1, "tanh": np.tanh, "erf": np.vectorize(math.erf),
        "sin": np.sin, "cos": np.cos, "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "log": np.log, "log1p": np.log1p,
    }  # fmt: skip
    builder = Builder()
    operands = {op: np.abs(x) if op.startswith("log") else x for op in exact}
    for op, operand in operands.items():
        builder.op(op, {"X": builder.input(f"{op}.x", operand)}, {"Out": builder.variable(op, x)})
    for op in exact:
        builder.fetch(op)
    for got in results_on_each_device(builder):
        for op, function in exact.items():
            want = function(operands[op].astype("f8"))
            assert np.max(np.abs(got[op] - want) / np.spacing(np.abs(want).astype("f4"))) <= 6, op


def test_numbers_from_tensors():
    x = Samples().uniform(0.1, 3, 5, 7)
    one, two = np.array([1], "f4"), np.array([2.5], "f4")
    check_ops(
        [
            Op("scale", {"X": x, "ScaleTensor": two}, {"bias": 1.0}, grad=["X"]),
            Op("scale", {"X": np.array(2, "f4"), "ScaleTensor": two}),
            Op("pow", {"X": x, "FactorTensor": two}, grad=["X"]),
            Op("clip", {"X": x, "Min": one, "Max": two}, {"min": 0.0, "max": 0.0}, grad=["X"]),
            Op("clip", {"X": x, "Max": two}, {"min": 2.0, "max": 0.0}, grad=["X"]),
        ]
    )


def test_integers():
    make = Samples()
    cases = []
    for dtype in "i4", "i8":
        x = make.integers(-9, 9, 4, 5, dtype=dtype)
        cases += [
            Op(op, {"X": x})
            for op in ("abs", "square", "sign", "exp", "isnan_v2", "logical_not", "bitwise_not")
        ]
        cases += [
            Op("scale", {"X": x}, {"scale": 2.5, "bias": -1.5}),
            Op("clip", {"X": x}, {"min": -2.0, "max": 3.0}),
            Op("pow", {"X": x}, {"factor": 3.0}),
            Op("increment", {"X": x[0, :1]}, {"step": -2.0}),
        ]
    cases.append(Op("scale", {"X": np.array([2**60 + 1])}, {"scale": 1.0, "bias": 1.0}))
    cases.append(Op("bitwise_not", {"X": np.array([True, False])}))
    check_ops(cases)


def test_cast():
    # Quarters, which f16 holds: Paddle 2.6 does not round to it. See test_differences.py.
    x = Samples().integers(0, 400, 37) / 4 * (np.arange(37) % 3 != 0)
    dtypes = map(np.dtype, ["?", "u1", "i1", "i2", "i4", "i8", "f2", "f4", "f8"])
    pairs = itertools.product(dtypes, repeat=2)
    check_ops(Op("cast", {"X": x.astype(a)}, {"in_dtype": a, "out_dtype": b}) for a, b in pairs)


def test_prelu():
    make = Samples()
    x = make.normal(2, 3, 4, 5)
    modes = [
        ("all", "NCHW", [1]),
        ("channel", "NCHW", [3]),
        ("channel", "NHWC", [5]),
        ("element", "NCHW", [1, 3, 4, 5]),
    ]
    check_ops(
        Op(
            "prelu",
            {"X": x, "Alpha": make.normal(*shape)},
            {"mode": mode, "data_format": layout},
            grad=["X", "Alpha"],
        )
        for mode, layout, shape in modes
    )
