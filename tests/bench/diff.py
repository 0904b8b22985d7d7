"""Times `diff` on synthetic programs of growing size.

The second program has every temporary renamed, and one op in a thousand changed to another type.
The yardstick is `oarlock info` on both, which only reads them. Times are the least CPU time of
several runs.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path

from _graphs import SHAPES, write
from _measure import launch, print_table

from support.cli import BINARY

OTHER_TYPES = {"= tanh(": "= relu(", "= elementwise_add(": "= elementwise_sub("}


def edit(lines: list[str]) -> int:
    """Returns the number of ops that it changed. The feeds and the fetch keep their names."""
    kept = {"%v0", lines[-1].split()[1].split("#")[0]}
    changed, due = 0, 500
    for i, line in enumerate(lines):
        line = re.sub(
            r"%(?:[vmt]|d[vmw])[\d.]+", lambda m: m[0] if m[0] in kept else m[0] + "x", line
        )
        old = next((old for old in OTHER_TYPES if old in line), None)
        if old and i >= due:
            line, changed, due = line.replace(old, OTHER_TYPES[old]), changed + 1, i + 1000
        lines[i] = line
    return changed


def measure(shape: str, ops: int, folder: Path, repeat: int) -> tuple[float, float]:
    """CPU seconds to compare, and to read."""
    lines = list(SHAPES[shape](ops))
    a = write(folder / "a.oir", lines)
    changed = edit(lines)
    b = write(folder / "b.oir", lines)
    # It exits with 1, since the programs differ.
    command = "/bin/sh", "-c", '"$@"; test $? = 1', "sh", BINARY, "diff", a, b, "--json"
    runs = [launch(*command) for _ in range(repeat)]
    found = json.loads(runs[0].output)
    assert (found["changed"], found["added"], found["removed"]) == (changed, 0, 0), shape
    reading = sum(min(launch(BINARY, "info", p).cpu_seconds for _ in range(repeat)) for p in (a, b))
    return min(run.cpu_seconds for run in runs), reading


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--repeat", type=int, default=2)
    options = parser.parse_known_args()[0]
    rows = [["graph", *(f"{ops:,} ops, s" for ops in options.ops), "ratio to reading"]]
    with tempfile.TemporaryDirectory() as folder:
        for shape in SHAPES:
            times = [measure(shape, ops, Path(folder), options.repeat) for ops in options.ops]
            ratio = times[-1][0] / times[-1][1]
            rows.append([shape, *(f"{ours:.2f}" for ours, _ in times), f"{ratio:.1f}"])
    print_table(rows)


if __name__ == "__main__":
    main()
