"""Small networks of many kinds, written as users write them, for `paddle.jit.save`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

WIDTH, WORDS = 16, 11


class Translator(nn.Layer):  # type: ignore[misc]
    """An encoder and a decoder, with padding and causal masks of any length."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH, 0), nn.Embedding(32, WIDTH)
        self.body = nn.Transformer(WIDTH, 2, 1, 1, 24, activation="gelu")

    def embed(self, ids: Any) -> Any:
        return self.words(ids) + self.places(paddle.cumsum(paddle.ones_like(ids), 1) - 1)

    def forward(self, source: Any, target: Any) -> Any:
        padding = (source != 0).unsqueeze([1, 2])
        causal = self.body.generate_square_subsequent_mask(paddle.shape(target)[1])
        hidden = self.body(self.embed(source), self.embed(target), padding, causal, padding)
        return F.log_softmax(hidden @ self.words.weight.T)


class RotaryDecoder(nn.Layer):  # type: ignore[misc]
    """A block in the manner of LLaMA, with a cache and a mixture of experts."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH)
        self.qkv, self.router = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(WIDTH, 3)
        self.experts = nn.LayerList(nn.Linear(WIDTH, 2 * WIDTH) for _ in range(3))

    def forward(self, ids: Any, cache: Any) -> Any:
        x = self.words(ids)
        batch, length, past = x.shape[0], x.shape[1], cache.shape[1]
        h = x * paddle.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
        q, k, v = self.qkv(h).reshape([batch, length, 8, 4]).split([4, 2, 2], 2)
        places = paddle.arange(past, past + length, dtype="float32")
        angles = paddle.outer(places, 1 / 100 ** (paddle.arange(0, 4, 2, "float32") / 4))
        angles = paddle.concat([angles, angles], -1)[None, :, None]
        q = q * angles.cos() + paddle.concat([-q[..., 2:], q[..., :2]], -1) * angles.sin()
        k, v = (paddle.concat([cache, t], 1).repeat_interleave(2, 2) for t in (k, v))
        scores = paddle.einsum("bqhd,bkhd->bhqk", q, k)
        future = paddle.arange(past + length)[None] > places.astype("int64")[:, None]
        scores = F.softmax(scores.masked_fill(future, float("-inf")))
        x = (x + paddle.einsum("bhqk,bkhd->bqhd", scores, v).flatten(2)).reshape([-1, WIDTH])
        weights, chosen = F.softmax(self.router(x)).topk(2)
        total = paddle.zeros_like(x)
        for number, expert in enumerate(self.experts):
            rows, ranks = paddle.nonzero(chosen == number).unbind(1)
            y = paddle.incubate.nn.functional.swiglu(expert(x[rows]))
            total = total.index_add(rows, 0, y * weights[rows, ranks, None])
        return total, k


class GreedyDecoder(nn.Layer):  # type: ignore[misc]
    """Grows its sequence and a list until every row has ended."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS)
        self.attention = nn.MultiHeadAttention(WIDTH, 2)

    def forward(self, ids: Any) -> Any:
        done, scores = paddle.zeros([ids.shape[0], 1], "bool"), []
        while paddle.shape(ids)[1] < 9:
            logits = self.head(self.attention(self.words(ids))[:, -1] * 9)
            word = paddle.where(done, paddle.zeros_like(ids[:, :1]), logits.argmax(-1, True))
            scores.append(logits.max(-1))
            ids, done = paddle.concat([ids, word], 1), done | (word == 1)
            if done.all():
                break
        return ids, paddle.stack(scores, 1), scores[-1], paddle.concat(scores[1:])


class Stack(nn.Layer):  # type: ignore[misc]
    """Lists that are pushed, popped and changed in branches and loops."""

    def forward(self, x: Any) -> Any:
        rows = [x[0]]
        for i in range(paddle.shape(x)[0]):
            rows.append(x[i] * 2)
            if x[i].sum() > 0:
                rows.append(rows.pop() * 3)
            else:
                rows.append(-x[i])
        last = rows.pop()
        return paddle.stack(rows), last, rows.pop(0), paddle.concat(rows)


