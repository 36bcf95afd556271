"""The plots, read back from their Axes."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import tinygrad_edu as tg
from tinygrad_edu import nn

POINTS = np.array([[0.0, 0.0], [1.0, 3.0], [3.0, 1.0], [4.0, 4.0]])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def lines(ax, width):
    """The points along each contour line of this `width`."""
    contours = [x for x in ax.collections if hasattr(x, "levels") and not x.filled]
    return [x.get_paths()[0].vertices for x in contours if x.get_linewidth()[0] == width]


def test_a_history_plots_each_loss_by_epoch_on_the_axes_given():
    _, ax = plt.subplots()
    assert tg.History([4, 2, 0.1], [5, 3, 4]).plot(ax) is ax
    assert [line.get_xydata().tolist() for line in ax.lines] == [
        [[1, 4], [2, 2], [3, 0.1]],
        [[1, 5], [2, 3], [3, 4]],
    ]
    assert ax.get_yscale() == "log"


@pytest.mark.parametrize("losses", [[], [1.0, 0.0], [1.0, -20.0], [1.0, 0.5]])
def test_a_loss_that_a_log_scale_would_hide_or_cramp_gets_a_linear_one(losses):
    assert tg.History(losses).plot().get_yscale() == "linear"


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (lambda x: np.tanh(x[:, 0] - 2), [-1, -1, 1, 1]),
        (lambda x: nn.sigmoid(x[:, :1] - 2), [[0], [0], [1], [1]]),
        (lambda x: 3 * (x[:, :1] - 2), [False, False, True, True]),
        (lambda x: 0.5 + (x[:, :1] - 2) / 3, [0, 0, 1, 1]),
        (lambda x: np.c_[2 - x[:, 0], x[:, 0] - 2], [0, 0, 1, 1]),
        (lambda x: np.c_[2 - x[:, 0], x[:, 0] - 2], np.eye(2)[[0, 0, 1, 1]]),
    ],
    ids=["signs", "probability", "logit", "regression", "classes", "one-hot"],
)
def test_the_boundary_lies_where_the_class_changes(model, labels):
    ax = tg.plot_boundary(model, pd.DataFrame(POINTS), labels)
    np.testing.assert_allclose(np.concatenate(lines(ax, 1.5))[:, 0], 2, atol=1e-3)
    dots = [x.get_offsets().tolist() for x in ax.collections if not hasattr(x, "levels")]
    assert dots == [POINTS[:2].tolist(), POINTS[2:].tolist()]


def test_the_legend_hides_no_point():
    ax = tg.plot_boundary(lambda x: x, POINTS, [0, 1, 0, 1])
    assert not ax.get_legend().get_window_extent().overlaps(ax.bbox)


def test_each_hidden_unit_has_its_picture_and_its_line():
    model = nn.MLP([2, 2, 1], rng=0)
    model.layers[0].weight.data, model.layers[0].bias.data = [[1, 0], [0, -1]], [-1, 3]
    ax = tg.plot_boundary(model, POINTS, [0, 1, 1, 0])
    upright, level = lines(ax, 0.8)
    np.testing.assert_allclose(upright[:, 0], 1)
    np.testing.assert_allclose(level[:, 1], 3)
    first, second = (panel.images[0].get_array() for panel in ax.child_axes)
    left, right = ax.get_xlim()
    np.testing.assert_allclose(first[0, [0, -1]], np.tanh([left - 1, right - 1]))
    assert second[0, 0] > 0 > second[-1, 0]


def test_plotting_a_boundary_leaves_the_model_as_it_was():
    model = nn.Sequential(nn.Linear(2, 3, rng=0), nn.BatchNorm1d(3))
    before = model.state_dict()
    tg.plot_boundary(model, POINTS, [0, 1, 2, 0])
    np.testing.assert_equal(model.state_dict(), before)
    assert all(module.training for module in model.modules())


@pytest.mark.parametrize(
    ("outputs", "x", "y", "message"),
    [
        (1, np.ones((4, 3)), [0, 1, 0, 1], "points in the plane"),
        (1, POINTS, [0, 1], "points in the plane"),
        (1, POINTS * np.nan, [0, 1, 0, 1], "NaN"),
        (1, POINTS, [0, 1, 2, 0], "an output per class"),
        (2, POINTS, [0, 1, 2, 0], "from 0 to 1"),
    ],
)
def test_data_that_has_no_boundary_is_refused_before_a_figure_opens(outputs, x, y, message):
    with pytest.raises(ValueError, match=f"plot_boundary: .*{message}"):
        tg.plot_boundary(nn.MLP([2, outputs], rng=0), x, y)
    assert plt.get_fignums() == []


def with_gradients(*sizes):
    model = nn.MLP([2] * (len(sizes) + 1), rng=0)
    for layer, size in zip(model.layers, sizes):
        layer.weight.grad, layer.bias.grad = size, -2 * size
    return model


def test_gradients_are_plotted_as_the_root_mean_square_of_each_layer():
    ax = tg.plot_gradients(with_gradients(1e-200, 1, 3), label="$deep^$")
    assert tg.plot_gradients(with_gradients(5), ax, "shallow") is ax
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.sqrt(2) * np.array([1e-200, 1, 3]))
    assert [x.get_text() for x in ax.get_xticklabels()] == ["layers.0", "layers.1", "layers.2"]
    ax.figure.canvas.draw()  # the label is not read as mathematics
    assert [x.get_text() for x in ax.get_legend().get_texts()] == ["$deep^$", "shallow"]


@pytest.mark.filterwarnings("error")
def test_a_gradient_that_a_log_scale_cannot_show_is_written():
    ax = tg.plot_gradients(with_gradients(0, np.inf, np.nan))
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.texts] == ["0", "inf", "nan"]


def test_a_model_without_gradients_and_a_figure_for_axes_are_refused():
    with pytest.raises(ValueError, match=r"loss\.backward\(\) first"):
        tg.plot_gradients(nn.MLP([2, 1]))
    with pytest.raises(TypeError, match="Pass one matplotlib Axes"):
        tg.plot_gradients(with_gradients(1), plt.figure())
