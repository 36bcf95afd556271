"""Telling a model's own numbers from those that its `forward` leaves behind.

`self.hidden = h` in `forward` keeps an activation to look at, which is neither trained nor saved.
But `self.mean = 0.9 * self.mean + ...`, where an array stood, updates a statistic that is saved.
The two Values look alike, so a Module notes the role of each such place in `_roles`:

    "activation"   `forward` put a Value where nothing stood
    "statistic"    `forward` put a Value where an array or a detached Value stood
    "lazy"         `forward` made a leaf here: a parameter, unless `forward` goes on to replace it
    "parameter"    a parameter stands in a list, dict or object, where `__setattr__` cannot guard it
"""

from collections import deque
from collections.abc import Iterable
from contextvars import ContextVar
from functools import wraps
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..engine import Value, clock, is_leaf
from .holders import children
from .members import PLAIN, ModuleBase, Place, is_member, is_parameter, places
from .tables import with_ordered_columns

# While a forward runs: each attribute that it may change, with its Module and what it held before.
Watched = dict[tuple[int, str], tuple[ModuleBase, list[Place]]]
watched: ContextVar[Watched | None] = ContextVar("watched", default=None)
_has_run = WeakValueDictionary[tuple[int, bool], ModuleBase]()  # by id and `training`


def wrapped(method: Any, is_init: bool = False) -> Any:
    """A Module's `forward` or `__init__`, made to note the roles of what it stores."""
    # The work is in other functions, because cloudpickle copies this one with its globals.
    if is_init:
        return wraps(method)(lambda self, /, *args, **options: _build(method, self, args, options))
    return wraps(method)(lambda self, /, *args, **options: _run(method, self, args, options))


def _build(init: Any, module: ModuleBase, args: Any, options: Any) -> None:
    outer = watched.get()
    try:
        watched.set(None)  # a layer that is built within a forward holds no activations yet
        init(module, *args, **options)
    finally:
        watched.set(outer)
    mark_parameters(places(module, own=True))  # such as those that it appended to a list


def _run(forward: Any, module: Any, args: Any, options: Any) -> Any:
    """Compare what `module` holds before and after the call, which shows `self.log.append(h)`.

    That takes time, so later calls compare only empty lists and dicts, and what is assigned.
    """
    if module.input_columns:
        args, options = with_ordered_columns(module, args, options)
    is_first = (id(module), module.training) not in _has_run
    for name, roles in module._roles.items():
        if is_first or len(roles) < 100:  # a call may use just a few entries of a long list
            _check_parameters_remain(module, name, vars(module).get(name))
    attributes: Watched = {}
    for name, x in vars(module).items():
        if name != "_roles" and (is_first or type(x) in (list, dict, deque) and not x):
            attributes[id(module), name] = module, _held(module, name)
    outer, start = watched.get(), clock()
    try:
        watched.set(attributes)
        result = forward(module, *args, **options)
    finally:
        watched.set(outer)
        for (_, name), (owner, before) in attributes.items():
            _assign_roles(before, _held(owner, name), start, [*args, *options.values()])
    if is_first:
        _has_run[id(module), module.training] = module
    return result


def _held(module: ModuleBase, name: str) -> list[Place]:
    """The members in one attribute, unless its role is settled."""
    x, role = vars(module).get(name), module._roles.get(name, {}).get((name,))
    if type(x) in PLAIN or role in ("activation", "statistic"):
        return []
    return places(Place(module).below(name, x), own=True)


def _assign_roles(before: list[Place], after: list[Place], start: int, inputs: list[Any]) -> None:
    """Give a role to each Value that a call, which began at `start`, has put in one attribute."""
    stood, old = {place.keys: place.x for place in before}, {id(place.x) for place in before}
    kept = [place for place in after if id(place.x) in old or isinstance(place.x, ModuleBase)]
    in_use = {id(above) for place in kept for above in place.path()}
    for place in after:
        if not isinstance(place.x, Value) or id(place.x) in old:
            continue
        if place.keys in stood and place.role != "lazy":
            if _is_result(place.x) and not is_parameter(stood[place.keys]):
                _set_role(place, "statistic")
            continue
        is_lazy = place.keys not in stood and _is_new_leaf(place.x, start, inputs)
        # Mark a whole list, unless it was in use, to cover what later calls append to it.
        for above in list(place.path())[1:-1]:
            if id(above) in in_use or not isinstance(above.x, (list, tuple, dict, deque)):
                break
            place = above
        if place.role != "activation":
            _set_role(place, "lazy" if is_lazy else "activation")


