"""Random ops: with a seed they give Paddle's numbers, and without one the right distribution."""

import numpy as np
import pytest

from support.builder import Builder
from support.corpus import assert_close
from support.op_check import Op, check_ops, results_on_each_device
from support.samples import SPECIAL, Samples

MODES = ["downgrade_in_infer", "upscale_in_train"]


def test_seeded_numbers_are_paddles():
    common = {"shape": [5, 41], "seed": 7}
    cases = []
    for dtype in np.dtype("f4"), np.dtype("f8"):
        cases += [
            Op("uniform_random", {}, {**common, "dtype": dtype, "min": -2.0, "max": 3.0}),
            Op("gaussian_random", {}, {**common, "dtype": dtype, "mean": 1.0, "std": 2.0}),
            Op(
                "truncated_gaussian_random", {}, {**common, "dtype": dtype, "mean": 1.0, "std": 2.0}
            ),
        ]
        x = np.zeros((5, 41), dtype)
        cases += [
            Op("uniform_random_inplace", {"X": x}, {"seed": 7, "max": 3.0}, grad=["X"]),
            Op("gaussian_inplace", {"x": x}, {"seed": 7, "std": 2.0}, ["out"], ["x"]),
        ]
    cases += [
        Op("uniform_random", {}, {**common, "diag_num": 5, "diag_step": 41, "diag_val": 9.0}),
        Op("uniform_random", {"ShapeTensor": np.int64([2, 3])}, {"seed": 7}),
        Op("gaussian_random", {"ShapeTensorList": [np.int32([2]), np.int32([3])]}, {"seed": 7}),
        Op(
            "uniform_random_batch_size_like",
            {"Input": np.zeros((3, 2), "f4")},
            {"shape": [-1, 4], "seed": 7},
        ),
        Op("seed", {}, {"seed": 7}),
    ]
    check_ops(cases)


def test_dropout():
    cases = []
    for mode in MODES:
        for probability in 0.0, 0.3, 1.0:
            attrs = {"dropout_implementation": mode, "dropout_prob": probability}
            for x in Samples().normal(5, 41), SPECIAL.reshape(2, -1):
                seeded = {**attrs, "fix_seed": True, "seed": 7}
                cases.append(Op("dropout", {"X": x}, seeded, ["Out", "Mask"], grad=["X"]))
                cases.append(Op("dropout", {"X": x}, {**attrs, "is_test": True}))
    cases.append(Op("dropout", {"X": SPECIAL, "Seed": np.int32([5])}, {}, ["Out", "Mask"]))
    check_ops(cases)


def test_ops_that_draw_only_in_training():
    x = Samples().normal(5, 4, 3)
    seeded = {"fix_seed": True, "seed": 7, "dropout_implementation": MODES[1]}
    check_ops(
        [
            Op("rrelu", {"X": x}, {"is_test": True}, ["Out", "Noise"], ["X"]),
            Op("rrelu", {"X": x}, {"lower": 0.25, "upper": 0.25}, ["Out", "Noise"], ["X"]),
            Op("dropout_nd", {"X": x}, {"is_test": True, "axis": [1]}),
            Op("dropout_nd", {"X": x}, seeded | {"axis": [0, 1, 2]}, ["Out", "Mask"], ["X"]),
        ]
    )


