"""Derivations, pictures and plots. They read a graph or a model, and never change it."""

from .explanation import explain
from .film import animate
from .picture import draw
from .plots import plot_boundary, plot_gradients
from .watching import watch

__all__ = ["animate", "draw", "explain", "plot_boundary", "plot_gradients", "watch"]
