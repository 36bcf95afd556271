"""The table that drives the property suite: for each function, how to draw a call of it.

To test a new function, add it to a row whose calls it accepts, or write it a row.
"""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from tests.ops.draw import call
from tinygrad_edu import nn
from tinygrad_edu.nn.layers import linear, linear_no_bias
from tinygrad_edu.ops.linalg import cofactors
from tinygrad_edu.ops.reductions import product_of_others, recurrence
from tinygrad_edu.ops.special import polygamma
from tinygrad_edu.ops.undefined import checked, multiply_no_nan, norm_gradient


class Case(NamedTuple):
    function: Callable
    draw: Callable
    reference: Callable  # the same function in plain NumPy or SciPy


CASES = {}


def row(names="", **references):
    """`names` are NumPy's, or begin with "special.". Others are name=(function, reference)."""

    def add(draw):
        for name in names.split():
            if name != "unstack" or hasattr(np, name):  # it came with NumPy 2.1
                function = operator.attrgetter(name)(scipy if name[:8] == "special." else np)
                CASES[f"{name}-{draw.__name__}"] = Case(function, draw, function)
        for name, (function, reference) in references.items():
            CASES[f"{name}-{draw.__name__}"] = Case(function, draw, reference)
        return draw

    return add


# Elementwise


@row("negative positive conjugate real absolute fabs square exp exp2 expm1 sin cos sinh cosh tanh")
@row("arctan arcsinh deg2rad radians rad2deg degrees sign floor ceil trunc fix rint copy ravel")
@row("sinc special.expit special.log_expit special.erf special.erfc special.erfcx special.expm1")
@row("special.ndtr special.log_ndtr")
def anywhere(d):
    return call(d.array())


@row(
    sigmoid=(nn.sigmoid, special.expit),
    relu=(nn.relu, lambda x: x * (x > 0)),
    threshold=(nn.threshold, lambda x: np.copysign(np.ones_like(x), x)),
    softplus=(nn.softplus, lambda x: np.log1p(np.exp(x))),
    gaussian=(nn.Gaussian(0.5, 2.0), lambda x: np.exp(-((x - 0.5) ** 2) / 8)),
)
def activation(d):
    return call(d.array())


@row("sqrt log log2 log10 log1p arccosh")
@row("special.gamma special.rgamma special.gammaln special.loggamma special.gammasgn")
@row("special.digamma special.entr special.log1p")
def positive(d):
    return call(d.array(low=1.1, high=4))


@row("reciprocal cbrt")
def nonzero(d):
    return call(d.array(**d.one({"low": 0.3}, {"high": -0.3})))


@row("arcsin arccos arctanh tan")
def below_one(d):
    return call(d.array(low=-0.9, high=0.9))


@row("special.logit special.ndtri special.erfinv special.erfcinv")
def probability(d):
    return call(d.array(low=0.1, high=0.9))


@row("special.beta special.betaln special.xlogy special.xlog1py special.rel_entr")
def positive_pair(d):
    return call(*d.arrays(2, low=0.5))


@row("special.gammainc special.gammaincc")
def shape_and_limit(d):
    return call(np.float32(d.one(2.5, 1)), d.array(low=0.1))


@row(polygamma=(polygamma, lambda n, x: special.polygamma(n, x).astype(x.dtype)))
def order_and_point(d):
    return call(d.one(1, 0, 2), d.array(low=0.5))


@row("special.betainc")
def shapes_and_limit(d):
    return call(np.float32(d.one(2.5, 1)), np.float32(0.5), d.array(low=0.1, high=0.9))


@row("round around")
def decimals(d):
    return call(d.array(), d.integer(-1, 1))


@row("add subtract multiply maximum minimum logaddexp hypot arctan2")
@row("fmax fmin logaddexp2 copysign heaviside subtract.outer")
def pair(d):
    return call(*d.arrays(2))


@row(norm_gradient=(norm_gradient, lambda g, x, length: g * x / length))
def along_a_length(d):
    return call(*d.arrays(3, low=0.5))


