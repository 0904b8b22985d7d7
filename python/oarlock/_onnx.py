"""Runs an export in ONNX Runtime, for its check."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

from oarlock import _arrays
from oarlock._errors import CheckError, Error

if TYPE_CHECKING:
    from oarlock._arrays import Raw


def run(path: str, inputs: Mapping[str, Raw]) -> dict[str, Raw]:
    try:
        runtime = importlib.import_module("onnxruntime")
    except ImportError:
        raise Error("to check an export, run pip install 'oarlock[onnx]'") from None
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        results = session.run(None, _arrays.from_raws(inputs))
    except Exception as error:  # Its errors share no narrower class.
        raise CheckError(f"ONNX Runtime fails: {error}") from None
    names = (output.name for output in session.get_outputs())
    return _arrays.to_raws(dict(zip(names, results)), {})
