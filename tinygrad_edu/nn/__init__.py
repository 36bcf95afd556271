"""The parts of a neural network: Modules, layers, activations and losses."""

from .activations import (
    Gaussian,
    identity,
    log_softmax,
    logsumexp,
    relu,
    sigmoid,
    softmax,
    softplus,
    tanh,
    threshold,
)
from .linear import MLP, Linear
from .losses import binary_cross_entropy_with_logits, cross_entropy, half_squared_error, mse
from .module import Module

__all__ = [
    "MLP",
    "Gaussian",
    "Linear",
    "Module",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "half_squared_error",
    "identity",
    "log_softmax",
    "logsumexp",
    "mse",
    "relu",
    "sigmoid",
    "softmax",
    "softplus",
    "tanh",
    "threshold",
]
