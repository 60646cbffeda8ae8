"""SGLang's linear layers."""

from collections.abc import Callable, Hashable

from sglang.srt.layers import linear
from sglang.srt.runtime_context import get_exec
from torch import Tensor

from qgemm_engines import projection
from qgemm_engines.formats import DeclinedError
from qgemm_engines.sglang.method import QgemmMethod, make_source
from qgemm_engines.sglang.readers import Layer, Reader

_PLAIN_FORWARDS = (
    linear.ReplicatedLinear.forward,
    linear.ColumnParallelLinear.forward,
    linear.RowParallelLinear.forward,
    linear.MergedColumnParallelRepeatedLinear.forward,
)


class QgemmLinearMethod(QgemmMethod):
    def __init__(self, layer: Layer, read: Reader, restore: Callable[[], None]) -> None:
        parts = getattr(layer, "output_partition_sizes", [layer.output_size])
        super().__init__(layer, read, [make_source(layer, "", parts)], restore)
        kernels = get_exec().kernel
        if {kernels.fp8_gemm_runner_backend, kernels.fp4_gemm_runner_backend} != {"auto"}:
            raise DeclinedError("a linear backend is chosen")
        if type(layer).forward not in _PLAIN_FORWARDS:
            raise DeclinedError("the model reads its weight")

    def pack(self, layer: Layer) -> None:
        super().pack(layer)
        self._key = projection.register(self._residents[0])

    def apply(self, layer: Layer, x: Tensor, bias: Tensor | None = None) -> Tensor:
        return projection.run_layer(x, self._key, self._residents[0].list_tensors(layer), bias)

    def identify_kernels(self, layer: Layer) -> Hashable:
        return self._key, getattr(layer, "bias", None) is None

    def warm_up(self, layer: Layer) -> None:
        device = self._residents[0].list_tensors(layer)[0].device
        has_bias = getattr(layer, "bias", None) is not None
        width = self._residents[0].format.shape[1]
        projection.warm_up(self._key, [has_bias], width, layer.params_dtype, device)
