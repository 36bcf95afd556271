"""A model's numbers by name: the work behind state_dict, load_state_dict and functional_call."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..engine import Value, as_value, assign, read_only
from ..ops.conversion import as_numbers
from ..ops.op import Array, numbers_of
from .holders import children, is_unordered
from .inputs import as_array
from .members import PLAIN, ModuleBase, Place, is_parameter, places, stand_ins, unique_places

Tied = list[Place]  # the places that hold one and the same array or Value
ColumnNames = dict[str, dict[str, Any]]  # by "columns" or "targets", then by a Module's name
_COLUMN_ATTRIBUTES = {"columns": "input_columns", "targets": "_target_columns"}


def by_name(model: ModuleBase) -> dict[str, Tied]:
    """The places of each array and Value. As in PyTorch, a tied weight has all of its names."""
    named, groups = dict[str, Tied](), dict[int, Tied]()
    for place in places(model, every_name=True):
        if not isinstance(place.x, ModuleBase):
            # Equal scalars may be one object, as np.True_ is, but that does not tie them.
            tied = [] if isinstance(place.x, np.generic) else groups.setdefault(id(place.x), [])
            adds_name = place.direct or not tied  # a closure over a named weight adds no name
            if adds_name and named.setdefault(place.name, tied) is not tied:
                raise ValueError(
                    f"Two parts of this {type(model).__name__} have the name {place.name!r}, so "
                    "one would be lost. Use keys that print differently and have no dots."
                )
            tied.append(place)
    return named


def copy_to_save(name: str, place: Place) -> Array:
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


def column_names(model: ModuleBase) -> ColumnNames:
    """The columns of the tables that `model`, and the Modules in it, were fitted on."""
    modules = [place for place in unique_places(model) if isinstance(place.x, ModuleBase)]
    return {
        key: {p.name: getattr(p.x, attribute) for p in modules if getattr(p.x, attribute)}
        for key, attribute in _COLUMN_ATTRIBUTES.items()
    }


def set_column_names(model: ModuleBase, names: ColumnNames) -> None:
    modules = [place for place in unique_places(model) if isinstance(place.x, ModuleBase)]
    for key, attribute in _COLUMN_ATTRIBUTES.items():
        for place in modules:
            columns = tuple(names[key].get(place.name, ())) or None
            if columns != getattr(place.x, attribute):
                vars(place.x)[attribute] = columns


def load(
    model: ModuleBase,
    state: Mapping[str, Any],
    may_lack: Callable[[Place], bool],
    copy: bool = True,
) -> None:
    """Put all of `state` in `model`, or raise and put none."""
    named = by_name(model)
    scalars = [name for name in state if name not in named and isinstance(state[name], np.generic)]
    for name in scalars:
        if place := _scalar_place(model, name):
            named[name] = [place]
    given = {id(named[name]) for name in state if name in named}
    missing = [name for name, tied in named.items() if not (id(tied) in given or may_lack(tied[0]))]
    extra = [name for name in state if name not in named]
    if missing or extra:
        raise ValueError(
            f"These weights do not fit this {type(model).__name__}. Missing: {missing}. "
            f"Unexpected: {extra}. Build the model that they came from, or rename the keys. An "
            "array or NumPy scalar that a model merely caches is saved too: delete it first."
        )
    arrays = _drop_tied_names(named, {name: as_numbers(x, name) for name, x in state.items()})
    arrays = {name: _converted(name, x, named[name][0].x, copy) for name, x in arrays.items()}
    for name, numbers in arrays.items():
        old = named[name][0].x
        if is_parameter(old):
            assign([old], [read_only(numbers)])
        else:  # replace the array instead of writing into it, since the user may hold it too
            new = as_value(numbers) if isinstance(old, Value) else numbers
            for place in named[name]:
                place.put(new)


def _scalar_place(model: ModuleBase, name: str) -> Place | None:
    """Where to load a saved `self.scale = x.std()`, if a new model has a float or None there."""
    place = Place(model)
    for key in name.split("."):
        held = {str(k): (k, x) for k, x in children(place.x)}
        if key in held:
            place = place.child(*held[key])
        elif isinstance(place.x, ModuleBase):
            place = place.child(key, getattr(place.x, key, None))
        else:
            return None
    return place if type(place.x) in PLAIN else None


def _drop_tied_names(named: dict[str, Tied], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given`, with only the first name of each tied weight. Its other entries must be equal."""
    first: dict[int, str] = {}
    for name, x in given.items():
        other = first.setdefault(id(named[name]), name)
        y = given[other]
        are_arrays = type(x) is type(y) is np.ndarray
        if x is not y and not (are_arrays and np.array_equal(x, y, equal_nan=True)):
            raise ValueError(f"{name!r} differs from {other!r}, but the model ties them. Pass one.")
    return {name: given[name] for name in first.values()}


def _converted(name: str, numbers: Array, old: Any, copy: bool) -> Array:
    """`numbers` in the dtype of `old`. That may round floats, but must change nothing else."""
    if not hasattr(old, "dtype"):
        return numbers[()]
    with np.errstate(all="ignore"):
        new = numbers.astype(old.dtype, order="C", copy=copy)
        if numbers.shape != old.shape:
            fault = f"has shape {numbers.shape}, but the model's has {old.shape}"
        elif new.dtype != numbers.dtype and not _is_lossless(numbers, new):
            fault = f"holds numbers that do not fit the model's {old.dtype}"
        else:
            return new[()] if isinstance(old, np.generic) else new
    raise ValueError(f"{name!r} {fault}. Build the model that these weights came from.")


def _is_lossless(numbers: Array, new: Array) -> bool:
    if numbers.dtype.kind == new.dtype.kind == "f":
        return np.array_equal(np.isfinite(numbers), np.isfinite(new))
    # Convert back as well, since == itself rounds large integers.
    return np.array_equal(new, numbers) and np.array_equal(new.astype(numbers.dtype), numbers)


def swap_in(model: ModuleBase, params: Mapping[str, Any], undo: ExitStack) -> None:
    """Put `params` in the model. When `undo` closes, the model is restored."""
    named = by_name(model)
    if unknown := [name for name in params if name not in named]:
        raise ValueError(f"functional_call: the model has no {unknown}. See model.state_dict().")
    for place in unique_places(model):
        if isinstance(place.x, ModuleBase):
            undo.callback(_restore, place.x, dict(vars(place.x)))
    # Arrays are swapped for copies, since forward may write to them.
    arrays = [tied for tied in named.values() if isinstance(tied[0].x, np.ndarray)]
    swaps = [(tied, tied[0].x.copy()) for tied in arrays if tied[0].x.flags.writeable]
    for name, x in _drop_tied_names(named, params).items():
        swaps.append((named[name], _stand_in(name, x, named[name][0].x)))
    weights = {id(x) for tied, x in swaps if is_parameter(tied[0].x)}
    undo.callback(stand_ins.reset, stand_ins.set(stand_ins.get() | weights))
    for tied, x in swaps:
        for place in tied:
            undo.callback(place.put, place.x)
            place.put(x)


def _stand_in(name: str, given: Any, own: Any) -> Any:
    x = as_array(given, f"functional_call: {name}")
    if x.shape != own.shape:
        raise ValueError(f"functional_call: {name!r} has shape {x.shape}. Pass {own.shape}.")
    return as_value(x) if isinstance(own, Value) else x


def _restore(module: ModuleBase, attributes: dict[str, Any]) -> None:
    for name in vars(module).keys() - attributes.keys() - {"_roles"}:
        del vars(module)[name]
    vars(module).update(attributes)
