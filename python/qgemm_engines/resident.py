"""A packed weight that lives in an engine's own parameters.

The engines reload, offload and rebalance a layer through its parameters, and their CUDA graphs
hold those addresses. So the packed bytes overwrite the stored ones.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

import qgemm
from qgemm_engines.formats import Packed


@dataclass(frozen=True)
class Resident:
    format: qgemm.WeightFormat
    # The parameter of each packed tensor, and then that of any static scale.
    names: tuple[str, ...]

    def get_digest(self) -> str:
        """The same in every process."""
        return hashlib.sha256(f"{self.format} {self.names}".encode()).hexdigest()[:16]

    def list_tensors(self, layer: torch.nn.Module) -> list[Tensor]:
        return [getattr(layer, name) for name in self.names]

    def bind(self, tensors: Sequence[Tensor]) -> tuple[qgemm.WeightView, Tensor | None]:
        """The weight and its activations' static scale, from what `list_tensors` gave."""
        weight = self.format.view(dict(zip(self.format.sizes, tensors, strict=False)))
        return weight, tensors[-1] if len(tensors) > len(self.format.sizes) else None


def _write(layer: torch.nn.Module, name: str, data: Tensor) -> None:
    parameter = getattr(layer, name, None)
    if parameter is None:
        layer.register_parameter(name, torch.nn.Parameter(data, requires_grad=False))
        return
    # As bytes, so that code which expects the stored tensor fails, and does not misread it.
    place = parameter.data.view(-1).view(data.dtype).view(data.shape)
    if place.data_ptr() != data.data_ptr():
        place.copy_(data)
    parameter.requires_grad_(False).data = place


def settle(layer: torch.nn.Module, prefix: str, packed: Packed) -> Resident:
    """What fits no parameter of the layer's gets a new one, which a reload fills again."""
    weight_format, names = packed.weight.get_format(), []
    for operand, data in packed.weight.get_tensors().items():
        name = packed.origins.get(operand)
        if name is None or getattr(layer, name).nbytes != data.nbytes:
            name = f"qgemm_{prefix}{operand}"
        # Balancing moves experts by their first axis.
        _write(layer, name, data.view(*weight_format.shape[:-2], -1))
        names.append(name)
    if packed.static_scale is not None:
        names.append(f"qgemm_{prefix}static_scale")
        _write(layer, names[-1], packed.static_scale)
    return Resident(weight_format, tuple(names))


def check_reload(old: Sequence[Resident], new: Sequence[Packed]) -> None:
    if [each.weight.get_format() for each in new] != [each.format for each in old]:
        raise ValueError("the reloaded weight has another format than the one that qgemm took")
