"""Identities of tensor algebra, which `oarlock prove examples/python/identities.py` proves.

They hold over the reals. Not each is an improvement, and the proof lists what floats do to it.
"""

from typing import Any

from oarlock import Expr, Ops, rule

Sides = tuple[Any, Any]


def of_rank(rank: int, *operands: Expr) -> None:
    for operand in operands:
        operand.where(shape=[-1] * rank)


def integers(*operands: Expr) -> None:
    for operand in operands:
        operand.where(dtype="int32")


def booleans(*operands: Expr) -> None:
    for operand in operands:
        operand.where(dtype="bool")


def neg(op: Ops, x: Expr) -> Expr:
    return op.scale(x, scale=-1.0)


def part(op: Ops, x: Expr, axis: int, start: int, end: int) -> Expr:
    return op.slice(x, axes=[axis], starts=[start], ends=[end])


# Arithmetic


@rule
def add_commutes(op: Ops, x: Expr, y: Expr) -> Sides:
    return op.elementwise_add(x, y), op.elementwise_add(y, x)


@rule
def add_associates(op: Ops, x: Expr, y: Expr, z: Expr) -> Sides:
    return op.elementwise_add(op.elementwise_add(x, y), z), op.elementwise_add(
        x, op.elementwise_add(y, z)
    )


@rule
def mul_commutes(op: Ops, x: Expr, y: Expr) -> Sides:
    return op.elementwise_mul(x, y), op.elementwise_mul(y, x)


@rule
def mul_distributes(op: Ops, x: Expr, y: Expr, z: Expr) -> Sides:
    return op.elementwise_add(
        op.elementwise_mul(x, y), op.elementwise_mul(x, z)
    ), op.elementwise_mul(x, op.elementwise_add(y, z))


@rule
def double_negation(op: Ops, x: Expr) -> Sides:
    return neg(op, neg(op, x)), x


@rule
def add_a_negation(op: Ops, x: Expr, y: Expr) -> Sides:
    return op.elementwise_add(x, neg(op, y)), op.elementwise_sub(x, y)


@rule
def subtract_a_negation(op: Ops, x: Expr, y: Expr) -> Sides:
    return op.elementwise_sub(x, neg(op, y)), op.elementwise_add(x, y)


@rule
def negate_a_difference(op: Ops, x: Expr, y: Expr) -> Sides:
    return neg(op, op.elementwise_sub(x, y)), op.elementwise_sub(y, x)


@rule
def multiply_negations(op: Ops, x: Expr, y: Expr) -> Sides:
    return op.elementwise_mul(neg(op, x), neg(op, y)), op.elementwise_mul(x, y)


@rule
def add_to_itself(op: Ops, x: Expr) -> Sides:
    return op.elementwise_add(x, x), op.scale(x, scale=2.0)


@rule
def times_itself(op: Ops, x: Expr) -> Sides:
    return op.elementwise_mul(x, x), op.square(x)


@rule
def power_of_two(op: Ops, x: Expr) -> Sides:
    return op.pow(x, factor=2.0), op.square(x)


@rule
def power_of_minus_one(op: Ops, x: Expr) -> Sides:
    return op.pow(x, factor=-1.0), op.reciprocal(x)


@rule
def divide_by_four(op: Ops, x: Expr) -> Sides:
    return op.elementwise_div(x, 4.0), op.scale(x, scale=0.25)


@rule
def scales_merge(op: Ops, x: Expr) -> Sides:
    return op.scale(op.scale(x, scale=2.0, bias=1.0), scale=3.0), op.scale(x, scale=6.0, bias=3.0)


@rule
def difference_of_squares(op: Ops, x: Expr, y: Expr) -> Sides:
    return op.elementwise_sub(op.square(x), op.square(y)), op.elementwise_mul(
        op.elementwise_add(x, y), op.elementwise_sub(x, y)
    )


@rule
def times_a_reciprocal(op: Ops, x: Expr, y: Expr) -> Sides:
    return op.elementwise_mul(x, op.reciprocal(y)), op.elementwise_div(x, y)


