"""Runs a model at many sizes in one engine, on one thread, and prints what that took as JSON.

    _sizes.py ENGINE MODEL decode|repeat|widths|lengths OUTPUTS

The last result of the task is saved, so that the engines can be compared.
"""

import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from bench._peer import ENGINES, Arrays, Engine

TOKENS = 200
PROMPT = 8
Figures = dict[str, float]


def resident_mib(field: str = "VmRSS") -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def timed(run: Engine, inputs: Arrays) -> tuple[Arrays, float]:
    start = time.process_time()
    outputs = run(inputs)
    return outputs, (time.process_time() - start) * 1e3


def decoding_steps(run: Engine, folder: Path, tokens: int) -> tuple[list[float], Arrays, Any]:
    """Times each step after the prompt. Also gives the last inputs and logits."""
    case = json.loads((folder / "case.json").read_text())
    logits, *fetched = case["fetch"]
    inputs = dict(np.load(folder / "inputs.npz"))
    caches = [f"{part}{layer}" for layer in range(len(fetched) // 2) for part in "kv"]
    inputs = {name: inputs[name][:1, :, :1] * 0 for name in caches}
    times = []
    for step in range(tokens + 1):
        inputs["ids"] = np.full((1, 1 if step else PROMPT), step % 90 + 1)
        outputs, ms = timed(run, inputs)
        times.append(ms)
        last, inputs = inputs, {name: outputs[new] for name, new in zip(caches, fetched)}
    return times[1:], last, outputs[logits]


def decode(run: Engine, folder: Path) -> tuple[Figures, Any]:
    decoding_steps(run, folder, 2)  # Packs the weights.
    times, _, logits = decoding_steps(run, folder, TOKENS)
    return {"ms": sum(times)}, logits


def repeat(run: Engine, folder: Path) -> tuple[Figures, Any]:
    """Steps around one length, each on a new one, and then many on that length alone."""
    times, inputs, logits = decoding_steps(run, folder, TOKENS // 2)
    known = [timed(run, inputs)[1] for _ in range(80)]
    return {"new": statistics.median(times[-15:]), "known": statistics.median(known[-15:])}, logits


def widths(run: Engine, folder: Path) -> tuple[Figures, Any]:
    random = np.random.default_rng(0)
    height = np.load(folder / "inputs.npz")["x"].shape[2]
    lines = [
        {"x": random.standard_normal((1, 3, height, width), np.float32)}
        for width in [320, *(64 + 6 * random.permutation(100))]
    ]
    run(lines[0])
    results = [timed(run, line)[1] for line in lines[1:]]
    return {"ms": sum(results)}, next(iter(run(lines[-1]).values()))


def lengths(run: Engine, folder: Path) -> tuple[Figures, Any]:
    """The longest comes first, since a longer one needs more memory in any engine."""
    random = np.random.default_rng(0)
    if "k0" in np.load(folder / "inputs.npz"):
        decoding_steps(run, folder, 2)
        first = resident_mib()
        logits = decoding_steps(run, folder, 1000)[2]
    else:
        run({"ids": random.integers(0, 50000, (1, 64))})
        first = resident_mib()
        for length in [*random.permutation(63) + 1, 8]:
            logits = next(iter(run({"ids": random.integers(0, 50000, (1, length))}).values()))
    return {"first": first, "last": resident_mib(), "peak": resident_mib("VmHWM")}, logits


def main(engine: str, model: str, task: str, outputs: str) -> None:
    tasks = {each.__name__: each for each in (decode, repeat, widths, lengths)}
    figures, result = tasks[task](ENGINES[engine](model, 1), Path(model).parent)
    np.save(outputs, result)
    print("\n" + json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
