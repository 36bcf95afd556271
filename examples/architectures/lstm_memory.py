"""Can a recurrent net remember the first symbol of a long sequence?

A plain cell rewrites its whole state at every step, so the gradient fades on its way back to the
start. An LSTM adds to its memory, and a forget gate that starts open lets the gradient through.
"""

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn, optim

SYMBOLS, HIDDEN = 8, 16


def sequences(rng, count, length):
    """Inputs (length, count, SYMBOLS + 1), and the symbols (count,) that they start with.

    The symbol is shown once, one-hot, at the first step. The last feature is noise throughout.
    """
    symbols = rng.integers(SYMBOLS, size=count)
    x = np.zeros((length, count, SYMBOLS + 1))
    x[0, np.arange(count), symbols] = 1
    x[:, :, -1] = rng.normal(size=(length, count))
    return x, symbols


class Plain(nn.Module):
    def __init__(self, rng):
        self.cell = nn.Linear(SYMBOLS + 1 + HIDDEN, HIDDEN, rng=rng)
        self.answer = nn.Linear(HIDDEN, SYMBOLS, rng=rng)

    def forward(self, sequence):
        h = np.zeros((sequence.shape[1], HIDDEN))
        for x in sequence:
            h = np.tanh(self.cell(np.concatenate([x, h], axis=1)))
        return self.answer(h)


class LSTM(nn.Module):
    def __init__(self, rng):
        self.cell = nn.LSTMCell(SYMBOLS + 1, HIDDEN, rng=rng)
        # The input gate starts nearly shut, and the forget gate keeps 99% of the memory a step.
        self.cell.bias_hh.data[: 2 * HIDDEN] = np.repeat([-3, 5], HIDDEN)
        self.answer = nn.Linear(HIDDEN, SYMBOLS, rng=rng)

    def forward(self, sequence):
        state = None
        for x in sequence:
            state = self.cell(x, state)
        return self.answer(state[0])


def accuracy_after_training(architecture, length=100, steps=300, seed=0):
    rng = np.random.default_rng(seed)
    model = architecture(rng)
    optimizer = optim.Adam(model.parameters(), lr=0.02)
    for _ in range(steps):
        x, symbols = sequences(rng, 32, length)
        optimizer.zero_grad()
        nn.cross_entropy(model(x), symbols).backward()
        optim.clip_grad_norm(model.parameters(), 1.0)
        optimizer.step()
    x, symbols = sequences(rng, 1000, length)
    with tg.no_grad():
        return np.mean(model(x).argmax(axis=-1) == symbols)


if __name__ == "__main__":
    print(f"Plain cell: {accuracy_after_training(Plain):.0%} right (expected below 50%)")
    print(f"LSTM: {accuracy_after_training(LSTM):.0%} right (expected above 95%)")
