"""Running a program."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from oarlock import _arrays, _core, _passes
from oarlock._arguments import Names, Shapes, bounded, names
from oarlock._errors import warn

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from oarlock._model import Model


class Settings(NamedTuple):
    """What running and planning share, for native/run.cc."""

    pipeline: str
    definitions: list[_passes.Definition]
    fetch: list[str]
    memory_budget: str


def settings(pipeline: _passes.Pipeline | None, fetch: Names, budget: int | str | None) -> Settings:
    text, passes = _passes.resolve(pipeline)
    return Settings(
        text, _passes.definitions(passes), names(fetch), "" if budget is None else str(budget)
    )


class Session:
    """Runs a model many times: it compiles once for each input shape, and keeps the state.

    It takes the model as it is now, and never changes it. One thread may use it at a time.
    """

    def __init__(
        self,
        model: Model,
        pipeline: _passes.Pipeline | None = None,
        *,
        fetch: Names = (),
        device: Literal["cpu", "cuda", "reference"] = "cpu",
        threads: int | None = None,
        memory: Literal["plan", "fresh"] = "plan",
        memory_budget: int | str | None = None,
        seed: int = 0,
    ) -> None:
        """The arguments are the options of `oarlock run`, with the same defaults."""
        if memory not in ("plan", "fresh"):
            raise ValueError(f"memory is plan or fresh, not {memory!r}")
        if device not in ("cpu", "cuda", "reference"):
            raise ValueError(f"device is cpu, cuda or reference, not {device!r}")
        self._runner = _core.Runner(
            model._intact(),
            settings(pipeline, fetch, memory_budget),
            device,
            memory == "fresh",
            0 if threads is None else bounded("threads", threads, 1, 1024),
            bounded("seed", seed, 0),
        )
        self._declared = model._input_types()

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
