"""usage: deploy.py PREFIX INPUTS.npz

Runs a model as users of Paddle 2 do, with its passes and its reuse of memory, and writes
predictor.npz and executor.npz beside it. They hold the second run, which may see what the first
left behind.
"""

import sys
from pathlib import Path

import numpy as np
import paddle

prefix, inputs = sys.argv[1], dict(np.load(sys.argv[2]))
paddle.enable_static()
config = paddle.inference.Config(f"{prefix}.pdmodel", f"{prefix}.pdiparams")
predictor, executor = paddle.inference.create_predictor(config), paddle.static.Executor("cpu")
program, _, outputs = paddle.static.load_inference_model(prefix, executor)
names = predictor.get_output_names()
for _ in range(2):
    for name, array in inputs.items():
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    results = {
        "predictor": [predictor.get_output_handle(name).copy_to_cpu() for name in names],
        "executor": executor.run(program, inputs, outputs),
    }
for way, arrays in results.items():
    np.savez(Path(prefix).with_name(way), **dict(zip(names, arrays)))
