"""The loops give NumPy's numbers on any processor, and touch no memory but their own."""

import ctypes
import mmap
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tests.compiler.native.graphs import assert_native_is_eager, lowered
from tests.helpers import absent
from tinygrad_edu import Value, nn

each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])
RNG = np.random.default_rng(0)


@each_dtype
def test_series_are_right_to_the_last_digits(dtype, each_processor):
    functions, info, rng = [np.exp, np.tanh, np.log, np.log1p], np.finfo(dtype), RNG.spawn(1)[0]
    edges = [0, np.inf, np.nan, 1, info.max, info.max / 1.5, info.tiny, info.smallest_subnormal]
    sizes = np.exp(rng.uniform(np.log(float(info.smallest_subnormal)), np.log(info.max / 2), 2000))
    x = np.concatenate([*(rng.random(1000) * n for n in (2, 30, 800)), sizes, edges]).astype(dtype)
    x = np.concatenate([x, -x])
    pieces = np.split(x, 32)  # a longer logarithm would be left to NumPy
    program = lowered(lambda x: [function(x) for function in functions], pieces[0])
    assert program.is_all_native
    results = np.concatenate([program(piece) for piece in pieces], axis=1)
    for f, ours in zip(functions, results):
        with np.errstate(all="ignore"):
            expected = f(x.astype(np.longdouble)).astype(dtype)
        assert_allclose(ours, expected, rtol=4 * info.eps, atol=info.smallest_subnormal)
        assert_array_equal(np.signbit(ours[x == 0]), np.signbit(expected[x == 0]))


@each_dtype
def test_products_of_awkward_shapes(dtype, each_processor):
    shapes = [(7, 5, 19), (3, 40, 21), (1, 9, 13), (13, 9, 1), (17, 1, 3), (16, 70, 130)]
    arrays = [RNG.normal(size=s).astype(dtype) for m, k, n in shapes for s in ((m, k), (n, k))]

    def products(*arrays):
        return [a @ b.T + b[:, 0] for a, b in zip(arrays[::2], arrays[1::2])]

    assert assert_native_is_eager(products, arrays).is_all_native


def test_reductions_and_indices_on_each_processor(each_processor):
    def f(x, i):
        rows = np.floor(x[i] * 3)
        return [x.sum(0), x.max(1), (x * x).mean(), rows, x[i, i], tg.grad(lambda x: x[i].sum())(x)]

    arrays = [RNG.normal(size=(5, 37)), np.array([4, -5, 4], np.int32)]
    assert assert_native_is_eager(f, arrays).is_all_native


def test_a_large_product_is_left_to_blas():
    a = RNG.normal(size=(200, 200))
    assert not assert_native_is_eager(lambda a: [np.tanh(a @ a.T + a[0])], [a]).is_all_native


@pytest.mark.parametrize(
    "index, arrays_come_first",
    [
        (lambda i, j: (i, j), True),
        (lambda i, j: (i, ..., None, 1), True),
        (lambda i, j: (j, 0, slice(None, None, -2)), True),
        (lambda i, j: (i[0, 0], j[0]), True),
        (lambda i, j: (i, slice(None), j), False),
        (lambda i, j: (slice(None), i, j), False),
        (lambda i, j: (0, slice(None, None, -2), i), False),
    ],
)
def test_index_arrays_land_where_numpy_puts_them(index, arrays_come_first):
    def f(x, i, j):
        return [x[index(i, j)], tg.grad(lambda x: np.sum(x[index(i, j)] ** 2))(x)]

    arrays = [RNG.normal(size=(3, 4, 5)), np.array([[0], [-1], [0]]), np.array([1, 2], np.uint8)]
    assert assert_native_is_eager(f, arrays).is_all_native == arrays_come_first


def test_overlapping_slices_are_not_read_before_they_are_written():
    def f(x):
        y = np.exp(x)
        z = y.copy()
        z[1:] = y[:-1] * 2
        z[:-1] += z[1:]
        return [z, y + y[::-1], y - y.mean(), tg.grad(lambda x: np.sum(x[1:] * x[:-1] ** 2))(x)]

    assert_native_is_eager(f, [RNG.normal(size=21)])


def test_a_scalar_goes_ahead_of_a_loop_only_if_it_does_not_need_it():
    def f(x, s):
        y = np.exp(x)
        return [y * (s + 1) + y[0] * 2, y * y + (y.sum() + x[:0].sum()) * s]

    assert_native_is_eager(f, [RNG.normal(size=9), np.array(2.0)], [np.ones(9), np.array(3.0)])


def test_two_slices_of_one_matrix_are_rearranged_apart():
    arrays = [RNG.normal(size=(20, 6)), RNG.normal(size=(16, 6))]
    assert_native_is_eager(lambda x, w: [x @ w[:8].T, x @ w[8:].T], arrays)


