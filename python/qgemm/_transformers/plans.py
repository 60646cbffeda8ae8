"""For each kind of folder: our modules on the meta device, and how the loader fills them."""

import copy
import functools
import re
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor
from torch.nn import Module
from transformers import PreTrainedModel
from transformers.core_model_loading import dot_natural_key

from qgemm._checkpoint import Checkpoint, StoredLayer
from qgemm._linear import ScaledActivation
from qgemm._models import choose_sites, quantize_site
from qgemm._options import CheckpointOptions, SchemeOptions
from qgemm._sites import Site, find_sites
from qgemm._state import check_leftovers, find_harmless
from qgemm._stored import StoredSite, check_shape, find_owners, find_scaled, match_layers
from qgemm._transformers.converter import Readers, Unit
from qgemm._transformers.names import Names

# The sites that are packed at once. Each is held on the host until its turn.
_AHEAD = 16
# A buffer that gives the loader the type and device of a weight which is to be quantised.
_FLOATS = "floats"
# A tensor that every packed weight has, after the name of its module.
_PACKED = re.compile(r"(.+)\.(weight|gate_up|down)\.(b|format)")


def find_packed(names: Names, keys: Iterable[str]) -> dict[str, str]:
    """The stored name of each of the model's modules that has packed tensors, by its own."""
    found = {}
    for stored in sorted({match[1] for match in map(_PACKED.fullmatch, keys) if match}):
        parent, _, group = stored.rpartition(".")
        if name := names.locate(stored):
            found[name] = stored
        # A grouped layer has no module for each group until it is replaced.
        elif group.isdigit() and f"{names.locate(parent)}.weight" in names.tensors:
            found[str(names.locate(parent))] = parent
    return found


class Plan:
    def __init__(self, model: PreTrainedModel, names: Names) -> None:
        self.model, self.names = model, names
        # By stored key.
        self.units: dict[str, Unit] = {}
        # Why each weight that is not skipped stays in floats.
        self.left: dict[str, str] = {}

    def _install(self, site: Site, layers: list[StoredLayer]) -> Module:
        ours = site.build(layers).to("meta")
        site.replace(self.model, ours)
        return ours

    def _scale(self, name: str, size: int) -> None:
        scales = torch.empty(size, dtype=self.model.dtype, device="meta")
        self.model.set_submodule(name, ScaledActivation(self.model.get_submodule(name), scales))

    def _keep_narrow(self, stored: Collection[str]) -> None:
        """Those tensors are stored in BF16. DeepSeek-V4 cannot run if they are widened."""
        patterns = self.model._keep_in_fp32_modules_strict or ()
        wide = self.names.tensors.keys() - stored
        if self.model.dtype == torch.bfloat16:
            self.model._keep_in_fp32_modules_strict = {
                each for each in patterns if any(re.search(each, name) for name in wide)
            }

    def _find_tied(self, site: Site, ties: Iterable[str]) -> set[str]:
        return {f"{name}.{key}" for name in site.names for key in site.keys}.intersection(ties)