@rule
def quotients_add(op: Ops, x: Expr, y: Expr, z: Expr) -> Sides:
    return op.elementwise_add(
        op.elementwise_div(x, z), op.elementwise_div(y, z)
    ), op.elementwise_div(op.elementwise_add(x, y), z)


# Functions


@rule
def abs_of_abs(op: Ops, x: Expr) -> Sides:
    return op.abs(op.abs(x)), op.abs(x)


@rule
def abs_of_a_negation(op: Ops, x: Expr) -> Sides:
    return op.abs(neg(op, x)), op.abs(x)


@rule
def abs_of_relu(op: Ops, x: Expr) -> Sides:
    return op.abs(op.relu(x)), op.relu(x)


@rule
def abs_of_a_square(op: Ops, x: Expr) -> Sides:
    return op.abs(op.square(x)), op.square(x)


@rule
def square_of_abs(op: Ops, x: Expr) -> Sides:
    return op.square(op.abs(x)), op.square(x)


@rule
def root_of_a_square(op: Ops, x: Expr) -> Sides:
    return op.sqrt(op.square(x)), op.abs(x)


@rule
def reciprocal_of_a_root(op: Ops, x: Expr) -> Sides:
    return op.reciprocal(op.sqrt(x)), op.rsqrt(x)


@rule
def log_of_exp(op: Ops, x: Expr) -> Sides:
    return op.log(op.exp(x)), x


@rule
def logs_add(op: Ops, x: Expr, y: Expr) -> Sides:
    of_rank(2, x, y)
    return op.elementwise_add(op.log(x), op.log(y)), op.log(op.elementwise_mul(x, y))


@rule
def exp_minus_one(op: Ops, x: Expr) -> Sides:
    return op.scale(op.exp(x), bias=-1.0), op.expm1(x)


@rule
def log_of_one_more(op: Ops, x: Expr) -> Sides:
    return op.log(op.scale(x, bias=1.0)), op.log1p(x)


@rule
def times_sigmoid(op: Ops, x: Expr) -> Sides:
    return op.elementwise_mul(x, op.sigmoid(x)), op.silu(x)


@rule
def sigmoid_mirrors(op: Ops, x: Expr) -> Sides:
    return op.sigmoid(neg(op, x)), op.scale(op.sigmoid(x), scale=-1.0, bias=1.0)


@rule
def tanh_by_sigmoid(op: Ops, x: Expr) -> Sides:
    return op.scale(op.sigmoid(op.scale(x, scale=2.0)), scale=2.0, bias=-1.0), op.tanh(x)


@rule
def cos_is_even(op: Ops, x: Expr) -> Sides:
    return op.cos(neg(op, x)), op.cos(x)


@rule
def floor_of_floor(op: Ops, x: Expr) -> Sides:
    return op.floor(op.floor(x)), op.floor(x)


@rule
def log_of_softmax(op: Ops, x: Expr) -> Sides:
    return op.log(op.softmax(x, axis=-1)), op.log_softmax(x, axis=-1)


# Order


@rule
def max_with_zero(op: Ops, x: Expr) -> Sides:
    return op.elementwise_max(x, 0.0), op.relu(x)


@rule
def max_of_negations(op: Ops, x: Expr, y: Expr) -> Sides:
    return op.elementwise_max(neg(op, x), neg(op, y)), neg(op, op.elementwise_min(x, y))


@rule
def max_plus_min(op: Ops, x: Expr, y: Expr) -> Sides:
    return op.elementwise_add(
        op.elementwise_max(x, y), op.elementwise_min(x, y)
    ), op.elementwise_add(x, y)


@rule
def clip_is_relu6(op: Ops, x: Expr) -> Sides:
    return op.clip(x, min=0.0, max=6.0), op.relu6(x)


@rule
def clips_merge(op: Ops, x: Expr) -> Sides:
    return op.clip(op.clip(x, min=-1.0, max=4.0), min=-3.0, max=2.0), op.clip(x, min=-1.0, max=2.0)


@rule
def max_is_leaky_relu(op: Ops, x: Expr) -> Sides:
    return op.elementwise_max(x, op.scale(x, scale=0.25)), op.leaky_relu(x, alpha=0.25)


