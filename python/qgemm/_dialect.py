"""Writing a recorded epilogue as a function in the `qgemm` dialect."""

import ctypes
import functools
import struct

import torch

from qgemm._library import UnsupportedError

FLOATS = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32"}

# An op, and the indices of the steps that it takes. "input" and "number" take their own index,
# and "part" takes a step and one of the parts below.
Step = tuple[str, tuple[int, ...]]
# What has a row of its own ("tensor", "expert", "row", or "expanded" to that); columns; type.
Form = tuple[str, int, torch.dtype]
WHOLE, FIRST_HALF, SECOND_HALF, EVEN, ODD = range(5)
# An argument after the GEMM's result: an input's index and its part, or a number's and NUMBER.
Feed = tuple[int, int]
NUMBER = -1
# Steps that take an "input" step, and give a value for each of its rows.
REDUCTIONS = ("add", "max")

_ARITH = ("addf", "subf", "mulf", "divf", "negf", "maximumf", "minimumf", "maxnumf", "minnumf")
_MATH = (
    *("absf", "copysign", "sqrt", "rsqrt", "exp", "exp2", "expm1"),
    *("log", "log2", "log1p", "tanh", "erf"),
)
# As in PyTorch, NaN is unequal to all, and fails every other comparison.
_PREDICATES = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}
_SYNTAX = {
    **{op: f"arith.{op} {{}} : f32" for op in (*_ARITH, "select")},
    **{op: f"arith.{op} {{}} : i1" for op in ("andi", "ori", "xori")},
    **{op: f"arith.cmpf {predicate}, {{}} : f32" for op, predicate in _PREDICATES.items()},
    **{op: f"math.{op} {{}} : f32" for op in _MATH},
    **{op: f"qgemm.{op} {{}}" for op in ("sigmoid", "silu", "gelu")},
    **{op: f"qgemm.round {{}} to {op}" for op in ("bf16", "f16")},
}


def write_number(number: float) -> str:
    """The bits of the nearest F32, which spell infinities and NaN too."""
    return "0x" + struct.pack(">f", ctypes.c_float(number).value).hex().upper()


def write_type(form: Form, experts: int) -> str:
    unit, width, dtype = form
    stack = f"{experts}x" if experts and unit != "tensor" else ""
    return f"tensor<{stack}{'1' if unit in ('tensor', 'expert') else '?'}x{width}x{FLOATS[dtype]}>"


def _find_needs(steps: tuple[Step, ...], result: int) -> list[set[int]]:
    """The parts of each step that the result needs. A part of an op is the op on parts."""
    needs: list[set[int]] = [set() for _ in steps]
    needs[result].add(WHOLE)
    for index, (op, arguments) in reversed(list(enumerate(steps))):
        if op == "part" and needs[index]:
            if needs[index] != {WHOLE}:
                raise UnsupportedError("an epilogue cannot fuse a split of a half")
            needs[arguments[0]].add(arguments[1])
        elif op not in ("input", "number", "part", *REDUCTIONS):
            for each in arguments:
                needs[each] |= needs[index]
    return needs


