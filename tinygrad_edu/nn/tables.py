"""A model fitted on a table knows its columns by name, so `x[["b", "a"]]` is not read as a, b."""

from collections.abc import Sequence
from typing import Any


def columns_of(table: Any) -> tuple[str, ...] | None:
    """The names of a DataFrame's columns, or None for data that has no such names."""
    return tuple(map(str, table.columns)) if hasattr(type(table), "columns") else None


def with_ordered_columns(model: Any, args: Any, options: Any) -> tuple[Any, Any]:
    """The arguments of a call, with the first in the order of the table that `model` learned."""
    columns, who = model.input_columns, type(model).__name__
    if args:
        return (in_column_order(args[0], columns, who), *args[1:]), options
    return args, {name: in_column_order(x, columns, who) for name, x in options.items()}


def in_column_order(table: Any, columns: Sequence[str] | None, who: str) -> Any:
    """A DataFrame, or a row of one, with its entries in the order of `columns`. Arrays pass."""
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
        raise ValueError(
            f"{who}: these are not the columns that the model was fitted on. "
            f"{fault if missing or extra else 'A name is repeated, so their order is unclear'}. "
            "Select the same columns, or pass table.to_numpy() to go by position."
        )
    order = [position[name] for name in columns]
    return table.iloc[order] if is_row else getattr(table, "iloc", table)[:, order]
