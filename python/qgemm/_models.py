"""Swapping the linear layers of a whole model."""

import os
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase

import torch
from torch import Tensor
from torch.nn import Module
from typing_extensions import Unpack

from qgemm._checkpoint import Checkpoint
from qgemm._linear import QuantLinear
from qgemm._options import CheckpointOptions, SchemeOptions
from qgemm._packing import quantize_weight


def _find_weights(model: Module) -> dict[str, Tensor]:
    """Each linear layer's [N, K] weight. Subclasses are left out, as they may do more."""
    weights = {}
    for name, module in model.named_modules(remove_duplicate=False):
        is_conv1d = type(module).__module__.startswith("transformers.") and (
            type(module).__name__ == "Conv1D"
        )
        if name and (type(module) is torch.nn.Linear or is_conv1d):
            weight = module.get_parameter("weight")
            weights[name] = weight.T if is_conv1d else weight
    return weights


def _check_type(name: str, weight: Tensor) -> None:
    if weight.dtype not in (torch.bfloat16, torch.float16):
        raise TypeError(f"layer '{name}' is {weight.dtype}; convert the model to 16 bits first")


def _replace(model: Module, layers: dict[str, QuantLinear]) -> list[str]:
    for name, layer in layers.items():
        model.set_submodule(name, layer.train(model.training))
    return list(layers)


def swap_linear_layers(
    model: Module,
    scheme: str,
    *,
    skip: Iterable[str] = ("*lm_head",),
    **options: Unpack[SchemeOptions],
) -> list[str]:
    """Replaces each linear layer whose name matches no glob in `skip` by a `QuantLinear`.

    Returns their names. If one cannot be quantised, the model is left as it was.
    """
    globs = [skip] if isinstance(skip, str) else list(skip)
    layers = {}
    for name, values in _find_weights(model).items():
        if not any(fnmatchcase(name, glob) for glob in globs):
            _check_type(name, values)
            bias = getattr(model.get_submodule(name), "bias", None)
            try:
                layers[name] = QuantLinear(quantize_weight(values, scheme, bias=bias, **options))
            except ValueError as error:
                raise type(error)(f"layer '{name}': {error}") from None
    return _replace(model, layers)


def _match_tensors(
    model: Module, checkpoint: Checkpoint, swapped: Iterable[str]
) -> dict[str, Tensor]:
    """The model's other tensors, by their stored names. Tied ones need only one."""
    owners = set(swapped)
    aliases = defaultdict(list)
    for name, tensor in model.state_dict(keep_vars=True).items():
        if name.rpartition(".")[0] not in owners:
            aliases[tensor].append(name)
    matches = {}
    for tensor, names in aliases.items():
        for name in names:
            try:
                stored = checkpoint._read_tensor(name, device="meta")
                break
            except ValueError:
                if name == names[-1]:
                    raise
        if stored.shape != tensor.shape:
            raise ValueError(
                f"tensor '{name}' is {list(stored.shape)} in the checkpoint, "
                f"but {list(tensor.shape)} in the model"
            )
        matches[name] = tensor
    return matches


def load_checkpoint(
    model: Module, folder: str | os.PathLike[str], *, weight_only: bool = False
) -> list[str]:
    """Fills a model from a quantised checkpoint, with a `QuantLinear` for each quantised layer.

    Returns those layers' names. If anything does not fit, the model is left as it was.
    """
    if any(tensor.is_meta for tensor in (*model.parameters(), *model.buffers())):
        raise ValueError("the model is on the meta device; build it on the CPU or a GPU")
    checkpoint = Checkpoint(folder)
    weights = _find_weights(model)
    layers = {}
    for name in checkpoint.list_layers(quantized_only=True):
        if (values := weights.get(name)) is None:
            raise ValueError(f"the checkpoint quantises '{name}', which is no linear layer here")
        _check_type(name, values)
        options: CheckpointOptions = {"weight_only": weight_only, "act_dtype": values.dtype}
        if values.is_cuda and torch.cuda.get_device_capability(values.device) < (8, 9):
            # It has no FP8 arithmetic.
            options["arch"] = "sm_80"
        layer = QuantLinear.from_checkpoint(checkpoint, name, **options)
        if layer.weight.shape != values.shape:
            raise ValueError(
                f"layer '{name}' is {list(layer.weight.shape)} in the checkpoint, "
                f"but {list(values.shape)} in the model"
            )
        if model.get_submodule(name).bias is not None and not hasattr(layer.weight, "bias"):
            raise ValueError(f"layer '{name}' has a bias in the model, but none in the checkpoint")
        layers[name] = layer.to(values.device)
    with torch.no_grad():
        for name, tensor in _match_tensors(model, checkpoint, layers).items():
            tensor.copy_(checkpoint._read_tensor(name))
    return _replace(model, layers)
