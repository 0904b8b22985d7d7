"""Files of rules and passes, as --plugin takes them."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
import types
from typing import NamedTuple

from oarlock._errors import Error
from oarlock._passes import Pass


class Plugin(NamedTuple):
    """It holds the source, so that a worker on another machine needs no copy of the file."""

    path: str
    source: bytes

    def find(self, name: str) -> Pass:
        return _cached_passes(self)[name].with_options()


def _passes(plugin: Plugin) -> dict[str, Pass]:
    module = types.ModuleType(f"oarlock_plugin_{hashlib.sha256(plugin.source).hexdigest()[:12]}")
    module.__file__ = plugin.path
    sys.modules[module.__name__] = module
    # As a script does, it finds the modules beside it; but it cannot hide an installed one.
    if os.path.dirname(plugin.path) not in sys.path:
        sys.path.append(os.path.dirname(plugin.path))
    exec(compile(plugin.source, plugin.path, "exec", dont_inherit=True), module.__dict__)
    passes: dict[str, Pass] = {}
    for each in vars(module).values():
        if not isinstance(each, Pass):
            continue
        if passes.setdefault(each.name, each)._definition is not each._definition:
            raise Error(f"{plugin.path}: two different passes are named {each.name}")
        each._plugin = each._plugin or plugin
    return passes


_cached_passes = functools.cache(_passes)


def load_plugin(path: str | os.PathLike[str]) -> dict[str, Pass]:
    """Runs a Python file, and returns its rules and passes by the names of their functions."""
    try:
        with open(path, "rb") as file:
            plugin = Plugin(os.path.abspath(path), file.read())
    except OSError as error:
        raise Error(f"{os.fspath(path)}: cannot read: {error.strerror}") from None
    passes = _passes(plugin)
    if not passes:
        raise Error(f"{os.fspath(path)}: no function has @oarlock.rule or @oarlock.pass_")
    return passes
