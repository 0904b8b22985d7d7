"""Every runnable case of the corpus, against the values that stock Paddle computed."""

import pytest

from support import corpus


@pytest.mark.parametrize("pipeline", [["-p", "none"], []], ids=["none", "default"])
@pytest.mark.parametrize("case", corpus.cases() + corpus.cases(pir=True))
def test_runs_right_and_the_plan_changes_no_bit(case, pipeline, tmp_path):
    fresh = case.run(tmp_path, *pipeline, "--memory", "fresh")
    case.check(fresh)
    corpus.assert_same_bits(case.run(tmp_path, *pipeline, "--sanitize"), fresh)
