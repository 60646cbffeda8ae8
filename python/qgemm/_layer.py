"""Any function in the `qgemm` dialect, of one kernel or several, on tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from qgemm._format import WeightView, describe, find_difference
from qgemm._kernel import Workspace, find_kernel
from qgemm._ops import launch
from qgemm._problem import Problem
from qgemm._weight import PackedWeight, Weight


class Layer:
    """Called with the function's arguments, in order. It returns a tensor, or a tuple of several.

    One `PackedWeight` stands for all of a GEMM's weight and bias, where the first of them is.
    """

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f"a Layer takes a function's text, and not a {type(text).__name__}")
        problem = Problem.parse(text)
        operands, (arguments, results) = problem.get_operands(), problem.signature
        self.text = problem.text
        self._results = len(results)
        # For each argument: an operand's name, or a GEMM's index.
        slots = (operands[name].index if operands[name].is_weight else name for name in arguments)
        self._slots = tuple(dict.fromkeys(slots))
        gemms = sorted(slot for slot in self._slots if isinstance(slot, int))
        self._formats = {gemm: describe(problem, gemm) for gemm in gemms}

    def prepare(self, device: torch.device | str) -> None:
        """Compiles or loads the kernels for every M now, and not in the first call."""
        find_kernel(self.text).prepare(torch.empty(0, device=device).device)

    def __call__(
        self,
        *arguments: Tensor | Weight,
        out: Tensor | Sequence[Tensor | None] | None = None,
        expected_m: int = 0,
        workspace: Workspace | None = None,
    ) -> Tensor | tuple[Tensor, ...]:
        if len(arguments) != len(self._slots):
            names = ", ".join(slot if isinstance(slot, str) else "a weight" for slot in self._slots)
            raise TypeError(
                f"the layer takes {len(self._slots)} arguments ({names}), and not {len(arguments)}"
            )
        inputs, weights = {}, {}
        for index, (slot, given) in enumerate(zip(self._slots, arguments, strict=True)):
            if isinstance(slot, str) and isinstance(given, Tensor):
                inputs[slot] = given
            elif isinstance(slot, int) and isinstance(given, (PackedWeight, WeightView)):
                found = given._format._description
                if found != self._formats[slot]:
                    difference = find_difference(found, self._formats[slot])
                    raise ValueError(f"argument {index} does not fit its GEMM: {difference}")
                weights[slot] = given._list_tensors()
            else:
                wanted = "tensor" if isinstance(slot, str) else "PackedWeight"
                raise TypeError(
                    f"argument {index} is a {type(given).__name__}, but must be a {wanted}"
                )
        targets = () if out is None else (out,) if isinstance(out, Tensor) else tuple(out)
        if out is not None and len(targets) != self._results:
            raise ValueError(f"out has {len(targets)} tensors, but the layer gives {self._results}")
        tensors = [tensor for gemm in self._formats for tensor in weights[gemm]]
        results = launch(
            self.text, inputs, tensors, expected_m, targets=targets, workspace=workspace
        )
        return results[0] if self._results == 1 else tuple(results)
