"""Random programs with shared subexpressions, and a derivative that knows nothing of the engine."""

import numpy as np
from hypothesis import strategies as st

# Each is smooth, takes two arrays that broadcast to (2, 3), and keeps its result near 1.
INSTRUCTIONS = {
    "add": lambda a, b: (a + b) / 2,
    "subtract": lambda a, b: 0.5 * (a - b),
    "multiply": lambda a, b: np.sin(a * b),
    "divide": lambda a, b: a / (1 + b**2),
    "tanh": lambda a, b: np.tanh(a) * b,
    "exp": lambda a, b: np.exp(-(a**2)) - np.cos(b),
    "log": lambda a, b: np.log(1 + a * a + b * b) / 2,
    "sum": lambda a, b: np.sum(a) / 6 * np.cos(b),
    "index": lambda a, b: np.ravel(a)[[0, 0, -1]] * np.cos(b),
    "matmul": lambda a, b: np.tanh(
        np.broadcast_to(a, (2, 3)) @ np.broadcast_to(b, (2, 3)).T @ GRID
    ),
    "stack": lambda a, b: np.stack([np.mean(a), np.mean(b), np.mean(a * b) / 2]),
}
GRID = np.linspace(-0.5, 0.5, 6).reshape(2, 3)
SHAPES = [(), (), (3,), (2, 1), (2, 3)]


@st.composite
def programs(draw):
    """A scalar function of three arguments, and a point at which to take it."""
    steps = [
        (draw(st.sampled_from(list(INSTRUCTIONS))), *(draw(st.integers(0, n - 1)) for _ in "ab"))
        for n in range(3, draw(st.integers(4, 11)))
    ]

    def f(*args):
        results = list(args)
        for name, a, b in steps:
            results.append(INSTRUCTIONS[name](results[a], results[b]))
        return sum(np.sum(x * (i + 1)) for i, x in enumerate(results))

    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    return f, [rng.uniform(-1, 1, draw(st.sampled_from(SHAPES))) for _ in range(3)]


def complex_step(f, args):
    """The gradient of an analytic NumPy function, exact to rounding: Im f(x + ih) / h."""
    grads = [np.zeros(np.shape(x)) for x in args]
    for i, grad in enumerate(grads):
        for index in np.ndindex(grad.shape):
            nudged = [np.array(x, complex) for x in args]
            nudged[i][index] += 1e-30j
            grad[index] = f(*nudged).imag / 1e-30
    return grads


def assert_close(actual, expected, tolerance=1e-10):
    for a, b in zip(actual, expected, strict=True):
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)
