"""What makes a Value look like an array: operators, methods, and NumPy's dispatch protocols.

Nothing here computes. Every line hands the work to an op, which comes back to `Value._record`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..ops import DIFFERENTIABLE, QUESTIONS, elementwise, indexing, products, selection
from ..ops import shape as shapes
from ..ops.op import Options, Recorder, Shape, no_rule
from .mode import refuse_on_tape
from .refusals import rebinding, refusing
from .scalars import with_short_cut

if TYPE_CHECKING:
    from .value import Value

_NUMPY = DIFFERENTIABLE | QUESTIONS


def dispatch(function: Any, args: tuple[Any, ...], options: Options) -> Any:
    """Run our version of a NumPy function."""
    ours = _NUMPY.get(function)
    if ours is None:
        raise no_rule(_name(function))
    if options.pop("out", None) is not None:
        raise TypeError(
            f"{_name(function)} with out=, or array += v, would write a Value into a plain array "
            "and lose the gradient. Use the result instead: total = total + v."
        )
    if options and isinstance(function, np.ufunc):
        raise no_rule(f"{_name(function)} with {next(iter(options))}=")
    try:
        return ours(*args, **options)
    except TypeError:
        try:
            inspect.signature(ours).bind(*args, **options)
        except TypeError as mismatch:
            raise no_rule(f"{_name(function)}, called this way ({mismatch}),") from None
        raise


def _name(function: Any) -> str:
    name = function.__name__
    return f"np.{name}" if getattr(np, name, None) is function else name


def _method(function: Any) -> Callable[..., Value]:
    return lambda self, *args, **options: dispatch(function, (self, *args), options)


def _question(function: Any) -> Callable[..., Any]:
    return _method(function)


def _equality(function: Any) -> Callable[[Any, Any], Any]:
    ask = QUESTIONS[function]
    return lambda self, other: (
        NotImplemented if other is None or isinstance(other, str) else ask(self, other)
    )


def _unary(op: Callable[..., Any]) -> Callable[[Any], Value]:
    return lambda self: op(self)


def _binary(op: Callable[..., Any]) -> Callable[[Any, Any], Value]:
    return lambda self, other: op(self, other)


def _reflected(op: Callable[..., Any]) -> Callable[[Any, Any], Value]:
    return lambda self, other: op(other, self)


def _augmented(op: Callable[..., Any], symbol: str) -> Callable[[Any, Any], Value]:
    def method(self: Value, other: Any) -> Value:
        if self._reached:
            raise rebinding(symbol)
        return op(self, other)

    return method


def _of_data(name: str) -> Any:
    return property(attrgetter(f"_data.{name}"))


def _packed(args: tuple[Any, ...]) -> Any:
    """ndarray's methods take a shape either as one tuple or spread out."""
    return args[0] if len(args) == 1 else args


_LEAVE = "To leave the graph, write v.data, v.item() or v.detach()."


