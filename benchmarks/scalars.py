"""Scalar Values against micrograd. Each run has its own process, and pays for its own garbage."""

import gc
import random
import statistics
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from .timing import check_agreement, duration, print_table, ratio


def network(engine):
    """2-16-16-1 on 100 points: `step()` runs forward and backward, and returns the gradients."""
    if engine == "micrograd":
        from micrograd.engine import Value
    else:
        from tinygrad_edu import Value, compile

    rng = random.Random(0)
    layers = [
        [[Value(rng.uniform(-1, 1)) for _ in range(inputs + 1)] for _ in range(outputs)]
        for inputs, outputs in ((2, 16), (16, 16), (16, 1))
    ]
    params = [w for layer in layers for unit in layer for w in unit]
    points = [(rng.gauss(0, 1), rng.gauss(0, 1), rng.choice((-1.0, 1.0))) for _ in range(100)]

    def error(x1, x2, y):
        a = [x1, x2]
        for layer in layers:
            a = [sum((w * x for w, x in zip(unit, a)), unit[-1]) for unit in layer]
            a = a if layer is layers[-1] else [x.relu() for x in a]
        return (a[0] - y) ** 2

    backprop = compile(error) if engine == "compiled" else None

    def step():
        for w in params:
            w.grad = 0
        if backprop:
            for point in points:
                backprop(*point)
        else:
            sum(error(*point) for point in points).backward()
        return [w.grad for w in params]

    return step


def timed(engine, steps, collect=True):
    step = network(engine)
    grads = step()
    if not collect:
        gc.disable()
    start = time.perf_counter()
    for _ in range(steps):
        step()
    return (time.perf_counter() - start) / steps, grads


def peak_memory(work):
    tracemalloc.start()
    work()
    return tracemalloc.get_traced_memory()[1]


def network_memory(engine):
    return peak_memory(network(engine))


def chain(length):
    from tinygrad_edu import Value

    def work():
        x = Value(1.0)
        for _ in range(length // 2):
            x = x * 0.5 + 0.5
        x.backward()

    start = time.perf_counter()
    work()
    return time.perf_counter() - start, peak_memory(work)


def alone(function, *args):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *args).result()


def main():
    runs = {
        "micrograd": ("micrograd", 8),
        "eager": ("eager", 20),
        "compiled": ("compiled", 100),
        "micrograd, no gc": ("micrograd", 8, False),
        "eager, no gc": ("eager", 8, False),
    }
    turns = [{name: alone(timed, *run) for name, run in runs.items()} for _ in range(3)]
    check_agreement({name: [np.array(grads)] for name, (_, grads) in turns[0].items()})
    t = {name: statistics.median(turn[name][0] for turn in turns) for name in runs}
    ours, theirs = alone(network_memory, "eager"), alone(network_memory, "micrograd")
    pairs = {
        "eager": ("eager", "micrograd"),
        "eager, garbage collector off": ("eager, no gc", "micrograd, no gc"),
        "compiled for one example": ("compiled", "micrograd"),
    }
    rows = [[work, duration(t[a]), ratio(t[b] / t[a])] for work, (a, b) in pairs.items()]
    rows.append(["eager, peak memory", f"{ours / 1e6:.1f} MB", ratio(theirs / ours)])
    print_table(["scalar 2-16-16-1 on 100 points", "ours", "micrograd"], rows)

    chains = {length: alone(chain, length) for length in (100_000, 1_000_000)}
    rows = [[f"{n:,}", duration(s), f"{size / 1e6:.0f} MB"] for n, (s, size) in chains.items()]
    print_table(["ops in a scalar chain", "forward and backward", "peak memory"], rows)


if __name__ == "__main__":
    main()
