"""The routed experts of an MoE layer, as a module."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from qgemm._checkpoint import StoredLayer
from qgemm._moe import moe
from qgemm._ops import get_autocast_dtype
from qgemm._weight import keep_bytes

# The options of `moe` that say what its activation is.
Form = dict[str, Any]


def _activate(y: Tensor, form: Form) -> Tensor:
    """As docs/moe.md has it."""
    name, limit = form["activation"], form.get("limit") or torch.inf
    if name == "relu2":
        return y.relu().square()
    gate, up = (y[..., ::2], y[..., 1::2]) if "order" in form else y.chunk(2, -1)
    if name == "geglu":
        return F.gelu(gate, approximate="tanh") * up
    up = up.clamp(-limit, limit)
    if name == "swiglu-step":
        return F.silu(gate).clamp(max=limit) * up
    gate = gate.clamp(max=limit)
    return (
        gate * torch.sigmoid(float(form.get("alpha", 1)) * gate) * (up + float(form.get("beta", 0)))
    )


def _list_forms(numbers: list[float]) -> Iterator[Form]:
    yield from ({"activation": name} for name in ("swiglu", "geglu", "relu2"))
    for name, limit in product(("swiglu", "swiglu-step"), numbers):
        yield {"activation": name, "limit": limit}
    for limit, alpha, order in product(numbers, numbers, ({}, {"order": "interleaved"})):
        yield {"activation": "swiglu", "limit": limit, "alpha": alpha, "beta": 1.0, **order}


def find_form(activation: Callable[[Tensor], Tensor], constants: Iterable[object]) -> Form | None:
    """The one that gives the same values, from far below 1 to far above any limit."""
    numbers = [float(c) for c in constants if type(c) in (int, float) and 0 < c < torch.inf]  # type: ignore[arg-type, operator]
    draws = torch.randn(
        2, 64, 64, dtype=torch.float32, device="cpu", generator=torch.Generator().manual_seed(0)
    )
    y = draws[0] * (2 * draws[1]).exp()
    expected = activation(y)
    for form in _list_forms(numbers):
        found = _activate(y, form)
        if found.shape == expected.shape and torch.allclose(found, expected, rtol=1e-4, atol=1e-4):
            return form
    return None


class QuantExperts(torch.nn.Module):
    """`moe` with frozen weights, called as Transformers calls its experts. It has no gradient."""

    def __init__(self, gate_up: StoredLayer, down: StoredLayer, form: Mapping[str, Any]) -> None:
        super().__init__()
        self.gate_up, self.down, self._form = gate_up.weight, down.weight, dict(form)
        # As bytes, so that a change of the model's type does not round them.
        for name, scale in ("gate_up", gate_up.input_scale), ("down", down.input_scale):
            self.register_buffer(
                f"{name}_scale", None if scale is None else scale.view(torch.uint8)
            )

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        dtype = get_autocast_dtype(hidden_states) or hidden_states.dtype
        x = hidden_states.to(torch.bfloat16 if dtype == torch.float32 else dtype)
        first, second = (
            None if scale is None else scale.view(torch.float32) for scale in self._buffers.values()
        )

        def run() -> Tensor:
            weights = top_k_weights, self.gate_up, self.down
            return moe(x, top_k_index, *weights, static_scales=(first, second), **self._form)

        return self.gate_up.forward(lambda: self.down.forward(run)).to(hidden_states.dtype)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "QuantExperts":
        super()._apply(keep_bytes(fn), recurse)  # type: ignore[no-untyped-call]
        return self

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:  # noqa: ANN401
        """PEFT loads without `strict`, and would drop an adapter for each expert's own layers."""
        if any(key.startswith(prefix) and ".lora_" in key for key in state_dict):
            others[-1].append(f"the quantised experts '{prefix.rstrip('.')}' take no adapter")
        super()._load_from_state_dict(state_dict, prefix, *others)

    def extra_repr(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self._form.items())
