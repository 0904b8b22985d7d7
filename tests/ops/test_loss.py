"""Losses and metrics, against stock Paddle."""

import itertools

import numpy as np

from support.builder import Builder
from support.cli import refusal
from support.op_check import Op, check_ops, paddle_results, results_on_each_device
from support.samples import Samples


def probabilities(make, shape, axis=-1, dtype="f4"):
    weights = make.uniform(0.1, 1, *shape, dtype=dtype)
    return weights / weights.sum(axis, keepdims=True)


def softmax_loss(scores, label, attrs):
    operands = {"Logits": scores, "Label": label}
    return Op("softmax_with_cross_entropy", operands, attrs, ["Loss", "Softmax"], grad=["Logits"])


def test_softmax_with_cross_entropy():
    make = Samples()
    cases = []
    shapes = [
        ([5, 37], -1, "f4"),
        ([2, 3, 4, 5], 1, "f4"),
        ([3, 2500], 1, "f4"),
        ([4, 3, 2], 0, "f8"),
    ]
    for (shape, axis, dtype), use_softmax in itertools.product(shapes, [True, False]):
        scores = (
            make.normal(*shape, dtype=dtype) * 3
            if use_softmax
            else probabilities(make, shape, axis, dtype)
        )
        hard = np.take(make.integers(0, shape[axis], *shape), [0], axis)
        attrs = {"axis": axis, "use_softmax": use_softmax}
        cases.append(softmax_loss(scores, hard, attrs))
        cases.append(
            softmax_loss(scores, hard.astype("i4"), {**attrs, "ignore_index": int(hard.flat[0])})
        )
        cases.append(
            softmax_loss(
                scores, probabilities(make, shape, axis, dtype), {**attrs, "soft_label": True}
            )
        )
    extreme = np.float32([[0, 50, 1], [0, -np.inf, 1], [1, 2, 3], [np.nan, 1, 2]])
    cases.append(softmax_loss(extreme, np.int64([[0], [0], [-100], [-100]]), {}))
    check_ops(cases, flags=["--threads", 2])


def test_a_label_out_of_range_is_refused(tmp_path):
    builder = Builder()
    scores = np.zeros((2, 3), "f4")
    operands = {
        "Logits": builder.input("x", scores),
        "Label": builder.input("label", np.int64([[0], [3]])),
    }
    results = {
        "Softmax": builder.variable("p", scores),
        "Loss": builder.variable("loss", scores[:, :1]),
    }
    builder.op("softmax_with_cross_entropy", operands, results)
    builder.fetch("loss")
    assert "label 3 is out of range" in refusal(
        "run", builder.save(tmp_path), "--input", tmp_path / "inputs.npz"
    )


def test_class_losses():
    make = Samples()
    x = probabilities(make, [6, 5])
    hard = make.integers(0, 5, 6, 1)
    cases = [
        Op(
            "cross_entropy",
            {"X": x, "Label": x[::-1].copy()},
            {"soft_label": True},
            ["Y"],
            grad=["X"],
        )
    ]
    for label, ignored in (hard, -100), (hard, int(hard[0, 0])), (hard[:, 0], -100):
        operands, attrs = {"X": x, "Label": label}, {"ignore_index": ignored}
        cases.append(Op("cross_entropy", operands, attrs, ["Y"], grad=["X"]))
        cases.append(Op("cross_entropy2", operands, attrs, ["Y", "XShape", "MatchX"], grad=["X"]))
    for reduction, rest in itertools.product(["none", "mean", "sum"], [(), (2, 3)]):
        operands = {"X": make.normal(6, 5, *rest), "Label": make.integers(0, 5, 6, *rest)}
        # For an ignored label, Paddle writes a zero at that position of Out even if Out is one
        # number, past the end of its buffer. So only the first label of a reduction is ignored.
        if reduction != "none":
            operands["Label"][operands["Label"] == 1] = 2
            operands["Label"].flat[0] = 1
        for more, ignored in ({}, -100), ({"Weight": make.uniform(0, 1, 5)}, 1):
            attrs = {"reduction": reduction, "ignore_index": ignored}
            cases.append(
                Op("nll_loss", {**operands, **more}, attrs, ["Out", "Total_weight"], grad=["X"])
            )
    ranked = {"Out": x[:, :2].copy(), "Indices": np.argsort(-x)[:, :2].copy(), "Label": hard}
    cases.append(Op("accuracy", ranked, {}, ["Accuracy", "Correct", "Total"]))
    check_ops(cases)


