"""A replay gives the eager result, and its source is a program that one can read and run."""

import ast
import itertools
import math
import pickle
import runpy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special
from hypothesis import given

import tinygrad_edu as tg
from tests.compiler.checks import assert_eager, is_replayed
from tests.helpers import peak_memory
from tests.programs import assert_close, programs
from tinygrad_edu import Op, Value, nn, optim

rng = np.random.default_rng(0)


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
    backprop = tg.compile(lambda: ((a + b) ** 2).sum())
    backprop()
    a.grad = b.grad = None
    backprop()
    a.grad[0] = 0
    assert b.grad.tolist() == [4, 4]


@pytest.mark.parametrize("other", [np.ones(4), np.ones(4, np.float32), np.ones(10_000)])
def test_a_nan_gradient_is_noticed_beside_any_other_leaf(other):
    other, w = Value(other), Value(np.float32([-1, 4]))
    backprop = tg.compile(lambda: other @ other + np.where(w > 0, np.sqrt(w), 0).sum())
    with np.errstate(invalid="ignore"):
        backprop()
        backprop()
    assert w.grad.tolist() == [0, 0.5]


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
        for _ in range(12):
            backprop(*batch(2))
        assert is_replayed(backprop, *batch(2))
        change()
        assert_eager(backprop, model.parameters(), *batch(2))


def test_a_function_that_returns_no_loss_is_refused():
    with pytest.raises(TypeError, match="not the loss"):
        tg.compile(lambda: 1.0)()


def test_a_value_computed_before_the_call_passes_its_gradient_on():
    w = Value(1.0)
    double = 2 * w
    for function, args in ((lambda: double * 3, ()), (lambda x: x * 3, (double,))):
        backprop, w.grad = tg.compile(function), None
        with pytest.warns(RuntimeWarning, match="inside the function"):
            assert (backprop(*args), backprop(*args), w.grad) == (6, 6, 12)


def test_a_users_forward_function_may_be_a_method_of_an_array():
    matrix, w = np.array([[1.0, 2.0], [3.0, 4.0]]), Value([1.0, 2.0])
    times = Op("times", matrix.dot, lambda g, y, x: g @ matrix)
    backprop = tg.compile(lambda x: (times(w) * x).sum())
    for x in rng.normal(size=(2, 2)):
        assert_eager(backprop, [w], x)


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


def shifted(x):
    return np.asarray(x) + 1


@pytest.mark.parametrize(
    "loss",
    [
        lambda w, x: nn.cross_entropy(w * x, np.arange(4) % 3),
        lambda w, x: nn.cross_entropy(w, x.argmax(axis=1)) + nn.gelu(w * x).sum(),
        lambda w, x: nn.binary_cross_entropy_with_logits(w, x > 0),
        lambda w, x: (w[[0, 0, 2]] * np.linspace(0, 1, 300).reshape(-1, 1, 3)).sum() + w[1, 2],
        lambda w, x: np.where([True, False, True], w, [1, -np.inf, 2]).max() + (w * x).std(),
        lambda w, x: np.linalg.solve(w.T @ w, x[0]).sum() + np.einsum("ij,ij->", w, x),
        lambda w, x: (scipy.special.erf(w) * np.sort(w * x)).cumsum().sum(),
        lambda w, x: Op("shifted", shifted, lambda g, y, x: g)(w * x).prod(),
        lambda w, x: Op("cube", lambda x: x**3, lambda g, y, x: 3 * g * x**2)(w * x).sum(),
        lambda w, x: (tg.grad(lambda z: np.sin(w * z).sum())(x) ** 2).sum(),
    ],
)
def test_the_source_runs_as_it_stands_in_a_file_of_its_own(loss, tmp_path):
    w, (x, other) = Value(rng.normal(size=(4, 3))), rng.normal(size=(2, 4, 3))
    backprop = tg.compile(lambda x: loss(w, x))
    backprop(other)
    (tmp_path / "pasted.py").write_text(backprop.source, encoding="utf-8")
    value, (grad,) = runpy.run_path(str(tmp_path / "pasted.py"))["backprop"](x, w.data)
    w.grad, eager = None, loss(w, x)
    eager.backward()
    assert_close([value, grad], [eager.item(), w.grad])


def test_the_gradient_of_each_labelled_value_is_d_and_its_label():
    a, b, c = Value(2.0, "a"), Value(3.0, "b"), Value(5.0, "c")

    def loss():
        total, square = a + b, (a + b) ** 2
        total.label, square.label = "total", "square"
        return np.sin(total * square) + c

    backprop, found = tg.compile(loss), {}
    backprop()
    exec(backprop.source.replace("return", "return locals(),"), found)
    steps = found["backprop"](2.0, 3.0, 5.0)[0]
    slope = np.cos(125)
    expected = {"a": 75 * slope, "b": 75 * slope, "c": 1, "square": 5 * slope, "total": 25 * slope}
    assert {x: steps[f"d_{x}"] for x in expected} == pytest.approx(expected)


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
    backprop(1.0)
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
    assert peak_memory(lambda: backprop(rows)) < 60 * w.data.nbytes  # the call that traces
    assert_eager(backprop, [w], rows)
    assert peak_memory(lambda: backprop(rows)) < 10 * w.data.nbytes