class BeamSearch(nn.Layer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.words, self.head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS)
        self.cell = nn.GRUCell(WIDTH, WIDTH)

    def forward(self, state: Any) -> Any:
        batch, words, parents = state.shape[0], [], []
        state = state.repeat_interleave(3, 0)
        scores = paddle.to_tensor([[0, -1e9, -1e9]]).tile([batch, 1])
        word = paddle.zeros([batch, 3], "int64")
        for _ in range(paddle.to_tensor(4)):
            state = self.cell(self.words(word.flatten()), state)[0]
            totals = F.log_softmax(self.head(state)).reshape([-1, 3, WORDS]) + scores[..., None]
            scores, best = totals.flatten(1).topk(3)
            word, parent = best % WORDS, best // WORDS
            state = state.gather((parent + paddle.arange(batch)[:, None] * 3).flatten())
            words.append(word)
            parents.append(parent)
        return F.gather_tree(paddle.stack(words), paddle.stack(parents)), scores


class Tagger(nn.Layer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH)
        self.lstm = nn.LSTM(WIDTH, 6, 2, "bidirect")
        self.gru, self.plain = nn.GRU(12, 5), nn.SimpleRNN(5, 5, activation="relu")
        self.stepped = nn.RNN(nn.LSTMCell(5, 5), is_reverse=True)
        self.transitions = self.create_parameter([5, 5])

    def forward(self, ids: Any) -> Any:
        lengths = (ids >= 0).astype("int64").sum(1) - (ids[:, 0] % 2)
        x, (hidden, _) = self.lstm(self.words(ids), sequence_length=lengths)
        x = self.stepped(self.plain(self.gru(x)[0])[0], sequence_length=lengths)[0]
        return x, hidden, *paddle.text.viterbi_decode(x * 9, self.transitions, lengths, False)


