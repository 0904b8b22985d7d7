"""However threads share an image, each element is computed once and from the right pixels."""

import numpy as np
import pytest

import oarlock
from oarlock import op


def block(random):
    """A block of MobileNetV3 on a flat image or a square one."""

    def floats(*shape):
        return (random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)

    channels, wide = random.choice([8, 21, 64]), random.choice([40, 136, 800])
    height, width = (
        (random.integers(1, 8), random.integers(50, 130)) if random.random() < 0.7 else (30, 30)
    )
    shape = [int(n) for n in (random.integers(1, 4), channels, height, width)]
    side, stride = int(random.choice([3, 5])), int(random.integers(1, 3))
    same = {"paddings": [side // 2] * 2}
    model = oarlock.Model()
    with model.edit() as edit:
        image = edit.input("x", shape, np.float32)

        def conv(x, name, shape, **attrs):
            return op.conv2d(x, edit.weight(name, floats(*shape)), **attrs)

        x = conv(image, "first", (channels, channels, side, side), **same)
        y = op.relu(conv(x, "widen", (wide, channels, 1, 1)))
        y = conv(
            y, "depthwise", (wide, 1, side, side), groups=int(wide), strides=[stride, 1], **same
        )
        y = op.elementwise_mul(
            y, op.pool2d(y, pooling_type="avg", global_pooling=True, ksize=[1, 1])
        )
        y = conv(y, "narrow", (channels, wide, 1, 1))
        edit.output(op.elementwise_add(y, x) if stride == 1 else y, "y")
    return model, {"x": random.normal(size=shape).astype(np.float32)}


@pytest.mark.parametrize("seed", range(16))
def test_any_number_of_threads_gives_the_same(seed):
    model, inputs = block(np.random.default_rng(seed))
    want = model.run(inputs, pipeline="none", threads=1)["y"]
    for threads in 1, 2, 3, 5:
        got = model.run(inputs, threads=threads)["y"]
        np.testing.assert_allclose(got, want, atol=2e-5 * np.abs(want).max(), err_msg=str(threads))
