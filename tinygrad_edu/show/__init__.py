"""Derivations, pictures and plots. They read a graph or a model, and never change it."""

from .boundary import plot_boundary
from .gradients import plot_gradients

__all__ = ["plot_boundary", "plot_gradients"]
