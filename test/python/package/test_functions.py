"""Products, quantisers and gates, on the GPU if there is one and otherwise on the simulator."""

import os

import pytest
import torch
import writers as w
from safetensors.torch import load_file
from support import BOUND, DEVICE, E4M3, draw, error_of, values_of

import qgemm

N, K = 48, 256


@pytest.fixture(scope="module")
def weight():
    return qgemm.quantize_weight(draw(N, K), "w4a16", bias=torch.ones(N, device=DEVICE))


def test_other_widths_pack_from_libraries_layouts():
    tensors, values = w.packed(k=192, bits=5)
    stored = tensors[".weight_packed"], tensors[".weight_scale"]
    weight = qgemm.pack_weight("w5a16", *stored, layout="compressed-tensors", group_size=64)
    assert weight.dequantize().equal(values.float())

    def pack_gptq(bits):
        tensors, values = w.gptq(bits=bits)
        stored, zero = (tensors[".qweight"], tensors[".scales"]), tensors[".qzeros"]
        weight = qgemm.pack_weight(
            f"w{bits}a16", *stored, zero=zero, layout="gptq", zero_point="int"
        )
        assert weight.dequantize().equal(values.float())

    pack_gptq(2)
    with pytest.raises(ValueError, match="2, 4 or 8 bits"):
        pack_gptq(3)


def test_exponents_may_have_their_own_type():
    codes, exponents = torch.randint(16, (16, 64), dtype=torch.uint8), torch.full((16, 2), 4.0)
    exponents = exponents.to(torch.float8_e8m0fnu)
    ours, plain = (
        qgemm.pack_weight("mxfp4-a16", codes, each)
        for each in (exponents, exponents.view(torch.uint8))
    )
    assert ours.dequantize().equal(plain.dequantize()) and ours.dequantize().max() == 24
    with pytest.raises(TypeError, match="e8m0fnu"):
        qgemm.pack_weight("w4a16", codes, exponents, group_size=32)


@pytest.mark.parametrize(
    ("scheme", "options", "rounding"),
    [
        ("w4a16", {"group_size": 64, "zero_point": "int"}, 0.12),
        ("w4a16", {"zero_point": "float", "column_origin": 48}, 0.12),
        ("w4a16", {"zero_point": "offset"}, 0.12),
        ("w8a16", {}, 0.01),
        ("w2a16", {"zero_point": "int"}, 0.55),
        ("w3a16", {}, 0.3),
        ("w6a16", {"zero_point": "float"}, 0.03),
        ("nf4-a16", {}, 0.1),
        ("mxfp8", {}, 0.04),
        ("mxfp8-a16", {}, 0.04),
        ("w8a16-fp8", {}, 0.04),
        ("nvfp4-a16", {}, 0.12),
        ("mxfp4-a16", {}, 0.15),
        ("bf16", {}, 1e-9),
        ("fp8-block", {}, 0.04),
        ("fp8", {}, 0.04),
        ("w8a8", {}, 0.01),
        ("w4a8-channel", {}, 0.15),
        ("w4a8-group", {}, 0.12),
        ("w4a8", {}, 0.15),
        ("w4a8-fp8", {}, 0.15),
        ("mxfp4-fp8", {}, 0.15),
        ("mxfp4-fp8", {"act_granularity": "token"}, 0.15),
    ],
)
def test_every_scheme_rounds_and_multiplies(scheme, options, rounding):
    values, x = draw(N, K), draw(3, K)
    weight = qgemm.quantize_weight(values, scheme, **options)
    assert error_of(weight.dequantize(), values) < rounding
    # 8-bit activations add their own rounding, which for e4m3 is at most 2^-4.
    bound = BOUND if "16" in scheme else 2**-4
    assert error_of(qgemm.QuantLinear(weight)(x), x.float() @ weight.dequantize().T) < bound


