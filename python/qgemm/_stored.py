"""Which of a checkpoint's quantised layers make up each site of a model."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from torch.nn import Module

from qgemm._checkpoint import Checkpoint, StoredLayer
from qgemm._options import CheckpointOptions
from qgemm._sites import ExpertsSite, Site

# Takes a stored tensor's name to the model's, and to its place among those that are joined there.
# The place is None if the model does anything else to it.
Rename = Callable[[str], tuple[str, int | None]]

_EXPERT = re.compile(r"\.\d+(?=\.[^.]+$)")


def check_shape(name: str, stored: Sequence[int], wanted: Sequence[int]) -> None:
    if stored != wanted:
        raise ValueError(
            f"{name!r} is {list(stored)} in the checkpoint, but {list(wanted)} in the model"
        )


@dataclass
class StoredSite:
    site: Site
    checkpoint: Checkpoint
    # For each of the site's weights, the stored layers or stacks that are joined to make it.
    parts: list[list[str]]
    # Those layers, with each expert apart.
    layers: list[str]

    def load(self, options: CheckpointOptions, is_empty: bool = False) -> list[StoredLayer]:
        """On the CPU; or if `is_empty`, on the meta device."""
        site, loaded = self.site, []
        if isinstance(site, ExpertsSite):
            options = options | {"all_experts": "ragged"}
        for first, *others in self.parts:
            name = "+".join([first, *(other.rpartition(".")[2] for other in others)])
            for index in range(site.shards):
                shard: CheckpointOptions = {"shard": f"n:{index}/{site.shards}"}
                chosen = options | shard if site.shards > 1 else options
                loaded.append((name, self.checkpoint._load_layer(name, chosen, is_empty)))
        for (name, layer), (weight, bias) in zip(loaded, site.split(), strict=True):
            check_shape(name, layer.weight.shape, weight.shape)
            stored = layer.weight._get_bias()
            if stored is None and bias is not None:
                raise ValueError(
                    f"layer {name!r} has a bias in the model, but none in the checkpoint"
                )
            # GPTQ's writers store zeros for a layer that has none.
            if stored is not None and bias is None and not is_empty and stored.any():
                raise ValueError(
                    f"layer {name!r} has a bias in the checkpoint, but none in the model"
                )
        return [layer for _, layer in loaded]


def match_layers(
    sites: Collection[Site], checkpoint: Checkpoint, rename: Rename
) -> tuple[list[StoredSite], list[str]]:
    """Also returns the layers that have no site. One with several names may be matched twice."""
    known = {f"{name}.{key}" for site in sites for name in site.names for key in site.keys}
    found: dict[str, list[tuple[int, str]]] = defaultdict(list)
    unplaced = []
    for layer in checkpoint.list_layers(quantized_only=True):
        # A stack that is stored whole has no name below its own.
        key, place = rename(f"{layer}.weight")
        if key not in known:
            key, place = rename(layer)
        if key not in known:
            unplaced.append(layer)
        elif place is None:
            raise ValueError(
                f"the model rearranges layer {layer!r} as it loads, which its codes cannot follow"
            )
        else:
            found[key].append((place, layer))

    matched = []
    for site in sites:
        for name in site.names:
            each = [sorted(found.get(f"{name}.{key}", ())) for key in site.keys]
            if not any(each):
                continue
            if not all(each):
                raise ValueError(f"only some of the weights of {name!r} are quantised")
            parts = [[layer for _, layer in layers] for layers in each]
            layers = [layer for part in parts for layer in part]
            if isinstance(site, ExpertsSite):
                parts = [list(dict.fromkeys(_EXPERT.sub("", x) for x in part)) for part in parts]
            matched.append(StoredSite(site, checkpoint, parts, layers))
    return matched, unplaced


def find_owners(stored: Collection[StoredSite], tensors: Collection[str]) -> dict[str, StoredSite]:
    """Of those tensors that the reader answers for when it loads the sites."""
    layers = {layer: each for each in stored for layer in each.layers}
    # The static scale of w4afp8's "0.gate_proj" is under "0.w1".
    experts = {
        name.rpartition(".")[0]: each for name, each in layers.items() if _EXPERT.search(name)
    }
    owners = {}
    for tensor in tensors:
        prefixes = (*accumulate(tensor.split("."), "{}.{}".format), tensor.rpartition("_")[0])
        owner = next((layers[prefix] for prefix in prefixes if prefix in layers), None)
        if tensor.endswith(".input_scale"):
            owner = owner or experts.get(tensor.rsplit(".", 2)[0])
        if owner:
            owners[tensor] = owner
    return owners


def find_scaled(model: Module, keys: Collection[str]) -> list[str]:
    """The activations whose results AWQ divides, by a tensor that the model has no place for."""
    modules: Mapping[str, Module] = dict(model.named_modules())
    owners = (key.removesuffix(".scales") for key in keys if key.endswith(".scales"))
    return [name for name in owners if name in modules and not modules[name].state_dict()]
