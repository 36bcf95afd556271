"""Slips that would train the wrong thing in silence are named, and their look-alikes allowed."""

import pickle

import numpy as np
import pandas as pd
import pytest

import tinygrad_edu as tg
from tests.helpers import peer
from tinygrad_edu import Value, nn, optim

X = np.random.default_rng(0).normal(size=(20, 2))
LABELS = (X[:, 0] > 0).astype(int)
TABLE, TARGETS = pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame(2 * X, columns=["c", "d"])
GLOBAL_LAYER = nn.Linear(2, 2, rng=1)


def through_global_layer(x):
    return GLOBAL_LAYER(x)


def fit(model, x=X, y=X, **options):
    return tg.fit(model, x, y, epochs=2, rng=0, **options)


def test_an_optimizer_that_holds_a_replaced_layer_is_refused():
    model = nn.MLP([2, 3, 2], rng=0)
    optimizer = optim.Adam(model.parameters())
    model.layers[1] = nn.Linear(3, 2)
    with pytest.raises(ValueError, match="no longer matches.*'layers.1."):
        fit(model, optimizer=optimizer)


def test_an_optimizer_that_is_older_than_a_layer_is_refused():
    model = nn.MLP([2, 2], rng=0)
    optimizer = optim.Adam(model.parameters())
    model.layers.append(nn.Linear(2, 2))
    with pytest.raises(ValueError, match="no longer matches.*'layers.1."):
        fit(model, optimizer=optimizer)


def test_a_layer_that_the_model_uses_but_does_not_hold_is_refused():
    class Leaky(nn.Linear):
        def forward(self, x):
            return globals()["through_global_layer"](super().forward(x))  # no walk can see it

    with pytest.raises(ValueError, match="neither trained nor saved"):
        fit(Leaky(2, 2))


def test_one_example_left_over_for_batch_norm_is_blamed_on_the_batch_size():
    with pytest.raises(ValueError, match=r"no variance\. To train, choose a batch_size"):
        tg.fit(nn.BatchNorm1d(1), np.arange(33)[:, None], np.ones((33, 1)))


def test_one_part_may_train_alone():
    model = nn.MLP([2, 3, 2], rng=0)
    optimizer, before = optim.Adam(model.layers[1].parameters()), model.state_dict()
    model.load_state_dict(before)  # which makes no parameter younger
    fit(model, optimizer=optimizer)
    optimizer, model = pickle.loads(pickle.dumps((optimizer, model)))
    fit(model, optimizer=optimizer)
    moved = [name for name, w in model.state_dict().items() if (w != before[name]).any()]
    assert moved == ["layers.1.weight", "layers.1.bias"]


def test_a_loss_may_use_another_network_and_an_optimizer_may_serve_two():
    model, critic, other = (nn.Linear(2, 2, rng=seed) for seed in range(3))
    optimizer = optim.SGD(model.parameters() + other.parameters(), 0.1)
    history = fit(model, loss=lambda a, t: nn.mse(critic(a), critic(t)), optimizer=optimizer)
    assert history.loss[1] < history.loss[0]


@pytest.mark.parametrize("make", [lambda: nn.Linear(2, 2), lambda: Value(np.ones(2))])
def test_a_parameter_that_the_first_call_makes_is_refused_until_that_call_is_made(make):
    class Lazy(nn.Linear):
        late = None

        def forward(self, x):
            if self.late is None:
                self.late = make()
            y = super().forward(x)
            return self.late(y) if callable(self.late) else self.late * y

    model = Lazy(2, 2)
    with pytest.raises(ValueError, match="forward made the parameter 'late"):
        fit(model)
    model(X)
    before = model.state_dict()
    fit(model)
    assert all((w != before[name]).all() for name, w in model.state_dict().items())


def test_a_layer_that_is_made_anew_at_every_call_is_refused():
    class Forgetful(nn.Linear):
        def forward(self, x):
            return nn.Linear(2, 2)(super().forward(x))

    with pytest.raises(ValueError, match="a new Linear at every call"):
        fit(Forgetful(2, 2))


def test_a_state_that_forward_starts_afresh_is_no_parameter():
    class FromZero(nn.Linear):
        def forward(self, x):
            self.state = Value(np.zeros(2))
            self.state = self.state + super().forward(x)
            return self.state

    assert fit(FromZero(2, 2, rng=0)) == fit(nn.Linear(2, 2, rng=0))


def test_a_value_made_in_forward_is_no_parameter():
    class FromZero(nn.Linear):
        def forward(self, x):
            return Value(np.zeros(2)) + super().forward(Value(x))

    assert fit(FromZero(2, 2, rng=0)) == fit(nn.Linear(2, 2, rng=0))


@pytest.mark.parametrize(
    "last, loss, y",
    [
        (nn.softmax, nn.cross_entropy, LABELS),
        (lambda z: nn.softmax(z)[:, None], nn.cross_entropy, LABELS[:, None]),
        (nn.Sigmoid(), nn.cross_entropy, LABELS),
        (lambda z: nn.sigmoid(z)[:, 0], nn.binary_cross_entropy_with_logits, LABELS),
        (nn.sigmoid, lambda a, t: 2 * nn.binary_cross_entropy_with_logits(a, t), X > 0),
    ],
)
def test_probabilities_given_to_a_loss_on_logits_are_refused(last, loss, y):
    with pytest.raises(ValueError, match="takes logits.*Remove the (softmax|sigmoid)"):
        fit(nn.Sequential(nn.Linear(2, 2), last), y=y, loss=loss)