def test_element_losses():
    make = Samples()
    x, p, q = make.normal(6, 7) * 4, make.uniform(0, 1, 6, 7), make.uniform(0, 1, 6, 7)
    p[0, :2] = 0, 1
    cases = [
        Op("bce_loss", {"X": p, "Label": q}, grad=["X"]),
        Op(
            "log_loss",
            {"Predicted": p[:, :1].copy(), "Labels": q[:, :1].copy()},
            {"epsilon": 1e-4},
            ["Loss"],
            grad=["Predicted"],
        ),
        Op("huber_loss", {"X": x, "Y": q}, {"delta": 1.5}, ["Out", "Residual"], grad=["X", "Y"]),
        Op("label_smooth", {"X": p}, {"epsilon": 0.1}, grad=["X"]),
        Op("label_smooth", {"X": p, "PriorDist": q[:1]}, {"epsilon": 0.1}, grad=["X"]),
    ]
    for reduction in "none", "mean", "sum", "batchmean":
        cases.append(
            Op("kldiv_loss", {"X": x, "Target": p}, {"reduction": reduction}, ["Loss"], grad=["X"])
        )
    label = np.where(q < 0.2, np.float32(-100), q)
    for normalize in False, True:
        operands = {"X": x, "Label": label}
        cases.append(
            Op("sigmoid_cross_entropy_with_logits", operands, {"normalize": normalize}, grad=["X"])
        )
    check_ops(cases)


def test_ranking_and_margin_losses():
    make = Samples()
    x, y, side = make.normal(19, 1) * 2, make.normal(19, 1), make.integers(0, 2, 19, 1, dtype="f4")
    scores, label = make.normal(6, 5), make.integers(0, 5, 6, 1)
    cases = [
        Op("hinge_loss", {"Logits": x, "Labels": side}, {}, ["Loss"], ["Logits"]),
        Op("rank_loss", {"Label": side, "Left": x, "Right": y}, grad=["Left", "Right"]),
        Op("modified_huber_loss", {"X": x, "Y": side}, {}, ["Out", "IntermediateVal"], ["X"]),
        Op("bpr_loss", {"X": scores, "Label": label}, {}, ["Y"], ["X"]),
        *(Op("identity_loss", {"X": scores}, {"reduction": how}, grad=["X"]) for how in range(3)),
    ]
    check_ops(cases)


def test_margin_cross_entropy():
    """Paddle has it only for GPUs, so the oracle is its plain loss of the changed scores."""
    make = Samples()
    x, label = make.uniform(-0.9, 0.9, 6, 5), make.integers(0, 5, 6, 1)
    own, angle = np.arange(5) == label, 1.5 * np.arccos(x) + 0.25
    scores = 8 * np.where(own, np.cos(angle) - 0.125, x)
    slopes = 8 * np.where(own, 1.5 * np.sin(angle) / np.sqrt(1 - x * x), 1)
    plain = paddle_results(softmax_loss(scores, label, {}))
    want = {"Loss": plain["Loss.out0"], "Softmax": plain["Softmax.out0"]}
    want["Logits@GRAD"] = plain["Logits.0@GRAD"] * slopes
    builder = Builder()
    operands = {"Logits": builder.input("x", x), "Label": builder.input("label", label[:, 0])}
    for name, array in want.items():
        builder.variable(name, array)
    dloss = np.random.default_rng(0).standard_normal((6, 1)).astype("f4")  # As op_check draws it.
    attrs = {"margin1": 1.5, "margin2": 0.25, "margin3": 0.125, "scale": 8.0}
    builder.op("margin_cross_entropy", operands, {"Loss": "Loss", "Softmax": "Softmax"}, **attrs)
    operands |= {"Softmax": "Softmax", "Loss@GRAD": builder.input("dloss", dloss)}
    builder.op("margin_cross_entropy_grad", operands, {"Logits@GRAD": "Logits@GRAD"}, **attrs)
    for name in want:
        builder.fetch(name)
    for got in results_on_each_device(builder):
        for name, array in want.items():
            np.testing.assert_allclose(got[name], array, rtol=1e-4, atol=1e-5)