class ArrayInterface(Recorder):
    __slots__ = ()

    shape: Shape = _of_data("shape")
    ndim: int = _of_data("ndim")
    size: int = _of_data("size")
    dtype: np.dtype[Any] = _of_data("dtype")

    @property
    def T(self) -> Value:
        return shapes.transpose(self)

    @property
    def mT(self) -> Value:
        return shapes.matrix_transpose(self)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("A scalar Value has no length, and nothing to iterate over.")
        return len(self._data)

    def __iter__(self) -> Iterator[Value]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Value:
        return indexing.getitem(self, index)

    def reshape(self, *shape: Any, order: str = "C") -> Value:
        return shapes.reshape(self, _packed(shape), order)

    def transpose(self, *axes: Any) -> Value:
        return shapes.transpose(self, _packed(axes) if axes else None)

    def detach(self) -> Value:
        """The same numbers, as a constant: no gradient flows back through the result."""
        return shapes.detach(self)

    # These three have names of their own, so that a model with Value.tanh in it can be pickled.
    def tanh(self) -> Value:
        return elementwise.tanh(self)

    def sigmoid(self) -> Value:
        return elementwise.sigmoid(self)

    def relu(self) -> Value:
        return selection.relu(self)

    __add__ = with_short_cut(elementwise.add)
    __sub__ = with_short_cut(elementwise.subtract)
    __mul__ = with_short_cut(elementwise.multiply)
    __truediv__ = _binary(elementwise.divide)
    __floordiv__ = _binary(elementwise.floor_divide)
    __mod__ = _binary(elementwise.mod)
    __pow__ = _binary(elementwise.power)
    __matmul__ = _binary(products.matmul)

    __radd__, __rsub__, __rmul__ = _reflected(__add__), _reflected(__sub__), _reflected(__mul__)
    __rtruediv__, __rfloordiv__ = _reflected(__truediv__), _reflected(__floordiv__)
    __rmod__, __rpow__ = _reflected(__mod__), _reflected(__pow__)
    __rmatmul__ = _reflected(__matmul__)

    __iadd__, __isub__ = _augmented(__add__, "+"), _augmented(__sub__, "-")
    __imul__, __itruediv__ = _augmented(__mul__, "*"), _augmented(__truediv__, "/")
    __ifloordiv__, __imod__ = _augmented(__floordiv__, "//"), _augmented(__mod__, "%")
    __ipow__, __imatmul__ = _augmented(__pow__, "**"), _augmented(__matmul__, "@")

    __neg__, __pos__ = _unary(elementwise.negative), _unary(elementwise.positive)
    __abs__ = abs = _unary(elementwise.absolute)
    exp, log, sqrt = _unary(elementwise.exp), _unary(elementwise.log), _unary(elementwise.sqrt)

    sum, mean, prod = _method(np.sum), _method(np.mean), _method(np.prod)
    max, min, var, std = _method(np.max), _method(np.min), _method(np.var), _method(np.std)
    cumsum, cumprod, clip = _method(np.cumsum), _method(np.cumprod), _method(np.clip)
    dot, trace, diagonal = _method(np.dot), _method(np.trace), _method(np.diagonal)
    squeeze, swapaxes = _method(np.squeeze), _method(np.swapaxes)
    take, repeat = _method(np.take), _method(np.repeat)
    astype, copy = _method(np.astype), _method(np.copy)
    ravel = flatten = _method(np.ravel)
    __round__ = round = _method(np.round)

    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)
    __hash__ = object.__hash__
    __lt__, __le__ = _question(np.less), _question(np.less_equal)
    __gt__, __ge__ = _question(np.greater), _question(np.greater_equal)
    __and__ = __rand__ = _question(np.bitwise_and)
    __or__ = __ror__ = _question(np.bitwise_or)
    __invert__, any, all = _question(np.invert), _question(np.any), _question(np.all)
    argmax, argmin, argsort = _question(np.argmax), _question(np.argmin), _question(np.argsort)
    nonzero = _question(np.nonzero)

    def __bool__(self) -> bool:
        refuse_on_tape("`if` on a Value", "Choose with np.where(condition, a, b).")
        return bool(self._data)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__":
            raise no_rule(f"{_name(ufunc)}.{method}")
        return dispatch(ufunc, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return dispatch(function, args, options)

    __pandas_priority__ = 5000  # so that `series * v` comes here, as `array * v` does

    __float__ = refusing(
        "Turning a Value into a float, as float(v), math.exp(v) and array[0] = v do,",
        f"Use NumPy's functions (np.exp), and np.stack to collect Values. {_LEAVE}",
    )
    __index__ = refusing("Turning a Value into an integer", _LEAVE)
    __array__ = refusing(
        "Turning a Value into an array, as np.asarray(v) and np.mean([a, b]) do,",
        "To combine Values, write np.stack([a, b]). For array.dot(v), write array @ v; for "
        f"array[v], make the array a Value. {_LEAVE}",
    )
    __setitem__ = refusing(
        "v[index] = x",
        "Build a new Value with np.where(mask, x, v), np.stack or np.concatenate. "
        "To change a leaf between passes, write v.data[index] = x.",
    )
    sort = refusing("Sorting in place", "Write np.sort(v).")
