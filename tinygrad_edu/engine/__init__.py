"""Values that record what is done to them, and the traversal that turns that into gradients.

Read `graph.py` and `value.py`: they are the whole algorithm. The rest of the package uses the
engine through the names below, and no others.
"""

import numpy as np

from .arrays import as_output, read_only
from .errors import checked_seed
from .graph import Node, ancestors, backpropagate, clock, fit_to_input
from .higher_order import as_operand, as_value, backpropagate_values, descendants, lifted
from .leaves import clear_gradients, gradient_of, is_leaf, set_aside
from .mode import current_mode, no_grad, refuse_if_tracing, switched
from .nan_masking import has_nan
from .storage import NOT_KEPT, accumulate, assign
from .value import Value, gradients

__all__ = [
    "NOT_KEPT",
    "Node",
    "Value",
    "accumulate",
    "ancestors",
    "as_operand",
    "as_output",
    "as_value",
    "assign",
    "backpropagate",
    "backpropagate_values",
    "checked_seed",
    "clear_gradients",
    "clock",
    "current_mode",
    "descendants",
    "fit_to_input",
    "gradient_of",
    "gradients",
    "has_nan",
    "is_leaf",
    "lifted",
    "no_grad",
    "read_only",
    "refuse_if_tracing",
    "set_aside",
    "switched",
]

# glibc keeps freed blocks as large as the largest that it has seen freed, up to 32 MB. Without this
# untouched one, each step of a conv net would give its memory back, and fault it in again.
np.empty(2**25 - 2**16, np.uint8)
