"""A pytest plugin that saves cases of tests/ops as programs, where it would have checked them."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from support import op_check
from support.builder import Builder
from support.descs import Lod, array_of

PER_FORM = 2
VALUES = {"int32": "int32_values", "int64": "int64_values", "float32": "fp32_values"}
seen: Counter[str] = Counter()


def program_of(trial: op_check.Trial) -> bytes:
    """Indices, sizes and offsets are attributes here, so that they are valid until mutated."""
    builder = Builder()
    for name, value in trial.operands.items():
        array = array_of(value)
        source = f"{name}.rows" if isinstance(value, Lod) else name
        field = VALUES.get(array.dtype.name)
        if field and 0 < array.size <= (4 if array.dtype.kind == "f" else 256):
            attrs = {"shape": list(array.shape), "dtype": array.dtype, field: array.ravel()}
            builder.op("assign_value", {}, {"Out": builder.variable(source, array)}, **attrs)
        else:
            builder.input(source, value if isinstance(value, Lod) else array)
        if isinstance(value, Lod) and len(value.levels) == 1:
            builder.variable(name, value)
            builder.op("lod_reset", {"X": source}, {"Out": name}, target_lod=value.levels[0])
        elif isinstance(value, Lod):
            builder.op("assign", {"X": source}, {"Out": builder.variable(name, value)})
    builder.block.ops.extend(trial.ops)
    for name in trial.expected:
        builder.fetch(name)
    return builder.program.SerializeToString()


def save(trials: list[op_check.Trial], variants: Sequence[str], flags: Sequence[object]) -> None:
    for trial in trials:
        if sum(np.size(array_of(value)) for value in trial.operands.values()) > 5000:
            continue
        words = [value for value in trial.case.attrs.values() if isinstance(value, str)]
        slots = [slot.parameter for slot in trial.ops[0].inputs]
        form = re.sub(r"\W", "-", "-".join([trial.ops[-1].type, *slots, *words]))[:100]
        seen[form] += 1
        if seen[form] <= PER_FORM:
            path = Path(os.environ["OARLOCK_OP_CASES"]) / f"{form}-{seen[form]}.pdmodel"
            path.write_bytes(program_of(trial))


op_check.check_trials = save
