"""The programs of ../shared/corpus. Tests that need them skip in a clone without it.

A case is a folder with a case.json (program, weights, fetch, steps, rtol, atol), inputs.npz,
expected.npz, and for training expected.pdiparams: the persistables after the last step.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support import descs, run_paddle
from support.cli import EXAMPLES, ROOT, oarlock
from support.run_paddle import Arrays

SHARED = ROOT.parent / "shared"
CORPUS = SHARED / "corpus"
ABSENT = "needs ../shared, which this clone lacks"
# Stock Paddle takes a minute and 15 GB for it, so `./dev sweep` has the tests that run it there.
HEAVY = {"public/efficientgcn-while-2.2"}
needs_shared = pytest.mark.skipif(not CORPUS.is_dir(), reason=ABSENT)


def folder(name: str) -> Path:
    """The folder "made/gpt-tiny", or its copy in examples/. Skips the test if there is none."""
    for path in CORPUS / name, EXAMPLES / Path(name).name:
        if path.is_dir():
            return path
    assert not CORPUS.is_dir(), f"the corpus has no {name}"
    pytest.skip(ABSENT)


def parameters(values: list[Any], paths: list[Path]) -> list[Any]:
    if not CORPUS.is_dir():
        return [pytest.param(None, marks=needs_shared, id="corpus")]
    assert values, "nothing in the corpus matches"
    return [pytest.param(v, id=str(p.relative_to(CORPUS))) for v, p in zip(values, paths)]


def cases(*patterns: str, pir: bool = False) -> list[Any]:
    """For `parametrize`: the runnable cases that match ("traps/*"), ProgramDesc or else PIR."""
    paths = [p for pattern in patterns or ["*/*"] for p in CORPUS.glob(f"{pattern}/case.json")]
    found = [Case(path.parent) for path in sorted(paths)]
    found = [case for case in found if (case.program.suffix == ".json") == pir]
    return [
        pytest.param(*each.values, id=each.id, marks=pytest.mark.slow) if each.id in HEAVY else each
        for each in parameters(found, [case.folder for case in found])
    ]


def programs(*patterns: str, pir: bool = False) -> list[Any]:
    """For `parametrize`: the path of every binary ProgramDesc, or else of every PIR program."""
    names = ["*.pdmodel", "__model__", "model", "*_program", "*.desc"]
    paths = sorted(
        path
        for pattern in patterns or ["*/*"]
        for name in (["*.json"] if pir else names)
        for path in CORPUS.glob(f"{pattern}/{name}")
        if path.name != "case.json"
    )
    return parameters(paths, paths)


def case(name: str) -> "Case":
    return Case(folder(name))


def assert_close(got: Arrays, want: Arrays, rtol: float, atol: float) -> None:
    """The same names, types and shapes; floats within atol + rtol * |want|, and the rest equal."""
    assert sorted(got) == sorted(want)
    errors = [run_paddle.compare(name, got[name], want[name], rtol, atol) for name in want]
    failures = [error.text for error in errors if error.ratio > 1]
    assert not failures, "\n".join(failures[:10])


def assert_same_bits(got: Arrays, want: Arrays) -> None:
    assert sorted(got) == sorted(want)
    for name, array in want.items():
        assert (got[name].dtype, got[name].shape) == (array.dtype, array.shape), name
        if got[name].tobytes() != array.tobytes():
            raise AssertionError(run_paddle.compare(name, got[name], array, 0, 0).text)


class Case:
    def __init__(self, path: Path) -> None:
        spec = json.loads((path / "case.json").read_text())
        self.folder = path
        self.name = path.name
        self.program: Path = path / spec["program"]
        self.weights: Path | None = path / spec["weights"] if spec["weights"] else None
        self.inputs = path / "inputs.npz"
        self.fetch: list[str] = spec["fetch"]
        self.steps: int = spec["steps"]
        self.rtol: float = spec["rtol"]
        self.atol: float = spec["atol"]
        self.trains = (path / "expected.pdiparams").exists()

    def fetch_flags(self) -> list[str]:
        return ["--fetch", ",".join(self.fetch)]

    def read_state(self, path: Path) -> Arrays:
        """Named "state N" by position, since a combined file has no names."""
        records = descs.read_records(path)
        return {f"state {index}": array for index, array in enumerate(records)}

    def expected(self) -> Arrays:
        state = self.read_state(self.folder / "expected.pdiparams") if self.trains else {}
        return dict(np.load(self.folder / "expected.npz")) | state

    def run(
        self, scratch: Path, *flags: object, program: Path | None = None, runner: Any = oarlock
    ) -> Arrays:
        """Runs the case, or `program` in its place, in Oarlock; the result is as `expected`."""
        results, state = scratch / "results.npz", scratch / "state.pdiparams"
        arguments = ["--input", self.inputs, "--steps", self.steps, "-o", results]
        arguments += ["--save-state", state] if self.trains else []
        runner("run", program or self.program, *arguments, *self.fetch_flags(), *flags)
        wanted = np.load(self.folder / "expected.npz")  # It may leave out LoD, and other outputs.
        got = {name: array for name, array in np.load(results).items() if name in wanted}
        return got | (self.read_state(state) if self.trains else {})

    def run_in_paddle(self, path: Path) -> Arrays:
        """As `run`, for a program with the case's weights."""
        program, scope = run_paddle.DescProgram(path), run_paddle.core.Scope()
        if self.weights:
            run_paddle.load_weights(scope, program.state, self.weights)
        for _ in range(self.steps):
            got = program.step(scope, dict(np.load(self.inputs)), self.fetch)
        wanted = np.load(self.folder / "expected.npz")
        state = run_paddle.read_state(scope, program.state if self.trains else [])
        got = {name: array for name, array in got.items() if name in wanted}
        return got | {f"state {i}": array for i, array in enumerate(state.values())}

    def check(self, got: Arrays) -> None:
        assert_close(got, self.expected(), self.rtol, self.atol)

    def check_in_paddle(self, program: Path) -> None:
        """Stock Paddle runs `program`, with the .pdiparams beside it, to the expected values."""
        weights = program.with_suffix(".pdiparams")
        worst = run_paddle.check(self.folder, program, weights if weights.exists() else None)
        assert worst.ratio <= 1, worst.text