def test_block_scales_may_lie_in_either_order():
    weight = qgemm.quantize_weight(draw(N, K), "fp8-block")
    x = draw(2, 3, K)
    by_row, by_column = qgemm.quantize_fp8(x), qgemm.quantize_fp8(x, scale_layout="column-major")
    assert by_column.scale.stride() == (3, 1, 8) and torch.equal(by_row.scale, by_column.scale)
    out = qgemm.matmul(by_column, weight)
    assert error_of(out, values_of(by_row) @ weight.dequantize().T) < BOUND
    assert torch.equal(out, qgemm.matmul(by_row, weight))


def test_zero_point_on_activations():
    weight = qgemm.quantize_weight(draw(N, K), "w8a8", act_zero_point=True)
    codes, scale, *_ = qgemm.quantize_int8(draw(3, K))
    zero = torch.tensor([5, -7, 0], dtype=torch.int32, device=DEVICE)
    expected = ((codes - zero[:, None]) * scale) @ weight.dequantize().T
    assert error_of(qgemm.matmul(qgemm.Quantized(codes, scale, zero), weight), expected) < BOUND


def test_asymmetric_quantiser_uses_every_code():
    x = draw(3, K).abs()
    codes, scale, zero, _ = quantized = qgemm.quantize_int8(x, asymmetric=True)
    assert (zero == -128).all() and (codes.amax(1) == 127).all()
    assert ((codes - zero) * scale - x).abs().le(0.501 * scale).all()
    weight = qgemm.quantize_weight(draw(N, K), "w8a8", act_zero_point=True)
    assert torch.equal(qgemm.matmul(x, weight), qgemm.matmul(quantized, weight))


def test_one_dynamic_scale_serves_every_row():
    x = draw(70, K)
    x[67, 5] = -896
    assert (qgemm.quantize_fp8(x, quant_granularity="tensor").scale == 2).all()
    x[3, 0] = torch.inf
    assert qgemm.quantize_fp8(x, quant_granularity="tensor").scale.isnan().all()


def test_transposed_identity_gives_the_weight(weight):
    identity = torch.eye(N, device=DEVICE).bfloat16()
    out = qgemm.matmul(identity, weight, transposed=True)
    assert torch.equal(out, weight.dequantize().bfloat16())


@pytest.mark.parametrize(
    "view",
    [
        lambda big: big[:6, :K],
        lambda big: big[:6, 1 : K + 1],
        lambda big: big[:K, :6].T,
        lambda big: big[:6, : 2 * K : 2],
        lambda big: big[:1, :K].expand(6, K),
        lambda big: big[:6, :K].unflatten(0, (2, 3)).transpose(0, 1),
        lambda big: big.flatten()[1 : 6 * K + 1].view(6, K),
        lambda big: big[0, :K],
        lambda big: big[:0, :K].view(2, 0, K),
    ],
)
def test_any_strides_and_leading_axes(view, weight):
    a = view(draw(K, 2 * K + 8))
    out = qgemm.matmul(a, weight)
    assert out.shape == (*a.shape[:-1], N)
    assert torch.equal(out.view(-1, N), qgemm.matmul(a.reshape(-1, K).clone(), weight))
    assert not a.numel() or error_of(out, a.float() @ weight.dequantize().T + 1) < BOUND


