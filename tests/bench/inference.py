"""Inference in f32 beside Paddle with oneDNN, OpenVINO and ONNX Runtime, as Markdown tables.

Every figure is the best of several fresh processes, which take turns. Outputs are checked against
stock Paddle's, and a wrong result does not count. The small models come from ../shared; the large
ones are made on first use (900 MB, and as much again for ONNX) in the cache folder.
"""

import argparse
import json
import math
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from bench._measure import Failed, launch, print_table
from support.cli import BINARY, ROOT
from support.venvs import python_with

HERE = Path(__file__).parent
CACHE = Path(os.environ["OARLOCK_CACHE"]) / "models"
PUBLIC = ROOT.parent / "shared" / "corpus" / "public"
SMALL = [
    "ppocr-v3-det",
    "ppocr-v2.0-rec-crnn",
    "ppocr-v2.0-cls",
    "mobilenet-v2-gesture-1.6",
    "shufflenet-v2-fluid",
]
RECOGNISER = "ppocr-v3-rec-svtr"  # It has attention blocks, and comes without weights.
LARGE = ["mobilenet_v3_large", "resnet50", "bert-base", "distilgpt2"]
PEERS = {"paddle2": "Paddle", "openvino": "OpenVINO", "onnxruntime": "ONNX Runtime"}
ENGINES = ["oarlock", *PEERS]

Figures = dict[str, dict[str, float | str]]  # By model and engine: a number, or why there is none.


def stage(name: str) -> Path:
    """Lays a case out as model.pdmodel, model.pdiparams and model.onnx, which all engines read."""
    folder = CACHE / (f"{name}-320" if name == RECOGNISER else name)
    if (folder / "staged").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    if name in SMALL:
        source = PUBLIC / name
        case = json.loads((source / "case.json").read_text())
        program = (source / case["program"]).read_bytes()
        # A combined file is the single files in the order of their names.
        single = [path for path in sorted(source.iterdir()) if path.name.encode() in program]
        weights = single if case["weights"] == "." else [source / case["weights"]]
        (folder / "model.pdmodel").write_bytes(program)
        (folder / "model.pdiparams").write_bytes(b"".join(path.read_bytes() for path in weights))
        for file in "case.json", "inputs.npz", "expected.npz":
            (folder / file).write_bytes((source / file).read_bytes())
    elif name == RECOGNISER:
        weighted = ["--random-weights", "-p", "none", "-o", folder / "model.pdmodel"]
        launch(BINARY, "opt", PUBLIC / name, *weighted)
        image = np.random.default_rng(0).standard_normal((1, 3, 48, 320), np.float32)
        np.savez(folder / "inputs.npz", x=image)
        launch(*command("paddle2", folder, 1), 0, folder / "expected.npz")
        (folder / "case.json").write_text('{"rtol": 1e-3, "atol": 1e-6}')
    elif not (folder / "case.json").exists():
        launch(python_with("model-maker"), HERE / "_networks.py", name, folder)
    return export_onnx(folder)


def export_onnx(folder: Path) -> Path:
    files = ["--model_filename", "model.pdmodel", "--params_filename", "model.pdiparams"]
    target = ["--opset_version", "16", "--save_file", folder / "model.onnx"]
    launch(
        python_with("paddle2onnx").with_name("paddle2onnx"), "--model_dir", folder, *files, *target
    )
    (folder / "staged").touch()
    return folder


def command(engine: str, folder: Path, threads: int) -> list[object]:
    """It exits after the first result."""
    inputs = folder / "inputs.npz"
    if engine == "oarlock":
        return [
            BINARY,
            "run",
            folder / "model.pdmodel",
            "--input",
            inputs,
            "--threads",
            threads,
            "--json",
        ]
    return [python_with(engine), HERE / "_peer.py", engine, folder / "model", inputs, threads]


def is_right(folder: Path, outputs: Path) -> bool:
    case = json.loads((folder / "case.json").read_text())
    got, want = np.load(outputs), np.load(folder / "expected.npz")
    return all(
        name in got and np.allclose(got[name], want[name], case["rtol"], case["atol"])
        for name in want
    )


def latency(engine: str, folder: Path, threads: int, seconds: float) -> float | str:
    """In ms: CPU time for one thread, which a busy machine harms least, and otherwise wall time."""
    start = command(engine, folder, threads)
    with tempfile.TemporaryDirectory() as scratch:
        outputs = Path(scratch) / "outputs.npz"
        timing: list[object] = [seconds, outputs]
        if engine == "oarlock":
            estimate = launch(*start, "--repeat", 1, threads=threads).json()["min_ms"]
            timing = ["--repeat", max(3, math.ceil(seconds * 1e3 / estimate)), "-o", outputs]
        try:
            report = launch(*start, *timing, threads=threads).json()
        except Failed:
            if engine == "oarlock":
                raise
            return "refuses"
        if not is_right(folder, outputs):
            return "wrong"
    return float(report["min_cpu_ms" if threads == 1 else "min_ms"])


def keep_best(figures: Figures, name: str, engine: str, figure: float | str) -> None:
    old = figures[name].get(engine, figure)
    numbers = isinstance(old, float) and isinstance(figure, float)
    figures[name][engine] = min(old, figure) if numbers else figure


def report(title: str, figures: Figures, digits: int) -> None:
    rows = [[title, "Oarlock", *PEERS.values(), "ratio to the best"]]
    ratios = []
    for name, by_engine in figures.items():
        ours, *theirs = (by_engine[engine] for engine in ENGINES)
        best = min((x for x in theirs if isinstance(x, float)), default=math.nan)
        ratios.append(ours / best if isinstance(ours, float) else math.nan)
        cells = [x if isinstance(x, str) else f"{x:.{digits}f}" for x in (ours, *theirs)]
        rows.append([name, *cells, f"{ratios[-1]:.2f}"])
    mean = math.exp(statistics.fmean(map(math.log, ratios)))
    print_table([*rows, ["geometric mean", *[""] * len(ENGINES), f"**{mean:.2f}**"]])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    models = [*SMALL, RECOGNISER, *LARGE]
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seconds", type=float, default=1, help="timed in each process")
    parser.add_argument("--rounds", type=int, default=2)
    options, _ = parser.parse_known_args()
    if not PUBLIC.is_dir():
        print("inference: skipping the small models, which need ../shared", file=sys.stderr)
    folders = {name: stage(name) for name in options.models if name in LARGE or PUBLIC.is_dir()}
    if not folders:
        return 0

    wrong = False
    turns = ENGINES * options.rounds
    for threads in options.threads:
        times: Figures = defaultdict(dict)
        for name, folder in folders.items():
            for engine in turns:
                if not isinstance(times[name].get(engine), str):
                    keep_best(
                        times, name, engine, latency(engine, folder, threads, options.seconds)
                    )
            wrong |= times[name]["oarlock"] == "wrong"
        report(f"ms, {threads} thread{'s' * (threads > 1)}", times, 2)

    starts: Figures = defaultdict(dict)
    peaks: Figures = defaultdict(dict)
    for name in (name for name in SMALL if name in folders):
        for engine in turns:
            if isinstance(reason := times[name][engine], str):
                starts[name][engine] = peaks[name][engine] = reason
                continue
            process = launch(*command(engine, folders[name], 1))
            keep_best(starts, name, engine, process.seconds * 1e3)
            keep_best(peaks, name, engine, process.peak_mib)
    if starts:
        report("ms to the first result", starts, 0)
        report("peak MiB", peaks, 0)
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
