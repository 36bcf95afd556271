import numpy as np
import pandas as pd
import pytest

from tinygrad_edu import Value, nn


@pytest.mark.parametrize("batch", [(), (0,), (4,), (2, 5)])
@pytest.mark.parametrize("bias", [True, False])
def test_a_layer_maps_the_last_axis(batch, bias):
    layer, x = nn.Linear(3, 2, bias, rng=0), np.random.default_rng(0).normal(size=(*batch, 3))
    if bias:
        layer.bias.data = 10
    assert layer(x).data == pytest.approx(x @ layer.weight.data.T + 10 * bias)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "x", [[[1, 0]], np.float32([[1, 0]]), pd.DataFrame({"a": [True], "b": [0]})]
)
def test_data_in_any_form_takes_the_models_dtype(x, dtype):
    model = nn.MLP([2, 3, 1], "gaussian", dtype=dtype, rng=0)
    assert model(x).dtype == dtype and model(x).item() == model(np.array([[1.0, 0.0]])).item()


def test_a_list_of_scalar_values_is_one_example():
    layer, x = nn.Linear(2, 1, rng=0), [Value(1.0), 2.0]
    layer(x).backward()
    assert x[0].grad == layer.weight.data[0, 0]


def test_weights_start_as_glorots_from_the_seed_and_differ_by_layer():
    first, second = (layer.weight.data for layer in nn.MLP([100, 100, 100], rng=1).layers)
    assert np.var(first) == pytest.approx(2 / 200, rel=0.05) and not np.any(first == second)
    assert (nn.MLP([100, 100], rng=np.random.default_rng(1)).layers[0].weight.data == first).all()
    assert nn.Linear(1, 1).weight.item() != nn.Linear(1, 1).weight.item()
    assert nn.MLP([2, 1], init=lambda rng, shape: np.ones(shape, int))([1, 2]).item() == 3


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: nn.MLP([3]), "inputs to outputs"),
        (lambda: nn.MLP([2, 0, 1]), "whole numbers"),
        (lambda: nn.MLP([2, 1], "Tanh"), "'tanh'"),
        (lambda: nn.MLP([2, 1], nn.Gaussian), "not an activation"),
        (lambda: nn.MLP([2, 1], dtype=int), "float32"),
        (lambda: nn.MLP([2, 1], init=lambda rng, shape: [1, 2]), r"\(1, 2\)"),
        (lambda: nn.MLP([2, 1])(np.ones((2, 3))), r"\(2, 3\).*2 features"),
        (lambda: nn.MLP([1, 1])(np.ones(5)), r"\(x\)\[:, None\]"),
    ],
)
def test_mistakes_name_the_cause(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