@row(multiply_no_nan=(multiply_no_nan, np.multiply))
def factors(d):
    return call(*d.arrays(2))


@row(checked=(lambda x: checked(x, x > 2, message="too large"), np.positive))
def within_bounds(d):
    return call(d.array())


@row("divide mod fmod floor_divide")
def quotient(d):
    a, b = d.shapes(2)
    return call(d.numbers(*a), d.numbers(*b, **d.one({"low": 0.5}, {"high": -0.5})))


@row("power")
def any_exponent(d):
    a, b = d.shapes(2)
    return call(d.numbers(*a, low=0.3), d.one(d.numbers(*b), 0.5, -1.5))


@row("power")
def whole_exponent(d):
    a, b = d.shapes(2)
    powers = d.positions(3, b).astype(np.int8)  # with int64, NumPy 2.0's ** and power differ
    return call(d.numbers(*a, high=-0.3), d.one(d.integer(-2, 3), powers))


# Selection and indexing


@row("where")
def condition(d):
    mask, a, b = d.shapes(3)
    return call(d.mask(mask), d.numbers(*a), d.one(d.numbers(*b), 0.0))


@row("select")
def conditions(d):
    first, second, *shapes = d.shapes(5)
    a, b, default = (d.numbers(*shape) for shape in shapes)
    return call([d.mask(first), d.mask(second)], [a, b], d.one(default.astype(np.float32), 0))


@row("fmax fmin")
def one_missing(d):
    a, b = d.numbers(2, 4)
    return call(np.where([1, 0, 0, 0], np.nan, a), np.where([0, 1, 0, 0], np.nan, b))


@row("clip")
def bounds(d):
    x, low, high = d.arrays(3)
    return call(x, *d.one((low, high), (low, None), (None, high), (-1, 0.5)))


@row("nan_to_num")
def holes(d):
    x = d.array()
    odd = d.rng.choice([np.nan, np.inf, -np.inf], x.shape)
    return call(np.where(d.mask(x.shape), x, odd), nan=0.5, posinf=3.0, neginf=-3.0)


@row("sort")
def sorted_axis(d):
    x = d.array(ndim=(2, 1, 3))
    return call(x, d.axis_or_none(x))


@row("partition")
def partitioned(d):
    x = d.array(ndim=(2, 1, 3), least=2)
    return call(x, d.one(1, -1, (0, 1)), d.axis_or_none(x))


@row("tril triu diag diagflat")
def offset(d):
    return call(d.array(ndim=(2, 1)), d.integer(-4, 4))


@row("diagonal trace")
def diagonal_axes(d):
    x = d.array(ndim=(2, 3))
    return call(x, d.integer(-4, 4), *d.order(x.ndim)[:2])


@row(index=(operator.getitem, operator.getitem))
def slices(d):
    x = d.array()
    return call(x, d.basic_index(x.shape))


@row(index=(operator.getitem, operator.getitem))
def repeated_positions(d):
    x = d.array(ndim=(2, 1, 3), least=1)
    picks = [d.positions(n, shape) for n, shape in zip(x.shape, d.shapes(x.ndim))]
    index = [d.one(p, p.tolist(), p % n, slice(None, None, -1), -1) for p, n in zip(picks, x.shape)]
    index.insert(d.integer(0, x.ndim), d.one(..., None))
    return call(x, tuple(index))


@row(index=(operator.getitem, operator.getitem))
def masks(d):
    x = d.array(ndim=(2, 1, 3))
    first, last = d.mask(x.shape[: d.integer(0, x.ndim)]), d.mask(x.shape[-1:])
    return call(x, d.one(first, (..., last), (None, ..., last.tolist()), True, False, []))


def written(x, index, values):
    y = x + np.zeros_like(values, shape=())  # a copy, and a Value if either is one
    y[index] = values
    return y