@rule
def halves_of_relu(op: Ops, x: Expr) -> Sides:
    return op.elementwise_sub(op.relu(x), op.relu(neg(op, x))), x


@rule
def not_less(op: Ops, x: Expr, y: Expr) -> Sides:
    return op.logical_not(op.less_than(x, y)), op.greater_equal(x, y)


@rule
def less_is_greater(op: Ops, x: Expr, y: Expr) -> Sides:
    return op.less_than(x, y), op.greater_than(y, x)


@rule
def choose_the_larger(op: Ops, x: Expr, y: Expr) -> Sides:
    of_rank(2, x, y)
    return op.where(op.greater_than(x, y), x, y), op.elementwise_max(x, y)


@rule
def choose_by_not(op: Ops, c: Expr, x: Expr, y: Expr) -> Sides:
    of_rank(2, c, x, y)
    booleans(c)
    return op.where(op.logical_not(c), x, y), op.where(c, y, x)


@rule
def not_not(op: Ops, x: Expr) -> Sides:
    booleans(x)
    return op.logical_not(op.logical_not(x)), x


@rule
def de_morgan(op: Ops, x: Expr, y: Expr) -> Sides:
    booleans(x, y)
    return op.logical_and(op.logical_not(x), op.logical_not(y)), op.logical_not(op.logical_or(x, y))


@rule
def integers_cancel(op: Ops, x: Expr) -> Sides:
    integers(x)
    return op.elementwise_sub(op.elementwise_add(x, 7), 3), op.elementwise_add(x, 4)


@rule
def integers_distribute(op: Ops, x: Expr, y: Expr, z: Expr) -> Sides:
    integers(x, y, z)
    return op.elementwise_sub(
        op.elementwise_mul(x, z), op.elementwise_mul(y, z)
    ), op.elementwise_mul(op.elementwise_sub(x, y), z)


# Transposes, reshapes and flips


@rule
def transposes_cancel(op: Ops, x: Expr) -> Sides:
    return op.transpose2(op.transpose2(x, axis=[1, 0]), axis=[1, 0]), x


@rule
def transposes_merge(op: Ops, x: Expr) -> Sides:
    return op.transpose2(op.transpose2(x, axis=[1, 2, 0]), axis=[1, 0, 2]), op.transpose2(
        x, axis=[2, 1, 0]
    )


@rule
def transpose_of_relu(op: Ops, x: Expr) -> Sides:
    return op.transpose2(op.relu(x), axis=[0, 2, 1]), op.relu(op.transpose2(x, axis=[0, 2, 1]))


@rule
def transposes_add(op: Ops, x: Expr, y: Expr) -> Sides:
    return op.elementwise_add(
        op.transpose2(x, axis=[1, 0]), op.transpose2(y, axis=[1, 0])
    ), op.transpose2(op.elementwise_add(x, y), axis=[1, 0])


@rule
def reshapes_merge(op: Ops, x: Expr) -> Sides:
    return op.reshape2(op.reshape2(x, shape=[2, -1]), shape=[-1]), op.reshape2(x, shape=[-1])


@rule
def reshape_of_exp(op: Ops, x: Expr) -> Sides:
    return op.reshape2(op.exp(x), shape=[-1]), op.exp(op.reshape2(x, shape=[-1]))


@rule
def squeeze_what_was_unsqueezed(op: Ops, x: Expr) -> Sides:
    return op.squeeze2(op.unsqueeze2(x, axes=[0]), axes=[0]), x


@rule
def flips_cancel(op: Ops, x: Expr) -> Sides:
    return op.flip(op.flip(x, axis=[0]), axis=[0]), x


@rule
def flip_of_a_transpose(op: Ops, x: Expr) -> Sides:
    return op.flip(op.transpose2(x, axis=[1, 0]), axis=[0]), op.transpose2(
        op.flip(x, axis=[1]), axis=[1, 0]
    )


# Slices, pads and concats


@rule
def slices_merge(op: Ops, x: Expr) -> Sides:
    return part(op, part(op, x, 0, 1, 6), 0, 1, 3), part(op, x, 0, 2, 4)


