"""The many ways in which people spell things in NumPy, which random calls would seldom draw."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tinygrad_edu import Value, ops

rng = np.random.default_rng(0)
SHAPES = {"s": (), "v": (3,), "m": (2, 3), "t": (2, 3, 4), "empty": (0, 3)}
ARRAYS = {name: rng.uniform(0.5, 2, shape) for name, shape in SHAPES.items()}
CONSTANTS = {
    "np": np,
    "mask": np.array([True, False, True]),
    "pixels": np.array([1, 2, 200], np.uint8),
    "one": np.uint8(1),
}

SPELLINGS = """
    m.sum(1, keepdims=True); m.mean(-1); m.prod(0); m.max(0); m.min(); m.std(0, ddof=1); m.var()
    m.cumsum(1); m.cumprod(); m.clip(min=1); m.clip(1, 1.5); m.round(1); m.copy(); m.astype(float)
    m.reshape(3, 2); m.reshape((3, 2), order="F"); m.flatten("F"); m.ravel(); m[:1].squeeze(0)
    t.transpose(1, 0, 2); t.transpose([2, 0, 1]); t.T; t.mT; s.T; t.swapaxes(0, -1)
    m.take([0, 0], 1); m.repeat(2, 0); m.diagonal(); m.trace(1); m.dot(v); sum(m); max(v)
    np.sum(a=m, axis=np.int64(1)); np.sum(m, out=None); np.max(m, axis=()); np.linalg.det(a=m @ m.T)
    np.sum(s, axis=0); np.prod(s, axis=-1); np.cumsum(s, axis=0); np.repeat(s, 3, axis=0)
    np.take(s, 0, axis=0); np.roll(s, 1); np.pad(s, 1); s[None]; s[()]; s[s > 0]; np.dot(s, m)
    np.pad(empty, 1); np.roll(empty, 1, 0); np.diag(empty); np.sort(empty); np.tile(v, 0)
    np.concatenate([[], v]); np.linalg.norm(empty, axis=0); np.max(empty, 0, initial=2)
    m[m > 1]; m[np.where(m > 1)]; m[np.ix_([0, 0], [1, 2])]; m[range(2), 1]; m[:, pixels % 3]
    t[0, :, [1, 1]]; t[:, mask, [0, 0]]; t[[True, False], mask]; v[np.argsort(v)]; v[v.argmax()]
    np.take(v, mask); np.take(v, []); np.take(np.tile(v, 100), pixels, mode="wrap")
    np.diag(v, one); np.diagonal(m, one); np.triu(m, 0); np.repeat(m, np.uint8(200), 1)
    np.stack(m, 1); np.concatenate(t, -1); np.hstack([s, v, 1]); np.vstack([v, [1, 2, 3]])
    np.stack([v * i for i in range(70)], -1); np.concatenate([m * i for i in range(40)], 1)
    np.block([[s, 0], [1, s * s]]); np.append([], s); np.zeros_like(v) + v; np.diff(v, prepend=0)
    np.full_like(v, s); m @ [s, v[0], 1]; np.linspace(v, 2, 4, axis=1); np.logaddexp.reduce(t, 1)
    np.linalg.pinv(t[0, :, :3], hermitian=True); np.pad(np.ones_like(v), 1, "mean")[2:] * v
    np.divide(v, v * mask, out=np.zeros_like(v), where=mask) * v
    [1, 2, 3] * v; (1, 2, 3) - v; [1, 2, 3] @ v; v ** [1, 2, 3]; 2**v; 5 % s; np.float32(2) * s
    np.where([1, 0, 1], v, [1, 2, 3]); np.where(v > 1, 1, v); np.clip(1.2, v, m); np.outer(s, 2)
    np.einsum("ij,kj", m, m, optimize=True); np.einsum(",i", 2, v); np.einsum("i...j,...", t, v)
    np.linalg.solve(np.diag(v), [1, 2, 3]); np.tensordot(m, t, [[1, 0], [1, 0]]); np.tensordot(m, t)
    np.average(pixels, weights=v); np.average(m, 1, mask); np.trapezoid(v, [0, 1, 3])
