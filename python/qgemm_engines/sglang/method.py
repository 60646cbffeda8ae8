"""What our methods for linear layers and for experts share."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import torch
from sglang.srt.layers.quantization.base_config import QuantizeMethodBase
from sglang.srt.runtime_context import get_exec

from qgemm_engines.formats import Source
from qgemm_engines.resident import Resident, check_reload, settle
from qgemm_engines.sglang.readers import Layer, Reader
from qgemm_engines.sglang.stored import Order, Stored


def make_source(layer: Layer, prefix: str, parts: Sequence[int], bias: str | None = None) -> Source:
    invariant = get_exec().deterministic.enable_deterministic_inference
    return Source(layer, prefix, parts, layer.params_dtype, invariant, bias)


class QgemmMethod(QuantizeMethodBase):  # type: ignore[misc]
    """It stands in for SGLang's method, `loader`, while the layer's parameters are packed.

    It is no subclass of that, since models go by the class when they quantise a layer's input.
    """

    def __init__(
        self, layer: Layer, read: Reader, sources: list[Source], restore: Callable[[], None]
    ) -> None:
        self.loader, self._read = layer.quant_method, read
        self._sources, self._restore_model = sources, restore
        self._residents: list[Resident] = []
        self._stored: list[Stored] = []

    def pack(self, layer: Layer) -> None:
        """If it raises, nothing has changed."""
        stacks = [self._read(source) for source in self._sources]
        if self._residents:
            check_reload(self._residents, stacks)
        if get_exec().moe.enable_eplb and len(stacks) > 1:
            # Balancing moves experts, which the host's copies of their factors would not follow.
            stacks = [replace(each, origins={"b": each.origins["b"]}) for each in stacks]
        pairs = list(zip(self._sources, stacks, strict=True))
        self._stored = [Stored(source, self._read, packed) for source, packed in pairs]
        self._residents = [settle(layer, source.prefix, packed) for source, packed in pairs]
        # DeepSeek's MLP would take a weight of uint8 for one that DeepGEMM can read.
        codes = self._residents[0].list_tensors(layer)[0]
        codes.data = codes.data.view(torch.int8)
        layer.quant_method = self

    def unpack(self, layer: Layer, orders: dict[Hashable, Order]) -> None:
        for stored, resident in zip(self._stored, self._residents, strict=True):
            stored.restore(resident, orders)
        layer.quant_method = self.loader

    def restore_weights_before_loading(self, layer: Layer) -> None:
        self._restore_model()