@pytest.mark.parametrize("last", [nn.log_softmax, lambda z: 10 * nn.sigmoid(z)])
def test_other_logits_are_allowed(last):
    history = fit(nn.Sequential(nn.Linear(2, 2, rng=0), last), y=LABELS, loss=nn.cross_entropy)
    assert history.loss[1] < history.loss[0]


@pytest.mark.parametrize("activation", ["tanh", "sigmoid"])
def test_a_net_that_starts_saturated_on_unscaled_features_gets_a_warning(activation):
    with pytest.warns(UserWarning, match="Scale the features") as caught:
        fit(nn.MLP([2, 8, 2], activation, rng=0), X * [1, 500])
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
def test_other_nets_get_none():
    fit(nn.MLP([2, 8, 2], rng=0))
    fit(nn.MLP([2, 8, 2], "relu", rng=0), 500 * X)
    fit(nn.Sequential(nn.BatchNorm1d(2), nn.MLP([2, 8, 2], rng=0)), 500 * X)


def test_columns_are_put_in_order_by_name_in_validation_and_in_a_later_fit():
    def losses(x, y):
        model = nn.Linear(2, 2, rng=0)
        return fit(model, TABLE, TARGETS, validation=(x, y)), fit(model, x, TARGETS)

    assert losses(TABLE[["b", "a"]], TARGETS[["d", "c"]]) == losses(TABLE, TARGETS)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"validation": (TARGETS, TARGETS)}, "validation x.*Missing: ..a"),
        ({"validation": (TABLE, TABLE)}, "validation y.*Missing: ..c"),
        ({"y": TARGETS[::-1]}, "index of x in another order"),
        ({"validation": (TABLE[::-1], TARGETS)}, "index of validation x"),
        ({"x": TABLE[[]]}, "no columns"),
        ({"x": X[:, :0]}, "no columns"),
        ({"y": TARGETS[["c"]]}, "targets"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(changes, message):
    model = nn.Linear(2, 2)
    with pytest.raises(ValueError, match=message):
        fit(model, **{"x": TABLE, "y": TARGETS} | changes)
    assert model.input_columns is None


def test_rows_with_unrelated_indexes_go_by_position():
    x, y = TABLE[5:], TARGETS[5:]
    renumbered = fit(nn.Linear(2, 2, rng=0), x.reset_index(drop=True), y)
    assert renumbered == fit(nn.Linear(2, 2, rng=0), x, y)


def test_a_layer_that_was_thawed_after_the_optimizer_was_made_is_refused():
    model, x = nn.MLP([1, 2, 1], rng=0), np.ones((2, 1))
    model.layers[0].weight.requires_grad = False
    optimizer = optim.Adam([p for p in model.parameters() if p.requires_grad])
    tg.fit(model, x, x, optimizer=optimizer, epochs=1)
    model.layers[0].weight.requires_grad = True
    with pytest.raises(ValueError, match="layers.0.weight.*thawing"):
        tg.fit(model, x, x, optimizer=optimizer, epochs=1)


def test_a_later_fit_reads_the_same_targets_by_name_and_takes_new_ones():
    x, y = np.array([[0.0], [1.0]]), peer("pandas").DataFrame({"a": [1.0, 2], "b": [-3.0, 5]})
    losses = []
    for second in (y, y[["b", "a"]], y.rename(columns={"a": "c"})):
        tg.fit(model := nn.Linear(1, 2, rng=0), x, y, epochs=3)
        losses.append(tg.fit(model, x, second, epochs=3).loss)
    assert losses[0] == losses[1] == losses[2]


def test_a_weight_file_keeps_the_order_of_the_target_columns(tmp_path):
    x, y = np.array([[0.0], [1.0]]), peer("pandas").DataFrame({"a": [1.0, 2], "b": [-3.0, 5]})
    tg.fit(model := nn.Linear(1, 2, rng=0), x, y, epochs=3)
    tg.save_weights(model, tmp_path / "model.safetensors")
    tg.load_weights(loaded := nn.Linear(1, 2), tmp_path / "model.safetensors")
    assert tg.fit(loaded, x, y[["b", "a"]], epochs=3).loss == tg.fit(model, x, y, epochs=3).loss


@pytest.mark.parametrize("ends_flat", [False, True])
def test_a_loss_that_sets_every_prediction_against_every_target_is_refused(ends_flat):
    model = nn.Sequential(nn.Linear(2, 1), np.ravel if ends_flat else nn.identity)
    y = X[:, :1] if ends_flat else X[:, 0]
    with pytest.raises(ValueError, match="every prediction against every target"):
        fit(model, y=y, loss=lambda a, t: ((a - t) ** 2).mean())


@pytest.mark.parametrize(
    "loss",
    [
        lambda a, t: ((a[:, 0] - t) ** 2).mean(),
        lambda a, t: ((a - t[None, :]) ** 2).mean(),
        lambda a, t: nn.relu((a - a[:, 0]) * np.sign(t[:, None] - t)).mean(),
    ],
)
def test_a_loss_may_match_the_shapes_itself_or_compare_pairs_on_purpose(loss):
    first, second = fit(nn.Linear(2, 1, rng=0), y=X[:, 0], loss=loss).loss
    assert second < first


def test_a_missing_return_is_named():
    with pytest.raises(TypeError, match="`return` missing"):
        fit(nn.Sequential(nn.Linear(2, 2), lambda x: None))
