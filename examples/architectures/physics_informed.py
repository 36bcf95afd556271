"""Can a net solve a differential equation, with no example of the solution?

A damped spring obeys u'' + 2 d u' + w**2 u = 0, with u(0) = 1 and u'(0) = 0. The loss is how far
the net is from obeying it. That loss holds second derivatives, so its gradient is a third.
"""

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn, optim

DAMPING, FREQUENCY, END = 0.5, 3.0, 3.0


def exact(t):
    w = np.sqrt(FREQUENCY**2 - DAMPING**2)
    return np.exp(-DAMPING * t) * (np.cos(w * t) + DAMPING / w * np.sin(w * t))


def derivative(f):
    """Each output depends on its own time alone, so the gradient of the sum holds every slope."""
    return tg.grad(lambda t: f(t).sum())


def solve(steps=3000):
    """The function u, for times of shape (n, 1)."""
    net = nn.MLP([1, 24, 24, 1], activation=np.sin, rng=0)

    def u(t):
        return 1 + np.tanh(t) ** 2 * net(2 * t - END)  # starts at rest at 1, whatever the net does

    velocity = derivative(u)
    acceleration = derivative(velocity)
    t = np.linspace(0, END, 40)[:, None]
    optimizer = optim.Adam(net.parameters())
    for i in range(steps):
        optimizer.lr = 0.01 * (1 - i / steps)
        optimizer.zero_grad()
        nn.mse(acceleration(t) + 2 * DAMPING * velocity(t) + FREQUENCY**2 * u(t), 0).backward()
        optimizer.step()
    return u


if __name__ == "__main__":
    u, times = solve(), np.linspace(0, END, 301)[:, None]
    found, expected = u(times).data, exact(times)
    print("   t      net    exact")
    for row in np.hstack([times, found, expected])[::30]:
        print("{:4.1f} {:8.4f} {:8.4f}".format(*row))
    print(f"Greatest error: {np.abs(found - expected).max():.1e} (expected below 1e-02)")
