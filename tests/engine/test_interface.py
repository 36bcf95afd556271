import copy
import math
import operator
import pickle

import numpy as np
import pandas as pd
import pytest

from tests.helpers import peer
from tinygrad_edu import Value

ARITHMETIC = [
    getattr(operator, x) for x in ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
]
TABLE = pd.DataFrame({"a": [1, 0], "b": [True, False], "c": [1.0, 0.0]})


@pytest.mark.parametrize(
    "data", [[[1] * 3, [0] * 3], ((True,) * 3, (False,) * 3), TABLE, TABLE.to_numpy(np.uint8)]
)
def test_integers_booleans_and_tables_become_float64(data):
    v = Value(data)
    assert v.dtype == np.float64 and v.data.tolist() == [[1, 1, 1], [0, 0, 0]]


@pytest.mark.parametrize(
    "data, name",
    [
        ("1", "str"),
        (None, "NoneType"),
        (1j, "complex"),
        ([1, None], "NoneType"),
        (np.float16(1), "float16"),
        (np.ma.array([1.0], mask=True), "masked"),
        ([Value(1.0)], "np.stack"),
    ],
)
def test_other_data_is_refused_by_name(data, name):
    with pytest.raises(TypeError, match=name):
        Value(data)


def test_a_float64_scalar_shows_python_floats_and_float32_stays_float32():
    double, single = Value(2), Value(np.float32(2))
    (double * double + (single * 0.1) ** 2).backward()
    assert type(double.data) is type(double.grad) is float
    assert (single * 0.1 + 1).dtype == single.grad.dtype == single.data.dtype == np.float32


@pytest.mark.parametrize("op", ARITHMETIC)
@pytest.mark.parametrize("other", [3, 3.0, np.float64(3), np.array([3.0]), [3]])
def test_operators_work_from_either_side(op, other):
    assert np.ravel(op(Value(7.0), other).data) == op(7.0, 3)
    assert np.ravel(op(other, Value(7.0)).data) == pytest.approx(op(3, 7.0), rel=1e-15)


MEETINGS = [
    *ARITHMETIC[:4],
    operator.matmul,
    np.maximum,
    np.dot,
    np.kron,
    lambda a, b: np.einsum("...,...", a, b),
    lambda a, b: np.concatenate([a, b]),
]


@pytest.mark.parametrize("op", MEETINGS)
@pytest.mark.parametrize(
    "other, name",
    [
        (lambda: pd.Series([2.0, 3.0], index=["b", "a"]), "Series"),
        (lambda: pd.DataFrame(np.ones((2, 2))), "DataFrame"),
        (lambda: np.ones((2, 2)).view(np.matrix), "np.matrix"),
        (lambda: np.ma.masked_less([[1.0, -1.0]] * 2, 0), "masked"),
        (lambda: [np.ma.masked_less([1.0, -1.0], 0)] * 2, "masked"),
    ],
)
def test_an_array_that_means_more_than_its_numbers_is_refused_on_either_side(op, other, name):
    v = Value(np.ones((2, 2)))
    for operands in ((v, other()), (other(), v)):
        with pytest.raises(TypeError, match=name):
            op(*operands)


def test_a_masked_array_with_nothing_masked_is_an_array():
    v = Value([2.0, 3.0])
    (v * np.ma.masked_invalid([5.0, 7.0])).sum().backward()
    assert v.grad.tolist() == [5, 7]


def test_a_value_with_no_gradient_serves_as_an_array():
    v, array = Value([1.0, 2.0]).detach(), np.ones(2)
    array -= v
    assert (array.tolist(), float(v[1]), np.fft.fft(v)[0]) == ([0, -1], 2, 3)
    assert not np.asarray(v).flags.writeable


def test_an_operand_may_be_a_list_of_values():
    a, v = Value(2.0), Value([1.0, 3.0])
    (v * [a, 1] + ([a, a] - v)).sum().backward()
    assert (a.grad, v.grad.tolist()) == (3, [1, 0])


def test_op_and_inputs_walk_the_graph():
    a, b = Value(2.0), Value([3.0])
    product = a * b
    total = product + 1
    a.data = 7
    assert (total.op.name, total.inputs[0] is product, total.inputs[1].data) == ("add", True, 1)
    assert product.inputs[1] is b and product.inputs[0].data == 2
    assert [(x.op, x.inputs) for x in (a, total.detach())] == [(None, ())] * 2


