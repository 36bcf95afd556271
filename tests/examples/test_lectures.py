"""Every lesson runs, and finds what it claims. The long ones run at small settings."""

import os
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from pytest import approx

from tests.helpers import ROOT, example

FOLDER = ROOT / "examples" / "lectures"
LESSONS = sorted(FOLDER.glob("[0-9]*.py"))


@pytest.fixture(autouse=True)
def as_a_script(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def findings(monkeypatch):
    """Run a lesson, and return what it found, by name. `.expected` holds what it prints beside."""

    def run(name, **settings):
        found, run.expected = {}, {}

        def report(what, x, expected, style=None):
            f"{what} {expected}".encode("cp1252")  # or a Windows console could not print it
            found[what], run.expected[what] = x, expected

        monkeypatch.setattr("lesson.report", report)
        example(f"lectures/{name}.py")["main"](**settings)
        return found

    return run


def test_autograd_finds_each_activations_slope(findings):
    found = findings("01_activations")
    assert found.pop("the steep f2: f2' / (f2 (1 - f2))") == approx(100)
    assert list(found.values()) == approx([0] * 6, abs=1e-12)


def test_linear_layers_collapse_and_one_monotone_layer_cannot_do_xor(findings):
    found = findings("02_linear_layers")
    assert found["linear layers differ from one matrix by"] < 1e-12
    assert found["with tanh between them, by"] > 0.1
    assert found["patterns right, best of 100,000 sigmoid units"] == 3
    assert found["error after training one sigmoid unit"] == approx(0.25, abs=1e-3)
    assert found["error after training one Gaussian unit"] < 0.01
    assert found["error after training a hidden layer of tanh"] < 0.01


def test_more_bumps_lower_the_error_only_if_they_also_steepen(findings):
    found = findings("03_bumps")
    assert found["the ridge at 0"] == approx(0.986614, abs=1e-6)
    assert found["the bump at (0, 0)"] == approx(0.991271, abs=1e-6)
    assert min(found["error at a fixed steepness"]) > 0.1
    errors = np.array(found["error with ever steeper cliffs"])
    assert errors[1:] / errors[:-1] == approx(0.5, abs=0.1)


def test_one_tile_is_the_lectures_bump_in_two_hidden_layers():
    lesson = example("lectures/03_bumps.py")
    model = lesson["tiled"](1, steepness=5)
    model.layers[-1].weight.data = [[1.0]]
    points = np.random.default_rng(0).uniform(-2, 2, (50, 2))
    assert_allclose(model(points).data[:, 0], lesson["bump"](*points.T))
    assert len(model.layers) == 3


def test_both_fixed_networks_are_xor_with_no_overflow(findings):
    with np.errstate(over="raise"):
        found = findings("04_fixed_networks")
    for name in "AB":
        outputs = found[f"{name}: outputs on 00, 01, 10, 11"]
        assert_allclose(outputs, [1.92875e-22, 1, 1, 1.92875e-22], rtol=1e-5)
        assert found[f"{name}: the function"] == "XOR"
        assert found[f"{name}: the hidden units' truth tables"] == "0000 0100 0010"


def test_the_worked_example_agrees_with_a_calculation_by_hand(findings, capsys):
    found = findings("05_worked_example")
    v, hidden = np.array([0.5, -0.6]), np.tanh([0.2, -0.1])
    delta = 1 - v @ hidden
    hidden_deltas = (1 - hidden**2) * v * delta
    by_hand = {
        "hidden activations": hidden,
        "output": 1 - delta,
        "E": delta**2 / 2,
        "output delta": delta,
        "hidden deltas": hidden_deltas,
        "dE/dW1": -delta * hidden,
        "dE/dW0, against the delta rule": -np.outer(hidden_deltas, [1, 0.5]),
        "blame at the hidden outputs / output delta": v,
        "a linear unit's step / Widrow-Hoff's": 1,
        "a tanh unit's, which is its slope": 1 - np.tanh(0.2) ** 2,
    }
    for what, expected in by_hand.items():
        assert_allclose(np.ravel(found[what]), np.ravel(expected).squeeze(), err_msg=what)
    assert found["E after one step"] < found["E"]
    chain = r"dE/dw00 = dE/da \* da/dh0 \* dh0/din0 \* din0/dw00 = .* = -0.4044\n"
    assert re.search(chain, capsys.readouterr().out)


STANDARD_SEED_0 = [0.5238130025, 0.1669255166, 0.8304907702, 0.8394838629]
MOMENTUM_SEED_223 = [0.1385297951, 0.1621094762, 0.8194572498, 0.8056378838]


def test_the_xor_runs_and_the_printed_weights_give_the_known_outputs(findings):
    found = {what: np.ravel(x) for what, x in findings("06_xor").items()}
    assert found["standard, seed 0"] == approx(STANDARD_SEED_0, abs=1e-8)
    assert found["momentum with skipping, seed 223"] == approx(MOMENTUM_SEED_223, abs=1e-8)
    printed = [0.505536, 0.172073, 0.503818, 0.820374]
    assert found["the lecture's weights"] == approx(printed, abs=2e-6)
    assert found["their mean squared error"] == approx(0.0832385, abs=1e-6)


def test_a_network_trains_beside_others_as_it_does_alone():
    module = example("lectures/side_by_side.py")
    nets = module["Networks"]([7, 223, 0])
    module["train"](nets, nets.random_order(1300), eta=2, alpha=0.9, skip_below=0.1)
    assert nets(module["PATTERNS"]).data[1, :, 0] == approx(MOMENTUM_SEED_223, abs=1e-8)


def test_xor_fails_on_p1_and_biases_with_larger_weights_cure_it(findings):
    found = findings("06_xor_cures", seeds=range(20))
    assert found["at step 250, the cosine between hidden units"] > 0.99
    assert found["at the end, a hidden unit's activation on P1"] < 0.01
    assert found["the output on P1, whose target is 0.1"] == approx(0.5, abs=0.07)
    for no_cure in ("standard", "momentum with skipping", "biases", "weights in ±2"):
        assert found[f"solved: {no_cure}"] <= 0.25
    for cure in ("biases, ±2", "biases, ±1, 8 units", "5,000 steps, 8 units"):
        assert found[f"solved: {cure}"] >= 0.75
    assert found["solved: 5,000 steps, 3 units"] <= 0.5


def test_a_cycle_of_patterns_helps_more_than_any_rate_and_momentum(findings):
    grid = {"etas": (2, 5), "alphas": (0.5, 0.9)}
    found = findings("07_exercises", seeds=range(50), map_seeds=range(50), **grid)
    assert found["the best eta and alpha"] == [5, 0.5]
    assert 0 < found["solved with them"] < 0.2
    for order in ("random", "shuffled epochs", "all four at once"):
        assert found[f"solved: {order}, eta = 5"] == 0
    assert found["that cycle, eta = 5: all on the right side of 0.5"] > 0.9
    assert found["solved: P1 P1 P1 P3 P4 P2, eta = 10"] > 0.9


def test_online_steps_climb_and_so_leave_the_minimum_that_traps_batch_steps(findings):
    found = findings("08_online_and_batch", seeds=range(10))
    summed = "the examples' gradients add up to the batch's"
    assert found[summed] == approx(findings.expected[summed]) and found[summed] < 0
    assert found["batch steps that climb the total error"] == 0
    assert 0.3 < found["online steps that do"] < 0.7
    assert found["batch learning ends at the centre"] == approx(-2, abs=0.5)
    assert found["online runs that end on the high hill"] > 0.5


def test_three_tanh_units_fit_all_four_functions(findings):
    found = findings("09_regression", seeds=[0], steps=2000)
    assert (found["gradient descent"] < [0.05, 0.02, 0.06, 0.2]).all()
    assert (found["Adam"] < [0.02, 0.01, 0.04, 0.1]).all()
    assert (found["L-BFGS"] < [0.005, 0.002, 0.03, 0.01]).all()


def test_backprop_takes_one_pass_where_differences_take_one_per_weight(findings):
    assert findings("10_cost", widths=(2, 3, 4))["the two gradients differ by"] < 1e-6
    lesson = example("lectures/10_cost.py")
    model, error = lesson["problem"](3)
    for method, expected in (("by_backprop", 1), ("by_differences", 1 + 2 * (9 + 3))):
        passes = []
        lesson[method](model, lambda passes=passes: passes.append(1) or error())
        assert len(passes) == expected


def test_descent_converges_at_a_linear_rate_and_may_end_in_a_local_minimum(findings):
    found = findings("10_convergence")
    # The flattest direction moves the centre: E'' = 2 height² Σ bell'² / n, and Σ bell'² = 2√π.
    for side, height in (("left", 0.6), ("right", 1)):
        curvature = 4 * np.sqrt(np.pi) * height**2 / 41
        factor = found[f"from the {side}, a step scales the distance by"]
        assert 1 - factor == approx(0.5 * curvature, rel=0.05)
    assert found["the gradient at the left end"] < 1e-8
    assert found["the least curvature there"] > 0.01
    assert found["its error / the error at the right end"] == approx(1 / 0.6**2, rel=0.05)


def test_early_stopping_and_an_l2_penalty_each_cure_overfitting(findings):
    found = findings("10_overfitting", epochs=2500)
    assert found["no cure: error on its own data"] < 0.3**2
    assert found["no cure: error against the true curve"] > 0.1
    assert found["early stopping: error against the true curve"] < 0.05
    assert found["L2 penalty: error against the true curve"] < 0.05


def test_the_four_objectives_are_related_as_the_textbook_says(findings):
    from scipy.optimize import least_squares

    found = findings("11_four_objectives")
    lesson = example("lectures/11_four_objectives.py")
    x, y, network, start = (lesson[name] for name in ("X", "Y", "network", "START"))
    plain = least_squares(lambda w: network(w, x) - y, start, ftol=1e-14)
    ridge = least_squares(lambda w: [*(network(w, x) - y), *(0.1 * w)], start, ftol=1e-14)
    assert found["maximum likelihood gives the least-squares weights"] == approx(plain.x, abs=1e-3)
    assert found["and its noise is their RMS error"] == approx(np.sqrt(np.mean(plain.fun**2)))
    assert found["MAP gives the L2 penalty's weights"] == approx(ridge.x, abs=1e-3)
    assert findings.expected["MAP gives the L2 penalty's weights"] == approx(ridge.x, abs=1e-3)
    assert found["error bar in the gap / among the data"] > 2

    # x is symmetric about 0, so the posteriors of a line's slope and offset are independent.
    variances = 1 / (np.array([x @ x, len(x)]) / 0.2**2 + 1 / 2**2)
    assert found["a line: the posterior mean"] == approx(variances * [x @ y, y.sum()] / 0.2**2)
    bars = np.sqrt(variances[0] * np.array([25, 0, 25]) + variances[1])
    assert found["a line: error bars at -5, 0 and 5"] == approx(bars)


def test_a_small_network_reads_unseen_digits(findings):
    assert findings("12_characters")["accuracy on 450 unseen digits"] > 0.965


def test_gradients_vanish_through_sigmoids_and_only_that_network_fails_to_learn(findings):
    found = findings("13_vanishing_gradients")
    assert 0.2 < found["sigmoid: each layer scales the deltas by"] < 0.25
    assert found["sigmoid: error after training"] > 0.95
    assert found["sigmoid: tg.watch finds"] == "Vanishing gradients"
    for name in ("tanh", "relu"):
        assert found[f"{name}: tg.watch finds"] == "nothing"
        assert found[f"{name}: each layer scales the deltas by"] == approx(1, abs=0.1)
        assert found[f"{name}: error after training"] < 0.5


def test_a_worksheet_is_set_and_each_students_first_slip_is_found(findings, tmp_path, capsys):
    assert list(findings("14_worksheet").values()) == ["None", "net", "w"]
    assert "net wrong, w follows" in capsys.readouterr().out
    sheet, key = (path.read_text(encoding="utf-8") for path in sorted(tmp_path.glob("*.md")))
    dw = f"{2 * (np.tanh(0.6) - 1) / np.cosh(0.6) ** 2:.3}"
    assert dw in key and dw not in sheet


def test_a_lesson_writes_its_picture_in_the_folder_named(tmp_path, monkeypatch, capsys):
    (tmp_path / "out").mkdir()
    monkeypatch.setattr(sys, "argv", ["lesson", "out"])
    runpy.run_path(str(LESSONS[0]), run_name="__main__")
    assert list(tmp_path.rglob("*.*")) == [tmp_path / "out" / "01_activations.png"]
    assert "100               expected 100" in capsys.readouterr().out


def test_a_missing_folder_is_refused_before_the_lesson_runs(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["lesson", "nowhere"])
    with pytest.raises(SystemExit):
        runpy.run_path(str(LESSONS[0]), run_name="__main__")
    printed = capsys.readouterr()
    assert "there is no folder nowhere" in printed.err and not printed.out


def test_the_tour_links_every_lesson_and_shows_its_figure():
    tour = (ROOT / "docs" / "lectures.md").read_text(encoding="utf-8")
    for lesson in LESSONS:
        assert f"examples/lectures/{lesson.name}" in tour
        assert f"figures/lectures/{lesson.stem}.png" in tour


@pytest.mark.slow
@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_runs_in_full_from_anywhere_and_writes_only_what_it_says(lesson, tmp_path):
    command = [sys.executable, "-W", "error::RuntimeWarning", lesson]
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}  # as on a Windows console
    printed = subprocess.check_output(command, env=environment, encoding="cp1252")
    handouts = {*tmp_path.glob("14_worksheet*.md"), tmp_path / "14_worksheet-graph.svg"}
    (picture,) = set(tmp_path.iterdir()) - handouts
    assert printed.endswith(f"Wrote {picture.name}\n") and "expected" in printed
    with Image.open(picture) as image:
        assert len(image.getcolors()) > 10
