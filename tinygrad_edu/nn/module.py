"""A Module is a function with parameters, which it finds among its attributes by itself."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from ..engine import trees
from ..engine.arrays import sealed
from ..engine.conversion import as_numbers
from ..engine.mode import current_mode, note_outside_change, refuse_on_tape
from ..engine.value import Value, clock
from ..ops.op import numbers_of
from .listening import current_listeners
from .members import Owner, is_parameter, members
from .outline import outline
from .tables import in_column_order

Self = TypeVar("Self", bound="Module")


class Module(Owner):
    """Subclass this and define `forward`.

    Leaf Values and Modules are found in attributes, and in lists, tuples and dicts there, with no
    registration. An array attribute is saved with the parameters, but not trained.

    >>> class Scale(Module):
    ...     def __init__(self):
    ...         self.factor = Value(2.0)
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> list(Scale().state_dict())
    ['factor']
    """

    training: bool = True
    input_columns: tuple[str, ...] | None = None  # of the table that it was fitted on

    def forward(self, *args: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a method forward(self, x).")

    def __call__(self, *args: Any, **options: Any) -> Any:
        for watch in current_mode().entering:
            watch(self)
        if self.input_columns is not None:
            ordered = partial(in_column_order, columns=self.input_columns, who=type(self).__name__)
            if args:
                args = (ordered(args[0]), *args[1:])
            else:
                options = {name: ordered(x) for name, x in options.items()}
        start = clock()
        listeners = current_listeners()
        for listener in listeners:
            listener.before(self)
        result = self.forward(*args, **options)
        for listener in listeners:
            listener.after(self, result)
        # This mark is how a picture knows which ops to fold into one box.
        for y in (result,) if isinstance(result, Value) else trees.leaves(result):
            if isinstance(y, Value) and y._time > start:
                y._modules += ((type(self).__name__, start),)
        return result

    def __setattr__(self, name: str, value: Any) -> None:
        refuse_on_tape(
            f"Setting {type(self).__name__}.{name}",
            "Build Modules, and set their attributes, outside the compiled function.",
        )
        if is_parameter(vars(self).get(name)) and isinstance(value, (np.ndarray, list, Real)):
            raise TypeError(
                f"{type(self).__name__}.{name} is a parameter, and plain numbers in its place "
                f"would never be trained. Write .{name}.data = ..., or assign a Value."
            )
        note_outside_change()
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return outline(self)

    def named_parameters(self) -> list[tuple[str, Value]]:
        """Each parameter once, frozen ones too, with a name such as "layers.0.weight"."""
        return [(name, x) for name, x in members(self) if isinstance(x, Value)]

    def parameters(self) -> list[Value]:
        return [parameter for _, parameter in self.named_parameters()]

    def modules(self) -> list[Module]:
        """This Module and all those within it."""
        return [x for _, x in members(self) if isinstance(x, Module)]

    def zero_grad(self) -> None:
        for parameter in self.parameters():
            parameter.grad = None

    def train(self: Self, mode: bool = True) -> Self:
        """Switch layers such as Dropout to their behaviour in training."""
        for module in self.modules():
            if module.training != mode:
                module.training = mode
        return self

    def eval(self: Self) -> Self:
        return self.train(False)

    def _state(self) -> dict[str, Any]:
        # As in PyTorch, a tied weight stands under each of its names.
        return {name: x for name, x in members(self, shared=True) if not isinstance(x, Module)}

    def state_dict(self) -> dict[str, np.ndarray[Any, Any]]:
        """A copy of every parameter and array attribute, by name."""
        return {name: np.array(numbers_of(x), order="C") for name, x in self._state().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take the numbers in `state`, keeping this Module's dtypes. It loads all, or nothing."""
        targets = self._state()
        names: dict[int, list[str]] = {}
        for name, target in targets.items():
            names.setdefault(id(target), []).append(name)
        missing = [aliases[0] for aliases in names.values() if state.keys().isdisjoint(aliases)]
        extra = [name for name in state if name not in targets]
        if missing or extra:
            raise ValueError(
                f"These weights do not fit this {type(self).__name__}. Missing: {missing}. "
                f"Unexpected: {extra}. Build the model that they came from, or rename the keys."
            )
        loaded = [_fitting(targets[aliases[0]], aliases, state) for aliases in names.values()]
        for target, numbers in loaded:
            if isinstance(target, Value):
                target._replace(sealed(numbers))
            elif target.flags.writeable:
                target[...] = numbers
                note_outside_change()


def _fitting(target: Any, aliases: list[str], state: Mapping[str, Any]) -> tuple[Any, Any]:
    """`target`, and the numbers that `state` has for it, if they can be loaded without loss."""
    name, *others = [alias for alias in aliases if alias in state]
    numbers = as_numbers(state[name], name)
    with np.errstate(all="ignore"):
        converted = numbers.astype(target.dtype, order="C")
    narrows = not np.can_cast(numbers.dtype, target.dtype)
    if numbers.shape != target.shape:
        fault = f"has shape {numbers.shape}, but the model's has {target.shape}"
    elif narrows and not np.array_equal(np.isfinite(converted), np.isfinite(numbers)):
        fault = f"holds numbers that do not fit the model's {target.dtype}"
    elif not all(np.array_equal(numbers, state[x], equal_nan=True) for x in others):
        fault = f"differs from {others}, but the model ties them together"
    elif _is_locked(target) and not np.array_equal(converted, target, equal_nan=True):
        fault = "differs from the model's array, which is read-only"
    else:
        return target, converted
    raise ValueError(f"{name!r} {fault}. Build the model that these weights came from.")


def _is_locked(target: Any) -> bool:
    return isinstance(target, np.ndarray) and not target.flags.writeable
