"""SGLang's routed experts. The router, the dispatcher and all communication stay SGLang's."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from sglang.srt.layers.moe import utils
from sglang.srt.layers.moe.fused_moe_triton import FusedMoE
from sglang.srt.layers.moe.token_dispatcher import StandardCombineInput, StandardDispatchOutput
from sglang.srt.layers.quantization.mxfp4 import Mxfp4MoEMethod
from sglang.srt.runtime_context import get_lora

from qgemm_engines.experts import PREFIXES, make_token, run_experts
from qgemm_engines.formats import DeclinedError
from qgemm_engines.sglang.method import QgemmMethod, make_source
from qgemm_engines.sglang.readers import Layer, Reader

_BACKENDS = utils.MoeRunnerBackend
# These take plain top-k ids of local experts, and load the gate's rows first.
_PLAIN_BACKENDS = (None, _BACKENDS.TRITON, _BACKENDS.MARLIN)


def _check_deployment(layer: Layer) -> None:
    if get_lora().enable_lora:
        raise DeclinedError("SGLang's LoRA for experts works inside its own kernels")
    if not utils.get_moe_a2a_backend().is_none():
        raise DeclinedError("its tokens go through all-to-all kernels")
    chosen = utils.get_moe_runner_backend()
    is_chosen = not chosen.is_auto() and utils.is_moe_runner_backend_explicit(chosen)
    if is_chosen or layer.runner_backend not in _PLAIN_BACKENDS:
        raise DeclinedError("an MoE backend is chosen")
    if type(layer) is not FusedMoE or layer.moe_runner_config.no_combine:
        raise DeclinedError("the model runs its experts in parts")


def _describe_activation(layer: Layer) -> dict[str, Any]:
    """As options of `qgemm.moe`."""
    config = layer.moe_runner_config
    name, alpha, limit = config.activation, config.gemm1_alpha, config.gemm1_clamp_limit
    is_swiglu = name == "silu" and config.is_gated and config.gemm1_beta in (None, 1)
    if is_swiglu and alpha is not None and limit is not None:
        options = {"activation": "swiglu-openai", "alpha": alpha, "limit": limit}
        if not config.gate_up_interleaved:
            return options
        # Marlin takes other formats' rows as halves, whatever the model says.
        if layer.runner_backend is _BACKENDS.TRITON or type(layer.quant_method) is Mxfp4MoEMethod:
            return options | {"order": "interleaved"}
    if is_swiglu and alpha is None and config.gemm1_beta is None:
        if limit is None:
            return {"activation": "swiglu", "limit": config.swiglu_limit or None}
        if config.swiglu_limit is None:
            return {"activation": "swiglu-step", "limit": limit}
    plain = {("gelu_tanh", True): "geglu", ("relu2", False): "relu2"}.get((name, config.is_gated))
    if plain and alpha is None and limit is None:
        return {"activation": plain}
    raise DeclinedError(f"qgemm's experts lack this form of {name}")


class QgemmExperts(QgemmMethod):
    def __init__(self, layer: Layer, read: Reader, restore: Callable[[], None]) -> None:
        config, sources = layer.moe_runner_config, []
        rows = [layer.intermediate_size_per_partition] * (1 + config.is_gated), [layer.hidden_size]
        for prefix, parts in zip(PREFIXES, rows, strict=True):
            # MXFP4 experts have biases of zero, whatever the model.
            has_bias = layer.with_bias and hasattr(layer, prefix + "weight_bias")
            sources.append(make_source(layer, prefix, parts, "weight_bias" if has_bias else None))
        super().__init__(layer, read, sources, restore)
        _check_deployment(layer)
        self._options = _describe_activation(layer)
        self._options["weight_on"] = "input" if config.apply_router_weight_on_input else "output"
        if not layer.should_fuse_routed_scaling_factor_in_topk:
            self._options["routed_scale"] = config.routed_scaling_factor or 1.0

    def apply(self, layer: Layer, dispatch_output: StandardDispatchOutput) -> StandardCombineInput:
        x, (weights, ids, *_) = dispatch_output.hidden_states, dispatch_output.topk_output
        # SGLang pads MXFP4 experts for Marlin, and cuts the result back itself.
        if padding := self._residents[0].format.shape[-1] - x.shape[-1]:
            x = torch.nn.functional.pad(x, (0, padding))
        y = run_experts(layer, self._residents, x, ids, weights, self._options)
        return StandardCombineInput(y)

    def identify_kernels(self, layer: Layer) -> Hashable:
        return *self._residents, layer.top_k, *self._options.items()

    def warm_up(self, layer: Layer) -> None:
        # A model need not say it.
        if layer.top_k:
            x, ids = make_token(layer, self._residents, layer.top_k, layer.params_dtype)
            run_experts(layer, self._residents, x, ids, ids.float(), self._options)
