"""Nothing drops out: what an output depends on is trained or frozen, and saved, or is named."""

import copy
import dataclasses
import logging
import operator
import pickle
import weakref
from collections import UserDict, deque, namedtuple
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal

import tinygrad_edu as tg
from tests.helpers import peer
from tinygrad_edu import Value, nn, optim

Pair = namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True, slots=True)
class Sealed:
    x: object


class Plain:
    def __init__(self, x):
        self.x = x

    def get(self):
        return self.x


class Annotated(list):
    def __init__(self, x):
        self.x = x


class Holding(nn.Module):
    def __init__(self, x, read=lambda x: x):
        self.x, self.read = x, read

    def forward(self):
        return self.read(self.x)


def training(v, trains):
    v.requires_grad = trains
    return v


def in_object_array(x):
    array = np.empty((1, 1), object)
    array[0, 0] = x
    return array


def call(f):
    return f()


NUMBERS = {
    "leaf": lambda k: Value([k]),
    "frozen": lambda k: training(Value([k]), False),
    "thawed": lambda k: training(Value([k]).detach(), True),
    "detached": lambda k: Value([k]).detach(),
    "array": lambda k: np.array([k]),
    "read-only": lambda k: np.broadcast_to(k, 1),
    "scalar": np.float32,
}
HOLDERS = {  # how to hold x, and how to get it back
    "list": (lambda x: [0, x], lambda h: h[1]),
    "tuple": (lambda x: (x, x), lambda h: h[1]),
    "named tuple": (lambda x: Pair(0, x), lambda h: h.second),
    "dict": (lambda x: {(1, "a.b"): x}, lambda h: h[1, "a.b"]),
    "UserDict": (lambda x: UserDict(k=x), lambda h: h["k"]),
    "deque": (lambda x: deque([x]), lambda h: h[0]),
    "object array": (in_object_array, lambda h: h[0, 0]),
    "object": (Plain, lambda h: h.x),
    "list's attribute": (Annotated, lambda h: h.x),
    "frozen dataclass": (Sealed, lambda h: h.x),
    "closure": (lambda x: lambda: x, call),
    "default": (lambda x: lambda y=x: y, call),
    "partial": (lambda x: partial(operator.getitem, [x], 0), call),
    "partial's argument": (lambda x: partial(lambda y: y, x), call),
    "method": (lambda x: Plain(x).get, call),
    "built-in method": (lambda x: {0: x}.get, lambda h: h(0)),
    "module": (Holding, call),
}


def nested(x, holders):
    for name in holders:
        x = HOLDERS[name][0](x)

    def read(h):
        for name in reversed(holders):
            h = HOLDERS[name][1](h)
        return h

    return Holding(x, read)


def output(model):
    return (Value(1.0) * model()).sum()


