"""Large synthetic programs in the text form. Each function yields the lines of about `ops` ops."""

import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

Lines = Iterator[str]
FEED = "%v0 = feed : f32[64,64]"


def rungs(ops: int) -> Iterator[tuple[int, str]]:
    """Each op's number and operands: the last value, and in every other op one of the last 8."""
    rng = random.Random(0)
    for i in range(1, ops + 1):
        yield i, f"%v{i - 1}" if i % 2 else f"%v{i - 1}, %v{max(0, i - 1 - rng.randrange(8))}"


def ladder(ops: int) -> Lines:
    yield FEED
    for i, operands in rungs(ops):
        yield f"%v{i} = {'tanh' if i % 2 else 'elementwise_add'}({operands})"
    yield f"fetch %v{ops}"


def ladder_in_mlir(ops: int) -> Lines:
    tensor = "tensor<64x64xf32>"
    yield f"func.func @ladder(%v0: {tensor}) -> {tensor} {{"
    for i, operands in rungs(ops):
        op, types = ("tanh", tensor) if i % 2 else ("add", f"{tensor}, {tensor}")
        yield f"  %v{i} = tosa.{op} {operands} : ({types}) -> {tensor}"
    yield f"  return %v{ops} : {tensor}\n}}"


def chain(ops: int) -> Lines:
    yield FEED
    for i in range(1, ops + 1):
        yield f"%v{i} = tanh(%v{i - 1})"
    yield f"fetch %v{ops}"


def readers(ops: int) -> Lines:
    """Every op reads one value."""
    yield FEED
    yield "%v1 = tanh(%v0)"
    for i in range(2, ops + 1):
        yield f"%v{i} = {'elementwise_add' if i % 2 else 'elementwise_mul'}(%v{i - 1}, %v1)"
    yield f"fetch %v{ops}"


def training(ops: int) -> Lines:
    """Every activation is alive when the backward part begins, and the updates come last."""
    layers = range(1, ops // 5 + 1)
    yield "var %rate : f32[1] persistable"
    for i in layers:
        yield f"var %w{i} : f32[8] persistable is_parameter"
    yield "%v0 = feed : f32[2,8]"
    for i in layers:
        yield f"%m{i} = elementwise_mul(%v{i - 1}, %w{i})"
        yield f"%v{i} = tanh(%m{i})"
    yield f"%dv{layers[-1]} = scale(%v{layers[-1]}) {{scale = 2, op_role = 1}}"
    for i in reversed(layers):
        yield f"%dm{i} = tanh_grad(Out: %v{i}, Out@GRAD: %dv{i}) {{op_role = 1}}"
        operands = f"X: %v{i - 1}, Y: %w{i}, Out@GRAD: %dm{i}"
        yield f"%dv{i - 1}, %dw{i} = elementwise_mul_grad({operands}) {{op_role = 1}}"
    for i in layers:
        yield f"%w{i}#2 = sgd(Param: %w{i}, Grad: %dw{i}, LearningRate: %rate) {{op_role = 2}}"
    yield "fetch %dv0"


def blocks(ops: int) -> Lines:
    """A branch for every ten ops."""
    yield FEED
    yield "%taken = feed : bool[1]"
    for i in range(1, ops // 10 + 1):
        yield f"%v{i} = tanh(%v{i - 1}{'#2' if i > 1 else ''})"
        slots = f"%s{i}, Out: names[%v{i}] = conditional_block([%taken], Input: names[%v{i}])"
        yield f"{slots} {{is_scalar_condition = true}} carry(%v{i}) {{"
        yield f"  %t{i}.0 = tanh(%v{i})"
        yield from (f"  %t{i}.{j + 1} = tanh(%t{i}.{j})" for j in range(6))
        yield f"  %v{i}#2 = assign(%t{i}.6)"
        yield f"  yield(Carried: [%v{i}#2])"
        yield f"}} -> %v{i}#2"
    yield f"fetch %v{ops // 10}#2"


def parts(ops: int) -> Lines:
    """Ops on long lists: each has an operand or a result for every fourth op."""
    count = ops // 4

    def listed(stem: str) -> str:
        return "[" + ", ".join(f"%{stem}{i}" for i in range(count)) + "]"

    def each(stem: str, source: str) -> Lines:
        return (f"%{stem}{i} = tanh(%{source}{i})" for i in range(count))

    yield f"%x = feed : f32[{count},16]"
    yield "%scale = feed : f32[1]"
    yield "%whole = tanh(%x)"
    yield f"{listed('a')} = split(%whole) {{num = {count}}}"
    yield from each("b", "a")
    yield f"%joined = concat({listed('b')})"
    yield f"{listed('c')} = unstack(%joined)"
    yield from each("d", "c")
    yield f"{listed('e')}, %found = check_finite_and_unscale({listed('d')}, %scale)"
    yield from each("f", "e")
    yield f"%stacked = stack({listed('f')})"
    yield from each("g", "f")
    yield f"%total = sum({listed('g')})"
    yield "fetch %stacked, %total"


SHAPES: dict[str, Callable[[int], Lines]] = {
    shape.__name__: shape for shape in (ladder, chain, readers, training, blocks, parts)
}


def write(path: Path, lines: Iterable[str]) -> Path:
    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in lines)
    return path
