"""The parts of a neural network: Modules, layers, activations and losses."""

from .activations import (
    Gaussian,
    gelu,
    identity,
    leaky_relu,
    log_softmax,
    logsumexp,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
    threshold,
)
from .attention import scaled_dot_product_attention
from .convolution import AvgPool2d, Conv2d, MaxPool2d
from .layers import MLP, Dropout, Embedding, Flatten, Linear, ReLU, Sequential, Sigmoid, Tanh
from .losses import binary_cross_entropy_with_logits, cross_entropy, half_squared_error, mse
from .module import Module, functional_call
from .normalization import BatchNorm1d, BatchNorm2d, LayerNorm
from .recurrent import GRUCell, LSTMCell

__all__ = [
    "MLP",
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "GRUCell",
    "Gaussian",
    "LSTMCell",
    "LayerNorm",
    "Linear",
    "MaxPool2d",
    "Module",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Tanh",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "functional_call",
    "gelu",
    "half_squared_error",
    "identity",
    "leaky_relu",
    "log_softmax",
    "logsumexp",
    "mse",
    "relu",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
    "threshold",
]
