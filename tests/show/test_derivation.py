"""The text of tg.explain. Its formulas are checked by evaluating them, as a reader would."""

import re

import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_edu as tg
from tests.ops.cases import CASES
from tests.ops.draw import Draw
from tests.ops.test_properties import Trial
from tests.show.reading import LABELS
from tinygrad_edu import Value, nn
from tinygrad_edu.ops.linalg import cofactors

FUNCTIONS = {
    "np": np,
    "abs": abs,
    "inf": np.inf,
    "cofactors": cofactors,
    "sigmoid": scipy.special.expit,
    "softmax": scipy.special.softmax,
}


def evaluate(code, names):
    return eval(re.sub(r"\bdf/d(\w+)", r"grads['\1']", code), FUNCTIONS | names)


def gradients_from_the_text(f, leaves):
    """Run the printed derivation: each formula's symbols, from the leaves' data alone."""
    on_one_line = re.sub(r"\n +\[", " [", str(tg.explain(f)))
    forward, backward, _ = on_one_line.split("\n\n")
    names = {leaf.label: np.array(leaf.data) for leaf in leaves}
    for name, code in re.findall(r"^  (\w+) = (.*?)(?: = |, shape |$)", forward, re.MULTILINE):
        if name not in names:
            names[name] = np.array(evaluate(code, names))
    grads = names["grads"] = {name: np.zeros(x.shape) for name, x in names.items()}
    grads["f"] += 1
    edges = re.findall(r"^    (\S.*?) \+?= (.*)((?:\n      .*)*)", backward, re.MULTILINE)
    for target, right, notes in edges:
        for name, code in re.findall(r"where (\w+) = (.*?)(?: = |, shape )", notes):
            names[name] = evaluate(code, names)
        share = evaluate(re.split(" = |, shape ", right)[0], names)
        name, index = re.fullmatch(r"\(?df/d(\w+)\)?(\[.*\])?", target).groups()
        np.add.at(grads[name], evaluate(f"np.s_{index or '[...]'}", names), share)
    return [grads[leaf.label] for leaf in leaves]


cube = tg.Op("cube", lambda x: x**3, lambda g, y, x: 3 * x * x * g)
FUNCTIONS |= {"cube": cube.forward, "relu": lambda x: np.maximum(x, 0)}
TENSOR_CASES = {
    "broadcast": lambda a, b: a * b - b / a[:, :1],
    "matmul": lambda a, b: np.tanh(a @ b) @ a @ a.T,
    "batched matmul": lambda a, b: a @ np.stack([a.T, a.T * b[:, None]]),
    "index": lambda a, b: a[[0, 1, 0], 1:] * b[2] + a[1, ::2],
    "mask": lambda a, b: a[np.array([True, False])] * b,
    "reductions": lambda a, b: a.max(axis=0) * a.mean(axis=0) * b.sum() + b.var(),
    "running": lambda a, b: np.cumsum(a, axis=1) * np.cumsum(b),
    "selection": lambda a, b: np.where(a > 1, a, b) * np.maximum(a, b) * np.clip(a, 0.8, 1.2),
    "einsum": lambda a, b: np.einsum("ij,j,kj->ik", a, b, a),
    "joins": lambda a, b: np.concatenate([a, b[None]]) ** 3,
    "linalg": lambda a, b: np.linalg.solve(a @ a.T, a) * np.linalg.det(a @ a.T) * b,
    "softmax": lambda a, b: nn.softmax(a * b) * [1.0, 2.0, 4.0],
    "powers": lambda a, b: a**b + 2**a + abs(-b) ** -0.5,
    "a user's op": lambda a, b: cube(a - b),
}


@pytest.mark.parametrize("case", TENSOR_CASES)
def test_the_printed_formulas_give_the_engines_gradients(case):
    rng = np.random.default_rng(0)
    a, b = Value(rng.uniform(0.5, 1.5, (2, 3)), "a"), Value(rng.uniform(0.5, 1.5, 3), "b")
    f = np.sin(TENSOR_CASES[case](a, b)).sum()
    found = gradients_from_the_text(f, [a, b])
    f.backward()
    # A constant such as log(2) is printed to six digits.
    np.testing.assert_allclose(found[0], a.grad, rtol=1e-5, atol=1e-12)
    np.testing.assert_allclose(found[1], b.grad, rtol=1e-5, atol=1e-12)


