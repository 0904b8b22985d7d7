"""The faults of tests/passes/*.cc, planted in real models."""

from typing import NamedTuple

from support.cli import ROOT

FAULTY = ROOT / "bazel-bin" / "tests" / "passes" / "faulty-oarlock"


class Planted(NamedTuple):
    what: str
    model: str
    pipeline: str
    kind: str
    pattern: str
    op: str  # A type among the ops that are named.


PLANTED = [
    Planted(*fault)
    for fault in [
        ("Two ops change places", "public/ppocr-v2.0-cls", "inference,add-after-relu",
         "wrong_result", "add-after-relu", "relu"),
        ("An approximation", "made/bert-tiny", "inference,gelu-is-tanh-gelu",
         "wrong_result", "gelu-is-tanh-gelu", "gelu"),
        ("An attribute of some ops", "public/mobilenet-v2-gesture-1.6",
         "mistune{op=batch_norm;size=288},inference", "wrong_result", "mistune", "batch_norm"),
        ("An optimizer's state", "made/gpt-tiny-train",
         "training,mistune{op=adamw;attr=beta2;size=96}", "wrong_result", "mistune", "adamw"),
        ("An op in a loop", "made/gpt-greedy-decode", "inference,mistune{op=layer_norm;from=2}",
         "wrong_result", "mistune", "layer_norm"),
        ("A read before its write", "public/ppocr-v3-det", "inference,sink{op=hard_swish;size=480}",
         "invalid_program", "sink", "hard_swish"),
        ("A changed flag", "made/gpt-tiny-train", "training,stop-gradient{from=2}",
         "changed_flag", "stop-gradient", "softmax"),
        ("A crash in a pass", "public/shufflenet-v2-fluid",
         "inference,segfault{op=concat;size=464}", "crash", "segfault", "concat"),
        ("A crash in a new op's kernel", "made/vit-tiny", "inference,fatal-softmax",
         "crash", "fatal", "softmax"),
        ("A hang", "public/ppocr-v2.0-rec-crnn", "inference,hang", "hang", "hang", "softmax"),
        ("A kernel that is wrong in place", "made/gpt-tiny", "inference,naive-softmax",
         "plan", "naive_softmax", "naive_softmax"),
    ]
]  # fmt: skip
