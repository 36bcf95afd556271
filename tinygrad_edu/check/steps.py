"""`check_steps` marks a backward pass as a teacher does, with credit for an error carried forward.

A student gets the gradient at `net` wrong, and multiplies it correctly by `x`. So backpropagate
once more, with each claim put in place of the true gradient. What then arrives at `w` is what the
student should have found, and a claim that agrees with it only "follows" from the earlier slip.

On paper, one student writes 0.945 and goes on from there, and one keeps 0.94454. So with `digits`,
that pass is repeated with each number moved up or down by half its last digit, the most that
rounding can do. An answer may lie anywhere among the results.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from ..engine import Node, Value, ancestors, backpropagate, fit_to_input, gradients, read_only
from ..ops.op import Array, Selection
from .arguments import numbers
from .hand_written import gradient_name
from .names import names_of
from .patterns import wrong_shape
from .problem import finite, max_abs
from .report import GradientError, Report

ROUNDINGS = 40  # passes, each with other signs for its rounding errors
MOST_SHARES = 12  # to keep for one step, when looking for the one that is missing
UNMARKED = "Not marked: {}. For dx to be marked, y must be computed from a Value named x."


def label(variables: Mapping[str, Any]) -> None:
    """Give each Value that has no label the name of its variable: `tg.label(locals())`.

    >>> weight = Value(0.4)
    >>> label(locals())
    >>> weight.label
    'weight'
    """
    if not isinstance(variables, Mapping):
        raise TypeError(f"label: got a {type(variables).__name__}. Write tg.label(locals()).")
    for name, x in variables.items():
        if isinstance(x, Value) and not x.label and not str(name).startswith("_"):
            x.label = str(name)  # a notebook keeps its outputs in _, _1 and so on


@np.errstate(all="ignore")
def check_steps(
    y: Value, claimed: Mapping[Any, Any], digits: int | None = None, raise_exception: bool = True
) -> Report:
    """Mark each claimed gradient of the scalar `y` as "right", "wrong" or "follows".

    `claimed` maps labels or Values to gradients. Or it is `locals()`, where `dx` or `d_x` goes with
    `x`. With `digits`, an answer need only agree to that many significant digits.

    >>> x = Value(3.0, "x")
    >>> square = x * x
    >>> check_steps(5 * square, {square: 5, "x": 15}, raise_exception=False).first_wrong
    'x'
    """
    __tracebackhide__ = True
    if not isinstance(y, Value) or y.size != 1 or not y.requires_grad:
        raise TypeError(
            "check_steps: y must be one number that was computed from Values, outside no_grad, "
            "such as the loss. Sum an array first."
        )
    if digits is not None and (not isinstance(digits, Integral) or digits < 1):
        raise ValueError(f"check_steps: digits is {digits!r}. Write how many, as in digits=3.")
    marker = Marker(y.node, np.ones_like(y.node.y), digits)
    unmarked = _add_claims(marker, y, claimed if isinstance(claimed, Mapping) else {})
    if not marker.claims:
        raise ValueError(
            'check_steps: there is nothing to mark. Pass a dict such as {"x": 0.5}, or locals() '
            "with a variable dx for some Value x that y was computed from."
        )
    ways = marker.ways()
    names, marks = marker.names, marker.marks(ways)
    if odd := [names[x] for x in marks if not np.isfinite(marker.true[x]).all()]:
        raise ValueError(f"check_steps: the gradient at {odd[0]} is not finite. Use other numbers.")
    wrong, carried = [x for x in marks if marks[x] == "wrong"], ways[0]
    findings = [
        f"{names[x]} is {'wrong too' if i else 'the first wrong step'}. "
        + marker.describe(x, *carried[x])
        for i, x in enumerate(wrong)
    ]
    if wrong and not digits and _looks_rounded(marker.claims[wrong[0]], carried[wrong[0]][0]):
        findings.append("If your answers are rounded, say to how many digits, as in digits=3.")
    steps = {names[x]: marks[x] for x in marks}
    precision = max(marker.precision(x, [way[x][0] for way in ways]) for x in marks)
    report = Report(
        "wrong" if wrong else "right",
        (*findings, *summary(steps)),
        precision=precision + (5 * 0.1**digits if digits else 0),
        notes=(UNMARKED.format(", ".join(unmarked)),) if unmarked else (),
        subject="hand-written gradient",
        steps=steps,
        first_wrong=names[wrong[0]] if wrong else None,
    )
    if raise_exception and not report:
        raise GradientError(report)
    return report


def _looks_rounded(claim: Array, expected: Array) -> bool:
    is_short = np.array_equal(claim, claim.round(8))
    return is_short and claim.shape == expected.shape and np.allclose(claim, expected, rtol=0.05)


class Marker:
    """The true gradients in the graph below `root`, and the claims that are to be marked."""

    def __init__(self, root: Node, seed: Array, digits: int | None = None) -> None:
        self.order, self.seed, self.digits = ancestors(root), seed, digits
        self.names, self.claims = dict[Node, str](), dict[Node, Array]()
        self.rng = np.random.default_rng(0)
        shares: dict[tuple[Node, Node], float] = {}

        def send(node: Node, i: int, share: Array) -> Array:
            if isinstance(share, (np.ndarray, np.generic)):
                shares[node, node.inputs[i]] = max_abs(share)
            return fit_to_input(node, i, share)

        found = gradients(self.order, seed, self.order, lambda x: True, send, warn=lambda _: None)
        self.true = {x: read_only(found.get(x, np.zeros_like(x.y))) for x in self.order}
        self.scale = _rounding_scales(self.true, shares)

    def add(self, node: Node, name: str, claim: Any) -> None:
        """Take `claim` as the gradient at `node`. Axes of length 1 (keepdims) may differ."""
        if node not in self.true:
            return
        claim = 1.0 * numbers(claim, f"the gradient for {name}", "check_steps")
        if claim.squeeze().shape == node.y.squeeze().shape:
            claim = claim.reshape(node.y.shape)
        self.names[node], self.claims[node] = name, claim

    def tolerance(self, node: Node) -> float:
        return 1e-4 if np.float32 in (node.y.dtype, self.claims[node].dtype) else 1e-7

    def agrees(self, node: Node, *expected: Array) -> bool:
        return self.is_close(node, self.claims[node], *expected)

    def is_close(self, node: Node, claim: Array, *expected: Array) -> bool:
        """Whether `claim`, a gradient at `node`, is as `expected`, or lies between several such."""
        if claim.shape != expected[0].shape:
            return False
        low, high = np.fmin.reduce(expected), np.fmax.reduce(expected)
        size = np.fmax(np.abs(low), np.abs(high))
        noise = _noise(claim, node.y) * self.scale[node]
        slack = finite(self.tolerance(node) * size) + noise + self._half_digit(size)
        return bool(np.all((low - slack <= claim) & (claim <= high + slack)))

    def factor(self, node: Node, expected: Array) -> float:
        """The k for which the claim is k times `expected`, or 0 if there is none."""
        claim = self.claims[node]
        if claim.shape != expected.shape:
            return 0.0
        k = np.vdot(claim, expected) / np.sum(expected**2)
        return float(k) if np.isfinite(k) and self.agrees(node, k * expected) else 0.0

    def lacks_a_share(self, node: Node, total: Array, *shares: Array) -> bool:
        partial_sums = [*shares, *(total - share for share in shares)] if len(shares) > 1 else []
        return any(self.agrees(node, x) for x in partial_sums)

    def _half_digit(self, x: Array) -> Array:
        """0.0005 for 0.765 and three digits."""
        return finite(10.0 ** (np.floor(np.log10(np.abs(x))) + 1 - (self.digits or np.inf)) / 2)

    def _moved_by_half_digit(self, x: Array) -> Array:
        signs = np.where(self.rng.random(np.shape(x)) < 0.5, -1, 1)
        return (x + signs * self._half_digit(x)).astype(x.dtype)

    def _rounded(self, x: Array) -> Array:
        is_exact = np.abs((x / self._half_digit(x) + 1) % 2 - 1) < 1e-6  # 0.25 needs no rounding
        return np.asarray(np.where(is_exact, x, self._moved_by_half_digit(x)))[()]

    def carry(self, claims: dict[Node, Array], rounding: bool = False) -> dict[Node, list[Array]]:
        """Carry errors forward: backpropagate with `claims` in place of the true gradients.

        For each step, the result lists the total that arrives there, and then its shares.
        """
        arrived: dict[Node, list[Array]] = {x: [0] for x in (*self.claims, *claims)}
        grads: dict[Node, Array] = {}
        ys: dict[Node, Array] = {}  # the forward pass, where it differs by rounding
        claims = {x: g.astype(x.y.dtype) for x, g in claims.items() if g.shape == x.y.shape}
        if rounding:  # the calculator may have held more digits than were written down
            claims = {x: self._moved_by_half_digit(g) for x, g in claims.items()}
            for node in (node for node in self.order if node.inputs):
                y = node.op.forward(*(ys.get(x, x.y) for x in node.inputs), **node.options)
                # A maximum must stay equal to the entry that it chose.
                ys[node] = y if isinstance(node.op, Selection) else self._rounded(np.asarray(y))

        def send(node: Node, i: int, share: Array) -> Array:
            x, share = node.inputs[i], fit_to_input(node, i, share)
            if rounding or x in arrived:
                share = read_only(share)
            if rounding:
                g = grads[node]
                if g.shape == share.shape and np.all(g):  # the local derivative is rounded too
                    share = g * self._rounded(share / g)
                share = self._rounded(share)
            if x in arrived:
                total, *shares = arrived[x]
                arrived[x] = [total + share, *shares[:MOST_SHARES], share]
                if x in claims:  # send the claim in place of the first share, and 0 for the rest
                    return np.zeros_like(share) if shares else claims[x]
            return share

        seed = claims.get(self.order[-1], self.seed)
        for node, g in backpropagate(self.order, seed, send, lambda x: ys.get(x, x.y)):
            grads[node] = g
        for x, (total, *shares) in arrived.items():  # an entry that np.where left out may be NaN
            total = total if shares else self.true[x]
            arrived[x][0] = np.where(np.isnan(total), self.true[x], total)
        return arrived

    def ways(self) -> list[dict[Node, list[Array]]]:
        """The claims, carried forward: first exactly, and with `digits`, rounded in many ways."""
        passes = ROUNDINGS if self.digits else 1
        return [self.carry(self.claims, rounding=i > 0) for i in range(passes)]

    def marks(self, ways: list[dict[Node, list[Array]]] | None = None) -> dict[Node, str]:
        """Each step's mark, in backward order: "right", "wrong" or "follows"."""
        ways = ways or self.ways()
        marks, affected = dict[Node, str](), set[Node]()  # what lies below a wrong claim
        for node in reversed(self.order):
            mark = "follows" if node in affected else "right"
            if node in self.claims:
                if self.agrees(node, self.true[node]):
                    mark = "right"
                elif not self.agrees(node, *(way[node][0] for way in ways)):
                    mark = "wrong"
                marks[node] = mark
            if mark != "right":
                affected.update(node.inputs)
        return marks

    def precision(self, node: Node, expected: list[Array]) -> float:
        """The largest relative error with which the claim at `node` could have passed."""
        size, noise = max_abs(expected[0]), _noise(self.claims[node], node.y) * self.scale[node]
        spread = noise + max_abs(np.subtract(expected, expected[0]))
        return self.tolerance(node) + (spread / size if size > noise else 0)  # or it counts as 0

    def describe(self, node: Node, total: Array, *shares: Array) -> str:
        """What was expected in place of a wrong step, and what the slip looks like."""
        name, claim = self.names[node], self.claims[node]
        if claim.shape != total.shape:
            return wrong_shape(name, total.shape, claim.shape)
        worst = np.unravel_index(np.argmax(np.abs(claim - total)), total.shape)
        where, digits = f"{name}{list(map(int, worst)) if worst else ''}", self.digits or 8
        text = f"At {where}, expected {total[worst]:.{digits}g}, but got {claim[worst]:.{digits}g}."
        if self.agrees(node, -total):
            return f"{text} The sign is flipped."
        if self.lacks_a_share(node, total, *shares):
            return f"{text} A share is missing: each use of {name} adds one, with +=."
        if claim.size > 1 and (k := self.factor(node, total)):
            return f"{text} Every entry is {k:.{min(digits, 6)}g} times what it should be."
        return text