@rule
def slices_commute(op: Ops, x: Expr) -> Sides:
    return part(op, part(op, x, 0, 1, 3), 1, 0, 2), part(op, part(op, x, 1, 0, 2), 0, 1, 3)


@rule
def slice_of_tanh(op: Ops, x: Expr) -> Sides:
    return part(op, op.tanh(x), 0, 1, 3), op.tanh(part(op, x, 0, 1, 3))


@rule
def slice_of_a_transpose(op: Ops, x: Expr) -> Sides:
    return part(op, op.transpose2(x, axis=[1, 0]), 0, 1, 3), op.transpose2(
        part(op, x, 1, 1, 3), axis=[1, 0]
    )


@rule
def slices_join(op: Ops, x: Expr) -> Sides:
    return op.concat([part(op, x, 0, 0, 1), part(op, x, 0, 1, 3)], axis=0), part(op, x, 0, 0, 3)


@rule
def slice_off_the_padding(op: Ops, x: Expr) -> Sides:
    return part(op, op.pad(x, paddings=[2, 1]), 0, 2, -1), x


@rule
def pads_merge(op: Ops, x: Expr) -> Sides:
    return op.pad(op.pad(x, paddings=[1, 0, 2, 1]), paddings=[0, 1, 1, 1]), op.pad(
        x, paddings=[1, 1, 3, 2]
    )


@rule
def pad_of_a_transpose(op: Ops, x: Expr) -> Sides:
    return op.pad(op.transpose2(x, axis=[1, 0]), paddings=[1, 2, 0, 1]), op.transpose2(
        op.pad(x, paddings=[0, 1, 1, 2]), axis=[1, 0]
    )


@rule
def relu_of_a_pad(op: Ops, x: Expr) -> Sides:
    return op.relu(op.pad(x, paddings=[1, 2])), op.pad(op.relu(x), paddings=[1, 2])


@rule
def scale_of_a_pad(op: Ops, x: Expr) -> Sides:
    return op.scale(op.pad(x, paddings=[1, 1], pad_value=1.0), scale=3.0), op.pad(
        op.scale(x, scale=3.0), paddings=[1, 1], pad_value=3.0
    )


@rule
def concats_merge(op: Ops, x: Expr, y: Expr, z: Expr) -> Sides:
    of_rank(2, x, y, z)
    return op.concat([op.concat([x, y], axis=1), z], axis=1), op.concat([x, y, z], axis=1)


@rule
def concat_of_relus(op: Ops, x: Expr, y: Expr) -> Sides:
    of_rank(2, x, y)
    return op.concat([op.relu(x), op.relu(y)], axis=0), op.relu(op.concat([x, y], axis=0))


@rule
def concat_of_transposes(op: Ops, x: Expr, y: Expr) -> Sides:
    return op.concat(
        [op.transpose2(x, axis=[1, 0]), op.transpose2(y, axis=[1, 0])], axis=0
    ), op.transpose2(op.concat([x, y], axis=1), axis=[1, 0])


@rule
def flip_of_a_concat(op: Ops, x: Expr, y: Expr) -> Sides:
    of_rank(2, x, y)
    return op.flip(op.concat([x, y], axis=0), axis=[0]), op.concat(
        [op.flip(y, axis=[0]), op.flip(x, axis=[0])], axis=0
    )


@rule
def slice_across_a_concat(op: Ops, x: Expr, y: Expr) -> Sides:
    of_rank(2, x, y)
    return part(op, op.concat([x, y], axis=0), 1, 1, 3), op.concat(
        [part(op, x, 1, 1, 3), part(op, y, 1, 1, 3)], axis=0
    )


# Reductions


@rule
def sum_of_a_scale(op: Ops, x: Expr) -> Sides:
    return op.reduce_sum(op.scale(x, scale=3.0), dim=[0]), op.scale(
        op.reduce_sum(x, dim=[0]), scale=3.0
    )


@rule
def sums_merge(op: Ops, x: Expr) -> Sides:
    of_rank(3, x)
    return op.reduce_sum(op.reduce_sum(x, dim=[2]), dim=[0]), op.reduce_sum(x, dim=[0, 2])


