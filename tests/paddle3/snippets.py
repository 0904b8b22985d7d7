"""What the expressions call that takes more than a line. Runs in Paddle 3's venv."""

from typing import Any

import paddle
from paddle.static.nn import cond, while_loop
from paddle.tensor import array_length, array_read, array_write
from paddle.tensor.manipulation import tensor_array_to_tensor


def zero(*shape: int) -> Any:
    return paddle.zeros(shape, "int64")


def boxes(p: Any, count: int, size: float) -> Any:
    """Up to 36 of them, each with its corners in order."""
    corners = p[0].reshape([-1, 2, 2])[:count].cumsum(1)
    return corners.reshape([count, 4]).detach() * size / 2


def in_place(m: Any, b: Any) -> Any:
    doubled, other = m * 2, m * 3
    before = doubled + 1
    paddle._C_ops.relu_(doubled)
    paddle._C_ops.where_(b, other, m)
    paddle._C_ops.masked_fill_(other, m > 1, m[0, 0])
    return before, doubled + 1, other + 1, b.astype("int32")


def repeat(count: Any, step: Any, start: Any) -> Any:
    """`step` takes the number of the iteration and the state."""
    return while_loop(lambda i, _: i < count, lambda i, a: [i + 1, step(i, a)], [zero(), start])[1]


def swap_in_loop(m: Any, n: Any, k: Any) -> Any:
    return while_loop(lambda i, *_: i <= k, lambda i, a, b: [i + 1, b, a], [zero(), m * 1, n * 1])


def powers(m: Any, k: Any) -> Any:
    """An array that a loop both reads and writes."""
    array = array_write(m * 1, zero(1))

    def body(i: Any) -> Any:
        array_write(paddle.sin(array_read(array, i)) * m, i + 1, array)
        return [i + 1]

    while_loop(lambda i: i < k, body, [zero(1)])
    return array


def stacked(array: Any) -> Any:
    return tensor_array_to_tensor(array, 0, use_stack=True)[0]


def joined(m: Any, axis: int) -> Any:
    return tensor_array_to_tensor(
        array_write(m * 2, zero(1) + 1, array_write(m * 1, zero(1))), axis
    )[0]


def joined_and_read(m: Any) -> Any:
    array = array_write(m * 1, zero(1))
    array_write(paddle.sin(m), array_length(array), array)
    return stacked(array) * array_read(array, zero(1))


def popped(array: Any) -> Any:
    last, first = paddle._pir_ops.array_pop(array, -1), paddle._pir_ops.array_pop(array, 0)
    return last, first, stacked(array)


def written_in_branch(m: Any, k: Any) -> Any:
    target = m * 1
    cond(k > 1, lambda: paddle.assign(m * 5, target), lambda: target)
    return target + 1


def state(*shape: int, value: float = 1.0, dtype: str = "float32") -> Any:
    constant = paddle.nn.initializer.Constant(value)
    weight = paddle.create_parameter(shape, dtype, default_initializer=constant)
    weight.stop_gradient = True
    return weight


def within(values: Any, low: float, high: float) -> Any:
    """All that two releases' random numbers have in common."""
    values = values.astype("float32")
    return paddle.shape(values), values.min() >= low, values.max() <= high, values.std() > 0


def fit(prediction: Any, target: Any, optimizer: Any) -> Any:
    loss = paddle.nn.functional.mse_loss(prediction, target)
    optimizer.minimize(loss)
    return loss


class LossScaling:
    """SGD as mixed precision wraps it. The scale doubles every second step."""

    def minimize(self, loss: Any) -> None:
        scale, optimizer = state(1, value=8.0), paddle.optimizer.SGD(0.1)
        good, bad = state(1, value=0, dtype="int32"), state(1, value=0, dtype="int32")
        pairs = optimizer.backward((loss * scale).sum())
        gradients = [gradient for _, gradient in pairs]
        found = paddle._pir_ops.check_finite_and_unscale_(gradients, scale)[1]
        paddle._pir_ops.update_loss_scaling_(
            gradients, found, scale, good, bad, 2, 1, 2.0, 0.5, False
        )
        optimizer.apply_gradients(pairs)


class MergedAdam:
    """One op for all parameters, which no optimizer of the API builds."""

    def minimize(self, loss: Any) -> None:
        weights, gradients = map(list, zip(*paddle.optimizer.SGD().backward(loss)))
        moments = ([state(*weight.shape, value=0) for weight in weights] for _ in range(2))
        rates, *powers = ([state(1, value=value) for _ in weights] for value in (0.1, 0.9, 0.99))
        operands = weights, gradients, rates, *moments, None, *powers, None
        paddle._pir_ops.merged_adam_(*operands, 0.9, 0.99, 1e-8, False, False, False)


def asserted(condition: Any, value: Any) -> Any:
    paddle.static.nn.control_flow.Assert(condition, [value])
    return value


def op(op_type: str, outputs: str, **given: Any) -> Any:
    """Appends a ProgramDesc op, and returns its first output."""
    block = paddle.static.default_main_program().current_block()
    inputs = {key: value for key, value in given.items() if key[0].isupper()}
    attrs = {key: value for key, value in given.items() if key not in inputs}
    results = {slot: block.create_var(dtype="float32") for slot in outputs.split()}
    block.append_op(type=op_type, inputs=inputs, outputs=results, attrs=attrs)
    return results[outputs.split()[0]]


def recurrence(x: Any) -> Any:
    cell, other = paddle.nn.Linear(6, 6), paddle.nn.Linear(6, 6)
    last = repeat(
        paddle.shape(x)[2], lambda t, h: paddle.tanh(cell(h) + x[:, :, t]), other(x[:, :, 0])
    )
    return cond(last.sum() > 0, lambda: other(last) * last, lambda: paddle.sin(cell(last)))
