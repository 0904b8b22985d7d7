"""Exports a case to ONNX, and judges it in ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from support import corpus
from support.cli import oarlock


def session(path: Path) -> Any:
    """Of a file that has passed the full check."""
    onnx.checker.check_model(str(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(str(path), options)


def run(path: Path, inputs: corpus.Arrays) -> dict[str, Any]:
    loaded = session(path)
    names = [output.name for output in loaded.get_outputs()]
    feeds = {}
    for each in [*loaded.get_inputs(), *loaded.get_overridable_initializers()]:
        if each.name in inputs:
            feeds[each.name] = inputs[each.name]
        if each.name in inputs and each.type == "tensor(bfloat16)":  # NumPy has only its bits.
            wrap = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type
            feeds[each.name] = wrap(inputs[each.name], onnx.TensorProto.BFLOAT16)
    return dict(zip(names, loaded.run(None, feeds)))


def judge(case: corpus.Case, folder: Path, *flags: object) -> tuple[str, str]:
    """One of right, refused, fails and wrong, and a message."""
    path = folder / "model.onnx"
    done = oarlock("opt", case.program, *case.fetch_flags(), *flags, "-o", path, status=None)
    if done.returncode:
        return "refused" if done.returncode == 2 else "fails", done.stderr
    return judge_file(case, path)


def judge_file(case: corpus.Case, path: Path) -> tuple[str, str]:
    state: dict[str, Any] = {}
    try:
        for _ in range(case.steps):
            got = run(path, dict(np.load(case.inputs)) | state)
            state = {k.removesuffix(".next"): v for k, v in got.items() if k.endswith(".next")}
    except Exception as error:
        return "fails", str(error)
    got |= state | {k.removesuffix("#2"): v for k, v in got.items()}
    want = {k: v for k, v in np.load(case.folder / "expected.npz").items() if ".lod" not in k}
    try:
        corpus.assert_close({k: got[k] for k in want}, want, case.rtol, case.atol)
    except (AssertionError, KeyError) as error:
        return "wrong", repr(error)
    return "right", ""
