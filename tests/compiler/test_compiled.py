"""A compiled function gives the eager result, or an error."""

import ast
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import ContextVar

import numpy as np
import pytest
import scipy.special
from hypothesis import given

import tinygrad_edu as tg
from tests.helpers import peak_memory
from tests.programs import assert_close, programs
from tinygrad_edu import Op, Value, nn, optim

rng = np.random.default_rng(0)


def assert_eager(backprop, leaves, *args, tolerance=1e-12, **options):
    def eager():
        loss = backprop.loss_fn(*args, **options)
        loss.backward()
        return loss.item()

    results = []
    for run in (lambda: backprop(*args, **options), eager):
        for leaf in leaves:
            leaf.grad = None
        results.append([run(), *(leaf.grad for leaf in leaves)])
    assert type(results[0][0]) is float
    assert [np.asarray(x).dtype for x in results[0]] == [np.asarray(x).dtype for x in results[1]]
    assert_close(*results, tolerance)


def classifier(**options):
    model = nn.MLP([3, 4, 3], rng=0, **options)
    return model, tg.compile(lambda x, y: nn.cross_entropy(model(x), y))


def batch(size):
    return rng.normal(size=(size, 3)), rng.integers(0, 3, size)


@given(programs())
def test_any_program_compiles_to_its_eager_result(program):
    f, (a, b, x) = program
    leaves = [Value(a), Value(b)]
    backprop = tg.compile(lambda x: f(*leaves, x))
    for step in range(3):
        leaves[0].data -= 0.1
        assert_eager(backprop, leaves, np.cos(x + step))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_new_shapes_labels_dtypes_and_weights_are_read(dtype):
    model, backprop = classifier(dtype=dtype, activation="relu")
    optimizer = optim.Adam(model.parameters(), 0.1)
    for size, convert in zip([5, 5, 5, 2, 1, 5] * 2, [np.array, np.float32, np.ndarray.tolist] * 4):
        x, y = batch(size)
        assert_eager(backprop, model.parameters(), convert(x), y, tolerance=1e-5)
        optimizer.step()


def test_gradients_accumulate_and_share_no_memory_with_an_argument():
    a, b, x = Value([1.0, 1.0]), Value([1.0, 1.0]), np.array([2.0, 3.0])
    backprop = tg.compile(lambda x: (a + b) @ x)
    for _ in range(3):
        a.grad = None
        backprop(x)
    x[0] = a.grad[1] = 0
    assert (a.grad.tolist(), b.grad.tolist()) == ([2, 0], [6, 9])


def test_two_leaves_with_one_gradient_do_not_share_its_array():
    a, b = Value([1.0, 1.0]), Value([1.0, 1.0])
    tg.compile(lambda: ((a + b) ** 2).sum())()
    a.grad[0] = 0
    assert b.grad.tolist() == [4, 4]


@pytest.mark.parametrize("other", [np.ones(4), np.ones(4, np.float32), np.ones(10_000)])
def test_a_nan_gradient_is_noticed_beside_any_other_leaf(other):
    other, w = Value(other), Value(np.float32([-1, 4]))
    backprop = tg.compile(lambda: other @ other + np.where(w > 0, np.sqrt(w), 0).sum())
    with np.errstate(invalid="ignore"):
        backprop()
    assert w.grad.tolist() == [0, 0.25]


