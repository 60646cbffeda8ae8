"""Launching a problem's kernels on tensors."""

import ctypes
import functools
import math
import os
import struct
import threading
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from qgemm._library import LAUNCH_AUTO, SIMULATOR, WORKSPACE, create, library, to_list
from qgemm._matrix import PROBES, Matrix, View, may_overlap
from qgemm._problem import Problem

# The operands that are no weights, by name.
Inputs = Mapping[str, Tensor]
# Where the caller wants each result, if anywhere. Empty for none of them.
Targets = Sequence[Tensor | None]
# A caller's scratch bytes, or a function that gives at least so many.
Workspace = Tensor | Callable[[int], Tensor]

_pack_view = struct.Struct("iPqq").pack


def get_stream(device: torch.device) -> int | None:
    # The public way builds a Stream object, which takes longer than the launch.
    return None if device.index is None else torch._C._cuda_getCurrentRawStream(device.index)


@functools.lru_cache(maxsize=1 << 14)
def count_workspace(layer: int, m: int) -> tuple[int, int]:
    """Its bytes, and how many of the first must be zero."""
    size, zeroed = ctypes.c_size_t(), ctypes.c_size_t()
    library.qgemm_layer_workspace_size(layer, m, ctypes.byref(size))
    library.qgemm_layer_zeroed_size(layer, m, ctypes.byref(zeroed))
    return size.value, zeroed.value


def _take_workspace(given: Workspace, size: int, busy: list[Tensor]) -> Tensor:
    workspace = given if isinstance(given, Tensor) else given(size)
    if not isinstance(workspace, Tensor) or workspace.dtype != torch.uint8 or workspace.ndim != 1:
        raise TypeError("the workspace must be a vector of torch.uint8")
    if workspace.device != busy[0].device:
        raise ValueError(f"a is on {busy[0].device}, but the workspace is on {workspace.device}")
    if len(workspace) < size or not workspace.is_contiguous():
        raise ValueError(f"the workspace has {len(workspace)} bytes, but needs {size} in a row")
    if may_overlap(workspace[:size], busy):
        raise ValueError("the workspace overlaps an operand")
    return workspace


def check_target(
    target: Tensor, shape: Sequence[int], dtype: torch.dtype, device: torch.device
) -> None:
    if not isinstance(target, Tensor):
        raise TypeError(f"out is a {type(target).__name__}, but must be a tensor")
    if target.dtype != dtype:
        raise TypeError(f"out is {target.dtype}, but must be {dtype}")
    if target.shape != shape:
        raise ValueError(f"out has shape {list(target.shape)}, but must have {list(shape)}")
    if target.device != device:
        raise ValueError(f"a is on {device}, but out is on {target.device}")


