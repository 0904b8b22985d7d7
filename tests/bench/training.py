"""One training step in f32 on one thread: its share of the FMA peak, and its ratios to the peers.

Each runs two steps, of which the second counts; PyTorch on networks of the same sizes. Work is
that of the program's convolutions and matrix products. The engines take turns for some rounds and
the best of each counts, since a busy host slows one step by up to a half.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from bench._measure import Process, launch, print_table
from support.cli import BINARY, ROOT

MADE = ROOT.parent / "shared" / "corpus" / "made"
LOSSES = {"gpt2-small-train": "tmp_50", "resnet50-train": "mean_0.tmp_0"}
OURS = {"Oarlock": [], "Oarlock, recomputing nothing": ["-p", "run-training"]}
PEERS = ["Paddle", "PyTorch", "torch.compile"]


def inputs_of(name: str) -> dict[str, Any]:
    random = np.random.default_rng(0)
    if name == "resnet50-train":
        image = random.standard_normal((16, 3, 224, 224), np.float32)
        return {"image": image, "labels": random.integers(0, 1000, (16, 1))}
    ids, labels = random.integers(0, 50257, (2, 4, 256))
    return {"ids": ids, "labels": labels, "loss_mask": np.ones((4, 256), np.float32)}


def operations(program: Path) -> int:
    """A multiplication and an addition count as two."""
    from support import descs

    block = descs.read_program(program).blocks[0]
    dims = {variable.name: variable.type.lod_tensor.tensor.dims for variable in block.vars}
    total = 0
    for op in block.ops:
        slots = [slot for slot in (*op.inputs, *op.outputs) if slot.arguments]
        shape = {slot.parameter: dims.get(slot.arguments[0], []) for slot in slots}
        results = sum(len(slot.arguments) for slot in op.outputs)
        if op.type.startswith("conv2d"):
            result, depth = shape.get("Output") or shape["Output@GRAD"], shape["Filter"][1:]
        elif op.type.startswith("matmul_v2"):
            flipped = any(attr.name == "trans_x" and attr.b for attr in op.attrs)
            result, depth = shape.get("Out") or shape["Out@GRAD"], [shape["X"][-1 - flipped]]
        else:
            continue
        total += 2 * results * math.prod(result) * math.prod(depth)
    return total


def step_in_paddle(folder: Path, inputs: Path) -> None:
    """With Paddle's default executor. It runs in a process of its own."""
    import paddle
    from paddle import static

    paddle.enable_static()
    startup, main = (
        static.Program.parse_from_string((folder / file).read_bytes())
        for file in ("startup.pdmodel", "model.pdmodel")
    )
    executor = static.Executor(paddle.CPUPlace())
    executor.run(startup)
    for _ in range(2):
        start = time.process_time()
        executor.run(main, feed=dict(np.load(inputs)), fetch_list=[LOSSES[folder.name]])
    print("\n" + json.dumps({"min_cpu_ms": (time.process_time() - start) * 1e3}))


def step_in_pytorch(name: str, compiled: bool) -> Process:
    """conda-forge's build, which needs no CUDA libraries."""
    prefix = Path(os.environ["OARLOCK_CACHE"]) / "pytorch-cpu"
    python = prefix / "bin" / "python"
    if not python.exists():
        make = [sys.executable, str(ROOT / "bazel" / "make_environment.py"), str(prefix)]
        subprocess.run([*make, "pytorch-cpu", "python=3.12", "numpy", "gxx"], check=True)
    code = f"""
import os, sys
os.environ["CXX"] = {str(prefix / "bin" / "g++")!r}
sys.path.insert(0, {str(ROOT / "tests" / "cuda" / "bundle")!r})
from beside_pytorch import time_pytorch
print('\\n{{"min_cpu_ms": %f}}' % time_pytorch({name!r}, "cpu", 1, {compiled}))
"""
    return launch(python, "-c", code)


def fma_peak(rounds: int) -> float:
    """The best of the rounds, in GFLOP/s."""
    build = [
        "bazel",
        "build",
        "--ui_event_filters=-info",
        "--show_result=0",
        "//tests/bench:fma_peak",
    ]
    subprocess.run([ROOT / "dev", *build], check=True)
    program = ROOT / "bazel-bin" / "tests" / "bench" / "fma_peak"
    return max(float(launch(program).output) for _ in range(rounds))


def step_in(engine: str, folder: Path, inputs: Path) -> Process:
    if engine == "Paddle":
        return launch(sys.executable, __file__, "--paddle-step", folder, inputs)
    if engine in PEERS:
        return step_in_pytorch(folder.name, compiled=engine == "torch.compile")
    files = [folder / "model.pdmodel", "--startup", folder / "startup.pdmodel", "--input", inputs]
    return launch(BINARY, "run", *files, "--threads", 1, "--repeat", 1, "--json", *OURS[engine])


def seconds_of(step: Process) -> float:
    return float(step.json()["min_cpu_ms"]) / 1e3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", nargs="+", choices=list(LOSSES), default=list(LOSSES))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--paddle-step", nargs=2, type=Path, help=argparse.SUPPRESS)
    options, _ = parser.parse_known_args()
    if options.paddle_step:
        step_in_paddle(*options.paddle_step)
        return 0
    if not MADE.is_dir():
        print("training: skipped, since it needs ../shared", file=sys.stderr)
        return 0

    peak = fma_peak(options.rounds)
    rows = [
        ["one step", "engine", "s", f"share of {peak:.0f} GFLOP/s", "peak MiB", "our time over it"]
    ]
    for name in options.programs:
        folder = MADE / name
        work = operations(folder / "model.pdmodel") / 1e9
        runs: dict[str, list[Process]] = {engine: [] for engine in [*OURS, *options.peers]}
        with tempfile.TemporaryDirectory() as scratch:
            inputs = Path(scratch) / "inputs.npz"
            np.savez(inputs, **inputs_of(name))
            for engine in list(runs) * options.rounds:
                runs[engine].append(step_in(engine, folder, inputs))
        steps = {engine: min(rounds, key=seconds_of) for engine, rounds in runs.items()}
        ours = seconds_of(steps["Oarlock"])
        for engine, step in steps.items():
            seconds = seconds_of(step)
            figures = [f"{seconds:.2f}", f"{work / seconds / peak:.0%}", f"{step.peak_mib:.0f}"]
            title = f"{name}, {work:.0f} GFLOP" if engine == "Oarlock" else ""
            rows.append([title, engine, *figures, f"{ours / seconds:.2f}"])
    print_table(rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
