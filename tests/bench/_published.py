"""Makes a model with published weights, and data for it: _published.py NAME FOLDER.

The batches go into FOLDER/calibration and FOLDER/held-out, and the two share no source: photographs
that come with scikit-image, pages of Python's own help, and words of those drawn by Pillow.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import paddle
import skimage.data
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from bench._networks import export

BATCHES = 16
PHOTOGRAPHS = {
    "calibration": ["astronaut", "coffee", "camera", "coins"],
    "held-out": ["chelsea", "rocket", "clock", "immunohistochemistry"],
}
TEXTS = {"calibration": "specialnames", "held-out": "execmodel"}
CHECKPOINTS = {
    "resnet50": "timm/resnet50.tv_in1k",
    "mobilenet_v3_large": "timm/mobilenetv3_large_100.ra_in1k",
}


def photographs(part: str, random: np.random.Generator) -> Iterator[Any]:
    for name in PHOTOGRAPHS[part] * (BATCHES // 4):
        image = Image.fromarray(getattr(skimage.data, name)()).convert("RGB")
        side = int(min(image.size) * random.uniform(0.5, 1))
        left, top = (int(random.integers(0, length - side + 1)) for length in image.size)
        pixels = np.asarray(image.crop((left, top, left + side, top + side)).resize((224, 224)))
        yield ((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)


def prompts(part: str, random: np.random.Generator) -> Iterator[Any]:
    tokenizer = Tokenizer.from_file(hf_hub_download("distilbert/distilgpt2", "tokenizer.json"))
    ids = tokenizer.encode(" ".join(topics[TEXTS[part]].split())).ids
    for start in random.integers(0, len(ids) - 32, BATCHES):
        yield np.array(ids[start : start + 32], np.int64)


def drawn_words(part: str, random: np.random.Generator, height: int, width: int) -> Iterator[Any]:
    words = [word for word in topics[TEXTS[part]].split() if word.isalpha()]
    for _ in range(BATCHES):
        image = Image.new("RGB", (width, height), tuple(map(int, random.integers(190, 256, 3))))
        for top in range(2, height - 24, 56):
            font = ImageFont.load_default(int(random.uniform(0.55, 0.75) * min(height, 40)))
            text = " ".join(random.choice(words, 6))
            ImageDraw.Draw(image).text(
                (4, top), text, tuple(map(int, random.integers(0, 70, 3))), font
            )
        yield np.asarray(image).transpose(2, 0, 1) / 127.5 - 1


def timm_order(name: str) -> list[Any]:
    """Sorts a checkpoint's names as Paddle's layers come."""
    layers = (
        "conv_stem conv1 conv_pw bn1 conv_dw conv2 bn2 se conv_reduce conv_expand conv_pwl conv3 "
    )
    layers += "bn3 downsample layer1 layer2 layer3 layer4 blocks conv conv_head fc classifier "
    order = (layers + "weight bias running_mean running_var").split()
    # The first block filters before it expands, and the last is one convolution.
    name = name.replace("blocks.0.0.conv_dw", "blocks.0.0.conv1").replace("6.0.conv.", "6.0.conv1.")
    name = name.replace("blocks.0.0.conv_pw", "blocks.0.0.conv2")
    return [int(part) if part.isdigit() else order.index(part) for part in name.split(".")]


def make_image_model(name: str, folder: Path) -> None:
    checkpoint = load_file(hf_hub_download(CHECKPOINTS[name], "model.safetensors"))
    keys = sorted((key for key in checkpoint if "num_batches" not in key), key=timm_order)
    net = getattr(paddle.vision.models, name)()
    for key, parameter in zip(keys, net.parameters(), strict=True):
        array = checkpoint[key]
        if parameter.ndim == 2:
            array = array.reshape(len(array), -1).T
        assert list(array.shape) == parameter.shape, key
        parameter.set_value(np.ascontiguousarray(array))
    for layer in net.sublayers():
        if isinstance(layer, paddle.nn.BatchNorm2D):
            layer._epsilon = 1e-5
    export(folder, net, {"image": np.load(folder / "calibration" / "00.npy")}, 1, 1e-4)


def main(name: str, folder: Path) -> None:
    random = np.random.default_rng(0)
    for part in TEXTS:
        if name == "distilgpt2":
            batches = prompts(part, random)
        elif name in CHECKPOINTS:
            batches = photographs(part, random)
        else:
            size = (256, 256) if name.endswith("det") else (48, 192) if "cls" in name else (32, 100)
            batches = drawn_words(part, random, *size)
        (folder / part).mkdir(parents=True, exist_ok=True)
        for i, array in enumerate(batches):
            typed = array.astype(np.float32) if array.dtype.kind == "f" else array
            np.save(folder / part / f"{i:02}.npy", typed[None])
    if name in CHECKPOINTS:
        make_image_model(name, folder)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
