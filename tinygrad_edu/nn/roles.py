"""Telling a model's numbers from those that its `forward` leaves behind.

`self.hidden = h` in `forward` keeps an activation to look at, which is neither trained nor saved.
But `self.mean = 0.9 * self.mean + ...`, where an array stood, updates a statistic that is saved.
The Values look alike, so a Module notes in `_roles` what stood in each such place:

    "activation"   nothing, until `forward` put a Value there
    "statistic"    numbers that do not train, until `forward` put a Value there
    "lazy"         nothing, and now a new leaf or an array: it counts, unless `forward` replaces it
    "parameter"    a parameter in a list, dict or object, where no `__setattr__` guards it
"""

from collections import deque
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import wraps
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..engine import Value, clock, is_leaf
from .holders import children
from .members import PLAIN, Keys, Owner, Place, is_member, is_parameter, places
from .tables import with_ordered_columns

# While a forward runs: each attribute that it may have changed, and the members it held before.
Changes = dict[tuple[int, str], tuple[Owner, list[Place]]]
running: ContextVar[Changes | None] = ContextVar("running", default=None)
_has_run = WeakValueDictionary[tuple[int, bool], Owner]()  # by id and mode


def wrapped(method: Any, is_init: bool = False) -> Any:
    # The work is in functions of their own because cloudpickle copies this one, with its globals.
    if is_init:
        return wraps(method)(lambda self, /, *args, **options: _build(method, self, args, options))
    return wraps(method)(lambda self, /, *args, **options: _run(method, self, args, options))


def _build(init: Callable[..., None], module: Owner, args: Any, options: Any) -> None:
    outer = running.get()
    try:
        running.set(None)  # even within a forward, a new layer holds no activations
        init(module, *args, **options)
    finally:
        running.set(outer)
    claim(places(module, own=True))  # such as those that it appended to a list


def _run(forward: Callable[..., Any], module: Any, args: Any, options: Any) -> Any:
    """Assignments report themselves. To see `self.log.append(h)`, look before and after.

    Looking takes time, so after the first call we look only into lists and dicts that are empty.
    """
    if module.input_columns:
        args, options = with_ordered_columns(module, args, options)
    changes: Changes = {}
    is_first = (id(module), module.training) not in _has_run
    for name, x in vars(module).items():
        if (is_first or _is_empty(x)) and x is not module._roles:
            _watch(changes, module, name)
    if is_first or 0 < len(module._roles) < 100:  # a call may use just a few of a long list
        _check_parameters_remain(module, vars(module))
    outer, start = running.get(), clock()
    try:
        running.set(changes)
        result = forward(module, *args, **options)
    finally:
        running.set(outer)
        for (_, name), (owner, before) in changes.items():
            _assign_roles(_held(owner, name), before, start, [*args, *options.values()])
    if is_first:
        _has_run[id(module), module.training] = module
    return result


def _watch(changes: Changes, module: Owner, name: str) -> None:
    if module._roles.get((name,)) not in ("activation", "statistic"):
        changes.setdefault((id(module), name), (module, _held(module, name)))


def _held(module: Owner, name: str) -> list[Place]:
    x = vars(module).get(name)
    if type(x) in PLAIN or _is_empty(x):
        return []
    return places(Place(module).below(name, x), own=True)


def _is_empty(x: Any) -> bool:
    return type(x) in (list, dict, deque) and not x


def _assign_roles(now: list[Place], before: list[Place], start: int, inputs: list[Any]) -> None:
    stood, old = {place.keys: place for place in before}, {id(place.x) for place in before}
    kept = [p for p in now if id(p.x) in old or isinstance(p.x, Owner)]
    in_use = {id(above) for place in kept for above in place.path()}
    for place in now:
        if not isinstance(place.x, Value) or id(place.x) in old or place.role == "activation":
            continue
        if place.keys in stood and place.role != "lazy":
            if _is_result(place.x) and not is_parameter(stood[place.keys].x):
                _roles_of(place.owner)[place.keys] = "statistic"
            continue
        is_lazy = place.keys not in stood and _is_new_leaf(place.x, start, inputs)
        while (up := place.parent) and id(up) not in in_use and len(place.keys) > 1:
            if not isinstance(up.x, (list, tuple, dict, deque)):
                break
            place = up  # what is appended later is of the same kind
        _roles_of(place.owner)[place.keys] = "lazy" if is_lazy else "activation"


