"""`scipy.stats`, in which the common distributions take Values. `densities.py` has the formulas."""

import functools
from typing import Any

import numpy as np
from scipy import stats

from ..numpy.lists import Function, swapped
from . import densities


class Distribution:
    """One of SciPy's, with our versions of some methods. The others are SciPy's own."""

    def __init__(self, name: str, **logarithms: Function) -> None:
        self._scipys = getattr(stats, name)
        for method, ours in logarithms.items():  # logpdf, and so pdf; logcdf, and so cdf
            plain = method.removeprefix("log")
            setattr(self, method, swapped(getattr(self._scipys, method), ours))
            setattr(self, plain, swapped(getattr(self._scipys, plain), _exp_of(ours)))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_scipys"), name)

    def __call__(self, *args: Any, **options: Any) -> "Frozen":
        return Frozen(self, args, options)


class Frozen:
    """A distribution with its parameters given, as in `norm(mean, spread).logpdf(x)`."""

    def __init__(self, family: Distribution, args: Any, options: dict[str, Any]) -> None:
        self._scipys = functools.cache(lambda: family._scipys(*args, **options))
        for name, method in vars(family).items():
            if name[0] != "_":
                setattr(self, name, lambda x, method=method: method(x, *args, **options))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_scipys")(), name)


def _exp_of(logarithm: Function) -> Function:
    def probability(*args: Any, **options: Any) -> Any:
        y = logarithm(*args, **options)
        return np.where(y == -np.inf, 0, np.exp(y))  # left out, for the slope of y is infinite

    return probability


norm = Distribution(
    "norm", logpdf=densities.norm, logcdf=densities.norm_below, logsf=densities.norm_above
)
multivariate_normal = Distribution("multivariate_normal", logpdf=densities.multivariate_normal)
t = Distribution("t", logpdf=densities.t)
gamma = Distribution("gamma", logpdf=densities.gamma)
chi2 = Distribution("chi2", logpdf=densities.chi2)
beta = Distribution("beta", logpdf=densities.beta)
dirichlet = Distribution("dirichlet", logpdf=densities.dirichlet)
poisson = Distribution("poisson", logpmf=densities.poisson)
__all__ = stats.__all__


def __getattr__(name: str) -> Any:
    return getattr(stats, name)
