import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from hypothesis import given

import tinygrad_edu as tg
from tests.helpers import peak_memory, peer
from tests.programs import assert_close, complex_step, programs
from tinygrad_edu import Value
from tinygrad_edu.engine import buffers


@given(programs())
def test_backward_is_the_derivative_of_any_program(program):
    f, args = program
    leaves = [Value(x) for x in args]
    f(*leaves).backward()
    assert_close([leaf.grad for leaf in leaves], complex_step(f, args))


def test_a_program_for_micrograd_gives_its_numbers():
    def run(Value):
        a, b = Value(1.5), Value(-2)
        c = 3 - a * b + b**3 / 4
        c += c * (2 + a).relu() + 1 / b
        d = sum([c, -a, (b - a).relu()]) ** 2
        d.backward()
        a.data -= 0.1 * a.grad
        return [a.data, a.grad, b.grad, c.grad, d.data, d.grad]

    assert run(Value) == pytest.approx(run(peer("micrograd.engine").Value), rel=1e-14)


def test_depth_is_limited_by_memory_alone():
    x = y = Value(1.0)
    for _ in range(100_000):
        y = y + x
    y.backward()
    assert x.grad == 100_001


def test_each_rule_runs_once_however_many_paths_there_are():
    calls = []
    counted = tg.Op("counted", lambda x: x, lambda g, y, x: calls.append(g) or g)
    y = counted(Value(1.0))
    for _ in range(50):
        y = y + y
    y.backward()
    assert calls == [2.0**50]


def test_leaves_accumulate_and_inner_values_hold_the_last_pass():
    x = Value([1.0, 2.0])
    inner = 3 * x
    for seed in ([1, 1], [1, 10]):
        (2 * inner).backward(seed)
    assert inner.grad.tolist() == [2, 20]
    assert x.grad.tolist() == [12, 66]


def test_frozen_and_detached_values_get_no_gradient():
    frozen, x = Value(2.0), Value(3.0)
    frozen.requires_grad = False
    (frozen * x + x.detach() * x).backward()
    assert (frozen.grad, x.grad) == (0, 5)


@pytest.mark.parametrize(
    "seed, message", [(None, "needs a seed"), ([1, 2, 3], r"\(3,\).*\(2,\)"), (1, r"shape \(\)")]
)
def test_a_tensor_needs_a_seed_of_its_shape(seed, message):
    with pytest.raises(ValueError, match=message):
        (2 * Value([1.0, 2.0])).backward(seed)


def test_backward_with_no_graph_is_an_error():
    with tg.no_grad():
        y = Value(1.0) * 2
    with pytest.raises(ValueError, match="no_grad"):
        y.backward()


def test_a_failing_rule_changes_no_gradient():
    a, b = Value(1.0), Value(2.0)
    broken = tg.Op("broken", lambda x: x, lambda g, y, x: 1 // 0)
    with pytest.raises(ZeroDivisionError):
        (broken(a) + b).backward()
    assert (a.grad, b.grad) == (0, 0)


def test_a_graph_is_freed_without_the_garbage_collector():
    x = Value([1.0, 2.0])
    gc.disable()
    try:
        inner = np.tanh(x)[0] * 2
        (inner + inner).backward()
        alive = weakref.ref(inner)
        del inner
        assert alive() is None
    finally:
        gc.enable()


def test_no_grad_keeps_no_graph():
    with tg.no_grad():
        inner = Value([1.0]) * 2
        alive, result = weakref.ref(inner), inner + 1
        del inner
    assert alive() is None and result.data == [3]


def test_no_grad_leaves_other_threads_recording():
    entered, finished = threading.Event(), threading.Event()

    def without_grad():
        with tg.no_grad():
            entered.set()
            finished.wait(10)

    thread = threading.Thread(target=without_grad)
    thread.start()
    entered.wait(10)
    y = Value(1.0) * 2
    finished.set()
    thread.join()
    assert y.requires_grad


def test_threads_can_share_a_leaf():
    w, other = Value(np.zeros(2)), []

    class Slow(np.ndarray):
        """A gradient that lets another thread try its own deposit in the middle of this one."""

        def __radd__(self, before):
            other.append(pool.submit(w.sum().backward))
            wait(other, timeout=0.2)  # which runs out, if that thread must wait for the lock
            return before + np.asarray(self)

    w.grad = 1
    with ThreadPoolExecutor(1) as pool:
        tg.engine.accumulate([w.node.leaf], [np.ones(2).view(Slow)])
    assert w.grad.tolist() == [3, 3]


def test_a_thread_that_reads_data_undoes_no_step(monkeypatch):
    w, step, notice = Value(np.zeros(2)), [], buffers.Buffer.notice_changes
    w.data[0] = 1

    def slowly(buffer, *cuts):
        step.append(pool.submit(tg.engine.assign, [w], [tg.engine.read_only(np.full(2, 5.0))]))
        wait(step, timeout=0.2)
        notice(buffer, *cuts)

    monkeypatch.setattr(buffers.Buffer, "notice_changes", slowly)
    with ThreadPoolExecutor(1) as pool:
        repr(w)
    assert w.data.tolist() == [5, 5]


def test_no_grad_decorates_a_generator_and_leaves_its_caller_recording():
    @tg.no_grad()
    def scaled(w):
        factor = yield w * 2
        yield w * factor

    w = Value(1.0)
    steps = scaled(w)
    first, between, second = next(steps), w * 2, steps.send(3)
    assert [x.requires_grad for x in (first, between, second)] == [False, True, False]
    assert second.data == 3


@pytest.mark.parametrize("kind", ["constant", "leaf", "lent leaf"])
def test_a_recurrence_does_not_copy_its_matrix_at_each_step(kind):
    array = np.eye(200)
    matrix = array if kind == "constant" else Value(array)
    loan = matrix.data if kind == "lent leaf" else array

    def work():
        h = Value(np.ones(200))
        for _ in range(100):
            h = matrix @ h
        h.sum().backward()

    assert peak_memory(work) < 10 * loan.nbytes


def test_a_loop_over_rows_fills_one_array_of_zeros(monkeypatch):
    table, shapes, zeros = Value(np.ones((300, 4))), [], np.zeros
    total = sum(row.sum() * i for i, row in enumerate(table))
    monkeypatch.setattr(np, "zeros", lambda shape, *a: shapes.append(shape) or zeros(shape, *a))
    total.backward()
    assert shapes == [(300, 4)]
    assert table.grad[:, 0].tolist() == list(range(300))


@pytest.mark.parametrize(
    "use", [lambda b: b + np.zeros((10**6, 1), "f"), lambda b: b[np.zeros((10**6, 2), int)]]
)
def test_a_long_float32_sum_of_gradients_does_not_drift(use):
    b = Value(np.zeros(2, np.float32))
    (use(b) * 0.1).sum().backward()
    assert b.grad.sum() == pytest.approx(200_000, rel=1e-6)


def test_a_node_prints_its_op_and_numbers():
    node = (Value(2.0, "w") * 3).node
    assert (
        repr([node, *node.inputs]) == "[Node(multiply, y=6.0), Node(w, y=2.0), Node(data, y=3.0)]"
    )
