"""regress, here or on the workers of an executor."""

from __future__ import annotations

import contextlib
import json
import logging
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor
from dataclasses import dataclass, field
from typing import Any

from oarlock import _core, _model, _passes
from oarlock._arguments import Path, bounded, path_text, seconds
from oarlock._errors import Error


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


def measure_one(task: str, passes: list[_passes.Guest]) -> str:
    """What a worker runs. It forks in turn, so a crash costs a row and not the worker."""
    return _core.measure([task], _model.definitions(passes), 1)[0]


def distinct(passes: list[_passes.Guest]) -> list[_passes.Guest]:
    """One of each name, since their options are in the task's pipeline."""
    return list({each.name: each for each in passes}.values())


def measure_on(executor: Executor, tasks: list[str], passes: list[_passes.Guest]) -> list[str]:
    return list(executor.map(measure_one, tasks, [distinct(passes)] * len(tasks)))


def measure_on_dask(
    address: str, tasks: list[str], passes: list[_passes.Guest], done: Callable[[int, str], None]
) -> None:
    """Calls `done` with the number and the row of each task, and raises if the cluster fails."""
    try:
        import dask.config
        from distributed import Client
    except ImportError:
        raise Error("--scheduler needs Dask: pip install distributed") from None
    # It would log tracebacks about a failure that gets a message of ours.
    logging.disable(logging.ERROR)
    patience = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(f"cannot reach a Dask scheduler at {address}: {error}") from None
    pending = set(range(len(tasks)))
    try:
        # A task is not pure, since the files may have changed since an equal one.
        futures = [client.submit(measure_one, task, distinct(passes), pure=False) for task in tasks]
        staffed = time.monotonic()
        while pending:
            for number in [number for number in pending if futures[number].done()]:
                done(number, futures[number].result(timeout=patience))
                pending.remove(number)
            if client.sync(client.scheduler.ncores, callback_timeout=patience):
                staffed = time.monotonic()
            elif pending and time.monotonic() - staffed > patience:
                raise Error(f"it has had no workers for {patience:g} s")
            time.sleep(0.1)
    except Exception as error:
        alive = client.status == "running" and not isinstance(error, OSError | CancelledError)
        cause = str(error) if alive else "the connection to its scheduler was lost"
        raise Error(
            f"the Dask cluster at {address} measured {len(tasks) - len(pending)} of "
            f"{len(tasks)} models: {cause}"
        ) from None
    finally:
        with contextlib.suppress(Exception):  # There may be no scheduler left to tell.
            client.close(timeout=1)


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
    prove: bool = False,
    allow_unchecked: bool = False,
    timeout: float = 300,
    jobs: int = 1,
    executor: Executor | None = None,
) -> RegressReport:
    """Runs a pipeline over a folder of models, each in a process, and compares with a baseline.

    The arguments are the options of `oarlock regress`. With an `executor`, its workers measure the
    models in place of `jobs` local processes; they need Oarlock, and the suite at the same path.
    """
    text, passes = _passes.resolve(pipeline)
    definitions = _model.definitions(passes)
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
        prove=bool(prove),
        allow_unchecked=bool(allow_unchecked),
        timeout=seconds(timeout),
    )
    models = {row["name"]: row for row in json.loads(encoded)["models"]}
    return RegressReport(regressions, models, table.rstrip())
