"""How long a derivation, its page and a picture take, at a usual size and at ten times that."""

import tempfile
from pathlib import Path

import numpy as np

import tinygrad_edu as tg

from .timing import duration, print_table, race


def recurrence(values):
    """A graph of so many Values, in which two weights are used at every step."""
    w, b, h = tg.Value(0.9, "w"), tg.Value(0.1, "b"), tg.Value(0.5, "h")
    for _ in range(values // 3 - 1):
        h = np.tanh(w * h + b)
    return h


def times(y, folder):
    work = {
        "text": lambda: str(tg.explain(y)),
        "page": lambda: tg.explain(y).save(Path(folder, "steps.html")),
        "picture": lambda: tg.draw(y).save(Path(folder, "graph.svg")),
    }
    return race(work, seconds=1.0, rounds=3).values()


def main():
    with tempfile.TemporaryDirectory() as folder:
        rows = [[str(n), *map(duration, times(recurrence(n), folder))] for n in (48, 480)]
    print_table(["Values in the graph", "explain, as text", "explain, as a page", "draw"], rows)


if __name__ == "__main__":
    main()
