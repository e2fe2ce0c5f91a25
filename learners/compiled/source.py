"""A program as the text of a numba loop.

Every value is a pack of `WIDTH` numbers. With few features, a pack holds one feature of `WIDTH` cells, and
a block of memory holds those cells. With many (`wide`), it holds `WIDTH` features of one cell, whose block
then stays in the fastest cache. A block is its `numbers`, then for each row of features its `vectors`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gtdsweep.learners.batch import SAMPLE_SCALARS, SAMPLE_VECTORS
from gtdsweep.learners.compiled.program import Instruction, Operand, Program, needed

_TEMPLATE = """\
from math import inf, nan

from numba import njit

from gtdsweep.simd import *


@njit(cache=True, nogil=True)
def advance(memory, blocks, rows, features, scalars, vectors, places, start, stop, weights, weights_strides):
    mode = flush_subnormals()
    for block in range(blocks):
        numbers = block * ({numbers} + rows * {vectors}) * WIDTH
        first_row = numbers + {numbers} * WIDTH
{enter}
        for step in range(start, stop):
{step}
{leave}
    restore_mode(mode)
"""


@dataclass(frozen=True)
class Layout:
    numbers: tuple[str, ...]  # parameters and scalar variables
    vectors: tuple[str, ...]
    wide: bool


def write_source(program: Program, layout: Layout) -> str:
    writer = _Writer(layout)
    step, leave = writer.step(program), writer.leave(program)
    enter = [f"number{i} = load(memory, numbers + {i} * WIDTH)" for i in range(len(layout.numbers))]
    return _TEMPLATE.format(
        numbers=len(layout.numbers),
        vectors=len(layout.vectors),
        enter="\n".join(_indent(enter, 2)),
        step="\n".join(_indent(step, 3)),
        leave="\n".join(_indent(leave, 2)),
    )


class _Writer:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._names: dict[Instruction, str] = {}

    def step(self, program: Program) -> list[str]:
        """A pass for each round of dot products, and a last one that stores the new vectors."""
        instructions = needed(program.updates.values())
        lines = [f"place{i} = places[step, {i}]" for i in range(len(SAMPLE_VECTORS))]
        for stage in range(max(each.stage for each in instructions) + 1):
            numbers = [each for each in instructions if each.stage == stage and not each.is_vector]
            if dots := [each for each in numbers if each.operation == "dot"]:
                lines += self._dot_pass(dots)
            lines += self._assign(each for each in numbers if each.operation != "dot")
        vectors = {name: program.updates[name] for name in self._layout.vectors}
        stores = [f"store(memory, {self._address(name)}, {self._name(new)})" for name, new in vectors.items()]
        lines += self._pass("rows", list(vectors.values()), stores)
        scalars = [(i, name) for i, name in enumerate(self._layout.numbers) if name in program.updates]
        return lines + [f"number{i} = {self._name(program.updates[name])}" for i, name in scalars]

    def leave(self, program: Program) -> list[str]:
        lines = [f"store(memory, numbers + {i} * WIDTH, number{i})" for i in range(len(self._layout.numbers))]
        lines += self._assign(each for each in needed([program.report]) if not each.is_vector)
        address = "block * weights_strides[0] + row * weights_strides[1]"
        return lines + self._pass(
            "rows", [program.report], [f"store(weights, {address}, {self._name(program.report)})"]
        )

    def _dot_pass(self, dots: list[Instruction]) -> list[str]:
        factors = [factor for dot in dots for factor in dot.operands]
        sums = [(self._name(dot), *map(self._name, dot.operands)) for dot in dots]
        lines = [f"{total} = splat(0.0)" for total, _, _ in sums]
        adds = [f"{total} = multiply_add({a}, {b}, {total})" for total, a, b in sums]
        if not self._layout.wide:
            return lines + self._pass("rows", factors, adds)
        # The last row's padding may hold anything.
        masked = [
            f"{t} = first(features - row * WIDTH, multiply_add({a}, {b}, {t}), {t})" for t, a, b in sums
        ]
        lines += self._pass("rows - 1", factors, adds) + self._pass("rows - 1, rows", factors, masked)
        return lines + [f"{total} = sum_lanes({total})" for total, _, _ in sums]

    def _pass(self, rows: str, results: Sequence[Operand], ending: list[str]) -> list[str]:
        return [
            f"for row in range({rows}):",
            *_indent(self._assign(needed(results, within_pass=True)) + ending),
        ]

    def _assign(self, instructions: Iterable[Instruction]) -> list[str]:
        return [f"{self._name(each)} = {self._expression(each)}" for each in instructions]

    def _expression(self, instruction: Instruction) -> str:
        name = instruction.name
        if instruction.operation == "sample" and instruction.is_vector:
            place = f"place{SAMPLE_VECTORS.index(name)}"
            return (
                f"load(vectors, {place} + row * WIDTH)"
                if self._layout.wide
                else f"spread(vectors, {place} + row)"
            )
        if instruction.operation == "sample":
            return f"spread(scalars, step * {len(SAMPLE_SCALARS)} + {SAMPLE_SCALARS.index(name)})"
        if name and instruction.is_vector:
            return f"load(memory, {self._address(name)})"
        if name:
            return f"number{self._layout.numbers.index(name)}"
        return f"{instruction.operation}({', '.join(map(self._name, instruction.operands))})"

    def _address(self, vector: str) -> str:
        return (
            f"first_row + (row * {len(self._layout.vectors)} + {self._layout.vectors.index(vector)}) * WIDTH"
        )

    def _name(self, value: Operand) -> str:
        if isinstance(value, Instruction):
            return self._names.setdefault(value, f"v{len(self._names)}")
        return f"splat({value!r})"


def _indent(lines: list[str], levels: int = 1) -> list[str]:
    return ["    " * levels + line for line in lines]
