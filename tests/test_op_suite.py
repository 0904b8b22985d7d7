"""The programs of ../shared/suites/ops.tar.xz, whose values are stock Paddle's."""

import re
import tarfile

import numpy as np
import pytest

from oarlock import Error, load
from support import corpus, gradients
from support.cli import oarlock
from support.host_cuda import needs_toolkit, on_host

ARCHIVE = corpus.SHARED / "suites" / "ops.tar.xz"


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ops")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return [corpus.Case(path.parent) for path in sorted(folder.glob("*/*/case.json"))]


@pytest.mark.slow
@pytest.mark.skipif(not ARCHIVE.exists(), reason=corpus.ABSENT)
@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-p none --sanitize",
        "--device reference",
        "-p decompose",
        pytest.param("--device cuda", marks=needs_toolkit),
    ],
    ids=lambda f: f or "default",
)
def test_each_case_is_right(cases, flags, tmp_path):
    failures = []
    for case in cases:
        files = ["--input", case.inputs, "-o", tmp_path / "out.npz"]
        done = (on_host if "cuda" in flags else oarlock)(
            "run", case.program, *files, *case.fetch_flags(), *flags.split(), status=None
        )
        try:
            assert done.returncode == 0, done.stderr
            got = np.load(tmp_path / "out.npz")
            case.check({name: got[name] for name in case.expected()})
        except AssertionError as error:
            failures.append(f"{case.name}: {str(error)[:300]}")
    assert not failures, "\n".join(failures)


# They run only in f32, detach their operand, scale a size, or round to f16.
NOT_DIFFERENTIABLE = r"share_data|crf_decoding|generate_proposals|lookup_table_dequant|assign_value"
NOT_DIFFERENTIABLE += r"|Interp_attr_tensor_Case3|Fp32ToFp16|cast_op_npu-TestCast1"


@pytest.mark.skipif(not ARCHIVE.exists(), reason=corpus.ABSENT)
def test_gradients_agree_with_finite_differences(cases, tmp_path):
    compared, failures = 0, []
    for case in cases:
        if re.search(NOT_DIFFERENTIABLE, case.name):
            continue
        model = load(case.program, fetch=case.fetch)
        try:
            compared += (
                gradients.compare_with_differences(model, dict(np.load(case.inputs)), tmp_path) > 0
            )
        except (AssertionError, Error) as error:
            failures.append(f"{case.name}: {str(error)[:300]}")
    assert not failures, "\n".join(failures)
    assert compared >= 1380
