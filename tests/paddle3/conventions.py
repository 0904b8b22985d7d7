"""How a ProgramDesc differs from the form in which Paddle 2.6.2 saves one. Runs beside that."""

import functools
from pathlib import Path
from typing import Any

from support import descs
from support.run_paddle import core

VARIABLES = descs.pb.VAR, descs.pb.VARS


@functools.cache
def protos() -> dict[str, Any]:
    parsed = map(descs.pb.OpProto.FromString, core.get_all_op_protos())
    return {proto.type: proto for proto in parsed}


def departures(path: Path) -> list[str]:
    """Slots that an op lacks, and attributes that are absent or of another kind."""
    found = []
    for op in (op for block in descs.read_program(path).blocks for op in block.ops):
        if not (proto := protos().get(op.type)):
            continue  # A gradient op has none.
        for ours, theirs in (op.inputs, proto.inputs), (op.outputs, proto.outputs):
            declared = {slot.name for slot in theirs}
            given = {slot.parameter for slot in ours if slot.arguments}
            needed = {s.name for s in theirs if not (s.dispensable or s.extra or s.duplicable)}
            found += [f"{op.type} has no slot {slot}" for slot in given - declared]
            found += [f"{op.type} lacks the slot {slot}" for slot in needed - given]
        numbers = {attr.name: attr.i for attr in op.attrs}
        if op.type == "repeat_interleave" and numbers["Repeats"] > 0 > numbers["dim"]:
            found.append("repeat_interleave has a negative dim, which corrupts Paddle's heap")
        if op.type == "tensor_array_to_tensor" and numbers["axis"] < 0:
            found.append("tensor_array_to_tensor has a negative axis, which corrupts Paddle's heap")
        kinds = {attr.name: attr.type for attr in op.attrs}
        for attr in proto.attrs:
            if attr.name not in kinds:
                if not attr.extra:
                    found.append(f"{op.type} lacks the attribute {attr.name}")
            elif kinds[attr.name] not in (attr.type, *(VARIABLES if attr.support_tensor else ())):
                found.append(f"{op.type} has {attr.name} as the wrong kind")
    return found
