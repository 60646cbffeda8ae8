"""Between a weight's values and its plain operands, where

value = ((code - zero) * scale + offset) * outer_scale
"""

import torch
from torch import Tensor

from qgemm._problem import Operand, Operands

_E2M1_MAGNITUDES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
_NF4_BELOW_ZERO = (
    -1.0,
    -0.6961928,
    -0.52507305,
    -0.3949175,
    -0.28444138,
    -0.18477343,
    -0.091050036,
)
_NF4_ABOVE_ZERO = (
    0.0795803,
    0.1609302,
    0.2461123,
    0.33791524,
    0.44070983,
    0.562617,
    0.72295684,
    1.0,
)
_NF4_VALUES = (*_NF4_BELOW_ZERO, 0, *_NF4_ABOVE_ZERO)
_E8M0_BIAS = 127
_RANGES = {
    **{f"u{bits}": (0, 2**bits - 1) for bits in range(2, 9)},
    **{f"s{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in range(2, 9)},
    "nf4": (-1, 1),
    "e2m1": (-6, 6),
    "e4m3": (-448, 448),
    "e5m2": (-57344, 57344),
}


def _decode(operand: Operand, stored: Tensor) -> Tensor:
    if operand.type == "e2m1":
        magnitudes = torch.tensor(_E2M1_MAGNITUDES, device=stored.device)
        return torch.cat([magnitudes, -magnitudes])[stored.int() & 15]
    if operand.type == "e8m0":
        return stored.view(torch.float8_e8m0fnu).float()
    if operand.type == "nf4":
        return torch.tensor(_NF4_VALUES, device=stored.device)[stored.int() & 15]
    spare = 8 - operand.bits
    return ((stored << spare) >> spare if spare > 0 else stored).float()


def _encode(operand: Operand, values: Tensor) -> Tensor:
    """To nearest and saturating, except that an exponent is rounded up."""
    if operand.type == "e8m0":
        return (values.log2().ceil() + _E8M0_BIAS).clamp(1, 254).to(torch.uint8)
    if operand.type in _RANGES:
        values = values.clamp(*_RANGES[operand.type])
    if operand.type == "e2m1":
        magnitudes = torch.tensor(_E2M1_MAGNITUDES, device=values.device)
        steps = torch.bucketize(values.abs(), (magnitudes[1:] + magnitudes[:-1]) / 2)
        return (steps + 8 * (values < 0)).to(torch.uint8)
    if operand.type == "nf4":
        table = torch.tensor(_NF4_VALUES, device=values.device)
        return torch.bucketize(values.contiguous(), (table[1:] + table[:-1]) / 2).to(torch.uint8)
    return (values if operand.dtype.is_floating_point else values.round()).to(operand.dtype)


def _find_blocks(extent: int, size: int, origin: int, device: torch.device) -> Tensor:
    index = torch.arange(extent, device=device)
    return (index + origin) // size if size else 0 * index


def _spread(
    operand: Operand, factors: Tensor, like: Tensor, groups: Tensor | None = None
) -> Tensor:
    """The factor of each element of a matrix."""
    n, k = like.shape
    if groups is None or operand.columns == 1:
        groups = _find_blocks(k, operand.block_columns, operand.column_origin, like.device)
    return factors[_find_blocks(n, operand.block_rows, operand.row_origin, like.device)][:, groups]


def dequantize(operands: Operands, plain: dict[str, Tensor]) -> Tensor:
    values = _decode(operands["b"], plain["b"])
    groups = plain["b_group_index"][0] if "b_group_index" in plain else None
    for name, apply in (
        ("b_zero", torch.sub),
        ("b_scale", torch.mul),
        ("b_offset", torch.add),
        ("b_outer_scale", torch.mul),
    ):
        if operand := operands.get(name):
            values = apply(values, _spread(operand, _decode(operand, plain[name]), values, groups))
    return values


def _find_extremes(operand: Operand, values: Tensor) -> tuple[Tensor, Tensor]:
    """The least and the largest of each block's values and zero."""
    n, k = values.shape
    height, width = operand.block_rows or n, operand.block_columns or k
    left, top = operand.column_origin, operand.row_origin
    margins = left, operand.columns * width - left - k, top, operand.rows * height - top - n
    blocks = torch.nn.functional.pad(values, margins).reshape(operand.rows, height, -1, width)
    return blocks.amin((1, 3)).clamp(max=0), blocks.amax((1, 3)).clamp(min=0)


def quantize(operands: Operands, values: Tensor) -> dict[str, Tensor]:
    """Rounds to nearest, with factors from each block's extremes."""
    codes, plain = operands["b"], {}
    is_half, values = values.dtype == torch.float16, values.float()

    def round_up_subnormals(name: str, wanted: Tensor, stored: Tensor) -> Tensor:
        """Those are so coarse that rounding one down would cut off its block's largest values."""
        step = 2.0**-24
        if not is_half and 0 < wanted.max() < step:
            raise ValueError(
                f"the weight is too small: {name} underflows torch.float16; "
                "give scale_dtype=torch.float32"
            )
        stored = torch.where(wanted < 2.0**-14, (wanted / step).ceil() * step, stored)
        plain[name] = stored.half()
        return stored

    def store(name: str, factors: Tensor) -> Tensor:
        """The factors as they are stored, which is what the next step must use."""
        plain[name] = _encode(operands[name], factors)
        stored = _decode(operands[name], plain[name])
        if name.endswith("scale") and plain[name].dtype == torch.float16:
            stored = round_up_subnormals(name, factors, stored)
        if not stored.isfinite().all():
            raise ValueError(f"the weight is too large: {name} overflows {operands[name].dtype}")
        return stored

    def divide(dividends: Tensor, divisors: Tensor) -> Tensor:
        return torch.where(divisors == 0, 0, dividends / divisors)

    if (scale := operands.get("b_scale")) is None:
        store("b", values)
        return plain
    lowest, highest = _RANGES[codes.type]
    has_integer_scale = scale.type == "u8"
    if outer := operands.get("b_outer_scale"):
        # QServe's 119 leaves room in int8 for the rounding of the codes.
        top = 119 if has_integer_scale else highest * _RANGES[scale.type][1]
        largest = _find_extremes(outer, values.abs())[1]
        values = divide(values, _spread(outer, store(outer.name, largest / top), values))
    if has_integer_scale:
        values = values.round().clamp(-119, 119)

    least, largest = _find_extremes(scale, values)
    if "b_zero" in operands or "b_offset" in operands:
        steps = (largest - least) / (highest - lowest)
    else:
        steps = torch.maximum(-least, largest) / highest
    steps = store("b_scale", steps.ceil() if has_integer_scale else steps)
    if "b_offset" in operands:
        values = values - _spread(scale, store("b_offset", least - lowest * steps), values)
    values = divide(values, _spread(scale, steps, values))
    if "b_zero" in operands:
        values = values + _spread(scale, store("b_zero", lowest - divide(least, steps)), values)
    return plain | {"b": _encode(codes, values)}
