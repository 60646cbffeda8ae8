"""vLLM's routed experts, built and called as its models do. Written against vLLM 0.36."""

import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

# No statistics are sent, and no socket listens beyond this machine.
os.environ.update(VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1", VLLM_HOST_IP="127.0.0.1")
os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")

from vllm.config import KernelConfig, VllmConfig, set_current_vllm_config
from vllm.distributed import init_distributed_environment, initialize_model_parallel
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers.fused_moe import FusedMoEFactory
from vllm.model_executor.layers.quantization import get_quantization_config
from vllm.model_executor.layers.quantization.utils.quant_utils import kMxfp8Dynamic
from vllm.utils.torch_utils import set_default_torch_dtype
from vllm.v1.worker.workspace import init_workspace_manager

from .cases import Model
from .operands import Operands, Weight, repeat

_INT4 = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 128, "symmetric": True}
# What a checkpoint's config.json says of each scheme.
_CONFIGS: dict[str, dict[str, Any]] = {
    "w4a16": {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "config_groups": {"all": {"targets": ["Linear"], "weights": _INT4}},
    },
    "fp8-block": {
        "quant_method": "fp8",
        "activation_scheme": "dynamic",
        "weight_block_size": [128, 128],
    },
    "mxfp4-a16": {"quant_method": "gpt_oss_mxfp4"},
    "mxfp4-fp8": {"quant_method": "mxfp4"},
}


def _describe_activation(model: Model) -> dict[str, object]:
    if model.is_gpt_oss:
        return {"activation": "swigluoai", "has_bias": True}
    return {"swiglu_limit": model.limit}


def _load(layer: torch.nn.Module, stem: str, weight: Weight) -> None:
    """A back end may round the sizes up, and its padding is zeros."""
    for suffixes, stack in (
        (("weight", "weight_packed"), weight.codes),
        (("weight_scale", "weight_scale_inv"), weight.scale),
        (("bias",), weight.bias),
    ):
        for suffix in suffixes:
            target = getattr(layer, f"{stem}_{suffix}", None)
            if target is not None and stack is not None:
                corner = (slice(None), *map(slice, stack.shape[1:]))
                target.data.zero_()[corner] = repeat(stack, len(target))


class VllmLayers:
    def __init__(self, operands: Operands, peer: str) -> None:
        self.operands, self.numbers = operands, itertools.count()
        self.width = operands.model.hidden
        backend, _, activations = peer.partition("-")
        # On Hopper, Humming then quantises them to FP8 in groups of 128.
        self.activation_key = kMxfp8Dynamic if activations else None
        self.config = VllmConfig(kernel_config=KernelConfig(moe_backend=backend))
        self.config.scheduler_config.max_num_batched_tokens = 8192
        self.folder = tempfile.TemporaryDirectory()
        with set_current_vllm_config(self.config):
            init_distributed_environment(1, 0, f"file://{self.folder.name}/store", 0, "gloo")
            initialize_model_parallel()
        init_workspace_manager(operands.device)

    def build(self) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
        model = self.operands.model
        stored = _CONFIGS[model.scheme]
        with set_current_vllm_config(self.config), set_default_torch_dtype(torch.bfloat16):
            with self.operands.device:
                layer = FusedMoEFactory(
                    num_experts=model.experts,
                    top_k=model.top_k,
                    hidden_size=model.hidden,
                    intermediate_size=model.inner,
                    quant_config=get_quantization_config(stored["quant_method"]).from_config(
                        dict(stored)
                    ),
                    prefix=f"model.layers.{next(self.numbers)}.mlp.experts",
                    # Never called. It rules out kernels that do the routing themselves.
                    custom_routing_function=NotImplementedError,
                    qat_activation_key=self.activation_key,
                    **_describe_activation(model),
                ).routed_experts
            # The configuration would keep every layer's memory.
            self.config.compilation_config.static_forward_context.clear()
            _load(layer, "w13", self.operands.gate_up)
            _load(layer, "w2", self.operands.down)
            layer.quant_method.process_weights_after_loading(layer)
        self.width = layer.hidden_size

        def run(x: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
            output: Tensor = layer.forward_modular(x, weights, ids)
            return output[:, : model.hidden]

        return run

    def pad(self, x: Tensor) -> Tensor:
        """In a model this is part of the layer's time, but here it is not."""
        return torch.nn.functional.pad(x, (0, self.width - x.shape[1]))

    @contextmanager
    def enter(self, tokens: int) -> Iterator[None]:
        with set_current_vllm_config(self.config), set_forward_context(None, self.config, tokens):
            yield
