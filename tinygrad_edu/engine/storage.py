"""A Value's `.data` and `.grad`: free for the user to change, while no recorded number ever does.

A graph holds read-only arrays. Reading `.data` therefore swaps in a writable copy and lends it out.
While anyone holds the loan, each op takes a snapshot; once nobody does, the copy is sealed again.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..ops.indexing import pick
from ..ops.op import Array
from ..ops.shape import reshaped, transposed
from .arrays import assigned, sealed, snapshot
from .call import Call
from .interface import ArrayInterface
from .mode import refuse_on_tape
from .refusals import assigning_a_part

_PARTS = (pick, reshaped, transposed)  # on an array, these would give a view
_STAY = "Keep it a Value; v.detach() stops the gradient."
_OUTSIDE = "Do that outside the compiled function."
_depositing = threading.Lock()  # two threads may add to the gradient of one leaf


class Storage(ArrayInterface):
    __slots__ = ("_cleared", "_data", "_grad", "_loan", "_reached")
    _call: Call
    _grad: Array  # or None
    _loan: weakref.ref[Array] | None  # the writable array that `.data` last gave out
    _reached: bool  # whether a backward pass has ever ended at this leaf
    _cleared: bool  # whether no gradient has been given since it was made, or since zero_grad

    @property
    def data(self) -> Any:
        """The numbers: a Python float for a float64 scalar, else an array."""
        refuse_on_tape(".data", _STAY)
        if type(self._data) is np.float64:
            return float(self._data)
        if self._loan is None:
            self._data = np.array(self._data, order="C")
        elif (lent := self._loan()) is not None:
            return lent
        # Through a memoryview, so that slices of the loan keep the loan itself alive.
        lent = np.asarray(memoryview(self._data))
        self._loan = weakref.ref(lent)
        return lent

    @data.setter
    def data(self, new: Any) -> None:
        refuse_on_tape("Assigning .data", _OUTSIDE)
        if self._call.op in _PARTS:
            raise assigning_a_part()
        if self._loan is None or new is not self._loan():  # `p.data -= x` hands the loan back
            self._replace(assigned(new, self._data, ".data"))

    def _replace(self, numbers: Array) -> None:
        self._data, self._loan = numbers, None

    def _numbers(self) -> Array:
        """The numbers in a form that nobody can change."""
        if self._loan is not None:
            if self._loan() is not None:
                return snapshot(self._data)
            self._replace(sealed(self._data))
        return self._data

    @property
    def grad(self) -> Any:
        """The gradient, in the form of `.data`; zero until a backward pass."""
        refuse_on_tape(".grad", _OUTSIDE)
        if type(self._data) is np.float64:
            return 0.0 if self._grad is None else float(self._grad)
        if self._grad is None:
            self._grad = np.zeros(self.shape, self.dtype)
        elif not self._grad.flags.writeable:  # as a backward pass left it: perhaps shared
            self._grad = np.array(self._grad, order="C")
        return self._grad

    @grad.setter
    def grad(self, new: Any) -> None:
        refuse_on_tape("Clearing or assigning .grad", _OUTSIDE)
        if new is None or new is not self._grad:
            self._grad = None if new is None else assigned(new, self._data, ".grad")
        self._cleared = new is None

    def _has_grad(self) -> bool:
        """Whether an optimizer has something to act on. Merely reading `.grad` does not count."""
        return self._grad is not None and (not self._cleared or bool(self._grad.any()))

    def item(self) -> float:
        """The one number in this Value, as a Python float."""
        refuse_on_tape(".item()", _STAY)
        if self.size != 1:
            raise ValueError(f"item: this Value has shape {self.shape}. Use .data for an array.")
        return self._data.item()

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        return np.array2string(np.asarray(self._data), formatter={"all": lambda x: format(x, spec)})


def accumulate(leaves: Iterable[Storage], grads: Iterable[Array]) -> None:
    """Add each gradient to the `.grad` of its leaf."""
    with _depositing:
        for leaf, g in zip(leaves, grads):
            if leaf.requires_grad:
                leaf._grad = g if leaf._grad is None else leaf._grad + g
                leaf._reached, leaf._cleared = True, False