def _is_new_leaf(x: Value, start: int, inputs: list[Any]) -> bool:
    """Whether this call made the leaf, and not as `Value(input)`. Equal zeros prove nothing."""
    if not is_leaf(x) or x.node.time < start:
        return False
    is_input = any(np.array_equal(x.node.y, a) for a in inputs if isinstance(a, (np.ndarray, list)))
    return not is_input or np.unique(x.node.y).tolist() in ([0], [1])


def assign_attribute(module: Owner, name: str, x: Any) -> None:
    """`module.name = x`, unless that would take a parameter out of training unnoticed."""
    changes, roles = running.get(), module._roles
    if changes is not None:
        _watch(changes, module, name)
    is_new = name not in vars(module)
    if not is_new and (changes is None or ((name,) not in roles and changes[id(module), name][1])):
        if is_parameter(vars(module).get(name)):
            _check_is_parameter(module, (name,), x)
        _check_parameters_remain(module, {name: x})
    super(Owner, module).__setattr__(name, x)
    if changes is not None:
        return
    for keys in [] if is_new else [keys for keys in roles if keys[0] == name]:
        if roles[keys] == "parameter":
            del roles[keys]
        elif roles[keys] == "activation" and not all(_is_result(p.x) for p in places(x)):
            roles[keys] = "lazy"  # but not after `self.h = self.h.detach()`
    claim(_held(module, name))
    if _is_empty(x):  # parameters may be appended, and a compiled function may add no attribute
        _roles_of(module)
    if not (type(x) in PLAIN or is_member(x) or (name,) in roles):  # forward may fill it
        _has_run.pop((id(module), True), None)
        _has_run.pop((id(module), False), None)


def delete_attribute(module: Owner, name: str) -> None:
    super(Owner, module).__delattr__(name)
    for keys in [keys for keys in module._roles if keys[0] == name]:
        del module._roles[keys]


def _is_result(x: Any) -> bool:
    return isinstance(x, Value) and not is_parameter(x)


def claim(found: Iterable[Place]) -> None:
    """Mark the parameters in these places as a Module's.

    `grad(lambda w: layer(x))(layer.weight)` ignores `w`. By this mark it raises, and is not 0.
    """
    for place in found:
        if is_leaf(place.x):
            place.x.node.leaf.in_module = True
            if len(place.keys) > 1 and not place.role:
                _roles_of(place.owner)[place.keys] = "parameter"


def _roles_of(module: Owner) -> dict[Keys, str]:
    roles: dict[Keys, str] = vars(module).setdefault("_roles", {})
    return roles


def _check_parameters_remain(module: Owner, attributes: dict[str, Any]) -> None:
    """Notice `model.weights[0] = w.detach()`."""
    for keys, role in module._roles.items():
        if role == "parameter":
            x: Any = attributes
            for key in keys:
                if type(x) is list and type(key) is int:
                    x = x[key] if key < len(x) else None
                elif type(x) not in PLAIN and not is_member(x):
                    x = (x if type(x) is dict else dict(children(x))).get(key)
            _check_is_parameter(module, keys, x)


def _check_is_parameter(module: Owner, keys: Keys, x: Any) -> None:
    if x is not None and not isinstance(x, Owner) and not is_parameter(x):
        name, w = ".".join(map(str, keys)), f".{keys[0]}" if len(keys) == 1 else "w"
        kind = "a computed or detached Value" if isinstance(x, Value) else "plain numbers"
        raise TypeError(
            f"{type(module).__name__}.{name} is a parameter, and {kind} in its place would never "
            f"be trained. To change its numbers write {w}.data = ..., to freeze it "
            f"{w}.requires_grad = False, and to run the model with other weights "
            f"nn.functional_call(model, {{{name!r}: w}}, x). If it is a recurrent state, start it "
            "as None or as an array."
        )


def check_roles(found: list[Place]) -> None:
    """Refuse `self.w = 0.1 * Value(...)`: its gradient would go to a leaf that nobody holds."""
    for place in found:
        if isinstance(x := place.x, Owner):
            _check_parameters_remain(x, vars(x))
        elif _is_result(x) and x.requires_grad and place.role != "statistic":
            raise TypeError(
                f"{place.name!r} is computed from other Values, so it would never be trained. For "
                "a parameter write Value(0.1 * array), not 0.1 * Value(array), and for a constant "
                "or a record, .data. Compute what depends on a weight inside forward, or pass it "
                "with nn.functional_call(model, params, x)."
            )
