"""Run these tests with `./dev test`, which builds oarlock and provides stock Paddle."""

import pytest

pytest.register_assert_rewrite("support.cli", "support.corpus", "support.op_check")

# First, since it sets the flags that Paddle reads when it is imported.
from support import run_paddle  # noqa: E402

run_paddle.paddle.enable_static()
