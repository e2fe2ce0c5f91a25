"""Whether a step leaves inactive features alone, found by following its program with φ = φ′ = 0."""

import numpy as np

from gtdsweep.learners.engines.compiled.program import Instruction, Operand, Program, needed, trace
from gtdsweep.learners.learner import Learner
from gtdsweep.learners.rule import Scalar, Vector

Known = Operand | None  # a constant, the instruction that a value equals, or None

_TITLES = {"_e": "the trace", "_y": "θ", "_nu_z": "θ", "_sum": "the average of θ"}


def settled_program(learner: Learner, *, traceless: bool) -> Program:
    """Trace the learner, with each scalar that keeps its first value as a constant. More may then be 0."""
    constants: dict[str, float] = {}
    initial = {each.name: float(each.initial) for each in learner.all_variables if isinstance(each, Scalar)}
    while True:
        program = trace(learner, traceless=traceless, constants=constants)
        if not (found := {name: x for name, x in initial.items() if program.updates.get(name) == x}):
            return program
        constants |= found


def why_not_local(learner: Learner, program: Program) -> str | None:
    """Return what a step does with inactive features, or None if it can skip them."""
    known: dict[Operand, Known] = {}
    for each in needed(program.updates.values()):
        known[each] = _when_inactive(each, [known.get(x, x) for x in each.operands])

    def stays(name: str) -> bool:
        new = known.get(program.updates[name])
        return isinstance(new, Instruction) and (new.operation, new.name) == ("state", name)

    live = [v.name for v in learner.all_variables if isinstance(v, Vector) and v.name in program.updates]
    if changed := [name for name in live if not stays(name)]:
        titles = (_TITLES.get(x, "the scheme's moments" if x.startswith("_") else x) for x in changed)
        *others, last = dict.fromkeys(titles)
        listed = f"{', '.join(others)} and {last}" if others else last
        return f"a step changes {listed} at inactive features"
    dots = (each for each in known if isinstance(each, Instruction) and each.operation == "dot")
    if any(0.0 not in [known.get(x, x) for x in dot.operands] for dot in dots):
        return "a step takes a sum or a norm that includes inactive features"
    return None


def _when_inactive(instruction: Instruction, operands: list[Known]) -> Known:
    if instruction.operation == "sample" and instruction.is_vector:
        return 0.0
    if instruction.name or instruction.operation == "dot":
        return instruction
    return _simplified(instruction.operation, *operands)


def _simplified(operation: str, *operands: Known) -> Known:
    if hasattr(np, operation) and all(isinstance(each, float) for each in operands):
        with np.errstate(all="ignore"):
            return float(getattr(np, operation)(*operands))
    match [operation, *operands]:
        case ["multiply_add", *_]:
            return _simplified("add", _simplified("multiply", *operands[:2]), operands[2])
        case ["multiply" | "divide" | "soft_threshold", 0.0, _] | ["multiply", _, 0.0]:
            return 0.0
        case ["multiply" | "divide", _, 1.0] | ["add" | "subtract" | "soft_threshold", _, 0.0]:
            return operands[0]
        case ["multiply", 1.0, _] | ["add", 0.0, _]:
            return operands[1]
        case ["where", 0.0, _, _]:
            return operands[2]
        case ["where", test, chosen, other] if isinstance(test, float) or chosen == other:
            return operands[1]
    return None
