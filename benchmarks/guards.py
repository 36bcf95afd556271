"""What it costs that a compiled function is never stale: its guard, and falling back to eager."""

import itertools
import warnings

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn
from tinygrad_edu.compiler.guard import Guard

from .timing import duration, print_table, race, ratio

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(32, 2)), rng.normal(size=(32, 1))


def guard_row(sizes):
    model = nn.MLP(sizes, rng=0)

    def loss(x, y):
        return nn.mse(model(x), y)

    backprop, check = tg.compile(loss), Guard(loss, (X, Y), {}).check
    times = race({"guard": lambda: check((X, Y), {}), "call": lambda: backprop(X, Y)}, 0.5)
    return ["-".join(map(str, sizes)), duration(times["guard"]), duration(times["call"])]


def fallback_rows():
    model, noise, state = nn.MLP([2, 16, 1], rng=0), nn.Dropout(rng=0), {"step": 0}
    steps = itertools.count()
    losses = {
        "Dropout": lambda x: nn.mse(model(noise(x)), Y),
        "a branch on the data": lambda x: nn.mse(model(x), Y if x[0, 0] > 0 else -Y),
        "a number that changes at every call": lambda x: state["step"] * nn.mse(model(x), Y),
    }
    for (name, loss), changes in zip(losses.items(), (False, False, True)):

        def eager(x, loss=loss):
            (value := loss(x)).backward()
            return value.item()

        def calls(step, changes=changes):
            for _ in range(1000):
                state["step"] = next(steps) * changes
                step(X)

        times = race(
            {"compiled": lambda f=loss: calls(tg.compile(f)), "eager": lambda f=eager: calls(f)},
            1,
            3,
        )
        yield [name, ratio(times["compiled"] / times["eager"])]


def main():
    rows = [guard_row(sizes) for sizes in ([2, 3, 1], [2, 16, 16, 1], [2, *[16] * 12, 1])]
    print_table(["MLP", "the guard", "the whole compiled call"], rows)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        print_table(["not replayed, first 1,000 calls", "time over eager"], list(fallback_rows()))


if __name__ == "__main__":
    main()
