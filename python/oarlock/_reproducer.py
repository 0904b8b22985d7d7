"""The plugins that the command of a reproducer needs."""

import ast
import inspect
import sys
import textwrap
import types

from oarlock._errors import warn
from oarlock._passes import GOALS, Guest
from oarlock._plugins import Plugin
from oarlock._user_ops import UserOp

# The file for passes that come from no plugin.
WRITTEN = "passes.py"


def plugins_of(passes: list[Guest]) -> list[Plugin]:
    """What a command needs for these passes."""
    plugins = list(
        dict.fromkeys(each._plugin for each in passes if isinstance(each._plugin, Plugin))
    )
    loose = list({each.name: each for each in passes if not each._plugin}.values())
    return plugins + ([Plugin(WRITTEN, _module(loose).encode())] if loose else [])


def _source(function: types.FunctionType, seen: set[str]) -> list[str]:
    """A function without its decorators, after the modules, constants and helpers that it names."""
    definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    if not isinstance(definition, ast.FunctionDef):
        raise OSError("a lambda has no source of its own")
    definition.decorator_list = []
    scope = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
    package = sys.modules["oarlock"]  # Whose public names the user may have imported.
    lines = []
    for name in sorted({n.id for n in ast.walk(definition) if isinstance(n, ast.Name)} - seen):
        if name not in scope or name in seen:
            continue
        seen.add(name)
        value = scope[name]
        if inspect.ismodule(value):
            lines.append(f"import {value.__name__} as {name}")
        elif name in package.__all__ and getattr(package, name) is value:
            lines.append(f"from oarlock import {name}")
        elif isinstance(value, UserOp):
            lines += [*_op_source(value, seen), f"{name} = {value.name}"]
        elif inspect.isfunction(value):
            lines += _source(value, seen)
        elif isinstance(value, int | float | str | tuple | list | dict | set):
            lines.append(f"{name} = {value!r}")
    return [*lines, ast.unparse(definition)]


def _op_source(op: UserOp, seen: set[str]) -> list[str]:
    arguments = [op.name, *(f"{key}={op._arguments[key]!r}" for key in ("inputs", "outputs"))]
    lines = []
    if op._shapes:
        lines += _source(op._shapes, seen)  # type: ignore[arg-type]
        arguments.append(f"shapes={op._shapes.__name__}")
    lines += _source(op.__wrapped__, seen)
    lines.append(f"{op.name} = oarlock.define_op({', '.join(arguments)})")
    if op._code and op._code is not op.__wrapped__:
        lines += _source(op._code, seen)  # type: ignore[arg-type]
        lines.append(f"{op.name}.implementation({op._code.__name__})")
    return lines


def _module(passes: list[Guest]) -> str:
    """The text of passes from a script or a notebook, which --plugin could not load as a whole."""
    lines = ["from __future__ import annotations", "import oarlock"]
    seen = {"oarlock", *(each.name for each in passes)}
    # A rule calls the ops that it uses as it is defined.
    for each in sorted(passes, key=lambda each: not isinstance(each, UserOp)):
        try:
            if isinstance(each, UserOp):
                lines += _op_source(each, seen)
                continue
            lines += _source(each.__wrapped__, seen)  # type: ignore[arg-type]
        except (OSError, TypeError, SyntaxError, AttributeError):
            warn([f"the source of {each.name} is not to be had; add it to {WRITTEN}"], stacklevel=5)
            continue
        goal = GOALS[each._definition.goal]
        changes = [f"changes_{what}" for what in ("flags", "results")]
        flags = "".join(f", {name}=True" for name in changes if getattr(each._definition, name))
        decorator = "rule" if each._definition.pattern else "pass_"
        lines.append(f"{each.name} = oarlock.{decorator}({each.name}, goal={goal!r}{flags})")
    return "\n\n".join(lines) + "\n"
