"""What makes a Value look like an array. Nearly every line hands its work to an op."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np

from ..ops import elementwise, indexing, products, scipy_advice, selection
from ..ops import shape as shapes
from ..ops.conversion import stack_if_list
from ..ops.dispatch import dispatch
from ..ops.op import Array, Op, Shape, numbers_of
from ..ops.patches import Patches
from .graph import Node, clock
from .mode import ORDINARY, current_mode
from .writes import Writable

if TYPE_CHECKING:
    from typing_extensions import Self

Method = Callable[..., Any]
_searched_until = [0]  # when `_value_of` last searched for Values


def _method(function: Any) -> Method:
    return lambda self, *args, **options: dispatch(self, function, (self, *args), options)


def _equality(function: Any) -> Method:
    compare = _method(function)
    return lambda v, x: NotImplemented if x is None or isinstance(x, str) else compare(v, x)


def _operators(op: Method) -> tuple[Method, Method, Method]:
    """`v + x`, `x + v` and `v += x`.

    A network of scalars is nearly all such ops, so they take a short cut to the same Node.
    """
    forward, no_options = op.forward if isinstance(op, Op) else None, dict[str, Any]()

    def apply(v: Any, x: Any) -> Any:
        a = v._node
        if type(a.y) is np.float64 and forward and current_mode() is ORDINARY and not v._window:
            b = x._node if type(x) is type(v) and not x._window else None
            b = Node(np.float64(x)) if type(x) is float else b
            if b and type(b.y) is np.float64 and a.needs_grad and not (a.traced or b.traced):
                result = object.__new__(type(v))
                result._node = Node(forward(a.y, b.y), op, (a, b), no_options, True)
                result._window = None
                return result
        return NotImplemented if type(x) is Patches else op(v, stack_if_list(x))

    return apply, lambda v, x: op(stack_if_list(x), v), lambda v, x: v._augmented(apply, x)


def _in_pytorch(ours: str) -> Any:
    def refuse(self: Any) -> NoReturn:
        raise AttributeError(f"That is PyTorch's spelling. Here, as in NumPy, write {ours}.")

    return property(refuse)


class ArrayInterface(Writable):
    __slots__ = ()

    shape = cast(Shape, property(attrgetter("_node.y.shape")))
    ndim = cast(int, property(attrgetter("_node.y.ndim")))
    size = cast(int, property(attrgetter("_node.y.size")))
    dtype = cast(np.dtype[Any], property(attrgetter("_node.y.dtype")))

    @property
    def op(self) -> Op | None:
        """The op that made this Value, or None for a leaf or a constant."""
        return self.node.op if self.node.needs_grad or self._node.traced else None

    @property
    def inputs(self) -> tuple[Self, ...]:
        """The Values that `op` was given, with the numbers that they had then."""
        return tuple(map(self._value_of, self._node.inputs)) if self.op else ()

    def _value_of(self, node: Node) -> Self:
        """The Value that points at `node`, so that `(a * b).inputs[0] is a`."""
        if node.value is None and node.time > _searched_until[0]:
            # To save time, the short cut for scalars leaves `node.value` unset. Set them all now.
            _searched_until[0] = clock()
            for x in gc.get_objects():
                if issubclass(type(x), ArrayInterface) and hasattr(x, "_node"):
                    x._node.value = x._node.value or weakref.ref(x)
        value = node.value and node.value()
        if value is None or value.node is not node:
            node.value = weakref.ref(value := self.from_node(node))
        return value

    @property
    def T(self) -> Self:
        return shapes.transpose(self)

    @property
    def mT(self) -> Self:
        return shapes.matrix_transpose(self)

    @property
    def flat(self) -> Any:
        """Its entries in a row, to read; and to write, if they are contiguous."""
        row = self.ravel()
        return row if self.strided.flags.c_contiguous else np.broadcast_to(row, row.shape)

    def tolist(self) -> Any:
        """Nested lists of scalar Values, or of floats if there is no gradient to lose."""
        if not self.requires_grad:
            return numbers_of(self).tolist()
        return [x.tolist() for x in self] if self.ndim else self

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("A scalar Value has no length, and nothing to iterate over.")
        return len(self._node.y)

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        return indexing.getitem(self, index)

    def reshape(self, *shape: Any, order: str = "C") -> Self:  # as one tuple, or spread out
        return shapes.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self, *axes: Any) -> Self:
        return shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def detach(self) -> Self:
        """A copy that is a constant: no gradient flows back through it."""
        (constant := shapes.detach(self)).label = self.label
        return constant

    def copy(self, order: str = "C") -> Self:
        return shapes.copy(self, order)

    def flatten(self, order: str = "C") -> Self:
        return shapes.copy(shapes.ravel(self, order))

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: int = -1) -> None:
        self[...] = selection.sort(self, axis)

    # These three have names of their own, so that a model with Value.tanh in it can be pickled.
    def tanh(self) -> Self:
        return elementwise.tanh(self)

    def sigmoid(self) -> Self:
        return elementwise.sigmoid(self)

    def relu(self) -> Self:
        return selection.relu(self)

    __add__, __radd__, __iadd__ = _operators(elementwise.add)
    __sub__, __rsub__, __isub__ = _operators(elementwise.subtract)
    __mul__, __rmul__, __imul__ = _operators(elementwise.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(elementwise.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(elementwise.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(elementwise.mod)
    __pow__, __rpow__, __ipow__ = _operators(elementwise.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(products.matmul)

    __neg__, __pos__ = _method(np.negative), _method(np.positive)
    __abs__ = abs = _method(np.absolute)
    exp, log, sqrt = _method(np.exp), _method(np.log), _method(np.sqrt)
    sum, mean, prod = _method(np.sum), _method(np.mean), _method(np.prod)
    max, min, var, std = _method(np.max), _method(np.min), _method(np.var), _method(np.std)
    cumsum, cumprod, clip = _method(np.cumsum), _method(np.cumprod), _method(np.clip)
    dot, trace, diagonal = _method(np.dot), _method(np.trace), _method(np.diagonal)
    squeeze, swapaxes = _method(np.squeeze), _method(np.swapaxes)
    take, repeat = _method(np.take), _method(np.repeat)
    astype, ravel = _method(np.astype), _method(np.ravel)
    real, conj, conjugate = property(_method(np.real)), _method(np.conj), _method(np.conj)
    __round__ = round = _method(np.round)

    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)
    __hash__ = object.__hash__
    __lt__, __le__ = _method(np.less), _method(np.less_equal)
    __gt__, __ge__ = _method(np.greater), _method(np.greater_equal)
    __and__ = __rand__ = _method(np.bitwise_and)
    __or__ = __ror__ = _method(np.bitwise_or)
    __invert__, any, all = _method(np.invert), _method(np.any), _method(np.all)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    nonzero = _method(np.nonzero)

    view, permute = _in_pytorch("v.reshape(shape)"), _in_pytorch("v.transpose(axes)")
    clone, unsqueeze = _in_pytorch("v.copy()"), _in_pytorch("np.expand_dims(v, axis)")
    numpy, numel, pow = _in_pytorch("v.data"), _in_pytorch("v.size"), _in_pytorch("v**n")

    __pandas_priority__ = __array_priority__ = 5000  # so that `series * v` and its kin come here

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return dispatch(self, function, args, options)

    def __array_ufunc__(self, ufunc: Any, how: str, *args: Any, **options: Any) -> Any:
        return dispatch(self, ufunc if how == "__call__" else getattr(ufunc, how), args, options)

    def item(self) -> float:
        """The one number in this Value, as a Python float."""
        if self.size != 1:
            raise ValueError(f"item: this Value has shape {self.shape}. Use .data for an array.")
        self._leave_graph(".item()")
        return self.node.y.item()

    def __bool__(self) -> bool:
        return bool(numbers_of(self, "`if` on a Value, unlike np.where(condition, a, b),"))

    def _as_plain(self, what: str, instead: str) -> Array:
        """The numbers for `float(v)` or `np.asarray(v)`, unless a gradient would be lost."""
        if self.requires_grad:
            leave = "To leave the graph, write v.data, v.item() or v.detach()."
            cause = scipy_advice() or f"{what} would lose the gradient. {instead}"
            raise TypeError(f"{cause} {leave}")
        return numbers_of(self, what)

    def __float__(self) -> float:
        what = "Turning a Value into a float, as float(v), math.exp(v) and array[0] = v do,"
        instead = "Use NumPy's functions (np.exp), and write into np.zeros(shape, like=v)."
        return float(self._as_plain(what, instead))

    def __int__(self) -> int:
        return int(self._as_plain("Turning a Value into an integer", "Use np.floor."))

    def __index__(self) -> int:
        return self._as_plain("Using a Value as a count or an index", "Use np.where.").__index__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        what = "Turning a Value into an array, as np.mean([a, b]) and array[:] = v do,"
        instead = "Write np.stack([a, b]), or `import tinygrad_edu.numpy as np`. For array.dot(v), "
        instead += "or a Series or DataFrame @ v, write np.asarray(array) @ v. "
        instead += "For array[i] = v, make the array with np.zeros(shape, like=v)."
        return np.array(self._as_plain(what, instead), dtype, copy=copy)

    @property
    def _data(self) -> Array:  # `masked_array * v` reads this, and never calls our `__rmul__`
        return self._as_plain("A masked array on the left of a Value", "Pass array.filled(0).")

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        numbers = np.asarray(numbers_of(self, "Formatting a Value"))
        return np.array2string(numbers, formatter={"all": lambda x: format(x, spec)})

    def __repr__(self) -> str:
        y, grad = self.node.y, (self._node.leaf or self._node).grad
        text = f"data={np.array2string(y, separator=', ', prefix='Value(data=') if y.ndim else y}"
        if not y.ndim and (grad is None or isinstance(grad, (np.generic, np.ndarray))):
            text += f", grad={0.0 if grad is None else grad}"
        text += "" if self.dtype == np.float64 else f", dtype={self.dtype}"
        return f"Value({text}, label={self.label!r})" if self.label else f"Value({text})"
