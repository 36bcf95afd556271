"""The callable that `compile` returns: it finds the program for its arguments, or traces one."""

from __future__ import annotations

import difflib
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np

from ..engine import trees
from ..engine.conversion import as_numbers
from ..engine.mode import current_mode, outside_changes
from ..engine.value import Value
from .program import Program
from .trace import Trace, is_data, is_int

MOST_PROGRAMS = 1000  # kept at once, one for each signature
_layout = attrgetter("shape", "dtype")


class Compiled:
    """Call it as you would the loss function. `source` is the program that the last call ran."""

    def __init__(self, loss_fn: Callable[..., Any]) -> None:
        self.loss_fn = loss_fn
        self._programs: dict[Any, Program] = {}
        self._changes = outside_changes[0]
        self._last: Program | None = None
        self._fixed_ints = False  # whether each integer argument selects a program, as a flag does

    @property
    def source(self) -> str:
        if self._last is None:
            raise ValueError("compile: the source depends on the arguments. Call it once first.")
        return self._last.text

    def __call__(self, *args: Any, **options: Any) -> float:
        mode = current_mode()
        if mode.watchers or mode.tape is not None or not mode.recording:
            raise TypeError(
                "A compiled function runs backward() and returns a float, so it has no place under "
                "no_grad, a transform or compile. Call the function that it was compiled from."
            )
        signature: Any = ()
        numbers = args
        values: tuple[Value, ...] = ()
        for x in args:  # the usual case, in less time
            if type(x) is not np.ndarray:
                signature = None
                break
            signature += x.shape, x.dtype
        if options or signature is None:
            args, options = trees.with_arrays((args, options))
            signature, numbers, values = _signature((args, options), self._fixed_ints)

        program = self._program(signature, args, options)
        if program is None:
            return self(*args, **options)
        self._last, loss = program, program.context().run(program.run, numbers, values)
        if loss is None:  # a NaN: the engine's careful pass knows what to do
            eager = self.loss_fn(*args, **options)
            eager.backward()
            return eager.item()
        return loss

    def _program(self, signature: Any, args: Any, options: Any) -> Program | None:
        """The program for these arguments; or None, on finding that their ints must be fixed."""
        if self._changes != outside_changes[0] or len(self._programs) > MOST_PROGRAMS:
            self._changes, self._programs = outside_changes[0], {}
        program = self._programs.get(signature)
        if program is None or not program.is_current():
            try:
                trace = Trace(self.loss_fn, args, options, self._fixed_ints)
            except (TypeError, AttributeError):  # perhaps it needs one as a size, a count or a key
                if self._fixed_ints or not any(map(is_int, trees.leaves((args, options)))):
                    raise
                self._fixed_ints, self._programs = True, {}
                return None
            program = self._programs[signature] = Program(trace)
        elif program.calls & (program.calls + 1) == 0:  # this is call 2, 4, 8, ...
            trace = Trace(self.loss_fn, args, options, self._fixed_ints)
            if trace.fingerprint != program.fingerprint:
                raise _changed(program, Program(trace))
        program.calls += 1
        return program

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.loss_fn,)


def compile(loss_fn: Callable[..., Any]) -> Compiled:
    """A function that acts as `loss_fn(*args).backward()` does, and returns the loss as a float.

    Arguments and leaves are read on every call. Any other state that `loss_fn` reads must stay as
    it is: pass it as an argument.

    >>> w = Value(3.0, label="w")
    >>> backprop = compile(lambda x: (w * x) ** 2)
    >>> backprop(2.0), w.grad
    (36.0, 24.0)
    """
    return Compiled(loss_fn)


def _signature(tree: Any, fixed_ints: bool) -> tuple[Any, tuple[Any, ...], tuple[Value, ...]]:
    """What a program may rely on in these arguments, their numbers, and those that train."""
    numbers, values = [], []

    def describe(x: Any) -> Any:
        if isinstance(x, dict):
            return dict, *((key, describe(item)) for key, item in x.items())
        if isinstance(x, (tuple, list)):
            return type(x), *map(describe, x)
        if not is_data(x, fixed_ints):
            return type(x), x
        numbers.append(x._data if isinstance(x, Value) else as_numbers(x, "compile")[()])
        if not (isinstance(x, Value) and x.requires_grad):
            return _layout(numbers[-1])
        values.append(x)
        return _layout(x), bool(x._call.parents)

    return describe(tree), tuple(numbers), tuple(values)


def _changed(old: Program, new: Program) -> RuntimeError:
    lines = difflib.unified_diff(old.text.splitlines(), new.text.splitlines(), n=0)
    changes = [line for line in lines if line[:2] in ("- ", "+ ")][:4]
    return RuntimeError(
        "compile: the function no longer does what it did when it was traced, so it reads Python "
        "state that changes: a random draw, an annealed number, an array or a replaced Value. "
        "Pass that as an argument.\n"
        + ("\n".join(changes) or "A constant array or a leaf differs.")
    )
