"""The worked derivation, as a list of steps: one for each op forwards, and each edge backwards."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..engine import tape as tapes
from ..engine.arrays import sealed
from ..engine.value import Value
from ..ops.elementwise import add
from ..ops.indexing import Patches, pick
from ..ops.op import Array, Shape
from ..ops.reductions import axes_of, summed
from . import formulas
from .formulas import Formula, Writer, shape_of
from .graph import Node
from .terms import Blank, math, printable


@dataclass
class Step:
    phase: str
    lines: list[str]
    notes: list[str] = field(default_factory=list)
    heading: str = ""  # the same for all the edges of one op
    node: Node | None = None  # what this step computes, or passes through
    edge: int | None = None  # which of its inputs gets a share
    grad: tuple[Node, Array, bool] | None = None  # whose, its sum so far, and whether that is all


def outline(steps: list[Step]) -> Iterator[tuple[int, str]]:
    """Each line of a document, after its depth: 0 for a title, and 3 for a note."""
    phase = heading = ""
    for step in steps:
        if step.phase != phase:
            yield 0, step.phase
        if step.heading and step.heading != heading:
            yield 1, step.heading
        depth = 2 if step.heading else 1
        yield from ((depth, line) for line in step.lines)
        yield from ((depth + 1, note) for note in step.notes)
        phase, heading = step.phase, step.heading


class Derivation(Writer):
    """With `blank` it is a worksheet: the same steps, with room in place of each answer."""

    def __init__(self, nodes: list[Node], warnings: list[str], digits: int, blank: bool) -> None:
        super().__init__(nodes, digits)
        self.nodes, self.warnings, self.blank = nodes, warnings, blank
        self.uses = Counter(node.inputs[i] for node in nodes for i in node.shares)
        self.sums: dict[Node, tuple[int, Array]] = {}  # how many shares have come, and their sum
        self.steps = list(self.passes())

    def passes(self) -> Iterator[Step]:
        root, given = self.root, [node for node in self.nodes if not node.inputs]
        forward, headings = [], {}
        digits: dict[Node | None, int] = defaultdict(
            int
        )  # a student needs as many as the formulas did
        for node in self.nodes:
            if node.inputs:
                formula, result = formulas.forward(self, node)
                name, symbols = self.symbol(node).code, formula.symbols[result].code
                sides = formula.in_numbers(result, node.numbers)
                line = self.answer(f"{name} = {symbols} =", sides, node.numbers)
                forward.append(Step("Forward", [line], formula.definitions, node=node))
                headings[node] = "Through " + math(f"{name} = {symbols}")
                digits |= {x: max(formula.digits, digits[x]) for x in node.inputs}
        lines = [self.equation(f"{self.symbol(x).code} =", [], x.numbers, digits[x]) for x in given]
        yield from [Step("Forward", lines), *forward]

        seed = self.equation(f"{self.derivative(root).code} =", [], root.grad)
        yield Step("Backward", [seed], node=root, grad=(root, root.grad, True))
        for node, heading in reversed(headings.items()):
            heading += ":" if self.blank else f", with {self.gradient(node)}:"
            yield from (self.edge(node, i, heading) for i in node.shares)
        leaves = [self.gradient(node) for node in given if node.grad is not None]
        notes = [] if self.blank else [printable(x, longest=1000) for x in self.warnings]
        yield Step("Gradients", leaves, notes)

    def answer(self, left: str, sides: list[str], x: Array) -> str:
        if self.blank:
            return math(f"{left} {self.terms.mark(Blank())}") + shape_of(x)
        return self.equation(left, sides, x)

    def gradient(self, node: Node) -> str:
        return self.answer(f"{self.derivative(node).code} =", [], node.grad)

    def edge(self, node: Node, i: int, heading: str) -> Step:
        parent, share = node.inputs[i], sealed(node.shares[i])
        assert parent is not None
        with np.errstate(all="ignore"):
            is_part = isinstance(node.shares[i], Patches)
            line, *notes = self.part(node, parent) if is_part else self.rule(node, i, parent, share)
            notes += self.add(parent, share, is_part)
        count, total = self.sums[parent]
        grad = parent, total, count == self.uses[parent]
        return Step("Backward", [line], notes, heading, node, i, grad)

    def rule(self, node: Node, i: int, parent: Node, share: Array) -> Iterator[str]:
        """The equation for the `share` of input `i`, and then the notes on it."""
        call, op = node.call, printable(node.call.op.name)
        left = f"{self.derivative(parent).code} {'+=' if self.uses[parent] > 1 else '='}"
        if self.blank:
            yield self.answer(left, [], share)
            return
        formula, tape, result = formulas.backward(self, node, i)
        raw = sealed(call.apply_rule(i, node.grad))
        wide = np.shape(raw)
        if isinstance(result, Value) and (result in tape or result in formula.symbols):
            formula.write_all(tape, result)
            sides = [formula.symbols[result].code, *formula.in_numbers(result, share)]
            yield self.equation(left, sides, share)
            yield from formula.definitions
            wide = _shape_before_sums(result, tape)
        else:
            yield self.equation(left, [], share)
            does = "runs on plain arrays only" if result is None else "gives a constant"
            yield f"The rule of {op} {does}, so there is no formula to show."
        if wide != share.shape:
            yield _broadcast(math(self.symbol(parent).code), share.shape, wide)
        if np.any(np.isnan(call.fitted(i, raw)) & ~np.isnan(share)):
            yield "The rule gives nan for entries that the result leaves out. They count as 0."

    def part(self, node: Node, parent: Node) -> Iterator[str]:
        """The equation for indexing, which hands its gradient to the entries that it took."""
        formula = Formula(self)
        target = formula.given(self.derivative(parent), parent.numbers)
        formula.write(target, tapes.Step(pick, [target], node.call.options))
        left = f"{formula.symbols[target].code} +="
        yield self.answer(left, [self.derivative(node).code], node.grad)
        yield from formula.definitions
        if any(np.ndim(part) and part.dtype != bool for part in node.call.options["at"]):
            yield "An entry that was taken several times gets the sum of their gradients."

    def add(self, node: Node, share: Array, is_part: bool) -> list[str]:
        """Add `share` to the running sum at `node`, and say so if there is more to it than that."""
        count, before = self.sums.get(node, (0, 0))
        count, uses = count + 1, self.uses[node]
        total = node.grad if count == uses else before + share
        self.sums[node] = count, total
        left = f"{self.derivative(node).code} ="
        if uses == 1:
            return [f"Any other entry gets 0: {self.answer(left, [], total)}"] if is_part else []
        if self.blank and count < uses:
            return []
        if count == 1:
            why = f"{math(self.symbol(node).code)} is used {uses} times, so its shares add."
            return [f"{why} So far, {self.answer(left, [], total)}"]
        formula = Formula(self)
        result, *parts = (formula.given(self.symbol(node), x) for x in (total, before, share))
        formula.write(result, tapes.Step(add, parts, {}))
        sides = formula.in_numbers(result, total)
        line = self.answer(left, [re.sub(r"^\((.*?)\)", r"\1", side) for side in sides], total)
        return [f"{'In all' if count == uses else 'So far'}, {line}"]


def _shape_before_sums(x: Value, tape: tapes.Tape) -> Shape:
    """The shape that `x` had before it was summed down, by the engine or by the rule itself."""
    while x in tape and tape[x].op is summed:
        _, (wider,), options = tape[x]
        axes = axes_of(wider, options["axis"])
        if not options["keepdims"] and axes != tuple(range(len(axes))):
            break
        x = wider
    return x.shape


def _broadcast(name: str, shape: Shape, wide: Shape) -> str:
    padded = (None,) * (len(wide) - len(shape)) + shape
    axes = [str(k) for k, size in enumerate(wide) if size != padded[k]]
    return (
        f"{name} was broadcast from {shape} to {wide}, so its gradient is summed over "
        f"{'axis' if len(axes) == 1 else 'axes'} {', '.join(axes)}."
    )
