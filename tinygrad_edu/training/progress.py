"""A progress bar that appears only on a long run."""

import time
from typing import Any

QUIET_SECONDS = 2


class Progress:
    def __init__(self, total: int, wanted: bool) -> None:
        self.total, self.done, self.note = total, 0, ""
        self.due = time.monotonic() + QUIET_SECONDS if wanted else float("inf")
        self.bar: Any = None

    def advance(self) -> None:
        self.done += 1
        if self.bar is not None:
            self.bar.set_postfix_str(self.note, refresh=False)
            self.bar.update()
        elif time.monotonic() >= self.due:
            from tqdm import tqdm  # only now: importing it takes as long as learning XOR

            self.bar = tqdm(total=self.total, initial=self.done, unit="step", mininterval=0.5)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
