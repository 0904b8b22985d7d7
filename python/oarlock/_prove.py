"""Proofs of rules."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from oarlock import _arrays, _core
from oarlock._model import Model, definitions, parse
from oarlock._passes import Pass


@dataclass(frozen=True)
class Counterexample:
    """A program, what the rule makes of it, and inputs on which the two were seen to differ."""

    before: Model
    after: Model
    inputs: dict[str, Any]


@dataclass(frozen=True)
class Proof:
    """What `prove` has found of a rule."""

    rule: str
    verdict: Literal["proved", "refuted", "unknown"]
    reason: str
    """What exactly is proved, what differs, or why neither is known."""
    hazards: list[str]
    """What floats may do to a rule that is not refuted."""
    counterexample: Counterexample | None = field(repr=False)

    def __str__(self) -> str:
        hazards = (f"  hazard: {hazard}" for hazard in self.hazards)
        return "\n".join([f"{self.rule}: {self.verdict}: {self.reason}", *hazards])


def prove(rule: Pass, *, dtype: str = "f32") -> Proof:
    """Proves a rule for all sizes, or finds a counterexample, as `oarlock prove` does.

    `dtype` is that of the operands whose type the pattern leaves open.
    """
    if not isinstance(rule, Pass) or not rule._definition.pattern:
        raise TypeError(f"expected what @oarlock.rule makes, not {rule!r}")
    verdict, reason, hazards, before, after, inputs = _core.prove(definitions([rule]), dtype)
    arrays = _arrays.from_raws(inputs)
    example = Counterexample(parse(before), parse(after), arrays) if before else None
    return Proof(rule.name, verdict, reason, hazards, example)
