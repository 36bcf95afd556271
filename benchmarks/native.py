"""Native code against JAX, scikit-learn, PyTorch, and our own compiled NumPy program."""

import os
import statistics
import time
from functools import partial

import jax
import numpy as np
from threadpoolctl import threadpool_limits

import tinygrad_edu as tg
from tinygrad_edu import nn, optim

from . import architectures, training, transforms
from . import mlp_steps as steps
from .mlp import contest
from .mlp_steps import Problem
from .timing import check_agreement, print_ratios, race

jax.config.update("jax_cpu_enable_async_dispatch", False)

FIVE = [p for p in steps.PROBLEMS if p.activation == "tanh"]
OTHERS = [
    Problem([7, 33, 19, 3], 17),
    Problem([50, 201, 201, 5], 8, "relu"),
    Problem([10, 24, 24, 24, 24, 24, 2], 250),
]


def jax_epoch(p):
    """A whole shuffled epoch with Adam, as one `lax.scan`."""

    def step(state, batch):
        params, means, squares, t = state
        loss, grads = jax.value_and_grad(partial(p.loss, jax.numpy))(params, *batch)
        means = [0.9 * m + 0.1 * g for m, g in zip(means, grads)]
        squares = [0.999 * v + 0.001 * g * g for v, g in zip(squares, grads)]
        root = jax.numpy.sqrt(1 - 0.999**t)
        rate = 0.001 * root / (1 - 0.9**t)
        moves = [rate * m / (jax.numpy.sqrt(v) + 1e-8 * root) for m, v in zip(means, squares)]
        return ([w - move for w, move in zip(params, moves)], means, squares, t + 1), loss

    @jax.jit
    def epoch(state, x, y, order):
        state, losses = jax.lax.scan(lambda s, rows: step(s, (x[rows], y[rows])), state, order)
        return state, losses.mean()

    return epoch


def fit_with_adam(p, batches=50):
    """The time of a step, from the median epoch, so that neither side's compiling counts."""
    rng, epochs = np.random.default_rng(0), 6 if p.sizes[0] > 100 else 30
    x, y = (rng.normal(size=(batches * p.batch, p.sizes[i])) for i in (0, -1))
    epoch, data = jax_epoch(p), jax.device_put((x, y))

    def ours(compile, tick):
        model = p.model()
        settings = {"rng": 0, "compile": compile, "callback": tick, "progress": False}
        tg.fit(model, x, y, nn.mse, optim.Adam(model.parameters()), epochs, p.batch, **settings)
        return list(model.state_dict().values())

    def theirs(tick):
        rng, zeros = np.random.default_rng(0), [np.zeros_like(w) for w in p.weights()]
        state = jax.device_put((p.weights(), zeros, zeros, np.float64(1)))
        for _ in range(epochs):
            state, loss = epoch(state, *data, rng.permutation(len(x)).reshape(batches, -1))
            tick(float(loss))
        return list(map(np.asarray, state[0]))

    runs = {"native": partial(ours, "native"), "JAX": theirs, "NumPy program": partial(ours, True)}
    weights, times = {}, {name: [] for name in runs}
    for name in [*runs] * 3:
        ticks = []
        weights[name] = runs[name](lambda _, ticks=ticks: ticks.append(time.perf_counter()))
        times[name].extend(np.diff(ticks) / batches)
    check_agreement(weights, rtol=1e-5)
    return {name: statistics.median(each) for name, each in times.items()}


def own_loop(p):
    makers = {"native": steps.native, "jax.jit": steps.jax_jit, "NumPy program": steps.compiled}
    return contest(p, makers, seconds=1.2)


def compiling(p):
    """Up to the second step's end, since our first step runs eagerly."""

    def seconds(make):
        step, start = make(p)[0], time.perf_counter()
        step(), step()
        return time.perf_counter() - start

    turns = [[seconds(steps.native), seconds(steps.jax_jit)] for _ in range(3)]
    return dict(zip(["native", "jax.jit"], map(statistics.median, zip(*turns))))


def gradient(f, size):
    x = np.linspace(-1, 1, size)
    ours, theirs = tg.grad(partial(f, np)), jax.jit(jax.grad(partial(f, jax.numpy)))
    runs = {
        "native": partial(tg.jit(ours, native=True), x),
        "jax.jit": lambda: theirs(x).block_until_ready(),
        "NumPy program": partial(tg.jit(ours), x),
    }
    return transforms.contest(runs)


