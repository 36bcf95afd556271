"""A NumPy function and its NumPy gradient, in each of the forms that courses use."""

import copy
import re
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from .. import trees
from ..compiler.guard import parameters_of
from ..ops.op import Array, Shape
from .arguments import Arguments, numbers
from .patterns import SWAPPED, wrong_shape
from .problem import Context, Problem, joined, tolerance_for
from .report import Report
from .verdict import judge

OWN_ARRAY = (
    "f also reads the array that you passed by another route, such as its model, and the gradient "
    "counts that route too. Write gradcheck(f, wrt=arrays, grad=g), with no arguments to f or g."
)
_CLEAR = re.compile(r"cache|g|grad.*|upstream|d_?(out.*|loss|.|)", re.IGNORECASE)


class HandWritten(Problem):
    """`grad` is a function, or True if `f` returns the gradient too, or None beside `backward`."""

    subject = "hand-written gradient"

    def __init__(self, f: Any, args: Arguments, grad: Any, backward: Any, context: Context) -> None:
        self.f, self.args, self.grad, self.backward = f, args, grad, backward
        self.in_place = args.in_place
        self.swaps: dict[int, int] = {}  # {0: 1} means that part 0 gets gradient 1
        self.parameters = parameters_of(backward) if backward else []
        self.required = {p.name for p in self.parameters if p.default is p.empty}
        # A backward that forgets to multiply by dout is right for dout = 1, and for no other.
        super().__init__(args.arrays(), context, weigh=bool(self.required - {"cache"}))
        if self.y.size != 1 and not backward:
            raise ValueError(
                f"gradcheck: with grad=, f must return one number, but it returned {self.y.size}. "
                "For a layer, write gradcheck(forward, x, backward=backward)."
            )
        if hasattr(backward, "__self__") and not self.in_place:
            self.notes.append("A layer's own weights are not checked. For those, use wrt=.")

    def check(self) -> Report:
        if self.backward and self._returns_cache_first():
            raise TypeError("gradcheck: forward returns (cache, out). Return (out, cache).")
        grads = self.gradients(self.x, *self.forward(self.x))
        self.tolerance = max(self.tolerance, tolerance_for(grads))
        if misfits := [i for i, part in enumerate(self.parts) if grads[i].shape != part.shape]:
            return self._wrong_shapes({i: grads[i].shape for i in misfits})
        report = judge(self)
        if report.verdict == "wrong" and not self.in_place and self._may_be_right_in_place():
            return self.report("undecided", OWN_ARRAY)
        return report

    def _returns_cache_first(self) -> bool:
        """`((x, w), out)` looks just like `((h, c), cache)`, so try it the other way round."""
        outputs, rest = self.forward(self.x)
        if [isinstance(x, (tuple, list, dict)) for x in (*outputs, *rest)] != [True, False]:
            return False
        try:
            others = self.args, None, self.backward, self.context
            return bool(HandWritten(lambda *args: self.f(*args)[::-1], *others).check())
        except Exception:  # backward cannot take them that way round
            return False

    def _wrong_shapes(self, shapes: dict[int, Shape]) -> Report:
        parts, first = self.parts, min(shapes)
        name, wanted, shape = parts[first].name, parts[first].shape, shapes[first]
        data = [x for i, x in enumerate(self.args.all) if i not in self.args.positions]
        if np.prod(shape) < np.prod(wanted) and shape in [getattr(x, "shape", 0) for x in data]:
            raise TypeError(
                f"gradcheck: argnums picks {name}, but the gradient has the shape {shape} of "
                "another argument. Give that one's position."
            )
        # They may be the right gradients, in the wrong order. Sorting by shape pairs them up.
        by_part = sorted(shapes, key=lambda i: parts[i].shape)
        by_gradient = sorted(shapes, key=lambda i: shapes[i])
        swapped = copy.copy(self)
        swapped.swaps = swaps = dict(zip(by_part, by_gradient))
        if any(parts[i].shape != shapes[j] for i, j in swaps.items()) or not judge(swapped):
            return self.report("wrong", wrong_shape(name, wanted, shape), fault="shape")
        lines = [f"{parts[j].name}: {SWAPPED.format(parts[i].name)}" for i, j in swaps.items()]
        return self.report("wrong", *sorted(lines), fault="swapped")

    def _may_be_right_in_place(self) -> bool:
        """Whether f also reads the user's own arrays, and moving those too clears the gradient."""
        self.args.move_originals(self.split(self.x * 1.001 + 1e-3))
        reads_them = self.line(self.outward)(0) != 0  # f changed, though its arguments did not
        moving = copy.copy(self)
        moving.in_place = True
        may_be_right = reads_them and judge(moving).verdict != "wrong"
        self.args.move_originals(self.split(self.x))
        return may_be_right

    def call(self, function: Callable[..., Any], x: Array) -> Any:
        """`function` at `x`. It gets copies, which it may overwrite."""
        if self.in_place:
            self.args.move_originals(self.split(x))
        return function(*self.args.with_leaves(self.split(x.copy())))

    def split_result(self, result: Any) -> tuple[list[Any], list[Any]]:
        """What f returned, as its outputs, and the gradients or the cache that follow them."""
        items = list(result) if isinstance(result, tuple) else [result]
        if self.grad is True and len(items) < 2:
            raise TypeError("gradcheck: with grad=True, f must return the tuple (loss, gradient).")
        if callable(self.grad) and len(items) > 1:
            raise ValueError(
                "gradcheck: f returned a tuple. If that is (loss, gradient), write grad=True. "
                "Otherwise pass lambda x: f(x)[0], for the loss."
            )
        count = max(len(items) - 1, 1) if self.backward else 1
        return items[:count], items[count:]

    def forward(self, x: Array) -> tuple[list[Any], list[Any]]:
        return self.split_result(self.call(self.f, x))

    def outputs(self, x: Array) -> Array:
        return joined([numbers(y, "the result of f") for y in trees.leaves(self.forward(x)[0])])

    def gradient(self, x: Array) -> Array:
        return joined(self.gradients(x, *self.forward(x)))  # a layer needs its forward pass first

    def gradients(self, x: Array, outputs: list[Any], rest: list[Any]) -> list[Array]:
        if self.backward:
            result = self.backward(*self._arguments_of_backward(outputs, rest))
        elif self.grad is True:
            result = rest[0] if len(rest) == 1 else tuple(rest)
        else:
            result = self.call(self.grad, x)
        found = zip(self._one_per_part(result), self.parts)
        grads = [numbers(g, f"the gradient for {part.name}") for g, part in found]
        return [grads[self.swaps.get(i, i)] for i in range(len(grads))]

    def _arguments_of_backward(self, outputs: list[Any], cache: list[Any]) -> list[Any]:
        """A random dout for each output, and the cache, as the user's backward takes them."""
        ys, names = trees.leaves(outputs), [p.name for p in self.parameters]
        pieces = np.split(self.weights.copy(), np.cumsum([np.size(y) for y in ys])[:-1])
        douts = trees.rebuild(outputs, [w.reshape(np.shape(y))[()] for w, y in zip(pieces, ys)])
        is_cache_first = names[:1] == ["cache"]
        given = [*cache, *douts] if is_cache_first else [*douts, *cache]
        # If forward returns (h, c), then c is taken for the cache, and backward(dh, dc) would get
        # it as dc. Only the names show such a misfit: that of a gradient starts with d or g.
        last = names[len(given) - 1 : len(given)] if cache and not is_cache_first else []
        cache_is_dout = any(x[0] == "d" for x in last) and isinstance(given[-1], np.ndarray)
        dout_is_cache = len(douts) > 1 and sum(x[0] in "dg" for x in names) < len(douts)
        lacks_dout = self.y.size > 1 and names == ["cache"]
        # A loss's backward may take only dout, or only the cache. Its name must say which.
        is_unclear = self.y.size == len(names) == len(cache) == 1 and not _CLEAR.fullmatch(names[0])
        if is_unclear:
            raise TypeError(
                f"gradcheck: backward({names[0]}) could want the cache, or the gradient at the "
                "loss. Name its argument `cache` or `dout`."
            )
        if cache_is_dout or dout_is_cache or lacks_dout or len(self.required) > len(given):
            raise TypeError(
                f"gradcheck: backward({', '.join(names)}) does not fit what forward returns. Write "
                "backward(dout) for out, backward(dout, cache) for (out, cache), or "
                "backward(dh, dc, cache) for (h, c, cache)."
            )
        return given[: len(names)] if names or self.y.size == 1 else given  # backward(*args)

    def _one_per_part(self, result: Any) -> list[Any]:
        checked, positions = self.args.checked, self.args.positions
        template = tuple(checked.values())
        if isinstance(result, dict) and not (len(template) == 1 and isinstance(template[0], dict)):
            return _matched(result, checked)  # by the names of the arguments
        if len(template) == 1 and not _is_wrapped(result, template[0]):
            result = (result,)
        if isinstance(result, tuple) and len(result) == len(self.args.all) > len(positions):
            result = [result[i] for i in positions]  # the gradients for the data are not checked
        return _matched(result, template)