class CheckpointPlan(Plan):
    """Another tool's quantised checkpoint, which the library's reader packs."""

    def __init__(
        self,
        model: PreTrainedModel,
        names: Names,
        checkpoint: Checkpoint,
        options: CheckpointOptions,
    ) -> None:
        super().__init__(model, names)
        self._options, self._pool = options, ThreadPoolExecutor(_AHEAD)
        self._packing: dict[int, Future[list[StoredLayer]]] = {}
        tensors = checkpoint._list_tensors()
        for name in find_packed(names, tensors):
            raise ValueError(f"qgemm packed {name!r}, but the config is another tool's")
        self._stored, unplaced = match_layers(find_sites(model), checkpoint, names.rename)
        owners = find_owners(self._stored, tensors)
        others = {names.convert(key)[0]: key for key in tensors if key not in owners}
        for name in find_scaled(model, others):
            self._scale(name, checkpoint._read_tensor(others.pop(f"{name}.scales")).numel())
        self._check_others(checkpoint, others, unplaced)
        # Transformers' own quantizers keep the types of tensors that are renamed.
        renamed = {n: key for n, key in others.items() if n != key and n in names.tensors}
        types = {n: checkpoint._read_tensor(key).dtype for n, key in renamed.items()}
        self._keep_narrow([name for name, dtype in types.items() if dtype == torch.bfloat16])
        # As the loader goes through them.
        self._stored.sort(key=lambda each: dot_natural_key(each.layers[0]))
        units = {id(each): self._add(index) for index, each in enumerate(self._stored)}
        self.units = {key: units[id(each)] for key, each in owners.items()}

    def _check_others(
        self, checkpoint: Checkpoint, others: Mapping[str, str], unplaced: list[str]
    ) -> None:
        """Transformers reports what the model lacks altogether, such as a head or a tower."""
        modules = dict(self.model.named_modules(remove_duplicate=False))
        for layer in unplaced:
            name = self.names.convert(f"{layer}.weight")[0]
            # An expert's name has two parts below a module's.
            around = layer, layer.rpartition(".")[0], re.sub(r"\.experts\..*", ".experts", layer)
            is_inside = any(map(self.names.locate, around))
            if (is_inside or not self._stored) and not find_harmless(self.model, [name]):
                raise ValueError(
                    f"the checkpoint quantises {layer!r}, which is no linear layer here"
                )
        extra = {
            name: key
            for name, key in others.items()
            if name not in self.names.tensors and name.rpartition(".")[0] in modules
        }
        check_leftovers(self.model, checkpoint, extra)

    def _add(self, index: int) -> Unit:
        stored, ties = self._stored[index], self.model.all_tied_weights_keys
        site, name = stored.site, stored.site.names[0]
        # What is stored beats tying, as in Transformers.
        for key in self._find_tied(site, ties):
            del ties[key]
            self.model.config.get_text_config().tie_word_embeddings = False
        layers = stored.load(self._options, is_empty=True)
        is_tied = self._find_tied(site, ties.values()) or len(site.names) > 1
        reason = site.obstacle or site.find_difference() or (is_tied and "it is tied")
        if reason:
            self.left[name] = reason
            return Unit(name, next(iter(site.keys)), lambda _: site.dequantize(self._take(index)))
        anchor = next(iter(self._install(site, layers).state_dict()))
        return Unit(name, anchor, lambda _: site.build(self._take(index)).state_dict())

    def _take(self, index: int) -> list[StoredLayer]:
        for ahead, stored in enumerate(self._stored[index : index + _AHEAD], index):
            if ahead not in self._packing:
                self._packing[ahead] = self._pool.submit(StoredSite.load, stored, self._options)
        return self._packing.pop(index).result()