def test_spectral_norm():
    make = Samples()
    weight = make.normal(3, 4, 2)
    check_ops(
        Op(
            "spectral_norm",
            {"Weight": weight, "U": make.normal(rows), "V": make.normal(24 // rows)},
            {"dim": dim, "power_iters": iterations},
        )
        for (dim, rows), iterations in itertools.product([(0, 3), (1, 4)], [0, 1, 3])
    )


def test_connectionist_temporal_classification():
    make = Samples()
    cases = []
    for blank, by_times, dtype in (0, False, "f4"), (5, True, "f4"), (0, False, "f8"):
        operands = {
            "Logits": make.normal(9, 4, 6, dtype=dtype) * 2,
            "Label": np.int32([[1, 2, 2, 3], [4, 4, 4, 1], [3, 1, 1, 1], [2, 2, 2, 2]]),
            "LogitsLength": np.int64([9, 6, 4, 5]),
            "LabelLength": np.int64([4, 3, 0, 4]),  # The last cannot be aligned.
        }
        attrs = {"blank": blank, "norm_by_times": by_times}
        cases.append(Op("warpctc", operands, attrs, ["Loss", "WarpCTCGrad"], grad=["Logits"]))
    check_ops(cases)


def test_data_norm():
    make = Samples()
    x = make.normal(5, 6)
    x[1, 0] = x[2, 3] = x[3, 3] = 0
    statistics = {
        name: make.uniform(1, 9, 6) for name in ("BatchSize", "BatchSum", "BatchSquareSum")
    }
    affine = {"scale_w": make.normal(6), "bias": make.normal(6)}
    plain = {"scale_w": [], "bias": []}
    variants = [(plain, {}), (plain, {"slot_dim": 3}), (affine, {"enable_scale_and_shift": True})]
    check_ops(
        Op(
            "data_norm",
            {"X": x, **statistics, **more},
            attrs,
            ["Y", "Means", "Scales"],
            # For X with slots, see test_differences.py.
            grad=[*statistics, *more] + ["X"] * ("slot_dim" not in attrs),
        )
        for more, attrs in variants
    )


def test_ops_that_paddle_has_dropped():
    make = Samples()
    x, y = make.normal(4, 19), make.normal(4, 19)
    size = np.abs(x - y)
    want = {
        "cosine": (x @ y[0] / np.linalg.norm(x, axis=1) / np.linalg.norm(y[0]))[:, None],
        "smooth": np.where(size < 0.25, 2 * size**2, size - 0.125).sum(1, keepdims=True),
    }
    builder = Builder()
    for name, array in {"x": x, "y": y, "row": y[:1]}.items():
        builder.input(name, array)
    for name, array in want.items():
        builder.variable(name, array)
    builder.op("cos_sim", {"X": "x", "Y": "row"}, {"Out": "cosine"})
    builder.op("smooth_l1_loss", {"X": "x", "Y": "y"}, {"Out": "smooth"}, sigma=2.0)
    for name in want:
        builder.fetch(name)
    for got in results_on_each_device(builder):
        for name, array in want.items():
            np.testing.assert_allclose(got[name], array, rtol=1e-5, atol=1e-6)