def _rounding_scales(
    true: dict[Node, Array], shares: dict[tuple[Node, Node], float]
) -> dict[Node, float]:
    """For each gradient, the size of the numbers whose rounding errors it holds.

    In softmax's p - 1, shares of size 1 may cancel to 1e-5, which has then lost five digits. So has
    every gradient that is computed from it. If they cancel to 1e-16, a claim of 0 is right too.
    """
    sizes, scales = {x: max_abs(g) for x, g in true.items()}, defaultdict[Node, float](float)
    terms = defaultdict[Node, float](float)  # the size of what was added up to give each gradient
    for node in reversed(true):
        size, above = sizes[node], scales[node]
        scales[node] = max(above, size, terms[node])
        lost = max(terms[node] / (size or np.inf), 1)  # 1e5, if five digits were lost
        for x in node.inputs:
            share = shares.get((node, x), size)
            terms[x] = max(terms[x], share, lost * min(share, sizes.get(x, 0)))
            if "softmax" in node.op.name or "entropy" in node.op.name:  # it cancels within the rule
                terms[x] = max(terms[x], size if node.y.ndim else size / len(np.atleast_1d(x.y)))
            has_cancelled = size <= _noise(node.y) * above
            scales[x] = max(scales[x], lost * share, above if has_cancelled else size)
    return scales


