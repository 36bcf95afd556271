"""Finds out whether a function treats a stand-in differently from the data that it stands for.

`isinstance(x, float)` is True for the real `x`, and False for the Value in its place. So we run the
function on both, and compare the two records of the instructions that ran. These show the answer of
a type test that goes into a branch, or straight into a variable or a `return`. They do not show the
answer in `x * isinstance(x, float)`, so such a test of a stand-in is refused.
"""

import dis
import functools
import re
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from .. import trees
from ..engine import Value
from . import trust
from .guard import Guard

_CALLS = ("CALL", "CALL_FUNCTION", "CALL_METHOD")  # the last two are Python 3.10's
_ENDS_AN_EXPRESSION = re.compile("_IF_|STORE|RETURN|YIELD|POP")


class Record:
    """Calls the guard's function. `steps` stays empty if its code has no way to test a type."""

    def __init__(self, guard: Guard, args: Any, options: Any) -> None:
        self.steps: list[tuple[CodeType, Any]] = []
        self.has_hidden_answer = False  # whether it tested a stand-in, and `steps` does not show it
        self._modules, debugger = set(guard.reach.codes.values()), sys.gettrace()
        if not guard.reach.names & (trust.USES_TYPES | trust.MAKES_TEXT):
            self.result = guard.function(*args, **options)
            return
        sys._getframe().f_trace_opcodes = True  # without this, Python 3.12 reports no instructions
        sys.settrace(self._note)
        try:
            self.result = guard.function(*args, **options)
        finally:
            sys.settrace(debugger)

    def _note(self, frame: FrameType, event: str, returned: Any) -> Any:
        code, offset = frame.f_code, frame.f_lasti
        if frame.f_globals.get("__name__", "") not in self._modules and code.co_name != "__repr__":
            return None
        frame.f_trace, frame.f_trace_opcodes = self._note, True
        tests = _type_tests(code)
        if event == "opcode":
            self.steps.append((code, offset))
            names = tests.get(offset, [])
            tested = [frame.f_locals.get(name) for name in names]
            for name in names[1:]:  # `type(batch.x[0])` may test data inside, but `type(batch)` not
                attributes = [getattr(x, name) for x in tested if hasattr(x, str(name))]
                tested = trees.leaves([tested, attributes])
            self.has_hidden_answer |= any(isinstance(x, Value) and x.node.traced for x in tested)
        elif tests:  # at each line and `return`, note whatever could be an answer
            held = (returned, *frame.f_locals.values())
            self.steps.append((code, [x for x in held if type(x) in (bool, int, type)]))
        return self._note


@functools.lru_cache(maxsize=4096)
def _type_tests(code: CodeType) -> dict[int, list[Any]]:
    """The offset of each type test. If a Record will not show its answer, the names it is given."""
    instructions, tests = list(dis.get_instructions(code)), {}
    kinds, arguments = [x.opname for x in instructions], [x.argval for x in instructions]
    for i, kind in enumerate(kinds):
        name = arguments[i] if instructions[i].opcode in dis.hasname else None
        if name == "__class__" or (kind == "IS_OP" and kinds[i - 1] != "LOAD_CONST"):
            count = 2 if kind == "IS_OP" else 1  # of its operands, which come just before it
            end, given = i, trees.leaves(arguments[i - count : i])[-count:]
        elif name in trust.TYPE_TESTS and (name, kind) != ("type", "LOAD_ATTR"):
            end = next((j - 1 for j in _on_top(instructions, i) if kinds[j - 1] in _CALLS), i)
            given = trees.leaves([arguments[j] for j in range(i + 1, end) if "LOAD" in kinds[j]])
            if name == "getattr" and arguments[end] != 3:  # with no default, it tests nothing
                continue
        else:
            continue
        uses = (kinds[j] for j in _on_top(instructions, end))
        is_branched_on = "_IF_" in next(filter(_ENDS_AN_EXPRESSION.search, uses), "")
        is_held = kinds[end + 1].startswith(("STORE_FAST", "RETURN", "YIELD"))
        tests[instructions[end].offset] = [] if is_branched_on or is_held else given
    return tests


def _on_top(instructions: list[dis.Instruction], i: int) -> Iterator[int]:
    """The instructions that find result `i`, or something made from it, on top of the stack."""
    above = 0  # how many other items lie on it
    for j in range(i + 1, len(instructions)):
        if not above:
            yield j
        above = max(0, above + dis.stack_effect(instructions[j].opcode, instructions[j].arg))
