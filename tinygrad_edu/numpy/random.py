"""`numpy.random` as it is, so that `import tinygrad_edu.numpy.random` works."""

from numpy.random import *  # noqa: F403
