"""Deciding whether a Value that `forward` stores on a Module is trained, saved or neither.

`self.hidden = h` in `forward` keeps an activation to look at, which is neither trained nor saved.
But `self.mean = 0.9 * self.mean + ...`, where there was an array, updates a saved statistic.
The two Values look alike, so a Module notes the role of each such place in `_roles`:

    "activation"   `forward` stored a Value where there was none
    "statistic"    `forward` stored a Value where there was an array or a detached Value
    "lazy"         `forward` made a leaf here: a parameter, unless a later call replaces it
    "parameter"    a parameter in a list, dict or object; noted because `__setattr__` cannot see it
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
from .inputs import tables_to_arrays
from .members import PLAIN, ModuleBase, Place, is_member, is_parameter, places

# For the running `forward`: (Module's id, attribute name) -> (the Module, what was there before).
Tracked = dict[tuple[int, str], tuple[ModuleBase, list[Place]]]
current_call: ContextVar[Tracked | None] = ContextVar("current_call", default=None)
_has_run = WeakValueDictionary[tuple[int, bool], ModuleBase]()  # by a Module's id and its mode


def tracks_roles(method: Any, is_init: bool = False) -> Any:
    """Wrap a Module's `forward` or `__init__`, to note the roles of what it stores."""
    # The wrapper is kept this small because cloudpickle copies it with each global that it names.
    call = _call_init if is_init else _call_forward
    return wraps(method)(lambda self, /, *args, **options: call(method, self, args, options))


def _call_init(init: Any, module: ModuleBase, args: Any, options: Any) -> None:
    outer = current_call.get()
    try:
        current_call.set(None)  # a layer that is built within a forward holds no activations yet
        init(module, *args, **options)
    finally:
        current_call.set(outer)
    mark_parameters(places(module, shallow=True))  # also those that it appended to a list


def _call_forward(forward: Any, module: Any, args: Any, options: Any) -> Any:
    """Call `forward`, and compare the attributes before and after, to catch `self.log.append(h)`.

    That is slow, so after the first call we compare only empty containers and assigned attributes.
    """
    if module.input_columns:
        args, options = tables_to_arrays(module, args, options)
    is_first = (id(module), module.training) not in _has_run
    for name, roles in module._roles.items():
        if is_first or len(roles) < 100:  # to check a long list could take longer than the call
            _check_parameters_remain(module, name, vars(module).get(name))
    attributes: Tracked = {}
    for name, x in vars(module).items():
        is_empty = type(x) in (list, dict, deque) and not x
        if name != "_roles" and (is_first or is_empty):
            attributes[id(module), name] = module, _members_in(module, name)
    outer, start = current_call.get(), clock()
    try:
        current_call.set(attributes)
        result = forward(module, *args, **options)
    finally:
        current_call.set(outer)
        for (_, name), (owner, before) in attributes.items():
            _assign_roles(before, _members_in(owner, name), start, [*args, *options.values()])
    if is_first:
        _has_run[id(module), module.training] = module
    return result


def _members_in(module: ModuleBase, name: str) -> list[Place]:
    """The members in one attribute; or none, if it is known to be an activation or a statistic."""
    x, role = vars(module).get(name), module._roles.get(name, {}).get((name,))
    if type(x) in PLAIN or role in ("activation", "statistic"):
        return []
    return places(Place(module).child(name, x), shallow=True)


def _assign_roles(before: list[Place], after: list[Place], start: int, inputs: list[Any]) -> None:
    """Give a role to each Value that a call, which began at `start`, has put in one attribute."""
    previous = {place.keys: place.x for place in before}
    old = {id(place.x) for place in before}
    kept = [place for place in after if id(place.x) in old or isinstance(place.x, ModuleBase)]
    in_use = {id(above) for place in kept for above in place.path()}
    for place in after:
        if not isinstance(place.x, Value) or id(place.x) in old:
            continue
        if place.keys in previous and place.role != "lazy":
            if _is_computed(place.x) and not is_parameter(previous[place.keys]):
                _set_role(place, "statistic")
            continue
        is_lazy = place.keys not in previous and _is_new_leaf(place.x, start, inputs)
        # For `self.log.append(h)`, mark the whole list, unless it also holds older members.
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
    """Whether the call made the leaf `x` as a parameter, and not just by wrapping its input."""
    if not is_leaf(x) or x.node.time < start:
        return False
    is_input = any(np.array_equal(x.node.y, a) for a in inputs if isinstance(a, (np.ndarray, list)))
    # A new bias of zeros, or gain of ones, can equal the input by chance.
    return not is_input or np.unique(x.node.y).tolist() in ([0], [1])


