"""check_steps marks gradients that were worked out by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_edu as tg
from tinygrad_edu import Value, nn


def mark(*args, **options):
    return tg.check_steps(*args, **options, raise_exception=False)


def ninja(dtype=np.float64, slip=None):
    """A language model's step, taken apart, with each gradient written out from Values."""
    rng, n, rows = np.random.default_rng(0), 6, np.arange(6)
    words, labels = rng.integers(4, size=(2, n))
    table, w, b = (Value(rng.normal(size=shape).astype(dtype)) for shape in [(4, 3), (3, 4), 4])
    emb = table[words]
    pre = emb @ w + b
    mean = pre.mean(0, keepdims=True)
    logits = pre - mean
    top = logits.max(1, keepdims=True)
    shifted = logits - top
    counts = np.exp(shifted)
    total = counts.sum(1, keepdims=True)
    probs = counts / total
    loss = -np.log(probs[rows, labels]).mean()

    d_probs = np.zeros_like(probs)
    d_probs[rows, labels] = -1 / n / probs[rows, labels]
    dtotal = -(d_probs * counts).sum(1) / total[:, 0] ** 2
    dcounts = d_probs / total + (0 if slip == "counts" else dtotal[:, None])
    dshifted = dcounts * counts
    dtop = -dshifted.sum(1, keepdims=True)
    dlogits = dshifted + dtop * (logits == top)
    dmean = -dlogits.sum(0)
    dpre = dlogits + dmean / n
    db = dpre if slip == "b" else dpre[::-1].sum(0)
    dw = emb.T @ dpre * (1.001 if slip == "w" else 1)
    demb = dpre @ w.T
    dtable = np.eye(4, dtype=dtype)[words].T @ demb
    return loss, locals()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_locals_are_paired_by_name_and_gradients_that_cancel_to_zero_are_right(dtype):
    loss, variables = ninja(dtype)
    report = tg.check_steps(loss, variables)
    assert len(report.steps) == 12 and set(report.steps.values()) == {"right"}
    assert not variables["w"].grad.any()
    assert mark(*ninja(dtype, "w")).first_wrong == "w"


def test_one_dropped_share_is_one_wrong_step():
    report = mark(*ninja(slip="counts"))
    assert [name for name, x in report.steps.items() if x == "wrong"] == ["counts"]
    assert report.steps["table"] == "follows" and "A share is missing" in str(report)


def test_a_missing_sum_is_named_with_its_axis():
    with pytest.raises(tg.GradientError, match=r"b is the first wrong step.*over axis 0"):
        tg.check_steps(*ninja(slip="b"))


def on_paper(weights, digits, slip=None):
    """A chain of sigmoid units, by a student who rounds whatever is written down."""

    def written(x):
        return float(f"{x:.{digits}g}")

    y, activations, answers = 0.6, [0.6], {}
    for i, w in enumerate(weights):
        net = Value(w, f"w{i}") * y
        y = nn.sigmoid(net)
        net.label, y.label = f"net{i}", f"a{i}"
        activations.append(written(1 / (1 + np.exp(-written(w * activations[-1])))))
    g = activations[-1] - 1
    for i, w in reversed(list(enumerate(weights))):
        a = activations[i + 1]
        answers[f"a{i}"] = g = written(g)
        answers[f"net{i}"] = g = written(g * a * (1 - a) * (1.2 if slip == i else 1))
        answers[f"w{i}"], g = written(g * activations[i]), g * w
    return (1 - y) ** 2 / 2, answers


weights = st.lists(st.integers(-20, 20).filter(bool).map(lambda k: k / 10), min_size=1, max_size=4)


@settings(max_examples=30)
@given(weights, st.integers(3, 5))
def test_rounding_at_every_step_costs_no_mark(weights, digits):
    assert tg.check_steps(*on_paper(weights, digits), digits=digits)


@settings(max_examples=30)
@given(weights, st.data())
def test_an_error_that_is_carried_forward_costs_one_mark(weights, data):
    slip = data.draw(st.integers(0, len(weights) - 1))
    report = mark(*on_paper(weights, 3, slip), digits=3)
    order = list(report.steps)
    at = order.index(f"net{slip}")
    assert report.first_wrong == order[at]
    assert {report.steps[name] for name in order[at + 1 :]} == {"follows"}


@pytest.mark.parametrize(
    ("answer", "digits", "is_right"),
    [(0.333, 3, 1), (0.335, 3, 0), (0.333, 4, 0), (0.3, 1, 1), (0.333, None, 0), (np.nan, 3, 0)],
)
def test_an_answer_must_agree_to_the_digits_asked_for(answer, digits, is_right):
    x = Value(2.0, "x")
    assert bool(mark(x / 3, {"x": answer}, digits=digits)) == is_right


