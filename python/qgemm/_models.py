"""Swapping the linear layers and experts of a whole model."""

import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from typing_extensions import Unpack

from qgemm._checkpoint import Checkpoint, StoredLayer
from qgemm._linear import QuantLinear, ScaledActivation, wrap_weight
from qgemm._options import CheckpointOptions, SchemeOptions
from qgemm._packing import quantize_weight
from qgemm._peft import guard_peft
from qgemm._record import record_swap
from qgemm._sites import EmbeddingSite, Site, find_sites, find_stacks
from qgemm._state import find_harmless, plan_copies
from qgemm._stored import Rename, find_owners, find_scaled, match_layers

DEFAULT_SKIP = ("*lm_head",)


def warn_of_floats(reasons: Mapping[str, str]) -> None:
    if reasons:
        lines = "".join(f"\n  {name!r}: {reason}" for name, reason in reasons.items())
        warnings.warn(f"these weights are not quantised:{lines}", stacklevel=3)


def _is_router(model: Module, site: Site) -> bool:
    """Those are small, and a rounding there changes a token's experts."""
    parent = model.get_submodule(site.names[0].rpartition(".")[0])
    return parent._modules.get("experts", site.module) is not site.module


def mark_quantized(model: Module) -> None:
    """Otherwise PEFT widens it to float32, and enables no checkpointing. It has no other flag."""
    model.hqq_quantized = True  # type: ignore[assignment]
    guard_peft()


def _is_pretrained(module: Module) -> bool:
    transformers = sys.modules.get("transformers")
    return transformers is not None and isinstance(module, transformers.PreTrainedModel)


def _replace(model: Module, swaps: Mapping[Site, Module]) -> list[str]:
    """Returns their names."""
    names = [name for site, ours in swaps.items() for name in site.replace(model, ours)]
    mark_quantized(model)
    if _is_pretrained(model):
        record_swap(model)
    return names


def _warn_of_idle_globs(model: Module, globs: Iterable[str]) -> None:
    names = [name for name, _ in model.named_parameters(remove_duplicate=False)]
    names += [name.rpartition(".")[0] for name in names]
    names += [name for name, each in model.named_modules() if isinstance(each, QuantLinear)]
    for glob in globs:
        if glob not in DEFAULT_SKIP and not any(fnmatchcase(name, glob) for name in names):
            warnings.warn(f"skip has {glob!r}, which matches no layer's whole name", stacklevel=4)


def choose_sites(model: Module, skip: Iterable[str]) -> tuple[list[Site], dict[str, str]]:
    """Those to quantise, and why each other weight that is not skipped must stay."""
    globs = [skip] if isinstance(skip, str) else list(skip)
    _warn_of_idle_globs(model, globs)

    def is_wanted(*names: str) -> bool:
        return not any(fnmatchcase(name, glob) for name in names for glob in globs)

    left = {
        name: "a stack of experts needs Transformers' interface for them, or qgemm.moe"
        for name in find_stacks(model)
        if is_wanted(name, name.rpartition(".")[0])
    }
    chosen = []
    for site in find_sites(model):
        name = site.names[0]
        if isinstance(site, EmbeddingSite) or not is_wanted(*site.names):
            continue
        if not name:
            left[name] = "the model itself cannot be replaced; use QuantLinear.from_float"
        elif reason := site.obstacle or site.find_difference():
            left[name] = reason
        elif _is_router(model, site):
            left[name] = "it is beside experts, and so may be a router"
        else:
            chosen.append(site)
    return chosen, left


def quantize_site(
    site: Site, scheme: str, options: SchemeOptions, tensors: Mapping[str, Tensor] | None = None
) -> list[StoredLayer]:
    """From `tensors`, or else its own."""
    try:
        weights = [quantize_weight(w, scheme, bias=b, **options) for w, b in site.split(tensors)]
    except ValueError as error:
        raise type(error)(f"layer {site.names[0]!r}: {error}") from None
    return [wrap_weight(weight) for weight in weights]


def choose_options(
    dtype: torch.dtype, device: torch.device, weight_only: bool
) -> CheckpointOptions:
    half = torch.float16 if dtype == torch.float16 else torch.bfloat16
    options: CheckpointOptions = {"weight_only": weight_only, "act_dtype": half}
    if device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 9):
        # It has no FP8 arithmetic.
        options["arch"] = "sm_80"
    return options


