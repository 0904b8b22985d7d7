"""Each fuzz target on its seeds, on a few mutants, and on every input that once broke it."""

import re
import subprocess

import pytest

from fuzz.seeds import CRASHERS, FUZZ, targets, write_seeds


def feed(*args):
    """Returns how many inputs there were, and how many of them the target accepted."""
    done = subprocess.run([FUZZ, *map(str, args)], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return tuple(map(int, re.search(r"(\d+) inputs: (\d+) accepted", done.stdout).groups()))


@pytest.mark.parametrize("target", targets())
def test_seeds_and_mutants(target, tmp_path):
    seeds = write_seeds(target, tmp_path / "seeds")
    count, accepted = feed("replay", target, *seeds)
    assert accepted > 0.7 * count
    budget = 150 if target in ("commands", "conversions", "pir") else 500
    count, accepted = feed("sweep", target, 0, 1 + budget // len(seeds), tmp_path, *seeds)
    assert 0 < accepted < count


@pytest.mark.parametrize("folder", sorted(CRASHERS.iterdir()), ids=lambda path: path.name)
def test_past_crashers(folder):
    feed("replay", folder.name, *sorted(folder.iterdir()))
