"""A program as the text of a numba loop.

Every value is a pack of `WIDTH` numbers. With few features, a pack holds one feature of `WIDTH` cells, and
a block of memory holds those cells. With many (`wide`), it holds `WIDTH` features of one cell, whose block
then stays in the fastest cache. A block is its `numbers`, then for each row of features its `vectors`.
Its samples start at the step that `origins` gives. It runs from each of `stops` to the next, and reports its
weights at each.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from gtdsweep.core.transitions import STEP_NUMBERS, STEP_VECTORS
from gtdsweep.learners.engines.compiled.program import Instruction, Operand, Program, needed
from gtdsweep.learners.learner import Learner
from gtdsweep.learners.rule import Vector

# The two layouts round differently, so the choice depends on the features alone, never on the batch.
WIDE_FEATURES = 128

_TEMPLATE = """\
from math import inf, nan

from gtdsweep.core.compiling.simd import *


def advance(memory, blocks, rows, features, scalars, vectors, places, origins, stops, weights, strides):
    mode = flush_subnormals()
    {step_vectors} = vectors
    for turn in range(blocks * (len(stops) - 1)):
        span, block = divmod(turn, blocks)
        start, stop = origins[block, 0] + stops[span], origins[block, 0] + stops[span + 1]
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
    scalars: tuple[str, ...]  # those of a sample's numbers that the loop reads
    numbers: tuple[str, ...]  # parameters and scalar variables
    vectors: tuple[str, ...]
    wide: bool
    parts: int = 1  # of a pack, each of which has its own samples


def layout_of(learner: Learner, program: Program, wide: bool, parts: int = 1) -> Layout:
    live = [variable for variable in learner.all_variables if variable.name in program.updates]
    numbers = [parameter.name for parameter in learner.all_parameters]
    numbers += [variable.name for variable in live if not isinstance(variable, Vector)]
    scalars = tuple(name for name in STEP_NUMBERS if name in program.samples)
    return Layout(
        scalars, tuple(numbers), tuple(each.name for each in live if isinstance(each, Vector)), wide, parts
    )


def write_source(program: Program, layout: Layout) -> str:
    """A step makes a pass over the features for each round of dot products, and one to update them.

    The first round is taken `ahead`, within the last step's update, while the new weights are in registers.
    """
    now, ahead = Writer(layout, "now"), Writer(layout, "ahead")
    instructions = needed(program.updates.values())
    numbers = [each for each in instructions if not each.is_vector]
    first_dots = [each for each in numbers if each.operation == "dot" and each.stage == 1]
    scalars = {
        slot: program.updates[name] for slot, name in enumerate(layout.numbers) if name in program.updates
    }
    slots = range(len(layout.numbers))

    def look_ahead(step: str, update: list[str]) -> list[str]:
        coefficients = [each for each in needed(first_dots) if not each.is_vector and each.stage == 0]
        return ahead.begin(step) + ahead.assign(coefficients) + ahead.dot_pass(first_dots, update)

    read = "spread" if layout.wide else "load"  # one cell's numbers need one register each
    enter = [f"number{slot} = {read}(memory, numbers + {slot} * WIDTH)" for slot in slots]
    for name, stride in (("vector", "rows"), ("scalar", len(layout.scalars))) if layout.parts > 1 else ():
        shifts = (f"(origins[block, {part}] - origins[block, 0]) * {stride}" for part in range(layout.parts))
        enter.append(f"{name}_shifts = {', '.join(shifts)}")
    # What is taken ahead of the last step goes unused, so it may repeat that step. There is always a step 0.
    enter += look_ahead("start if start < stop else origins[block, 0]", [])

    step = now.begin("step") + [f"{now.name(dot)} = {now.carried(ahead.name(dot))}" for dot in first_dots]
    for stage in range(max(each.stage for each in instructions) + 1):
        if stage > 1:
            step += now.dot_pass(
                [each for each in numbers if each.operation == "dot" and each.stage == stage], []
            )
        step += now.assign(each for each in numbers if each.operation != "dot" and each.stage == stage)
    step += [f"number{slot} = {now.name(value)}" for slot, value in scalars.items()]
    step += look_ahead(
        "min(step + 1, stop - 1)", now.update({name: program.updates[name] for name in layout.vectors})
    )

    leave = [f"store(memory, numbers + {slot} * WIDTH, number{slot})" for slot in scalars]
    leave += now.assign(each for each in needed([program.report]) if not each.is_vector)
    report = now.assign(needed([program.report], within_pass=True))
    report += [f"store(weights, turn * strides[0] + row * strides[1], {now.name(program.report)})"]
    leave += _loop("rows", report)

    return _TEMPLATE.format(
        step_vectors=", ".join(STEP_VECTORS),
        numbers=len(layout.numbers),
        vectors=len(layout.vectors),
        enter="\n".join(indent(enter, 2)),
        step="\n".join(indent(step, 3)),
        leave="\n".join(indent(leave, 2)),
    )


