"""qgemm as one of Transformers' quantisation methods."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.modeling_utils import load_state_dict
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from qgemm._checkpoint import Checkpoint, StoredLayer
from qgemm._models import choose_options, mark_quantized, quantize_site, warn_of_floats
from qgemm._options import SchemeOptions
from qgemm._problem import Problem
from qgemm._sites import find_sites
from qgemm._transformers.converter import UnitConverter
from qgemm._transformers.names import Names
from qgemm._transformers.plans import CheckpointPlan, PackedPlan, Plan, SchemePlan, check_shapes
from qgemm._weight import PackedWeight

METHOD = "qgemm"
VERSION = 1


@dataclass(frozen=True)
class Request:
    """What `from_pretrained` was asked, for a folder that is not ours. It is not saved."""

    scheme: str | None
    skip: Iterable[str]
    options: SchemeOptions
    weight_only: bool
    key_mapping: dict[str, str] | None


def _record(layer: StoredLayer) -> dict[str, Any]:
    gemm, count = (
        str(layer.weight.get_format()),
        0 if layer.input_scale is None else len(layer.input_scale),
    )
    return {"gemm": gemm, "quantizer": layer.quantizer, "static_factors": count}


def _recall(record: dict[str, Any]) -> StoredLayer:
    count = record["static_factors"]
    scale = torch.empty(count, dtype=torch.float32, device="meta") if count else None
    weight = PackedWeight(Problem.parse(record["gemm"]), device="meta")
    return StoredLayer(weight, record["quantizer"], scale)


@register_quantization_config(METHOD)
class QgemmConfig(QuantizationConfigMixin):  # type: ignore[misc]
    """docs/models.md has the format."""

    def __init__(
        self,
        version: int = VERSION,
        formats: Iterable[dict[str, Any]] = (),
        layers: dict[str, list[int]] | None = None,
        scaled: Iterable[str] = (),
        quant_method: str = METHOD,
        request: Request | None = None,
        **unknown: object,
    ) -> None:
        if version != VERSION:
            raise ValueError(f"the folder has version {version!r}, but this qgemm reads {VERSION}")
        if unknown:
            raise ValueError(f"the quantization_config has an unknown key, {min(unknown)!r}")
        self.quant_method, self.version = quant_method, version
        self.formats, self.layers, self.scaled = list(formats), layers or {}, list(scaled)
        self.request = request

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "request"}


@register_quantizer(METHOD)
class QgemmQuantizer(HfQuantizer):  # type: ignore[misc]
    quantization_config: QgemmConfig
    is_trainable = is_compileable = True

    def __init__(self, quantization_config: QgemmConfig, **_: object) -> None:
        # Otherwise the loader would read every tensor at once, and keep renamed ones' types.
        super().__init__(quantization_config, pre_quantized=False)

    def is_serializable(self) -> bool:
        return True

    def _plan_saved(self, model: PreTrainedModel, keys: dict[str, torch.Tensor]) -> Plan:
        config, names = self.quantization_config, Names(model, converts=False)
        sites = {site.names[0]: site for site in find_sites(model)}

        def locate(name: str) -> str:
            """It may have been saved with a head, and be loaded without; or the other way."""
            prefix = f"{model.base_model_prefix}."
            choices = name, name.removeprefix(prefix), prefix + name
            return next((each for each in choices if each in modules), "")

        modules = dict(model.named_modules())
        try:
            layers = {
                sites[locate(name)]: [_recall(config.formats[index]) for index in indices]
                for name, indices in config.layers.items()
                if locate(name)
            }
        except (LookupError, TypeError) as error:
            raise ValueError(f"the quantization_config is damaged, at {error}") from None
        return PackedPlan(model, names, keys, layers, filter(None, map(locate, config.scaled)))

    def _plan(self, model: PreTrainedModel, files: list[str], device: torch.device) -> Plan:
        request = self.quantization_config.request
        if request and request.scheme is None:
            options = choose_options(model.dtype, device, request.weight_only)
            checkpoint = Checkpoint(Path(files[0]).parent)
            return CheckpointPlan(model, Names(model, request.key_mapping), checkpoint, options)
        keys = {k: each for file in files for k, each in load_state_dict(file, "meta").items()}
        if not request or not request.scheme:
            return self._plan_saved(model, keys)
        names = Names(model, request.key_mapping)
        # `save_pretrained` of a swapped model has our tensors, and no word of their scheme.
        suffix = ".weight.format"
        packed = {
            names.convert(key.removesuffix(".format"))[0] for key in keys if key.endswith(suffix)
        }
        if not packed:
            return SchemePlan(model, names, keys, request.scheme, request.skip, request.options)
        sites = (site for site in find_sites(model) if f"{site.names[0]}.weight" in packed)
        layers = {site: quantize_site(site, request.scheme, request.options) for site in sites}
        return PackedPlan(model, names, keys, layers, ())

    def _process_model_before_weight_loading(
        self,
        model: PreTrainedModel,
        checkpoint_files: list[str],
        device_map: object,
        **_: object,
    ) -> None:
        device = torch.device("cuda" if device_map and torch.cuda.is_available() else "cpu")
        is_saved = self.quantization_config.request is None
        # Transformers is still making the model, with the meta device as the default.
        with torch.device("cpu"):
            plan = self._plan(model, checkpoint_files, device)
        warn_of_floats(plan.left)
        units = {plan.names.apply_renamings(key): unit for key, unit in plan.units.items()}
        units |= {f"{unit.name}.{unit.anchor}": unit for unit in plan.units.values()}
        self._converter: UnitConverter | None = UnitConverter(
            units, not isinstance(plan, SchemePlan)
        )
        self._converts = not is_saved
        self._shapes = model.state_dict()
        formats: list[dict[str, Any]] = []
        layers = {}
        for name, each in plan.layers.items():
            records = list(map(_record, each))
            formats += (record for record in records if record not in formats)
            layers[name] = list(map(formats.index, records))
        self.quantization_config = QgemmConfig(VERSION, formats, layers, plan.scaled)

    def update_weight_conversions(self, weight_conversions: list[Any]) -> list[Any]:
        """Our folders have the model's own names. An adapter's tensors come later."""
        if self._converter is None:
            return weight_conversions
        return [self._converter, *(weight_conversions if self._converts else ())]

    def _process_model_after_weight_loading(self, model: PreTrainedModel, **_: object) -> None:
        check_shapes("", model.state_dict(), self._shapes)
        self._converter, self._shapes = None, {}
        # So `save_pretrained` renames nothing.
        model._weight_conversions = []
        mark_quantized(model)
