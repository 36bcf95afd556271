"""What `jit` and `compile` return. Each call replays a program, or else runs eagerly.

An eager call may be followed by a trace, which makes a program for the calls to come. A trace costs
as much as 10 to 40 eager calls, so if the programs keep going unused, we trace less and less often.
"""

import functools
import math
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import trees
from ..engine import Node, Value, accumulate, current_mode, has_nan
from ..ops.op import TraceError
from ..ops.undefined import NanInReplay
from .guard import Guard
from .notation import Text, literal
from .source import NO_WARNINGS, Source, as_file
from .trace import CHEAP_GUARD_BYTES, Trace

MOST_PROGRAMS, MOST_PER_SIGNATURE = 64, 4
REPLAYS_PER_TRACE = 10  # after this many replays, a trace has paid for itself
# A call that finds no program is a miss. We trace at the 1st, 2nd, 3rd, 16th, 64th, 256th, ...
TRACED_MISSES = {1, 2, 3, 16, 64, *(2**n for n in range(8, 64))}


class Jitted:
    """Call it as you would `function`. `source` is the program that it last made or ran."""

    watched_attribute = "function"  # all that an outer function's guard needs to watch of this one

    def __init__(self, function: Callable[..., Any], native: bool = False) -> None:
        if not callable(function):
            raise TypeError(f"Pass the function itself, not a {type(function).__name__}.")
        if native:
            from . import native as _  # noqa: F401 (without llvmlite, this fails at once)
        functools.update_wrapper(self, function, updated=())
        self.function, self.native = function, native
        self._programs: list[Program] = []  # the last to be used comes first
        self._eager_guards: list[Callable[..., Any]] = []  # for calls that cannot be replayed
        self._replays = 0  # since the last trace
        self._misses = 0  # since a trace last paid for itself
        self._may_hold_weights = type(self) is Jitted  # until a guard finds that it has no Value
        self._why_eager = ""

    @property
    def source(self) -> str:
        if not self._programs:
            why = self._why_eager or "It depends on the arguments, so call the function once first."
            raise ValueError(f"There is no source. {why}")
        return self._programs[0].source()

    def __call__(self, *args: Any, **options: Any) -> Any:
        mode = current_mode()
        is_nested = mode.escapes is not None  # in a transform
        if self._may_hold_weights and mode.grad_enabled and _is_inside_forward():
            is_nested = True
        programs = [] if is_nested or mode.trace_began else self._programs
        has_failed = False
        try:
            for program in programs:
                if replayed := program.replay(args, options):
                    if program is not programs[0]:
                        self._programs = [program, *(p for p in programs if p is not program)]
                    self._replays += 1
                    return replayed[0]
        except Exception:  # a NaN or a bad label: the eager call will mask it, or explain it
            has_failed = True
        if self._must_return_values(args, options, is_nested):
            return self.function(*args, **options)
        if mode.trace_began:  # the eager call gave plain arrays, which let no gradient through
            return trees.apply(_as_constant, self.function(*args, **options))
        if not has_failed and self._is_worth_tracing(args, options):
            return self._run_and_trace(args, options)
        return self._finish(self.function(*args, **options))

    def _is_worth_tracing(self, args: Any, options: Any) -> bool:
        if any(check(args, options) for check in self._eager_guards):
            return False
        if self._replays >= REPLAYS_PER_TRACE:
            self._misses = 0
        self._misses += 1
        return self._misses in TRACED_MISSES

    def _run_and_trace(self, args: Any, options: Any) -> Any:
        guard = Guard(self.function, args, options)  # first, so that it sees any side effect
        self._may_hold_weights = type(self) is Jitted and bool(guard.reach.values)
        self._replays = 0
        result = self.function(*args, **options)
        if any(isinstance(y, Value) and y.traced for y in trees.leaves(result)):
            return result  # it reads a Value that vmap is tracing
        # A refusal of native code is an error, which must come before any change to `.grad`.
        answer = None if self.native else self._finish(result)
        try:
            program = Program(self._trace(guard, result), self.native)
        except NanInReplay:
            pass  # these numbers needed an eager pass, but the next may not
        except TraceError as error:
            self._refuse(guard, str(error))
        else:
            alike = [p for p in self._programs if p.signature == program.signature]
            kept = [p for p in self._programs if p not in alike[MOST_PER_SIGNATURE - 1 :]]
            self._programs = [program, *kept][:MOST_PROGRAMS]
        return self._finish(result) if self.native else answer

    def _trace(self, guard: Guard, result: Any) -> Trace:
        guard.refuse_changes()
        try:
            return Trace(guard, result)
        except TraceError as error:
            only_arrays = all(isinstance(x.given, (np.ndarray, Value)) for x in guard.data.values())
            if only_arrays or isinstance(error, NanInReplay):
                raise
        # `math.exp(rate)` fails on a stand-in. Try again with the floats and lists as constants.
        return Trace(Guard(self.function, guard.args, guard.options, arrays_only=True), result)

    def _refuse(self, guard: Guard, cause: str) -> None:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        if self.native:
            self._misses = 0  # so that the next call raises too
            raise TraceError(f"{name} cannot be compiled to native code. {cause}")
        if guard.conditions.cost <= CHEAP_GUARD_BYTES:
            self._eager_guards = [guard.check, *self._eager_guards[: MOST_PER_SIGNATURE - 1]]
        else:  # even recognizing this call again would cost too much, so put off tracing
            self._misses += guard.conditions.cost // 256
        if not self._why_eager:
            warnings.warn(f"{name} runs eagerly, uncompiled. {cause}", RuntimeWarning, stacklevel=4)
        self._why_eager = cause

    def _finish(self, result: Any) -> Any:
        """Turn the `result` of an eager call into what a replay would have returned."""
        return trees.apply(_as_plain, result)

    def _must_return_values(self, args: Any, options: Any, is_nested: bool) -> bool:
        """If a jitted activation gave plain arrays, no gradient would reach the layers below it."""
        values = (x for x in trees.leaves((args, options)) if isinstance(x, Value))
        mode = current_mode()
        return is_nested or any(
            (x.requires_grad and mode.grad_enabled) or (x.traced and not mode.trace_began)
            for x in values
        )

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:  # as after `@tg.jit`
            return name
        return compile if isinstance(self, Compiled) else jit, (self.function, self.native)


