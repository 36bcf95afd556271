"""The ufuncs of `scipy.special`. `lookup` imports this file only once SciPy is in use."""

import math

import numpy as np
from scipy import special as sp

from . import elementwise
from .elementwise import symmetric, zero_rule
from .op import Array, Op, Rule, no_rule

ROOT_PI, ROOT_2_PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)

expit, log1p, expm1 = elementwise.sigmoid, elementwise.log1p, elementwise.expm1
logit = Op("logit", sp.logit, lambda g, y, p: g / (p * (1 - p)))
log_expit = Op("log_expit", sp.log_expit, lambda g, y, x: g * expit(-x))

polygamma: Op = Op(
    "polygamma",
    lambda n, x: sp.polygamma(n, x).astype(np.result_type(x, 1.0)),  # SciPy's widens float32
    None,
    lambda g, y, n, x: g * polygamma(n + 1, x),
)
digamma = Op("digamma", sp.digamma, lambda g, y, x: g * polygamma(1, x))
gamma = Op("gamma", sp.gamma, lambda g, y, x: g * y * digamma(x))
rgamma = Op("rgamma", sp.rgamma, lambda g, y, x: -g * y * digamma(x))
gammaln = Op("gammaln", sp.gammaln, lambda g, y, x: g * digamma(x))
loggamma = Op("loggamma", sp.loggamma, lambda g, y, x: g * digamma(x))
gammasgn = Op("gammasgn", sp.gammasgn, zero_rule)


def _betaln_rule(g: Array, y: Array, a: Array, b: Array) -> Array:
    return g * (digamma(a) - digamma(a + b))


betaln = Op("betaln", sp.betaln, *symmetric(_betaln_rule))
beta = Op("beta", sp.beta, *symmetric(lambda g, y, a, b: _betaln_rule(g * y, y, a, b)))


# The incomplete gamma and beta functions are integrals of a density, so that is their slope.
def _gammainc_rule(g: Array, y: Array, a: Array, x: Array) -> Array:
    return g * np.exp(xlogy(a - 1, x) - x - gammaln(a))


def _betainc_rule(g: Array, y: Array, a: Array, b: Array, x: Array) -> Array:
    return g * np.exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b))


def _incomplete(name: str, parameters: list[str], rule: Rule) -> Op:
    """An integral with a `rule` for its upper limit. There is none for its `parameters`."""

    def refuse(*_: Array) -> Array:
        raise no_rule(f"scipy.special.{name}, in its argument {' or '.join(parameters)},")

    return Op(name, getattr(sp, name), *[refuse] * len(parameters), rule)


gammainc = _incomplete("gammainc", ["a"], _gammainc_rule)
gammaincc = _incomplete("gammaincc", ["a"], lambda g, *rest: _gammainc_rule(-g, *rest))
betainc = _incomplete("betainc", ["a", "b"], _betainc_rule)

erf = Op("erf", sp.erf, lambda g, y, x: g * 2 / ROOT_PI * np.exp(-x * x))
erfc = Op("erfc", sp.erfc, lambda g, y, x: -g * 2 / ROOT_PI * np.exp(-x * x))
erfcx = Op("erfcx", sp.erfcx, lambda g, y, x: g * 2 * (x * y - 1 / ROOT_PI))
erfinv = Op("erfinv", sp.erfinv, lambda g, y, x: g * ROOT_PI / 2 * np.exp(y * y))
erfcinv = Op("erfcinv", sp.erfcinv, lambda g, y, x: -g * ROOT_PI / 2 * np.exp(y * y))
ndtr = Op("ndtr", sp.ndtr, lambda g, y, x: g * np.exp(-x * x / 2) / ROOT_2_PI)
ndtri = Op("ndtri", sp.ndtri, lambda g, y, p: g * np.exp(y * y / 2) * ROOT_2_PI)


def _log_ndtr_rule(g: Array, y: Array, x: Array) -> Array:
    # The slope is density / probability. Far to the left both underflow, so erfcx gives the ratio.
    left, right = np.where(x < 0, x, 0), np.where(x < 0, 0, x)
    ratio = np.where(x < 0, 2 / erfcx(-left / 2**0.5), np.exp(-right * right / 2) / ndtr(right))
    return g * ratio / ROOT_2_PI


def _ratio(x: Array, p: Array) -> Array:
    """x / p, but 0 where both are 0, since 0 * log(p) is 0 for every p."""
    return x / np.where((x == 0) & (p == 0), 1, p)


log_ndtr = Op("log_ndtr", sp.log_ndtr, _log_ndtr_rule)
xlogy = Op("xlogy", sp.xlogy, lambda g, y, x, p: g * np.log(p), lambda g, y, x, p: g * _ratio(x, p))
xlog1py = Op(
    "xlog1py",
    sp.xlog1py,
    lambda g, y, x, p: g * np.log1p(p),
    lambda g, y, x, p: g * _ratio(x, 1 + p),
)
entr = Op("entr", sp.entr, lambda g, y, p: -g * (np.log(p) + 1))
rel_entr = Op(
    "rel_entr",
    sp.rel_entr,
    lambda g, y, p, q: g * (np.log(p / q) + 1),
    lambda g, y, p, q: -g * _ratio(p, q),
)
