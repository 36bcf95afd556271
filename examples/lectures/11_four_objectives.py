"""Waterloo names four objectives for learning. How do their answers differ on the same data?

Least squares, maximum likelihood and maximum a posteriori (MAP) each pick one set of weights.
Bayesian learning keeps them all, weighed by how probable they are, and so gives error bars.
Try: a narrower PRIOR, or data inside the gap.
"""

import numpy as np
from lesson import panels, report, run
from scipy.optimize import minimize

import tinygrad_edu as tg
from tinygrad_edu import Value, nn, optim

NOISE, PRIOR = 0.2, 2.0  # the standard deviations of the data's noise, and of a weight
X = np.concatenate([np.linspace(-3, -1, 15), np.linspace(1, 3, 15)])
Y = np.tanh(2 * X + 3) - np.tanh(X - 2) + np.random.default_rng(0).normal(0, NOISE, X.shape)
GRID = np.linspace(-5, 5, 101)
START = np.array([1.0, 1.0, 1.0, 1.0, -1.0, -1.0, 0.0])


def network(w, x):
    return w[2] * np.tanh(w[0] * x + w[1]) + w[5] * np.tanh(w[3] * x + w[4]) + w[6]


def line(w, x):
    return w[0] * x + w[1]


def surprise(deviations, spread):
    """Minus the log of the probability density of `deviations`, under a Gaussian about 0."""
    return np.sum(0.5 * (deviations / spread) ** 2 + np.log(spread * np.sqrt(2 * np.pi)))


def best(objective, start):
    return minimize(tg.value_and_grad(objective), start, jac=True, tol=1e-10).x


def bayes(model, start):
    """The MAP weights, and the standard deviation of the model's output at each point of GRID.

    This is Laplace's method: a Gaussian with the posterior's peak and curvature stands in for the
    posterior. For a linear model that is exact, and for a network an approximation.
    """

    def posterior_surprise(w):
        return surprise(model(w, X) - Y, NOISE) + surprise(w, PRIOR)

    w = best(posterior_surprise, start)
    covariance = np.linalg.inv(tg.hessian(posterior_surprise)(w))
    sensitivity = tg.jacobian(model)(w, GRID)
    return w, np.sqrt(np.diag(sensitivity @ covariance @ sensitivity.T))


def with_l2_penalty(strength):
    w = Value(START)
    optimizer = optim.SGD([w], lr=0.01, momentum=0.9, weight_decay=strength)
    for _ in range(5000):
        optimizer.zero_grad()
        nn.half_squared_error(network(w, X), Y).backward()
        optimizer.step()
    return w.data


def main():
    # 1. Least squares.
    least = best(lambda w: nn.half_squared_error(network(w, X), Y), START)

    # 2. Maximum likelihood also learns the noise, by its log so that it stays positive.
    def data_surprise(v):
        return surprise(network(v[:-1], X) - Y, np.exp(v[-1]))

    *likeliest, log_noise = best(data_surprise, [*START, 0])
    report("maximum likelihood gives the least-squares weights", likeliest, least, ".3f")
    residual = np.sqrt(nn.mse(network(least, X), Y))
    report("and its noise is their RMS error", np.exp(log_noise), residual)

    # 3. A Gaussian prior on the weights is an L2 penalty of strength (noise / prior)².
    probable, bars = bayes(network, START)
    penalized = with_l2_penalty((NOISE / PRIOR) ** 2)
    report("MAP gives the L2 penalty's weights", probable, penalized, ".3f")

    # 4. Bayesian learning is unsure where it has seen nothing.
    in_gap, in_data = np.interp([0, 2], GRID, bars)
    report("error bar in the gap / among the data", in_gap / in_data, "> 1")

    # For a line, the textbook has the posterior in closed form.
    line_weights, line_bars = bayes(line, [0, 0])
    data, grid = np.vander(X, 2), np.vander(GRID, 2)
    covariance = np.linalg.inv(data.T @ data / NOISE**2 + np.eye(2) / PRIOR**2)
    report("a line: the posterior mean", line_weights, covariance @ data.T @ Y / NOISE**2, ".6f")
    exact_bars = np.sqrt(np.diag(grid @ covariance @ grid.T))
    report("a line: error bars at -5, 0 and 5", line_bars[::50], exact_bars[::50], ".6f")

    figure, axes = panels(1, 4, sharey=True)
    answers = {
        "least squares": (least, 0),
        "max. likelihood ± 2 noise": (likeliest, np.exp(log_noise)),
        "MAP": (probable, 0),
        "Bayesian ± 2 s.d.": (probable, bars),
    }
    for ax, (title, (w, spread)) in zip(axes, answers.items()):
        curve = network(w, GRID)
        ax.plot(X, Y, ".", color="0.4")
        ax.plot(GRID, curve)
        ax.fill_between(GRID, curve - 2 * spread, curve + 2 * spread, alpha=0.25)
        ax.set(title=title, xlabel="x")
    return figure


if __name__ == "__main__":
    run(main, __file__)
