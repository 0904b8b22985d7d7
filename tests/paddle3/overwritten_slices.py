"""Saves two programs whose gradients pass through slices that a number has overwritten."""

import sys

import paddle

paddle.enable_static()
for name in "chained", "apart":
    with paddle.static.program_guard(paddle.static.Program()):
        x = paddle.static.data("x", [2, 3])
        x.stop_gradient = False
        first = paddle.static.setitem(x * 2, (0, slice(1, 3)), 5.0)
        second = paddle.static.setitem((first if name == "chained" else x) * 3, (1, 0), 7.0)
        gradients = paddle.static.gradients((first * first + second).sum(), x)
        paddle.static.save_inference_model(
            f"{sys.argv[1]}/{name}/model", [x], gradients, paddle.static.Executor()
        )
