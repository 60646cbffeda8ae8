"""A Transformers model on our kernels, in one call."""

import copy
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from qgemm._models import DEFAULT_SKIP
from qgemm._options import SchemeOptions
from qgemm._record import METHOD

_HUB_OPTIONS = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "proxies",
    "revision",
    "subfolder",
    "token",
)
# Where some tools keep what config.json lacks.
_SIDE_FILES = (
    "quantize_config.json",
    "quant_config.json",
    "hf_quant_config.json",
    "quantization_config.json",
)


def _take_quantization(config: Any) -> dict[str, Any]:  # noqa: ANN401
    """Removes it, or Transformers would choose a quantizer and its options by that alone."""
    taken: dict[str, Any] = {}
    for each in (config.get_text_config(decoder=True), config):
        if stored := vars(each).pop("quantization_config", None):
            taken = stored if isinstance(stored, dict) else stored.to_dict()
    return taken


def _check_filled(model: Any, missing: Iterable[str]) -> None:  # noqa: ANN401
    """Transformers only reports them. A new head may start at random, but no layer of a stack."""
    for key in sorted(missing):
        if re.search(r"\.\d+\.", key) and model.get_parameter_or_buffer(key).ndim > 1:
            raise ValueError(f"tensor {key!r} is missing from the checkpoint")


def from_pretrained(
    folder_or_hub_id: str | os.PathLike[str],
    auto_class: Any = None,  # noqa: ANN401
    scheme: str | None = None,
    weight_only: bool = False,
    *,
    skip: Iterable[str] = DEFAULT_SKIP,
    options: SchemeOptions | None = None,
    **transformers_kwargs: Any,  # noqa: ANN401
) -> Any:  # noqa: ANN401
    """Loads a quantised checkpoint as it is stored; or with `scheme`, quantises a float one.

    `auto_class` is `AutoModelForCausalLM` by default. `skip` and `options` go with `scheme`, as in
    `swap_linear_layers`. With `weight_only`, a checkpoint's activations stay in 16 bits.
    """
    import transformers

    from qgemm._transformers.quantizer import QgemmConfig, Request

    kwargs, source = transformers_kwargs, os.fspath(folder_or_hub_id)
    is_path = isinstance(folder_or_hub_id, os.PathLike) or source.startswith((".", "/"))
    if is_path and not Path(source).is_dir():
        raise FileNotFoundError(f"there is no folder {source}")
    for key in ("quantization_config", "gguf_file", "tp_plan", "distributed_config", "state_dict"):
        if kwargs.get(key) is not None:
            raise ValueError(f"qgemm.from_pretrained does not take {key}")
    hub = {key: kwargs[key] for key in _HUB_OPTIONS if key in kwargs}
    config = copy.deepcopy(kwargs.pop("config", None))
    if not isinstance(config, transformers.PreTrainedConfig):
        own: dict[str, Any] = {
            key: kwargs.pop(key) for key in ("dtype", "torch_dtype") if key in kwargs
        }
        own |= {key: kwargs[key] for key in ("trust_remote_code",) if key in kwargs}
        try:
            config, kwargs = transformers.AutoConfig.from_pretrained(
                config or source, return_unused_kwargs=True, **kwargs
            )
        except OSError as error:
            if not isinstance(error.__context__, ValueError):
                raise
            # Transformers leaves out what the parser said.
            raise ValueError(f"{error} {error.__context__}") from None
        kwargs = kwargs | hub | own
    stored = _take_quantization(config)
    is_ours = stored.get("quant_method") == METHOD
    found = [
        transformers.utils.cached_file(
            source,
            name,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
            **hub,
        )
        for name in _SIDE_FILES
    ]
    is_quantized = stored or any(found)
    if is_quantized and (scheme or options) and not (is_ours and scheme):
        raise ValueError(f"{source} is quantised already, so it takes no scheme and no options")
    if not is_quantized and not scheme:
        raise ValueError(f"{source} has no quantization_config; give a scheme, such as 'w4a16'")
    if weight_only and (scheme or is_ours):
        raise ValueError("weight_only is for another tool's checkpoint; a scheme says for itself")
    mapping, ignores_sizes = kwargs.get("key_mapping"), kwargs.get("ignore_mismatched_sizes", False)
    request = Request(is_ours, scheme, skip, options or {}, weight_only, mapping, ignores_sizes)
    kwargs["quantization_config"] = QgemmConfig(**stored if is_ours else {}, request=request)
    # Packed weights are buffers, which would otherwise all stay on the GPU.
    kwargs.setdefault("offload_buffers", True)
    loader = auto_class or transformers.AutoModelForCausalLM
    wants_info = kwargs.pop("output_loading_info", False)
    model, info = loader.from_pretrained(source, config=config, output_loading_info=True, **kwargs)
    _check_filled(model, info["missing_keys"])
    return (model, info) if wants_info else model
