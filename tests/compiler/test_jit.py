"""`jit`: arrays in, plain arrays out, and the same ones as the function itself gives."""

import collections
import pickle
import runpy

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from hypothesis import given

import tinygrad_edu as tg
from tests.compiler.checks import is_replayed
from tests.helpers import peer
from tests.programs import assert_close, complex_step, programs
from tinygrad_edu import Value, nn

X = np.array([0.5, -1.0, 2.0])
Pair = collections.namedtuple("Pair", "first second")


@pytest.fixture(params=[False, True], ids=["numpy", "native"])
def native(request):
    return request.param and bool(peer("llvmlite"))


@given(programs())
def test_the_jitted_gradient_of_any_program_is_right(program):
    f, args = program
    gradient = tg.jit(tg.grad(f, (0, 1, 2)))
    gradient(*(np.array(x + 0.1) for x in args))
    args = [np.array(x) for x in args]
    assert is_replayed(gradient, *args)
    assert_close(gradient(*args), complex_step(f, args))


@pytest.mark.parametrize("transform", [tg.grad, tg.value_and_grad, tg.hessian, tg.jacobian])
def test_it_takes_each_transform(transform, native):
    function = transform(lambda x: np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))
    jitted = tg.jit(function, native)
    for x in (X, X + 1, X.tolist(), (X - 1).tolist()):
        assert_close(jitted(x), function(x))


def test_the_result_keeps_its_form_and_holds_no_value(native):
    model = nn.Linear(3, 2, rng=0)
    jitted = tg.jit(lambda x: {"y": model(x), "rest": Pair([x.sum(), None], x.argmax())}, native)
    for x in (X, -X, 2 * X):
        result = jitted(x)
        assert type(result["y"]) is np.ndarray and type(result["rest"].first[0]) is np.float64
        assert_close([result["y"]], [model(x).data])
        assert result["rest"] == Pair([x.sum(), None], x.argmax())
        model.bias.data += 1


def test_each_result_is_the_callers_own(native):
    w, table = Value([1.0, 2.0, 3.0]), np.arange(3.0)

    def parts(x):
        y = x * w
        return x * 1, w[::-1], y, y[:], np.broadcast_to(y[0], 3), table + 1, np.zeros_like(w)

    jitted, x = tg.jit(parts, native), X.copy()
    expected = [part.tolist() for part in jitted(x)]
    for _ in range(2):
        for part, numbers in zip(jitted(x), expected, strict=True):
            assert part.tolist() == numbers
            part[:] = 99
    assert x.tolist() == X.tolist() and is_replayed(jitted, x)


def test_a_function_may_write_to_its_own_arrays(native):
    def steps(x):
        y = np.zeros_like(x)
        for i in range(1, 3):
            y[i] = y[i - 1] + x[i] ** 2
        y *= x
        return y

    jitted = tg.jit(steps, native)
    for x in (X, X + 1):
        assert_close([jitted(x)], [steps(x)])
    assert is_replayed(jitted, X)


def test_a_gradient_that_only_an_eager_pass_can_mend_is_mended(native):
    slope = tg.jit(tg.grad(lambda x: np.where(x > 0, np.sqrt(x), 0).sum()), native)
    with np.errstate(invalid="ignore"):
        found = [slope(np.array([x, 4.0])).tolist() for x in (-1.0, 1.0, -1.0, 0.25)]
    assert found == [[0, 0.25], [0.5, 0.25], [0, 0.25], [1, 0.25]]


@pytest.mark.parametrize(
    "f, bad, error",
    [
        (lambda rate: 1 / rate, 0.0, ZeroDivisionError),
        (lambda rate: np.tanh(X * (2 / (1 - rate))), 1.0, ZeroDivisionError),
        (lambda rate: 1 % rate + X, 0.0, ZeroDivisionError),
        (lambda rate: rate**400, 10.0, OverflowError),
        (lambda rates: 1 / rates[0], [0.0], ZeroDivisionError),
    ],
)
def test_arithmetic_on_floats_is_replayed_and_raises_where_pythons_does(f, bad, error, native):
    jitted, (first, second) = tg.jit(f, native), np.add.outer([2, -5], np.ones_like(bad)).tolist()
    jitted(first)
    with pytest.raises(error):
        jitted(bad)
    assert is_replayed(jitted, second)
    assert_close([jitted(second)], [f(second)])


def test_the_root_of_a_negative_float_is_complex_as_in_python():
    root = tg.jit(lambda x: x**0.5)
    assert [root(4.0), root(-4.0)] == [2, (-4.0) ** 0.5]


