"""We agree with PyTorch, in value and in gradient: on random numbers, and at kinks and ties."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.helpers import peer
from tinygrad_edu import Value, nn

# `xp` is NumPy for us and torch for PyTorch; `|` parts the two where they spell a thing otherwise.
# a and b are (3, 4), row is (4,), square is (3, 3) and invertible. Each line is run on random
# numbers, and those in KINKS also on small whole numbers, which are full of zeros and ties.
UNARY = """
    negative positive reciprocal square exp exp2 expm1 sin cos tan sinh cosh tanh arctan arcsinh
    deg2rad rad2deg ravel fliplr flipud diag diagonal trace tril triu mean diff atleast_3d
"""
SMOOTH = [f"xp.{name}(a)" for name in UNARY.split()]
SMOOTH += [f"xp.{name}(a * a)" for name in ("sqrt", "log", "log2", "log10", "log1p")]
SMOOTH += [f"xp.{name}(a / 9)" for name in ("arcsin", "arccos", "arctanh")]
SMOOTH += [f"xp.{name}([a, b])" for name in ("stack", "concatenate", "hstack", "vstack", "dstack")]
SMOOTH += """
    a + row
    a - row
    a * row
    a / row
    a % row
    abs(a) ** row
    xp.arccosh(2 + a * a)
    xp.hypot(a, row)
    xp.logaddexp(a, row)
    np.cbrt(a * a) | (a * a) ** (1 / 3)
    a.sum(0)
    a.var(1) | a.var(1, correction=0)
    xp.cumsum(a, 1)
    xp.trapezoid(a, row)
    xp.nanmean(a, 0)
    np.median(a, 1) | a.quantile(0.5, 1)
    a[[0, 0, 2], 1:]
    a[a > 0]
    np.take_along_axis(a, np.argsort(b), 1) | a.take_along_dim(b.argsort(), 1)
    a.reshape(2, -1).T
    xp.moveaxis(a[None], 0, -1).squeeze()
    xp.broadcast_to(row, (2, 3, 4))
    xp.column_stack([a, a[:, 0]])
    np.array_split(row, 3)[0] | row.tensor_split(3)[0]
    xp.tile(a, (2, 1, 2))
    np.repeat(a, 2, 1) | a.repeat_interleave(2, 1)
    xp.roll(a, -5, 1)
    np.pad(a, ((0, 1), (2, 0))) | F.pad(a, (2, 0, 0, 1))
    np.pad(a, ((0, 0), (2, 1)), "reflect") | F.pad(a, (2, 1), "reflect")
    a @ b.T
    a @ row
    xp.dot(row, row)
    xp.inner(a, b)
    xp.outer(row, a[0])
    xp.kron(a, b)
    xp.tensordot(a, b, ([0], [0]))
    xp.einsum("ii,ij,k->kj", square, a, row)
    np.cross(square, square.T) | xp.linalg.cross(square, square.T)
    np.correlate(a.ravel(), row) | F.conv1d(a.reshape(1, -1), row[None, None])[0]
    xp.linalg.inv(square)
    xp.linalg.solve(square, a)
    xp.linalg.solve(square, xp.stack([a, b] * 250))
    square @ xp.stack([a, b] * 250)
    xp.linalg.det(square)
    xp.linalg.slogdet(square)[1]
    xp.linalg.cholesky(square @ square.T)
    xp.linalg.matrix_power(square, -3)
    nn.sigmoid(a) | a.sigmoid()
    nn.softmax(a) | a.softmax(-1)
    nn.log_softmax(a, 0) | a.log_softmax(0)
    nn.logsumexp(a, 1) | a.logsumexp(1)
    nn.mse(a, b) | F.mse_loss(a, b)
    nn.cross_entropy(a, [3, 0, 0]) | F.cross_entropy(a, xp.tensor([3, 0, 0]))
""".strip().splitlines()
KINKS = """
    abs(a)
    a.relu()
    xp.sign(a) + xp.floor(a) + xp.ceil(a) + xp.trunc(a) + xp.round(a)
    xp.maximum(a, row)
    xp.minimum(a, row)
    xp.clip(a, -1, 1)
    xp.clip(a, row, row + 1)
    xp.where(a > row, a, row)
    a.max()
    xp.median(a[:, :3])
    xp.amax(a, 1)
    xp.amin(a, 0)
    np.sort(a) | a.sort(stable=True).values
    a.prod(1)
    a.cumprod(1)
    a**0 + a**1 + a**3
    abs(a) ** (1 + abs(b))
    xp.arctan2(a, b)
    a[:2].std(0, correction=1)
    xp.linalg.norm(a[:2], None, 0)
    xp.linalg.norm(a[:2], 1, 0)
    xp.linalg.norm(a[:2], 3, 0)
    xp.linalg.norm(a[:2], 0.5, 0)
    xp.linalg.norm(a[:2], np.inf, 0)
    xp.linalg.norm(a, 1)
    nn.softplus(a) | F.softplus(a)
    nn.binary_cross_entropy_with_logits(a, 1) | F.binary_cross_entropy_with_logits(a, a.detach()**0)
""".strip().splitlines()


def assert_agree(line, draw):
    torch = peer("torch")
    spellings = line.strip().split(" | ")
    for seed in range(5):
        rng = np.random.default_rng(seed)
        arrays = {"a": draw(rng, (3, 4)), "b": draw(rng, (3, 4)), "row": draw(rng, 4)}
        arrays["square"] = draw(rng, (3, 3)) + 5 * np.eye(3)
        values = {name: Value(x) for name, x in arrays.items()}
        tensors = {name: torch.tensor(x, requires_grad=True) for name, x in arrays.items()}
        ours = eval(spellings[0], {"np": np, "xp": np, "nn": nn, **values})
        theirs = eval(spellings[-1], {"np": np, "xp": torch, "F": torch.nn.functional, **tensors})
        assert ours.shape == theirs.shape
        assert_allclose(ours.data, theirs.detach().numpy(), rtol=1e-10, atol=1e-12)

        cotangent = rng.normal(size=ours.shape)
        ours.backward(cotangent)
        theirs.backward(torch.tensor(cotangent))
        for name, tensor in tensors.items():
            expected = 0 if tensor.grad is None else tensor.grad.numpy()
            assert_allclose(values[name].grad, expected, rtol=1e-10, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("line", SMOOTH + KINKS, ids=str.strip)
def test_we_agree_on_random_numbers(line):
    assert_agree(line, lambda rng, shape: rng.normal(size=shape))


@pytest.mark.parametrize("line", KINKS, ids=str.strip)
def test_we_agree_at_kinks_and_ties(line):
    assert_agree(line, lambda rng, shape: rng.integers(-1, 2, shape).astype(float))
