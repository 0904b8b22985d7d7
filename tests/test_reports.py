"""The models of ../shared/suites/reports.tar.xz, each after a public bug report."""

import shutil
import tarfile
from fnmatch import fnmatch

import numpy as np
import pytest

from support import consumers, corpus, run_paddle
from support.cli import oarlock

pytestmark = [pytest.mark.slow, corpus.needs_shared]

SUITE = corpus.SHARED / "suites" / "reports.tar.xz"
# Paddle 2.6.2 lacks empty tensors in many ops, and truncates casts to half precision. Of the last
# three it loses the shape as it fetches them, also from the original.
NOT_IN_PADDLE_2 = ["pir-*empty*", "pir-half-*", "pd-empty-sort", "pd-reshape-empty*"]


def names():
    if not SUITE.exists():
        return ["reports"]
    with tarfile.open(SUITE) as archive:
        return sorted(name.split("/")[1] for name in archive.getnames() if "case.json" in name)


NAMES = names()


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    root = tmp_path_factory.mktemp("suite")
    with tarfile.open(SUITE) as archive:
        archive.extractall(root, filter="data")
    return {name: corpus.Case(root / "reports" / name) for name in NAMES}


def export(case, folder, pipeline, *flags):
    oarlock("opt", case.program, "-p", pipeline, *flags, "-o", folder / "model.pdmodel")
    shutil.copy(case.inputs, folder)
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_run(name, cases, tmp_path):
    case = cases[name]
    case.check(case.run(tmp_path))


@pytest.mark.parametrize("name", NAMES)
def test_paddle_2_runs_the_result_of_inference(name, cases, tmp_path):
    case, result = cases[name], tmp_path / "model.pdmodel"
    export(case, tmp_path, "inference", "--check")
    if any(fnmatch(name, pattern) for pattern in NOT_IN_PADDLE_2):
        return
    program, scope = run_paddle.DescProgram(result), run_paddle.core.Scope()
    run_paddle.load_weights(scope, program.state, result.with_suffix(".pdiparams"))
    for _ in range(case.steps):
        got = program.step(scope, dict(np.load(case.inputs)), case.fetch)
    corpus.assert_close(got, dict(np.load(case.folder / "expected.npz")), case.rtol, case.atol)


def is_right(consumer, folder, case):
    if not (folder / f"{consumer}.npz").exists():
        return False
    got, want = np.load(folder / f"{consumer}.npz"), np.load(case.folder / "expected.npz")
    return all(
        name in got and run_paddle.compare(name, got[name], array, 1e-3, 1e-4).ratio <= 1
        for name, array in want.items()
    )


@pytest.mark.parametrize("consumer", ["paddle3", "openvino", "onnxruntime"])
def test_what_a_reader_gets_right_stays_right(consumer, cases, tmp_path):
    def right_after(pipeline, names):
        folders = [export(cases[name], tmp_path / pipeline / name, pipeline) for name in names]
        consumers.run(consumer, folders)
        return [f.name for f in folders if is_right(consumer, f, cases[f.name])]

    before = right_after("none", NAMES)
    assert len(before) > 50
    if consumer == "paddle3":  # It made their expected values.
        converted = [name for name in NAMES if name.startswith("pir-") and cases[name].steps == 1]
        assert set(converted) <= set(before)
    assert right_after("inference", before) == before
