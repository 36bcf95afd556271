"""`fit(compile="native")`: stretches of steps as machine code, with ordinary steps in between.

An ordinary step takes whatever the machine code cannot: the first batch, a short one, and one that
meets a NaN or a bad label. So each check and each ending is that of any other run.
"""

from __future__ import annotations

import time

import numpy as np

from .. import nn
from ..compiler.guard import Guard
from ..compiler.trace import Trace
from ..ops.op import Array, TraceError
from ..ops.undefined import NanInReplay
from ..optim import Optimizer
from .loop import CompiledStep, Loss, Run
from .native_loop import TrainingLoop, Update
from .progress import Progress
from .snapshot import Snapshot

STRETCH_SECONDS = 0.05  # between returns to Python, for Ctrl-C and the progress bar
STEPS_PER_TRACE = 1000  # compiling takes about as long as this many ordinary small steps


class NativeRun(Run):
    def __init__(self, model: nn.Module, loss: Loss, optimizer: Optimizer) -> None:
        super().__init__(model, loss, optimizer, compile=True)
        self.loop: TrainingLoop | None = None
        self.traces, self.trace_at_step, self.steps_per_call = 0, 1.0, 1
        self.last_stretch: tuple[Snapshot, TrainingLoop] | None = None  # its start, and its code

    def run_steps(self, x: Array, y: Array, order: Array, size: int, bar: Progress) -> float:
        size = min(size, len(x))
        batches = order[: len(x) // size * size].reshape(-1, size)
        data, done, total = [x, y, batches], 0, 0.0
        while done * size < len(x):
            count, is_full = 0, done < len(batches)
            if is_full and self.loop:
                count, total = self.native_steps(self.loop, data, done, total)
            if not count:
                rows = order[done * size : (done + 1) * size]
                batch = x.take(rows, axis=0), y.take(rows, axis=0)
                must_trace = is_full and not self.loop and self.steps >= self.trace_at_step
                loss = self.step_and_trace(batch, data) if must_trace else self.step(*batch)
                count, total = 1, total + self.share(rows, x) * loss
            done += count
            bar.advance(count)
        return total

    def native_steps(
        self, loop: TrainingLoop, data: list[Array], done: int, total: float
    ) -> tuple[int, float]:
        """Go on from batch `done`. Returns how many steps were taken, and the new total loss."""
        if not loop.is_current():
            self.loop = None
            return 0, total
        began = time.perf_counter()
        count, total = loop.run(data, done, min(self.steps_per_call, len(data[2]) - done), total)
        if count:
            seconds = time.perf_counter() - began + 1e-6
            self.steps_per_call = 1 + int(count * STRETCH_SECONDS / seconds)
            self.steps += count
            self.checkpoints.last_finite = self.checkpoints.latest
            self.last_stretch = self.checkpoints.latest, loop
            self.checkpoints.save(self.steps)
        return count, total

    def step_and_trace(self, batch: tuple[Array, Array], data: list[Array]) -> float:
        """The guards come before a real step, which shows them any side effect that a step has."""
        guard, update = Guard(self.objective, batch, {}), Update(self.optimizer)
        loss = self.step(*batch, eagerly=True)
        # A callback that changes the loss after every epoch must not cost a compilation each time.
        self.trace_at_step = self.steps + STEPS_PER_TRACE * (2**self.traces - 1)
        self.traces += 1
        try:
            guard.refuse_changes()
            trace = Trace(guard, self.objective(*batch))
            trace.differentiate()
        except NanInReplay:  # these numbers need an eager pass, but later ones may not
            return loss
        except TraceError as error:
            raise TraceError(f"fit: the step cannot be native code. {error}") from error
        try:
            self.loop = TrainingLoop(trace, update, data, self.share(batch[0], data[0]))
        except TraceError:  # an optimizer that needs real arrays takes its steps in Python
            self.backprop, self.trace_at_step = CompiledStep(self.objective, native=True), np.inf
        return loss

    def diverged(self, symptom: str) -> FloatingPointError:
        if self.last_stretch and self.checkpoints.last_finite is self.last_stretch[0]:
            start, loop = self.last_stretch  # go back one step, and not the whole stretch
            start.restore()
            loop.store(loop.all_but_the_last_step()[1])
            self.checkpoints.last_finite = start.retaken()
        return super().diverged(symptom)
