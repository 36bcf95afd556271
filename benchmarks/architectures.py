"""A training step of the examples' conv net, LSTM and GPT; large layers; and weight files."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from threadpoolctl import threadpool_limits

import tinygrad_edu as tg
from examples.architectures.fashion_mnist import conv_net
from examples.architectures.gpt import GPT
from tinygrad_edu import nn, optim

from . import architecture_peers as peers
from .timing import check_agreement, print_ratios, race

RATE = 0.001
PEERS = {"PyTorch": peers.pytorch, "MyGrad": peers.my_grad, "HIPS autograd": peers.hips_autograd}


class LSTM(nn.Module):
    def __init__(self, dtype):
        self.cell = nn.LSTMCell(32, 128, dtype=dtype, rng=0)
        self.answer = nn.Linear(128, 10, dtype=dtype, rng=1)

    def forward(self, sequence):
        state = None
        for x in sequence:
            state = self.cell(x, state)
        return self.answer(state[0])


def problems(dtype):
    """By name: our model, the same as a function for the peers, the inputs and the labels."""
    rng = np.random.default_rng(0)
    images, steps = rng.random((64, 1, 28, 28), dtype), rng.random((50, 32, 32), dtype)
    labels, ids = rng.integers(10, size=64), rng.integers(65, size=(16, 65))
    return {
        "conv net, 64 images": (conv_net(dtype), peers.conv_net, images, labels),
        "LSTM, 128 wide, 32 × 50 steps": (LSTM(dtype), peers.lstm, steps, labels[:32]),
        "GPT, 2 × 128 wide, 16 × 64 tokens": (
            GPT(65, context=64, width=128, heads=4, layers=2, dtype=dtype),
            partial(peers.gpt, heads=4, layers=2),
            ids[:, :-1],
            ids[:, 1:],
        ),
    }


def ours(model, x, labels):
    optimizer = optim.SGD(model.parameters(), RATE)

    def step():
        optimizer.zero_grad()
        nn.cross_entropy(model(x), labels).backward()
        optimizer.step()

    return step


def training_steps():
    rows = {}
    for dtype, rtol in ((np.float32, 1e-3), (np.float64, 1e-7)):
        for title, (model, function, x, labels) in problems(dtype).items():
            state = model.state_dict()
            steps = {name: make(function, state, x, labels, RATE) for name, make in PEERS.items()}
            steps = {"ours": ours(model, x, labels), **steps}
            grads = {name: step() for name, step in steps.items()}
            check_agreement(grads | {"ours": [p.grad for p in model.parameters()]}, rtol)
            rows[f"{title}, {np.dtype(dtype)}"] = race(steps, seconds=3, rounds=5)
    print_ratios("one SGD step", rows)


def large_layers():
    """Pooling over wide windows, attention over a long text, and 7 by 7 convolutions."""

    def layer(name, *args, **options):
        ours, theirs = getattr(nn, name)(*args, **options), getattr(torch.nn, name)(*args)
        theirs.load_state_dict({k: torch.tensor(x) for k, x in ours.state_dict().items()})
        return ours, theirs

    def attention(is_causal):
        functions = nn, torch.nn.functional
        return [partial(f.scaled_dot_product_attention, is_causal=is_causal) for f in functions]

    conv = partial(layer, "Conv2d", dtype=np.float32)
    images, text = [(16, 16, 64, 64)], [(1, 4, 2000, 64)] * 3
    works = {
        "MaxPool2d(16), 16 × 16 × 64 × 64": (layer("MaxPool2d", 16), images),
        "MaxPool2d(64), the same": (layer("MaxPool2d", 64), images),
        "AvgPool2d(16), the same": (layer("AvgPool2d", 16), images),
        "AvgPool2d(64), the same": (layer("AvgPool2d", 64), images),
        "Conv2d(16, 16, 7, padding=3), the same": (conv(16, 16, 7, 1, 3), images),
        "Conv2d(3, 64, 7, 2, 3), 8 × 3 × 224 × 224": (conv(3, 64, 7, 2, 3), [(8, 3, 224, 224)]),
        "attention, 4 heads × 2,000 × 64": (attention(False), text),
        "causal attention, the same": (attention(True), text),
    }

    def gradients(f, leaves):
        for leaf in leaves:
            leaf.grad = None
        y = f(*leaves)
        (y * y).sum().backward()
        return [np.asarray(leaf.grad) for leaf in leaves]

    rows, rng = {}, np.random.default_rng(0)
    for title, ((f, g), shapes) in works.items():
        arrays = [rng.standard_normal(shape, np.float32) for shape in shapes]
        steps = {
            "ours": partial(gradients, f, [tg.Value(x) for x in arrays]),
            "PyTorch": partial(gradients, g, [torch.tensor(x, requires_grad=True) for x in arrays]),
        }
        check_agreement({name: step() for name, step in steps.items()}, 1e-3)
        rows[title] = race(steps, seconds=1, rounds=3)
    print_ratios("forward and backward, float32", rows)


def files(width, folder):
    """The times to save and to load four square layers. Every save waits for the disk, as ours."""
    model = nn.Sequential(*(nn.Linear(width, width, dtype=np.float32) for _ in range(4)))
    theirs = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(4)))
    path, pickled = Path(folder, "model.safetensors"), Path(folder, "model.pt")

    def save(write, path):
        write(theirs.state_dict(), path)
        with open(path, "rb+") as file:
            os.fsync(file.fileno())

    saves = {
        "ours": lambda: tg.save_weights(model, path),
        "PyTorch": lambda: save(torch.save, pickled),
        "PyTorch, safetensors": lambda: save(safetensors.torch.save_file, path),
    }
    loads = {
        "ours": lambda: tg.load_weights(model, path),
        "PyTorch": lambda: theirs.load_state_dict(torch.load(pickled)),
        "PyTorch, safetensors": lambda: theirs.load_state_dict(safetensors.torch.load_file(path)),
    }
    size = f"{16 * width**2 / 1e6:.2g} MB"
    rows = {f"save {size}": race(saves, rounds=5), f"load {size}": race(loads, rounds=5)}
    check_agreement({"ours": model.state_dict().values(), "PyTorch": theirs.state_dict().values()})
    return rows


def main():
    threads = torch.get_num_threads()
    with threadpool_limits(threads), tempfile.TemporaryDirectory() as folder:
        training_steps()
        large_layers()
        print_ratios("float32 weights", files(128, folder) | files(2048, folder))


if __name__ == "__main__":
    main()
