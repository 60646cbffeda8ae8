"""A linear layer with a quantised weight."""

import os

import torch
from torch import Tensor
from typing_extensions import Unpack

from qgemm._checkpoint import Checkpoint, StoredLayer
from qgemm._functions import matmul, run_quantizer
from qgemm._kernel import find_kernel
from qgemm._options import CheckpointOptions, SchemeOptions, spell
from qgemm._packing import quantize_weight
from qgemm._problem import Problem
from qgemm._weight import PackedWeight


def _derive_quantizer(product: Problem) -> str | None:
    """The IR of a quantiser that makes the product's activations from its output's type."""
    operands = product.get_operands(m=2)
    a, scale = operands["a"], operands.get("a_scale")
    if scale is None:
        return None
    if "a_zero" in operands or scale.block_rows != 1 or a.type == "e5m2":
        raise ValueError(
            "no quantiser makes this weight's activations: they must be symmetric e4m3 or int8, "
            "with a scale for each token or group. Call matmul with your own"
        )
    out = operands["out"].dtype
    options = {
        "act_dtype": out if out.itemsize == 2 else torch.bfloat16,
        "scale_dtype": scale.dtype,
        "row_sums": "a_sums" in operands,
        "group_size": scale.block_columns or -1,
        "scale_layout": "column-major" if scale.block_columns else None,
    }
    if scale.column_origin:
        raise ValueError("no quantiser makes groups of activations that have an origin")
    scheme = "quant-int8" if a.type == "s8" else "quant-fp8"
    return Problem.create(scheme, 0, a.columns, spell(options)).text


class QuantLinear(torch.nn.Module):
    """Like `torch.nn.Linear`, with a frozen weight and bias.

    8-bit activations are quantised on the way in. With 16-bit ones, gradients reach the input.
    """

    input_scale: Tensor | None

    def __init__(self, weight: PackedWeight | StoredLayer) -> None:
        super().__init__()
        layer = weight
        if isinstance(layer, PackedWeight):
            layer = StoredLayer(layer, _derive_quantizer(Problem.parse(layer._problem)))
        if len(layer.weight.shape) != 2 or layer.weight._quantizes:
            raise ValueError("a QuantLinear has no experts and no quantised output; call matmul")
        self.weight = layer.weight
        self.in_features = layer.weight.shape[1]
        self.out_features = Problem.parse(self.weight._problem).get_operands()["out"].columns
        self._quantizer = layer.quantizer
        # As bytes, so that a change of the model's type does not round it.
        scale = layer.input_scale
        self.register_buffer("input_scale", None if scale is None else scale.view(torch.uint8))

    @classmethod
    def from_float(
        cls, layer: torch.nn.Linear, scheme: str, **options: Unpack[SchemeOptions]
    ) -> "QuantLinear":
        """Rounds the layer's weight to nearest, on its own device."""
        return cls(quantize_weight(layer.weight, scheme, bias=layer.bias, **options))

    @classmethod
    def from_checkpoint(
        cls,
        checkpoint: Checkpoint | str | os.PathLike[str],
        name: str,
        **options: Unpack[CheckpointOptions],
    ) -> "QuantLinear":
        """The layer as it is stored, with the quantiser that the config asks for, on the CPU."""
        if not isinstance(checkpoint, Checkpoint):
            checkpoint = Checkpoint(checkpoint)
        return cls(checkpoint._load_layer(name, options))

    def prepare(self) -> None:
        """Compiles or loads the kernels for every M now, and not in the first call."""
        for problem in (self._quantizer, self.weight._problem):
            if problem:
                find_kernel(problem).prepare(self.weight.device)

    def forward(self, x: Tensor) -> Tensor:
        if self._quantizer is None:
            return matmul(x, self.weight)
        scale = None if self.input_scale is None else self.input_scale.view(torch.float32)
        a = run_quantizer(self._quantizer, x, {}, given_scale=scale, is_static=True)
        return matmul(a, self.weight)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}"
