"""Whatever changes between two calls, the compiled call gives what the eager call would."""

import collections
import copy
import dataclasses
import enum
import functools
import itertools
import logging
import random
import sys
import time
import types
import warnings
from contextvars import ContextVar
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_edu as tg
import tinygrad_edu.numpy as tnp
from tests.compiler.checks import assert_eager, calls_of, is_replayed
from tests.helpers import peer
from tinygrad_edu import Op, Value, nn, optim
from tinygrad_edu.compiler.guard import Guard
from tinygrad_edu.nn.module import listening
from tinygrad_edu.training.loop import CompiledStep

X = np.array([[0.5, -1.0], [2.0, 0.25]])


# Each of these hides a number somewhere, and returns a function to read it and one to change it.
def in_a_cell():
    number = 1.0

    def write(new):
        nonlocal number
        number = new

    return lambda: number, write


def in_a_global():
    scope = {"number": 1.0}
    read = eval("lambda: sum(number for _ in 'a')", scope)  # read by code within the code
    return read, lambda new: scope.update(number=new)


def in_a_global_that_hides_a_builtin():
    scope = {}
    return eval("lambda: abs(-1.0)", scope), lambda new: scope.update(abs=lambda x: new)


def in_a_default():
    def read(number=1.0):
        return number

    return read, lambda new: setattr(read, "__defaults__", (new,))


def in_a_keyword_default():
    def read(*, number=1.0):
        return number

    return read, lambda new: read.__kwdefaults__.update(number=new)


def in_the_code():
    read = eval("lambda: 1.0")
    return read, lambda new: setattr(read, "__code__", eval(f"lambda: {new}").__code__)


def on_a_function():
    def read():
        return getattr(read, "number", 1.0)

    return read, lambda new: setattr(read, "number", new)


def in_nested_containers():
    tree = {"a": ([1.0], 2)}
    return lambda: tree["a"][0][0], lambda new: tree["a"][0].__setitem__(0, new)


def at_the_end_of_a_long_list():
    numbers = [1.0] * 40
    return lambda: numbers[-1], numbers.append


def in_the_order_of_a_dict():
    table = {1.0: None}

    def write(new):
        table.pop(new, None)
        table[new] = None

    return lambda: list(table)[-1], write


def in_a_set():
    numbers = {1.0}
    return lambda: max(numbers), lambda new: (numbers.clear(), numbers.add(new))


def in_a_deque():
    recent = collections.deque([1.0], maxlen=1)
    return lambda: recent[0], recent.append


def in_an_array():
    array = np.ones((3, 2), order="F")
    return lambda: array[2, 0], lambda new: array.__setitem__((2, 0), new)


def in_the_base_of_a_view():
    base = np.ones(6)
    return base[::2].max, base.fill


def in_a_class():
    class Base:
        number = 1.0

    class Settings(Base):
        @property
        def shown(self):
            return self.number

    one, owners = Settings(), itertools.cycle([Base, Settings])
    return lambda: one.shown, lambda new: setattr(next(owners), "number", new)


def over_a_class():
    class Settings:
        number = 1.0

        def __call__(self):
            return self.number

    one = Settings()
    return one, lambda new: setattr(one, "number", new)


def in_the_type():
    one = type("Settings", (), {"number": 1.0})()
    return lambda: one.number, lambda new: setattr(one, "__class__", type("S", (), {"number": new}))


def behind_super():
    class Base:
        def get(self):
            return 1.0

    class Derived(Base):
        def get(self):
            return super().get()

    return Derived().get, lambda new: setattr(Base, "get", lambda self: new)


def in_a_slot():
    @dataclasses.dataclass(slots=True)
    class Settings:
        number: float

    one = Settings(1.0)
    return lambda: one.number, lambda new: setattr(one, "number", new)


def under_a_computed_name():
    one = types.SimpleNamespace(rate_1=1.0)
    return lambda i=1: getattr(one, f"rate_{i}"), lambda new: setattr(one, "rate_1", new)


def in_a_python_module():
    config = types.ModuleType("config")
    config.number = 1.0
    return lambda: config.number, lambda new: setattr(config, "number", new)


