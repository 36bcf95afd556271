import dataclasses
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import tinygrad_edu as tg
from tests.helpers import peak_memory
from tests.programs import assert_close
from tinygrad_edu import nn, optim

X = np.random.default_rng(0).integers(-2, 3, (10, 2))
Y, LABELS = X[:, :1] * X[:, 1:], (X[:, 0] > 0).astype(int)
each_engine = pytest.mark.parametrize("compile", [False, True, "native"])


def net(outputs=1, **options):
    return nn.MLP([2, 8, outputs], rng=0, **options)


def weights(model):
    return list(model.state_dict().values())


def last_changed(array, entry):
    changed = array.astype(float)
    changed[-1] = entry
    return changed


@each_engine
@pytest.mark.parametrize("size", [1, 4, None])
def test_online_mini_batch_and_full_batch_runs_follow_the_delta_rule(size, compile):
    model, by_hand = net(bias=False), net(bias=False)
    optimizer = optim.SGD(model.parameters(), 0.01)
    tg.fit(model, X, Y, nn.half_squared_error, optimizer, 3, size, shuffle=False, compile=compile)
    for start in [*range(0, 10, size or 10)] * 3:
        batch = slice(start, start + (size or 10))
        for layer, row in zip(by_hand.layers, tg.delta_rule(by_hand, X[batch], Y[batch])):
            layer.weight.data += 0.01 * row.weight_step
    assert_close(weights(model), weights(by_hand))


def test_validation_holds_one_batch_of_logits_at_a_time():
    model, x, labels = nn.MLP([1, 500], rng=0), np.ones((20_000, 1)), np.zeros(20_000, int)
    peak = peak_memory(
        lambda: tg.fit(model, x[:8], labels[:8], nn.cross_entropy, epochs=1, validation=(x, labels))
    )
    assert peak < 20_000 * 500 * 8 / 2


def test_a_users_loss_sees_all_of_the_validation_data_at_once():
    def worst(predictions, targets):
        return abs(predictions - targets).max()

    model, x, y = net(), np.tile(X, (150, 1)), np.tile(Y, (150, 1))
    y[-1] = 100
    history = tg.fit(model, X, Y, worst, epochs=1, validation=(x, y))
    assert history.val_loss == pytest.approx([worst(model(x), y).item()])


@pytest.mark.parametrize("loss", [nn.mse, nn.half_squared_error])
def test_the_history_holds_each_epochs_loss_over_all_the_examples(loss):
    model, many = net(), (np.tile(X, (150, 1)), np.tile(Y, (150, 1)))
    history = tg.fit(model, X, Y, loss, optim.SGD(model.parameters(), 0), 2, 4, validation=many)
    assert history.loss == pytest.approx([loss(model(X), Y).item()] * 2)
    assert history.val_loss == pytest.approx([loss(model(many[0]), many[1]).item()] * 2)


def test_the_seed_fixes_the_run_whatever_form_the_data_has():
    def run(x, y, rng=1):
        return tg.fit(net(), x, y, epochs=3, batch_size=3, rng=rng).loss

    forms = [np.ndarray.tolist, np.float32, pd.DataFrame, tg.Value]
    assert [run(form(X), form(Y)) for form in forms] == [run(X, Y)] * 4
    assert run(X, Y, rng=2) != run(X, Y)


@each_engine
def test_early_stopping_restores_the_best_weights(compile):
    model, held_out = net(), (X, 0.3 * Y)
    history = tg.fit(model, X, Y, epochs=500, validation=held_out, patience=5, compile=compile)
    assert 6 < len(history.loss) == history.best_epoch + 6 < 500
    assert nn.mse(model(X), held_out[1]).item() == min(history.val_loss)


@each_engine
def test_it_trains_in_train_mode_and_validates_and_ends_in_eval_mode(compile):
    class Moody(nn.MLP):
        def forward(self, x):
            return 0 * super().forward(x) + self.training

    model = Moody([2, 1]).eval()
    history = tg.fit(model, X, 0 * Y, epochs=5, validation=(X, 0 * Y), compile=compile)
    assert (history.loss, history.val_loss, model.training) == ([1] * 5, [0] * 5, False)


