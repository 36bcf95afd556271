"""A model's numbers by name: the names that they are saved under, and putting others in."""

from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import Any

import numpy as np

from ..conversion import as_numbers
from ..engine import Value, as_value, assign, read_only
from ..ops.op import Array, numbers_of
from .holders import is_unordered
from .members import PLAIN, Owner, Place, is_computed, is_parameter, places

Tied = list[Place]  # the places that hold one and the same array or Value


def check_not_computed(found: Iterable[Place]) -> None:
    """Refuse `self.w = 0.1 * Value(...)`: its gradient would go to a leaf that nobody holds."""
    for place in found:
        if is_computed(place.x) and not _is_left_by_forward(place):
            raise TypeError(
                f"{place.name!r} is computed from other Values, so it would never be trained. For "
                "a parameter write Value(0.1 * array), not 0.1 * Value(array), and for a constant "
                "or a record, .data. Compute what depends on a weight inside forward, or pass it "
                "with nn.functional_call(model, params, x)."
            )


def _is_left_by_forward(place: Place) -> bool:
    """Whether it is a running statistic, or in a list that a closure collects activations in."""
    path = list(place.path())
    roles = [getattr(up.x, "_set_in_forward", {}).get(p.key) for p, up in zip(path, path[1:])]
    is_collected = len(path) > 2 and isinstance(path[2].x, FunctionType)
    return "statistic" in roles or (is_collected and isinstance(path[1].x, list))


def by_name(model: Owner) -> dict[str, Tied]:
    """As in PyTorch, a tied weight stands under each of its names. A closure's adds no name."""
    named, groups = dict[str, Tied](), dict[int, Tied]()
    for place in places(model, every_name=True):
        if not isinstance(place.x, Owner):
            # Equal scalars may be one object, as np.True_ is, but that does not tie them.
            tied = [] if isinstance(place.x, np.generic) else groups.setdefault(id(place.x), [])
            if (place.direct or not tied) and named.setdefault(place.name, tied) is not tied:
                raise ValueError(
                    f"Two parts of this {type(model).__name__} have the name {place.name!r}, so "
                    "one would be lost. Use keys that print differently and have no dots."
                )
            tied.append(place)
    return named


def aliases(named: dict[str, Tied]) -> list[tuple[Tied, list[str]]]:
    """Each array or Value once, with all its names."""
    found: dict[int, tuple[Tied, list[str]]] = {}
    for name, tied in named.items():
        found.setdefault(id(tied), (tied, []))[1].append(name)
    return list(found.values())


def state_of(model: Owner) -> dict[str, Array]:
    named = {name: tied[0] for name, tied in by_name(model).items()}
    check_not_computed(named.values())
    return {name: _savable(name, place) for name, place in named.items()}


def _savable(name: str, place: Place) -> Array:
    x = numbers_of(place.x)
    if any(is_unordered(above.x.__class__) for above in place.path()):
        fault = "is in a set or an iterator, where it has no lasting name. Use a list or a dict"
    elif type(x) not in (np.ndarray, np.memmap) and not isinstance(x, np.generic):
        fault = f"is a {type(x).__name__}, which weights cannot hold. Keep it as a plain array"
    elif x.dtype.kind == "c" or x.dtype.itemsize > 8:
        fault = f"is {x.dtype}, which weights cannot hold. Keep it as arrays of float64"
    else:
        return x if isinstance(place.x, np.generic) else np.array(x, order="C")
    raise TypeError(f"{name!r} {fault}.")


def load(
    model: Owner, state: Mapping[str, Any], may_lack: Callable[[Place], bool], copy: bool = True
) -> None:
    """Put all of `state` in `model`, or raise and put none."""
    named = by_name(model)
    extra = [name for name in state if name not in named]
    named |= _places_for_scalars(model, {name: state[name] for name in extra})
    present = {*state, *(name for name, tied in named.items() if may_lack(tied[0]))}
    missing = [names[0] for _, names in aliases(named) if present.isdisjoint(names)]
    if (extra := [name for name in extra if name not in named]) or missing:
        raise ValueError(
            f"These weights do not fit this {type(model).__name__}. Missing: {missing}. "
            f"Unexpected: {extra}. Build the model that they came from, or rename the keys."
        )
    given = aliases({name: named[name] for name in state})
    loaded = [(tied, _fitting(tied[0].x, names, state, copy)) for tied, names in given]
    for tied, numbers in loaded:
        if is_parameter(old := tied[0].x):
            assign([old], [read_only(numbers)])
        else:  # in the old array's place, not into it: the user may hold that array too
            new = as_value(numbers) if isinstance(old, Value) else numbers
            for place in tied:
                place.put(new)


def _places_for_scalars(model: Owner, extra: Mapping[str, Any]) -> dict[str, Tied]:
    """A saved `self.scale = x.std()` goes where a new model has a Python number, or nothing yet."""
    if not (wanted := [name for name, x in extra.items() if isinstance(x, np.generic)]):
        return {}
    found = {place.name: place for place in places(model, every_name=True, scalars=True)}
    for name in wanted:
        above, _, key = name.rpartition(".")
        if (owner := found.get(above)) and isinstance(owner.x, Owner):
            found.setdefault(name, Place(getattr(owner.x, key, None), key, owner))
    return {
        name: [found[name]] for name in wanted if name in found and type(found[name].x) in PLAIN
    }


def _fitting(old: Any, names: list[str], state: Mapping[str, Any], copy: bool) -> Array:
    """The numbers that `state` has for `old`, in its dtype, if that changes none of them."""
    name, *others = names
    numbers = as_numbers(state[name], name)
    if not hasattr(old, "dtype"):
        return numbers[()]
    with np.errstate(all="ignore"):
        new = numbers.astype(old.dtype, order="C", copy=copy)
    if numbers.shape != old.shape:
        fault = f"has shape {numbers.shape}, but the model's has {old.shape}"
    elif new.dtype != numbers.dtype and not _are_same(numbers, new):
        fault = f"holds numbers that do not fit the model's {old.dtype}"
    elif not all(np.array_equal(numbers, state[x], equal_nan=True) for x in others):
        fault = f"differs from {others}, but the model ties them together"
    else:
        return new[()] if isinstance(old, np.generic) else new
    raise ValueError(f"{name!r} {fault}. Build the model that these weights came from.")


def _are_same(numbers: Array, new: Array) -> bool:
    """Whether a conversion did no more than round from one float type to another."""
    if numbers.dtype.kind == new.dtype.kind == "f":
        return np.array_equal(np.isfinite(numbers), np.isfinite(new))
    with np.errstate(all="ignore"):  # both ways, since == itself rounds large integers
        return bool(np.all(new == numbers) and np.all(new.astype(numbers.dtype) == numbers))
