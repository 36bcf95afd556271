"""How often does a gradient checker reject a right gradient, or pass a wrong one?

Every checker gets the same NumPy function, gradient and float64 point, and keeps its default step
and tolerance. Each function is checked with its true gradient and with four spoiled ones.
"""

import time
import warnings
from contextlib import suppress

import numpy as np

import tinygrad_edu as tg
from benchmarks.timing import duration, print_table, race
from tinygrad_edu import nn


def summed(f, slope, x):
    return lambda x: np.sum(f(x)), slope, x


def ordinary(rng):
    """Smooth functions of numbers near 1, as (f, gradient, point). Every checker suits these."""
    a, b, x = rng.normal(size=(9, 4)), rng.normal(size=(9, 4)), rng.normal(size=(4, 4))

    def softmax(x):
        return np.exp(x) / np.exp(x).sum()

    return {
        "least squares": summed(lambda x: (a @ x - b) ** 2, lambda x: 2 * a.T @ (a @ x - b), x),
        "tanh layer": summed(
            lambda x: b * np.tanh(a @ x), lambda x: a.T @ (b / np.cosh(a @ x) ** 2), x / 2
        ),
        "log-sum-exp": (lambda x: np.log(np.exp(x).sum()), softmax, x),
        "norm": (np.linalg.norm, lambda x: x / np.linalg.norm(x), x),
        "determinant": (np.linalg.det, lambda x: np.linalg.det(x) * np.linalg.inv(x).T, x),
        "trace of a cube": (lambda x: np.trace(x @ x @ x), lambda x: 3 * (x @ x).T, x),
        "softplus": summed(lambda x: np.logaddexp(0, x), lambda x: 1 / (1 + np.exp(-x)), x),
        "relu layer": summed(
            lambda x: b * np.maximum(a @ x, 0), lambda x: a.T @ (b * (a @ x > 0)), x
        ),
    }


def awkward(rng):
    """Functions for which one fixed step and tolerance are a poor choice."""
    x, c = rng.normal(size=(2, 4, 4))
    spread = rng.uniform(1, 2, (4, 4))
    return {
        "huge inputs": summed(np.square, lambda x: 2 * x, 1e12 * x),
        "tiny inputs": summed(np.log, np.reciprocal, 1e-7 * spread),
        "mixed scales": summed(np.log, np.reciprocal, 10 ** rng.uniform(-6, 6, (4, 4))),
        "tiny loss": summed(lambda x: 1e-9 * np.cosh(x), lambda x: 1e-9 * np.sinh(x), x),
        "large offset": (lambda x: 1e8 + np.arctan(x).sum(), lambda x: 1 / (1 + x**2), x),
        "cancellation": (np.var, lambda x: (x - x.mean()) / 8, 1e8 + x),
        "float32 inside": summed(lambda x: np.cos(np.float32(x)), lambda x: -np.sin(x), x),
        "near a kink": summed(lambda x: c * np.abs(x), lambda x: c * np.sign(x), 1e-7 * x),
        "near a pole": summed(np.arctanh, lambda x: 1 / (1 - x) / (1 + x), 1 - 1e-6 * spread),
        "high frequency": summed(lambda x: np.cos(1e6 * x), lambda x: -1e6 * np.sin(1e6 * x), x),
        "far tail": summed(
            lambda x: np.exp(-(x**2)), lambda x: -2 * x * np.exp(-(x**2)), 5 + x / 9
        ),
        "near overflow": summed(np.exp, np.exp, 300 + x),
    }


def one_entry_off(g):
    return np.where(np.abs(g) == np.abs(g).max(), 1.05 * g, g)


BUGS = {"sign": np.negative, "transpose": np.transpose, "scale": lambda g: 1.02 * g}
BUGS["entries"] = one_entry_off


def cases(family, seeds=range(3)):
    """(name, f, gradient, point, fault), where the fault of a right gradient is None."""
    for seed in seeds:
        for name, (f, grad, x) in family(np.random.default_rng(seed)).items():
            yield name, f, grad, x, None
            for fault, spoil in BUGS.items():
                yield name, f, lambda x, grad=grad, spoil=spoil: spoil(grad(x)), x, fault


def by_tinygrad_edu(f, grad, x):
    return {"right": True, "wrong": False}.get(
        tg.gradcheck(f, x, grad=grad, raise_exception=False).verdict
    )


