"""GemLite, with the tuning that it ships and its default search for other shapes."""

from gemlite import forward_functional
from gemlite.helper import A16Wn

from ..kernel import Kernel
from ..operands import Operands


def multiply(operands: Operands) -> Kernel:
    a, group = operands["a"], operands.get_block("b_scale")[1]
    codes, zero = operands.get_unsigned_weight()
    layer = A16Wn(dtype=a.dtype).from_weights(codes, operands["b_scale"], zero, 4, group)
    settings = layer.get_meta_args()
    return Kernel(
        layer.get_tensor_args(), lambda *b: forward_functional(a, None, list(b), settings)
    )
