"""How layers and losses take their input and their settings, and refuse what does not fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine import Value
from ..ops.conversion import as_numbers
from ..ops.op import Array, NonDifferentiable


def as_array(x: Any, who: str) -> Array:
    """A Value as it is, a list of Values stacked, and anything else as an array of numbers."""
    if isinstance(x, (list, tuple)) and any(isinstance(item, Value) for item in x):
        return np.stack(x)
    return x if isinstance(x, Value) else as_numbers(x, who)


def as_input(x: Any, who: str, like: Array = None) -> Array:
    """`x` as floats, in the dtype of the weight `like`. A Value that needs a gradient is kept."""
    x = as_array(x, who)
    if isinstance(x, Value) and x.requires_grad:
        return x
    if like is None:
        return x if x.dtype.kind == "f" else x.astype(float)
    return x if x.dtype == like.dtype else x.astype(like.dtype)


@NonDifferentiable  # an op, so that a compiled program checks every batch and not just the first
def checked_indices(x: Array, count: int, what: str, fix: str) -> Array:
    """Labels or ids as integers below `count`. NumPy alone would take -1 for the last row."""
    if x.size and x.dtype.kind in "iu":
        least, most = x.item(x.argmin()), x.item(x.argmax())  # quicker than min on a small batch
        if least >= 0 and most < count:
            return x
    known = np.isin(x, np.arange(count))
    if not known.all():
        raise ValueError(
            f"{what} {np.extract(~known, x)[0]} is out of range: it must be a whole number from "
            f"0 to {count - 1}. {fix}"
        )
    return x.astype(np.intp)


def shape_error(who: str, x: Array, wanted: str, fix: str) -> ValueError:
    return ValueError(f"{who}: the input has shape {x.shape}, but this layer takes {wanted}. {fix}")


def check_sizes(who: str, *sizes: Any) -> None:
    if not all(isinstance(size, (int, np.integer)) and size > 0 for size in sizes):
        raise ValueError(f"{who}: the sizes are {list(sizes)}. Write whole numbers of 1 or more.")


def check_fraction(who: str, name: str, number: float) -> None:
    if not 0 <= number <= 1:
        raise ValueError(f"{who}: {name} is {number}. Write a number from 0 to 1.")


def columns_of(table: Any) -> tuple[str, ...] | None:
    """The names of a DataFrame's columns, or None for data that has no such names."""
    return tuple(map(str, table.columns)) if hasattr(type(table), "columns") else None


def tables_to_arrays(model: Any, args: Any, options: Any) -> tuple[Any, Any]:
    """The arguments of a call of `model`, with a table made into the array that `fit` would pass.

    Otherwise `x / x.max()` in `forward` would mean one thing in training, and another in pandas.
    """

    def convert(x: Any) -> Any:
        who = type(model).__name__
        if isinstance(x, list) and x and hasattr(x[0], "iloc"):
            return np.stack([convert(row) for row in x])
        if not hasattr(x, "iloc") and columns_of(x) is None:
            return x
        return np.ascontiguousarray(as_numbers(in_column_order(x, model.input_columns, who), who))

    if args:
        return (convert(args[0]), *args[1:]), options
    return args, {name: convert(x) for name, x in options.items()}


def in_column_order(table: Any, columns: Sequence[str] | None, who: str) -> Any:
    """Reorder a DataFrame, or a row of one, so that columns b, a are not read as a, b."""
    if isinstance(table, list) and table and hasattr(table[0], "iloc"):
        return [in_column_order(row, columns, who) for row in table]
    is_row = hasattr(table, "iloc") and table.ndim == 1
    given = tuple(map(str, table.index)) if is_row else columns_of(table)
    if given == ():
        raise ValueError(f"{who}: the table has no columns. Check how they were selected.")
    if given is None or columns is None or given == tuple(columns):
        return table
    position = {name: i for i, name in enumerate(given)}
    if sorted(given) != sorted(columns) or len(position) < len(given):
        missing, extra = sorted({*columns} - {*given}), sorted({*given} - {*columns})
        fault = f"Missing: {missing[:9]}. Unexpected: {extra[:9]}"
        fix = "Select the same columns"
        if len(given) == len(columns):
            fix += ". If only their names differ, pass table.to_numpy(float) to go by position"
        raise ValueError(
            f"{who}: these are not the columns that the model was fitted on. "
            f"{fault if missing or extra else 'A name is repeated, so their order is unclear'}. "
            f"{fix}."
        )
    order = [position[name] for name in columns]
    return table.iloc[order] if is_row else getattr(table, "iloc", table)[:, order]