SCALAR_OPS = [
    lambda p, q: p - q,
    lambda p, q: -p * q,
    lambda p, q: p / (q**2 + 1),
    lambda p, q: (-2 - p).tanh() + q.sigmoid(),
    lambda p, q: p.relu() - cube(np.cos(q)),
    lambda p, q: np.logaddexp(p, q),
]
picks = st.integers(0, 99)


@given(st.lists(st.tuples(st.sampled_from(SCALAR_OPS), picks, picks), max_size=5))
def test_so_do_those_of_any_scalar_graph(program):
    values = [a, b] = [Value(-0.7, "a"), Value(1.3, "b")]
    for op, i, j in program:
        values.append(op(values[i % len(values)], values[j % len(values)]))
    f = values[-1] * a + b
    found = gradients_from_the_text(f, [a, b])
    f.backward()
    np.testing.assert_allclose(found, [a.grad, b.grad], atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
@settings(max_examples=5)
@given(st.data())
def test_every_function_has_its_formulas(name, data):
    trial = Trial(CASES[name], Draw(data))
    text = str(tg.explain(trial.loss(*map(Value, trial.xs))))
    assert "plain arrays only" not in text


def test_a_derivation_gives_symbols_then_numbers_and_a_running_sum():
    a, b = Value(2, "a"), Value(-3, "b")
    loss = a * b - a
    loss.label = "L"
    assert str(tg.explain(loss)).splitlines() == [
        "Forward",
        "  a = 2",
        "  b = -3",
        "  v1 = a * b = 2 * (-3) = -6",
        "  L = v1 - a = (-6) - 2 = -8",
        "",
        "Backward",
        "  dL/dL = 1",
        "  Through L = v1 - a, with dL/dL = 1:",
        "    dL/dv1 = dL/dL = 1",
        "    dL/da += -(dL/dL) = -1",
        "      a is used 2 times, so its shares add. So far, dL/da = -1",
        "  Through v1 = a * b, with dL/dv1 = 1:",
        "    dL/da += dL/dv1 * b = 1 * (-3) = -3",
        "      In all, dL/da = -1 + (-3) = -4",
        "    dL/db = dL/dv1 * a = 1 * 2 = 2",
        "",
        "Gradients",
        "  dL/da = -4",
        "  dL/db = 2",
    ]


def test_a_small_matrix_is_written_whole_in_rows_and_columns():
    x = Value([[0, 0, 0], [0, -1.5, 20]], "x")
    rows = "  x = [[0,    0,  0],\n       [0, -1.5, 20]], shape (2, 3)\n"
    assert rows in str(tg.explain(x.sum()))


@pytest.mark.parametrize(
    ("last", "summary"),
    [(0, "all 0"), (1e-9, "from 0 to 1e-09"), (np.nan, "from 0 to 0, 1 of them nan")],
)
def test_a_summary_is_true_of_every_entry(last, summary):
    assert f"{summary}], shape (100,)" in str(tg.explain(Value([0] * 99 + [last]).sum()))


@given(st.floats(-1e7, 1e7), st.floats(1e-6, 10), st.integers(2, 6))
def test_every_printed_sum_is_true_to_its_last_digit(large, small, digits):
    a, b = Value(large + small, "a"), Value(large, "b")
    f = (a - b) * (a - large) + np.sin(a) * b - b
    sums = re.findall(r" = ([^=\n]*) = ([-+.\de]+)$", str(tg.explain(f, digits=digits)), re.M)
    sums = [(code, float(result)) for code, result in sums if not re.search("[abdv]", code)]
    assert len(sums) > 7
    for code, result in sums:
        assert evaluate(code, {}) == pytest.approx(result, rel=1.01 * 10 ** (1 - digits), abs=0)


def test_a_sum_that_is_seen_at_a_glance_is_not_off_by_one():
    a, b = Value(1.000423, "a"), Value(1000.423, "b")
    text = str(tg.explain((a + a) * (b * 2)))
    assert "1.0004 + 1.0004 = 2.001" in text and "1000.4 * 2 = 2001" in text


def test_a_checkpoint_has_the_formula_of_what_is_inside():
    text = str(tg.explain(tg.checkpoint(np.sin)(Value(0.5, "x"))))
    assert "df/dx = df/df * np.cos(x) = " in text


def test_digits_are_as_asked_and_the_givens_have_as_many_as_the_formulas_need():
    assert "x = 3.1\n" in str(tg.explain(Value(np.pi, "x") * 1, digits=2))
    text = str(tg.explain(Value(1000.125, "a") - Value(1000.0, "b")))
    assert "a = 1000.125\n" in text and "1000.125 - 1000 = 0.125" in text
    with pytest.raises(ValueError, match="digits is 0"):
        tg.explain(Value(1.0), digits=0)


def test_the_running_sum_of_indexed_entries_counts_each_once():
    x = Value([1.0, 2.0, 3.0], "x")
    text = str(tg.explain(x[0] + 2 * x[1] + 3 * x[2]))
    sums = re.findall(r"(?:So far|In all), .*(\[.*\]), shape", text)
    assert sums == ["[0, 0, 3]", "[0, 2, 3]", "[1, 2, 3]"]


def test_a_sum_over_broadcast_axes_is_called_out_whoever_does_it():
    text = str(tg.explain((Value(np.ones((4, 1)), "b") * np.ones((2, 4, 3))).sum()))
    assert (
        "b was broadcast from (4, 1) to (2, 4, 3), so its gradient is summed over axes 0, 2" in text
    )
    text = str(tg.explain(nn.Linear(2, 3, rng=0)(np.ones((5, 2))).sum()))
    assert text.count("was broadcast") == text.count("bias was broadcast from (3,) to (5, 3)") == 1


def test_a_large_tensor_appears_by_its_shape_and_range():
    x = Value(np.arange(1e6).reshape(1000, 1000), "x")
    text = str(tg.explain((x[np.arange(900)] * np.ones(1000)).sum()))
    assert "x = [1,000,000 numbers from 0 to 999999], shape (1000, 1000)" in text
    assert len(text) < 2000


def test_entries_left_out_count_as_zero_as_in_the_engine():
    x = Value([-1.0, 4.0], "x")
    with np.errstate(invalid="ignore"):
        text = str(tg.explain(np.where(x > 0, np.sqrt(x), 0).sum()))
    assert "(2 * [nan, 2]) = [0, 0.25], shape (2,)\n      The rule gives nan" in text
    assert text.endswith("df/dx = [0, 0.25], shape (2,)")


def test_a_real_nan_is_traced_to_its_op():
    text = str(tg.explain(np.sqrt(Value(0.0, "x")) ** 2))
    assert "df/dx = nan" in text and "born in the derivative of sqrt" in text
    assert "count as 0" not in text


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, y, x: g * 6 * np.round(scipy.special.shichi(x / 4)[0]),
        lambda g, y, x: 6.0 if x > 0 else 0.0,
    ],
    ids=["SciPy", "a branch"],
)
def test_a_rule_for_plain_arrays_is_named_and_still_gives_its_numbers(rule):
    text = str(tg.explain(tg.Op("mine", np.exp, rule)(Value(4.0, "x"))))
    assert "f = mine(x)" in text
    assert "df/dx = 6\n      The rule of mine runs on plain arrays only" in text


