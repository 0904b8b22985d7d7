"""Ops on sequences: those with LoD, recurrent layers and decoders."""

import itertools

import numpy as np

from support.descs import array_of
from support.op_check import VARIANTS, Lod, Op, check_ops, check_trials, run_in_paddle

random = np.random.default_rng(6)
OFFSETS = [0, 2, 7, 8, 11]
FLAGS = (False, True)


def normal(*shape):
    return random.standard_normal(shape).astype(np.float32)


def sequences(*row, offsets=OFFSETS):
    return Lod(normal(offsets[-1], *row), [offsets])


def test_pooling():
    nested = Lod(normal(7, 2, 2), [[0, 1, 3], [0, 2, 3, 7]])
    cases = [
        Op(
            "sequence_pool",
            {"X": x},
            {"pooltype": kind, "pad_value": 3.0},
            ("Out", "MaxIndex"),
            grad=["X"],
            ignore=["MaxIndex"],
        )
        for kind in ("AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST")
        for x in (sequences(3, offsets=[0, 2, 2, 6]), nested)
    ]
    cases.append(Op("sequence_softmax", {"X": sequences(1)}, grad=["X"]))
    cases += [
        Op(
            "sequence_conv",
            {"X": sequences(2), "Filter": normal(6, 4)},
            {"contextLength": 3, "contextStart": start},
            grad=["X", "Filter"] if start > -3 else [],  # Paddle refuses the other.
        )
        for start in (-3, -1, 0)
    ]
    check_ops(cases)


def test_moving_rows():
    nested = Lod(normal(7, 1), [[0, 1, 3], [0, 2, 3, 7]])
    lengths = np.array([2, 0, 4])
    check_ops(
        [
            Op("lod_reset", {"X": sequences(2)}, {"target_lod": [0, 4, 11]}, grad=["X"]),
            Op("lod_reset", {"X": sequences(2)}, {"target_lod": list(range(12)), "append": True}),
            Op("lod_reset", {"X": normal(7, 2), "Y": nested}),
            Op("lod_reset", {"X": normal(7, 2), "Y": np.array([0, 3, 7], np.int32)}),
            Op("sequence_reshape", {"X": sequences(4)}, {"new_dim": 2}, grad=["X"]),
            Op("sequence_expand", {"X": normal(3, 2), "Y": nested}, grad=["X"]),
            Op(
                "sequence_expand",
                {"X": sequences(2, offsets=[0, 3, 5]), "Y": nested},
                {"ref_level": 0},
                grad=["X"],
            ),
            Op("sequence_expand_as", {"X": normal(4, 2), "Y": sequences(1)}, grad=["X"]),
            Op("sequence_reverse", {"X": sequences(2)}, {}, ["Y"], grad=["X"]),
            Op(
                "sequence_concat",
                {"X": [sequences(2), sequences(2, offsets=[0, 1, 2, 4, 5])]},
                grad=["X"],
            ),
            Op(
                "sequence_pad",
                {"X": sequences(2), "PadValue": normal(1)},
                {},
                ("Out", "Length"),
                grad=["X"],
            ),
            Op(
                "sequence_pad",
                {"X": sequences(2), "PadValue": normal(2)},
                {"padded_length": 6},
                ("Out", "Length"),
            ),
            Op("sequence_unpad", {"X": normal(3, 4, 2), "Length": lengths}, grad=["X"]),
            Op("sequence_mask", {"X": lengths}, {"out_dtype": np.float32}, ["Y"]),
            Op("sequence_mask", {"X": lengths}, {"out_dtype": np.int64, "maxlen": 3}, ["Y"]),
        ]
    )


def test_lstm_and_gru():
    n = 5
    cases = []
    for reverse, flag, started in itertools.product(FLAGS, repeat=3):
        start = {"H0": normal(4, n)} if started else {}
        operands = {
            "Input": sequences(4 * n),
            "Weight": normal(n, 4 * n),
            "Bias": normal(1, (7 if flag else 4) * n),
        }
        operands |= start | ({"C0": normal(4, n)} if started else {})
        attrs = {
            "is_reverse": reverse,
            "use_peepholes": flag,
            "candidate_activation": "relu" if started else "tanh",
        }
        extra = ["BatchGate", "BatchCellPreAct"]
        cases.append(
            Op("lstm", operands, attrs, ["Hidden", "Cell", *extra], [*operands], ignore=extra)
        )
        weight = normal(n, 3 * n) / n**0.5  # Or relu's states grow until every gate saturates.
        operands = {"Input": sequences(3 * n), "Weight": weight, "Bias": normal(1, 3 * n)}
        attrs = {
            "is_reverse": reverse,
            "origin_mode": flag,
            "activation": "relu" if started else "tanh",
        }
        extra = ["BatchGate", "BatchResetHiddenPrev", "BatchHidden"]
        wanted = [*operands, *start]
        cases.append(Op("gru", operands | {"H0": []} | start, attrs, ["Hidden", *extra], wanted))
    trials = [run_in_paddle(case) for case in cases]
    for trial in trials:
        for name, value in trial.expected.items():
            if name.startswith("Batch"):  # Paddle keeps notes of its own in their LoD.
                trial.expected[name] = Lod(array_of(value), [OFFSETS])
    check_trials(trials, VARIANTS, ())


def rnn(mode, gates, layers, directions, lengths):
    hidden, width, batch = 4, 3, 3
    cells = layers * directions
    weights = [
        normal(gates * hidden, size) / 2
        for cell in range(cells)
        for size in (width if cell < directions else directions * hidden, hidden)
    ]
    states = [normal(cells, batch, hidden) for _ in range(2 if mode == "LSTM" else 1)]
    biases = [normal(gates * hidden) for _ in weights]
    operands = {
        "Input": normal(5, batch, width),
        "PreState": states,
        "WeightList": weights + biases,
    }
    return Op(
        "rnn",
        operands | {"SequenceLength": np.array(lengths, np.int32) if lengths else []},
        {
            "mode": mode,
            "num_layers": layers,
            "is_bidirec": directions == 2,
            "hidden_size": hidden,
            "input_size": width,
        },
        {"Out": 1, "State": len(states), "Reserve": 1, "DropoutState": 1},
        grad=[] if lengths else list(operands),  # See test_true_gradients.py.
        grad_from=["Out", "State"],
        ignore=["Reserve", "DropoutState"],
    )


def test_rnn():
    check_ops(
        rnn(mode, gates, *layout)
        for mode, gates in [("LSTM", 4), ("GRU", 3), ("RNN_TANH", 1), ("RNN_RELU", 1)]
        for layout in [(1, 1, None), (3, 2, None), (2, 2, [5, 1, 3])]
    )


def test_decoders():
    lengths = np.array([4, 1, 3])
    listed = {"Emission": sequences(3), "Transition": normal(5, 3)}
    padded = {"Emission": normal(3, 5, 3), "Transition": normal(5, 3), "Length": lengths}
    labels = {"Label": Lod(random.integers(0, 3, (11, 1)), [OFFSETS])}
    cases = [
        Op("crf_decoding", operands, {}, ["ViterbiPath"])
        for operands in (listed, listed | labels, padded)
    ]
    cases += [
        Op(
            "viterbi_decode",
            {"Input": normal(3, 5, 6), "Transition": normal(6, 6), "Length": lengths},
            {"include_bos_eos_tag": flag},
            ("Scores", "Path"),
        )
        for flag in FLAGS * 2
    ]
    beams = {"Ids": random.integers(0, 99, (4, 2, 3)), "Parents": random.integers(0, 3, (4, 2, 3))}
    check_ops([*cases, Op("gather_tree", beams)])
