"""The worked derivation, as a list of steps: one for each op forwards, and each edge backwards."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..compiler.notation import ATOM
from ..engine import tape as tapes
from ..engine.arrays import sealed
from ..engine.value import Value
from ..ops.indexing import Patches, pick
from ..ops.op import Array, Shape
from ..ops.reductions import axes_of, summed
from . import formulas
from .formulas import derivative, numeral
from .graph import Node, printable
from .numerals import FEW, brief, described


@dataclass
class Step:
    phase: str
    lines: list[str]
    heading: str = ""  # the same for all the edges of one op
    node: str = ""  # the name of the Value that this step computes, or passes through
    edge: int | None = None  # which of its inputs gets a share
    grad: tuple[str, str] | None = None  # a Value's name, and its gradient after this step


class Derivation:
    def __init__(self, nodes: list[Node], warnings: list[str]) -> None:
        self.nodes, self.root, self.warnings = nodes, nodes[-1], warnings
        self.names = {node.name for node in nodes}
        self.uses = Counter(node.inputs[i] for node in nodes for i in node.shares)
        self.sums: dict[Node, tuple[int, Array]] = {}  # how many shares have come, and their sum

    def steps(self) -> Iterator[Step]:
        root, given = self.root, [node for node in self.nodes if not node.inputs]
        yield Step("Forward", [f"{node.name} = {described(node.numbers)}" for node in given])
        headings = {}
        for node in self.nodes:
            if node.inputs:
                formula, result = formulas.forward(node, self.names)
                line = f"{node.name} = {formula.equation(result, node.numbers)}"
                definitions = [f"  where {x}" for x in formula.definitions]
                yield Step("Forward", [line, *definitions], node=node.name)
                headings[node] = f"Through {node.name} = {formula.symbols[result].code}"

        yield Step("Backward", [self.gradient(root)], "", root.name, None, self.shown(root))
        for node, heading in reversed(headings.items()):
            for i in node.shares:
                yield self.edge(node, i, f"{heading}, with {self.gradient(node)}:")
        leaves = [self.gradient(node) for node in given if node.value is not None]
        yield Step("Gradients", leaves + self.warnings)

    def gradient(self, node: Node) -> str:
        return f"{derivative(self.root, node).code} = {described(node.grad)}"

    def shown(self, node: Node) -> tuple[str, str]:
        """What the picture says of the gradient at `node` just now."""
        count, total = self.sums.get(node, (0, node.grad))
        return node.name, brief(total) + (" + ?" if count < self.uses[node] else "")

    def edge(self, node: Node, i: int, heading: str) -> Step:
        parent, share = node.inputs[i], sealed(node.shares[i])
        assert parent is not None
        with np.errstate(all="ignore"):
            is_part = isinstance(node.shares[i], Patches)
            line, *notes = self.part(node, parent) if is_part else self.rule(node, i, parent, share)
            notes += self.add(parent, share, is_part)
        lines = [line, *(f"  {note}" for note in notes)]
        return Step("Backward", lines, heading, node.name, i, self.shown(parent))

    def rule(self, node: Node, i: int, parent: Node, share: Array) -> Iterator[str]:
        """The equation for the `share` of input `i`, and then the notes on it."""
        call, op = node.call, printable(node.call.op.name)
        left = f"{derivative(self.root, parent).code} {'+=' if self.uses[parent] > 1 else '='}"
        formula, tape, result = formulas.backward(self.root, node, i, self.names)
        raw = sealed(call.apply_rule(i, node.grad))
        wide = np.shape(raw)
        if isinstance(result, Value) and (result in tape or result in formula.symbols):
            formula.write_all(tape, result)
            yield f"{left} {formula.equation(result, share)}"
            yield from (f"where {x}" for x in formula.definitions)
            wide = _shape_before_sums(result, tape)
        else:
            yield f"{left} {described(share)}"
            does = "runs on plain arrays only" if result is None else "gives a constant"
            yield f"The rule of {op} {does}, so there is no formula to show."
        if wide != share.shape:
            yield _broadcast(parent.name, share.shape, wide)
        if np.any(np.isnan(call.fitted(i, raw)) & ~np.isnan(share)):
            yield "The rule gives nan for entries that the result leaves out. They count as 0."

    def part(self, node: Node, parent: Node) -> Iterator[str]:
        """The equation for indexing, which hands its gradient to the entries that it took."""
        formula, target = formulas.Formula(self.names), derivative(self.root, parent)
        left = formula.spelled(tapes.Step(pick, [target], node.call.options), {}).code
        yield f"{left} += {self.gradient(node)}"
        yield from (f"where {x}" for x in formula.definitions)
        if any(np.ndim(part) and part.dtype != bool for part in node.call.options["at"]):
            yield "An entry that was taken several times gets the sum of their gradients."

    def add(self, node: Node, share: Array, is_part: bool) -> list[str]:
        """Add `share` to the running sum at `node`, and say so if there is more to it than that."""
        count, before = self.sums.get(node, (0, 0))
        count, uses = count + 1, self.uses[node]
        total = node.grad if count == uses else before + share
        self.sums[node] = count, total
        left, right = derivative(self.root, node).code, described(total)
        if uses == 1:
            return [f"Any other entry gets 0: {left} = {right}"] if is_part else []
        if count == 1:
            return [
                f"{node.name} is used {uses} times, so its shares add. So far, {left} = {right}"
            ]
        if np.size(total) <= FEW:
            right = f"{numeral(before).code} + {numeral(share).at_least(ATOM)} = {right}"
        return [f"{'In all' if count == uses else 'So far'}, {left} = {right}"]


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
