"""Which logical function do Minnesota's two fixed networks compute?

Both are 2-3-1 with no biases. Their units are so steep that they act as logic gates.
Try: guess the answer from the hidden units first. Then lower the steepness until it fails.
"""

import numpy as np
from lesson import panels, report, run

import tinygrad_edu as tg
from tinygrad_edu import nn

X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
GATES = {"0001": "AND", "0111": "OR", "0110": "XOR", "1110": "NAND", "1000": "NOR", "1001": "XNOR"}
WEIGHTS = {
    "A": (
        [[-0.937564, -1.09841], [-9.95589, 3.85642], [3.79034, -10.1737]],
        [[-13.2328, 6.06398, 6.04958]],
    ),
    "B": (
        [
            [-1.196538262126091, -0.8796120440036393],
            [-9.222528381458348, 3.637813962288577],
            [3.633609140128183, -8.883333887824766],
        ],
        [[-13.8761692810796, 5.999907050231006, 6.165721544099243]],
    ),
}


def f2(x):
    # Written as 1 / (1 + exp(-z)) this overflows, for z falls below -1000. nn.sigmoid does not.
    return nn.sigmoid(100 * (x - 0.5))


def truth_table(outputs):
    """The answers to 00, 01, 10 and 11, as a text of four bits."""
    return "".join("1" if output > 0.5 else "0" for output in outputs)


def main():
    figure, axes = panels(1, 2, size=(10, 4.5))
    for ax, (name, weights) in zip(axes, WEIGHTS.items()):
        model = nn.MLP([2, 3, 1], activation=f2, output=f2, bias=False)
        model.layers[0].weight.data, model.layers[1].weight.data = weights

        outputs = model(X).data[:, 0]
        expected = [1.92875e-22, 1, 1, 1.92875e-22]
        report(f"{name}: outputs on 00, 01, 10, 11", outputs, expected, ".6g")
        report(f"{name}: the function", GATES.get(truth_table(outputs), "another"), "XOR")

        # One hidden unit never fires. The others each detect one pattern, and the output ORs them.
        hidden = f2(model.layers[0](X)).data
        tables = " ".join(truth_table(unit) for unit in hidden.T)
        report(f"{name}: the hidden units' truth tables", tables, "0000 0100 0010")

        tg.plot_boundary(model, X, [0, 1, 1, 0], ax).set_title(f"network {name}")
    return figure


if __name__ == "__main__":
    run(main, __file__)
