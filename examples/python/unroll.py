"""A pass that takes loops apart."""

import oarlock
from oarlock import Model


@oarlock.pass_
def unroll(model: Model, times: int = 1) -> None:
    """Writes out each outer loop, for a model in which they are known to run so many times."""
    for loop in model.ops:
        if loop.type == "while":
            with model.edit("unroll") as edit:
                edit.inline(loop, times)
