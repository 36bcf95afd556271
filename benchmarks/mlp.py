"""A training step of an MLP, eager and compiled."""

import statistics
import time

from . import mlp_steps as steps
from .timing import check_agreement, print_ratios, race


def contest(problem, makers, seconds=3):
    made = {name: make(problem) for name, make in makers.items()}
    for step, _ in made.values():
        for _ in range(3):
            step()
    check_agreement({name: weights() for name, (_, weights) in made.items()})
    return race({name: step for name, (step, _) in made.items()}, seconds, rounds=25)


def eager():
    makers = {
        "eager": steps.eager,
        "PyTorch": steps.pytorch,
        "PyTorch, tuned": steps.pytorch_tuned,
        "MyGrad": steps.mygrad,
        "HIPS autograd": steps.hips_autograd,
        "NumPy by hand": steps.by_hand,
    }
    print_ratios("one SGD step", {str(p): contest(p, makers) for p in steps.PROBLEMS})


def compiled(loop=20):
    makers = {"compiled": steps.compiled, "NumPy by hand": steps.by_hand, "jax.jit": steps.jax_jit}
    rows = {}
    for p in steps.PROBLEMS:
        count = loop if p.sizes[0] > 100 else 50 * loop
        rows[str(p)] = times = contest(p, makers)
        whole = race({"jax": steps.jax_jit(p, count)[0], "ours": steps.compiled(p)[0]}, rounds=3)
        times["JAX, whole loop"] = whole["jax"] / count / whole["ours"] * times["compiled"]
    print_ratios("one SGD step", rows)


def first_call():
    def seconds(make, p):
        step, start = make(p)[0], time.perf_counter()
        step()
        return time.perf_counter() - start

    makers, rows = {"compiled": steps.compiled, "jax.jit": steps.jax_jit}, {}
    for p in steps.PROBLEMS:
        turns = [[seconds(make, p) for make in makers.values()] for _ in range(5)]
        rows[str(p)] = dict(zip(makers, map(statistics.median, zip(*turns))))
    print_ratios("the first step", rows)


def main():
    eager()
    compiled()
    first_call()


if __name__ == "__main__":
    main()
