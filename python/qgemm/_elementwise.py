"""The functions and methods of PyTorch that an epilogue may call, as ops of the dialect.

Parameters have PyTorch's names, since callers may use those.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from qgemm._dialect import EVEN, FIRST_HALF, FLOATS, ODD, SECOND_HALF, WHOLE
from qgemm._texts import constant, specialize
from qgemm._tracing import RULES, Value, apply, call, refuse

Scalar = Value | float
_Rule = TypeVar("_Rule", bound=Callable[..., Any])

_LARGEST_POWER = 16
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _define(name: str, function: Callable[..., Any] | None) -> None:
    """With no function, an operator is still refused by its name."""

    def method(*arguments: object, **keywords: object) -> object:
        return call(name, arguments, keywords)

    if function is not None:
        RULES[name] = function
    if hasattr(torch.Tensor, name):
        setattr(Value, name, method)


def _in_place(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda x, *others, **keywords: x.assign(function(x, *others, **keywords))


def _reflect(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda x, other: function(other, x)


def rule(*names: str, operator: str = "") -> Callable[[_Rule], _Rule]:
    """Each name also gets its form in place, and an operator its reflection too."""

    def register(function: _Rule) -> _Rule:
        for name in names:
            _define(name, function)
            _define(f"{name}_", _in_place(function))
        if operator:
            _define(f"__{operator}__", function)
            _define(f"__r{operator}__", _reflect(function))
            _define(f"__i{operator}__", _in_place(function))
        return function

    return register


def _unary(op: str, *names: str, operator: str = "") -> Callable[[Value], Value]:
    return rule(*names, operator=operator)(lambda input: apply(op, input))


def _binary(
    op: str, *names: str, operator: str = "", bools: int = 0, gives_bool: bool = False
) -> Callable[[Scalar, Scalar], Value]:
    return rule(*names, operator=operator)(
        lambda input, other: apply(op, input, other, bools=bools, gives_bool=gives_bool)
    )


neg = _unary("negf", "neg", "negative", operator="neg")
absolute = _unary("absf", "abs", "absolute", operator="abs")
sqrt = _unary("sqrt", "sqrt")
rsqrt = _unary("rsqrt", "rsqrt")
exp = _unary("exp", "exp")
exp2 = _unary("exp2", "exp2", "special_exp2")
expm1 = _unary("expm1", "expm1", "special_expm1")
log = _unary("log", "log")
log2 = _unary("log2", "log2")
log1p = _unary("log1p", "log1p", "special_log1p")
tanh = _unary("tanh", "tanh")
erf = _unary("erf", "erf", "special_erf")
sigmoid = _unary("sigmoid", "sigmoid", "special_expit")
mul = _binary("mulf", "mul", "multiply", operator="mul")
maximum = _binary("maximumf", "maximum")
minimum = _binary("minimumf", "minimum")
_binary("maxnumf", "fmax")
_binary("minnumf", "fmin")
_binary("copysign", "copysign")
eq, ne, lt, le, gt, ge = (
    _binary(op, op, name, operator=op, gives_bool=True)
    for op, name in (
        *(("eq", "eq"), ("ne", "not_equal"), ("lt", "less"), ("le", "less_equal")),
        *(("gt", "greater"), ("ge", "greater_equal")),
    )
)
for _op in ("and", "or", "xor"):
    _binary(f"{_op}i", f"logical_{_op}", operator=_op, bools=2, gives_bool=True)
for _name in ("matmul", "rmatmul", "floordiv", "rfloordiv", "mod", "rmod", "setitem", "iter"):
    _define(f"__{_name}__", None)


@rule("logical_not", operator="invert")
def logical_not(input: Value) -> Value:
    return eq(input, 0)


@rule("isnan")
def isnan(input: Value) -> Value:
    return ne(input, input)


@rule("isinf")
def isinf(input: Value) -> Value:
    return eq(absolute(input), math.inf)


@rule("isfinite")
def isfinite(input: Value) -> Value:
    return lt(absolute(input), math.inf)


def _scale(x: Scalar, factor: float) -> Scalar:
    if factor == 1:
        return x
    return mul(x, factor) if isinstance(x, Value) else x * factor


@rule("add", operator="add")
def add(input: Scalar, other: Scalar, *, alpha: float = 1) -> Value:
    result = apply("addf", input, _scale(other, alpha))
    # The sum of two masks is a mask.
    are_masks = all(isinstance(x, Value) and x.dtype == torch.bool for x in (input, other))
    return ne(result, 0) if are_masks else result


@rule("sub", "subtract", operator="sub")
def sub(input: Scalar, other: Scalar, *, alpha: float = 1) -> Value:
    return apply("subf", input, _scale(other, alpha))


@rule("div", "divide", "true_divide", operator="truediv")
def div(input: Scalar, other: Scalar, *, rounding_mode: str | None = None) -> Value:
    if rounding_mode is not None:
        refuse("'div' with a rounding_mode")
    # A division is slow. PyTorch's CUDA kernel multiplies by a number's reciprocal too.
    if isinstance(other, (int, float)) and 1e-37 < abs(other) < 1e37:
        return mul(input, 1 / other)
    return apply("divf", input, other)


@rule("reciprocal")
def reciprocal(input: Value) -> Value:
    return div(1, input)


@rule("square")
def square(input: Value) -> Value:
    return mul(input, input)


@rule("pow", operator="pow")
def power(input: Scalar, exponent: Scalar) -> Value:
    if not isinstance(input, Value):
        if input <= 0 or input == 1:
            refuse(f"'pow' with a base of {input}")
        return exp2(mul(exponent, math.log2(specialize(input))))
    if isinstance(exponent, Value):
        refuse("'pow' of two tensors")
    exponent = specialize(exponent)
    if exponent == 0:
        return full_like(input, 1)
    if abs(exponent) == 0.5:
        return sqrt(input) if exponent > 0 else rsqrt(input)
    if not 1 <= abs(exponent) <= _LARGEST_POWER or exponent != int(exponent):
        refuse(f"'pow' with an exponent of {exponent}")
    count = abs(int(exponent))
    result = apply("same", input) if count == 1 else square(power(input, count // 2))
    if count > 1 and count % 2:
        result = mul(result, input)
    return result if exponent > 0 else reciprocal(result)


@rule("log10")
def log10(input: Value) -> Value:
    return mul(log2(input), math.log10(2))


@rule("addcmul")
def addcmul(input: Value, tensor1: Value, tensor2: Value, *, value: float = 1) -> Value:
    return add(input, mul(_scale(tensor1, value), tensor2))


def where(condition: Value, input: Scalar, other: Scalar) -> Value:
    return apply("select", condition, input, other, bools=1)


# The method has its condition second.
_define("where", where)
Value.where = lambda x, condition, other: call("where", (condition, x, other), {})  # type: ignore[attr-defined]


@rule("masked_fill")
def masked_fill(input: Value, mask: Value, value: Scalar) -> Value:
    return where(mask, value, input)


@rule("sign", "sgn")
def sign(input: Value) -> Value:
    return sub(gt(input, 0), lt(input, 0))


@rule("clamp", "clip")
def clamp(input: Value, min: Scalar | None = None, max: Scalar | None = None) -> Value:
    if min is None and max is None:
        raise ValueError("'clamp' needs a min or a max")
    result = input if min is None else maximum(input, min)
    return result if max is None else minimum(result, max)


rule("clamp_min")(lambda input, min: maximum(input, min))
rule("clamp_max")(lambda input, max: minimum(input, max))


def _extreme(name: str, pick: Callable[[Scalar, Scalar], Value]) -> None:
    def choose(input: Value, other: object = None, **keywords: object) -> Value:
        if keywords or not isinstance(other, Value):
            refuse(f"'{name}' along an axis")
        return pick(input, other)

    _define(name, choose)


_extreme("max", maximum)
_extreme("min", minimum)


def _finish(input: Value, result: Value, inplace: bool) -> Value:
    return input.assign(result) if inplace else result


@rule("relu")
def relu(input: Value, inplace: bool = False) -> Value:
    return _finish(input, maximum(input, 0), inplace)


@rule("hardtanh")
def hardtanh(input: Value, min_val: float = -1, max_val: float = 1, inplace: bool = False) -> Value:
    return _finish(input, clamp(input, min_val, max_val), inplace)


@rule("relu6")
def relu6(input: Value, inplace: bool = False) -> Value:
    return hardtanh(input, 0, 6, inplace)


@rule("leaky_relu")
def leaky_relu(input: Value, negative_slope: float = 0.01, inplace: bool = False) -> Value:
    return _finish(input, where(gt(input, 0), input, mul(input, negative_slope)), inplace)


@rule("elu")
def elu(input: Value, alpha: float = 1, inplace: bool = False) -> Value:
    return _finish(input, where(gt(input, 0), input, _scale(expm1(input), alpha)), inplace)


@rule("celu")
def celu(input: Value, alpha: float = 1, inplace: bool = False) -> Value:
    below = _scale(expm1(div(input, alpha)), alpha)
    return _finish(input, where(gt(input, 0), input, below), inplace)


@rule("selu")
def selu(input: Value, inplace: bool = False) -> Value:
    return _finish(input, mul(elu(input, _SELU_ALPHA), _SELU_SCALE), inplace)


@rule("silu")
def silu(input: Value, inplace: bool = False) -> Value:
    return _finish(input, apply("silu", input), inplace)


@rule("gelu")
def gelu(input: Value, approximate: str = "none") -> Value:
    if approximate == "none":
        return apply("gelu", input)
    if approximate != "tanh":
        raise ValueError(f"'gelu' has no approximation {approximate!r}")
    # (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper.
    factor = 2 * math.sqrt(2 / math.pi)
    return mul(input, sigmoid(mul(input, add(mul(square(input), 0.044715 * factor), factor))))


@rule("softplus")
def softplus(input: Value, beta: float = 1, threshold: float = 20) -> Value:
    scaled = _scale(input, beta)
    smooth = log1p(apply("exp", scaled))
    return where(gt(scaled, threshold), input, smooth if beta == 1 else div(smooth, beta))


@rule("mish")
def mish(input: Value, inplace: bool = False) -> Value:
    return _finish(input, mul(input, tanh(softplus(input))), inplace)


@rule("hardsigmoid")
def hardsigmoid(input: Value, inplace: bool = False) -> Value:
    return _finish(input, div(relu6(add(input, 3)), 6), inplace)


@rule("hardswish")
def hardswish(input: Value, inplace: bool = False) -> Value:
    return _finish(input, mul(input, hardsigmoid(input)), inplace)


@rule("log_sigmoid")
def log_sigmoid(input: Value) -> Value:
    return sub(minimum(input, 0), log1p(exp(neg(absolute(input)))))


@rule("softsign")
def softsign(input: Value) -> Value:
    return div(input, add(absolute(input), 1))


@rule("dropout")
def dropout(input: Value, p: float = 0.5, training: bool = True, inplace: bool = False) -> Value:
    if training and p:
        refuse("'dropout' in training")
    return input


@rule("to", "type", "type_as")
def convert(input: Value, dtype: torch.dtype | Value) -> Value:
    """A cast to 16 bits rounds."""
    wanted = dtype.dtype if isinstance(dtype, Value) else dtype
    if wanted == torch.bool:
        return ne(input, 0)
    if wanted not in FLOATS:
        refuse(f"a conversion to {wanted}")
    if wanted == torch.float32 == input.dtype:
        return input
    result = apply("same" if wanted == torch.float32 else FLOATS[wanted], input)
    result.dtype = wanted
    return result


rule("float")(lambda input: convert(input, torch.float32))
rule("half")(lambda input: convert(input, torch.float16))
rule("bfloat16")(lambda input: convert(input, torch.bfloat16))
rule("bool")(lambda input: convert(input, torch.bool))
rule("contiguous", "detach", "positive", operator="pos")(lambda input: input)
rule("size")(lambda input, dim=None: input.shape if dim is None else input.shape[dim])
rule("dim")(lambda input: input.ndim)


@rule("clone")
def clone(input: Value) -> Value:
    return Value(input.tape, input.read(), input.width, input.dtype)


@rule("full_like")
def full_like(input: Value, fill_value: float) -> Value:
    return Value(input.tape, input.tape.add_number(fill_value), input.width, input.dtype)


rule("zeros_like")(lambda input: full_like(input, 0))
rule("ones_like")(lambda input: full_like(input, 1))


def _reduce(name: str, combiner: str, x: Value, dim: object, keepdim: bool) -> Value:
    op, arguments = x.tape.steps[x.read()]
    if op != "input" or not x.is_operand:
        refuse(f"'{name}', except of an operand as it is given")
    if dim != -1 or not keepdim:
        refuse(f"'{name}', except with dim=-1 and keepdim=True")
    if x.width == 1:
        return x
    # Only what has rows can be reduced.
    if x.tape.forms[arguments[0]][0] != "row":
        x.tape.forms[arguments[0]] = "expanded", x.width, x.dtype
    return Value(x.tape, x.tape.record(combiner, x.read()), 1, x.dtype)


@rule("sum")
def add_columns(input: Value, dim: object = None, keepdim: bool = False) -> Value:
    return _reduce("sum", "add", input, dim, keepdim)


@rule("mean")
def mean(input: Value, dim: object = None, keepdim: bool = False) -> Value:
    return div(_reduce("mean", "add", input, dim, keepdim), input.width)


@rule("amax")
def amax(input: Value, dim: object = None, keepdim: bool = False) -> Value:
    return _reduce("amax", "max", input, dim, keepdim)


def _take_part(x: Value, part: int) -> Value:
    if x.width % 2:
        raise ValueError(f"the epilogue cannot halve {x.width} columns")
    half = Value(x.tape, x.tape.record("part", x.read(), part), x.width // 2, x.dtype)
    half.is_operand = x.is_operand
    for other, kind in x.parts:
        # Only the two parts of one split are disjoint.
        if {kind, part} not in ({FIRST_HALF, SECOND_HALF}, {EVEN, ODD}):
            other.aliases.append(half)
            half.aliases.append(other)
    x.parts.append((half, part))
    x.aliases.append(half)
    half.aliases.append(x)
    return half


def _halve(name: str, x: Value, is_even: bool, dim: int) -> tuple[Value, Value]:
    if not is_even or (dim != -1 and dim != x.ndim - 1):
        refuse(f"'{name}', except into the two halves of the last axis")
    return _take_part(x, FIRST_HALF), _take_part(x, SECOND_HALF)


@rule("chunk")
def chunk(input: Value, chunks: int, dim: int = 0) -> tuple[Value, Value]:
    return _halve("chunk", input, chunks == 2, dim)


@rule("split")
def split(tensor: Value, split_size: int | list[int], dim: int = 0) -> tuple[Value, Value]:
    sizes = [split_size] * 2 if isinstance(split_size, int) else list(split_size)
    return _halve("split", tensor, sizes == [tensor.width // 2] * 2, dim)


@rule("glu")
def glu(input: Value, dim: int = -1) -> Value:
    first, second = _halve("glu", input, True, dim)
    return mul(first, sigmoid(second))


def _is_all(index: object) -> bool:
    return isinstance(index, slice) and (index.start, index.stop, index.step) == (None,) * 3


@constant
def _find_part(width: int, *bounds: int | None) -> int | None:
    columns, half = range(width), width // 2
    parts = {
        columns[:half]: FIRST_HALF,
        columns[half:]: SECOND_HALF,
        columns[::2]: EVEN,
        columns[1::2]: ODD,
        columns: WHOLE,
    }
    return parts.get(columns[slice(*bounds)])


def index(x: Value, indices: object) -> Value:
    *leading, last = indices if isinstance(indices, tuple) else (indices,)
    if isinstance(last, slice) and (
        (len(leading) == 1 and leading[0] is Ellipsis)
        or (all(_is_all(each) for each in leading) and len(leading) == x.ndim - 1)
    ):
        given = (last.start, last.stop, last.step)
        bounds = [specialize(each) if isinstance(each, int) else each for each in given]
        if (part := _find_part(x.width, *bounds)) is not None:
            return x if part == WHOLE else _take_part(x, part)
    refuse("indexing, except of the last axis's halves, or its even or odd columns")


_define("__getitem__", index)
