"""`scipy.stats`, in which the common distributions take Values. `densities.py` has the formulas."""

import functools
from typing import Any

import numpy as np
from scipy import stats

from ..numpy.lists import Function, overload
from . import densities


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
        if name.startswith("_"):  # as pickle and copy ask for, before there is a family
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


norm = Distribution(
    "norm", logpdf=densities.norm, logcdf=densities.norm_logcdf, logsf=densities.norm_logsf
)
multivariate_normal = Distribution("multivariate_normal", logpdf=densities.multivariate_normal)
t = Distribution("t", logpdf=densities.t)
gamma = Distribution("gamma", logpdf=densities.gamma)
chi2 = Distribution("chi2", logpdf=densities.chi2)
beta = Distribution("beta", logpdf=densities.beta)
dirichlet = Distribution("dirichlet", logpdf=densities.dirichlet)
poisson = Distribution("poisson", logpmf=densities.poisson)
__getattr__ = functools.partial(getattr, stats)  # every other name, and `__all__`
