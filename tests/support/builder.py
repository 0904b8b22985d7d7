"""Builds a ProgramDesc of one block, holding only what it is told."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from support.descs import ELEMENTS, Lod, Rows, Value, array_of, npz_arrays, pb, write_weights
from support.run_paddle import core

Slots = Mapping[str, str | Sequence[str]]

FIELDS = {
    pb.INT: "i", pb.FLOAT: "f", pb.STRING: "s", pb.BOOLEAN: "b", pb.LONG: "l",
    pb.FLOAT64: "float64", pb.INTS: "ints", pb.FLOATS: "floats", pb.STRINGS: "strings",
    pb.BOOLEANS: "bools", pb.LONGS: "longs", pb.FLOAT64S: "float64s", pb.SCALAR: "scalar",
    pb.SCALARS: "scalars",
}  # fmt: skip
GUESSES = {
    bool: (pb.BOOLEAN, pb.BOOLEANS),
    int: (pb.INT, pb.INTS),
    float: (pb.FLOAT, pb.FLOATS),
    str: (pb.STRING, pb.STRINGS),
}


@functools.cache
def attribute_types() -> dict[str, dict[str, int]]:
    protos = (pb.OpProto.FromString(bytes(data)) for data in core.get_all_op_protos())
    return {proto.type: {attr.name: attr.type for attr in proto.attrs} for proto in protos}


def scalar(value: Any) -> Any:
    if isinstance(value, bool):
        return pb.Scalar(type=pb.Scalar.BOOLEAN, b=value)
    if isinstance(value, int):
        return pb.Scalar(type=pb.Scalar.LONG, i=value)
    return pb.Scalar(type=pb.Scalar.FLOAT64, r=value)


def attribute(op_type: str, name: str, value: Any) -> Any:
    """Of the type that Paddle declares, or else the value's. A NumPy dtype becomes its number."""
    if isinstance(value, np.dtype | type):
        value = ELEMENTS[np.dtype(value)]
    many = isinstance(value, list | tuple | np.ndarray)
    items = [x.item() if isinstance(x, np.generic) else x for x in (value if many else [value])]
    kind = attribute_types().get(op_type.removesuffix("_grad"), {}).get(name)
    if kind is None:
        kind = GUESSES[type(items[0]) if items else int][many]
    if kind in (pb.SCALAR, pb.SCALARS):
        items = [scalar(item) for item in items]
    return pb.OpDesc.Attr(name=name, type=kind, **{FIELDS[kind]: items if many else items[0]})


class Builder:
    """A program with its weights and inputs."""

    def __init__(self) -> None:
        self.program = pb.ProgramDesc()
        self.program.version.version = 2_006_002  # The oracle's, on which a few attributes depend.
        self.block = self.program.blocks.add(idx=0, parent_idx=-1)
        self.inputs: dict[str, Value] = {}
        self.weights: dict[str, Value] = {}
        self.outputs: list[str] = []

    def variable(self, name: str, like: Value, dynamic: bool = False, **flags: bool) -> str:
        """Declares a variable of the type of `like`; if `dynamic`, with -1 for each dimension."""
        declared = self.block.vars.add(name=name, **flags).type
        array = array_of(like)
        if isinstance(like, Rows):
            declared.type, tensor = pb.VarType.SELECTED_ROWS, declared.selected_rows
        else:
            declared.type, tensor = pb.VarType.LOD_TENSOR, declared.lod_tensor.tensor
            declared.lod_tensor.lod_level = len(like.levels) if isinstance(like, Lod) else 0
        tensor.data_type = ELEMENTS[array.dtype]
        tensor.dims.extend([-1] * array.ndim if dynamic else array.shape)
        return name

    def input(self, name: str, value: Value, dynamic: bool = False) -> str:
        self.inputs[name] = value
        return self.variable(name, value, dynamic, need_check_feed=True)

    def weight(self, name: str, value: Value, **flags: bool) -> str:
        self.weights[name] = value
        return self.variable(name, value, persistable=True, **flags)

    def op(self, op_type: str, inputs: Slots, outputs: Slots, /, **attrs: Any) -> Any:
        op = self.block.ops.add(type=op_type)
        for slots, given in (op.inputs, inputs), (op.outputs, outputs):
            for slot, names in given.items():
                slots.add(parameter=slot, arguments=[names] if isinstance(names, str) else names)
        op.attrs.extend(attribute(op_type, name, value) for name, value in attrs.items())
        return op

    def fetch(self, name: str) -> None:
        if not self.outputs:
            self.block.vars.add(name="fetch", persistable=True).type.type = pb.VarType.FETCH_LIST
        self.op("fetch", {"X": name}, {"Out": "fetch"}, col=len(self.outputs))
        self.outputs.append(name)

    def save(self, folder: Path) -> Path:
        """Writes model.pdmodel, model.pdiparams and inputs.npz, and returns the first."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "model.pdmodel").write_bytes(self.program.SerializeToString())
        if self.weights:
            write_weights(folder / "model.pdiparams", self.weights)
        arrays: dict[str, Any] = npz_arrays(self.inputs)
        np.savez(folder / "inputs.npz", **arrays)
        return folder / "model.pdmodel"
