"""Mark the steps of a backward pass as a teacher does, with credit for an error carried forward.

A student gets the gradient at `net` wrong, and multiplies it correctly by `x`. So backpropagate
once more, with each claim put in place of the true gradient. What then arrives at `w` is what the
student should have found, and a claim that agrees with it only "follows" from the earlier slip.

On paper, one student writes 0.945 and goes on from there, and one keeps 0.94454. So with `digits`,
that pass is repeated with each number moved up or down by half its last digit, the most that
rounding can do. An answer may lie anywhere among the results.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..engine import Node, Value, backpropagate, fit_to_input, gradients, read_only
from ..ops.op import Array, Selection
from .hand_written import gradient_name
from .patterns import wrong_shape
from .problem import numbers

ROUNDINGS = 40  # passes, each with other signs for its rounding errors
MOST_SHARES = 12  # to keep for one step, when looking for the one that is missing


class Step(NamedTuple):
    name: str
    claim: Array


Steps = dict[Node, Step]


def paired(forward: Mapping[Any, Any], backward: Any) -> Iterator[tuple[str, Value, str]]:
    """Each Value `x` among the `forward` variables that has a `dx` among the `backward` ones."""
    for name, x in forward.items():
        if isinstance(x, Value) and isinstance(name, str) and (d := gradient_name(name, backward)):
            yield name, x, d


def as_step(node: Node, name: str, claim: Array) -> Step:
    """Axes of length 1 do not matter here, so neither does keepdims."""
    claim = numbers(claim, f"the gradient for {name}", "check_steps")
    fits = claim.squeeze().shape == node.y.squeeze().shape
    return Step(name, 1.0 * np.array(claim.reshape(node.y.shape) if fits else claim))


class Marker:
    """The true gradients in the graph `order`, and what it takes for a claim to agree with one."""

    def __init__(self, order: list[Node], seed: Array, digits: int | None = None) -> None:
        self.order, self.seed, self.digits = order, seed, digits
        self.rng = np.random.default_rng(0)
        found = gradients(order, seed, order, lambda node: True, warn=lambda text: None)
        self.true = {x: read_only(found.get(x, np.zeros_like(x.y))) for x in order}
        # Terms of size 1 that cancel leave 1e-16. So `scale` holds the size of the gradients that
        # went into each Node's, looking further up wherever those had cancelled too.
        self.scale = defaultdict[Node, float](float)
        for node in reversed(order):
            size, above = np.abs(np.nan_to_num(self.true[node])).max(initial=0), self.scale[node]
            self.scale[node] = max(above, size)
            for x in node.inputs:
                self.scale[x] = max(self.scale[x], size if size > _noise(node.y) * above else above)

    def agrees(self, node: Node, claim: Array, *expected: Array) -> bool:
        """Whether `claim` is as expected, or lies between several ways of working it out."""
        if claim.shape != node.y.shape:
            return False
        low, high = np.fmin.reduce(expected), np.fmax.reduce(expected)
        size, noise = np.fmax(np.abs(low), np.abs(high)), max(_noise(claim), _noise(node.y))
        slack = np.nan_to_num(tolerance(claim, node.y) * size, posinf=0) + noise * self.scale[node]
        slack = slack + self._half_digit(size)
        return bool(np.all((low - slack <= claim) & (claim <= high + slack)))

    def _half_digit(self, x: Array) -> Array:
        """0.0005 for 0.765 and three digits."""
        exponent = np.floor(np.log10(np.abs(x))) + 1 - (self.digits or np.inf)
        return np.nan_to_num(10.0**exponent / 2, posinf=0)

    def _off_by_half(self, x: Array) -> Array:
        signs = np.where(self.rng.random(np.shape(x)) < 0.5, -1, 1)
        return (x + signs * self._half_digit(x)).astype(x.dtype)

    def _rounded(self, x: Array) -> Array:
        is_exact = np.abs((x / self._half_digit(x) + 1) % 2 - 1) < 1e-6  # as 0.25 is
        return np.asarray(np.where(is_exact, x, self._off_by_half(x)))[()]

    def carry_forward(
        self, steps: Steps, only: Node | None = None, rounding: bool = False
    ) -> dict[Node, list[Array]]:
        """Backpropagate with the claims (or `only` one) in place of the true gradients.

        For each step, the result lists the total that arrives there, and then its shares.
        """
        ys = {node: node.y for node in self.order}
        for node in (node for node in self.order if rounding and node.inputs):
            y = np.asarray(node.op.forward(*(ys.get(x, x.y) for x in node.inputs), **node.options))
            # A maximum must stay equal to the entry that it chose.
            ys[node] = y[()] if isinstance(node.op, Selection) else self._rounded(y)
        used = [x for x in steps if only in (x, None) and steps[x].claim.shape == x.y.shape]
        claims = {x: steps[x].claim.astype(x.y.dtype) for x in used}
        if rounding:  # the calculator may have held more digits than were written down
            claims = {x: self._off_by_half(claim) for x, claim in claims.items()}
        arrived, root = dict[Node, list[Array]](), self.order[-1]

        def send(node: Node, i: int, share: Array) -> Array:
            x, share = node.inputs[i], fit_to_input(node, i, share)
            if rounding:
                share = read_only(share)
                if g.shape == share.shape and np.all(g):  # the local derivative is rounded too
                    share = g * self._rounded(share / g)
                share = self._rounded(share)
            if x not in steps:
                return share
            share = read_only(share)
            total, *shares = arrived.get(x, [0])
            arrived[x] = [total + share, *shares[:MOST_SHARES], share]
            if x not in claims:
                return share
            return np.zeros_like(share) if shares else claims[x]  # the claim stands for them all

        seed = claims.get(root, self.seed)
        for _, g in backpropagate(self.order, seed, send, lambda x: ys.get(x, x.y)):  # noqa: B007
            pass  # `send` reads this g
        for x in steps:  # 0 * NaN, where np.where left an entry out
            total, *shares = arrived.get(x, [self.true[x]])
            arrived[x] = [np.where(np.isnan(total), self.true[x], total), *shares]
        return arrived

    def marks(self, steps: Steps) -> dict[Node, str]:
        """Each step's mark, in backward order: "right", "wrong" or "follows"."""
        passes = ROUNDINGS if self.digits else 1
        ways = [self.carry_forward(steps, rounding=i > 0) for i in range(passes)]
        marks, affected = dict[Node, str](), set[Node]()  # what lies below a wrong claim
        for node in reversed(self.order):
            if node in steps:
                claim, marks[node] = steps[node].claim, "wrong"
                if self.agrees(node, claim, self.true[node]):
                    marks[node] = "right"
                elif self.agrees(node, claim, *(way[node][0] for way in ways)):
                    marks[node] = "follows" if node in affected else "right"  # only rounded
            if marks.get(node, "wrong" if node in affected else "right") != "right":
                affected.update(node.inputs)
        return marks

    def factor(self, node: Node, claim: Array, expected: Array) -> float:
        """The k for which `claim` is k times `expected`, or 0 if there is none."""
        k = claim.shape == expected.shape and np.vdot(claim, expected) / np.sum(expected**2)
        return float(k) if np.isfinite(k) and self.agrees(node, claim, k * expected) else 0.0

    def lacks_a_share(self, node: Node, claim: Array, total: Array, *shares: Array) -> bool:
        partial_sums = [*shares, *(total - share for share in shares)] if len(shares) > 1 else []
        return any(self.agrees(node, claim, x) for x in partial_sums)

    def describe(self, node: Node, name: str, claim: Array, total: Array, *shares: Array) -> str:
        """What was expected in place of a wrong step, and what the slip looks like."""
        if claim.shape != total.shape:
            return wrong_shape(name, total.shape, claim.shape)
        worst = np.unravel_index(np.argmax(np.abs(claim - total)), total.shape)
        where, digits = f"{name}{list(map(int, worst)) if worst else ''}", self.digits or 8
        text = f"At {where}, expected {total[worst]:.{digits}g}, but got {claim[worst]:.{digits}g}."
        if self.agrees(node, -claim, total):
            return f"{text} The sign is flipped."
        if self.lacks_a_share(node, claim, total, *shares):
            return f"{text} A share is missing: each use of {name} adds one, with +=."
        if claim.size > 1 and (k := self.factor(node, claim, total)):
            return f"{text} Every entry is {k:.{min(digits, 6)}g} times what it should be."
        return text


def tolerance(*arrays: Array) -> float:
    return 1e-4 if any(x.dtype == np.float32 for x in arrays) else 1e-7


def _noise(x: Array) -> float:
    return 2e-6 if x.dtype == np.float32 else 1e-12


def summary(marks: dict[str, str]) -> Iterator[str]:
    for mark, title in [("right", "Right steps"), ("follows", "Wrong only as a consequence")]:
        if names := [name for name in marks if marks[name] == mark]:
            yield f"{title}: {', '.join(names)}."
