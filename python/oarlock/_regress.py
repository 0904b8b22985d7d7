"""regress, here or on the workers of an executor."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from oarlock import _core, _passes
from oarlock._arguments import Path, bounded, path_text, seconds
from oarlock._errors import Error

if TYPE_CHECKING:
    from concurrent.futures import Executor


@dataclass(frozen=True)
class RegressReport:
    """It prints as `oarlock regress` does. It holds no time, so equal results are equal reports."""

    regressions: int
    """How many models are worse than the baseline says."""
    models: dict[str, dict[str, Any]] = field(repr=False)
    """By name, the rows of the command's JSON."""
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def measure_one(task: str, passes: list[_passes.Pass]) -> str:
    """What a worker runs. It forks in turn, so a crash costs a row and not the worker."""
    return _core.measure([task], _passes.definitions(passes), 1)[0]


def measure_on(
    executor: Executor,
    tasks: list[str],
    passes: list[_passes.Pass],
    progress: Callable[[int], None] = lambda done: None,
) -> list[str]:
    from concurrent.futures import as_completed

    # Their options are in the task's pipeline.
    passes = list({each.name: each for each in passes}.values())
    futures = []
    try:
        for task in tasks:
            futures.append(executor.submit(measure_one, task, passes))
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            progress(done)
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def measure_on_dask(
    address: str, tasks: list[str], passes: list[_passes.Pass], progress: Callable[[int], None]
) -> list[str]:
    try:
        from distributed import Client
    except ImportError:
        raise Error("--scheduler needs Dask: pip install distributed") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        # A task is not pure, since the files may have changed since an equal one.
        return measure_on(client.get_executor(pure=False), tasks, passes, progress)


def regress(
    suite: Path,
    pipeline: _passes.Pipeline | None = None,
    *,
    baseline: Path | None = None,
    update: bool = False,
    junit: Path | None = None,
    shard: tuple[int, int] | None = None,
    random_weights: bool = False,
    check: bool = False,
    timeout: float = 300,
    jobs: int = 1,
    executor: Executor | None = None,
) -> RegressReport:
    """Runs a pipeline over a folder of models, each in a process, and compares with a baseline.

    The arguments are the options of `oarlock regress`. With an `executor`, its workers measure the
    models in place of `jobs` local processes; they need Oarlock, and the suite at the same path.
    """
    text, passes = _passes.resolve(pipeline)
    definitions = _passes.definitions(passes)
    at_once = bounded("jobs", jobs, 1)

    def measure(tasks: list[str]) -> list[str]:
        if executor is None:
            return _core.measure(tasks, definitions, at_once)
        return measure_on(executor, tasks, passes)

    encoded, table, regressions = _core.regress(
        definitions,
        measure,
        suite=path_text(suite),
        pipeline=text,
        baseline=path_text(baseline),
        junit=path_text(junit),
        shard="" if shard is None else "{}/{}".format(*shard),
        update=bool(update),
        random_weights=bool(random_weights),
        check=bool(check),
        timeout=seconds(timeout),
    )
    models = {row["name"]: row for row in json.loads(encoded)["models"]}
    return RegressReport(regressions, models, table.rstrip())
