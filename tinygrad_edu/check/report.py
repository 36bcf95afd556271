"""The outcome of a gradient check, as a terminal, a failed test and a notebook show it."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

MOST_SHOWN = 5  # entries in the table, and names in a sentence
_COLOURS = {"right": "#2e9e5b", "wrong": "#d64545", "undecided": "#d99a1e"}


class Entry(NamedTuple):
    """One entry of the gradient, beside the slope of f that was measured there."""

    name: str
    claimed: float
    measured: float
    error: float
    on_kink: bool  # if so, measured ± error spans both one-sided slopes


@dataclass(frozen=True, repr=False)
class Report:
    """What `gradcheck` or `check_steps` found. It is true only if the gradient is right.

    `fault` is the first that fits of "swapped", "shape", "sign", "transpose", "scale", "penalty",
    "entries" (a minority is wrong) and "other". `op` names the op whose rule is at fault.
    `precision` is the largest error that could have passed, relative to its entry, or to a typical
    entry if that is larger. `steps` marks each name "right", "wrong" or "follows" (wrong, but
    rightly derived from the claims above it), and `first_wrong` names the first wrong one.
    """

    verdict: Literal["right", "wrong", "undecided"]
    findings: tuple[str, ...]
    fault: str | None = None
    op: str | None = None
    precision: float = float("inf")
    entries: tuple[Entry, ...] = ()  # the worst ones
    notes: tuple[str, ...] = ()  # how much was checked, and how
    subject: str = "engine's gradient"
    steps: dict[str, str] = field(default_factory=dict, hash=False)  # in backward order
    first_wrong: str | None = None

    def __bool__(self) -> bool:
        return self.verdict == "right"

    def __repr__(self) -> str:
        headline = {
            "right": f"The {self.subject} is right, to a relative {self.precision:.0e}.",
            "wrong": f"The {self.subject} is wrong.",
            "undecided": f"The check of the {self.subject} is undecided.",
        }[self.verdict]
        rows = [("entry", "claimed", "measured", "±")] if self.entries else []
        for name, claimed, measured, error, _ in self.entries:
            rows.append((name, f"{claimed:.8g}", f"{measured:.8g}", f"{error:.0e}"))
        table = ["  " + line for line in aligned(rows)]
        return "\n".join([headline, *self.findings, *table, *self.notes])

    def _repr_html_(self) -> str:
        style = f"border-left: 4px solid {_COLOURS[self.verdict]}; padding-left: 1em"
        return f'<pre style="{style}; white-space: pre-wrap">{html.escape(repr(self))}</pre>'


class GradientError(AssertionError):
    """A gradient is wrong, or could not be checked. `.report` says which, and why."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(map(str.rjust, row, widths)) for row in rows]


def listed(things: Sequence[Any]) -> str:
    """The names of the first few."""
    names = ", ".join(x.name for x in things[:MOST_SHOWN])
    return f"{names} and {len(things) - MOST_SHOWN} more" if len(things) > MOST_SHOWN else names
