"""The public surface, a line for each item. Run it to add what is new to surface.txt."""

import dataclasses
import inspect
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import oarlock as package
from support.cli import EXAMPLES, ROOT, oarlock, report

RECORD = Path(__file__).with_name("surface.txt")
GPT = EXAMPLES / "gpt-tiny-train"
CUSTOM = ROOT / "bazel-bin/examples/custom_pass/my-oarlock"
# The keys of these are data, such as op types.
MAPS = {"op_counts", "left_on_cpu", "sites", "patterns", "attributes", "options"}


def headers() -> Iterator[str]:
    for folder in ROOT.iterdir():
        if not folder.is_symlink() and not folder.name.startswith("."):
            for path in folder.rglob("*.h"):
                if re.search(r"^// Public\b", path.read_text(), re.M):
                    yield f"header {path.relative_to(ROOT)}"


def commands() -> Iterator[str]:
    for name in re.findall(r"^  (\S+)  ", oarlock("--help").stdout, re.M):
        for flags in re.findall(r"^ +((?:-\w, +)?--[\w-]+)", oarlock(name, "--help").stdout, re.M):
            yield from (f"flag {name} {flag.strip()}" for flag in flags.split(","))


def passes() -> Iterator[str]:
    listed = report("passes")
    for each in listed["passes"]:
        yield f"pass {each['name']}"
        yield from (f"pass {each['name']} {option}" for option in each["options"])
    yield from (f"pipeline {each['name']}" for each in listed["pipelines"])


def keys(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from keys(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in MAPS:
                yield from keys(item, f"{path}.{key}")


def json_keys(scratch: Path) -> Iterator[str]:
    parts, wrong = EXAMPLES / "custom_pass/my_passes.oir", "swap-ops{to=relu}"
    out = scratch / "out.oir"
    for command in (
        ["info", GPT],
        ["opt", parts, "-p", "my-fusions", "--check", "--why-not", "-o", out],
        ["opt", EXAMPLES / "pir-while", "--check", "-o", scratch / "pir.pdmodel"],
        ["diff", parts, out],
        ["plan", GPT, "--why", "tmp_10", "--device", "cuda"],
        ["plan", EXAMPLES / "placement/buffers.csv"],
        ["run", GPT, "--repeat", 1, "--profile"],
        ["bisect", parts, "-p", wrong, "-o", scratch / "bug"],
        ["regress", GPT, "--baseline", scratch / "baseline.json", "--update"],
        ["lint", EXAMPLES / "lint/alias.oir"],
        ["lint", "--patch", EXAMPLES / "lint/share.patch"],
        ["ops", "leaky_relu"],
        ["passes"],
    ):
        done = oarlock(*command, "--json", binary=CUSTOM, status=None)
        assert done.returncode in (0, 1), done.stderr
        yield from keys(json.loads(done.stdout), f"json {command[0]} ")


def members(name: str, thing: Any) -> Iterator[str]:
    yield f"python {name}"
    if inspect.isfunction(thing):
        for place, parameter in enumerate(inspect.signature(thing).parameters.values()):
            by_place = parameter.kind is not parameter.KEYWORD_ONLY
            if parameter.name != "self":
                yield f"python {name}({parameter.name}{f' at {place}' if by_place else ''})"
    elif inspect.isclass(thing):
        own = [base for base in thing.__mro__ if base.__module__.startswith("oarlock")]
        for base in own:
            for member in {*vars(base), *getattr(base, "__annotations__", ())}:
                if not member.startswith("_") or (member == "__init__" and name == "Session"):
                    yield from members(f"{name}.{member}", vars(base).get(member))


def python_names() -> Iterator[str]:
    for name in package.__all__:
        yield from members(name, getattr(package, name))
    # The records inside reports are reached only through their fields.
    for _, module in inspect.getmembers(package, inspect.ismodule):
        for name, record in inspect.getmembers(module, dataclasses.is_dataclass):
            if module.__name__.endswith(("_reports", "_inspect", "_regress")) and name[0] != "_":
                yield from members(name, record)


def current() -> set[str]:
    lines = {*headers(), *commands(), *passes(), *python_names()}
    with tempfile.TemporaryDirectory() as scratch:
        return lines | set(json_keys(Path(scratch)))


def recorded() -> set[str]:
    return set(RECORD.read_text().splitlines())


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | current())))
