"""How every benchmark times its contestants, and prints the result."""

import statistics
import time

import numpy as np


def race(contestants, seconds=2.0, rounds=9):
    """The median time of one call of each function in the dict `contestants`.

    They take turns, so that a drift in the machine's speed falls on all alike.
    """
    turn = seconds / rounds / len(contestants)
    times = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, work in contestants.items():
            work()  # warms the caches that the one before has cooled
            calls, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < turn or not calls:
                work()
                calls += 1
            times[name].append(elapsed / calls)
    return {name: statistics.median(each) for name, each in times.items()}


def check_agreement(results, rtol=1e-7):
    """A time counts only if the answer is ours. `results` maps a name to a list of arrays."""
    (_, ours), *others = results.items()
    for name, theirs in others:
        for a, b in zip(ours, theirs, strict=True):
            atol = rtol * np.max(np.abs(a), initial=0)
            np.testing.assert_allclose(b, a, rtol=rtol, atol=atol, err_msg=f"{name} disagrees")


def duration(seconds):
    unit, scale = next(
        (u, s) for u, s in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if seconds * s >= 1 or u == "µs"
    )
    return f"{seconds * scale:.3g} {unit}"


def ratio(x):
    return f"{x:.2f}×" if 0.01 < x < 10 else f"{x:.0f}×" if x >= 10 else f"{x:.3f}×"


def print_ratios(title, rows):
    """`rows` maps each work to a result of `race`, ours first. Above 1, we are the faster."""
    names = list(dict.fromkeys(name for times in rows.values() for name in times))
    table = []
    for work, times in rows.items():
        ours = times[names[0]]
        ratios = [ratio(times[name] / ours) if name in times else "–" for name in names[1:]]
        table.append([work, duration(ours), *ratios])
    print_table([title, *names], table)


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")
    print(flush=True)
