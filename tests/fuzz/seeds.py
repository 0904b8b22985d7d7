"""Valid inputs for each target, made from the project's examples and tests."""

import io
import pickle
import re
import struct
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from support.cli import EXAMPLES, ROOT, oarlock

FUZZ = ROOT / "bazel-bin" / "tests" / "fuzz" / "fuzz"
CRASHERS = ROOT / "tests" / "fuzz" / "crashers"
CORPUS = ROOT.parent / "shared" / "corpus"
OF_ANY_PROGRAM = ("run", "commands", "conversions")
PIPELINES = [
    "training, inference",
    "run,schedule-memory,inplace",
    "prune{inputs=h;outputs=a},freeze,dce{for=training}",
    'rename{x="a,b";y=z},set-shape{"a,b"=2,3}',
]


def targets() -> list[str]:
    return subprocess.run([FUZZ, "list"], capture_output=True, text=True, check=True).stdout.split()


def saved(save: Callable[..., None], *arrays: Any, **named: Any) -> bytes:
    stream = io.BytesIO()
    save(stream, *arrays, **named)
    return stream.getvalue()


def weights() -> list[bytes]:
    tensor = struct.pack("<4xi", 6) + b"\x08\x05\x10\x02\x10\x01" + bytes(8)  # f32[2,1]
    dense = struct.pack("<4xq", 0) + tensor
    sequences = struct.pack("<4x5q", 1, 24, 0, 1, 2) + tensor
    rows = struct.pack("<4x4q", 2, 3, 1, 5) + tensor
    vocabulary = struct.pack("<2q2si", 1, 2, b"ab", 7)
    return [dense, sequences + dense, rows, vocabulary + dense]


def texts() -> list[bytes]:
    """The programs of the lit tests, the examples and the manual."""
    paths = sorted([*ROOT.glob("tests/lit/**/*.oir"), *EXAMPLES.glob("*/*.oir")])
    found = [re.sub(r"(?m)^\s*//.*\n", "", path.read_text()) for path in paths]
    found += re.findall(r"(?ms)^```oir\n(.*?)^```", (ROOT / "docs" / "ir.md").read_text())
    return [text.encode() for text in found if text.strip()]


def small(*patterns: str) -> list[bytes]:
    paths = sorted(p for root in (EXAMPLES, CORPUS) for name in patterns for p in root.glob(name))
    return [path.read_bytes() for path in paths if path.stat().st_size < 60000]


def seeds(target: str, scratch: Path) -> list[bytes]:
    x = np.arange(6, dtype="f4").reshape(2, 3)
    if target in ("desc", *OF_ANY_PROGRAM):
        # Generated programs have loops, branches and aliases.
        generator = ROOT / "bazel-bin" / "tests" / "property" / "generated"
        subprocess.run([generator, "programs", "0", "12", scratch], check=True, capture_output=True)
        descs = [path.read_bytes() for path in sorted(scratch.glob("*/model.pdmodel"))]
        descs += small("traps/*/model.pdmodel", "made/*/model.pdmodel")
        return descs if target == "desc" else descs + texts() + small("pir-*/model.json")
    if target == "baseline":
        oarlock("regress", EXAMPLES / "pir-while", "--baseline", scratch / "b.json", "--update")
        return [(scratch / "b.json").read_bytes()]
    flags = {"w": {"structured_name": "fc.w", "stop_gradient": False, "trainable": True}, "b": {}}
    header = b'{"w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}'
    sequence = {"x": x, "x.lod0": [0, 1, 2]}
    makers: dict[str, Callable[[], list[bytes]]] = {
        "oir": texts,
        "pir": lambda: small("pir-*/model.json", "made/pir-*/model.json"),
        "pipeline": lambda: [text.encode() for text in PIPELINES],
        "weights": weights,
        "info": lambda: [pickle.dumps(flags, protocol) for protocol in (2, 4)],
        "state": lambda: [
            *(pickle.dumps({"w": x, "inner": {"t": ("b", x.T)}}, each) for each in (2, 4, 5)),
            len(header).to_bytes(8, "little") + header + bytes(8),
        ],
        "npy": lambda: [saved(np.save, array) for array in (x, x.T.astype(">c8"), x > 2)],
        "npz": lambda: [saved(save, **sequence) for save in (np.savez, np.savez_compressed)],
        "manifest": lambda: [
            *small("*/case.json"),
            (ROOT / "tests/data/reproducer-v1/reproducer.json").read_bytes(),
        ],
        "csv": lambda: small("placement/*.csv"),
        "patch": lambda: small("lint/*.patch", "lint/*.csv"),
    }
    return makers[target]()


def write_seeds(target: str, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    contents = seeds(target, folder.with_name(f"{folder.name}-generated"))
    paths = [folder / f"seed{index}" for index in range(len(contents))]
    for path, data in zip(paths, contents):
        path.write_bytes(data)
    return paths
