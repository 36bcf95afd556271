"""How well does a small network read handwritten digits, and which ones does it get wrong?

The data is E. Alpaydin's 8 by 8 images, from the UCI repository, which come with
scikit-learn. Try: fewer hidden units, or none.
"""

import numpy as np
from lesson import panels, report, run
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tinygrad_edu as tg
from tinygrad_edu import nn, optim

SHOWN = 12  # the most mistakes to draw


def main(epochs=50):
    pixels, labels = load_digits(return_X_y=True)
    x, test_x, y, test_y = train_test_split(
        pixels / 16, labels, test_size=0.25, stratify=labels, random_state=0
    )
    model = nn.MLP([64, 64, 10], "tanh", rng=0)
    optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    tg.fit(model, x, y, nn.cross_entropy, optimizer, epochs, batch_size=32, rng=0)

    beliefs = nn.softmax(model(test_x)).data
    guesses, confidence = beliefs.argmax(axis=1), beliefs.max(axis=1)
    wrong = guesses != test_y
    report(f"accuracy on {len(test_y)} unseen digits", 1 - wrong.mean(), "96.9% to 98.0%", ".1%")
    when_right = f"< {confidence[~wrong].mean():.0%}, when right"
    report("its mean confidence when wrong", confidence[wrong].mean(), when_right, ".0%")

    figure, axes = panels(1, SHOWN, size=(10, 1.7))
    figure.suptitle(f"{wrong.sum()} mistakes in {len(test_y)} digits, and how sure the network was")
    for ax in axes:
        ax.set_axis_off()
    for ax, i in zip(axes, np.flatnonzero(wrong)):
        ax.imshow(test_x[i].reshape(8, 8), cmap="gray_r")
        ax.set_title(f"{test_y[i]} read as {guesses[i]}\n{confidence[i]:.0%}", size="small")
    return figure


if __name__ == "__main__":
    run(main, __file__)
