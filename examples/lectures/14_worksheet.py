"""How does a teacher set backpropagation as an exercise, and mark the answers?

One neuron becomes a worksheet, with a picture to fill in, and its key. Three students work it
out to three digits. One slip should cost one mark, so an answer that is rightly derived from a
wrong one is told apart: it "follows". Try: give the second student a second slip.
"""

from pathlib import Path

import numpy as np
from lesson import report, run

import tinygrad_edu as tg
from tinygrad_edu import Value

ANSWERS = {  # each student's dE/d(name), and the first slip to expect
    "careful": ({"miss": -0.463, "a": -0.463, "net": -0.329, "w": -0.658, "b": -0.329}, None),
    "forgot the slope": ({"miss": -0.463, "a": -0.463, "net": -0.463, "w": -0.926}, "net"),
    "forgot the input": ({"miss": -0.463, "a": -0.463, "net": -0.329, "w": -0.329}, "w"),
}


def exercise():
    """The error of one tanh neuron, whose input is 2 and whose target is 1."""
    w, b = Value(0.5), Value(-0.4)
    net = w * 2 + b
    a = np.tanh(net)
    miss = a - 1
    E = miss**2 / 2
    tg.label(locals())  # each Value takes the name of its variable
    return E


def main(folder=Path()):
    E = exercise()
    derivation = tg.explain(E, digits=3)
    derivation.save(folder / "14_worksheet.md", blank=True)  # with its picture; .tex to print
    derivation.save(folder / "14_worksheet_key.md")
    print(f"Wrote the worksheet and its key in {folder.resolve()}\n")

    for student, (answers, slip) in ANSWERS.items():
        marks = tg.check_steps(E, answers, digits=3, raise_exception=False)
        report(f"{student}: the first slip", str(marks.first_wrong), str(slip))
        print("   ", ", ".join(f"{name} {mark}" for name, mark in marks.steps.items()))
        if marks.first_wrong:
            print("   ", marks.findings[0])

    print("\nTo go over in class:", tg.explain(E, wrt="w", digits=3), sep="\n")
    return tg.draw(E, grads="blank")


if __name__ == "__main__":
    run(main, __file__, pass_folder=True)
