"""Losses. Each is a single op, whose rule is the textbook's: prediction minus target."""

import numpy as np

from ..ops.op import Array, NonDifferentiable, Op
from ..ops.products import as_rows
from ..ops.shape import SHORT_SUM
from .activations import log_softmax, sigmoid, softmax
from .inputs import as_array, as_input


def _sum_of_squares(x: Array) -> Array:
    return np.vdot(x, x) if x.size <= SHORT_SUM else (x**2).sum()


half_squared_error_op = Op(
    "half_squared_error",
    lambda a, t: _sum_of_squares(a - t) / 2,
    lambda g, y, a, t: g * (a - t),
    lambda g, y, a, t: g * (t - a),
)
mse_op = Op(
    "mse",
    lambda a, t: _sum_of_squares(a - t) / a.size,
    lambda g, y, a, t: g * 2 / a.size * (a - t),
    lambda g, y, a, t: g * 2 / a.size * (t - a),
)
binary_cross_entropy_op = Op(
    "binary_cross_entropy_with_logits",
    lambda z, t: (np.maximum(z, 0) - z * t + np.log1p(np.exp(-np.abs(z)))).sum() / z.size,
    lambda g, y, z, t: g / z.size * (sigmoid(z) - t),
    lambda g, y, z, t: g / z.size * -z,
)


def _cross_entropy(logits: Array, labels: Array) -> Array:
    return -log_softmax(logits)[np.arange(len(labels)), labels].sum() / len(labels)


def _cross_entropy_rule(g: Array, y: Array, logits: Array, labels: Array) -> Array:
    one_hot = labels[:, None] == np.arange(logits.shape[1])
    return g / len(labels) * (softmax(logits) - one_hot)


cross_entropy_op = Op("cross_entropy", _cross_entropy, _cross_entropy_rule, None)


def half_squared_error(predictions: Array, targets: Array) -> Array:
    """Half the summed squared error: the E whose gradient the delta rule follows.

    >>> print(half_squared_error([1.0, 3.0], [0.0, 0.0]))
    5.0
    """
    return half_squared_error_op(*_paired("half_squared_error", predictions, targets))


def mse(predictions: Array, targets: Array) -> Array:
    """The mean squared error of `predictions` against `targets` of the same shape, or one number.

    >>> print(mse([1.0, 3.0], 0))
    5.0
    """
    return mse_op(*_paired("mse", predictions, targets))


def binary_cross_entropy_with_logits(logits: Array, targets: Array) -> Array:
    """Mean negative log-likelihood of `targets` in [0, 1] under sigmoid(`logits`), of one shape.

    >>> print(binary_cross_entropy_with_logits([-1000.0], [1]))
    1000.0
    """
    logits, targets = _paired("binary_cross_entropy_with_logits", logits, targets)
    return binary_cross_entropy_op(logits, probabilities_op(targets))


def cross_entropy(logits: Array, labels: Array) -> Array:
    """Mean negative log-likelihood of `labels` (...,) under softmax(`logits`) (..., classes).

    >>> print(cross_entropy([[0.0, 0.0]], [1]).round(3))
    0.693
    """
    logits, labels = _predictions("cross_entropy", logits), as_array(labels, "cross_entropy")
    if not logits.ndim or labels.shape != logits.shape[:-1]:
        fix = "Put the classes on the last axis, and pass one integer per example."
        if labels.shape == logits.shape:
            fix = "If they are one-hot, pass np.array(labels).argmax(axis=-1)."
        elif labels.shape == (*logits.shape[:-1], 1):
            fix = "Pass np.array(labels)[..., 0]."
        raise ValueError(
            f"cross_entropy: logits of shape {logits.shape} need labels of shape "
            f"{logits.shape[:-1]}, not {labels.shape}. {fix}"
        )
    if logits.ndim != 2:
        logits, labels = as_rows(logits), labels.ravel()
    return cross_entropy_op(logits, _class_indices(labels, logits.shape[1]))


# These two checks are ops so that a compiled program asks them anew of every batch.
def class_indices(labels: Array, classes: int) -> Array:
    """`labels` as integers, each of which must name one of the classes."""
    least, most = labels.item(labels.argmin()), labels.item(labels.argmax())  # .min() is slower
    if labels.dtype.kind in "iu" and 0 <= least <= most < classes:
        return labels
    known = np.isin(labels, np.arange(classes))
    if known.all():
        return labels.astype(np.intp)
    raise ValueError(
        f"cross_entropy: the label {labels[~known][0]} is out of range: with {classes} logits, "
        f"labels are whole numbers from 0 to {classes - 1}. Give the model one output per class, "
        "or renumber the labels with np.unique(labels, return_inverse=True)[1]."
    )


def check_probabilities(targets: Array) -> Array:
    low, high = np.fmin.reduce(targets, None), np.fmax.reduce(targets, None)  # these skip NaN
    if low < 0 or high > 1:
        raise ValueError(
            f"binary_cross_entropy_with_logits: targets run from {low} to "
            f"{high}, out of the range 0 to 1. For labels -1 and +1, pass targets > 0."
        )
    return targets


_class_indices = NonDifferentiable(class_indices)
probabilities_op = Op("check_probabilities", check_probabilities, lambda g, y, targets: g)


def _predictions(loss: str, predictions: Array) -> Array:
    predictions = as_input(predictions, loss)
    if not predictions.size:
        raise ValueError(f"{loss}: there are no examples. Pass at least one.")
    return predictions


def _paired(loss: str, predictions: Array, targets: Array) -> tuple[Array, Array]:
    """Predictions and targets of one shape. Plain targets take the predictions' dtype."""
    a = _predictions(loss, predictions)
    t = as_input(targets, loss, a)
    if t.ndim and t.shape != a.shape:
        fix = "Give the model one output per target; for class labels, use nn.cross_entropy."
        if a.shape == (*t.shape, 1):
            index = ":, None" if t.ndim == 1 else "..., None"
            fix = f"They would broadcast. Make an array, and pass targets[{index}]."
        elif t.shape == (*a.shape, 1):
            fix = "They would broadcast. Make an array, and pass targets[..., 0]."
        raise ValueError(f"{loss}: predictions have shape {a.shape} and targets {t.shape}. {fix}")
    return a, t
