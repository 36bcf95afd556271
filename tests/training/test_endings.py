"""However a run ends, the weights, the optimizer and the running statistics are at one step."""

import collections
import contextlib
import random

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.interrupts import interrupted_everywhere
from tinygrad_edu import nn, optim

X = np.array([[-1.0], [1.0], [0.5], [2.0]])  # the first batch leaves the running mean at 0


class Net(nn.Module):
    """It has state of every kind: written in place, assigned anew, in a list, and random."""

    def __init__(self):
        self.norm, self.drop = nn.BatchNorm1d(1), nn.Dropout(0.1, rng=0)
        self.mean, self.means, self.bank = np.zeros(1), [np.zeros(1)], np.zeros(20_000)

    def forward(self, x):
        if self.training:
            self.mean = 0.5 * self.mean + x.max()
            self.means[0] = self.means[0] + 1
            self.bank += 1
        return self.drop(self.norm(x))


def start(lr=0.1):
    model = Net()
    return model, optim.SGD(model.parameters(), lr, momentum=0.9)


def step(model, optimizer, batch):
    optimizer.zero_grad()
    nn.mse(model.train()(batch), 3 * batch).backward()
    optimizer.step()


def fingerprint(model, optimizer):
    """Everything that the model holds after one more step, in which the momentum shows too."""
    step(model, optimizer, X)
    return (*(x.flat[0] for x in model.state_dict().values()), model.drop.rng.random())


def after(steps, lr=0.1):
    model, optimizer = start(lr)
    for i in range(steps):
        step(model, optimizer, X.reshape(2, 2, 1)[i % 2])
    return fingerprint(model, optimizer)


def fit(pair, **options):
    options = {"epochs": 2, "batch_size": 2, "shuffle": False} | options
    return tg.fit(pair[0], X, 3 * X, optimizer=pair[1], **options)


@pytest.mark.parametrize(
    "stride, where",
    [
        (13, "training optim"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [(1, "training optim"), (37, "")]
        ),
    ],
)
def test_ctrl_c_leaves_one_whole_step_wherever_it_lands(stride, where):
    def work(pair):
        fit(pair, validation=(X, X), callback=lambda history: None)

    ends = [fingerprint(*pair) for pair in interrupted_everywhere(start, work, stride, where)]
    whole = [after(steps) for steps in range(5)]
    reached = [whole.index(end) for end in ends]
    assert reached == sorted(reached) and set(reached) == set(range(5))


@pytest.mark.parametrize("stride", [11, pytest.param(1, marks=pytest.mark.slow)])
def test_with_patience_ctrl_c_leaves_the_best_step(stride):
    def work(pair):
        fit(pair, validation=(X, -X), patience=9)  # the first epoch is the best

    ends = interrupted_everywhere(start, work, stride, "training")
    whole = [after(steps) for steps in range(3)]
    reached = [whole.index(fingerprint(*pair)) for pair in ends]
    assert reached == sorted(reached) and reached[-1] == 2


def test_early_stopping_takes_the_optimizer_back_with_the_weights():
    fit(pair := start(), epochs=50, validation=(X, -X), patience=3)
    assert fingerprint(*pair) == after(2)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_early_stopping_takes_a_random_generator_back_but_keeps_a_log(make):
    class Noisy(nn.Linear):
        def forward(self, x):
            if self.training:
                self.log.append(np.float64(self.rng.random()))
            return super().forward(x)

    model = Noisy(1, 1, init=lambda rng, shape: np.zeros(shape))
    model.rng, model.log = make(0), []
    fit((model, optim.SGD(model.parameters(), 0.1)), epochs=9, validation=(X, -X), patience=3)
    assert len(model.log) == 8 and model.rng.random() == model.log[2]