@row(put=(written, written))
def overwritten(d):
    x = d.array(ndim=(2, 1), least=1)
    index = d.one(d.positions(len(x), 3), slice(1, None), d.mask(len(x)))
    return call(x, index, d.numbers(*d.part_of(x[index].shape)))


@row("take")
def taken(d):
    x = d.array(least=1)
    axis, mode = d.axis_or_none(x), d.one("raise", "wrap", "clip")
    size = np.size(x, axis) * (1 if mode == "raise" else 3)
    return call(x, d.positions(size, d.shape()), axis, mode=mode)


@row("take_along_axis")
def taken_along(d):
    x = d.array(ndim=(2, 1, 3), least=1)
    axis, shape = d.axis(x), [d.one(n, 1) for n in x.shape]
    shape[axis] = d.size()
    return call(x, d.positions(x.shape[axis], shape), axis)


@row("delete")
def deleted(d):
    x = d.array(least=1)
    return call(x, d.one(0, [0, -1], slice(1, None, 2)), d.axis_or_none(x))


@row("insert")
def inserted(d):
    x = d.numbers(3, 2)
    return call(x, *d.one((1, d.numbers(2), 0), ([0, 2, 2], d.numbers()), (-1, d.numbers(3), 1)))


@row("lib.stride_tricks.sliding_window_view")
def windows(d):
    return call(d.numbers(3, 4), *d.one((2, -1), ((2, 3),)))


@row("apply_along_axis")
def row_by_row(d):
    x = d.array(ndim=(2, 3, 1), least=1)
    return call(d.one(np.sum, np.cumsum, np.diag), d.axis(x), x)


@row("pad")
def margins(d):
    x = d.array(ndim=(2, 1, 3), least=1)
    widths = d.one(1, (2, 0), [[d.size(), d.size()] for _ in x.shape])
    modes = [{"mode": mode} for mode in ("edge", "reflect", "symmetric", "wrap")]
    return call(x, widths, **d.one({}, {"constant_values": (1.5, -2)}, d.one(*modes)))


# Shapes


@row("reshape")
def new_shape(d):
    x = d.array()
    return call(x, d.one(x.shape[::-1], -1, (1, x.size), [x.size]), d.one("C", "F"))


@row("transpose")
def permuted(d):
    x = d.array(ndim=(3, 2, 1, 0))
    return call(x, d.one(d.order(x.ndim), None))


@row("swapaxes moveaxis rollaxis")
def two_axes(d):
    x = d.array(ndim=(3, 2, 1))
    return call(x, d.axis(x), d.axis(x))


@row("matrix_transpose fliplr flipud linalg.matrix_transpose linalg.diagonal linalg.trace")
def matrices(d):
    return call(d.array(ndim=(2, 3)))


@row("rot90")
def turned(d):
    x = d.array(ndim=(2, 3))
    return call(x, d.one(1, 2, -1, 0), d.order(x.ndim)[:2])


@row("flip")
def flipped(d):
    x = d.array()
    return call(x, d.axes(x))


@row("squeeze expand_dims")
def unit_axes(d):
    return call(d.numbers(1, d.size(), 1), d.one(0, -1, (0, -1)))


@row("atleast_1d atleast_2d atleast_3d")
def any_arrays(d):
    return call(*(d.array() for _ in range(d.one(1, 2))))


@row("broadcast_to")
def wider(d):
    shape = d.shape()
    return call(d.numbers(*d.part_of(shape)), shape)


@row("broadcast_arrays")
def together(d):
    return call(*d.arrays(3))


@row("meshgrid")
def grid(d):
    return call(*(d.array(ndim=(1, 0)) for _ in range(d.one(2, 3, 1))), indexing=d.one("xy", "ij"))


@row("astype")
def to_float64(d):
    return call(d.array(ndim=(2, 1)), np.float64)


@row("tile")
def tiled(d):
    return call(d.array(ndim=(2, 1, 0)), d.one(d.shape(), 2))


@row("repeat")
def repeated(d):
    x = d.array()
    axis = d.axis_or_none(x)
    return call(x, d.one(d.size(), d.rng.integers(3, size=np.size(x, axis)), [2]), axis)


