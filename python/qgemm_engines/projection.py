"""Linear layers, with the norm before and the gate between them, as one opaque op.

An engine's compiler sees only `torch.ops.qgemm_engines.project`, whose weights are named by digest.
With no layers, it is the norm alone.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import torch
from torch import Tensor

import qgemm
from qgemm_engines.resident import Resident

_residents: dict[str, Resident] = {}


def register(resident: Resident) -> str:
    """Returns its key for `project`."""
    key = resident.get_digest()
    _residents[key] = resident
    return key


def _find(keys: str) -> list[Resident]:
    return [_residents[key] for key in keys.split("_") if key]


def _add_bias(y: Tensor, bias: Tensor) -> Tensor:
    return y + bias


def _swiglu(y: Tensor) -> Tensor:
    gate, up = y.chunk(2, -1)
    return torch.nn.functional.silu(gate) * up


def _add_bias_and_swiglu(y: Tensor, bias: Tensor) -> Tensor:
    gate, up = (y + bias).chunk(2, -1)
    return torch.nn.functional.silu(gate) * up


# By whether there is a bias, and a gate.
_EPILOGUES = {
    (False, False): None,
    (True, False): _add_bias,
    (False, True): _swiglu,
    (True, True): _add_bias_and_swiglu,
}


def _quantize(x: Tensor, weight: qgemm.WeightView, scale: Tensor) -> qgemm.Quantized:
    is_int8 = weight.get_format().act_dtype == torch.int8
    return (qgemm.quantize_int8 if is_int8 else qgemm.quantize_fp8)(x, scale=scale)


def _project(
    x: Tensor,
    keys: str,
    tensors: Sequence[Tensor],
    biases: Sequence[Tensor | None],
    norm: Tensor | None = None,
    eps: float = 0.0,
    residual: Tensor | None = None,
) -> list[Tensor]:
    """`x` goes through any residual add and RMSNorm, and then the layers with SwiGLU between.

    Returns their result as a matrix, and then any sum.
    """
    rest: Iterator[Tensor] = iter(tensors)
    layers = [each.bind(list(islice(rest, len(each.names)))) for each in _find(keys)]
    # The kernel before a layer quantises for it, unless its scale is static.
    takers = [weight if scale is None else None for weight, scale in layers] + [None]
    a: Tensor | qgemm.Quantized = x
    sums = []
    if norm is not None and residual is not None:
        a, total = qgemm.rms_norm(x, norm, eps, residual, quantize_for=takers[0])
        sums.append(total)
    elif norm is not None:
        a = qgemm.rms_norm(x, norm, eps, quantize_for=takers[0])
    for index, ((weight, scale), bias) in enumerate(zip(layers, biases, strict=True), 1):
        if scale is not None and isinstance(a, Tensor):
            a = _quantize(a, weight, scale)
        is_gated = index < len(layers)
        a = qgemm.matmul(
            a,
            weight,
            epilogue=_EPILOGUES[bias is not None, is_gated],
            operands=() if bias is None else (bias.detach(),),
            quantize_for=takers[index],
        )
    assert isinstance(a, Tensor)
    return [a.view(-1, a.shape[-1]), *sums]


def _trace(
    x: Tensor,
    keys: str,
    tensors: Sequence[Tensor],
    biases: Sequence[Tensor | None],
    norm: Tensor | None = None,
    eps: float = 0.0,
    residual: Tensor | None = None,
) -> list[Tensor]:
    columns = _find(keys)[-1].format.shape[0] if keys else x.shape[-1]
    y = x.new_empty(math.prod(x.shape[:-1]), columns)
    return [y] if residual is None else [y, x.new_empty(x.shape)]


# `torch.library.custom_op` would add its own checks to the time of each eager call.
_library = torch.library.Library("qgemm_engines", "DEF")
_library.define("project" + torch.library.infer_schema(_project, mutates_args=()))
_library.impl("project", _project, "CompositeExplicitAutograd")
torch.library.register_fake("qgemm_engines::project", _trace, lib=_library)
project = torch.ops.qgemm_engines.project.default


def run_layer(x: Tensor, key: str, tensors: Sequence[Tensor], bias: Tensor | None) -> Tensor:
    y: Tensor = project(x, key, tensors, [bias])[0]
    return y if x.ndim == 2 else y.view(*x.shape[:-1], y.shape[-1])


def warm_up(
    keys: str,
    has_biases: Sequence[bool],
    width: int,
    dtype: torch.dtype,
    device: torch.device,
    eps: float | None = None,
    has_residual: bool = False,
) -> None:
    """Compiles what such a call of `project` needs, by calls on zeros. `eps` is any norm's."""
    x = torch.zeros(1, width, dtype=dtype, device=device)
    tensors: list[Tensor] = []
    biases = []
    for resident, has_bias in zip(_find(keys), has_biases, strict=True):
        sizes = resident.format.sizes.values()
        tensors += [x.new_zeros(size, dtype=torch.uint8) for size in sizes]
        tensors += [x.new_ones((), dtype=torch.float32)] * (len(resident.names) - len(sizes))
        biases.append(x.new_zeros(resident.format.shape[0]) if has_bias else None)
    norm = None if eps is None else x[0]
    _project(x, keys, tensors, biases, norm, eps or 0.0, x if has_residual else None)
