"""The Python examples of the manual work.

The blocks of a page run as one script. Its lines that start with "# " must appear in the output, in
order, where `...` stands for any text.
"""

import re
import subprocess
import sys

import pytest

from support.cli import EXAMPLES, ROOT
from support.package import ENVIRONMENT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [page for page in PAGES if "```python\n" in page.read_text()]


@pytest.mark.parametrize("page", [str(path.relative_to(ROOT)) for path in PAGES])
def test_the_examples_of_a_page(page, tmp_path):
    source = "\n".join(re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S))
    (tmp_path / "examples").symlink_to(EXAMPLES)
    (tmp_path / "page.py").write_text(source)
    options = {"cwd": tmp_path, "env": ENVIRONMENT, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "page.py"], **options)
    assert done.returncode == 0, done.stderr
    shown = re.findall(r"^# (.*)", source, re.M)
    assert shown
    rest = done.stdout
    for piece in (piece for line in shown for piece in line.split("...") if piece):
        _, found, rest = rest.partition(piece)
        assert found, f"lacks {piece!r}:\n{done.stdout}"
