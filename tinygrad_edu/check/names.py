"""What each Node of a graph is called: in a derivation, a picture, and a student's answers."""

import itertools
from collections import Counter, defaultdict
from typing import Any

from .. import nn
from ..engine import Node, Value, ancestors
from ..nn.convolution import convolve
from ..ops.writing import overwritten

LONGEST_LABEL = 200  # characters
ONE_STEP = (nn.Conv2d.forward, nn.MaxPool2d.forward, nn.AvgPool2d.forward)


def names_of(root: Value) -> dict[Node, str]:
    """The name of each Node below `root` that a reader sees, in the order of the forward pass.

    Nodes share a name if they are the same data, such as a constant array that is used twice.
    A plain number has none, and nor has what happens inside a convolution or a pooling.

    >>> w = Value(2.0, "w")
    >>> list(names_of(Value(1.0) + 3 * w * [4, 5]).values())
    ['w', 'v1', 'v2', 'c1', 'v3', 'f']
    """
    order = ancestors(root.node, keep=lambda x: True)
    hidden = {x for node in order for x in inside(node)[1]}
    paths = _paths_in_models(order)
    labels: dict[Node, str] = {}
    for node in order:
        label = printable(paths.get(node.leaf) or (node.leaf or node).label)
        is_number = not (label or node.needs_grad or node.leaf or node.inputs or node.y.ndim)
        if not is_number and node not in hidden:
            labels[node] = label
    if not labels[root.node] and "f" not in labels.values():
        labels[root.node] = "f"

    firsts: dict[Any, Node] = {}
    same = {node: firsts.setdefault(_identity(node), node) for node in labels}
    names = _numbered({node: labels[node] for node in firsts.values()})
    return {node: names[first] for node, first in same.items()}


def inside(node: Node) -> tuple[nn.Module | None, list[Node]]:
    """The convolution or pooling whose result `node` is, if any, and the Nodes that it made."""
    module, start = node.returned_by[0] if node.returned_by else (None, 0)
    if getattr(type(module), "forward", None) not in ONE_STEP:
        return None, []
    # A write to the image is recorded when the image is next read, which may be within the call.
    made = ancestors(node, keep=lambda x: x.time > start and x.op is not overwritten)
    if isinstance(module, nn.Conv2d) and all(x.op is not convolve for x in made):
        return None, []  # only the bias trains, so the convolution itself left no record
    return module, [x for x in made[:-1] if x.inputs or x.y.ndim < 4 or x.y.dtype.kind != "f"]


def printable(label: Any, longest: int = LONGEST_LABEL) -> str:
    """`label` on one line, with unprintable characters written as Python's escapes."""
    text = str(label) if label or label == 0 else ""
    if len(text) > longest:  # similar names differ most often at one of their ends
        text = f"{text[: longest // 2]}...{text[-longest // 2 :]}"
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in text)


def _paths_in_models(order: list[Node]) -> dict[Any, str]:
    """Each parameter's name in the outermost Module that was called, unless the user gave one."""
    calls = sorted((call for node in order for call in node.returned_by), key=lambda call: call[1])
    paths: dict[Any, str] = {}
    for module in {id(module): module for module, _ in calls}.values():
        for path, parameter in module.named_parameters():
            if parameter.label in ("", path.rpartition(".")[2]):
                paths.setdefault(parameter.node.leaf, path)
    return paths


def _identity(node: Node) -> Any:
    """Equal for two Nodes of the same data, as when a constant array is used twice."""
    if node.inputs or (node.needs_grad and not node.leaf):
        return node
    numbers = node.y.shape, node.y.dtype, hash(node.y.tobytes())
    return node.leaf or node.label, node.needs_grad, numbers


def _numbered(labels: dict[Node, str]) -> dict[Node, str]:
    """A label that stands once is the name. The others are numbered: weight_1, v1, c1."""
    varying = {label for node, label in labels.items() if label and node.needs_grad}
    labels |= {x: f"{labels[x]}_const" for x in labels if labels[x] in varying and not x.needs_grad}
    counts, names = Counter(labels.values()), {}
    numbers: dict[str, Any] = defaultdict(lambda: itertools.count(1))
    for node, label in labels.items():
        letter = "v" if node.needs_grad or node.inputs else "c"  # a variable or a constant
        stem = f"{label}_" if label else letter
        free = (name for n in numbers[stem] if (name := f"{stem}{n}") not in counts)
        names[node] = label if label and counts[label] == 1 else next(free)
    return names
