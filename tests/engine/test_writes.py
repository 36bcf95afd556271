"""Views and writes mean on Values what they mean on arrays."""

import operator

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tests.helpers import peak_memory
from tinygrad_edu import Value

STEP = 1e-30
picks = st.integers(0, 2**16)

DERIVED = [
    lambda a: a.T,
    lambda a: a[::-1],
    lambda a: a[1:],
    lambda a: a[:2],
    lambda a: a[..., ::2],
    lambda a: a[None],
    lambda a: a[:2, :2] if a.ndim > 1 else a[:9:3],
    lambda a: a[len(a) // 2] if a.ndim > 1 else a,
    lambda a: a[..., 0] if a.ndim > 1 else a,
    lambda a: a[[0, -1]],
    lambda a: a.reshape(-1),
    lambda a: a.reshape(-1, 1),
    lambda a: a.reshape(-1, order="F"),
    lambda a: a.ravel(),
    lambda a: a.flatten(),
    lambda a: a.copy(),
    lambda a: np.copy(a),
    lambda a: a * 0.5,
    lambda a: np.flip(a),
    lambda a: np.moveaxis(a, 0, -1),
    lambda a: np.array_split(a, 2)[0],
    lambda a: np.take(a, 0, axis=0) if a.ndim > 1 else a,
    lambda a: np.tile(a, 1),
    lambda a: np.repeat(a, 1, axis=0),
    lambda a: np.roll(a, 1, axis=0),
    lambda a: np.diagonal(a) if a.ndim > 1 else a,
    lambda a: np.broadcast_to(a, (1, *a.shape)),
    lambda a: np.zeros_like(a),
]
INDICES = [
    lambda a, k: k % len(a),
    lambda a, k: tuple(k % n for n in a.shape),
    lambda a, k: slice(k % len(a), None, 2),
    lambda a, k: (..., k % a.shape[-1]),
    lambda a, k: [k % len(a), 0, k % len(a)],
    lambda a, k: np.arange(a.size).reshape(a.shape) % 97 == k % 5,
    lambda a, k: ...,
]


class SideBySide(RuleBasedStateMachine):
    """The arrays are complex, so that their imaginary parts carry a derivative (a complex step)."""

    @initialize(shape=st.sampled_from([(5,), (3, 4), (2, 3, 2), (600,), (40, 30)]))
    def start(self, shape):
        x, self.direction = np.random.default_rng(0).uniform(-1, 1, (2, *shape))
        self.leaf = Value(x)
        self.pairs = [(x + 1j * STEP * self.direction, self.leaf * 1)]

    def pair(self, k):
        return self.pairs[k % len(self.pairs)]

    def on_both(self, k, j, write):
        (array, value), (other, other_value) = self.pair(k), self.pair(j)
        if array.flags.writeable:
            write(array, other)
            write(value, other_value)
        else:
            with pytest.raises(ValueError, match="read-only"):
                write(value, other_value)

    @rule(k=picks, derive=st.sampled_from(DERIVED))
    def make_a_view_or_a_copy(self, k, derive):
        if derive(self.pair(k)[0]).size:
            self.pairs.append(tuple(map(derive, self.pair(k))))

    @rule(k=picks, j=picks, index=st.sampled_from(INDICES), kind=st.integers(0, 4))
    def write_a_part(self, k, j, index, kind):
        def write(a, other):
            at, number = index(a, j), np.sin(other[tuple(j % n for n in other.shape)])
            if kind == 0:
                a[at] = 0.25
            elif kind == 1:
                a[at] = number
            elif kind == 2:
                a[at] = np.cos(a[at]) * number
            elif kind == 3:
                a[at] *= number
            else:
                np.add.at(a, at, number)

        if kind < 4 or self.pair(k)[0].flags.writeable:  # NumPy's add.at ignores the flag
            self.on_both(k, j, write)

    @rule(k=picks, j=picks, op=st.sampled_from([operator.iadd, operator.isub, operator.imul]))
    def write_the_whole(self, k, j, op):
        self.on_both(k, j, lambda a, other: op(a, np.sin(a + other.mean())))

    @rule(k=picks)
    def read(self, k):
        array, value = self.pair(k)
        assert_allclose(value.data, array.real, atol=1e-12)

    def teardown(self):
        pairs = getattr(self, "pairs", [])
        for array, value in pairs[::-1]:
            assert_allclose(value.detach(), array.real, atol=1e-12)
        if pairs:
            expected, loss = (sum(np.sin(x + 1).sum() for x in side) for side in zip(*pairs))
            loss.backward()
            slope = np.sum(self.leaf.grad * self.direction)
            assert_allclose(slope, expected.imag / STEP, rtol=1e-8, atol=1e-9)


TestSideBySide = SideBySide.TestCase
TestSideBySide.settings = settings(
    max_examples=3 * settings.default.max_examples, stateful_step_count=25
)


@pytest.mark.parametrize(
    "part", [lambda x: x[::2, 3], lambda x: x[:2, :2], lambda x: x[:2].T, lambda x: x[:2].T * 1]
)
@pytest.mark.parametrize("flat", [np.ravel, lambda x: x.reshape(-1), lambda x: x.T.reshape(-1)])
@pytest.mark.parametrize("order", "CF")
def test_a_small_write_does_not_change_what_is_a_view(part, flat, order):
    def f(x):
        x[9, 9] = 0.5
        piece = part(x)
        before = piece.sum()
        flat(piece)[:] = 0
        return x.sum() + piece.sum() * before

    x = np.ones((40, 40), order=order)
    assert tg.value_and_grad(f)(x)[0] == f(x)


@pytest.mark.parametrize(
    "write",
    [
        lambda y, x: np.divide(1, x, out=y, where=x != 0),
        lambda y, x: np.copyto(y, x**2, where=x > 1),
        lambda y, x: np.put(y, [2, -3], x[::2] ** 2),
        lambda y, x: np.putmask(y, x > 0, x[2] ** 2),
        lambda y, x: np.put_along_axis(y, np.array([1]), x[2] ** 3, 0),
        lambda y, x: operator.setitem(y.flat, slice(None, None, 2), np.full(2, x[2], like=x)),
    ],
)
def test_numpys_other_ways_to_write(write):
    def f(x):
        write(y := np.ones_like(x), x)
        return y @ [1, 2, 3]

    x, h = np.array([0.5, 0.0, 2.0]), np.array([1e-6, 0, 2e-6])
    assert_allclose(tg.jvp(f, (x,), (h,)), [f(x), (f(x + h) - f(x - h)) / 2], rtol=1e-6)


@pytest.mark.parametrize("rows", [4, 1000])
def test_the_gradient_of_a_buffer_is_right_or_raises(rows):
    w = Value(np.ones(3))
    buffer = np.zeros((rows, 3), like=w)
    buffer[1] = w * 2
    buffer[1].sum().backward()
    assert buffer[1].grad.tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="not kept") if rows > 4 else np.errstate():
        assert buffer.grad[1].tolist() == [1, 1, 1]


