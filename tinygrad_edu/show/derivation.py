"""The worked derivation, as a list of steps: one for each op forwards, and each edge backwards."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise

import numpy as np

from ..check.names import printable
from ..compiler.notation import ATOM, PRODUCT, Text
from ..engine import Node, Value, as_operand, fit_to_input, read_only
from ..ops.elementwise import add, multiply
from ..ops.indexing import pick
from ..ops.op import Array, Shape
from ..ops.reductions import axes_of, summed
from .formulas import Formula, Writer, name_of, shape_of
from .graph import Graph, Layer
from .markup import math, tag
from .numerals import BLANK, rows_in
from .picture import captioned

MOST_FACTORS = 12  # in the chain rule's product for `wrt`


@dataclass
class Step:
    phase: str
    lines: list[str]
    notes: list[str] = field(default_factory=list)
    heading: str = ""  # "Through v1 = a * b", the same for all the edges of one op
    node: Node | None = None  # what this step computes, or passes through
    edge: int | None = None  # which of its inputs gets a share
    grad: tuple[Node, str] | None = None  # a Node, and what its box now says of its gradient


class Derivation(Writer):
    """With `blank` it is a worksheet: the same steps, with room in place of each answer."""

    def __init__(self, graph: Graph, digits: int, blank: bool) -> None:
        super().__init__(graph.nodes, digits)
        self.graph, self.blank = graph, blank
        self.edges = [(x, i) for x in self.nodes[::-1] for i in sorted(graph.shares.get(x, ()))]
        self.uses = Counter(node.inputs[i] for node, i in self.edges)
        self.sums: dict[Node, tuple[int, Array]] = {}  # how many shares have come, and their sum
        self.headings: dict[Node, str] = {}
        with np.errstate(all="ignore"):
            self.steps = [*self.forward(), *self.backward()]

    def outline(self) -> Iterator[tuple[int, str]]:
        """Each line of a document, after its depth: 0 for a title, and 3 for a note."""
        is_chain = self.graph.sources and not self.blank  # with `wrt`, each line leads to the next
        for before, step in pairwise([Step("", []), *self.steps]):
            has_heading = step.heading and not is_chain
            if step.phase != before.phase:
                yield 0, step.phase
            if has_heading and step.heading != before.heading:
                yield 1, step.heading
            depth = 2 if has_heading else 1
            yield from ((depth, line) for line in step.lines)
            yield from ((depth + 1, note) for note in step.notes)

    def derivative(self, by: Node, of: Node | None = None) -> Text:
        top, bottom = (name_of(x).at_least(ATOM) for x in (of or self.nodes[-1], by))
        return Text(f"d{top}/d{bottom}", PRODUCT)

    def forward(self) -> list[Step]:
        steps, digits = [], defaultdict[Node, int](int)
        for node in self.nodes:
            if node.inputs:
                formula = Formula(self, node)
                left = f"{name_of(node).code} = {formula.code}"
                sides = [] if isinstance(node.op, Layer) else formula.in_numbers(node)
                line = self.answer(f"{left} =", sides, node.y)
                steps.append(Step("Forward", [line], formula.definitions, node=node))
                self.headings[node] = f"Through {math(left)}"
                # A student needs the givens to as many digits as the formulas did.
                digits |= {x: max(formula.digits, digits[x]) for x in node.inputs}
        given = [node for node in self.nodes if not node.inputs]
        lines = [self.equation(f"{name_of(x).code} =", [], x.y, digits[x]) for x in given]
        return [Step("Forward", lines), *steps]

    def backward(self) -> Iterator[Step]:
        root = self.nodes[-1]
        seed = self.equation(f"{self.derivative(root).code} =", [], root.grad)
        yield Step("Backward", [seed], node=root, grad=(root, captioned("grad", root.grad)))
        for node in self.graph.shares:
            self.headings[node] += ":" if self.blank else f", with {self.gradient(node)}:"
        yield from (self.edge(node, i) for node, i in self.edges)
        leaves = [x for x in self.nodes if not x.inputs and x.grad is not None]
        lines = list(map(self.chain if self.graph.sources else self.gradient, leaves))
        warnings = [printable(text, longest=1000) for text in self.graph.warnings]
        yield Step("Gradients", lines, [] if self.blank else warnings)

    def answer(self, left: str, sides: list[str], x: Array) -> str:
        if self.blank:
            return math(f"{left} {tag('blank', rows_in(x), BLANK)}") + shape_of(x)
        return self.equation(left, sides, x)

    def arithmetic(self, result: Node, operands: Iterable[Node]) -> list[str]:
        """How `result` comes from `operands`, in numbers alone."""
        return Formula(self, result, dict.fromkeys(operands, Text("x"))).in_numbers(result)

    def gradient(self, node: Node) -> str:
        return self.answer(f"{self.derivative(node).code} =", [], node.grad)

    def chain(self, source: Node) -> str:
        """The textbook's dE/dw = dE/dh * dh/dnet * dnet/dw, up to the first fork or array.

        If the user has labelled some Values on that path, the factors skip over the others.
        """
        users = {node.inputs[i]: (node, i) for node, i in self.edges}
        path, slopes = [source], []
        while self.uses[x := path[-1]] == 1 and x.y.ndim == users[x][0].y.ndim == 0:
            path.append(users[x][0])
            slopes.append(_apply_rule(*users[x], np.float64(1)))
        inner = range(1, len(slopes))
        labelled = [k for k in inner if not re.fullmatch(r"v\d+", path[k].label)]
        links = pairwise([0, *(labelled or inner), len(slopes)])
        factors = {Node(np.prod(slopes[j:k])): self.derivative(path[j], path[k]) for j, k in links}
        if x is not self.nodes[-1]:
            factors[Node(x.grad)] = self.derivative(x)
        if not slopes or not 1 < len(factors) <= MOST_FACTORS:
            return self.gradient(source)
        product = reduce(lambda a, b: Node(a.y * b.y, multiply, (a, b)), reversed(factors))
        symbols = " * ".join(text.code for text in reversed(factors.values()))
        left = f"{self.derivative(source).code} = {symbols} ="
        return self.answer(left, self.arithmetic(product, factors), source.grad)

    def edge(self, node: Node, i: int) -> Step:
        x, share = node.inputs[i], read_only(self.graph.shares[node][i])
        line, *notes = self.indexing(node) if node.op is pick else self.rule(node, i, share)
        notes += self.running_sum(x, share, is_indexed=node.op is pick)
        count, total = self.sums[x]
        grad = captioned("grad", BLANK if self.blank else total) + " + ?" * (count < self.uses[x])
        return Step("Backward", [line], notes, self.headings[node], node, i, (x, grad))

    def rule(self, node: Node, i: int, share: Array) -> Iterator[str]:
        """The equation for the `share` of input `i`, and then the notes on it."""
        x = node.inputs[i]
        left = f"{self.derivative(x).code} {'+=' if self.uses[x] > 1 else '='}"
        if self.blank or isinstance(node.op, Layer):
            yield self.answer(left, [], share)
            yield from [] if self.blank else [node.op.sentences[i]]
            return
        g, raw = Node(node.grad, traced=True), _apply_rule(node, i, node.grad)
        result, broadcast = _traced_rule(node, i, g), np.shape(raw)
        if isinstance(result, Value) and result.traced:
            formula = Formula(self, result.node, {g: self.derivative(node)})
            yield self.equation(left, [formula.code, *formula.in_numbers(result.node)], share)
            yield from formula.definitions
            broadcast = _shape_before_sums(result.node)
        else:
            yield self.equation(left, [], share)
            does = "runs on plain arrays only" if result is None else "gives a constant"
            yield f"The rule of {printable(node.op.name)} {does}, so there is no formula to show."
        if broadcast != share.shape:
            yield _broadcast_note(math(name_of(x).code), share.shape, broadcast)
        if np.any(np.isnan(fit_to_input(node, i, raw)) & ~np.isnan(share)):
            yield "The rule gives nan for entries that the result leaves out. They count as 0."

    def indexing(self, node: Node) -> Iterator[str]:
        """The equation for indexing, which hands its gradient to the entries that it took."""
        x, *index = node.inputs
        target = Formula(self, node, {x: self.derivative(x)})
        yield self.answer(f"{target.code} +=", [self.derivative(node).code], node.grad)
        if any(part.y.ndim and part.y.dtype != bool for part in index):
            yield "An entry that was taken several times gets the sum of their gradients."

    def running_sum(self, node: Node, share: Array, is_indexed: bool) -> list[str]:
        """Add `share` to the gradient at `node`. Returns notes, unless that is all of it."""
        count, before = self.sums.get(node, (0, 0))
        count, uses = count + 1, self.uses[node]
        total = node.grad if count == uses else before + share
        self.sums[node] = count, total
        left = f"{self.derivative(node).code} ="
        if uses == 1:
            return [f"Any other entry gets 0: {self.answer(left, [], total)}"] if is_indexed else []
        if self.blank and count < uses:
            return []
        if count == 1:
            why = f"{math(name_of(node).code)} is used {uses} times, so its shares add."
            return [f"{why} So far, {self.answer(left, [], total)}"]
        sides = self.arithmetic(Node(total, add, parts := (Node(before), Node(share))), parts)
        sides = [re.sub(r"^\((.*?)\)", r"\1", x) for x in sides]  # -1 + 2, and not (-1) + 2
        return [f"{'In all' if count == uses else 'So far'}, {self.answer(left, sides, total)}"]


def _apply_rule(node: Node, i: int, g: Array) -> Array:
    return read_only(node.op.rules[i](g, node.y, *(x.y for x in node.inputs), **node.options))


def _traced_rule(node: Node, i: int, g: Node) -> Array:
    """The share of input `i` as a Value, whose graph is the formula; None if the rule fails."""

    def operand(x: Node) -> Array:  # the size of `g[mask]` depends on the mask's numbers
        return x.y if x.y.dtype == bool and "at" in node.options else as_operand(x)

    try:
        share = node.op.rules[i](*map(operand, (g, node, *node.inputs)), **node.options)
        return fit_to_input(node, i, read_only(share))
    except Exception:  # it has just run on arrays, so what it objects to is the Values
        return None


def _shape_before_sums(x: Node) -> Shape:
    """The shape that `x` had before it was summed down, by the engine or by the rule itself."""
    while x.op is summed and not x.label:
        axes = axes_of(x.inputs[0].y, x.options["axis"])
        if not x.options["keepdims"] and axes != tuple(range(len(axes))):
            break
        x = x.inputs[0]
    return x.y.shape


def _broadcast_note(name: str, shape: Shape, wide: Shape) -> str:
    padded = (None,) * (len(wide) - len(shape)) + shape
    axes = [str(k) for k, size in enumerate(wide) if size != padded[k]]
    return (
        f"{name} was broadcast from {shape} to {wide}, so its gradient is summed over "
        f"{'axis' if len(axes) == 1 else 'axes'} {', '.join(axes)}."
    )
