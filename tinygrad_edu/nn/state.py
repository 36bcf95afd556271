"""A model's numbers by name: the names that they are saved under, and putting others in."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..conversion import as_numbers
from ..engine import Value, as_value, assign, read_only
from ..ops.op import Array, numbers_of
from .holders import children, is_unordered
from .members import PLAIN, Owner, Place, is_parameter, places
from .roles import check_roles

Tied = list[Place]  # the places that hold one and the same array or Value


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
    check_roles(places(model))
    return {name: _savable(name, tied[0]) for name, tied in by_name(model).items()}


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
    scalars = [name for name in extra if isinstance(state[name], np.generic)]
    named |= {name: [place] for name in scalars if (place := _place_for_scalar(model, name))}
    present = {*state, *(name for name, tied in named.items() if may_lack(tied[0]))}
    missing = [names[0] for _, names in aliases(named) if present.isdisjoint(names)]
    if (extra := [name for name in extra if name not in named]) or missing:
        raise ValueError(
            f"These weights do not fit this {type(model).__name__}. Missing: {missing}. "
            f"Unexpected: {extra}. Build the model that they came from, or rename the keys. An "
            "array or NumPy scalar that a model merely caches is saved too: delete it first."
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


def _place_for_scalar(model: Owner, name: str) -> Place | None:
    """A saved `self.scale = x.std()` goes where a new model has a Python number, or nothing yet."""
    place = Place(model)
    for key in name.split("."):
        held = {str(k): (k, x) for k, x in children(place.x)}
        if key not in held and not isinstance(place.x, Owner):
            return None
        place = place.below(*held.get(key) or (key, getattr(place.x, key, None)))
    return place if type(place.x) in PLAIN else None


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