@rule
def sum_of_a_transpose(op: Ops, x: Expr) -> Sides:
    return op.reduce_sum(op.transpose2(x, axis=[1, 0]), dim=[0]), op.reduce_sum(x, dim=[1])


@rule
def sum_of_a_flip(op: Ops, x: Expr) -> Sides:
    return op.reduce_sum(op.flip(x, axis=[0]), dim=[0]), op.reduce_sum(x, dim=[0])


@rule
def sum_of_a_concat(op: Ops, x: Expr, y: Expr) -> Sides:
    of_rank(2, x, y)
    return op.reduce_sum(op.concat([x, y], axis=1), dim=[1]), op.elementwise_add(
        op.reduce_sum(x, dim=[1]), op.reduce_sum(y, dim=[1])
    )


@rule
def sum_of_a_pad(op: Ops, x: Expr) -> Sides:
    return op.reduce_sum(op.pad(x, paddings=[0, 0, 1, 2]), dim=[1]), op.reduce_sum(x, dim=[1])


@rule
def slice_of_a_sum(op: Ops, x: Expr) -> Sides:
    of_rank(2, x)
    return part(op, op.reduce_sum(x, dim=[1]), 0, 1, 3), op.reduce_sum(
        part(op, x, 0, 1, 3), dim=[1]
    )


@rule
def mean_of_a_shift(op: Ops, x: Expr) -> Sides:
    return op.reduce_mean(op.scale(x, bias=2.0), dim=[0]), op.scale(
        op.reduce_mean(x, dim=[0]), bias=2.0
    )


@rule
def max_of_a_negation(op: Ops, x: Expr) -> Sides:
    return op.reduce_max(neg(op, x), dim=[0]), neg(op, op.reduce_min(x, dim=[0]))


@rule
def maxima_merge(op: Ops, x: Expr) -> Sides:
    of_rank(3, x)
    return op.reduce_max(op.reduce_max(x, dim=[1]), dim=[0]), op.reduce_max(x, dim=[0, 1])


@rule
def product_of_a_transpose(op: Ops, x: Expr) -> Sides:
    return op.reduce_prod(op.transpose2(x, axis=[1, 0]), dim=[1]), op.reduce_prod(x, dim=[0])


@rule
def softmax_ignores_a_shift(op: Ops, x: Expr) -> Sides:
    return op.softmax(op.scale(x, bias=5.0), axis=-1), op.softmax(x, axis=-1)


@rule
def softmax_of_a_transpose(op: Ops, x: Expr) -> Sides:
    return op.softmax(op.transpose2(x, axis=[1, 0]), axis=0), op.transpose2(
        op.softmax(x, axis=1), axis=[1, 0]
    )


# Matrix products


@rule
def products_associate(op: Ops, x: Expr, y: Expr, z: Expr) -> Sides:
    of_rank(2, x, y, z)
    return op.matmul_v2(op.matmul_v2(x, y), z), op.matmul_v2(x, op.matmul_v2(y, z))


@rule
def product_of_a_scale(op: Ops, x: Expr, y: Expr) -> Sides:
    of_rank(2, x, y)
    return op.matmul_v2(op.scale(x, scale=2.0), y), op.scale(op.matmul_v2(x, y), scale=2.0)


@rule
def transpose_of_a_product(op: Ops, x: Expr, y: Expr) -> Sides:
    of_rank(2, x, y)
    return op.transpose2(op.matmul_v2(x, y), axis=[1, 0]), op.matmul_v2(
        op.transpose2(y, axis=[1, 0]), op.transpose2(x, axis=[1, 0])
    )


@rule
def product_of_a_transpose_on_the_right(op: Ops, x: Expr, y: Expr) -> Sides:
    of_rank(2, x, y)
    return op.matmul_v2(x, op.transpose2(y, axis=[1, 0])), op.matmul_v2(x, y, trans_y=True)


@rule
def batched_product_of_a_transpose(op: Ops, x: Expr, y: Expr) -> Sides:
    of_rank(3, x, y)
    return op.matmul_v2(op.transpose2(x, axis=[0, 2, 1]), y), op.matmul_v2(x, y, trans_x=True)


