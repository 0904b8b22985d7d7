"""Runs exported models where users take them. As a script, it runs in the consumer's own venv.

usage: consumers.py CONSUMER FOLDER...

Each folder has model.pdmodel, perhaps its weights, and inputs.npz. It gets CONSUMER.npz, or else
CONSUMER.txt with the reason why not.
"""

import importlib
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np


def weights_of(folder: Path) -> str:
    return str(folder / "model.pdiparams") if (folder / "model.pdiparams").exists() else ""


def paddle3(folder: Path, inputs: Any) -> Any:
    from paddle import inference

    config = inference.Config()
    config.set_prog_file(str(folder / "model.pdmodel"))
    config.set_params_file(weights_of(folder))
    config.switch_ir_optim(False)  # Its own passes are not on trial.
    config.disable_onednn()
    config.disable_glog_info()
    predictor = inference.create_predictor(config)
    for name, array in inputs.items():
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    names = predictor.get_output_names()
    return {name: predictor.get_output_handle(name).copy_to_cpu() for name in names}


def openvino(folder: Path, inputs: Any) -> Any:
    from openvino import Core

    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    results = Core().compile_model(folder / "model.pdmodel", "CPU", options)(inputs)
    return {name: value for port, value in results.items() for name in port.names}


def paddle2onnx(folder: Path, _: Any) -> Any:
    """Only converts."""
    from paddle2onnx import export

    export(str(folder / "model.pdmodel"), weights_of(folder), str(folder / "model.onnx"), 16)
    return {}


def onnxruntime(folder: Path, inputs: Any) -> Any:
    from onnxruntime import GraphOptimizationLevel, InferenceSession, SessionOptions

    options = SessionOptions()
    options.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL  # As for Paddle.
    session = InferenceSession(folder / "model.onnx", options)
    return dict(zip([port.name for port in session.get_outputs()], session.run(None, inputs)))


def run(consumer: str, folders: Sequence[Path]) -> None:
    from support.venvs import python_with

    if consumer == "onnxruntime":
        run("paddle2onnx", folders)
    command = [str(python_with(consumer)), "-P", __file__, consumer, *map(str, folders)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-3000:]


def results(consumer: str, folder: Path, names: Sequence[str]) -> dict[str, Any]:
    """After `run`. Fails with the consumer's own message if it has refused the model."""
    refusal = folder / f"{consumer}.txt"
    assert not refusal.exists(), f"{consumer}: {refusal.read_text()[-1000:]}"
    arrays = np.load(folder / f"{consumer}.npz")
    return {name: arrays[name] for name in names}


def main(consumer: str, *folders: str) -> None:
    function = {f.__name__: f for f in (paddle3, openvino, paddle2onnx, onnxruntime)}[consumer]
    importlib.import_module({"paddle3": "paddle"}.get(consumer, consumer))
    for folder in map(Path, folders):
        # Each in a child process, since a consumer may abort on what it cannot take.
        if child := os.fork():
            os.waitpid(child, 0)
            continue
        reason = folder / f"{consumer}.txt"
        reason.write_text("it crashed")
        signal.alarm(60)
        try:
            np.savez(folder / consumer, **function(folder, dict(np.load(folder / "inputs.npz"))))
            reason.unlink()
        except Exception as error:  # Each raises types of its own.
            reason.write_text(str(error))
        os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
