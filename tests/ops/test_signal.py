"""Complex numbers, Fourier transforms and frames, against stock Paddle."""

import itertools

import numpy as np
import pytest

from support.op_check import Op, check_ops
from support.samples import Samples


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_parts(dtype):
    make = Samples()
    z = make.complex(3, 4, dtype=dtype)
    x = make.normal(3, 2, dtype=dtype)
    z[0, 0] = x[0, 0] = 0
    cases = [Op(op, {"X": z}, grad=["X"]) for op in "real imag conj angle abs as_real".split()]
    cases += [Op(op, {"X": x}, grad=["X"]) for op in ("conj", "angle", "as_complex")]
    cases.append(Op("complex", {"X": x, "Y": x[1]}, grad=["X", "Y"]))
    check_ops(cases)


def test_arithmetic():
    make = Samples()
    x, y = make.complex(2, 1, 3), make.complex(4, 1)
    cases = [
        Op(f"elementwise_{name}", {"X": x, "Y": y}, grad=["X", "Y"])
        for name in ("add", "sub", "mul", "div")
    ]
    functions = "exp sin cos tan tanh sinh cosh asin atan sigmoid silu".split()
    cases += [Op(op, {"X": x}, grad=["X"]) for op in functions]
    cases += [Op(op, {"X": x}, {"dim": [2]}, grad=["X"]) for op in ("reduce_sum", "reduce_mean")]
    cases += [
        Op("scale", {"X": x}, {"scale": 2.0, "bias": 1.0}),
        Op("sum", {"X": [x, x * x]}),
        Op("cumprod", {"X": x}, {"dim": 2}),
        Op("logical_not", {"X": np.complex64([0, 1j, 1])}, truth={"Out.out0": np.bool_([1, 0, 0])}),
    ]
    check_ops(cases)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_transforms(dtype):
    make = Samples()
    z, x = make.complex(3, 4, 5, dtype=dtype), make.normal(3, 4, 5, dtype=dtype)
    cases = []
    for axes, normalization, forward in itertools.product(
        [[1], [2], [2, 0]], ["backward", "forward", "ortho"], [True, False]
    ):
        attrs = {"axes": axes, "normalization": normalization, "forward": forward}
        odd = 2 * z.shape[axes[-1]] - 1
        cases += [
            Op("fft_c2c", {"X": z}, attrs, grad=["X"]),
            Op("fft_r2c", {"X": x}, attrs | {"onesided": True}, grad=["X"]),
            Op("fft_r2c", {"X": x}, attrs | {"onesided": False}, grad=["X"]),
            Op("fft_c2r", {"X": z}, attrs, grad=["X"]),
            Op("fft_c2r", {"X": z}, attrs | {"last_dim_size": odd}, grad=["X"]),
        ]
    check_ops(cases, ["copies"])


def test_any_length():
    make = Samples()
    attrs = {"axes": [0], "normalization": "ortho"}
    cases = [
        Op(
            "fft_c2c",
            {"X": make.complex(n, 5, dtype="f8")},
            attrs | {"forward": forward},
            atol=1e-12,
            rtol=0,
        )
        for n, forward in itertools.product([1, 2, 7, 37, 41, 82, 360, 1009], [True, False])
    ]
    check_ops(cases, ["inputs"], ["--threads", 2])


def test_frames():
    make = Samples()
    cases = []
    for axis, hop in itertools.product([0, -1], [1, 3, 5]):
        attrs = {"axis": axis, "hop_length": hop}
        for x in make.normal(11), make.normal(9, 2, 10), make.complex(8, 8):
            cases.append(Op("frame", {"X": x}, attrs | {"frame_length": 4}, grad=["X"]))
        for x in make.normal(5, 6), make.normal(6, 5, 7):
            cases.append(Op("overlap_add", {"X": x}, attrs, grad=["X"]))
    for normalized in False, True:  # Paddle cannot give both sides.
        attrs = {"n_fft": 6, "hop_length": 4, "normalized": normalized, "onesided": True}
        cases.append(
            Op("stft", {"X": make.normal(2, 19), "Window": make.normal(6)}, attrs, grad=["X"])
        )
    check_ops(cases)
