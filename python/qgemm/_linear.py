"""A linear layer with a quantised weight."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from typing_extensions import Unpack

from qgemm._checkpoint import Checkpoint, StoredLayer
from qgemm._functions import get_autocast_dtype, multiply, run_quantizer
from qgemm._kernel import Words, find_kernel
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
        # The weight takes F32 scales and sums too, and F16 ones would lack BF16's range.
        "scale_dtype": torch.float32,
        "row_sums": "a_sums" in operands,
        "sum_codes": "a_sums" in operands,
        "floor": 1e-20,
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
        self._read_types()
        self._dtype = self._in_dtype
        # As bytes, so that a change of the model's type does not round it.
        scale = layer.input_scale
        self.register_buffer("input_scale", None if scale is None else scale.view(torch.uint8))

    def _read_types(self) -> None:
        first = Problem.parse(self._quantizer or self.weight._problem).get_operands()
        self._in_dtype = first["a"].dtype
        self._out_dtype = Problem.parse(self.weight._problem).get_operands()["out"].dtype
        self._has_sums = "out_sums" in first

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "_dtype" in state:
            return
        # The first release's, whose W4A8 layers quantised with F16 scales.
        product = Problem.parse(self.weight._problem)
        if (scale := product.get_operands().get("a_scale")) and scale.type == "f16":
            self._quantizer = _derive_quantizer(product)
        self._read_types()
        self._dtype = self._in_dtype

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "QuantLinear":
        """The buffers are bytes, so this notes the type that a weight would now have."""
        self._dtype = fn(torch.empty(0, dtype=self._dtype, device=self.weight.device)).dtype
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    @classmethod
    def from_float(
        cls, layer: torch.nn.Linear, scheme: str, **options: Unpack[SchemeOptions]
    ) -> "QuantLinear":
        """Rounds the layer's weight to nearest, on its own device."""
        made = cls(quantize_weight(layer.weight, scheme, bias=layer.bias, **options))
        return made.float() if layer.weight.dtype == torch.float32 else made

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
        dtype = torch.float16 if self._dtype == torch.float16 else torch.bfloat16
        options = spell({"act_dtype": dtype})
        if self._quantizer:
            find_kernel(self._quantizer, options).prepare(self.weight.device)
            options = ("act-scale-dtype=f32", *self._get_output_options(dtype))
        find_kernel(self.weight._problem, options).prepare(self.weight.device)

    def _get_output_options(self, dtype: torch.dtype) -> Words:
        """An output that had the input's type follows it."""
        follows = dtype != self._in_dtype == self._out_dtype
        return spell({"out_dtype": dtype}) if follows else ()

    def forward(self, x: Tensor) -> Tensor:
        dtype = get_autocast_dtype(x) or x.dtype
        if dtype == torch.float32 == self._dtype:
            return self._multiply(x, torch.bfloat16).float()
        if dtype not in (torch.bfloat16, torch.float16):
            raise TypeError(f"the input is {dtype}, but the layer is {self._dtype}")
        return self._multiply(x, dtype)

    def _multiply(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        if self._quantizer is None:
            return multiply(x, self.weight, act_dtype=dtype)[0]
        scale = None if self.input_scale is None else self.input_scale.view(torch.float32)
        options = {} if dtype == self._in_dtype else {"act_dtype": dtype}
        a = run_quantizer(self._quantizer, x.to(dtype), options, None, scale, self._has_sums)
        return multiply(a, self.weight, self._get_output_options(dtype))[0]

    def _load_from_state_dict(self, *arguments: Any) -> None:  # noqa: ANN401
        super()._load_from_state_dict(*arguments)
        # With `assign=True` it may lie anywhere in a mapped file.
        if self.input_scale is not None and self.input_scale.data_ptr() % torch.float32.itemsize:
            self.input_scale = self.input_scale.clone()

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}"
