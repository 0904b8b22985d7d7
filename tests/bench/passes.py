"""Times the `inference` pipeline beside Paddle's inference passes, on one thread.

Oarlock's time is the sum over its passes, verification included, in a fresh process. Paddle's is
how much longer a predictor takes to create with its default passes than with none. Both are the
least of several runs.
"""

import argparse
import time
from pathlib import Path

from _measure import print_table

from support import corpus
from support.cli import report
from support.run_paddle import paddle

MODELS = [
    "ppocr-v3-det",
    "ppocr-v2.0-rec-crnn",
    "ppocr-v2.0-cls",
    "mobilenet-v2-gesture-1.6",
    "shufflenet-v2-fluid",
]


def predictor_ms(program: Path, weights: Path | None, optimize: bool) -> float:
    assert weights
    files = [weights] if weights.is_dir() else [program, weights]
    config = paddle.inference.Config(*map(str, files))
    config.disable_glog_info()
    config.switch_ir_optim(optimize)
    start = time.process_time()
    predictor = paddle.inference.create_predictor(config)
    elapsed = time.process_time() - start
    del predictor
    return elapsed * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=7)
    runs = range(parser.parse_known_args()[0].repeat)
    if not corpus.CORPUS.is_dir():
        print(f"passes: skipped, as it {corpus.ABSENT}")
        return
    rows = [["model", "ops in", "ops out", "Oarlock ms", "Paddle ms", "ratio"]]
    for name in MODELS:
        case = corpus.case(f"public/{name}")
        reports = [report("opt", case.program, "-p", "inference")["passes"] for _ in runs]
        ours = min(sum(step["ms"] for step in steps) for steps in reports)
        with_passes, without = (
            min(predictor_ms(case.program, case.weights, optimize) for _ in runs)
            for optimize in (True, False)
        )
        theirs = with_passes - without
        ops = reports[0][0]["ops_in"], reports[0][-1]["ops_out"]
        rows.append([name, *map(str, ops), f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"])
    print_table(rows)


if __name__ == "__main__":
    main()
