"""Can a convolutional net name the clothes in 88% of pictures that it has never seen?

python fashion_mnist.py [folder]

The data is Fashion-MNIST, by Zalando Research (Xiao, Rasul and Vollgraf; MIT licence). The folder
holds its four .gz files; the default is where `apt install dataset-fashion-mnist` puts them.
"""

import gzip
import sys
from pathlib import Path

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn, optim

FOLDER = "/usr/share/datasets/fashion-mnist"


def load(part, folder=FOLDER):
    """The images (n, 1, 28, 28) and labels (n,) of the part "train" or "t10k"."""

    def read(name, header):
        with gzip.open(Path(folder).expanduser() / f"{part}-{name}-ubyte.gz") as file:
            return np.frombuffer(file.read(), np.uint8, offset=header)

    images = read("images-idx3", header=16).reshape(-1, 1, 28, 28)
    return images / np.float32(255), read("labels-idx1", header=8)


def conv_net(dtype=np.float32, rng=0):
    options = {"dtype": dtype, "rng": np.random.default_rng(rng)}
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1, **options),
        nn.MaxPool2d(2),
        nn.ReLU(),  # before the pooling it would give the same, for four times the work
        nn.Conv2d(16, 32, 3, padding=1, **options),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 128, **options),
        nn.ReLU(),
        nn.Linear(128, 10, **options),
    )


def train(model, images, labels):
    optimizer, rng = optim.Adam(model.parameters()), np.random.default_rng(0)
    for rate in (0.002, 0.001, 0.0003):
        optimizer.lr = rate
        tg.fit(model, images, labels, nn.cross_entropy, optimizer, epochs=1, batch_size=64, rng=rng)


@tg.no_grad()
def accuracy(model, images, labels):
    guesses = [model(images[i : i + 100]).argmax(axis=-1) for i in range(0, len(images), 100)]
    return np.mean(np.concatenate(guesses) == labels)


if __name__ == "__main__":
    try:
        training, test = load("train", *sys.argv[1:2]), load("t10k", *sys.argv[1:2])
    except OSError as error:
        sys.exit(f"{error}\n\n{__doc__}")
    model = conv_net()
    print(model)
    train(model, *training)
    print(f"Test accuracy: {accuracy(model, *test):.1%} (expected at least 88%)")