class Kernel:
    """A problem, with its kernels for each device that it has met."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        short, long = map(problem.get_operands, PROBES)
        arguments, results = problem.signature
        inputs = [name for name in arguments if not short[name].is_weight]
        self._inputs = {name: Matrix(short[name], long[name]) for name in inputs}
        self._outputs = [Matrix(short[name], long[name]) for name in results]
        # The input whose leading axes are M's. A lone route or combine has its tokens in the ids.
        has_tokens = "a" in inputs and (self._inputs["a"].slots == 1 or "ids" not in inputs)
        self._lead = self._inputs["a" if has_tokens else "ids"]
        self._others = [each for each in self._inputs.values() if each is not self._lead]
        # Whether contiguous tensors suit that input and the results.
        self.is_dense = all(each.is_dense for each in (self._lead, *self._outputs))
        self._is_masked = problem.grouping == "masked"
        self._weight = list(problem.weight.values())
        # Handles that are never destroyed, since a CUDA graph may hold their kernels.
        self.layers: dict[torch.device, int] = {}
        self._preparing = threading.Lock()

    def prepare(self, device: torch.device) -> int:
        if device.type not in ("cuda", "cpu"):
            raise ValueError(f"qgemm runs on cuda and cpu, but the tensors are on {device}")
        with self._preparing:
            if device not in self.layers:
                tuning = os.environ.get("QGEMM_TUNING_FILE")
                handle = create(
                    library.qgemm_layer_prepare,
                    self.problem.handle,
                    device.index if device.type == "cuda" else SIMULATOR,
                    to_list([f"tuning-file={tuning}"] if tuning and self._weight else []),
                )
                self.layers[device] = handle.value or 0
            return self.layers[device]

    def check(self, inputs: Inputs, weight: Sequence[Tensor]) -> tuple[Sequence[int], int]:
        """Returns M's axes, and M."""
        ours = self._lead
        lead, a = ours.name, inputs[ours.name]
        shape, device = a.shape, a.device
        if a.dtype != ours.dtype:
            raise TypeError(f"{lead} is {a.dtype}, but must be {ours.dtype}")
        if not shape or shape[-1] != ours.columns:
            raise ValueError(f"{lead} has shape {list(shape)}, but must end in {ours.columns}")
        axes = shape[:-1]
        if self._is_masked and (len(axes) != 2 or axes[0] != ours.planes):
            raise ValueError(
                f"a has shape {list(shape)}, but masked experts need "
                f"[{ours.planes}, M, {ours.columns}]"
            )
        m = axes[1] if self._is_masked else math.prod(axes)
        if inputs.keys() != self._inputs.keys():
            name = min(inputs.keys() ^ self._inputs.keys())
            raise ValueError(f"this operation {'takes no' if name in inputs else 'needs'} {name}")
        for matrix in self._others:
            tensor = inputs[matrix.name]
            if tensor.device != device:
                raise ValueError(f"{lead} is on {device}, but {matrix.name} is on {tensor.device}")
            matrix.check(tensor, axes, m)
        for tensor in weight:
            if tensor.device != device:
                raise ValueError(f"{lead} is on {device}, but the weight is on {tensor.device}")
        return axes, m

    def allocate(self, inputs: Inputs, axes: Sequence[int]) -> list[Tensor]:
        like = inputs[self._lead.name]
        return [matrix.allocate(like, axes, self._is_masked) for matrix in self._outputs]

    def _place_target(
        self, matrix: Matrix, target: Tensor, axes: Sequence[int], m: int, busy: list[Tensor]
    ) -> View | None:
        """None unless a kernel can write it, and nothing else of the launch lies there."""
        check_target(target, matrix.get_shape(axes, self._is_masked), matrix.dtype, busy[0].device)
        if may_overlap(target, busy):
            return None
        placed, view = matrix.place(target, m)
        if placed.data_ptr() != target.data_ptr():
            return None
        busy.append(target)
        torch.autograd.graph.increment_version(target)
        return view

    def run(
        self,
        inputs: Inputs,
        weight: Sequence[Tensor],
        expected_m: int,
        targets: Targets = (),
        workspace: Workspace | None = None,
    ) -> list[Tensor]:
        """Returns the results, of which only some may be their targets.

        `weight` may end in a bias that the problem does not use.
        """
        axes, m = self.check(inputs, weight)
        if m == 0:
            # A route's counts and a tensor's scale have values even so.
            return [output.zero_() for output in self.allocate(inputs, axes)]
        a = inputs[self._lead.name]
        device = a.device
        layer = self.layers.get(device) or self.prepare(device)

        # Copies must outlive the launch.
        views, held = [], []
        for name, matrix in self._inputs.items():
            placed, view = matrix.place(inputs[name], m)
            held.append(placed)
            views.append(_pack_view(matrix.code, *view))
        for operand, tensor in zip(self._weight, weight, strict=False):
            if tensor.nbytes != operand.bytes or not tensor.is_contiguous():
                raise ValueError(f"{operand.name} must be {operand.bytes} contiguous bytes")
            if tensor.data_ptr() % operand.alignment:
                # As in a file that is mapped.
                tensor = tensor.clone()
                held.append(tensor)
            views.append(_pack_view(operand.operand, tensor.data_ptr(), 0, 0))
        outputs, busy = [], [*held, *weight] if targets else held
        for index, matrix in enumerate(self._outputs):
            output = targets[index] if targets else None
            found = None if output is None else self._place_target(matrix, output, axes, m, busy)
            if output is None or found is None:
                output = matrix.allocate(a, axes, self._is_masked)
                found = output.data_ptr(), 0, 0
            outputs.append(output)
            views.append(_pack_view(matrix.code, *found))
        size, zeroed = count_workspace(layer, m)
        if size:
            if workspace is None:
                # One for each call is right on any stream and in any graph.
                scratch = a.new_empty(size, dtype=torch.uint8)
            else:
                scratch = _take_workspace(workspace, size, [*held, *weight, *outputs])
            if zeroed:
                scratch[:zeroed].zero_()
            views.append(_pack_view(WORKSPACE, scratch.data_ptr(), 0, 0))

        library.qgemm_layer_launch(
            layer, m, expected_m, b"".join(views), len(views), LAUNCH_AUTO, get_stream(device)
        )
        return outputs


@functools.cache
def _get_kernel(text: str) -> Kernel:
    return Kernel(Problem.parse(text))


@functools.cache
def find_kernel(problem: str) -> Kernel:
    """Texts that print alike share one."""
    return _get_kernel(Problem.parse(problem).text)
