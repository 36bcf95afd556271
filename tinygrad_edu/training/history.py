"""What a training run reports."""

from dataclasses import dataclass, field


@dataclass
class History:
    """The loss of each epoch: on the training batches as they came, and on the validation data."""

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)

    @property
    def best_epoch(self) -> int:
        """The index of the lowest validation loss, or with no validation, of the lowest loss."""
        losses = self.val_loss or self.loss
        return losses.index(min(losses))

    def __repr__(self) -> str:
        lasts = [f", {name}={losses[-1]:.4g}" for name, losses in vars(self).items() if losses]
        return f"History(epochs={len(self.loss)}{''.join(lasts)})"
