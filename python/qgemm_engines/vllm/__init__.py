"""The plug-in for vLLM.

vLLM makes and loads every layer. Where it would then repack one for its own kernel, we take it.
"""

import functools
import time
from collections.abc import Callable
from typing import Any

import torch
from vllm import envs
from vllm.config import ModelConfig, VllmConfig, get_current_vllm_config
from vllm.model_executor.layers.fused_moe import RoutedExperts
from vllm.model_executor.layers.linear import LinearBase
from vllm.model_executor.model_loader import base_loader
from vllm.model_executor.utils import is_weights_pre_processed

import qgemm
from qgemm_engines import get_logger
from qgemm_engines.formats import DeclinedError
from qgemm_engines.startup import explain_unknown, summarize, warm_up_layers
from qgemm_engines.vllm import fusion
from qgemm_engines.vllm.experts import QgemmExperts, take_experts
from qgemm_engines.vllm.linear import Layer, QgemmLinearMethod
from qgemm_engines.vllm.readers import READERS, Method
from qgemm_engines.vllm.router import QgemmRouterMethod, is_router

# The format of each layer that we took, by its name. It is part of the compile cache's key.
_taken: dict[str, str] = {}


def _check_engine(config: VllmConfig) -> None:
    offload = config.offload_config
    if offload.uva.cpu_offload_gb > 0 or offload.prefetch.offload_group_size > 0:
        raise DeclinedError("weights are offloaded")
    if is_weights_pre_processed():
        raise DeclinedError("its weight is in the engine's order already")
    if config.kernel_config.monokernel:
        raise DeclinedError("a decode backend is chosen")


def _take(method: Method, layer: Layer) -> bool:
    """A layer that is once left stays so, since its tensors are the engine's from then on."""
    if hasattr(layer, "qgemm_reason") or not isinstance(layer, LinearBase | RoutedExperts):
        return False
    config = get_current_vllm_config()
    try:
        _check_engine(config)
        if isinstance(layer, RoutedExperts):
            _taken[layer.layer_name] = take_experts(method, layer, config).key
        else:
            layer.quant_method = (
                QgemmRouterMethod(layer, config)
                if is_router(layer)
                else QgemmLinearMethod(method, layer, config)
            )
            _taken[layer.prefix] = layer.quant_method.key
            fusion.install()
    except ValueError as error:
        layer.qgemm_reason = str(error)
        return False
    return True


def _intercept(kind: Any) -> Callable[[Method, Layer], None]:  # noqa: ANN401
    process = kind.process_weights_after_loading

    @functools.wraps(process)
    def take_or_process(method: Method, layer: Layer) -> None:
        # A method inside another, as behind a Hadamard transform, is not the layer's whole story.
        if not (type(method) is kind and layer.quant_method is method and _take(method, layer)):
            process(method, layer)

    return take_or_process


def _find_reason(layer: Layer) -> str | None:
    if isinstance(layer.quant_method, QgemmLinearMethod | QgemmExperts | QgemmRouterMethod):
        return None
    return getattr(layer, "qgemm_reason", explain_unknown(layer.quant_method))


def _process_model(
    process: Callable[..., None], model: torch.nn.Module, config: ModelConfig, device: torch.device
) -> None:
    start = time.perf_counter()
    layers: list[Layer] = [m for m in model.modules() if isinstance(m, LinearBase | RoutedExperts)]
    # These models' own kernels read linear layers' tensors in too many places to follow.
    for parent in model.modules():
        if type(parent).__module__.startswith("vllm.models."):
            for child in parent.children():
                if isinstance(child, LinearBase) and type(child.quant_method) in READERS:
                    child.qgemm_reason = "the model reads its weight"
    if any(isinstance(m, RoutedExperts) and type(m.quant_method) in READERS for m in layers):
        for router in filter(is_router, layers):
            _take(router.quant_method, router)
    process(model, config, device)
    reasons = [_find_reason(layer) for layer in layers]
    taken = [layer for layer, reason in zip(layers, reasons, strict=True) if reason is None]
    warm_up_layers(taken, device)
    get_logger("vllm").info("%s (%.1f s)", summarize(reasons), time.perf_counter() - start)


@functools.cache
def install() -> None:
    # All are read before any is replaced, since some inherit from others.
    for kind, process in [(kind, _intercept(kind)) for kind in READERS]:
        kind.process_weights_after_loading = process  # type: ignore[attr-defined]
    base_loader.process_weights_after_loading = functools.partial(
        _process_model, base_loader.process_weights_after_loading
    )
    envs.environment_variables["QGEMM"] = lambda: f"{qgemm.__version__} {sorted(_taken.items())}"