def test_early_stopping_undoes_a_late_write_to_a_large_array():
    class Banking(nn.Linear):
        def forward(self, x):
            self.calls += self.training
            self.bank[0] = self.calls // 4
            return super().forward(x)

    model = Banking(1, 1, init=lambda rng, shape: np.zeros(shape))
    model.calls, model.bank = 0, np.zeros(20_000)
    history = fit(
        (model, optim.SGD(model.parameters(), 0.1)), epochs=9, validation=(X, -X), patience=3
    )
    assert len(history.loss) == 4 and (model.calls, model.bank[0]) == (2, 0)


@pytest.mark.parametrize("ending", [KeyboardInterrupt, FloatingPointError])
@pytest.mark.parametrize("first_write", [2, 7, 8, 9])
def test_an_abandoned_step_leaves_no_write_in_a_large_array(ending, first_write):
    class Banking(nn.Linear):
        def forward(self, x):
            self.calls += 1
            self.bank[0] += self.calls >= first_write
            if self.calls == 9 and ending is KeyboardInterrupt:
                raise ending
            return super().forward(x) * (np.inf if self.calls == 9 else 1)

    model = Banking(1, 1, rng=0)
    model.calls, model.bank = 0, np.r_[np.zeros(20_000), np.nan]
    with pytest.raises(ending):
        fit((model, optim.SGD(model.parameters(), 0.1)), epochs=9)
    assert model.calls < 9 and model.bank[0] == max(model.calls - first_write + 1, 0)


def test_a_finished_run_keeps_its_last_write_to_a_large_array():
    model = nn.Linear(1, 1, rng=0)
    model.bank = np.zeros(20_000)
    fit((model, None), callback=lambda history: model.bank.fill(len(history.loss) - 1))
    assert model.bank[0] == 1


def test_a_diverged_run_ends_on_the_last_step_with_a_finite_loss():
    losses = iter([1, 1, 1, np.inf])
    with pytest.raises(FloatingPointError, match="step 4"):
        fit(pair := start(), loss=lambda a, t: nn.mse(a, t) * next(losses))
    assert fingerprint(*pair) == after(2)


def test_bad_input_puts_back_the_statistics_and_the_gradients():
    model, _ = pair = start()
    model.norm.weight.grad, model.words = 7, collections.Counter("aab")
    with pytest.raises(ValueError):
        fit(pair, validation=(X, np.ones((4, 2))))
    assert model.norm.weight.grad == 7 and fingerprint(*pair) == after(0)
    assert model.words == {"a": 2, "b": 1}


def test_a_floating_point_error_of_the_users_own_is_bad_input_and_not_divergence():
    def loss(predictions, targets):
        if targets.max() == 6:  # in the second batch
            raise FloatingPointError("mine")
        return nn.mse(predictions, targets)

    pair = start()
    with pytest.raises(FloatingPointError, match="mine"):
        fit(pair, loss=loss)
    assert fingerprint(*pair) == after(0)


def test_validation_is_in_eval_mode_even_for_a_layer_that_only_a_callback_switched_on():
    class Quiet(Net):
        def train(self, mode=True):
            super().train(mode).norm.eval()
            return self

    model = Quiet()
    fit((model, None), validation=(X, X), callback=lambda history: model.norm.train())
    assert model.norm.num_batches_tracked == 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_nan_gradient_of_a_finite_loss_is_divergence():
    model = nn.Linear(1, 1, rng=0)
    before = model.weight.item()
    with pytest.raises(FloatingPointError, match="step 1.*gradient"):
        tg.fit(model, X, X, lambda a, t: np.sqrt(a - a).sum())
    assert model.weight.item() == before


def scripted(losses):
    """A loss that trains as usual, and gives these numbers in validation."""
    losses = iter(losses)
    return lambda a, t: nn.mse(a, t) if a.requires_grad else 0 * a.sum() + next(losses)


def test_nan_is_never_the_best():
    loss = scripted([np.nan, 2, np.nan, 3, np.nan])
    history = fit(pair := start(), loss=loss, epochs=9, validation=(X, X), patience=3)
    assert (history.best_epoch, len(history.loss)) == (1, 5)
    assert fingerprint(*pair) == after(4)
    with pytest.raises(FloatingPointError, match="none is the best"):
        fit(start(), loss=scripted([np.nan] * 2), validation=(X, X), patience=3)