@pytest.mark.parametrize(
    ("call", "kind", "cause"),
    [
        (lambda p: qgemm.matmul(draw(1, K).half(), p), TypeError, "a is torch.float16"),
        (lambda p: qgemm.matmul(draw(1, K + 1), p), ValueError, "must end in 256"),
        (lambda p: qgemm.matmul(draw(1, K).to("meta"), p), ValueError, "the weight is on"),
        (lambda p: qgemm.matmul(draw(1, K), p, groups=draw(1)), ValueError, "takes no groups"),
        (lambda p: qgemm.matmul_quantize(draw(1, K), p), ValueError, "call matmul"),
        (lambda p: qgemm.silu_mul(draw(1, 7)), ValueError, "cannot halve"),
        (lambda p: qgemm.silu_mul(draw(1, 8).float()), TypeError, "is torch.float32"),
        (lambda p: qgemm.quantize_weight(draw(N, K), "w3"), ValueError, "'w3' is not supported"),
        (lambda p: qgemm.quantize_weight(draw(N, K), "w4a16", bits=3), ValueError, "bits"),
        (lambda p: qgemm.quantize_weight(draw(N, K) / 0, "w4a16"), ValueError, "an infinity"),
        (lambda p: qgemm.quantize_weight(1e6 * draw(N, K), "f16"), ValueError, "too large"),
        (lambda p: qgemm.pack_weight("fp8", draw(N, K).to(E4M3)), ValueError, "needs scale"),
        (lambda p: qgemm.pack_weight("fp8", draw(N, K), draw(N)), TypeError, "b is torch.bf"),
        (
            lambda p: qgemm.pack_weight("w8a16", draw(N, K).char(), draw(2, N)),
            ValueError,
            r"b_scale has shape \[2, 48\]",
        ),
        (
            lambda p: qgemm.pack_weight("w4a16", (9 * draw(N, K)).char(), draw(N, 2)),
            ValueError,
            "from -8 to 7",
        ),
        (
            lambda p: qgemm.matmul(
                qgemm.quantize_fp8(draw(3, K)), qgemm.quantize_weight(draw(N, K), "fp8")
            ),
            ValueError,
            r"a_scale has shape \[3, 2\], but must have \[3\]",
        ),
    ],
)
def test_bad_input_is_named(call, kind, cause, weight):
    with pytest.raises(kind, match=cause):
        call(weight)


def test_act_order_shard_takes_whole_scales():
    tensors, values = w.gptq(k=384, act_order=True)
    codes, zero, scale, index = (tensor.to(DEVICE) for tensor in tensors.values())
    options = {"layout": "gptq", "zero_point": "int", "group_count": 3}
    weight = qgemm.pack_weight(
        "w4a16", codes[24:], scale, zero=zero, group_index=index[192:], **options
    )
    values = values[:, 192:]
    assert torch.equal(weight.dequantize().cpu().double(), values)
    a, gradient = draw(3, 192), draw(3, 32)
    assert error_of(qgemm.matmul(a, weight), a.cpu().double() @ values.T) < BOUND
    backward = qgemm.matmul(gradient, weight, transposed=True)
    assert error_of(backward, gradient.cpu().double() @ values) < BOUND

    saved = {name: each.clone() for name, each in weight.state_dict().items()}
    weight.load_state_dict(saved)
    order = saved["b_group_index"].view(torch.int32)
    first, order[0] = order[0].item(), -1
    with pytest.raises(RuntimeError, match="does not name each column once"):
        weight.load_state_dict(saved)
    order[-1] = first
    with pytest.raises(RuntimeError, match="a gap inside a group"):
        weight.load_state_dict(saved)


def test_packing_other_libraries_tensors():
    tensors, values = w.gptq(act_order=True)
    codes, zero, scale, index = (tensor.to(DEVICE) for tensor in tensors.values())
    weight = qgemm.pack_weight(
        "w4a16", codes, scale, zero=zero, group_index=index, layout="gptq", zero_point="int"
    )
    assert torch.equal(weight.dequantize().cpu().double(), values)
    a = draw(3, 192)
    assert error_of(qgemm.matmul(a, weight), a.cpu().double() @ values.T) < BOUND

    tensors, values = w.awq()
    codes, zero, scale = tensors.values()
    weight = qgemm.pack_weight(
        "w4a16", codes, scale, zero=zero, layout="awq", zero_point="int", group_size=64
    )
    assert torch.equal(weight.dequantize().double(), values)

    tensors, values = w.nvfp4()
    scale, codes, outer = tensors.values()
    weight = qgemm.pack_weight("nvfp4-a16", codes, scale, outer_scale=outer, layout="pairs")
    assert error_of(weight.dequantize(), values) < 2**-22


