"""Matching a checkpoint's plain tensors to a model's."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from qgemm._checkpoint import Checkpoint

_HARMLESS = (
    # Older models stored these, and current ones compute them.
    r"\brotary_emb\.(inv_freq|cos_cached|sin_cached)$",
    r"\bposition_ids$",
    r"\b(attn|attention)\.(bias|masked_bias|causal_mask)$",
    # For rounding attention's operands, which stay in 16 bits.
    r"(attn|attention|_proj)\.(q|k|v|kv|prob)_(scale|zero_point)$",
)


def find_harmless(model: Module, names: Collection[str]) -> set[str]:
    """Those of the stored names that the model needs no place for."""
    patterns = {*_HARMLESS}
    for module in model.modules():
        # A Transformers model lists what it leaves out, such as a head for speculation.
        patterns.update(getattr(module, "_keys_to_ignore_on_load_unexpected", None) or ())
    return set(filter(re.compile("|".join(patterns)).search, names))


def check_leftovers(model: Module, checkpoint: Checkpoint, left: Mapping[str, str]) -> None:
    """Refuses a tensor without a place, unless it needs none. `left` gives their stored names."""
    for name in sorted(left.keys() - find_harmless(model, left)):
        # GPTQ's writers add a bias of zeros.
        if not name.endswith(".bias") or checkpoint._read_tensor(left[name]).any():
            raise ValueError(f"the model has no place for the checkpoint's tensor {left[name]!r}")


@dataclass
class Copy:
    """A stored tensor, and where the model has it."""

    source: str
    name: str
    target: Tensor
    # It gets a tensor of its own, and no longer shares the target.
    unties: bool = False

    def apply(self, model: Module, checkpoint: Checkpoint) -> None:
        target = self.target
        if self.unties:
            target = torch.empty_like(target)
            if isinstance(self.target, Parameter):
                target = Parameter(target, self.target.requires_grad)
            setattr(*_locate(model, self.name), target)
            # Transformers would tie them again, and save only one.
            if getattr(model, "all_tied_weights_keys", {}).pop(self.name, None):
                model.config.tie_word_embeddings = False  # type: ignore[union-attr]
        target.detach().copy_(checkpoint._read_tensor(self.source))


def _locate(model: Module, name: str) -> tuple[Module, str]:
    owner, _, key = name.rpartition(".")
    return model.get_submodule(owner), key


def _check_fit(checkpoint: Checkpoint, name: str, tensor: Tensor) -> None:
    stored = checkpoint._read_tensor(name)
    for theirs, ours, fits in (
        (list(stored.shape), list(tensor.shape), stored.shape == tensor.shape),
        (stored.dtype, tensor.dtype, stored.is_floating_point() == tensor.is_floating_point()),
    ):
        if not fits:
            raise ValueError(
                f"tensor {name!r} is {theirs} in the checkpoint, but {ours} in the model"
            )


def _plan_tensor(
    model: Module, checkpoint: Checkpoint, tensor: Tensor, sources: Mapping[str, str]
) -> list[Copy]:
    """By each of its names that is stored. As in Transformers, those that differ are untied."""
    for source in sources.values():
        _check_fit(checkpoint, source, tensor)
    main, *others = sources
    copies, places = [Copy(sources[main], main, tensor)], {_locate(model, main): main}
    for name in others:
        first = places.setdefault(_locate(model, name), name)
        pair = sources[name], sources[main if first == name else first]
        if torch.equal(*map(checkpoint._read_tensor, pair)):
            continue
        if first != name:
            raise ValueError(f"tensors {first!r} and {name!r} differ, but are one in the model")
        copies.append(Copy(sources[name], name, tensor, unties=True))
    return copies


def plan_copies(
    model: Module, checkpoint: Checkpoint, stored: Mapping[str, str], filled: Collection[str]
) -> list[Copy]:
    """Gives each tensor outside the modules `filled` its source, which `stored` has by its name.

    Refuses a tensor that either side lacks. Tied ones need to be stored only once.
    """
    aliases = defaultdict(list)
    for prefix, module in model.named_modules(remove_duplicate=False):
        for key, tensor in (module._parameters | module._buffers).items():
            is_saved = tensor is not None and key not in module._non_persistent_buffers_set
            if is_saved and prefix not in filled:
                aliases[tensor].append(f"{prefix}.{key}".removeprefix("."))
    copies = []
    for tensor, names in aliases.items():
        if not (found := {name: stored[name] for name in names if name in stored}):
            raise ValueError(f"tensor {names[0]!r} is missing from the checkpoint")
        copies += _plan_tensor(model, checkpoint, tensor, found)
    left = {stored[name] for name in set(stored).difference(*aliases.values())}
    check_leftovers(model, checkpoint, {name: name for name in left})
    return copies
