"""The MoE layers that are timed, and the batches that each is given."""

import math
from dataclasses import dataclass, replace

from qgemm_suite.stopwatch import ROTATION_BYTES

# Each scheme's bits for a weight, and the back ends of vLLM that may be the fastest for it.
_SCHEMES = {
    "w4a16": (4, ("humming", "marlin")),
    "fp8-block": (8, ("triton", "humming", "marlin")),
    "mxfp4-a16": (4, ("triton", "humming", "marlin")),
    "mxfp4-fp8": (4, ("humming-fp8", "humming", "marlin")),
}
PEERS = ("triton", "humming", "humming-fp8", "marlin")


@dataclass(frozen=True)
class Batch:
    tokens: int
    # Experts are chosen by Zipf's law, and otherwise uniformly.
    is_skewed: bool = False

    def __str__(self) -> str:
        return f"{self.tokens}{'/skewed' * self.is_skewed}"


_FEW = (Batch(1), Batch(64), Batch(4096))
_MANY = (
    *map(Batch, (1, 16, 64, 256, 4096)),
    # Between the kernels for decoding and those for prefill.
    *map(Batch, (17, 40, 128, 255)),
    Batch(64, is_skewed=True),
    Batch(4096, is_skewed=True),
)


@dataclass(frozen=True)
class Model:
    name: str
    scheme: str
    experts: int
    top_k: int
    hidden: int
    inner: int
    batches: tuple[Batch, ...] = _FEW
    # Of clamped SwiGLU.
    limit: float | None = None
    # OpenAI's activation, on interleaved rows, with both biases.
    is_gpt_oss: bool = False

    @property
    def peers(self) -> tuple[str, ...]:
        return _SCHEMES[self.scheme][1]

    @property
    def expert_bytes(self) -> int:
        return 3 * self.hidden * self.inner * _SCHEMES[self.scheme][0] // 8

    def count_layers(self) -> int:
        """So many that the others push one's experts out of L2, even with one token."""
        return 1 + math.ceil(ROTATION_BYTES / (self.top_k * self.expert_bytes))

    def estimate_memory(self) -> int:
        """While all libraries compile: each has a context, a layer, and a copy to convert."""
        return (1 + len(self.peers)) * ((3 << 29) + 2 * self.experts * self.expert_bytes)

    def shrink(self) -> "Model":
        """For the simulator."""
        batches = (Batch(1), Batch(5, is_skewed=True))
        return replace(self, experts=8, top_k=2, hidden=128, inner=128, batches=batches)


MODELS = {
    model.name: model
    for model in (
        # Qwen3-30B-A3B twice, and DeepSeek-V4-Flash.
        Model("w4a16", "w4a16", 128, 8, 2048, 768, _MANY),
        Model("fp8-block", "fp8-block", 128, 8, 2048, 768, _MANY),
        Model("mxfp4-fp8", "mxfp4-fp8", 256, 6, 4096, 2048, _MANY, limit=10),
        Model("qwen3.5-35b", "w4a16", 256, 8, 2048, 512),
        Model("qwen3.8-flash-next", "fp8-block", 512, 10, 2560, 640),
        Model("deepseek-v3.2-tp8", "fp8-block", 256, 8, 7168, 256),
        Model("gpt-oss-120b", "mxfp4-a16", 128, 4, 2880, 2880, limit=7, is_gpt_oss=True),
    )
}
