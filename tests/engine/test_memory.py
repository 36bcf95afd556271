"""Work and memory grow no faster than the job needs."""

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.helpers import peak_memory
from tinygrad_edu import Value
from tinygrad_edu.engine import buffers


def test_a_recurrence_keeps_no_gradient_for_each_transposed_weight():
    w = Value(np.eye(200))

    def work():
        h = np.ones((2, 200))
        for _ in range(100):
            h = np.tanh(h @ w.T)
        h.sum().backward()

    assert peak_memory(work) < 10 * w.data.nbytes


def test_an_inner_gradient_is_kept_if_it_is_held_and_otherwise_raises():
    held = Value(np.ones(2000)) * 2
    loss = np.sin(held + 1).sum()
    loss.backward()
    assert held.grad == pytest.approx(np.full(2000, np.cos(3)))
    with pytest.raises(ValueError, match="not kept"):
        print(loss.inputs[0].grad)


def test_a_transform_keeps_no_inner_gradient():
    held = []
    tg.grad(lambda x: held.append(2 * x) or held[0] ** 2)(1.0)
    with pytest.raises(ValueError, match="not kept"):
        print(held[0].grad)


@pytest.mark.parametrize("part", [lambda x, i: x.T[i], lambda x, i: x.reshape(50, -1)[1:][:, i]])
def test_a_loop_over_slices_of_a_view_fills_one_array_of_zeros(part, monkeypatch):
    x, sizes, zeros = Value(np.ones((50, 300))), [], np.zeros
    total = sum(part(x, i).sum() * i for i in range(300))
    monkeypatch.setattr(np, "zeros", lambda shape, *a: sizes.append(shape) or zeros(shape, *a))
    total.backward()
    assert sizes == [(50, 300)] and x.grad[-1].tolist() == list(range(300))


def test_a_loop_over_growing_slices_holds_few_of_their_gradients():
    x = Value(np.ones((500, 20)))
    total = sum(x[:i].sum() for i in range(500))
    assert peak_memory(total.backward) < 20 * x.data.nbytes
    assert x.grad[:, 0].tolist() == list(range(499, -1, -1))


def test_descent_over_a_detached_constant_keeps_no_graph():
    data = Value(np.ones((3, 2))).detach()
    assert type(tg.grad(lambda w: (data @ w).sum())(np.ones(2))) is np.ndarray
    assert not tg.grad(lambda w: (data @ w).sum())(data[0]).requires_grad


@pytest.mark.parametrize(
    "look", [lambda t, k: t.data[k], lambda t, k: t[k].data, lambda t, k: t[[k]]]
)
def test_a_look_at_one_row_does_not_go_through_a_table(look, monkeypatch):
    table, sizes, compare = Value(np.ones((1000, 5))), [0], buffers.same_bits
    monkeypatch.setattr(buffers, "same_bits", lambda a, b: sizes.append(a.size) or compare(a, b))
    held = table.data
    for k in range(10):
        look(table, k)
    assert max(sizes) <= 5
    held[3] = 7
    assert table[[3]].sum().item() == 35