def test_a_long_program_is_cut_into_short_blocks_since_llvm_is_slow_on_long_ones(monkeypatch):
    def f(x):
        for _ in range(300):
            x = np.tanh(x[::-1] + 0.1)
        return [x]

    lowered(lambda x: [x], np.ones(3))  # which skips the test if llvmlite is missing
    from tinygrad_edu.compiler.native import program

    texts, machine_code = [], program.machine_code
    monkeypatch.setattr(program, "machine_code", lambda ir: texts.append(ir) or machine_code(ir))
    assert_native_is_eager(f, [RNG.normal(size=3)])
    calls = [block.count("call void @kernel") for block in texts[0].split("br ")]
    assert sum(calls) >= 300 and max(calls) <= 64


def test_a_long_float32_sum_does_not_drift():
    x = np.full((1_000_000, 2), 0.1, np.float32)
    assert_allclose(lowered(lambda x: [x.sum(0)], x)(x)[0], 100_000, rtol=1e-7)


@pytest.mark.parametrize("bad", [3, -4, 2**40, -(2**63), 2**63 - 1])
def test_an_index_out_of_range_fails_a_check_and_then_raises_as_in_numpy(bad):
    def f(x, i):
        return [x[i], tg.grad(lambda x: x[i].sum())(x)]

    x, good, jitted = np.ones((3, 2)), np.array([0, 2]), tg.jit(f, native=True)
    program = lowered(f, x, good)
    with pytest.raises(FloatingPointError):
        program(x, np.array([0, bad]))
    assert_array_equal(program(x, good)[1], jitted(x, good)[1])
    with pytest.raises(IndexError):
        jitted(x, np.array([0, bad]))


@pytest.mark.parametrize("label", [3, -1, 0.5, np.nan, np.inf])
def test_a_bad_label_gets_the_eager_error(label):
    w = Value(np.ones((2, 3)))
    backprop = tg.compile(lambda labels: nn.cross_entropy(w, labels), native=True)
    assert backprop(np.array([0.0, 2])) == backprop(np.array([1.0, 2])) == pytest.approx(np.log(3))
    with pytest.raises(ValueError, match="out of range"):
        backprop(np.array([0.0, label]))


@pytest.mark.parametrize("x", [np.ones(3), np.ones(4, np.float32), np.ones(4, ">f8"), None, "abcd"])
def test_arrays_that_it_was_not_made_for_never_reach_machine_code(x):
    with pytest.raises(TypeError, match="takes arrays"):
        lowered(lambda x: [x * 2], np.ones(4))(x)


def at_the_end_of_a_page(x):
    """A copy of `x`, such that reading one byte past it would end the process."""
    if sys.platform == "win32":
        absent("there is no mprotect")
    memory = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    beyond = ctypes.c_void_p(memory.ctypes.data + mmap.PAGESIZE)
    assert not ctypes.CDLL(None).mprotect(beyond, mmap.PAGESIZE, 0)
    copy = memory[mmap.PAGESIZE - x.nbytes : mmap.PAGESIZE].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


@each_dtype
def test_a_row_that_does_not_fill_a_register_is_not_read_past_its_end(dtype, each_processor):
    arrays = [RNG.normal(size=(3, n)).astype(dtype) for n in (3, 7, 13)]

    def f(*arrays):
        return [y for x in arrays for y in (x * 2, x.sum(0), arrays[0] @ x)]

    assert_native_is_eager(f, arrays, map(at_the_end_of_a_page, arrays))


def test_results_are_new_arrays_that_later_calls_leave_alone():
    x = np.arange(3.0)
    f = lowered(lambda x: (x, x[1:], x * 2, x * 2), x)
    results = [*f(x), *f(x + 5)]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(results) for b in [x, *results[:i]])
    assert_array_equal(results[2], [0, 2, 4])


def test_threads_do_not_share_scratch_memory():
    x = RNG.normal(size=(100, 100))
    program = lowered(lambda x: [np.tanh(x @ x) @ x], x)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: program(x * k)[0], range(40)))
    assert_allclose(results, [np.tanh(k * k * x @ x) @ x * k for k in range(40)], atol=1e-7)


def test_a_users_op_runs_in_numpy_and_may_keep_its_input():
    kept = []

    def forward(x):
        kept.append(np.asarray(x))
        return np.cbrt(kept[-1])

    root = tg.Op("root", forward, lambda g, y, x: g / (3 * y * y))
    program = lowered(lambda x: [root(x * 2) + 1], np.ones(2))
    assert_allclose([program(np.full(2, n))[0] for n in (4.0, 13.5)], [[3, 3], [4, 4]])
    assert_array_equal(kept[-2:], [[8, 8], [27, 27]])