def in_a_module_imported_late():
    config = sys.modules["config_of_test_guards"] = types.ModuleType("config_of_test_guards")
    config.number = 1.0

    def read():
        from config_of_test_guards import number

        return number

    return read, lambda new: setattr(config, "number", new)


def in_a_partial():
    read = functools.partial(lambda number: number, number=1.0)
    return read, lambda new: read.keywords.update(number=new)


def in_an_enum():
    Rate = enum.Enum("Rate", {"A": 1.0, "B": 2.0})
    chosen = [Rate.A]
    return lambda: chosen[0].value, lambda new: chosen.__setitem__(0, Rate.A if new < 1 else Rate.B)


def in_a_polynomial():
    p = np.poly1d([1.0, 0.0])
    return lambda: p(1.0), lambda new: p.__setitem__(0, new)


def behind_vectorize():
    read, write = in_a_cell()
    vectorized = np.vectorize(lambda x: read() * x)
    return lambda: vectorized(1.0), write


def in_a_frozen_distribution():
    normal = scipy.stats.norm(loc=1.0)
    return lambda: normal.cdf(0.0), lambda new: normal.kwds.update(loc=new)


def in_a_constant_value():
    v = Value([1.0]).detach()
    return lambda: v[0], lambda new: v.__setitem__(0, new)


def in_an_array_taken_from_data():
    v = Value(np.ones(1000))
    return lambda: v[0], v.data.fill


def in_a_table_that_was_written_to():
    v = np.zeros_like(Value(np.ones(1000)))
    part = v[:2]
    return lambda: part[1] + v[1], lambda new: v.__setitem__(1, new)


def in_a_label():
    v = Value(1.0, label="1.0")
    return lambda: float(v.label), lambda new: setattr(v, "label", str(new))


def on_a_subclass_of_value():
    class Parameter(Value):
        def penalty(self):
            return self.decay * self**2

    p = Parameter(1.0)
    p.decay = 1.0
    return p.penalty, lambda new: setattr(p, "decay", new)


def in_a_metaclass():
    Meta = type("Meta", (type,), {"number": 1.0})
    Settings = Meta("Settings", (), {})
    return lambda: Settings.number, lambda new: setattr(Meta, "number", new)


def in_the_vars_of_an_object():
    one = types.SimpleNamespace(a=1.0)
    return lambda: np.sum([*vars(one).values()]), lambda new: setattr(one, "a", new)


def in_a_format_string():
    one = type("Settings", (), {"number": 1.0})()
    return lambda: float("{0.number}".format(one)), lambda new: setattr(one, "number", new)  # noqa: UP030, UP032


def in_the_text_of_a_namespace():
    one = types.SimpleNamespace(number=1.0)
    return lambda: sum(map(ord, f"{one}")) / 999, lambda new: setattr(one, "number", new)


def in_a_module():
    class Scale(nn.Module):
        def __init__(self):
            self.number = np.random.default_rng().random()  # which no call repeats

        def forward(self):
            return self.number

    scale = Scale()
    return scale, lambda new: setattr(scale, "number", new)


def in_a_layers_setting():
    norm = nn.LayerNorm(2)
    return lambda: norm(X)[0, 0], lambda new: setattr(norm, "eps", abs(new))


def in_a_sequential():
    net = nn.Sequential(np.sin, np.cos)
    return lambda: net(1.0), lambda new: setattr(net, "1", lambda x: x * new)


def among_the_parameters():
    model = nn.Linear(1, 1, rng=0)
    model.extra = []
    return (
        lambda: sum(p.sum() for p in model.parameters()),
        lambda new: model.extra.append(Value(new)),
    )


def in_an_ops_rule():
    read, write = in_a_cell()
    scaled = Op("scaled", lambda x: x, lambda g, y, x: g * read())
    return lambda: scaled(WEIGHT), write


def in_an_optimizer():
    optimizer = optim.SGD([Value(1.0)], lr=1.0)
    return lambda: optimizer.lr, lambda new: setattr(optimizer, "lr", abs(new) + 1)


def behind_transforms():
    read, write = in_a_cell()
    slope = tg.jit(tg.grad(lambda x: read() * x))
    return lambda: slope(1.0), write


