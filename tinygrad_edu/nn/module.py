"""A Module is a function with parameters, which it finds among its attributes by itself."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from threading import RLock
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from .. import trees
from ..engine import Value, clear_gradients, clock
from ..ops.op import is_ours
from .members import ModuleBase, first_places, is_parameter, leaves_within, places
from .outline import outline
from .roles import check_roles, mark_parameters, set_attribute, watched, wrapped
from .state import load, state_of, swap_in
from .tables import with_ordered_columns

Self = TypeVar("Self", bound="Module")
_listeners = ContextVar[tuple[Any, ...]]("listeners", default=())
current_listeners = _listeners.get
_swapping = RLock()  # or one thread would take another's stand-in weights for the model's own


class Module(ModuleBase):
    """Subclass this and define `forward`.

    Leaf Values and Modules are found wherever it holds them, with no registration. Arrays are saved
    with the parameters, but not trained.

    >>> class Scale(Module):
    ...     def __init__(self):
    ...         self.factor = Value(2.0)
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> list(Scale().state_dict())
    ['factor']
    """

    training: bool = True
    input_columns: tuple[str, ...] | None = None  # the columns of the table that it was fitted on
    _target_columns: tuple[str, ...] | None = None  # and those of its targets

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # The `forward` of our own layers stores no activations, so it is spared the wrapper's time.
        for name in ["__init__"] if is_ours(cls) else ["__init__", "forward", "__call__"]:
            if isinstance(method := vars(cls).get(name), FunctionType):
                setattr(cls, name, wrapped(method, is_init=name == "__init__"))

    def forward(self, *args: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a method forward(self, x).")

    def __call__(self, *args: Any, **options: Any) -> Any:
        if self.input_columns:
            args, options = with_ordered_columns(self, args, options)
        start = clock()
        result = self.forward(*args, **options)
        for listener in current_listeners():
            listener(self, result)
        # This mark is how a picture knows which ops to fold into one box.
        for y in (result,) if isinstance(result, Value) else trees.leaves(result):
            if isinstance(y, Value) and y.node.inputs and y.node.time > start:
                y.node.notes += ((self, start),)
        return result

    __setattr__ = set_attribute

    def __setstate__(self, state: Any) -> None:
        """As pickle and copy do by default, but a copy shares no roles with its original."""
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        for name, x in {**(attributes or {}), **slots}.items():
            object.__setattr__(self, name, x)
        if self._roles:
            vars(self)["_roles"] = {name: dict(roles) for name, roles in self._roles.items()}
        mark_parameters(places(self, own=True))

    def __repr__(self) -> str:
        return outline(self)

    def named_parameters(self) -> list[tuple[str, Value]]:
        """Each parameter once, frozen ones too, with a name such as "layers.0.weight"."""
        found = first_places(self)
        if watched.get() is None:  # within forward, activations have not been given their role yet
            check_roles(found)
            mark_parameters(found)
        return [(place.name, place.x) for place in found if is_parameter(place.x)]

    def parameters(self) -> list[Value]:
        return [parameter for _, parameter in self.named_parameters()]

    def modules(self) -> list["Module"]:
        """This Module and all those within it."""
        return [place.x for place in first_places(self) if isinstance(place.x, Module)]

    def zero_grad(self) -> None:
        clear_gradients(leaves_within(self))

    def train(self: Self, mode: bool = True) -> Self:
        """Switch layers such as Dropout to their behaviour in training."""
        for module in self.modules():
            if module.training != mode:
                module.training = mode
        return self

    def eval(self: Self) -> Self:
        return self.train(False)

    def state_dict(self) -> dict[str, Any]:
        """A copy of every parameter, array, detached Value and NumPy scalar, by name."""
        return state_of(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take the numbers in `state`, keeping this Module's dtypes. It loads all, or nothing."""
        # A state from PyTorch has no NumPy scalars.
        load(self, state, may_lack=lambda place: isinstance(place.x, np.generic))


def functional_call(model: Module, params: Mapping[str, Any], /, *args: Any, **options: Any) -> Any:
    """`model(*args, **options)`, with `params` in the place of the weights of the same names.

    Gradients flow to `params`. The model is left as it was, with its running statistics.

    >>> from tinygrad_edu import nn
    >>> weights = {"weight": [[1, 10]], "bias": [100]}
    >>> functional_call(nn.Linear(2, 1), weights, [3, 4]).item()
    143.0
    """
    if not isinstance(model, Module) or not isinstance(params, Mapping):
        raise TypeError("functional_call: pass a Module and a dict, as in (model, {'bias': b}, x).")
    with _swapping, ExitStack() as undo:
        swap_in(model, params, undo)
        return model(*args, **options)


@contextmanager
def listening(listener: Callable[[Module, Any], object]) -> Iterator[None]:
    """Within `with`, in this thread, call `listener(module, result)` after each Module's call."""
    try:
        _listeners.set((*current_listeners(), listener))
        yield
    finally:
        _listeners.set(tuple(x for x in current_listeners() if x is not listener))
