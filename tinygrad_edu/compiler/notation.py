"""How one op is written in Python. This is syntax alone: it knows no derivative."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..ops import elementwise, indexing, joining, products, reductions, shape
from ..ops.op import Op, Options
from ..ops.patches import with_arrays

# Python's operators, from the one that binds least tightly.
COMPARISON, OR, AND, SUM, PRODUCT, SIGN, POWER, ATOM = range(8)


class Text(NamedTuple):
    code: str
    binding: int = ATOM  # how tightly its outermost operator binds

    def at_least(self, binding: int) -> str:
        """The code, in brackets unless it binds at least this tightly."""
        return self.code if self.binding >= binding else f"({self.code})"


Speller = Callable[[Any], Text]

_INFIX: dict[Any, tuple[str, int]] = {
    operator.add: ("+", SUM),
    operator.sub: ("-", SUM),
    operator.mul: ("*", PRODUCT),
    operator.truediv: ("/", PRODUCT),
    operator.floordiv: ("//", PRODUCT),
    operator.mod: ("%", PRODUCT),
    operator.matmul: ("@", PRODUCT),
    operator.pow: ("**", POWER),
    elementwise.fixed_power.forward: ("**", POWER),
    np.equal: ("==", COMPARISON),
    np.not_equal: ("!=", COMPARISON),
    np.less: ("<", COMPARISON),
    np.less_equal: ("<=", COMPARISON),
    np.greater: (">", COMPARISON),
    np.greater_equal: (">=", COMPARISON),
    np.bitwise_or: ("|", OR),
    np.bitwise_and: ("&", AND),
}
_PREFIX: dict[Any, str] = {operator.neg: "-", operator.pos: "+", np.invert: "~"}
_METHODS = {
    op.forward: op.name
    for op in (shape.reshaped, shape.transposed, shape.cast)
    + (reductions.summed, reductions.averaged, reductions.greatest, reductions.least)
}
_JOINS = (joining.stacked, joining.concatenated)


def numpy_name(op: Op) -> str | None:
    """A name such as "np.tanh", if the op's forward function is NumPy's own."""
    name = getattr(op.forward, "__name__", "")
    for prefix, module in (("np", np), ("np.linalg", np.linalg)):
        if vars(module).get(name) is op.forward:
            return f"{prefix}.{name}"
    return None


def is_plain(op: Op) -> bool:
    """Whether Python or NumPy has its own way to write this op."""
    known = any(op.forward in table for table in (_INFIX, _PREFIX, _METHODS))
    return known or op in (indexing.pick, products.contraction, *_JOINS) or bool(numpy_name(op))


def is_operator(op: Op) -> bool:
    return op.forward in _INFIX or op.forward in _PREFIX


def is_elementwise(op: Op) -> bool:
    """Whether the op broadcasts its inputs, and makes a new array of the result."""
    forward = op.forward
    known = is_operator(op) or forward in (np.where, np.clip)
    return (known or isinstance(forward, np.ufunc)) and forward is not operator.matmul


def is_flip(op: Op | None, options: Options) -> bool:
    """Whether this is `x.T`."""
    return op is shape.transposed and options["axes"] == tuple(range(len(options["axes"])))[::-1]


def spell(op: Op, operands: Sequence[Any], settings: Options, name: Speller) -> Text:
    """`op(*operands, **settings)` as an expression. `name` spells Nodes, arrays and other ops."""
    forward, inputs = op.forward, [literal(x, name) for x in operands]
    if forward in _INFIX:
        symbol, binding = _INFIX[forward]
        left, right = *inputs, *(literal(n, name) for n in settings.values())
        if binding == POWER:
            return Text(f"{left.at_least(ATOM)}**{right.at_least(SIGN)}", POWER)
        left_code = left.at_least(binding + (binding == COMPARISON))  # a < b < c would chain
        return Text(f"{left_code} {symbol} {right.at_least(binding + 1)}", binding)
    if forward in _PREFIX:
        return Text(_PREFIX[forward] + inputs[0].at_least(POWER), SIGN)
    if op is indexing.pick:
        parts = with_arrays(settings["at"], operands[1:])
        index = ", ".join(_index(part, name) for part in parts) or "()"
        return Text(f"{inputs[0].at_least(ATOM)}[{index}]")

    options = {key: literal(x, name).code for key, x in settings.items()}
    if is_flip(op, settings):
        return Text(f"{inputs[0].at_least(ATOM)}.T")
    if op in (shape.reshaped, shape.transposed) or forward is shape.cast.forward:
        return Text(f"{inputs[0].at_least(ATOM)}.{_METHODS[forward]}({options.popitem()[1]})")

    arguments = [x.code for x in inputs]
    if forward in _METHODS:
        function, arguments = f"{inputs[0].at_least(ATOM)}.{_METHODS[forward]}", []
        options = {key: x for key, x in options.items() if x not in ("None", "False")}
    elif op in _JOINS:
        function, arguments = f"np.{op.name}", [f"[{', '.join(arguments)}]"]
    elif op is products.contraction:
        function, arguments = "np.einsum", [options.pop("subscripts"), *arguments]
    else:
        function = numpy_name(op) or name(op).code
    return Text(f"{function}({', '.join([*arguments, *map('='.join, options.items())])})")


def literal(x: Any, name: Speller) -> Text:
    """`x` as Python writes it; whatever has no such form is left to `name`."""
    if type(x) is float and not math.isfinite(x):
        return Text(repr(x).replace("inf", "np.inf").replace("nan", "np.nan"), SIGN)
    if type(x) in (int, float):
        return Text(repr(x), SIGN if repr(x)[0] == "-" else ATOM)
    if x is None or x is ... or type(x) in (bool, str):
        return Text("..." if x is ... else repr(x))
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
    return name(x)


def _index(part: Any, name: Speller) -> str:
    if type(part) is not slice:
        return literal(part.item() if isinstance(part, np.generic) else part, name).code
    bounds = [
        "" if n is None else str(operator.index(n)) for n in (part.start, part.stop, part.step)
    ]
    return ":".join(bounds if bounds[2] else bounds[:2])
