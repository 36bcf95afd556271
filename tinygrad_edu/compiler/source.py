"""Writes simplified steps out as one Python function."""

from __future__ import annotations

import operator
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..engine.arrays import output, sealed
from ..engine.tape import Step, Tape
from ..engine.value import Value
from ..ops.op import Array, Op
from .names import Names, title_of_leaf, title_of_result
from .notation import ATOM, Text, is_flip, literal, spell
from .simplify import Steps, is_ours, values_in

LONGEST_EXPRESSION = 60  # characters; a longer one gets a line and a name of its own


class Source:
    """The function `backprop(*inputs)`, which returns `loss` and the gradients of `trained`.

    `text` is its code, and `constants` are the arrays and ops that the code refers to.
    """

    def __init__(
        self,
        tape: Tape,
        steps: Steps,
        arguments: dict[Value, str],
        loss: Value,
        grads: dict[Any, Array],
        trained: list[Value],
    ) -> None:
        results = [steps.resolve(x) for x in (loss, *(grads[leaf] for leaf in trained))]
        uses, names = _uses(steps, results), Names()
        leaves = {x for x in (*uses, *trained) if x not in steps and x not in arguments}
        self.inputs = [*arguments, *sorted(leaves, key=lambda x: x._time)]
        paths = {p: name for module in tape.modules[::-1] for name, p in module.named_parameters()}
        parameters = [
            names.give(x, arguments.get(x) or title_of_leaf(x, paths.get(x, "")))
            for x in self.inputs
        ]

        # What the user marked gets a name. So does the gradient of whatever has a name.
        titles = {
            id(steps.resolve(x)): title_of_result(x, step.op)
            for x, step in tape.items()
            if x.label or x._modules or (uses[x] > 1 and not is_flip(step))
        }
        titles[id(results[0])] = loss.label or "loss"
        owners = {id(steps.resolve(g)): steps.resolve(x) for x, g in grads.items() if x is not None}

        def statements() -> Iterator[str]:
            yield "# Forward"
            is_backward = False
            for x in filter(uses.get, steps):
                text, title = _expression(steps[x], names), titles.get(id(x))
                if is_backward and (owner := names.of(owners.get(id(x)))):
                    title = f"d_{owner}"
                is_shared = uses[x] > 1 and not (
                    is_flip(steps[x]) and text.code[:-2].isidentifier()
                )
                if title or is_shared or len(text.code) > LONGEST_EXPRESSION:
                    yield f"{names.give(x, title or title_of_result(x, steps[x].op))} = {text.code}"
                else:
                    names.inline(x, text)
                if x is results[0]:
                    is_backward = True
                    yield from ("", "# Backward")
            first, *rest = [literal(x, names).code for x in results]
            yield _wrapped(f"return {first}, [", rest, "]")

        body = textwrap.indent("\n".join(statements()), "    ")
        self.constants = names.constants
        notes = "".join(f"# {name}: {_described(x)}\n" for name, x in self.constants.items())
        header = _wrapped("def backprop(", parameters, "):")
        self.text = f"import numpy as np\n\n{notes}\n{header}\n{body}\n"

    def function(self) -> Callable[..., Any]:
        scope = {
            name: _callable(x) if isinstance(x, Op) else x for name, x in self.constants.items()
        }
        exec(compile(self.text, "<backprop.source>", "exec"), scope)
        return scope["backprop"]


def _expression(step: Step, names: Names) -> Text:
    if step.op.forward is operator.matmul and all(x.ndim <= 2 for x in step.inputs):
        a, b = map(names, step.inputs)  # on matrices `dot` is `@`, with half its overhead
        return Text(f"{a.at_least(ATOM)}.dot({b.code})")
    return spell(step, names)


def _uses(steps: Steps, results: list[Array]) -> Counter[Value]:
    """How often each Value is needed for the results. A dead one has the count 0."""
    uses = Counter(x for x in results if isinstance(x, Value))
    for result, step in reversed(steps.items()):
        if result in uses:
            uses.update(values_in((step.inputs, step.options)))
    return uses


def _wrapped(opening: str, items: list[str], closing: str) -> str:
    lines = [opening]
    for i, item in enumerate(items):
        if len(lines[-1]) + len(item) > 88:
            lines.append("    ")
        lines[-1] += item + ", " * (i < len(items) - 1)
    return "\n".join(line.rstrip() for line in lines) + closing


def _described(x: Any) -> str:
    if isinstance(x, Op):
        return f"the forward function of the op {x.name!r}"
    if isinstance(x, np.ndarray):
        return f"a constant {x.dtype} array of shape {x.shape}"
    return "an option"


def _callable(op: Op) -> Callable[..., Any]:
    """A user's function gets its inputs, and has its output converted, as in an eager call."""
    if is_ours(op):
        return op.forward

    def forward(*inputs: Array, **options: Any) -> Array:
        views = [sealed(x.view()) if isinstance(x, np.ndarray) else x for x in inputs]
        dtype = next(x.dtype for x in views if hasattr(x, "dtype"))
        return output(op.forward(*views, **options), op, dtype)

    return forward