def test_packing_layouts_with_channels_last():
    codes, a, b = torch.randint(16, (N, K)), *draw(2, 2, N).cpu()
    first, second = (each.T.float().repeat_interleave(128, 1) for each in (a, b))
    hqq = qgemm.pack_weight(
        "w4a16", w.pack_pairs(codes).T, a, zero=b, layout="hqq", zero_point="float"
    )
    assert torch.equal(hqq.dequantize(), (codes - second) * first)
    both, pairs = torch.stack([a, b], -1), (codes[:, ::2] << 4 | codes[:, 1::2]).byte()
    tiny = qgemm.pack_weight(
        "w4a16", pairs, both, offset=both, layout="tinygemm", zero_point="offset"
    )
    assert torch.equal(tiny.dequantize(), (codes - 8) * first + second)


def test_packing_four_bit_codes_with_channels_last():
    codes, scale = torch.randint(16, (K, N)), draw(2, N).cpu()
    weight = qgemm.pack_weight("w4a16", w.pack_pairs(codes), scale, layout="channels-last")
    signed = (codes ^ 8) - 8
    assert torch.equal(weight.dequantize().T, signed * scale.float().repeat_interleave(128, 0))


def test_packed_zeros_may_end_in_padding_but_not_be_transposed():
    tensors, values = w.packed(n=20, k=256, zeros="words")
    codes, _, scale, _, zero = tensors.values()
    options = {"layout": "compressed-tensors", "zero_point": "int", "group_size": 64}
    weight = qgemm.pack_weight("w4a16", codes, scale, zero=zero, **options)
    assert torch.equal(weight.dequantize().double(), values)
    with pytest.raises(ValueError, match=r"b_zero has shape \[4, 3\]"):
        qgemm.pack_weight("w4a16", codes, scale, zero=zero.T, **options)


def test_packing_refuses_bytes_that_it_would_misread():
    blocks, scale, _ = w.mxfp4()[0].values()
    with pytest.raises(ValueError, match=r"b_scale has shape \[3, 24\]"):
        qgemm.pack_weight("mxfp4-a16", blocks.flatten(-2), scale.mT, layout="pairs")
    signed, ones = torch.ones(64, N, dtype=torch.int8), torch.ones(1, N)
    with pytest.raises(TypeError, match=r"b is torch\.int8"):
        qgemm.pack_weight("w4a16", signed, ones, zero=ones, layout="hqq", zero_point="float")


def test_masked_experts_end_in_a_gate_and_a_quantiser():
    weight = qgemm.quantize_weight(draw(3, 256, K) / 16, "fp8-block", ending="silu-mul-fp8")
    counts = torch.tensor([5, 0, 2], dtype=torch.int32, device=DEVICE)
    a = qgemm.quantize_fp8(draw(3, 6, K), groups=counts, scale_layout="column-major")
    out = qgemm.matmul_quantize(a, weight, groups=counts, expected_m=3)
    g, u = (values_of(a) @ weight.dequantize().mT).chunk(2, -1)
    for expert, count in ((0, 5), (2, 2)):
        expected = (torch.nn.functional.silu(g) * u)[expert, :count]
        assert error_of(values_of(out)[expert, :count], expected) < 2**-4


def test_contiguous_experts():
    bias = draw(2, N)
    weight = qgemm.quantize_weight(draw(2, N, K), "w4a16", bias=bias, contiguous=True)
    a = draw(131, K)
    groups = torch.tensor([1] * 4 + [-1] * 124 + [0] * 3, dtype=torch.int32, device=DEVICE)
    out = qgemm.matmul(a, weight, groups=groups)
    for expert, rows in ((1, slice(4)), (0, slice(128, None))):
        expected = a[rows].float() @ weight.dequantize()[expert].T + bias[expert]
        assert error_of(out[rows], expected) < BOUND


