"""Whatever changes after a forward pass, the gradient is that of the numbers it used."""

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import tinygrad_edu as tg
from tinygrad_edu import Value, optim

numbers, places = st.integers(-3, 3), st.integers(0, 2)


class Interleaving(RuleBasedStateMachine):
    """The engine beside a plain NumPy model, which works out each gradient at the forward pass."""

    def __init__(self):
        super().__init__()
        self.w, self.grad = np.array([1.0, 2.0, 3.0]), np.zeros(3)
        self.leaf, self.constant, self.index = Value(self.w), np.ones(3), np.array([0, 0, 2])
        self.optimizer = optim.SGD([self.leaf], lr=0.125)
        self.graphs, self.view = [], None

    @rule()
    def forward(self):
        expected = 2 * self.w * self.constant + np.bincount(self.index, minlength=3)
        loss = (self.leaf * self.leaf * self.constant + self.leaf[self.index]).sum()
        self.graphs.append((loss, expected))

    @precondition(lambda self: self.graphs)
    @rule(which=st.integers(0, 9))
    def backward(self, which):
        loss, expected = self.graphs[which % len(self.graphs)]
        loss.backward()
        self.grad += expected

    @rule(i=places, x=numbers)
    def write_an_entry(self, i, x):
        self.leaf.data[i] = self.w[i] = x

    @rule(x=numbers)
    def subtract_in_place(self, x):
        self.leaf.data -= x
        self.w -= x

    @rule(x=numbers)
    def assign(self, x):
        self.leaf.data, self.view = [x, 1, 2], None
        self.w[:] = x, 1, 2

    @rule()
    def keep_a_view(self):
        self.view = self.leaf.data[::-1]

    @precondition(lambda self: self.view is not None)
    @rule(i=places, x=numbers)
    def write_through_the_view(self, i, x):
        self.view[i] = self.w[2 - i] = x

    @rule(i=places, x=numbers, j=places)
    def change_the_constant_and_the_index(self, i, x, j):
        self.constant[i], self.index[i] = x, j

    @rule(i=places, x=numbers)
    def write_a_gradient(self, i, x):
        self.leaf.grad[i] = self.grad[i] = x

    @rule()
    def step(self):
        self.optimizer.step()
        self.w -= 0.125 * self.grad
        self.view = None

    @rule()
    def zero_grad(self):
        self.optimizer.zero_grad()
        self.grad[:] = 0

    @invariant()
    def agrees_with_the_model(self):
        # Reading .data would itself swap the array, so look through the repr and the graph.
        assert repr(self.leaf) == repr(Value(self.w))
        np.testing.assert_allclose(self.leaf.grad, self.grad, atol=1e-9)


TestInterleaving = Interleaving.TestCase


def test_a_value_copies_its_data():
    array = np.ones(2)
    made, assigned = Value(array), Value([0, 0])
    assigned.data = assigned.grad = array
    array[0] = 5
    assert made.data[0] == assigned.data[0] == assigned.grad[0] == 1


def test_a_scalar_changed_after_use_keeps_its_recorded_gradient():
    x = Value(3.0)
    y = x * x / x.exp() * x.exp()
    x.data = 100
    y.backward()
    assert x.grad == pytest.approx(6)


def test_an_inner_value_changed_after_use_keeps_its_recorded_gradient():
    x = Value([0.0])
    y = np.exp(x)
    y.data[0] = 7
    y.backward()
    assert x.grad == [1]


def test_a_large_constant_is_recorded_anew_when_one_entry_changes():
    w, constant = Value(1.0), np.zeros(50_000)
    first = (w * constant).sum()
    constant[123] = 5
    (first + (w * constant).sum()).backward()
    assert w.grad == 5


def test_a_second_derivative_is_taken_at_the_recorded_numbers():
    w = Value([2.0])
    _, pullback = tg.vjp(lambda x: x * w * w, np.ones(1))
    w.data[0] = 100
    (slope,) = pullback([1.0])
    slope.backward()
    assert (slope.item(), w.grad.item()) == (4, 4)


def test_no_two_values_share_a_gradient():
    a, b, seed = Value([1.0]), Value([1.0]), np.ones(1)
    total = a + b
    total.backward(seed)
    a.grad *= 2
    total.grad[0] = 3
    assert [a.grad[0], b.grad[0], total.grad[0], seed[0]] == [2, 1, 3, 1]


def test_assignment_keeps_shape_and_dtype():
    v = Value(np.float32([1, 2]))
    v.grad, v.data = 0, [3, 4]
    assert v.grad.shape == (2,) and v.data.dtype == np.float32
    with pytest.raises(ValueError, match=r"\(2,\).*\(3,\)"):
        v.data = [1, 2, 3]


@pytest.mark.parametrize("hold", [lambda data: data, lambda data: data[:1]], ids=["whole", "slice"])
def test_an_array_taken_before_the_forward_pass_writes_to_the_leaf_and_not_to_the_graph(hold):
    w = Value([3.0, 0.0])
    held = hold(w.data)
    square = w * w
    held[0] = 100
    square.sum().backward()
    assert (w.grad[0], w.data[0]) == (6, 100)


def test_a_large_constant_is_not_mistaken_for_its_bits_in_another_dtype():
    w, floats = Value(1.0), np.full(5000, 1.0)
    recorded = w * floats
    assert (w * floats.view(np.int64)).data[0] == floats.view(np.int64)[0] != recorded.data[0]
