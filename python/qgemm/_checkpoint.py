"""A quantised model on disk, through the library's reader."""

import ctypes
import os
import warnings
import weakref
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from typing_extensions import Unpack

from qgemm._library import (
    ALL_LAYERS,
    ALL_TENSORS,
    QUANTIZED_LAYERS,
    STACKS,
    Activations,
    create,
    encode,
    library,
    to_list,
)
from qgemm._options import CheckpointOptions, spell
from qgemm._problem import Problem, to_buffers
from qgemm._weight import PackedWeight


@dataclass
class StoredLayer:
    weight: PackedWeight
    # The IR of the activations' quantiser, and its static scale.
    quantizer: str | None = None
    input_scale: Tensor | None = None


def _to_tensor(activations: Activations) -> Tensor | None:
    values = [activations.scale, activations.zero][: 1 + activations.asymmetric]
    return torch.tensor(values, dtype=torch.float32, device="cpu") if activations.scale else None


class Checkpoint:
    """A folder with config.json and safetensors files. docs/checkpoints.md has the formats."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._handle = create(library.qgemm_checkpoint_open, encode(folder))
        weakref.finalize(self, library.qgemm_checkpoint_close, self._handle)
        self._notes: set[bytes] = set()
        self._files: dict[str, Any] = {}

    def list_layers(self, *, quantized_only: bool = False) -> list[str]:
        """Their names, whether or not they are supported."""
        return self._list(QUANTIZED_LAYERS if quantized_only else ALL_LAYERS)

    def list_stacks(self) -> list[str]:
        """The stacks of experts. "experts.w1" is that of "experts.0.w1" and the others."""
        return self._list(STACKS)

    def _list_tensors(self) -> list[str]:
        return self._list(ALL_TENSORS)

    def _list(self, which: int) -> list[str]:
        names, count = ctypes.POINTER(ctypes.c_char_p)(), ctypes.c_size_t()
        library.qgemm_checkpoint_names(self._handle, which, *map(ctypes.byref, (names, count)))
        return [os.fsdecode(name) for name in names[: count.value]]

    def load_weight(self, name: str, **options: Unpack[CheckpointOptions]) -> PackedWeight:
        """A layer's weight and bias, packed on the CPU.

        `name` may be a stack's, or join layers along N, as in "mlp.gate_proj+up_proj".
        """
        return self._load_layer(name, options).weight

    def load_static_scale(self, name: str, **options: Unpack[CheckpointOptions]) -> Tensor | None:
        """That of the layer's activations, as `moe` and the quantisers take it."""
        return _to_tensor(self._describe_input(name, options))

    def _describe_input(self, name: str, options: CheckpointOptions) -> Activations:
        activations = Activations()
        library.qgemm_checkpoint_activations(
            self._handle, encode(name), to_list(spell(options)), ctypes.byref(activations)
        )
        return activations

    def _load_layer(
        self, name: str, options: CheckpointOptions, is_empty: bool = False
    ) -> StoredLayer:
        """If `is_empty`, its weight is on the meta device."""
        activations = self._describe_input(name, options)
        note = activations.note
        if note and note not in self._notes and not options.get("weight_only"):
            self._notes.add(note)
            warnings.warn(note.decode(), stacklevel=3)
        which = self._handle, encode(name), to_list(spell(options))
        gemm, quantizer, scale = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_float()
        library.qgemm_checkpoint_problem(*which, *map(ctypes.byref, (gemm, quantizer, scale)))
        problem = Problem(gemm)
        layer = StoredLayer(
            PackedWeight(problem, device="meta" if is_empty else "cpu"),
            Problem(quantizer).text if quantizer else None,
            _to_tensor(activations),
        )
        if not is_empty:
            targets = to_buffers(problem.weight, layer.weight.get_tensors())
            library.qgemm_checkpoint_pack(*which, problem.handle, *targets, None)
        return layer

    def _read_tensor(self, name: str) -> Tensor:
        """It maps the file, and so reads only what is used."""
        from safetensors import safe_open

        found = ctypes.c_char_p()
        library.qgemm_checkpoint_file(self._handle, encode(name), ctypes.byref(found))
        if (path := os.fsdecode(found.value or b"")) not in self._files:
            self._files[path] = safe_open(path, "pt")
        tensor: Tensor = self._files[path].get_tensor(name)
        if tensor.is_floating_point() and tensor.itemsize == 1:
            raise ValueError(f"tensor {name!r} is {tensor.dtype}, but its layer is not quantised")
        return tensor
