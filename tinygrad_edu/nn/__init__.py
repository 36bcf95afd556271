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

__all__ = ["MLP", "Module", "Sequential", "functional_call"]
__all__ += ["Dropout", "Embedding", "Flatten", "Linear"]
__all__ += ["AvgPool2d", "Conv2d", "MaxPool2d"]
__all__ += ["GRUCell", "LSTMCell", "scaled_dot_product_attention"]
__all__ += ["BatchNorm1d", "BatchNorm2d", "LayerNorm"]
__all__ += ["Gaussian", "ReLU", "Sigmoid", "Tanh", "identity", "sigmoid", "tanh", "threshold"]
__all__ += ["gelu", "leaky_relu", "relu", "silu", "softplus"]
__all__ += ["log_softmax", "logsumexp", "softmax"]
__all__ += ["binary_cross_entropy_with_logits", "cross_entropy", "half_squared_error", "mse"]
