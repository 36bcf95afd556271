"""Checks on gradients, by the closed-form delta rule and by finite differences."""

from .delta import DeltaTable, LayerDeltas, delta_rule

__all__ = ["DeltaTable", "LayerDeltas", "delta_rule"]
