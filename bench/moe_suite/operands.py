"""A layer's random operands, which every process draws alike, and the check of its output."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from qgemm_suite.errors import RunError

from .cases import Batch, Model

# So many experts differ, and the rest repeat them. A prime, so that a wrong index shows.
DISTINCT = 7
# The relative error of a token, in 16 bits and where e4m3 rounds the inputs of both GEMMs.
BOUND, FP8_BOUND = 0.02, 0.1

_E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


@dataclass(frozen=True)
class Weight:
    """The distinct experts of one GEMM, as a checkpoint stores them."""

    codes: Tensor
    scale: Tensor
    bias: Tensor | None
    # What they stand for, in float32.
    values: Tensor

    def multiply(self, x: Tensor, expert: int) -> Tensor:
        return x @ self.values[expert].T + (0 if self.bias is None else self.bias[expert])


def repeat(stack: Tensor, experts: int) -> Tensor:
    """Gives every expert one of the distinct ones."""
    return torch.cat([stack] * math.ceil(experts / DISTINCT))[:experts]


def _draw_weight(model: Model, n: int, k: int) -> Weight:
    """Its products are about as large as its inputs."""
    if model.scheme == "fp8-block":
        codes = (64 * torch.randn(DISTINCT, n, k)).clamp(-448, 448).to(torch.float8_e4m3fn)
        scale = (0.5 + torch.rand(DISTINCT, n // 128, k // 128)) / (64 * math.sqrt(k))
        values = codes.float() * scale.repeat_interleave(128, 1).repeat_interleave(128, 2)
    else:
        nibbles = torch.randint(1, 16, (DISTINCT, n, k), dtype=torch.uint8)
        codes = nibbles[..., ::2] | nibbles[..., 1::2] << 4
        if model.scheme == "w4a16":
            codes = codes.view(torch.int32)
            scale = ((0.5 + torch.rand(DISTINCT, n, k // 128)) / (4 * math.sqrt(k))).bfloat16()
            values = (nibbles.float() - 8) * scale.repeat_interleave(128, 2)
        else:
            exponents = torch.randint(3, (DISTINCT, n, k // 32)) - round(math.log2(8 * k**0.5))
            scale = (exponents + 127).to(torch.uint8)
            table = torch.tensor([*_E2M1, *(-each for each in _E2M1)])
            values = table[nibbles.int()] * (2.0**exponents).repeat_interleave(32, 2)
    bias = (torch.randn(DISTINCT, n) / 4).bfloat16() if model.is_gpt_oss else None
    return Weight(codes, scale, bias, values)


@dataclass(frozen=True)
class Routing:
    ids: Tensor
    weights: Tensor


class Operands:
    def __init__(self, model: Model, device: torch.device) -> None:
        self.model, self.device = model, device
        torch.manual_seed(0)
        with device:
            self.gate_up = _draw_weight(model, 2 * model.inner, model.hidden)
            self.down = _draw_weight(model, model.hidden, model.inner)

    def draw_batch(self, batch: Batch, layers: int) -> tuple[Tensor, list[Routing]]:
        """The tokens, and each layer's routing of them."""
        model = self.model
        torch.manual_seed(batch.tokens)
        with self.device:
            x, routings = torch.randn(batch.tokens, model.hidden).bfloat16(), []
            for _ in range(layers):
                odds = (1.0 + torch.randperm(model.experts)) ** -float(batch.is_skewed)
                ids = odds.expand(batch.tokens, -1).multinomial(model.top_k)
                weights = 0.5 + torch.rand(ids.shape)
                routings.append(Routing(ids.int(), weights / weights.sum(1, keepdim=True)))
        return x, routings

    def _activate(self, y: Tensor) -> Tensor:
        gate, up = (y[:, ::2], y[:, 1::2]) if self.model.is_gpt_oss else y.chunk(2, 1)
        if limit := self.model.limit:
            gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
        if self.model.is_gpt_oss:
            return gate * torch.sigmoid(1.702 * gate) * (up + 1)
        return F.silu(gate) * up

    def check(self, x: Tensor, routing: Routing, output: Tensor) -> None:
        """Holds every token to float32."""
        right = torch.zeros_like(x, dtype=torch.float32)
        for expert in range(DISTINCT):
            shares = (routing.weights * (routing.ids % DISTINCT == expert)).sum(1, keepdim=True)
            inner = self._activate(self.gate_up.multiply(x.float(), expert))
            right += shares * self.down.multiply(inner, expert)
        errors = (output - right).norm(dim=1) / right.norm(dim=1)
        bound = FP8_BOUND if "fp8" in self.model.scheme else BOUND
        if wrong := int((~(errors <= bound)).sum()):
            raise RunError(f"wrong in {wrong} of {len(x)} tokens, by up to {errors.max():.2g}")
