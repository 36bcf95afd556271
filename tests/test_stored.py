"""What a release stored still opens. Each release wrote its files in `stored/` with `store`."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tinygrad_edu import nn, optim

FOLDER = Path(__file__).with_name("stored")
RELEASES = ["0.1.0"]
X, Y = np.sin(np.arange(12.0)).reshape(6, 2), np.cos(np.arange(6.0))[:, None]


def started():
    model = nn.Sequential(nn.MLP([2, 3, 4], rng=0), nn.LayerNorm(4), nn.Linear(4, 1, rng=1))
    return model, optim.AdamW(model.parameters(), lr=0.1)


def trained(model, optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        nn.mse(model(X), Y).backward()
        optimizer.step()
    return model, optimizer


def store(release):
    model, optimizer = trained(*started(), 3)
    tg.save_weights(model, FOLDER / f"{release}.safetensors")
    (FOLDER / f"{release}.pickle").write_bytes(pickle.dumps((model, optimizer)))


def assert_trained_for(model, steps):
    expected = trained(*started(), steps)[0].state_dict()
    assert model.state_dict().keys() == expected.keys()
    for name, weights in model.state_dict().items():
        assert_allclose(weights, expected[name], rtol=1e-8)


@pytest.mark.parametrize("release", RELEASES)
def test_its_weights_load(release):
    model, _ = started()
    tg.load_weights(model, FOLDER / f"{release}.safetensors")
    assert_trained_for(model, 3)


@pytest.mark.parametrize("release", RELEASES)
def test_its_pickled_run_goes_on_where_it_stopped(release):
    model, optimizer = pickle.loads((FOLDER / f"{release}.pickle").read_bytes())
    trained(model, optimizer, 2)
    assert_trained_for(model, 5)
