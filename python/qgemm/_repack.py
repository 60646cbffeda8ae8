"""From a weight's stored tensors to the bytes that kernels read."""

import ctypes
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import torch
from torch import Tensor

from qgemm._library import encode, library
from qgemm._problem import Problem, to_buffers
from qgemm._weight import find_byte_nan

# Tensors by operand. Stored ones have a first axis of experts, and packed ones are bytes.
Tensors = Mapping[str, Tensor]

# Moving a code takes about four bytes of temporaries.
_CODES_AT_ONCE = 1 << 27


def _pack_on_host(problem: Problem, stored: Tensors, layout: str) -> dict[str, Tensor]:
    """The codes too, if `stored` has them."""
    sources = {name: tensor.cpu().contiguous() for name, tensor in stored.items()}
    packed = {
        name: torch.zeros(operand.bytes, dtype=torch.uint8, device="cpu")
        for name, operand in problem.weight.items()
        if name != "bias" and (name != "b" or "b" in stored)
    }
    targets = to_buffers(problem.weight, packed)

    def pack(expert: int) -> None:
        plane = {name: tensor[expert] for name, tensor in sources.items()}
        buffers = to_buffers(problem.plain_weight, plane, layout)
        library.qgemm_weight_pack(problem.handle, expert, *buffers, *targets, None)

    if packed:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(pack, range(problem.weight["b"].planes)))
    return packed


class _Places:
    """Where a layout has each code of an expert, by the library's own description."""

    def __init__(self, problem: Problem, layout: str, device: torch.device) -> None:
        codes, flip = problem.plain_weight["b"], ctypes.c_int32()
        rows, columns = (
            torch.empty(count, dtype=torch.int64, device="cpu")
            for count in (codes.rows, codes.columns)
        )
        library.qgemm_weight_locate(
            problem.handle, encode(layout), rows.data_ptr(), columns.data_ptr(), ctypes.byref(flip)
        )
        self.flip = flip.value
        rows, columns = rows // codes.bits, columns // codes.bits
        self._extents = int(rows.max()) + 1, int(columns.max()) + 1
        self.index = slice(None), rows.to(device)[:, None], columns.to(device)

    def spread(self, codes: Tensor) -> Tensor:
        """Gives `codes[e, i + j]` as `[e, i, j]`, which saves an index for each code."""
        return codes.as_strided((len(codes), *self._extents), (codes.stride(0), 1, 1))


def _move_codes(problem: Problem, codes: Tensor, layout: str, copy: bool) -> Tensor:
    """On their own device."""
    plain, target = problem.plain_weight["b"], problem.weight["b"]
    stored = codes.contiguous().view(torch.uint8).flatten(1)
    if layout == target.layout == "plain" and stored.nbytes == target.bytes:
        is_aligned = stored.data_ptr() % target.alignment == 0
        return stored.flatten() if is_aligned and not copy else stored.flatten().clone()

    source, sink = (_Places(problem, each, codes.device) for each in (layout, target.layout))
    packed = stored.new_zeros(target.planes, target.plane_stride)
    step = max(_CODES_AT_ONCE // (plain.rows * plain.columns), 1)
    for old, new in zip(stored.split(step), packed.split(step), strict=True):
        if plain.bits == 4:
            units = torch.stack((old & 15, old >> 4), -1).flatten(1)
            moved = new.new_zeros(len(new), 2 * new.shape[1])
        else:
            dtype = torch.uint8 if plain.bits == 8 else torch.int16
            units, moved = old.view(dtype), new.view(dtype)
        sink.spread(moved)[sink.index] = source.spread(units)[source.index].bitwise_xor_(
            source.flip
        )
        if plain.bits == 4:
            torch.add(moved[:, ::2], moved[:, 1::2], alpha=16, out=new)
    return packed.flatten()


def pack_in_parts(problem: Problem, stored: Tensors, layout: str, copy: bool) -> dict[str, Tensor]:
    """The codes never leave their device. The factors are few, and the host checks them."""
    codes = _move_codes(problem, stored["b"], layout, copy)
    factors = _pack_on_host(problem, {k: v for k, v in stored.items() if k != "b"}, layout)
    packed = {"b": codes} | {name: each.to(codes.device) for name, each in factors.items()}
    if flaw := find_byte_nan(problem, packed):
        raise ValueError(flaw)
    return packed


def repack(problem: Problem, stored: Tensors, layout: str, copy: bool) -> dict[str, Tensor]:
    """Without `copy`, codes that kernels read as they are stored stay where they are."""
    device = stored["b"].device
    if device.type != "cpu" or layout == problem.weight["b"].layout:
        # Only the host's packer reads the codes' values, and so has the last word.
        with suppress(ValueError):
            return pack_in_parts(problem, stored, layout, copy)
    return {name: each.to(device) for name, each in _pack_on_host(problem, stored, layout).items()}
