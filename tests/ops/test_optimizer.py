"""Optimizers and the ops that prepare their gradients, against stock Paddle."""

import dataclasses

import numpy as np
import pytest

from support.builder import Builder
from support.op_check import Op, Rows, check_ops, paddle_results, results_on_each_device
from support.samples import Samples

ADAM = "Moment1 Moment2 Beta1Pow Beta2Pow"
DECAY = {"regularization_method": "l2_decay", "regularization_coeff": 0.1}
# The op, its state besides Param, its attributes, and whether it takes a sparse gradient.
UPDATES = [
    ("sgd", "", {}, True),
    ("momentum", "Velocity", {"mu": 0.9}, True),
    ("momentum", "Velocity", {"mu": 0.8, "use_nesterov": True, **DECAY}, True),
    ("adam", ADAM, {}, True),
    ("adam", ADAM, {"beta1": 0.5, "beta2": 0.7, "epsilon": 0.1, "lazy_mode": True}, True),
    ("adam", ADAM, {"use_global_beta_pow": True}, False),
    ("adamw", ADAM, {}, False),
    ("adamw", ADAM, {"with_decay": True, "coeff": 0.3}, False),
    ("lamb", ADAM, {"weight_decay": 0.1}, True),
    ("lamb", ADAM, {"weight_decay": 0.0}, False),
    ("lamb", ADAM, {"weight_decay": 0.0, "always_adapt": True}, False),
    ("adagrad", "Moment", {"epsilon": 0.1}, True),
    ("adadelta", "AvgSquaredGrad AvgSquaredUpdate", {}, False),
    ("rmsprop", "Moment MeanSquare", {"momentum": 0.5}, True),
]


def operands_for(make, state, shape=(6, 19), dtype="f4"):
    operands = {slot: make.normal(*shape, dtype=dtype) for slot in ("Param", "Grad")}
    for slot in state.split():
        operands[slot] = make.uniform(0.3, 0.9, *([1] if "Pow" in slot else shape), dtype=dtype)
    return {**operands, "LearningRate": np.array([0.1], dtype)}


