"""What a training run reports."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ..extras import axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass
class History:
    """The loss of each epoch: on the training batches as they came, and on the validation data."""

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)

    @property
    def best_epoch(self) -> int:
        """The index of the lowest validation loss, or with no validation, of the lowest loss."""
        return int(np.nanargmin(self.val_loss or self.loss))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The loss by epoch, on a log scale if it is positive and spans a factor of ten."""
        ax = axes(ax, "History.plot")
        for name, losses in (("training", self.loss), ("validation", self.val_loss)):
            if losses:
                marker = "." if len(losses) <= 30 else ""
                ax.plot(range(1, len(losses) + 1), losses, marker=marker, label=name)
        every = list(filter(np.isfinite, self.loss + self.val_loss))
        if every and 0 < 10 * min(every) <= max(every):
            ax.set_yscale("log")
        if self.val_loss:
            ax.legend(loc="upper right")
        ax.set(xlabel="epoch", ylabel="loss")
        ax.locator_params(axis="x", integer=True)
        return ax

    def __repr__(self) -> str:
        lasts = [f", {name}={losses[-1]:.4g}" for name, losses in vars(self).items() if losses]
        return f"History(epochs={len(self.loss)}{''.join(lasts)})"
