"""Whole training runs: `fit` against the loops that people write, and from a cold start."""

import os
import subprocess
import sys
import warnings

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn, optim

from . import mlp_steps as steps
from .timing import check_agreement, print_ratios, print_table, race


def adam(problem, batches=50, epochs=40):
    """Shuffled epochs with Adam. Tracing and every check of `fit` count in its time."""
    rng, size = np.random.default_rng(0), problem.batch
    x, y = (rng.normal(size=(batches * size, problem.sizes[i])) for i in (0, -1))

    def fit(compile):
        model = problem.model()
        optimizer = optim.Adam(model.parameters())
        tg.fit(model, x, y, nn.mse, optimizer, epochs, size, rng=0, compile=compile, progress=False)
        return list(model.state_dict().values())

    def by_hand():
        params, rng, t = problem.weights(), np.random.default_rng(0), 0
        means, squares = ([np.zeros_like(w) for w in params] for _ in "mv")
        for _ in range(epochs):
            for chosen in rng.permutation(len(x)).reshape(batches, size):
                t += 1
                _, grads = steps.backprop_by_hand(params, x[chosen], y[chosen])
                for i, g in enumerate(grads):
                    m = means[i] = 0.9 * means[i] + 0.1 * g
                    v = squares[i] = 0.999 * squares[i] + 0.001 * g * g
                    params[i] -= 0.001 / (1 - 0.9**t) * m / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
        return params

    runs = {"fit, compiled": lambda: fit(True), "NumPy by hand": by_hand, "fit": lambda: fit(False)}
    check_agreement({name: run() for name, run in runs.items()}, rtol=1e-5)
    return {name: t / (batches * epochs) for name, t in race(runs, 0, rounds=5).items()}


def digits_runs(name, epochs):
    """64-64-10 tanh in batches of 32, with the quickstart's "SGD" or everyone's default, "Adam".

    Each run returns its guesses. With the runs come the right answers.
    """
    import torch
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split
    from sklearn.neural_network import MLPClassifier

    images, labels = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(images / 16, labels, stratify=labels, random_state=0)
    problem = steps.Problem([64, 64, 10], 32)
    settings = {"SGD": {"lr": 0.05, "momentum": 0.9}, "Adam": {"lr": 0.001}}[name]

    def fit(compile):
        model = problem.model()
        optimizer = getattr(optim, name)(model.parameters(), **settings)
        options = {"rng": 0, "compile": compile, "progress": False}
        tg.fit(model, x, y, nn.cross_entropy, optimizer, epochs, 32, **options)
        return model(x_test).argmax(axis=1)

    def scikit_learn():
        model = MLPClassifier(
            [64], "tanh", solver=name.lower(), learning_rate_init=settings["lr"], alpha=0,
            batch_size=32, max_iter=epochs, n_iter_no_change=epochs, nesterovs_momentum=False,
            random_state=0,
        )  # fmt: skip
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that it ran for all of its epochs
            return model.fit(x, y).predict(x_test)

    def pytorch():
        model, inputs, targets = steps.torch_model(problem), torch.tensor(x), torch.tensor(y)
        optimizer = getattr(torch.optim, name)(model.parameters(), **settings)
        torch.manual_seed(0)
        for _ in range(epochs):
            for chosen in torch.randperm(len(x)).split(32):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(inputs[chosen]), targets[chosen]).backward()
                optimizer.step()
        return model(torch.tensor(x_test)).argmax(axis=1).numpy()

    runs = {
        "fit, compiled": lambda: fit(True),
        "fit, native": lambda: fit("native"),
        "fit": lambda: fit(False),
        "scikit-learn": scikit_learn,
        "PyTorch": pytorch,
    }
    return runs, y_test


def digits(name):
    runs, y_test = digits_runs(name, epochs=50)
    return race(runs, 0, rounds=5), [f"{np.mean(run() == y_test):.1%}" for run in runs.values()]


XOR = "x, y = [[0.0, 0], [0, 1], [1, 0], [1, 1]], [[0.0], [1], [1], [0]]"
COLD_STARTS = {
    "ours": """
import tinygrad_edu as tg
model = tg.nn.MLP([2, 4, 1], rng=0)
optimizer = tg.optim.SGD(model.parameters(), 0.1, momentum=0.9)
loss = tg.fit(model, x, y, optimizer=optimizer, epochs=300).loss[-1]
""",
    "PyTorch": """
import torch
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
optimizer, x, y = torch.optim.SGD(model.parameters(), 0.1, 0.9), torch.tensor(x), torch.tensor(y)
for _ in range(300):
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
""",
    "JAX": """
import jax, numpy as np
rng, x, y = np.random.default_rng(0), np.array(x), np.array(y)
params = [rng.uniform(-1, 1, (2, 4)), np.zeros(4), rng.uniform(-1, 1, (4, 1)), np.zeros(1)]
def error(p):
    return ((jax.numpy.tanh(x @ p[0] + p[1]) @ p[2] + p[3] - y) ** 2).mean()
@jax.jit
def step(params, velocity):
    loss, grads = jax.value_and_grad(error)(params)
    velocity = [0.9 * v + g for v, g in zip(velocity, grads)]
    return [w - 0.1 * v for w, v in zip(params, velocity)], velocity, loss
velocity = [0 * w for w in params]
for _ in range(300):
    params, velocity, loss = step(params, velocity)
""",
}


def cold_start():
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # as installed, each has bytecode

    def runner(code):
        command = [sys.executable, "-c", f"{XOR}\n{code}\nassert loss < 1e-3"]
        return lambda: subprocess.run(command, check=True, env=environment)

    runs = {name: runner(code) for name, code in COLD_STARTS.items()}
    print_ratios("from starting Python", {"to a trained XOR net": race(runs, 0, rounds=3)})


def main():
    print_ratios("a step with Adam", {str(p): adam(p) for p in steps.PROBLEMS[:3]})
    results = {name: digits(name) for name in ("SGD", "Adam")}
    print_ratios("50 epochs of the digits", {name: times for name, (times, _) in results.items()})
    rows = [[name, *accuracies] for name, (_, accuracies) in results.items()]
    print_table(["held-out accuracy", *results["SGD"][0]], rows)
    cold_start()


if __name__ == "__main__":
    main()
