"""Errors for what would otherwise give a wrong gradient in silence. Each names what works."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ..ops.op import Array, Recorder, Shape
from .arrays import sealed
from .conversion import as_numbers
from .mode import current_mode, refuse_on_tape

if TYPE_CHECKING:
    from .call import Call
    from .value import Value


def refusing(what: str, instead: str) -> Callable[..., NoReturn]:
    """A method that would leave the graph behind the user's back."""

    def method(self: Value, *args: Any, **options: Any) -> NoReturn:
        refuse_on_tape(what, f"Keep to NumPy functions that accept a Value. {instead}")
        raise TypeError(f"{what} would lose the gradient. {instead}")

    return method


def checked_start(root: Value, seed: Any) -> Array:
    """The seed for `root.backward(seed)`, if that call makes sense."""
    refuse_on_tape("backward()", "Return the loss; the compiled function runs the backward pass.")
    if not root.requires_grad:
        raise no_graph()
    return checked_seed(root, seed, "backward: the seed")


def checked_seed(root: Value, seed: Any, who: str) -> Array:
    """The gradient to start from, in the shape and dtype of `root`."""
    like = root._data
    if seed is None and like.size == 1:
        return np.ones(like.shape, like.dtype) if like.ndim else like.dtype.type(1)
    if seed is None:
        raise ValueError(
            f"backward: this Value has shape {like.shape}, so it needs a seed. Write "
            "y.sum().backward(), or pass the gradient at y: y.backward(np.ones(y.shape))."
        )
    seed = as_numbers(seed, who)
    if seed.shape != like.shape:
        raise ValueError(
            f"{who} has shape {seed.shape}, but it belongs to a Value of shape {like.shape}. "
            "Pass one number for each entry of that Value."
        )
    return sealed(seed.astype(like.dtype))


def check_copyable(value: Value) -> None:
    instead = "A Value never changes, so use it as it is, or write v.detach()."
    refuse_on_tape("Copying a Value", instead)
    if current_mode().watchers and value.requires_grad:
        raise TypeError(f"Copying a Value inside a transform would lose the gradient. {instead}")


def no_graph() -> ValueError:
    return ValueError(
        "backward: no gradient can flow from this Value. It was made under tg.no_grad(), or only "
        "from detached and frozen Values. Compute it outside no_grad, from a Value that "
        "requires_grad."
    )


def not_a_label(label: Any) -> TypeError:
    return TypeError(
        f"Value: the second argument is a label, but this is a {type(label).__name__}. Pass a "
        "string. To give a new function its derivative, write tg.Op(name, forward, rule)."
    )


def assigning_a_part() -> TypeError:
    return TypeError(
        "v[i] and v.T are new Values, so assigning their .data would leave v as it is. "
        "Index the array instead: v.data[i] = x, or v.data[i] -= lr * v.grad[i]."
    )


def rebinding(symbol: str) -> TypeError:
    return TypeError(
        f"p {symbol}= ... would make a new Value and leave this leaf as it is, so nothing would be "
        f"trained. To update it, write p.data {symbol}= ..., as in p.data -= lr * p.grad. "
        f"For a new Value, write q = p {symbol} ..."
    )


def checked_share(call: Call, i: int, share: Any) -> Array:
    """A rule may return the shape of its input, or the one that the input was broadcast to."""
    if not isinstance(share, (np.ndarray, np.generic, Recorder)):
        if not isinstance(share, (int, float)):
            raise TypeError(
                f"{call.op.name}: the rule for input {i} returned {type(share).__name__}. Return "
                "one array, the gradient for that input; each input has a rule of its own."
            )
        share = np.float64(share)
    own, shape = call.inputs[i].shape, share.shape
    contains_input = shape[len(shape) - len(own) :] == own or _broadcast(own, shape) == shape
    if contains_input and (
        shape in (own, call.y.shape) or shape == _broadcast(*map(np.shape, call.inputs))
    ):
        return share
    raise ValueError(
        f"{call.op.name}: the rule for input {i} returned shape {shape}, but that input has shape "
        f"{own}. Return the input's shape, or the shape that it was broadcast to."
    )


def _broadcast(*shapes: Shape) -> Shape | None:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None
