"""Large graphs on one thread: beside mlir-opt and Paddle's Graph, and as they grow tenfold."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench import _graphs
from bench._measure import Failed, Process, launch, print_table
from support.cli import BINARY, ROOT

MLIR = "21.1.8"

PADDLE_ROUND_TRIP = """
import sys, time
from paddle.base import core
data = open(sys.argv[1], "rb").read()
start = time.process_time()
graph = core.Graph(core.ProgramDesc(data))
program, convert = core.ProgramDesc(), core.get_pass("graph_to_program_pass")
convert.set_not_owned("program", program)
convert.apply(graph)
program.serialize_to_string()
print(time.process_time() - start)
"""


def mlir_opt() -> Path:
    """Installs it on first use, apart from the environment that builds Oarlock."""
    prefix = Path(os.environ["OARLOCK_CACHE"]) / f"mlir-{MLIR}"
    program = prefix / "bin" / "mlir-opt"
    if not program.exists():
        make = ROOT / "bazel" / "make_environment.py"
        subprocess.run([sys.executable, make, prefix, f"mlir=={MLIR}"], check=True)
    return program


def compare(work: str, ours: Process, seconds: float, peak_mib: float) -> list[str]:
    times = [f"{ours.cpu_seconds:.2f}", f"{seconds:.2f}", f"{ours.cpu_seconds / seconds:.3f}"]
    peaks = [f"{ours.peak_mib:.0f}", f"{peak_mib:.0f}", f"{ours.peak_mib / peak_mib:.2f}"]
    return [work, *times, *peaks]


def heading(peer: str) -> list[str]:
    return ["", "CPU s", peer, "ratio", "peak MiB", peer, "ratio"]


def mlir(scratch: Path, _: int) -> None:
    ops = 1_000_000
    text = _graphs.write(scratch / "ladder.oir", _graphs.ladder(ops))
    twin = _graphs.write(scratch / "ladder.mlir", _graphs.ladder_in_mlir(ops))
    passes = ["--mlir-disable-threading", "--cse", "--canonicalize"]
    peer = launch(mlir_opt(), twin, *passes, "-o", scratch / "out.mlir")
    cleaned = launch(BINARY, "opt", text, "-p", "cse,canonicalize", "-o", scratch / "out.oir")
    planned = launch(BINARY, "plan", text, "-p", "none")
    works = {"parse, cse, canonicalize, print": cleaned, "plan -p none": planned}
    rows = [compare(work, ours, peer.cpu_seconds, peer.peak_mib) for work, ours in works.items()]
    print_table([heading("mlir-opt"), *rows])


def paddle(scratch: Path, _: int) -> None:
    program = scratch / "ladder.pdmodel"
    launch(BINARY, "opt", _graphs.write(scratch / "l.oir", _graphs.ladder(100_000)), "-o", program)
    ours = launch(BINARY, "opt", program, "-o", scratch / "back.pdmodel")
    assert (scratch / "back.pdmodel").read_bytes() == program.read_bytes()
    peer = launch(sys.executable, "-c", PADDLE_ROUND_TRIP, program)
    row = compare("round trip", ours, float(peer.output.split()[-1]), peer.peak_mib)
    print_table([heading("Paddle's Graph"), row])


def commands(scratch: Path) -> dict[str, list[object]]:
    """Each takes the program as its last argument."""
    return {
        "info": ["info"],
        "print": ["print"],
        "lint": ["lint"],
        "opt to .pdmodel": ["opt", "-o", scratch / "out.pdmodel"],
        "plan -p none": ["plan", "-p", "none"],
        "plan": ["plan"],
        "run": ["run", "--random-weights", "--threads", 1],
    }


def growth(scratch: Path, ops: int) -> None:
    programs = [
        [_graphs.write(scratch / f"{name}{count}.oir", shape(count)) for count in (ops // 10, ops)]
        for name, shape in _graphs.SHAPES.items()
    ]
    rows = [[f"{ops // 10:,} to {ops:,} ops: time / memory", *_graphs.SHAPES]]

    def factors(command: list[object], pair: list[Path]) -> tuple[float, float]:
        try:
            small, large = (launch(BINARY, *command, program) for program in pair)
        except Failed:  # As by a pass that needs an option.
            return 0, 0
        return large.cpu_seconds / small.cpu_seconds, large.peak_mib / small.peak_mib

    def cell(works: dict[str, list[object]], pair: list[Path]) -> str:
        found = {work: factors(command, pair) for work, command in works.items()}
        # The smaller run is short, so a high factor may be noise.
        for work in [work for work, (time, _) in found.items() if time > 10]:
            found[work] = min(found[work], *(factors(works[work], pair) for _ in range(2)))
        worst = max(found, key=found.__getitem__)
        time, memory = found[worst]
        text = f"{time:.1f} / {memory:.1f}" if time else "refused"
        return text if len(works) == 1 else f"{text} (`{worst}`)"

    for work, command in commands(scratch).items():
        rows.append([work, *(cell({work: command}, pair) for pair in programs)])
    passes: dict[str, list[object]] = {
        each["name"]: ["opt", "-p", each["name"], "-o", scratch / "out.oir"]
        for each in launch(BINARY, "passes", "--json").json()["passes"]
    }
    rows.append([f"the worst of {len(passes)} passes", *(cell(passes, pair) for pair in programs)])
    print_table(rows)


def weights(scratch: Path, _: int) -> None:
    from support import descs

    count, side = 256, 2048
    lines = [f"var %w{i:03} : f32[{side},{side}] persistable" for i in range(count)]
    lines += [f"%v0 = feed : f32[1,{side}]"]
    lines += [f"%v{i + 1} = matmul_v2(%v{i}, %w{i:03})" for i in range(count)]
    text = _graphs.write(scratch / "heavy.oir", [*lines, f"fetch %v{count}"])
    program = scratch / "heavy.pdmodel"
    launch(BINARY, "opt", text, "-o", program)
    runs = {"no weights": launch(BINARY, "info", program)}
    record = descs.weight_record(np.zeros((side, side), np.float32))
    elements = 4 * side * side
    with program.with_suffix(".pdiparams").open("wb") as file:  # Sparse, so it takes no disk.
        for _ in range(count):
            file.write(record[:-elements])
            file.truncate(file.seek(elements, os.SEEK_CUR))
    runs["4 GiB of weights"] = launch(BINARY, "info", program)
    rows = [[name, f"{run.cpu_seconds:.3f}", f"{run.peak_mib:.0f}"] for name, run in runs.items()]
    print_table([["info", "CPU s", "peak MiB"], *rows])


def copies(scratch: Path, _: int) -> None:
    from support import descs

    rows, count = 1 << 27, 1 << 28
    lines = [f"var %w : f32[{rows},4] persistable", "%i = feed : i64[1]", "%y = gather(%w, %i)"]
    table = _graphs.write(scratch / "table.oir", lines)
    desc = descs.pb.VarType.TensorDesc(data_type=5, dims=[rows, 4]).SerializeToString()
    with table.with_suffix(".pdiparams").open("wb") as file:  # Sparse, so it takes no disk.
        start = file.write(bytes(16) + np.int32(len(desc)).tobytes() + desc)
        file.truncate(start + 16 * rows)
    lines = [f"%y = fill_constant() {{shape = [{count}], value = 3}}"]
    filled, out = _graphs.write(scratch / "filled.oir", lines), scratch / "out.npz"
    works: dict[str, tuple[list[object], str]] = {
        "a row of a 2 GiB table": (
            [table],
            f"numpy.memmap({file.name!r}, 'f', 'r', {start}, ({rows}, 4))[[1]]",
        ),
        "writing a 1 GiB .npz": (
            [filled, "-o", out],
            f"numpy.savez({str(out)!r}, y=numpy.full({count}, 3, 'f'))",
        ),
    }
    results = [heading("NumPy")]
    for work, (arguments, statement) in works.items():
        ours = launch(BINARY, "run", *arguments, "--threads", 1)
        peer = launch(sys.executable, "-c", f"import numpy; {statement}")
        results.append(compare(work, ours, peer.cpu_seconds, peer.peak_mib))
    print_table(results)


PARTS = {part.__name__: part for part in (mlir, paddle, growth, weights, copies)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale-parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--ops", type=int, default=100_000, help="the larger size for `growth`")
    options, _ = parser.parse_known_args()
    for name in options.scale_parts:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[name](Path(scratch), options.ops)
    return 0


if __name__ == "__main__":
    sys.exit(main())