def test_two_slips_are_both_wrong_and_say_what_was_expected():
    x = Value(3.0, "x")
    square = x * x
    square.label = "square"
    report = mark(5 * square, {"dsquare": -5, x: -15})
    assert report.steps == {"square": "wrong", "x": "wrong"}
    assert "expected 5, but got -5. The sign" in str(report) and "expected -30" in str(report)


def test_a_weight_is_found_after_it_has_been_stepped():
    w = Value([1.0, 2.0])
    y = np.sum(w**2)
    w.data = [0, 0]
    assert tg.check_steps(y, {w: [2, 4]})


def test_entries_that_where_leaves_out_have_no_gradient():
    x = Value([-1.0, 4.0], "x")
    with np.errstate(invalid="ignore"):
        y = np.where(x > 0, np.sqrt(x), 0).sum()
    assert tg.check_steps(y, {"x": [0, 0.25]}) and not mark(y, {"x": [1, 0.25]})


def test_label_names_only_what_has_no_name():
    a, b = Value(1.0), Value(2.0, "kept")
    tg.label({"_": a, "a": a, "again": a, "b": b, "n": 3})
    assert (a.label, b.label) == ("a", "kept")


X = Value(2.0, "x")


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        ((X * X, {"z": 1}), "names are.*x"),
        ((X * X, {Value(1.0): 1}), "must name one Value"),
        ((X * X, {"x": 4, X: 4}), "once"),
        ((Value(1.0, "x") * X, {"x": 1}), "must name one Value"),
        ((X * X, {}), "nothing to mark"),
        ((X * X, [4]), "nothing to mark"),
        ((X * X, {"x": "four"}), "real numbers"),
        ((X * X, {"x": 4}, 0), "digits=3"),
        ((X * np.ones(2), {"x": 2}), "one number"),
        ((4.0, {"x": 2}), "one number"),
        ((np.sqrt(X - 2), {"x": 1}), "not finite"),
    ],
)
def test_a_slip_in_the_call_gets_no_mark(args, advice):
    with pytest.raises((TypeError, ValueError), match=f"check_steps.*{advice}"):
        mark(*args)


def test_the_names_of_a_worksheet_can_be_marked():
    model = nn.MLP([2, 2, 1], rng=0)
    loss = nn.half_squared_error(model([1, 0.5]), [1])
    loss.backward()
    claims = {name: p.grad for name, p in model.named_parameters()} | {"f": 1}
    assert all(name in str(tg.explain(loss)) for name in claims)
    assert mark(loss, claims | {"layers.0.bias": [0, 0]}).first_wrong == "layers.0.bias"
    assert tg.check_steps(loss, claims).steps.keys() == claims.keys()


@settings(max_examples=30)
@given(st.integers(1, 99), st.integers(1, 99))
def test_a_local_derivative_may_be_rounded_before_it_is_used(a, b):
    x = Value(a / 50, "x")
    slope = float(f"{1 - np.tanh(a / 50) ** 2:.3g}")
    assert tg.check_steps(np.tanh(x) * b, {"x": float(f"{slope * b:.3g}")}, digits=3)


def test_rounding_does_not_excuse_a_maximum_that_passes_nothing_on():
    x = Value([0.3, 0.7], "x")
    y = np.sin(x).max()
    assert mark(y, {"x": [0, 0.765]}, digits=3) and not mark(y, {"x": [0, 0.5]}, digits=3)


@pytest.mark.parametrize("keeps_digits", [False, True])
@pytest.mark.parametrize("slip", [1, 1.1])
@settings(max_examples=15)
@given(st.integers(-99, 99), st.integers(1, 99))
def test_a_sigmoid_that_is_spelled_out_costs_no_mark(keeps_digits, slip, a, b):
    def written(x):
        return float(f"{x:.3g}")

    used = float if keeps_digits else written
    w = Value(a / 50)
    net = w * 0.7
    out = 1 / (1 + np.exp(-net))
    y = used(1 / (1 + np.exp(-used(a / 50 * 0.7))))
    dout = used(slip * b / 7)
    dnet = used(dout * used(y * (1 - y)))
    answers = {out: written(dout), net: written(dnet), w: written(dnet * 0.7)}
    marks = [*mark(out * b / 7, answers, digits=3).steps.values()]
    assert marks == (["right"] * 3 if slip == 1 else ["wrong", "follows", "follows"])