WEIGHT = Value(0.5)
PLACES = [
    f
    for name, f in list(globals().items())
    if name.partition("_")[0] in ("in", "on", "at", "over", "under", "among", "behind")
]


@pytest.mark.parametrize("place", PLACES)
def test_state_that_stands_still_is_replayed_and_a_change_is_seen_at_once(place):
    read, write = place()
    backprop = tg.compile(lambda x: (read() * WEIGHT * x).sum())
    for new in (0.25, 3.0):
        backprop(X)
        assert is_replayed(backprop, X)
        write(new)
        assert_eager(backprop, [WEIGHT], X)


NUMBERS = st.sampled_from([0.0, -0.0, 1, 1.0, 0.5, -2.0])
CHANGES = st.tuples(st.integers(0, 7), NUMBERS, st.integers(1, 3))


@settings(max_examples=settings().max_examples * 3 // 4)
@given(st.lists(st.sampled_from(PLACES), min_size=3, max_size=3, unique=True), st.lists(CHANGES))
def test_compiled_is_eager_after_any_changes_to_what_it_can_reach(places, changes):
    reads, writes = zip(*(place() for place in places))
    model = nn.Sequential(nn.Linear(2, 2, rng=0), nn.Dropout(0.0), nn.Linear(2, 1, rng=1))
    backprop = tg.compile(
        lambda x: sum(read() * model(x * i).sum() * WEIGHT for i, read in enumerate(reads))
    )
    writes += (
        lambda new: model.train(new > 0),
        lambda new: setattr(model[0].bias, "requires_grad", new > 0),
        lambda new: setattr(model[0].weight, "data", X * new),
        lambda new: setattr(model[2], "bias", Value([new])),
        lambda new: setattr(model, "1", np.tanh if new > 0 else nn.ReLU()),
    )
    for i, new, calls in changes:
        writes[i](new)
        for call in range(calls):
            assert_eager(backprop, [WEIGHT, *model.parameters()], X + call)


def test_a_layer_built_in_the_function_is_built_at_every_call():
    backprop = tg.compile(lambda x: nn.Linear(2, 1)(x).sum())
    with pytest.warns(RuntimeWarning, match="other numbers"):
        assert len({backprop(X) for _ in range(4)}) == 4


def test_an_object_that_is_passed_as_an_argument_is_watched():
    one, other = types.SimpleNamespace(beta=1.0), types.SimpleNamespace(beta=2.0)
    backprop = tg.compile(lambda settings: settings.beta * WEIGHT)
    assert [backprop(one), backprop(one), backprop(other)] == [0.5, 0.5, 1]
    one.beta = 6.0
    assert backprop(one) == 3


def test_what_the_function_never_reads_costs_no_trace():
    class Net(nn.MLP):
        def describe(self):
            print(self.layers)

    rng = np.random.default_rng(0)
    model, noise, other = Net([2, 1], rng=0), nn.Dropout(rng=rng).eval(), nn.Linear(1, 1)
    model.steps, model.losses, model.log, model.folder = 0, [], logging.getLogger(), Path()
    model.vocabulary = {str(i): i for i in range(20_000)}
    backprop = tg.compile(lambda x: model(noise(x)).sum())
    backprop(X)
    other.eval()
    model.steps += 1
    model.losses.append(rng.random())
    assert is_replayed(backprop, X)


def test_switching_between_a_few_states_traces_each_once():
    model = nn.MLP([2, 1], rng=0)
    backprop = tg.compile(lambda x: model(x).sum() * (1 + model.training))
    for _ in range(2):
        for switch in (model.eval, model.train):
            switch()
            backprop(X)
    for switch in (model.eval, model.train) * 10:
        switch()
        assert is_replayed(backprop, X)


def test_a_number_that_changes_at_every_call_is_seldom_traced_and_replayed_once_it_rests():
    read, write = in_a_cell()
    backprop = tg.compile(lambda: read() * WEIGHT)

    def anneal():
        for step in range(1000):
            write(float(step))
            assert backprop() == step / 2

    assert calls_of(backprop.function, anneal) <= 1015
    for _ in range(300):
        backprop()
    assert is_replayed(backprop)


def test_minus_zero_is_a_change_from_zero():
    read, write = in_a_cell()
    backprop = tg.compile(lambda: WEIGHT * np.copysign(2, read()))
    assert [write(zero) or backprop() for zero in (0.0, -0.0)] == [1, -1]


@pytest.mark.parametrize(
    "f, first, second",
    [
        (lambda x: x + np.ones(2, x.dtype), ([X], {}), ([X.astype(np.int64)], {})),
        (lambda x, scale=1: x * scale, ([X], {}), ([X], {"scale": 3})),
        (lambda xs: sum(xs), ([(X, X)], {}), ([(X, X, X)], {})),
    ],
    ids=["a dtype of the same size", "a new keyword", "a longer tuple"],
)
def test_arguments_of_another_form_get_another_program(f, first, second):
    jitted = tg.jit(f)
    for args, options in (first, second, first, second):
        np.testing.assert_array_equal(jitted(*args, **options), f(*args, **options), strict=True)


def test_a_program_that_was_traced_while_recording_is_not_used_under_no_grad():
    jitted = tg.jit(lambda x: x + (2 * WEIGHT).requires_grad)
    assert jitted(1.0) == 2
    with tg.no_grad():
        assert jitted(1.0) == 1


def test_in_fit_an_infinite_loss_adds_no_gradient_even_if_that_is_finite():
    w = Value(1.0)
    step = CompiledStep(lambda x: w + x.sum())
    step(X)
    assert step(X + np.inf) == np.inf and w.grad == 1


def drawing(rng):
    return lambda x: WEIGHT * rng.random()


def counting():
    calls = []
    return lambda x: calls.append(1) or WEIGHT * len(calls)


def iterating():
    numbers = itertools.count()
    return lambda x: WEIGHT * next(numbers)


def dropping():
    noise = nn.Dropout(rng=0)
    return lambda x: noise(WEIGHT * x).sum()


def normalizing():
    norm = nn.BatchNorm1d(2)
    return lambda x: (norm(x) * WEIGHT + norm.running_mean).sum()


def stepping():
    w = Value(1.0)

    def loss(x):
        with tg.no_grad():
            w.data = w.data + 1
        return w * WEIGHT

    return loss


def clearing():
    def loss(x):
        WEIGHT.grad = None
        return WEIGHT * 2

    return loss


def filling():
    total = Value([0.0]).detach()

    def loss(x):
        total[0] += 1
        return (WEIGHT * total).sum()

    return loss


def writing(x):
    x[0] = x[0] + 1
    return (WEIGHT * x).sum()


def clipping(x):
    x[0, 0] = np.minimum(x[0, 0], 1)  # which changes nothing at the first call
    return (WEIGHT * x).sum()


def capping(is_wanted):
    """At the first call, which is traced, both branches give the same numbers."""
    return lambda x: (WEIGHT * (np.minimum(x, 5) if is_wanted(x) else x)).sum()


def matches_an_array(x):
    match x:
        case np.ndarray():
            return True


def gives_a_float(x):
    try:
        return float(x.sum()) < np.inf
    except TypeError:
        return False


def nesting():
    state = types.SimpleNamespace(depth=0, stack=[])

    def loss(x):
        state.depth += 1
        state.stack.append(None)
        result = WEIGHT * x[0, 0].item() * state.depth * len(state.stack)  # the trace stops here
        state.stack.pop()
        state.depth -= 1
        return result

    return loss


def remembering():
    memory = types.SimpleNamespace(last=None)

    def loss(x):
        memory.last, before = WEIGHT * x, memory.last
        return memory.last.sum() + (0 if before is None else before.detach().sum())

    return loss


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: drawing(np.random.default_rng(0)), "random numbers from rng"),
        (lambda: drawing(np.random.RandomState(0)), "random numbers from rng"),
        (lambda: drawing(random.Random(0)), "rng"),
        (counting, "changes calls"),
        (iterating, "numbers"),
        (dropping, "noise.rng"),
        (normalizing, r"changes norm\."),
        (stepping, "data"),
        (clearing, "grad"),
        (filling, "total|writ"),
        (nesting, "item|state"),
        (remembering, "memory.last"),
        (lambda: writing, "argument x"),
        (lambda: clipping, "argument x|writ"),
        (lambda: lambda x: WEIGHT * (time.time() > 0), "time.time"),
        (lambda: lambda x: print(end="") or WEIGHT * 2, "print"),
        (lambda: lambda x: WEIGHT * (np.random.default_rng().random() < 2), "default_rng"),
        (lambda: lambda x: WEIGHT * (tnp.random.rand() < 2), "random"),
        (lambda: lambda x: WEIGHT * (scipy.stats.norm.rvs() < 99), "rvs"),
        (lambda: lambda x, v=ContextVar("v", default=2): WEIGHT * v.get(), "default"),  # noqa: B008
        (lambda: lambda x: WEIGHT if x.sum() > 4 else -WEIGHT, "bool|branch|if"),
        (lambda: lambda x: WEIGHT * x[0, 0].item(), "item"),
        (lambda: lambda x: WEIGHT * WEIGHT.data, "data"),
        (lambda: lambda x: (WEIGHT * x)[x > 1].sum(), "mask|shape"),
        (lambda: lambda x: (WEIGHT * x)[np.nonzero(x > 1)].sum(), "nonzero|shape"),
        (lambda: lambda x: WEIGHT * len(repr(WEIGHT)), "__repr__"),
        (lambda: lambda x: WEIGHT * isinstance(x, np.ndarray), "other numbers"),
        (lambda: capping(lambda x: isinstance(x, np.ndarray)), "another branch"),
        (lambda: capping(lambda x: not isinstance(2 * x, Value)), "another branch"),
        (lambda: capping(lambda x: type(x) is np.ndarray), "another branch"),
        (lambda: capping(lambda x: np.isscalar(x.sum())), "another branch"),
        (lambda: capping(lambda x: not hasattr(x, "backward")), "another branch"),
        (lambda: capping(matches_an_array), "another branch"),
        (lambda: capping(gives_a_float), "another branch"),
    ],
)
def test_what_cannot_be_replayed_runs_eagerly_with_one_warning_that_names_it(make, cause):
    def run(backprop):
        results = []
        for step in range(12):
            x, WEIGHT.grad = X + step, 1.0
            results.append((backprop(x), WEIGHT.grad, x.tolist()))
        return results

    def eager(x, function=make()):  # noqa: B008
        loss = function(x)
        loss.backward()
        return loss.item()

    with pytest.warns(RuntimeWarning, match=cause) as caught:
        assert run(tg.compile(make())) == run(eager)
    assert len(caught) == 1 and caught[0].filename == __file__


