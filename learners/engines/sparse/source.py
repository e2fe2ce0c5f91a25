"""A program as the text of a numba loop over each step's entries.

A block holds `WIDTH` cells, or one if the layout is `wide`. Its memory has a row of `vectors` for each slot.
One cell is spread over a whole pack, so it has the same arithmetic as it would among others.
"""

from gtdsweep.core.transitions import STEP_VECTORS
from gtdsweep.learners.engines.compiled.program import Instruction, Program, needed
from gtdsweep.learners.engines.compiled.source import Layout, Writer, indent

_TEMPLATE = """\
from math import inf, nan

from gtdsweep.core.compiling.simd import *


def advance(numbers, memory, blocks, features, scalars, starts, slots, vectors, start, stop):
    mode = flush_subnormals()
    entries = len(slots)
    for block in range(blocks):
        first_row = block * features
{enter}
        for now in range(start, stop):
            first_entry, last_entry = starts[now], starts[now + 1]
{step}
{leave}
    restore_mode(mode)
"""


def write_source(program: Program, layout: Layout) -> str:
    """A step makes a pass over its entries for each round of dot products, and one to update them."""
    now, instructions = _EntryWriter(layout, "now"), needed(program.updates.values())
    step: list[str] = []
    for stage in range(max(each.stage for each in instructions) + 1):
        numbers = [each for each in instructions if not each.is_vector and each.stage == stage]
        step += now.dot_pass([each for each in numbers if each.operation == "dot"], [])
        step += now.assign(each for each in numbers if each.operation != "dot")
    update = now.assign(needed([program.updates[name] for name in layout.vectors], within_pass=True))
    store = "store_first" if layout.wide else "store"
    update += [f"{store}(memory, {now.address(x)}, {now.name(program.updates[x])})" for x in layout.vectors]
    step += now.over_rows(update)

    enter, leave = [], []
    for slot, name in enumerate(layout.numbers):
        place = f"numbers, (block * {len(layout.numbers)} + {slot}) * WIDTH"
        enter.append(f"number{slot} = {now.read}({place})")
        if name in program.updates:
            step.append(f"number{slot} = {now.name(program.updates[name])}")
            leave.append(f"store({place}, number{slot})")
    parts = {"enter": indent(enter, 2), "step": indent(step, 3), "leave": indent(leave, 2)}
    return _TEMPLATE.format(**{name: "\n".join(lines) for name, lines in parts.items()})


class _EntryWriter(Writer):
    @property
    def read(self) -> str:
        return "spread" if self._layout.wide else "load"

    def dot_pass(self, dots: list[Instruction], before: list[str]) -> list[str]:
        body = before + self.assign(needed([each for dot in dots for each in dot.operands], within_pass=True))
        body += ["{2} = multiply_add({0}, {1}, {2})".format(*map(self.name, (*x.operands, x))) for x in dots]
        return [f"{self.name(dot)} = splat(0.0)" for dot in dots] + self.over_rows(body)

    def over_rows(self, body: list[str]) -> list[str]:
        row = "row = first_row + slots[entry]"
        return ["for entry in range(first_entry, last_entry):", *indent([row, *body])] if body else []

    def _expression(self, instruction: Instruction) -> str:
        if not (instruction.name and instruction.is_vector):
            return super()._expression(instruction)
        if instruction.operation == "sample":
            return f"spread(vectors, {STEP_VECTORS.index(instruction.name)} * entries + entry)"
        return f"{self.read}(memory, {self.address(instruction.name)})"

    def address(self, vector: str) -> str:
        place = f"row * {len(self._layout.vectors)} + {self._layout.vectors.index(vector)}"
        return place if self._layout.wide else f"({place}) * WIDTH"