def test_the_numbers_are_those_recorded_not_those_of_a_later_update():
    w = Value([3.0], "w")
    f = (w * w).sum()
    before = str(tg.explain(f))
    w.data -= 1
    assert str(tg.explain(f)) == before


@pytest.mark.parametrize("show", [tg.explain, tg.draw])
def test_showing_changes_no_gradient_and_no_label(show):
    x = Value([1.0, 2.0])
    inner = x * x
    f = inner.sum()
    x.grad = 7
    show(f)
    assert (x.grad.tolist(), inner.grad.tolist(), f.grad) == ([7, 7], [0, 0], 0)
    assert x.label == inner.label == f.label == ""


def test_neither_no_grad_nor_an_earlier_backward_pass_matters():
    f = np.tanh(Value(np.float32([0.5, 1]), "x")).mean()
    before = str(tg.explain(f))
    f.backward()
    with tg.no_grad():
        assert str(tg.explain(f)) == before


@pytest.mark.parametrize("label", LABELS)
def test_a_label_appears_as_typed(label):
    assert f"\n  {label} = 2\n" in str(tg.explain(Value(2.0, label) * 3))


def test_no_two_values_have_one_name():
    labels = ["w", "w", "w_1", "v1", "f", ""]
    text = str(tg.explain(sum(Value(1.0, label) for label in labels)))
    names = re.findall(r"^  (\S+) = ", text.split("\n\n")[0], re.MULTILINE)
    assert len(set(names)) == len(names) == 12
    assert {"w_1", "v1", "f"} <= set(names)