def sgd_step(model, x, labels, native):
    optimizer = optim.SGD(model.parameters(), architectures.RATE)
    backprop = tg.compile(lambda x, labels: nn.cross_entropy(model(x), labels), native=native)

    def step():
        optimizer.zero_grad()
        backprop(x, labels)
        optimizer.step()
        return [p.grad for p in model.parameters()]

    return step


def architecture(dtype, i):
    title, (model, function, x, labels) = list(architectures.problems(dtype).items())[i]
    twin = architectures.problems(dtype)[title][0]
    twin.load_state_dict(model.state_dict())
    runs = {
        "native": sgd_step(model, x, labels, native=True),
        "PyTorch": architectures.PEERS["PyTorch"](
            function, model.state_dict(), x, labels, architectures.RATE
        ),
        "NumPy program": sgd_step(twin, x, labels, native=False),
    }
    for _ in range(2):
        grads = {name: step() for name, step in runs.items()}
    check_agreement(grads, rtol=1e-2 if dtype is np.float32 else 1e-7)
    return f"{title}, {np.dtype(dtype)}", race(runs, seconds=1.5, rounds=5)


def scalars():
    """2-16-16-1 of scalar Values, as in micrograd: the gradient for one point."""

    def make(native):
        model = Problem([2, 16, 16, 1], 1).weights()
        layers = [np.c_[w, b].tolist() for w, b in zip(model[::2], model[1::2])]
        layers = [[list(map(tg.Value, unit)) for unit in layer] for layer in layers]

        def error(*a):
            for layer in layers:
                a = [np.tanh(sum((w * x for w, x in zip(unit, a)), unit[-1])) for unit in layer]
            return (a[0] - 1) ** 2

        return partial(tg.compile(error, native=native), 0.5, -1.0)

    return transforms.contest({"native": make(True), "NumPy program": make(False)})


def short_functions():
    """Those that would not gain stay NumPy programs, so no ratio here should be far below 1."""
    functions = {
        "2 * A.T": lambda A, v: 2 * A.T,
        "cumsum": lambda A, v: np.cumsum(v * v) + 1,
        "solve": lambda A, v: 2 * np.linalg.solve(A, v),
        "softmax": lambda A, v: nn.softmax(A),
    }
    rng, rows = np.random.default_rng(0), {}
    A, v = rng.normal(size=(60, 60)), rng.normal(size=60)
    for name, f in functions.items():
        runs = {"native": tg.jit(f, native=True), "NumPy program": tg.jit(f)}
        rows[name] = race({side: partial(g, A, v) for side, g in runs.items()}, seconds=0.3)
    return rows


def against_numpy():
    """With all cores, which BLAS uses and our own loops do not."""
    makers, rows = {"native": steps.native, "NumPy program": steps.compiled}, {}
    for p in [*FIVE[3:], Problem([100, 200, 200, 10], 100)]:
        rows[str(p)] = contest(p, makers, seconds=1)
    return rows


def main():
    print_ratios("fit, a step with Adam", {str(p): fit_with_adam(p) for p in FIVE[1:4] + OTHERS})
    print_ratios("one SGD step", {str(p): own_loop(p) for p in FIVE + OTHERS})
    print_ratios("compiling", {str(p): compiling(p) for p in FIVE[:4] + OTHERS[:1]})
    runs = training.digits_runs("Adam", epochs=100)[0]
    runs = {name: runs[name] for name in ("fit, native", "scikit-learn", "fit, compiled")}
    print_ratios("100 epochs, compiling included", {"the digits": race(runs, 0, rounds=3)})
    rows = {f"Rosenbrock, {n} inputs": gradient(transforms.rosenbrock, n) for n in (10, 300)}
    rows["logistic regression"] = gradient(transforms.logistic_loss, 10)
    print_ratios("jit(grad(f))", rows)
    cases = [(np.float32, 1), (np.float64, 1), (np.float32, 0), (np.float32, 2)]
    print_ratios("one SGD step", dict(architecture(*case) for case in cases))
    print_ratios("one gradient", {"337 scalar weights": scalars()})
    print_ratios("short functions, 60 x 60", short_functions())
    with threadpool_limits(os.cpu_count()):
        print_ratios("one SGD step, all cores", against_numpy())


if __name__ == "__main__":
    main()