@row("roll")
def rolled(d):
    x = d.array(ndim=(2, 1, 3))
    shift, axes = d.integer(-5, 5), (d.axis(x), d.axis(x))
    return call(x, *d.one((shift, axes[0]), (shift,), ((shift, 1), axes), (shift, axes)))


# Joining and splitting


@row("concatenate")
def unequal_parts(d):
    x = d.array(ndim=(2, 1, 3))
    axis = d.axis(x)
    shapes = [np.where(np.arange(x.ndim) == axis % x.ndim, d.size(), x.shape) for _ in range(2)]
    return call([x, *(d.numbers(*shape) for shape in shapes)], d.one(axis, None))


@row("stack")
def stacked(d):
    shape = d.shape(ndim=(1, 2, 0))
    parts = [d.numbers(*shape) for _ in range(d.one(2, 1, 3))]
    return call(parts, axis=d.integer(-len(shape) - 1, len(shape)))


@row("hstack vstack dstack column_stack")
def equal_parts(d):
    shape = d.shape()
    return call((d.numbers(*shape), d.numbers(*shape)))


@row("append outer kron")
def any_two(d):
    return call(d.array(ndim=(2, 1, 0)), d.array(ndim=(1, 2, 0)))


@row("block")
def blocks(d):
    m, n = d.size(), d.size()
    nested = [[d.numbers(m, n), d.numbers(m, 1)], [d.numbers(n), d.numbers()]]
    return call(d.one(nested, nested[0], nested[1], [nested]))


@row("split array_split")
def cuts(d):
    return call(d.numbers(4, d.size(), 4), d.one(2, [1, 3], [3, 1], [-1, 7]), d.one(0, -1))


@row("hsplit vsplit dsplit")
def halves(d):
    return call(d.numbers(2, 4, 2), d.one(2, [1], [0, 1]))


@row("unstack")
def unstacked(d):
    x = d.array(ndim=(2, 1), least=1)
    return call(x, axis=d.axis(x))


# Reductions


@row("sum prod")
def reduced_even_if_empty(d):
    x = d.array()
    return call(x, d.axes(x), keepdims=d.flag())


def log_of_sum(x, **axes):
    return np.log(np.sum(np.exp(x), **axes))


@row("mean max amax min amin ptp median average", logsumexp=(nn.logsumexp, log_of_sum))
def reduced(d):
    x = d.array(least=1)
    return call(x, axis=d.axes(x), keepdims=d.flag())


@row("sum prod max min")
def masked_and_started(d):
    x = d.array()
    return call(x, d.axes(x), initial=0.25, where=d.one(d.mask(d.part_of(x.shape)), True))


@row("var std")
def spread(d):
    x = d.array(ndim=(2, 1, 3), least=3)
    axis = d.one(d.axis_or_none(x), d.order(x.ndim)[:2])
    return call(x, axis, keepdims=d.flag(), **d.one({}, {"ddof": 1}, {"correction": 1.5}))


@row("mean var std")
def masked(d):
    x = d.numbers(d.size(1), 4)
    return call(x, d.one(1, None), keepdims=d.flag(), where=np.array([True, True, False, True]))


@row("nansum nanprod nanmax nanmin nanmean nanvar nanstd")
def with_nans(d):
    x = d.numbers(4, 4)
    x[range(4), d.rng.permutation(4)] = np.nan
    return call(x, d.axis_or_none(x), keepdims=d.flag())


@row("average")
def weighted(d):
    x = d.array(ndim=(2, 3, 1), least=1)
    axes = d.order(x.ndim)[: d.integer(1, 2)]
    weights = d.numbers(*d.one([x.shape[i] for i in axes], x.shape), low=0.5)
    return call(x, axes, weights, keepdims=d.flag())


@row("quantile percentile")
def quantiles(d):
    x = d.array(least=1)
    q = d.one(0.3, 1, [0.25, 0], [[0.5]])
    return call(x, q, d.axes(x), keepdims=d.flag())


