"""Values that record what is done to them, and the traversal that turns that into gradients.

Read `value.py`, `call.py` and `traversal.py`: they are the whole algorithm. The other files make it
convenient (`interface`, `mode`), safe (`storage`, `careful`, `refusals`), quick (`scalars`) and
differentiable in its turn (`higher_order`).
"""

from .allocator import keep_freed_memory
from .mode import no_grad
from .value import Value

__all__ = ["Value", "no_grad"]

keep_freed_memory()
