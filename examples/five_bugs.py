"""Can the gradient checker find, and name, five classic bugs in a hand-written backprop?

The network is plain NumPy: an embedding table, a square tanh layer and a linear output, with the
mean squared error. Each bug is one line of `backward`.
"""

from functools import partial

import numpy as np

import tinygrad_edu as tg

rng = np.random.default_rng(0)
words = np.array([0, 3, 1, 4, 3, 2, 5, 6])  # word 3 occurs twice
targets = rng.normal(size=(8, 2))
weights = [rng.normal(size=shape) / 2 for shape in [(7, 3), (3, 3), (3, 2)]]

BUGS = {  # and the fault that each should be reported as
    "target minus output": "sign",
    "no division by the batch size": "scale",
    "the factors in the wrong order": "transpose",
    "+= with a repeated index": "entries",
    "tanh' as 1 + a**2": "other",
}


def loss(table, hidden, output):
    error = np.tanh(table[words] @ hidden) @ output - targets
    return np.mean(np.sum(error**2, axis=1)) / 2


def backward(table, hidden, output, bug=None):
    x = table[words]
    a = np.tanh(x @ hidden)

    error = targets - a @ output if bug == "target minus output" else a @ output - targets
    if bug != "no division by the batch size":
        error = error / len(words)
    d_output = a.T @ error

    delta = error @ output.T * (1 + a**2 if bug == "tanh' as 1 + a**2" else 1 - a**2)
    d_hidden = delta.T @ x if bug == "the factors in the wrong order" else x.T @ delta

    d_table = np.zeros_like(table)
    if bug == "+= with a repeated index":
        d_table[words] += delta @ hidden.T
    else:
        np.add.at(d_table, words, delta @ hidden.T)
    return d_table, d_hidden, d_output


def check(bug=None):
    return tg.gradcheck(loss, *weights, grad=partial(backward, bug=bug), raise_exception=False)


if __name__ == "__main__":
    print(f"With no bug\n{check()}")
    for bug, expected in BUGS.items():
        report = check(bug)
        print(f"\nWith {bug}: found {report.fault!r}, expected {expected!r}\n{report}")