@row("cov corrcoef")
def observations(d):
    shape = d.one((3, 4), (4,))
    return call(d.numbers(*shape), d.one(None, d.numbers(*shape)), d.flag())


@row("cov")
def weighted_observations(d):
    weights = {"fweights": d.one([1, 3, 2, 1], None), "aweights": d.numbers(4, low=0.5)}
    return call(d.numbers(2, 4), ddof=d.one(None, 0), **weights)


@row("bincount")
def bins(d):
    n = d.size(1)
    return call(d.rng.integers(3, size=n), d.numbers(n), minlength=d.one(0, 5))


@row("add.reduce multiply.reduce maximum.reduce minimum.reduce add.accumulate multiply.accumulate")
@row("logaddexp.reduce fmax.reduce subtract.reduce logaddexp.accumulate maximum.accumulate")
def first_axis(d):
    return call(d.array(ndim=(2, 1), least=1), *d.one((), (-1,)))


@row("cumsum cumprod")
def cumulative(d):
    x = d.array(ndim=(2, 1, 0))
    return call(x, d.axis_or_none(x))


def step_by_step(b, a):
    s = b.copy()
    for i in range(1, b.shape[-1]):
        s[..., i] += a[..., i] * s[..., i - 1]
    return s


@row(recurrence=(recurrence, step_by_step))
def steps(d):
    return call(*d.numbers(2, d.size(), d.integer(0, 9)))


def one_by_one(x):
    return np.prod(np.where(np.eye(x.shape[-1]), 1, x[..., None, :]), axis=-1)


@row(product_of_others=(product_of_others, one_by_one))
def with_zeros(d):
    x = d.array(ndim=(2, 1), low=0.5)
    return call(x * d.mask(x.shape))


@row("diff")
def differences(d):
    x = d.array(ndim=(2, 1, 3))
    ends = d.one({}, {"prepend": d.numbers()}, {"append": d.numbers(*x.shape)})
    return call(x, d.one(1, 2, 1 if ends else 0), d.axis(x), **ends)  # order 0 ignores the ends


def rising(d, size):
    return np.cumsum(d.numbers(size, low=0.3, high=1)).astype(np.float32).astype(float)


@row("gradient")
def spaced(d):
    steps = d.one((rising(d, 3), rising(d, 4)), (), (d.numbers(low=0.5),), (2, rising(d, 4)))
    options = {} if len(steps) == 2 else {"axis": d.one(None, -1)}
    return call(d.numbers(3, 4), *steps, edge_order=d.one(2, 1), **options)


@row("trapezoid")
def samples(d):
    y = d.array(ndim=(2, 1, 3))
    axis = d.axis(y)
    return call(y, d.one(d.numbers(y.shape[axis]), d.numbers(*y.shape), None), 0.5, axis)


# Products and linear algebra


@row("matmul linalg.matmul")
def chained(d):
    (left, right), n = d.shapes(2), d.size()
    return call(d.numbers(*d.one((*left, 2, n), (n,))), d.numbers(*d.one((*right, n, 3), (n,))))


@row("dot")
def dotted(d):
    n, other = d.size(), d.one((), (2,))
    a, b = d.one((*d.shape(ndim=(1, 2, 0)), n), ()), d.one((*other, n, 3), (n,), ())
    return call(d.numbers(*a), d.numbers(*b))


@row("inner vecdot cross linalg.vecdot linalg.cross")
def last_axes(d):
    return call(*(d.numbers(*shape[-2:], 3) for shape in d.shapes(2)))


@row("linalg.multi_dot")
def three_factors(d):
    return call([d.numbers(*d.one((2, 3), (3,))), d.numbers(3, 4), d.numbers(*d.one((4, 2), (4,)))])


@row("linalg.outer")
def two_vectors(d):
    return call(d.numbers(d.size()), d.numbers(d.size()))


@row("vdot")
def equal_sizes(d):
    a = d.array()
    return call(a, d.numbers(*a.shape[::-1]))


