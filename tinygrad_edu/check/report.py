"""The outcome of a gradient check, as a terminal, a failed test and a notebook show it."""

from __future__ import annotations

import html
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Verdict = Literal["right", "wrong", "undecided"]
_COLOURS = {"right": "#2e9e5b", "wrong": "#d64545", "undecided": "#d99a1e"}


class Entry(NamedTuple):
    """One entry of the gradient, beside the slope of f that was measured there."""

    name: str
    claimed: float
    measured: float
    error: float
    on_kink: bool  # if so, `error` reaches to the one-sided slopes


@dataclass(frozen=True, repr=False)
class Report:
    """What `gradcheck` or `check_steps` found. It is true only if the gradient is right.

    `fault` is the first that fits of "swapped", "shape", "sign", "transpose", "scale", "penalty",
    "entries" (a minority is wrong) and "other". `op` names the op whose rule is at fault.
    `precision` is the largest error that could have passed, relative to its entry, or to a typical
    entry if that is larger. `steps` marks each name "right", "wrong" or "follows" (wrong, but
    rightly derived from the claims above it), and `first_wrong` names the first wrong one.
    """

    verdict: Verdict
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
        rows = list(self._rows())
        widths = [max(map(len, column)) for column in zip(*rows)]
        table = [
            "  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
            for name, *cells in rows
        ]
        return "\n".join([self._headline(), *self.findings, *table, *self.notes])

    def _repr_html_(self) -> str:
        def each(tag: str, texts: Any) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        rows = [each("td" if i else "th", row) for i, row in enumerate(self._rows())]
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        return (
            f'<div style="border-left: 4px solid {_COLOURS[self.verdict]}; padding-left: 1em">'
            f"<p>{each('b', [self._headline()])}</p>{each('p', self.findings)}"
            f'<table cellpadding="4" style="text-align: right">{table}</table>'
            f"<small>{each('p', self.notes)}</small></div>"
        )

    def _headline(self) -> str:
        if self.verdict == "undecided":
            return f"The check of the {self.subject} is undecided."
        if self.verdict == "wrong":
            return f"The {self.subject} is wrong."
        return f"The {self.subject} is right, to a relative {self.precision:.0e}."

    def _rows(self) -> Iterator[tuple[str, ...]]:
        if self.entries:
            yield "entry", "claimed", "measured", "±"
        for name, claimed, measured, error, _ in self.entries:
            yield name, f"{claimed:.8g}", f"{measured:.8g}", f"{error:.0e}"


class GradientError(AssertionError):
    """A gradient is wrong, or could not be checked. `.report` says which, and why."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
