"""Functions from functions: derivatives, batching and recomputation."""

from .checkpoint import checkpoint
from .derivatives import grad, hessian, jacobian, jvp, value_and_grad, vjp
from .flat import ravel_tree
from .vmap import vmap

__all__ = ["grad", "hessian", "jacobian", "jvp", "value_and_grad", "vjp"]
__all__ += ["checkpoint", "ravel_tree", "vmap"]
