"""The true values where stock Paddle 2.6 has others, as docs/differences.md lists them.

Gradients are in test_gradients.py, and optimizers in test_optimizer.py.
"""

from fractions import Fraction

import numpy as np
import pytest

from support.builder import Builder
from support.op_check import Op, Rows, check_ops, results_on_each_device
from support.samples import Samples

INF = np.inf


def gives(kind, inputs, attrs, truth, outputs=("Out",)):
    """A case whose first output is `truth`, and whose others are Paddle's."""
    inputs = inputs if isinstance(inputs, dict) else {"X": np.float32(inputs)}
    truth = truth if isinstance(truth, np.ndarray) else np.float32(truth)
    return Op(kind, inputs, attrs, outputs, truth={f"{outputs[0]}.out0": truth}, atol=0, rtol=1e-5)


def nearest(x, digits, least_exponent, largest):
    """`x` rounded to that many binary digits, with ties to even, in exact arithmetic."""
    size = abs(Fraction(x))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= Fraction(2) ** exponent > size
    unit = Fraction(2) ** (max(exponent, least_exponent) - digits + 1)
    rounded = round(size / unit) * unit
    return np.copysign(INF if rounded > largest else float(rounded), float(x))


@pytest.mark.parametrize("source", ["f4", "f8", "i4", "i8"])
@pytest.mark.parametrize("target", ["f16", "bf16"])
def test_a_cast_to_half_precision_rounds_once_to_nearest_even(source, target):
    digits, least, most = (11, -14, 15) if target == "f16" else (8, -126, 127)
    largest = (2**digits - 1) * 2 ** (most - digits + 1)
    make = Samples()
    if source[0] == "f":
        exponents = make.integers(least - digits - 1, most + 1, 300)
        odd = 2 * make.integers(0, 2**digits, 300) + 1  # Most are ties, also among denormals.
        ties = np.append(np.ldexp(odd, exponents - digits), largest + 2.0 ** (most - digits))
        ties = ties.astype(source)
        x = np.concatenate([ties, np.nextafter(ties, INF), np.nextafter(ties, -INF)])
    else:
        odd = 2 * make.integers(2 ** (digits - 1), 2**digits, 300) + 1
        ties = odd << make.integers(0, 8 * int(source[1]) - digits - 2, 300)
        x = np.concatenate([ties - 1, ties, ties + 1]).astype(source)
    x = np.concatenate([x, -x])
    want = np.float32([nearest(each, digits, least, largest) for each in x.tolist()])
    if source[0] == "f":
        special = np.float32([INF, -INF, np.nan])
        x, want = np.append(x, special), np.append(want, special)

    builder = Builder()
    half = np.zeros(len(x), "f2" if target == "f16" else "u2")
    builder.input("x", x)
    for source_name, name, like in ("x", "half", half), ("half", "y", want):
        builder.op(
            "cast", {"X": source_name}, {"Out": builder.variable(name, like)}, out_dtype=like.dtype
        )
    builder.fetch("y")
    for got in results_on_each_device(builder):
        np.testing.assert_array_equal(got["y"], want)


def test_softmax_has_no_floor():
    x = np.float32([[0, -80, -200, -INF] * 5])
    logarithms = x - np.float32(np.log(5))
    label = np.float32([[0, 0, 0.5] + [0] * 17])
    outputs = ["Loss", "Softmax"]
    loss = "softmax_with_cross_entropy"
    cases = [
        gives(loss, {"Logits": x, "Label": np.int64([[2]])}, {}, -logarithms[:, 2:3], outputs),
        gives(
            loss,
            {"Logits": x, "Label": label},
            {"soft_label": True},
            -logarithms[:, 2:3] / 2,
            outputs,
        ),
    ]
    for case in cases:
        case.truth["Softmax.out0"] = np.exp(logarithms)
    check_ops(
        [
            *cases,
            gives("log_softmax", x, {}, logarithms),
            gives("softmax", x, {}, np.exp(logarithms)),
        ]
    )


def test_equality_is_exact():
    operands = {"X": np.float32([1e-9, 1e-7, 0]), "Y": np.float32([0, 0, -0.0])}
    same = np.array([False, False, True])
    check_ops(
        [
            gives("equal", operands, {}, same),
            gives("not_equal", operands, {}, ~same),
            gives("equal_all", {slot: x[:1] for slot, x in operands.items()}, {}, np.array(False)),
        ]
    )


def test_infinities():
    check_ops(
        [
            gives("softshrink", [INF, -INF], {}, [INF, -INF]),
            gives("thresholded_relu", [INF, -INF], {}, [INF, 0]),
            gives("logsigmoid", [INF, -INF, 30], {}, [0, -INF, -np.exp(-30)]),
            gives("logsumexp", [[-INF, -INF], [INF, 0], [-INF, 2]], {"axis": [1]}, [-INF, INF, 2]),
        ]
    )


def test_range_does_not_add_up_its_rounding_errors():
    bounds = {"Start": np.float32([0]), "End": np.float32([2999.95]), "Step": np.float32([0.1])}
    check_ops([gives("range", bounds, {}, np.float32(np.arange(30000) * 0.1))], ["inputs"])


def test_the_padding_row_has_no_sparse_gradient():
    operands = {"W": Samples().normal(3, 2), "Ids": np.int64([1, 2, 1])}
    dout = np.random.default_rng(0).standard_normal((3, 2)).astype("f4")  # As op_check draws it.
    truth = {"W.0@GRAD": Rows(dout * np.float32([[0], [1], [0]]), [1, 2, 1], 3)}
    attrs = {"padding_idx": 1, "is_sparse": True}
    check_ops([Op("lookup_table_v2", operands, attrs, grad=["W"], truth=truth)])


def test_a_slot_that_data_norm_leaves_out_has_no_gradient():
    sums = dict.fromkeys(["BatchSize", "BatchSum", "BatchSquareSum"], np.ones(4, "f4"))
    operands = {"X": np.float32([[0, 5, 1, 5]]), "scale_w": [], "bias": [], **sums}
    dy = np.random.default_rng(0).standard_normal((1, 4)).astype("f4")
    truth = {"X.0@GRAD": dy * np.float32([0, 0, 1, 1])}
    outputs = ["Y", "Means", "Scales"]
    check_ops([Op("data_norm", operands, {"slot_dim": 2}, outputs, ["X", *sums], truth=truth)])


def test_of_equal_elements_the_first_ranks_first():
    x = Samples().integers(0, 3, 2, 50, dtype="f4")
    order = np.argsort(-x, kind="stable")
    outputs = ["Indices", "Out"]
    cases = [gives(op, {"X": x}, {"k": 20}, order[:, :20], outputs) for op in ("top_k", "top_k_v2")]
    check_ops([*cases, gives("argsort", {"X": x}, {"descending": True}, order, outputs)])
