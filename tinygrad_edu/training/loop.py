"""`fit`: gradient descent over a data set, one batch at a time."""

import math
from collections.abc import Callable
from contextlib import closing
from contextvars import copy_context
from functools import wraps
from typing import Any, Literal, TypeVar, cast

import numpy as np

from ..nn import Module, mse
from ..nn.module import current_listeners
from ..nn.parameters import Rng
from ..nn.tables import remember_columns
from ..optim import Adam, Optimizer
from .checks import check_settings, checked_data, target_columns
from .history import History
from .progress import Progress
from .run import Diverged, Loss, Run

F = TypeVar("F", bound=Callable[..., Any])


def _in_a_context_of_its_own(f: F) -> F:
    """Ctrl-C can skip the end of a `with no_grad()` or `np.errstate`. So they act on a copy."""
    return cast(F, wraps(f)(lambda *args, **options: copy_context().run(f, *args, **options)))


@_in_a_context_of_its_own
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
    compile: bool | Literal["native"] = False,
    progress: bool = True,
    callback: Callable[[History], Any] | None = None,
) -> History:
    """Train `model` to lower `loss(model(x), y)`, and leave it in eval mode, ready to predict.

    `batch_size=1` is online learning and `None` the full batch. The default optimizer is Adam with
    a rate of 0.01. With `patience`, training stops once that many epochs have passed without a
    better loss on `validation`, and the best weights are restored. A run that diverges raises
    `FloatingPointError` and keeps its last finite weights. `callback(history)` is called after each
    epoch, and stops the run by returning True. `compile=True` replays each step as a NumPy program,
    and `"native"` runs many at a time as machine code.

    >>> from tinygrad_edu import nn
    >>> model = nn.MLP([1, 1], rng=0)
    >>> history = fit(model, [[0], [1]], [[1], [3]], epochs=2000, rng=0)
    >>> print(f"{model([2]):.2f}")
    [5.00]
    """
    check_settings(
        model, loss, optimizer, callback, epochs=epochs, batch_size=batch_size, patience=patience
    )
    if patience is not None and validation is None:
        raise ValueError("fit: patience watches the validation loss. Pass validation=(x, y) too.")
    data, held_out = checked_data(model, x, y, validation)
    count, generator = len(data[0]), np.random.default_rng(rng)
    size, history = batch_size or count, History()
    run = _new_run(model, loss, optimizer or Adam(model.parameters(), lr=0.01), compile)

    def train(bar: Progress) -> None:
        remember_columns(model, x)
        if names := target_columns(model, y):
            vars(model)["_target_columns"] = names
        run.begin()
        lowest, best_epoch = math.inf, -1
        for epoch in range(epochs):
            order = generator.permutation(count) if shuffle and size < count else None
            train_loss, val_loss = run.epoch(data, order, size, held_out, bar)
            history.loss.append(train_loss)
            history.val_loss += [val_loss] if held_out else []
            bar.note = f"loss={train_loss:.4g}"
            if patience and val_loss < lowest:  # which NaN never is
                lowest, best_epoch = val_loss, epoch
                run.keep_as_best()
            if callback and run.call_back(callback, history):
                break
            if patience and epoch - best_epoch >= patience:
                break
        if patience and not run.best:
            raise Diverged(
                f"fit: the validation loss was {val_loss} after every epoch, so none is the best. "
                "Look for a validation example on which the model or the loss is not defined."
            )
        if not patience:
            run.keep_as_best()

    try:
        try:
            with closing(Progress(epochs * math.ceil(count / size), progress)) as bar:
                train(bar)
        except Exception as error:
            run.note_failure(error)
            raise
        finally:
            run.finish()
    except KeyboardInterrupt:  # it may have come in the middle of finish()
        run.finish()
        raise
    return history


def _new_run(model: Module, loss: Loss, optimizer: Optimizer, compile: bool | str) -> Run:
    if isinstance(compile, str) and compile != "native":
        raise ValueError(f"fit: compile is {compile!r}. Write False, True or 'native'.")
    if current_listeners():  # tg.watch would not hear a compiled step
        compile = False
    if compile == "native":
        from .native import NativeRun  # only now, since it needs llvmlite

        return NativeRun(model, loss, optimizer)
    return Run(model, loss, optimizer, bool(compile))