def _is_wrapped(result: Any, arg: Any) -> bool:
    """Whether `result` is `(g, ...)`, rather than the gradient g of `arg` written as a tuple."""
    if not isinstance(result, tuple):
        return False
    if isinstance(arg, (tuple, list, dict)):
        return isinstance(arg, dict) or (len(result) == 1 and isinstance(result[0], (tuple, list)))
    return any(np.ndim(g) >= np.ndim(arg) for g in result)


def gradient_name(name: Any, names: Container[Any]) -> str | None:
    """The one of `names` that stands for the gradient at `name`, such as "dx" for "x"."""
    return next((x for x in (f"d{name}", f"d_{name}", f"grad_{name}") if x in names), None)


def _matched(grads: Any, template: Any) -> list[Any]:
    """Whatever `grads` holds where `template` has its arrays. The key "dW" goes with "W"."""
    if isinstance(template, dict):
        wanted = f"a dict with the keys {list(template)}"
        given = grads if isinstance(grads, dict) else {}
        keys = [key if key in given else gradient_name(key, given) for key in template]
        if None not in keys:
            return [g for k, x in zip(keys, template.values()) for g in _matched(given[k], x)]
    elif isinstance(template, (tuple, list)):
        wanted = f"a tuple of {len(template)} gradients"
        if isinstance(grads, (tuple, list)) and len(grads) == len(template):
            return [g for branch, x in zip(grads, template) for g in _matched(branch, x)]
    else:
        return [grads]
    raise TypeError(
        f"gradcheck: expected {wanted}, one for each array that is checked, but got "
        f"the shapes {trees.apply(np.shape, grads)!s:.200}. If some arguments are data, say which "
        "to check, as in argnums=0."
    )