def test_gates():
    x = draw(2, 3, K)
    g, u = x.float().chunk(2, -1)
    expected = torch.nn.functional.silu(g) * u
    assert error_of(qgemm.silu_mul(x), expected) < 2**-8
    assert error_of(values_of(qgemm.silu_mul_fp8(x)), expected) < 2**-4
    one = torch.ones(1, device=DEVICE)
    fused, apart = qgemm.silu_mul_nvfp4(x, one), qgemm.quantize_nvfp4(qgemm.silu_mul(x), one)
    assert torch.equal(fused.codes, apart.codes) and fused.scale.shape == (1, 1024)


def test_quantisers():
    x = draw(130, K).half()
    static = qgemm.quantize_fp8(x, scale=torch.tensor(0.25, device=DEVICE))
    assert torch.equal(static.codes.float(), (4 * x).to(E4M3).float()) and static.scale == 0.25

    blocks = qgemm.quantize_fp8(x, quant_granularity="block")
    assert blocks.scale.shape == (2, 2)
    torch.testing.assert_close(blocks.scale[1, 0], x[128:, :128].float().abs().max() / 448)

    summed = qgemm.quantize_int8(x, row_sums=True)
    assert error_of(values_of(summed), x) < 2**-6
    assert error_of(summed.sums[:, 0], x.double().sum(1)) < 2**-18

    pairs, scale, *_ = qgemm.quantize_nvfp4(
        x, torch.tensor(64.0, device=DEVICE), scale_layout="row-major"
    )
    codes = torch.stack([pairs & 15, pairs >> 4], -1).flatten(1).long()
    assert error_of(values_of((w.E2M1_VALUES.to(DEVICE)[codes], scale)) / 64, x) < 0.12


def multiply_qserve_channels(t):
    weight = qgemm.pack_weight(
        "w4a8-channel", t["qweight"], t["w_scale"], offset=-t["w_szero"], layout="qserve"
    )
    return qgemm.matmul(qgemm.Quantized(t["a"], t["a_scale"], sums=t["a_sum"]), weight)


def multiply_qserve_groups(t):
    factors = {"offset": t["zero_i8"], "outer_scale": t["w_scale"], "layout": "qserve"}
    weight = qgemm.pack_weight("w4a8-group", t["qweight"], t["scale_i8"], **factors)
    return qgemm.matmul(qgemm.Quantized(t["a"], t["a_scale"]), weight)


def multiply_marlin(t):
    options = {"layout": "marlin", "act_dtype": torch.float16}
    weight = qgemm.pack_weight("w8a16-fp8", t["w_marlin"], t["scale_marlin"], **options)
    return qgemm.matmul(t["a"], weight)


def multiply_int8(t):
    weight = qgemm.pack_weight("w8a8", t["b"], t["scale_b"], bias=t["bias"])
    return qgemm.matmul(qgemm.Quantized(t["a"], t["scale_a"]), weight)


def multiply_blocks(t):
    weight = qgemm.pack_weight("fp8-block", t["b"], t["b_scale"])
    return qgemm.matmul(qgemm.Quantized(t["a"], t["a_scale"]), weight)


@pytest.mark.skipif(not os.environ.get("QGEMM_GOLDEN_DIR"), reason="needs QGEMM_GOLDEN_DIR")
@pytest.mark.parametrize(
    ("case", "multiply"),
    [
        ("qserve_w4a8_per_chn", multiply_qserve_channels),
        ("qserve_w4a8_per_group", multiply_qserve_groups),
        ("fp8_weight_only", multiply_marlin),
        ("int8_scaled_mm_bias", multiply_int8),
        ("fp8_block_gemm", multiply_blocks),
    ],
)
def test_other_libraries_cases(case, multiply):
    tensors = load_file(f"{os.environ['QGEMM_GOLDEN_DIR']}/ops/{case}.safetensors", DEVICE)
    assert error_of(multiply(tensors), tensors["expected"]) < BOUND
