"""NaNs, and values at the ends of their types' ranges."""

import pytest
import torch
import writers as w
from support import BOUND, DEVICE, E4M3, draw, error_of, values_of

import qgemm
from qgemm import Quantized, QuantLinear

N, K = 16, 256
NAN, INF = float("nan"), float("inf")
BYTE_SCHEMES = ["fp8", "fp8-block", "w8a8", "w4a8-channel", "w4a8-group", "w4a8-fp8"]


def full(shape, value, dtype=torch.float32):
    return torch.full(shape, value, device=DEVICE).to(dtype)


def spoil(value):
    x = draw(3, K)
    x[1, 70] = value
    return x


def assert_only_row_1_is_nan(out):
    assert out.isnan().all(-1).tolist() == [False, True, False]
    assert out[::2].isfinite().all()


@pytest.mark.parametrize("scheme", [*BYTE_SCHEMES, "mxfp4-fp8"])
def test_a_nan_stays_one_in_its_row(scheme):
    layer = QuantLinear(qgemm.quantize_weight(draw(N, K), scheme))
    for value in (NAN, INF):
        assert_only_row_1_is_nan(layer(spoil(value)))


def test_a_nan_passes_a_static_scale(tmp_path):
    scale = full((), 0.03)
    weight = qgemm.quantize_weight(draw(N, K), "w8a8", act_granularity="tensor")
    a = qgemm.quantize_int8(spoil(NAN), scale=scale)
    out = qgemm.matmul(a, weight)
    assert_only_row_1_is_nan(out)
    assert torch.equal(out[::2], qgemm.matmul(Quantized(a.codes, scale), weight)[::2])

    inputs = {"type": "int", "strategy": "tensor", "dynamic": False}
    group = w.group("int-quantized", inputs, num_bits=8, strategy="channel", group_size=None)
    tensors = w.plain(torch.int8, N, K, (1, K))[0] | {".input_scale": scale.cpu()}
    folder = w.save(tmp_path, w.compressed_config(group), {"proj": tensors})
    assert_only_row_1_is_nan(QuantLinear.from_checkpoint(folder, "proj").to(DEVICE)(spoil(NAN)))


@pytest.mark.parametrize(
    ("quantize", "options"),
    [
        (qgemm.quantize_int8, {}),
        (qgemm.quantize_int8, {"group_size": 64, "power_of_two": True}),
        (qgemm.quantize_int8, {"row_sums": True, "scale_dtype": torch.float16}),
        (qgemm.quantize_fp8, {"power_of_two": True}),
        (qgemm.quantize_fp8, {"quant_granularity": "token", "recipe": "divide"}),
        (lambda x: qgemm.quantize_fp8(x, scale=full((), 0.5)), {}),
        (lambda x: qgemm.silu_mul_fp8(torch.cat([x, x], -1)), {}),
    ],
)
def test_every_quantiser_keeps_a_nan(quantize, options):
    codes, scale, *_ = quantize(spoil(NAN), **options)
    values = values_of((codes, scale.expand(3, -1) if scale.ndim else scale.expand(3, 1)))
    assert values[1, 70].isnan() and values[::2].isfinite().all()


