"""Writes a trace out as one Python function, in plain NumPy."""

import keyword
import operator
import re
import sys
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextvars import Context
from typing import Any

import numpy as np

from ..engine import Node, as_output, read_only
from ..ops.op import Array, Op, TraceError, View, is_ours
from ..ops.patches import scattered
from ..ops.reductions import summed
from ..ops.shape import SHORT_SUM, row_of_ones
from .notation import ATOM, Text, is_flip, is_operator, is_plain, literal, spell
from .simplify import Simplified, nodes_between
from .trace import Trace

LONGEST_EXPRESSION = 60  # characters; a longer one gets a line and a name of its own
MOST_BYTES_KEPT = 8 * 2**20  # if its variables hold more, a program deletes each after its last use
_NOUNS = {"add": "total", "subtract": "difference", "multiply": "product", "divide": "ratio"}
_wrapped = textwrap.TextWrapper(92, subsequent_indent="    ", break_long_words=False).fill

# Like `with np.errstate(all="ignore")`, but made once, and so ten times as quick to enter.
NO_WARNINGS = Context()
NO_WARNINGS.run(np.seterr, all="ignore")


class Source:
    """`code` defines a function of the inputs' numbers, and refers by name to `constants`."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.graph = trace, Simplified(trace.inputs, trace.outputs)
        self.outputs = self.graph.outputs
        self.constants: dict[str, Any] = {}  # arrays and ops
        self._texts: dict[int, Text] = {}  # for each thing, by id: its name, or else its expression
        self._taken = Counter(["np", "backprop", "program", *keyword.kwlist])
        self._steps = [x for x in nodes_between(trace.inputs, self.outputs) if x.op]
        self._uses = Counter([*self.outputs, *(x for step in self._steps for x in step.inputs)])

        parameters = []
        for i, (x, (_, path, _)) in enumerate(trace.inputs.items()):
            if i >= len(trace.guard.data):  # model.layers[0].weight needs no "model"
                path = path.partition(".")[2] or path
            parameters.append(self._give_name(x, path if path.endswith(x.label) else x.label))
        lines = [*self._statements(), *self._return()]
        named = {name: x for x in self._steps if (name := self._name_of(x))}
        if sum(x.y.nbytes for x in named.values()) > MOST_BYTES_KEPT:
            lines = _with_deletions(lines, named)
        header = f"def {'backprop' if trace.gradients else 'program'}({', '.join(parameters)}):"
        self.code = _wrapped(header) + "\n" + textwrap.indent("\n".join(lines), "    ")

    def function(self) -> Callable[..., Any]:
        scope: dict[str, Any] = {"np": np}
        for name, x in self.constants.items():
            scope[name] = _checked_forward(x, self._steps) if isinstance(x, Op) else x
        exec(compile(self.code, "<compiled source>", "exec"), scope)
        return scope.get("backprop") or scope["program"]

    def _statements(self) -> Iterator[str]:
        """A step gets a variable if it is labelled, a Module's output, used twice, or long.

        So does the gradient of such a step. Any other is written inside the step that uses it.
        """
        trace, graph, uses = self.trace, self.graph, self._uses
        layers = {x: x.returned_by[0][0] for x in trace.order if x.returned_by}
        titles = {graph[x]: type(layer).__name__.lower() for x, layer in layers.items()}
        if trace.gradients:
            titles[self.outputs[0]] = "loss"
            yield "# Forward"
        titles |= {graph[x]: x.label for x in trace.order if x.label}
        gradients = [(graph[x], graph[g]) for x, g in trace.gradients.items() if g in graph]
        primals = {g: x for x, g in gradients if x in titles or x in trace.inputs or uses[x] > 1}

        is_backward = False
        for x in self._steps:
            if trace.gradients and not is_backward and x.time > self.outputs[0].time:
                is_backward = True
                yield from ("", "# Backward")
            text, title = self._expression(x), titles.get(x)
            if is_backward and (variable := self._name_of(primals.get(x))):
                title = f"d_{variable}"
            is_short = is_flip(x.op, x.options) and self._name_of(x.inputs[0])  # W.T needs no name
            if title or (uses[x] > 1 and not is_short) or len(text.code) > LONGEST_EXPRESSION:
                name = self._give_name(x, title or _NOUNS.get(x.op.name, x.op.name))
                yield f"{name} = {text.code}"
            else:
                self._texts[id(x)] = text

    def _return(self) -> Iterator[str]:
        trace, graph = self.trace, self.graph
        if not trace.gradients:
            returned: set[Node] = set()
            yield "return " + literal(trace.result, lambda x: self._own_copy(x, returned)).code
            return
        names = {}
        for x, g in trace.gradients.items():  # in a + b, one array is both d_a and d_b
            is_wanted = x in trace.inputs or x.label and x is not trace.outputs[0]
            if is_wanted and g in graph and (self._uses[graph[g]] or graph.is_constant(graph[g])):
                title = f"d_{self._name_of(graph[x]) or x.label}"
                names[x] = code = self._own_copy(g, set()).code
                if code != title:
                    names[x] = self._new_name(title)
                    yield f"{names[x]} = {code}"
        grads = ", ".join(names[x] for x in trace.trained)
        yield _wrapped(f"return {self._text(self.outputs[0]).code}, [{grads}]")

    def _expression(self, x: Node) -> Text:
        op, inputs, is_constant = x.op, x.inputs, self.graph.is_constant
        if op.forward is operator.matmul and all(each.y.ndim <= 2 for each in inputs):
            a, b = map(self._text, inputs)  # on matrices `dot` is `@`, with half its overhead
            return Text(f"{a.at_least(ATOM)}.dot({b.code})")
        if op is summed and x.options == {"axis": 0, "keepdims": False}:
            rows = inputs[0].y
            if rows.ndim == 2 and rows.dtype.kind == "f" and len(rows) <= SHORT_SUM:  # as `sum_to`
                ones = self._text(row_of_ones(len(rows), rows.dtype), "ones")
                return Text(f"{ones.code}.dot({self._text(inputs[0]).code})")
        # Write `x / 2.0` for `x / np.float64(2.0)`, if x is precise enough that they are the same.
        operands: list[Any] = list(inputs)
        if is_operator(op) or isinstance(op.forward, np.ufunc) or op.forward in (np.where, np.clip):
            numbers = inputs[1:] if op.forward is np.where else inputs
            dtypes = [each.y.dtype for each in numbers if not is_constant(each)]
            for i, each in enumerate(inputs):
                is_number = is_constant(each) and not each.y.ndim
                if is_number and any(np.can_cast(each.y.dtype, dtype) for dtype in dtypes):
                    operands[i] = each.y.item()
        return spell(op, operands, x.options, self._text)

    def _own_copy(self, x: Any, returned: set[Node]) -> Text:
        """A result, copied if it might share its memory with an input, a constant or another."""
        if not isinstance(x, Node):
            return self._text(x)
        y, text = self.graph[x], self._text(self.graph[x])
        is_new = y.op and y not in self.trace.inputs and y not in returned
        returned.add(y)
        is_unknown_op = y.op and not is_plain(y.op) and y.op is not scattered
        may_be_a_view = isinstance(y.op, View) or is_unknown_op
        if not y.y.ndim or (is_new and not may_be_a_view):
            return text
        return Text(f"{text.at_least(ATOM)}.copy()")

    def _text(self, x: Any, title: str = "constant") -> Text:
        if isinstance(x, Node) and id(x) not in self._texts:  # a constant
            return literal(x.y, self._text)
        if id(x) not in self._texts:
            title = x.name if isinstance(x, Op) else getattr(x, "__name__", title)
            self.constants[self._give_name(x, title)] = x
        return self._texts[id(x)]

    def _name_of(self, x: Any) -> str | None:
        text = self._texts.get(id(x))
        return text.code if text and text.code.isidentifier() else None

    def _give_name(self, x: Any, title: str) -> str:
        name = self._new_name(title)
        self._texts[id(x)] = Text(name)
        return name

    def _new_name(self, title: str) -> str:
        """An unused identifier that looks like `title`, so that a label cannot inject code."""
        stem = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", str(title))[:60]).strip("_")
        name = stem = stem if stem.isidentifier() else "v"
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] += 1
        return name


def as_file(code: str, constants: dict[str, Any]) -> str:
    """`code` with all that it needs to run. Long constants go last, out of the reader's way."""
    lines = [_definition(name, x) for name, x in constants.items()]
    lines.sort(key=lambda line: not line.startswith("from "))
    top = "\n".join(["import numpy as np", *(line for line in lines if len(line) <= 100)])
    return "\n\n\n".join([top, code, *(line for line in lines if len(line) > 100)]) + "\n"


