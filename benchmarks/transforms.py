"""The transforms against HIPS autograd's, and the engine on other kinds of program."""

import numpy as np

import tinygrad_edu as tg

from . import mlp_steps as steps
from .timing import check_agreement, print_ratios, race

EXAMPLES = np.sin(np.arange(200.0)).reshape(20, 10)


def rosenbrock(xp, x):
    return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def residuals(xp, x):
    return xp.tanh(x) * xp.sum(x**2) - xp.exp(x[::-1])


def curve(xp, p):
    return p[0] * xp.exp(-p[1] * np.linspace(0, 1, 1000)) + p[2]


def damped_wave(xp, t):
    return xp.exp(-t / 2) * xp.sin(3 * t) + t**2


def logistic_loss(xp, w):
    return xp.mean(xp.log(1 + xp.exp(-xp.dot(EXAMPLES, w))))


def contest(runs):
    check_agreement({name: [run()] for name, run in runs.items()})
    return race(runs, seconds=0.6, rounds=5)


def transforms():
    import autograd
    import autograd.numpy as anp

    def both(name, f, x):
        ours = getattr(tg, name)(lambda x: f(np, x))
        theirs = getattr(autograd, name)(lambda x: f(anp, x))
        return contest({"ours": lambda: ours(x), "HIPS autograd": lambda: theirs(x)})

    rows = {"grad, a scalar formula": both("grad", damped_wave, 0.7)}
    rows["grad, logistic regression"] = both("grad", logistic_loss, np.linspace(-1, 1, 10))
    for name, f in (("grad", rosenbrock), ("hessian", rosenbrock), ("jacobian", residuals)):
        for size in (10, 300) if name == "grad" else (10, 100, 300):
            rows[f"{name}, {size} inputs"] = both(name, f, np.linspace(-1, 1, size))
    rows["jacobian, 3 inputs and 1,000 outputs"] = both("jacobian", curve, np.ones(3))
    print_ratios("transform", rows)


def per_example(sizes, batch=256):
    import torch

    rng, model = np.random.default_rng(0), tg.nn.MLP(sizes, rng=0)
    x, y = rng.normal(size=(batch, sizes[0])), rng.integers(sizes[-1], size=batch)
    weights = [p.data.copy() for p in model.parameters()]
    names = [name for name, _ in model.named_parameters()]

    def our_loss(weights, x, y):
        return tg.nn.cross_entropy(tg.nn.functional_call(model, dict(zip(names, weights)), x), y)

    def their_loss(weights, x, y):
        for w, b in zip(weights[:-2:2], weights[1::2]):
            x = torch.tanh(w @ x + b)
        return torch.nn.functional.cross_entropy(weights[-2] @ x + weights[-1], y)

    ours = tg.vmap(tg.grad(our_loss), (None, 0, 0))
    jitted = tg.jit(ours)
    theirs = torch.func.vmap(torch.func.grad(their_loss), (None, 0, 0))
    tensors = [torch.tensor(w) for w in weights], torch.tensor(x), torch.tensor(y)
    return contest(
        {
            "ours": lambda: ours(weights, x, y)[0],
            "ours, under jit": lambda: jitted(weights, x, y)[0],
            "torch.func.vmap": lambda: theirs(*tensors)[0].numpy(),
        }
    )


def recurrence(length, width=32):
    import torch

    start = np.random.default_rng(0).normal(size=(width, width)) / width
    inputs = np.random.default_rng(1).normal(size=(length, width))

    def run(xp, w, inputs):
        h = inputs[0]
        for x in inputs:
            h = xp.tanh(w @ h + x)
        h.sum().backward()
        return w.grad

    return contest(
        {
            "ours": lambda: run(np, tg.Value(start), inputs),
            "PyTorch": lambda: run(
                torch, torch.tensor(start, requires_grad=True), torch.tensor(inputs)
            ),
        }
    )


def scalar_calls(length):
    import torch

    def run(xp, x):
        y = x
        for _ in range(length):
            y = xp.sin(y) + xp.exp(-y) / 2
        y.backward()
        return float(x.grad)

    return contest(
        {
            "ours": lambda: run(np, tg.Value(0.5)),
            "PyTorch": lambda: run(torch, torch.tensor(np.float64(0.5), requires_grad=True)),
        }
    )


def network_runs(problem, dtype, name=None):
    """Inference, or with the `name` of an optimizer, a training step."""
    import torch

    model = tg.nn.MLP(problem.sizes, dtype=dtype, rng=0)
    x, y = problem.x.astype(dtype), problem.y.astype(dtype)
    inputs, targets = torch.tensor(x), torch.tensor(y)
    other = steps.torch_model(problem).to(inputs.dtype)

    def trainer(library, model, mse, x, y):
        optimizer = getattr(library.optim, name)(model.parameters(), lr=1e-4)

        def step():
            optimizer.zero_grad()
            loss = mse(model(x), y)
            loss.backward()
            optimizer.step()
            return loss.item()

        return step

    runs = {
        "ours": tg.no_grad()(lambda: model(x).data),
        "PyTorch": torch.no_grad()(lambda: other(inputs).numpy()),
    }
    if name:
        runs["ours"] = trainer(tg, model, tg.nn.mse, x, y)
        runs["PyTorch"] = trainer(torch, other, torch.nn.functional.mse_loss, inputs, targets)
    check_agreement({name: [run(), run()] for name, run in runs.items()}, rtol=1e-4)
    return race(runs, seconds=1, rounds=5)


def programs():
    rows = {f"a recurrence of {n:,} steps": recurrence(n) for n in (1000, 10_000)}
    rows |= {f"{5 * n:,} NumPy calls on a scalar": scalar_calls(n) for n in (200, 2000)}
    for problem in (steps.PROBLEMS[2], steps.PROBLEMS[5]):
        rows[f"inference, {problem}"] = network_runs(problem, np.float64)
        rows[f"SGD in float32, {problem}"] = network_runs(problem, np.float32, "SGD")
        for name in ("Adam", "AdamW"):
            rows[f"{name}, {problem}"] = network_runs(problem, np.float64, name)
    print_ratios("program", rows)


def main():
    transforms()
    nets = [2, 16, 16, 2], [64, 64, 10], [784, 128, 10]
    print_ratios("256 gradients", {"-".join(map(str, sizes)): per_example(sizes) for sizes in nets})
    programs()


if __name__ == "__main__":
    main()
