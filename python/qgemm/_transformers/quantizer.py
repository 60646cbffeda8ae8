"""qgemm as one of Transformers' quantisation methods."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming
from transformers.modeling_utils import load_state_dict
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from qgemm._checkpoint import Checkpoint, StoredLayer
from qgemm._models import choose_options, mark_quantized, quantize_site, warn_of_floats
from qgemm._options import SchemeOptions
from qgemm._record import METHOD, VERSION, recall, record_modules
from qgemm._sites import ExpertsSite, Site, find_sites
from qgemm._transformers.converter import Unit, UnitConverter
from qgemm._transformers.names import Names
from qgemm._transformers.plans import (
    CheckpointPlan,
    PackedPlan,
    Plan,
    SchemePlan,
    check_shapes,
    find_packed,
)


@dataclass(frozen=True)
class Request:
    """What `from_pretrained` was asked. It is not saved."""

    is_ours: bool = True
    scheme: str | None = None
    skip: Iterable[str] = ()
    options: SchemeOptions = field(default_factory=SchemeOptions)
    weight_only: bool = False
    key_mapping: dict[str, str] | None = None
    ignores_sizes: bool = False


def _read_shapes(files: list[str]) -> dict[str, Tensor]:
    return {key: each for file in files for key, each in load_state_dict(file, "meta").items()}


def _find_mismatches(names: Names, keys: Mapping[str, Tensor]) -> dict[str, Unit]:
    """Units that take the tensors of another shape than the model's, and make nothing."""
    units = {}
    for key, stored in keys.items():
        name, converter, _ = names.convert(key)
        if not converter and stored.shape != (shape := names.tensors.get(name, stored).shape):
            module, _, anchor = name.rpartition(".")
            units[key] = Unit(module, anchor, lambda _: {}, (stored.shape, shape))
    return units


def _summarize(layers: list[StoredLayer]) -> list[object]:
    """What a scheme decides, whichever 16-bit type the model has."""
    forms = (layer.weight.get_format() for layer in layers)
    return [(form.sizes, form._description["b"], form.act_dtype.itemsize) for form in forms]


@register_quantization_config(METHOD)
class QgemmConfig(QuantizationConfigMixin):  # type: ignore[misc]
    """docs/models.md has the format."""

    def __init__(
        self,
        version: int = VERSION,
        formats: Iterable[dict[str, Any]] = (),
        layers: dict[str, list[int]] | None = None,
        scaled: Iterable[str] = (),
        joined: Iterable[str] = (),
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
        self.joined, self.request = list(joined), request or Request()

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

    def get_state_dict_and_metadata(self, model: PreTrainedModel) -> tuple[None, dict[str, str]]:
        """`save_pretrained` calls it before it writes the config. Layers may have changed."""
        record_modules(model)
        return None, {}

    def _choose_names(self, model: PreTrainedModel) -> Names:
        config = self.quantization_config
        conversions = get_model_conversion_mapping(model, config.request.key_mapping)
        if not config.request.is_ours:
            return Names(model, conversions)
        # Our folders have a model's own names, but that may have been of another class.
        renamings = [each for each in conversions if isinstance(each, WeightRenaming)]
        return max(
            (Names(model, each) for each in ([], renamings)),
            key=lambda names: sum(names.locate(name) is not None for name in config.layers),
        )

    def _recall_layers(self, site: Site, stored: str) -> list[StoredLayer]:
        config, request = self.quantization_config, self.quantization_config.request
        # The first release saved a swapped model with no word of its scheme.
        if stored not in config.layers:
            if not request.scheme:
                raise ValueError(
                    f"layer {stored!r} is packed but not in the config; give its scheme"
                )
            return quantize_site(site, request.scheme, request.options)
        if isinstance(site, ExpertsSite):
            site.is_joined = stored in config.joined
        try:
            return [recall(config.formats[index]) for index in config.layers[stored]]
        except (LookupError, TypeError) as error:
            raise ValueError(f"the quantization_config is damaged, at {error}") from None

    def _plan_packed(self, model: PreTrainedModel, names: Names, keys: dict[str, Tensor]) -> Plan:
        config, request = self.quantization_config, self.quantization_config.request
        sites = {name: site for site in find_sites(model) for name in site.names}
        # A layer that the config lists may have been given floats since.
        floats = {names.convert(key)[0].rpartition(".")[0] for key in keys if keys[key].ndim > 1}
        listed = {
            n: each for each in config.layers if (n := names.locate(each)) and n not in floats
        }
        packed = find_packed(names, keys) | listed
        for name in packed.keys() - sites.keys():
            raise ValueError(f"the checkpoint quantises {name!r}, which is no linear layer here")
        layers = {sites[n]: self._recall_layers(sites[n], stored) for n, stored in packed.items()}
        if request.scheme and packed.keys() == listed.keys():
            for site, each in layers.items():
                wanted = quantize_site(site, request.scheme, request.options)
                if _summarize(each) != _summarize(wanted):
                    cause = "is quantised already, by another scheme or options"
                    raise ValueError(f"layer {site.names[0]!r} {cause}")
        return PackedPlan(
            model, names, keys, layers, filter(None, map(names.locate, config.scaled))
        )

    def _plan(self, model: PreTrainedModel, files: list[str], device: torch.device) -> Plan:
        request, names = self.quantization_config.request, self._choose_names(model)
        ignored = _find_mismatches(names, _read_shapes(files)) if request.ignores_sizes else {}
        plan: Plan
        if not request.is_ours and not request.scheme:
            options = choose_options(model.dtype, device, request.weight_only)
            plan = CheckpointPlan(model, names, Checkpoint(Path(files[0]).parent), options)
        else:
            keys = {key: each for key, each in _read_shapes(files).items() if key not in ignored}
            if request.scheme and not find_packed(names, keys):
                plan = SchemePlan(model, names, keys, request.scheme, request.skip, request.options)
            else:
                plan = self._plan_packed(model, names, keys)
        plan.units = ignored | plan.units
        return plan

    def _process_model_before_weight_loading(
        self,
        model: PreTrainedModel,
        checkpoint_files: list[str],
        device_map: object,
        **_: object,
    ) -> None:
        device = torch.device("cuda" if device_map and torch.cuda.is_available() else "cpu")
        # Transformers is still making the model, with the meta device as the default.
        with torch.device("cpu"):
            plan = self._plan(model, checkpoint_files, device)
        warn_of_floats(plan.left)
        units = {plan.names.apply_renamings(key): unit for key, unit in plan.units.items()}
        units |= {f"{unit.name}.{unit.anchor}": unit for unit in plan.units.values()}
        self._converter: UnitConverter | None = UnitConverter(
            units, not isinstance(plan, SchemePlan)
        )
        self._conversions, self._shapes = plan.names.conversions, model.state_dict()
        self.quantization_config = QgemmConfig()

    def update_weight_conversions(self, weight_conversions: list[Any]) -> list[Any]:
        """The plan has chosen among them. An adapter's tensors come later."""
        if self._converter is None:
            return weight_conversions
        return [self._converter, *self._conversions]

    def _process_model_after_weight_loading(self, model: PreTrainedModel, **_: object) -> None:
        check_shapes("", model.state_dict(), self._shapes)
        self._converter, self._conversions, self._shapes = None, [], {}
        record_modules(model)
        mark_quantized(model)
