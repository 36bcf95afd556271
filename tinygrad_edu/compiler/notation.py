"""How one op is written in Python. This is syntax alone: it knows no derivative."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..ops import elementwise, indexing, joining, products, reductions, shape
from ..ops.op import Op, Options
from ..ops.patches import with_arrays

# Python's operators by precedence, or *binding*: from the loosest to the tightest.
COMPARISON, OR, AND, SUM, PRODUCT, SIGN, POWER, ATOM = range(8)
_SYMBOLS: dict[int, dict[Any, str]] = {
    COMPARISON: {np.equal: "==", np.less: "<", np.greater: ">"}
    | {np.not_equal: "!=", np.less_equal: "<=", np.greater_equal: ">="},
    OR: {np.bitwise_or: "|"},
    AND: {np.bitwise_and: "&"},
    SUM: {operator.add: "+", operator.sub: "-"},
    PRODUCT: {operator.mul: "*", operator.truediv: "/", operator.matmul: "@"}
    | {operator.floordiv: "//", operator.mod: "%"},
    SIGN: {operator.neg: "-", operator.pos: "+", np.invert: "~"},
    POWER: {operator.pow: "**", elementwise.fixed_power.forward: "**"},
}
_BINDINGS = {forward: binding for binding, row in _SYMBOLS.items() for forward in row}
_METHODS = (shape.reshaped, shape.transposed, shape.cast)
_REDUCTIONS = (reductions.summed, reductions.averaged, reductions.greatest, reductions.least)
_JOINS = (joining.stacked, joining.concatenated)


class Text(NamedTuple):
    code: str
    binding: int = ATOM  # how tightly its outermost operator binds

    def at_least(self, binding: int) -> str:
        """The code, in brackets unless it binds at least this tightly."""
        return self.code if self.binding >= binding else f"({self.code})"


def numpy_name(op: Op) -> str | None:
    """A name such as "np.tanh", if the op's forward function is NumPy's own."""
    name = getattr(op.forward, "__name__", "")
    for prefix, module in (("np", np), ("np.linalg", np.linalg)):
        if vars(module).get(name) is op.forward:
            return f"{prefix}.{name}"
    return None


def is_operator(op: Op) -> bool:
    return op.forward in _BINDINGS


def is_plain(op: Op) -> bool:
    """Whether Python or NumPy has its own way to write this op."""
    is_listed = op in (*_METHODS, *_REDUCTIONS, *_JOINS, indexing.pick, products.contraction)
    return is_listed or is_operator(op) or bool(numpy_name(op))


def is_flip(op: Op | None, options: Options) -> bool:
    """Whether this is `x.T`."""
    return op is shape.transposed and options["axes"] == tuple(range(len(options["axes"])))[::-1]


def spell(op: Op, operands: Sequence[Any], settings: Options, name: Callable[[Any], Text]) -> Text:
    """`op(*operands, **settings)` as an expression. `name` spells Nodes, arrays and other ops."""
    inputs = [literal(x, name) for x in operands]
    subject, arguments = inputs[0].at_least(ATOM), [x.code for x in inputs]
    if is_operator(op):
        return _with_operator(op, *inputs, *(literal(x, name) for x in settings.values()))
    if is_flip(op, settings):
        return Text(f"{subject}.T")
    if op is indexing.pick:
        index = (_index(part, name) for part in with_arrays(settings["at"], operands[1:]))
        return Text(f"{subject}[{', '.join(index) or '()'}]")

    options = {key: literal(x, name).code for key, x in settings.items()}
    if op in _METHODS:
        function, arguments = f"{subject}.{op.name}", [options.popitem()[1]]
    elif op in _REDUCTIONS:
        function, arguments = f"{subject}.{op.name}", []
        options = {key: x for key, x in options.items() if x not in ("None", "False")}
    elif op in _JOINS:
        function, arguments = f"np.{op.name}", [f"[{', '.join(arguments)}]"]
    elif op is products.contraction:
        function, arguments = "np.einsum", [options.pop("subscripts"), *arguments]
    else:
        function = numpy_name(op) or name(op).code
    arguments += [f"{key}={x}" for key, x in options.items()]
    return Text(f"{function}({', '.join(arguments)})")


def _with_operator(op: Op, *operands: Text) -> Text:
    binding, left, right = _BINDINGS[op.forward], operands[0], operands[-1]
    symbol = _SYMBOLS[binding][op.forward]
    if binding == SIGN:
        return Text(symbol + right.at_least(POWER), SIGN)
    if binding == POWER:
        return Text(f"{left.at_least(ATOM)}**{right.at_least(SIGN)}", POWER)
    left_code = left.at_least(max(binding, OR))  # so that (a < b) < c keeps its brackets
    return Text(f"{left_code} {symbol} {right.at_least(binding + 1)}", binding)


def literal(x: Any, name: Callable[[Any], Text]) -> Text:
    """`x` as Python writes it. Whatever has no such form is left to `name`."""
    if type(x) is float and not math.isfinite(x):
        return Text(repr(x).replace("inf", "np.inf").replace("nan", "np.nan"), SIGN)
    if x is None or type(x) in (bool, int, float, str):
        return Text(repr(x), SIGN if repr(x)[0] == "-" else ATOM)
    if isinstance(x, np.dtype):
        return Text(f"np.{x.name}")
    if isinstance(x, np.generic):
        return Text(f"np.{x.dtype.name}({literal(x.item(), name).code})")
    if type(x) in (tuple, list):
        items = ", ".join(literal(item, name).code for item in x)
        return Text(f"[{items}]" if type(x) is list else f"({items}{',' * (len(x) == 1)})")
    if isinstance(x, (tuple, list)):  # a subclass; a named tuple takes its items one by one
        arguments = tuple(x) if hasattr(x, "_make") else (list(x),)
        return Text(name(type(x)).code + literal(arguments, name).code)
    if type(x) is slice:
        return Text(f"np.s_[{_index(x, name)}]")
    if type(x) is dict:
        pairs = (f"{literal(k, name).code}: {literal(v, name).code}" for k, v in x.items())
        return Text("{" + ", ".join(pairs) + "}")
    return Text("...") if x is ... else name(x)


def _index(part: Any, name: Callable[[Any], Text]) -> str:
    if type(part) is not slice:
        return literal(part.item() if isinstance(part, np.generic) else part, name).code
    bounds = ("" if n is None else str(int(n)) for n in (part.start, part.stop, part.step))
    return ":".join(bounds).removesuffix(":")
