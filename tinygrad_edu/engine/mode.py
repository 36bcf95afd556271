"""How ops are being recorded just now. Each thread has a mode of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..ops.op import Array

if TYPE_CHECKING:
    from .tape import Tape


@dataclass
class Mode:
    recording: bool = True  # whether results remember their parents
    watchers: tuple[Callable[[Sequence[Array]], None], ...] = ()  # each sees every op's inputs
    entering: tuple[Callable[[Any], None], ...] = ()  # each sees every Module before it runs
    tape: Tape | None = None  # takes down every step, in order to replay or print it


ORDINARY = Mode()
_mode = ContextVar("mode", default=ORDINARY)
current_mode = _mode.get


class switched:
    """A context in which the mode differs by `changes`."""

    def __init__(self, **changes: Any) -> None:
        self.changes = changes

    def __enter__(self) -> None:
        self.token = _mode.set(Mode(**vars(current_mode()) | self.changes))

    def __exit__(self, *error: object) -> None:
        _mode.reset(self.token)


@contextmanager
def no_grad() -> Iterator[None]:
    """Compute without keeping a graph, in this thread. Also works as a decorator.

    >>> from tinygrad_edu import Value
    >>> with no_grad():
    ...     (Value(2.0) * 3).requires_grad
    False
    """
    with switched(recording=False):
        yield


def refuse_on_tape(what: str, instead: str) -> None:
    """Stop `tg.compile` at something that its program could not repeat."""
    if current_mode().tape is not None:
        raise TypeError(f"compile: {what} cannot be replayed with other numbers. {instead}")


outside_changes = [0]  # a count that compiled functions watch


def note_outside_change() -> None:
    """Tell every compiled function that what it traced may be out of date."""
    outside_changes[0] += 1