@pytest.mark.parametrize(
    "spelling, ours",
    [
        (lambda v: v.sum(dim=0), "axis="),
        (lambda v: v.mean(0, keepdim=True), "keepdims="),
        (lambda v: v.view(-1), "reshape"),
        (lambda v: v.clone(), "copy"),
    ],
)
def test_a_spelling_from_pytorch_is_answered_with_ours(spelling, ours):
    with pytest.raises((TypeError, AttributeError), match=f"PyTorch.*{ours}"):
        spelling(Value([1.0]))


@pytest.mark.parametrize("wrap", [float, lambda x: [x]])
def test_a_scalar_behaves_like_an_array(wrap):
    with np.errstate(all="ignore"):
        assert (1 / Value(wrap(0))).item() == np.inf
        assert (Value(wrap(1e308)) * 10).item() == np.inf
        assert np.isnan((Value(wrap(-8)) ** (1 / 3)).item())


def test_comparisons_are_plain_and_hashing_is_by_identity():
    a, b = Value([1.0, 2.0]), Value([1.0, 2.0])
    assert (a > 1).tolist() == [False, True] and (a == b).dtype == bool
    assert len({a, b, a}) == 2
    assert max(Value(1.0), Value(3.0)).data == 3
    assert a != "text" and not operator.eq(a, None)


def test_printing():
    assert repr(Value(1.5, label="w")) == "Value(data=1.5, grad=0.0, label='w')"
    assert repr(Value(np.float32([1, 2]))) == "Value(data=[1., 2.], dtype=float32)"
    assert f"{Value(1 / 3):.2f} {Value([1, 2]):.1e}" == "0.33 [1.0e+00 2.0e+00]"


@pytest.mark.parametrize(
    "leave, way",
    [
        (float, r"\.item\(\)"),
        (int, r"\.item\(\)"),
        (math.exp, "np.exp"),
        (np.asarray, r"\.data"),
        (lambda v: np.mean([v, v]), "np.stack"),
        (lambda v: operator.setitem(v, (), 1), "v = x"),
        (lambda v: operator.iadd(np.zeros(2), v), "total = total"),
        (lambda v: Value(1.0, (v,)), "tg.Op"),
        (lambda v: setattr(v[None], "data", 2), r"v\.data\[i\] ="),
        (lambda v: np.i0(v), r"np\.i0.*tg\.Op"),
        (lambda v: np.add.reduceat(v, [0]), r"reduceat.*tg\.Op"),
        (lambda v: np.exp(v, where=True), r"where=.*tg\.Op"),
        (lambda v: v.cumsum(method=1), r"method.*tg\.Op"),
    ],
)
def test_leaving_the_graph_by_accident_names_the_way_that_works(leave, way):
    with pytest.raises(TypeError, match=way):
        leave(Value(1.0))


def test_a_value_cannot_be_written_into_an_array():
    with pytest.raises((TypeError, ValueError)):
        np.zeros(2)[0] = Value(1.0)


@pytest.mark.parametrize("op", [operator.iadd, operator.isub, operator.imul, operator.itruediv])
def test_augmented_assignment_makes_a_new_value_but_refuses_to_fake_an_update(op):
    p = Value(6.0)
    assert op(p, 2) is not p and p.data == 6
    (p * p).backward()
    p.grad = None
    with pytest.raises(TypeError, match="p.data -="):
        op(p, 2)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))])
def test_a_leaf_is_copied_whole_and_only_a_pickle_detaches_an_inner_value(clone):
    leaf = inner = Value(np.float32([1, 2]), label="w")
    for _ in range(2000):
        inner = inner + 1
    inner.sum().backward()
    twin, numbers = clone((leaf, inner))
    twin.data[0] = twin.grad[0] = 9
    assert (twin.label, twin.dtype, twin.requires_grad) == ("w", np.float32, True)
    assert (twin.grad.tolist(), leaf.grad.tolist(), leaf.data[0]) == ([9, 1], [1, 1], 1)
    assert numbers.data.tolist() == [2001, 2002]
    assert numbers.requires_grad == (clone is copy.deepcopy)


def test_a_write_into_a_plain_array_names_the_buffer_that_works():
    with pytest.raises(TypeError, match=r"np\.add\.at .*like=v"):
        np.add.at(np.zeros(3), [0, 0], Value([1.0, 2.0]))
    with pytest.raises(TypeError, match="like=v"):
        np.zeros(3)[:2] = Value([1.0, 2.0])


@pytest.mark.parametrize("op", [operator.matmul, operator.mul])
def test_a_sparse_matrix_is_refused_by_name(op):
    with pytest.raises(TypeError, match="sparse matrix. Pass matrix.toarray"):
        op(Value([1.0, 2.0]), peer("scipy.sparse").eye(2))
