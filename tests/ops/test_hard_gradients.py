"""Gradients that are easy to get wrong in silence. Each expected value is worked out by hand."""

import math
import warnings

import numpy as np
import pytest
from numpy import inf, nan
from numpy.linalg import det, norm
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tinygrad_edu import Value, nn


def by_backward(f, args):
    leaves = [Value(x) for x in args]
    f(*leaves).backward()
    return [leaf.grad for leaf in leaves]


def by_grad(f, args):
    return tg.grad(f, range(len(args)))(*args)


@pytest.fixture(params=[by_backward, by_grad])
def gradients(request):
    """The gradients of the sum of f(*args). NumPy's warnings about the forward pass are off."""

    def compute(f, *args):
        with np.errstate(all="ignore"):
            return request.param(lambda *xs: np.sum(f(*xs)), args)

    return compute


@pytest.fixture
def check(gradients):
    """check(f, (argument, its gradient), ...)"""

    def compare(f, *pairs):
        args, expected = zip(*pairs)
        for ours, right in zip(gradients(f, *args), expected, strict=True):
            assert np.shape(ours) == np.shape(right)
            assert_allclose(ours, right, rtol=1e-11, atol=0 if np.all(right) else 1e-14)

    return compare


def digits(y):
    """Weigh the entries by 1, 10, 100, ..., so that a gradient's digits say where each went."""
    return np.ravel(y) @ 10.0 ** np.arange(y.size)


def test_a_value_used_twice_collects_both_gradients(check):
    check(lambda x: x * x * x - x, (2.0, 11))
    check(lambda x: (h := x + 1) / (h * h), (1.0, -0.25))
    check(lambda a: np.trace(a @ a), ([[1, 2], [0, 5]], [[2, 0], [4, 10]]))
    check(lambda a: det(a) * np.linalg.inv(a)[0, 1], ([[3, 1], [4, 2]], [[0, -1], [0, 0]]))


def test_shared_values_are_visited_once_however_many_paths_there_are(check):
    def averaged(x):
        for _ in range(100):
            x = x / 2 + x / 2
        return x

    check(averaged, (7.0, 1))


def test_a_graph_may_be_deeper_than_the_call_stack(check):
    check(lambda x: sum([x] * 5000), (0.5, 5000))


def test_broadcasting_sums_the_gradient_back_down(check):
    check(lambda c, r: digits(c - r), ([[5], [6]], [[11], [1100]]), ([7, 8], [-101, -1010]))
    check(lambda u, v: u * v, ([[[2]]], [[[12]]]), ([3, 4, 5], [2, 2, 2]))
    check(lambda w: np.ones((4, 5, 2)) @ w, ([[1], [2]], [[20], [20]]))
    check(lambda w: w @ np.ones((4, 2, 3)), ([[1, 2]], [[12, 12]]))
    check(lambda a, b: digits(np.where([True, False, False], a, b)), (1.0, 1), ([2], [110]))


def test_a_repeated_index_counts_each_time(check):
    check(lambda x: digits(x[[1, 1, -2, 2]]), ([4, 5, 6], [0, 111, 1000]))
    check(lambda x: digits(x[[4, -1]]), ([1, 2, 3, 4, 5], [0, 0, 0, 0, 11]))
    check(lambda m: digits(m[:, [1, 1]]), ([[1, 2], [3, 4]], [[0, 11], [0, 1100]]))
    check(lambda x: digits(np.take(x, [0, 2, 5], mode="wrap")), ([8, 9], [11, 100]))
    check(
        lambda m: digits(np.take_along_axis(m, np.array([[1], [1]]), 0)), ([[1], [2]], [[0], [11]])
    )


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_many_rows_of_a_large_table_count_each_time(dtype):
    rng = np.random.default_rng(0)
    table, rows = tg.Value(np.zeros((100, 6, 7))), rng.integers(-100, 100, (5, 8)).astype(dtype)
    seed, expected = rng.normal(size=(5, 8, 6, 7)), np.zeros((100, 6, 7))
    table[rows].backward(seed)
    for place in np.ndindex(rows.shape):
        expected[rows[place]] += seed[place]
    assert_allclose(table.grad, expected)


