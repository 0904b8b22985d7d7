"""`to-half` and `quantize` on published weights, beside ONNX Runtime's quantisers.

Errors are measured on other batches than those that calibrate: the mean over them, and the worst.
Times are the least CPU time on one thread.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import oarlock
from bench._measure import Failed, launch, print_table
from bench._peer import open_onnxruntime
from bench.inference import CACHE, HERE, PUBLIC, SMALL, stage
from support.cli import BINARY
from support.venvs import python_with

MODELS = ["distilgpt2", "resnet50", "mobilenet_v3_large", *SMALL[:3]]


def published(name: str) -> Path:
    """A folder with the batches, and the model after `inference` as f32/model.pdmodel and .onnx."""
    folder = CACHE / "published" / name
    if not (folder / "f32" / "model.onnx").exists():
        launch(python_with("model-maker"), HERE / "_published.py", name, folder)
        source = folder if (folder / "case.json").exists() else stage(name)
        shutil.rmtree(folder / "f32", ignore_errors=True)
        for file in "model.pdmodel", "model.onnx":
            launch(
                BINARY,
                "opt",
                source / "model.pdmodel",
                "-p",
                "inference",
                "-o",
                folder / "f32" / file,
            )
    return folder


class Subject:
    def __init__(self, name: str, scratch: Path) -> None:
        self.folder, self.scratch = published(name), scratch
        self.f32 = self.folder / "f32" / "model.pdmodel"
        model = oarlock.load(self.f32)
        files = sorted((self.folder / "held-out").iterdir())
        self.batches = [{model.inputs[0].name: np.load(path)} for path in files]
        self.wanted = list(map(oarlock.Session(model).run, self.batches))
        self.first = scratch / "inputs.npz"
        np.savez(self.first, **self.batches[0])

    def errors(self, run: Any) -> str:
        errors = [
            max(np.linalg.norm(got[k] - want[k]) / np.linalg.norm(want[k]) for k in want)
            for got, want in zip(map(run, self.batches), self.wanted)
        ]
        return f"{np.mean(errors):.3f}, {max(errors):.3f}"

    def size(self, weights: Path) -> str:
        return f"{weights.stat().st_size / self.f32.with_suffix('.pdiparams').stat().st_size:.2f}"

    def time(self, program: Path) -> float:
        flags = ["--input", self.first, "--threads", 1, "--repeat", 20, "--json"]
        return float(launch(BINARY, "run", program, *flags).json()["min_cpu_ms"])

    def ours(self, pipeline: str) -> tuple[str, str, float, float]:
        """The bytes, the errors, the time of a run, and that of the pass."""
        path = self.scratch / pipeline.partition("{")[0] / "model.pdmodel"
        data = ["--input", self.folder / "calibration"]
        seconds = launch(BINARY, "opt", self.f32, "-p", pipeline, *data, "-o", path).seconds
        errors = self.errors(oarlock.Session(oarlock.load(path)).run)
        return self.size(path.with_suffix(".pdiparams")), errors, self.time(path), seconds

    def theirs(self, kind: str, bits: int) -> tuple[str, str, float]:
        model = self.scratch / kind
        files = [self.f32.with_suffix(".onnx"), self.folder / "calibration"]
        launch(sys.executable, HERE / "_quantize_in_ort.py", *files, kind, bits, f"{model}.onnx")
        timing = [self.first, 1, 1, self.scratch / "outputs.npz"]
        ms = launch(sys.executable, HERE / "_peer.py", "onnxruntime", model, *timing).json()
        errors = self.errors(open_onnxruntime(str(model), 1))
        return self.size(model.with_suffix(".onnx")), errors, ms["min_cpu_ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    options, _ = parser.parse_known_args()
    half = [["bf16 at 0.02", "bytes", "error", "time over f32", "pass s"]]
    int8 = [["int8 at 0.05", "bytes", "error", "ms", "over f32", "pass s"]]
    int8[0] += ["ONNX Runtime: bytes", "error", "ms", "ratio of times"]
    for name in options.models:
        if name in SMALL and not PUBLIC.is_dir():
            print(f"precision: skipping {name}, which needs ../shared", file=sys.stderr)
            continue
        with tempfile.TemporaryDirectory() as scratch:
            subject = Subject(name, Path(scratch))
            f32 = subject.time(subject.f32)
            try:
                size, errors, ms, seconds = subject.ours("to-half{dtype=bf16;max-error=0.02}")
                half.append([name, size, errors, f"{ms / f32:.2f}", f"{seconds:.0f}"])
                size, errors, ms, seconds = subject.ours("quantize{max-error=0.05}")
            except Failed as failure:
                print(f"precision: {name}: {failure}", file=sys.stderr)
                continue
            # Its manual recommends these for transformers and for convolutions.
            kind = "dynamic" if name == "distilgpt2" else "static"
            tried = [subject.theirs(kind, bits) for bits in (8, 7)]
            *theirs, their_ms = min(tried, key=lambda each: float(each[1].partition(",")[0]))
            int8.append([name, size, errors, f"{ms:.1f}", f"{ms / f32:.2f}", f"{seconds:.0f}"])
            int8[-1] += [*theirs, f"{their_ms:.1f}", f"{ms / their_ms:.2f}"]
    print_table(half)
    print_table(int8)


if __name__ == "__main__":
    main()
