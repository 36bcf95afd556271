"""A table of learned vectors, looked up by number."""

from typing import Any

import numpy as np

from ..engine import Value
from ..ops.op import Array, NonDifferentiable
from .inputs import as_array, check_sizes
from .module import Module
from .parameters import Init, Rng, drawn


def row_numbers(ids: Array, rows: int) -> Array:
    """`ids` as integers. NumPy would take -1 for the last row, and booleans for a mask."""
    known = (ids >= 0) & (ids < rows) & (ids == np.floor(ids * 1.0))
    if not known.all():
        raise ValueError(
            f"Embedding: the id {np.extract(~known, ids)[0]} is out of range: with {rows} rows, "
            f"ids are whole numbers from 0 to {rows - 1}. Renumber them, or add rows."
        )
    return ids.astype(np.intp)


_row_numbers = NonDifferentiable(row_numbers)  # so that a compiled program checks every batch


class Embedding(Module):
    """Row `id` of `weight` for each id: from (...) to (..., embedding_dim).

    >>> Embedding(10, 4, rng=0)([[1, 2, 1]]).shape
    (1, 3, 4)
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        init: Init = np.random.Generator.standard_normal,
        dtype: Any = np.float64,
        rng: Rng = None,
    ) -> None:
        check_sizes("Embedding", num_embeddings, embedding_dim)
        self.weight = drawn("weight", (num_embeddings, embedding_dim), init, rng, dtype)

    def forward(self, ids: Any) -> Value:
        return self.weight[_row_numbers(as_array(ids, "Embedding"), len(self.weight))]
