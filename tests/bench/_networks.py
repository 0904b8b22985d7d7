"""Makes one of the large inference cases with stock Paddle: _networks.py NAME FOLDER."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn, static
from paddle.base.proto import framework_pb2

Arrays = dict[str, np.ndarray]

# "The days of the week are Monday, Tuesday, Wednesday," in GPT-2's vocabulary.
PROMPT = [464, 1528, 286, 262, 1285, 389, 3321, 11, 3431, 11, 3583, 11]


class GptBlock(nn.Layer):
    """Its layers have the names of the published checkpoint."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.LayerDict(
            {"c_attn": nn.Linear(width, 3 * width), "c_proj": nn.Linear(width, width)}
        )
        self.mlp = nn.LayerDict(
            {"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)}
        )

    def split_heads(self, x: Tensor) -> Tensor:
        return x.reshape([0, 0, self.heads, self.head_width]).transpose([0, 2, 1, 3])

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = paddle.split(self.attn["c_attn"](self.ln_1(x)), 3, axis=-1)
        queries = self.split_heads(q) * self.head_width**-0.5
        scores = paddle.matmul(queries, self.split_heads(k), transpose_y=True)
        mixed = paddle.matmul(F.softmax(scores + mask), self.split_heads(v))
        joined = mixed.transpose([0, 2, 1, 3]).reshape([0, 0, self.heads * self.head_width])
        x = x + self.attn["c_proj"](joined)
        return x + self.mlp["c_proj"](F.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate=True))


