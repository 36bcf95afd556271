"""A Module is a function with parameters, which it finds among its attributes by itself."""

import reprlib
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from threading import RLock
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from .. import trees
from ..engine import Value, clear_gradients, clock, is_leaf
from ..ops.op import is_ours
from .inputs import tables_to_arrays
from .members import ModuleBase, Place, child_places, is_member, is_parameter, places, unique_places
from .roles import check_roles, current_call, mark_parameters, set_attribute, tracks_roles
from .state import by_name, column_names, copy_to_save, load, set_column_names, swap_in

Self = TypeVar("Self", bound="Module")
_listeners = ContextVar[tuple[Any, ...]]("listeners", default=())
current_listeners = _listeners.get
_swapping = RLock()  # without it, a thread could restore the weights that another swapped in


class Module(ModuleBase):
    """Subclass this and define `forward`.

    Parameters and layers need no registering: they are found among the attributes, also inside
    lists and other objects. Arrays are saved with the parameters, but not trained.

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
        # Our own layers store nothing in `forward`, so there the wrapper would only cost time.
        for name in ["__init__"] if is_ours(cls) else ["__init__", "forward", "__call__"]:
            if isinstance(method := vars(cls).get(name), FunctionType):
                setattr(cls, name, tracks_roles(method, is_init=name == "__init__"))

    def forward(self, *args: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a method forward(self, x).")

    def __call__(self, *args: Any, **options: Any) -> Any:
        if self.input_columns:
            args, options = tables_to_arrays(self, args, options)
        start = clock()
        result = self.forward(*args, **options)
        for listener in current_listeners():
            listener(self, result)
        # Note which call made the result, so that a picture can fold its ops into one box.
        for y in (result,) if isinstance(result, Value) else trees.leaves(result):
            if isinstance(y, Value) and y.node.inputs and y.node.time > start:
                y.node.returned_by += ((self, start),)
        return result

    __setattr__ = set_attribute

    def __setstate__(self, state: Any) -> None:
        """Set the attributes as pickle and copy would, and give the copy its own `_roles`."""
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        for name, x in {**(attributes or {}), **slots}.items():
            object.__setattr__(self, name, x)
        if self._roles:
            vars(self)["_roles"] = {name: dict(roles) for name, roles in self._roles.items()}
        mark_parameters(places(self, shallow=True))

    def __repr__(self) -> str:
        """A tree of its parts, with their shapes and counts of parameters."""
        return "\n".join([_heading(self), *_lines(Place(self), "  ", {id(self): "the model"})])

    def named_parameters(self) -> list[tuple[str, Value]]:
        """Each parameter once, frozen ones too, with a name such as "layers.0.weight"."""
        found = unique_places(self)
        if current_call.get() is None:  # within forward, activations have no role yet
            check_roles(found)
            mark_parameters(found)
        return [(place.name, place.x) for place in found if is_parameter(place.x)]

    def parameters(self) -> list[Value]:
        return [parameter for _, parameter in self.named_parameters()]

    def modules(self) -> list["Module"]:
        """This Module and all those within it."""
        return [place.x for place in unique_places(self) if isinstance(place.x, Module)]

    def zero_grad(self) -> None:
        clear_gradients([place.x for place in places(self) if is_leaf(place.x)])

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
        check_roles(places(self))
        state = {name: copy_to_save(name, tied[0]) for name, tied in by_name(self).items()}
        names = column_names(self)
        if any(names.values()):  # they go beside the keys, and a plain dict takes no attributes
            state = OrderedDict(state)
            vars(state)["_column_names"] = names
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Load all of `state`, keeping this Module's dtypes; or raise, and load none of it."""
        # A state from PyTorch has no NumPy scalars.
        load(self, state, may_lack=lambda place: isinstance(place.x, np.generic))
        if hasattr(state, "_column_names"):
            set_column_names(self, state._column_names)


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


def _lines(owner: Place, indent: str, seen: dict[int, str], prefix: str = "") -> Iterator[str]:
    """The repr's lines for what `owner` holds. `seen` has the first name of each thing."""
    for place in child_places(owner):
        x, name = place.x, f"{prefix}{place.keys[-1]}"
        if isinstance(x, np.generic) or (id(x) in seen and not is_member(x)):
            continue
        if id(x) in seen:
            yield f"{indent}{name}: same as {seen[id(x)]}"
        elif is_member(x):
            seen[id(x)] = place.name
            yield f"{indent}{name}: {_heading(x)}"
            if isinstance(x, Module):
                yield from _lines(place, indent + "  ", seen)
        elif callable(x):
            yield f"{indent}{name}: {getattr(x, '__name__', type(x).__name__)}"
        elif isinstance(x, (list, tuple, dict)) or unique_places(x):
            seen[id(x)] = ""
            yield from _lines(place, indent, seen, f"{name}.")


def _heading(x: Any) -> str:
    if is_parameter(x):
        return f"{x.shape} {x.dtype}" + ("" if x.requires_grad else ", frozen")
    if not isinstance(x, Module):
        return f"{np.shape(x)} {getattr(x, 'dtype', type(x).__name__)}, not trained"
    settings = [f"{k}={reprlib.repr(v)}" for k, v in vars(x).items() if _is_setting(k, v)]
    heading = type(x).__name__ + (f"({', '.join(settings)})" if settings else "")
    parameters = [place.x for place in unique_places(x) if is_parameter(place.x)]
    if total := sum(p.size for p in parameters):
        heading += ", 1 parameter" if total == 1 else f", {total:,} parameters"
    if frozen := sum(p.size for p in parameters if not p.requires_grad):
        heading += f" ({frozen:,} frozen)"
    return heading


def _is_setting(name: str, x: Any) -> bool:
    items = x if isinstance(x, tuple) else (x,)
    is_plain = all(isinstance(item, (int, float, str, np.number)) for item in items)
    return is_plain and name not in ("training", "input_columns") and not name.startswith("_")
