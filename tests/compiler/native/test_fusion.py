"""However ops are chained, sharing loops and reusing memory changes no result."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_edu as tg
from tests.compiler.native.graphs import assert_native_is_eager


def overwritten(a, b, i):
    a = a.copy()
    a[1:] = b[:-1]
    a[i[0], i[-1]] = b[0, 0]
    return a


# Each makes a square matrix from two others and some row numbers, and keeps its size in bounds.
MOVES = [
    lambda a, b, i: np.tanh(a * b + a),
    lambda a, b, i: np.where(a > b, a, b / 2),
    lambda a, b, i: a.T,
    lambda a, b, i: a[::-1] - b[:, ::-1] / 2,
    lambda a, b, i: a - b.mean(axis=0),
    lambda a, b, i: a - b.mean(axis=1, keepdims=True),
    lambda a, b, i: a / (1 + np.sum(b**2)) + b,
    lambda a, b, i: np.tanh(a @ b + b),
    lambda a, b, i: np.tanh(a.T @ b + a @ b.T),
    lambda a, b, i: np.tanh(a @ b[0]) * b,
    lambda a, b, i: a[i] + b[i, i],
    lambda a, b, i: np.concatenate([a[:, :1], b[:, 1:]], axis=1),
    lambda a, b, i: a.T.reshape(-1)[::-1].reshape(a.shape),
    lambda a, b, i: np.cumsum(a, axis=0) / len(a),  # which runs in NumPy
    overwritten,
]
steps = st.tuples(st.sampled_from(MOVES), st.integers(1, 3), st.integers(1, 4))


@settings(max_examples=settings.default.max_examples // 4)
@given(st.lists(steps, min_size=3, max_size=8), st.sampled_from([3, 9, 2, 1]), st.integers(0, 99))
def test_a_random_program_and_its_gradient(program, size, seed):
    def chain(x, y, rows):
        made = [x, y, x, y]
        for move, first, second in program:
            made.append(move(made[-first], made[-second], rows))
        return made

    def f(x, y, rows):
        slopes = tg.grad(lambda x, y: np.sum(chain(x, y, rows)[-1] ** 2), (0, 1))(x, y)
        return [*chain(x, y, rows)[-3:], *(g + 0 * x for g in slopes)]

    rng = np.random.default_rng(seed)
    draws = [[*rng.normal(size=(2, size, size)), rng.integers(size, size=size)] for _ in range(2)]
    assert_native_is_eager(f, *draws)
