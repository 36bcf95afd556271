"""`gradcheck`: is this gradient right, and if not, what is the bug?"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any

import numpy as np

from .. import trees
from ..engine import Value, current_mode, switched
from ..nn import Module
from ..training.progress import Progress
from .arguments import Arguments
from .faulty_line import with_faulty_line
from .graphs import WrongShape, check_engine
from .hand_written import HandWritten
from .problem import Context
from .report import GradientError, Report
from .user_state import restoring


def gradcheck(
    f: Any,
    *args: Any,
    grad: Callable[..., Any] | bool | None = None,
    backward: Callable[..., Any] | None = None,
    argnums: int | Sequence[int] | None = None,
    wrt: Any = None,
    order: int = 1,
    rng: int | np.random.Generator | None = 0,
    raise_exception: bool = True,
) -> Report:
    """Compare the gradient of `f` at `args` with finite differences. There is nothing to tune.

    To check your own NumPy gradient, pass it as `grad=`, or `grad=True` if `f` returns (loss,
    gradient), or a layer's `backward=`. Otherwise `f` gets Values, and the engine's is checked.
    `argnums` leaves the other arguments out, as data. With `wrt=` (a Module, Values, or a plain
    model's arrays), `f` takes no argument. `order=2` checks the second derivatives too.

    A report that is not "right" is raised in a `GradientError`, unless `raise_exception` is false.

    >>> gradcheck(lambda w, x: np.tanh(w @ x), np.eye(2), [0.5, -1.0]).verdict
    'right'
    >>> gradcheck(np.cos, 1.0, grad=np.sin, raise_exception=False).fault
    'sign'
    """
    __tracebackhide__ = True  # pytest then shows the user's line and the report, and not this code
    if hasattr(f, "forward") and hasattr(f, "backward") and not isinstance(f, Module):
        f, backward = f.forward, backward or (f.backward if grad is None else None)  # a layer
    _refuse_bad_call(f, args, grad, backward, wrt, order)
    arguments = Arguments(f, args, argnums, wrt)
    with (
        restoring(f, grad, backward, args, arguments.checked) as reachable,
        closing(Progress(None, unit="call")) as progress,
        switched(grad_enabled=True),
        np.errstate(all="ignore"),
    ):
        lengths = {len(x) for x in reachable if isinstance(x, (np.ndarray, Value)) and x.ndim}
        context = Context(np.random.default_rng(rng), progress, lengths)
        try:
            report = _check(f, arguments, grad, backward, order, context)
        except WrongShape as error:
            report = error.report
        except (IndexError, TypeError) as error:
            is_about_index = args and ("index" in str(error) or "indices" in str(error))
            if not is_about_index or all(x.dtype.kind == "f" for _, x in arguments.arrays()):
                raise
            raise TypeError(
                f"gradcheck: f raised {error!r}. Integers are checked as floats, so leave labels "
                "and indices out, as in argnums=0."
            ) from error
    if raise_exception and not report:
        raise GradientError(report)
    return report


def _check(f: Any, args: Arguments, grad: Any, backward: Any, order: int, context: Any) -> Report:
    if grad or backward:
        problem = HandWritten(f, args, grad, backward, context)
        report = problem.check()
        if report.fault not in (None, "swapped"):
            with suppress(Exception):  # if f cannot take Values, the verdict stands alone
                return with_faulty_line(report, problem)
        return report
    named = args.values()

    def call() -> Any:
        given = [leaf.copy() for _, leaf in named]  # f may write to its arguments
        # Run f(x) as `tg.grad` does, so that it can write Values into tinygrad_edu.numpy's zeros.
        with switched(escapes=current_mode().escapes if args.in_place else []):
            result = f(*args.with_leaves(given))
        if grad is None and isinstance(result, (tuple, list, dict)):
            _refuse_gradient_or_cache(result, given)
        return result

    return check_engine(call, named, order, context)


def _refuse_gradient_or_cache(result: Any, args: list[Value]) -> None:
    """If f returns (loss, gradient) with no grad=True, "right" would be about the engine only."""
    outputs = trees.leaves(trees.with_arrays(result if isinstance(result, dict) else (*result,)))
    sizes = Counter(np.size(y) for y in outputs)
    has_scalar_gradient = 2 <= sizes[1] <= len(args) + 1
    if sizes[1] and any(sizes[x.size] if x.size > 1 else has_scalar_gradient for x in args):
        raise TypeError(
            "gradcheck: f returned a number and an array shaped like its argument. If that is "
            "(loss, gradient), write grad=True. If both are outputs, write grad=False."
        )
    if any(y is x for y in outputs[1:] for x in args):
        raise TypeError(
            "gradcheck: f returned its own argument too. If that is (out, cache), write "
            "backward=backward. If both are outputs, write grad=False."
        )


def _refuse_bad_call(f: Any, args: Any, grad: Any, backward: Any, wrt: Any, order: Any) -> None:
    if not callable(f):
        raise TypeError(
            f"gradcheck: f is of type {type(f).__name__}, but it must be run again and again. "
            "Pass a function, as in gradcheck(lambda: nn.mse(model(x), y), wrt=model)."
        )
    if not (grad is None or isinstance(grad, bool) or callable(grad)):
        raise TypeError("gradcheck: grad must be a function of the same arguments as f, or True.")
    if backward is not None and (grad is not None or not callable(backward)):
        raise TypeError("gradcheck: backward must be a function of dout, given in place of grad=.")
    if order not in (1, 2):
        raise ValueError(f"gradcheck: order is {order!r}. Write 1 or 2.")
    if wrt is not None and args:
        raise TypeError(
            "gradcheck: with wrt=, f takes no argument. "
            "Write gradcheck(lambda: nn.mse(model(x), y), wrt=model)."
        )
    if (grad or backward) and order == 2:
        raise ValueError(
            "gradcheck: order=2 needs a function of Values, so it cannot go with grad=. Check a "
            "hand-written Hessian as gradcheck(lambda x: grad(x) @ v, x, grad=lambda x: H(x) @ v)."
        )
