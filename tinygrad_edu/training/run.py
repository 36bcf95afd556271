"""The steps of one training run, and the state in which each kind of ending leaves the model."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import compiler, nn
from ..engine import no_grad
from ..ops.op import Array
from ..optim import Optimizer
from .checkpoint import Checkpoint, arrays_of
from .checks import check_learnable

Loss = Callable[[Any, Any], Any]
VALIDATION_BATCH = 1024
_BY_EXAMPLE = (nn.mse, nn.half_squared_error, nn.cross_entropy, nn.binary_cross_entropy_with_logits)
RUNAWAY = 1e12  # a loss that grows by this factor has diverged, though it is still finite


class Diverged(FloatingPointError):
    """The loss or a weight has run away."""


class Run:
    def __init__(self, model: nn.Module, loss: Loss, optimizer: Optimizer, compile: bool) -> None:
        self.model, self.loss, self.optimizer = model, loss, optimizer
        self.backprop = compiler.compile(self.objective) if compile else self.eager
        self.params = list(dict.fromkeys([*model.parameters(), *optimizer.params]))
        self.modules = model.modules()
        self.stateful = model if arrays_of(model) else None
        self.steps, self.epochs, self.first_loss = 0, 0, 0.0
        self.best: Checkpoint | None = None  # with early stopping, the weights to end on
        self.epoch_start = Checkpoint(self.params, self.stateful)
        self.last_good = Checkpoint(self.params)

    def objective(self, x: Array, y: Array) -> Any:
        return self.loss(self.model(x), y)

    def eager(self, x: Array, y: Array) -> float:
        loss = self.objective(x, y)
        if not self.steps:
            check_learnable(loss, self.optimizer)
        if math.isfinite(number := loss.item()):
            loss.backward()
        return number

    def step(self, x: Array, y: Array) -> float:
        self.optimizer.zero_grad()
        loss = self.backprop(x, y) if self.steps else self.eager(x, y)
        self.steps += 1
        if not math.isfinite(loss):
            raise self.diverged(f"the loss is {loss}")
        self.last_good.renew()
        self.optimizer.step()
        return loss

    def evaluate(self, x: Array, y: Array) -> float:
        self.set_training([False] * len(self.modules))
        with no_grad():
            starts = range(0, len(x), VALIDATION_BATCH)
            batches = [slice(start, start + VALIDATION_BATCH) for start in starts]
            if self.loss in _BY_EXAMPLE:  # so that only one batch's predictions are held at a time
                loss = sum(
                    self.weight(y[b], y) * self.objective(x[b], y[b]).item() for b in batches
                )
            else:
                parts = [self.model(x[b]) for b in batches]
                loss = self.loss(parts[0] if len(parts) == 1 else np.concatenate(parts), y).item()
        self.set_training([True] * len(self.modules))
        return loss

    def weight(self, batch: Array, whole: Array) -> float:
        """The lectures' E is a sum over the examples; every other loss is taken as a mean."""
        return 1 if self.loss is nn.half_squared_error else len(batch) / len(whole)

    def set_training(self, flags: list[bool]) -> None:
        # Behind __setattr__, which would make the compiled step trace again after each validation.
        for module, flag in zip(self.modules, flags):
            vars(module)["training"] = flag

    def end_epoch(self, loss: float) -> None:
        now = Checkpoint(self.params, self.stateful)
        self.first_loss = self.first_loss if self.epochs else loss
        if not now.is_finite():
            raise self.diverged("a weight is not finite")
        if loss > RUNAWAY * max(abs(self.first_loss), 1):
            raise self.diverged(f"the loss has grown from {self.first_loss:.3g} to {loss:.3g}")
        self.epoch_start, self.epochs = now, self.epochs + 1

    def diverged(self, symptom: str) -> Diverged:
        kept = "best" if self.best else "last finite"
        return Diverged(
            f"fit: training diverged at step {self.steps} (epoch {self.epochs + 1}): {symptom}. "
            f"The model keeps its {kept} weights. Lower the learning rate, which is "
            f"{self.optimizer.lr:g}, or scale the data to about 1."
        )

    def __enter__(self) -> None:
        self.was_training = [module.training for module in self.modules]
        self.grads = [p._grad if p._has_grad() else None for p in self.params]
        self.packs = list(map(copy.copy, self.optimizer._packs))
        self.model.train()
        self.numpy_errors = np.seterr(over="ignore", invalid="ignore")  # Diverged says it better

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        np.seterr(**self.numpy_errors)
        self.model.eval()
        self.optimizer.zero_grad()
        if isinstance(error, Diverged):
            self.epoch_start.restore()
            if self.last_good.is_finite():
                self.last_good.restore()
            self.optimizer.reset()  # its averages are infinite too
        elif isinstance(error, Exception) and not self.epochs:
            # Bad input shows itself in the first epoch, when each example is first used.
            self.epoch_start.restore()
            self.optimizer._packs = self.packs
            for p, grad in zip(self.params, self.grads):
                p.grad = grad
            for module, flag in zip(self.modules, self.was_training):
                module.training = flag
        elif error is not None:  # Ctrl-C may come in the middle of a step
            self.last_good.restore()
        if self.best and (error is None or isinstance(error, Diverged)):
            self.best.restore()
