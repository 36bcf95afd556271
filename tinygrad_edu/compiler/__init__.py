"""Autograd writes your backprop: trace a loss once, and run it as a straight NumPy program.

`trace` runs the forward pass and the rules on a tape, and `simplify` tidies the tape. `source`
writes it out, in the `notation` of Python and with `names`. `program` runs that, and `compiled`
decides when it may be reused.
"""

from .compiled import Compiled, compile

__all__ = ["Compiled", "compile"]
