"""Rules and a pass for --plugin; docs/python.md explains them."""

import oarlock
from oarlock import Expr, Match, Model, Ops


@oarlock.rule
def hard_swish(op: Ops, x: Expr) -> tuple[Expr, Expr]:
    """Makes hard_swish from its parts."""
    gate = op.clip(op.elementwise_add(x, op.const(3)), min=0, max=6)
    return op.elementwise_div(op.elementwise_mul(x, gate), op.const(6)), op.hard_swish(x)


@oarlock.rule
def leaky_relu(op: Ops, x: Expr) -> tuple[Expr, object]:
    """Turns max(x, x * slope) into leaky_relu."""
    slope = op.scalar()

    def result(match: Match) -> Expr:
        constant = match[slope].constant
        assert constant is not None
        if (alpha := constant.item()) > 1:
            raise oarlock.Declined(f"the slope {alpha:g} is above 1")
        return op.leaky_relu(x, alpha=alpha)

    return op.elementwise_max(x, op.elementwise_mul(x, slope)), result


@oarlock.pass_
def swap_ops(model: Model, old: str = "swish", new: str = "silu") -> None:
    """Puts one activation in place of another."""
    for each in model.walk(old):
        each.replace(oarlock.op(new)(each.input("X")))