def test_a_label_that_is_a_formula_gets_brackets():
    assert "df/d(a+b) = df/df * 2 * (a+b)" in str(tg.explain(Value(2.0, "a+b") ** 2))


def test_a_leaf_and_a_seed_are_explained():
    assert str(tg.explain(Value(2.0, "x"))).endswith("dx/dx = 1")
    assert str(tg.explain(Value([1, 2], "x") * 3, [1, 10])).endswith("[3, 30], shape (2,)")


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: 2.0, TypeError, "got a float. Pass a Value"),
        (lambda: Value([1, 2]) * 2, ValueError, r"explain\(y.sum\(\)\)"),
        (lambda: Value(1).detach(), ValueError, "no graph"),
        (lambda: sum(Value(1) for _ in range(251)), ValueError, "more than 500 Values.*tg.draw"),
        (lambda: np.stack([Value(1)] * 1001).sum(), ValueError, "more than 1,000 edges"),
    ],
)
def test_what_cannot_be_explained_is_refused_with_advice(make, error, message):
    with pytest.raises(error, match=f"explain: .*{message}"):
        tg.explain(make())


def test_frozen_and_detached_values_keep_their_labels():
    a, k = Value(2.0, "a"), Value(3.0, "k")
    k.requires_grad = False
    text = str(tg.explain(a * k + a * Value([4.0], "d").detach() + a * a.detach()))
    assert "a * k = 2 * 3" in text and "a * d = " in text and "a * a_const = 2 * 2" in text
    assert text.endswith("Gradients\n  df/da = 9")


def test_parameters_go_by_their_names_in_the_model_unless_they_were_given_others():
    model = nn.MLP([2, 2, 1], rng=0)
    model.layers[1].bias.label = "offset"
    gradients = str(tg.explain(model([1, 2]))).split("Gradients")[1]
    names = ["layers.0.weight", "layers.0.bias", "layers.1.weight", "offset"]
    assert re.findall(r"df/d(\S+)", gradients) == names


def test_a_parameter_is_one_value_while_its_data_is_held():
    w = Value([3.0], "w")
    held = w.data
    assert str(tg.explain(w * w * w)).endswith("Gradients\n  df/dw = [27], shape (1,)")
    assert held == 3


def test_a_parameter_that_was_assigned_its_own_numbers_gets_every_share():
    w = Value(3.0, "w")
    first = 2 * w
    w.data = 3.0
    assert str(tg.explain(first + 5 * w)).endswith("Gradients\n  df/dw = 7")


def test_a_part_of_a_formula_never_takes_a_users_name():
    op = tg.Op("scale", lambda x: x, lambda g, y, x: g * np.arange(7.0))
    assert "where t1_ = " in str(tg.explain(op(Value(np.ones(7), "t1")).sum()))


@pytest.mark.parametrize("shape", [(11, 1), (11,), (9, 8)])
def test_an_array_just_past_a_limit_is_summarized(shape):
    assert "numbers, all 1]" in str(tg.explain(Value(np.ones(shape)).sum()))


def final_gradients(text):
    lines = re.findall(r"df/d\(?([\w.]+)\)? = ([^=]*?)(?:, shape|$)", text.split("Gradients")[1])
    return {name: eval(numbers) for name, numbers in lines}


