"""The proof: on any MLP, the engine's gradients are the lectures' closed-form delta rules."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import tinygrad_edu as tg
from tests.programs import assert_close
from tinygrad_edu import Value, nn, optim

numbers = st.floats(-2, 2)
gaussians = st.builds(nn.Gaussian, st.floats(-1, 1), st.floats(0.5, 2))
activations = st.sampled_from(["tanh", "sigmoid", "identity", "relu", "threshold"]) | gaussians


def slope(activation, net_input, a):
    """g'(in), from the lectures."""
    if isinstance(activation, nn.Gaussian):
        return -(net_input - activation.mu) / activation.sigma**2 * a
    slopes = {nn.tanh: 1 - a**2, nn.sigmoid: a * (1 - a), nn.identity: 1, nn.threshold: 0}
    return slopes.get(activation, net_input > 0)


@dataclass
class Lesson:
    model: nn.MLP
    x: np.ndarray
    y: np.ndarray

    def backward(self):
        """The engine's net inputs and activations, with their gradients filled in."""
        net_inputs, outputs = [], [self.x]
        for layer, activation in zip(self.model.layers, self.model.activations):
            net_inputs.append(layer(outputs[-1]))
            outputs.append(activation(net_inputs[-1]))
        nn.half_squared_error(outputs[-1], self.y).backward()
        return net_inputs, [self.x, *(a.data for a in outputs[1:])]


@st.composite
def lessons(draw, batches=((), (1,), (4,), (2, 3)), activations=activations):
    sizes = draw(st.lists(st.integers(1, 4), min_size=2, max_size=5))
    model = nn.MLP(sizes, draw(activations), draw(activations), draw(st.booleans()))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    def fill(shape):  # Hypothesis finds the corners; the noise keeps most networks off them
        return draw(arrays(float, shape, elements=numbers) | st.just(rng.normal(size=shape)))

    for p in model.parameters():
        p.data = fill(p.shape)
    batch = draw(st.sampled_from(batches))
    return Lesson(model, fill((*batch, sizes[0])), fill((*batch, sizes[-1])))


@given(lessons())
def test_output_delta_is_slope_times_error(lesson):
    (*_, z), (*_, a) = lesson.backward()
    assert_close([-z.grad], [slope(lesson.model.output, z.data, a) * (lesson.y - a)])


@given(lessons())
def test_hidden_delta_is_slope_times_the_weighted_deltas_above(lesson):
    zs, outputs = lesson.backward()
    for z, a, above, layer in zip(zs, outputs[1:], zs[1:], lesson.model.layers[1:]):
        blame = np.einsum("ij,...i->...j", layer.weight.data, -above.grad)
        assert_close([-z.grad], [slope(lesson.model.activation, z.data, a) * blame])


@given(lessons(batches=[()]))
def test_weight_step_is_delta_times_input_activation(lesson):
    for z, a, layer in zip(*lesson.backward(), lesson.model.layers):
        assert_close([-layer.weight.grad], [np.outer(-z.grad, a)])


@given(lessons())
def test_the_closed_form_agrees_with_the_engine(lesson):
    table = tg.delta_rule(lesson.model, lesson.x, lesson.y)
    assert not any(p.grad.any() for p in lesson.model.parameters())
    zs, outputs = lesson.backward()
    for row, z, a, layer in zip(table, zs, outputs[1:], lesson.model.layers, strict=True):
        assert_close(
            [row.net_input, row.activation, row.delta, row.autograd_delta, row.weight_step],
            [z.data, a, -z.grad, -z.grad, -layer.weight.grad],
        )


@given(st.floats(-30, 30), gaussians)
def test_the_slopes_of_tanh_sigmoid_and_gaussian(x, bell):
    s, u = 1 / (1 + np.exp(-x)), (x - bell.mu) / bell.sigma
    assert tg.grad(nn.tanh)(x) == pytest.approx(1 - np.tanh(x) ** 2)
    assert tg.grad(nn.sigmoid)(x) == pytest.approx(s * (1 - s))
    assert tg.grad(bell)(x) == pytest.approx(-u / bell.sigma * np.exp(-(u**2) / 2))


