"""Values that record what is done to them, and the traversal that turns that into gradients.

Read `graph.py` and `value.py`: they are the whole algorithm. A first reading can skip the rest,
where each base class of Value adds one thing: Storage adds `.data`, Trainable `.grad`, Writable
`v[i] = x`, and ArrayInterface the operators. Other packages use only the names below.
"""

from .arrays import as_output, read_only, snapshot
from .graph import Node, ancestors, backpropagate, clock, fit_to_input
from .higher_order import as_operand, as_value, backpropagate_values, descendants, lifted
from .leaves import NOT_KEPT, accumulate, checked_seed, clear_gradients, gradient_of, is_leaf
from .mode import current_mode, no_grad, refuse_if_tracing, switched
from .nan_masking import has_nan
from .storage import assign, restored_after
from .value import Value, gradients

__all__ = ["Node", "Value", "ancestors", "clock", "descendants", "is_leaf"]
__all__ += ["backpropagate", "backpropagate_values", "checked_seed", "fit_to_input", "gradients"]
__all__ += ["as_operand", "as_output", "as_value", "has_nan", "lifted", "read_only", "snapshot"]
__all__ += ["NOT_KEPT", "accumulate", "assign", "clear_gradients", "gradient_of", "restored_after"]
__all__ += ["current_mode", "no_grad", "refuse_if_tracing", "switched"]
