"""With one import changed, code gives NumPy's and SciPy's numbers, and their slopes."""

import pickle

import numpy
import pytest
import scipy
from numpy.testing import assert_allclose

import tinygrad_edu as tg
import tinygrad_edu.numpy as np
import tinygrad_edu.scipy as sp
from tests.ops.test_numpy_code import each

X = numpy.random.default_rng(0).uniform(0.2, 0.9, (3, 3))

# x is a matrix, v its first row, a and b two of its entries, and c is positive definite.
MAKERS = """
    np.array([a, b, 1]); np.array([[a, 0], (2, b)], ndmin=3); np.array([v, [1, a, 3]], float)
    np.array(x); np.asarray([v, v]); np.asanyarray(x, dtype=float); np.array(x.T, order="C")
    np.full((2, 3), v); np.full(2, a); np.full_like(X, b); np.linspace(a, 2, 4); np.zeros(2) + a
    np.r_[a, 1:3, v, [b, 2]]; np.c_[v, x]; np.c_[[a, b], [1, 2]]; np.r_["1,2", v, v]; np.r_[v]
    np.mean([a, b]); np.exp([a, b]); np.maximum([a, b], 0.5); np.dot(x, [a, b, 1]); np.sum(a=[v, v])
    np.linalg.det([[a, 1], [2, b]]); np.diag([a, b]); np.concatenate([[a], [b, 1], v])
    np.stack([[[a]], [[b]]]); np.block([[a, 0], [b, 1]]); np.hstack([a, v]); np.add.reduce(x)
    np.where(v > 0.5, [a, b, 0], 1); np.shape([a, b])[0] * a
    np.full(3, 2.0, like=v) * v; np.array([a, b], like=v)
    np.isscalar(a) * a + np.isscalar(v) * b; np.select([v > 0.5], [[a, b, 1]])
    np.select([X[0] > 0.5], [1.0], a); np.ascontiguousarray(x.T); np.add.reduce([v, x[1]])
    np.multiply.outer([a, b], v); np.linalg.lstsq(np.r_[x, X], np.arange(6))[0]
"""
SPECIAL = """
    special.logsumexp(x); special.logsumexp([a, b]); special.logsumexp(x, (0, 1), keepdims=True)
    special.logsumexp(x, 1, v); special.logsumexp([1e4, 1, 2], b=[0 * a, a, b]); special.expit([a])
    special.logsumexp(x, b=[1, 0, 2], axis=-1, keepdims=True); special.polygamma([0, 1, 2], v)
    special.softmax(x); special.softmax(x, axis=0); special.log_softmax(x); special.psi(v)
    special.multigammaln(v + 2, 3); np.stack(special.logsumexp(v, b=[1, -3, 0], return_sign=True))
"""
LINALG = """
    linalg.solve_triangular(c, v); linalg.solve_triangular(c, x, lower=True, check_finite=False)
    linalg.solve_triangular(x, v, "T", unit_diagonal=True); linalg.solve_triangular(X, x, 1, True)
    linalg.cholesky(c); linalg.cho_solve(linalg.cho_factor(c), v); linalg.solve(c, v)
    linalg.cho_solve((linalg.cholesky(c, lower=True), True), x); linalg.inv(c); linalg.det(c)
    linalg.norm(x); linalg.solve(c + x, v, assume_a="pos"); linalg.solve(x, v, True, assume_a="sym")
"""
STATS = """
    stats.norm.logpdf(x, v, a); stats.norm.pdf([0, 1], scale=a); stats.norm.cdf(v, loc=[a, b, 0])
    stats.norm.logcdf(-40 * v); stats.norm.sf(v, a, b); stats.norm(a, b).logpdf(X)
    stats.norm(0, 2).cdf(v); stats.t.logpdf(x, v * 9, a, b); stats.t.pdf(v, df=3)
    stats.gamma.logpdf(x, v, scale=a); stats.gamma.pdf(v - 0.5, 3 * a); stats.gamma(a, -b).pdf(v)
    stats.gamma.pdf([0, 1], 3 + a, scale=b); stats.t.pdf(v, np.inf); stats.norm.cdf([-np.inf, 0], a)
    stats.chi2.logpdf(x, 5 * v, -a, b); stats.chi2.pdf(v - 0.5, 3); stats.beta.logpdf(x, v, 3 * a)
    stats.beta.pdf(3 * v - 1, a, b); stats.beta.logpdf(v, 2, 3, -a, 2 + b)
    stats.poisson.logpmf([0, 1, 7], v); stats.poisson.pmf([-1, 0.5, 2], a); stats.poisson(a).pmf(2)
    stats.poisson.logpmf(np.uint8([3, 255]), a, 1); stats.dirichlet.logpdf(v / v.sum(), x[1])
    stats.dirichlet.pdf(x / x.sum(0), [1, 2, 3]); stats.dirichlet.logpdf(v[:2] / 2, x[1])
    mvn.logpdf(x, v, c); mvn.pdf(v, cov=c); mvn.logpdf(x[:, None] * x, v, x[1]); mvn.pdf(v, a, b)
    mvn.logpdf(v, x[1], a); mvn(v, c).logpdf([1, 2, 3]); mvn.logpdf(a); mvn.logpdf(v[None], v, c)
    mvn(v, c, seed=0).pdf(X); stats.poisson(a).pmf(k=2); stats.norm.cdf([-np.inf, 0, np.inf], a, b)
"""