def test_a_rule_with_a_side_effect_has_it_once_for_each_call():
    w, seen = Value(1.0), []
    spy = Op("spy", lambda x: x, lambda g, y, x: seen.append(g) or g)
    backprop = tg.compile(lambda x: spy(w) * x)
    with pytest.warns(RuntimeWarning, match="changes seen"):
        for x in (2.0, 3.0):
            backprop(x)
    assert seen == [2, 3]


def test_an_op_whose_shape_depends_on_the_data_is_not_replayed_in_the_old_shape():
    distinct, w = Op("distinct", lambda x: np.unique(np.asarray(x)), None), Value(1.0)
    backprop = tg.compile(lambda x: (w * distinct(w * x)).mean())
    for x in ([1.0, 2.0, 3.0], [1.0, 2.0, 6.0], [1.0, 1.0, 1.0]):
        assert_eager(backprop, [w], np.array(x))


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

    backprop = tg.compile(chain)
    backprop(1.0)
    assert_eager(backprop, [w], 0.5)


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


def test_a_float_is_read_without_tracing_again():
    w = Value(1.0)
    backprop = tg.compile(lambda step: w * 0.5**step * (w > step - 1))
    assert [backprop(step / 2) for step in (0, 2, 4)] == [1, 0.5, 0]
    assert is_replayed(backprop, 7.0)


@pytest.mark.parametrize(
    "factor, arguments",
    [
        (lambda t: (t > 1) + (t > 2), [0.0, 0.5, 3.0]),
        (lambda t: 2 if t > 1 else 3, [0.0, 3.0]),
        (lambda t: 1 + (t in {2.0}), [0.0, 2.0]),
        (lambda t: math.exp(t), [0.0, 2.0]),
        (lambda t: round(t, 2), [1.0, 2.675]),
        (lambda t: t**3 / 1e18, [7, 3_000_000]),
        (lambda t: np.mean(t * 2), [[0.0, 0.0], [1.0, 2.0]]),
        (lambda t: np.mean(t == [1.0, 2.0]), [[1.0, 2.0], [1.0, 3.0]]),
        (lambda t: t[0] ** 3 / 1e18, [[7], [3_000_000]]),
        (lambda t: (t - 100).sum(), [np.uint8([200]), np.uint8([50])]),
        (lambda t: (t * 2).sum(), [np.int8([1]), np.int8([100])]),
        (lambda t: (t + t).sum(), [np.array([False]), np.array([True])]),
    ],
)
def test_each_argument_keeps_the_arithmetic_of_its_type(factor, arguments):
    w = Value(1.0)
    backprop = tg.compile(lambda t: w * factor(t))
    for t in arguments * 2:
        assert_eager(backprop, [w], t)


@pytest.mark.parametrize(
    "loss",
    [
        lambda w, x, rate: (rate * w * x).sum(),
        lambda w, x, rate: np.where(x > 0, w * x, 0).sum(),
        lambda w, x, rate: (np.maximum(x, 0) * w + np.clip(x, 0, 1) / 3).sum(),
    ],
)
def test_float32_stays_float32(loss):
    w, x = Value(np.float32([1, 2])), np.float32([-0.3, 0.7])
    function = lambda x, rate: loss(w, x, rate)  # noqa: E731
    backprop = tg.compile(function)
    for rate in (0.1, 0.1, 0.3, 0.3):
        assert backprop(x, rate) == function(x, rate).item()
    assert is_replayed(backprop, x, 0.3)


def test_it_is_refused_where_its_float_would_pass_for_a_constant():
    backprop = tg.compile(lambda x: x * x)
    for call in (tg.grad(backprop), tg.no_grad()(backprop)):
        with pytest.raises(TypeError, match="compiled from"):
            call(Value(3.0))


def test_work_in_another_thread_runs_eagerly():
    w = Value(2.0)
    with ThreadPoolExecutor(1) as pool, pytest.warns(RuntimeWarning, match="cannot watch"):
        backprop = tg.compile(lambda x: pool.submit(lambda: w * x).result())
        assert [backprop(1.0), backprop(3.0), w.grad] == [2, 6, 4]


def test_threads_may_share_a_compiled_function():
    w = Value(np.ones(3))
    backprop = tg.compile(lambda x: (w * x.sum()).sum())
    with ThreadPoolExecutor(4) as pool:
        losses = list(pool.map(backprop, [np.ones(i % 3 + 1) for i in range(300)]))
    assert losses == [3, 6, 9] * 100 and w.grad.tolist() == [600] * 3
