"""The signature and the docstring of each op, from what `oarlock ops --json` says of it.

As a script it turns that JSON into the stubs, so it imports nothing of the package.
"""

import inspect
import json
import keyword
import sys
import textwrap
from typing import Any

_KINDS = {"long": "int", "double": "float", "scalar": "float", "string": "str"}


class _Source(str):
    """Prints as it is, in a signature."""

    def __repr__(self) -> str:
        return str(self)


def slot_name(spelling: str) -> str:
    return spelling.rstrip("?*")


def _attribute_type(name: str, kind: str) -> str:
    if name.endswith("dtype") and kind == "int":
        return "DTypeLike | int | EllipsisType"
    element = _KINDS.get(kind.removesuffix("s"), kind.removesuffix("s"))
    if element not in ("int", "float", "str", "bool"):
        return "Any"
    return f"{f'Sequence[{element}]' if kind.endswith('s') else element} | EllipsisType"


def signature(interface: dict[str, Any]) -> inspect.Signature:
    """A name that Python cannot spell, such as `Out@GRAD`, is left to `**others`."""
    parameters: dict[str, inspect.Parameter] = {}
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    default: Any = inspect.Parameter.empty

    def add(name: str, kind: Any, default: Any, annotation: str) -> None:
        if name.isidentifier() and not keyword.iskeyword(name) and name not in parameters:
            parameters[name] = inspect.Parameter(
                name, kind, default=default, annotation=_Source(annotation)
            )

    for slot in interface["inputs"]:
        name = slot_name(slot)
        if name in interface["name_lists"]:
            continue
        is_list = slot.endswith("*")
        default = None if slot != name else default
        add(name, kind, default, "Operands" if is_list else "Operand")
        if kind != inspect.Parameter.KEYWORD_ONLY and (is_list or name not in parameters):
            add("more", inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.empty, "Operands")
            kind = inspect.Parameter.KEYWORD_ONLY
    for name, attr in interface["attrs"].items():
        shown = attr.get("default", _Source("..."))
        if isinstance(shown, float):
            shown = float(f"{shown:.7g}")
        add(name, inspect.Parameter.KEYWORD_ONLY, shown, _attribute_type(name, attr["kind"]))
    add("others", inspect.Parameter.VAR_KEYWORD, inspect.Parameter.empty, "Any")
    return inspect.Signature(list(parameters.values()), return_annotation=_Source("Expr"))


def docstring(interface: dict[str, Any]) -> str:
    outputs = [
        slot for slot in interface["outputs"] if slot_name(slot) not in interface["by_products"]
    ]
    required = [name for name, attr in interface["attrs"].items() if attr.keys() == {"kind"}]
    lists = {
        "Operands": interface["inputs"],
        "Results": outputs,
        "By-products": interface["by_products"],
        "Required attributes": required,
    }
    lines = [f"{title}: {', '.join(names)}." for title, names in lists.items() if names]
    return "\n".join([interface["summary"], "", *lines]).strip()


def _for_stub(parameter: inspect.Parameter) -> inspect.Parameter:
    """JSON has an absent operand and an infinity in forms that their annotations do not allow."""
    default = parameter.default
    misfit = default is None or (isinstance(default, str) and "str" not in parameter.annotation)
    return parameter.replace(default=_Source("...")) if misfit else parameter


def stubs(interfaces: dict[str, dict[str, Any]]) -> str:
    lines = [
        '"""A method for each op. The build writes this file."""',
        "from collections.abc import Sequence",
        "from types import EllipsisType",
        "from typing import Any",
        "from numpy.typing import DTypeLike",
        "from oarlock._expr import Expr, Operand, Operands",
        "class OpMethods:",
    ]
    for type, interface in interfaces.items():
        if not type.isidentifier() or keyword.iskeyword(type):
            continue
        full = signature(interface)
        parameters = [_for_stub(each) for each in full.parameters.values()]
        lines += ["    @staticmethod", f"    def {type}{full.replace(parameters=parameters)}:"]
        lines.append(textwrap.indent(f'"""{docstring(interface)}\n"""', " " * 8))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    sys.stdout.write(stubs(json.load(sys.stdin)))