def test_a_test_of_type_that_does_not_concern_the_data_is_replayed():
    model, double, debugger = nn.MLP([2, 2, 1]), tg.jit(lambda x: 2 * x), sys.gettrace()

    def loss(x):
        decay = sum((m.weight**2).sum() for m in model.modules() if isinstance(m, nn.Linear))
        return model(double(x)).sum() + decay

    backprop = tg.compile(loss)
    backprop(X)
    assert is_replayed(backprop, X + 1) and sys.gettrace() is debugger


def kept_in_a_variable(x):
    is_array = isinstance(x, np.ndarray)
    return x * is_array


def kept_as_a_number(x):
    axes = getattr(x, "ndim", 1)
    return x * axes


class Box:
    def __init__(self, x):
        self.items = [x]


def kept_in_an_attribute(x):
    box = Box(x)
    return x * isinstance(box.items[0], Value)


def is_an_array(x):
    return isinstance(x, np.ndarray)


@pytest.mark.parametrize("first, second", [(0.0, 3.0), (0 * X, X)])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * isinstance(x, (float, np.ndarray)),
        lambda x: isinstance(2 * x, Value) * x,
        lambda x: isinstance(x, Value) * (x if X.ndim else -x),
        lambda x: np.multiply(x, hasattr(x, "backward")),
        lambda x: x * [1, 2][np.isscalar(np.sum(x))],
        lambda x: x * (type(x) in (float, np.ndarray)),
        lambda x: x * (x.__class__ in (float, np.ndarray)),
        lambda x: (lambda *xs: x * (type(xs[0]) is np.ndarray))(x),
        lambda x: x * sum(isinstance(each, Value) for each in (x, x)),
        lambda x: x * is_an_array(x),
        lambda x: x * getattr(x, "ndim", 1),
        lambda x: x * getattr(x, "requires_grad", 2),
        kept_in_a_variable,
        kept_as_a_number,
        kept_in_an_attribute,
    ],
)
@pytest.mark.filterwarnings("ignore:.*runs eagerly")
def test_a_test_of_type_that_is_used_as_a_number_is_not_frozen(f, first, second):
    jitted = tg.jit(f)
    for x in (first, second, first, second):  # at zero, both answers give the same numbers
        np.testing.assert_array_equal(jitted(x), f(x))