"""
REFUSED = """
    np.i0(v); np.linalg.eig(m @ m.T); np.linalg.qr(m, "raw"); np.pad(m, 1, "mean"); m.ravel("K")
    np.add.reduceat(v, [0]); np.add(v, 1, where=mask); np.sum(m, 0, None, None, True)
    np.cross(m.T, m.T)
    np.average(m, returned=True); np.pad(m, 1, constant_values=s)
"""
MISTAKES = """
    m @ m; np.tensordot(m, m, 1); np.einsum("ij,j", m); np.diag(t); np.diff(v, -1); np.pad(v, -1)
    np.pad(v, 1.5); np.take(v, [0], mode="nearest"); np.take_along_axis(m, pixels, 1)
    np.take_along_axis(v, mask, 0); np.where(mask, v); np.block([[v], v]); np.convolve(v, v, "all")
    np.average(m, weights=v); np.linalg.matrix_power(m, 2); np.meshgrid(v, v, indexing="yx")
    np.linalg.norm(v, "nuc"); np.select([mask], [v, v]); np.gradient(m, v); np.gradient(m[:1])
    np.quantile(v, 50); np.cov(t); np.interp(s, v, v[1:])
"""


def each(table):
    codes = [code.strip() for line in table.strip().splitlines() for code in line.split(";")]
    return pytest.mark.parametrize("code", codes)


def values():
    return {name: Value(x) for name, x in ARRAYS.items()}


def assert_acts_as_numpy(f):
    """Compare the result, and its slope in one random direction. `f` takes a dict of arrays."""
    leaves, expected, rng = values(), f(ARRAYS), np.random.default_rng(1)
    y = f(leaves)
    assert (y.shape, y.dtype) == (expected.shape, expected.dtype)
    assert_allclose(y.data, expected, rtol=1e-12)

    seed = rng.normal(size=y.shape)
    y.backward(seed)
    step = {name: 1e-6 * rng.normal(size=shape) for name, shape in SHAPES.items()}
    above, below = (f({n: x + k * step[n] for n, x in ARRAYS.items()}) for k in (1, -1))
    ours = sum(np.sum(leaves[name].grad * step[name]) for name in ARRAYS)
    assert_allclose(ours, np.sum(seed * (above - below)) / 2, rtol=1e-6, atol=1e-13)


@each(SPELLINGS)
def test_code_has_numpys_result_and_slope(code):
    assert_acts_as_numpy(lambda arrays: eval(code, CONSTANTS | arrays))


BINARY = [f for f in ops.DIFFERENTIABLE if getattr(f, "nin", 0) == 2]
BINARY += [np.dot, np.inner, np.outer, np.kron, np.cross, np.convolve, np.append, np.polyval]


@pytest.mark.parametrize("function", BINARY, ids=lambda f: f.__name__)
def test_a_constant_of_any_type_may_stand_on_either_side(function):
    numbers = [3, 1, 5]
    for other in (numbers, *(np.array(numbers, dtype) for dtype in "?BbqHef")):
        assert_acts_as_numpy(lambda arrays, other=other: function(arrays["v"], other))
        assert_acts_as_numpy(lambda arrays, other=other: function(other, arrays["v"]))


@each(REFUSED)
def test_what_has_no_rule_is_a_type_error(code):
    with pytest.raises(TypeError, match="no derivative rule|would lose the gradient"):
        eval(code, CONSTANTS | values())


@each(MISTAKES)
def test_what_numpy_rejects_is_rejected_by_name(code):
    with pytest.raises((ValueError, TypeError, IndexError)) as numpys:
        eval(code, CONSTANTS | ARRAYS)
    with pytest.raises(numpys.type, match=r"^\w+: "):
        eval(code, CONSTANTS | values())


@each("np.argmax(m, 1); m.argsort(); np.isnan(v); v > 1; np.allclose(v, m); np.shape(t)")
def test_a_question_has_numpys_plain_answer(code):
    ours, expected = eval(code, CONSTANTS | values()), eval(code, CONSTANTS | ARRAYS)
    assert type(ours) is type(expected)
    assert np.array_equal(ours, expected)
