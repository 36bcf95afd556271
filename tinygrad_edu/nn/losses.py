"""Losses. Each is a single op, whose rule is the textbook's: prediction minus target."""

import numpy as np

from ..ops.op import Array, Op
from ..ops.products import as_rows
from ..ops.shape import SHORT_SUM
from .activations import log_softmax, sigmoid, softmax
from .inputs import as_array, as_input, checked_indices


def _sum_of_squares(x: Array) -> Array:
    """`vdot` is quicker, but on a long array `sum` has less rounding error."""
    return np.vdot(x, x) if x.size <= SHORT_SUM else (x**2).sum()


def _one_hot(labels: Array, classes: int) -> Array:
    return labels[:, None] == np.arange(classes)


# `a` stands for the predictions, `z` for logits and `t` for the targets.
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
cross_entropy_op = Op(
    "cross_entropy",
    lambda z, labels: -log_softmax(z)[np.arange(len(z)), labels].sum() / len(z),
    lambda g, y, z, labels: g / len(z) * (softmax(z) - _one_hot(labels, z.shape[1])),
    None,
)


def half_squared_error(predictions: Array, targets: Array) -> Array:
    """Half the summed squared error: the E whose gradient the delta rule follows.

    >>> print(half_squared_error([1.0, 3.0], [0.0, 0.0]))
    5.0
    """
    return half_squared_error_op(*_checked_pair("half_squared_error", predictions, targets))


def mse(predictions: Array, targets: Array) -> Array:
    """The mean squared error of `predictions` against `targets` of the same shape, or one number.

    >>> print(mse([1.0, 3.0], 0))
    5.0
    """
    return mse_op(*_checked_pair("mse", predictions, targets))


def binary_cross_entropy_with_logits(logits: Array, targets: Array) -> Array:
    """Mean negative log-likelihood of `targets` in [0, 1] under sigmoid(`logits`), of one shape.

    >>> print(binary_cross_entropy_with_logits([-1000.0], [1]))
    1000.0
    """
    logits, targets = _checked_pair("binary_cross_entropy_with_logits", logits, targets)
    return binary_cross_entropy_op(logits, probabilities_op(targets))


def cross_entropy(logits: Array, labels: Array) -> Array:
    """Mean negative log-likelihood of `labels` (...,) under softmax(`logits`) (..., classes).

    >>> print(cross_entropy([[0.0, 0.0]], [1]).round(3))
    0.693
    """
    logits = _checked_predictions("cross_entropy", logits)
    labels = as_array(labels, "cross_entropy")
    if not logits.ndim or labels.shape != logits.shape[:-1]:
        fix = "First pass the scores, with classes last and no argmax; then one label per example."
        if labels.shape == logits.shape and (labels.ndim > 1 or labels.sum() == 1):
            fix = "If they are one-hot, pass np.array(labels).argmax(axis=-1)."
        elif labels.shape == (*logits.shape[:-1], 1):
            fix = "Pass np.array(labels)[..., 0]."
        raise ValueError(
            f"cross_entropy: logits of shape {logits.shape} need labels of shape "
            f"{logits.shape[:-1]}, not {labels.shape}. {fix}"
        )
    if logits.ndim != 2:
        logits, labels = as_rows(logits), labels.ravel()
    fix = "Give the model one output per class, or pass np.unique(labels, return_inverse=True)[1]."
    labels = checked_indices(labels, logits.shape[1], what="cross_entropy: the label", fix=fix)
    return cross_entropy_op(logits, labels)


def _check_probabilities(targets: Array) -> Array:
    if ((targets < 0) | (targets > 1)).any():
        raise ValueError(
            f"binary_cross_entropy_with_logits: targets run from {np.nanmin(targets)} to "
            f"{np.nanmax(targets)}, out of the range 0 to 1. For -1 and +1, pass targets > 0."
        )
    return targets


# The check is an op, so that a compiled program makes it on every batch.
probabilities_op = Op("check_probabilities", _check_probabilities, lambda g, y, targets: g)


def _checked_predictions(loss: str, predictions: Array) -> Array:
    predictions = as_input(predictions, loss)
    if not predictions.size:
        raise ValueError(f"{loss}: there are no examples. Pass at least one.")
    return predictions


def _checked_pair(loss: str, predictions: Array, targets: Array) -> tuple[Array, Array]:
    """Both as arrays or Values. Shapes (32, 1) and (32,) would broadcast, so they are refused."""
    a = _checked_predictions(loss, predictions)
    t = as_input(targets, loss, like=a)
    if t.ndim and t.shape != a.shape:
        fix = "Give the model one output per target; for class labels, use nn.cross_entropy."
        if a.shape == (*t.shape, 1):
            index = ":, None" if t.ndim == 1 else "..., None"
            fix = f"They would broadcast. Make an array, and pass targets[{index}]."
        elif t.shape == (*a.shape, 1):
            fix = "They would broadcast. Make an array, and pass targets[..., 0]."
        raise ValueError(f"{loss}: predictions have shape {a.shape} and targets {t.shape}. {fix}")
    return a, t
