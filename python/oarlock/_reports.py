"""What `Model.apply` and `Model.plan` return. Later releases may add fields."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")


def record(kind: type[T], data: Mapping[str, Any], **fields: Any) -> T:
    """A dataclass from a JSON object, but for the fields that are given."""
    names = [each.name for each in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: fields[name] if name in fields else data[name] for name in names})


def _site(block: int, op: int) -> str:
    return f"op {op} of block {block}" if block else f"op {op}"


@dataclass(frozen=True)
class Rewrite:
    """`block` and `op` give its place in the program as it was before the pipeline."""

    number: int
    pass_name: str
    pattern: str
    block: int
    op: int
    removed: list[str]
    added: list[str]


@dataclass(frozen=True)
class NearMiss:
    """A site that a pattern nearly matched, or at which its rewrite was declined."""

    pass_name: str
    pattern: str
    block: int
    op: int
    reason: str

    def __repr__(self) -> str:
        return f"{self.pattern} at {_site(self.block, self.op)}: {self.reason}"


@dataclass(frozen=True)
class PassRun:
    name: str
    rewrites: int
    ops_in: int
    ops_out: int
    seconds: float


@dataclass(frozen=True)
class Report:
    """What a pipeline did."""

    rewrites: int
    """How many there were."""
    near_misses: list[NearMiss]
    """What `--why-not` prints."""
    passes: list[PassRun]
    log: list[Rewrite] = field(repr=False)
    """Each rewrite, with the types of the ops that it removed and added."""
    unchecked: dict[int, str]
    """With `check=True`: by number, the rewrites that could not be evaluated, and why."""
    notes: list[str] = field(default_factory=list)
    """What passes had to say, and with `check=True` what else was not compared."""
    proved: list[int] = field(default_factory=list)
    """With `prove=True`: the numbers of the rewrites that are proved."""
    sampled: dict[int, str] = field(default_factory=dict)
    """With `prove=True`: by number, the rewrites that were only sampled, and why."""

    def __str__(self) -> str:
        lines = [
            f"{run.name}: {run.rewrites} rewritten, from {run.ops_in} ops to {run.ops_out}"
            for run in self.passes
        ]
        lines += map(repr, self.near_misses)
        lines += [f"proved {len(self.proved)} of {self.rewrites}"] if self.proved else []
        lines += [f"only sampled: rewrite {n}: {why}" for n, why in self.sampled.items()]
        lines += [f"not checked: rewrite {n}: {why}" for n, why in self.unchecked.items()]
        return "\n".join(lines + self.notes)


@dataclass(frozen=True)
class Refusal:
    """A result that may not take its operand's memory. `bytes` is None if it depends on data."""

    result: str
    operand: str
    cause: str
    bytes: int | None
    message: str


@dataclass(frozen=True)
class Buffer:
    """A part of the arena, in use from step `begin` until `end`. A workspace has no name."""

    name: str | None
    offset: int
    bytes: int
    begin: int
    end: int


@dataclass(frozen=True)
class Plan:
    """The memory of a run. The numbers are those of `oarlock plan --json`."""

    arena_bytes: int
    lower_bound_bytes: int
    no_reuse_bytes: int
    state_bytes: int
    in_place: int
    views: int
    refusals: list[Refusal] = field(repr=False)
    """The costliest first."""
    buffers: list[Buffer] = field(repr=False)
    why: dict[str, list[str]] = field(repr=False)
    """For each name that was asked about: where its values lie, and why."""
    arena_formula: str | None = None
    """Without `shapes`: a bound on the arena in the open dimensions, but for workspace."""


def report(data: Mapping[str, Any], log: list[tuple[Any, ...]], notes: list[str]) -> Report:
    """From the JSON of `oarlock opt`."""
    return Report(
        rewrites=data["rewrites"],
        near_misses=[record(NearMiss, each, pass_name=each["pass"]) for each in data["why_not"]],
        passes=[
            record(PassRun, each, name=each["pass"], seconds=each["ms"] / 1e3)
            for each in data["passes"]
        ],
        log=[Rewrite(*fields) for fields in log],
        unchecked={each["rewrite"]: each["reason"] for each in data.get("unchecked", ())},
        notes=notes + data.get("notes", []),
        proved=data.get("proved", []),
        sampled={each["rewrite"]: each["reason"] for each in data.get("sampled", ())},
    )


def plan(data: Mapping[str, Any]) -> Plan:
    """From the JSON of `oarlock plan`."""
    why: dict[str, list[str]] = {}
    for each in data.get("why", ()):
        why.setdefault(each["name"], []).extend(each["lines"])
    refusals = [record(Refusal, each) for each in data["refusals"]]
    buffers = [Buffer(**each) for each in data["buffers"]]
    return record(Plan, data, refusals=refusals, buffers=buffers, why=why)
