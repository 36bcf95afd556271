"""What a release stored still opens, and a stored run goes on as if it had never stopped."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tests.stored.programs import FOLDER, RUNS, LeftOut, X, run, trained, values
from tinygrad_edu import nn, optim

RELEASE = FOLDER / "0.1.1"


def unpickled(path):
    return pickle.loads(path.read_bytes())


def assert_same_weights(model, expected):
    state, expected = model.state_dict(), expected.state_dict()
    assert list(state) == list(expected)
    for name, x in state.items():
        tolerance = 1e-5 if x.dtype == np.float32 else 1e-9
        assert_allclose(x, expected[name], tolerance, tolerance, err_msg=name, strict=True)


def test_the_first_releases_weights_load_and_its_run_goes_on():
    def first_run(steps):
        model = nn.Sequential(nn.MLP([2, 3, 4], rng=0), nn.LayerNorm(4), nn.Linear(4, 1, rng=1))
        return trained(model, optim.AdamW(model.parameters(), lr=0.1), steps)[0]

    tg.load_weights(model := first_run(0), FOLDER / "0.1.0.safetensors")
    assert_same_weights(model, first_run(3))
    assert_same_weights(trained(*unpickled(FOLDER / "0.1.0.pickle"), 2)[0], first_run(5))


@pytest.mark.parametrize("name", ["zoo", "float32"])
def test_stored_weights_load(name):
    model, _ = run(name, 0)
    tg.load_weights(model, RELEASE / f"{name}.safetensors")
    assert_same_weights(model, run(name, 3)[0])


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_goes_on_where_it_stopped_also_when_pickled_again(name):
    resumed = trained(*unpickled(RELEASE / f"{name}.pickle"), 1)
    model, _ = trained(*pickle.loads(pickle.dumps(resumed)), 2)
    assert_same_weights(model, run(name, 6)[0])


@pytest.mark.parametrize("kind", values())
def test_a_stored_value_has_its_numbers_gradient_label_and_role(kind):
    stored, fresh = unpickled(RELEASE / "values.pickle")[kind], values()[kind]
    assert_array_equal(stored.data, fresh.data, strict=True)
    assert stored.label == {"scalar": "a", "array": "W", "inner": "h"}.get(kind, "")
    assert stored.requires_grad == (kind not in ("frozen", "inner", "detached"))
    if stored.requires_grad:
        assert_array_equal(stored.grad, fresh.grad, strict=True)
        (3 * stored).sum().backward()
        assert_array_equal(stored.grad, fresh.grad + 3)


def test_a_stored_frozen_value_is_still_a_parameter_and_a_detached_one_is_not():
    model, stored = nn.Module(), unpickled(RELEASE / "values.pickle")
    model.frozen, model.detached, model.inner = (
        stored["frozen"],
        stored["detached"],
        stored["inner"],
    )
    assert [name for name, _ in model.named_parameters()] == ["frozen"]


@pytest.mark.parametrize("thawed", [False, True])
def test_a_file_loads_without_the_numbers_that_its_release_left_out(thawed):
    model, expected = LeftOut(3.0), LeftOut(3.0)
    model.detached.requires_grad = thawed
    tg.load_weights(model, RELEASE / "left_out.safetensors")
    expected.layer = LeftOut(2.0).layer
    assert_array_equal(model(X).data, expected(X).data)
    assert_array_equal(unpickled(RELEASE / "left_out.pickle")(X).data, LeftOut(2.0)(X).data)


def test_a_new_pickle_names_only_public_classes_and_functions():
    layers = [nn.MLP([2, 2, 2], "gaussian", "relu"), nn.BatchNorm1d(2), nn.Dropout(), nn.gelu]
    model = nn.Sequential(*layers, tg.Value.tanh, nn.Conv2d(1, 1, 1), nn.GRUCell(1, 1))
    things = model, optim.Adam(model.parameters()), tg.History(), tg.compile(nn.mse), tg.jit(model)
    named = []

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            named.append((module, name.partition(".")[0]))
            return super().find_class(module, name)

    Noting(io.BytesIO(pickle.dumps(things))).load()
    public = {(home.__name__, name) for home in (tg, nn, optim) for name in home.__all__}
    assert ("tinygrad_edu", "Value") in named
    assert {x for x in named if x[0].startswith("tinygrad_edu")} - public == set()
