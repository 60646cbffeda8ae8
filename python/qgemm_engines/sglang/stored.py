"""Giving a packed weight back as it was stored.

SGLang writes any part of a checkpoint over a layer's parameters, and then has the whole layer
repacked. So the parts that it does not write must be right too.
"""

import dataclasses
from collections.abc import Hashable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from qgemm_engines.formats import Packed, Source
from qgemm_engines.resident import Resident
from qgemm_engines.sglang.readers import Reader

# For each half of a packed byte, which stored half it is; and the bits that packing flips.
Order = tuple[Tensor, Tensor]

_EXPERTS_AT_ONCE = 8


def _split(data: Tensor) -> Tensor:
    return torch.stack((data & 15, data >> 4), -1).flatten(-2)


def _join(halves: Tensor) -> Tensor:
    return halves[..., ::2] | halves[..., 1::2] << 4


class Stored:
    """Made before `packed` settles. The host keeps the factors, and the codes are moved back."""

    def __init__(self, source: Source, read: Reader, packed: Packed) -> None:
        self._source, self._read = source, read
        self._name = packed.origins["b"]
        codes = getattr(source.layer, self._name).data
        self._shape, self._dtype = codes.shape, codes.dtype
        self._is_moved = packed.weight.get_tensors()["b"].data_ptr() != codes.data_ptr()
        self._factors = {
            name: each.data.to("cpu", copy=True)
            for name, each in source.layer.named_parameters(recurse=False, remove_duplicate=False)
            if name.startswith(source.prefix)
            and not name.startswith("qgemm_")
            and each.data_ptr() != codes.data_ptr()
        }

    def _pack_one(self, data: Tensor) -> Tensor:
        """The packed bytes of one expert's stored bytes, or a linear layer's."""
        first = slice(1 if len(self._shape) == 3 else None)
        tensors = {name: each[first] if each.ndim else each for name, each in self._factors.items()}
        stack = (1,) * (len(self._shape) - 2)
        tensors[self._name] = data.view(self._dtype).view(*stack, *self._shape[-2:])
        layer: Any = SimpleNamespace(**tensors)
        return self._read(dataclasses.replace(self._source, layer=layer)).weight.get_tensors()["b"]

    def _find_order(self, like: Tensor) -> Order:
        """Packs each half's own index, three bits at a time, since a byte of four may be a NaN."""
        places = torch.arange(2 * len(like), dtype=torch.int32, device=like.device)
        order, flips = torch.zeros_like(places), self._pack_one(torch.zeros_like(like))
        for shift in range(0, len(places).bit_length(), 3):
            digits = self._pack_one(_join((places >> shift & 7).byte())) ^ flips
            order |= _split(digits).int() << shift
        return order, flips

    def _move_codes(self, planes: Tensor, order: Tensor, flips: Tensor) -> None:
        for some in planes.split(_EXPERTS_AT_ONCE):
            halves = _split(some ^ flips)
            stored = torch.empty_like(halves)
            stored[:, order] = halves
            some.copy_(_join(stored))

    def restore(self, resident: Resident, orders: dict[Hashable, Order]) -> None:
        """In place. `orders` is shared by layers, since those of one format have the same."""
        for name in resident.names:
            parameter = getattr(self._source.layer, name)
            data = parameter.data.view(-1).view(torch.uint8)
            if name in self._factors:
                factor = self._factors[name]
                parameter.data = data.view(factor.dtype).view(factor.shape).copy_(factor)
            elif name == self._name:
                if self._is_moved:
                    planes = data.view(self._shape[:-2].numel(), -1)
                    key = resident, self._shape, self._dtype
                    if key not in orders:
                        orders[key] = self._find_order(planes[0])
                    self._move_codes(planes, *orders[key])
                parameter.data = data.view(self._dtype).view(self._shape)
