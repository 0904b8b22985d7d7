"""How long `differentiate` takes beside append_backward, and what `rederive` makes of a step."""

import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import paddle

import oarlock
from bench._measure import print_table
from oarlock import op
from support import corpus
from support.cli import oarlock as command

WIDTH = 8


def transformer(layers: int) -> oarlock.Model:
    model = oarlock.Model()
    with model.edit() as edit:
        names = (f"w{index}" for index in range(1 << 30))

        def weight(*shape: int) -> oarlock.Value:
            return edit.weight(next(names), np.ones(shape, np.float32))

        def linear(x: oarlock.Expr) -> oarlock.Expr:
            return op.elementwise_add(op.matmul_v2(x, weight(WIDTH, WIDTH)), weight(WIDTH))

        def norm(x: oarlock.Value) -> oarlock.Expr:
            return op.layer_norm(x, Scale=weight(WIDTH), Bias=weight(WIDTH), begin_norm_axis=2)

        def heads(x: oarlock.Expr) -> oarlock.Expr:
            return op.transpose2(op.reshape2(linear(x), shape=[0, 0, 2, -1]), axis=[0, 2, 1, 3])

        x = edit.input("x", ["batch", "length", WIDTH])
        for _ in range(layers):
            normed = norm(x)
            scores = op.scale(op.matmul_v2(heads(normed), heads(normed), trans_y=True), scale=0.5)
            mixed = op.transpose2(
                op.matmul_v2(op.softmax(scores), heads(normed)), axis=[0, 2, 1, 3]
            )
            x = edit.add(op.elementwise_add(x, linear(op.reshape2(mixed, shape=[0, 0, WIDTH]))))
            x = edit.add(op.elementwise_add(x, linear(op.gelu(linear(norm(x))))))
        edit.output(op.mean(x), "loss")
    return model


def milliseconds(prepare: Callable[[], Callable[[], object]], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        work = prepare()
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) * 1e3


def building() -> None:
    paddle.enable_static()
    rows = [["layers", "forward ops", "Oarlock ms", "append_backward ms", "ratio"]]
    for layers in 96, 960:
        model = transformer(layers)

        def ours(model: oarlock.Model = model) -> Callable[[], object]:
            copy = model.copy()
            return lambda: copy.apply("differentiate")

        def theirs(model: oarlock.Model = model) -> Callable[[], object]:
            loss = model.to_paddle()[0].global_block().var("loss")
            return lambda: paddle.static.append_backward(loss)

        own, peer = milliseconds(ours, 3), milliseconds(theirs, 2) if layers < 100 else 0
        cells = [f"{peer:.0f}", f"{own / peer:.3f}"] if peer else ["", ""]
        rows.append([str(layers), str(len(model.ops)), f"{own:.0f}", *cells])
    print_table(rows)


def steps(scratch: Path) -> None:
    rows = [["after `rederive`, over before", "arena", "time of a step"]]
    for path in sorted(corpus.CORPUS.glob("made/*-train*/expected.pdiparams")):
        case, again = corpus.Case(path.parent), scratch / path.parent.name / "model.pdmodel"
        command("opt", case.program, *case.fetch_flags(), "-p", "rederive", "-o", again)
        figures: list[list[tuple[float, float]]] = [[], []]
        for index, program in [*enumerate([case.program, again])] * 5:
            flags = [program, "--input", case.inputs, *case.fetch_flags(), "--json"]
            arena = json.loads(command("plan", *flags).stdout)["arena_bytes"]
            run = json.loads(command("run", *flags, "--threads", 1, "--repeat", 100).stdout)
            figures[index].append((arena, run["min_ms"]))
        before, after = np.min(figures, axis=1)
        rows.append([case.name, *(f"{ratio:.2f}" for ratio in after / before)])
    print_table(rows)


if __name__ == "__main__":
    building()
    if corpus.CORPUS.is_dir():
        with tempfile.TemporaryDirectory() as folder:
            steps(Path(folder))
