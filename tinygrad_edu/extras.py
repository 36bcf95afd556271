"""The libraries that only pictures and native code need. They are imported on use."""

import importlib
from typing import Any


def extra(module: str, who: str, name: str = "show") -> Any:
    """Import a `module` of the extra `name`, or tell the caller of `who` how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{who} needs {module.partition('.')[0]}, which is not installed. In your clone of "
            f'tinygrad_edu, run: pip install ".[{name}]"',
            name=error.name,
        ) from error


def axes(ax: Any, who: str) -> Any:
    """The matplotlib Axes to draw on: `ax`, or if that is None, those of a new figure."""
    if ax is None:
        return extra("matplotlib.pyplot", who).subplots(layout="constrained")[1]
    if not isinstance(ax, extra("matplotlib.axes", who).Axes):
        raise TypeError(f"{who}: ax is a {type(ax).__name__}. Pass one matplotlib Axes, or None.")
    return ax
