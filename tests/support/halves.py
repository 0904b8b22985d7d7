"""Arrays in half precision, and random programs in int8."""

from typing import Any

import numpy as np

import oarlock
from oarlock import op
from oarlock._arrays import rounded


def as_half(array: Any, half: str) -> Any:
    """Leaves integers alone. A bf16 is given as its bits."""
    return rounded(array, half)


def floats_of(array: Any) -> Any:
    if array.dtype == np.uint16:
        return (array.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return array.astype(np.float32) if array.dtype == np.float16 else array


def relative_error(got: Any, want: Any) -> float:
    return float(np.linalg.norm(np.float64(got) - want) / np.linalg.norm(np.float64(want)))


def quantized(seed: int) -> tuple[oarlock.Model, dict[str, Any]]:
    """A convolution or a product with random sizes, and inputs on which every sum is exact."""
    random = np.random.default_rng(seed)

    def pick(*choices: Any) -> Any:
        return choices[random.integers(len(choices))]

    model = oarlock.Model()
    with model.edit() as edit:
        convolves, transposed = seed % 2, pick(False, True)
        groups = pick(1, 1, 2) if convolves else 1
        inputs, outputs = groups * pick(1, 3, 4, 18, 67), groups * pick(1, 7, 16, 40, 70)
        if convolves:
            shape, dims, axis = (
                [2, inputs, 7, 9],
                [outputs, inputs // groups, *pick([1, 1], [3, 2])],
                0,
            )
        else:
            shape = [pick(1, 2, 5, 13), 3, inputs * pick(1, 9)]
            dims, axis = ([outputs, shape[2]], 0) if transposed else ([shape[2], outputs], 1)
        x: Any = edit.input("x", shape, "float32")
        x = op.relu(x) if pick(False, True) else x
        one = op.const(np.array([127], np.float32))
        if pick(True, True, False):
            steps = op.quantize_linear(
                x, edit.weight("s", np.array([127], "f")), one, quant_axis=-1, round_type=pick(0, 1)
            )
            x = op.dequantize_linear(
                steps, edit.weight("t", np.array([127], "f")), one, quant_axis=-1
            )
        scales = edit.weight("scales", (127 * 2.0 ** random.integers(-3, 3, outputs)).astype("f"))
        integers = random.choice([-128, -127, -3, 0, 1, 127], dims).astype(
            pick(np.int8, np.float32)
        )
        w = op.dequantize_linear(edit.weight("w", integers), scales, scales, quant_axis=axis)
        if convolves:
            y = op.conv2d(
                x, w, groups=groups, paddings=pick([0, 0], [1, 2]), strides=pick([1, 1], [2, 1])
            )
        else:
            y = op.matmul_v2(x, w, trans_y=transposed)
        edit.output(y, "y")
    return model, {"x": random.choice([-200, -128, -2.5, 0, 0.5, 1.5, 127, 300], shape).astype("f")}


def check_quantized(seeds: range) -> None:
    integers = 0
    for seed in seeds:
        model, inputs = quantized(seed)
        want = model.run(inputs, device="reference", pipeline="none")["y"]
        for threads in 1, 2:
            got = model.run(inputs, threads=threads)["y"]
            np.testing.assert_allclose(
                got, want, 1e-6, 1e-6 * np.abs(want).max(), err_msg=str(seed)
            )
        model.apply("run")
        assert any("WeightScale" in each.inputs for each in model.walk()), seed
        integers += "input_scale = 127" in str(model)
    assert integers > len(seeds) / 4
