"""`gradcheck`: is this gradient right, and if not, what is the bug?"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from .. import trees
from ..engine import Value, switched
from ..nn import Module
from ..training.progress import Progress
from .arguments import Arguments
from .faulty_line import with_faulty_line
from .faulty_op import with_faulty_op
from .graphs import UNCONNECTED, Graph
from .hand_written import HandWritten
from .report import GradientError, Report
from .user_state import restoring
from .verdict import Judge

OWN_ARRAY = (
    "f also reads the array that you passed by another route, such as its model, and the gradient "
    "counts that route too. Write gradcheck(f, wrt=arrays, grad=g), with no arguments to f or g."
)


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
    _check_call(f, args, grad, backward, wrt, order)
    arguments = Arguments(f, args, argnums, wrt)
    with (
        restoring(f, grad, backward, args, arguments.checked) as reachable,
        closing(Progress(None, unit="call")) as progress,
        switched(recording=True),
        np.errstate(all="ignore"),
    ):
        lengths = {len(x) for x in reachable if isinstance(x, (np.ndarray, Value)) and x.ndim}
        judge = Judge(np.random.default_rng(rng), progress, lengths)
        try:
            if grad or backward:
                report = _check_by_hand(f, arguments, grad, backward, judge)
            else:
                report = _check_engine(f, arguments, grad, order, judge)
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


def _check_by_hand(f: Any, args: Arguments, grad: Any, backward: Any, judge: Judge) -> Report:
    problem = HandWritten(f, args, grad, backward, judge.rng)
    if backward and _returns_cache_first(problem, judge):
        raise TypeError("gradcheck: forward returns (cache, out). Return (out, cache).")
    report = judge(problem)
    if report.fault == "shape":
        report = _or_swapped(report, problem, judge)
    elif report.verdict == "wrong" and _reads_originals(problem):
        problem.in_place = True  # is it right, if the user's own arrays move with the copies?
        if judge(problem).verdict != "wrong":
            return Report("undecided", (OWN_ARRAY,), subject=problem.subject)
        problem.in_place = False
        problem.args.move_originals(problem.split(problem.x))
    return with_faulty_line(report, problem) if report.fault not in (None, "swapped") else report


def _returns_cache_first(problem: HandWritten, judge: Judge) -> bool:
    """Whether forward returns a container and then an array, and is right the other way round."""
    outputs, rest = problem.forward(problem.x)
    if [isinstance(x, (tuple, list, dict)) for x in (*outputs, *rest)] != [True, False]:
        return False

    def turned(*args: Any) -> Any:
        return problem.f(*args)[::-1]

    try:
        return bool(judge(HandWritten(turned, problem.args, None, problem.backward, judge.rng)))
    except Exception:  # backward cannot take them that way round
        return False


def _or_swapped(report: Report, problem: HandWritten, judge: Judge) -> Report:
    """Gradients of the wrong shapes may be the right ones, in the wrong order."""
    parts, grads = problem.parts, problem.gradients(problem.x, *problem.forward(problem.x))
    misfits = [i for i, part in enumerate(parts) if grads[i].shape != part.shape]
    takers = sorted(misfits, key=lambda i: parts[i].shape)
    problem.swaps = swaps = dict(zip(takers, sorted(misfits, key=lambda i: grads[i].shape)))
    is_right, problem.swaps = judge(problem), {}
    lines = [
        f"{parts[j].name}: this is the gradient for {parts[i].name}." for i, j in swaps.items()
    ]
    findings = (*sorted(lines), "Mend their order.")
    return replace(report, fault="swapped", findings=findings) if is_right else report


def _reads_originals(problem: HandWritten) -> bool:
    """Whether f changes with the user's own arrays, while the copies that it gets stay put."""
    if problem.in_place:
        return False
    problem.args.move_originals(problem.split(problem.x * 1.001 + 1e-3))
    try:
        return problem.change(problem.x) != 0
    except Exception:  # they have left its domain, so it does read them
        return True
    finally:
        problem.args.move_originals(problem.split(problem.x))


def _check_engine(f: Any, args: Arguments, grad: Any, order: int, judge: Judge) -> Report:
    named = args.parameters() if args.in_place else args.as_leaves()
    leaves = [leaf for _, leaf in named]

    def call() -> Any:
        given = [leaf.copy() for leaf in leaves]  # f may write to its arguments
        result = f(*args.filled(given))
        if grad is None and isinstance(result, (tuple, list, dict)):
            _refuse_gradient_or_cache(result, given)
        return result

    graph = Graph(call, [(name, leaf) for name, leaf in named if leaf.requires_grad], judge.rng)
    report = with_faulty_op(judge(graph), judge, graph)
    if report and not graph.nodes:
        return Report("undecided", (UNCONNECTED,))
    if order == 2 and report:
        derivative = graph.derivative(judge.rng)
        second = with_faulty_op(judge(derivative), judge, derivative, graph)
        report = replace(second, precision=max(report.precision, second.precision))
    if frozen := sum(not leaf.requires_grad for leaf in leaves):
        report = replace(report, notes=(*report.notes, f"Frozen Values, left out: {frozen}."))
    return report


def _refuse_gradient_or_cache(result: Any, args: list[Value]) -> None:
    """To check the engine on such a result would pass the user's own gradient unseen."""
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


def _check_call(f: Any, args: Any, grad: Any, backward: Any, wrt: Any, order: Any) -> None:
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
