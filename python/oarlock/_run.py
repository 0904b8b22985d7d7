"""Running a program."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from oarlock import _arrays, _core
from oarlock._arguments import Shapes, bounded
from oarlock._errors import warn

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Runs:
    """What a Session does, once it has been made of a model."""

    _runner: _core.Runner
    _declared: dict[str, str]  # The element type of each input.

    def run(
        self,
        inputs: Mapping[str, ArrayLike] | None = None,
        *,
        steps: int = 1,
        shapes: Shapes | None = None,
    ) -> dict[str, _arrays.Array]:
        """Runs `steps` times on the inputs, and returns the last outputs by name.

        Without inputs they are seeded and random, and `shapes` sizes them. The sequence offsets of
        `x` are `x.lod0`, in and out.
        """
        if inputs is not None and shapes:
            raise ValueError("shapes sizes random inputs, and cannot be combined with inputs")
        raws = None if inputs is None else _arrays.to_raws(inputs, self._declared)
        outputs, notes = self._runner.run(raws, dict(shapes or {}), bounded("steps", steps, 1))
        warn(notes)
        return _arrays.from_raws(outputs)

    def state(self) -> dict[str, _arrays.Array]:
        """A copy of each persistable as it is now, as `Model.weights.update` takes them."""
        return {name: _arrays.from_raw(raw) for name, raw in self._runner.state().items()}