@row("tensordot linalg.tensordot")
def paired_axes(d):
    a = d.array(ndim=(3, 2, 1))
    count, order = d.integer(0, a.ndim), d.order(a.ndim)
    if d.flag():
        return call(a, d.numbers(*a.shape[a.ndim - count :], 2), axes=count)
    b = d.numbers(2, *(a.shape[i] for i in order[:count]))
    return call(a, b, axes=(order[:count], list(range(-count, 0))))


def labelled(d):
    """Terms with repeated labels, labels of length 1 and ellipses; the output may be implicit."""
    sizes, count = {label: d.size() for label in "iJk"}, d.one(2, 1, 3)
    terms, operands, dots = [], [], d.one("", "...")
    for batch in d.shapes(count):
        labels = [d.one(*sizes) for _ in range(d.one(2, 1, 3, 0))]
        own = {label: d.one(sizes[label], sizes[label], 1) for label in labels}
        terms.append(dots + "".join(labels))
        operands.append(d.numbers(*(batch[-1:] if dots else ()), *map(own.get, labels)))
    kept = "".join(label for label in "kiJ" if label in "".join(terms) and d.flag())
    return terms, operands, d.one([kept + dots], [])


@row("einsum")
def letters(d):
    terms, operands, output = labelled(d)
    return call("->".join([", ".join(terms), *output]), *operands)


@row("einsum")
def sublists(d):
    def numbered(term):
        return [{"i": 30, "J": 2, "k": 0, ".": ...}[x] for x in term.replace("...", ".")]

    terms, operands, output = labelled(d)
    pairs = [item for x, term in zip(operands, terms) for item in (x, numbered(term))]
    return call(*pairs, *map(numbered, output))


@row("convolve correlate")
def signals(d):
    return call(d.numbers(d.size(1)), d.numbers(d.size(1)), d.one("full", "same", "valid"))


@row("polyval")
def polynomial(d):
    return call(d.numbers(d.size(1)), d.array())


@row("vander")
def powers(d):
    return call(d.numbers(d.size(1)), d.one(None, 2), d.flag())


@row("polyfit")
def fitted(d):
    return call(rising(d, 5), d.numbers(5, *d.one((), (2,))), d.one(2, 1))


@row("interp")
def between_points(d):
    n, period = d.size(1), d.one(None, 2)
    return call(d.array(low=0, high=3), rising(d, n), d.numbers(n), d.one(None, -1), period=period)


@row("linspace logspace")
def evenly_spaced(d):
    return call(*d.arrays(2, high=1), d.size(), d.flag())


@row("linalg.inv linalg.det linalg.slogdet")
def invertible(d):
    return call(d.invertible(*d.shape(ndim=(0, 1)), size=d.one(d.size(), 5)))


@row("linalg.matrix_power")
def powered(d):
    return call(d.invertible(*d.shape(ndim=(0, 1)), size=d.size()) / 4, d.integer(-3, 5))


@row("linalg.solve")
def system(d):
    (left, right), n = d.shapes(2), d.size()
    return call(d.invertible(*left[-1:], size=n), d.numbers(*d.one((n,), (*right[-1:], n, 2))))


@row("linalg.cholesky")
def either_triangle(d):
    n = d.size()
    a = d.numbers(*d.shape(ndim=(0, 1)), n, n, low=-0.5, high=0.5)
    return call(np.where(np.eye(n), 3.0, a), upper=d.flag())


def adjugate_transposed(a):
    return np.linalg.det(a) * np.linalg.inv(a).T


@row(cofactors=(lambda a: cofactors(a, np.linalg.det(a)), adjugate_transposed))
def small_or_large(d):
    return call(d.invertible(size=d.one(2, 9, 1)) / 4)


def separated(d, rows, columns, stacks=(0, 1)):
    """Matrices whose eigenvalues and singular values are well apart from each other and from 0."""
    a = d.numbers(*d.shape(ndim=stacks, least=1), rows, columns, low=0.05, high=0.2)
    return (a + np.eye(rows, columns) * np.arange(columns, 0, -1)).astype(np.float32).astype(float)


