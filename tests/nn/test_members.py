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
    assert "table" in Scattered().state_dict()
    assert list(nn.Sequential(lambda x: x + OUTSIDE(x)).state_dict()) == [
        "0.OUTSIDE.weight",
        "0.OUTSIDE.bias",
    ]


REGISTRY, SETTINGS = {"layers": [OUTSIDE]}, SimpleNamespace(layer=OUTSIDE)


def helper(x):
    return OUTSIDE(x)


jitted_helper = tg.jit(helper)


def test_a_layer_is_found_behind_a_jitted_helper():
    assert nn.Sequential(lambda x: jitted_helper(x)).parameters() == OUTSIDE.parameters()


@pytest.mark.parametrize("key", ["_roles", "__self__"])
def test_no_key_of_a_dict_is_special(key):
    model = Holding({key: np.zeros(1)})
    model.load_state_dict({f"x.{key}": [5]})
    assert model.x[key] == 5


class Helpers:
    @staticmethod
    def apply(x):
        return helper(x)


class Routed(nn.Module):
    def by_method(self, x):
        return OUTSIDE(x)

    @property
    def layer(self):
        return OUTSIDE


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: helper(x),
        lambda self, x: Helpers.apply(x),
        lambda self, x: REGISTRY["layers"][0](x),
        lambda self, x: SETTINGS.layer(x),
        lambda self, x: self.by_method(x),
        lambda self, x: self.layer(x),
    ],
)
def test_a_layer_is_found_through_helpers_and_global_containers(forward):
    model, before = type("Model", (Routed,), {"forward": forward})(), OUTSIDE([1.0]).item()
    assert model.parameters() == OUTSIDE.parameters()
    twos = {name: 2 + 0 * x for name, x in model.state_dict().items()}
    assert nn.functional_call(model, twos, [1.0]).item() == 4
    assert model([1.0]).item() == before


def test_a_method_that_forward_does_not_use_adds_nothing():
    assert not type("Model", (Routed,), {"forward": lambda self, x: x})().state_dict()


@pytest.mark.parametrize("by_class", [False, True])
def test_an_array_of_the_class_is_saved_and_loaded(by_class):
    class Own(nn.Module):
        table = np.zeros(1)

        def forward(self):
            return self.table

    class Shared(Own):
        table = Own.table

        def forward(self):
            return Shared.table

    model = Shared() if by_class else Own()
    model.load_state_dict({"table": [5]})
    assert model() == 5 and Own()() == 0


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


@pytest.mark.parametrize("filler", ["word", ("a", "b")])
def test_a_weight_is_found_at_the_end_of_a_long_list_of_words(filler):
    weight = Value(1.0)
    for last in (weight, (weight,)):
        assert Holding([filler] * 2000 + [last]).parameters() == [weight]


@pytest.mark.parametrize("change", [Value.detach, tg.no_grad()(np.tanh), np.tanh, Value.item])
@pytest.mark.parametrize("holder", ["list", "dict", "UserDict", "deque", "object"])
@pytest.mark.parametrize("has_run", [False, True])
def test_a_parameter_replaced_within_a_container_is_named(holder, change, has_run):
    model = nested(weight := Value(1.0), [holder])
    if has_run:
        model()
    if holder == "object":
        model.x.x = change(weight)
    else:
        model.x[{"list": 1, "dict": (1, "a.b"), "UserDict": "k", "deque": 0}[holder]] = change(
            weight
        )
    for use in (model, model.parameters, model.state_dict):
        with pytest.raises(TypeError, match=r"Holding\.x.* is a parameter"):
            use()


class Appending(nn.Module):
    def __init__(self):
        self.weights = []
        self.weights.append(Value(1.0))


def test_a_list_of_parameters_may_change_but_not_into_constants():
    model = Appending()
    with pytest.raises(TypeError, match=r"weights\.0 is a parameter"):
        model.weights = [w.detach() for w in model.weights]
    model.weights[0] = Value(2.0)
    model.weights.append(np.ones(1))
    assert list(model.state_dict()) == ["weights.0", "weights.1"]
    del model.weights
    model.weights = [np.ones(1)]
    assert not model.parameters()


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


class Remembering:
    slope = 2

    def __call__(self, x):
        self.out = self.slope * x
        return self.out


def spying():
    seen = []
    return lambda x: seen.append(x) or x


@pytest.mark.parametrize("make", [Remembering, spying])
@pytest.mark.parametrize("hold", [lambda f: f, lambda f: Keeping(lambda m, x, h: m.f(h), f=f)])
def test_a_plain_object_or_a_closure_may_keep_activations(make, hold):
    model = nn.Sequential(nn.Linear(2, 2), hold(make()))
    names = list(model.state_dict())
    for run in (tg.no_grad()(model.__call__), model, model):
        run([1.0, 2.0])
        assert list(model.state_dict()) == names


@pytest.mark.parametrize("restart", [lambda h: Value(h.data), lambda h: np.zeros(2)])
def test_a_recurrent_state_may_be_restarted_as_a_leaf_or_an_array(restart):
    model = Keeping(lambda m, x, h: setattr(m, "h", h if m.h is None else m.h + h), h=None)
    for _ in range(2):
        model([1.0, 2.0])
        assert len(model.state_dict()) == 2
        model.h = restart(model.h)


def test_an_activation_stays_one_when_it_is_detached_outside_or_pickled():
    model = Keeping(restart_then_update)
    model([1.0, 2.0])
    model.h = model.h.detach()
    assert len(pickle.loads(pickle.dumps(model)).state_dict()) == 2
    model.h = Value(1.0)
    assert len(model.parameters()) == 3


def test_an_activation_that_joins_a_list_of_arrays_does_not_hide_them():
    model = Keeping(lambda model, x, h: model.log.append(h), log=[np.zeros(2)])
    model([1.0, 2.0])
    assert [name for name in model.state_dict() if "log" in name] == ["log.0"]


def test_a_tuple_that_two_closures_hold_is_loaded_in_both():
    def reader(pair):
        return lambda: pair[0]

    shared = (np.zeros(1),)
    model = Holding([reader(shared), reader(shared)])
    model.load_state_dict(dict.fromkeys(model.state_dict(), np.ones(1)))
    assert [read().item() for read in model.x] == [1, 1]


def test_a_deleted_activation_leaves_its_name_free_for_numbers_that_are_saved():
    model = Keeping(restart_then_update)
    model([1.0, 2.0])
    del model.h
    model.h = Value(1.0).detach()
    assert "h" in model.state_dict()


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
        model([1.0, 1.0])  # the same numbers as the new parameter's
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