@pytest.mark.parametrize(
    "loss",
    [
        lambda w, x: np.where((x > 0) & ~(w > x), w * x, 0).sum(),
        lambda w, x: ((w > x) * w**2).sum() + (w * np.isnan(x)).sum(),
        lambda w, x: w[np.argmax(w * x)] + np.sort(w * x)[0] + (w * x).max(),
        lambda w, x: (w * (w * x).detach()).sum(),
        lambda w, x: w[(x > 0).astype(int)].sum(),
        lambda w, x: np.stack([w[0], 2, x[1]]) @ w,
        lambda w, x: (tg.grad(lambda x: np.sin(w * x).sum())(x) ** 2).sum(),
        lambda w, x: (
            w @ np.nan_to_num(tg.grad(lambda z: np.where(z > 0, np.sqrt(z * (z > 0)), z).sum())(x))
        ),
        lambda w, x: sum(a * Value(b) for a, b in zip(w, x)) + Value(x > 0) @ w**2,
        lambda w, x: tg.jvp(lambda x: nn.relu(w * x).sum(), (x,), (x,))[1],
        lambda w, x: nn.binary_cross_entropy_with_logits(w, x > 0) + nn.logsumexp(w * x),
    ],
)
def test_what_depends_on_the_data_is_replayed_and_not_frozen(loss):
    w = Value([0.5, -0.2, 0.1])
    backprop = tg.compile(lambda x: loss(w, x))
    for _ in range(7):
        assert_eager(backprop, [w], rng.normal(size=3))


def test_arguments_may_be_numbers_flags_trees_and_values():
    def loss(w, data, rate, squared=False):
        error = w * data["x"] - data["pair"][1]
        return rate * (error**2 if squared else error).sum()

    backprop = tg.compile(loss)
    for i in range(9):
        w, data = Value(rng.normal(size=2)), {"x": [i, 2], "pair": ("name", i)}
        assert_eager(backprop, [w], w, data, 0.9**i, squared=i > 4)


def test_a_change_to_a_module_or_a_frozen_weight_is_seen_at_once():
    class Net(nn.MLP):
        def forward(self, x):
            return super().forward(x) * (2 if self.training else self.scale)

    model = Net([3, 4, 3], rng=0)
    model.scale = np.ones(3)
    backprop = tg.compile(lambda x, y: nn.cross_entropy(model(x), y))
    head = nn.Linear(4, 3, rng=1)
    changes = [
        model.eval,
        lambda: model.load_state_dict(model.state_dict() | {"scale": [1, 2, 3]}),
        lambda: setattr(model.layers[0], "weight", Value(rng.normal(size=(4, 3)))),
        lambda: setattr(model.layers[0].bias, "requires_grad", False),
        lambda: setattr(model.layers[0].bias, "requires_grad", True),
        model.train,
        lambda: model.layers.__setitem__(1, head),
    ]
    for change in changes:
        for _ in range(4):  # so that the next call is not one that traces anyway
            backprop(*batch(2))
        change()
        assert_eager(backprop, model.parameters(), *batch(2))


@pytest.mark.parametrize(
    "loss, way",
    [
        (lambda w, x: w.sum() if x.sum() > 0 else -w.sum(), "np.where"),
        (lambda w, x: (w * w.data).sum(), "detach"),
        (lambda w, x: w.sum() * x[0].item(), "detach"),
        (lambda w, x: w[x > 0].sum(), "np.where"),
        (lambda w, x: w[np.nonzero(x)].sum(), "np.where"),
        (lambda w, x: w.sum().backward(), "Return the loss"),
        (lambda w, x: nn.Linear(2, 1)(w).sum(), "outside the compiled function"),
        (lambda w, x: 1.0, "not the loss"),
    ],
)
def test_what_cannot_be_replayed_names_the_way_that_works(loss, way):
    w = Value([1.0, 2.0])
    with pytest.raises(TypeError, match=way):
        tg.compile(lambda x: loss(w, x))(np.ones(2))


def test_a_value_computed_before_the_call_is_refused():
    stale = 2 * Value(1.0)
    for call in (tg.compile(lambda: stale * 3), lambda: tg.compile(lambda x: x * 3)(stale)):
        with pytest.raises(TypeError, match="inside the function"):
            call()


def test_random_draws_and_annealed_numbers_are_caught_when_it_traces_again():
    w, state = Value([1.0, 2.0]), {"rate": 1.0}
    noisy = tg.compile(lambda: (w * rng.normal(size=2)).sum())
    reverse = Op("reverse", lambda x: x, lambda g, y, x: -state["rate"] * g)
    annealed = [tg.compile(lambda: w.sum() * state["rate"]), tg.compile(lambda: reverse(w).sum())]
    for backprop in (noisy, *annealed, *annealed, *annealed):
        backprop()
    state["rate"] = 0.5
    for backprop in (noisy, *annealed) * 2:
        with pytest.raises(RuntimeError, match="as an argument"):
            backprop()