class SchemePlan(Plan):
    """A float checkpoint, which is quantised on its device."""

    def __init__(
        self,
        model: PreTrainedModel,
        names: Names,
        keys: Collection[str],
        scheme: str,
        skip: Iterable[str],
        options: SchemeOptions,
    ) -> None:
        super().__init__(model, names)
        self._scheme, self._options = scheme, options
        sites, self.left = choose_sites(model, skip)
        sources: dict[str, list[str]] = {}
        for key in keys:
            sources.setdefault(names.convert(key)[0].rpartition(".")[0], []).append(key)
        for site in sites:
            name = site.names[0]
            if reason := self._find_reason(site, sources.get(name, [])):
                self.left[name] = reason
                continue
            ours = self._install(site, quantize_site(site, scheme, options))
            ours.register_buffer(_FLOATS, site.split()[0][0].new_empty(0))
            unit = Unit(name, _FLOATS, functools.partial(self._quantize, site, ours))
            self.units.update(dict.fromkeys(sources[name], unit))

    def _find_reason(self, site: Site, keys: list[str]) -> str | None:
        name, ties = site.names[0], self.model.all_tied_weights_keys
        if len(site.names) > 1 or self._find_tied(site, (*ties, *ties.values())):
            return "it is tied"
        converted = [self.names.convert(key) for key in keys]
        if {n for n, _, _ in converted} != {f"{name}.{key}" for key in site.module.state_dict()}:
            return "the checkpoint does not hold it as the model does"
        if any(each and len(each.target_patterns) > 1 for _, each, _ in converted):
            return "it is cut from a larger tensor"
        if any(
            re.search(each, f"{name}.weight")
            for each in self.model._get_dtype_plan(self.model.dtype)
        ):
            return "the model keeps it in float32"
        return None

    def _quantize(self, site: Site, ours: Module, readers: Readers) -> Mapping[str, Tensor]:
        delattr(ours, _FLOATS)
        tensors, converters = {}, {}
        for key, read in readers.items():
            name, converter, pattern = self.names.convert(key)
            if converter is None:
                tensors[name] = read()
                continue
            if name not in converters:
                converters[name] = copy.deepcopy(converter)
            converters[name].add_tensor(name, key, pattern, read)
        # A converter may ask the model for the shape that it is to make.
        self.model.set_submodule(site.names[0], site.module)
        for name, converter in converters.items():
            tensors.update(converter.convert(name, model=self.model, config=self.model.config))
        self.model.set_submodule(site.names[0], ours)
        floats = {name.rpartition(".")[2]: each for name, each in tensors.items()}
        check_shapes(f"{site.names[0]}.", floats, site.module.state_dict())
        return site.build(quantize_site(site, self._scheme, self._options, floats)).state_dict()


class PackedPlan(Plan):
    """Our own modules' tensors, as `save_pretrained` wrote them."""

    def __init__(
        self,
        model: PreTrainedModel,
        names: Names,
        keys: Mapping[str, Tensor],
        layers: Mapping[Site, list[StoredLayer]],
        scaled: Iterable[str],
    ) -> None:
        super().__init__(model, names)
        units = {}
        for site, each in layers.items():
            name, ties = site.names[0], model.all_tied_weights_keys
            for key in self._find_tied(site, ties):
                del ties[key]
            for layer, (weight, _) in zip(each, site.split(), strict=True):
                check_shape(name, layer.weight.shape, weight.shape)
            ours = self._install(site, each)
            units[name] = Unit(
                name, next(iter(ours.state_dict())), functools.partial(self._check, name, ours)
            )
        self._keep_narrow(
            [names.convert(k)[0] for k, t in keys.items() if t.dtype == torch.bfloat16]
        )
        for name in scaled:
            self._scale(name, 0)
        self.names.tensors = model.state_dict()
        by_key = {
            f"{n}.{key}": unit
            for n, unit in units.items()
            for key in model.get_submodule(n).state_dict()
        }
        self.units = {
            key: by_key[name] for key in keys if (name := names.convert(key)[0]) in by_key
        }
        for name in units.keys() - {unit.name for unit in self.units.values()}:
            raise ValueError(f"layer {name!r} is missing from the checkpoint")

    def _check(self, name: str, ours: Module, readers: Readers) -> Mapping[str, Tensor]:
        saved = {
            self.names.convert(key)[0].removeprefix(f"{name}."): read()
            for key, read in readers.items()
        }
        twin = copy.deepcopy(ours)
        try:
            twin.load_state_dict(saved, assign=True)
        except RuntimeError as error:
            raise ValueError(f"layer {name!r}: {error}") from None
        return twin.state_dict()


def check_shapes(prefix: str, found: Mapping[str, Tensor], wanted: Mapping[str, Tensor]) -> None:
    """Under a quantizer, Transformers does not."""
    for key in found.keys() & wanted.keys():
        if wanted[key].numel():
            check_shape(prefix + key, found[key].shape, wanted[key].shape)
