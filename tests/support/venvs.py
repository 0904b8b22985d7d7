"""Stock Paddle and the other peers, each installed from PyPI in a venv of its own on first use.

As a script, it prints the interpreter of the venv that it is given the name of.
"""

import fcntl
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

# One line is one `pip install`.
RECIPES = {
    "paddle2": [
        "paddlepaddle==2.6.2 numpy==1.26.4 setuptools==65.5.0 pytest==9.1.1 "
        "onnx==1.21.0 onnxruntime==1.32.*"
    ],
    "paddle3": ["paddlepaddle==3.3.1 setuptools"],
    "dask": ["distributed numpy"],
    # --no-deps leaves out OpenVINO's telemetry.
    "openvino": ["numpy packaging", "--no-deps openvino==2026.5.*"],
    "onnxruntime": ["onnxruntime==1.32.*"],
    "model-maker": [
        "paddlepaddle==2.6.2 numpy==1.26.4 setuptools huggingface_hub safetensors tokenizers<1 "
        "scikit-image"
    ],
    "paddle2onnx": ["paddle2onnx==1.3.1 paddlepaddle==2.6.2 numpy<2 packaging setuptools"],
}

# A wheel would load the system's C++ runtime, which may be too old for this Python's own modules.
PRELOAD = "import ctypes, sys; ctypes.CDLL(sys.base_prefix + '/lib/libstdc++.so.6')\n"


def python_with(name: str) -> Path:
    """Returns the interpreter of a venv in RECIPES; its other programs lie beside it."""
    recipe = RECIPES[name]
    digest = hashlib.sha256(repr((recipe, sys.base_prefix)).encode()).hexdigest()[:12]
    folder = Path(os.environ["OARLOCK_CACHE"]) / f"{name}-{digest}"
    python = folder / "bin" / "python"
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            print(f"dev: installing {name} in {folder}", file=sys.stderr)
            venv.create(folder, clear=True, symlinks=True, with_pip=True)
            for line in recipe:
                install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
                subprocess.run([str(python), *install, *line.split()], stdout=2, check=True)
            (next(folder.glob("lib/*/site-packages")) / "preload.pth").write_text(PRELOAD)
            (folder / ".complete").touch()
    return python


if __name__ == "__main__":
    print(python_with(sys.argv[1]))
