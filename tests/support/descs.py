"""Reads and writes Paddle's files without Oarlock, and without `paddle.static.Program`, which
changes flags when it loads them."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format

from support.run_paddle import Arrays, paddle

pb = paddle.base.proto.framework_pb2
FLAGS = ("persistable", "is_parameter", "stop_gradient")
# Paddle hands bfloat16 over as uint16.
ELEMENTS = {
    np.dtype(numpy): getattr(pb.VarType, name)
    for numpy, name in {
        "bool": "BOOL", "int8": "INT8", "uint8": "UINT8", "int16": "INT16", "int32": "INT32",
        "int64": "INT64", "float16": "FP16", "uint16": "BF16", "float32": "FP32",
        "float64": "FP64", "complex64": "COMPLEX64", "complex128": "COMPLEX128",
    }.items()
}  # fmt: skip
NUMPY_TYPES = {number: dtype for dtype, number in ELEMENTS.items()}


@dataclass
class Lod:
    """An array with sequence offsets, outermost level first."""

    array: np.ndarray
    levels: list[list[int]]


@dataclass
class Rows:
    """A SelectedRows: row i of `array` is row `ids[i]` of a tensor with `height` rows."""

    array: np.ndarray
    ids: list[int]
    height: int


Value = np.ndarray | Lod | Rows


def array_of(value: Value) -> np.ndarray:
    return value.array if isinstance(value, Lod | Rows) else np.asarray(value)


def npz_arrays(values: Mapping[str, Value]) -> Arrays:
    """As in an .npz file: the offsets of `x` become `x.lod0`, `x.lod1`."""
    arrays = {name: array_of(value) for name, value in values.items()}
    for name, value in values.items():
        for level, offsets in enumerate(value.levels if isinstance(value, Lod) else []):
            arrays[f"{name}.lod{level}"] = np.array(offsets, np.int64)
    return arrays


def read_program(path: Path) -> Any:
    if path.suffix == ".pbtxt":
        return text_format.Parse(path.read_text(), pb.ProgramDesc())
    return pb.ProgramDesc.FromString(path.read_bytes())


def op_types(path: Path) -> list[str]:
    return [op.type for block in read_program(path).blocks for op in block.ops]


def flags(path: Path) -> dict[str, dict[str, bool | None]]:
    """Each variable's three flags, None where absent. Outer blocks win over inner ones."""
    return {
        var.name: {flag: getattr(var, flag) if var.HasField(flag) else None for flag in FLAGS}
        for block in reversed(read_program(path).blocks)
        for var in block.vars
    }


def weight_names(path: Path) -> list[str]:
    """The dense persistables of a program, in the order of a combined file."""
    variables = [var for block in read_program(path).blocks for var in block.vars]
    dense = pb.VarType.LOD_TENSOR
    return sorted({var.name for var in variables if var.persistable and var.type.type == dense})


def read_records(path: Path) -> list[np.ndarray]:
    """The dense tensors of a weights file."""
    data, at, arrays = path.read_bytes(), 0, []
    while at < len(data):
        (levels,) = struct.unpack_from("<4xQ", data, at)
        at += 12
        for _ in range(levels):
            at += 8 + struct.unpack_from("<Q", data, at)[0]
        (size,) = struct.unpack_from("<4xi", data, at)
        desc = pb.VarType.TensorDesc.FromString(data[at + 8 : at + 8 + size])
        at += 8 + size
        array = np.frombuffer(data, NUMPY_TYPES[desc.data_type], int(np.prod(desc.dims)), at)
        arrays.append(array.reshape(desc.dims))
        at += array.nbytes
    return arrays


def read_weights(path: Path, names: list[str]) -> Arrays:
    """Reads a combined file, which must hold exactly these dense tensors."""
    return dict(zip(sorted(names), read_records(path), strict=True))


def weight_record(value: Value) -> bytes:
    def counted(count: int, numbers: list[int]) -> bytes:
        return np.array([count, *numbers], "<i8").tobytes()

    if isinstance(value, Rows):
        start = counted(len(value.ids), [*value.ids, value.height])
    else:
        levels = value.levels if isinstance(value, Lod) else []
        start = counted(len(levels), []) + b"".join(counted(8 * len(x), x) for x in levels)
    array = array_of(value)
    desc = pb.VarType.TensorDesc(data_type=ELEMENTS[array.dtype], dims=array.shape)
    header = desc.SerializeToString()
    return bytes(4) + start + struct.pack("<4xi", len(header)) + header + array.tobytes()


def write_weights(path: Path, values: Mapping[str, Value]) -> None:
    path.write_bytes(b"".join(weight_record(values[name]) for name in sorted(values)))
