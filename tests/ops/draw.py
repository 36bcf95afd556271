"""Random calls: shapes, axes and keywords come from Hypothesis, which shrinks a failure."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp


class Draw:
    def __init__(self, data):
        self.draw = data.draw
        self.rng = np.random.default_rng(self.integer(0, 2**16))

    def integer(self, low, high):
        return self.draw(st.integers(low, high))

    def one(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def flag(self):
        return self.one(False, True)

    def size(self, least=0):
        """The length of an axis. The usual ones come first, since Hypothesis favours those."""
        return self.one(*(n for n in (3, 2, 1, 4, 0) if n >= least))

    def shape(self, ndim=(2, 1, 3, 0), least=0):
        return tuple(self.size(least) for _ in range(self.one(*ndim)))

    def numbers(self, *shape, low=-2, high=2):
        """Exact in float32 too. Ties and kinks are too unlikely to be met: they have own tests."""
        return np.array(self.rng.uniform(low, high, shape), np.float32).astype(float)

    def array(self, ndim=(2, 1, 3, 0), least=0, **bounds):
        return self.numbers(*self.shape(ndim, least), **bounds)

    def shapes(self, count, least=0):
        """Shapes that broadcast against each other."""
        full = self.shape(least=least)
        return [self.part_of(full) for _ in range(count)]

    def part_of(self, shape):
        """A shape that broadcasts to `shape`."""
        return tuple(self.one(n, n, 1) for n in shape[self.integer(0, len(shape)) :])

    def arrays(self, count, **bounds):
        return [self.numbers(*shape, **bounds) for shape in self.shapes(count)]

    def mask(self, shape):
        return np.asarray(self.rng.random(shape) < 0.6)

    def positions(self, size, shape):
        return self.rng.integers(-size, size, shape)

    def axis(self, x):
        return self.integer(-x.ndim, x.ndim - 1)

    def axis_or_none(self, x):
        return self.one(self.axis(x), None) if x.ndim else None

    def order(self, ndim):
        """Every axis once, in any order and counted from either end."""
        cycle = [*range(1, ndim), 0][:ndim]  # the simplest draw should not be its own inverse
        return tuple(i - ndim * self.flag() for i in self.draw(st.permutations(cycle)))

    def axes(self, x):
        return self.one(self.axis_or_none(x), self.order(x.ndim)[self.integer(0, x.ndim) :])

    def basic_index(self, shape):
        return self.draw(hnp.basic_indices(shape, allow_newaxis=True))

    def invertible(self, *batch, size):
        rows = self.numbers(*batch, size, size, low=-0.5, high=0.5) + 3 * np.eye(size)
        return self.one(rows, rows[..., ::-1, :]).astype(np.float32).astype(float)


@dataclass
class Call:
    """Arguments, nested in any way. The float64 arrays among them are what is differentiated."""

    args: tuple
    options: dict

    @property
    def arrays(self):
        found = []
        _replace((self.args, self.options), found.append)
        return found

    def run(self, function, arrays):
        supply = iter(arrays)
        args, options = _replace((self.args, self.options), lambda _: next(supply))
        return function(*args, **options)


def call(*args, **options):
    return Call(args, options)


def _replace(tree, change):
    if isinstance(tree, dict):
        return {key: _replace(x, change) for key, x in tree.items()}
    if isinstance(tree, (tuple, list)):
        return type(tree)(_replace(x, change) for x in tree)
    return change(tree) if isinstance(tree, np.ndarray) and tree.dtype == float else tree
