from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tinygrad_edu import Value, nn
from tinygrad_edu.nn.module import listening


class Jumble(nn.Module):
    def __init__(self):
        self.first = nn.Linear(2, 2, rng=0)
        self.nest = {"pair": (Value(1.0), [self.first, nn.Linear(1, 1, bias=False, rng=0)])}
        self.mean, self.names = np.zeros(2), np.array(["a"])
        self.first.owner = self


def test_parameters_are_found_anywhere_and_each_counts_once():
    names = [name for name, _ in Jumble().named_parameters()]
    assert names == ["first.weight", "first.bias", "nest.pair.0", "nest.pair.1.1.weight"]


def test_the_state_is_a_copy_with_arrays_and_every_name_of_a_shared_weight():
    model = Jumble()
    state = model.state_dict()
    assert {"mean", "first.weight", "nest.pair.1.0.weight"} < set(state) and len(state) == 7
    for array in state.values():
        array[...] = 7
    assert not model.mean.any()
    del state["first.weight"]
    model.load_state_dict(state)
    assert (model.mean == 7).all() and all(np.all(p.data == 7) for p in model.parameters())


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda state: state.pop("mean"), "Missing.*mean"),
        (lambda state: state.update(extra=1), "Unexpected.*extra"),
        (lambda state: state.update(mean=np.ones(3)), r"'mean' has shape \(3,\)"),
        (lambda state: state.update(mean=["a", "b"]), "mean.*str"),
        (lambda state: state["first.bias"].fill(5), "ties"),
    ],
)
def test_a_state_that_does_not_fit_is_named_and_changes_nothing(change, message):
    model = Jumble()
    before = model.state_dict()
    state = {name: np.array(x + 1) for name, x in before.items()}
    change(state)
    with pytest.raises((TypeError, ValueError), match=message):
        model.load_state_dict(state)
    np.testing.assert_equal(model.state_dict(), before)


def test_numbers_too_large_for_float32_are_not_loaded_as_infinity():
    with pytest.raises(ValueError, match="float32"):
        nn.Linear(1, 1, dtype=np.float32).load_state_dict({"weight": [[1e300]], "bias": [0]})


def test_modes_and_zero_grad_reach_every_part():
    model = Jumble()
    model.first([1, 2]).sum().backward()
    model.zero_grad()
    assert not model.first.bias.grad.any()
    assert not model.eval().first.training and model.train().first.training


@pytest.mark.parametrize("numbers", [np.zeros(1), [0], 0.5])
def test_plain_numbers_cannot_take_a_parameters_place(numbers):
    with pytest.raises(TypeError, match=r"\.bias\.data ="):
        nn.Linear(1, 1).bias = numbers


def test_a_listener_hears_the_calls_of_its_own_block_and_thread_in_order():
    model, heard = nn.Sequential(nn.Linear(1, 2)), []
    with listening(lambda module, y: heard.append((module, y.shape))):
        model([1.0])
        with ThreadPoolExecutor(1) as pool:
            pool.submit(model, [1.0]).result()
    model([1.0])
    assert heard == [(model[0], (2,)), (model, (2,))]