def update(op, operands, state, attrs):
    updates = {f"{slot}Out": slot for slot in ["Param", *state.split()]}
    outputs = {*updates, "MeanGradOut"} if op == "rmsprop" else updates
    return Op(op, operands, attrs, sorted(outputs), updates=updates, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_dense_updates(dtype):
    make = Samples()
    cases = [
        update(op, operands_for(make, state, dtype=dtype), state, attrs)
        for op, state, attrs, _ in UPDATES
    ]
    cases.append(
        update(
            "adamax",
            operands_for(make, "Moment InfNorm Beta1Pow", dtype=dtype),
            "Moment InfNorm",
            {},
        )
    )
    centred = {
        **operands_for(make, "Moment MeanSquare", dtype=dtype),
        "MeanGrad": make.uniform(0, 0.1, 6, 19, dtype=dtype),
    }
    cases.append(update("rmsprop", centred, "Moment MeanSquare MeanGrad", {"centered": True}))
    check_ops(cases)


def test_rare_updates():
    make = Samples()
    cases = [
        update(op, operands_for(make, state), state, attrs)
        for op, state, attrs in [
            ("decayed_adagrad", "Moment", {"decay": 0.8, "epsilon": 0.1}),
            ("proximal_gd", "", {}),
            ("proximal_gd", "", {"l1": 3.0, "l2": 0.5}),
            ("lars_momentum", "Velocity", {"mu": 0.9, "lars_coeff": 0.5, "epsilon": 0.5}),
            ("lars_momentum", "Velocity", {"mu": 0.9, "lars_weight_decay": [0.0]}),
        ]
    ]
    updates = {f"{name}AccumOut": f"{name}Accumulator" for name in ("Squared", "Linear")}
    operands = operands_for(make, " ".join(updates.values()))
    updates["ParamOut"] = "Param"
    for attrs in {}, {"l1": 1.0, "l2": 0.2, "lr_power": -0.7}:
        cases.append(Op("ftrl", operands, attrs, list(updates), updates=updates))
    check_ops(cases)


def test_sparse_updates():
    make = Samples()
    gradient = Rows(make.normal(4, 19), [4, 1, 4, 0], 6)
    cases = []
    for op, state, attrs, sparse in UPDATES:
        operands = {**operands_for(make, state), "Grad": gradient}
        if sparse and op == "adam":
            cases.append(sparse_adam(operands, attrs))
        elif sparse:
            cases.append(update(op, operands, state, attrs))
    check_ops(cases)


def sparse_adam(operands, attrs):
    """Paddle's sparse kernel advances the powers before it reads them; its dense one is right."""
    rows = operands["Grad"]
    dense = np.zeros_like(operands["Param"])
    np.add.at(dense, rows.ids, rows.array)
    param = paddle_results(update("adam", operands | {"Grad": dense}, ADAM, attrs))["Param.0"]
    if attrs.get("lazy_mode"):
        param = np.where(dense != 0, param, operands["Param"])
    return dataclasses.replace(update("adam", operands, ADAM, attrs), truth={"Param.0": param})


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_factors_that_paddles_cpu_kernels_ignore(dtype):
    """Each must give what Paddle does with the factor in the operand."""
    cases = []
    for op, state, attrs, factor, slot in [
        ("momentum", "Velocity", {"mu": 0.8, **DECAY}, "rescale_grad", "Grad"),
        ("merged_momentum", "Velocity", {"mu": 0.8, "use_nesterov": True}, "rescale_grad", "Grad"),
        ("adamw", ADAM, {"with_decay": True, "coeff": 0.3}, "lr_ratio", "LearningRate"),
        ("adamw", ADAM, {}, "lr_ratio", "LearningRate"),
    ]:
        operands = operands_for(Samples(), state, dtype=dtype)
        truth = paddle_results(update(op, operands | {slot: operands[slot] / 2}, state, attrs))
        case = update(op, operands, state, attrs | {factor: 0.5})
        cases.append(dataclasses.replace(case, truth=truth))
    operands, attrs = operands_for(Samples(), "Velocity", dtype=dtype), {"mu": 0.8}
    attrs["rescale_grad"] = 0.5
    rows, ids = operands["Grad"][:2], [1, 4]
    cases.append(update("momentum", operands | {"Grad": Rows(rows, ids, 6)}, "Velocity", attrs))
    # Paddle misses rows that are distinct but not in order.
    case = update(
        "momentum", operands | {"Grad": Rows(rows[::-1], ids[::-1], 6)}, "Velocity", attrs
    )
    check_ops([*cases, dataclasses.replace(case, truth=paddle_results(cases[-1]))])


def test_a_large_update_on_threads():
    operands = operands_for(Samples(), ADAM, (131, 521))
    check_ops([update("adamw", operands, ADAM, {"with_decay": True})], ["inputs"], ["--threads", 3])


def test_adam_with_more_inputs():
    make = Samples()
    numbers = {
        slot: make.uniform(0.5, 0.9, 1) for slot in ("Beta1Tensor", "Beta2Tensor", "EpsilonTensor")
    }
    variants = [numbers, {"SkipUpdate": np.array([True])}, {"SkipUpdate": np.array([False])}]
    check_ops(update("adam", {**operands_for(make, ADAM), **more}, ADAM, {}) for more in variants)


def test_merged_updates():
    make = Samples()
    decays = {
        "mu": 0.9,
        "regularization_method": ["", "l2_decay"],
        "regularization_coeff": [0.0, 0.1],
    }
    cases = []
    for op, state, attrs in ("merged_adam", ADAM, {}), ("merged_momentum", "Velocity", decays):
        parts = [operands_for(make, state, shape) for shape in ([3, 5], [37])]
        cases.append(
            update(op, {slot: [part[slot] for part in parts] for slot in parts[0]}, state, attrs)
        )
    check_ops(cases)


def test_amsgrad_of_paddle_3():
    state = f"Param {ADAM} Moment2Max"
    old = operands_for(Samples(), state)
    builder = Builder()
    inputs = {slot: builder.weight(slot, array) for slot, array in old.items()}
    builder.op("adam", inputs, {f"{slot}Out": slot for slot in state.split()}, amsgrad=True)
    builder.fetch("Param")
    builder.fetch("Moment2Max")
    for got in results_on_each_device(builder):
        first = (0.9 * old["Moment1"] + 0.1 * old["Grad"]) / (1 - old["Beta1Pow"])
        largest = np.maximum(0.999 * old["Moment2"] + 0.001 * old["Grad"] ** 2, old["Moment2Max"])
        step = first / np.sqrt(largest / (1 - old["Beta2Pow"]))
        np.testing.assert_allclose(got["Moment2Max"], largest, rtol=1e-5)
        np.testing.assert_allclose(got["Param"], old["Param"] - 0.1 * step, rtol=1e-5, atol=1e-6)


def test_gradient_scaling():
    make = Samples()
    x = make.normal(3, 19)
    cases = [Op("clip_by_norm", {"X": x}, {"max_norm": limit}) for limit in (1.0, 100.0)]
    for middle in x, np.float32([1, np.inf]), np.float32([np.nan, 1]):
        operands = {"X": [x, middle, x], "Scale": np.float32([4])}
        cases.append(Op("check_finite_and_unscale", operands, {}, {"Out": 3, "FoundInfinite": 1}))
    updates = {
        "Out": "X",
        "LossScaling": "PrevLossScaling",
        "OutGoodSteps": "InGoodSteps",
        "OutBadSteps": "InBadSteps",
    }
    attrs = {
        "incr_every_n_steps": 3,
        "decr_every_n_nan_or_inf": 2,
        "incr_ratio": 2.0,
        "decr_ratio": 0.5,
    }
    for found, scale, steps, stop in (
        (False, 8, 1, False), (False, 8, 2, False), (False, 3e38, 2, False), (True, 8, 0, False),
        (True, 8, 1, False), (True, 1.5, 1, False), (True, 8, 1, True),
    ):  # fmt: skip
        operands = {
            "X": [x, x[0]],
            "FoundInfinite": np.array([found]),
            "PrevLossScaling": np.float32([scale]),
            "InGoodSteps": np.int32([steps]),
            "InBadSteps": np.int32([steps]),
        }
        cases.append(
            Op(
                "update_loss_scaling",
                operands,
                {**attrs, "stop_update": stop},
                list(updates),
                updates=updates,
            )
        )
    check_ops(cases)
