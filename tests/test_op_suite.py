"""The programs of ../shared/suites/ops.tar.xz, whose values are stock Paddle's."""

import re
import tarfile

import numpy as np
import pytest

from support import corpus
from support.cli import oarlock

ARCHIVE = corpus.SHARED / "suites" / "ops.tar.xz"
MISSING = re.compile("there is no CPU kernel|not supported|must be i32 or i64|must have rank 4")


@pytest.mark.slow
@pytest.mark.skipif(not ARCHIVE.exists(), reason=corpus.ABSENT)
@pytest.mark.parametrize("flags", [[], ["-p", "none", "--sanitize"]], ids=["default", "none"])
def test_each_case_is_right_or_lacks_a_kernel(flags, tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    cases = [corpus.Case(path.parent) for path in sorted(tmp_path.glob("*/*/case.json"))]
    refused, failures = [], []
    for case in cases:
        files = ["--input", case.inputs, "-o", tmp_path / "out.npz"]
        done = oarlock("run", case.program, *files, *case.fetch_flags(), *flags, status=None)
        if done.returncode == 2 and MISSING.search(done.stderr):
            refused.append(case.name)
            continue
        try:
            assert done.returncode == 0, done.stderr
            got = np.load(tmp_path / "out.npz")
            case.check({name: got[name] for name in case.expected()})
        except AssertionError as error:
            failures.append(f"{case.name}: {error}")
    assert not failures, "\n".join(failures)
    assert len(refused) < 0.03 * len(cases), refused
