"""Prints docs/ops.md, from `oarlock ops --json`."""
# ruff: noqa: E501

from typing import Any

from support.cli import report

HEAD = """\
# Ops

To see whether a model's ops run, use `oarlock info MODEL`; to see one op's slots and attributes, `oarlock ops TYPE`.
This page lists every op type that has a *schema*, which is its definition. An op without one is carried through
every pass, but cannot run. `./dev docs` generates the page from `oarlock ops --json`.

Most ops have a *body*, which builds them from primitives and so says what they mean. `oarlock opt MODEL -p decompose`
shows a program in that form. The other ops are *opaque*: their meaning is only in their kernels.

## Primitives

A primitive neither broadcasts nor converts its operands, and rounds each result once, to the nearest. Integers wrap.
Axes count from 0. In a list of sizes or positions, each -1 stands for the next operand of a slot such as `Sizes`, which
has the type `i64[]`.

| `prim.` | result |
|---|---|
| `add`, `mul`, `exp` and the other scalar functions | As in C. `max` and `min` pass a NaN on, `round` takes a half to the even neighbour, and an integer `div` or `rem` by zero is an error. Of bools, `add` is "or" and `mul` "and". `i0e` and `i1e` are Bessel functions times `exp(-abs(x))`, and `polygamma` takes the order first |
| `compare` | Bools, by the `relation` `==`, `!=`, `<` or `<=` |
| `select` | `X` where `Test` is true, and otherwise `Y` |
| `convert` | `X` in another element `type`. A float is cut towards zero, and a complex number loses its imaginary part |
| `stop_gradient` | `X`, which gets no gradient this way |
| `constant` | The listed `elements`; one fills the whole `shape` |
| `iota` | Each element's position along `axis` |
| `dim` | The length of `axis` |
| `broadcast` | Axis i of `X` becomes `axes[i]` of `shape`. It has that length, or else 1 |
| `reshape`, `transpose`, `reverse`, `concat` | As in NumPy |
| `slice` | A block of `shape`, from `starts` on, in `steps`. It must lie inside `X` |
| `pad` | `X` with `Value` put `before`, `after` and `between` its elements |
| `gather` | `X[..., i, j, ...]` from `axis` on, with one operand for each index. The first `batch` axes of the indices are those of `X`. An index out of range is an error |
| `scatter` | `X`, with `Updates` combined in order with the elements that `gather` would pick: by `add`, `mul`, `max`, `min` or `set` |
| `nonzero` | The positions in a vector that are true |
| `reduce` | The elements combined along `axes`, which are dropped |
| `scan` | Each element combined with those before it along `axis` |
| `window` | The elements combined in each window of the last axes that lies wholly inside `X` |
| `sort` | The positions that put `X` in order along `axis`. Equal elements keep their order, and NaN is the largest |
| `dot` | The matrix product over the last two axes |
| `conv` | A convolution without padding, of `[batch, channels, ...]` by `[outputs, channels / groups, ...]` |
| `fft` | The discrete Fourier transform along `axis`. Neither direction divides by the length |
| `random` | Uniform numbers in [0, 1) |

## Opaque ops

| ops | why they have no body |
|---|---|
"""

ALL = """
## All ops

- A slot with `?` is optional, and one with `*` takes a list.
- `cuda` means that the op can run on a GPU. For a form that cannot, `plan --device cuda` gives the reason.
- `Out on X`: the result may overwrite that operand. `Out views X`: it may be the operand's bytes.
  `Out holds X`: the operands may be computed inside it.

| op | runs on | inputs | outputs | may share memory |
|---|---|---|---|---|
"""


def op_list(ops: dict[str, Any]) -> str:
    def code(words: list[str], separator: str = " ") -> str:
        return f"`{separator.join(words)}`" if words else ""

    def table(rows: list[list[str]]) -> str:
        return "".join(f"| {' | '.join(row)} |\n" for row in rows)

    opaque: dict[str, list[str]] = {}
    for name, op in ops.items():
        if op["opaque"]:
            opaque.setdefault(op["opaque"], []).append(name)
    rows = [
        [
            code([name]),
            " ".join(op["devices"]),
            code(op["inputs"]),
            code(op["outputs"]),
            code(op["sharing"], ", "),
        ]
        for name, op in ops.items()
    ]
    reasons = [[code(names, "`, `"), reason] for reason, names in opaque.items()]
    return HEAD + table(reasons) + ALL + table(rows)


if __name__ == "__main__":
    print(op_list(report("ops")), end="")
