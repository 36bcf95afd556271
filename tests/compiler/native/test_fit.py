"""`fit(compile="native")` is the eager run: the same batches, history, state and endings."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tests.interrupts import interrupted_everywhere
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.training.progress import Progress

X = np.random.default_rng(0).normal(size=(22, 2))
Y = np.sin(X[:, :1] * X[:, 1:])


@pytest.fixture
def stretches(machine, monkeypatch):
    """How many steps each call of machine code took."""
    from tinygrad_edu.training.native import TrainingLoop

    counts, run = [], TrainingLoop.run

    def counted(*args):
        result = run(*args)
        counts.append(result[0])
        return result

    monkeypatch.setattr(TrainingLoop, "run", counted)
    return counts


def assert_same_runs(train, make=optim.Adam, dtype=np.float64):
    """`train(model, optimizer, **options)` returns some numbers. So must it with machine code."""
    ends = []
    for compile in (False, "native"):
        model = nn.MLP([2, 3, 1], dtype=dtype, rng=0)
        optimizer = make(model.parameters())
        found = train(model, optimizer, epochs=4, batch_size=4, rng=0, compile=compile)
        weights = list(model.state_dict().values())
        nn.mse(model(X), Y).backward()
        optimizer.step()  # in which its state shows
        ends.append([found, *weights, *model.state_dict().values()])
    for eager, ours in zip(*ends):
        assert_allclose(ours, eager, rtol=1e-9 if dtype == np.float64 else 1e-4, atol=1e-12)


def losses(model, optimizer, loss=nn.mse, **options):
    history = tg.fit(model, X, Y, loss, optimizer, validation=(X[:5], Y[:5]), **options)
    return history.loss + history.val_loss


class Signs(optim.Optimizer):
    def update(self, w, g, state):
        state["past"] = [g, state.get("past", [0 * g])[0]]
        return w - self.lr * np.sign(sum(state["past"]))


class InPlace(optim.Optimizer):
    def update(self, w, g, state):
        velocity = state.setdefault("velocity", np.zeros_like(w))
        velocity *= 0.9
        velocity += g
        return w - self.lr * velocity


@pytest.mark.parametrize(
    "make, dtype",
    [
        (lambda params: optim.SGD(params, 0.1), np.float64),
        (lambda params: optim.SGD(params[1:], 0.1, 0.9, weight_decay=0.1), np.float32),
        (lambda params: optim.Adam(params, 0.05, weight_decay=0.1), np.float64),
        (lambda params: optim.AdamW(params, 0.05), np.float32),
        (lambda params: Signs(params, 0.01), np.float64),
        (lambda params: InPlace(params, 0.01), np.float64),
    ],
)
def test_each_optimizer_takes_its_own_steps_many_to_a_call(make, dtype, stretches):
    assert_same_runs(losses, make, dtype)
    assert sum(stretches) == 4 * 5 - 2 and max(stretches) > 1  # but for two, and the short batches


@pytest.mark.parametrize("batching", [{"shuffle": False}, {"batch_size": None}, {"batch_size": 99}])
def test_the_batches_are_the_same(batching, stretches):
    def train(*pair, **options):
        return losses(*pair, nn.half_squared_error, **options | batching)

    assert_same_runs(train)
    assert stretches


class Clipped(optim.SGD):
    def step(self):
        optim.clip_grad_norm(self.params, 0.01)
        super().step()


class Counting(optim.SGD):
    calls = 0

    def update(self, w, g, state):
        self.calls += 1
        return w - g / (10 + self.calls)


class UsingMath(optim.SGD):
    def update(self, w, g, state):
        state["t"] = state.get("t", 0) + 1
        return w - g * self.lr / math.sqrt(state["t"])


@pytest.mark.parametrize("kind", [Clipped, Counting, UsingMath])
def test_an_optimizer_that_cannot_be_traced_steps_in_python(kind, stretches):
    assert_same_runs(losses, lambda params: kind(params, 0.1))
    assert not stretches


CHANGES = {
    "the rate": lambda model, optimizer, penalty: setattr(optimizer, "lr", optimizer.lr / 2),
    "a setting": lambda model, optimizer, penalty: setattr(optimizer, "eps", optimizer.eps * 1e3),
    "the state": lambda model, optimizer, penalty: optimizer.reset(),
    "a weight": lambda model, optimizer, penalty: model.layers[0].bias.data.fill(0.5),
    "what trains": lambda model, *_: setattr(model.layers[0].bias, "requires_grad", False),
    "the model": lambda model, optimizer, penalty: setattr(model, "activation", np.sin),
    "a number": lambda model, optimizer, penalty: penalty.update(number=penalty["number"] + 0.1),
    "a Value": lambda model, optimizer, penalty: setattr(penalty["Value"], "data", 0.7),
}


@pytest.mark.parametrize("change", CHANGES)
def test_what_a_callback_changes_takes_effect(change, stretches):
    def train(model, optimizer, **options):
        penalty = {"number": 0.1, "Value": Value(0.2).detach()}

        def loss(a, t):
            return nn.mse(a, t) + (penalty["number"] + penalty["Value"]) * np.sum(a**2)

        def callback(history):
            CHANGES[change](model, optimizer, penalty)

        return losses(model, optimizer, loss, callback=callback, **options)

    assert_same_runs(train)
    assert len(stretches) > 1


@pytest.mark.parametrize(
    "cliff",
    [lambda a: 0 * np.sqrt(a + 4), lambda a: np.where(a < -4, np.inf, 0)],
    ids=["nan", "inf"],
)
@pytest.mark.parametrize("batch_size", [1, 3, 11, None])
def test_a_run_that_diverges_ends_at_the_same_step(batch_size, cliff, stretches):
    messages = []

    def train(model, optimizer, **options):
        def loss(a, t):  # which is not finite once the predictions have fallen far enough
            return np.mean(a) + np.mean(cliff(a))

        with pytest.raises(FloatingPointError, match="diverged") as caught:
            losses(model, optimizer, loss, **options | {"epochs": 500, "batch_size": batch_size})
        messages.append(str(caught.value))
        return 0

    assert_same_runs(train, lambda params: optim.SGD(params, 0.01, 0.9))
    assert messages[0] == messages[1] and sum(stretches) > 5


def test_a_bad_label_late_in_the_first_epoch_leaves_the_model_as_it_was(stretches):
    model = nn.MLP([2, 2], rng=0)
    before, labels = model.state_dict(), [0] * 20 + [2, 0]
    with pytest.raises(ValueError, match="label 2 is out of range"):
        tg.fit(model, X, labels, nn.cross_entropy, batch_size=2, shuffle=False, compile="native")
    assert sum(stretches) == 8
    assert all(np.array_equal(before[name], x) for name, x in model.state_dict().items())


def test_the_progress_bar_counts_every_step(monkeypatch):
    counts = []
    monkeypatch.setattr(Progress, "advance", lambda self, count=1: counts.append(count))
    tg.fit(nn.MLP([2, 1]), X, Y, epochs=3, batch_size=4, compile="native")
    assert sum(counts) == 3 * 6 > len(counts)


def test_what_cannot_be_replayed_is_named():
    model = nn.Sequential(nn.Linear(2, 1), nn.Dropout(0.5))
    with pytest.raises(TypeError, match="cannot be native code.*random"):
        tg.fit(model, X, Y, compile="native")
    with pytest.raises(ValueError, match="Write False, True or 'native'"):
        tg.fit(model, X, Y, compile="llvm")


@pytest.mark.parametrize("stride", [23, pytest.param(2, marks=pytest.mark.slow)])
def test_ctrl_c_leaves_one_whole_step(stride):
    def start():
        model = nn.Linear(2, 1, rng=0)
        return model, optim.SGD(model.parameters(), 0.1, momentum=0.9)

    def step(model, optimizer):
        optimizer.zero_grad()
        nn.mse(model(X), Y).backward()
        optimizer.step()
        return model.bias.item()

    def work(pair):
        tg.fit(pair[0], X, Y, nn.mse, pair[1], epochs=4, batch_size=None, compile="native")

    pair = start()
    whole = np.array([step(*pair) for _ in range(5)])
    ends = [step(*pair) for pair in interrupted_everywhere(start, work, stride, "training/native")]
    gaps = np.abs(np.subtract.outer(ends, whole))
    assert gaps.min(axis=1).max() < 1e-12 and gaps.argmin(axis=1).max() >= 3
