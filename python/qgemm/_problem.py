"""What a layer computes, and the operands that it takes."""

import ctypes
import functools
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from qgemm._library import ROLES, Buffer, OperandInfo, create, encode, library, to_list
from qgemm._options import DTYPES, Grouping


@dataclass(frozen=True)
class Operand:
    """A `qgemm_operand_info`."""

    operand: int
    alignment: int
    name: str
    type: str
    layout: str
    planes: int
    rows: int
    columns: int
    plane_stride: int
    row_stride: int
    bytes: int
    block_rows: int
    block_columns: int
    row_origin: int
    column_origin: int

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.type]

    @property
    def bits(self) -> int:
        if self.type[0] in "su":
            return int(self.type[1:])
        return 4 if self.type in ("e2m1", "nf4") else 8 * self.dtype.itemsize

    @property
    def role(self) -> str:
        return self.name.partition(".")[0]

    @property
    def index(self) -> int:
        """Among the operands of its role. For a weight, that is which GEMM's it is."""
        return self.operand // ROLES

    @property
    def is_weight(self) -> bool:
        return self.role.partition("_")[0] in ("b", "bias")


Operands = dict[str, Operand]


class Problem:
    """Owns a `qgemm_problem`."""

    def __init__(self, handle: ctypes.c_void_p) -> None:
        self.handle = handle
        weakref.finalize(self, library.qgemm_problem_destroy, handle)

    @classmethod
    def create(cls, scheme: str, n: int, k: int, options: Iterable[str]) -> "Problem":
        # ctypes would keep the low bits of a larger number.
        n, k = (max(-1, min(size, 2**62)) for size in (n, k))
        return cls(create(library.qgemm_problem_create, encode(scheme), n, k, to_list(options)))

    @classmethod
    def create_moe(
        cls, gate_up: "Problem", down: "Problem", top_k: int, options: Iterable[str]
    ) -> "Problem":
        function = library.qgemm_problem_create_moe
        return cls(create(function, gate_up.handle, down.handle, top_k, to_list(options)))

    @staticmethod
    @functools.cache
    def parse(text: str, *options: str) -> "Problem":
        return Problem(create(library.qgemm_problem_parse, encode(text), to_list(options)))

    @functools.cached_property
    def text(self) -> str:
        text = ctypes.c_char_p()
        library.qgemm_problem_text(self.handle, ctypes.byref(text))
        return (text.value or b"").decode()

    def append(self, text: str, count: int = 1) -> "Problem":
        """Its first `count` results become the first arguments of that function."""
        return Problem(create(library.qgemm_problem_append, self.handle, encode(text), count))

    @functools.cached_property
    def signature(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The operands' names, for the function's arguments and for its results."""
        numbers = ctypes.POINTER(ctypes.c_int32)()
        arguments, results = ctypes.c_size_t(), ctypes.c_size_t()
        library.qgemm_problem_arguments(
            self.handle, *map(ctypes.byref, (numbers, arguments, results))
        )
        named = {each.operand: name for name, each in self.get_operands().items()}
        names = tuple(named[each] for each in numbers[: arguments.value + results.value])
        return names[: arguments.value], names[arguments.value :]

    def get_operands(self, m: int = 1) -> Operands:
        """As a launch of `m` rows takes them."""
        return _read_operands(library.qgemm_problem_operands, self.handle, m)

    @functools.cached_property
    def grouping(self) -> Grouping | None:
        """How the operand `groups` shares the rows among experts, if there is one."""
        short, long = (self.get_operands(m).get("groups") for m in (1, 2))
        if short is None or long is None:
            return None
        if short.columns != long.columns:
            return "contiguous"
        return "ragged" if short.layout == "ragged" else "masked"

    @functools.cached_property
    def weight(self) -> Operands:
        """The packed weight and the bias, of all experts and all GEMMs."""
        return {name: each for name, each in self.get_operands().items() if each.is_weight}

    @functools.cached_property
    def plain_weight(self) -> Operands:
        """One expert's weight, unpacked and without its bias."""
        return _read_operands(library.qgemm_problem_plain_weight, self.handle)


def _convert(info: OperandInfo) -> Operand:
    values = (getattr(info, field[0]) for field in OperandInfo._fields_)
    fields: list[Any] = [each.decode() if isinstance(each, bytes) else each for each in values]
    return Operand(*fields)


def _read_operands(function: Callable[..., Any], *arguments: object) -> Operands:
    count = ctypes.c_size_t()
    function(*arguments, None, 0, ctypes.byref(count))
    infos = (OperandInfo * count.value)()
    function(*arguments, infos, count, ctypes.byref(count))
    operands = map(_convert, infos)
    return {operand.name: operand for operand in operands}


def to_buffers(
    operands: Operands, tensors: Mapping[str, torch.Tensor], layout: str | None = None
) -> Sequence[object]:
    """A list of `qgemm_buffer` and its length. The tensors are contiguous."""
    buffers = [
        Buffer(
            operands[name].operand,
            encode(layout or operands[name].layout),
            tensor.data_ptr(),
            tensor.nbytes,
        )
        for name, tensor in tensors.items()
    ]
    return (Buffer * len(buffers))(*buffers), len(buffers)
