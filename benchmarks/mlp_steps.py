"""One SGD step on the mean squared error of an MLP, as each framework's users would write it.

Each function takes the `Problem` and returns `step()`, and `weights()` to check the result by.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn, optim

RATE = 0.01


@dataclass
class Problem:
    sizes: list
    batch: int
    activation: str = "tanh"

    def __post_init__(self):
        rng = np.random.default_rng(0)
        self.x = rng.normal(size=(self.batch, self.sizes[0]))
        self.y = rng.normal(size=(self.batch, self.sizes[-1]))

    def __str__(self):
        return f"{'-'.join(map(str, self.sizes))} {self.activation}, batch {self.batch}"

    def model(self):
        return nn.MLP(self.sizes, self.activation, rng=0)

    def weights(self):
        return list(self.model().state_dict().values())

    def loss(self, xp, params, x, y):
        """The same network for any library `xp` that copies NumPy's names."""
        for i in range(0, len(params), 2):
            if i:
                x = xp.tanh(x) if self.activation == "tanh" else xp.maximum(x, 0)
            x = x @ params[i].T + params[i + 1]
        return xp.mean((x - y) ** 2)


PROBLEMS = [
    Problem([2, 3, 1], 1),
    Problem([2, 16, 16, 1], 100),
    Problem([64, 64, 10], 32),
    Problem([784, 128, 10], 64),
    Problem([784, 128, 10], 64, "relu"),
    Problem([784, 512, 512, 10], 256),
]


def eager(p):
    model = p.model()
    optimizer = optim.SGD(model.parameters(), RATE)

    def step():
        optimizer.zero_grad()
        nn.mse(model(p.x), p.y).backward()
        optimizer.step()

    return step, lambda: list(model.state_dict().values())


def compiled(p, native=False):
    model = p.model()
    optimizer = optim.SGD(model.parameters(), RATE)
    backprop = tg.compile(lambda x, y: nn.mse(model(x), y), native=native)

    def step():
        optimizer.zero_grad()
        backprop(p.x, p.y)
        optimizer.step()

    return step, lambda: list(model.state_dict().values())


def native(p):
    return compiled(p, native=True)


def backprop_by_hand(params, x, y, activation="tanh"):
    inputs = []
    for i in range(0, len(params), 2):
        if i:
            x = np.tanh(x) if activation == "tanh" else np.maximum(x, 0)
        inputs.append(x)
        x = x @ params[i].T + params[i + 1]
    error = x - y
    loss, delta, grads = float((error**2).sum() / error.size), 2 / error.size * error, []
    for i in range(len(params) - 2, -1, -2):
        a = inputs.pop()
        grads[:0] = delta.T @ a, delta.sum(axis=0)
        if i:
            delta = delta @ params[i] * (1 - a**2 if activation == "tanh" else a > 0)
    return loss, grads


def by_hand(p):
    params = p.weights()

    def step():
        for w, g in zip(params, backprop_by_hand(params, p.x, p.y, p.activation)[1]):
            w -= RATE * g

    return step, lambda: params


def torch_model(p):
    import torch

    layers = []
    for inputs, outputs in pairwise(p.sizes):
        layers.append(torch.nn.Linear(inputs, outputs, dtype=torch.float64))
        layers.append(torch.nn.Tanh() if p.activation == "tanh" else torch.nn.ReLU())
    model = torch.nn.Sequential(*layers[:-1])
    for w, start in zip(model.parameters(), p.weights()):
        w.data = torch.tensor(start)
    return model


def pytorch(p):
    import torch

    model, x, y = torch_model(p), torch.tensor(p.x), torch.tensor(p.y)
    optimizer = torch.optim.SGD(model.parameters(), RATE)

    def step():
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()

    return step, lambda: [w.detach().numpy() for w in model.parameters()]


def pytorch_tuned(p):
    """Plain functions and one fused update: quicker than torch.nn and torch.optim."""
    import torch
    from torch.nn.functional import linear, mse_loss

    params = [torch.tensor(w, requires_grad=True) for w in p.weights()]
    x, y, activation = torch.tensor(p.x), torch.tensor(p.y), getattr(torch, p.activation)

    def step():
        a = linear(x, *params[:2])
        for i in range(2, len(params), 2):
            a = linear(activation(a), *params[i : i + 2])
        grads = torch.autograd.grad(mse_loss(a, y), params)
        with torch.no_grad():
            torch._foreach_add_(params, grads, alpha=-RATE)

    return step, lambda: [w.detach().numpy() for w in params]


def mygrad(p):
    import mygrad as mg

    mg.turn_memory_guarding_off()  # its documented setting for speed
    params = [mg.tensor(w) for w in p.weights()]

    def step():
        p.loss(mg, params, p.x, p.y).backward()
        for w in params:
            w.data -= RATE * w.grad

    return step, lambda: [w.data for w in params]


def hips_autograd(p):
    import autograd
    import autograd.numpy as anp

    params, gradient = p.weights(), autograd.grad(lambda params: p.loss(anp, params, p.x, p.y))

    def step():
        for w, g in zip(params, gradient(params)):
            w -= RATE * g

    return step, lambda: params


def jax_jit(p, steps=1):
    """With `steps` above 1, that many run inside one compiled loop."""
    import jax

    # By default JAX hands each call to a second thread, which is also the slower way here.
    jax.config.update("jax_cpu_enable_async_dispatch", False)

    def update(params, x, y):
        loss, grads = jax.value_and_grad(lambda params: p.loss(jax.numpy, params, x, y))(params)
        return [w - RATE * g for w, g in zip(params, grads)], loss

    def loop(params, x, y):
        return jax.lax.scan(lambda params, _: update(params, x, y), params, length=steps)

    params, jitted = jax.device_put(p.weights()), jax.jit(update if steps == 1 else loop)

    def step():
        params[:], loss = jitted(params, p.x, p.y)
        loss.block_until_ready()

    return step, lambda: list(map(np.asarray, params))
