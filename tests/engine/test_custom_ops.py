"""A user's own ops."""

import numpy as np
import pytest
import scipy.special

import tinygrad_edu as tg
from tinygrad_edu import Op, Value

scaled_cube = Op(
    "scaled_cube",
    lambda x, k, shift=0: k * x**3 + shift,
    lambda g, y, x, k, shift=0: g * 3 * k * x**2,
    lambda g, y, x, k, shift=0: g * x**3,
)


def test_an_op_runs_on_plain_data_and_sums_a_broadcast_gradient_down():
    assert scaled_cube([1, 2], 2, shift=1).tolist() == [3, 17]
    x, k = Value([[1.0], [2.0]]), Value([1.0, 10.0])
    scaled_cube(x, k, shift=1).sum().backward()
    assert x.grad.tolist() == [[33], [132]] and k.grad.tolist() == [9, 9]


def test_one_rule_gives_every_order_and_forward_mode():
    def f(x):
        return scaled_cube(x, 2)

    assert [tg.grad(tg.grad(f))(1.0), tg.grad(tg.grad(tg.grad(f)))(1.0)] == [12, 12]
    assert tg.jvp(f, (2.0,), (0.5,)) == (16, 12)


def test_none_marks_an_input_without_gradient_and_each_serves_any_number():
    weighted = Op(
        "weighted",
        lambda *xs: sum(i * x for i, x in enumerate(xs)),
        each=lambda i: None if i == 1 else lambda g, y, *xs: g * i,
    )
    xs = [Value(1.0) for _ in range(4)]
    weighted(*xs).backward()
    assert [x.grad for x in xs] == [0, 0, 2, 3]


@pytest.mark.parametrize("data", [2.0, [2.0, 3.0], np.float32(2)])
@pytest.mark.parametrize("other", [3, 0.5, True, [1, 2]])
def test_a_rule_receives_numpy_scalars_and_read_only_arrays(data, other):
    received = []
    spy = Op("spy", lambda a, b: a * b, lambda *args: received.extend(args) or args[0], None)
    (spy(Value(data), other) * 2).sum().backward()
    assert len(received) == 4
    assert all(isinstance(x, np.generic) or x.ndim and not x.flags.writeable for x in received)


@pytest.mark.parametrize(
    "result", [np.ones(2), np.ones((3, 3)), np.ones((3, 1)), 1.0, None, (np.ones(3),)]
)
def test_a_rule_that_returns_the_wrong_thing_is_named(result):
    careless = Op("careless", lambda x: x, lambda g, y, x: result)
    with pytest.raises((ValueError, TypeError), match="careless: the rule for input 0 returned"):
        careless(Value([1, 2, 3])).sum().backward()


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: Op("f", np.exp), "one rule"),
        (lambda: Op("f", np.exp, "g * y"), "one rule"),
        (lambda: Op("f", np.add, lambda g, y, a, b: g)(Value(1), 2), "2 inputs.*1 rules"),
        (lambda: Op("f", np.modf, None)(Value(1)), "one output"),
        (lambda: scaled_cube(Value(1), 1, shift=Value(1)), "by position"),
    ],
)
def test_a_badly_made_op_says_what_is_wrong(mistake, message):
    with pytest.raises(TypeError, match=message):
        mistake()


def test_a_rule_that_leaves_out_an_argument_is_refused_when_the_op_is_made():
    with pytest.raises(TypeError, match=r"'square'.*takes 2.*given 3.*lambda g, y, x"):
        tg.Op("square", np.square, lambda g, x: 2 * g * x)
    with pytest.raises(TypeError, match=r"'times'.*takes 3.*given 4"):
        tg.Op("times", np.multiply, lambda g, y, *both: g * both[1], lambda g, y, a: g * a)


def test_a_rule_in_scipy_serves_first_derivatives_and_is_named_for_more():
    j0 = Op("j0", scipy.special.j0, lambda g, y, x: -g * scipy.special.jv(1, x))
    assert tg.grad(j0)(1.0) == pytest.approx(-0.4400506)
    assert tg.jacobian(lambda x: j0(x * np.ones(40)))(1.0) == pytest.approx([-0.4400506] * 40)
    with pytest.raises(TypeError, match="j0: its rule runs on plain arrays only"):
        tg.hessian(j0)(1.0)