def _is_computed(x: Any) -> bool:
    return isinstance(x, Value) and not is_parameter(x)


def set_attribute(module: ModuleBase, name: str, x: Any) -> None:
    """`module.name = x`, unless that would take a parameter out of training unnoticed."""
    if name not in vars(module):
        module._roles.pop(name, None)  # left by an attribute that was deleted
    attributes = current_call.get()
    if attributes is None:
        _check_parameters_remain(module, name, x)
    else:
        _, before = attributes.setdefault((id(module), name), (module, _members_in(module, name)))
        if before and (name,) not in module._roles.get(name, {}):  # a lazy leaf may be replaced
            _check_parameters_remain(module, name, x)
    super(ModuleBase, module).__setattr__(name, x)
    if attributes is None:
        _update_roles(module, name, x)


def _update_roles(module: ModuleBase, name: str, x: Any) -> None:
    """After `module.name = x` outside `forward`."""
    roles = module._roles.get(name, {})
    for keys, role in list(roles.items()):
        if role == "parameter":
            del roles[keys]
        elif role == "activation" and not all(_is_computed(place.x) for place in places(x)):
            roles[keys] = "lazy"  # the user put a leaf or an array here, so it counts again
    mark_parameters(_members_in(module, name))
    if not (type(x) in PLAIN or is_member(x) or (name,) in roles):
        # `forward` may fill this container, so its next call must compare all, as a first one does.
        vars(module).setdefault("_roles", {})  # now, since a compiled function may add no attribute
        for training in (True, False):
            _has_run.pop((id(module), training), None)


def mark_parameters(found: Iterable[Place]) -> None:
    for place in found:
        if is_leaf(place.x):
            # This lets `grad(lambda w: layer(x))(layer.weight)` raise instead of returning 0.
            place.x.node.leaf.in_module = True
            if len(place.keys) > 1 and not place.role:
                _set_role(place, "parameter")


def check_roles(found: list[Place]) -> None:
    """Refuse `self.w = 0.1 * Value(...)`: its gradient would go to a leaf that nobody holds."""
    for place in found:
        x = place.x
        if isinstance(x, ModuleBase):
            for name in x._roles:
                _check_parameters_remain(x, name, vars(x).get(name))
        elif _is_computed(x) and x.requires_grad and place.role != "statistic":
            raise TypeError(
                f"{place.name!r} is computed from other Values, so it would never be trained. For "
                "a parameter write Value(0.1 * array), not 0.1 * Value(array), and for a constant "
                "or a record, .data. Compute what depends on a weight inside forward, or pass it "
                "with nn.functional_call(model, params, x)."
            )


def _check_parameters_remain(module: ModuleBase, name: str, attribute: Any) -> None:
    """Refuse `attribute` as `module.name` if it has other numbers where a parameter was."""
    guarded = [keys for keys, role in module._roles.get(name, {}).items() if role == "parameter"]
    if is_parameter(vars(module).get(name)):
        guarded = [(name,)]
    for keys in guarded:
        x = attribute
        for key in keys[1:]:
            if type(x) in (list, tuple) and type(key) is int:
                x = x[key] if key < len(x) else None
            elif type(x) not in PLAIN and not is_member(x):
                x = (x if type(x) is dict else dict(children(x))).get(key)
        if x is None or isinstance(x, ModuleBase) or is_parameter(x):
            continue
        path = ".".join(map(str, keys))
        w = f".{name}" if len(keys) == 1 else "w"
        kind = "a computed or detached Value" if isinstance(x, Value) else "plain numbers"
        raise TypeError(
            f"{type(module).__name__}.{path} is a parameter, and {kind} in its place would never "
            f"be trained. To change its numbers write {w}.data = ..., to freeze it "
            f"{w}.requires_grad = False, and to run the model with other weights "
            f"nn.functional_call(model, {{{path!r}: w}}, x). If it is a recurrent state, start it "
            "as None or as an array."
        )
