"""A mistake is an exception that leaves the model valid, and long calls share the process."""

import gc
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oarlock
from oarlock import op
from support import corpus
from support.package import CHAIN, GPT, LOOP, script

FOR_EVER = {"h": np.ones(4, "f4"), "n": [2**62]}


def test_erased_ops_stale_values_and_removed_variables():
    model = oarlock.parse(CHAIN)
    relu, value, variable = model.ops[1], model.value("a"), model.variables["a"]
    weight = model.ops[2].input("Y")
    model.ops[2].replace(model.inputs[0])
    model.apply("drop-unused")
    assert relu.erased and "erased" in repr(relu)
    for use in [
        lambda: relu.type,
        lambda: relu.inputs,
        lambda: relu.erase(),
        lambda: relu.set_attrs(x=1),
        lambda: value.users,
        lambda: value.replace(1.0),
        lambda: weight.constant,
        lambda: model.ops[1].replace(op.exp(value)),
        lambda: variable.name,
        lambda: setattr(variable, "stop_gradient", True),
    ]:
        with pytest.raises(oarlock.Error, match="has been (erased|removed)"):
            use()
    assert [each.type for each in model.ops] == ["feed", "scale", "tanh", "fetch"]


def test_the_inside_of_an_erased_loop():
    model = oarlock.parse(LOOP)
    (loop,) = model.walk("while")
    (body,) = loop.regions
    model.outputs[0].replace(op.exp(model.inputs[0]))
    assert loop.erased and all(each.erased for each in body.ops)
    with pytest.raises(oarlock.Error, match="erased"):
        body.arguments[0].name  # noqa: B018


def test_an_op_keeps_its_model_alive():
    relu = oarlock.parse(CHAIN).ops[1]
    gc.collect()
    assert relu.result.users[0].input("Y").constant.tolist() == [1, 2, 3, 4]


def test_a_value_of_another_model():
    model = oarlock.parse(CHAIN)
    other = model.copy()
    assert model.ops[1] != other.ops[1]
    with pytest.raises(oarlock.Error, match="another model"):
        model.ops[1].replace(op.exp(other.inputs[0]))


def in_rule(action):
    return oarlock.rule(lambda op, x: (op.tanh(x), action))


def test_an_exception_undoes_the_whole_pipeline():
    class Mine(Exception):
        pass

    kept = []

    def edit_then_raise(model):
        model.ops[1].replace(op.exp(model.inputs[0]))
        model.weights["w"] = np.zeros(4)
        kept.append(model.ops[1])
        raise Mine

    def throw(match):
        raise Mine

    model = oarlock.parse(CHAIN)
    ops, text = model.ops, str(model)
    for faulty in edit_then_raise, in_rule(throw):
        with pytest.raises(Mine) as caught:
            model.apply("rename{x=y}", faulty)
        assert caught.traceback[-1].name in ("edit_then_raise", "throw")
        for call in lambda p: model.run(pipeline=p), model.plan:
            with pytest.raises(Mine):
                call(faulty)
    assert str(model) == text and model.ops == ops and kept[0].erased
    assert model.weights["w"].tolist() == [1, 2, 3, 4]
    assert model.apply(in_rule(lambda match: op.exp(match.op.input("X")))).rewrites == 1


def test_re_entry():
    model = oarlock.parse(CHAIN)
    with pytest.raises(oarlock.Error, match="cannot apply passes to its own model"):
        model.apply(lambda same: model.apply("dce"))
    for action in lambda m: m.op.erase(), lambda m: model.apply("dce"), lambda m: model.run():
        with pytest.raises(oarlock.Error, match="a rule may only look"):
            model.apply(in_rule(action))
    with pytest.raises(TypeError, match="an operand is"):
        model.apply(in_rule(lambda match: "relu"))

    # Other models are free, and so is a copy of this one.
    def nested(same):
        assert same.copy().apply(in_rule(lambda match: match.op.input("X"))).rewrites == 1
        assert same.run(threads=1) and same.ops[1].replace(same.inputs[0])

    assert model.apply(nested).rewrites == 1
    session = oarlock.Session(model, lambda lent: session.run(), threads=1)
    with pytest.raises(oarlock.Error, match="this session is running"):
        session.run()


def test_a_model_that_was_lent_to_a_pass_is_void_afterwards():
    kept = []
    oarlock.parse(CHAIN).run(pipeline=lambda lent: kept.extend([lent, lent.ops[1]]), threads=1)
    for use in lambda: kept[0].ops, kept[0].run, lambda: kept[1].type:
        with pytest.raises(oarlock.Error, match="has returned"):
            use()


def test_other_threads_keep_out_of_a_model_that_is_changing():
    model = oarlock.parse(CHAIN)
    relu = model.ops[1]

    def meanwhile(same):
        with ThreadPoolExecutor(1) as pool:
            for use in relu.erase, model.run, lambda: relu.type, lambda: model.apply("dce"):
                assert "passes are changing" in str(pool.submit(use).exception())

    model.apply(meanwhile)


def test_threads_run_one_model_and_race_to_change_another():
    model, inputs = oarlock.load(GPT), dict(np.load(GPT / "inputs.npz"))
    shared = model.copy()

    def work(index):
        try:
            shared.apply("training") if index % 2 else [repr(each) for each in shared.walk()]
        except oarlock.Error as error:
            assert "passes are changing" in str(error)
        return model.run(inputs, threads=1)

    with ThreadPoolExecutor(4) as pool:
        for outputs in [*pool.map(work, range(8)), shared.run(inputs, threads=1)]:
            corpus.assert_close(outputs, model.run(inputs, threads=1), 1e-6, 0)


def interrupted(call):
    """The thread that sends Ctrl-C can only do so if the call has released the GIL."""
    timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
    # A job in the background inherits a handler that ignores it.
    old = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        timer.join()
        signal.signal(signal.SIGINT, old)


def test_ctrl_c_ends_a_loop_without_end():
    session = oarlock.Session(oarlock.parse(LOOP), threads=1)
    interrupted(lambda: session.run(FOR_EVER))
    assert session.run(FOR_EVER | {"n": [0]})["h"].tolist() == [1] * 4


def test_ctrl_c_lets_a_training_step_finish():
    inputs = np.load(GPT / "inputs.npz")
    session = oarlock.Session(oarlock.load(GPT), threads=1)
    interrupted(lambda: session.run(inputs, steps=10**9))
    powers = {array.item() for name, array in session.state().items() if "beta2_pow" in name}
    assert len(powers) == 1


def test_ctrl_c_ends_passes_and_bisection():
    model = oarlock.load(GPT)
    text = str(model)
    interrupted(lambda: model.apply(["training"] * 10**4))
    interrupted(lambda: oarlock.bisect(model, lambda lent: time.sleep(600), timeout=600))
    assert str(model) == text


def test_python_may_exit_while_a_thread_is_working():
    script(f"""
        import threading, time, oarlock
        model = oarlock.parse({LOOP!r})
        inputs = {{"h": [1.0] * 4, "n": [2**62]}}
        def passes():
            while True:
                model.copy().apply(lambda same: same.ops)
        for target in passes, lambda: model.run(inputs, threads=1):
            threading.Thread(target=target, daemon=True).start()
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)
        slow = Slow()
        time.sleep(0.3)
    """)


def test_a_fork_after_a_run_on_several_threads():
    script("""
        import multiprocessing, oarlock
        model = oarlock.parse("%x = feed : f32[512,512]\\n%y = matmul_v2(%x, %x)\\nfetch %y")
        def total():
            return model.run(threads=2)["y"].sum()
        first = total()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(total).get(60) == first == total()
    """)
