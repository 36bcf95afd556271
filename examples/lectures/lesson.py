"""What the lessons share: how a result is printed, and where a picture goes."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image


def report(what, found, expected, style=".4g"):
    """Print a result beside the one expected. Each is a text, or numbers to print in `style`."""
    found, expected = (_text(x, style) for x in (found, expected))
    if len(found) <= 16:
        print(f"{what:<56}{found:<18}expected {expected}")
    else:
        print(f"{what}\n    found    {found}\n    expected {expected}")


def _text(x, style):
    return x if isinstance(x, str) else "  ".join(format(number, style) for number in np.ravel(x))


def panels(rows, columns, size=(10, 3.6), **options):
    """A figure that needs no display, and its grid of axes. `size` is in inches."""
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def run(main, script, pass_folder=False):
    """Run a lesson, and save the figure or drawing that it returns, under its script's name."""
    name = Path(script).with_suffix(".png").name
    parser = argparse.ArgumentParser(description=f"Run this lesson, and write {name}.")
    parser.add_argument("folder", nargs="?", type=Path, default=".", help="where (default: here)")
    folder = parser.parse_args().folder
    if not folder.is_dir():
        parser.error(f"there is no folder {folder}. Make it first, or name another.")
    picture, path = main(folder) if pass_folder else main(), folder / name
    if isinstance(picture, Figure):
        picture.savefig(path, dpi=90)
    else:
        picture.save(path)
    with_palette = Image.open(path).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    with_palette.save(path)  # a much smaller file
    print(f"Wrote {path}")
