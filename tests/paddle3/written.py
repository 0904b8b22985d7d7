"""Programs with the PIR ops that no call of a CPU build of Paddle 3.3.1 makes. Their operands and
attributes are those of its headers, and NumPy gives their values."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

TAGS = {"float32": "0.t_f32", "int64": "0.t_i64", "int32": "0.t_i32"}
KINDS = {bool: "0.a_bool", int: "0.a_i32", float: "0.a_f32", str: "0.a_str"}


def tensor(array: Any, kind: str = "0.t_dtensor") -> Any:
    rest = [] if "array" in kind else [[], 0]
    return {"#": kind, "D": [{"#": TAGS[str(array.dtype)]}, list(array.shape), "NCHW", *rest]}


def attribute(value: Any) -> Any:
    if isinstance(value, list):
        return {"#": "0.a_array", "D": [attribute(item) for item in value]}
    return {"#": KINDS[type(value)], "D": value}


class Program:
    """An operand is a value's number, an array to feed, a list of those, or None."""

    def __init__(self) -> None:
        self.ops: list[Any] = []
        self.types: list[Any] = [None]
        self.inputs: dict[str, Any] = {}
        self.expected: dict[str, Any] = {}

    def operand(self, given: Any) -> int:
        if isinstance(given, np.ndarray):
            self.inputs[name := f"in{len(self.inputs)}"] = given
            return self.op("data", [], tensor(given), name=name)
        if isinstance(given, list):
            members = [self.operand(member) for member in given]
            return self.op("0.combine", members, self.list_of(*(self.types[m] for m in members)))
        return int(given or 0)

    @staticmethod
    def list_of(*types: Any) -> Any:
        return {"#": "0.t_vec", "D": list(types)}

    def op(self, op_name: str, operands: list[Any], *types: Any, **attrs: Any) -> int:
        """Returns the number of its first result."""
        numbers = [{"%": self.operand(given)} for given in operands]
        first = len(self.types)
        self.types += types
        self.ops.append(
            {
                "#": op_name if "." in op_name else f"1.{op_name}",
                "A": [{"N": name, "AT": attribute(value)} for name, value in attrs.items()],
                "I": numbers,
                "O": [{"%": first + i, "TT": kind} for i, kind in enumerate(types)],
            }
        )
        return first

    def expect(self, value: int, array: Any) -> None:
        name = f"out{len(self.expected)}"
        self.op("fetch", [value], tensor(array), name=name, col=len(self.expected))
        self.expected[name] = array

    def gives(self, array: Any, op_name: str, operands: list[Any], **attrs: Any) -> None:
        self.expect(self.op(op_name, operands, tensor(array), **attrs), array)

    def save(self, folder: Path, **block: Any) -> Path:
        """As a case."""
        block = {"#": "block_0", "args": [], "ops": self.ops} | block
        program = {
            "base_code": {"magic": "pir", "trainable": False, "version": 4},
            "program": {"regions": [{"#": "region_0", "blocks": [block]}]},
        }
        (folder / "model.json").write_text(
            json.dumps(program, separators=(",", ":"), sort_keys=True)
        )
        np.savez(folder / "inputs.npz", **self.inputs)
        np.savez(folder / "expected.npz", **self.expected)
        case = {"program": "model.json", "weights": None, "fetch": [*self.expected], "steps": 1}
        (folder / "case.json").write_text(json.dumps(case | {"rtol": 1e-4, "atol": 1e-5}))
        return folder / "model.json"


M, N, G = np.random.default_rng(0).standard_normal((3, 4, 4), np.float32)
IDS = np.array([[2], [0], [2], [1]])
NONE = {"#": "NULL"}


def norms(p: Program) -> None:
    factor = 1 / np.sqrt((M * M).mean(1) + np.float32(0.5))
    y = p.op("rms_norm", [M, N[0]], tensor(M), tensor(factor), normalized_shape=[4], epsilon=0.5)
    p.expect(y, M * factor[:, None] * N[0])
    p.expect(y + 1, factor)
    operands, types = [M, N[0], N[1] ** 2, N[2], N[3]], [tensor(M), *[tensor(N[0])] * 4, NONE]
    y = p.op("sync_batch_norm_", operands, *types, is_test=True, epsilon=2**-10, data_format="NCHW")
    p.expect(y, (M - N[0]) / np.sqrt(N[1] ** 2 + np.float32(2**-10)) * N[2] + N[3])


def old_ops(p: Program) -> None:
    p.gives(M.T @ N / 2, "legacy_matmul", [M, N], transpose_x=True, transpose_y=False, alpha=0.5)
    dx = p.op("legacy_matmul_grad", [M, N, G], tensor(M), tensor(N), transpose_x=True, alpha=0.5)
    p.expect(dx, N @ G.T / 2)
    p.expect(dx + 1, M @ G / 2)
    attrs: dict[str, Any] = {"trainer_id": 0, "slot": 0}
    attrs |= dict.fromkeys("is_distributed remote_prefetch is_test grad_inplace".split(), False)
    attrs |= {"entry_config": "", "entry": "none", "table_class": "none"}
    attrs |= {"table_names": [], "epmap": [], "height_sections": []}
    p.gives(M[IDS[:, 0]], "lookup_table", [M, IDS], **attrs)
    p.gives(np.stack([G[1], G[3], G[0] + G[2], 0 * G[0]]), "lookup_table_grad", [M, IDS, G])
    p.gives(G, "lod_reset_grad", [M, G], append=False)