@settings(max_examples=300)
@given(st.sampled_from(list(NUMBERS)), st.lists(st.sampled_from(list(HOLDERS)), max_size=3))
def test_however_numbers_are_held_they_are_trained_saved_and_can_be_stood_in_for(kind, holders):
    saved, model = (nested(NUMBERS[kind](k), holders) for k in (2.0, 3.0))
    assert len(model.parameters()) == (kind in ("leaf", "frozen", "thawed"))
    assert (Value(1.0) * nn.functional_call(model, saved.state_dict())).item() == 2
    assert output(model).item() == 3
    model.load_state_dict(saved.state_dict())
    assert output(model).item() == 2
    if model.parameters():
        output(model).backward()
        optim.SGD(model.parameters(), lr=1).step()
        assert output(model).item() == (2 if kind == "frozen" else 1)
    assert output(saved).item() == 2 and repr(model)


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_computed_weight_is_named_wherever_it_is_held(holder):
    model = nested(0.1 * Value([1.0]), [holder])
    for ask in (model.parameters, model.state_dict):
        with pytest.raises(TypeError, match=r"^.x.*computed.*functional_call"):
            ask()


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: {nn.Linear(1, 1)}, "in a set"),
        (lambda: iter([Value(1.0)]), "iterator"),
        (lambda: {"a": Value(1.0)}.values(), "no lasting name"),
        (lambda: {1: Value(1.0), "1": Value(2.0)}, "name 'x.1'"),
        (lambda: {"a.0": np.ones(1), "a": [np.ones(1)]}, "name 'x.a.0'"),
        (lambda: np.ones(1, complex), "'x' is complex"),
        (lambda: np.ma.masked_less([1.0], 0), "'x' is a MaskedArray"),
        (lambda: peer("pandas").Series([1.0]), "'x' is a Series"),
    ],
)
def test_what_cannot_be_saved_is_named(make, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        tg.save_weights(Holding(make()), tmp_path / "model")
    assert not list(tmp_path.iterdir())


OUTSIDE = nn.Linear(1, 1)


def test_layers_that_only_code_names_are_found():
    local = nn.Linear(1, 1, bias=False)

    class Scattered(nn.Module):
        shared, table = Value(1.0), np.ones(1)

        def forward(self, x):
            return self.shared * local(OUTSIDE(x))

    assert set(Scattered().parameters()) == {Scattered.shared, local.weight, *OUTSIDE.parameters()}
    assert list(nn.Sequential(lambda x: x + OUTSIDE(x)).state_dict()) == [
        "0.OUTSIDE.weight",
        "0.OUTSIDE.bias",
    ]


def test_tools_and_second_routes_to_a_weight_add_no_names():
    layer = nn.Linear(1, 1)
    layer.optimizer, layer.log = optim.Adam(layer.parameters()), logging.getLogger()
    layer.step, layer.known = tg.compile(lambda x: layer(x).sum()), {layer.bias}
    layer.step(np.ones(1))
    layer.optimizer.step()
    assert list(layer.state_dict()) == ["weight", "bias"]


def test_a_model_that_is_a_frozen_dataclass_loads():
    model = dataclasses.make_dataclass("Fixed", ["w"], bases=(nn.Module,), frozen=True)(np.zeros(1))
    model.load_state_dict({"w": [1]})
    assert model.w == 1


def test_a_long_chain_of_objects_is_followed():
    x = weight = Value(1.0)
    for _ in range(3000):
        x = Plain(x)
    assert Holding(x).parameters()[0] is weight


def test_zero_grad_does_not_read_a_vocabulary_again_but_does_a_long_list_of_weights():
    class Vocabulary(dict):
        reads = 0

        def items(self):
            self.reads += 1
            return super().items()

    model = Holding([Value(1.0) for _ in range(2000)])
    model.words = Vocabulary.fromkeys(range(2000))
    for _ in range(3):
        model.x[-1].grad = 1.0
        model.zero_grad()
        assert model.x[-1].grad == 0
    assert model.words.reads == 1


@pytest.mark.parametrize("change", [lambda w: w * 0.1, Value.detach, tg.no_grad()(np.tanh)])
def test_only_a_parameter_takes_a_parameters_place(change):
    layer = nn.Linear(1, 1)
    weight = layer.weight
    with pytest.raises(TypeError, match=r"Linear.weight is a parameter.*functional_call"):
        layer.weight = change(weight)
    assert layer.weight is weight


class Keeping(nn.Module):
    """Its forward calls `keep(self, x, h)`."""

    def __init__(self, keep, **attributes):
        self.layer, self.keep = nn.Linear(2, 2, rng=0), keep
        vars(self).update(copy.deepcopy(attributes))

    def forward(self, x):
        self.keep(self, x, h := self.layer(x))
        return h


def restart_then_update(model, x, h):
    model.h = Value(np.zeros(2))
    model.h = model.h + h


@pytest.mark.parametrize(
    "keep",
    [
        lambda m, x, h: setattr(m, "h", h),
        lambda m, x, h: setattr(m, "total", m.total + h.sum()),
        lambda m, x, h: setattr(m, "h", (x, h.detach())),
        lambda m, x, h: setattr(m, "h", Value(x)),
        lambda m, x, h: setattr(m, "h", m.layer.weight),
        lambda m, x, h: m.seen.extend([x, h]),
        lambda m, x, h: m.cache["all"].append(h),
        lambda m, x, h: setattr(m.notes, "h", h),
        restart_then_update,
    ],
)
@pytest.mark.parametrize(
    "run", [operator.methodcaller(f, [1.0, 2.0]) for f in ("__call__", "forward")]
)
def test_an_activation_is_neither_trained_nor_saved_nor_refused(keep, run):
    model = Keeping(keep, total=0, seen=[], cache={"all": []}, notes=SimpleNamespace())
    for step in (run, run, tg.no_grad()(run), copy.copy):
        step(model)
        assert list(model.state_dict()) == list(dict(model.named_parameters()))
        assert len(model.parameters()) == 2


def test_an_activation_stays_one_when_it_is_detached_outside_or_pickled():
    model = Keeping(restart_then_update)
    model([1.0, 2.0])
    model.h = model.h.detach()
    assert len(pickle.loads(pickle.dumps(model)).state_dict()) == 2
    model.h = Value(1.0)
    assert len(model.parameters()) == 3


@pytest.mark.parametrize("start", [np.zeros(2), np.float64(0), Value([0, 0]).detach()])
def test_a_statistic_that_forward_updates_is_saved(start):
    def update(model, x, h):
        model.mean = 0.5 * model.mean + (h if np.ndim(start) else h.sum())

    trained, fresh = Keeping(update, mean=start), Keeping(update, mean=start)
    for _ in range(2):
        trained([1.0, 2.0])
    fresh.load_state_dict(trained.state_dict())
    assert_array_equal(fresh.state_dict()["mean"], trained.mean.data)
    assert len(trained.parameters()) == 2


def test_a_parameter_made_at_the_first_call_is_trained():
    def build(model, x, h):
        model.gain = model.gain if model.gain is not None else Value(np.ones(2))

    model = Keeping(build, gain=None)
    for _ in range(2):
        model([1.0, 2.0])
        assert model.parameters()[-1] is model.gain


def test_forward_may_not_overwrite_a_parameter():
    with pytest.raises(TypeError, match="is a parameter"):
        Keeping(lambda m, x, h: setattr(m, "h", h), h=Value([0, 0]))([1.0, 2.0])


def test_loading_leaves_a_shared_activation_function_alone():
    model = nn.MLP([1, 1], output="gaussian")
    model.load_state_dict(nn.MLP([1, 1], output=nn.Gaussian(np.float64(5))).state_dict())
    assert (model.output.mu, nn.MLP([1, 1], output="gaussian").output.mu) == (5, 0)


def test_a_layer_set_on_a_sequential_runs_last():
    model = nn.Sequential(nn.Linear(1, 2))
    model.head, model.loss = nn.Linear(2, 3), nn.mse
    assert len(model) == 2
    assert_equal(model([1.0]).data, model.head(model[0]([1.0])).data)


def test_copies_of_a_dropout_differ_unless_it_was_seeded_and_a_pickle_resumes():
    def same_masks(*layers):
        return np.array_equal(*(layer(np.ones(200)) for layer in layers))

    block = nn.Sequential(nn.Dropout(0.5))
    assert same_masks(pickle.loads(pickle.dumps(block)), block)
    for original in (block, copy.deepcopy(block), pickle.loads(pickle.dumps(block))):
        assert not same_masks(copy.deepcopy(original), copy.deepcopy(original))
    seeded = nn.Dropout(0.5, rng=0)
    assert same_masks(copy.deepcopy(seeded), seeded)


def test_equal_scalars_are_not_tied():
    model = Holding([np.True_, np.True_])
    model.load_state_dict({"x.0": True, "x.1": False})
    assert model.x == [True, False]


@pytest.mark.parametrize(
    "twin", [lambda m: m, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_transform_refuses_a_weight_that_f_also_reads_from_its_model(twin):
    model = twin(Holding([Value(1.0)], operator.itemgetter(0)))
    with pytest.raises(ValueError, match="functional_call"):
        tg.grad(lambda w: w * model())(model.x[0])


def test_a_weight_changed_in_place_under_no_grad_stays_the_same_parameter():
    layer = nn.Linear(1, 1)
    weight, before = layer.weight, layer.weight.item()
    with tg.no_grad():
        layer.weight *= 0.5
    assert layer.parameters()[0] is weight and layer.state_dict()["weight"] == before / 2


def test_a_prediction_does_not_keep_its_model_alive():
    alive = weakref.ref(model := nn.Linear(1, 1))
    prediction = tg.no_grad()(model.__call__)([1.0])
    del model
    assert alive() is None and prediction.shape == (1,)


def test_a_model_whose_class_is_local_can_be_sent_to_a_worker():
    class Local(nn.Module):
        def forward(self, x):
            self.h = Value(2.0) * x
            return self.h

    model = pickle.loads(peer("cloudpickle").dumps(Local()))
    assert model(3).item() == 6 and not model.state_dict()
