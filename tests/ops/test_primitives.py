"""The primitives against NumPy: for every element type, on each device, and exported to Paddle."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from support import corpus, run_paddle
from support.cli import oarlock, refusal, report
from support.host_cuda import device_flags, on_host

TYPES = {"bool": "?", "u8": "u1", "i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8", "u64": "u8"}
TYPES |= {"f16": "f2", "f32": "f4", "f64": "f8", "c64": "c8", "c128": "c16"}
NAMES = {np.dtype(code): name for name, code in TYPES.items()}
# By NumPy's letters for kinds.
ANY, NUMBERS, ORDERED, BITS, INEXACT = "buifc", "uifc", "buif", "bui", "fc"
PLAIN = {"exp": "exp", "log": "log", "sqrt": "sqrt"} | {n: n for n in ("sin", "cos", "tan")}
PLAIN |= {n: n for n in ("sinh", "cosh", "tanh")}
PLAIN |= {f"a{n}": f"arc{n}" for n in ("sin", "cos", "tan", "sinh", "tanh")}
FOLDS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
ROWS, COLUMNS = np.array([2, 0, 2]), np.array([1, 3, 1], "i4")


def scattered(x, updates, combine):
    result = x.copy()
    for row, column, update in zip(ROWS, COLUMNS, updates):
        result[row, column] = FOLDS.get(combine, lambda _, new: new)(result[row, column], update)
    return result


def padded(x, value):
    result = np.full((4, 9), value, x.dtype)
    result[1:, :7:2] = x
    return result


def convolved(x, w):
    windows = sliding_window_view(x, 3, axis=2)[:, :, ::2, ::2]
    groups = [np.einsum("ncpk,ock->nop", windows[:, [g]], w[2 * g : 2 * g + 2]) for g in (0, 1)]
    return np.concatenate(groups, 1)


def cases(x, y, name):
    """(kinds that it takes, op, attributes, operands, a function that gives the result)"""
    kind = x.dtype.kind
    small = (x / 8).astype(x.dtype)
    positive = np.abs(x) + 1 if kind == "f" else x
    each = lambda function, z: np.vectorize(function)(z.astype("f8"))  # noqa: E731
    for ours, theirs in PLAIN.items():
        z = positive if ours in ("log", "sqrt") else small
        yield INEXACT, ours, "", [z], lambda z=z, theirs=theirs: getattr(np, theirs)(z)
    for same in "floor", "ceil", "trunc", "round", "expm1":
        yield "f", same, "", [x], lambda same=same: getattr(np, same)(x)
    yield from [
        (NUMBERS, "neg", "", [x], lambda: -x),
        (NUMBERS, "abs", "", [x], lambda: np.abs(x)),
        ("c", "real", "", [x], lambda: x.real),
        ("c", "imag", "", [x], lambda: x.imag),
        (BITS, "not", "", [x], lambda: ~x),
        ("f", "log1p", "", [small], lambda: np.log1p(small)),
        ("f", "acosh", "", [positive], lambda: np.arccosh(positive)),
        ("f", "erf", "", [x], lambda: each(math.erf, x)),
        ("f", "lgamma", "", [positive], lambda: each(math.lgamma, positive)),
        ("f", "i0e", "", [x], lambda: np.i0(x.astype("f8")) * np.exp(-np.abs(x.astype("f8")))),
        (ANY, "add", "", [x, y], lambda: x + y),
        (NUMBERS, "sub", "", [x, y], lambda: x - y),
        (ANY, "mul", "", [x, y], lambda: x * y),
        (NUMBERS, "div", "", [x, y], lambda: x / y if kind in INEXACT else np.trunc(x / y)),
        ("uif", "rem", "", [x, y], lambda: np.fmod(x, y)),
        ("uif", "pow", "", [x, np.full_like(x, 3)], lambda: x * x * x),
        (ORDERED, "max", "", [x, y], lambda: np.maximum(x, y)),
        (ORDERED, "min", "", [x, y], lambda: np.minimum(x, y)),
        ("f", "atan2", "", [x, y], lambda: np.arctan2(x, y)),
        (BITS, "and", "", [x, y], lambda: x & y),
        (BITS, "or", "", [x, y], lambda: x | y),
        (BITS, "xor", "", [x, y], lambda: x ^ y),
        (ANY, "compare", 'relation = "=="', [x, y], lambda: x == y),
        (ANY, "compare", 'relation = "!="', [x, y], lambda: x != y),
        (ORDERED, "compare", 'relation = "<"', [x, y], lambda: x < y),
        (ORDERED, "compare", 'relation = "<="', [x, y], lambda: x <= y),
        (ANY, "select", "", [x.real > 1, x, y], lambda: np.where(x.real > 1, x, y)),
        (ORDERED, "convert", 'type = "f64"', [x], lambda: x.astype("f8")),
        (ANY, "stop_gradient", "", [x], lambda: x),
        (ANY, "constant", f'elements = [1, 0], shape = [2], type = "{name}"', [], lambda: [1, 0]),
        (NUMBERS, "iota", f'shape = [2, 3], axis = 1, type = "{name}"', [], lambda: [range(3)] * 2),
        (ANY, "dim", "axis = 1", [x], lambda: 4),
        (
            ANY,
            "broadcast",
            "shape = [3, 2, 4], axes = [0, 2]",
            [x[:, :1]],
            lambda: np.broadcast_to(x[:, :1, None], (3, 2, 4)),
        ),
        (ANY, "reshape", "shape = [-1, 2]", [x, [np.int64(6)]], lambda: x.reshape(6, 2)),
        (ANY, "transpose", "order = [1, 0]", [x], lambda: x.T),
        (ANY, "reverse", "axes = [1]", [x], lambda: x[:, ::-1]),
        (
            ANY,
            "slice",
            "starts = [-1, 0], shape = [2, 2], steps = [1, 3]",
            [x, [np.int64(1)]],
            lambda: x[1:, ::3],
        ),
        (
            ANY,
            "pad",
            "before = [1, 0], after = [0, 2], between = [0, 1]",
            [x, y[0, 0]],
            lambda: padded(x, y[0, 0]),
        ),
        (ANY, "concat", "axis = 1", [[x, y[:, :1]]], lambda: np.hstack([x, y[:, :1]])),
        (ANY, "gather", "", [x, [ROWS, COLUMNS]], lambda: x[ROWS, COLUMNS]),
        (ANY, "gather", "axis = 1", [x, [COLUMNS]], lambda: x[:, COLUMNS]),
        (ANY, "gather", "axis = 1, batch = 1", [x, [COLUMNS]], lambda: x[range(3), COLUMNS]),
        ("b", "nonzero", "", [x.ravel()], lambda: np.flatnonzero(x)),
        (ORDERED, "sort", "axis = 1", [x], lambda: np.argsort(x, 1, kind="stable")),
        (NUMBERS, "dot", "", [x, y.T], lambda: x @ y.T),
        (
            "uif",
            "conv",
            "strides = [2], dilations = [2], groups = 2",
            [x.reshape(1, 2, 6), y[:2].reshape(4, 1, 2)],
            lambda: convolved(x.reshape(1, 2, 6), y[:2].reshape(4, 1, 2)),
        ),
        ("c", "fft", "axis = 0", [x], lambda: np.fft.fft(x, axis=0)),
        ("c", "fft", "axis = 1, inverse = true", [x], lambda: np.fft.ifft(x) * 4),
    ]
    for combine in *FOLDS, "set":
        kinds = ORDERED if combine in ("max", "min") else ANY
        how, fold = f'combine = "{combine}"', FOLDS.get(combine)
        operands = [x, y[0, :3], [ROWS, COLUMNS]]
        yield kinds, "scatter", how, operands, lambda c=combine: scattered(x, y[0, :3], c)
        if fold:
            yield kinds, "reduce", f"{how}, axes = [0]", [x], lambda f=fold: f.reduce(x, 0, x.dtype)
            yield kinds, "scan", f"{how}, axis = 1", [x], lambda f=fold: f.accumulate(x, 1, x.dtype)
            window = f"{how}, sizes = [2], strides = [1], dilations = [2]"
            yield kinds, "window", window, [x], lambda f=fold: f(x[:, :2], x[:, 2:])


OWN_TYPE = {"compare": "?", "convert": "f8", "dim": "i8", "nonzero": "i8", "sort": "i8"}


def program(name, folder):
    """Writes every case for one element type, and returns the expected results."""
    dtype, random = np.dtype(TYPES[name]), np.random.default_rng(1)
    # Distinct, since Paddle's sort promises no order among equals; halves test rounding.
    x, y = (random.permutation(12).reshape(3, 4) + 1 for _ in "xy")
    if dtype.kind in "ifc":
        x, y = x - 6, np.where(y > 6, y - 6, y - 7)
    if dtype.kind in INEXACT:
        x, y = (x / 2 + 1j * y / 4, y - 1j * x) if dtype.kind == "c" else (x / 2, y)
    x, y = (x % 2 == 0, y % 3 == 0) if name == "bool" else (x.astype(dtype), y.astype(dtype))
    lines, inputs, want = [], {}, {}

    def fed(operand):
        if isinstance(operand, list):
            return f"[{', '.join(map(fed, operand))}]"
        key = f"in{len(inputs)}"
        inputs[key] = np.array(operand, order="C")
        lines.append(f"%{key} = feed : {NAMES[operand.dtype]}{list(operand.shape)}")
        return f"%{key}"

    for kinds, op, attrs, operands, compute in cases(x, y, name):
        if dtype.kind not in kinds:
            continue
        result = f"{op}{len(want)}"
        given = ", ".join(map(fed, operands))
        lines.append(f"%{result} = prim.{op}({given}) {{{attrs}}}")
        real = x.real.dtype if op in ("abs", "real", "imag") else dtype
        want[result] = np.asarray(compute()).astype(OWN_TYPE.get(op, real))
    lines.append("fetch " + ", ".join(f"%{result}" for result in want))
    (folder / "model.oir").write_text("\n".join(lines))
    np.savez(folder / "inputs.npz", **inputs)
    return want


def assert_right(got, want, name):
    tolerance = {"f16": 4e-3, "f64": 1e-12, "c128": 1e-12}.get(name, 2e-6)
    corpus.assert_close(got, want, tolerance, tolerance)


@pytest.mark.parametrize("name", TYPES)
def test_each_device_gives_numpys_values(name, tmp_path):
    want = program(name, tmp_path)
    files = [tmp_path / "model.oir", "--input", tmp_path / "inputs.npz", "-o", tmp_path / "out.npz"]
    for flags in device_flags():
        (on_host if "cuda" in flags else oarlock)("run", *files, "-p", "none", "--sanitize", *flags)
        assert_right(dict(np.load(tmp_path / "out.npz")), want, name)


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_stock_paddle_runs_the_export(name, tmp_path):
    want = program(name, tmp_path)
    oarlock("opt", tmp_path / "model.oir", "-o", tmp_path / "stock.pdmodel")
    stock, scope = run_paddle.DescProgram(tmp_path / "stock.pdmodel"), run_paddle.core.Scope()
    if stock.state:  # Paddle has no op that lists the elements of an f64 constant.
        run_paddle.load_weights(scope, stock.state, tmp_path / "stock.pdiparams")
    assert_right(stock.step(scope, dict(np.load(tmp_path / "inputs.npz")), list(want)), want, name)


def test_every_primitive_has_a_case():
    x = np.ones((3, 4), "f4")
    tested = {f"prim.{op}" for _, op, *_ in cases(x, x, "f32")}
    # These are what Paddle's ops of the same meaning are made of, and are tested through them.
    tested |= {f"prim.{op}" for op in "complex erfinv i1e nextafter polygamma random".split()}
    assert {name for name, op in report("ops").items() if op["primitive"]} == tested


@pytest.mark.parametrize(
    "op, message",
    [
        ("prim.add(%x, %i)", "differ in their element types"),
        ("prim.add(%x, %y)", "the shapes [2,3] and [3] differ"),
        ("prim.exp(%i)", "whose element type the op does not take"),
        ("prim.slice(%y) {starts = [2], shape = [2]}", "lies outside f32[3]"),
        ("prim.reshape(%y) {shape = [-1]}", "an operand for each -1"),
        ("prim.gather(%y, [%i])", "7 is out of range"),
        ("prim.div(%i, %i)", "integer division by zero"),
        ('prim.reduce(%x) {axes = [1, 0], combine = "add"}', "must rise"),
    ],
)
def test_what_does_not_fit_is_refused(op, message, tmp_path):
    (tmp_path / "model.oir").write_text(
        "var %x : f32[2,3] persistable = 1\nvar %y : f32[3] persistable = 1\n"
        f"var %i : i64[2] persistable = [0, 7]\n%out = {op}\nfetch %out"
    )
    for device in "cpu", "reference":
        assert message in refusal("run", tmp_path / "model.oir", "-p", "none", "--device", device)