class Writer:
    """Lines that work out one step's values, in variables whose names start with `prefix`."""

    def __init__(self, layout: Layout, prefix: str) -> None:
        self._layout, self._prefix = layout, prefix
        self._names: dict[Instruction, str] = {}

    def begin(self, step: str) -> list[str]:
        now, wide = self._prefix, self._layout.wide
        places = (f"places[{now}, {i}]" if wide else f"{now} * rows" for i in range(len(STEP_VECTORS)))
        return [
            f"{now} = {step}",
            *(f"{now}_{name} = {place}" for name, place in zip(STEP_VECTORS, places, strict=True)),
        ]

    def dot_pass(self, dots: list[Instruction], before: list[str]) -> list[str]:
        body = before + self.assign(needed([each for dot in dots for each in dot.operands], within_pass=True))
        sums = {
            self.name(dot): "multiply_add({}, {}, {})".format(*map(self.name, (*dot.operands, dot)))
            for dot in dots
        }
        lines = [f"{total} = splat(0.0)" for total in sums]
        adds = [f"{total} = {added}" for total, added in sums.items()]
        if not self._layout.wide:
            return lines + _loop("rows", body + adds)
        # The last row's padding may hold anything.
        masked = [
            f"{total} = first(features - row * WIDTH, {added}, {total})" for total, added in sums.items()
        ]
        lines += _loop("rows - 1", body + adds) + _loop("rows - 1, rows", body + masked)
        return lines + [f"{total} = sum_lanes({total})" for total in sums]

    def update(self, values: dict[str, Operand]) -> list[str]:
        """Store each vector once its old value is read and its new one known, not behind slower ones."""
        instructions = needed(values.values(), within_pass=True)
        lines = [[], *([line] for line in self.assign(instructions))]
        for name, value in values.items():
            awaited = [i for i, each in enumerate(instructions, 1) if each is value or each.name == name]
            lines[max(awaited, default=0)].append(f"store(memory, {self.address(name)}, {self.name(value)})")
        return [line for group in lines for line in group]

    def assign(self, instructions: Iterable[Instruction]) -> list[str]:
        return [f"{self.name(each)} = {self._expression(each)}" for each in instructions]

    def _expression(self, instruction: Instruction) -> str:
        name = instruction.name
        if instruction.operation == "sample" and instruction.is_vector:
            place = f"{self._prefix}_{name}"
            if self._layout.wide:
                return f"load(phi, {place} + row * WIDTH)"  # one array has them all
            return self._spread(name, f"{place} + row", "vector_shifts")
        if instruction.operation == "sample":
            scalars = self._layout.scalars
            return self._spread(
                "scalars", f"{self._prefix} * {len(scalars)} + {scalars.index(name)}", "scalar_shifts"
            )
        if name and instruction.is_vector:
            return f"load(memory, {self.address(name)})"
        if name:
            return self.carried(f"number{self._layout.numbers.index(name)}")
        return f"{instruction.operation}({', '.join(map(self.name, instruction.operands))})"

    def _spread(self, array: str, place: str, shifts: str) -> str:
        return (
            f"spread_parts({array}, {place}, {shifts})"
            if self._layout.parts > 1
            else f"spread({array}, {place})"
        )

    def carried(self, number: str) -> str:
        """Return a number from the last step. One cell's needs one register, if the compiler is told so."""
        return f"uniform({number})" if self._layout.wide else number

    def address(self, vector: str) -> str:
        return (
            f"first_row + (row * {len(self._layout.vectors)} + {self._layout.vectors.index(vector)}) * WIDTH"
        )

    def name(self, value: Operand) -> str:
        if isinstance(value, Instruction):
            return self._names.setdefault(value, f"{self._prefix}{len(self._names)}")
        return f"splat({value!r})"


def _loop(rows: str, body: list[str]) -> list[str]:
    return [f"for row in range({rows}):", *indent(body)] if body else []


def indent(lines: list[str], levels: int = 1) -> list[str]:
    return ["    " * levels + line for line in lines]
