"""vLLM's routed experts. Their choice, the shared experts and all communication stay vLLM's."""

import functools
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.config import VllmConfig
from vllm.model_executor.layers.fused_moe import FusedMoEMethodBase

from qgemm_engines.experts import PREFIXES, make_token, run_experts
from qgemm_engines.formats import DeclinedError, Packed, Source
from qgemm_engines.resident import Resident, check_reload, settle
from qgemm_engines.vllm.readers import READERS, Method

Layer = Any


def _check_deployment(moe: Any) -> None:  # noqa: ANN401
    if moe.moe_backend != "auto":
        raise DeclinedError("an MoE backend is chosen")
    if moe.is_lora_enabled:
        raise DeclinedError("vLLM's LoRA for experts works inside its own kernels")
    if moe.moe_parallel_config.use_all2all_kernels:
        raise DeclinedError("its tokens go through all-to-all kernels")
    if moe.use_deferred_moe_finalize or moe.require_partial_expert_execution:
        raise DeclinedError("the model runs its experts in parts")


def _describe_activation(moe: Any) -> dict[str, Any]:  # noqa: ANN401
    """As options of `qgemm.moe`."""
    name, limit, alpha, beta = (
        moe.activation.value,
        moe.swiglu_limit,
        moe.swiglu_alpha,
        moe.swiglu_beta,
    )
    situ = {"alpha": moe.activation_situ_beta, "beta": moe.activation_situ_linear_beta}
    if name == "silu" and alpha in (None, 1) and not beta:
        return {"activation": "swiglu", "limit": limit}
    if name == "swigluoai":
        shape = {"limit": limit, "alpha": alpha, "beta": beta}
        return {"activation": "swiglu-openai", "order": "interleaved", **shape}
    if name == "swigluoai_uninterleave":
        return {"activation": "swiglu", "limit": limit, "alpha": alpha, "beta": beta}
    if name == "swiglustep":
        return {"activation": "swiglu-step", "limit": limit}
    if name == "situ" and all((each or 0) > 0 for each in situ.values()):
        return {"activation": "situ", **situ}
    if name in ("gelu_tanh", "relu2_no_mul") and limit is None:
        return {"activation": "geglu" if name == "gelu_tanh" else "relu2"}
    raise DeclinedError(f"qgemm's experts lack this form of {name}")


def _pack(kind: type, method: Method, layer: Layer) -> list[Packed]:
    moe, packed = layer.moe_config, []
    rows = ([layer.intermediate_size_per_partition] * moe.w13_num_shards, [layer.hidden_size])
    for prefix, parts in zip(PREFIXES, rows, strict=True):
        # GPTQ's experts have biases of zero, whatever the model.
        bias = getattr(layer, prefix + "bias", None)
        has_bias = bias is not None and (moe.has_bias or bool(bias.any()))
        invariant = envs.VLLM_BATCH_INVARIANT
        source = Source(layer, prefix, parts, moe.in_dtype, invariant, "bias" if has_bias else None)
        packed.append(READERS[kind](method, source))
    return packed


class QgemmExperts(FusedMoEMethodBase):  # type: ignore[misc]
    """Mixed into the class of vLLM's method, whose name and state the weight loaders read."""

    is_monolithic = False
    skip_forward_padding = False
    has_unpadded_output = False
    accepts_quantized_input = False
    topk_indices_dtype = torch.int32

    key: str
    _kind: type
    _residents: list[Resident]
    _options: dict[str, Any]

    def get_fused_moe_quant_config(self, layer: Layer) -> None:
        """Only vLLM's kernels need one."""

    def process_weights_after_loading(self, layer: Layer) -> None:
        stacks = _pack(self._kind, self, layer)
        check_reload(self._residents, stacks)
        for prefix, packed in zip(PREFIXES, stacks, strict=True):
            settle(layer, prefix, packed)

    def apply(
        self,
        layer: Layer,
        x: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        shared_experts: object = None,
        shared_experts_input: Tensor | None = None,
    ) -> Tensor:
        options = {"expert_map": layer.expert_map, **self._options}
        return run_experts(layer, self._residents, x, topk_ids, topk_weights, options)

    def identify_kernels(self, layer: Layer) -> Hashable:
        return self.key, layer.top_k, *self._options.items()

    def warm_up(self, layer: Layer) -> None:
        x, ids = make_token(layer, self._residents, layer.top_k, layer.moe_config.in_dtype)
        self.apply(layer, x, ids.float(), ids)


@functools.cache
def _mix(kind: type) -> type:
    return type(kind.__name__, (QgemmExperts, kind), {"_kind": kind})


def take_experts(method: Method, layer: Layer, config: VllmConfig) -> QgemmExperts:
    """Turns `method` into ours, or leaves it and the layer as they are."""
    _check_deployment(layer.moe_config)
    options = _describe_activation(layer.moe_config)
    options["weight_on"] = "input" if layer.apply_router_weight_on_input else "output"
    stacks = _pack(type(method), method, layer)
    kind: type = type(method)
    method.__class__ = _mix(kind)
    assert isinstance(method, QgemmExperts)
    method._options = options
    method._residents = [settle(layer, *each) for each in zip(PREFIXES, stacks, strict=True)]
    method.key = "_".join(each.get_digest() for each in method._residents)
    return method
