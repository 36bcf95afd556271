"""Writes a simplified graph out as one Python function."""

from __future__ import annotations

import operator
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from ..engine import Node, ancestors, as_output, read_only
from ..ops.op import Array, Op, TraceError, View, is_ours
from ..ops.patches import scattered
from ..ops.reductions import summed
from ..ops.shape import SHORT_SUM, row_of_ones
from ..ops.undefined import nan_check
from .names import Names, definition
from .notation import ATOM, Text, is_elementwise, is_flip, is_plain, literal, spell
from .simplify import Simplified
from .trace import Trace

LONGEST_EXPRESSION = 60  # characters; a longer one gets a line and a name of its own
MOST_BYTES_KEPT = 8 * 2**20  # a program that names more deletes each array after its last use
_NOUNS = {"add": "total", "subtract": "difference", "multiply": "product", "divide": "ratio"}


class Source:
    """`code` defines a function of the inputs' numbers, and refers by name to `constants`."""

    def __init__(self, trace: Trace, graph: Simplified) -> None:
        self._trace, self._graph, self._names = trace, graph, Names()
        outputs = [graph[y] for y in trace.outputs]
        computed = (y for y in outputs if y.op and y not in trace.inputs)
        self._steps = ancestors(*computed, keep=lambda x: x.op and x not in trace.inputs)
        self._uses = Counter([*outputs, *(x for step in self._steps for x in step.inputs)])

        parameters = []
        for i, (x, (_, path, _)) in enumerate(trace.inputs.items()):
            if i >= len(trace.guard.data):  # model.layers[0].weight needs no "model"
                path = path.partition(".")[2] or path
            parameters.append(self._names.give(x, path if path.endswith(x.label) else x.label))
        lines = list(self._statements())
        named = {name: x for x in self._steps if (name := self._names.of(x))}
        if sum(x.y.nbytes for x in named.values()) > MOST_BYTES_KEPT:
            lines = _with_deletions(lines, named)
        header = _wrapped(f"def {'backprop' if trace.gradients else 'program'}(", parameters, "):")
        self.code = header + "\n" + textwrap.indent("\n".join(lines), "    ")
        self.constants = self._names.constants

    def function(self) -> Callable[..., Any]:
        scope: dict[str, Any] = {"np": np}
        for name, x in self.constants.items():
            scope[name] = _forward_of(x, self._steps) if isinstance(x, Op) else x
        exec(compile(self.code, "<compiled source>", "exec"), scope)
        return scope.get("backprop") or scope["program"]

    def _statements(self) -> Iterator[str]:
        """A step gets a variable if it is labelled, a Module's output, used twice, or long.

        So does the gradient of such a step. Any other is written inside the step that uses it.
        """
        trace, graph, names, uses = self._trace, self._graph, self._names, self._uses
        titles = {graph[x]: type(x.notes[0][0]).__name__.lower() for x in trace.order if x.notes}
        if trace.gradients:
            titles[graph[trace.outputs[0]]] = "loss"
        labels = {graph[x]: x.label for x in trace.order if x.label}
        gradients = {graph[x]: graph[g] for x, g in trace.gradients.items() if g in graph}
        # Several Nodes may have one gradient. It is named after a labelled one, if there is any.
        owners = {g: x for x, g in gradients.items() if x in titles or uses[x] > 1}
        owners |= {g: x for x, g in gradients.items() if x in labels or x in trace.inputs}

        yield from ["# Forward"] * bool(trace.gradients)
        is_backward = False
        for x in self._steps:
            if trace.gradients and not is_backward and x.time > graph[trace.outputs[0]].time:
                is_backward = True
                yield from ("", "# Backward")
            text, title = self._expression(x), labels.get(x) or titles.get(x)
            if is_backward and (owner := names.of(owners.get(x))):
                title = f"d_{owner}"
            is_short = is_flip(x.op, x.options) and names.of(x.inputs[0])  # W.T needs no name
            if title or (uses[x] > 1 and not is_short) or len(text.code) > LONGEST_EXPRESSION:
                yield f"{names.give(x, title or _NOUNS.get(x.op.name, x.op.name))} = {text.code}"
            else:
                names.inline(x, text)

        yield from self._return_gradients() if trace.gradients else self._return()

    def _return(self) -> Iterator[str]:
        returned: set[Node] = set()

        def name(x: Any) -> Text:
            return (
                self._unshared(self._graph[x], returned) if isinstance(x, Node) else self._names(x)
            )

        yield f"return {literal(self._trace.result, name).code}"

    def _return_gradients(self) -> Iterator[str]:
        """In a + b, one array is the gradient of both, so it may need a second name."""
        trace, graph, names, found = self._trace, self._graph, self._names, {}
        for x, g in trace.gradients.items():
            if g in graph and (x in trace.inputs or x.label and x is not trace.outputs[0]):
                wanted = f"d_{names.of(graph[x]) or x.label}"
                found[x] = self._unshared(graph[g], set()).code
                if found[x] != wanted and (self._uses[graph[g]] or graph.is_constant(graph[g])):
                    yield f"{(name := names.new(wanted))} = {found[x]}"
                    found[x] = name
        loss = names(graph[trace.outputs[0]]).code
        yield _wrapped(f"return {loss}, [", [found[x] for x in trace.trained], "]")

    def _expression(self, x: Node) -> Text:
        names, inputs = self._names, x.inputs
        if x.op.forward is operator.matmul and all(each.y.ndim <= 2 for each in inputs):
            a, b = map(names, inputs)  # on matrices `dot` is `@`, with half its overhead
            return Text(f"{a.at_least(ATOM)}.dot({b.code})")
        if x.op is summed and x.options == {"axis": 0, "keepdims": False}:
            rows = inputs[0].y
            if rows.ndim == 2 and rows.dtype.kind == "f" and len(rows) <= SHORT_SUM:  # as `sum_to`
                ones = names(row_of_ones(len(rows), rows.dtype))
                return Text(f"{ones.code}.dot({names(inputs[0]).code})")
        # Write `x / 2.0` for `x / np.float64(2.0)`, if x is precise enough that they are the same.
        beside = inputs[x.op.forward is np.where :] if is_elementwise(x.op) else ()
        dtypes = [each.y.dtype for each in beside if not self._graph.is_constant(each)]

        def operand(each: Node) -> Any:
            is_number = self._graph.is_constant(each) and not each.y.ndim
            is_same = is_number and any(np.can_cast(each.y.dtype, d) for d in dtypes)
            return each.y.item() if is_same else each

        return spell(x.op, [*map(operand, inputs)], x.options, names)

    def _unshared(self, y: Node, returned: set[Node]) -> Text:
        """`y`, copied if it might share its memory with an input, a constant or another result."""
        base, inputs = y, self._trace.inputs
        while base not in inputs and (isinstance(base.op, View) or base.op is nan_check):
            if base.op.forward is np.broadcast_to:  # whose result is read-only
                returned.add(base)
                break
            base = base.inputs[0]
        is_new = base not in inputs and base.op and (is_plain(base.op) or base.op is scattered)
        text, is_unshared = self._names(y), not y.y.ndim or is_new and base not in returned
        returned.add(base)
        return text if is_unshared else Text(f"{text.at_least(ATOM)}.copy()")