def test_narrow_scales_keep_a_nan():
    scale = qgemm.quantize_nvfp4(spoil(NAN), full((), 1), scale_layout="row-major").scale
    assert scale.float().isnan().nonzero().tolist() == [[1, 70 // 16]]
    exponents = qgemm.quantize_fp8(spoil(NAN), scale_layout="packed").scale
    assert (exponents.flatten() & 0xFF == 0xFF).tolist() == [False, True, False]


def test_a_nan_that_would_be_decoded_as_a_number_is_refused():
    codes = draw(N, K).to(E4M3)
    weight = qgemm.pack_weight("w8a16-fp8", codes, full((N, 1), 1, torch.bfloat16))
    codes.view(torch.uint8)[3, 5] = 0xFF
    with pytest.raises(ValueError, match="'b' has a NaN in row 3, column 5"):
        qgemm.pack_weight("w8a16-fp8", codes, full((N, 1), 1, torch.bfloat16))
    state = weight.state_dict() | {"b": torch.full_like(weight.b, 0x7F)}
    with pytest.raises(RuntimeError, match="its 'b' has a NaN"):
        weight.load_state_dict(state)

    fp4 = full((N, K), 2, torch.uint8)
    with pytest.raises(ValueError, match="'b_scale' has a NaN"):
        qgemm.pack_weight("nvfp4-a16", fp4, full((N, 16), NAN, E4M3), outer_scale=full((1,), 1))
    for scheme in ("mxfp4-a16", "mxfp4-fp8"):
        with pytest.raises(ValueError, match="'b_scale' has a NaN"):
            qgemm.pack_weight(scheme, fp4, full((N, 8), 255, torch.uint8))


@pytest.mark.parametrize("exponents", [(0, 26), (120, 146), (100, 127), (0, 250)])
def test_mxfp4_of_any_span_has_one_format(exponents):
    pairs = torch.randint(256, (N, K // 2), dtype=torch.uint8, device=DEVICE)
    scale = torch.randint(*exponents, (N, K // 32), dtype=torch.uint8, device=DEVICE)
    scale[:, 0], scale[:, 1] = exponents
    # Blocks of zeros.
    pairs[:, -32:], scale[:, -2], scale[:, -1] = 0x80, 0, 254
    values = qgemm.pack_weight("mxfp4-a16", pairs, scale, layout="pairs").dequantize()

    weight = qgemm.quantize_weight(draw(N, K), "mxfp4-fp8")
    weight.load_state_dict(
        qgemm.pack_weight("mxfp4-fp8", pairs, scale, layout="pairs").state_dict()
    )
    assert torch.equal(weight.dequantize(), values)
    identity = Quantized(torch.eye(K, device=DEVICE).to(E4M3), full((K, 2), 1))
    assert torch.equal(qgemm.matmul(identity, weight, out_dtype=torch.float32), values.T)


@pytest.mark.parametrize("scheme", ["w4a8-channel", "w4a8-group", "fp8", "fp8-block"])
def test_bf16_inputs_keep_their_range(scheme):
    values, x = draw(N, 512) / 16, draw(3, 512)
    layer, w8a8 = (QuantLinear(qgemm.quantize_weight(values, each)) for each in (scheme, "w8a8"))

    def measure(layer, x):
        return error_of(layer(x), x.double() @ layer.weight.dequantize().double().T)

    for rows in (torch.full_like(x, 160), x * 1e-6, x * 1e-12, x * 1e20):
        bound = 2**-4 if "fp8" in scheme else max(BOUND, 1.5 * measure(w8a8, rows))
        assert measure(layer, rows) < bound


def test_small_weights_keep_their_values_or_are_refused():
    values = (draw(N, K) * 1e-5).half()
    assert error_of(qgemm.quantize_weight(values, "w8a16").dequantize(), values) < 0.01
    with pytest.raises(ValueError, match="b_outer_scale underflows"):
        qgemm.quantize_weight(draw(N, K) * 1e-7, "w4a8-group")


@pytest.mark.parametrize("scheme", ["fp8", "fp8-block"])
@pytest.mark.parametrize("m", [1, 200])
def test_scales_may_overflow_together(scheme, m):
    b_scale = full((N if scheme == "fp8" else 1, 1), 1e20)
    weight = qgemm.pack_weight(scheme, full((N, 32), 2**-9, E4M3), b_scale)
    out = qgemm.matmul(Quantized(full((m, 32), 2**-9, E4M3), full((m, 1), 1e20)), weight)
    assert error_of(out, full((m, N), 1.2207e36)) < BOUND


def test_block_scales_that_could_overflow_together_are_refused():
    with pytest.raises(ValueError, match=r"'b_scale' has a value above 2\^63"):
        qgemm.pack_weight("fp8-block", full((N, K), 2**-9, E4M3), full((1, 2), 1e20))


@pytest.mark.parametrize("scales", [(1e-20, 1e-20), (1e36, 1e-36), (1e-36, 1e36), (1e-42, 1e3)])
def test_scales_may_be_far_from_one(scales):
    a_scale, b_scale = full((1, 1), scales[0]), full((N, 1), scales[1])
    for scheme, code, dtype in (("fp8", 448, E4M3), ("w8a8", 127, torch.int8)):
        weight = qgemm.pack_weight(scheme, full((N, K), code, dtype), b_scale)
        a = Quantized(full((1, K), code, dtype), a_scale)
        out = qgemm.matmul(a, weight, out_dtype=torch.float32)
        assert error_of(out, K * code**2 * a_scale.double() * b_scale.double().T) < 2**-9


@pytest.mark.parametrize(
    ("scale", "dtype", "cause"),
    [(1e4, torch.float32, "large"), (1e4, torch.float16, "large"), (1e-9, torch.float32, "small")],
)
def test_weights_that_f16_cannot_hold_are_refused(scale, dtype, cause):
    codes, scales = full((N, K), 7, torch.int8), full((N, 2), scale, dtype)
    with pytest.raises(ValueError, match=f"too {cause} for f16"):
        qgemm.pack_weight("w4a16", codes, scales, act_dtype=torch.float16)


@pytest.mark.parametrize(("k", "options"), [(20, {"group_size": 16}), (200, {"group_size": 128})])
def test_padding_adds_nothing(k, options):
    weight = qgemm.pack_weight(
        "w8a16",
        full((N, k), 201, torch.uint8),
        full((N, 2), 400, torch.float16),
        zero=full((N, 2), 200, torch.uint8),
        zero_point="int",
        act_dtype=torch.float16,
        **options,
    )
    a = full((1, k), 0.01, torch.float16)
    assert error_of(qgemm.matmul(a, weight), full((1, N), 4 * k)) < 2**-10


@pytest.mark.parametrize(
    ("groups", "cause"),
    [([0, 1], "expert 1 after expert 0"), ([5], "row 0 expert 5"), ([0, -2], "row 1 expert -2")],
)
def test_a_row_never_gets_another_experts_weights(groups, cause):
    values = torch.stack([full((N, 128), each, torch.bfloat16) for each in (1, 2)])
    weight = qgemm.quantize_weight(values, "bf16", contiguous=True)
    a = full((len(groups), 128), 1, torch.bfloat16)
    experts = torch.tensor(groups, dtype=torch.int32, device=DEVICE)
    if DEVICE == "cpu":
        with pytest.raises(ValueError, match=cause):
            qgemm.matmul(a, weight, groups=experts)
    else:
        out = qgemm.matmul(a, weight, groups=experts)
        assert out[-1].isnan().all() and (out[:-1] == 128).all()
