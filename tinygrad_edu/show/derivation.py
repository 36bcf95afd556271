"""The worked derivation, as a list of steps: one per op forwards, then one per edge backwards."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..check.names import printable
from ..compiler.notation import ATOM, PRODUCT, Text
from ..engine import Node, Value, as_operand, fit_to_input, read_only
from ..ops.elementwise import add, multiply
from ..ops.indexing import pick
from ..ops.op import Array, Shape
from ..ops.reductions import axes_of, summed
from .formulas import BLANK, MATH, Formula, Writer, box_text, format_array, name_of, shape_note, tag
from .graph import Graph


class Step(NamedTuple):
    phase: str  # "Forward", "Backward" or "Gradients"
    lines: Sequence[str]
    notes: Sequence[str] = ()
    heading: str = ""  # "Through v1 = a * b", the same for all the edges of one op
    node: Node | None = None  # what this step computes, or passes through
    edge: int | None = None  # which of its inputs gets a share
    grad: tuple[Node, str] | None = None  # a Node, and the new text in its box: "grad -1 + ?"


class Derivation(Writer):
    """With `blank` it is a worksheet: the same steps, with room in place of each answer."""

    def __init__(self, graph: Graph, digits: int, blank: bool) -> None:
        super().__init__(graph.nodes, digits)
        self.graph, self.blank = graph, blank
        self.edges = [(x, i) for x in self.nodes[::-1] for i in sorted(graph.shares.get(x, ()))]
        self.uses = Counter(node.inputs[i] for node, i in self.edges)
        self.formulas = {x: Formula(self, x, {}) for x in self.nodes if x.inputs}
        with np.errstate(all="ignore"):
            self.steps = [*self.forward(), *self.backward()]

    def outline(self) -> Iterator[tuple[int, str]]:
        """(depth, line) for each line of a document. A title has depth 0, and a note up to 3."""
        is_chain = self.graph.wrt and not self.blank  # one short chain needs no headings
        for before, step in pairwise([Step("", []), *self.steps]):
            depth = 2 if step.heading and not is_chain else 1
            if step.phase != before.phase:
                yield 0, step.phase
            if depth == 2 and step.heading != before.heading:
                yield 1, step.heading
            yield from ((depth, line) for line in step.lines)
            yield from ((depth + 1, note) for note in step.notes)

    def derivative(self, by: Node, of: Node | None = None) -> Text:
        top, bottom = (name_of(x).at_least(ATOM) for x in (of or self.nodes[-1], by))
        return Text(f"d{top}/d{bottom}", PRODUCT)

    def answer(self, left: str, sides: list[str], x: Array) -> str:
        """The whole equation, or on a worksheet only its `left`, followed by a blank."""
        if not self.blank:
            return self.equation(left, sides, x)
        rows = len(format_array(x).splitlines())
        return f"{MATH}{left} {tag('blank', rows, BLANK)}{MATH}{shape_note(x)}"

    def gradient(self, node: Node) -> str:
        return self.answer(f"{self.derivative(node).code} =", [], node.grad)

    def arithmetic(self, result: Node, operands: Iterable[Node]) -> list[str]:
        """How `result` comes from `operands`, in numbers alone, such as ["-1 + (-3)"]."""
        return Formula(self, result, dict.fromkeys(operands, Text("x"))).in_numbers(result)

    def forward(self) -> list[Step]:
        steps, digits = [], defaultdict[Node, int](int)
        for node, formula in self.formulas.items():
            sides = [] if node in self.graph.rules_in_words else formula.in_numbers(node)
            line = self.answer(f"{name_of(node).code} = {formula.code} =", sides, node.y)
            steps.append(Step("Forward", [line], formula.definitions, node=node))
            # An input is listed with as many digits as the formulas that use it needed.
            digits |= {x: max(formula.digits, digits[x]) for x in node.inputs}
        leaves = [node for node in self.nodes if not node.inputs]
        lines = [self.equation(f"{name_of(x).code} =", [], x.y, digits[x]) for x in leaves]
        return [Step("Forward", lines), *steps]

    def backward(self) -> Iterator[Step]:
        root = self.nodes[-1]
        seed = self.equation(f"{self.derivative(root).code} =", [], root.grad)
        yield Step("Backward", [seed], node=root, grad=(root, box_text("grad", root.grad)))
        headings = {node: self.heading(node) for node in self.graph.shares}
        counts, sums = Counter[Node](), dict[Node, Array]()  # of the shares that have come so far
        for node, i in self.edges:
            x, share = node.inputs[i], read_only(self.graph.shares[node][i])
            line, *notes = self.indexing(node) if node.op is pick else self.rule(node, i, share)
            counts[x] += 1
            before, is_complete = sums.get(x), counts[x] == self.uses[x]
            sums[x] = x.grad if is_complete else sums.get(x, 0) + share
            if self.uses[x] > 1 and (is_complete or not self.blank):
                notes.append(self.running_sum(x, before, share, sums[x]))
            grad = box_text("grad", BLANK if self.blank else sums[x])
            grad += "" if is_complete else " + ?"
            yield Step("Backward", [line], notes, headings[node], node, i, (x, grad))
        leaves = [x for x in self.nodes if not x.inputs and x.grad is not None]
        lines = list(map(self.chain if self.graph.wrt else self.gradient, leaves))
        warnings = [printable(text, longest=1000) for text in self.graph.warnings]
        yield Step("Gradients", lines, [] if self.blank else warnings)

    def heading(self, node: Node) -> str:
        through = f"Through {MATH}{name_of(node).code} = {self.formulas[node].code}{MATH}"
        return f"{through}:" if self.blank else f"{through}, with {self.gradient(node)}:"

    def rule(self, node: Node, i: int, share: Array) -> Iterator[str]:
        """The equation for the `share` of input `i`, and then the notes on it."""
        x = node.inputs[i]
        left = f"{self.derivative(x).code} {'+=' if self.uses[x] > 1 else '='}"
        if self.blank or node in self.graph.rules_in_words:
            yield self.answer(left, [], share)
            yield from [] if self.blank else [self.graph.rules_in_words[node][i]]
            return
        g, raw_share = Node(node.grad, traced=True), _apply_rule(node, i, node.grad)
        result = _traced_rule(node, i, g)
        unsummed = np.shape(raw_share)  # the share's shape before a sum over broadcast axes
        if isinstance(result, Value) and result.traced:
            formula = Formula(self, result.node, {g: self.derivative(node)})
            yield self.equation(left, [formula.code, *formula.in_numbers(result.node)], share)
            yield from formula.definitions
            unsummed = _shape_before_sums(result.node)
        else:
            yield self.equation(left, [], share)
            does = "runs on plain arrays only" if result is None else "gives a constant"
            yield f"The rule of {printable(node.op.name)} {does}, so there is no formula to show."
        if unsummed != share.shape:
            padded = (None,) * (len(unsummed) - share.ndim) + share.shape
            axes = [str(k) for k, size in enumerate(unsummed) if size != padded[k]]
            over = f"axis {axes[0]}" if len(axes) == 1 else f"axes {', '.join(axes)}"
            why = f"{MATH}{name_of(x).code}{MATH} was broadcast from {share.shape} to {unsummed}"
            yield f"{why}, so its gradient is summed over {over}."
        if np.any(np.isnan(fit_to_input(node, i, raw_share)) & ~np.isnan(share)):
            yield "The rule gives nan for entries that the result leaves out. They count as 0."

    def indexing(self, node: Node) -> Iterator[str]:
        """As `rule`, for indexing, which hands its gradient to the entries that it took."""
        x, *index = node.inputs
        target = Formula(self, node, {x: self.derivative(x)})
        yield self.answer(f"{target.code} +=", [self.derivative(node).code], node.grad)
        if any(part.y.ndim and part.y.dtype != bool for part in index):
            yield "An entry that was taken several times gets the sum of their gradients."
        if self.uses[x] == 1:
            yield f"Any other entry gets 0: {self.gradient(x)}"

    def running_sum(self, x: Node, before: Array | None, share: Array, total: Array) -> str:
        left = f"{self.derivative(x).code} ="
        if before is None:
            why = f"{MATH}{name_of(x).code}{MATH} is used {self.uses[x]} times, so its shares add."
            return f"{why} So far, {self.answer(left, [], total)}"
        terms = Node(before), Node(share)
        sides = self.arithmetic(Node(total, add, terms), terms)
        sides = [re.sub(r"^\((.*?)\)", r"\1", side) for side in sides]  # -1 + 2, and not (-1) + 2
        return f"{'In all' if total is x.grad else 'So far'}, {self.answer(left, sides, total)}"

    def chain(self, source: Node) -> str:
        """The textbook's dE/dw = dE/dh * dh/dnet * dnet/dw, with a factor per labelled Value.

        With no labels, each op gives a factor. The chain ends at an array, or a Value used twice.
        """
        users = {node.inputs[i]: (node, i) for node, i in self.edges}
        x, path, slopes = source, [source], []
        while self.uses[x] == 1 and x.y.ndim == users[x][0].y.ndim == 0:
            x, i = users[x]
            path.append(x)
            slopes.append(_apply_rule(x, i, np.float64(1)))
        inner = range(1, len(slopes))
        labelled = [k for k in inner if not re.fullmatch(r"v\d+", path[k].label)]
        links = pairwise([0, *(labelled or inner), len(slopes)])  # (j, k): dpath[k]/dpath[j]
        factors = {Node(np.prod(slopes[j:k])): self.derivative(path[j], path[k]) for j, k in links}
        if x is not self.nodes[-1]:
            factors[Node(x.grad)] = self.derivative(x)
        if not slopes or not 2 <= len(factors) <= 12:  # more would be unreadable
            return self.gradient(source)
        product = reduce(lambda a, b: Node(a.y * b.y, multiply, (a, b)), reversed(factors))
        symbols = " * ".join(text.code for text in reversed(factors.values()))
        left = f"{self.derivative(source).code} = {symbols} ="
        return self.answer(left, self.arithmetic(product, factors), source.grad)


def _apply_rule(node: Node, i: int, g: Array) -> Array:
    return read_only(node.op.rules[i](g, node.y, *(x.y for x in node.inputs), **node.options))


def _traced_rule(node: Node, i: int, g: Node) -> Array:
    """Run the rule on Values, so that the result's graph is the formula. None if that fails."""

    def operand(x: Node) -> Array:  # the size of `g[mask]` depends on the mask's numbers
        return x.y if x.y.dtype == bool and "at" in node.options else as_operand(x)

    try:
        share = node.op.rules[i](*map(operand, (g, node, *node.inputs)), **node.options)
        return fit_to_input(node, i, read_only(share))
    except Exception:  # it has just run on arrays, so it can only have failed on the Values
        return None


def _shape_before_sums(x: Node) -> Shape:
    """The shape that `x` had before it was summed down, by the engine or by the rule itself."""
    while x.op is summed and not x.label:
        axes = axes_of(x.inputs[0].y, x.options["axis"])
        if not x.options["keepdims"] and axes != tuple(range(len(axes))):
            break
        x = x.inputs[0]
    return x.y.shape