def program(code, np, sp):
    def f(x):
        names = {"x": x, "v": x[0], "a": x[1, 1], "b": x[2, 1], "c": x @ x.T + numpy.eye(3)}
        parts = {name: getattr(sp, name) for name in ("special", "linalg", "stats")}
        return eval(code, {"np": np, "X": X, "mvn": sp.stats.multivariate_normal} | names | parts)

    return f


@each("\n".join(table.strip() for table in (MAKERS, SPECIAL, LINALG, STATS)))
def test_code_has_the_librarys_result_and_its_first_two_slopes(code):
    ours, theirs = program(code, np, sp), program(code, numpy, scipy)
    expected, rng = theirs(X), numpy.random.default_rng(1)
    assert type(ours(X)) is type(expected)
    assert numpy.array_equal(ours(X), expected)
    assert ours(tg.Value(X)).shape == expected.shape
    assert_allclose(ours(tg.Value(X)).data, expected, rtol=1e-10)

    weights, step = rng.normal(size=expected.shape), 1e-6 * rng.normal(size=X.shape)
    gradient = tg.grad(lambda x: np.sum(weights * ours(x)))
    change = numpy.sum(weights * (theirs(X + step) - theirs(X - step))) / 2
    assert_allclose(numpy.sum(gradient(X) * step), change, rtol=1e-6, atol=1e-13)
    change = (gradient(X + step) - gradient(X - step)) / 2
    assert_allclose(tg.jvp(gradient, (X,), (step,))[1], change, rtol=1e-5, atol=1e-12)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "f",
    [
        lambda x: sp.stats.dirichlet.logpdf(x[0] / x[0].sum(), x[1]),
        lambda x: sp.special.multigammaln(x + 2, 3).sum(),
        lambda x: sp.special.logsumexp([1.0, 2, 3], b=x),
        lambda x: np.linalg.lstsq(x[:, :2], [1.0, 2, 4])[1].sum(),
        lambda x: np.exp([x[0, 0], 1]).sum(),
    ],
)
def test_code_that_looks_at_its_data_is_replayed(f):
    gradient = tg.grad(f)
    jitted, points = tg.jit(gradient), [X, X.T.copy(), X**2]
    assert_allclose([jitted(x) for x in points], [gradient(x) for x in points])
    assert_allclose(tg.vmap(gradient)(numpy.stack(points)), [gradient(x) for x in points])


def test_a_replay_checks_its_data_as_an_eager_call_does():
    density = tg.jit(lambda x: sp.stats.dirichlet.logpdf(x, [1, 2]))
    residuals = tg.jit(lambda a: np.linalg.lstsq(a, [1.0, 2, 4])[1])
    for _ in range(3):
        density(numpy.array([0.5, 0.5]))
        assert residuals(X[:, :2].copy()).shape == (1,)
    assert residuals(numpy.ones((3, 2))).shape == (0,)
    with pytest.raises(ValueError):
        density(numpy.array([0.5, 0.6]))


def test_a_list_of_float32_values_and_numbers_has_numpys_dtype():
    a = numpy.float32(1)
    assert np.array([tg.Value(a), 0.1]).dtype == numpy.array([a, 0.1]).dtype


@pytest.mark.parametrize(
    "make", [np.zeros, np.ones, np.empty, lambda n: np.eye(n)[0], lambda n: np.array([0.0] * n)]
)
def test_a_new_array_takes_values_inside_a_transform_and_is_plain_outside(make):
    def f(x):
        buffer = make(2)
        buffer[0], buffer[1] = x, x**2
        return buffer.sum()

    assert tg.grad(f)(3.0) == 7
    assert type(make(2)) is numpy.ndarray


