from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given

import tinygrad_edu as tg
from tests.programs import assert_close, complex_step, programs
from tinygrad_edu import Value, nn, optim

ALL = (0, 1, 2)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@given(programs())
def test_grad_vjp_and_jvp_are_the_derivative_of_any_program(program):
    f, args = program
    expected, tangents = complex_step(f, args), [np.cos(x) for x in args]
    assert_close(tg.grad(f, ALL)(*args), expected)
    assert_close(tg.vjp(f, *args)[1](2.0), [2 * g for g in expected])
    slope = sum(np.sum(g * t) for g, t in zip(expected, tangents))
    assert_close(tg.jvp(f, args, tangents), [f(*args), slope])


@given(programs())
def test_the_hessian_is_the_derivative_of_the_gradient(program):
    f, args = program
    directions, h = [np.cos(x) for x in args], 1e-5
    up, down = (complex_step(f, [x + s * d for x, d in zip(args, directions)]) for s in (h, -h))
    products = [
        sum(np.tensordot(block, d, d.ndim) for block, d in zip(row, directions))
        for row in tg.hessian(f, ALL)(*args)
    ]
    assert_close(products, [(a - b) / (2 * h) for a, b in zip(up, down)], 1e-5)


@pytest.mark.parametrize("outputs", [0, 2, 100])
def test_a_jacobian_has_the_outputs_axes_first_whether_wide_or_tall(outputs):
    matrix, x = np.arange(outputs * 6.0).reshape(outputs, 2, 3), np.full((2, 3), 2.0)
    jacobian = tg.jacobian(lambda x: (matrix * x**2).sum(axis=(1, 2)))(x)
    assert_close([jacobian], [4 * matrix])


def test_scipy_takes_the_gradient_and_hessian_as_they_are():
    start, jac, hess = np.array([-1.2, 1.0, 0.5]), tg.grad(rosenbrock), tg.hessian(rosenbrock)
    assert_close([hess(start)], [scipy.optimize.rosen_hess(start)])
    found = scipy.optimize.minimize(rosenbrock, start, method="trust-exact", jac=jac, hess=hess)
    assert found.x == pytest.approx(1, abs=1e-4)


