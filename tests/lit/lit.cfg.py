"""Each .oir file here is a test: its `// RUN:` lines run with oarlock and FileCheck on the PATH.

%examples is the examples folder. %corpus is ../shared/corpus, for tests that `REQUIRES: corpus`.
"""

import os
from pathlib import Path

import lit.formats

root = Path(__file__).resolve().parents[2]
corpus = root.parent / "shared" / "corpus"
oarlock = Path(os.environ.get("OARLOCK_BINARY", root / "bazel-bin" / "cli" / "oarlock"))
faulty = root / "bazel-bin" / "tests" / "passes"
llvm_tools = Path(os.environ["CONDA_PREFIX"]) / "libexec" / "llvm"

config.name = "oarlock"
config.suffixes = [".oir"]
config.excludes = ["Inputs"]
config.test_format = lit.formats.ShTest()
config.test_source_root = str(root / "tests" / "lit")
config.test_exec_root = str(root / ".out" / "lit")
config.environment["PATH"] = f"{oarlock.parent}:{faulty}:{llvm_tools}:{os.environ['PATH']}"
config.substitutions += [("%examples", str(root / "examples")), ("%corpus", str(corpus))]
if corpus.is_dir():
    config.available_features.add("corpus")
