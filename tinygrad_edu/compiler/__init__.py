"""Autograd writes your backprop: trace a loss once, and run it as a straight NumPy program.

`program` records the forward pass and the rules on a tape, `simplify` tidies the tape, and `source`
writes it out in the `notation` of Python, with `names`. `compiled` decides when to reuse a program.
"""

from .compiled import Compiled, compile

__all__ = ["Compiled", "compile"]