def test_a_change_in_where_the_gradient_flows_is_caught_when_it_traces_again():
    w, state = Value([1.0, 2.0]), {"learn": True}

    def loss():
        with nullcontext() if state["learn"] else tg.no_grad():
            scale = w.sum()
        return (scale * w).sum()

    backprop = tg.compile(loss)
    backprop()
    state["learn"] = False
    with pytest.raises(RuntimeError, match="as an argument"):
        backprop()


def test_a_users_forward_function_may_be_a_method_of_an_array():
    matrix, w = np.array([[1.0, 2.0], [3.0, 4.0]]), Value([1.0, 2.0])
    times = Op("times", matrix.dot, lambda g, y, x: g @ matrix)
    assert_eager(tg.compile(lambda x: (times(w) * x).sum()), [w], np.array([1.0, -2.0]))


def test_a_users_op_runs_in_the_callers_context():
    factor, w = ContextVar("factor", default=1.0), Value(2.0)
    scaled = Op("scaled", lambda x: x * factor.get(), lambda g, y, x: g * y / x)
    backprop = tg.compile(lambda: scaled(w))
    backprop()
    factor.set(5.0)
    assert backprop() == 10


def test_the_callers_setting_for_numpys_errors_is_neither_used_nor_changed():
    w = Value([1000.0])
    backprop = tg.compile(lambda x: nn.sigmoid(w * x).sum())
    with np.errstate(all="raise"):
        for x in (1e-3, 1e-3, -1.0):
            backprop(x)
        assert set(np.geterr().values()) == {"raise"}


def test_each_batch_of_labels_is_checked():
    _, backprop = classifier()
    for _ in range(4):
        backprop(*batch(2))
    with pytest.raises(ValueError, match="label -1"):
        backprop(np.ones((2, 3)), np.array([0, -1]))


def test_a_users_op_is_compiled_from_its_rule():
    erf = Op("erf", scipy.special.erf, lambda g, y, x: g * 2 / np.sqrt(np.pi) * np.exp(-(x**2)))
    w = Value([0.1, 0.2], label="w")
    backprop = tg.compile(lambda x: erf(w * x).sum())
    for x in (1.0, 2.0, 3.0):
        assert_eager(backprop, [w], x)
    assert "erf(" in backprop.source and "np.exp(" in backprop.source


def test_the_source_is_the_program_and_has_no_dead_line():
    model = nn.MLP([3, 4, 1], rng=0)

    def loss(x, y):
        np.cos(model(x))  # computed for nothing
        return nn.mse(model(x), y)

    backprop, x, y = tg.compile(loss), rng.normal(size=(5, 3)), rng.normal(size=(5, 1))
    value, scope = backprop(x, y), {}
    exec(backprop.source, scope)
    again, grads = scope["backprop"](x, y, *model.state_dict().values())
    assert_close([again, *grads], [value, *(p.grad for p in model.parameters())])
    names = [node for node in ast.walk(ast.parse(backprop.source)) if isinstance(node, ast.Name)]
    written, read = ({n.id for n in names if isinstance(n.ctx, c)} for c in (ast.Store, ast.Load))
    assert "d_layers_0_weight" in written and written <= read
    assert "cos" not in backprop.source and backprop.source.count("np.tanh") == 1


@pytest.mark.parametrize(
    "label", ["np", "x", "lambda", "Δ₁", "1", "a\nimport os", '"""', "d_x", "é"]
)
def test_any_label_becomes_a_harmless_name(label):
    a, b = Value(2.0, label), Value(3.0, label)
    op = Op(label, lambda x: x + 1, lambda g, y, x: g)
    backprop = tg.compile(lambda x: np.sin(op(a * x)) * b)
    assert_eager(backprop, [a, b], 1.5)
    assert [type(node) for node in ast.parse(backprop.source).body] == [ast.Import, ast.FunctionDef]


