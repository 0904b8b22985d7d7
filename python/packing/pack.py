"""Makes a distribution in a folder, and prints its path.

pack.py wheel FOLDER PYTHON_VERSION    from bazel-bin/python/oarlock
pack.py sdist FOLDER                   from the last commit
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

from isolate import ENVIRONMENT, closure, needed, patchelf
from licences import licences

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
STEM = f"{PROJECT['name']}-{PROJECT['version']}"
PLATFORM = "manylinux_2_28_x86_64"
# What `dot` needs to lay a graph out and to write SVG.
PLUGINS = ["graphviz/libgvplugin_core.so.8", "graphviz/libgvplugin_dot_layout.so.8"]
CUDA_LIBRARY = "liboarlock_cuda.so"
# The last two are where the extra `cuda` puts NVIDIA's libraries.
CUDA_RUN_PATH = "$ORIGIN/_libs:$ORIGIN/../nvidia/cu13/lib:$ORIGIN/../nvidia/cudnn/lib"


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
    for path in [built / "_core.so", built / "_op_methods.pyi", *built.glob("_libs/lib*")]:
        files[str(path.relative_to(built))] = path
    return dict(sorted(files.items()))


def add_graphviz(archive: zipfile.ZipFile) -> list[str]:
    """Laid out as in the environment, where `dot` finds its parts. Returns its libraries."""
    libraries = [name for name in closure(PLUGINS) if name != "libgcc_s.so.1"]
    archive.write(ENVIRONMENT.parent / "bin/dot", "oarlock/bin/dot")
    for name in libraries:
        archive.write(ENVIRONMENT / name, f"oarlock/lib/{name}")
    entries = re.findall(
        r"^(\S+)( \w+ {.*?^}\n)", (ENVIRONMENT / "graphviz/config8").read_text(), re.M | re.S
    )
    kept = "".join(name + body for name, body in entries if f"graphviz/{name}" in PLUGINS)
    archive.writestr("oarlock/lib/graphviz/config8", kept)
    return libraries


def add_cuda(archive: zipfile.ZipFile, scratch: str) -> list[str]:
    """Returns NVIDIA's libraries that it needs, which stay out of the wheel."""
    built = ROOT / "bazel-bin/python/oarlock" / CUDA_LIBRARY
    if not os.environ["OARLOCK_CUDA_TOOLKIT"] or not built.exists():
        print("this wheel has no CUDA back end, since the build had no toolkit", file=sys.stderr)
        return []
    library = Path(shutil.copyfile(built, Path(scratch, CUDA_LIBRARY)))
    patchelf("--force-rpath", "--set-rpath", CUDA_RUN_PATH, library)
    archive.write(library, f"oarlock/{CUDA_LIBRARY}")
    return [name for name in needed(library) if name.startswith(("libcu", "libnv"))]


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
        with zipfile.ZipFile(raw, "w", strict_timestamps=False) as archive:
            for name, path in package_files().items():
                archive.write(path, f"oarlock/{name}")
            from_nvidia = add_cuda(archive, scratch)
            linked = (ROOT / "bazel-bin/python/needed.txt").read_text().split()
            for name, data in licences([*closure(linked), *add_graphviz(archive)]).items():
                archive.writestr(f"{STEM}.dist-info/licenses/{name}", data)
            for name, text in info.items():
                archive.writestr(f"{STEM}.dist-info/{name}", text)
            # auditwheel fills in the hashes.
            record = "".join(f"{name},,\n" for name in archive.namelist())
            archive.writestr(f"{STEM}.dist-info/RECORD", record)
        # It bundles the C libraries, drops the environment from the run paths, and fails
        # if anything needs a newer system than the tag says.
        repaired = Path(scratch, "repaired")
        command = [
            "auditwheel",
            "repair",
            "--plat",
            PLATFORM,
            "--only-plat",
            *(f"--exclude={name}" for name in from_nvidia),
            "--wheel-dir",
            str(repaired),
            str(raw),
        ]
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