@pytest.mark.parametrize("kind", ["plain", "batch", "Value", "written to"])
@pytest.mark.parametrize("pool", [nn.MaxPool2d, nn.AvgPool2d])
def test_a_convolution_and_a_pooling_are_one_step_each(pool, kind):
    model, image = nn.Sequential(nn.Conv2d(1, 2, 2, rng=0), pool(2)), np.arange(25.0) ** 2 % 7
    image = image.reshape((1, 1, 5, 5) if kind == "batch" else (1, 5, 5))
    x = image if kind in ("plain", "batch") else Value(image) * 1
    if kind == "written to":
        x[0, 0, 0] = Value(5.0)
    f = (model(x) ** 2).sum()
    text = str(tg.explain(f))
    assert len(re.findall(r"Through \w+ = Conv2d\(\w+, 0.weight, 0.bias\)", text)) == 1
    assert len(re.findall(rf"Through \w+ = {pool.__name__}\(\w+\)", text)) == 1
    assert f"shape {image.shape}" in text and "transpose" not in text
    assert re.search(r"0\.bias\) = .*\n +A bias gets the sum", text)
    f.backward()
    for name, parameter in model.named_parameters():
        np.testing.assert_allclose(final_gradients(text)[name], parameter.grad, rtol=1e-3)


@pytest.mark.parametrize("shape", [(1, 3, 3), (2, 1, 3, 3)])
def test_a_detached_image_keeps_its_label_in_a_convolution(shape):
    image = Value(np.ones(shape)).detach()
    image.label = "image"
    text = str(tg.explain(nn.Conv2d(1, 1, 2, rng=0)(image).sum()))
    assert "Conv2d(image, weight, bias)" in text and f"shape {shape}" in text


def two_two_two():
    """A network of scalars, its weights, and its hidden units."""
    w = [Value(0.1 * n, f"w{n}") for n in range(1, 9)]
    nets = [w[0] * 0.5 + w[1], w[2] * 0.5 + w[3]]
    h = [np.tanh(net) for net in nets]
    outputs = [np.tanh(w[4] * h[0] + w[5] * h[1]), np.tanh(w[6] * h[0] + w[7] * h[1])]
    nets[0].label, h[0].label, outputs[0].label = "net", "h", "out"
    return (outputs[0] - 1) ** 2 + outputs[1] ** 2, w, h


@pytest.mark.parametrize(
    ("n", "chain"), [(1, "df/dh * dh/dnet * dnet/dw1"), (5, "df/dout * dout/dw5")]
)
def test_wrt_gives_the_chain_to_one_weight(n, chain):
    f, w, _ = two_two_two()
    text = str(tg.explain(f, wrt=w[n - 1]))
    assert text == str(tg.explain(f, wrt=f"w{n}"))
    assert set(re.findall(r"/dw\d", text)) == {f"/dw{n}"} and "w3" not in text
    assert len(text.splitlines()) < len(str(tg.explain(f)).splitlines()) / 2
    _, symbols, numbers, result = text.splitlines()[-1].split(" = ")
    f.backward()
    assert symbols == chain
    assert [eval(numbers), float(result)] == pytest.approx([w[n - 1].grad] * 2, rel=1e-3)


def test_wrt_takes_an_inner_value_and_a_graph_too_large_to_explain_whole():
    f, _, h = two_two_two()
    text = str(tg.explain(f + sum(Value(1.0) for _ in range(600)), wrt=h[0]))
    f.backward()
    assert "net" not in text and text.endswith(f"df/dh = {h[0].grad:.4g}")


def test_wrt_must_be_a_value_that_a_gradient_reaches():
    w, frozen = Value([1.0, 2.0]), Value(1.0, "k").detach()
    for wrt in (Value(1.0), frozen, w[0], "k", "absent"):
        with pytest.raises(ValueError, match="no gradient reaches wrt"):
            tg.explain((w * frozen).sum(), wrt=wrt)
    with pytest.raises(TypeError, match="wrt is a list"):
        tg.explain(w.sum(), wrt=[w])
