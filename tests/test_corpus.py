"""The corpus as a suite of `oarlock regress`, against the values that stock Paddle computed."""

import json

import pytest

from support import corpus
from support.cli import ROOT, oarlock

BASELINE = ROOT / "tests" / "data" / "corpus-baseline.json"
pytestmark = corpus.needs_shared


def regress(suite, *flags):
    """Each model's checks. None may fail, whatever a baseline says."""
    done = oarlock("regress", suite, *flags, "--timeout", 800, "--json", status=None, timeout=None)
    assert done.returncode in (0, 1), done.stderr
    models = json.loads(done.stdout)["models"]
    changes = [f"{model['name']}: {line}" for model in models for line in model["details"]]
    assert done.returncode == 0, "docs/regressions.md tells how to accept:\n" + "\n".join(changes)
    checks = {model["name"]: model["checks"] for model in models}
    assert {verdict for row in checks.values() for verdict in row.values()} <= {"pass", "skip"}
    return checks


def assert_cases_ran(checks, folders):
    assert folders
    for name in folders:
        assert (checks[name]["numerics"], checks[name]["plan"]) == ("pass", "pass"), name


def case_names():
    paths = corpus.CORPUS.glob("*/*/case.json")
    return sorted(str(path.parent.relative_to(corpus.CORPUS)) for path in paths)


def test_the_default_pipeline_keeps_to_the_baseline():
    assert_cases_ran(regress(corpus.CORPUS, "--baseline", BASELINE), case_names())


@pytest.mark.parametrize("heavy", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_cases_run_right_without_passes(heavy, tmp_path):
    names = [name for name in case_names() if (name in corpus.HEAVY) == heavy]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(corpus.CORPUS / name)
    assert_cases_ran(regress(tmp_path, "-p", "none"), names)
