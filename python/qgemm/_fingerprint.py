"""Telling, without calling it, that a function will do what an earlier one did."""

import dis
import functools
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType

import torch

_PURE_MODULES = ("torch", "torch.nn.functional", "torch.special", "math")
_PURE_BUILTINS = ("abs", "float", "int", "max", "min", "pow")
_OPAQUE_OPCODES = ("IMPORT_NAME", "MAKE_FUNCTION", "STORE_GLOBAL", "STORE_DEREF")


@functools.lru_cache(maxsize=1024)
def _list_globals(code: CodeType) -> tuple[str, ...] | None:
    instructions = list(dis.get_instructions(code))
    if any(each.opname in _OPAQUE_OPCODES for each in instructions):
        return None
    return tuple({each.argval for each in instructions if each.opname == "LOAD_GLOBAL"})


def _identify(value: object) -> Hashable | None:
    if value is None or type(value) in (float, int, bool, str, torch.dtype):
        # -0.0 would equal 0.0.
        return repr(value)
    if type(value) is ModuleType:
        return value if value.__name__ in _PURE_MODULES else None
    if type(value) is FunctionType:
        # A wrapper copies `__module__`, but not this.
        return value if value.__globals__.get("__name__") in _PURE_MODULES else None
    if type(value) is BuiltinFunctionType:
        return value if value.__module__ in (*_PURE_MODULES, "torch._C._nn") else None
    return None


def take_fingerprint(function: Callable[..., object]) -> Hashable | None:
    """Its code and all that it reads. None if it reads an object, which might change."""
    if (known := _identify(function)) is not None or type(function) is not FunctionType:
        return known
    if (names := _list_globals(function.__code__)) is None or function.__kwdefaults__:
        return None
    scope = function.__globals__
    try:
        values = [scope[name] for name in names if name in scope or name not in _PURE_BUILTINS]
        values += [cell.cell_contents for cell in function.__closure__ or ()]
    except (KeyError, ValueError):
        return None
    found = tuple(map(_identify, (*values, *(function.__defaults__ or ()))))
    return None if None in found else (function.__code__, found)