@given(lessons(batches=[()]), st.floats(0.01, 1))
def test_one_sgd_step_is_one_step_of_back_prop_learning(lesson, rate):
    model, expected = lesson.model, []
    for layer, row in zip(model.layers, tg.delta_rule(model, lesson.x, lesson.y)):
        expected.append(layer.weight.data + rate * row.weight_step)
        if layer.bias is not None:
            expected.append(layer.bias.data + rate * row.delta)
    nn.half_squared_error(model(lesson.x), lesson.y).backward()
    optim.SGD(model.parameters(), rate).step()
    assert_close([p.data for p in model.parameters()], expected)


@given(lessons(batches=[(1,), (5,)]))
def test_a_batch_gradient_is_the_sum_of_the_examples(lesson):
    online = copy.deepcopy(lesson.model)
    lesson.backward()
    for x, y in zip(lesson.x, lesson.y):
        nn.half_squared_error(online(x), y).backward()
    assert_close(*([p.grad for p in model.parameters()] for model in (online, lesson.model)))


@given(lessons(batches=[()], activations=st.sampled_from(["tanh", "sigmoid"]) | gaussians))
def test_a_net_of_scalars_agrees_with_the_same_net_of_tensors(lesson):
    model, a, weights = lesson.model, lesson.x.tolist(), []
    for layer, activation in zip(model.layers, model.activations):
        weights.append([[Value(w) for w in row] for row in layer.weight.data])
        biases = np.zeros(len(layer.weight)) if layer.bias is None else layer.bias.data
        a = [
            activation(sum(w * x for w, x in zip(row, a)) + b)
            for row, b in zip(weights[-1], biases)
        ]
    (sum((y - x) * (y - x) for x, y in zip(a, lesson.y.tolist())) / 2).backward()
    lesson.backward()
    scalar_grads = [[[w.grad for w in row] for row in matrix] for matrix in weights]
    assert_close(scalar_grads, [layer.weight.grad for layer in model.layers])


def test_the_lectures_worked_example():
    model = nn.MLP([2, 2, 1], bias=False)
    model.layers[0].weight.data = [[0.1, 0.2], [-0.3, 0.4]]
    model.layers[1].weight.data = [[0.5, -0.6]]
    hidden, output = table = tg.delta_rule(model, [1, 0.5], [1])
    assert hidden.delta == pytest.approx([0.4043643818, -0.4998913273], abs=1e-10)
    assert output.weight_step[0] == pytest.approx([0.1660936103, -0.0838717680], abs=1e-10)
    assert str(table).splitlines()[-1].split()[-2:] == ["0.8415115431"] * 2


def test_what_has_no_closed_form_is_refused_by_name():
    with pytest.raises(ValueError, match="sin has no closed form"):
        tg.delta_rule(nn.MLP([1, 1, 1], np.sin), [1], [1])
    with pytest.raises(TypeError, match="Linear"):
        tg.delta_rule(nn.Linear(1, 1), [1], [1])
    with pytest.raises(ValueError, match=r"\(2, 1\).*\(2,\)"):
        tg.delta_rule(nn.MLP([1, 1]), [[1], [2]], [1, 2])


def test_a_sequential_gives_the_table_of_the_same_mlp():
    mlp = nn.MLP([2, 3, 3, 1], "tanh", rng=0)
    a, b, c = mlp.layers
    table = tg.delta_rule(nn.Sequential(a, nn.Tanh(), b, np.tanh, c), [1, 0.5], [1])
    assert str(table) == str(tg.delta_rule(mlp, [1, 0.5], [1]))


@pytest.mark.parametrize(
    "items", [[], [np.tanh], [nn.Linear(1, 1), np.tanh, np.tanh], [nn.Linear(1, 1), nn.Dropout()]]
)
def test_a_sequential_of_another_form_is_refused(items):
    with pytest.raises(TypeError, match="at most one activation"):
        tg.delta_rule(nn.Sequential(*items), [1], [1])
