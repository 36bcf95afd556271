"""Does a sweep give the same results on a cluster as on a laptop?

python sweep.py                 on this machine's cores
python sweep.py dask [address]  on a Dask cluster, local by default (pip install dask[distributed])

It does: each run takes all its randomness from its seed, and models and optimizers pickle.
"""

import itertools
import sys

import joblib
import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn, optim

X = np.linspace(-3, 3, 64)[:, None]
Y = np.sin(2 * X)


def train(model, optimizer, seed, epochs):
    """Runs in a worker, on copies. Sent together, the optimizer still points at the model."""
    history = tg.fit(model, X, Y, optimizer=optimizer, epochs=epochs, rng=seed, progress=False)
    return history.loss[-1], model


def sweep(widths=(4, 32), rates=(0.001, 0.02), seeds=range(3), epochs=300, n_jobs=-1):
    """The final loss and the trained model for each (width, rate, seed)."""
    jobs = {}
    for width, rate, seed in itertools.product(widths, rates, seeds):
        model = nn.MLP([1, width, 1], rng=seed)
        optimizer = optim.Adam(model.parameters(), lr=rate)
        jobs[width, rate, seed] = joblib.delayed(train)(model, optimizer, seed, epochs)
    return dict(zip(jobs, joblib.Parallel(n_jobs)(jobs.values())))


if __name__ == "__main__":
    if sys.argv[1:2] == ["dask"]:
        from dask.distributed import Client

        with Client(*sys.argv[2:3]), joblib.parallel_config(backend="dask"):
            results = sweep()
    else:
        results = sweep()
    expected = sweep(n_jobs=1)
    print("width   rate  seed      loss  in one process")
    for (width, rate, seed), (loss, _) in results.items():
        print(f"{width:5} {rate:6} {seed:5} {loss:9.6f} {expected[width, rate, seed][0]:15.6f}")
