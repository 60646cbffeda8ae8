"""The product that gives an MoE layer's logits. It is so small that splitting K makes it faster."""

from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.config import VllmConfig
from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear
from vllm.model_executor.layers.linear import UnquantizedLinearMethod

import qgemm
from qgemm_engines import projection
from qgemm_engines.formats import DeclinedError, check_device
from qgemm_engines.resident import Resident
from qgemm_engines.vllm.linear import check_backend

Layer = Any


def is_router(layer: Layer) -> bool:
    return type(layer) is GateLinear and type(layer.quant_method) is UnquantizedLinearMethod


class QgemmRouterMethod(UnquantizedLinearMethod):  # type: ignore[misc]
    """Reads the weight as it is stored, so the engine may still read or reload it."""

    def __init__(self, layer: Layer, config: VllmConfig) -> None:
        super().__init__()
        check_backend(config)
        weight = layer.weight
        # For float32 logits, vLLM has small kernels of its own.
        if weight.dtype != torch.bfloat16 or layer.out_dtype is not None:
            raise DeclinedError("the router is not in BF16")
        check_device(weight.device, needs_hopper=True)
        like = torch.empty(weight.shape, dtype=weight.dtype, device="meta")
        packed = qgemm.quantize_weight(like, "bf16", batch_invariant=envs.VLLM_BATCH_INVARIANT)
        packed.get_format().check_supported(weight.device)
        self.key = projection.register(Resident(packed.get_format(), ("weight",)))

    def process_weights_after_loading(self, layer: Layer) -> None:
        """There is nothing to pack."""

    def apply(self, layer: Layer, x: Tensor, bias: Tensor | None = None) -> Tensor:
        return projection.run_layer(x, self.key, [layer.weight], bias)

    def identify_kernels(self, layer: Layer) -> Hashable:
        return self.key, layer.bias is None

    def warm_up(self, layer: Layer) -> None:
        weight, has_biases = layer.weight, [layer.bias is not None]
        projection.warm_up(self.key, has_biases, weight.shape[1], weight.dtype, weight.device)
