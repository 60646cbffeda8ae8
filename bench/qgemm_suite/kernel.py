"""What an adapter makes of a library, and the check of what it computes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .errors import RunError
from .operands import Operands

# These only tell a wrong row from a right one: some libraries sum in 16 bits. An e4m3 code may be
# 6.25% from its value.
PRODUCT_TOLERANCE = 0.05
FP8_TOLERANCE = 0.07


@dataclass(frozen=True)
class Kernel:
    # What launches take turns through: the weights, codes first; or else the input.
    rotated: Sequence[Tensor]
    # Takes one copy of each, and returns the output.
    launch: Callable[..., Tensor]
    # Untimed, this turns the output into the values that it stands for.
    decode: Callable[[Tensor], Tensor] = Tensor.float
    # What it multiplies, if it cannot take the operands as they are.
    operands: Operands | None = None


def measure_error(operands: Operands, output: Tensor) -> float:
    """The relative L2 error of all live rows. Fails if any one of them is wrong."""
    tolerance = PRODUCT_TOLERANCE if operands.case.multiplies else FP8_TOLERANCE
    planes = output.reshape(operands.case.groups, -1, output.shape[-1])
    errors, sizes = [], []
    for expert, plane in enumerate(planes):
        expected = operands.compute_reference(expert)
        errors.append((plane[: len(expected)] - expected).norm(dim=1))
        sizes.append(expected.norm(dim=1))
    error, size = torch.cat(errors), torch.cat(sizes)
    if wrong := int((~(error <= tolerance * size)).sum()):
        worst = float((error / size).max())
        raise RunError(f"wrong in {wrong} of {len(error)} rows, by up to {worst:.2g}")
    return float(error.norm() / size.norm())