class TableReader(nn.Layer):  # type: ignore[misc]
    """An attention decoder that fills its outputs step by step, as OCR models do."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2D(3, WIDTH, 3, 2, 1), nn.BatchNorm2D(WIDTH), nn.Hardswish()
        )
        self.score, self.head = nn.Linear(WIDTH, 1), nn.Linear(WIDTH, WORDS)
        self.cell = nn.GRUCell(WIDTH + WORDS, WIDTH)

    def forward(self, image: Any) -> Any:
        x = F.adaptive_avg_pool2d(self.features(image), [1, 5]).squeeze(2).transpose([0, 2, 1])
        batch = paddle.shape(x)[0]
        hidden, word = paddle.zeros([batch, WIDTH]), paddle.zeros([batch], "int32")
        logits, words = paddle.zeros([batch, 6, WORDS]), paddle.zeros([batch, 6], "int64")
        for i in range(paddle.to_tensor(6)):
            weights = F.softmax(self.score(paddle.tanh(x + hidden[:, None])), 1)
            context = paddle.mm(weights.transpose([0, 2, 1]), x).squeeze(1)
            hidden = self.cell(paddle.concat([context, F.one_hot(word, WORDS)], 1), hidden)[0]
            logits[:, i, :] = self.head(hidden)
            word = logits[:, i].argmax(1, dtype="int32")
            words[:, i] = word
            if (words == 10).any(-1).all():
                break
        return F.softmax(logits[:, : i + 1]), words


class Detector(nn.Layer):  # type: ignore[misc]
    """Anchors from the image's size, sampled queries, top-k, boxes and suppression."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.up = nn.Conv2D(3, 8, 3, 2, 1), nn.Conv2DTranspose(8, 8, 2, 2)
        self.head = nn.Linear(8, 7)

    def forward(self, image: Any) -> Any:
        fine = F.silu(self.stem(image))
        coarse = self.up(F.max_pool2d(fine, 3, 4, 1))
        x = fine + F.interpolate(coarse, fine.shape[2:], mode="bilinear")
        batch, _, height, width = x.shape
        ys, xs = paddle.meshgrid(paddle.arange(height) + 0.5, paddle.arange(width) + 0.5)
        centres = paddle.stack([xs / width, ys / height], -1).reshape([1, -1, 2]).astype("float32")
        sampled = F.grid_sample(x, (centres * 1.8 - 0.9).expand([batch, -1, -1]).unsqueeze(2))
        logits, sides = self.head(sampled.squeeze(3).transpose([0, 2, 1])).split([3, 4], -1)
        boxes = centres.tile([1, 1, 2]) + F.sigmoid(sides) * paddle.to_tensor([-1, -1, 1, 1.0])
        boxes[..., 0::2] = boxes[..., 0::2].clip(0, 1) * width
        boxes[..., 1::2] *= 8
        scores, index = F.sigmoid(logits).flatten(1).topk(6)
        rows = paddle.arange(batch).unsqueeze(-1).tile([1, 6])
        best = boxes.gather_nd(paddle.stack([rows, index // 3], -1))
        scores[scores < scores.mean()] = 0
        kept = paddle.vision.ops.nms(best[0], 0.5, scores[0] + paddle.arange(6) * 1e-3)
        counts = paddle.full([batch], 6, "int32")
        crops = paddle.vision.ops.roi_align(x, best.reshape([-1, 4]), counts, 2)
        return best, scores, index % 3, best[0][kept], crops


class ShiftedWindows(nn.Layer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.patches, self.norm = nn.Conv2D(3, 8, 2, 2), nn.LayerNorm(8)
        self.table = self.create_parameter([9, 1])
        self.register_buffer("offsets", paddle.arange(16).reshape([4, 4]) % 9)

    def forward(self, image: Any) -> Any:
        x = self.norm(self.patches(image).transpose([0, 2, 3, 1]))
        x = F.pad(x, [0, x.shape[2] % 2, 0, x.shape[1] % 2], data_format="NHWC")
        batch, height, width, _ = x.shape
        x = paddle.roll(x, [-1, -1], [1, 2])
        regions = paddle.zeros([1, height, width, 1])
        regions[:, -1:] = 1
        regions[:, :, -1:] += 2

        def windows(t: Any) -> Any:
            t = t.reshape([-1, height // 2, 2, width // 2, 2, t.shape[-1]])
            return t.transpose([0, 1, 3, 2, 4, 5]).reshape([-1, 4, t.shape[-1]])

        x, regions = windows(x), windows(regions)
        mask = (regions != regions.transpose([0, 2, 1])).astype("float32") * -100
        mask = mask.tile([batch, 1, 1]) + self.table[self.offsets].squeeze(-1)
        x = x.unsqueeze(2)
        return F.scaled_dot_product_attention(x, x, x, mask.unsqueeze(1), training=False).std(1)


class Speech(nn.Layer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.utils.weight_norm(nn.Conv1D(4, 12, 3, padding="SAME"))
        self.middle = nn.Sequential(
            nn.Conv1D(6, 6, 3, groups=6, dilation=2, padding=2, padding_mode="reflect"),
            nn.GroupNorm(2, 6),
            nn.PReLU(6),
            nn.InstanceNorm1D(6),
            nn.AvgPool1D(2),
            nn.Conv1DTranspose(6, 2, 4, 2, 1),
            nn.Upsample(scale_factor=2, mode="linear", data_format="NCW"),
        )

    def forward(self, sound: Any) -> Any:
        y = self.middle(F.glu(self.down(sound), 1))
        return F.normalize(y, axis=-1), y.sort(-1).flip(-1), y.var(-1)


def ids(*shape: int) -> Any:
    return np.random.default_rng(shape).integers(0, WORDS, shape)


def normal(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


# For each input: its value, and the axes whose length the program leaves open.
NETWORKS: dict[str, tuple[Callable[[], Any], dict[str, tuple[Any, list[int]]]]] = {
    "translator": (Translator, {"source": (ids(2, 7), [0, 1]), "target": (ids(2, 5), [0, 1])}),
    "rotary": (RotaryDecoder, {"ids": (ids(2, 6), [0, 1]), "cache": (normal(2, 3, 2, 4), [0, 1])}),
    "greedy": (GreedyDecoder, {"ids": (ids(3, 2), [0, 1])}),
    "stack": (Stack, {"x": (normal(5, 3), [0])}),
    "beam": (BeamSearch, {"state": (normal(2, WIDTH), [0])}),
    "tagger": (Tagger, {"ids": (ids(3, 5), [0, 1])}),
    "table": (TableReader, {"image": (normal(2, 3, 8, 20), [0])}),
    "detector": (Detector, {"image": (normal(2, 3, 16, 24), [0, 2, 3])}),
    "windows": (ShiftedWindows, {"image": (normal(2, 3, 10, 12), [0, 2, 3])}),
    "speech": (Speech, {"sound": (normal(2, 4, 12), [0, 2])}),
}
