"""The modules of a model that a quantised one can stand in for."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from qgemm._checkpoint import StoredLayer
from qgemm._experts import Form, QuantExperts, find_form
from qgemm._linear import GroupedLinear, QuantLinear
from qgemm._reads import reads_tensors

# A weight as [N, K] or [E, N, K], and its bias.
Matrix = tuple[Tensor, Tensor | None]

# The dictionaries in which a module keeps each kind of hook.
_HOOKS = [name for name in vars(Module()) if name.endswith("_hooks")]


def _is_from_transformers(module: Module, name: str) -> bool:
    kind = type(module)
    return kind.__name__ == name and kind.__module__.startswith("transformers.")


@dataclass(eq=False)
class Site(ABC):
    """A module, under each of its names."""

    module: Module
    names: list[str] = field(default_factory=list)
    # Why its tensors must stay as they are, although it is of a kind that we know.
    obstacle: str | None = None

    # The parts along N that each weight is cut into.
    shards = 1

    @property
    @abstractmethod
    def keys(self) -> Mapping[str, str]:
        """The name of each weight in the module, with that of its bias."""

    @property
    @abstractmethod
    def is_transposed(self) -> bool: ...

    @abstractmethod
    def find_difference(self) -> str | None:
        """Why ours might compute something else."""

    @abstractmethod
    def build(self, layers: Sequence[StoredLayer]) -> Module:
        """Ours, from a layer for each of `split`'s matrices."""

    def split(self, tensors: Mapping[str, Tensor] | None = None) -> list[Matrix]:
        """The matrices in such tensors, which are by default the module's."""
        tensors = tensors or dict(self.module.named_parameters())
        matrices: list[Matrix] = []
        for weight_key, bias_key in self.keys.items():
            weight, bias = tensors[weight_key], tensors.get(bias_key)
            weights = (weight.mT if self.is_transposed else weight).chunk(self.shards, -2)
            biases = [None] * self.shards if bias is None else bias.chunk(self.shards, -1)
            matrices += zip(weights, biases, strict=True)
        return matrices

    def dequantize(self, layers: Sequence[StoredLayer]) -> dict[str, Tensor]:
        """The inverse of `split`, in the module's own types."""
        tensors = {}
        for index, (weight_key, bias_key) in enumerate(self.keys.items()):
            parts = [layer.weight for layer in layers[index * self.shards :][: self.shards]]
            weight = torch.cat([part.dequantize() for part in parts], -2)
            tensors[weight_key] = weight.mT if self.is_transposed else weight
            biases = [bias for part in parts if (bias := part._get_bias()) is not None]
            if getattr(self.module, bias_key, None) is not None:
                tensors[bias_key] = torch.cat(biases, -1)
        return {
            key: each.to(getattr(self.module, key).dtype).contiguous()
            for key, each in tensors.items()
        }

    def find_addition(self) -> str | None:
        """What was attached to it. That may use the weight, so it cannot move to another."""
        module = self.module
        for name in _HOOKS:
            if getattr(module, name):
                return f"it has {name.strip('_').replace('_', ' ')}"
        if "forward" in vars(module):
            return "it has a forward of its own, as accelerate's hooks give it"
        tensors = (*module.named_parameters(), *module.named_buffers())
        for name, tensor in tensors:
            if name not in (*self.keys, *self.keys.values()):
                return f"it also holds {name!r}"
            if type(tensor) not in (Parameter, Tensor):
                return f"it has a {type(tensor).__name__} for a {name}"
        return None

    def replace(self, model: Module, ours: Module) -> list[str]:
        """Returns its names."""
        for key, value in vars(self.module).items():
            if not hasattr(ours, key):
                setattr(ours, key, value)
        for name in self.names:
            model.set_submodule(name, ours.train(self.module.training))
        return self.names


class LinearSite(Site):
    @property
    def keys(self) -> Mapping[str, str]:
        return {"weight": "bias"}

    @property
    def is_transposed(self) -> bool:
        return _is_from_transformers(self.module, "Conv1D")

    def find_difference(self) -> str | None:
        kind = type(self.module)
        is_plain = kind.forward is torch.nn.Linear.forward and not self.module._modules
        if is_plain or self.is_transposed or _is_from_transformers(self.module, "FalconLinear"):
            return None
        return f"a {kind.__name__} may compute more than a product"

    def build(self, layers: Sequence[StoredLayer]) -> Module:
        return QuantLinear(*layers).to(self.module.weight.dtype)  # type: ignore[arg-type]


