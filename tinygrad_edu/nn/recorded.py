"""Telling a model's numbers from those that its `forward` leaves behind.

`self.hidden = h` in `forward` keeps an activation to look at, which is neither trained nor saved.
But `self.mean = 0.9 * self.mean + ...`, where an array stood, updates a statistic that is saved.
So each attribute that `forward` fills with Values gets a role, by what stood there before:

    "activation"   nothing: None, a Python number, an empty list
    "statistic"    an array, or other numbers that do not train
    "lazy"         nothing, and now a new leaf: a parameter, until `forward` replaces it too
"""

from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..engine import Value
from .holders import children
from .members import PLAIN, Owner, is_computed, is_parameter, places

_FILLABLE = (list, dict, deque, SimpleNamespace)
# Each Module whose forward is running, with the attributes that it had at the start.
running: ContextVar[tuple[tuple[Owner, dict[str, Any]], ...]] = ContextVar("running", default=())


def assigning_roles(forward: Callable[..., Any]) -> Callable[..., Any]:
    # The work is in a function of its own because cloudpickle copies this one, with its globals.
    return wraps(forward)(lambda self, /, *args, **options: _run(forward, self, args, options))


def _run(forward: Callable[..., Any], module: Owner, args: Any, options: Any) -> Any:
    before = {name: x for name, x in vars(module).items() if not _is_empty(x)}
    outer = running.get()
    try:
        running.set((*outer, (module, before)))
        return forward(module, *args, **options)
    finally:
        running.set(outer)
        for name, x in list(vars(module).items()):
            if x is not before.get(name) and type(x) not in PLAIN:
                _assign_role(module, name, before, [*args, *options.values()])


def check_assignment(module: Owner, name: str, x: Any) -> None:
    """Refuse what would take a parameter out of training unnoticed."""
    role = module._set_in_forward.get(name)
    started = [before for other, before in running.get() if other is module]
    if started and (role or name not in started[0]):
        return
    is_lost = not (x is None or isinstance(x, Owner) or is_parameter(x))
    if is_lost and is_parameter(vars(module).get(name)):
        where = f"{type(module).__name__}.{name}"
        if isinstance(x, Value):
            raise TypeError(
                f"{where} is a parameter, and a computed or detached Value in its place would "
                f"never be trained. To change its numbers write .{name}.data = ..., to freeze it "
                f".{name}.requires_grad = False, and to run the model with other weights "
                f"nn.functional_call(model, {{{name!r}: w}}, x)."
            )
        raise TypeError(
            f"{where} is a parameter, and plain numbers in its place would never be trained. "
            f"Write .{name}.data = ..., or assign a Value."
        )
    if role and any(is_parameter(p.x) or not isinstance(p.x, Value) for p in places(x)):
        _set_role(
            module, name, ""
        )  # a parameter, Module or array now stands where an activation did


def _assign_role(module: Owner, name: str, before: dict[str, Any], inputs: list[Any]) -> None:
    role = module._set_in_forward.get(name)
    if role in ("activation", "statistic"):
        return
    now = [place.x for place in places(vars(module)[name])]
    values = [x for x in now if isinstance(x, Value)]
    if not values or any(isinstance(x, Owner) for x in now):
        return
    old = [] if role else [place.x for place in places(before.get(name))]
    if not old:
        is_lazy = not role and all(_is_new_leaf(x, before, inputs) for x in values)
        _set_role(module, name, "lazy" if is_lazy else "activation")
    elif any(map(is_computed, values)) and not any(map(is_parameter, old)):
        _set_role(module, name, "statistic")


def _set_role(module: Owner, name: str, role: str) -> None:
    vars(module)["_set_in_forward"] = {**module._set_in_forward, name: role}


def _is_new_leaf(x: Value, before: dict[str, Any], inputs: list[Any]) -> bool:
    """Whether `x` is a leaf, but no older parameter, no input, and not `Value(input)`."""
    if not is_parameter(x) or any(x is place.x for place in places([before, inputs])):
        return False
    return not any(np.array_equal(x.node.y, a) for a in inputs if isinstance(a, (np.ndarray, list)))


def _is_empty(x: Any, depth: int = 3) -> bool:
    """Whether `x` is None, or a list, dict or namespace with nothing else in it."""
    if not depth or not isinstance(x, _FILLABLE):
        return x is None
    return all(_is_empty(item, depth - 1) for _, item in children(x))
