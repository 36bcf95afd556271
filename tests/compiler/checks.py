"""What the compiler's tests ask of a compiled function."""

import sys

import numpy as np

from tests.programs import assert_close


def calls_of(function, work):
    """How often `work()` runs the Python code of `function`."""
    codes, before = [], sys.getprofile()
    sys.setprofile(lambda frame, event, _: event == "call" and codes.append(frame.f_code))
    try:
        work()
    finally:
        sys.setprofile(before)
    return sum(code is function.__code__ for code in codes)


def is_replayed(compiled, *args, **options):
    return not calls_of(compiled.function, lambda: compiled(*args, **options))


def assert_eager(backprop, leaves, *args, tolerance=1e-12, **options):
    def eager():
        loss = backprop.function(*args, **options)
        loss.backward()
        return loss.item()

    results = []
    for run in (lambda: backprop(*args, **options), eager):
        for leaf in leaves:
            leaf.grad = None
        results.append([run(), *(leaf.grad for leaf in leaves)])
    assert type(results[0][0]) is float
    assert [np.asarray(x).dtype for x in results[0]] == [np.asarray(x).dtype for x in results[1]]
    assert_close(*results, tolerance)
