"""The parser on damaged text, and the examples in the docs of the IR and the passes."""

import random
import re
from pathlib import Path

import pytest

from support.cli import ROOT, oarlock

SAMPLES = ["text/round_trip.oir", "text/regions.oir", "passes/dce.oir", "passes/conv_bn.oir"]


@pytest.mark.parametrize("sample", SAMPLES)
def test_damaged_text_is_refused_or_read(sample: str) -> None:
    text = re.sub(r"//.*", "", (ROOT / "tests" / "lit" / sample).read_text())
    tokens, rng = re.findall(r"%?[\w.]+|\s+|.", text), random.Random(sample)
    statuses = set()
    for _ in range(60):
        damaged = tokens.copy()
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(damaged))
            damaged[at] = rng.choice(["", "_", rng.choice(tokens), rng.choice(tokens)])
        done = oarlock("opt", "-", "-p", "inference", input="".join(damaged), status=None)
        assert done.returncode in (0, 2), "".join(damaged) + done.stderr
        statuses.add(done.returncode)
        if done.returncode == 0:
            oarlock("opt", "-", input=done.stdout)
    assert statuses == {0, 2}


def code_blocks(page: str, language: str) -> list[str]:
    blocks = re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    assert blocks
    return blocks


def test_programs_of_the_reference_export(tmp_path: Path) -> None:
    for program in code_blocks("ir.md", "oir"):
        oarlock("opt", "-", "-o", tmp_path / "model.pdmodel", input=program)


def test_tutorial_quotes_its_example() -> None:
    source = (ROOT / "examples" / "custom_pass" / "my_passes.cc").read_text()
    for block in code_blocks("writing-a-pass.md", "cpp"):
        assert block in source
