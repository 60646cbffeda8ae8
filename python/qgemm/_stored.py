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
_PROJECTION = re.compile(r"(.+)\.\d+\.(gate|up|down)_proj")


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


def _place(layer: str, known: Collection[str], rename: Rename) -> tuple[str, int | None]:
    """As `Rename`, for a layer."""
    # A stack that is stored whole has no name below its own.
    for stored in f"{layer}.weight", layer:
        if (placed := rename(stored))[0] in known:
            return placed
    # llmcompressor cuts any model's experts into these, whatever Transformers calls them.
    if match := _PROJECTION.fullmatch(layer):
        experts, role = rename(f"{match[1]}.down_proj")[0].rpartition(".")[0], match[2]
        if f"{experts}.{role}_proj" in known:
            return f"{experts}.{role}_proj", 0
        return f"{experts}.gate_up_proj", int(role == "up")
    return placed


def match_layers(
    sites: Collection[Site], checkpoint: Checkpoint, rename: Rename
) -> tuple[list[StoredSite], list[str]]:
    """Also returns the layers that have no site. One with several names may be matched twice."""
    known = {f"{name}.{key}" for site in sites for name in site.names for key in site.keys}
    quantized = set(checkpoint.list_layers(quantized_only=True))
    found: dict[str, list[tuple[int, str]]] = defaultdict(list)
    unplaced = []
    # Experts may have one weight in floats, which is then packed as it is.
    for layer in sorted(quantized.union(filter(_EXPERT.search, checkpoint.list_layers()))):
        key, place = _place(layer, known, rename)
        if key in known and place is not None:
            found[key].append((place, layer))
        elif layer in quantized and key in known:
            raise ValueError(
                f"the model rearranges layer {layer!r} as it loads, which its codes cannot follow"
            )
        elif layer in quantized:
            unplaced.append(layer)

    matched = []
    for site in sites:
        for name in site.names:
            each = [sorted(found.get(f"{name}.{key}", ())) for key in site.keys]
            parts = [[layer for _, layer in layers] for layers in each]
            layers = [layer for part in parts for layer in part]
            if quantized.isdisjoint(layers):
                continue
            if not all(parts):
                raise ValueError(f"only some of the weights of {name!r} are quantised")
            if isinstance(site, ExpertsSite):
                parts = [list(dict.fromkeys(_EXPERT.sub("", x) for x in part)) for part in parts]
                site.is_joined = len(parts[0]) > 1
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
