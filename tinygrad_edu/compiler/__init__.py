"""Trace a function once, and from then on run it as a straight NumPy program, or as machine code.

jit                                 when to replay, when to trace, and when to run eagerly
guard, reach, trust, conditions     would this call do what the traced one did?
trace, type_tests, simplify         from a function to a graph, and to a smaller graph
source, notation                    that graph as Python; native/ makes it machine code instead
"""

from .jit import Compiled, Jitted, compile, jit

__all__ = ["Compiled", "Jitted", "compile", "jit"]