class _Writer:
    def __init__(self, forms: tuple[Form, ...], experts: int) -> None:
        self.forms, self.experts = forms, experts
        # The map's inputs, by name, and their types.
        self.inputs: dict[str, str] = {}
        # The arguments after the GEMM's result: their names and their types.
        self.feeds: dict[Feed, tuple[str, str]] = {}
        # The ops before the map, by their results.
        self.earlier: dict[str, str] = {}
        # Masked experts' counts, if an op has to name them.
        self.counts = ""
        self.body: list[str] = []

    def take(self, name: str, form: Form) -> str:
        self.inputs[f"%{name}"] = write_type(form, self.experts)
        return f"%{name}.x"

    def add_argument(self, feed: Feed, form: Form) -> str:
        argument = f"in{len(self.feeds)}", write_type(form, self.experts)
        return self.feeds.setdefault(feed, argument)[0]

    def take_number(self, index: int) -> str:
        form = "tensor", 1, torch.float32
        return self.take(self.add_argument((index, NUMBER), form), form)

    def take_reduced(self, combiner: str, index: int) -> str:
        given, form = self.forms[index], ("row", 1, torch.float32)
        argument = self.add_argument((index, WHOLE), given)
        self.counts = f"%counts: tensor<{self.experts}xi32>" if self.experts else ""
        live = self.counts and f" live_rows {self.counts}"
        types = " -> ".join(write_type(each, self.experts) for each in (given, form))
        name = f"{argument}.{combiner}"
        self.earlier[f"%{name}"] = f"qgemm.reduce {combiner} %{argument}{live} : {types}"
        return self.take(name, form)

    def take_input(self, index: int, part: int) -> str:
        unit, width, dtype = self.forms[index]
        part = WHOLE if width == 1 else part
        form = unit, width if part == WHOLE else width // 2, dtype
        if index:
            return self.take(self.add_argument((index, part), form), form)
        if part != WHOLE:
            names = f"%y{EVEN}, %y{ODD}" if part >= EVEN else f"%y{FIRST_HALF}, %y{SECOND_HALF}"
            whole, half = (write_type(each, self.experts) for each in (self.forms[0], form))
            order = " interleaved" if part >= EVEN else ""
            self.earlier[names] = f"qgemm.split %y{WHOLE}{order} : {whole} -> {half}"
        return self.take(f"y{part}", form)

    def compute(self, expression: str) -> str:
        self.body.append(f"    %v{len(self.body)} = {expression}")
        return f"%v{len(self.body) - 1}"

    def finish(self, result: str, width: int) -> str:
        whole = write_type(self.forms[0], self.experts)
        out = write_type(("row", width, self.forms[0][2]), self.experts)
        arguments = "".join(f", %{name}: {kind}" for name, kind in self.feeds.values())
        arguments += self.counts and f", {self.counts}"
        # The GEMM's result leads.
        names = sorted(self.inputs, key=lambda name: not name.startswith("%y"))
        if not names or not names[0].startswith("%y"):
            raise ValueError("the epilogue does not use the GEMM's result")
        types = ", ".join(self.inputs[name] for name in names)
        lines = [
            f"func.func @epilogue(%y{WHOLE}: {whole}{arguments}) -> {out} {{",
            *(f"  {results} = {op}" for results, op in self.earlier.items()),
            f"  %out = qgemm.map {', '.join(names)} : {types} -> {out} {{",
            f"  ^bb0({', '.join(f'{name}.x: f32' for name in names)}):",
            *self.body,
            f"    qgemm.yield {result}",
            "  }",
            f"  return %out : {out}",
            "}",
        ]
        return "\n".join(lines)


@functools.cache
def write_epilogue(
    steps: tuple[Step, ...],
    forms: tuple[Form, ...],
    numbers: tuple[str | None, ...],
    width: int,
    experts: int,
) -> tuple[str, tuple[Feed, ...]]:
    """The last step is the result. A number that is None becomes an argument."""
    writer = _Writer(forms, experts)
    names: dict[tuple[int, int], str] = {}
    for index, parts in enumerate(_find_needs(steps, len(steps) - 1)):
        op, arguments = steps[index]
        for part in sorted(parts):
            if op == "input":
                name = writer.take_input(arguments[0], part)
            elif op == "part":
                name = names[arguments[0], arguments[1]]
            elif op in REDUCTIONS:
                name = writer.take_reduced(op, steps[arguments[0]][1][0])
            elif op == "same":
                name = names[arguments[0], part]
            elif op != "number":
                taken = ", ".join(names[each, part] for each in arguments)
                name = writer.compute(_SYNTAX[op].format(taken))
            elif (bits := numbers[arguments[0]]) is None:
                name = writer.take_number(arguments[0])
            else:
                name = writer.compute(f"arith.constant {bits} : f32")
            names[index, part] = name
    return writer.finish(names[len(steps) - 1, WHOLE], width), tuple(writer.feeds)
