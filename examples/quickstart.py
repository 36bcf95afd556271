"""Can one small engine learn XOR, agree with the delta rule, and read handwritten digits?

The digits are the UCI optical digits (E. Alpaydin and C. Kaynak) that scikit-learn ships.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tinygrad_edu as tg
from tinygrad_edu import nn, optim


def learn_xor():
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [[0], [1], [1], [0]]
    model = nn.MLP([2, 4, 1], activation="tanh", rng=0)

    print("Before training, on x = [1, 0]: the delta rule beside autograd")
    print(tg.delta_rule(model, x[2], y[2]))

    tg.fit(model, x, y, epochs=500, rng=0)
    outputs = model(x).data.ravel()
    print(f"\nXOR: {outputs.round(2) + 0}, expected [0. 1. 1. 0.]")
    return outputs


def learn_digits():
    images, labels = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(
        images / 16, labels, test_size=0.25, stratify=labels, random_state=0
    )
    model = nn.MLP([64, 64, 10], activation="tanh", rng=0)
    optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    tg.fit(model, x, y, nn.cross_entropy, optimizer, epochs=50, batch_size=32, rng=0)

    accuracy = np.mean(model(x_test).argmax(axis=1) == y_test)
    print(f"Digits: {accuracy:.1%} of {len(y_test)} held-out images right, expected at least 97%")
    return accuracy


if __name__ == "__main__":
    learn_xor()
    learn_digits()
