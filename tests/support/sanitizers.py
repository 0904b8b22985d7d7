"""What `./dev sanitize` cannot test."""

import os

import pytest

SANITIZED = "OARLOCK_SANITIZED" in os.environ
needs_memory_cap = pytest.mark.skipif(SANITIZED, reason="AddressSanitizer reserves terabytes")
needs_shared_libraries = pytest.mark.skipif(
    SANITIZED, reason="the build with sanitizers has neither the Python nor the CUDA library"
)