def test_a_large_einsum_of_three_agrees_with_its_products(gradients):
    rng = np.random.default_rng(0)
    x, forms = rng.normal(size=(40, 20)), rng.normal(size=(10, 20, 20))
    planned = gradients(lambda x, forms: np.einsum("bi,oij,bj->bo", x, forms, x) ** 2, x, forms)
    by_products = gradients(lambda x, forms: (x @ forms * x).sum(axis=-1) ** 2, x, forms)
    for ours, expected in zip(planned, by_products):
        assert_allclose(ours, expected)


def test_the_median_of_a_row_with_a_nan_is_nan():
    rows = [[1, nan, 2, 3], [4, 1, 3, 2]]
    assert_allclose(np.median(Value(rows), axis=1).data, [nan, 2.5])


def test_einsum_labels_may_repeat_stand_alone_or_have_length_one(check):
    check(lambda a: digits(np.einsum("jj->j", a)), ([[1, 2], [3, 4]], [[1, 0], [0, 10]]))
    check(lambda a, b: np.einsum("i,j->", a, b), ([1, 2], [12, 12]), ([3, 4, 5], [3, 3, 3]))
    check(lambda a, b: digits(np.einsum("i,i->i", a, b)), ([2], [43]), ([3, 4], [2, 20]))


def test_a_planned_einsum_does_not_overflow_small_integers(check):
    pixels = np.full(300, 200, np.uint8)
    check(lambda x: np.einsum("i,i,j", pixels, pixels, x), (np.ones(300), np.full(300, 12e6)))


def test_matrices_need_not_be_square(check):
    wide = np.ones((2, 3))
    check(lambda a: np.trace(a, 1), (wide, [[0, 1, 0], [0, 0, 1]]))
    check(lambda a: digits(np.diag(a.T)), (wide, [[1, 0, 0], [0, 10, 0]]))
    check(lambda a: np.triu(a, 1), (wide, [[0, 1, 1], [0, 0, 1]]))


def test_negative_axes_count_from_the_end(check):
    tall = np.ones((3, 1, 2))
    moved = [[[1, 1000]], [[10, 10_000]], [[100, 100_000]]]
    check(lambda x: digits(np.transpose(x, (-2, -1, 0))), (tall, moved))
    check(lambda x: digits(np.mean(x, (-3, -2))), (tall, np.full((3, 1, 2), [1 / 3, 10 / 3])))
    check(lambda m: digits(np.tensordot(m, [2, 3], (-2, -1))), (np.eye(2), [[2, 20], [3, 30]]))
    check(lambda x: digits(np.cumsum(np.stack([x, x], -1), -1)), ([1, 2], [21, 2100]))


def test_empty_arrays_have_empty_gradients_and_send_zeros(check):
    check(lambda a, b: digits(np.hstack([b, a])), (np.ones(0), np.ones(0)), ([3, 4], [1, 10]))
    check(lambda w: np.tanh(np.ones((0, 2)) @ w), ([1, 2], [0, 0]))
    check(lambda x, s: np.prod(x) * s, (np.ones(0), np.ones(0)), (3.0, 1))


def test_ties_share_equally_and_corners_are_level(check):
    check(lambda m: digits(m.min(axis=1)), ([[2, 2], [3, 1]], [[0.5, 0.5], [0, 10]]))
    check(lambda x: np.minimum(x, 5), ([4, 5, 6], [1, 0.5, 0]))
    check(lambda x: np.maximum(x, x), (3.0, 1))
    check(lambda x: abs(x - 1), ([0, 1, 2], [-1, 0, 1]))


def test_softplus_has_slope_a_half_at_zero_and_never_overflows(check):
    check(nn.softplus, ([-2000, 0, 2000], [0, 0.5, 1]))
    check(lambda x: np.logaddexp(x, 0), (-50.0, 1 / (1 + math.exp(50))))
    check(lambda x: np.log1p(np.exp(-abs(x))) - np.minimum(x, 0), (0.0, -0.5))


def test_products_may_hold_zeros(check):
    check(np.prod, ([3, 7, 0], [0, 0, 21]))
    check(lambda m: m.prod(0), ([[0, 2, 0], [0, 3, 4]], [[0, 3, 4], [0, 2, 0]]))
    check(lambda x: digits(np.cumprod(x)), ([0, 2, 3, 0], [621, 0, 0, 0]))


