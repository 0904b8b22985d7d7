"""The examples of the manual and of --help work.

A fenced block marked `console` is run: each `$ ` line is a command, and the lines after it must
appear in its output, in order. `...` stands for any text. A block marked `sh` is only read.
"""

import os
import re
import subprocess

import pytest

from support.cli import BINARY, EXAMPLES, ROOT, oarlock, report
from support.op_list import op_list
from support.sanitizers import SANITIZED

PAGES = [path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if path.exists()]


def sessions(page):
    return re.findall(r"^```console\n(.*?)^```", page.read_text(), re.M | re.S)


def run_example(command, folder):
    if not (folder / "examples").exists():
        (folder / "examples").symlink_to(EXAMPLES)
    path = f"{BINARY.parent}:{ROOT}/bazel-bin/examples/custom_pass:{os.environ['PATH']}"
    script = command.replace("./dev run ", "oarlock ")
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done.returncode, done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if sessions(page)], ids=lambda p: p.name)
def test_examples_of_a_page(page, tmp_path):
    if SANITIZED and any("--plugin" in session for session in sessions(page)):
        pytest.skip("Python cannot load an instrumented module")
    for session in sessions(page):
        for example in re.split(r"^\$ ", session.replace("\\\n", ""), flags=re.M)[1:]:
            command, *shown = example.splitlines()
            status, output = run_example(command, tmp_path)
            # A command may fail only if the page shows what it says.
            assert status == 0 or shown and status in (1, 2), f"{command}\n{output}"
            rest = " ".join(output.split())
            for piece in (piece for line in shown for piece in line.split("...")):
                _, found, rest = (
                    rest.partition(" ".join(piece.split())) if piece.strip() else ("", " ", rest)
                )
                assert found, f"{command}\nlacks {piece!r}:\n{output[:3000]}"


def commands():
    return re.findall(r"^  (\S+)  ", oarlock("--help").stdout, re.M)


def test_the_example_of_each_command(tmp_path):
    assert {"info", "opt", "run"} <= set(commands())
    for name in commands():
        _, example = oarlock(name, "--help").stdout.split("EXAMPLE:\n")
        assert f"oarlock {name}" in example
        status, output = run_example(f"set -e\n{example}", tmp_path)
        assert status == 0, f"{example}\n{output}"


def test_the_manual_has_every_command_and_option():
    manual = "".join(page.read_text() for page in PAGES)
    for name in commands():
        assert f"oarlock {name}" in manual
        options = re.findall(r"^ +(?:-\w, +)?(--[\w-]+)", oarlock(name, "--help").stdout, re.M)
        assert [option for option in options if option not in manual] == [], name


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
        for target in re.findall(r"\]\(([^)#:]+)[)#]", prose):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_list_of_ops_is_current():
    assert (ROOT / "docs/ops.md").read_text() == op_list(report("ops")), "run ./dev docs"
