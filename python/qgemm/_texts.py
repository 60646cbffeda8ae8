"""Problems as their IR, which torch.compile takes as a constant."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from qgemm._options import Words
from qgemm._problem import Problem

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Number = TypeVar("_Number", int, float)


def constant(function: _Function) -> _Function:
    """Caches a pure function. torch.compile calls it and does not trace it."""
    cached = functools.cache(function)

    def call(*arguments: Hashable) -> object:
        return cached(*arguments)

    call.__name__, call.__doc__ = function.__name__, function.__doc__
    return cast(_Function, torch.compiler.assume_constant_result(call))


def specialize(number: _Number) -> _Number:
    """Its value, where torch.compile has made it symbolic."""
    return cast(_Number, guard_scalar(number)) if torch.compiler.is_compiling() else number


@constant
def create_row_problem(scheme: str, width: int, options: Words) -> str:
    """Of a scheme that has no GEMM."""
    return Problem.create(scheme, 0, width, options).text


@constant
def apply_options(problem: str, options: Words) -> str:
    return Problem.parse(problem, *options).text


@constant
def append(problem: str, text: str) -> tuple[str, tuple[str, ...]]:
    """Gives its first result to that function. Also returns the names of the new operands."""
    first = Problem.parse(problem)
    joined = first.append(text)
    return joined.text, joined.signature[0][len(first.signature[0]) :]


@constant
def list_arguments(problem: str) -> tuple[str, ...]:
    return Problem.parse(problem).signature[0]


@constant
def list_result_roles(problem: str) -> tuple[str, ...]:
    parsed = Problem.parse(problem)
    operands = parsed.get_operands()
    return tuple(operands[name].role for name in parsed.signature[1])


@constant
def get_act_dtype(problem: str) -> torch.dtype:
    return Problem.parse(problem).get_operands()["a"].dtype


@constant
def describe_result(problem: str) -> tuple[torch.dtype, int]:
    """The first one's type and columns."""
    out = Problem.parse(problem).get_operands()["out"]
    return out.dtype, out.columns
