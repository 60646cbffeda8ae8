"""The `quantization_config` that describes a model's packed modules, as docs/models.md has it."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from qgemm._checkpoint import StoredLayer
from qgemm._experts import QuantExperts
from qgemm._linear import GroupedLinear, QuantLinear, ScaledActivation
from qgemm._problem import Problem
from qgemm._weight import PackedWeight

METHOD = "qgemm"
VERSION = 1

Record = dict[str, Any]


def _record(weight: PackedWeight, quantizer: str | None, scale: Tensor | None) -> Record:
    count = 0 if scale is None else scale.nbytes // torch.float32.itemsize
    return {"gemm": str(weight.get_format()), "quantizer": quantizer, "static_factors": count}


def recall(record: Record) -> StoredLayer:
    """On the meta device."""
    count = record["static_factors"]
    scale = torch.empty(count, dtype=torch.float32, device="meta") if count else None
    weight = PackedWeight(Problem.parse(record["gemm"]), device="meta")
    return StoredLayer(weight, record["quantizer"], scale)


def _list_records(module: Module) -> list[Record]:
    if isinstance(module, QuantLinear):
        return [_record(module.weight, module._quantizer, module.input_scale)]
    if isinstance(module, GroupedLinear):
        return [record for layer in module for record in _list_records(layer)]
    if isinstance(module, QuantExperts):
        pairs = zip((module.gate_up, module.down), module._buffers.values(), strict=True)
        return [_record(weight, None, scale) for weight, scale in pairs]
    return []


def _describe(model: Module) -> Record:
    formats: list[Record] = []
    layers: dict[str, list[int]] = {}
    scaled, joined = [], []
    for name, module in model.named_modules():
        if name.rpartition(".")[0] not in layers and (records := _list_records(module)):
            formats += (record for record in records if record not in formats)
            layers[name] = list(map(formats.index, records))
        if isinstance(module, ScaledActivation):
            scaled.append(name)
        if isinstance(module, QuantExperts) and module._form.get("order") == "gate-up":
            joined.append(name)
    described = {"formats": formats, "layers": layers, "scaled": scaled}
    optional = {"joined": joined} if joined else {}
    return {"quant_method": METHOD, "version": VERSION, **described, **optional}


def _unshare_config(model: Any) -> None:  # noqa: ANN401
    """Other models may have been built from the same one, and are not quantised."""
    copies: dict[int, Any] = {}
    copy.deepcopy(model.config, copies)
    for module in model.modules():
        if id(config := vars(module).get("config")) in copies:
            module.config = copies[id(config)]


def record_modules(model: Any) -> None:  # noqa: ANN401
    """Makes a Transformers model save as it is now, in place of what it was made from."""
    text = model.config.get_text_config(decoder=True)
    vars(text).pop("quantization_config", None)
    model.config.quantization_config = _describe(model)
    if isinstance(model.get_output_embeddings(), QuantLinear):
        model.config.tie_word_embeddings = text.tie_word_embeddings = False
    # So `save_pretrained` renames nothing.
    model._weight_conversions = []


def record_swap(model: Any) -> None:  # noqa: ANN401
    """A model without a head may be part of another, which has its config and other names."""
    if model.base_model is not model or model.get_output_embeddings() is not None:
        _unshare_config(model)
    elif not hasattr(model.config, "quantization_config"):
        return
    record_modules(model)
