"""ONNX Runtime's own quantisers: _quantize_in_ort.py MODEL CALIBRATION static|dynamic BITS OUTPUT.

Weights get a scale for each channel, as ours do. With 7 bits its products cannot saturate, as they
do on a processor without VNNI.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization as q


class Batches:
    def __init__(self, name: str, folder: Path) -> None:
        self.batches = ({name: np.load(path)} for path in sorted(folder.iterdir()))

    def get_next(self) -> Any:
        return next(self.batches, None)


def main(model: str, calibration: str, kind: str, bits: str, output: str) -> None:
    q.quant_pre_process(model, output, skip_symbolic_shape=True)
    options: Any = {"per_channel": True, "reduce_range": bits == "7"}
    if kind == "dynamic":
        q.quantize_dynamic(output, output, weight_type=q.QuantType.QInt8, **options)
        return
    batches = Batches(onnx.load(output).graph.input[0].name, Path(calibration))
    q.quantize_static(output, output, batches, activation_type=q.QuantType.QUInt8, **options)


if __name__ == "__main__":
    main(*sys.argv[1:])
