"""`scipy.stats`, in which the common distributions take Values. Their formulas come first."""

import functools
import math
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import betaln, gammaln, log_ndtr, xlog1py, xlogy

from ..numpy.lists import Function, overload
from ..ops.conversion import shaped
from ..ops.op import Array
from ..ops.undefined import checked
from .linalg import solve_triangular

LOG_2_PI = math.log(2 * math.pi)


def _positive(parameter: Array) -> Array:
    """As in SciPy, a parameter that is out of its range gives NaN."""
    return shaped(parameter) * np.where(shaped(parameter) > 0, 1, np.nan)


def _standardized(x: Array, loc: Array, scale: Array) -> tuple[Array, Array]:
    """(x - loc) / scale, and log(scale), since a density is divided by its scale."""
    scale = _positive(scale)
    return (shaped(x) - loc) / scale, np.log(scale)


def _norm_logpdf(x: Array, loc: Array = 0, scale: Array = 1) -> Array:
    z, log_scale = _standardized(x, loc, scale)
    return -(z**2 + LOG_2_PI) / 2 - log_scale


def _norm_logcdf(x: Array, loc: Array = 0, scale: Array = 1) -> Array:
    x = shaped(x)  # an infinite x, such as the edge of a last bin, must get slope 0, not 0 * inf
    z, _ = _standardized(np.where(np.isinf(x), 0, x), loc, scale)
    return np.where(np.isinf(x) & ~np.isnan(z), np.minimum(x, 0), log_ndtr(z))


def _norm_logsf(x: Array, loc: Array = 0, scale: Array = 1) -> Array:
    return _norm_logcdf(-1.0 * shaped(x), -1.0 * shaped(loc), scale)


def _t_logpdf(x: Array, df: Array, loc: Array = 0, scale: Array = 1) -> Array:
    (z, log_scale), df = _standardized(x, loc, scale), _positive(df)
    df = np.minimum(df, 1e300)  # the formula fails at infinity, which is the normal distribution
    return -(df + 1) / 2 * np.log1p(z**2 / df) - np.log(df) / 2 - betaln(df / 2, 0.5) - log_scale


def _gamma_logpdf(x: Array, a: Array, loc: Array = 0, scale: Array = 1) -> Array:
    (z, log_scale), a = _standardized(x, loc, scale), _positive(a)
    return np.where(z < 0, -np.inf, xlogy(a - 1, z) - z) - gammaln(a) - log_scale


def _chi2_logpdf(x: Array, df: Array, loc: Array = 0, scale: Array = 1) -> Array:
    return _gamma_logpdf(x, shaped(df) / 2, loc, shaped(scale) * 2)


def _beta_logpdf(x: Array, a: Array, b: Array, loc: Array = 0, scale: Array = 1) -> Array:
    z, log_scale = _standardized(x, loc, scale)
    a, b = _positive(a), _positive(b)
    inside = xlogy(a - 1, z) + xlog1py(b - 1, -z)
    return np.where((z < 0) | (z > 1), -np.inf, inside) - betaln(a, b) - log_scale


def _poisson_logpmf(k: Array, mu: Array, loc: Array = 0) -> Array:
    k = shaped(k) * 1.0 - loc
    mu = shaped(mu) * np.where(shaped(mu) >= 0, 1, np.nan)
    return np.where((k < 0) | (k % 1 > 0), -np.inf, xlogy(k, mu) - gammaln(k + 1)) - mu


def _dirichlet_logpdf(x: Array, alpha: Array) -> Array:
    """`x` is (K,) or (K, points). Its last row may be left out, since each point sums to 1."""
    x, alpha = shaped(x), shaped(alpha)
    if len(x) == len(alpha) - 1:
        x = np.concatenate([x, 1 - x.sum(axis=0, keepdims=True)])
    message = "dirichlet: x must be shares that sum to 1, one for each positive alpha."
    if x.shape[:1] != alpha.shape:
        raise ValueError(message)
    tolerance = 1e-6 if x.dtype == np.float32 else 1e-9
    x = checked(x, (x < 0) | (abs(x.sum(0) - 1) > tolerance), message=message)
    alpha = checked(alpha, alpha <= 0, message=message)
    log_beta = gammaln(alpha).sum() - gammaln(alpha.sum())
    return np.squeeze(xlogy(alpha - 1, x.T).sum(axis=-1) - log_beta)