@each_engine
@pytest.mark.parametrize(
    "model, changes, message",
    [
        (net(), {"y": Y[:, 0]}, r"\(2, 1\) and targets \(2,\)"),
        (net(), {"y": Y[:7]}, "10 examples.*7"),
        (net(), {"x": np.ones((10, 3))}, "2 features"),
        (net(), {"x": last_changed(X, np.nan)}, r"x\[9, 0\] is NaN"),
        (net(), {"x": [], "y": []}, "no examples"),
        (net(), {"validation": (X, Y[:, 0])}, "targets"),
        (net(), {"validation": (X, last_changed(Y, np.inf))}, "validation y.*infinite"),
        (net(), {"patience": 3}, "validation"),
        (net(), {"batch_size": 0}, "batch_size"),
        (net(), {"loss": lambda a, t: a - t}, "one number"),
        (net(), {"optimizer": optim.SGD(net().parameters(), 1)}, "none of the optimizer's"),
        (net(2), {"y": last_changed(LABELS, 2), "loss": nn.cross_entropy}, "label 2"),
        (net(activation="threshold"), {}, "no slope to learn from"),
        (net(output=nn.threshold), {}, "no slope to learn from"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_the_model_unchanged(model, changes, message, compile):
    before = weights(model)
    with pytest.raises(ValueError, match=message):
        tg.fit(model, **{"x": X, "y": Y, "batch_size": 2} | changes, shuffle=False, compile=compile)
    assert_close(weights(model), before, 0)
    assert model.training


def test_bad_input_leaves_the_optimizer_unchanged_too():
    model, fresh = net(2), net(2)
    optimizer = optim.Adam(model.parameters(), 0.01)
    with pytest.raises(ValueError):
        tg.fit(model, X, last_changed(LABELS, 5), nn.cross_entropy, optimizer, 1, 2, shuffle=False)
    assert tg.fit(model, X, LABELS, nn.cross_entropy, optimizer, 3) == tg.fit(
        fresh, X, LABELS, nn.cross_entropy, epochs=3
    )


@each_engine
def test_a_run_that_diverges_says_when_and_keeps_its_last_finite_weights(compile):
    model = nn.MLP([1, 1], bias=False, init=lambda rng, shape: np.ones(shape))
    optimizer = optim.SGD(model.parameters(), 5e49, momentum=1e-99)  # each step: w *= -1e50
    with pytest.raises(FloatingPointError, match="step 5"):
        tg.fit(model, [[1]] * 6, [[0]] * 6, optimizer=optimizer, batch_size=1, compile=compile)
    assert model.layers[0].weight.item() == pytest.approx(-1e150)


def test_only_a_long_run_shows_a_progress_bar(capsys, monkeypatch):
    tg.fit(net(), X, Y, epochs=2)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("tinygrad_edu.training.progress.QUIET_SECONDS", 0)
    tg.fit(net(), X, Y, epochs=2, progress=False)
    assert capsys.readouterr().err == ""
    tg.fit(net(), X, Y, epochs=2)
    assert "2/2" in capsys.readouterr().err


def test_a_loss_that_runs_away_is_divergence_even_while_it_is_finite():
    model, x = nn.MLP([1, 1], rng=0), np.linspace(0, 10, 20)[:, None]
    start = nn.mse(model(x), 2 * x).item()
    with pytest.raises(FloatingPointError, match="has grown.*best weights"):
        optimizer = optim.SGD(model.parameters(), 0.1)
        tg.fit(model, x, 2 * x, optimizer=optimizer, validation=(x, 2 * x), patience=99)
    assert nn.mse(model(x), 2 * x).item() < 100 * start  # those of the first epoch


def test_text_in_a_table_is_located():
    table = pd.DataFrame({"a": [1, 2], "b": ["1.4", "?"]})
    with pytest.raises(TypeError, match=r"x: .*'\?'\) at \[1, 1\]"):
        tg.fit(net(), table, [[0], [1]])


def test_a_program_with_no_console_trains(monkeypatch):
    monkeypatch.setattr("tinygrad_edu.training.progress.QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr", None)
    assert len(tg.fit(net(), X, Y, epochs=2).loss) == 2


@each_engine
def test_a_callback_sets_the_rate_and_stops_the_run(compile):
    model = net()
    optimizer = optim.SGD(model.parameters(), 0.1)

    def callback(history):
        optimizer.lr = 0.1 * 0.5 ** len(history.loss)
        return np.int64(len(history.loss)) == 3 or "only True stops it"

    history = tg.fit(model, X, Y, optimizer=optimizer, callback=callback, compile=compile)
    by_hand = net()
    for lr in (0.1, 0.05, 0.025):
        tg.fit(by_hand, X, Y, optimizer=optim.SGD(by_hand.parameters(), lr), epochs=1)
    assert len(history.loss) == 3 and optimizer.lr == 0.0125
    assert_close(weights(model), weights(by_hand))


def test_a_callback_may_predict_without_touching_the_running_statistics():
    model = nn.Sequential(nn.BatchNorm1d(2), net())
    tg.fit(model, X, Y, epochs=3, callback=lambda history: model(X))
    assert model[0].num_batches_tracked == 3


@each_engine
def test_weights_that_a_callback_sets_are_kept(compile):
    model = net()

    def prune(history):
        model.layers[0].weight.data[0] = 0

    tg.fit(model, X, Y, epochs=3, callback=prune, compile=compile)
    assert not model.layers[0].weight.data[0].any()


def test_an_error_in_the_callback_costs_no_training():
    model, once = net(), net()
    with pytest.raises(ZeroDivisionError):
        tg.fit(model, X, Y, callback=lambda history: 1 / 0)
    tg.fit(once, X, Y, epochs=1)
    assert_close(weights(model), weights(once), 0)


@each_engine
def test_a_model_may_be_a_dataclass(compile):
    @dataclasses.dataclass
    class Net(nn.Module):
        inner: nn.Module

        def forward(self, x):
            return self.inner(x)

    history = tg.fit(Net(net()), X, Y, epochs=4, rng=0, compile=compile)
    assert history.loss == pytest.approx(tg.fit(net(), X, Y, epochs=4, rng=0).loss)


def test_later_epochs_cost_nothing_in_the_size_of_what_the_model_only_holds():
    model, peaks = net(), []
    model.table, model.frozen = np.ones((1000, 500)), nn.Embedding(1000, 500, rng=0)
    model.frozen.weight.requires_grad = False
    model.vocabulary = {str(i): i for i in range(50_000)}

    def measure(history):
        now, peak = tracemalloc.get_traced_memory()
        peaks.append(peak - now)
        tracemalloc.reset_peak()

    peak_memory(
        lambda: tg.fit(model, X, Y, epochs=4, validation=(X, Y), patience=9, callback=measure)
    )
    assert max(peaks[2:]) < 100_000