def _set_role(place: Place, role: str) -> None:
    roles = vars(place.owner).setdefault("_roles", {}).setdefault(place.keys[0], {})
    place.role = roles[place.keys] = role


def _is_new_leaf(x: Value, start: int, inputs: list[Any]) -> bool:
    """Whether this call made the leaf, and not as `Value(input)`. Equal zeros may be chance."""
    if not is_leaf(x) or x.node.time < start:
        return False
    is_input = any(np.array_equal(x.node.y, a) for a in inputs if isinstance(a, (np.ndarray, list)))
    return not is_input or np.unique(x.node.y).tolist() in ([0], [1])


def _is_result(x: Any) -> bool:
    return isinstance(x, Value) and not is_parameter(x)


def set_attribute(module: ModuleBase, name: str, x: Any) -> None:
    """`module.name = x`, unless that would take a parameter out of training unnoticed."""
    if name not in vars(module):
        module._roles.pop(name, None)  # left by an attribute that was deleted
    attributes = watched.get()
    if attributes is None:
        _check_parameters_remain(module, name, x)
    else:
        _, before = attributes.setdefault((id(module), name), (module, _held(module, name)))
        if before and (name,) not in module._roles.get(name, {}):  # a lazy leaf may be replaced
            _check_parameters_remain(module, name, x)
    super(ModuleBase, module).__setattr__(name, x)
    if attributes is None:
        _renew_roles(module, name, x)


def _renew_roles(module: ModuleBase, name: str, x: Any) -> None:
    """After `module.name = x` outside `forward`."""
    roles = module._roles.get(name, {})
    for keys, role in list(roles.items()):
        if role == "parameter":
            del roles[keys]
        elif role == "activation" and not all(_is_result(place.x) for place in places(x)):
            roles[keys] = "lazy"  # it counts again, though not after `model.h = model.h.detach()`
    mark_parameters(_held(module, name))
    if not (type(x) in PLAIN or is_member(x) or (name,) in roles):  # forward may fill it
        vars(module).setdefault("_roles", {})  # now, since a compiled function may add no attribute
        for training in (True, False):
            _has_run.pop((id(module), training), None)


def mark_parameters(found: Iterable[Place]) -> None:
    for place in found:
        if is_leaf(place.x):
            # By this mark `grad(lambda w: layer(x))(layer.weight)` raises, and does not give 0.
            place.x.node.leaf.in_module = True
            if len(place.keys) > 1 and not place.role:
                _set_role(place, "parameter")


def check_roles(found: list[Place]) -> None:
    """Refuse `self.w = 0.1 * Value(...)`: its gradient would go to a leaf that nobody holds."""
    for place in found:
        if isinstance(x := place.x, ModuleBase):
            for name in x._roles:
                _check_parameters_remain(x, name, vars(x).get(name))
        elif _is_result(x) and x.requires_grad and place.role != "statistic":
            raise TypeError(
                f"{place.name!r} is computed from other Values, so it would never be trained. For "
                "a parameter write Value(0.1 * array), not 0.1 * Value(array), and for a constant "
                "or a record, .data. Compute what depends on a weight inside forward, or pass it "
                "with nn.functional_call(model, params, x)."
            )


def _check_parameters_remain(module: ModuleBase, name: str, attribute: Any) -> None:
    """Raise unless `attribute` has a parameter wherever `module.name` has had one."""
    guarded = [keys for keys, role in module._roles.get(name, {}).items() if role == "parameter"]
    for keys in [(name,)] if is_parameter(vars(module).get(name)) else guarded:
        x = attribute
        for key in keys[1:]:
            if type(x) in (list, tuple) and type(key) is int:
                x = x[key] if key < len(x) else None
            elif type(x) not in PLAIN and not is_member(x):
                x = (x if type(x) is dict else dict(children(x))).get(key)
        if x is None or isinstance(x, ModuleBase) or is_parameter(x):
            continue
        path, w = ".".join(map(str, keys)), f".{name}" if len(keys) == 1 else "w"
        kind = "a computed or detached Value" if isinstance(x, Value) else "plain numbers"
        raise TypeError(
            f"{type(module).__name__}.{path} is a parameter, and {kind} in its place would never "
            f"be trained. To change its numbers write {w}.data = ..., to freeze it "
            f"{w}.requires_grad = False, and to run the model with other weights "
            f"nn.functional_call(model, {{{path!r}: w}}, x). If it is a recurrent state, start it "
            "as None or as an array."
        )
