"""The training loop, with the checks and the recovery that a hand-written one tends to lack."""

from .history import History
from .loop import fit

__all__ = ["History", "fit"]
