"""Prints docs/ops.md, from `oarlock ops --json`."""

from typing import Any

from support.cli import report

HEAD = """\
# Ops

The op types that Oarlock has a schema for. An op without one is carried through every pass, but
cannot run. `./dev docs` generates this page from `oarlock ops --json`, which also has the
attributes and their defaults.

- A slot with `?` is optional, and one with `*` takes a list.
- `Out on X`: the result may overwrite that operand. `Out views X`: it may be the operand's bytes.
  `Out holds X`: the operands may be computed inside it.

| op | runs on | inputs | outputs | may share memory |
|---|---|---|---|---|
"""


def op_list(ops: dict[str, Any]) -> str:
    def code(words: list[str], separator: str = " ") -> str:
        return f"`{separator.join(words)}`" if words else ""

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
    return HEAD + "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    print(op_list(report("ops")), end="")
