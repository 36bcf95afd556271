"""`fit`: gradient descent over a data set, one batch at a time."""

import math
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from ..nn import Module, mse
from ..nn.parameters import Rng
from ..ops.op import Array
from ..optim import Adam, Optimizer
from .checks import check_counts, checked_data
from .history import History
from .progress import Progress
from .run import Loss, Run


def fit(
    model: Module,
    x: Any,
    y: Any,
    loss: Loss = mse,
    optimizer: Optimizer | None = None,
    epochs: int = 100,
    batch_size: int | None = 32,
    *,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    shuffle: bool = True,
    rng: Rng = None,
    compile: bool = False,
    progress: bool = True,
) -> History:
    """Train `model` to lower `loss(model(x), y)`, and leave it in eval mode, ready to predict.

    `batch_size=1` is online learning and `None` the full batch. The default optimizer is Adam with
    a rate of 0.01. With `patience`, training stops once that many epochs have passed without a
    better loss on `validation`, and the best weights are restored. A run that diverges raises
    `FloatingPointError` and keeps its last finite weights.

    >>> from tinygrad_edu import nn
    >>> model = nn.MLP([1, 1], rng=0)
    >>> history = fit(model, [[0], [1]], [[1], [3]], epochs=2000, rng=0)
    >>> print(f"{model([2]):.2f}")
    [5.00]
    """
    if not isinstance(model, Module):
        raise TypeError(f"fit: the model is a {type(model).__name__}. Subclass nn.Module.")
    if not callable(loss):
        raise TypeError(f"fit: loss is {loss!r}. Pass a function, such as nn.mse.")
    if not isinstance(optimizer, Optimizer | None):
        raise TypeError(f"fit: optimizer is {optimizer!r}. Write optim.Adam(model.parameters()).")
    if patience is not None and validation is None:
        raise ValueError("fit: patience watches the validation loss. Pass validation=(x, y) too.")
    check_counts(epochs=epochs, batch_size=batch_size, patience=patience)
    x, y = checked_data((x, y))
    held_out = None if validation is None else checked_data(validation, "validation ")
    size, generator = batch_size or len(x), np.random.default_rng(rng)

    history = History()
    run = Run(model, loss, optimizer or Adam(model.parameters(), lr=0.01), compile)
    best_epoch = 0
    bar = Progress(epochs * math.ceil(len(x) / size), progress)
    with run, closing(bar):
        for epoch in range(epochs):
            total = 0.0
            for inputs, targets in _batches(x, y, size, generator if shuffle else None):
                total += run.weight(inputs, x) * run.step(inputs, targets)
                bar.advance()
            if held_out:
                history.val_loss.append(run.evaluate(*held_out))
            run.end_epoch(total)
            history.loss.append(total)
            bar.note = f"loss={total:.4g}"
            if patience and (epoch == 0 or history.val_loss[-1] < history.val_loss[best_epoch]):
                run.best, best_epoch = run.epoch_start, epoch
            elif patience and epoch - best_epoch >= patience:
                break
    return history


def _batches(x: Array, y: Array, size: int, rng: np.random.Generator | None) -> Iterator[Any]:
    order = rng.permutation(len(x)) if rng and size < len(x) else None
    for start in range(0, len(x), size):
        if order is None:
            yield x[start : start + size], y[start : start + size]
        else:
            chosen = order[start : start + size]
            yield x.take(chosen, axis=0), y.take(chosen, axis=0)