class GroupedSite(LinearSite):
    """DeepSeek-V4's output projection, where each group of rows has an input of its own."""

    @property
    def shards(self) -> int:  # type: ignore[override]
        return int(self.module.n_groups)  # type: ignore[arg-type]

    def find_difference(self) -> str | None:
        return None if self.module.bias is None else "it has a bias that it does not use"

    def build(self, layers: Sequence[StoredLayer]) -> Module:
        return GroupedLinear(LinearSite.build(self, [layer]) for layer in layers)


class ExpertsSite(Site):
    """A module with Transformers' interface for experts."""

    # Its layers have all the gates first, even if the module interleaves them.
    is_joined = False

    @property
    def keys(self) -> Mapping[str, str]:
        first = "gate_up_proj" if self.module.has_gate else "up_proj"
        return {key: f"{key}_bias" for key in (first, "down_proj")}

    @property
    def is_transposed(self) -> bool:
        return bool(self.module.is_transposed)

    @cached_property
    def _form(self) -> Form | None:
        module = self.module
        if any(child.state_dict() for child in module.children()):
            return None
        activation = module._apply_gate if module.has_gate else module.act_fn
        return find_form(activation, vars(module).values())  # type: ignore[arg-type]

    def find_difference(self) -> str | None:
        return None if self._form else "qgemm.moe lacks its activation"

    def build(self, layers: Sequence[StoredLayer]) -> Module:
        assert self._form
        order = {"order": "gate-up"} if self.is_joined and "order" in self._form else {}
        return QuantExperts(layers[0], layers[1], self._form | order)

    def dequantize(self, layers: Sequence[StoredLayer]) -> dict[str, Tensor]:
        tensors = super().dequantize(layers)
        if self.is_joined and not getattr(self.module, "is_concatenated", True):
            axes = {"gate_up_proj": 2 if self.is_transposed else 1, "gate_up_proj_bias": 1}
            for key in axes.keys() & tensors.keys():
                axis = axes[key]
                pairs = torch.stack(tensors[key].chunk(2, axis), axis + 1)
                tensors[key] = pairs.flatten(axis, axis + 1)
        return tensors


@dataclass(eq=False)
class Llama4Site(ExpertsSite):
    """Every expert takes every token, so they can only be dequantised."""

    obstacle: str | None = "a stack of experts needs Transformers' interface for them"

    @property
    def keys(self) -> Mapping[str, str]:
        return {key: f"{key}_bias" for key in ("gate_up_proj", "down_proj")}

    @property
    def is_transposed(self) -> bool:
        return True

    def find_difference(self) -> str | None:
        return None


@dataclass(eq=False)
class EmbeddingSite(LinearSite):
    obstacle: str | None = "it is an embedding"

    def find_difference(self) -> str | None:
        return None


def _find_kind(module: Module) -> type[Site] | None:
    if _is_from_transformers(module, "DeepseekV4GroupedLinear"):
        return GroupedSite
    if _is_from_transformers(module, "Llama4TextExperts"):
        return Llama4Site
    if isinstance(module, torch.nn.Embedding):
        return EmbeddingSite
    if isinstance(module, torch.nn.Linear) or _is_from_transformers(module, "Conv1D"):
        return None if isinstance(module, QuantLinear) else LinearSite
    has_interface = {"has_gate", "is_transposed"} <= vars(module).keys()
    return ExpertsSite if has_interface and "down_proj" in module._parameters else None


def find_sites(model: Module) -> list[Site]:
    modules = dict(model.named_modules(remove_duplicate=False))
    sites: dict[int, Site] = {}
    for name, module in modules.items():
        if kind := _find_kind(module):
            site = sites.setdefault(id(module), kind(module))
            site.names.append(name)
            parts = name.split(".")
            for depth in range(len(parts)):
                parent = modules[".".join(parts[:depth])]
                if reads_tensors(parent, ".".join(parts[depth:])):
                    site.obstacle = f"{type(parent).__name__} reads it directly"
    return list(sites.values())


def find_stacks(model: Module) -> list[str]:
    """The names of parameters that look like experts' weights, but are of no site."""
    convolutions = torch.nn.Conv1d, torch.nn.ConvTranspose1d
    return [
        f"{prefix}.{key}".removeprefix(".")
        for prefix, module in model.named_modules()
        if not isinstance(module, convolutions) and not _find_kind(module)
        for key, tensor in module.named_parameters(recurse=False)
        if tensor.ndim == 3 and min(tensor.shape) > 1
    ]
