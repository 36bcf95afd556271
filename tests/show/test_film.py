"""The film of a run, read back from its frames and its files."""

import shutil

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageSequence

import tinygrad_edu as tg
from tests.helpers import absent, peak_memory, peer
from tinygrad_edu import nn

X = np.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
LABELS = np.array([0, 0, 1, 1])


def swapping_film():
    """Class 1 begins on the right, and after one epoch is on the left."""
    model = nn.Linear(2, 2)
    model.weight.data = [[-1, 0], [1, 0]]
    film = tg.animate(model, X, LABELS)
    model.weight.data = -model.weight.data
    film(tg.History([1.0]))
    return film


def frames_of(film, tmp_path):
    film.save(tmp_path / "run.gif")
    with Image.open(tmp_path / "run.gif") as gif:
        return [np.array(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(gif)]


def test_each_frame_shows_the_classes_of_its_own_epoch(tmp_path):
    def is_orange(frame, across):
        red, _, blue = frame[len(frame) // 2, int(across * frame.shape[1])]
        return red > blue

    frames = frames_of(swapping_film(), tmp_path)
    assert [(is_orange(x, 0.15), is_orange(x, 0.35)) for x in frames] == [(0, 1), (1, 0)]
    assert plt.get_fignums() == []


@pytest.mark.parametrize("compile", [False, True])
def test_filming_changes_nothing_in_the_run(compile):
    def history(filmed):
        model = nn.MLP([2, 3, 2], rng=0)
        callback = tg.animate(model, X, LABELS) if filmed else None
        return tg.fit(model, X, LABELS, nn.cross_entropy, callback=callback, compile=compile)

    assert history(True) == history(False)


@pytest.mark.parametrize(
    "outputs, y, loss", [(1, X[:, 1:], nn.mse), (2, X, nn.mse), (2, LABELS, nn.cross_entropy)]
)
def test_one_feature_is_filmed_as_a_curve(outputs, y, loss, tmp_path):
    model = nn.Sequential(nn.Linear(1, 3, rng=0), nn.BatchNorm1d(3), nn.Linear(3, outputs, rng=0))
    film = tg.animate(model, X[:, :1], y)
    tg.fit(model, X[:, :1], y, loss, epochs=2, validation=(X[:, :1], y), callback=film)
    frames = frames_of(film, tmp_path)
    is_red = np.abs(frames[-1] - [214, 39, 40]).max(axis=-1) < 30
    assert len(frames) == 3 and is_red.any(axis=0).mean() > 0.2
    assert model[1].num_batches_tracked == 2


def test_a_long_run_keeps_few_frames_and_ends_on_its_last_epoch():
    model, history = nn.Linear(1, 1, init=lambda rng, shape: np.zeros(shape)), tg.History([1.0])
    film = tg.animate(model, [[0], [1]], [[0], [1]])

    def run():
        for epoch in range(1, 5001):
            model.bias.data = epoch
            film(history)

    assert peak_memory(run) < 500_000
    model.bias.data = -1
    frames = film._all_frames()
    assert 30 < len(frames) <= 61 and (frames[0].epoch, frames[-1].epoch) == (0, 5000)
    assert all((frame.outputs == frame.epoch).all() for frame in frames)
    assert model.bias.item() == -1


def test_saving_a_film_leaves_the_array_from_data_attached(tmp_path):
    model = nn.Linear(2, 2, rng=0)
    film = tg.animate(model, X, LABELS)
    model.bias.data = 1
    held = model.bias.data
    film.save(tmp_path / "run.gif")
    held += 1
    assert model.bias.data.tolist() == [2, 2]


def test_a_film_keeps_both_losses_and_examples_of_every_class():
    film = tg.animate(nn.Linear(2, 4, rng=0), np.ones((2000, 2)), np.arange(2000) // 500)
    film(tg.History([3.0], [4.0]))
    assert film._all_frames()[-1].losses == (3, 4)
    assert np.unique(film._y, return_counts=True)[1].tolist() == [125] * 4


def test_a_film_with_no_epochs_or_with_nan_can_be_saved(tmp_path):
    model = nn.Linear(2, 2, rng=0)
    film = tg.animate(model, X, LABELS)
    assert len(frames_of(film, tmp_path)) == 1
    model.bias.data = np.nan
    film(tg.History([1e300], [np.nan]))
    assert "data:image/gif" in film._repr_html_()


def test_a_table_is_drawn_with_its_columns_in_the_models_order(tmp_path):
    model, table = nn.Linear(2, 2, rng=0), pd.DataFrame(X, columns=["a", "b"])
    tg.fit(model, table, LABELS, nn.cross_entropy, epochs=1)
    films = [tg.animate(model, x, LABELS) for x in (X, table[["b", "a"]])]
    np.testing.assert_array_equal(*(frames_of(film, tmp_path) for film in films))


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: tg.animate(np.tanh, X, LABELS), "nn.Module"),
        (lambda: tg.animate(nn.Linear(4, 2), np.eye(4), LABELS), "one or two features"),
        (lambda: tg.animate(nn.Linear(2, 2), X, 5 * LABELS), "from 0 to 1"),
        (lambda: swapping_film().save("run.mp4"), ".gif or .html"),
    ],
)
def test_what_cannot_be_filmed_is_refused_at_once(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def test_the_page_plays_to_its_end_and_steps_back_with_no_network(tmp_path):
    swapping_film().save(file := tmp_path / "run.html")
    path = shutil.which("chromium") or absent("chromium is not on PATH: apt install chromium")
    with peer("playwright.sync_api").sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=path).new_page(offline=True)
        page.goto(file.as_uri())
        page.get_by_text("Play").wait_for()
        assert page.evaluate("document.images[0].src == frames[1]")
        page.get_by_label("Frame").press("ArrowLeft")
        assert page.evaluate("document.images[1].src == frames[0]")
