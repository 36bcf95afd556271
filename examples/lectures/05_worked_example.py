"""What goes in each blank of Waterloo's worked example, and which weight is to blame?

Two inputs, two tanh hidden units and an identity output, with E = (y - a)² / 2. A unit's delta is
its share of the blame. We give it the sign of the learning rule, so it is MINUS dE/d(net input).
Try: set a weight of the second layer to 0, and see which deltas vanish.
"""

import numpy as np
from lesson import report, run

import tinygrad_edu as tg
from tinygrad_edu import Value, nn, optim

X, Y = np.array([1.0, 0.5]), np.array([1.0])
W0 = [[0.1, 0.2], [-0.3, 0.4]]  # a row for each hidden unit
W1 = [[0.5, -0.6]]


def network():
    model = nn.MLP([2, 2, 1], activation="tanh", output="identity", bias=False)
    model.layers[0].weight.data, model.layers[1].weight.data = W0, W1
    return model


def derivation():
    """The same network with a name for every number, so that tg.explain can show its working."""
    (w00, w01), (w10, w11), (u0, u1) = (map(Value, row) for row in W0 + W1)
    in0, in1 = w00 * X[0] + w01 * X[1], w10 * X[0] + w11 * X[1]
    h0, h1 = np.tanh(in0), np.tanh(in1)
    a = u0 * h0 + u1 * h1
    E = (Y[0] - a) ** 2 / 2
    tg.label(locals())
    return tg.explain(E, wrt=w00)  # without wrt, it follows every weight


def fill_in_the_blanks():
    model = network()
    first, second = model.layers
    hidden_input = first(X)
    hidden = np.tanh(hidden_input)
    output = second(hidden)
    error = nn.half_squared_error(output, Y)
    report("hidden activations", hidden.data, [0.1973753202, -0.0996679946], ".10f")
    report("output", output.data, 0.1584884569, ".10f")
    report("E", error.data, 0.3540708386, ".10f")

    error.backward()
    report("output delta", -output.grad, 0.8415115431, ".10f")
    report("hidden deltas", -hidden_input.grad, [0.4043643818, -0.4998913273], ".10f")
    report("dE/dW1", second.weight.grad, [-0.1660936103, 0.0838717680], ".10f")

    # The lecture's own formulas, which share no derivative with autograd, give the same.
    table = tg.delta_rule(model, X, Y)
    report("dE/dW0, against the delta rule", first.weight.grad, -table[0].weight_step, ".10f")
    print(f"\n{table}\n")

    # Credit assignment: the output's delta flows back in proportion to the weights. So the unit
    # with the negative weight is told to fall, and the one with the positive weight to rise.
    report("blame at the hidden outputs / output delta", hidden.grad / output.grad, W1)

    optim.SGD(model.parameters(), lr=0.1).step()  # W += 0.1 * delta * (the weight's input)
    report("E after one step", nn.half_squared_error(model(X), Y).item(), f"< {error:.4g}")


def step_over_widrow_hoff(activation):
    """A lone unit's gradient step, divided by Widrow and Hoff's: error times input."""
    unit = nn.MLP([2, 1], output=activation, bias=False)
    unit.layers[0].weight.data = W1
    output = unit(X)
    nn.half_squared_error(output, Y).backward()
    return -unit.layers[0].weight.grad / ((Y - output.data) * X)


def main():
    print(derivation(), end="\n\n")
    fill_in_the_blanks()

    # For a linear unit, gradient descent IS the Widrow-Hoff rule. Backprop adds two things: the
    # unit's slope as a factor, and for a hidden unit, which has no target, the blame from above.
    slope = 1 / np.cosh(W1 @ X) ** 2
    report("a linear unit's step / Widrow-Hoff's", step_over_widrow_hoff("identity"), [1, 1])
    report("a tanh unit's, which is its slope", step_over_widrow_hoff("tanh"), [slope, slope])

    return tg.draw(network(), X, Y)


if __name__ == "__main__":
    run(main, __file__)