def test_a_view_that_would_lose_a_write_or_a_gradient_refuses_it():
    w = Value(np.ones((2, 2)))
    h, old_row = w * 2, w[0]
    w.data = 5
    with tg.no_grad():
        row = h[0]
        with pytest.raises(ValueError, match="stepped"):
            old_row[:] = 0
    with pytest.raises(TypeError, match="view made there"):
        row *= 2


def normalized_rows(x):
    y = np.exp(x)
    for row in y:
        row /= row.sum()
    return (y**2).sum()


def orbit(x, steps=200):
    path = np.zeros((steps, x.shape[1]), like=x)
    path[0] = x[0]
    for k in range(steps - 1):
        path[k + 1] = path[k] - 0.01 * np.sin(path[k] * x[1])
    return (path**2).mean()


def scattered(x):
    y = np.zeros_like(x)
    y[[0, 0], [1, 1]] = x[1, :2] ** 2
    np.add.at(y, [1, 1], x)
    np.fill_diagonal(y, x[0, 2])
    x[x > 1] *= 0.5
    return (np.tanh(y) * x).sum()


@pytest.mark.parametrize("f", [normalized_rows, orbit, scattered])
def test_a_program_with_writes_is_right_to_second_order_by_every_transform(f):
    x, tangent = np.array([[0.3, 1.2, 0.7], [0.9, 0.4, 1.5]]), np.cos(np.arange(6)).reshape(2, 3)
    before, h = x.copy(), 1e-6 * tangent
    y, slope = tg.jvp(f, (x,), (tangent,))
    assert_allclose([y, slope], [f(x.copy()), (f(x + h) - f(x - h)) / 2e-6], rtol=1e-6)
    assert_allclose(np.sum(tg.grad(f)(x) * tangent), slope)
    curvature = (tg.grad(f)(x + h) - tg.grad(f)(x - h)) / 2e-6
    assert_allclose(np.tensordot(tg.hessian(f)(x), tangent), curvature, atol=1e-7)
    assert_array_equal(x, before)


def test_filling_a_buffer_takes_memory_in_proportion():
    x = np.ones((2, 3))
    short, long = (peak_memory(lambda n=n: tg.grad(orbit)(x, n)) for n in (200, 1000))
    assert long < 7 * short


def test_an_overwritten_entry_is_left_out():
    x = Value([-1.0, 4.0])
    with np.errstate(invalid="ignore"):
        y = np.sqrt(x)
    y[0] = 0
    y.sum().backward()
    assert x.grad.tolist() == [0, 0.25]


