"""Placement against its bound, training plans against liveness, and what recomputation costs."""

import argparse
import hashlib
import sys
import tempfile
from pathlib import Path

from bench._measure import Failed, launch, print_table
from support.cli import BINARY, ROOT

CORPUS = ROOT.parent / "shared" / "corpus"
MIB = 2**20
# The most bytes alive at once in program order, from declared shapes, with nothing in place.
LIVE_MIB = {"gpt2-small-train": 1662, "bert-base-train": 2291, "resnet50-train": 1726}


def placement() -> None:
    problems = sorted((CORPUS / "minimalloc" / "challenging").glob("*.csv"))
    times = [
        launch(BINARY, "plan", path, "--capacity", path.name.split(".")[1]).cpu_seconds
        for path in problems
    ]
    heading = ["case", *(path.name[0] for path in problems), "all"]
    print_table([heading, ["CPU s", *(f"{time:.2f}" for time in [*times, sum(times)])]])


def gaps() -> None:
    found = {}
    folders = sorted([*CORPUS.glob("made/*/"), *CORPUS.glob("public/*/"), *CORPUS.glob("traps/*/")])
    for folder in folders:
        try:
            plan = launch(BINARY, "plan", folder, "--json").json()
        except Failed:
            continue
        found[folder.name] = plan["arena_bytes"] / max(plan["lower_bound_bytes"], 1) - 1
    widest = max(found, key=lambda name: found[name])
    at_bound = sum(gap <= 0 for gap in found.values())
    print_table(
        [
            ["corpus programs", "planned", "at the bound", "widest gap"],
            [str(len(folders)), str(len(found)), str(at_bound), f"{found[widest]:.2%} ({widest})"],
        ]
    )


def arena(name: str, *flags: object) -> int:
    return int(
        launch(BINARY, "plan", CORPUS / "made" / name, "--json", *flags).json()["arena_bytes"]
    )


def plans() -> None:
    rows = [["MiB", "live", "-p none", "default", "default / live", "-p run-training,recompute"]]
    for name, live in LIVE_MIB.items():
        sizes = [
            arena(name, "-p", "none"),
            arena(name),
            arena(name, "-p", "run-training,recompute"),
        ]
        none, default, least = (size / MIB for size in sizes)
        rows.append(
            [
                name,
                str(live),
                f"{none:.0f}",
                f"{default:.0f}",
                f"{default / live:.2f}",
                f"{least:.0f}",
            ]
        )
    print_table(rows)


def recomputation() -> None:
    rows = [["one step", "arena MiB", "CPU s", "with half: MiB", "CPU s", "more time", "same bits"]]
    for name in "bert-base-train", "resnet50-train":
        folder = CORPUS / "made" / name
        row, times, results = [name], [], []
        for flags in [], ["--memory-budget", arena(name) // 2]:
            with tempfile.TemporaryDirectory() as scratch:
                state = Path(scratch) / "state.pdiparams"
                run = [
                    "run",
                    folder,
                    "--startup",
                    folder / "startup.pdmodel",
                    "--save-state",
                    state,
                ]
                done = launch(BINARY, *run, "--threads", 1, "--repeat", 1, "--json", *flags)
                with state.open("rb") as file:
                    results.append(hashlib.file_digest(file, "sha256").digest())
            times.append(done.json()["min_cpu_ms"] / 1e3)
            row += [f"{arena(name, *flags) / MIB:.0f}", f"{times[-1]:.1f}"]
        same = "yes" if results[0] == results[1] else "NO"
        rows.append([*row, f"{times[1] / times[0] - 1:.0%}", same])
    print_table(rows)


PARTS = {part.__name__: part for part in (placement, gaps, plans, recomputation)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory-parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    options, _ = parser.parse_known_args()
    if not CORPUS.is_dir():
        print("memory: skipped, since it needs ../shared", file=sys.stderr)
        return 0
    for name in options.memory_parts:
        PARTS[name]()
    return 0


if __name__ == "__main__":
    sys.exit(main())
