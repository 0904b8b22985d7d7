"""Gradients that Paddle 2.6 gets wrong on the CPU, checked by differences of its forward op."""

import dataclasses

import numpy as np
import pytest

from support.op_check import VARIANTS, Op, Trial, check_trials, paddle_results

random = np.random.default_rng(8)
STEP = 1e-6


def normal(*shape):
    return random.standard_normal(shape).astype(np.float32)


def rnn(mode, gates):
    states = [normal(2, 2, 2) for _ in range(2 if mode == "LSTM" else 1)]
    weights = [normal(2 * gates, 2) for _ in range(4)] + [normal(2 * gates) for _ in range(4)]
    operands = {"Input": normal(3, 2, 2), "PreState": states, "WeightList": weights}
    return Op(
        "rnn",
        operands | {"SequenceLength": np.array([1, 3], np.int32)},
        {"mode": mode, "is_bidirec": True, "hidden_size": 2, "input_size": 2},
        {"Out": 1, "State": len(states), "Reserve": 1, "DropoutState": 1},
        grad=list(operands),
        grad_from=["Out", "State"],
        ignore=["Reserve", "DropoutState"],
    )


def differences(trial):
    """The gradient of each operand, by central differences in f64."""
    values = {
        name: x.astype(np.float64) if x.dtype.kind == "f" else x
        for name, x in trial.operands.items()
    }
    inputs = {slot: [values[name] for name in names] for slot, names in trial.inputs.items()}
    forward = dataclasses.replace(trial.case, inputs=inputs, grad=())

    def loss():
        return sum(
            (y * values[f"{name}@GRAD"]).sum() for name, y in paddle_results(forward).items()
        )

    def slope(x, index):
        x[index] += STEP
        above = loss()
        x[index] -= 2 * STEP
        below = loss()
        x[index] += STEP
        return (above - below) / (2 * STEP)

    for name in (name for slot in trial.case.grad for name in trial.inputs[slot]):
        x = values[name]
        slopes = [slope(x, index) for index in np.ndindex(x.shape)]
        yield f"{name}@GRAD", np.array(slopes, np.float32).reshape(x.shape)


@pytest.mark.parametrize(
    "case",
    [
        Op("gather", {"X": normal(2, 3, 2), "Index": np.array([2, 0, 2])}, {"axis": 1}, grad=["X"]),
        rnn("LSTM", 4),
        rnn("GRU", 3),
        rnn("RNN_TANH", 1),
    ],
    ids=lambda case: case.attrs.get("mode", case.type),
)
def test_gradient(case):
    trial = Trial(case)
    trial.expected.update(differences(trial))
    check_trials([trial], VARIANTS, [])


def test_shuffle_channel_has_the_gradient_of_channel_shuffle():
    x = {"X": normal(2, 6, 1, 2)}
    trial = Trial(Op("shuffle_channel", x, {"group": 2}, grad=["X"]))
    trial.expected = paddle_results(Op("channel_shuffle", x, {"groups": 2}, grad=["X"]))
    check_trials([trial], VARIANTS, [])