def as_file(code: str, constants: dict[str, Any]) -> str:
    """`code` with all that it needs to run. Long constants go last, out of the reader's way."""
    lines = [definition(name, x) for name, x in constants.items()]
    lines.sort(key=lambda line: not line.startswith("from "))
    top = "\n".join(["import numpy as np", *(line for line in lines if len(line) <= 100)])
    return "\n\n\n".join([top, code, *(line for line in lines if len(line) > 100)]) + "\n"


def _with_deletions(lines: list[str], names: Collection[str]) -> list[str]:
    """`lines`, with each of `names` deleted after its last use, unless it is returned."""
    backwards: list[str] = []
    seen: set[str] = set()
    for line in reversed(lines):
        words = dict.fromkeys(re.findall(r"(?<![\w.])\w+", line))  # leaving out attributes
        done = [word for word in words if word in names and word not in seen]
        seen.update(done)
        if done and backwards:
            backwards.append(f"del {', '.join(done)}")
        backwards.append(line)
    return backwards[::-1]


def _wrapped(opening: str, items: list[str], closing: str) -> str:
    return textwrap.fill(
        opening + ", ".join(items) + closing, 92, subsequent_indent="    ", break_long_words=False
    )


def _forward_of(op: Op, steps: list[Node]) -> Callable[..., Any]:
    """A user's op gets read-only arrays, as in an eager call, and must give the traced shape."""
    if is_ours(op.forward):
        return op.forward
    shapes = {tuple(each.y.shape for each in (x, *x.inputs)) for x in steps if x.op is op}

    def forward(*inputs: Array, **options: Any) -> Array:
        views = [read_only(np.asarray(x).view()) for x in inputs]
        y = as_output(op.forward(*views, **options), op, views)
        if tuple(each.shape for each in (y, *views)) not in shapes:
            raise TraceError(f"The shape that {op.name!r} gives depends on the numbers.")
        return y

    return forward
