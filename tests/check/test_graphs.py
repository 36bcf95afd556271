"""gradcheck on functions of Values, and on models."""

import copy
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import tinygrad_edu as tg
from tests.programs import programs
from tinygrad_edu import Op, Value, nn

X, Y = np.random.default_rng(0).normal(size=(2, 8, 3))


def check(*args, **options):
    return tg.gradcheck(*args, **options, raise_exception=False)


RULES = {
    "sin": (lambda a, b: np.sin(a + b), lambda g, y, a, b: g * np.cos(a + b)),
    "tanh": (lambda a, b: np.tanh(a + b), lambda g, y, a, b: g * (1 - y**2)),
    "bell": (lambda a, b: np.exp(-((a + b) ** 2)), lambda g, y, a, b: -2 * g * y * (a + b)),
    "arctan": (lambda a, b: np.arctan(a + b), lambda g, y, a, b: g / (1 + (a + b) ** 2)),
}
CORRUPTIONS = [np.negative, np.zeros_like, np.ones_like, np.flip, lambda g: 1.001 * g]


@settings(max_examples=settings().max_examples // 2)  # each is hundreds of calls
@given(
    programs(),
    st.lists(st.sampled_from(list(RULES)), min_size=1, max_size=5),
    st.sampled_from(CORRUPTIONS),
    st.data(),
)
def test_the_corrupted_rule_of_a_random_program_is_named(program, names, corrupt, data):
    inner, args = program
    guilty = data.draw(st.sampled_from(names))

    def f(a, b, c):
        for name in names:
            forward, rule = RULES[name]
            second = (lambda *args, rule=rule: corrupt(rule(*args))) if name == guilty else rule
            a, b = Op(name, forward, rule, second)(a / 2, b * X[:2]), a
        return inner(a, b, c) + a

    report = check(f, *args)
    assert (report.verdict, report.op) == ("wrong", guilty)


@settings(max_examples=settings().max_examples // 2)
@given(programs(), st.sampled_from([np.float32, np.float64]))
def test_a_random_program_with_no_corruption_is_right_to_second_order(program, dtype):
    f, args = program
    assert tg.gradcheck(f, *(x.astype(dtype) for x in args), order=2)


def test_an_all_zero_gradient_for_softmax_is_wrong():
    assert check(nn.softmax, X)
    assert check(Op("softmax", nn.softmax, lambda g, y, x: 0 * g), X).op == "softmax"


def test_a_huge_output_does_not_hide_the_others():
    exp = Op("exp", np.exp, lambda g, y, x: g * y * np.where(x < 0, 1.01, 1))
    assert check(exp, [35.0, 1.0, -1.0]).entries[0].name.endswith("[2]")


def test_a_rule_that_forgets_g_is_wrong_even_as_the_last_op():
    report = check(Op("cube", lambda x: x**3, lambda g, y, x: 3 * x**2), 2.0)
    assert report.op == "cube" and "does not multiply by g" in str(report)


def test_a_rule_of_the_wrong_shape_is_a_finding():
    report = check(Op("total", np.sum, lambda g, y, x: g * np.ones(7)), X)
    assert (report.fault, report.op) == ("shape", "total")


def test_a_rule_that_needs_arrays_is_checked_to_first_order_and_refused_beyond():
    gammaln = Op("gammaln", special.gammaln, lambda g, y, x: g * special.digamma(np.asarray(x)))
    assert check(gammaln, [0.5, 3])
    with pytest.raises(TypeError, match="gammaln"):
        check(gammaln, [0.5, 3], order=2)


def test_a_cut_graph_blames_no_op():
    report = check(lambda a, b: a * b.detach(), X, Y)
    assert (report.verdict, report.op) == ("wrong", None)
    assert "Right: a." in str(report) and ".detach()" in str(report)


def test_a_wrong_rule_is_found_beside_entries_that_where_leaves_out():
    root = Op("root", np.sqrt, lambda g, y, x: g / y)
    assert check(lambda x: np.where(x > 0, np.sqrt(x), 0), X)
    assert check(lambda x: np.where(x > 0, root(x), 0), X).op == "root"


def test_right_rules_on_stacked_kinks_are_not_called_wrong():
    assert "several kinks" in str(check(lambda x: 2 * x.relu() - (-x).relu(), 0.0))


def test_an_output_of_nan_is_undecided():
    assert check(np.log, [-1, 1]).verdict == "undecided"


COS_WITH_A_WRONG_RULE = Op("bad cos", np.cos, lambda g, y, x: g * np.sin(x))
COS_WITH_NO_RULE = Op("cos", np.cos, None)
DOUBLE_WITH_A_WRONG_RULE = Op("bad double", lambda x: 2 * x, lambda g, y, x: g)


@pytest.mark.parametrize(
    ("op", "guilty"),
    [
        (Op("sin", np.sin, lambda g, y, x: g * COS_WITH_A_WRONG_RULE(x)), "bad cos"),
        (Op("sin", np.sin, lambda g, y, x: g * COS_WITH_NO_RULE(x)), "sin"),
        (Op("double", lambda x: 2 * x, lambda g, y, x: DOUBLE_WITH_A_WRONG_RULE(g)), "bad double"),
    ],
)
def test_order_two_finds_what_order_one_cannot(op, guilty):
    assert check(op, X[0])
    report = check(op, X[0], order=2)
    assert report.op == guilty and "second derivative is wrong" in str(report)


def test_f_may_take_nests_return_several_outputs_and_write_to_its_arguments():
    def f(layer, x):
        x.data[...] = x.data  # as a user's normalisation in place might
        y = layer.pop("w") @ x
        x.data[...] = 0
        return y, np.tanh(y).sum()

    x = Value([1, 2, 3])
    with tg.no_grad():
        assert check(f, {"w": X}, x)
    assert x.data.tolist() == [1, 2, 3] and not x.grad.any()


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_a_float32_model_is_checked_in_float64(activation):
    model = nn.MLP([3, 5, 3], activation, dtype=np.float32, rng=0)
    report = check(lambda: nn.mse(model(X), Y), wrt=model, order=2)
    assert report and report.precision <= 1e-5


def test_tied_weights_count_once_and_frozen_ones_not_at_all():
    model = nn.MLP([3, 3, 3], rng=0)
    model.layers[1].weight = model.layers[0].weight
    model.layers[0].bias.requires_grad = False
    report = tg.gradcheck(lambda: nn.mse(model(X), Y), wrt=model)
    assert "Checked 12 of 12" in str(report) and "Frozen Values, left out: 1" in str(report)


def test_a_loss_that_was_computed_beforehand_is_refused():
    w = Value(2.0)
    loss = w * w
    with pytest.raises(ValueError, match="inside f"):
        check(lambda: loss, wrt=w)


def test_dropout_is_undecided_until_it_is_switched_off():
    model = nn.Sequential(nn.Linear(3, 3, rng=0), nn.Dropout(0.5, rng=0))
    twin = copy.deepcopy(model)
    report = check(lambda: model(X), wrt=model)
    assert report.verdict == "undecided" and "model.eval()" in str(report)
    assert np.array_equal(model(X).data, twin(X).data)  # its generator has not moved
    assert check(lambda: model.eval()(X), wrt=model)


class Counting(nn.Module):
    def __init__(self):
        self.linear, self.norm = nn.Linear(3, 3, dtype=np.float32, rng=0), nn.BatchNorm1d(3)
        self.calls, self.seen = 0, np.zeros(3, np.float32)

    def forward(self, x):
        y = self.norm(self.linear(x))
        self.calls, self.seen = self.calls + 1, self.seen + y.data[0]
        y.sum().backward()
        return y


def fails_at_last(model):
    model(X)
    raise KeyError("the user's own error")


@pytest.mark.parametrize(
    "run",
    [
        lambda model: tg.gradcheck(lambda: model(X), wrt=model),
        lambda model: tg.gradcheck(lambda: model(X), wrt=model.parameters()),
        lambda model: tg.gradcheck(model, X),
        lambda model: pytest.raises(KeyError, check, lambda: fails_at_last(model), wrt=model),
    ],
    ids=["wrt a Module", "wrt its Values", "at an input", "f raises"],
)
def test_the_model_is_left_as_it_was(run):
    model = Counting()
    model.linear.bias.grad = 7
    before, held = model.state_dict(), model.linear.weight.data
    run(model)
    for name, array in model.state_dict().items():
        np.testing.assert_array_equal(array, before[name], strict=True)
    assert model.calls == 0 and model.linear.weight.data is held
    assert model.linear.bias.grad.tolist() == [7, 7, 7] and not model.norm.bias.grad.any()


def test_one_wrong_entry_in_100_000_parameters_is_located_in_few_calls():
    model, calls = nn.MLP([784, 128, 10], "relu", rng=0), itertools.count()
    x, labels = np.random.default_rng(0).normal(size=(8, 784)), np.arange(8)
    first, last = model.layers

    def loss(factor):
        def rule(g, y, w):
            g = g.copy()
            g[77, 345] *= factor
            return g

        next(calls)
        weight = Op("faulty", np.positive, rule)(first.weight)
        return nn.cross_entropy(last(nn.relu(x @ weight.T + first.bias)), labels)

    assert "Checked all 101,770 entries" in str(tg.gradcheck(lambda: loss(1), wrt=model))
    report = check(lambda: loss(1.01), wrt=model)
    assert [entry.name for entry in report.entries] == ["layers.0.weight[77, 345]"]
    assert (report.fault, report.op) == ("entries", "faulty")
    assert 0 < next(calls) < 5000


def test_a_users_text_stays_text_in_a_notebook():
    op = Op("<script>", np.sin, lambda g, y, x: g)
    page = check(op, Value([1, 2], label="<img>"))._repr_html_()
    assert "&lt;script&gt;" in page and "&lt;img&gt;[1]" in page
    assert "<script>" not in page and "<img>" not in page


def test_statistics_in_a_modules_dict_or_list_are_left_as_they_were():
    class Tracking(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            self.stats["mean"] = self.stats["mean"] + y.data
            self.stats["log"].append(1)
            return y

    model = Tracking(2, 1, rng=0)
    model.stats = {"mean": np.zeros(1), "log": []}
    assert tg.gradcheck(lambda: model([1, 2]), wrt=model)
    assert model.stats == {"mean": [0], "log": []}


def test_a_check_of_values_that_f_never_uses_proves_nothing():
    model = nn.Linear(2, 1, rng=0)
    report = tg.gradcheck(lambda p: model([1, 2]), model.parameters(), raise_exception=False)
    assert report.verdict == "undecided" and "wrt=model" in str(report)


def test_a_float32_gradient_that_is_zero_on_paper_may_be_rounding_noise():
    x, y = np.random.default_rng(0).normal(size=(2, 512, 2)).astype(np.float32)
    model = nn.Sequential(
        nn.Linear(2, 2, dtype=np.float32, rng=0), nn.BatchNorm1d(2, dtype=np.float32)
    )
    assert tg.gradcheck(lambda: nn.half_squared_error(model(x), 100 * y), wrt=model)
