"""NumPy, for code that makes arrays from Values: `import tinygrad_edu.numpy as np`.

Every name means what it means in NumPy. Those that NumPy hands to a Value are only wrapped, so
that they take lists of Values too (`lists.py`). The few that it cannot are replaced (`makers.py`).
"""

from functools import partial

import numpy

from . import linalg as linalg
from . import makers
from .lists import taking_lists

__all__ = numpy.__all__
globals().update(taking_lists(numpy, __name__))
globals().update({name: f for name, f in vars(makers).items() if name in __all__})
__getattr__, __dir__ = partial(getattr, numpy), numpy.__dir__
