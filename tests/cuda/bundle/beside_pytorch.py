"""Times a training step in Oarlock and in PyTorch: beside_pytorch.py OARLOCK FOLDER...

Each step takes its inputs from the host and brings its loss back. The networks have the sizes and
the optimizers of the programs in the folders.
"""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

WIDTH = 768


def encoder(norm_first: bool) -> nn.Module:
    layer = nn.TransformerEncoderLayer(
        WIDTH, 12, 4 * WIDTH, 0, "gelu", batch_first=True, norm_first=norm_first
    )
    return nn.TransformerEncoder(layer, 12, enable_nested_tensor=False)


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(50257, WIDTH), nn.Embedding(1024, WIDTH)
        self.layers, self.norm = encoder(norm_first=True), nn.LayerNorm(WIDTH)

    def forward(self, ids: Tensor) -> Tensor:
        length = ids.shape[1]
        mask = nn.Transformer.generate_square_subsequent_mask(length, ids.device)
        x = self.layers(self.words(ids) + self.places.weight[:length], mask, is_causal=True)
        return F.linear(self.norm(x), self.words.weight).flatten(0, 1)


class Bert(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(30522, WIDTH), nn.Embedding(512, WIDTH)
        self.norm, self.layers = nn.LayerNorm(WIDTH), encoder(norm_first=False)
        self.head = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, 2))

    def forward(self, ids: Tensor) -> Tensor:
        x = self.norm(self.words(ids) + self.places.weight[: ids.shape[1]])
        return self.head(self.layers(x)[:, 0])


def conv(inputs: int, outputs: int, size: int, stride: int = 1) -> tuple[nn.Module, nn.Module]:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            *conv(inputs, width, 1),
            nn.ReLU(inplace=True),
            *conv(width, width, 3, stride),
            nn.ReLU(inplace=True),
            *conv(width, 4 * width, 1),
        )
        self.side = nn.Sequential(
            *([] if inputs == 4 * width else conv(inputs, 4 * width, 1, stride))
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.main(x) + self.side(x), inplace=True)


def resnet50() -> nn.Module:
    layers, inputs = [*conv(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for width, count in (64, 3), (128, 4), (256, 6), (512, 3):
        for i in range(count):
            layers.append(Bottleneck(inputs, width, 2 if i == 0 and width > 64 else 1))
            inputs = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2048, 1000))


def time_pytorch(name: str, device: str, repeat: int, compiled: bool) -> float:
    if name.startswith("gpt"):
        network, x, labels = Gpt(), torch.randint(50257, (4, 256)), torch.randint(50257, (1024,))
        optimizer = torch.optim.AdamW(network.to(device).parameters(), 1e-4)
    elif name.startswith("bert"):
        network, x, labels = Bert(), torch.randint(30522, (16, 128)), torch.randint(2, (16,))
        optimizer = torch.optim.Adam(network.to(device).parameters(), 1e-4)
    else:
        network, x, labels = resnet50(), torch.randn(16, 3, 224, 224), torch.randint(1000, (16,))
        optimizer = torch.optim.SGD(network.to(device).parameters(), 0.01, 0.9, weight_decay=1e-4)
    forward = torch.compile(network) if compiled else network
    times = []
    for _ in range(2 * repeat):  # The first half warms up.
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = F.cross_entropy(forward(x.to(device)), labels.to(device))
        loss.backward()
        if name.startswith("gpt"):
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        loss.item()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[repeat:])


def time_oarlock(binary: str, folder: Path, device: str, repeat: int, tf32: bool) -> float:
    command = [binary, "run", f"{folder}/model.pdmodel", "--startup", f"{folder}/startup.pdmodel"]
    command += ["--device", device, "--steps", str(repeat), "--repeat", str(repeat), "--json"]
    return json.loads(subprocess.check_output(command + ["--tf32"] * tf32))["median_ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("oarlock")
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--repeat", type=int, default=20)
    options = parser.parse_args()
    print(
        f"{'one step':24}{'Oarlock ms':>12}{'eager ms':>12}{'ratio':>8}"
        f"{'compiled ms':>12}{'ratio':>8}"
    )
    for tf32 in [False, True] if options.device == "cuda" else [False]:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
        for folder in options.folders:
            ours = time_oarlock(options.oarlock, folder, options.device, options.repeat, tf32)
            line = f"{folder.name + ' TF32' * tf32:24}{ours:12.1f}"
            for compiled in False, True:
                theirs = time_pytorch(folder.name, options.device, options.repeat, compiled)
                line += f"{theirs:12.1f}{ours / theirs:8.2f}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