@pytest.mark.parametrize("steps, diverges", [(5, False), (7, True)])
def test_ten_billion_times_the_first_loss_is_divergence_even_within_one_epoch(steps, diverges):
    model = nn.Linear(1, 1, bias=False, init=lambda rng, shape: np.full(shape, 0.1))
    optimizer = optim.SGD(model.parameters(), 5.5)  # each step multiplies the loss by 100
    with pytest.raises(FloatingPointError) if diverges else contextlib.nullcontext():
        tg.fit(model, [[1]] * steps, [[0]] * steps, nn.mse, optimizer, 1, 1)


def test_an_easy_first_batch_does_not_make_the_rest_look_diverged():
    history = tg.fit(nn.Linear(1, 1), [[0], [1]], [[0], [1e8]], batch_size=1, shuffle=False)
    assert history.loss[-1] < history.loss[0]


def test_scoring_the_first_weights_to_judge_a_large_loss_costs_no_training():
    model = nn.Linear(1, 1, bias=False, init=lambda rng, shape: np.zeros(shape))
    optimizer = optim.SGD(model.parameters(), 0.25)  # each epoch halves the error
    tg.fit(model, [[0], [1]], [[0], [8e8]], nn.mse, optimizer, 2, 1, shuffle=False)
    assert model.weight.item() == 6e8


def test_gradients_from_before_fit_or_from_a_callback_take_no_part_in_a_step():
    model, _ = pair = start()

    def spoil(history=None):
        model.norm.weight.grad = 100

    spoil()
    fit(pair, callback=spoil)
    assert fingerprint(*pair) == after(4)


def test_ctrl_c_keeps_what_the_last_callback_set():
    def loss(predictions, targets):
        if optimizer.lr == 0.5:
            raise KeyboardInterrupt
        return nn.mse(predictions, targets)

    _, optimizer = pair = start()
    with pytest.raises(KeyboardInterrupt):
        fit(pair, loss=loss, callback=lambda history: setattr(optimizer, "lr", 0.5))
    assert optimizer.lr == 0.5


def test_a_late_write_to_a_large_array_costs_only_the_last_few_steps():
    class Banking(nn.Linear):
        def forward(self, x):
            self.calls += 1
            if self.calls == 100:
                self.bank[0] = 1
                raise KeyboardInterrupt
            return super().forward(x)

    model = Banking(1, 1, rng=0)
    model.calls, model.bank = 0, np.zeros(20_000)
    with pytest.raises(KeyboardInterrupt):
        fit((model, None), epochs=100)
    assert 80 < model.calls < 100 and model.bank[0] == 0


def frozen(layer):
    for p in layer.parameters():
        p.requires_grad = False
    return layer


def test_a_frozen_layer_in_eval_mode_stays_so_with_its_children():
    backbone = frozen(nn.Sequential(nn.Linear(1, 1), nn.BatchNorm1d(1, affine=False))).eval()
    adapting, trained = frozen(nn.BatchNorm1d(1)), nn.BatchNorm1d(1).eval()
    plain = nn.BatchNorm1d(1, affine=False).eval()
    model = nn.Sequential(backbone, adapting, trained, plain)
    tg.fit(model, X, X, epochs=3, validation=(X, X))
    counts = [norm.num_batches_tracked for norm in (backbone[1], adapting, trained, plain)]
    assert counts == [0, 3, 3, 3]


def test_a_callback_may_thaw_a_layer():
    norm = frozen(nn.BatchNorm1d(1)).eval()

    def thaw(history):
        norm.weight.requires_grad = len(history.loss) >= 2

    tg.fit(nn.Sequential(norm, nn.Linear(1, 1, rng=0)), X, X, epochs=5, callback=thaw)
    assert norm.num_batches_tracked == 3 and norm.weight.item() != 1
