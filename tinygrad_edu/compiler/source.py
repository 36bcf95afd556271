"""Writes simplified steps out as one Python function."""

from __future__ import annotations

import operator
import re
import textwrap
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from ..engine.arrays import output, sealed
from ..engine.tape import Step, count_uses
from ..ops.op import Array, Op
from ..ops.reductions import summed
from ..ops.shape import SHORT_SUM, row_of_ones
from .names import Names, maker_of, title_of_leaf, title_of_result
from .notation import ATOM, Text, is_flip, literal, spell
from .simplify import Steps
from .trace import Trace, is_ours

LONGEST_EXPRESSION = 60  # characters; a longer one gets a line and a name of its own
MOST_KEPT = 8 * 2**20  # bytes; a program that names more deletes each array when it is done with it


class Source:
    """`backprop(*arguments, *leaves)`, which returns the loss and the trained Values' gradients."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._grads, self._names = trace, trace.backward(), Names()
        self._steps = steps = Steps(trace.tape, trace.start, trace.loss._time)
        results = (trace.loss, *(self._grads[leaf] for leaf in trace.trained))
        self._results = [steps.resolve(x) for x in results]
        self._uses = count_uses(steps, self._results)
        needed = {*self._uses, *trace.trained}
        self.leaves = sorted(needed - {*steps, *trace.arguments}, key=lambda x: x._time)

        header = _wrapped("def backprop(", self._parameters(), "):")
        lines = list(self._statements())
        named = {name: x for x in steps if (name := self._names.of(x))}
        if sum(x._data.nbytes for x in named.values()) > MOST_KEPT:
            lines = _with_deletions(lines, named)
        body = textwrap.indent("\n".join(lines), "    ")
        notes = "\n".join(_introduced(*item) for item in self._names.constants.items())
        top = f"import numpy as np\n\n{notes}".rstrip()
        self.text = f"{top}\n\n\n{header}\n{body}\n"

    def _parameters(self) -> list[str]:
        modules = reversed(self._trace.tape.modules.values())  # the outermost has the last word
        paths = {p: path for module in modules for path, p in module.named_parameters()}
        titles = {x: title_of_leaf(x, paths.get(x, "")) for x in self.leaves}
        return [self._names.give(x, title) for x, title in (self._trace.arguments | titles).items()]

    def _statements(self) -> Iterator[str]:
        """What the user marked gets a name. So does the gradient of whatever has a name."""
        trace, steps, names, uses = self._trace, self._steps, self._names, self._uses
        titles = {
            id(steps.resolve(x)): title_of_result(x, step.op)
            for x, step in trace.tape.items()
            if x.label or x._modules or (uses[x] > 1 and not is_flip(step))
        }
        titles[id(self._results[0])] = trace.loss.label or "loss"
        owners = {id(steps.resolve(g)): steps.resolve(x) for x, g in self._grads.items()}

        yield "# Forward"
        is_backward = False
        for x in filter(uses.get, steps):
            text, title = _expression(steps[x], names), titles.get(id(x))
            if is_backward and (owner := names.of(owners.get(id(x)))):
                title = f"d_{owner}"
            is_free = is_flip(steps[x]) and names.of(steps[x].inputs[0])  # as W.T is
            if title or (uses[x] > 1 and not is_free) or len(text.code) > LONGEST_EXPRESSION:
                yield f"{names.give(x, title or title_of_result(x, steps[x].op))} = {text.code}"
            else:
                names.inline(x, text)
            if x is self._results[0]:
                is_backward = True
                yield from ("", "# Backward")
        loss, *grads = [literal(x, names).code for x in self._results]
        yield _wrapped(f"return {loss}, [", grads, "]")

    def calls_a_users_op(self) -> bool:
        ops = [x for x in self._names.constants.values() if isinstance(x, Op)]
        return not all(is_ours(op.forward) for op in ops)

    def function(self) -> Callable[..., Any]:
        scope = {
            name: _callable(x) if isinstance(x, Op) else x
            for name, x in self._names.constants.items()
        }
        exec(compile(self.text, "<backprop.source>", "exec"), scope)
        return scope["backprop"]


def _expression(step: Step, names: Names) -> Text:
    if step.op.forward is operator.matmul and all(x.ndim <= 2 for x in step.inputs):
        a, b = map(names, step.inputs)  # on matrices `dot` is `@`, with half its overhead
        return Text(f"{a.at_least(ATOM)}.dot({b.code})")
    if step.op is summed and step.options == {"axis": 0, "keepdims": False}:
        (x,) = step.inputs
        if x.ndim == 2 and x.dtype.kind == "f" and len(x) <= SHORT_SUM:  # as `sum_to` does it
            return Text(f"{names(row_of_ones(len(x), x.dtype)).code}.dot({names(x).code})")
    return spell(step, names)


def _with_deletions(lines: list[str], names: Collection[str]) -> list[str]:
    """`lines`, with each of `names` deleted after its last use, unless it is returned."""
    backwards: list[str] = []
    seen: set[str] = set()
    for line in reversed(lines):
        words = dict.fromkeys(re.findall(r"(?<![\w.])\w+", line))  # but no attribute
        done = [word for word in words if word in names and word not in seen]
        seen.update(done)
        if done and backwards:
            backwards.append(f"del {', '.join(done)}")
        backwards.append(line)
    return backwards[::-1]


def _wrapped(opening: str, items: list[str], closing: str) -> str:
    lines = [opening]
    for i, item in enumerate(items):
        if len(lines[-1]) + len(item) > 88:
            lines.append("    ")
        lines[-1] += item + ", " * (i < len(items) - 1)
    return "\n".join(line.rstrip() for line in lines) + closing


def _introduced(name: str, x: Any) -> str:
    """The line that defines a constant, or a comment if it has no short definition."""
    if isinstance(x, Op):
        return f"# {name}: the forward function of the op {x.name!r}"
    if not isinstance(x, np.ndarray):
        return f"# {name}: an option"
    if maker := maker_of(x):
        is_usual = x.dtype == getattr(np, maker)(0).dtype
        return f"{name} = np.{maker}({len(x)}{'' if is_usual else f', dtype=np.{x.dtype.name}'})"
    return f"# {name}: a constant {x.dtype} array of shape {x.shape}"


def _callable(op: Op) -> Callable[..., Any]:
    """A user's function gets its inputs, and has its output converted, as in an eager call."""
    if is_ours(op.forward):
        return op.forward

    def forward(*inputs: Array, **options: Any) -> Array:
        views = [sealed(x.view()) if isinstance(x, np.ndarray) else x for x in inputs]
        dtype = next(x.dtype for x in views if hasattr(x, "dtype"))
        return output(op.forward(*views, **options), op, dtype)

    return forward
