"""Times bisect on the planted faults, shrinking included, beside one run of the same model."""

import json
import resource
import tempfile
import time

from _measure import launch, print_table

from support import corpus
from support.cli import BINARY, oarlock
from support.faults import FAULTY, PLANTED

LIMIT_SECONDS = 30


def main() -> None:
    if not corpus.CORPUS.is_dir():
        print(f"bisection: skipped, as it {corpus.ABSENT}")
        return
    rows = [["fault", "model", "rewrites", "seconds", "CPU seconds", "in runs", "ops left"]]
    slowest = 0.0
    for fault in PLANTED:
        case = corpus.case(fault.model)
        given = case.program, "--input", case.inputs
        run = launch(BINARY, "run", *given, "--threads", 1)
        with tempfile.TemporaryDirectory() as folder:
            cpu = -sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            seconds = -time.perf_counter()
            flags = "-p", fault.pipeline, "-o", folder, "--json"
            found = json.loads(oarlock("bisect", *given, *flags, binary=FAULTY, status=1).stdout)
            seconds += time.perf_counter()
            cpu += sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        assert found["fault"]["pattern"] == fault.pattern
        slowest = max(slowest, seconds)
        figures = f"{seconds:.1f}", f"{cpu:.1f}", f"{cpu / run.cpu_seconds:.0f}"
        ops = found["reproducer"]["ops"]
        rows.append([fault.what, case.name, str(found["rewrites"]), *figures, str(ops)])
    print_table(rows)
    assert slowest <= LIMIT_SECONDS


if __name__ == "__main__":
    main()