@tg.jit
def doubled(x):
    return 2 * x


def test_a_decorated_function_pickles_by_its_name():
    assert pickle.loads(pickle.dumps(doubled)) is doubled


def test_gradients_pass_through_a_jitted_function():
    cube, w = tg.jit(lambda x: x**3), Value(2.0)
    cube(np.float64(1.0))
    cube(w * 1).backward()
    assert w.grad == tg.grad(cube)(2.0) == tg.grad(lambda w: tg.jit(lambda: w**3)())(2.0) == 12


def test_it_takes_vmap_and_may_be_called_inside_it():
    slopes = tg.jit(tg.vmap(tg.grad(lambda x: x**3)))
    assert_close([slopes(X), slopes(X + 1)], [3 * X**2, 3 * (X + 1) ** 2])
    assert is_replayed(slopes, X)

    def fourfold(x):
        double = tg.jit(lambda: 2 * x)
        return double() + double()

    assert_close([tg.vmap(fourfold)(X), tg.vmap(tg.jit(lambda x: 4 * x))(X)], [4 * X, 4 * X])


def test_scipys_functions_are_taken_on_trust():
    jitted = tg.jit(lambda x: x * scipy.linalg.svd(np.diag(X))[1] * scipy.special.logsumexp(X))
    jitted(X)
    assert is_replayed(jitted, X)


def test_it_decorates_a_method_and_works_under_no_grad():
    class Net(nn.Linear):
        @tg.jit
        def predict(self, x):
            """The likeliest class."""
            return self(x).argmax()

    nets = [Net(3, 9, rng=seed) for seed in (0, 1)]
    with tg.no_grad():
        assert [net.predict(X) for net in nets * 2] == [net(X).argmax() for net in nets * 2]
        assert is_replayed(Net.predict, nets[0], X)
    assert Net.predict.__doc__ == "The likeliest class."


def test_the_source_of_a_gradient_runs_as_it_stands(tmp_path):
    slope = tg.jit(tg.grad(lambda x: np.sin(x[1:]).sum()))
    with pytest.raises(ValueError, match="call the function once"):
        slope.source  # noqa: B018
    slope(X)
    (tmp_path / "pasted.py").write_text(slope.source)
    program = runpy.run_path(str(tmp_path / "pasted.py"))["program"]
    assert program(np.zeros(3)).tolist() == [0, 1, 1]


def test_native_code_raises_at_every_call_that_cannot_be_replayed_and_adds_no_gradient():
    peer("llvmlite")
    w = Value(1.0)
    backprop = tg.compile(lambda x: w * x.item(), native=True)
    for _ in range(8):
        with pytest.raises(TypeError, match="native.*item"):
            backprop(np.ones(1))
    assert w.grad == 0


def test_a_jitted_part_of_a_model_trains():
    first, x = nn.Linear(2, 2, rng=0), np.ones((3, 2))
    part = tg.jit(lambda x: np.tanh(first(x)))
    assert [type(part(x)) for _ in range(3)] == [np.ndarray] * 3
    nn.Sequential(part, nn.Linear(2, 1, rng=0))(x).sum().backward()
    assert first.weight.grad.all()


@pytest.mark.parametrize("native", [False, True])
def test_plain_arrays_from_an_inner_jit_stay_constants_when_the_caller_is_compiled(native):
    if native:
        peer("llvmlite")
    w = Value(2.0)
    target = tg.jit(lambda x: w * x)
    backprop = tg.compile(lambda x: target(x) + w, native)
    for x in np.arange(4.0):
        w.grad = 0
        assert (backprop(x), w.grad) == (2 * x + 2, 1)
    assert is_replayed(backprop, np.float64(5))


@pytest.mark.parametrize("compile", [False, True, "native"])
def test_a_jitted_part_of_the_loss_of_fit_trains(compile):
    if compile == "native":
        peer("llvmlite")
    x = np.linspace(0, 3, 8)[:, None]

    def losses(wrap):
        model = nn.MLP([1, 4, 1], rng=0)
        slope = wrap(tg.grad(lambda x: model(x).sum()))

        def loss(predictions, targets):
            return nn.mse(predictions, targets) + np.mean((slope(x) - np.cos(x)) ** 2)

        return tg.fit(model, x[:1], x[:1], loss, epochs=20, compile=compile).loss

    assert_close(losses(tg.jit), losses(lambda f: f))
