"""Passes over linear layers: products of a value and a matrix of weights."""

from collections import defaultdict

import numpy as np

import oarlock
from oarlock import Model, Op, op


def layers(model: Model) -> list[Op]:
    return [
        each
        for each in model.walk("matmul_v2")
        if each.input("Y").name in model.weights and len(each.input("Y").dims or ()) == 2
        if not (each.attrs["trans_x"] or each.attrs["trans_y"])
    ]


@oarlock.pass_(goal="inference")
def merge_qkv(model: Model) -> None:
    """Makes one product of each three that read the same value."""
    groups = defaultdict(list)
    for layer in layers(model):
        groups[layer.input("X")].append(layer)
    for x, group in groups.items():
        if len(group) != 3:
            continue
        names = [layer.input("Y").name for layer in group]
        arrays = [model.weights[name] for name in names]
        with model.edit("merge") as edit:
            product = op.matmul_v2(x, edit.weight(names[0] + ".qkv", np.hstack(arrays)))
            parts = op.split(product, axis=-1, sections=[array.shape[1] for array in arrays])
            for layer, part in zip(group, parts):
                layer.replace(part)


@oarlock.pass_
def lora(model: Model, rank: int = 4) -> None:
    """Adds x @ A @ B to each layer. B starts as zeros, so the results stay the same."""
    random = np.random.default_rng(0)
    with model.edit("lora") as edit:
        for layer in layers(model):
            name = layer.input("Y").name
            rows, columns = model.weights[name].shape
            a = edit.weight(
                f"{name}.lora_a", random.normal(0, rows**-0.5, (rows, rank)).astype("f")
            )
            b = edit.weight(f"{name}.lora_b", np.zeros((rank, columns), "f"))
            low = op.matmul_v2(op.matmul_v2(layer.input("X"), a), b)
            layer.result.replace(op.elementwise_add(layer.result, low))


@oarlock.pass_(changes_results=True)
def prune_channels(model: Model, keep: float = 0.5) -> None:
    """Drops the weakest channels of each (silu(x @ gate) * (x @ up)) @ down."""
    for silu in list(model.walk("silu")):
        (product,) = silu.result.users
        (last,) = product.result.users
        firsts = [silu.input("X").op, product.input("Y").op]
        down = last.input("Y").name
        strength = np.linalg.norm(model.weights[down], axis=1)
        kept = np.sort(np.argsort(-strength)[: round(keep * len(strength))])
        with model.edit("prune"):
            model.weights[down] = model.weights[down][kept]
            for name in (first.input("Y").name for first in firsts if first):
                model.weights[name] = model.weights[name][:, kept]