def test_integers_and_the_arrays_of_a_forward_function_stay_plain():
    seen = []

    def forward(x):
        seen.append(np.zeros(2))
        return x

    def f(x):
        seen.extend([np.zeros(2, int), np.array([True])])
        return tg.Op("same", forward, lambda g, y, x: g)(x)

    tg.grad(f)(1.0)
    assert [type(x) for x in seen] == [numpy.ndarray] * 3


def test_array_copies_and_asarray_does_not():
    v = tg.Value([1.0, 2.0]) * 1
    copy, same = np.array(v), np.asarray(v)
    v[0] = 5
    assert (copy[0].item(), same[0].item()) == (1, 5)


def test_every_other_name_is_the_librarys_own():
    assert np.ndarray is numpy.ndarray and np.random.default_rng is numpy.random.default_rng
    assert sp.stats.uniform is scipy.stats.uniform and sp.optimize is scipy.optimize
    assert sp.stats.norm(1, 2).ppf(0.5) == sp.stats.norm.mean(1) == 1
    assert pickle.loads(pickle.dumps(np.tanh)) is np.tanh
    assert pickle.loads(pickle.dumps(sp.stats.norm(1, 2))).cdf(1) == 0.5
    assert dir(np) == dir(numpy)


def test_a_ufunc_passes_for_numpys_own():
    class Layer:
        activation = np.tanh  # a function would become a method here

    assert Layer().activation(0) == 0
    assert np.add == numpy.add != np.subtract and np.add in {numpy.add}
    assert isinstance(np.add, numpy.ufunc) and repr(np.add) == repr(numpy.add)
    assert (np.add.nin, np.add.__name__, np.add.at) == (2, "add", numpy.add.at)


@each("stats.norm.logpdf(1, 0, -a); stats.gamma.pdf(a, -1); stats.poisson.logpmf(1, -a)")
def test_a_parameter_out_of_range_gives_nan_as_in_scipy(code):
    assert numpy.isnan(program(code, np, sp)(tg.Value(X)).item())


@each("stats.dirichlet.logpdf(v, v); mvn.logpdf(v, v[:2], c); special.multigammaln(a, 3)")
def test_what_scipy_rejects_is_rejected_by_name(code):
    with pytest.raises(ValueError):
        program(code, numpy, scipy)(X)
    with pytest.raises(ValueError, match=r"^\w+: "):
        program(code, np, sp)(tg.Value(X))


@pytest.mark.parametrize(
    ("code", "library", "words"),
    [
        ("special.logsumexp(v)", scipy, "logsumexp.*tinygrad_edu.scipy import special"),
        ("stats.norm.logpdf(v)", scipy, "norm.logpdf.*tinygrad_edu.scipy import stats"),
        ("linalg.solve_triangular(c, v)", scipy, "solve_triangular.*tinygrad_edu.scipy import"),
        ("linalg.logm(c)", sp, "logm.*tg.Op"),
        ("stats.multivariate_normal.entropy(v)", sp, "multivariate_normal.entropy"),
        ("stats.skew(v)", sp, "skew.*tg.Op"),
        ("special.airy(v)", sp, "scipy.special.airy.*tg.Op"),
    ],
)
def test_a_function_of_scipy_without_a_rule_is_named_with_a_cure(code, library, words):
    with pytest.raises(TypeError, match=words):
        program(code, np, library)(tg.Value(X))


def test_an_optimizer_of_scipy_is_not_blamed_for_the_function_that_it_calls():
    with pytest.raises(TypeError, match="^Turning a Value"):
        scipy.optimize.minimize(lambda x: float(tg.Value(x[0])), [1.0])


@pytest.mark.parametrize("dtype", [numpy.float64, numpy.float32])
@pytest.mark.parametrize(
    "zero",
    [
        np.zeros_like,
        numpy.zeros_like,
        lambda x: np.zeros((), x.dtype),
        lambda x: np.array(0.0, x.dtype),
    ],
)
def test_an_array_with_no_axes_is_written_in_place(zero, dtype):
    def f(x):
        totals = [zero(x), zero(x)]
        for total in totals:
            total += x * x
            total *= x
        return totals[0] + totals[1] + x

    x, jitted = dtype(2), tg.jit(tg.value_and_grad(f))
    assert tg.value_and_grad(f)(x) == (f(x), 25) == (18, 25)
    assert tg.grad(tg.grad(f))(x) == 24
    assert [jitted(dtype(k)) for k in (0, 1, 2)] == [(0, 1), (3, 7), (18, 25)]
    assert tg.vmap(f)(numpy.arange(3, dtype=dtype)).tolist() == [0, 3, 18]