def _multivariate_normal_logpdf(
    x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False
) -> Array:
    """`x` is (..., size). Like SciPy's, this reads the lower triangle of `cov`."""
    x, cov = shaped(x), shaped(cov).astype(np.float64)
    size = len(np.atleast_1d(cov)) if mean is None else np.size(mean)
    cov = cov * np.eye(size) if cov.ndim < 2 else cov  # a number or a vector is the diagonal
    if cov.shape != (size, size) or np.ndim(mean) > 1:
        raise ValueError(f"multivariate_normal: cov is {cov.shape} and the mean {np.shape(mean)}.")
    x = x.reshape(-1, 1) if size == 1 and x.ndim < 2 else x
    deviations = x - (np.zeros(size) if mean is None else mean)
    root = np.linalg.cholesky(cov)
    z = solve_triangular(root, deviations.reshape(-1, size).T, lower=True)
    y = -((z**2).sum(axis=0) + size * LOG_2_PI) / 2 - np.log(np.diag(root)).sum()
    return np.squeeze(y.reshape(deviations.shape[:-1]))


class Distribution:
    """One of SciPy's, with our versions of some methods. The others are SciPy's own."""

    def __init__(self, name: str, **logarithms: Function) -> None:
        self._name, theirs = name, getattr(stats, name)
        for method, ours in logarithms.items():  # logpdf, and so pdf; logcdf, and so cdf
            plain = method.removeprefix("log")
            setattr(self, method, overload(getattr(theirs, method), ours))
            setattr(self, plain, overload(getattr(theirs, plain), _exp_of(ours)))

    def __getattr__(self, name: str) -> Any:
        return getattr(getattr(stats, self._name), name)

    def __call__(self, *args: Any, **options: Any) -> "Frozen":
        return Frozen(self, args, options)

    def __reduce__(self) -> str:
        return self._name


class Frozen:
    """A distribution with its parameters given, as in `norm(mean, spread).logpdf(x)`."""

    def __init__(self, family: Distribution, args: Any, options: dict[str, Any]) -> None:
        self._family, self._args, self._options = family, args, options

    @functools.cached_property
    def _theirs(self) -> Any:
        return getattr(stats, self._family._name)(*self._args, **self._options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # pickle and copy ask for such names before `_family` is set
            raise AttributeError(name)
        if method := vars(self._family).get(name):
            options = {key: x for key, x in self._options.items() if key != "seed"}
            return lambda x=None, k=None: method(x if k is None else k, *self._args, **options)
        return getattr(self._theirs, name)


def _exp_of(logarithm: Function) -> Function:
    def probability(*args: Any, **options: Any) -> Any:
        y = logarithm(*args, **options)
        return np.where(y == -np.inf, 0, np.exp(y))  # the slope of y may be infinite there

    return probability


norm = Distribution("norm", logpdf=_norm_logpdf, logcdf=_norm_logcdf, logsf=_norm_logsf)
multivariate_normal = Distribution("multivariate_normal", logpdf=_multivariate_normal_logpdf)
t = Distribution("t", logpdf=_t_logpdf)
gamma = Distribution("gamma", logpdf=_gamma_logpdf)
chi2 = Distribution("chi2", logpdf=_chi2_logpdf)
beta = Distribution("beta", logpdf=_beta_logpdf)
dirichlet = Distribution("dirichlet", logpdf=_dirichlet_logpdf)
poisson = Distribution("poisson", logpmf=_poisson_logpmf)
__getattr__ = functools.partial(getattr, stats)  # every other name, and `__all__`
