import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_edu as tg
from tinygrad_edu import Value, nn

X = np.sin(np.arange(8.0)).reshape(4, 2)


class Tied(nn.Module):
    def __init__(self, rng):
        self.first, self.norm, self.last = (
            nn.Linear(2, 2, rng=rng),
            nn.BatchNorm1d(2),
            nn.Linear(2, 2),
        )
        self.last.weight = self.first.weight

    def forward(self, x, power=2):
        self.hidden = self.norm(self.first(x).tanh())
        penalty = sum((p * p).sum() for p in self.parameters())
        return (self.last(self.hidden) ** power).sum() + penalty


def test_it_gives_the_gradients_of_a_model_with_those_weights_and_changes_nothing():
    model, other = Tied(0), Tied(1)
    state, attributes, parameters = model.state_dict(), dict(vars(model)), model.parameters()
    weights = {name: p.data for name, p in other.named_parameters()}
    loss, grads = tg.value_and_grad(lambda w: nn.functional_call(model, w, X, power=4))(weights)
    (expected := other(X, power=4)).backward()
    assert_allclose(loss, expected.item())
    for name, p in other.named_parameters():
        assert_allclose(grads[name], p.grad, atol=1e-12)
    assert_equal(model.state_dict(), state)
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    assert "hidden" not in vars(model) and model.first is attributes["first"]


def test_gradients_reach_what_the_weights_were_computed_from():
    layer, scale = nn.Linear(2, 1), Value(2.0)
    nn.functional_call(layer, {"weight": scale * np.ones((1, 2))}, [3, 4]).sum().backward()
    assert scale.grad == 7 and layer.bias.grad == 1 and not layer.weight.grad.any()


@pytest.mark.parametrize(
    "params, x, message",
    [
        ({"first.wieght": np.eye(2)}, X, "no .'first.wieght'"),
        ({"first.bias": [1.0]}, X, r"shape \(1,\). Pass \(2,\)"),
        ({"first.weight": np.eye(2), "last.weight": -np.eye(2)}, X, "ties"),
        ([np.eye(2)], X, "a dict"),
        ({"first.weight": np.eye(2)}, X.T, "Linear"),
    ],
)
def test_a_slip_is_named_and_leaves_the_model_whole(params, x, message):
    model = Tied(0)
    weight = model.first.weight
    with pytest.raises((TypeError, ValueError), match=message):
        nn.functional_call(model, params, x)
    assert model.first.weight is model.last.weight is weight


def test_threads_take_turns():
    model = nn.Sequential(lambda x: time.sleep(0.005) or x, nn.Linear(1, 1))
    bias = model[1].bias
    with ThreadPoolExecutor(4) as pool:
        ys = pool.map(lambda b: nn.functional_call(model, {"1.bias": [b]}, [0]).item(), range(8))
    assert list(ys) == list(range(8)) and model[1].bias is bias
