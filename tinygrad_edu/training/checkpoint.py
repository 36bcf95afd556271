"""A model's numbers at one moment, to go back to."""

import math

import numpy as np

from ..engine.mode import note_outside_change
from ..engine.value import Value
from ..nn.members import members
from ..nn.module import Module
from ..ops.op import Array


class Checkpoint:
    """It copies no weight: a step gives a parameter a new array and leaves the old one intact."""

    __slots__ = ("arrays", "model", "params", "weights")

    def __init__(self, params: list[Value], model: Module | None = None) -> None:
        self.params, self.model = params, model
        self.renew()
        self.arrays = {} if model is None else {k: x.copy() for k, x in arrays_of(model).items()}

    def renew(self) -> None:
        """Move to the present weights."""
        self.weights = list(map(Value._numbers, self.params))

    def is_finite(self) -> bool:
        return all(math.isfinite(np.vdot(w, w)) for w in self.weights)

    def restore(self) -> None:
        for p, numbers in zip(self.params, self.weights):
            p._replace(numbers)
        for name, array in arrays_of(self.model).items():
            if name in self.arrays and array.shape == self.arrays[name].shape:
                array[...] = self.arrays[name]
                note_outside_change()


def arrays_of(model: Module | None) -> dict[str, Array]:
    """The array attributes that training may change, such as running statistics."""
    found = [] if model is None else members(model)
    return {name: x for name, x in found if isinstance(x, np.ndarray) and x.flags.writeable}
