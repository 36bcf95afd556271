import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tests.helpers import peer
from tinygrad_edu import nn


def table(columns):
    return peer("pandas").DataFrame(np.sin(np.arange(12.0)).reshape(4, 3), columns=columns)


def network():
    return nn.Sequential(nn.Linear(3, 2), nn.Linear(2, 1))


def fitted(x):
    tg.fit(model := network(), x, np.ones((4, 1)), epochs=1)
    return model


@pytest.mark.parametrize("columns", [["a", "größe", ""], [2, 0, 1], [("a", 1), ("a", 2), ("b", 1)]])
def test_columns_in_any_order_give_one_prediction_also_from_a_pickle_or_a_file(columns, tmp_path):
    x = table(columns)
    model, shuffled = fitted(x), x.iloc[:, [2, 0, 1]]
    expected = model(x.to_numpy()).data
    tg.save_weights(model, tmp_path / "model")
    tg.load_weights(loaded := network(), tmp_path / "model")
    for twin in (model, loaded, pickle.loads(pickle.dumps(model)), nn.Sequential(model), model[:2]):
        assert_allclose(twin(shuffled).data, expected)
        assert_allclose(twin(x=shuffled).data, expected)
        assert_allclose(twin(shuffled.iloc[1]).data, expected[1])
        assert_allclose(twin([row for _, row in shuffled.iterrows()]).data, expected)


@pytest.mark.parametrize(
    "columns, given, message",
    [
        ("abc", "abd", r"Missing: \['c'\]. Unexpected: \['d'\]"),
        ("abc", "aab", r"Missing: \['c'\]"),
        ("aab", "aba", "repeated"),
    ],
)
def test_other_columns_are_named(columns, given, message):
    model = fitted(table(list(columns)))
    assert model(table(list(columns))).shape == (4, 1)
    with pytest.raises(ValueError, match=message):
        model(table(list(given)))


def test_going_by_position_is_not_advised_when_a_column_is_missing():
    x = table(list("abc"))
    with pytest.raises(ValueError, match=r"Select the same columns\.$"):
        fitted(x)(x[["a", "b"]])
    with pytest.raises(ValueError, match="to_numpy"):
        fitted(x)(table(list("xyz")))


def test_forward_gets_a_table_as_the_array_that_it_got_in_fit():
    class Scaled(nn.Linear):
        def forward(self, x):
            return super().forward(x / x.max()) + x[..., :1]  # pandas' max is by column

    x = table(list("abc"))
    tg.fit(model := Scaled(3, 1), x, np.ones((4, 1)), epochs=1)
    expected, shuffled = model(x.to_numpy()).data, x[list("cab")]
    rows = [row for _, row in shuffled.iterrows()]
    for y in model(shuffled), model(x=shuffled), model.forward(shuffled), model(rows):
        assert_allclose(y.data, expected)
    assert_allclose(model(rows[0]).data, model(x.to_numpy()[0]).data)


def test_a_state_dict_carries_the_column_names_beside_its_keys():
    x = table(list("abc"))
    model, twin = nn.Sequential(fitted(x)), nn.Sequential(network())
    state = pickle.loads(pickle.dumps(model.state_dict()))
    assert list(state) == list(twin.state_dict())
    with pytest.raises(ValueError):
        (other := nn.Sequential(nn.Linear(3, 1))).load_state_dict(state)
    assert other[0].input_columns is None
    twin.load_state_dict(state)
    assert_allclose(twin(x[list("cab")]).data, model(x).data)
    grads = tg.grad(lambda weights: nn.functional_call(twin, weights, x).sum())(state)
    assert grads["0.1.bias"].item() == 4


def test_a_table_with_no_columns_is_named():
    x = table(list("abc"))
    with pytest.raises(ValueError, match="no columns"):
        fitted(x)(x[[]])


class Wrapper(nn.Module):
    def __init__(self):
        self.inner = network()

    def forward(self, x):
        return self.inner(x)


@pytest.mark.parametrize(
    "make", [network, Wrapper, lambda: nn.MLP([3, 1]), lambda: nn.Linear(3, 1)]
)
def test_calling_forward_itself_also_orders_the_columns(make):
    x, model = table(list("abc")), make()
    tg.fit(model, x, np.ones((4, 1)), epochs=1)
    assert_allclose(model.forward(x[list("cab")]).data, model(x).data)


def test_the_insides_of_a_pandas_index_are_no_part_of_a_model():
    model = nn.Linear(2, 2)
    model.classes = peer("pandas").Series(["cat", "dog"]).astype("category").cat.categories
    assert not model.classes.hasnans and list(model.state_dict()) == ["weight", "bias"]
