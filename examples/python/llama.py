"""Three ops of a Llama. `-p rms,gated,rotary` finds each where it is written in parts."""

import oarlock
from oarlock import Expr, Ops


@oarlock.define_op
def rms(op: Ops, x: Expr, weight: Expr, *, epsilon: float = 1e-6) -> Expr:
    """RMSNorm: divides by the root of the mean square."""
    mean = op.reduce_mean(op.pow(x, factor=2.0), dim=[-1], keep_dim=True)
    return op.elementwise_mul(op.elementwise_mul(x, op.rsqrt(op.scale(mean, bias=epsilon))), weight)


@oarlock.define_op
def gated(op: Ops, gate: Expr, x: Expr) -> Expr:
    """SwiGLU."""
    return op.elementwise_mul(op.silu(gate), x)


@oarlock.define_op
def rotary(op: Ops, x: Expr, cos: Expr, sin: Expr, *, half: int = 1) -> Expr:
    """Rotary positions, for x of the shape [batch, heads, length, 2 * half]."""
    low = op.slice(x, axes=[3], starts=[0], ends=[half])
    high = op.slice(x, axes=[3], starts=[half], ends=[2**31 - 1])
    turned = op.concat([op.scale(high, scale=-1.0), low], axis=-1)
    return op.elementwise_add(op.elementwise_mul(x, cos), op.elementwise_mul(turned, sin))