def test_a_test_of_identity_that_is_used_as_a_number_is_not_frozen():
    jitted, zeros = tg.jit(lambda a, b: a * (a is b)), 0 * X
    with pytest.warns(RuntimeWarning, match="test of its data's type"):
        jitted(zeros, zeros)
    assert jitted(X, X).tolist() == X.tolist()


def is_a_sequence(x):
    return isinstance(x, (list, tuple))


class Careful(nn.Linear):
    rate, type = 0.5, "plain"

    def forward(self, x, mask=None):
        is_pair = isinstance(x, tuple)
        if is_pair or is_a_sequence(x) or not hasattr(x, "shape") or type(x) is str:
            raise TypeError(f"Pass an array, not a {type(x)}.")
        if any(isinstance(each, str) for each in (x, x)):
            raise TypeError("Pass numbers.")
        axes = getattr(x, "ndim", 0)
        pair = (getattr(x, "cumsum")(axes - 1) * getattr(self, "gain", 1), -x)  # noqa: B009
        x, _ = type(pair)(2 * each for each in pair)
        x = x * self.__class__.rate * type(self).rate * isinstance(self.bias, Value)
        return {"plain": np.add}.get(self.type, x)(super().forward(x), mask is None)


def test_ordinary_tests_of_type_are_replayed():
    model = Careful(2, 1)
    backprop = tg.compile(lambda x: model(x).sum())
    backprop(X)
    assert is_replayed(backprop, X + 1)
    assert_eager(backprop, model.parameters(), X + 2)


