"""Taking one model's layers, and lending them back whenever SGLang loads weights again."""

import functools
import time
from collections.abc import Callable, Hashable
from typing import Any

import torch
from sglang.srt.layers.linear import LinearBase
from sglang.srt.layers.moe.fused_moe_triton import FusedMoE

from qgemm_engines.formats import DeclinedError
from qgemm_engines.sglang import limits
from qgemm_engines.sglang.experts import QgemmExperts
from qgemm_engines.sglang.linear import QgemmLinearMethod
from qgemm_engines.sglang.method import QgemmMethod
from qgemm_engines.sglang.readers import Layer, find_reader
from qgemm_engines.sglang.stored import Order


def _list_layers(model: torch.nn.Module) -> list[Layer]:
    return [each for each in model.modules() if isinstance(each, LinearBase | FusedMoE)]


def _precede(model: torch.nn.Module, name: str, first: Callable[[], None]) -> None:
    """Calls `first` before the model's method of that name, which it need not have."""
    original = getattr(model, name, lambda *_: None)

    @functools.wraps(original)
    def call(*arguments: object, **options: object) -> object:
        first()
        return original(*arguments, **options)

    setattr(model, name, call)


class Takeover:
    def __init__(self, load_format: object) -> None:
        # Ours, by the layers that we took.
        self.methods: dict[Layer, QgemmMethod] = {}
        self.seconds = 0.0
        self._candidates: dict[Layer, QgemmMethod] = {}
        self._reasons: dict[Layer, str] = {}
        self._is_lent = False
        self._refusal: str | None = None
        try:
            limits.check_engine(load_format)
        except DeclinedError as error:
            self._refusal = str(error)

    def watch(self, model: torch.nn.Module) -> None:
        """Call it before the model loads its weights."""
        if self._refusal:
            return
        exposed = set(limits.list_read_layers(model))
        for layer in _list_layers(model):
            kind = QgemmExperts if isinstance(layer, FusedMoE) else QgemmLinearMethod
            try:
                read = find_reader(layer)
                if layer in exposed:
                    raise DeclinedError("the model reads its weight")
                self._candidates[layer] = kind(layer, read, self._unpack)
            except DeclinedError as error:
                self._reasons[layer] = str(error)
        for loader in {each.loader for each in self._candidates.values()}:
            process = loader.process_weights_after_loading
            loader.process_weights_after_loading = functools.partial(self._process, process)

    def finish(self, model: Any) -> list[str | None]:  # noqa: ANN401
        """Call it once the model is loaded. Returns why each layer was left, or None."""
        if self.methods:
            _precede(model, "load_weights", self._unpack)
            # Requests may run between the parts of an update, and in graphs that skip our code.
            _precede(model, "prepare_for_forward", self._repack)
            model._weight_export_error = "qgemm has packed these weights; start without QGEMM=1"
        unseen = self._refusal or "the model prepares it"
        return [
            None if layer in self.methods else self._reasons.get(layer, unseen)
            for layer in _list_layers(model)
        ]

    def _process(self, process: Callable[[Layer], None], layer: Layer) -> None:
        if layer in self.methods:
            self.methods[layer].pack(layer)
        elif not self._take(layer):
            process(layer)

    def _take(self, layer: Layer) -> bool:
        """A layer that is once left stays so, since its tensors are the engine's from then on."""
        method, start = self._candidates.pop(layer, None), time.perf_counter()
        if method is None or layer.quant_method is not method.loader:
            return False
        try:
            method.pack(layer)
            self.methods[layer] = method
        except ValueError as error:
            self._reasons[layer] = str(error)
        self.seconds += time.perf_counter() - start
        return layer in self.methods

    def _unpack(self) -> None:
        self._is_lent = True
        orders: dict[Hashable, Order] = {}
        for layer, method in self.methods.items():
            if layer.quant_method is method:
                method.unpack(layer, orders)

    def _repack(self) -> None:
        if self._is_lent:
            for layer, method in self.methods.items():
                if layer.quant_method is not method:
                    method.pack(layer)
            self._is_lent = False