def test_choices():
    count, shares = 20000, np.float32([0.5, 0, 0.125, 0.375])
    rows = np.tile(shares, (count, 1))
    dy = Samples().normal(count, 4)
    builder = Builder()
    builder.input("shares", shares * 3)
    builder.input("rows", rows * 3)
    builder.input("logits", np.log(rows + 1e-30))
    builder.input("dy", dy)
    steps = [
        ("many", "multinomial", {"X": "shares"}, {"num_samples": count, "replacement": True}),
        ("distinct", "multinomial", {"X": "rows"}, {"num_samples": 3}),
        ("hard", "gumbel_softmax", {"X": "logits"}, {"hard": True}),
        ("soft", "gumbel_softmax", {"X": "logits"}, {"temperature": 2.0}),
        ("dx", "gumbel_softmax_grad", {"Out": "soft", "Out@GRAD": "dy"}, {"temperature": 2.0}),
        ("dropped", "dropout_nd", {"X": "dy"}, {"axis": [0], "dropout_prob": 0.25}),
        ("ddropped", "dropout_nd_grad", {"Mask": "mask", "Out@GRAD": "dy"}, {"axis": [0]}),
    ]
    builder.variable("mask", rows.astype("u1"), dynamic=True)
    for name, op, operands, attrs in steps:
        results = {"X@GRAD" if "grad" in op else "Out": builder.variable(name, rows, dynamic=True)}
        builder.op(
            op, operands, results | ({"Mask": "mask"} if op == "dropout_nd" else {}), **attrs
        )
        builder.fetch(name)
    for got in results_on_each_device(builder):
        soft, kept = got["soft"], got["dropped"].any(1, keepdims=True)
        for picks in got["many"], got["distinct"][:, 0], got["hard"].argmax(1), soft.argmax(1):
            assert np.bincount(picks) / count == pytest.approx(shares, abs=0.015)
        assert (np.sort(got["distinct"]) == [0, 2, 3]).all()
        assert (np.sort(got["hard"]) == [0, 0, 0, 1]).all()
        # The difference of two Gumbel variables is logistic.
        assert np.log(soft[:, 0] / soft[:, 3]).std() == pytest.approx(np.pi / 12**0.5, abs=0.03)
        dx = (dy - (dy * soft).sum(1, keepdims=True)) * soft / 2
        np.testing.assert_allclose(got["dx"], dx, atol=1e-6)
        assert kept.mean() == pytest.approx(0.75, abs=0.015)
        assert np.array_equal(got["dropped"], dy * kept)
        assert np.array_equal(got["ddropped"], dy * kept)


def test_distributions_without_a_seed():
    count = 20001
    ones = np.ones(count, "f4")
    builder = Builder()
    builder.input("ones", ones)
    builder.input("fifths", ones / 5)
    builder.input("negative", -ones)
    # The op's operands and attributes, and the mean and deviation of its result.
    draws = {
        "uniform_random": ({}, {"shape": [count], "min": 0.0, "max": 1.0}, 0.5, 12**-0.5),
        "gaussian_random": ({}, {"shape": [count]}, 0, 1),
        "gaussian_random_batch_size_like": ({"Input": "ones"}, {"shape": [-1], "mean": 2.0}, 2, 1),
        "truncated_gaussian_random": ({}, {"shape": [count]}, 0, 0.8796),
        "randint": ({}, {"shape": [count], "low": -1, "high": 2}, 0, (2 / 3) ** 0.5),
        "bernoulli": ({"X": "fifths"}, {}, 0.2, 0.4),
        "dropout": ({"X": "ones"}, {"dropout_prob": 0.2}, 0.8, 0.4),
        "exponential": ({"X": "ones"}, {"lambda": 2.0}, 0.5, 0.5),
        "rrelu": ({"X": "negative"}, {"lower": 0.0, "upper": 0.5}, -0.25, 48**-0.5),
    }
    for op, (operands, attrs, _, _) in draws.items():
        for copy in "ab":
            builder.op(op, operands, {"Out": builder.variable(f"{op}.{copy}", ones)}, **attrs)
    builder.op("randperm", {}, {"Out": builder.variable("order", np.arange(50))}, n=50)
    for name in [f"{op}.{copy}" for op in draws for copy in "ab"] + ["order"]:
        builder.fetch(name)
    runs = list(results_on_each_device(builder))
    for got in runs:
        assert_close(got, runs[0], 1e-5, 1e-6)  # `--check` compares one device with another.
        for op, (_, _, mean, deviation) in draws.items():
            a, b = got[f"{op}.a"], got[f"{op}.b"]
            assert (a.mean(), a.std()) == pytest.approx((mean, deviation), abs=0.03 * deviation), op
            assert abs(np.corrcoef(a, b)[0, 1]) < 0.03, op
        assert sorted(got["order"]) == list(range(50)) != list(got["order"])
