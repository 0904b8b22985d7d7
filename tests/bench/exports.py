"""The export to ONNX beside Paddle2ONNX's: the time to make it, and its speed in ONNX Runtime.

The models are those of inference.py. With --suite, it also counts the op cases that are right.
"""

import argparse
import math
import shutil
import statistics
import sys
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

from bench import inference
from bench._measure import Failed, launch, print_table
from support import corpus, in_onnx
from support.cli import BINARY
from support.venvs import python_with


def by_paddle2onnx(program: Path, target: Path) -> float:
    weights = program.with_suffix(".pdiparams")
    files = ["--model_dir", program.parent, "--model_filename", program.name]
    files += ["--params_filename", weights.name] if weights.exists() else []
    tool = python_with("paddle2onnx").with_name("paddle2onnx")
    return launch(tool, *files, "--opset_version", 16, "--save_file", target).seconds


def compare_speed(names: list[str], rounds: int, scratch: Path) -> bool:
    rows = [["model", "export: s", "Paddle2ONNX", "run: ms", "Paddle2ONNX", "ratio", "in OpenVINO"]]
    ratios, right = [], True
    for name in names:
        theirs = inference.stage(name)
        for file in "case.json", "inputs.npz", "expected.npz":
            shutil.copy(theirs / file, scratch)
        program, target = theirs / "model.pdmodel", scratch / "model.onnx"
        seconds = [by_paddle2onnx(program, target)]
        seconds.insert(0, launch(BINARY, "opt", program, "-o", target).seconds)
        times: inference.Figures = {name: {}}
        for who, folder in [("ours", scratch), ("theirs", theirs)] * rounds:
            inference.keep_best(times, name, who, inference.latency("onnxruntime", folder, 1, 0.5))
        ours, peer = times[name].values()
        timed = isinstance(ours, float) and isinstance(peer, float)
        ratios.append(float(ours) / float(peer) if timed else math.nan)
        right &= isinstance(ours, float)
        elsewhere = inference.latency("openvino", scratch, 1, 0.01)
        cells = [
            x if isinstance(x, str) else f"{x:.2f}" for x in (*seconds, ours, peer, ratios[-1])
        ]
        rows.append([name, *cells, elsewhere if isinstance(elsewhere, str) else "right"])
    mean = math.exp(statistics.fmean(math.log(each) for each in ratios if not math.isnan(each)))
    print_table([*rows, ["geometric mean", "", "", "", "", f"**{mean:.2f}**", ""]])
    return right


def compare_coverage(every: int, scratch: Path) -> None:
    with tarfile.open(corpus.SHARED / "suites/ops.tar.xz") as archive:
        archive.extractall(scratch, filter="data")
    ours, theirs = Counter[str](), Counter[str]()
    for path in sorted(scratch.glob("*/*/case.json"))[::every]:
        case = corpus.Case(path.parent)
        ours[in_onnx.judge(case, scratch)[0]] += 1
        try:
            by_paddle2onnx(case.program, scratch / "model.onnx")
            theirs[in_onnx.judge_file(case, scratch / "model.onnx")[0]] += 1
        except Failed:
            theirs["refused"] += 1
    words = ["right", "refused", "fails", "wrong"]
    counts = {"Oarlock": ours, "Paddle2ONNX": theirs}
    print_table(
        [["op cases", *words], *([k, *(str(v[w]) for w in words)] for k, v in counts.items())]
    )


def main() -> int:
    known = inference.SMALL * inference.PUBLIC.is_dir() + inference.LARGE
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=known, default=known)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--suite", type=int, metavar="N", help="take every Nth op case")
    options, _ = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.suite:
            compare_coverage(options.suite, Path(scratch))
        return 0 if compare_speed(options.models, options.rounds, Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main())