def test_a_key_may_be_written_as_on_a_worksheet_but_not_as_a_local_derivative():
    square = X * X
    loss = 5 * square
    tg.label({"square": square, "L": loss})
    assert "dL/dx" in str(tg.explain(loss))
    assert mark(loss, {"dL/dsquare": 5, "dL/dx": 4}).steps == {"square": "right", "x": "wrong"}
    with pytest.raises(ValueError, match="must name one Value"):
        mark(loss, {"dsquare/dx": 4})


@pytest.mark.parametrize(
    ("answer", "digits", "hints"),
    [(0.333, None, 1), (0.335, 3, 0), (0.5, None, 0), (1 / 3.01, None, 0)],
)
def test_a_rounded_answer_gets_a_hint_about_digits(answer, digits, hints):
    assert str(mark(X / 3, {"x": answer}, digits=digits)).count("digits=3") == hints


def test_a_step_below_a_slip_is_right_if_it_is_the_true_gradient():
    h = 3 * X
    assert [*mark(2 * h, {h: 5, X: 6}).steps.values()] == ["wrong", "right"]


def test_a_slip_at_the_result_itself_is_carried_forward():
    y = 3 * X
    assert [*mark(y, {y: 2, X: 6}).steps.values()] == ["wrong", "follows"]


def test_a_student_may_go_on_with_more_digits_than_were_written_down():
    h = 8 * X
    answers = {h: 1.00, X: 8.04}  # both from 1.0049
    assert [*mark(3 * h, answers, digits=3).steps.values()] == ["wrong", "follows"]


def test_numbers_that_need_no_rounding_excuse_no_error():
    assert not mark(2 * (2 * (2 * X)), {X: 8.03}, digits=3)


@pytest.mark.parametrize(("error", "is_right"), [(5e-8, True), (3e-7, False)])
def test_without_digits_an_answer_must_agree_to_seven(error, is_right):
    assert bool(mark(X / 3, {X: (1 + error) / 3})) == is_right


def test_one_share_of_three_may_be_the_missing_one():
    assert "A share is missing" in str(mark(2 * X + 3 * X + 7 * X, {X: 2 + 7}))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("lead", [0, 5, 8, 12])
@pytest.mark.parametrize("is_fused", [False, True])
def test_the_textbook_gradient_of_a_confident_softmax_is_right(dtype, lead, is_fused):
    for seed in range(10):
        rng, rows = np.random.default_rng(seed), np.arange(8)
        labels = rng.integers(10, size=8)
        one_hot = np.eye(10, dtype=dtype)[labels]
        x = Value(rng.normal(size=(8, 10)).astype(dtype) + lead * one_hot)
        z = x * 1
        top = z.max(1, keepdims=True)
        shifted = z - top
        logp = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
        loss = nn.cross_entropy(shifted, labels) if is_fused else -logp[rows, labels].mean()
        dz = (np.exp(logp.data) - one_hot) / 8
        assert mark(loss, {top: np.zeros((8, 1)), z: dz, x: dz})
        for error in (0.5, 0.05, 5e-3, 5e-4):
            report = mark(loss, {x: dz * (1 + error)})
            assert not report or error < min(report.precision, 0.5 if lead > 8 else 0.05)


def test_a_gradient_in_locals_that_has_no_partner_is_listed():
    x, w, b = Value([1.0, 2.0]), Value([3.0, 4.0]), np.ones(2)
    y, dx, dW, db, data = (x * w + b).sum(), w.data, -x.data, -b, b
    report = mark(y, locals())
    assert report.steps == {"x": "right"} and report.notes[0].startswith("Not marked: dW, db. ")


def test_the_allowance_for_cancelling_does_not_grow_with_depth():
    rng = np.random.default_rng(0)
    h = x = Value(rng.normal(size=(16, 16)).astype(np.float32))
    for _ in range(30):
        h = nn.softmax(h @ rng.normal(size=(16, 16)).astype(np.float32) / 4)
        h = (h - h.mean(0)) / h.std(0)
    (loss := (h * h[::-1]).mean()).backward()
    assert mark(loss, {x: x.grad}) and not mark(loss, {x: 1.01 * x.grad})


@pytest.mark.parametrize("digits", [2, 3])
def test_the_precision_covers_every_rounded_answer_that_passes(digits):
    w = Value(0.5, "w")
    loss = (-1.5 * nn.sigmoid(w * 2.0 + 0.1) + w - 1) ** 2
    loss.backward()
    reports = {
        error: mark(loss, {"w": w.grad * (1 + error)}, digits) for error in np.r_[-0.4:0.4:81j]
    }
    passed = [error for error, report in reports.items() if report]
    assert 5 * 0.1**digits < np.abs(passed).max() <= reports[passed[0]].precision
