"""A progress bar that appears only on a long run."""

import math
import sys
import time
from typing import Any

QUIET_SECONDS = 2


class Progress:
    """Counts up to `total`, which is None if it is not known. `note` is shown beside the bar."""

    def __init__(self, total: int | None, wanted: bool = True, unit: str = "step") -> None:
        self.total, self.unit, self.done, self.note = total, unit, 0, ""
        can_show = wanted and sys.stderr is not None  # it is None in a program with no console
        self.due = time.monotonic() + QUIET_SECONDS if can_show else math.inf
        self.bar: Any = None

    def advance(self, count: int = 1) -> None:
        self.done += count
        if self.bar is not None:
            self.bar.set_postfix_str(self.note, refresh=False)
            self.bar.update(count)
        elif time.monotonic() >= self.due:
            from tqdm import tqdm  # only now: importing it takes as long as learning XOR

            self.bar = tqdm(total=self.total, initial=self.done, unit=self.unit, mininterval=0.5)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
