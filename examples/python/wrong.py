"""A plausible rule that is wrong, and the mended one; docs/writing-a-pass.md explains them."""

import oarlock
from oarlock import Expr, Ops


@oarlock.rule
def root_of_a_square(op: Ops, x: Expr) -> tuple[Expr, Expr]:
    return op.sqrt(op.square(x)), x


@oarlock.rule
def mended(op: Ops, x: Expr) -> tuple[Expr, Expr]:
    return op.sqrt(op.square(x)), op.abs(x)
