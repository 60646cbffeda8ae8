"""A weight in the order that kernels read."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from qgemm._format import WeightFormat, WeightView, describe, find_difference
from qgemm._library import library
from qgemm._problem import Problem, to_buffers
from qgemm._texts import get_act_dtype
from qgemm._values import dequantize

_ALIGNMENT = 16
_GAP = -1
_SQUARE_COLUMNS = 16


def _find_flaw_in_order(order: Tensor, columns: int) -> str | None:
    """Kernels take a packed group index on trust."""
    expected = torch.arange(columns - len(order), columns).clamp(min=_GAP)
    if not torch.equal(order.sort().values, expected.to(order)):
        return "its 'b_group_index' does not name each column once"
    after_gaps = ((order[:-1] == _GAP) & (order[1:] != _GAP)).nonzero() + 1
    if (after_gaps % _SQUARE_COLUMNS).any():
        return "its 'b_group_index' has a gap inside a group"
    return None


def find_byte_nan(problem: Problem, tensors: Mapping[str, Tensor]) -> str | None:
    """Decoding would take one for a number. Packing refuses it, and leaves each in its byte."""
    if problem.weight["b"].layout == "plain":
        return None
    for name, operand in problem.plain_weight.items():
        sign = {"e4m3": 0x80, "e8m0": 0}.get(operand.type)
        tensor = tensors[name]
        if sign is not None and not tensor.is_meta and ((tensor | sign) == 0xFF).any():
            return f"its '{name}' has a NaN"
    return None


def keep_bytes(convert: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """For `Module._apply`. Unlike `to`, `Module.type` would convert integers too."""

    def kept(tensor: Tensor) -> Tensor:
        probe = convert(tensor.new_empty(0))
        return convert(tensor) if probe.dtype == tensor.dtype else tensor.to(probe.device)

    return kept


class PackedWeight(torch.nn.Module):
    """An N x K weight or a stack of them, with its scales and bias. It serves every M.

    Its buffers are bytes, so moving it to a device works and changing its type does nothing.
    """

    format: Tensor
    # That of the layer which holds it, as model code asks a linear layer's weight.
    dtype = torch.bfloat16
    # Transformers leaves such a weight as it is.
    _is_hf_initialized = True

    def __init__(
        self, problem: Problem, tensors: Mapping[str, Tensor] | None = None, device: str = "cpu"
    ) -> None:
        """Use `pack_weight`, `quantize_weight` or a `Checkpoint`."""
        super().__init__()
        self._set_format(WeightFormat(problem))
        self.shape = self._format.shape
        for name, size in self._format.sizes.items():
            data = tensors[name] if tensors else torch.zeros(size, dtype=torch.uint8, device=device)
            self.register_buffer(name, data)
        text = json.dumps(self._format._description).encode()
        self.register_buffer("format", data.new_tensor(list(text)))

    def _set_format(self, weight_format: WeightFormat) -> None:
        self._format = weight_format
        # All that a linear layer's call reads of it. Dynamo skips the guards of an unchanged
        # module only if they reach nothing but modules, dicts, tensors and literals.
        self._problem, self._names = weight_format._problem, tuple(weight_format.sizes)

    @property
    def device(self) -> torch.device:
        return self.format.device

    @property
    def is_cuda(self) -> bool:
        return self.format.is_cuda

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def requires_grad(self) -> bool:
        return False

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        if value:
            raise RuntimeError("a PackedWeight is frozen, and can have no gradient")

    def size(self, dim: int | None = None) -> torch.Size | int:
        return self.shape if dim is None else self.shape[dim]

    def numel(self) -> int:
        return self.shape.numel()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "PackedWeight":
        super()._apply(keep_bytes(fn), recurse)  # type: ignore[no-untyped-call]
        return self

    def __getattr__(self, name: str) -> Any:  # noqa: ANN401
        if name == "data":
            raise AttributeError(
                "a PackedWeight has no data that could be resized or take a merged adapter; "
                "skip its layer to keep it in floats, or dequantize() gives its values"
            )
        return super().__getattr__(name)

    def get_format(self) -> WeightFormat:
        return self._format

    def get_tensors(self) -> dict[str, Tensor]:
        """Its own bytes, which `get_format().view` takes back. Experts lie one after another."""
        return dict(zip(self._names, self._list_tensors(), strict=True))

    def _list_tensors(self) -> list[Tensor]:
        buffers: dict[str, Any] = self._buffers
        return [buffers[name] for name in self._names]

    def _get_bias(self) -> Tensor | None:
        if "bias" not in self._buffers:
            return None
        return self.get_buffer("bias").view(self._format._bias_dtype).view(self.shape[:-1])  # type: ignore[arg-type]

    def forward(self, use: Callable[[], Tensor]) -> Tensor:
        """An offloaded weight's bytes are present only in here, where accelerate hooks it."""
        return use()

    def copy_(self, other: "PackedWeight") -> "PackedWeight":
        """Takes a weight of the same format in place, so that CUDA graphs see it."""
        self.load_state_dict(other.state_dict())
        return self

    def dequantize(self) -> Tensor:
        """The values in float32, without the bias."""
        problem = Problem.parse(self._format._problem)
        packed = {name: each.cpu() for name, each in self.get_tensors().items()}
        packed.pop("bias", None)
        planes = []
        for expert in range(problem.weight["b"].planes):
            plain = {
                name: torch.empty(each.rows, each.columns, dtype=each.dtype, device="cpu")
                for name, each in problem.plain_weight.items()
            }
            library.qgemm_weight_unpack(
                problem.handle,
                expert,
                *to_buffers(problem.weight, packed),
                *to_buffers(problem.plain_weight, plain),
            )
            moved = {name: each.to(self.device) for name, each in plain.items()}
            planes.append(dequantize(problem.plain_weight, moved))
        return torch.stack(planes).view(self.shape)

    def __getstate__(self) -> dict[str, Any]:
        """The IR stands for the format, so that a pickle names no other class."""
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        del state["_format"], state["_names"]
        return state | {"_description": self._format._description}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may come from a version that packs in another order."""
        problem, description = Problem.parse(state.pop("_problem")), state.pop("_description")
        if describe(problem) != description:
            raise ValueError(f"this version cannot read a weight of {description}")
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._set_format(WeightFormat(problem))
        if flaw := find_byte_nan(problem, self.get_tensors()):
            raise ValueError(f"the packed weight cannot be used: {flaw}")

    def extra_repr(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self._format._description.items())

    def _find_mismatch(self, saved: Mapping[str, Tensor]) -> str | None:
        for name, ours in self._buffers.items():
            if name not in saved:
                return f"it lacks '{name}'"
            if ours is not None and saved[name].dtype != ours.dtype:
                return f"its '{name}' is {saved[name].dtype}, and not bytes"
        try:
            theirs = dict(json.loads(bytes(saved["format"].tolist())))
        except (TypeError, ValueError):
            return "its 'format' is damaged"
        if difference := find_difference(theirs, self._format._description):
            return difference
        for name, tensor in self.get_tensors().items():
            if saved[name].shape != tensor.shape:
                return f"its '{name}' has {saved[name].numel()} bytes, and not {len(tensor)}"
        if "b_group_index" in self._format.sizes:
            orders = saved["b_group_index"].clone().view(torch.int32)
            for order in orders.view(self.shape[:-2].numel(), -1):
                if flaw := _find_flaw_in_order(order, self.shape[-1]):
                    return flaw
        return find_byte_nan(Problem.parse(self._format._problem), saved)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:  # noqa: ANN401
        """Takes all of a saved weight or none of it."""
        saved = {
            key: state_dict[prefix + key] for key in self._buffers if prefix + key in state_dict
        }
        if saved and (mismatch := self._find_mismatch(saved)):
            others[-1].append(f"the packed weight '{prefix.rstrip('.')}' does not fit: {mismatch}")
        else:
            super()._load_from_state_dict(state_dict, prefix, *others)
            # With `assign=True` they may lie anywhere in a mapped file.
            for name, tensor in self.get_tensors().items():
                if tensor.data_ptr() % _ALIGNMENT or not tensor.is_contiguous():
                    self._buffers[name] = tensor.clone(memory_format=torch.contiguous_format)


Weight = PackedWeight | WeightView


def check_weight(name: str, weight: Weight) -> None:
    if not isinstance(weight, (PackedWeight, WeightView)):
        raise TypeError(f"{name} is a {type(weight).__name__}, but must be a PackedWeight")


def list_tensors_for(weight: Weight, dtype: torch.dtype) -> list[Tensor]:
    """For 16-bit activations of that type, which a weight that is not quantised must have too."""
    tensors = weight._list_tensors()
    if "b_scale" not in weight._names and dtype != (own := get_act_dtype(weight._problem)):
        tensors[0] = tensors[0].view(own).to(dtype)
    return tensors