def _definition(name: str, x: Any) -> str:
    if type(x) is np.ndarray:
        if x.dtype == int and np.array_equal(x, np.arange(x.size)):
            return f"{name} = np.arange({x.size})"
        if not x.size or x.tobytes() == x.flat[:1].tobytes() * x.size:  # all entries are the same
            entry = literal(x.item(0) if x.size else 0, Text).code
            return f"{name} = np.full({x.shape}, {entry}, dtype=np.{x.dtype.name})"
        return f"{name} = np.array({literal(x.tolist(), Text).code}, dtype=np.{x.dtype.name})"
    function = x.forward if isinstance(x, Op) else x
    is_ufunc = isinstance(function, np.ufunc)  # NumPy's own are written np.f, so this is SciPy's
    home = "scipy.special" if is_ufunc else getattr(function, "__module__", "")
    members = vars(sys.modules[home]) if home in sys.modules and home != "__main__" else {}
    for wanted in (function, x):  # an Op, called on arrays, runs its forward function
        for key in (key for key, member in members.items() if member is wanted):
            return f"from {home} import {key}" + (f" as {name}" if key != name else "")
    return f"# Define {name} here: it is your own, and can be neither written out nor imported."


def _with_deletions(lines: list[str], names: Collection[str]) -> list[str]:
    """`lines`, with each of `names` deleted after its last use, unless it is returned."""
    last = {word: i for i, line in enumerate(lines) for word in re.findall(r"(?<![\w.])\w+", line)}
    dead_after: list[list[str]] = [[] for _ in lines]
    for name in names:
        dead_after[last[name]].append(name)
    deletions = [f"\ndel {', '.join(dead)}" if dead else "" for dead in dead_after[:-1]]
    return [*map(operator.add, lines, deletions), lines[-1]]


def _checked_forward(op: Op, steps: list[Node]) -> Callable[..., Any]:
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
