"""A linear layer with a quantised weight."""

import functools
import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from typing_extensions import Unpack

from qgemm._checkpoint import Checkpoint, StoredLayer
from qgemm._dense import describe_call, find_call, project
from qgemm._kernel import find_kernel
from qgemm._ops import get_autocast_dtype, is_eager
from qgemm._options import CheckpointOptions, SchemeOptions
from qgemm._packing import quantize_weight
from qgemm._problem import Problem
from qgemm._quantizers import derive_quantizer
from qgemm._texts import get_act_dtype
from qgemm._weight import PackedWeight, keep_bytes, list_tensors_for

_HALVES = torch.bfloat16, torch.float16


def _derive_quantizer(weight: PackedWeight) -> str | None:
    """It takes the type of the layer's output."""
    if weight._format._act_scale_dtype is None:
        return None
    out = Problem.parse(weight._format._problem).get_operands()["out"].dtype
    return derive_quantizer(
        weight._format._problem, out if out.itemsize == 2 else torch.bfloat16, 0
    )


def wrap_weight(weight: PackedWeight) -> StoredLayer:
    return StoredLayer(weight, _derive_quantizer(weight) if len(weight.shape) == 2 else None)


class _Bias(Tensor):
    """A view that is made anew at each use, so new `data` must be copied into it."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    _is_hf_initialized = True

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, values: Tensor) -> None:
        if values.shape != self.shape:
            raise ValueError(f"the bias is {list(self.shape)}, and cannot be {list(values.shape)}")
        self.copy_(values.detach())

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.clone()

    def __reduce_ex__(self, protocol: Any) -> Any:  # noqa: ANN401
        return self.clone().__reduce_ex__(protocol)


class QuantLinear(torch.nn.Linear):
    """A `torch.nn.Linear` with a frozen weight and bias. As one, PEFT can wrap it.

    8-bit activations are quantised on the way in. With 16-bit ones, gradients reach the input.
    """

    weight: PackedWeight  # type: ignore[assignment]
    input_scale: Tensor | None
    # Otherwise Transformers would initialise it as a new layer.
    _is_hf_initialized = True

    def __init__(self, weight: PackedWeight | StoredLayer) -> None:
        torch.nn.Module.__init__(self)
        layer = wrap_weight(weight) if isinstance(weight, PackedWeight) else weight
        if len(layer.weight.shape) != 2 or layer.weight._format._quantizes:
            raise ValueError("a QuantLinear has no experts and no quantised output; call matmul")
        self.weight = layer.weight
        self.in_features = layer.weight.shape[1]
        self.out_features = (
            Problem.parse(self.weight._format._problem).get_operands()["out"].columns
        )
        self._quantizer = layer.quantizer
        self.weight.dtype = self._dtype = get_act_dtype(self._quantizer or self.weight._problem)
        # As bytes, so that a change of the model's type does not round it.
        scale = layer.input_scale
        self.register_buffer("input_scale", None if scale is None else scale.view(torch.uint8))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        # The first release's has none, and its W4A8 layers quantised with F16 scales.
        if "_dtype" not in state:
            if self.weight._format._act_scale_dtype == torch.float16:
                self._quantizer = _derive_quantizer(self.weight)
            self._dtype = get_act_dtype(self._quantizer or self.weight._problem)
        self.weight.dtype = self._dtype

    @property
    def bias(self) -> Tensor | None:  # type: ignore[override]
        """A view of the one that is packed with the weight."""
        bias = self.weight._get_bias()
        return bias if bias is None or torch.compiler.is_compiling() else bias.as_subclass(_Bias)

    def reset_parameters(self) -> None:
        """It has none."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "QuantLinear":
        """The buffers are bytes, so this notes the type that a weight would now have."""
        self._dtype = fn(torch.empty(0, dtype=self._dtype, device=self.weight.device)).dtype
        self.weight.dtype = self._dtype
        super()._apply(keep_bytes(fn), recurse)  # type: ignore[no-untyped-call]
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
        problem, *_ = describe_call(self.weight._problem, self._quantizer, dtype)
        find_kernel(problem).prepare(self.weight.device)

    def forward(self, x: Tensor) -> Tensor:
        given = x.dtype
        half = dtype = get_autocast_dtype(x) or given
        if dtype not in _HALVES:
            if not dtype == torch.float32 == self._dtype:
                raise TypeError(f"the input is {dtype}, but the layer is {self._dtype}")
            half = torch.bfloat16
        if given is not half:
            x = x.to(half)
        # Attributes that Module looks up take a microsecond each.
        weight: PackedWeight = self._modules["weight"]  # type: ignore[assignment]
        # Dynamo notices a later hook only on a method that it has traced.
        if is_dynamo_compiling() or "forward" in weight.__dict__:
            y = weight.forward(functools.partial(self._multiply, x, weight, half))
        else:
            y = self._multiply(x, weight, half)
        return y if dtype is half else y.float()

    def _multiply(self, x: Tensor, weight: PackedWeight, dtype: torch.dtype) -> Tensor:
        tensors = list_tensors_for(weight, dtype)
        if is_eager():
            call = find_call(weight._problem, self._quantizer, dtype)
            others = self._add_scales(call.names, tensors) if call.names else tensors
            return call.multiply(x, others)
        problem, names, reverse = describe_call(weight._problem, self._quantizer, dtype)
        return project(problem, names, reverse, x, self._add_scales(names, tensors))

    def _add_scales(self, names: tuple[str, ...], tensors: list[Tensor]) -> list[Tensor]:
        buffers: dict[str, Any] = self._buffers
        return [buffers["input_scale"] for _ in names] + tensors

    def _load_from_state_dict(self, *arguments: Any) -> None:  # noqa: ANN401
        super()._load_from_state_dict(*arguments)
        # With `assign=True` it may lie anywhere in a mapped file.
        if self.input_scale is not None and self.input_scale.data_ptr() % torch.float32.itemsize:
            self.input_scale = self.input_scale.clone()

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}"


class GroupedLinear(torch.nn.ModuleList):
    """From [..., groups, K] to [..., groups, N], with a layer for each group."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack(
            [layer(part) for layer, part in zip(self, x.unbind(-2), strict=True)], -2
        )


class ScaledActivation(torch.nn.Module):
    """AWQ's, where no layer before it could take the scales."""

    def __init__(self, activation: torch.nn.Module, scales: Tensor) -> None:
        super().__init__()
        self.act = activation
        self.scales = torch.nn.Parameter(scales, requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.act(x)
        return y / self.scales.to(y.dtype)
