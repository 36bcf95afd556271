"""Trace a function once, and from then on run it as a straight NumPy program, or as machine code.

jit.py                              when to replay, when to trace, and when to run eagerly
guard, reach, trust, conditions     would this call do what the traced one did?
trace, stand_ins                    from a function to a graph
simplify, program                   to a smaller graph, and to a callable
source, names, notation             a graph as Python; native/ makes it machine code instead
"""

from .jit import Compiled, Jitted, compile, jit

__all__ = ["Compiled", "Jitted", "compile", "jit"]
