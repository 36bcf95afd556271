"""Every function of the op table, and its gradients, give as machine code what the engine gives."""

import os

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

from tests.compiler.native.graphs import assert_native_is_eager
from tests.ops.cases import CASES
from tests.ops.draw import Draw
from tinygrad_edu import Value
from tinygrad_edu.engine import ancestors, backpropagate_values, fit_to_input

EXAMPLES = settings.default.max_examples // (8 if os.environ.get("CI") else 40)
ODDITIES = [np.inf, -np.inf, np.nan, 0.0, -0.0, 1e30, -1e-30]


class WideDraw(Draw):
    def size(self, least=0):
        """Lengths that fill a register, and leave some over, as well as 0 and 1."""
        return int(self.rng.choice([n for n in (0, 1, 2, 3, 3, 5, 9, 11) if n >= least]))


def with_oddities(x, rng):
    return np.where(rng.random(x.shape) < 0.2, rng.choice(ODDITIES, x.shape), x)


def strided(x):
    """The same numbers, backwards in memory and with gaps."""
    return np.stack([np.flip(x), np.flip(x)], -1)[(*[slice(None, None, -1)] * x.ndim, 0, ...)]


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=EXAMPLES)
@given(st.data())
def test_native_is_eager(name, data):
    d = WideDraw(data)
    d.rng = np.random.default_rng([d.rng.integers(2**16), *name.encode()])
    call, dtype = CASES[name].draw(d), d.rng.choice([np.float64, np.float32])
    note(call)

    def with_gradients(*xs):
        result = call.run(CASES[name].function, xs)
        ys = result if isinstance(result, tuple | list) else [result]
        ys = [y for y in ys if isinstance(y, Value)]
        loss = sum(np.sum(y * np.cos(np.arange(y.size)).reshape(y.shape)) for y in ys)
        found = dict(backpropagate_values(ancestors(loss.node), np.float64(1), fit_to_input))
        return [*ys, *(found[x.node] for x in xs if x.node in found)]

    usual = [x.astype(dtype) for x in call.arrays]
    odd = [with_oddities(x, d.rng).astype(dtype) for x in usual]
    others = [map(strided, usual)] + [odd] * (not name.startswith("linalg"))  # LAPACK may hang
    assert_native_is_eager(with_gradients, usual, *others)
