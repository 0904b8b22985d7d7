"""Kernels that are generated from primitives give what the reference gives for each by itself."""

import numpy as np
import pytest

from support.cli import oarlock, refusal, report
from support.host_cuda import needs_toolkit, on_host

# Shapes, each with the kinds of step that are drawn. Reductions and arithmetic alone make the
# GPU's kernels of several passes: with as many rows as columns, and rows that need many blocks.
FORMS = {
    "any": ([3, 4, 5], range(12)),
    "square": ([8, 8, 8], [3, 3, 7, 8, 10, 10, 10]),
    "long": ([2, 5, 1200], [3, 3, 8, 10, 10, 10]),
}


class Region:
    """Draws primitives on values of several shapes and element types, as lines of text."""

    def __init__(self, seed, dtypes, shape, kinds):
        self.random = np.random.default_rng(seed)
        self.dtypes = dtypes
        self.lines = []
        self.shape = shape
        self.kinds = kinds
        self.values = [("%a", "f32", shape), ("%b", "f32", shape)]

    def add(self, op, operands, dtype, shape, /, **attrs):
        name = f"%v{len(self.values)}"
        listed = ", ".join(f"{key} = {value}".replace("'", '"') for key, value in attrs.items())
        self.lines.append(f"{name} = prim.{op}({operands})" + (f" {{{listed}}}" if attrs else ""))
        self.values.append((name, dtype, list(shape)))
        return name

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def like(self, dtype, shape):
        """An earlier value, converted, cut and repeated to fit."""
        name, own, dims = self.pick(self.values)
        if own != dtype:
            name = self.add("convert", name, dtype, dims, type=repr(dtype))
        if dims == shape:
            return name
        cut = [new if new <= old else 1 for old, new in zip(dims, shape)]
        starts = [old - new for old, new in zip(dims, cut)]
        name = self.add("slice", name, dtype, cut, starts=starts, shape=cut)
        return self.add("broadcast", name, dtype, shape, shape=shape, axes=[0, 1, 2])

    def step(self):
        x, dtype, shape = self.pick(self.values[-3:])
        axis = int(self.random.integers(3))
        others = lambda length: [*shape[:axis], length, *shape[axis + 1 :]]  # noqa: E731
        match self.pick(self.kinds):
            case 0:
                order = self.random.permutation(3).tolist()
                self.add("transpose", x, dtype, [shape[i] for i in order], order=order)
            case 1:
                self.add("reverse", x, dtype, shape, axes=[axis])
            case 2:
                self.add("reshape", x, dtype, shape[::-1], shape=shape[::-1])
            case 3:
                rest = shape[:axis] + shape[axis + 1 :]
                combine = repr(self.pick(["add", "max", "min"]))
                folded = self.add("reduce", x, dtype, rest, axes=[axis], combine=combine)
                self.add("reshape", folded, dtype, others(1), shape=others(1))
                del self.values[-2]
                self.values.append(self.values[-1])
            case 4:
                part = self.like(dtype, others(2))
                self.add("concat", f"[{x}, {part}]", dtype, others(shape[axis] + 2), axis=axis)
            case 5:
                value = self.add(
                    "constant", "", dtype, [], elements=[1.0], shape=[], type=repr(dtype)
                )
                self.values[-1] = (x, dtype, shape)
                ones = [int(i == axis) for i in range(3)]
                widths = {"before": ones, "after": [0, 0, 0], "between": ones}
                self.add("pad", f"{x}, {value}", dtype, others(2 * shape[axis]), **widths)
            case 6:
                self.add("iota", "", "i64", shape, shape=shape, axis=axis, type='"i64"')
            case 7:
                target = self.pick(self.dtypes)
                self.add("convert", x, target, shape, type=repr(target))
            case 8:
                y = self.like(dtype, shape)
                test = self.add("compare", f"{x}, {y}", "bool", shape, relation='"<"')
                self.add("select", f"{test}, {y}, {self.like(dtype, shape)}", dtype, shape)
            case 9 if dtype == "f32":
                self.add("scan", x, dtype, shape, axis=axis, combine='"max"')
            case _:
                function = self.pick(["add", "max", "min"] + ["sub"] * (dtype != "bool"))
                self.add(function, f"{x}, {self.like(dtype, shape)}", dtype, shape)

    def fusion(self, name, steps):
        """Its result has the type of its operands, so that it may lie on one."""
        for _ in range(steps):
            self.step()
        self.values = self.values[:2] + self.values[-2:] + [self.values[-1]] * len(self.values)
        shape = self.shape
        self.add("add", f"{self.like('f32', shape)}, {self.like('f32', shape)}", "f32", shape)
        return "\n".join(
            [
                f"%{name}.x = prim.neg(%x)\n%{name}.y = prim.neg(%y)",
                f"%{name}.f = fusion([%{name}.x, %{name}.y]) "
                f"bound(%a : f32{shape}, %b : f32{shape}) {{",
                *self.lines,
                f"yield {self.values[-1][0]}\n}}\n%{name} = prim.neg(%{name}.f)\nfetch %{name}",
            ]
        )