def test_products_may_leave_the_range_of_floats_on_the_way(check):
    check(np.prod, ([1e-180, 1e-170], [1e-170, 1e-180]))
    check(np.prod, ([1e150, 1e150, 1e-200, 1e-200], [1e-250, 1e-250, 1e100, 1e100]))
    check(det, ([[1e-170, 2e-170], [3e-170, 4e-170]], [[4e-170, -3e-170], [-2e-170, 1e-170]]))


def test_powers_of_zero_and_of_negative_numbers(check):
    check(lambda x: x**0 + 5 * x**1 + x**2, (0.0, 5))
    check(lambda x: digits(x ** np.arange(3)), (0.0, 10))
    check(lambda x: x**-3, (-1.0, -3))
    check(lambda p: 0.0**p, ([0.5, 3], [0, 0]))


def test_entries_that_selection_left_out_contribute_nothing(check):
    check(lambda x: np.where(x > 0, x * np.log(x), 0), ([-2, 0, 1], [0, 0, 1]))
    check(lambda x: np.where(x != 0, np.expm1(x) / x, 1), ([0], [0]))
    check(lambda x: np.where(x > 30, x, np.log1p(np.exp(x))), ([0, 900], [0.5, 1]))
    check(lambda x: (1 / x)[::2], ([1, 0, 2], [-1, 0, -0.25]))
    check(lambda x: nn.relu(x) ** 0.5, ([-9, 9], [0, 1 / 6]))
    check(lambda x: np.arcsin(np.clip(x, -1, 1)), ([0, 2], [1, 0]))
    check(lambda x: np.max(np.log(x)), ([0, 5], [0, 0.2]))
    check(lambda x: np.sort(np.log(x))[1:], ([4, 0, 2], [0.25, 0, 0.5]))
    check(lambda m: np.trace(np.sqrt(m)), ([[1, -1], [0, 4]], [[0.5, 0], [0, 0.25]]))
    check(lambda m: np.tril(np.log(m)), ([[1, 0], [2, 4]], [[1, 0], [0.5, 0.25]]))


def test_missing_data_that_is_left_out_contributes_nothing(check):
    readings = np.array([nan, 3, 5])
    check(lambda c: ((c - readings) ** 2)[~np.isnan(readings)], (1.0, -12))
    check(lambda c: np.nanmean((c - readings) ** 2), (1.0, -6))
    check(lambda c: np.nan_to_num(c * readings), (1.0, 8))


@pytest.mark.parametrize("order", [None, 1, 3, 0.5, inf])
def test_a_norm_has_gradient_zero_at_zero(check, order):
    check(lambda m: norm(m, order, axis=-1), ([[0, 0], [0, -2]], [[0, 0], [0, -1]]))


def test_equal_numbers_are_a_minimum_of_their_spread(check):
    check(np.std, ([0.1, 0.1, 0.1], [0, 0, 0]))
    check(lambda a, b: np.hypot(a, b), (0.0, 0), (0.0, 0))


def test_large_and_impossible_logits(check):
    check(nn.logsumexp, ([5000, 5000, -5000], [0.5, 0.5, 0]))
    check(lambda z: nn.log_softmax(z)[0], ([0, -inf, 900], [1, 0, -1]))
    check(lambda z: np.log(np.sum(np.exp(z - z.max()))) + z.max(), ([800, 800], [0.5, 0.5]))
    check(np.logaddexp, (-4.0, 1), (-inf, 0))
    check(nn.sigmoid, ([-2000, 0, 2000], [0, 0.25, 0]))


def test_no_rule_squares_a_number_that_would_overflow_or_vanish(check):
    check(np.divide, (8e250, 5e-241), (2e240, -2e-230))
    check(np.divide, (1e-190, 1e180), (1e-180, -1e170))
    check(np.hypot, (5e200, 5 / 13), (12e200, 12 / 13))
    check(np.arctan2, (1e-200, 5e199), (1e-200, -5e199))
    check(np.arcsinh, (1e200, 1e-200))
    check(np.arccosh, (1e200, 1e-200))
    check(norm, ([5e-200, 12e-200], [5 / 13, 12 / 13]))
    check(np.expm1, (-60.0, math.exp(-60)))


