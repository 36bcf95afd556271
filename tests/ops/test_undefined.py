"""Where a derivative is hard to reach, it is right, or it is NaN with a warning."""

import numpy as np
import pytest
from numpy.linalg import det, eigh, eigvalsh, norm, pinv, qr, svd
from numpy.testing import assert_allclose
from scipy import special

import tinygrad_edu as tg
from tests.helpers import peak_memory

rng = np.random.default_rng(0)


def of_rank(rank, size):
    return rng.normal(size=(size, rank)) @ rng.normal(size=(rank, size))


def slopes(f, x, step=1e-6):
    nudges = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([f(x + h) - f(x - h) for h in nudges], x.shape) / (2 * step)


def assert_nan_with_a_warning(compute):
    with pytest.warns(RuntimeWarning, match="NaN"):
        assert np.isnan(compute()).any()


@pytest.mark.parametrize("length", [norm, np.std, lambda x: np.hypot(x[0], x[1])])
def test_the_hessian_of_a_squared_length_at_zero_is_not_zero(length):
    def f(x):
        return length(x) ** 2

    assert tg.grad(f)(np.zeros(2)).tolist() == [0, 0]
    assert_nan_with_a_warning(lambda: tg.hessian(f)(np.zeros(2)))
    assert_nan_with_a_warning(lambda: tg.jvp(tg.grad(f), (np.zeros(2),), (np.array([1.0, 0]),))[1])


def test_a_length_that_stays_zero_spoils_no_hessian():
    def distances(x):
        return norm(x[:, None] - x, axis=-1).sum()

    points = np.array([[0.0, 0], [2, 0]])
    assert_allclose(tg.hessian(distances)(points)[0, :, 0], [[0, 0], [0, 1]])


@pytest.mark.parametrize(("rank", "size"), [(4, 5), (3, 5), (6, 8), (12, 12)])
def test_the_hessian_of_det_is_a_smaller_det(rank, size):
    a = of_rank(rank, size)
    assert_allclose(tg.hessian(det)(a)[0, 0, 1, 1], det(a[2:, 2:]), rtol=1e-8)


def test_a_long_stack_of_dets_has_the_gradient_of_each_alone():
    stack = np.array([of_rank(3 + i % 2, 4) for i in range(600)])
    each = [tg.grad(det)(a) for a in stack[:6]]
    assert_allclose(tg.grad(lambda a: det(a).sum())(stack)[:6], each, atol=1e-10)


def test_a_large_det_of_low_rank_has_a_gradient_but_no_hessian():
    a = of_rank(8, 9)
    assert_allclose(tg.grad(det)(a)[0, 0], det(a[1:, 1:]))
    assert_nan_with_a_warning(lambda: tg.hessian(det)(a))


def test_a_cumprod_whose_rule_overflows_is_not_infinite():
    assert_nan_with_a_warning(lambda: tg.grad(lambda x: x.cumprod()[-1])([1e-300, 1, 1e200, 1e200]))


ROTATION = qr(rng.normal(size=(3, 3))).Q
REPEATED = ROTATION @ np.diag([1.0, 1, 3]) @ ROTATION.T
WEIGHTS = rng.normal(size=(3, 3))


@pytest.mark.parametrize("a", [REPEATED, np.diag([1.0, 1, 3])])
@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.log(eigvalsh(a)).sum(),
        lambda a: (eigh(a).eigenvalues ** 3).sum(),
        lambda a: (eigh(a).eigenvectors[:, -1] @ WEIGHTS[0]) ** 2,
        lambda a: (svd(a).S ** 3).sum() + norm(a, "nuc") + norm(a, 2),
        lambda a: (svd(a).U[:, 0] @ WEIGHTS[0]) ** 2,
        lambda a: (pinv(a) * WEIGHTS).sum(),
    ],
)
def test_what_does_not_use_the_vectors_of_a_repeated_value_is_right(f, a):
    assert_allclose(tg.grad(f)(a), slopes(f, a), atol=1e-6)


def matrix_log(a):
    values, vectors = eigh(a)
    return (vectors * np.log(values)) @ vectors.T


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: eigh(a).eigenvectors[:, 0], REPEATED),
        (matrix_log, np.eye(3)),
        (lambda a: svd(a).Vh[-1], REPEATED),
        (lambda a: svd(a[:, :1]).U[:, -1], WEIGHTS),  # one of two ways to complete the basis
        (lambda a: qr(a).Q, np.ones((3, 3))),
        (lambda a: pinv(a, 0.5), REPEATED),
        (lambda a: tg.grad(lambda b: (eigvalsh(b) ** 2).sum())(a), REPEATED),
    ],
)
def test_what_has_no_slope_is_nan(f, a):
    assert_nan_with_a_warning(lambda: tg.grad(lambda a: (f(a) * WEIGHTS).sum())(a))


def test_the_warning_says_that_values_repeat():
    with pytest.warns(RuntimeWarning, match="vectors_of_repeated_values"):
        tg.grad(lambda a: eigh(a).eigenvectors.sum())(np.eye(2))


def test_least_squares_has_numpys_four_results_and_their_slopes():
    def f(a):
        x, residuals, rank, s = np.linalg.lstsq(a, np.arange(4.0))
        return x.sum() + residuals.sum() + rank * s[0]

    a = rng.normal(size=(4, 2))
    value, gradient = tg.value_and_grad(f)(a)
    assert_allclose(value, f(a))
    assert_allclose(gradient, slopes(f, a), atol=1e-6)
    assert np.linalg.lstsq(tg.Value(np.ones((4, 2))), np.ones(4))[1].shape == (0,)


@pytest.mark.parametrize("shape", [(2000, 3), (3, 2000)])
def test_a_long_matrix_is_never_squared_on_its_long_side(shape):
    def f(a):
        return pinv(a).sum() + svd(a, False).U.sum() + qr(a).Q.sum()

    a = rng.normal(size=shape)
    assert peak_memory(lambda: tg.grad(f)(a)) < 100 * a.nbytes


def test_sinc_keeps_its_digits_near_zero():
    assert_allclose(tg.hessian(np.sinc)(0.0), -(np.pi**2) / 3)
    assert_allclose(tg.grad(np.sinc)(1e-9), -1e-9 * np.pi**2 / 3)


def test_the_far_tail_of_the_normal_distribution_has_a_slope():
    assert_allclose(tg.grad(special.log_ndtr)(-1e9), 1e9)


def test_the_shape_of_an_incomplete_gamma_function_is_refused_by_name():
    with pytest.raises(TypeError, match="gammainc, in its argument a"):
        tg.grad(special.gammainc)(2.0, 1.0)


def test_a_cube_of_many_entries_is_numpys_to_rounding():
    x = rng.normal(size=500)
    value, gradient = tg.value_and_grad(lambda x: (x**3 + x**6).sum())(x)
    assert_allclose(value, (x**3 + x**6).sum(), rtol=1e-13)
    assert_allclose(gradient, 3 * x**2 + 6 * x**5, rtol=1e-11)