@row("linalg.eigh linalg.eigvalsh")
def one_triangle(d):
    n = d.size(1)
    return call(separated(d, n, n), d.one("L", "U"))


@row("linalg.svdvals linalg.pinv linalg.qr linalg.cond")
def rectangular(d):
    return call(separated(d, d.size(1), d.size(1)))


@row("linalg.svd")
def thin_or_full(d):
    rows, columns = d.size(1), d.size(1)
    return call(separated(d, rows, columns), abs(rows - columns) < 2 and d.flag())


@row("linalg.lstsq")
def underdetermined(d):
    return call(separated(d, 3, d.one(4, 3), stacks=(0,)), d.numbers(3, *d.one((), (2,))))


@row("linalg.matrix_norm")
def of_singular_values(d):
    return call(separated(d, d.size(1), d.size(1)), ord=d.one(2, "nuc", -2), keepdims=d.flag())


ORDERS = (2, 1, 3, 0.5, 0, -1, np.inf, -np.inf)


@row("linalg.norm linalg.vector_norm")
def of_vectors(d):
    x = d.array(ndim=(2, 1, 3), least=1, **d.one({"low": 0.2}, {"high": -0.2}))
    options = d.one({"ord": d.one(*ORDERS), "axis": d.axis(x)}, {})
    return call(x, keepdims=d.flag(), **options)


@row("linalg.vector_norm")
def over_axes(d):
    x = d.array(ndim=(3, 2), least=1)
    return call(x, axis=d.order(x.ndim)[:2], ord=d.one(2, 3, 1), keepdims=d.flag())


@row("linalg.norm")
def of_matrices(d):
    x = d.array(ndim=(3, 2), least=1)
    return call(x, d.one("fro", 1, -1, np.inf, -np.inf), d.order(x.ndim)[:2], d.flag())


@row("linalg.matrix_norm")
def of_last_axes(d):
    return call(d.array(ndim=(3, 2), least=1), ord=d.one("fro", 1, np.inf), keepdims=d.flag())


# Networks


@row(softmax=(nn.softmax, special.softmax), log_softmax=(nn.log_softmax, special.log_softmax))
def scores(d):
    x = d.array(ndim=(2, 1, 3), least=1)
    return call(x, axis=d.axes(x))


@row(linear=(linear, lambda x, weight, bias: np.einsum("...i,oi", x, weight) + bias))
def layer(d):
    n, m = d.size(1), d.size(1)
    return call(d.numbers(*d.shape(ndim=(1, 0)), n), d.numbers(m, n), d.numbers(m))


@row(linear_no_bias=(linear_no_bias, lambda x, weight: np.einsum("...i,oi", x, weight)))
def layer_without_bias(d):
    n = d.size(1)
    return call(d.numbers(*d.shape(ndim=(1, 0)), n), d.numbers(d.size(1), n))


def surprise(logits, targets):
    return -np.mean(
        targets * special.log_expit(logits) + (1 - targets) * special.log_expit(-logits)
    )


@row(
    half_squared_error=(nn.half_squared_error, lambda a, t: np.sum(np.square(a - t)) / 2),
    mse=(nn.mse, lambda a, t: np.mean(np.square(a - t))),
    binary_cross_entropy=(nn.binary_cross_entropy_with_logits, surprise),
)
def targets(d):
    a = d.array(least=1)
    return call(a, d.numbers(*d.one(a.shape, ()), low=0.1, high=0.9))


def surprise_at_labels(logits, labels):
    return -np.mean(np.take_along_axis(special.log_softmax(logits, -1), labels[..., None], -1))


@row(cross_entropy=(nn.cross_entropy, surprise_at_labels))
def labels(d):
    logits = d.array(ndim=(2, 1, 3), least=1)
    return call(logits, np.asarray(d.rng.integers(logits.shape[-1], size=logits.shape[:-1])))
