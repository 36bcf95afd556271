"""From data as people type it (lists, integers, tables) to arrays, or to a clear error."""

from typing import Any

import numpy as np

from .op import Array, Recorder

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_REAL = (int, float, np.integer, np.floating, np.bool_)


def as_numbers(data: Any, who: str) -> Array:
    """`data` as an array of booleans, integers or floats, which may share its memory."""
    if type(data) is np.ndarray and data.dtype.kind in "biuf":
        return data
    # A table with columns of numbers and of booleans would otherwise make an object of each entry.
    dtypes = data.dtypes if hasattr(data, "iloc") and data.ndim == 2 else []
    kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in dtypes}
    array = (
        data.to_numpy(float) if {"b"} < kinds <= set("biuf") else np.asarray(check_unmasked(data))
    )
    if array.dtype.kind in "biuf":
        return array
    if array.dtype == object and all(isinstance(x, _REAL) for x in array.flat):
        return array.astype(float)
    raise _not_numbers(array, who)


def as_floats(data: Any, who: str) -> Array:
    """A new array: float32 if `data` is, else float64."""
    array = as_numbers(data, who)
    if array.dtype.char in "eg":  # half and extended precision
        raise TypeError(f"{who}: {array.dtype} is not supported. Use .astype(np.float32) on it.")
    return array.astype(FLOAT32 if array.dtype.char == "f" else FLOAT64)


def as_replacement(new: Any, like: Array, who: str) -> Array:
    """A copy of `new` that can take the place of `like`. A single number fills every entry."""
    if type(new) is float and type(like) is np.float64:
        return np.float64(new)
    array = as_numbers(new, who)
    if array.ndim and array.shape != like.shape:
        raise ValueError(
            f"{who}: the Value has shape {like.shape}, and the new array {array.shape}. "
            "Reshape the array, or make a new Value."
        )
    return np.full(like.shape, array, like.dtype)


def holds_value(x: Any) -> bool:
    """Whether `x` is a Value, or a list or tuple with one in it at any depth."""
    if isinstance(x, (list, tuple)):
        return not set(map(type, x)) <= {int, float} and any(map(holds_value, x))
    return isinstance(x, Recorder)


def shaped(x: Any) -> Array:
    """`x` as something with a `.shape`: a Value if it holds any, as [a, 0] does, else an array."""
    if isinstance(x, Recorder) or type(x) is np.ndarray:
        return x
    return np.stack([shaped(item) for item in x]) if holds_value(x) else np.asarray(check_plain(x))


def stack_if_list(x: Any) -> Any:
    """A list that holds Values as one Value. Anything else, as it is."""
    return shaped(x) if isinstance(x, (list, tuple)) and holds_value(x) else x


def check_plain(x: Any) -> Any:
    """`x`, unless its arithmetic is not an array's: pandas aligns, and np.matrix redefines *."""
    if hasattr(x, "toarray"):
        raise TypeError("A Value cannot be used with a sparse matrix. Pass matrix.toarray().")
    if not (isinstance(x, np.matrix) or hasattr(x, "iloc")):
        return check_unmasked(x)
    if x.ndim == 1 and not x.hasnans and x.index.tolist() == list(range(len(x))):
        return x  # a Series whose labels are its positions, with nothing missing to skip
    kind = "np.matrix" if isinstance(x, np.matrix) else f"pandas {type(x).__name__}"
    raise TypeError(
        f"A {kind} has arithmetic of its own, which a Value cannot follow. To use its numbers by "
        "position, as an array, pass np.asarray(...) of it."
    )


def check_unmasked(x: Any) -> Any:
    """`x`, unless it is a masked array that hides some entries, or a list that holds one."""
    if isinstance(x, (list, tuple)):
        for item in x if set(map(type, x)) - {int, float} else ():
            check_unmasked(item)
    elif type(x) is not np.ndarray and isinstance(x, np.ndarray) and np.ma.is_masked(x):
        raise TypeError(
            "The masked entries of a masked array would be used. Pass array.filled(0), or leave "
            "them out with np.where(array.mask, 0, ...)."
        )
    return x


def _not_numbers(array: Array, who: str) -> TypeError:
    entries = array.ravel().tolist()
    odd = [i for i, x in enumerate(entries) if not isinstance(x, _REAL)]
    if not odd:
        return TypeError(f"{who}: expected real numbers, but got {array.dtype}. Pass floats.")
    # One "?" makes text of a whole column of a CSV file, and that is the entry to show.
    i = next((i for i in odd if not _is_numeral(entries[i])), odd[0])
    where = f" at {list(map(int, np.unravel_index(i, array.shape)))}" if array.ndim else ""
    fix = "Convert it to floats, and fill in or drop what is missing."
    if not array.ndim:
        fix = "Is a `return` missing?" if entries[i] is None else "Pass a number or an array."
    elif isinstance(entries[i], str):
        fix += " Number the names of classes with np.unique(names, return_inverse=True)[1]."
    found = f"{type(entries[i]).__name__} ({entries[i]!r:.40}){where}"
    return TypeError(f"{who}: expected real numbers, but got {found}. {fix}")


def _is_numeral(x: Any) -> bool:
    try:
        float(x)
    except (TypeError, ValueError):
        return False
    return True