@pytest.mark.parametrize("size", [3, 1000])
def test_under_no_grad_a_write_changes_a_parameter_which_stays_one(size):
    w = Value(np.ones(size), label="w")
    earlier, head = (w * w).sum(), w[:2]
    with tg.no_grad():
        w *= 2
        w[0] = 5
    (earlier + head @ head + w[0]).backward()
    assert (w.op, w.label, head.data.tolist()) == (None, "w", [5, 2])
    assert w.grad[:3].tolist() == [2 + 10 + 1, 2 + 4, 2]


def frozen():
    w = Value([1.0, 2.0])
    w.requires_grad = False
    return w


@pytest.mark.parametrize(
    "target, x, mode, message",
    [
        (lambda: Value([1.0, 2.0]), 1, np.errstate, r"no_grad.*p\.copy"),
        (lambda: Value([[1.0, 2.0]])[0], 1, np.errstate, r"no_grad.*p\.copy"),
        (frozen, Value(1.0), np.errstate, "frozen"),
        (lambda: Value([1.0, 2.0]) * 1, 1, tg.no_grad, "Under no_grad"),
        (lambda: Value([1.0, 2.0]) * 1, np.ones((3, 2)), np.errstate, r"\(3, 2\)"),
    ],
)
@pytest.mark.parametrize("write", [operator.iadd, lambda v, x: operator.setitem(v, ..., x)])
def test_a_write_that_would_lose_a_gradient_is_refused_whole(target, x, mode, message, write):
    v = target()
    with mode(), pytest.raises((TypeError, ValueError), match=message):
        write(v, x)
    assert v.data.tolist() == [1, 2]


def test_assigning_data_is_no_write_so_earlier_views_keep_their_numbers():
    for change in (
        lambda w: setattr(w, "data", 5),
        lambda w: setattr(w, "data", w.data.__iadd__(4)),
    ):
        w = Value(np.ones((2, 2)))
        row = w[0]
        change(w)
        assert (row.data.tolist(), w.data[0].tolist()) == ([1, 1], [5, 5])


@pytest.mark.parametrize("rows", [2, 500])
def test_a_write_to_the_data_of_a_view_reaches_its_parent(rows):
    w = Value(np.ones((rows, 2)))
    w[0].data[0] = 5
    w.T.data[1, 1] = 7
    assert w.data[:2].tolist() == [[5, 1], [1, 7]]


def test_an_array_that_no_longer_stands_for_a_value_is_read_only():
    w = Value([1.0, 2.0])
    (w * w).sum().backward()
    data, grad = w.data, w.grad
    w.data, w.grad = 0, None
    assert (data.tolist(), grad.tolist()) == ([1, 2], [2, 4])
    assert not data.flags.writeable and not grad.flags.writeable


def test_a_scalar_is_rebound_unless_it_is_a_parameter_in_training():
    p = total = Value(6.0)
    total += 1
    total.backward()
    with pytest.raises(TypeError, match="p.data -="):
        p -= 1
    with tg.no_grad():
        alias = p
        alias -= 2 * p.grad
    assert (alias is p, p.data, total.data) == (True, 4, 7)


def test_a_buffers_gradient_is_never_given_without_the_use_of_one_row():
    w = Value(np.ones(3))
    buffer = np.zeros((1000, 3), like=w)
    buffer[1] = w * 2
    assert buffer.requires_grad
    (buffer[1].sum() + buffer.sum()).backward()
    assert w.grad.tolist() == [4, 4, 4]
    with pytest.raises(ValueError, match="not kept"):
        assert buffer.grad[1].tolist() == [2, 2, 2]


@pytest.mark.parametrize("rows", [4, 1000])
def test_a_write_keeps_an_earlier_change_to_data(rows):
    v = Value(np.zeros(rows)).detach()
    v.data[0] = 7
    v[1] = 8
    assert v.data[:3].tolist() == [7, 8, 0]


@pytest.mark.parametrize("size", [2, 1000])  # in the larger one, a write is only noted at first
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "part",
    [lambda a: a[..., 1], lambda a: a[1:2].squeeze(), lambda a: a[1:2].reshape(()), lambda a: a[1]],
)
def test_a_part_with_no_axes_is_a_view_just_when_numpys_is(part, dtype, size):
    def f(x):
        state = x * np.ones(size, dtype)
        state[0] = 0
        entry = part(state)
        entry *= x
        state[1] += x
        entry *= x
        return state[1] + entry

    assert tg.value_and_grad(f)(dtype(2))[0] == f(dtype(2))
    assert tg.gradcheck(f, dtype(2), order=2)
    xs, jitted = np.arange(3, dtype=dtype), tg.jit(tg.grad(f))
    assert (
        tg.vmap(tg.grad(f))(xs).tolist() == [jitted(x) for x in xs] == [tg.grad(f)(x) for x in xs]
    )