class DistilGpt2(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.wte, self.wpe = nn.Embedding(50257, 768), nn.Embedding(1024, 768)
        self.h = nn.LayerList([GptBlock(768, 12) for _ in range(6)])
        self.ln_f = nn.LayerNorm(768)

    def forward(self, ids: Tensor) -> Tensor:
        length = ids.shape[1]
        mask = paddle.triu(paddle.full([length, length], -1e4, "float32"), diagonal=1)
        x = self.wte(ids) + self.wpe(paddle.arange(length, dtype="int64"))
        for block in self.h:
            x = block(x, mask)
        return paddle.matmul(self.ln_f(x), self.wte.weight, transpose_y=True)


class BertBase(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(30522, 768, padding_idx=0)
        self.positions, self.segments = nn.Embedding(512, 768), nn.Embedding(2, 768)
        self.norm = nn.LayerNorm(768, epsilon=1e-12)
        self.blocks = nn.LayerList(
            [nn.TransformerEncoderLayer(768, 12, 3072, 0.1, "gelu") for _ in range(12)]
        )
        self.pooler, self.classifier = nn.Linear(768, 768), nn.Linear(768, 3)

    def forward(self, ids: Tensor, segments: Tensor) -> tuple[Tensor, Tensor]:
        mask = ((ids == 0).astype("float32") * -1e4).unsqueeze([1, 2])
        ones = paddle.ones_like(ids)
        places = paddle.cumsum(ones, axis=1) - ones
        x = self.norm(self.tokens(ids) + self.positions(places) + self.segments(segments))
        for block in self.blocks:
            x = block(x, mask)
        return x, self.classifier(paddle.tanh(self.pooler(x[:, 0])))


class LlamaBlock(nn.Layer):
    """With 12 heads of queries, in groups of three for each head of keys and values."""

    def __init__(self) -> None:
        super().__init__()
        shapes = {"q": (768, 768), "k": (768, 256), "v": (768, 256), "o": (768, 768)}
        shapes |= {"gate": (768, 2048), "up": (768, 2048), "down": (2048, 768)}
        self.linear = nn.LayerDict({n: nn.Linear(*s, bias_attr=False) for n, s in shapes.items()})
        self.gains = nn.ParameterList([paddle.create_parameter([768], "float32") for _ in "12"])

    def forward(self, x: Tensor, past: list[Tensor], angles: Tensor, mask: Tensor) -> list[Tensor]:
        def heads(name: str, count: int) -> Tensor:
            return self.linear[name](normed).reshape([0, 0, count, 64]).transpose([0, 2, 1, 3])

        def turned(x: Tensor) -> Tensor:
            swapped = paddle.concat([-x[:, :, :, 32:], x[:, :, :, :32]], -1)
            return x * paddle.cos(angles) + swapped * paddle.sin(angles)

        normed = rms_norm(x, self.gains[0])
        k = paddle.concat([past[0], turned(heads("k", 4))], 2)
        v = paddle.concat([past[1], heads("v", 4)], 2)
        scores = paddle.matmul(turned(heads("q", 12)), k.repeat_interleave(3, 1), transpose_y=True)
        mixed = paddle.matmul(F.softmax(scores * 0.125 + mask), v.repeat_interleave(3, 1))
        x = x + self.linear["o"](mixed.transpose([0, 2, 1, 3]).reshape([0, 0, 768]))
        normed = rms_norm(x, self.gains[1])
        gated = F.silu(self.linear["gate"](normed)) * self.linear["up"](normed)
        return [x + self.linear["down"](gated), k, v]


def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    return (
        x * paddle.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5) * gain
    )  # ONNX Runtime assumes it.


class LlamaStep(nn.Layer):
    """A decoding step of GPT-2's size, which takes and gives its caches."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.angles = nn.Embedding(32000, 768), nn.Embedding(4096, 64)
        self.blocks = nn.LayerList([LlamaBlock() for _ in range(12)])
        self.head = nn.Linear(768, 32000, bias_attr=False)

    def forward(self, ids: Tensor, caches: list[Tensor]) -> list[Tensor]:
        past, length = paddle.shape(caches[0])[2], paddle.shape(ids)[1]
        places = paddle.arange(past, past + length, dtype="int64")
        seen = paddle.arange(0, past + length, dtype="int64")
        mask = (seen.unsqueeze(0) > places.unsqueeze(1)).astype("float32") * -1e9
        x, angles, grown = self.tokens(ids), self.angles(places), []
        for i, block in enumerate(self.blocks):
            x, k, v = block(x, caches[2 * i : 2 * i + 2], angles, mask)
            grown += [k, v]
        return [self.head(x), *grown]


def randomise(net: nn.Layer, random: np.random.Generator) -> None:
    """Vectors move off their constant, and matrices are drawn so that they keep the variance."""
    for parameter in net.parameters():
        old = parameter.numpy()
        if old.ndim < 2:
            new = old + random.uniform(-0.3, 0.3, old.shape)
        else:
            fan_in = old.shape[0] if old.ndim == 2 else old[0].size
            new = random.standard_normal(old.shape, np.float32) / np.sqrt(fan_in)
        parameter.set_value(new.astype(np.float32))


def fetched_names(folder: Path) -> list[str]:
    program = framework_pb2.ProgramDesc.FromString((folder / "model.pdmodel").read_bytes())
    return [op.inputs[0].arguments[0] for op in program.blocks[0].ops if op.type == "fetch"]


def export(folder: Path, net: nn.Layer, inputs: Arrays, open_axes: int, atol: float) -> None:
    """Saves a case whose first axes are dynamic. Eager Paddle gives the expected values."""
    net.eval()
    with paddle.no_grad():
        results = net(*map(paddle.to_tensor, inputs.values()))
    specs = [
        static.InputSpec([None] * open_axes + list(array.shape[open_axes:]), str(array.dtype), name)
        for name, array in inputs.items()
    ]
    paddle.jit.save(paddle.jit.to_static(net, specs, full_graph=True), str(folder / "model"))
    fetch = fetched_names(folder)
    arrays = [x.numpy() for x in (results if isinstance(results, tuple) else [results])]
    for name, contents in ("inputs", inputs), ("expected", dict(zip(fetch, arrays))):
        named: dict[str, Any] = contents
        np.savez(folder / f"{name}.npz", **named)
    case = {"program": "model.pdmodel", "weights": "model.pdiparams", "rtol": 1e-4, "atol": atol}
    (folder / "case.json").write_text(json.dumps(case))


def make_image_model(folder: Path, name: str) -> None:
    random = np.random.default_rng(1)
    net = getattr(paddle.vision.models, name)()
    randomise(net, random)
    # One batch sets the running statistics, so that values keep their scale through the layers.
    norms = [layer for layer in net.sublayers() if isinstance(layer, nn.BatchNorm2D)]
    for norm in norms:
        norm._momentum = 0.0
    with paddle.no_grad():
        net(paddle.to_tensor(random.standard_normal((2, 3, 224, 224), np.float32)))
    for norm in norms:
        norm._variance.set_value(norm._variance * 1.2 + 0.05)
    export(folder, net, {"image": random.standard_normal((1, 3, 224, 224), np.float32)}, 1, 1e-4)


def make_bert(folder: Path, _: str) -> None:
    random = np.random.default_rng(2)
    net = BertBase()
    randomise(net, random)
    ids, segments = random.integers(1, 30522, (1, 128)), random.integers(0, 2, (1, 128))
    export(folder, net, {"ids": ids, "segments": segments}, 2, 1e-4)


def make_gpt2(folder: Path, _: str) -> None:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    checkpoint = load_file(hf_hub_download("distilbert/distilgpt2", "model.safetensors"))
    net = DistilGpt2()
    for name, parameter in net.named_parameters():
        parameter.set_value(checkpoint[f"transformer.{name}"])
    export(folder, net, {"ids": np.array([PROMPT], np.int64)}, 2, 1e-3)


def make_llama_step(folder: Path, _: str) -> None:
    net = LlamaStep()
    randomise(net, np.random.default_rng(3))
    names = [f"{part}{layer}" for layer in range(12) for part in "kv"]
    caches = [static.InputSpec([None, 4, None, 64], "float32", name) for name in names]
    specs = [static.InputSpec([None, None], "int64", "ids"), caches]
    paddle.jit.save(paddle.jit.to_static(net, specs, full_graph=True), str(folder / "model"))
    empty: dict[str, Any] = {name: np.zeros((1, 4, 1, 64), np.float32) for name in names}
    np.savez(folder / "inputs.npz", **empty)
    (folder / "case.json").write_text(json.dumps({"fetch": fetched_names(folder)}))


MAKERS: dict[str, Callable[[Path, str], None]] = {
    "mobilenet_v3_large": make_image_model,
    "resnet50": make_image_model,
    "bert-base": make_bert,
    "distilgpt2": make_gpt2,
    "llama-125m-step": make_llama_step,
}

if __name__ == "__main__":
    MAKERS[sys.argv[1]](Path(sys.argv[2]), sys.argv[1])
