"""The one way to hear of each call of a Module, with no change to the model."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

_listeners: ContextVar[tuple["Listener", ...]] = ContextVar("listeners", default=())
current_listeners = _listeners.get


@dataclass(eq=False)
class Listener:
    """Within `with`, in this thread, gets each Module `before` it runs, and its result `after`.

    >>> from tinygrad_edu import nn
    >>> with Listener(after=lambda module, result: print(type(module).__name__, result.shape)):
    ...     y = nn.Sequential(nn.Linear(1, 2))([1.0])
    Linear (2,)
    Sequential (2,)
    """

    before: Callable[[Any], object] = lambda module: None
    after: Callable[[Any, Any], object] = lambda module, result: None

    def __enter__(self) -> None:
        _listeners.set((*current_listeners(), self))

    def __exit__(self, *error: object) -> None:
        _listeners.set(tuple(x for x in current_listeners() if x is not self))
