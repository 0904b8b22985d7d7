"""The licences of what the wheel bundles, from the packages of the environment."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

PREFIX = Path(sys.prefix)
# Compiled into the extension, so no library of theirs is in the wheel.
COMPILED_IN = {"cli11", "eigen", "llvmdev", "nanobind", "nlohmann_json", "onnx"}
HEADING = """The wheel holds code of these conda-forge packages, whose recipes name the sources.
Their licences are in the folders beside this file.
"""


def licences(libraries: Iterable[str]) -> dict[str, bytes]:
    """By path in the folder `licenses`. `libraries` are names of files in the environment's lib."""
    wanted = {f"lib/{(PREFIX / 'lib' / name).resolve().name}" for name in libraries}
    # GCC's runtimes come with their exception to the GPL, but without the GPL itself.
    files = {"GPL-3.0.txt": (PREFIX / "licenses/binutils/COPYING3").read_bytes()}
    lines = [HEADING]
    for path in sorted(PREFIX.glob("conda-meta/*.json")):
        package = json.loads(path.read_text())
        name = package["name"]
        if name not in COMPILED_IN and wanted.isdisjoint(package["files"]):
            continue
        # GCC's runtimes install theirs; bazel/make_environment.py copies the others.
        texts = {
            Path(file).name: PREFIX / file for file in package["files"] if "/licenses/" in file
        }
        folder = PREFIX / "licenses" / name
        texts |= {
            str(file.relative_to(folder)): file for file in folder.rglob("*") if file.is_file()
        }
        if not texts:
            sys.exit(f"the package {name} has no licence to put in the wheel")
        files |= {f"{name}/{inner}": file.read_bytes() for inner, file in texts.items()}
        lines.append(f"{name} {package['version']}: {package['license']}")
    return files | {"BUNDLED.txt": "\n".join([*lines, ""]).encode()}
