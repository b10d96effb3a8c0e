"""Reads from a function's bytecode which names it can use."""

import dis
import re
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType

_GLOBAL_OPS = ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME")
_CELL_OPS = ("LOAD_DEREF", "STORE_DEREF", "DELETE_DEREF", "LOAD_CLASSDEREF")
_CONSTANT_OPS = ("LOAD_CONST", "LOAD_SMALL_INT")
_FINDS_ANY_ATTRIBUTE = frozenset(
    {"getattr", "setattr", "delattr", "hasattr", "vars", "dir", "attrgetter", "methodcaller"}
    | {"__dict__", "__getattribute__", "__setattr__", "__reduce_ex__", "__getstate__"}
)
_FINDS_ANYTHING = frozenset({"__globals__", "__closure__", "__subclasses__", "__builtins__"})
_READS_THE_CLOCK = ("now", "today")  # as in `np.datetime64("now")`


@dataclass(slots=True)
class Mentions:
    """The names in one function's code, and in the functions nested in it."""

    globals: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)
    tallies: set[str] = field(default_factory=set)
    """The variables that appear only as in `calls.append(1)`, with a constant."""
    any_attribute: bool = False
    """Whether the code may reach any attribute, as it can with `getattr`."""
    is_complete: bool = True


@lru_cache(maxsize=1024)
def mentions_of(code: CodeType) -> Mentions:
    found, used = Mentions(), set[str]()
    _read(code, found, used)
    found.tallies -= used
    found.any_attribute |= not _FINDS_ANY_ATTRIBUTE.isdisjoint(found.globals | found.attributes)
    found.is_complete &= _FINDS_ANYTHING.isdisjoint(found.attributes)
    return found


def _read(code: CodeType, found: Mentions, used: set[str]) -> None:
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for position, instruction in enumerate(instructions):
        op, name = instruction.opname, instruction.argval
        if op in _GLOBAL_OPS or op in _CELL_OPS:
            found.globals.update([name] if op in _GLOBAL_OPS else [])
            is_tally = _appends_a_constant(instructions[position + 1 : position + 4])
            (found.tallies if is_tally else used).add(name)
        elif op == "IMPORT_NAME":
            found.modules |= {name, name.partition(".")[0]}
            found.is_complete &= instructions[position - 2].argval == 0  # it is not relative
        elif instruction.opcode in dis.hasname:
            found.attributes.add(name)
        elif op == "MATCH_CLASS":
            found.any_attribute = True
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            _read(constant, found, used)
        elif isinstance(constant, str):
            found.attributes.update(re.findall(r"(?<=\.)\w+(?=[^{]*})", constant))  # "{0.gain}"
            found.is_complete &= constant.lower() not in _READS_THE_CLOCK


def _appends_a_constant(following: list[dis.Instruction]) -> bool:
    if len(following) < 3:
        return False
    method, argument, call = following
    is_append = method.opname in ("LOAD_METHOD", "LOAD_ATTR") and method.argval == "append"
    return is_append and argument.opname in _CONSTANT_OPS and call.opname in ("PRECALL", "CALL")
