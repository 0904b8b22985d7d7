"""Random ops: with a seed they give Paddle's numbers, and without one the right distribution."""

import numpy as np
import pytest

from support.builder import Builder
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


def test_distributions_without_a_seed():
    count = 20001
    ones = np.ones(count, "f4")
    builder = Builder()
    builder.input("ones", ones)
    builder.input("fifths", ones / 5)
    # The op's operands and attributes, and the mean and deviation of its result.
    draws = {
        "uniform_random": ({}, {"shape": [count], "min": 0.0, "max": 1.0}, 0.5, 12**-0.5),
        "gaussian_random": ({}, {"shape": [count]}, 0, 1),
        "gaussian_random_batch_size_like": ({"Input": "ones"}, {"shape": [-1], "mean": 2.0}, 2, 1),
        "truncated_gaussian_random": ({}, {"shape": [count]}, 0, 0.8796),
        "randint": ({}, {"shape": [count], "low": -1, "high": 2}, 0, (2 / 3) ** 0.5),
        "bernoulli": ({"X": "fifths"}, {}, 0.2, 0.4),
        "dropout": ({"X": "ones"}, {"dropout_prob": 0.2}, 0.8, 0.4),
    }
    for op, (operands, attrs, _, _) in draws.items():
        for copy in "ab":
            builder.op(op, operands, {"Out": builder.variable(f"{op}.{copy}", ones)}, **attrs)
    builder.op("randperm", {}, {"Out": builder.variable("order", np.arange(50))}, n=50)
    for name in [f"{op}.{copy}" for op in draws for copy in "ab"] + ["order"]:
        builder.fetch(name)
    for got in results_on_each_device(builder):
        for op, (_, _, mean, deviation) in draws.items():
            a, b = got[f"{op}.a"], got[f"{op}.b"]
            assert (a.mean(), a.std()) == pytest.approx((mean, deviation), abs=0.03 * deviation), op
            assert abs(np.corrcoef(a, b)[0, 1]) < 0.03, op
        assert sorted(got["order"]) == list(range(50)) != list(got["order"])