@rule
def products_side_by_side(op: Ops, x: Expr, y: Expr, z: Expr) -> Sides:
    of_rank(2, x, y, z)
    return op.concat([op.matmul_v2(x, y), op.matmul_v2(x, z)], axis=1), op.matmul_v2(
        x, op.concat([y, z], axis=1)
    )


@rule
def products_above_each_other(op: Ops, x: Expr, y: Expr, z: Expr) -> Sides:
    of_rank(2, x, y, z)
    return op.concat([op.matmul_v2(x, z), op.matmul_v2(y, z)], axis=0), op.matmul_v2(
        op.concat([x, y], axis=0), z
    )


@rule
def slice_of_a_product(op: Ops, x: Expr, y: Expr) -> Sides:
    of_rank(2, x, y)
    return part(op, op.matmul_v2(x, y), 1, 1, 3), op.matmul_v2(x, part(op, y, 1, 1, 3))


@rule
def sum_of_a_product(op: Ops, x: Expr, y: Expr) -> Sides:
    of_rank(2, x, y)
    return op.reduce_sum(op.matmul_v2(x, y), dim=[1], keep_dim=True), op.matmul_v2(
        x, op.reduce_sum(y, dim=[1], keep_dim=True)
    )


# Convolutions and pools


@rule
def conv_of_a_scale(op: Ops, x: Expr, y: Expr) -> Sides:
    of_rank(4, x, y)
    return op.conv2d(op.scale(x, scale=2.0), y), op.conv2d(x, op.scale(y, scale=2.0))


@rule
def conv_of_a_pad(op: Ops, x: Expr, y: Expr) -> Sides:
    of_rank(4, x, y)
    return op.conv2d(op.pad(x, paddings=[0, 0, 0, 0, 1, 1, 2, 2]), y), op.conv2d(
        x, y, paddings=[1, 2]
    )


@rule
def convs_of_one_image(op: Ops, x: Expr, y: Expr, z: Expr) -> Sides:
    of_rank(4, x, y, z)
    return op.conv2d(x, op.concat([y, z], axis=0)), op.concat(
        [op.conv2d(x, y), op.conv2d(x, z)], axis=1
    )


@rule
def convs_by_one_filter(op: Ops, x: Expr, y: Expr, z: Expr) -> Sides:
    of_rank(4, x, y, z)
    return op.conv2d(op.concat([x, y], axis=0), z), op.concat(
        [op.conv2d(x, z), op.conv2d(y, z)], axis=0
    )


@rule
def slice_of_a_conv(op: Ops, x: Expr, y: Expr) -> Sides:
    of_rank(4, x, y)
    return part(op, op.conv2d(x, y), 1, 0, 1), op.conv2d(x, part(op, y, 0, 0, 1))


@rule
def conv_of_transposes(op: Ops, x: Expr, y: Expr) -> Sides:
    of_rank(4, x, y)
    return op.conv2d(
        op.transpose2(x, axis=[0, 1, 3, 2]), op.transpose2(y, axis=[0, 1, 3, 2])
    ), op.transpose2(op.conv2d(x, y), axis=[0, 1, 3, 2])


@rule
def pool_of_a_scale(op: Ops, x: Expr) -> Sides:
    of_rank(4, x)
    return op.pool2d(op.scale(x, scale=2.0), pooling_type="max", ksize=[2, 2]), op.scale(
        op.pool2d(x, pooling_type="max", ksize=[2, 2]), scale=2.0
    )


@rule
def global_pool_is_a_mean(op: Ops, x: Expr) -> Sides:
    of_rank(4, x)
    return op.pool2d(x, pooling_type="avg", ksize=[1, 1], global_pooling=True), op.reduce_mean(
        x, dim=[2, 3], keep_dim=True
    )


@rule
def relu_after_the_pool(op: Ops, x: Expr) -> Sides:
    of_rank(4, x)
    return op.pool2d(op.relu(x), pooling_type="max", ksize=[2, 2]), op.relu(
        op.pool2d(x, pooling_type="max", ksize=[2, 2])
    )
