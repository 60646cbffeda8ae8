"""Finding the modules whose code uses a child's tensors without calling it."""

import dis
import functools
import inspect
import re
from types import CodeType

from torch.nn import Module


def _find_paths(code: CodeType) -> set[str]:
    """Each run of attributes that the code reads, such as ".proj.weight."."""
    paths, path = set(), "."
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path += f"{instruction.argval}."
        elif instruction.opname != "EXTENDED_ARG":
            paths.add(path)
            path = "."
    return paths.union(*(_find_paths(each) for each in code.co_consts if inspect.iscode(each)))


@functools.lru_cache(maxsize=256)
def _find_reads(kind: type) -> list[str]:
    """The paths to a weight or a bias in `forward`, and in the methods that it calls."""
    paths, seen, methods = set[str](), set[str](), {"forward"}
    while methods:
        seen.add(name := methods.pop())
        for base in kind.__mro__[: kind.__mro__.index(Module)]:
            method = vars(base).get(name)
            if inspect.isfunction(method := inspect.unwrap(getattr(method, "fget", method))):  # type: ignore[arg-type]
                paths |= _find_paths(method.__code__)
        methods |= {path.split(".")[1] for path in paths} - seen
    # A packed weight has these.
    known = tuple(f".weight.{name}." for name in ("shape", "device", "dtype"))
    paths = {path for path in paths if not path.endswith(known)}
    return [path for path in paths if ".weight." in path or ".bias." in path]


def reads_tensors(parent: Module, child: str) -> bool:
    """Whether the parent's code names the child's weight or bias."""
    # Bloom's does so only in an optional mode, and T5's only if the weight is a tensor.
    if type(parent).__module__.startswith("transformers.") and (
        child == "wo" or not getattr(parent, "slow_but_exact", True)
    ):
        return False
    # What follows an index may be read from a loop's variable.
    path = f".{child}."
    tails = path, *(path[index.end() :] for index in re.finditer(r"\.\d+(?=\.)", path))
    starts = tuple(tail + key for tail in tails for key in ("weight.", "bias."))
    kind: type = type(parent)
    return any(each.startswith(starts) for each in _find_reads(kind))
