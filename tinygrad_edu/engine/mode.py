"""How ops are being recorded just now. Each thread has a mode of its own."""

import functools
import inspect
from collections.abc import Callable, Generator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from ..ops.op import TraceError

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass
class Mode:
    grad_enabled: bool = True  # whether gradients may flow through the ops that run
    trace_began: int = 0  # when `jit` began to trace, if it has: older Values count as inputs
    escapes: list[Any] | None = None  # inside a transform: the Nodes read by `.item()` or `.data`


ORDINARY = Mode()
_mode = ContextVar("mode", default=ORDINARY)
current_mode = _mode.get


class switched:
    """Changes the mode within a `with` block, as in `with switched(grad_enabled=False)`."""

    def __init__(self, **changes: Any) -> None:
        self.changes = changes
        self.outer: list[Mode] = []

    def __enter__(self) -> None:
        self.outer.append(current_mode())
        _mode.set(Mode(**vars(current_mode()) | self.changes))

    def __exit__(self, *error: object) -> None:
        _mode.set(self.outer.pop())


class no_grad(switched):
    """Compute without keeping a graph, in this thread. It also decorates a function or generator.

    >>> from tinygrad_edu import Value
    >>> with no_grad():
    ...     (Value(2.0) * 3).requires_grad
    False
    """

    def __init__(self) -> None:
        super().__init__(grad_enabled=False)

    def __call__(self, f: Function) -> Function:
        if inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f):
            raise TypeError("no_grad cannot decorate `async def`. Use `with tg.no_grad():` in it.")

        @functools.wraps(f)
        def function(*args: Any, **options: Any) -> Any:
            with no_grad():
                result = f(*args, **options)
            return _resumed_under_no_grad(result) if inspect.isgenerator(result) else result

        return cast(Function, function)


def _resumed_under_no_grad(generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """A generator's body runs after the call has returned, and its caller runs in between."""
    resume, message = cast(Any, generator.send), cast(Any, None)
    while True:
        try:
            with no_grad():
                item = resume(message)
        except StopIteration as end:
            return end.value
        try:
            resume, message = generator.send, (yield item)
        except BaseException as error:
            resume, message = generator.throw, error


def refuse_if_tracing(what: str) -> None:
    """Stop a trace at a side effect, which its replay would leave out."""
    if current_mode().trace_began:
        raise TraceError(f"{what} cannot be replayed. Do that outside the compiled function.")