def _noise(*arrays: Array) -> float:
    return 2e-6 if any(x.dtype == np.float32 for x in arrays) else 1e-12


def summary(marks: dict[str, str]) -> Iterator[str]:
    for mark, title in [("right", "Right steps"), ("follows", "Wrong only as a consequence")]:
        if names := [name for name in marks if marks[name] == mark]:
            yield f"{title}: {', '.join(names)}."


def _add_claims(marker: Marker, y: Value, claimed: Mapping[Any, Any]) -> list[str]:
    """Returns the variables in `locals()` that look like gradients, but have no partner."""
    in_graph = {x.leaf or x: x for x in marker.order}  # an optimizer gives a weight a new Node
    values = {k: x.node for k, x in claimed.items() if isinstance(x, Value) and isinstance(k, str)}
    pairs = [(name, x, d) for name, x in values.items() if (d := gradient_name(name, claimed))]
    if pairs or y.node in values.values():  # it is locals()
        for name, x, d in pairs:
            marker.add(in_graph.get(x.leaf or x, x), name, claimed[d])
        marked = {d for _, x, d in pairs if (x.leaf or x) in in_graph}
        spellings = (x for name in map(str, claimed) for x in (name, name.swapcase()))
        return sorted({d for x in spellings if (d := gradient_name(x, claimed))} - marked)

    names = names_of(y)
    by_name = {names[node]: node for node in marker.order if node in names}
    for key, claim in claimed.items():
        if isinstance(key, Value):
            node = in_graph.get(key.node.leaf or key.node)
        else:
            name = str(key).removeprefix(f"d{names[y.node]}/")  # dL/dx, dx and d_x all mean x
            node = by_name.get(key, by_name.get(name.removeprefix("d").removeprefix("_")))
        if node is None or node in marker.claims:
            raise ValueError(
                f"check_steps: {key!r:.60} must name one Value that y was computed from, and "
                "only once. Gradients of y are marked, and local derivatives are not. "
                f"The names are {', '.join(reversed(by_name)):.300}. tg.label(locals()) gives more."
            )
        marker.add(node, names.get(node, repr(key)), claim)
    return []
