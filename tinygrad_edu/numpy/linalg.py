"""`numpy.linalg`, whose functions here take lists of Values too."""

from numpy import linalg
from numpy.linalg import *  # noqa: F403

from .lists import taking_lists

globals().update(taking_lists(linalg, __name__))
