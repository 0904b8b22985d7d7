"""Counts FLOPs and bytes by op type: python cost.py MODEL [PIPELINE], for known sizes."""

import math
import sys
from collections import Counter

import oarlock
from oarlock import Model, Op, Value


def shape(value: Value) -> list[int]:
    if value.dims is None:
        raise ValueError(f"the rank of {value.name} is not known")
    return [int(dim) for dim in value.dims]


def size(value: Value) -> int:
    return math.prod(shape(value))


def flops(op: Op) -> int:
    """Two for each multiply-add of a product; otherwise one for each element of the result."""
    if op.type == "matmul_v2":
        return 2 * size(op.result) * shape(op.input("X"))[-2 if op.attrs["trans_x"] else -1]
    if op.type in ("conv2d", "depthwise_conv2d"):
        return 2 * size(op.result) * size(op.input("Filter")) // shape(op.input("Filter"))[0]
    return size(op.result)


def cost(model: Model) -> tuple[Counter[str], Counter[str]]:
    """The FLOPs, and the bytes that are read and written."""
    work, traffic = Counter[str](), Counter[str]()
    for op in model.ops:
        if op.type not in ("feed", "fetch"):
            values = [op.result, *(value for slot in op.inputs.values() for value in slot)]
            work[op.type] += flops(op)
            traffic[op.type] += sum(size(v) * v.dtype.itemsize for v in values if v.dtype)
    return work, traffic


if __name__ == "__main__":
    loaded = oarlock.load(sys.argv[1])
    loaded.apply(*sys.argv[2:])
    work, traffic = cost(loaded)
    for kind, count in work.most_common():
        print(f"{kind:20} {count:12,} FLOPs {traffic[kind]:12,} bytes")
