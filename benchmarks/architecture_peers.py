"""The examples' conv net, LSTM and GPT in other libraries, as functions of a dict of weights.

Each library uses its own fused layer where it has one, and the layer's formula where it has not.
"""

import math

import autograd
import autograd.numpy as anp
import mygrad
import numpy as np
import torch
from mygrad import nnet
from torch.nn import functional


def pair(p, name):
    return p[f"{name}.weight"], p[f"{name}.bias"]


def conv_net(lib, p, x):
    for name in "03":
        x = lib.relu(lib.max_pool2d(lib.conv2d(x, *pair(p, name), padding=1), 2))
    x = lib.relu(lib.linear(x.reshape(x.shape[0], -1), *pair(p, 7)))
    return lib.linear(x, *pair(p, 9))


def lstm(lib, p, sequence):
    weights = [p[f"cell.{name}"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
    state = [lib.zeros((sequence.shape[1], weights[1].shape[1]), dtype=sequence.dtype)] * 2
    for x in sequence:
        state = lib.lstm_cell(x, state, *weights)
    return lib.linear(state[0], *pair(p, "answer"))


def gpt(lib, p, ids, heads, layers):
    def normed(x, name):
        return lib.layer_norm(x, x.shape[-1:], *pair(p, name))

    x = lib.embedding(ids, p["wte.weight"]) + p["wpe.weight"][: ids.shape[1]]
    for h in (f"h.{i}" for i in range(layers)):
        qkv = lib.linear(normed(x, f"{h}.ln_1"), *pair(p, f"{h}.attn.c_attn"))
        qkv = qkv.reshape(*ids.shape, 3, heads, -1)
        q, k, v = (qkv[:, :, i].swapaxes(1, 2) for i in range(3))
        seen = lib.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + lib.linear(seen.swapaxes(1, 2).reshape(x.shape), *pair(p, f"{h}.attn.c_proj"))
        wide = lib.linear(normed(x, f"{h}.ln_2"), *pair(p, f"{h}.mlp.c_fc"))
        x = x + lib.linear(lib.gelu(wide, approximate="tanh"), *pair(p, f"{h}.mlp.c_proj"))
    return lib.linear(normed(x, "ln_f"), p["wte.weight"])


class Torch:
    zeros, lstm_cell = torch.zeros, torch.lstm_cell

    def __getattr__(self, name):
        return getattr(functional, name)


class Formulas:
    """PyTorch's functions, written with `xp`, a library that mimics NumPy."""

    zeros = staticmethod(np.zeros)

    def __init__(self, xp):
        self.xp = xp

    def linear(self, x, weight, bias=0):
        y = self.xp.matmul(x.reshape(-1, x.shape[-1]), weight.T) + bias
        return y.reshape(*x.shape[:-1], -1)

    def conv2d(self, x, weight, bias, padding):
        # Far quicker than autograd.scipy.signal.convolve.
        (n, _, rows, columns), size = x.shape, weight.shape[-1]
        x = self.xp.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)], "constant")
        shifts = [x[:, :, i : i + rows, j : j + columns] for i, j in np.ndindex(size, size)]
        patches = self.xp.stack(shifts, axis=2).reshape(n, -1, rows * columns)
        y = self.xp.matmul(weight.reshape(len(weight), -1), patches) + bias[:, None]
        return y.reshape(n, -1, rows, columns)

    def max_pool2d(self, x, size):
        return x.reshape(*x.shape[:2], -1, size, x.shape[3] // size, size).max(axis=(3, 5))

    def relu(self, x):
        return self.xp.maximum(x, 0)

    def sigmoid(self, x):
        return 1 / (1 + self.xp.exp(-x))

    def lstm_cell(self, x, state, weight_ih, weight_hh, bias_ih, bias_hh):
        (h, c), n = state, weight_hh.shape[1]
        gates = self.linear(x, weight_ih, bias_ih) + self.linear(h, weight_hh, bias_hh)
        i, f, g, o = (gates[:, k * n : (k + 1) * n] for k in range(4))
        c = self.sigmoid(f) * c + self.sigmoid(i) * self.xp.tanh(g)
        return self.sigmoid(o) * self.xp.tanh(c), c

    def embedding(self, ids, weight):
        return weight[ids]

    def layer_norm(self, x, shape, weight, bias):
        x = x - x.mean(axis=-1, keepdims=True)
        variance = (x * x).mean(axis=-1, keepdims=True)
        return x / self.xp.sqrt(variance + x.dtype.type(1e-5)) * weight + bias

    def gelu(self, x, approximate):
        half, a, b = np.array([0.5, math.sqrt(2 / math.pi), 0.044715], x.dtype)
        return x * (half + half * self.xp.tanh(a * (x + b * x * x * x)))

    def softmax(self, x):
        powers = self.xp.exp(x - autograd.tracer.getval(x).max(axis=-1, keepdims=True))
        return powers / powers.sum(axis=-1, keepdims=True)

    def scaled_dot_product_attention(self, q, k, v, is_causal):
        future = np.triu(np.full((q.shape[2],) * 2, -np.inf, q.dtype), 1)
        scores = self.xp.matmul(q * q.dtype.type(q.shape[-1] ** -0.5), k.swapaxes(2, 3))
        return self.xp.matmul(self.softmax(scores + future), v)

    def cross_entropy(self, logits, labels):
        return -self.xp.log(self.softmax(logits)[np.arange(len(labels)), labels]).mean()


class MyGrad(Formulas):
    relu, sigmoid, softmax = map(staticmethod, (nnet.relu, nnet.sigmoid, nnet.softmax))
    cross_entropy = staticmethod(nnet.softmax_crossentropy)

    def linear(self, x, weight, bias=0):
        return super().linear(x, weight, weight.dtype.type(0) if type(bias) is int else bias)

    def conv2d(self, x, weight, bias, padding):
        return nnet.conv_nd(x, weight, stride=1, padding=padding) + bias[:, None, None]

    def max_pool2d(self, x, size):
        return nnet.max_pool(x, (size, size), size)


def loss(lib, model, p, x, labels):
    logits = model(lib, p, x)
    return lib.cross_entropy(logits.reshape(-1, logits.shape[-1]), labels.reshape(-1))


# Each returns a step of gradient descent, which returns the gradients that it used.
def pytorch(model, state, x, labels, lr):
    p = {name: torch.tensor(array, requires_grad=True) for name, array in state.items()}
    optimizer, x, labels = torch.optim.SGD(p.values(), lr), torch.tensor(x), torch.tensor(labels)

    def step():
        optimizer.zero_grad()
        loss(Torch(), model, p, x, labels).backward()
        optimizer.step()
        return [w.grad.numpy() for w in p.values()]

    return step


def my_grad(model, state, x, labels, lr):
    p = {name: mygrad.tensor(array) for name, array in state.items()}

    @mygrad.mem_guard_off  # as its documentation advises for speed
    def step():
        loss(MyGrad(mygrad), model, p, x, labels).backward()
        for w in p.values():
            w.data -= lr * w.grad
        return [w.grad for w in p.values()]

    return step


def hips_autograd(model, state, x, labels, lr):
    p = {name: array.copy() for name, array in state.items()}
    gradient = autograd.grad(lambda p: loss(Formulas(anp), model, p, x, labels))

    def step():
        grads = gradient(p)
        for name in p:
            p[name] -= lr * grads[name]
        return [grads[name] for name in p]

    return step
