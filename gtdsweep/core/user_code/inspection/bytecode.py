"""Reading a function's compiled code, which holds no comments and does not depend on where its lines are."""

import dis
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from types import CodeType

_PADDING = ("NOP", "EXTENDED_ARG", "PRECALL")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_KINDS = {"LOAD_GLOBAL": "global", "LOAD_NAME": "global", "IMPORT_NAME": "import", "LOAD_FAST": "local"}
_ADDING_METHODS = ("append", "extend", "add", "update")
_STORES = {"STORE_SUBSCR", "STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF"}


@dataclass(frozen=True)
class Mention:
    """A name in the code, with the attributes that follow it, as in `np.linalg.norm`."""

    kind: str  # "global", "import", "local" or "other"
    names: tuple[str, ...]
    line: int
    only_writes: bool  # as `log.append(x)`, `log[k] = x` and `log += 1` do to `log`
    called_bare: bool  # with no arguments


def listing(code: CodeType) -> list[object]:
    """Return what the code does, with jumps counted in instructions."""
    instructions = _instructions(code)
    offsets = [each.offset for each in instructions]

    def argument(each: dis.Instruction) -> object:
        if each.opcode in dis.hasjrel:
            return bisect_left(offsets, each.argval)
        return _constant(code.co_consts[each.arg or 0]) if each.opcode in dis.hasconst else each.argval

    handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    return [
        code.co_varnames[: code.co_argcount + code.co_kwonlyargcount],
        [(each.opname, argument(each)) for each in instructions],
        [[bisect_left(offsets, at) for at in (each.start, each.end, each.target)] for each in handlers],
    ]


def mentions(code: CodeType) -> Iterator[Mention]:
    """Yield the names and strings that the code uses, and those of the functions defined inside it."""
    instructions = _instructions(code)
    starting_at = defaultdict(set)
    for each in instructions:
        starting_at[_start(each)].add(_plain(each))
    for i, each in enumerate(instructions):
        if each.opname == "LOAD_CLOSURE":  # it only hands a variable to an inner function
            continue
        if isinstance(each.argval, CodeType):
            yield from mentions(each.argval)
        elif isinstance(each.argval, str) and ("LOAD" in each.opname or "IMPORT" in each.opname):
            chain = list(takewhile(lambda after: after.opname in _ATTRIBUTE_LOADS, instructions[i + 1 :]))
            names = (each.argval, *(link.argval for link in chain))
            others = starting_at[_start(each)] - {_plain(each), "LOAD_FAST"}
            # Only an assignment's target starts where its store does.
            is_counted = "BINARY_OP" in others and "CALL" not in others and bool(others & _STORES)
            is_stored_in = not chain and (is_counted or others == {"STORE_SUBSCR"})
            following = instructions[i + 1 + len(chain)]
            yield Mention(
                kind=_KINDS.get(_plain(each), "other"),
                names=names,
                line=_start(each)[0] or code.co_firstlineno,
                only_writes=is_stored_in or (len(names) == 2 and names[1] in _ADDING_METHODS),
                called_bare=following.opname == "CALL" and following.arg == 0,
            )


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname not in _PADDING]


def _plain(instruction: dis.Instruction) -> str:
    return instruction.opname.removesuffix("_BORROW")  # Python 3.14 has two ways to load a local


def _start(instruction: dis.Instruction) -> tuple[int | None, int | None]:
    positions = instruction.positions or dis.Positions()
    return positions.lineno, positions.col_offset


def _constant(value: object) -> object:
    if isinstance(value, CodeType):
        return listing(value)
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
