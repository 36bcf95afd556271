"""NumPy, for code that makes arrays from Values: `import tinygrad_edu.numpy as np`.

Every name means what it means in NumPy. `makers.py` has the few that had to be replaced.
"""

from typing import Any

import numpy

from . import linalg as linalg
from . import makers
from .lists import taking_lists

__all__ = numpy.__all__
globals().update(taking_lists(numpy, __name__))
globals().update({name: f for name, f in vars(makers).items() if name in __all__})


def __getattr__(name: str) -> Any:
    return getattr(numpy, name)
