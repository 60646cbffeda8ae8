"""Swapping the linear layers of a whole model."""

import os
import warnings
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from itertools import accumulate

import torch
from torch.nn import Module
from typing_extensions import Unpack

from qgemm._checkpoint import Checkpoint
from qgemm._linear import QuantLinear
from qgemm._options import CheckpointOptions, SchemeOptions
from qgemm._packing import quantize_weight
from qgemm._sites import Site, find_sites, find_stacks
from qgemm._state import find_harmless, plan_copies


def _warn_of_floats(reasons: Mapping[str, str]) -> None:
    if reasons:
        lines = "".join(f"\n  {name!r}: {reason}" for name, reason in reasons.items())
        warnings.warn(f"these weights stay in 16 bits:{lines}", stacklevel=3)


def swap_linear_layers(
    model: Module,
    scheme: str,
    *,
    skip: Iterable[str] = ("*lm_head",),
    **options: Unpack[SchemeOptions],
) -> list[str]:
    """Replaces each linear layer whose name matches no glob in `skip` by a `QuantLinear`.

    Returns their names, and warns of weights that it must leave. If one cannot be quantised, or
    has a hook, the model is left as it was.
    """
    globs = [skip] if isinstance(skip, str) else list(skip)

    def is_wanted(*names: str) -> bool:
        return not any(fnmatchcase(name, glob) for name in names for glob in globs)

    left = {
        name: "a stack of experts needs a grouped product"
        for name in find_stacks(model)
        if is_wanted(name, name.rpartition(".")[0])
    }
    swaps = []
    for site in find_sites(model):
        if not is_wanted(*site.names):
            continue
        name = site.names[0]
        if not name:
            left[name] = "the model itself cannot be replaced; use QuantLinear.from_float"
        elif site.reader:
            left[name] = f"{site.reader} reads it directly"
        elif not site.is_plain:
            left[name] = f"a {type(site.module).__name__} may compute more than a product"
        else:
            site.check()
            try:
                weight = quantize_weight(site.weight, scheme, bias=site.bias, **options)
                swaps.append((site, QuantLinear(weight)))
            except ValueError as error:
                raise type(error)(f"layer {name!r}: {error}") from None
    _warn_of_floats(left)
    return [name for site, layer in swaps for name in site.replace(model, layer)]


def _load_layer(checkpoint: Checkpoint, name: str, site: Site, weight_only: bool) -> QuantLinear:
    site.check()
    values = site.weight
    options: CheckpointOptions = {"weight_only": weight_only, "act_dtype": values.dtype}
    if values.is_cuda and torch.cuda.get_device_capability(values.device) < (8, 9):
        # It has no FP8 arithmetic.
        options["arch"] = "sm_80"
    layer = QuantLinear.from_checkpoint(checkpoint, name, **options)
    if layer.weight.shape != values.shape:
        raise ValueError(
            f"layer {name!r} is {list(layer.weight.shape)} in the checkpoint, "
            f"but {list(values.shape)} in the model"
        )
    if not hasattr(layer.weight, "bias"):
        if site.bias is not None:
            raise ValueError(f"layer {name!r} has a bias in the model, but none in the checkpoint")
    # GPTQ's writers store zeros for a layer that has none.
    elif site.bias is None and checkpoint._read_tensor(f"{name}.bias").any():
        raise ValueError(f"layer {name!r} has a bias in the checkpoint, but none in the model")
    return layer.to(values.device)


def _load_layers(
    model: Module, checkpoint: Checkpoint, weight_only: bool
) -> dict[str, tuple[Site, QuantLinear]]:
    """By the stored name. A layer that has several may be stored under any of them."""
    sites = {name: site for site in find_sites(model) for name in site.names}
    stored = checkpoint.list_layers(quantized_only=True)
    harmless = find_harmless(model, [f"{name}.weight" for name in stored])
    loaded: dict[str, tuple[Site, QuantLinear]] = {}
    for name in stored:
        if (site := sites.get(name)) is None:
            if f"{name}.weight" in harmless:
                continue
            raise ValueError(f"the checkpoint quantises {name!r}, which is no linear layer here")
        layer = _load_layer(checkpoint, name, site, weight_only)
        for twin in loaded.keys() & site.names:
            ours, theirs = layer.state_dict(), loaded[twin][1].state_dict()
            if ours.keys() != theirs.keys() or not all(ours[k].equal(theirs[k]) for k in ours):
                raise ValueError(f"layers {twin!r} and {name!r} differ, but are one in the model")
        loaded[name] = site, layer
    return loaded


def load_checkpoint(
    model: Module, folder: str | os.PathLike[str], *, weight_only: bool = False
) -> list[str]:
    """Fills a model from a quantised checkpoint, with a `QuantLinear` for each quantised layer.

    Returns those layers' names. If anything does not fit, or the model has no place for a stored
    tensor, the model is left as it was.
    """
    if any(tensor.is_meta for tensor in (*model.parameters(), *model.buffers())):
        raise ValueError("the model is on the meta device; build it on the CPU or a GPU")
    checkpoint = Checkpoint(folder)
    loaded = _load_layers(model, checkpoint, weight_only)
    # The reader has answered for every tensor under those layers' names.
    others = {
        name
        for name in checkpoint._list_tensors()
        if loaded.keys().isdisjoint(accumulate(name.split("."), "{}.{}".format))
    }
    filled = {name for site, _ in loaded.values() for name in site.names}
    copies = plan_copies(model, checkpoint, others, filled)
    _warn_of_floats(
        {
            name: f"{site.reader} reads it directly"
            for name, (site, _) in loaded.items()
            if site.reader
        }
    )

    for copy in copies:
        copy.apply(model, checkpoint)
    swapped = []
    for name, (site, layer) in loaded.items():
        if site.reader:
            bias = None if site.bias is None else checkpoint._read_tensor(f"{name}.bias")
            site.fill(layer.weight.dequantize(), bias)
        else:
            swapped += site.replace(model, layer)
    return list(dict.fromkeys(swapped))
