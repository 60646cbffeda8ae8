"""vLLM's linear layers."""

from collections.abc import Hashable
from typing import Any

from torch import Tensor
from vllm import envs
from vllm.config import VllmConfig
from vllm.model_executor.layers import linear

from qgemm_engines import projection
from qgemm_engines.formats import DeclinedError, Packed, Source
from qgemm_engines.resident import check_reload, settle
from qgemm_engines.vllm.readers import READERS

Layer = Any

_PLAIN_FORWARDS = (
    linear.ReplicatedLinear.forward,
    linear.ColumnParallelLinear.forward,
    linear.RowParallelLinear.forward,
)


def check_backend(config: VllmConfig) -> None:
    kernels = config.kernel_config
    if kernels.linear_backend != "auto" or kernels.linear_backend_per_quant:
        raise DeclinedError("a linear backend is chosen")


class QgemmLinearMethod(linear.LinearMethodBase):  # type: ignore[misc]
    """Takes over a layer that `loader` has made and loaded."""

    def __init__(self, loader: linear.LinearMethodBase, layer: Layer, config: VllmConfig) -> None:
        check_backend(config)
        # Latent attention folds its kv_b_proj into the query and the output.
        is_read = layer.prefix.endswith("kv_b_proj") or getattr(layer, "is_bmm", False)
        if is_read or type(layer).forward not in _PLAIN_FORWARDS:
            raise DeclinedError("the model reads its weight")
        self._loader = loader
        self._resident = settle(layer, "", self._pack(layer))
        self.key = projection.register(self._resident)
        # Otherwise the layer before it would quantise for the engine's kernel.
        layer.__dict__.pop("_input_quant_key", None)

    def _pack(self, layer: Layer) -> Packed:
        parts = layer.output_partition_sizes if hasattr(layer, "output_partition_sizes") else None
        source = Source(
            layer, "", parts or [layer.output_size], layer.params_dtype, envs.VLLM_BATCH_INVARIANT
        )
        return READERS[type(self._loader)](self._loader, source)

    def create_weights(self, *arguments: object, **options: object) -> None:
        self._loader.create_weights(*arguments, **options)

    def process_weights_after_loading(self, layer: Layer) -> None:
        packed = self._pack(layer)
        check_reload([self._resident], [packed])
        settle(layer, "", packed)

    def apply(self, layer: Layer, x: Tensor, bias: Tensor | None = None) -> Tensor:
        return projection.run_layer(x, self.key, self._resident.list_tensors(layer), bias)

    def identify_kernels(self, layer: Layer) -> Hashable:
        return self.key, layer.bias is None

    def warm_up(self, layer: Layer) -> None:
        device = self._resident.list_tensors(layer)[0].device
        width = self._resident.format.shape[1]
        projection.warm_up(self.key, [layer.bias is not None], width, layer.params_dtype, device)
