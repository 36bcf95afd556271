"""Calling a model with other weights than its own."""

from collections.abc import Mapping
from typing import Any

from .inputs import as_input
from .members import children, members
from .module import Module


def functional_call(model: Module, params: Mapping[str, Any], /, *args: Any, **options: Any) -> Any:
    """`model(*args, **options)`, with `params` in the place of the weights of the same names."""
    own = dict(members(model, shared=True))
    new = {id(own[name]): as_input(x, name, own[name]) for name, x in params.items()}
    holders = [vars(module) for module in model.modules()]
    old = [(h, key, x) for h in holders for key, x in children(h) if id(x) in new]
    try:
        for holder, key, x in old:
            holder[key] = new[id(x)]
        return model(*args, **options)
    finally:
        for holder, key, x in old:
            holder[key] = x
