"""Checks on gradients: by finite differences (start at `checker.py`), and by the delta rule."""

from .checker import gradcheck
from .delta import DeltaTable, LayerDeltas, delta_rule
from .report import GradientError, Report

__all__ = ["DeltaTable", "GradientError", "LayerDeltas", "Report", "delta_rule", "gradcheck"]
