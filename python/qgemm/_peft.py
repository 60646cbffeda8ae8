"""PEFT looks for parameters to train, and passes over a packed weight, which has none.

It offers no hook that sees an adapter's config, so its `inject_adapter` is wrapped.
"""

import copy
import functools
import sys
from typing import Any

import torch
from torch.nn import Module, Parameter

from qgemm._experts import QuantExperts
from qgemm._linear import QuantLinear
from qgemm._weight import PackedWeight

_STACKS = "gate_up_proj", "up_proj", "down_proj"


def _find_obstacle(name: str, module: Module, config: Any) -> str | None:  # noqa: ANN401
    from peft.tuners.tuners_utils import check_target_module_exists

    weights = (each for each in module.children() if isinstance(each, PackedWeight))
    has_bias, bias = any("bias" in w._buffers for w in weights), getattr(config, "bias", "none")
    if has_bias and bias == "all":
        return "its bias is packed and frozen, so bias must be 'none'"
    if isinstance(module, QuantExperts):
        targets = tuple(f".{each}" for each in getattr(config, "target_parameters", None) or ())
        saved = getattr(config, "modules_to_save", None) or ()
        is_saved = any(f".{each}." in f".{name}." for each in saved)
        if is_saved or any(f".{name}.{key}".endswith(targets) for key in _STACKS):
            return "quantised experts take no adapter"
    elif config.target_modules in (None, "all-linear") or check_target_module_exists(config, name):
        if has_bias and bias.endswith("_only"):
            return "its bias is packed and frozen, so bias must be 'none'"
        if getattr(config, "use_dora", False):
            return "use_dora needs its weight in floats"
    return None


def _check(model: Module, config: Any) -> None:  # noqa: ANN401
    if any(isinstance(module, QuantExperts) for module in model.modules()):
        from peft.utils import transformers_weight_conversion as conversion

        # As PEFT will have it, with the experts' layers as parameters.
        config = copy.deepcopy(config)
        conversion.convert_peft_config_for_transformers(config, model, None)
    for name, module in model.named_modules():
        name = name.removesuffix(".base_layer")
        if isinstance(module, (QuantLinear, QuantExperts)) and (
            obstacle := _find_obstacle(name, module, config)
        ):
            raise ValueError(
                f"PEFT cannot adapt {name!r}: {obstacle}. Change the adapter, or skip it"
            )


def _dequantize(layer: QuantLinear, trains: bool) -> Module:
    linear = torch.nn.Linear(layer.in_features, layer.out_features, bias=False, device="meta")
    for key, values in ("weight", layer.weight.dequantize()), ("bias", layer.bias):
        if values is not None:
            setattr(linear, key, Parameter(values.to(layer.weight.dtype, copy=True), trains))
    return linear


def _thaw(model: Module, adapter: str, trains: bool) -> None:
    """Gives floats to the adapter's own copies of `modules_to_save`."""
    for name, module in list(model.named_modules()):
        if isinstance(module, QuantLinear) and f".modules_to_save.{adapter}." in f"{name}.":
            model.set_submodule(name, _dequantize(module, trains))


def guard_peft() -> None:
    # PEFT would import Transformers, which takes seconds.
    if "transformers" not in sys.modules:
        return
    try:
        from peft.tuners.tuners_utils import BaseTuner
    except ImportError:
        return
    inject = BaseTuner.inject_adapter
    if hasattr(inject, "knows_qgemm"):
        return

    @functools.wraps(inject)
    def guarded(tuner: Any, model: Module, adapter_name: str, *others: Any, **named: Any) -> None:  # noqa: ANN401
        if not any(isinstance(module, PackedWeight) for module in model.modules()):
            return inject(tuner, model, adapter_name, *others, **named)
        config = tuner.peft_config[adapter_name]
        _check(model, config)
        inject(tuner, model, adapter_name, *others, **named)
        trains = adapter_name in tuner.active_adapters and not config.inference_mode
        return _thaw(model, adapter_name, trains)

    vars(guarded)["knows_qgemm"] = True
    BaseTuner.inject_adapter = guarded  # type: ignore[assignment, method-assign]
