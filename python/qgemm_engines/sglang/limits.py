"""The settings and models under which SGLang needs a layer's tensors in its own order."""

import re
from collections.abc import Iterator
from typing import Any

import torch
from sglang.srt.runtime_context import get_exec, get_model, get_parallel

from qgemm_engines.formats import DeclinedError

# The other loaders read or share tensors that SGLang has repacked already.
_LOAD_FORMATS = (
    "auto",
    "dummy",
    "fastsafetensors",
    "instanttensor",
    "mistral",
    "npcache",
    "pt",
    "runai_streamer",
    "safetensors",
)

# Code that reads the tensors of the layers below it, or hands them quantised input.
_OWN_KERNELS = re.compile(
    r"""sglang\.srt\.(
        layers\.attention\.(dsa | dsv4 | qsa) | layers\.muse_spark | speculative\.
        | models\.(
            afmoe | bailing_moe_v3 | beam | deepseek$ | deepseek_v4 | dflash | dots3 | dspark
            | ergo | ernie55 | hunyuan_v4 | inkling | kimi_k3 | lilicorr | ling_v3_dspark
            | minimax_m3 | muse_spark | nemotron_shortcut | xverse_moe
        )
    )""",
    re.VERBOSE,
)


def check_engine(load_format: Any) -> None:  # noqa: ANN401
    settings, parallel = get_exec(), get_parallel()
    if load_format not in _LOAD_FORMATS:
        name = getattr(load_format, "value", "custom")
        raise DeclinedError(f"the {name} loader repacks in its own way")
    if settings.offload.cpu_offload_gb > 0 or settings.offload.offload_group_size > 0:
        raise DeclinedError("weights are offloaded")
    is_seed = get_model().remote_instance_weight_loader_start_seed_via_transfer_engine
    if is_seed or parallel.dwdp_size > 1 or settings.moe.elastic_ep_backend is not None:
        raise DeclinedError("weights are copied between processes")
    if parallel.attn_cp_size > 1:
        raise DeclinedError("context parallelism slices weights and sends quantised tokens")
    if settings.kernel.enable_nvidia_megakernel:
        raise DeclinedError("a megakernel is chosen")
    if settings.deterministic.rl_on_policy_target is not None:
        raise DeclinedError("results must have a trainer's bits")


def list_read_layers(model: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """Those that the model does not only call."""
    for name, module in model.named_modules():
        if any(_OWN_KERNELS.match(kind.__module__) for kind in type(module).__mro__):
            yield from module.modules()
        # Latent attention folds it into the query and the output.
        elif name.endswith("kv_b_proj"):
            yield module
