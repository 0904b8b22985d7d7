"""Run these tests with `./dev test`, which builds oarlock and provides stock Paddle."""

import pytest

pytest.register_assert_rewrite("support.cli", "support.corpus", "support.op_check")

# First, since it sets the flags that Paddle reads when it is imported.
from support import run_paddle  # noqa: E402

# isort: split
from support import host_cuda  # noqa: E402

run_paddle.paddle.enable_static()
# After a damaged heap, Paddle's handler of SIGABRT would wait for ever in malloc.
run_paddle.paddle.disable_signal_handler()


@pytest.fixture(autouse=True)
def report_what_cuda_missed():
    """Adds a skip to a test that ran on the CPU alone."""
    host_cuda.left_out = False
    yield
    if host_cuda.left_out:
        pytest.skip(f"ran on the CPU only: --device cuda {host_cuda.NO_TOOLKIT}")
