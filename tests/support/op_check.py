"""Checks kernels against stock Paddle.

    check_op("scale", {"X": x}, {"scale": 2.0}, grad=["X"])
    check_ops(Op("split", {"X": x}, {"num": n}, {"Out": n}) for n in (1, 2, 4))

Paddle runs each op alone. Oarlock runs them all in one program, so prefer `check_ops`: once with a
sanitized plan and once with fresh buffers, which must give the same bits. It then does
the same with `--device cuda` on the host, for a share of the tests; without the CUDA toolkit,
that part is reported as skipped. The program holds each op in three variants, by where its
operands come from:

    inputs    fed, with static shapes
    copies    temporaries that die at the op, so that it may run in place; shapes declared as -1
    weights   persistable, so that the kernel may pack them

Attributes that a case leaves out stay out, which tests our defaults.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from support import run_paddle
from support.builder import Builder
from support.cli import oarlock
from support.corpus import assert_close, assert_same_bits
from support.descs import Lod, Rows, Value, array_of, npz_arrays, pb
from support.host_cuda import device_flags, on_host
from support.run_paddle import CPU, Arrays, core

__all__ = ["Lod", "Op", "Rows", "check_op", "check_ops", "paddle_results"]

VARIANTS = ("inputs", "copies", "weights")
EMPTY = "@EMPTY@"


@dataclass
class Op:
    type: str
    # Slot -> an array, Lod or Rows, or a list of them.
    inputs: Mapping[str, Value | list[Value]]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    # Slots, or slot -> how many variables it has.
    outputs: Sequence[str] | Mapping[str, int] = ("Out",)
    # Input slots whose gradients are checked too, through the ops that Paddle makes for them.
    grad: Sequence[str] = ()
    # Output slots that receive a random gradient; by default the first. The others get zeros.
    grad_from: Sequence[str] = ()
    # Output slot -> the input slot whose variable it writes: {"ParamOut": "Param"}.
    updates: Mapping[str, str] = field(default_factory=dict)
    # Output slots that are not compared. XShape never is, nor one that Paddle leaves empty.
    ignore: Sequence[str] = ()
    # Results that Paddle gets wrong, named as `paddle_results` does, with their true values.
    truth: Mapping[str, Value] = field(default_factory=dict)
    rtol: float = 1e-4
    atol: float = 1e-5

    def __str__(self) -> str:
        def types(given: Value | list[Value]) -> str:
            arrays = map(array_of, given if isinstance(given, list) else [given])
            return " ".join(f"{array.dtype}{list(array.shape)}" for array in arrays)

        operands = ", ".join(f"{slot}={types(given)}" for slot, given in self.inputs.items())
        return f"{self.type}({operands}) {dict(self.attrs)}"


class Trial:
    """One case as Paddle ran it: its ops, and the value of each variable before and after."""

    compares_lod = True

    def __init__(self, case: Op) -> None:
        self.case = case
        self.operands: dict[str, Value] = {}
        self.inputs: dict[str, list[str]] = {}
        for slot, given in case.inputs.items():
            values = given if isinstance(given, list) else [given]
            self.inputs[slot] = [f"{slot}.{i}" for i in range(len(values))]
            self.operands.update(zip(self.inputs[slot], values))
        counts = case.outputs if isinstance(case.outputs, Mapping) else {}
        self.outputs = {
            slot: [f"{slot}.out{i}" for i in range(counts.get(slot, 1))] for slot in case.outputs
        }
        self.outputs.update({slot: self.inputs[source] for slot, source in case.updates.items()})
        self.ops = [Builder().op(case.type, self.inputs, self.outputs, **case.attrs)]
        self.results: dict[str, Value] = {}
        self.unset: set[str] = set()

        self.desc = self.run()
        skipped = ("XShape", *case.ignore)
        compared = [n for slot, names in self.outputs.items() if slot not in skipped for n in names]
        if case.grad:
            self.append_gradient()
            self.run()
            gradients = [f"{name}@GRAD" for slot in case.grad for name in self.inputs[slot]]
            assert set(gradients) <= self.results.keys() - self.unset, "a gradient is missing"
            compared += gradients
        self.expected = {name: self.results[name] for name in compared if name not in self.unset}
        assert self.expected, "there is nothing to compare"
        assert case.truth.keys() <= self.expected.keys()
        self.expected |= case.truth

    def written(self) -> list[str]:
        names = (name for op in self.ops for slot in op.outputs for name in slot.arguments)
        return [name for name in dict.fromkeys(names) if name != EMPTY]

    def run(self) -> Any:
        """Fills `results`, and returns the program with default attributes added."""
        builder, scope = Builder(), core.Scope()
        for name, value in self.operands.items():
            builder.variable(name, value)
            set_variable(scope.var(name), value)
        for name in self.written():
            if name not in self.operands:
                builder.variable(name, np.zeros(0, np.float32))
        builder.block.ops.extend(self.ops)
        desc = core.ProgramDesc(builder.program.SerializeToString())
        block = desc.block(0)
        for op in map(block.op, range(block.op_size())):
            op.check_attrs()
            op.infer_var_type(block)
        run_paddle.execute(desc, scope)

        first = next((array_of(x).dtype for x in self.operands.values()), np.dtype(np.float32))
        for name in self.written():
            sparse = block.find_var(name.encode()).type() == run_paddle.VarType.SELECTED_ROWS
            rows = scope.var(name).get_selected_rows() if sparse else None
            tensor = (rows or scope.var(name)).get_tensor()
            if not tensor._is_initialized():
                self.unset.add(name)
                self.results[name] = np.empty([0] * len(tensor.shape()), first)
            elif rows:
                self.results[name] = Rows(np.array(tensor), rows.rows(), rows.height())
            else:
                array = np.array(tensor)
                self.results[name] = Lod(array, tensor.lod()) if tensor.lod() else array
        return desc

    def append_gradient(self) -> None:
        stopped = {
            f"{name}@GRAD"
            for slot, names in self.inputs.items()
            for name in names
            if slot not in self.case.grad
        }
        made, _ = core.get_grad_op_desc(self.desc.block(0).op(0), stopped, [])
        scratch = core.ProgramDesc()
        for op in made:
            scratch.block(0).append_op().copy_from(op)
        self.ops += pb.ProgramDesc.FromString(scratch.serialize_to_string()).blocks[0].ops

        read = {name for op in made for name in op.input_arg_names()}
        sources = self.case.grad_from or list(self.outputs)[:1]
        random = np.random.default_rng(0)
        for slot, names in self.outputs.items():
            for name in names:
                if f"{name}@GRAD" not in read:
                    continue
                result = self.results[name]
                like = array_of(result)
                array = np.array(random.standard_normal(like.shape) * (slot in sources), like.dtype)
                if like.dtype.kind == "c":
                    array.imag = random.standard_normal(like.shape) * (slot in sources)
                gradient = Lod(array, result.levels) if isinstance(result, Lod) else array
                self.operands[f"{name}@GRAD"] = gradient

    def add_to(self, builder: Builder, prefix: str, variant: str) -> None:
        written = self.written()
        for name, value in self.operands.items():
            # concat of one operand is a real copy, where assign would be a view.
            copyable = not isinstance(value, Lod) and array_of(value).ndim > 0
            if variant == "weights" or name in written or isinstance(value, Rows):
                builder.weight(prefix + name, value)
            elif variant == "copies" and copyable:
                source = builder.input(f"{prefix}{name}.fed", value, dynamic=True)
                builder.variable(prefix + name, value, dynamic=True)
                builder.op("concat", {"X": source}, {"Out": prefix + name}, axis=0)
            else:
                builder.input(prefix + name, value)
        for name in written:
            if name not in self.operands:
                builder.variable(prefix + name, self.results[name], dynamic=True)
        for op in self.ops:
            copy = builder.block.ops.add()
            copy.CopyFrom(op)
            for slot in (*copy.inputs, *copy.outputs):
                slot.arguments[:] = [n if n == EMPTY else prefix + n for n in slot.arguments]


def set_variable(variable: Any, value: Value) -> None:
    if isinstance(value, Rows):
        variable = variable.get_selected_rows()
        variable.set_height(value.height)
        variable.set_rows(value.ids)
    variable.get_tensor().set(array_of(value), CPU)
    if isinstance(value, Lod):
        variable.get_tensor().set_lod(value.levels)


def planned_and_fresh(builder: Builder, flags: Sequence[object]) -> tuple[Arrays, Arrays]:
    with tempfile.TemporaryDirectory(prefix="op-check-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        command = ["run", builder.save(folder), "-p", "none", "--input", folder / "inputs.npz"]
        runner = on_host if "cuda" in flags else oarlock
        runner(*command, *flags, "--memory", "plan", "--sanitize", "-o", folder / "plan.npz")
        runner(*command, *flags, "--memory", "fresh", "-o", folder / "fresh.npz")
        if runner is on_host and (kept := os.environ.get("OARLOCK_OP_PROGRAMS")):  # For the bundle.
            results = shutil.ignore_patterns("plan.npz", "fresh.npz")
            shutil.copytree(folder, Path(kept) / folder.name, ignore=results)
        return dict(np.load(folder / "plan.npz")), dict(np.load(folder / "fresh.npz"))


def results_on_each_device(builder: Builder) -> Iterator[Arrays]:
    """For a program that stock Paddle is no oracle for."""
    for flags in device_flags():
        planned, fresh = planned_and_fresh(builder, flags)
        assert_same_bits(planned, fresh)
        yield planned


def check_on_device(trials: list[Trial], variants: Sequence[str], flags: Sequence[object]) -> None:
    builder = Builder()
    parts = [(trial, f"c{i}.{v}.", v) for i, trial in enumerate(trials) for v in variants]
    for trial, prefix, variant in parts:
        trial.add_to(builder, prefix, variant)
    for trial, prefix, _ in parts:
        for name in trial.expected:
            builder.fetch(prefix + name)
    try:
        planned, fresh = planned_and_fresh(builder, flags)
    except AssertionError as error:
        if len(trials) == 1:
            raise AssertionError(f"{trials[0].case}\n{error}") from None
        # Halving finds the case at fault.
        check_on_device(trials[: len(trials) // 2], variants, flags)
        check_on_device(trials[len(trials) // 2 :], variants, flags)
        raise

    failures = []
    for trial, prefix, _ in parts:
        want = npz_arrays({prefix + name: value for name, value in trial.expected.items()})
        ours = [{k: v for k, v in run.items() if k.startswith(prefix)} for run in (fresh, planned)]
        got = {k: v for k, v in ours[0].items() if trial.compares_lod or k in want}
        stage = " ".join([*map(str, flags), "is wrong"])
        try:
            assert_close(got, want, trial.case.rtol, trial.case.atol)
            stage = "planned differs from fresh"
            assert_same_bits(ours[1], ours[0])
        except AssertionError as error:
            failures.append(f"{trial.case}\n  {stage}: {error}")
    if failures:
        raise AssertionError(f"{len(failures)} of {len(parts)} fail:\n" + "\n".join(failures[:6]))


def check_trials(trials: list[Trial], variants: Sequence[str], flags: Sequence[object]) -> None:
    assert trials, "there is no case"
    for device in device_flags():
        check_on_device(trials, variants, [*flags, *device])


def run_in_paddle(case: Op) -> Trial:
    try:
        return Trial(case)
    except Exception as error:  # Paddle raises many types.
        raise AssertionError(f"{case}\n  in Paddle: {run_paddle.summary(error)}") from error


def paddle_results(case: Op) -> dict[str, Value]:
    """What stock Paddle computes, named as "Out.out0" and "X.0@GRAD"."""
    return run_in_paddle(case).expected


def check_ops(
    cases: Iterable[Op], variants: Sequence[str] = VARIANTS, flags: Sequence[object] = ()
) -> None:
    """`flags` go to `oarlock run`."""
    check_trials([run_in_paddle(case) for case in cases], variants, flags)


def check_op(*args: Any, **kwargs: Any) -> None:
    """Takes the arguments of Op."""
    check_ops([Op(*args, **kwargs)])
