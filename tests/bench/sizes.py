"""Inputs whose sizes keep changing, on one thread, beside ONNX Runtime and OpenVINO.

Every figure is the best of several fresh processes, which take turns. The tiny decoder and the text
recognisers come from ../shared; the other models are made on first use, as for `inference`.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench._measure import launch, print_table
from bench.inference import CACHE, HERE, PUBLIC, export_onnx, stage
from support.cli import ROOT, oarlock
from support.venvs import python_with

RECOGNISERS = {"ppocr-v2-rec": 32, "ppocr-v3-rec-svtr": 48, "ppocr-v4-rec-svtr": 48}
Figures = dict[str, float]


def stage_shared(name: str) -> Path:
    folder = CACHE / name
    if (folder / "staged").exists():
        return folder
    if name in RECOGNISERS:
        oarlock(
            "opt", PUBLIC / name, "--random-weights", "-p", "none", "-o", folder / "model.pdmodel"
        )
        np.savez(folder / "inputs.npz", x=np.zeros((1, 3, RECOGNISERS[name], 1)))
    else:
        shutil.copytree(ROOT.parent / "shared/suites/models" / name, folder, dirs_exist_ok=True)
    return export_onnx(folder)


def measure(task: str, folder: Path, engines: list[str], rounds: int) -> list[Figures]:
    """For each engine. They must agree on the last result."""
    runs: list[list[Figures]] = [[] for _ in engines]
    with tempfile.TemporaryDirectory() as scratch:
        for index, engine in [*enumerate(engines)] * rounds:
            python = sys.executable if engine == "oarlock" else python_with(engine)
            result = Path(scratch) / f"{engine}.npy"
            process = launch(python, HERE / "_sizes.py", engine, folder / "model", task, result)
            runs[index].append(process.json())
            ours = np.load(Path(scratch) / "oarlock.npy")
            np.testing.assert_allclose(np.load(result), ours, rtol=2e-3, atol=2e-3, err_msg=engine)
    return [{key: min(run[key] for run in own) for key in own[0]} for own in runs]


def decoding(decoders: dict[str, Path], rounds: int) -> None:
    rows = [["ms", "new length", "known length", "ratio", "200 tokens", "ONNX Runtime", "ratio"]]
    for name, folder in decoders.items():
        (step,) = measure("repeat", folder, ["oarlock"], rounds)
        ours, theirs = (
            x["ms"] for x in measure("decode", folder, ["oarlock", "onnxruntime"], rounds)
        )
        cells = [f"{step[key]:.3g}" for key in ("new", "known")]
        cells += [f"{step['new'] / step['known']:.2f}", f"{ours:.1f}", f"{theirs:.1f}"]
        rows.append([name, *cells, f"{ours / theirs:.2f}"])
    print_table(rows)


def recognition(rounds: int) -> None:
    rows = [["ms for 100 widths", "Oarlock", "OpenVINO", "ONNX Runtime", "ratio to the best"]]
    for name in RECOGNISERS:
        engines = ["oarlock", "openvino", "onnxruntime"]
        ours, *theirs = (x["ms"] for x in measure("widths", stage_shared(name), engines, rounds))
        rows.append([name, *(f"{ms:.0f}" for ms in (ours, *theirs)), f"{ours / min(theirs):.2f}"])
    print_table(rows)


def memory(folders: dict[str, Path]) -> None:
    rows = [["resident MiB", "weights", "at first", "after all lengths", "growth", "peak"]]
    for name, folder in folders.items():
        (mib,) = measure("lengths", folder, ["oarlock"], 1)
        weights = (folder / "model.pdiparams").stat().st_size / 2**20
        cells = [f"{x:.0f}" for x in (weights, mib["first"], mib["last"])]
        rows.append([name, *cells, f"{mib['last'] / mib['first'] - 1:.1%}", f"{mib['peak']:.0f}"])
    print_table(rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["decoding", "recognition", "memory"])
    parser.add_argument("--rounds", type=int, default=3)
    options, _ = parser.parse_known_args()
    tiny = {"llama-tiny-step": stage_shared("llama-tiny-step")} if PUBLIC.is_dir() else {}
    if not tiny:
        print("sizes: skipping the models that need ../shared", file=sys.stderr)
    if "decoding" in options.parts:
        decoding(tiny | {"llama-125m-step": stage("llama-125m-step")}, options.rounds)
    if "recognition" in options.parts and tiny:
        recognition(options.rounds)
    if "memory" in options.parts:
        memory(tiny | {"distilgpt2": stage("distilgpt2")})
    return 0


if __name__ == "__main__":
    sys.exit(main())