def _check(site: Site) -> Tensor:
    """Refuses a module that a swap would rob of something. Returns a weight of its."""
    name = site.names[0]
    if addition := site.find_difference() or site.find_addition():
        raise ValueError(f"layer {name!r} cannot be swapped: {addition}")
    weight = site.split()[0][0]
    if weight.dtype not in (torch.bfloat16, torch.float16):
        raise TypeError(f"layer {name!r} is {weight.dtype}; convert the model to 16 bits first")
    return weight


def swap_linear_layers(
    model: Module,
    scheme: str,
    *,
    skip: Iterable[str] = DEFAULT_SKIP,
    **options: Unpack[SchemeOptions],
) -> list[str]:
    """Quantises each linear layer and stack of experts whose name matches no glob in `skip`.

    Returns their names, and warns of weights that it must leave. If one cannot be quantised, or
    has a hook, the model is left as it was.
    """
    sites, left = choose_sites(model, skip)
    for site in sites:
        _check(site)
    swaps = {site: site.build(quantize_site(site, scheme, options)) for site in sites}
    warn_of_floats(left)
    return _replace(model, swaps) if swaps else []


def _get_rename(model: Module) -> Rename:
    if _is_pretrained(model):
        from qgemm._transformers.names import Names

        return Names(model).rename
    return lambda key: (key, 0)


def _are_equal(first: Sequence[StoredLayer], second: Sequence[StoredLayer]) -> bool:
    ours, theirs = (
        [t for x in each for t in (*x.weight.buffers(), x.input_scale) if t is not None]
        for each in (first, second)
    )
    return len(ours) == len(theirs) and all(map(torch.equal, ours, theirs))


def load_checkpoint(
    model: Module, folder: str | os.PathLike[str], *, weight_only: bool = False
) -> list[str]:
    """Fills a model from a quantised checkpoint, with a module of ours for each quantised one.

    Returns their names. If anything does not fit, or the model has no place for a stored tensor,
    the model is left as it was.
    """
    if any(tensor.is_meta for tensor in (*model.parameters(), *model.buffers())):
        raise ValueError("the model is on the meta device; use qgemm.from_pretrained")
    checkpoint, rename = Checkpoint(folder), _get_rename(model)
    matched, unplaced = match_layers(find_sites(model), checkpoint, rename)
    for name in unplaced:
        if not find_harmless(model, [f"{name}.weight"]):
            raise ValueError(f"the checkpoint quantises {name!r}, which is no linear layer here")
    loaded: dict[Site, tuple[str, list[StoredLayer], torch.device]] = {}
    for stored in matched:
        weight = _check(stored.site)
        layers = stored.load(choose_options(weight.dtype, weight.device, weight_only))
        twin, first, _ = loaded.setdefault(stored.site, (stored.layers[0], layers, weight.device))
        if first is not layers and not _are_equal(first, layers):
            raise ValueError(
                f"layers {twin!r} and {stored.layers[0]!r} differ, but are one in the model"
            )

    tensors = checkpoint._list_tensors()
    others: dict[str, str] = {}
    for name in sorted(set(tensors).difference(find_owners(matched, tensors))):
        key, place = rename(name)
        others[key if place == 0 and key not in others else name] = name
    scales = {
        name: checkpoint._read_tensor(others.pop(f"{name}.scales")).clone()
        for name in find_scaled(model, others)
    }
    copies = plan_copies(model, checkpoint, others, {n for site in loaded for n in site.names})
    built = {
        site: site.build(x).to(device)
        for site, (_, x, device) in loaded.items()
        if not site.obstacle
    }
    warn_of_floats({site.names[0]: site.obstacle for site in loaded if site.obstacle})

    for copy in copies:
        copy.apply(model, checkpoint)
    for site, (_, layers, device) in loaded.items():
        # They are new, since its own may be tied to another's.
        for key, values in site.dequantize(layers).items() if site.obstacle else ():
            setattr(site.module, key, Parameter(values.to(device), requires_grad=False))
    for name, values in scales.items():
        beside = next(model.get_submodule(name.rpartition(".")[0]).parameters())
        model.set_submodule(name, ScaledActivation(model.get_submodule(name), values.to(beside)))
    return _replace(model, built)
