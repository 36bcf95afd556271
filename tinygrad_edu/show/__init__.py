"""Derivations, pictures and plots. They read a graph or a model, and never change it."""

from .boundary import plot_boundary
from .draw import draw
from .explanation import explain
from .film import animate
from .gradients import plot_gradients
from .watching import watch

__all__ = ["animate", "draw", "explain", "plot_boundary", "plot_gradients", "watch"]
