"""The package's modules form layers, and the extension shares only the driver with the command."""

import ast
import graphlib
import re

import pytest

from support.cli import ROOT

PACKAGE = ROOT / "python/oarlock"


def imports(sources):
    """By module, those of the package that it imports, wherever in its text."""
    graph = {module: set() for module in sources}
    for module, source in sources.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = getattr(node, "module", None) or ""
                start = f"oarlock.{start}" if getattr(node, "level", 0) else start
                for alias in node.names:
                    first, *rest = filter(None, f"{start}.{alias.name}".split("."))
                    if first == "oarlock":
                        graph[module].add(rest[0] if rest and rest[0] in sources else "__init__")
    return graph


def test_no_modules_import_each_other_in_a_circle():
    graph = imports({path.stem: path.read_text() for path in PACKAGE.glob("*.py*")})
    assert "_graph" in graph["_model"] and "_records" in graph["_core"]
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    "line", ["from oarlock import _a", "from ._a import x", "import oarlock._a", "import oarlock"]
)
def test_a_circle_inside_a_function_is_found(line):
    sources = {"__init__": "from . import _a", "_a": "from . import _b", "_b": f"def f(): {line}"}
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(imports(sources)).prepare()


def test_the_front_ends_include_nothing_of_each_other_but_the_entry_point():
    def included(folder, other):
        texts = [path.read_text() for path in (ROOT / folder).glob("*.[ch]*")]
        return {name for text in texts for name in re.findall(f'#include "({other}/.*)"', text)}

    assert included("python/native", "cli") == {"cli/entry.h"}
    assert not included("cli", "python")