@pytest.mark.parametrize(
    ("f", "x", "limit"),
    [
        (lambda c: np.sin(np.arccos(c)) ** 2, 1.0, -2),
        (lambda x: np.cbrt(x) ** 3, 0.0, 1),
        (lambda x: np.exp(np.log(x)), 0.0, 1),
        (lambda x: 1 / (1 + np.exp(x)), 800.0, 0),
        (lambda x: np.logaddexp(np.logaddexp(x, x), 0), -inf, 0),
        (lambda x: (np.array([[1, nan], [4, 0]]) @ np.stack([x, x]))[1], 1.0, 4),
    ],
)
def test_zero_times_infinity_is_the_limit_or_nan_with_one_warning(gradients, f, x, limit):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        (slope,) = gradients(f, x)
    if np.isnan(slope):
        assert [warning.category for warning in caught] == [RuntimeWarning]
    else:
        assert (slope, caught) == (pytest.approx(limit), [])


def test_integers_are_differentiated_as_floats(check):
    check(lambda n: n**-2 + n / 8, (np.array([1, 2]), [-1.875, -0.125]))


def test_float32_stays_float32(gradients):
    (g,) = gradients(lambda x: 3 * x**2 / 2 + np.maximum(x, 0.0), np.float32([0.5, -1]))
    assert (g.dtype, g.tolist()) == (np.float32, [2.5, -3])


def test_a_narrow_constant_costs_no_precision(check):
    third = np.float16([1 / 3])
    exact = float(third[0])
    check(lambda p: third**p, (3.0, exact**3 * math.log(exact)))
    check(lambda x: x**third, (5.0, exact * 5 ** (exact - 1)))


def test_an_ndarray_may_stand_on_the_left(check):
    left = np.array([6.0, 9.0])
    check(lambda x: left - x + left / x, ([1, 3], [-7, -2]))
    check(lambda x: left @ x, ([[1], [1]], [[6], [9]]))
    check(lambda x: left**x, (0.0, math.log(54)))
    check(lambda x: left % x, (4.0, -3))


def test_a_small_singular_matrix_has_its_cofactors_as_gradient(check):
    check(det, ([[1, 3], [2, 6]], [[6, -2], [-3, 1]]))
    check(det, ([[0]], [[1]]))


def test_a_large_singular_matrix_has_them_too(check):
    check(det, (np.diag([0, *[2] * 9]), np.diag([512, *[0] * 9])))


def test_the_log_of_a_singular_determinant_is_refused_by_name(gradients):
    with pytest.raises(np.linalg.LinAlgError, match="slogdet.*singular"):
        gradients(lambda a: np.linalg.slogdet(a).logabsdet, np.ones((5, 5)))


def test_a_nan_that_is_passed_on_gets_the_gradient(check):
    for f in (nn.relu, lambda x: np.maximum(0, x), lambda x: np.minimum(x, 9).clip(0, 9)):
        check(f, ([nan, -1, 1], [1, 0, 1]))
    check(lambda c: np.nanmean(nn.relu(c * np.array([nan, 3, -5]))), (1.0, 1.5))


def test_a_state_that_cannot_be_reached_sends_no_nan(check):
    check(lambda x: np.logaddexp(np.logaddexp(x - inf, x - inf), 3 * x), (1.0, 3))


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (np.prod, [0, 5, 0], [[0, 0, 5], [0, 0, 0], [5, 0, 0]]),
        (lambda x: np.cumprod(x).sum(), [0, 0, 2], [[0, 3, 0], [3, 0, 0], [0, 0, 0]]),
        (lambda x: np.sum(x ** np.arange(3)), [0, 0, 0], np.diag([0, 0, 2])),
        (lambda x: x[0] ** x[1], [0, 2], [[2, 0], [0, 0]]),
        (lambda x: det(x.reshape(2, 2)), [0.1, 0.3, 0.7, 2.1], np.diag([1, -1, -1, 1])[::-1]),
    ],
)
def test_second_derivatives_are_right_at_zeros_too(f, x, expected):
    assert_allclose(tg.hessian(f)(x), expected, atol=1e-14)
