"""A model's linear layers, and whether a `QuantLinear` can stand in for each."""

import dis
import functools
import inspect
from dataclasses import dataclass, field
from types import CodeType

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from qgemm._linear import QuantLinear

# The dictionaries in which a module keeps each kind of hook.
_HOOKS = [name for name in vars(Module()) if name.endswith("_hooks")]


def _is_from_transformers(module: Module, name: str) -> bool:
    kind = type(module)
    return kind.__name__ == name and kind.__module__.startswith("transformers.")


def _find_paths(code: CodeType) -> set[str]:
    """Each run of attributes that the code reads, such as ".proj.weight."."""
    paths, path = set(), "."
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path += f"{instruction.argval}."
        elif instruction.opname != "EXTENDED_ARG":
            paths.add(path)
            path = "."
    return paths.union(*(_find_paths(each) for each in code.co_consts if inspect.iscode(each)))


@functools.lru_cache(maxsize=256)
def _find_reads(kind: type) -> list[str]:
    """The paths to a weight or a bias in `forward`, and in the methods that it calls."""
    paths, seen, methods = set[str](), set[str](), {"forward"}
    while methods:
        seen.add(name := methods.pop())
        for base in kind.__mro__[: kind.__mro__.index(Module)]:
            method = vars(base).get(name)
            if inspect.isfunction(method := inspect.unwrap(getattr(method, "fget", method))):  # type: ignore[arg-type]
                paths |= _find_paths(method.__code__)
        methods |= {path.split(".")[1] for path in paths} - seen
    # A packed weight has these two.
    paths = {path for path in paths if not path.endswith((".weight.shape.", ".weight.device."))}
    return [path for path in paths if ".weight." in path or ".bias." in path]


def _reads_tensors(parent: Module, child: str) -> bool:
    """Whether the parent's code names the child's weight or bias."""
    # Bloom's does so only in an optional mode, and T5's only if the weight is a tensor.
    if type(parent).__module__.startswith("transformers.") and (
        child == "wo" or not getattr(parent, "slow_but_exact", True)
    ):
        return False
    starts = f".{child}.weight.", f".{child}.bias."
    kind: type = type(parent)
    return any(path.startswith(starts) for path in _find_reads(kind))


@dataclass
class Site:
    """A linear layer, under each of its names."""

    module: Module
    names: list[str] = field(default_factory=list)
    # The class of a module that uses its tensors without calling it.
    reader: str | None = None

    @property
    def weight(self) -> Tensor:
        """As [N, K]."""
        weight: Tensor = self.module.weight  # type: ignore[assignment]
        return weight.T if _is_from_transformers(self.module, "Conv1D") else weight

    @property
    def bias(self) -> Tensor | None:
        return getattr(self.module, "bias", None)

    @property
    def is_plain(self) -> bool:
        """Whether its class is known to compute the product and no more."""
        return type(self.module) is torch.nn.Linear or any(
            _is_from_transformers(self.module, name) for name in ("Conv1D", "FalconLinear")
        )

    def _find_addition(self) -> str | None:
        """What was attached to the layer. It may use the weight, so it cannot move to another."""
        module = self.module
        if not self.is_plain:
            return f"is a {type(module).__name__}, which may compute more than a product"
        for name in _HOOKS:
            if getattr(module, name):
                return f"has {name.strip('_').replace('_', ' ')}"
        if "forward" in vars(module):
            return "has a forward of its own, as accelerate's hooks give it"
        for name in (*module._parameters, *module._buffers, *module._modules):
            if name not in ("weight", "bias"):
                return f"also holds {name!r}"
        if type(module.weight) not in (Parameter, Tensor):
            return f"has a {type(module.weight).__name__} for a weight"
        return None

    def check(self) -> None:
        """Refuses a layer that a swap would rob of something."""
        name = self.names[0]
        if addition := self._find_addition():
            raise ValueError(f"layer {name!r} cannot be swapped: it {addition}")
        if (dtype := self.weight.dtype) not in (torch.bfloat16, torch.float16):
            raise TypeError(f"layer {name!r} is {dtype}; convert the model to 16 bits first")

    def replace(self, model: Module, layer: QuantLinear) -> list[str]:
        """Returns its names."""
        for key, value in vars(self.module).items():
            if not hasattr(layer, key):
                setattr(layer, key, value)
        for name in self.names:
            model.set_submodule(name, layer.train(self.module.training))
        return self.names

    def fill(self, weight: Tensor, bias: Tensor | None) -> None:
        """Gives the layer new parameters, since its own may be tied to another's."""
        is_transposed = _is_from_transformers(self.module, "Conv1D")
        for key, values in ("weight", weight.T if is_transposed else weight), ("bias", bias):
            if values is not None:
                values = values.to(getattr(self.module, key)).contiguous()
                setattr(self.module, key, Parameter(values, requires_grad=False))


def find_sites(model: Module) -> list[Site]:
    """Subclasses of `Linear` included."""
    modules = dict(model.named_modules(remove_duplicate=False))
    sites: dict[int, Site] = {}
    for name, module in modules.items():
        if isinstance(module, torch.nn.Linear) or _is_from_transformers(module, "Conv1D"):
            site = sites.setdefault(id(module), Site(module))
            site.names.append(name)
            parts = name.split(".")
            for depth in range(len(parts)):
                parent = modules[".".join(parts[:depth])]
                if _reads_tensors(parent, ".".join(parts[depth:])):
                    site.reader = type(parent).__name__
    return list(sites.values())


def find_stacks(model: Module) -> list[str]:
    """The names of parameters that look like experts' weights."""
    convolutions = torch.nn.Conv1d, torch.nn.ConvTranspose1d
    return [
        name
        for name, tensor in model.named_parameters()
        if tensor.ndim == 3
        and min(tensor.shape) > 1
        and not isinstance(model.get_submodule(name.rpartition(".")[0]), convolutions)
    ]
