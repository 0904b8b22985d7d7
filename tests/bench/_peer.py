"""Runs a model in another engine, in that engine's own venv.

    _peer.py ENGINE MODEL INPUTS THREADS [SECONDS OUTPUTS]

MODEL lacks its extension. Without SECONDS it exits after the first result. Otherwise it saves the
outputs, and prints the least wall and CPU time of a run as `oarlock run --repeat --json` does.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Arrays = dict[str, Any]
Engine = Callable[[Arrays], Arrays]


def open_paddle(model: str, threads: int) -> Engine:
    from paddle import inference

    config = inference.Config(f"{model}.pdmodel", f"{model}.pdiparams")
    config.disable_gpu()
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads)
    config.enable_mkldnn()
    config.enable_memory_optim()
    predictor = inference.create_predictor(config)
    feeds = {name: predictor.get_input_handle(name) for name in predictor.get_input_names()}
    fetches = {name: predictor.get_output_handle(name) for name in predictor.get_output_names()}

    def run(inputs: Arrays) -> Arrays:
        for name, handle in feeds.items():
            handle.copy_from_cpu(inputs[name])
        predictor.run()
        return {name: handle.copy_to_cpu() for name, handle in fetches.items()}

    return run


def open_openvino(model: str, threads: int) -> Engine:
    import openvino

    options = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
    }
    suffix = "pdmodel" if os.path.exists(f"{model}.pdmodel") else "onnx"
    compiled = openvino.Core().compile_model(f"{model}.{suffix}", "CPU", options)
    request = compiled.create_infer_request()
    feeds = [port.any_name for port in compiled.inputs]

    def run(inputs: Arrays) -> Arrays:
        results = request.infer({name: inputs[name] for name in feeds})
        return {name: value for port, value in results.items() for name in port.names}

    return run


def open_onnxruntime(model: str, threads: int) -> Engine:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(f"{model}.onnx", options, ["CPUExecutionProvider"])
    feeds = [value.name for value in session.get_inputs()]
    fetches = [value.name for value in session.get_outputs()]
    return lambda inputs: dict(zip(fetches, session.run(fetches, {n: inputs[n] for n in feeds})))


def open_oarlock(model: str, threads: int) -> Engine:
    import oarlock

    return oarlock.Session(oarlock.load(f"{model}.pdmodel"), threads=threads).run


ENGINES = {
    "paddle2": open_paddle,
    "openvino": open_openvino,
    "onnxruntime": open_onnxruntime,
    "oarlock": open_oarlock,
}


def main(engine: str, model: str, inputs_path: str, threads: str, *timing: str) -> None:
    inputs = dict(np.load(inputs_path))
    run = ENGINES[engine](model, int(threads))
    outputs = run(inputs)
    if not timing:
        os._exit(0)  # Closing down is no part of the time to the first result.
    seconds, outputs_path = timing
    np.savez(outputs_path, **outputs)
    wall: list[float] = []
    cpu: list[float] = []
    while len(wall) < 3 or sum(wall) < float(seconds):
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        run(inputs)
        cpu.append(time.process_time() - cpu_start)
        wall.append(time.perf_counter() - wall_start)
    print("\n" + json.dumps({"min_ms": min(wall) * 1e3, "min_cpu_ms": min(cpu) * 1e3}))


if __name__ == "__main__":
    main(*sys.argv[1:])