def test_nested_derivatives_keep_their_variables_apart():
    assert tg.grad(lambda x: x * tg.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert tg.grad(lambda x: x * tg.grad(lambda y: x * y)(x))(3.0) == 6
    assert tg.grad(lambda x: tg.jvp(lambda y: x * y**2, (x,), (x,))[1])(2.0) == 24
    assert tg.grad(lambda a, b: a * b**2, (0, 1))(*[Value(3.0)] * 2)[1].data == 18


def test_trees_come_back_in_their_own_form():
    Pair = namedtuple("Pair", "w b")
    params = {"pair": Pair(np.ones(2), 3), "more": [np.float32([1]), [1, 2]], "unused": 1.0}
    grads = tg.grad(lambda p: (p["pair"].w * p["pair"].b * p["more"][1]).sum() + p["more"][0][0])(
        params
    )
    assert grads["pair"].w.tolist() == [3, 6] and grads["pair"].b == 3 and grads["unused"] == 0
    assert grads["more"][0].dtype == np.float32 and grads["more"][1].tolist() == [3, 3]


def test_outputs_may_be_trees_too():
    def f(x):
        return {"square": x**2, "both": (x.sum(), 5.0)}

    x = np.array([1.0, 2.0])
    assert tg.vjp(f, x)[1]({"both": (10, 1), "square": [1, 1]})[0].tolist() == [12, 14]
    assert tg.jvp(f, (x,), ([1, 1],))[1]["both"] == (2, 0)
    assert tg.jacobian(f)(x)["square"].tolist() == [[2, 0], [0, 4]]


@pytest.mark.parametrize("frozen", [False, True])
def test_the_result_is_a_value_only_if_one_was_given_or_trains(frozen):
    w = Value(2.0)
    w.requires_grad = not frozen
    assert isinstance(tg.grad(lambda x: x * Value(2.0))(1.0), float)
    assert isinstance(tg.grad(lambda x: x * (w + 1))(1.0), Value) != frozen
    assert isinstance(tg.grad(np.sin)(w), Value)
    with tg.no_grad():
        assert tg.hessian(lambda x: w * x**2)(w) == 4
        assert isinstance(tg.grad(np.sin)(w), float)
    assert w.grad == 0


def test_a_loss_with_a_second_derivative_trains_a_model():
    model, x = nn.MLP([1, 8, 1], rng=0), np.linspace(0, 1, 11)[:, None]
    optimizer = optim.Adam(model.parameters(), lr=0.03)

    def loss(x):  # u'' = 2 with u(0) = 0 and u(1) = 1, so u = x**2
        curvature = tg.grad(lambda x: tg.grad(lambda x: model(x).sum())(x).sum())(x)
        return nn.mse(curvature, 2) + nn.mse(model([[0], [1]]), [[0], [1]])

    for _ in range(500):
        optimizer.zero_grad()
        loss(x).backward()
        optimizer.step()
    assert model(x).data == pytest.approx(x**2, abs=0.02)


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: tg.grad(np.sin)([1, 2]), "tg.jacobian"),
        (lambda: tg.grad(lambda x: None)(1.0), "NoneType"),
        (lambda: tg.grad(lambda x: 2 * x.item())(1.0), r"\.item\(\)"),
        (lambda: tg.grad(lambda x: Value(np.exp(x).data.sum()))([1.0]), r"\.data"),
        (lambda: tg.grad(np.sin, has_aux=True)(1.0), "pair"),
        (
            lambda: tg.grad(lambda w: nn.Linear(1, 1, False).load_state_dict({"weight": w}))([[1]]),
            "lose the gradient",
        ),
        (lambda: tg.grad(np.sin, 1)(1.0), "argnums"),
        (lambda: tg.grad(np.add, (0, -2))(1.0, 2.0), "argnums"),
        (lambda: tg.jvp(np.sin, np.ones(2), np.ones(2)), r"\(x,\)"),
        (lambda: tg.jvp(np.sin, (np.ones(2),), (np.ones(3),)), r"\(3,\).*\(2,\)"),
        (lambda: tg.jvp(np.add, (1.0, 2.0), (1.0,)), "entries"),
    ],
)
def test_bad_calls_name_the_cause(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def test_a_pullback_has_its_slope_at_a_zero_cotangent():
    _, pullback = tg.vjp(lambda x: np.where(x > 0, np.sqrt(x), 0), [0.0, 4.0])
    assert tg.grad(lambda seed: pullback(seed)[0].sum())([0.0, 0.0]).tolist() == [0, 0.25]


def test_no_rule_runs_for_an_input_that_is_not_asked_about():
    def unwanted(g, y, x, w):
        raise AssertionError

    times, w = tg.Op("times", np.multiply, lambda g, y, x, w: g * w, unwanted), Value(2.0)
    with tg.no_grad():
        assert tg.grad(lambda x: times(x, w))(1.0) == 2


def test_a_value_that_another_thread_used_still_counts():
    w = Value(2.0)
    with ThreadPoolExecutor(1) as pool:
        tg.grad(lambda x: pool.submit(lambda: x * x * w).result())(3.0).backward()
    assert w.grad == 6


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("penalty", [0, 1])
def test_a_parameter_that_f_also_reads_from_its_model_is_refused(frozen, penalty):
    layer = nn.Linear(2, 1, rng=0)
    layer.weight.requires_grad = not frozen
    with pytest.raises(ValueError, match="functional_call"):
        tg.grad(lambda w: layer([1, 2]).sum() + (w.sum() if penalty else 0))(layer.weight)
    assert layer.weight.requires_grad != frozen


def test_so_is_its_data_but_a_constant_branch_has_gradient_zero():
    layer = nn.Linear(2, 1, rng=0)
    with pytest.raises(ValueError, match="functional_call"):
        tg.grad(lambda w: layer([1, 2]).sum())(layer.weight.data)
    assert tg.grad(lambda x: x if x > 0 else 0.0)(-1.0) == 0


def test_a_model_as_the_argument_is_sent_to_functional_call():
    with pytest.raises(TypeError, match="by Linear.*functional_call"):
        tg.grad(lambda model: model([1.0]).sum())(nn.Linear(1, 1))