@pytest.mark.parametrize("times", [lambda w, h: w @ h, lambda w, h: (h[None] @ w.T)[0]])
def test_a_long_recurrence_holds_no_gradient_of_the_weight_for_each_step(times):
    w = Value(rng.normal(size=(200, 200)) / 20, label="w")

    def loss(rows):
        h = rows[0]
        for row, label in zip(rows, itertools.cycle(["sum", "Backward", "a·b", "T"])):
            h = np.tanh(times(w, h) + row)
            h.label = label
        return h.sum()

    backprop, rows = tg.compile(loss), rng.normal(size=(150, 200))
    assert peak_memory(lambda: backprop(rows)) < 50 * w.data.nbytes  # the call that traces
    assert_eager(backprop, [w], rows)
    assert peak_memory(lambda: backprop(rows)) < 10 * w.data.nbytes


def test_a_users_rule_sees_the_real_gradient_while_it_is_traced():
    w, seen = Value(np.zeros(1000)), []
    spy = Op("spy", lambda x: x, lambda g, y, x: seen.append(g) or g)
    tg.compile(lambda x: (spy(w) * x).sum())(np.arange(1000.0))
    assert seen[0].data.tolist() == list(range(1000))


def test_a_large_network_compiles_to_its_eager_result():
    model = nn.Sequential(
        nn.Conv2d(1, 8, 3, rng=0), nn.gelu, nn.MaxPool2d(2), nn.Flatten(), nn.LayerNorm(392)
    )
    backprop = tg.compile(lambda x, y: nn.cross_entropy(model(x), y))
    for _ in range(3):
        x, y = rng.normal(size=(64, 1, 16, 16)), rng.integers(0, 392, 64)
        assert_eager(backprop, model.parameters(), x, y, tolerance=1e-9)
    assert "del " in backprop.source


def test_a_long_chain_compiles():
    w = Value(1.0)

    def chain(x):
        for _ in range(1500):
            x = x * w + 1
        return x

    assert_eager(tg.compile(chain), [w], 0.5)


def test_it_pickles_as_its_function():
    backprop, w = tg.compile(np.square), Value(3.0)
    backprop(w)
    assert pickle.loads(pickle.dumps(backprop))(w) == 9 and w.grad == 12


@pytest.mark.parametrize(
    "loss",
    [
        lambda w, k: w.reshape(k, -1).mean(axis=0).sum(),
        lambda w, k: np.tile(w, k).sum() + sum(w[i] for i in range(k)),
        lambda w, k: w.sum() * {1: 3.0}.get(k, 5.0),
    ],
)
def test_an_integer_that_shapes_the_program_selects_one(loss):
    w = Value(np.arange(4.0))
    backprop = tg.compile(lambda k: loss(w, k))
    for k in (1, 1, 2, 1, np.int64(4)):
        assert_eager(backprop, [w], k)


def test_any_other_integer_is_read_without_tracing_again():
    w, traces = Value(1.0), []
    backprop = tg.compile(lambda step: traces.append(1) or w * 0.5**step)
    assert [backprop(step) for step in range(7)] == [0.5**step for step in range(7)]
    assert len(traces) == 3  # calls 1, 2 and 4


def test_it_is_refused_where_its_float_would_pass_for_a_constant():
    backprop = tg.compile(lambda x: x * x)
    for call in (tg.grad(backprop), tg.no_grad()(backprop)):
        with pytest.raises(TypeError, match="compiled from"):
            call(Value(3.0))


def test_work_in_another_thread_is_refused():
    w = Value(1.0)
    with ThreadPoolExecutor(1) as pool, pytest.raises(TypeError, match="another thread"):
        tg.compile(lambda x: pool.submit(lambda: w * x).result())(1.0)
