"""Ops that make a tensor from attributes, sizes or the type of another."""

import numpy as np

from support.op_check import Op, check_ops

random = np.random.default_rng(1)
TYPES = (np.float32, np.float64, np.int32, np.int64, np.bool_)


def normal(*shape):
    return random.standard_normal(shape).astype(np.float32)


def i32(*values):
    return np.array(values, np.int32)


def test_fills():
    cases = [
        Op("fill_constant", {}, {"shape": shape, "dtype": dtype, "value": 2.5})
        for shape in ([], [0, 2], [2, 3])
        for dtype in (*TYPES, np.float16, np.uint8)
    ]
    cases += [
        Op("fill_constant", {}, {"shape": [2], "dtype": dtype, "value": 7.0, "str_value": text})
        for dtype, text in [
            (np.float32, "-inf"),
            (np.float32, "nan"),
            (np.float64, "0.1"),
            (np.int64, "123456789012"),
            (np.int32, "-3.0"),
        ]
    ]
    cases += [
        Op("fill_constant", {"ShapeTensor": i32(3, 2), "ValueTensor": normal(1)}),
        Op("fill_constant", {"ShapeTensorList": [i32(3), np.array(2)]}, {"shape": [-1, -1]}),
        Op("fill_zeros_like", {"X": normal(2, 3)}),
        Op("fill_any_like", {"X": normal(2, 3)}, {"value": -1.5}),
        Op("fill_any_like", {"X": normal()}, {"value": 3.0, "dtype": np.int64}),
        Op(
            "fill_constant_batch_size_like",
            {"Input": normal(2, 5)},
            {"shape": [4, -1, 3], "input_dim_idx": 1, "output_dim_idx": 1, "value": 1.5},
        ),
    ]
    check_ops(cases)


def test_listed_values():
    check_ops(
        Op("assign_value", {}, {"shape": [1, 2], "dtype": dtype, name: values})
        for dtype, name, values in [
            (np.float32, "fp32_values", [0.1, np.inf]),
            (np.float64, "fp64_values", [0.1, -2.0]),
            (np.int32, "int32_values", [-1, 7]),
            (np.int64, "int64_values", [2**60 + 1, -(2**63)]),
            (np.bool_, "bool_values", [1, 0]),
        ]
    )


def test_the_list_of_the_element_type_counts():
    lists = {"fp32_values": [0.5], "int32_values": [2], "int64_values": [3], "bool_values": [0]}
    dtypes = np.float32, np.int32, np.int64, np.bool_
    check_ops(Op("assign_value", {}, {"shape": [], "dtype": dtype, **lists}) for dtype in dtypes)


def test_progressions():
    def operands(slots, values, dtype):
        return {slot: np.array([value], dtype) for slot, value in zip(slots, values)}

    bounds = [(0, 5, 1), (3, 3, 1), (7, -2, -3), (1, 10, 4)]
    ranges = [(values, dtype) for values in bounds for dtype in TYPES[:4]]
    ranges += [(values, dtype) for values in [(0, 1, 0.1), (0.1, 0.7, 0.2)] for dtype in TYPES[:2]]
    cases = [Op("range", operands(("Start", "End", "Step"), *each)) for each in ranges]
    cases += [
        Op(
            "linspace",
            operands(("Start", "Stop"), (-3, 8), dtype) | {"Num": i32(count)},
            {"dtype": dtype},
        )
        for count in (1, 2, 7)
        for dtype in TYPES[:4]
    ]
    check_ops(cases)


def test_sizes():
    check_ops(
        Op(name, {slot: normal(*shape)})
        for name, slot in [("shape", "Input"), ("size", "Input"), ("is_empty", "X")]
        for shape in ([3], [2, 0], [2, 1, 4])
    )


def test_patterns():
    labels = random.integers(0, 4, (2, 3))
    cases = [
        Op("eye", {}, {"num_rows": 3}),
        Op("eye", {}, {"num_rows": 4, "num_columns": 2, "dtype": np.int64}),
        Op("one_hot_v2", {"X": labels}, {"depth": 4}),
        Op("one_hot_v2", {"X": labels.astype(np.int32), "depth_tensor": i32(5)}),
        *(Op("one_hot_v2", {"X": labels}, {"depth": 4, "dtype": dtype}) for dtype in TYPES),
        Op("meshgrid", {"X": [normal(2), normal(), normal(3)]}, outputs={"Out": 3}),
        Op("meshgrid", {"X": [normal(2), normal(4), normal(3)]}, outputs={"Out": 3}, grad=["X"]),
    ]
    for diagonal in (-5, -1, 0, 2):
        cases += [
            Op(
                "tril_triu",
                {"X": normal(2, 3, 4)},
                {"diagonal": diagonal, "lower": lower},
                grad=["X"],
            )
            for lower in (False, True)
        ]
        cases.append(Op("diag_v2", {"X": normal(3)}, {"offset": diagonal, "padding_value": 2.0}))
        cases.append(Op("diag_v2", {"X": normal(7, 4)}, {"offset": diagonal}))
    check_ops(cases)