def sparse_rows(p: Program) -> None:
    rows = tensor(M, "1.t_selected_rows")
    gradient = p.op("embedding_sparse_grad", [IDS[:, 0], M, G], rows, padding_idx=-1)
    merged = p.op("merge_selected_rows", [gradient], rows)
    dense = tensor(M)
    dense["D"][1][0] = -1
    p.expect(
        p.op("get_tensor_from_selected_rows", [merged], dense), np.stack([G[1], G[3], G[0] + G[2]])
    )


def copies(p: Program) -> None:
    for name in "memcpy_d2h", "memcpy_h2d":
        p.gives(M, name, [M], dst_place_type=0)
    p.gives(M, "depend", [M, [N]])
    p.gives(G, "straight_through_estimator_grad", [G])
    for name in "split_grad", "split_with_num_grad":
        p.gives(np.hstack([M, N]), name, [[M, N], np.array([1], np.int32)])
    p.gives(np.array([4, 4], np.int32), "shape", [p.op("empty_like", [M], tensor(M))])
    p.expect(p.op("select_output", [np.array([1], np.int32), M], tensor(M), tensor(M)) + 1, M)
    kind = tensor(M, "1.t_dense_tensor_array")
    array = p.op("array_write_", [p.op("create_array", [], kind), M, np.array([0])], kind)
    p.gives(np.array([1]), "lod_array_length", [p.op("assign_array", [array], kind)])


def merged_momentum(p: Program) -> None:
    weight, one = p.operand(M), p.list_of(tensor(M))
    operands = [[weight], [G], [N], [np.array([0.5], np.float32)], None]
    p.op("merged_momentum_", operands, one, one, NONE, mu=0.25, use_nesterov=False)
    p.expect(weight, M - (N / 4 + G) / 2)


def pullback(function: Callable[..., Any], operands: list[Any], gradient: Any) -> list[Any]:
    """The gradient of each operand, by a complex step: it is exact, where a difference is not."""
    found = [np.zeros_like(x) for x in operands]
    for i, x in enumerate(operands):
        for at in np.ndindex(x.shape):
            moved = [y.astype(np.complex128) for y in operands]
            moved[i][at] += 1e-20j
            found[i][at] = (function(*moved).imag * gradient).sum() * 1e20
    return found


def rms_norms(p: Program) -> None:
    def norm(x: Any, scale: Any) -> Any:
        return x / np.sqrt((x * x).mean(1, keepdims=True) + np.float32(0.5)) * scale

    attrs: dict[str, Any] = {"epsilon": 0.5, "begin_norm_axis": 1, "quant_scale": -1.0}
    for name in "rms_norm", "fused_rms_norm_quant":  # Paddle 3.3 renamed it.
        y = p.op(name, [M, N[0], G, N[1], N[2]], tensor(M), tensor(M), tensor(N[0]), **attrs)
        p.expect(y, norm(M + G + N[0], N[1]) + N[2])
        p.expect(y + 1, M + G + N[0])
    types = tensor(M), tensor(N[0])
    dx = p.op("rms_norm_grad", [M, N[0], N[1], G], *types, normalized_shape=[4], epsilon=0.5)
    for i, gradient in enumerate(pullback(norm, [M, N[0]], G)):
        p.expect(dx + i, gradient)


Q, K, V, DY = np.random.default_rng(1).standard_normal((4, 2, 3, 2, 4), np.float32)


def attention(p: Program) -> None:
    def attend(q: Any, k: Any, v: Any) -> Any:
        powers = np.exp(np.einsum("bqhd,bkhd->bhqk", q, k) / 2) * np.tri(3, dtype=np.float32)
        return np.einsum("bhqk,bkhd->bqhd", powers / powers.sum(-1, keepdims=True), v)

    types = tensor(Q), NONE, tensor(np.zeros((2, 2, 3), np.float32)), tensor(np.zeros(2, np.int64))
    out = p.op("flash_attn", [Q, K, V, None, None], *types, dropout=0.0, causal=True, rng_name="")
    p.expect(out, attend(Q, K, V))
    operands = [Q, K, V, out, out + 2, out + 3, None, DY]
    dq = p.op("flash_attn_grad", operands, *[tensor(Q)] * 3, dropout=0.0, causal=True)
    for i, gradient in enumerate(pullback(attend, [Q, K, V], DY)):
        p.expect(dq + i, gradient)


def rotation(p: Program) -> None:
    positions, name = np.array([[2, 0, 3], [1, 1, 0]]), "fused_rotary_position_embedding"

    def turn(x: Any) -> Any:
        partners = np.concatenate([-x[..., 2:], x[..., :2]], -1)
        return x * N[positions][:, :, None] + partners * M[positions][:, :, None]

    types, tables = (tensor(Q), tensor(K), NONE), [M, N, positions]
    attrs: dict[str, Any] = {"use_neox_rotary_style": False, "time_major": False}
    q = p.op(name, [Q, K, None, *tables], *types, **attrs)
    dq = p.op(f"{name}_grad", [*tables, DY, V, None], *types, **attrs)
    for i, (x, gradient) in enumerate([(Q, DY), (K, V)]):
        p.expect(q + i, turn(x))
        p.expect(dq + i, pullback(turn, [x], gradient)[0])


PROGRAMS = [norms, old_ops, sparse_rows, copies, merged_momentum, rms_norms, attention, rotation]