def test_a_seed_is_an_ordinary_attribute_where_there_is_no_generator():
    config = types.SimpleNamespace(seed=3)
    backprop = tg.compile(lambda: WEIGHT * copy.deepcopy(config).seed)
    backprop()
    assert is_replayed(backprop)
    config.seed = 4
    assert backprop() == 2


@pytest.mark.parametrize("peek", [lambda r: r.get_state()[2], lambda r: copy.deepcopy(r).rand()])
def test_a_look_at_a_generator_that_draws_nothing_is_not_frozen(peek):
    rng = np.random.RandomState(0)
    backprop = tg.compile(lambda: WEIGHT * peek(rng))
    with pytest.warns(RuntimeWarning, match="get_state|deepcopy"):
        backprop()
    rng.rand()
    assert_eager(backprop, [WEIGHT])


@pytest.mark.parametrize(
    "another", [lambda x: type(x)(), lambda x: x.default(), lambda x: dataclasses.replace(x)]
)
def test_a_constructor_that_is_reached_through_an_instance_is_not_left_out(another):
    read, write = in_a_cell()

    @dataclasses.dataclass
    class Settings:
        def __post_init__(self):
            self.rate = read()

        @classmethod
        def default(cls):
            return cls()

    one = Settings()
    backprop = tg.compile(lambda: WEIGHT * another(one).rate)
    with pytest.warns(RuntimeWarning, match="__init__"):
        backprop()
    write(4.0)
    assert backprop() == 2


