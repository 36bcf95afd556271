"""The logarithms of densities and probabilities, with SciPy's arguments."""

import math

import numpy as np
from scipy.special import betaln, gammaln, log_ndtr, xlog1py, xlogy

from ..ops.op import Array, shaped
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


def norm(x: Array, loc: Array = 0, scale: Array = 1) -> Array:
    z, log_scale = _standardized(x, loc, scale)
    return -(z**2 + LOG_2_PI) / 2 - log_scale


def norm_logcdf(x: Array, loc: Array = 0, scale: Array = 1) -> Array:
    """An infinite x, such as the edge of a last bin, gives the slope 0 and not 0 * inf."""
    x = shaped(x)
    z, _ = _standardized(np.where(np.isinf(x), 0, x), loc, scale)
    return np.where(np.isinf(x) & ~np.isnan(z), np.minimum(x, 0), log_ndtr(z))


def norm_logsf(x: Array, loc: Array = 0, scale: Array = 1) -> Array:
    return norm_logcdf(-1.0 * shaped(x), -1.0 * shaped(loc), scale)


def t(x: Array, df: Array, loc: Array = 0, scale: Array = 1) -> Array:
    (z, log_scale), df = _standardized(x, loc, scale), _positive(df)
    df = np.minimum(df, 1e300)  # the formula fails at infinity, which is the normal distribution
    return -(df + 1) / 2 * np.log1p(z**2 / df) - np.log(df) / 2 - betaln(df / 2, 0.5) - log_scale


def gamma(x: Array, a: Array, loc: Array = 0, scale: Array = 1) -> Array:
    (z, log_scale), a = _standardized(x, loc, scale), _positive(a)
    return np.where(z < 0, -np.inf, xlogy(a - 1, z) - z) - gammaln(a) - log_scale


def chi2(x: Array, df: Array, loc: Array = 0, scale: Array = 1) -> Array:
    return gamma(x, shaped(df) / 2, loc, shaped(scale) * 2)


def beta(x: Array, a: Array, b: Array, loc: Array = 0, scale: Array = 1) -> Array:
    (z, log_scale), a, b = _standardized(x, loc, scale), _positive(a), _positive(b)
    inside = xlogy(a - 1, z) + xlog1py(b - 1, -z)
    return np.where((z < 0) | (z > 1), -np.inf, inside) - betaln(a, b) - log_scale


def poisson(k: Array, mu: Array, loc: Array = 0) -> Array:
    k, mu = shaped(k) * 1.0 - loc, shaped(mu) * np.where(shaped(mu) >= 0, 1, np.nan)
    return np.where((k < 0) | (k % 1 > 0), -np.inf, xlogy(k, mu) - gammaln(k + 1)) - mu


def dirichlet(x: Array, alpha: Array) -> Array:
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


def multivariate_normal(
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
