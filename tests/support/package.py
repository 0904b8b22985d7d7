"""Runs Python with the package that ./dev builds, and holds programs for its tests."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

from support.cli import EXAMPLES, ROOT

BUILT = ROOT / "bazel-bin" / "python"
ENVIRONMENT = os.environ | {"PYTHONPATH": str(BUILT)}

GPT = EXAMPLES / "gpt-tiny-train"
PLUGIN = EXAMPLES / "python" / "rules.py"
# A hard_swish, a leaky_relu, a near miss of each, and a swish.
PARTS = EXAMPLES / "custom_pass" / "my_passes.oir"

CHAIN = """
var %w : f32[4] persistable is_parameter = [1, 2, 3, 4]
%x = feed : f32[2,4]
%a = relu(%x)
%b = elementwise_mul(%a, %w)
%c = scale(%b) {scale = 2.0}
%d = tanh(%c)
fetch %d
"""

LOOP = """
%h = feed : f32[4]
%n = feed : i64[1]
%i = fill_constant() {shape = [1], dtype = 3}
%go = less_than(%i, %n)
while(%go) carry(%h, %i, %go) capture(%n) {
  %t = swish(%h)
  %h#2 = scale(%t) {scale = 0.5, bias = 1.0}
  %i#2 = increment(%i)
  %go#2 = less_than(%i#2, %n)
}
fetch %h#2
"""


def script(source: str, python: Path | str = sys.executable, **options: Any) -> str:
    """What the source prints in a process of its own, which must succeed."""
    options.setdefault("env", ENVIRONMENT)
    options.setdefault("timeout", 300)
    command = [str(python), "-c", textwrap.dedent(source)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout
