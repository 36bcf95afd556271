"""The programs whose files are stored here. `python -m tests.stored.programs X` stores release X's.

They use only what 0.1.1 offers, so that each release and today's code can both run them.
"""

import dataclasses
import pickle
import sys
from pathlib import Path

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import Value, nn, optim

FOLDER = Path(__file__).parent
X, Y = np.sin(np.arange(12.0)).reshape(6, 2), np.cos(np.arange(6.0))[:, None]
ACTIVATIONS = [
    *("sigmoid", "tanh", "gaussian", "threshold", "identity", "relu"),
    *(Value.tanh, np.sin, nn.Gaussian(0.5, 2.0), nn.gelu, nn.softplus, nn.softmax, nn.log_softmax),
]


def values():
    """A Value of each kind, after a backward pass."""
    found = {"scalar": Value(2.0, label="a"), "array": Value([[1, 2], [3, 4]], label="W")}
    found |= {"float32": Value(np.float32([1, 2])), "float32 scalar": Value(np.float32(3))}
    found |= {"frozen": Value([5, 6]), "unused": Value([7.0]), "thawed": Value([8.0]).detach()}
    found["frozen"].requires_grad, found["thawed"].requires_grad = False, True
    found["inner"] = found["scalar"] * found["array"] * found["frozen"]
    found["inner"].label = "h"
    found["detached"] = found["array"].detach()
    (found["inner"].sum() + (found["float32"] * found["float32 scalar"]).sum()).backward()
    return found


class Zoo(nn.Module):
    """Every layer, a tied weight and a frozen one."""

    def __init__(self):
        self.words, self.cell = nn.Embedding(3, 2, rng=0), nn.LSTMCell(2, 2, rng=1)
        self.body = nn.Sequential(
            *(nn.Conv2d(1, 2, 2, padding=1, rng=2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
            *(nn.BatchNorm1d(2), nn.Dropout(0.3, rng=3), nn.Linear(2, 3, rng=4), nn.Tanh()),
            *(nn.LayerNorm(3), nn.Sigmoid(), nn.Linear(3, 1, bias=False, rng=5)),
        )
        self.body[6].weight = self.words.weight
        self.body[8].bias.requires_grad = False
        self.gains = {"out": (Value(1.5),)}

    def forward(self, x):
        h, c = self.cell(x + self.words([0, 1, 2, 2, 1, 0]))
        return self.body(np.stack([h, c], axis=1)[:, None]) * self.gains["out"][0]


class Committee(nn.Module):
    """An MLP for each activation."""

    def __init__(self):
        self.members = [nn.MLP([2, 2, 1], f, rng=i) for i, f in enumerate(ACTIVATIONS)]

    def forward(self, x):
        return sum(member(x) for member in self.members)


@dataclasses.dataclass
class Box:
    content: object


class LeftOut(nn.Module):
    """Releases up to 0.1.1 saved `layer`, and none of the rest."""

    def __init__(self, k=1.0):
        self.layer = nn.Linear(2, 1, rng=int(k))
        self.detached, self.scalar, self.box = Value(k).detach(), np.float64(k), Box(Value([k]))

    def forward(self, x):
        return self.layer(x) * self.detached * self.scalar + self.box.content


class SignDescent(optim.Optimizer):
    def update(self, w, g, state):
        state["sum"] = state.get("sum", 0) + g
        return w - self.lr * np.sign(state["sum"])


def small(dtype=np.float64):
    return nn.MLP([2, 3, 1], dtype=dtype, rng=0)


def partly_frozen():
    model = small()
    model.layers[0].bias.requires_grad = False
    return model


RUNS = {
    "zoo": (Zoo, lambda p: optim.Adam(p, 0.05, eps=1e-3)),
    "committee": (Committee, lambda p: optim.SGD(p, 0.01)),
    "momentum": (partly_frozen, lambda p: optim.SGD(p, 0.1, 0.9, weight_decay=0.1)),
    "adam": (small, lambda p: optim.Adam(p, 0.1, (0.8, 0.9), weight_decay=0.1)),
    "float32": (lambda: small(np.float32), lambda p: optim.AdamW(p, 0.1)),
    "custom": (small, lambda p: SignDescent(p, 0.01)),
}


def trained(model, optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        nn.mse(model(X), Y).backward()
        optimizer.step()
    return model, optimizer


def run(name, steps):
    build, optimizer_for = RUNS[name]
    model = build()
    return trained(model, optimizer_for(model.parameters()), steps)


def store(release):
    folder = FOLDER / release
    folder.mkdir()
    things = {name: run(name, 3) for name in RUNS} | {"values": values(), "left_out": LeftOut(2.0)}
    for name, thing in things.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing))
    for name in ("zoo", "float32"):
        tg.save_weights(things[name][0], folder / f"{name}.safetensors")
    tg.save_weights(things["left_out"], folder / "left_out.safetensors")


if __name__ == "__main__":
    from tests.stored import programs  # so that the pickles name this module, and not __main__

    programs.store(sys.argv[1])
