"""Makes a distribution in a folder, and prints its path.

pack.py wheel FOLDER PYTHON_VERSION    from bazel-bin/python/oarlock
pack.py sdist FOLDER                   from the last commit
"""

import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

from wheel.wheelfile import WheelFile

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
STEM = f"{PROJECT['name']}-{PROJECT['version']}"


def metadata() -> str:
    lines = [
        "Metadata-Version: 2.2",
        f"Name: {PROJECT['name']}",
        f"Version: {PROJECT['version']}",
        f"Summary: {PROJECT['description']}",
        f"Requires-Python: {PROJECT['requires-python']}",
        "Description-Content-Type: text/markdown",
        *(f"Requires-Dist: {requirement}" for requirement in PROJECT["dependencies"]),
    ]
    for extra, requirements in PROJECT["optional-dependencies"].items():
        lines.append(f"Provides-Extra: {extra}")
        lines += [f'Requires-Dist: {each}; extra == "{extra}"' for each in requirements]
    return "\n".join([*lines, "", (ROOT / PROJECT["readme"]).read_text()])


def package_files() -> dict[str, Path]:
    """The sources are taken from the tree, since Bazel leaves links to removed ones behind."""
    built = ROOT / "bazel-bin/python/oarlock"
    files = {path.name: path for path in (ROOT / "python/oarlock").glob("*.*")}
    for path in [built / "_core.so", *built.glob("_libs/lib*")]:
        files[str(path.relative_to(built))] = path
    return dict(sorted(files.items()))


def wheel(folder: Path, version: str) -> Path:
    python = "cp" + version.replace(".", "")
    tag = f"{python}-{python}-linux_x86_64"
    scripts = "".join(f"{name} = {target}\n" for name, target in PROJECT["scripts"].items())
    info = {
        "METADATA": metadata(),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: oarlock\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": f"[console_scripts]\n{scripts}",
    }
    with tempfile.TemporaryDirectory() as scratch:
        raw = Path(scratch, f"{STEM}-{tag}.whl")
        with WheelFile(raw, "w", compression=zipfile.ZIP_STORED) as archive:
            for name, path in package_files().items():
                archive.writestr(f"oarlock/{name}", path.read_bytes())
            for name, text in info.items():
                archive.writestr(f"{STEM}.dist-info/{name}", text)
        # It bundles the C libraries, drops the environment from the run paths, and finds the tag.
        repaired = Path(scratch, "repaired")
        command = ["auditwheel", "repair", "--wheel-dir", str(repaired), str(raw)]
        subprocess.run(command, stdout=sys.stderr, check=True)
        (made,) = repaired.iterdir()
        return Path(shutil.move(made, folder / made.name))


def sdist(folder: Path) -> Path:
    archive = folder / f"{STEM}.tar.gz"
    options = [f"--prefix={STEM}/", f"--add-virtual-file={STEM}/PKG-INFO:{metadata()}"]
    subprocess.run(["git", "-C", ROOT, "archive", *options, "-o", archive, "HEAD"], check=True)
    return archive


if __name__ == "__main__":
    kind, target, *rest = sys.argv[1:]
    destination = Path(target).resolve()
    destination.mkdir(parents=True, exist_ok=True)
    print(wheel(destination, *rest) if kind == "wheel" else sdist(destination))
