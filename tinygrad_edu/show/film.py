"""A film of a training run: what the model computes, beside its loss, epoch by epoch."""

import base64
import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..engine import restored_after
from ..extras import extra
from ..files import FilePath, write_whole
from ..nn import Module
from ..ops.op import Array
from ..training import History
from ..training.snapshot import Snapshot, parts_of
from .drawing import asset, suffix_of
from .plots import Classes, checked_data, grid_around, predictions

MOST_FRAMES, MOST_POINTS = 60, 500


def animate(model: Module, x: Any, y: Any) -> "Film":
    """A callback for `fit` that films `model`: its curve over `x` (n, 1), or its classes on (n, 2).

    >>> from tinygrad_edu import fit, nn
    >>> model, x, y = nn.MLP([1, 4, 1], rng=0), [[-1], [0], [1]], [[1], [0], [1]]
    >>> film = animate(model, x, y)
    >>> history = fit(model, x, y, epochs=20, callback=film)  # and then film.save("run.gif")
    """
    if not isinstance(model, Module):
        raise TypeError(f"animate: the model is a {type(model).__name__}. Pass an nn.Module.")
    x, y = checked_data(model, x, y, "animate")
    if x.shape[1:] not in ((), (1,), (2,)):
        raise ValueError(
            f"animate: x has shape {x.shape}, and only one or two features can be drawn. For a "
            "wider model, use tg.watch and history.plot()."
        )
    extra("matplotlib", "animate")  # if it is missing, say so before the run and not after
    return Film(model, x, y)


class Frame(NamedTuple):
    epoch: int
    losses: tuple[float, float]  # in training, and in validation
    outputs: Array  # at the examples, and then at the grid


class Film:
    """Pass it to `fit` as the callback, then `save` it. In a notebook, it shows itself."""

    def __init__(self, model: Module, x: Array, y: Array) -> None:
        spread = np.linspace(0, len(x) - 1, min(len(x), MOST_POINTS)).round().astype(int)
        shown = np.lexsort(y.T)[spread]  # sorted by class, so that each class gets its share
        self._model, self._x, self._y = model, x[shown], y[shown]
        self._ticks, self._grid = grid_around(x, 100 if x.shape[1:] == (2,) else 300)
        self._epoch, self._losses = 0, (np.nan, np.nan)
        self._state = Snapshot(parts_of(model))
        self._frames, self._spacing = [self._frame()], 0.04
        self._classes(self._frames[0])  # refuses labels that do not fit the model, before the run

    def __call__(self, history: History) -> None:
        self._epoch += 1
        self._losses = history.loss[-1], history.val_loss[-1] if history.val_loss else np.nan
        self._state = self._state.retaken()  # for the last frame, should the run end here
        # Learning slows down, so the film speeds up: a frame is due when the run has grown by 4%.
        if self._epoch >= self._frames[-1].epoch * (1 + self._spacing):
            self._frames.append(self._frame())
        if len(self._frames) > MOST_FRAMES:
            self._frames, self._spacing = self._frames[::2], 2 * self._spacing

    def _frame(self) -> Frame:
        outputs = predictions(self._model, np.concatenate([self._x, self._grid]), "animate")
        finite = np.nan_to_num(outputs).clip(-1e30, 1e30).astype(np.float32)
        return Frame(self._epoch, self._losses, finite)

    def _all_frames(self) -> list[Frame]:
        """The frames, and one for the last epoch, whose weights are put back just to draw it."""
        now = self._state.retaken()
        try:
            with restored_after(self._model.parameters()):  # keeps their views and `.data` attached
                self._state.restore()
                return [x for x in self._frames if x.epoch < self._epoch] + [self._frame()]
        finally:
            now.restore()

    def _classes(self, frame: Frame) -> Classes | None:
        """None if the model fits a curve to `y`."""
        is_curve = len(self._ticks) == 1 and frame.outputs.shape[1] == self._y.shape[1]
        return None if is_curve else Classes(frame.outputs, self._y, "animate")

    def _draw_outputs(self, ax: Any, outputs: Array, classes: Classes | None) -> None:
        if classes and len(self._ticks) == 2:
            classes.draw_points(ax, self._ticks, self._x)
            classes.draw_regions(ax, self._ticks, outputs)
            return
        ax.plot(self._x, classes.labels if classes else self._y, "oC0", markeredgecolor="white")
        ax.margins(y=0.2)
        ax.set(xlim=self._ticks[0, [0, -1]], ylim=ax.get_ylim(), xlabel="$x$", ylabel="$y$")
        ax.plot(self._ticks[0], outputs.argmax(axis=1) if classes else outputs, "C3", lw=2.5)

    def _pictures(self) -> Iterator[Any]:
        """A Pillow image of each frame."""
        frames, image = self._all_frames(), extra("PIL.Image", "animate")
        figure = extra("matplotlib.figure", "animate").Figure((7.2, 3.4), 130, layout="constrained")
        canvas = extra("matplotlib.backends.backend_agg", "animate").FigureCanvasAgg(figure)
        left, right = (half.subplots() for half in figure.subfigures(1, 2))
        epochs, losses = [x.epoch for x in frames], np.transpose([x.losses for x in frames])
        # The whole run is plotted first, to fix the axes. Each frame then shows a part of it.
        History(*(x[1:].tolist() if np.isfinite(x).any() else [] for x in losses)).plot(right)
        right.set(xlim=(0, 1.05 * max(epochs[-1], 1)), ylim=right.get_ylim())
        if epochs[-1] > 1000:
            right.set(xlim=(1, 1.5 * epochs[-1]), xscale="log")
        classes = self._classes(frames[-1])
        for i, frame in enumerate(frames):
            left.clear()
            self._draw_outputs(left, frame.outputs[len(self._x) :], classes)
            for line, loss in zip(right.lines, losses):
                line.set(data=(epochs[: i + 1], loss[: i + 1]), marker="o", markevery=[-1])
            left.set_title(f"epoch {frame.epoch:,}")
            right.set_title(f"loss {frame.losses[0]:.3g}" if i else "loss")
            canvas.draw()
            figure.set_layout_engine("none")  # or the axes would shift from frame to frame
            yield image.fromarray(np.array(canvas.buffer_rgba())[..., :3]).quantize(128)

    def _gif(self) -> bytes:
        first, *others = self._pictures()
        times = [100] * len(others) + [2000]  # milliseconds
        return _encoded(first, "gif", save_all=True, append_images=others, duration=times, loop=0)

    def save(self, path: FilePath) -> None:
        """Write a .gif, or one .html file with a slider that needs no network."""
        if suffix_of(path, ".gif", ".html") == ".gif":
            return write_whole(path, self._gif())
        frames = [_data_url(_encoded(picture, "png"), "png") for picture in self._pictures()]
        write_whole(path, asset("film.html").replace("$frames", str(frames)).encode())

    def _repr_html_(self) -> str:
        return f'<img alt="A film of the training run" src="{_data_url(self._gif(), "gif")}">'

    def __repr__(self) -> str:
        return f'<Film of {self._epoch} epochs: call .save("run.gif") or .save("run.html")>'


def _encoded(picture: Any, format: str, **options: Any) -> bytes:
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def _data_url(data: bytes, format: str) -> str:
    return f"data:image/{format};base64,{base64.b64encode(data).decode()}"
