"""Programs on which the default pipeline or a kernel is easily wrong, beside the reference."""

import itertools

import numpy as np
import pytest

import oarlock


def check(body, **shapes):
    """A first run leaves large numbers in the arena."""
    random = np.random.default_rng(0)
    inputs = {
        name: shape if isinstance(shape, np.ndarray) else random.normal(size=shape).astype("f4")
        for name, shape in shapes.items()
    }
    feeds = "".join(f"%{name} = feed : f32{list(x.shape)}\n" for name, x in inputs.items())
    model = oarlock.parse(feeds + body)
    want = model.run(inputs, device="reference")
    for pipeline, threads in ("none", 1), (None, 1), (None, 2):
        session = oarlock.Session(model, pipeline=pipeline, threads=threads)
        session.run({name: 1e3 * x for name, x in inputs.items()})
        for name, got in session.run(inputs).items():
            np.testing.assert_allclose(got, want[name], rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize(
    "channels, strides", itertools.product([2, 3, 7, 17], [[1, 2], [2, 1], [2, 2]])
)
def test_the_gradient_of_a_strided_filter_of_one_pixel(channels, strides):
    body = f"""%dx, %dw = conv2d_grad(%x, %w, Output@GRAD: %dy) {{
        strides = {strides}, data_format = "NHWC"}}
    fetch %dx, %dw"""
    dy = (2, 6 // strides[0], 6 // strides[1], 12)
    check(body, x=(2, 6, 6, channels), w=(12, channels, 1, 1), dy=dy)


@pytest.mark.parametrize("op", ["conv2d", "conv2d_transpose"])
def test_a_wide_filter_of_one_pixel(op):
    inputs, outputs = (65, 130) if op == "conv2d" else (130, 65)
    body = f"""%y = {op}(%x, %w) {{data_format = "NHWC"}}
    %dx, %dw = {op}_grad(%x, %w, Output@GRAD: %dy) {{data_format = "NHWC"}}
    fetch %y, %dx, %dw"""
    check(body, x=(2, 3, 5, inputs), w=(130, 65, 1, 1), dy=(2, 3, 5, outputs))


@pytest.mark.parametrize("image", [(1, 9), (9, 1), (1, 1), (2, 2)])
@pytest.mark.parametrize("dilation", [1, 3])
def test_taps_that_meet_only_padding(image, dilation):
    body = f"""var %w : f32[2,3,3,3] persistable = {np.linspace(-1, 1, 54).tolist()}
    %y = conv2d(%x, %w) {{paddings = {[dilation] * 2}, dilations = {[dilation] * 2}}}
    fetch %y"""
    check(body, x=(2, 3, *image))


def whole(*shape):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype("f4")


@pytest.mark.parametrize("op", ["conv2d", "conv2d_transpose"])
@pytest.mark.parametrize(
    "filter, attrs",
    [
        ((26, 32, 3, 3), "paddings = [1, 1]"),
        ((5, 3, 2, 3), "paddings = [0, 1, 2, 0], dilations = [2, 1]"),
        ((9, 7, 3, 3), "paddings = [3, 1], strides = [2, 1]"),
        ((512, 512, 1, 1), "strides = [1, 2]"),
    ],
)
def test_a_filter_that_learns_over_many_pixels(op, filter, attrs):
    attrs = f'{{{attrs}, data_format = "NHWC"}}'
    x = whole(2, 21, 27, filter[op == "conv2d"])
    forward = f"%y = {op}(%x, %w) {attrs}\n"
    feeds = f"%x = feed : f32{list(x.shape)}\n%w = feed : f32{list(filter)}\n"
    dy = whole(*oarlock.parse(f"{feeds}{forward}fetch %y").outputs[0].shape)
    body = f"{forward}%dx, %dw = {op}_grad(%x, %w, Output@GRAD: %dy) {attrs}\nfetch %y, %dx, %dw"
    check(body, x=x, w=whole(*filter), dy=dy)


@pytest.mark.parametrize("taps, stride", itertools.product([3, 5], [1, 2]))
@pytest.mark.parametrize("channels, width", [(128, 9), (256, 171), (200, 150)])
def test_a_depthwise_convolution_in_strips(taps, stride, channels, width):
    weights = whole(channels, 1, taps, taps).ravel().tolist()
    body = f"""var %w : f32[{channels},1,{taps},{taps}] persistable = {weights}
    %y = depthwise_conv2d(%x, %w) {{
        groups = {channels}, paddings = {[taps // 2] * 2}, strides = {[stride] * 2}}}
    fetch %y"""
    check(body, x=whole(1, channels, 3, width))


def test_a_window_outside_the_image_has_no_mean():
    body = """%y = pool2d(%x) {ksize = [2, 1], strides = [2, 2], paddings = [1, 0],
        ceil_mode = true, exclusive = false, pooling_type = "avg"}
    fetch %y"""
    check(body, x=(1, 1, 3, 2))


def test_an_op_without_an_axis_broadcasts_from_the_end_in_any_layout():
    body = "%y = conv2d(%x, %w)\n%z = elementwise_heaviside(%y, %v)\nfetch %z"
    check(body, x=np.zeros((1, 3, 3, 3), "f4"), w=(3, 3, 1, 1), v=(3,))


def test_a_large_mean_costs_a_normalisation_no_accuracy():
    x = np.array([[1024.25, 1023.75], [4096.5, 4095.5]], "f4")
    check("%y, ... = group_norm(%x) {groups = 1}\nfetch %y", x=x)


def test_only_the_maximum_takes_a_gradient_that_is_nan():
    body = """%y = reduce_max(%x) {dim = [1]}
    %dx = reduce_max_grad(%x, Out: %y, Out@GRAD: %dy) {dim = [1]}
    fetch %dx"""
    check(body, x=(2, 3), dy=np.array([np.nan, 1], "f4"))


def test_a_padded_convolution_of_no_images():
    body = """var %w : f32[2,3,3,3] persistable = 0.5
    %y = conv2d(%x, %w) {paddings = [1, 1]}
    fetch %y"""
    check(body, x=(0, 3, 4, 4))


@pytest.mark.parametrize("dtype", ["i32", "u8", "bool"])
@pytest.mark.parametrize("op", ["reduce_max", "reduce_min"])
def test_an_extreme_of_no_integers(op, dtype):
    model = oarlock.parse(f"var %x : {dtype}[0,2] persistable = 0\n%y = {op}(%x)\nfetch %y")
    assert model.run()["y"].tolist() == model.run(device="reference")["y"].tolist()


@pytest.mark.parametrize(
    "op",
    [
        "transpose_grad(%x, %dy) {axis = [0, 1, 2, 3]}",
        "slice_grad(%x, %dy) {axes = [0], starts = [0], ends = [1]}",
        "relu_grad(%dy, Out: %x)",
        "softmax_grad(%x, %dy)",
        "elementwise_add_grad(%x, %x, Out@GRAD: %dy)",
        "reduce_sum_grad(%x, Out@GRAD: %dy) {dim = [0], keep_dim = true}",
    ],
)
def test_a_gradient_of_another_shape_is_refused(op):
    """Another layout would pair other elements."""
    with pytest.raises(oarlock.Error, match=r"Out@GRAD is f32\[1,3,2,4\]|Out is f32\[1,2,3,4\]"):
        check(f"X@GRAD: %dx = {op}\nfetch %dx", x=(1, 2, 3, 4), dy=(1, 3, 2, 4))
