"""Arithmetic on paper. One student writes 0.945 and goes on from there, and one keeps 0.94454 in
the calculator. Both are right, so an answer may lie anywhere among those of many such students.
"""

from collections.abc import Callable

import numpy as np

from ..engine import Node
from ..ops.op import Array, Selection


def last_digit(size: Array, digits: int) -> Array:
    """The worth of the last of so many significant digits: 0.001 for 0.765 and three digits."""
    return np.nan_to_num(10.0 ** (np.floor(np.log10(size)) - digits + 1), posinf=0)


class Student:
    """Rounds each result to `digits`, or does not, as a coin falls."""

    def __init__(self, digits: int, seed: int) -> None:
        self.digits, self.rng = digits, np.random.default_rng(seed)
        self.forwards, self.backwards = self.rng.choice([0, 0.5, 0.5, 1], 2)  # how often

    def written(self, x: Array, chance: float) -> Array:
        unit = last_digit(np.abs(x), self.digits) * (self.rng.random() < chance)
        tie = self.rng.choice([-1e-6, 1e-6])  # 0.3825 may go up or down
        return np.where(unit > 0, np.round(x / unit + tie) * unit, x).astype(x.dtype)[()]

    def forward(self, order: list[Node]) -> Callable[[Node], Array]:
        ys = dict[Node, Array]()
        for node in (node for node in order if node.inputs):
            y = np.asarray(node.op.forward(*(ys.get(x, x.y) for x in node.inputs), **node.options))
            # A maximum must stay equal to the entry that it chose.
            ys[node] = y[()] if isinstance(node.op, Selection) else self.written(y, self.forwards)
        return lambda node: ys.get(node, node.y)

    def share(self, g: Array, share: Array) -> Array:
        """The local derivative may be written down too, before it is multiplied by `g`."""
        if g.shape == share.shape and np.all(g):
            share = (g * self.written(share / g, self.backwards)).astype(share.dtype)
        return self.written(share, self.backwards)