def test_one_array_given_twice_is_not_taken_for_two():
    def kernel(a, b):
        return a @ b.T + np.eye(2) * (0.1 if a is b else 0)

    for loss in (
        lambda a, b: WEIGHT * kernel(a, b).sum(),
        lambda a, b: WEIGHT * kernel(a, X).sum(),
    ):
        backprop = tg.compile(loss)
        backprop(X + 1, X + 2)
        assert is_replayed(backprop, X + 3, X + 4)
        with pytest.warns(RuntimeWarning, match="another branch"):
            assert_eager(backprop, [WEIGHT], X, X)


def test_a_dict_that_is_passed_and_written_to_is_written_to_at_every_call():
    def loss(state):
        state["t"] += 1
        return WEIGHT * state["t"]

    backprop, state = tg.compile(loss), {"t": 0.0}
    with pytest.warns(RuntimeWarning, match="dict among its arguments"):
        assert [backprop(state) for _ in range(4)] == [0.5, 1, 1.5, 2]


def test_a_function_that_cannot_be_replayed_is_not_traced_again_and_again():
    backprop = tg.compile(lambda x: WEIGHT * x.item())
    with pytest.warns(RuntimeWarning):
        assert calls_of(backprop.function, lambda: [backprop(np.ones(1)) for _ in range(99)]) == 100


def test_a_model_with_dropout_is_replayed_in_eval_mode():
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout())
    backprop = tg.compile(lambda x: model(x).sum())
    with pytest.warns(RuntimeWarning):
        for _ in range(100):
            backprop(X)
    model.eval()
    backprop(X)
    assert is_replayed(backprop, X)


def test_a_function_that_resets_its_generator_resets_it_at_every_call():
    rng = np.random.default_rng(0)
    start = rng.bit_generator.state

    def loss():
        rng.bit_generator.state = start
        return WEIGHT * 2

    backprop, draws = tg.compile(loss), set()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(5):
            backprop()
            draws.add(rng.random())
    assert len(draws) == 1


def test_no_stand_in_is_left_where_the_function_keeps_an_argument():
    kept = types.SimpleNamespace(x=X)
    backprop = tg.compile(lambda x: (setattr(kept, "x", x), (WEIGHT * x).sum())[1])
    with pytest.warns(RuntimeWarning, match="kept.x"):
        backprop(X)
    assert kept.x is X


def test_a_listener_hears_each_call_of_a_compiled_model():
    model, heard = nn.Linear(2, 1), []
    backprop = tg.compile(lambda x: model(x).sum())
    backprop(X)
    with (
        listening(lambda *call: heard.append(call)),
        pytest.warns(RuntimeWarning, match="inside tg.watch"),
    ):
        for _ in range(3):
            backprop(X)
    assert len(heard) == 3 and is_replayed(backprop, X)


@pytest.mark.parametrize("sign", [lambda x: 1, lambda x: 1 if x[0] > 0 else -1])
def test_vmap_works_while_its_model_is_watched(sign):
    model = nn.MLP([2, 3, 1], rng=0)
    with tg.watch(model):
        found = tg.vmap(lambda x: sign(x) * model(x))(X)
    np.testing.assert_allclose(found.data, model(X).data)


def test_a_guard_that_watches_much_data_is_seldom_made():
    rows = [(float(i),) for i in range(5000)]
    backprop = tg.compile(lambda i: WEIGHT * rows[i][0])
    with pytest.warns(RuntimeWarning, match="as an argument"):
        assert calls_of(Guard.__init__, lambda: [backprop(i) for i in range(1000)]) == 1


def test_watching_far_more_than_a_step_uses_is_not_worth_it():
    table = np.ones((1000, 1000))
    with pytest.warns(RuntimeWarning, match="as an argument"):
        tg.compile(lambda: WEIGHT * table[0, 0])()
    backprop = tg.compile(lambda: (WEIGHT * table).sum())
    backprop()
    assert is_replayed(backprop)


def test_a_table_is_given_to_the_function_as_it_is():
    table, w = peer("pandas").DataFrame([[1.0, 2.0], [30.0, 40.0]]), Value([1.0, 2.0])
    backprop = tg.compile(lambda d: (w * d.mean().to_numpy()).sum())
    with pytest.warns(RuntimeWarning, match="to_numpy"):
        assert [backprop(table), backprop(table * 2)] == [57.5, 115]
