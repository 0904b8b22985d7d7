"""Files of rules and passes, as --plugin takes them."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
import types
from typing import Any, NamedTuple

from oarlock import _names
from oarlock._errors import Error
from oarlock._passes import Guest, Pass
from oarlock._user_ops import UserOp


class Plugin(NamedTuple):
    """It holds the source, so that a worker on another machine needs no copy of the file."""

    path: str
    source: bytes

    def find(self, name: str) -> Guest:
        found = _cached_passes(self)[name]
        return found.with_options() if isinstance(found, Pass) else found


def _passes(plugin: Plugin) -> dict[str, Any]:
    module = types.ModuleType(f"oarlock_plugin_{hashlib.sha256(plugin.source).hexdigest()[:12]}")
    module.__file__ = plugin.path
    sys.modules[module.__name__] = module
    # As a script does, it finds the modules beside it; but it cannot hide an installed one.
    if os.path.dirname(plugin.path) not in sys.path:
        sys.path.append(os.path.dirname(plugin.path))
    with _names.scope.of({}):
        exec(compile(plugin.source, plugin.path, "exec", dont_inherit=True), module.__dict__)
    passes: dict[str, Guest] = {}
    for each in vars(module).values():
        if not isinstance(each, Pass | UserOp):
            continue
        first = passes.setdefault(each.name, each)
        if getattr(first, "_definition", first) is not getattr(each, "_definition", each):
            raise Error(f"{plugin.path}: two different passes are named {each.name}")
        each._plugin = each._plugin or plugin
    return passes


_cached_passes = functools.cache(_passes)


def load_plugin(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Runs a Python file, and returns its rules, passes and ops by the names of their functions."""
    try:
        with open(path, "rb") as file:
            plugin = Plugin(os.path.abspath(path), file.read())
    except OSError as error:
        raise Error(f"{os.fspath(path)}: cannot read: {error.strerror}") from None
    passes = _passes(plugin)
    if not passes:
        raise Error(
            f"{os.fspath(path)}: no function has @oarlock.rule or @oarlock.pass_, "
            "and none defines an op"
        )
    return passes
