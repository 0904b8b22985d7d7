"""usage: run_openvino.py MODEL.pdmodel INPUTS.npz OUTPUTS.npz. Runs in OpenVINO's venv."""

import sys

import numpy as np
import openvino

model, inputs, outputs = sys.argv[1:]
compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
results = compiled(dict(np.load(inputs)))
np.savez(outputs, **{name: value for port, value in results.items() for name in port.names})
