"""Packs what a machine with a GPU needs to check the CUDA back end: pack.py OUT.tar.xz."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from support.cli import BINARY, EXAMPLES, ROOT
from support.corpus import CORPUS

HERE = Path(__file__).parent
MAX_BYTES = 50_000_000
LARGE = ["gpt2-small-train", "bert-base-train", "resnet50-train"]
MODELS = ["made/gpt-*", "made/*-tiny", "made/*-tiny-train", "made/while-train", "made/cond-train"]
MODELS += ["public/ppocr-v3-det", "public/ppocr-v2.0-cls"]


def add_binary(source: Path, target: Path, run_path: str) -> None:
    """With the libraries that it takes from the conda environment."""
    shutil.copyfile(source, target)
    target.chmod(0o755)
    subprocess.run(["x86_64-conda-linux-gnu-strip", target], check=True)
    subprocess.run(["patchelf", "--set-rpath", run_path, target], check=True)
    needed = subprocess.check_output(["ldd", source], text=True)
    for name, path in re.findall(r"(\S+) => (\S+)", needed):
        copy = target.parents[1] / "lib" / name
        if path.startswith(os.environ["CONDA_PREFIX"]) and not copy.exists():
            add_binary(Path(path), copy, "$ORIGIN")


def fill(folder: Path) -> None:
    for name in "bin", "lib", "ops":
        (folder / name).mkdir(parents=True)
    add_binary(ROOT / "bazel-bin/tests/cuda/gpu-oarlock", folder / "bin/oarlock", "$ORIGIN/../lib")
    library = "liboarlock_cuda.so"
    run_path = "$ORIGIN/../lib:/usr/local/cuda/lib64"
    add_binary(BINARY.parent / library, folder / "bin" / library, run_path)
    for name in "check.sh", "beside_pytorch.py":
        shutil.copy(HERE / name, folder)
    shutil.copytree(HERE.parent / "programs", folder / "programs")

    if not CORPUS.is_dir():
        print("without ../shared, the bundle has one model and nothing to time", file=sys.stderr)
    models = [EXAMPLES / "gpt-tiny-train", *(path for name in MODELS for path in CORPUS.glob(name))]
    large = [CORPUS / "made" / name for name in LARGE if CORPUS.is_dir()]
    for kind, sources in ("models", models), ("large", large):
        for source in {path.name: path for path in sources}.values():
            shutil.copytree(source, folder / kind / source.name, copy_function=shutil.copyfile)
            (folder / kind / source.name).chmod(0o755)

    # Each test of an op leaves its program there. A process for each file, as in ./dev test.
    keeping = os.environ | {"OARLOCK_OP_PROGRAMS": str(folder / "ops"), "OARLOCK_CUDA_SHARE": "1"}
    for path in sorted(ROOT.glob("tests/ops/test_*.py")):
        subprocess.run([sys.executable, "-m", "pytest", "--quiet", path], check=True, env=keeping)


def main(out: Path) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "oarlock-cuda"
        fill(folder)
        out.parent.mkdir(exist_ok=True)
        with tarfile.open(out, "w:xz", preset=3) as archive:
            archive.add(folder, folder.name)
    size = out.stat().st_size
    print(f"{out}: {size / 1e6:.1f} MB. Unpack it beside a GPU, and run oarlock-cuda/check.sh")
    return size > MAX_BYTES


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
