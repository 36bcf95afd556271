"""Calling a model with other weights than its own."""

from collections.abc import Mapping
from contextlib import ExitStack
from threading import RLock
from typing import Any

import numpy as np

from ..engine import Value, as_value
from .inputs import as_array
from .members import is_parameter, stand_ins
from .module import Module
from .state import aliases, by_name

_swapping = RLock()  # or one thread would take another's weights for the model's own


def functional_call(model: Module, params: Mapping[str, Any], /, *args: Any, **options: Any) -> Any:
    """`model(*args, **options)`, with `params` in the place of the weights of the same names.

    Gradients flow to `params`. The model is left as it was, with its running statistics.

    >>> from tinygrad_edu import nn
    >>> weights = {"weight": [[1, 10]], "bias": [100]}
    >>> functional_call(nn.Linear(2, 1), weights, [3, 4]).item()
    143.0
    """
    if not isinstance(model, Module) or not isinstance(params, Mapping):
        raise TypeError("functional_call: pass a Module and a dict, as in (model, {'bias': b}, x).")
    with _swapping:
        return _call_swapped(model, params, args, options)


def _call_swapped(model: Module, params: Mapping[str, Any], args: Any, options: Any) -> Any:
    named = by_name(model)
    if unknown := [name for name in params if name not in named]:
        raise ValueError(f"functional_call: the model has no {unknown}. See model.state_dict().")
    new = {}
    for tied, names in aliases(named):
        own, given = tied[0].x, [name for name in names if name in params]
        if any(not _are_same(params[name], params[given[0]]) for name in given):
            raise ValueError(f"functional_call: the model ties {given} together. Pass only one.")
        if given:
            new[names[0]] = _stand_in(given[0], params[given[0]], own)
        elif isinstance(own, np.ndarray) and own.flags.writeable:
            new[names[0]] = own.copy()  # forward may write to it
    with ExitStack() as undo:
        for module in model.modules():
            undo.callback(_restore, module, dict(vars(module)))
        weights = {id(x) for name, x in new.items() if is_parameter(named[name][0].x)}
        undo.callback(stand_ins.reset, stand_ins.set(stand_ins.get() | weights))
        for name, x in new.items():
            for place in named[name]:
                undo.callback(place.put, place.x)
                place.put(x)
        return model(*args, **options)


def _stand_in(name: str, given: Any, own: Any) -> Any:
    x = as_array(given, f"functional_call: {name}")
    if x.shape != own.shape:
        raise ValueError(f"functional_call: {name!r} has shape {x.shape}. Pass {own.shape}.")
    return as_value(x) if isinstance(own, Value) else x


def _are_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) is np.ndarray and np.array_equal(a, b, equal_nan=True))


def _restore(module: Module, attributes: dict[str, Any]) -> None:
    for name in vars(module).keys() - attributes.keys() - {"_roles"}:
        del vars(module)[name]
    vars(module).update(attributes)
