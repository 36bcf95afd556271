"""vmap gives what a loop over the examples gives, without the loop."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tests.helpers import peak_memory
from tests.ops.cases import CASES
from tests.ops.draw import Draw
from tests.ops.test_properties import EXAMPLES, Trial, flat
from tinygrad_edu import Value, nn

rng = np.random.default_rng(0)


def looped(f, *batches):
    return np.stack([f(*example) for example in zip(*batches)])


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=max(EXAMPLES // 4, 2))
@given(data=st.data())
def test_every_function_and_its_gradient_is_batched_as_a_loop_would(name, data):
    trial = Trial(CASES[name], Draw(data))
    batches = [np.stack([x, np.flip(x)]) for x in trial.xs]  # flipped, they stay in the domain
    close = {"rtol": 1e-9, "atol": 1e-9}

    def f(*xs):
        return flat(trial.ours(*xs))

    assert_allclose(
        tg.vmap(f)(*batches), looped(lambda *xs: flat(trial.reference(*xs)), *batches), **close
    )
    expected = looped(tg.grad(trial.loss), *batches)
    assert_allclose(tg.vmap(tg.grad(trial.loss))(*batches), expected, **close)
    assert_allclose(
        tg.grad(lambda *xs: tg.vmap(trial.loss)(*xs).sum())(*batches), expected, **close
    )


@pytest.mark.parametrize(
    "index",
    [
        lambda x, k: x[k],
        lambda x, k: x[:, k],
        lambda x, k: x[k[0], :, k],
        lambda x, k: x[..., k, [0, 1]],
        lambda x, k: x[1, None, k[1]],
    ],
)
@pytest.mark.parametrize("axes", [(0, 0), (None, 0), (0, None)])
def test_an_index_may_differ_from_example_to_example(index, axes):
    xs, ks = rng.normal(size=(5, 3, 4, 3)), rng.integers(3, size=(5, 2))
    args = [x if axis == 0 else x[0] for x, axis in zip((xs, ks), axes)]
    batches = [x if axis == 0 else [x[0]] * 5 for x, axis in zip((xs, ks), axes)]
    for f in (index, tg.grad(lambda x, k: np.sin(index(x, k)).sum())):
        assert_allclose(tg.vmap(f, axes)(*args), looped(f, *batches))


def test_gradients_for_each_example_run_the_model_once():
    model, x, y = nn.MLP([3, 4, 2], rng=0), rng.normal(size=(6, 3)), rng.integers(2, size=6)
    calls = []

    def loss(params, x, y):
        return nn.cross_entropy(nn.functional_call(model, params, x), y)

    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    try:
        grads = tg.vmap(tg.grad(loss), in_axes=(None, 0, 0))(model.state_dict(), x, y)
    finally:
        sys.setprofile(None)
    assert calls.count(loss.__code__) == 1
    nn.cross_entropy(model(x[4]), y[4]).backward()
    for name, p in model.named_parameters():
        assert_allclose(grads[name][4], p.grad)


def test_a_model_trains_through_vmap():
    model, x = (
        nn.Sequential(nn.Linear(3, 4, rng=0), nn.LayerNorm(4), nn.gelu),
        rng.normal(size=(6, 3)),
    )
    grads = []
    for forward in (model, tg.vmap(model)):
        model.zero_grad()
        (forward(x) ** 3).sum().backward()
        grads.append(np.concatenate([p.grad for p in model.parameters()], axis=None))
    assert_allclose(*grads)


def test_it_nests_and_takes_any_axis_and_any_tree():
    a, b = rng.normal(size=(3, 2)), rng.normal(size=(2, 4))
    table = tg.vmap(tg.vmap(lambda p: {"dot": p[0] @ p[1]}, ((None, 1),)), ((0, None),))((a, b))
    assert_allclose(table["dot"], a @ b)


def writes(x):
    x[x < 0] *= 0.1
    return x


cube = tg.Op("cube", lambda x: float(x) ** 3, lambda g, y, x: g * 3 * float(x) ** 2)


@pytest.mark.parametrize(
    "f",
    [
        writes,
        lambda x: x if x.sum() > 0 else -x,
        lambda x: cube(x[0]),
        tg.grad(lambda x: cube(x[0])),
        tg.grad(lambda x: np.where(x > 0, np.sqrt(x), 0).sum()),
        lambda x: 1.0,
    ],
)
def test_what_has_no_one_graph_is_still_right(f):
    x = np.array([[1.0, 2.0], [-3.0, 1.0]])
    with np.errstate(invalid="ignore"):
        assert_allclose(tg.vmap(f)(x), looped(f, x.copy()))
    assert x[1, 0] == -3


@pytest.mark.parametrize(
    "f, message",
    [
        (nn.Dropout(rng=0), "random"),
        (lambda x: x + rng.normal(), "random"),
        (nn.BatchNorm1d(2), "changes"),
    ],
)
def test_a_function_with_side_effects_is_refused(f, message):
    with pytest.raises(TypeError, match=message):
        tg.vmap(f)(np.arange(12.0).reshape(3, 2, 2))


@pytest.mark.parametrize(
    "axes, args, message",
    [
        (0, (np.ones(2), np.ones(3)), r"\[2, 3\]"),
        (0, (np.ones(2), 1.0), "None"),
        ((0,), (np.ones(2), np.ones(2)), "each argument"),
    ],
)
def test_a_bad_call_names_the_cause(axes, args, message):
    with pytest.raises(ValueError, match=message):
        tg.vmap(np.add, axes)(*args)


def test_the_result_is_a_value_if_an_argument_is_one():
    v = Value([1.0, 2.0])
    tg.vmap(np.square)(v).sum().backward()
    assert v.grad.tolist() == [2, 4] and type(tg.vmap(np.square)(v.data)) is np.ndarray


def test_a_hessian_takes_bounded_memory():
    data = rng.normal(size=(20_000, 200))
    hessian = tg.hessian(lambda w: np.tanh(data @ w).sum())
    assert peak_memory(lambda: hessian(np.zeros(200))) < data.nbytes + 2**25


def test_no_example_changes_a_shared_argument_for_the_others():
    def f(x, total):
        total += x
        return total.sum(), None

    x, array, value = np.array([[1.0, 2], [3, 4]]), np.zeros(2), Value(np.zeros(2)).detach()
    assert tg.vmap(f)(x, total=array)[0].tolist() == [3, 7]
    assert tg.vmap(f, (0, None))(x, value)[0].tolist() == [3, 7]
    assert not array.any() and not value.data.any()


def test_a_trace_is_not_trusted_if_f_caught_its_refusal():
    def root(x):
        try:
            return float(x) ** 0.5
        except TypeError:
            return 0.0

    assert tg.vmap(root)([4.0, 9.0]).tolist() == [2, 3]


def test_draws_that_no_guard_sees_are_refused_too():
    with pytest.raises(TypeError, match="random"):
        tg.vmap(lambda x: x + np.random.default_rng().normal())(np.ones(3))


def test_a_shared_input_of_an_op_with_no_rule_of_its_own_gets_the_sum_of_its_gradients():
    targets, predictions = Value([1.0, 2.0]), np.array([[0.0, 0.0], [3.0, 5.0]])
    tg.vmap(lambda a: nn.half_squared_error(a, targets))(predictions).sum().backward()
    assert targets.grad.tolist() == [1 - 2, 2 - 3]


def test_a_batch_axis_at_the_end_keeps_the_other_axes_in_order():
    x = rng.normal(size=(2, 3, 4))
    assert_allclose(tg.vmap(np.sin, in_axes=2)(x), [np.sin(x[:, :, k]) for k in range(4)])


def test_each_batched_array_is_freed_after_its_last_use():
    def f(x):
        for _ in range(50):
            x = np.sin(x)
        return x

    x = rng.normal(size=(2000, 50))
    assert peak_memory(lambda: tg.vmap(f)(x)) < 10 * x.nbytes