def outputs(folder, *flags):
    given = ["--input", folder / "in.npz", "-o", folder / "out.npz", "-p", "none"]
    (on_host if "cuda" in flags else oarlock)("run", folder / "program.oir", *given, *flags)
    return dict(np.load(folder / "out.npz"))


def write(folder, lines, **inputs):
    (folder / "program.oir").write_text("\n".join(lines) + "\n")
    np.savez(folder / "in.npz", **inputs)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_toolkit)])
@pytest.mark.parametrize(("form", "seed"), [("any", 0), ("any", 1), ("square", 2), ("long", 3)])
def test_drawn_regions(device, form, seed, tmp_path):
    """Small integers keep every sum exact, so the order of a reduction does not matter."""
    dtypes = ["f32", "i64", "i32", "bool", "f64", "i8"]
    shape, kinds = FORMS[form]
    regions = [Region(100 * seed + i, dtypes, shape, kinds) for i in range(40)]
    fusions = [
        region.fusion(f"r{i}", 2 + i % (40 if form == "any" else 12))
        for i, region in enumerate(regions)
    ]
    x, y = np.random.default_rng(seed).integers(-9, 10, [2, *shape]).astype(np.float32)
    write(tmp_path, [f"%x = feed : f32{shape}", f"%y = feed : f32{shape}", *fusions], x=x, y=y)
    expected = outputs(tmp_path, "--device", "reference", "--memory", "fresh")
    actual = outputs(tmp_path, "--device", device, "--sanitize")
    for name, value in expected.items():
        np.testing.assert_array_equal(actual[name], value, err_msg=name)


def test_a_narrow_integer_wraps_before_it_is_compared(tmp_path):
    region = '%s = prim.add(%a, %a)\n%t = prim.compare(%s, %a) {relation = "<"}\nyield %t'
    lines = ["%x = feed : i32[2]", f"%y = fusion([%x]) bound(%a : i32[2]) {{\n{region}\n}}"]
    write(tmp_path, [*lines, "fetch %y"], x=np.int32([1, 2**30]))
    assert outputs(tmp_path)["y"].tolist() == [False, True]


@pytest.mark.parametrize(
    "op, message",
    [
        ("prim.div(%x, %x)", "integer division by zero"),
        ("prim.rem(%x, %x)", "integer division by zero"),
        ("prim.gather(%x, [%x])", "the index 2 is out of range"),
        ('prim.scatter(%x, %x, [%x]) {combine = "set"}', "the index 2 is out of range"),
    ],
)
def test_errors_of_the_run(op, message, tmp_path):
    write(tmp_path, ["%x = feed : i64[2]", f"%y = {op}", "fetch %y"], x=np.int64([0, 2]))
    assert message in refusal("run", tmp_path / "program.oir", "--input", tmp_path / "in.npz")


def test_a_size_that_depends_on_data(tmp_path):
    region = "%p = prim.nonzero(%a)\n%q = prim.add(%p, %p)\nyield %q"
    lines = ["%x = feed : bool[4]", f"%y = fusion([%x]) bound(%a : bool[4]) {{\n{region}\n}}"]
    write(tmp_path, [*lines, "fetch %y"], x=np.array([False, True, False, True]))
    assert outputs(tmp_path)["y"].tolist() == [2, 6]


def test_an_op_is_listed_for_the_gpu_if_its_body_runs_there():
    devices = {name: op["devices"] for name, op in report("ops").items()}
    assert devices["softsign"] == devices["prim.exp"] == devices["fusion"] == ["cpu", "cuda"]
    assert devices["prim.nonzero"] == devices["where_index"] == ["cpu"]
