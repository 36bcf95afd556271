"""Writes simplified steps out as one Python function, with names that a reader can follow."""

from __future__ import annotations

import keyword
import operator
import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.arrays import output, sealed
from ..engine.tape import Step, Tape
from ..engine.value import Value
from ..ops.op import Array, Op
from .notation import ATOM, Text, literal, spell
from .simplify import Steps, is_ours, values_in

LONGEST_EXPRESSION = 60  # characters; a longer one gets a line and a name of its own


class Source:
    """The function `backprop(*inputs)`, which returns `loss` and the gradients of `trained`.

    `text` is its code, and `constants` are the arrays and functions that the code refers to.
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
        self.constants: dict[str, Any] = {}
        self._texts: dict[int, Text] = {}
        self._taken = Counter(["np", "backprop"])
        results = [steps.resolve(x) for x in (loss, *(grads[leaf] for leaf in trained))]
        uses = _uses(steps, results)

        outer = {x for x in (*uses, *trained) if x not in steps and x not in arguments}
        self.inputs = [*arguments, *sorted(outer, key=lambda x: x._time)]
        paths = {p: name for m in tape.modules[::-1] for name, p in m.named_parameters()}
        names = [self._name(x, arguments.get(x) or _title(x, paths)).code for x in self.inputs]

        # What the user marked has a name, and so has its gradient. The rest may stay inline.
        marked = {
            steps.resolve(x): _title(x, {}, step.op)
            for x, step in tape.items()
            if (x.label or x._modules or uses[x] > 1) and isinstance(steps.resolve(x), Value)
        }
        if isinstance(results[0], Value):
            marked[results[0]] = loss.label or "loss"
        owners = {id(steps.resolve(g)): steps.resolve(x) for x, g in grads.items() if x is not None}

        sections: list[list[str]] = [["# Forward"], ["", "# Backward"]]
        is_backward = False
        for x, step in steps.items():
            if uses[x]:
                text = self._expression(step)
                owner = self._texts.get(id(owners.get(id(x))), Text("")).code
                title = f"d_{owner}" if owner.isidentifier() and is_backward else marked.get(x)
                if title or uses[x] > 1 or len(text.code) > LONGEST_EXPRESSION:
                    name = self._name(x, title or _title(x, {}, step.op))
                    sections[is_backward].append(f"{name.code} = {text.code}")
                else:
                    self._texts[id(x)] = text
            is_backward |= x is results[0]

        first, *rest = [literal(x, self._spell).code for x in results]
        returned = _wrapped(f"return {first}, [", rest, "]", 4)
        body = "\n".join(f"    {line}".rstrip() for line in [*sections[0], *sections[1], returned])
        notes = "".join(f"# {name}: {_described(x)}\n" for name, x in self.constants.items())
        header = _wrapped("def backprop(", names, "):", 0)
        self.text = f"import numpy as np\n\n{notes}\n{header}\n{body}\n"

    def function(self) -> Callable[..., Any]:
        scope = {
            name: _callable(x) if isinstance(x, Op) else x for name, x in self.constants.items()
        }
        exec(compile(self.text, "<backprop.source>", "exec"), scope)
        return scope["backprop"]

    def _expression(self, step: Step) -> Text:
        if step.op.forward is operator.matmul and all(x.ndim <= 2 for x in step.inputs):
            a, b = map(self._spell, step.inputs)  # on matrices `dot` is `@`, with half its overhead
            return Text(f"{a.at_least(ATOM)}.dot({b.code})")
        return spell(step, self._spell)

    def _spell(self, x: Any) -> Text:
        if id(x) not in self._texts:
            self.constants[self._name(x, x.name if isinstance(x, Op) else "constant").code] = x
        return self._texts[id(x)]

    def _name(self, x: Any, title: str) -> Text:
        """Give `x` an identifier that is like `title`, and is nothing else's."""
        letters = unicodedata.normalize("NFKC", str(title))[:40]
        stem = "".join(c if f"_{c}".isidentifier() else "_" for c in letters).strip("_")
        name = stem = stem if stem.isidentifier() and not keyword.iskeyword(stem) else f"v_{stem}"
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] += 1
        self._texts[id(x)] = Text(name)
        return Text(name)


def _uses(steps: Steps, results: list[Array]) -> Counter[Value]:
    """How often each Value is needed for the results. A dead one has the count 0."""
    uses = Counter(x for x in results if isinstance(x, Value))
    for result, step in reversed(steps.items()):
        if result in uses:
            uses.update(values_in((step.inputs, step.options)))
    return uses


_NOUNS = {"add": "total", "subtract": "difference", "multiply": "product", "divide": "ratio"}


def _title(x: Value, paths: dict[Value, str], op: Op | None = None) -> str:
    path = paths.get(x, "")
    if path.endswith(x.label) and path:
        return path
    if x.label or op is None:
        return x.label or "leaf"
    return x._modules[0][0].lower() if x._modules else _NOUNS.get(op.name, op.name)


def _wrapped(opening: str, items: list[str], closing: str, indent: int) -> str:
    lines = [opening]
    for i, item in enumerate(items):
        if len(lines[-1]) + len(item) > 92:
            lines.append(" " * (indent + 4))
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
