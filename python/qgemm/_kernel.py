"""Launching a problem's kernels on tensors."""

import ctypes
import functools
import math
import os
import struct
import threading
from collections.abc import Sequence

import torch

from qgemm._library import LAUNCH_DEPENDENT, SIMULATOR, WORKSPACE, create, library, to_list
from qgemm._matrix import PROBES, Matrix
from qgemm._options import spell
from qgemm._problem import Problem

# The operands besides A that come with each call, in the order in which `run` takes them.
EXTRAS = ("a_scale", "a_zero", "a_sums", "groups", "given_scale")
Extras = Sequence[torch.Tensor | None]
# Options, as the C API takes them.
Words = tuple[str, ...]
NO_EXTRAS: Extras = (None,) * len(EXTRAS)

_SCALE_TYPES = (torch.float32, torch.bfloat16, torch.float16)
_pack_view = struct.Struct("iPqq").pack
_preparing = threading.Lock()


def _get_stream(index: int) -> int:
    # The public way builds a Stream object, which takes longer than the launch.
    return torch._C._cuda_getCurrentRawStream(index)


@functools.lru_cache(maxsize=1 << 14)
def _count_workspace(layer: int, m: int) -> int:
    size = ctypes.c_size_t()
    library.qgemm_layer_workspace_size(layer, m, ctypes.byref(size))
    return size.value


def _is_unchanged(tensor: torch.Tensor) -> bool:
    """Whether nothing has written it since its last launch, as far as PyTorch knows."""
    version = id(tensor), 0 if tensor.is_inference() else tensor._version
    seen = tensor.__dict__.get("_qgemm_version")
    tensor.__dict__["_qgemm_version"] = version
    return seen == version