def by_pytorch(f, grad, x):
    import torch

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.x = x.detach().numpy().copy()
            return torch.tensor(float(f(ctx.x)), dtype=torch.float64)

        @staticmethod
        def backward(ctx, g):
            return g * torch.tensor(np.array(grad(ctx.x)))

    point = torch.tensor(x, requires_grad=True)
    return torch.autograd.gradcheck(Function.apply, point, raise_exception=False)


def by_jax(f, grad, x):
    import jax
    from jax.test_util import check_grads

    jax.config.update("jax_enable_x64", True)
    function = jax.custom_vjp(lambda x: np.float64(f(np.asarray(x))))
    function.defvjp(lambda x: (function(x), x), lambda x, g: (g * grad(np.asarray(x)),))
    with suppress(AssertionError), jax.disable_jit():
        check_grads(function, (x,), order=1, modes=["rev"])
        return True
    return False


def by_autograd(f, grad, x):
    from autograd.extend import defvjp, primitive
    from autograd.test_util import check_grads

    function = primitive(lambda x: float(f(x)))
    defvjp(function, lambda y, x: lambda g: g * grad(x))
    np.random.seed(0)  # noqa: NPY002  (it draws its direction from the global generator)
    with suppress(AssertionError):
        check_grads(function, modes=["rev"], order=1)(x)
        return True
    return False


def by_scipy(f, grad, x):
    """SciPy returns the length of the difference and no verdict, so we allow a relative 1e-4."""
    from scipy.optimize import check_grad

    def flat(function):
        return lambda v: np.squeeze(np.ravel(function(v.reshape(x.shape))))

    return bool(check_grad(flat(f), flat(grad), x.ravel()) <= 1e-4 * np.linalg.norm(grad(x)))


CHECKERS = {
    "`tg.gradcheck`": by_tinygrad_edu,
    "PyTorch `gradcheck`": by_pytorch,
    "JAX `check_grads`": by_jax,
    "HIPS autograd `check_grads`": by_autograd,
    "SciPy `check_grad`": by_scipy,
}


def mistakes(checker, family):
    """False alarms, then misses. An undecided check counts as a mistake."""
    outcomes = {True: [], False: []}
    for _, f, grad, x, fault in cases(family):
        outcomes[fault is None].append(checker(f, grad, x))
    return [
        f"{sum(passed is not is_right for passed in each)} of {len(each)}"
        for is_right, each in outcomes.items()
    ]


def main():
    header = [
        f"{kind}: {m}" for kind in ("ordinary", "awkward") for m in ("false alarms", "misses")
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a fixed step often leaves the domain
        rows = [
            [name, *mistakes(checker, ordinary), *mistakes(checker, awkward)]
            for name, checker in CHECKERS.items()
        ]
    print_table(["checker", *header], rows)


def network_checks(sizes):
    """For each checker, a check of the weights of the same tanh network on 16 examples."""
    import torch
    from torch.nn import functional

    rng = np.random.default_rng(0)
    model = nn.MLP(sizes, rng=rng)
    x, labels = rng.normal(size=(16, sizes[0])), rng.integers(sizes[-1], size=16)
    weights = [torch.tensor(p.data, requires_grad=True) for p in model.parameters()]
    inputs, targets = torch.tensor(x), torch.tensor(labels)

    def loss(w1, b1, w2, b2):
        hidden = functional.linear(inputs, w1, b1).tanh()
        return functional.cross_entropy(functional.linear(hidden, w2, b2), targets)

    return sum(p.size for p in model.parameters()), [
        lambda: tg.gradcheck(lambda: nn.cross_entropy(model(x), labels), wrt=model),
        lambda: torch.autograd.gradcheck(loss, weights),
        lambda: torch.autograd.gradcheck(loss, weights, fast_mode=True),
    ]


def speed():
    """PyTorch's fast mode tries one direction for each parameter, at its usual tolerance."""
    rows = []
    for sizes in ([4, 8, 3], [40, 40, 10], [784, 128, 10]):
        count, (ours, full, fast) = network_checks(sizes)
        times = race({"ours": ours, "fast": fast}, seconds=0.5, rounds=3)
        if count < 10_000:
            times |= race({"full": full}, seconds=0.5, rounds=3)
        else:  # once is long enough
            start = time.perf_counter()
            full()
            times["full"] = time.perf_counter() - start
        rows.append([f"{count:,}", *(duration(times[k]) for k in ("ours", "full", "fast"))])
    print_table(["parameters", "`tg.gradcheck`", "PyTorch", "PyTorch, `fast_mode=True`"], rows)


if __name__ == "__main__":
    main()
    speed()
