"""Runs the `// RUN:` lines of each .oir file here: ./dev exec lit examples/custom_pass"""

import os
from pathlib import Path

import lit.formats

root = Path(__file__).resolve().parents[2]
tools = [root / "bazel-bin/examples/custom_pass", Path(os.environ["CONDA_PREFIX"]) / "libexec/llvm"]

config.name = "custom-pass"
config.suffixes = [".oir"]
config.test_format = lit.formats.ShTest()
config.test_exec_root = str(root / ".out" / "custom_pass")
config.environment["PATH"] = ":".join([*map(str, tools), os.environ["PATH"]])