class Compiled(Jitted):
    """A jitted loss and its gradients, which each call adds to the leaves' `.grad`."""

    def _trace(self, guard: Guard, result: Any) -> Trace:
        if not isinstance(result, Value) or result.size != 1 or not result.requires_grad:
            self._finish(result)  # which raises
        trace = super()._trace(guard, result)
        trace.differentiate()
        return trace

    def _finish(self, result: Any) -> float:
        if not isinstance(result, Value):
            found = type(result).__name__
            raise TypeError(f"compile: the function returned {found}, not the loss as a Value.")
        result.backward()
        return result.item()

    def _must_return_values(self, args: Any, options: Any, is_nested: bool) -> bool:
        if is_nested or current_mode().trace_began or not current_mode().grad_enabled:
            raise TraceError(
                "A compiled function runs backward() and returns a float, so it has no place under "
                "no_grad, a transform or compile. Call the function that it was compiled from."
            )
        return False


class Program:
    """`replay(args, options)` gives a call's result in a tuple, or None if the guard fails.

    For speed, `replay` is generated code. It tests the guard's conditions, calls the program, and
    for a loss, adds to each `.grad`. It holds on to none of the trace's arrays but the constants.
    """

    def __init__(self, trace: Trace, native: bool) -> None:
        source, name = Source(trace), trace.guard.conditions.name
        self.source = functools.partial(as_file, source.code, source.constants)
        self.signature = trace.guard.signature
        given = trace.inputs.values()
        inputs = ", ".join(f"{x.code}.y" if isinstance(x.given, Value) else x.code for x in given)
        lowered = None
        if native:
            from .native import lower

            lowered = lower(list(trace.inputs), source.outputs)  # None, if NumPy is as quick
        if lowered:
            ys = (f"y[{i}]" if y.y.ndim else f"y[{i}][()]" for i, y in enumerate(trace.outputs))
            result = literal(trace.result, lambda x: Text(next(ys) if type(x) is Node else name(x)))
            lines = [f"y = {name(lowered)}({inputs})", f"result = {result.code}"]
        else:
            function = source.function()
            if trace.gradients:
                function = functools.partial(_raising_at_nan, function)
            lines = [f"result = {name(NO_WARNINGS)}.copy().run({name(function)}, {inputs})"]
        if trace.gradients:
            lines += ["loss, grads = result"]
            for i, x in enumerate(trace.trained):  # read-only, since two leaves may share one array
                g, scalar = f"grads[{i}]", name(x.y.dtype.type)
                lines += [f"{g}.setflags(False)" if x.y.ndim else f"{g} = {scalar}({g})"]
            leaves = ", ".join(f"{trace.inputs[x].code}.leaf" for x in trace.trained)
            lines += [f"{name(accumulate)}([{leaves}], grads)"]
            lines += ["result = loss.item()" if trace.outputs[0].y.ndim else "result = float(loss)"]
        self.replay = trace.guard.conditions.as_function([*lines, "return (result,)"])


def _raising_at_nan(function: Callable[..., Any], *inputs: Any) -> Any:
    loss, grads = result = function(*inputs)
    if any(map(has_nan, grads)) or not math.isfinite(loss.item()):
        raise FloatingPointError("An eager pass may mask this NaN, or will explain it.")
    return result


def _is_inside_forward() -> bool:
    """Whether a Module's `forward`, or `fit`'s, is the caller. It needs a Value back, to train."""
    frame: types.FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_name == "forward":
            is_fits = frame.f_globals.get("__name__", "").endswith(".training.loop")
            if is_fits or hasattr(frame.f_locals.get("self"), "parameters"):
                return True
        frame = frame.f_back
    return False


def _as_constant(x: Any) -> Any:
    return x.detach() if isinstance(x, Value) else x


def _as_plain(x: Any) -> Any:
    if isinstance(x, Value) and not x.traced:
        x = x.node.y.copy()
    return x[()] if type(x) is np.ndarray and not x.ndim else x


def jit(f: Callable[..., Any], native: bool = False) -> Jitted:
    """`f`, traced and replayed: arrays in, plain arrays out. Each call gives what `f` would.

    What cannot be replayed runs eagerly, with one warning. With `native`, the program is machine
    code, and what cannot be replayed raises.

    >>> import numpy as np, tinygrad_edu as tg
    >>> slope = jit(tg.grad(lambda x: np.sum(x**2)))
    >>> slope(np.array([1.0, 2.0])), slope(np.array([3.0, 4.0]))
    (array([2., 4.]), array([6., 8.]))
    """
    return Jitted(f, native)


def compile(loss_fn: Callable[..., Any], native: bool = False) -> Compiled:
    """`jit` for a training step: it acts as `loss_fn(*args).backward()`, and returns the loss.

    >>> from tinygrad_edu import Value
    >>> w = Value(3.0, label="w")
    >>> backprop = compile(lambda x: (w * x) ** 2)
    >>> backprop(2.0), w.grad
    (36.0, 24.0)
    """
    return Compiled(loss_fn, native)