class Kernel:
    """A problem, with its kernels for each device that it has met."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        short, long = map(problem.get_operands, PROBES)
        matrices = {
            name: Matrix(operand, long[name])
            for name, operand in short.items()
            if not operand.is_weight
        }
        self.a = matrices["a"]
        self.outputs = [each for name, each in matrices.items() if name.startswith("out")]
        self.is_masked = "groups" in matrices and matrices["groups"].height == 0
        self._extras = [matrices.get(name) for name in EXTRAS]
        self._has_extras = any(self._extras)
        self._weight = list(problem.weight.values())
        # Handles that are never destroyed, since a CUDA graph may hold their kernels.
        self._layers: dict[torch.device, int] = {}

    def prepare(self, device: torch.device) -> int:
        if device.type not in ("cuda", "cpu"):
            raise ValueError(f"qgemm runs on cuda and cpu, but the tensors are on {device}")
        with _preparing:
            if device not in self._layers:
                tuning = os.environ.get("QGEMM_TUNING_FILE")
                handle = create(
                    library.qgemm_layer_prepare,
                    self.problem.handle,
                    device.index if device.type == "cuda" else SIMULATOR,
                    to_list([f"tuning-file={tuning}"] if tuning and self._weight else []),
                )
                self._layers[device] = handle.value or 0
            return self._layers[device]

    def list_changes_for(self, a_scale: torch.Tensor) -> Words:
        """The options under which the same weight takes such a scale."""
        ours = self._extras[0]
        if ours is None:
            return ()
        changes: dict[str, object] = {}
        if a_scale.dtype != ours.dtype and a_scale.dtype in _SCALE_TYPES:
            changes["act_scale_dtype"] = a_scale.dtype
        if ours.height == 0 and ours.columns == 1 and a_scale.numel() != ours.planes:
            changes["act_granularity"] = "token"
        return spell(changes)

    def _check_extras(
        self, extras: Extras, device: torch.device, axes: Sequence[int], m: int
    ) -> None:
        for name, matrix, tensor in zip(EXTRAS, self._extras, extras, strict=True):
            if matrix is None and tensor is None:
                continue
            if matrix is None or tensor is None:
                raise ValueError(f"this operation {'needs' if matrix else 'takes no'} {name}")
            if tensor.device != device:
                raise ValueError(f"a is on {device}, but {name} is on {tensor.device}")
            matrix.check(tensor, axes, m)

    def check(
        self, a: torch.Tensor, extras: Extras, weight: Sequence[torch.Tensor]
    ) -> tuple[Sequence[int], int]:
        """Returns A's leading axes, and M."""
        shape, device = a.shape, a.device
        if a.dtype != self.a.dtype:
            raise TypeError(f"a is {a.dtype}, but must be {self.a.dtype}")
        if not shape or shape[-1] != self.a.columns:
            raise ValueError(f"a has shape {list(shape)}, but must end in {self.a.columns}")
        axes = shape[:-1]
        if self.is_masked and (len(axes) != 2 or axes[0] != self.a.planes):
            raise ValueError(
                f"a has shape {list(shape)}, but masked experts need "
                f"[{self.a.planes}, M, {self.a.columns}]"
            )
        m = axes[1] if self.is_masked else math.prod(axes)
        if self._has_extras or extras is not NO_EXTRAS:
            self._check_extras(extras, device, axes, m)
        for tensor in weight:
            if tensor.device != device:
                raise ValueError(f"a is on {device}, but the weight is on {tensor.device}")
        return axes, m

    def allocate(self, a: torch.Tensor, axes: Sequence[int]) -> list[torch.Tensor]:
        return [matrix.allocate(a, axes, self.is_masked) for matrix in self.outputs]

    def run(
        self, a: torch.Tensor, extras: Extras, weight: Sequence[torch.Tensor], expected_m: int
    ) -> list[torch.Tensor]:
        """`weight` may end in a bias that the problem does not use."""
        axes, m = self.check(a, extras, weight)
        outputs = self.allocate(a, axes)
        if m == 0:
            return outputs
        device = a.device
        layer = self._layers.get(device) or self.prepare(device)

        placed, view = self.a.place(a, m)
        views = [_pack_view(self.a.code, *view)]
        # Copies must outlive the launch.
        held = [placed]
        for matrix, tensor in zip(self._extras, extras, strict=True) if self._has_extras else ():
            if matrix is not None and tensor is not None:
                placed, view = matrix.place(tensor, m)
                held.append(placed)
                views.append(_pack_view(matrix.code, *view))
        flags = LAUNCH_DEPENDENT
        for operand, tensor in zip(self._weight, weight, strict=False):
            if tensor.nbytes != operand.bytes or not tensor.is_contiguous():
                raise ValueError(f"{operand.name} must be {operand.bytes} contiguous bytes")
            if tensor.data_ptr() % operand.alignment:
                # As in a file that is mapped.
                tensor = tensor.clone()
                held.append(tensor)
            if not _is_unchanged(tensor):
                # A dependent launch reads its weight while the kernel before it runs.
                flags = 0
            views.append(_pack_view(operand.operand, tensor.data_ptr(), 0, 0))
        for matrix, tensor in zip(self.outputs, outputs, strict=True):
            views.append(_pack_view(matrix.code, tensor.data_ptr(), 0, 0))
        if size := _count_workspace(layer, m):
            # One for each call is right on any stream and in any graph.
            held.append(a.new_zeros(size, dtype=torch.uint8))
            views.append(_pack_view(WORKSPACE, held[-1].data_ptr(), 0, 0))

        stream = None if device.index is None else _get_stream(device.index)
        library.qgemm_layer_launch(layer, m, expected_m, b"".join(views), len(views), flags, stream)
        return outputs


@functools.cache
def _get_kernel(text: str) -> Kernel:
    return Kernel(Problem.parse(text))


@functools.cache
def find_kernel(problem: str, options: Words = (), width: int = 0) -> Kernel:
    """`problem` is IR; or with a `width`, a scheme that has no product."""
    made = Problem.create(problem, 0, width, options) if width else Problem.parse(problem, *options)
    return _get_kernel(made.text)
