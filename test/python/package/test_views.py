"""What an engine needs: its own tensors and workspace, and packing on its device."""

import pytest
import torch
from support import DEVICE, draw

import qgemm
from qgemm import _repack

N, K = 96, 256


def draw_bytes(*shape, dtype=torch.uint8):
    """None is a NaN."""
    shape = (*shape[:-1], shape[-1] * dtype.itemsize)
    codes = torch.randint(0, 256, shape, dtype=torch.uint8, device=DEVICE)
    return codes.where(codes & 0x7F != 0x7F, 0).view(dtype)


def draw_scales(*shape):
    return draw(*shape).abs() + 0.5


# From a stack's leading axes to the arguments of `pack_weight`.
STORED = {
    "plain": lambda e: (
        "w4a16",
        draw_bytes(*e, 40, K, dtype=torch.int8) >> 4,
        draw_scales(*e, 40, 2),
        {},
    ),
    "shard": lambda e: (
        "w4a16",
        draw_bytes(*e, N, 250, dtype=torch.int8) >> 4,
        draw_scales(*e, N, 3),
        {"column_origin": 70},
    ),
    "gptq": lambda e: (
        "w8a16",
        draw_bytes(*e, K // 4, N, dtype=torch.int32),
        draw_scales(*e, 2, N),
        {"layout": "gptq"},
    ),
    "awq": lambda e: (
        "w4a16",
        draw_bytes(*e, K, N // 8, dtype=torch.int32),
        draw_scales(*e, 2, N),
        {
            "layout": "awq",
            "zero": draw_bytes(*e, 2, N // 8, dtype=torch.int32),
            "zero_point": "int",
        },
    ),
    "compressed-tensors": lambda e: (
        "w4a8-fp8",
        draw_bytes(*e, N, K // 8, dtype=torch.int32),
        draw_scales(*e, N, 2),
        {"layout": "compressed-tensors"},
    ),
    "pairs": lambda e: (
        "mxfp4-a16",
        draw_bytes(*e, N, K // 2),
        120 + draw_bytes(*e, N, K // 32) % 8,
        {"layout": "pairs"},
    ),
    "tinygemm": lambda e: (
        "w4a16",
        draw_bytes(*e, N, K // 2),
        both := draw_scales(*e, 2, N, 2),
        {"layout": "tinygemm", "offset": both, "zero_point": "offset"},
    ),
    "padded rows": lambda e: (
        "fp8",
        draw_bytes(*e, N, 100, dtype=torch.float8_e4m3fn),
        draw_scales(*e, N, 1).float(),
        {},
    ),
}


@pytest.mark.parametrize("stack", [(), (3,)])
@pytest.mark.parametrize("name", STORED)
def test_moving_the_codes_on_their_device_gives_the_hosts_bytes(name, stack, monkeypatch):
    scheme, codes, scale, options = STORED[name](stack)
    # Two experts at a time, and then the third.
    monkeypatch.setattr(_repack, "_CODES_AT_ONCE", 2 * N * K)
    packers = (_repack.pack_in_parts, lambda *arguments: _repack._pack_on_host(*arguments[:3]))
    results = []
    for packer in packers:
        monkeypatch.setattr(qgemm._packing, "repack", packer)
        tensors = qgemm.pack_weight(scheme, codes, scale, **options).get_tensors()
        results.append({key: each.cpu() for key, each in tensors.items()})
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_only_the_host_packs_what_depends_on_the_codes():
    codes, scale = draw_bytes(N, K // 2), 120 + draw_bytes(N, K // 32) % 8
    folded, plain = (
        qgemm.pack_weight(scheme, codes, scale, layout="pairs")
        for scheme in ("mxfp4-fp8", "mxfp4-a16")
    )
    assert torch.equal(folded.dequantize(), plain.dequantize())


def test_large_scales_are_judged_by_their_codes():
    codes = torch.ones(N, K, dtype=torch.int8, device=DEVICE)
    scale = torch.full((N, 2), 30000.0, dtype=torch.float16, device=DEVICE)
    weight = qgemm.pack_weight("w4a16", codes, scale, act_dtype=torch.float16)
    assert (weight.dequantize() == scale[0, 0]).all()
    with pytest.raises(ValueError, match="channel 0, column 0 is too large"):
        qgemm.pack_weight("w4a16", 3 * codes, scale, act_dtype=torch.float16)


@pytest.mark.parametrize("copy", [False, True])
def test_fp8_is_adopted_without_a_copy(copy):
    codes = draw_bytes(2, 128, K, dtype=torch.float8_e4m3fn)
    weight = qgemm.pack_weight("fp8-block", codes, draw_scales(2, 1, 2).float(), copy=copy)
    assert (weight.get_tensors()["b"].data_ptr() != codes.data_ptr()) == copy


def test_a_view_follows_the_callers_tensors():
    first, second = (qgemm.quantize_weight(draw(N, K), "w4a16", bias=draw(N)) for _ in range(2))
    assert first.get_format() == second.get_format()
    own = {key: each.clone().view(2, -1) for key, each in first.get_tensors().items()}
    a, view = draw(3, K), first.get_format().view(own)
    assert torch.equal(qgemm.matmul(a, view), qgemm.matmul(a, first))
    for key, each in second.get_tensors().items():
        own[key].view(-1).copy_(each)
    assert torch.equal(qgemm.matmul(a, view), qgemm.matmul(a, second))
    with pytest.raises(ValueError, match=r"\['b'\], but must be \['b', 'b_scale', 'bias'\]"):
        first.get_format().view({"b": own["b"]})
    with pytest.raises(ValueError, match="b_scale must be 384 contiguous bytes"):
        qgemm.matmul(a, first.get_format().view(own | {"b_scale": own["b"]}))


def test_a_callers_workspace():
    gate_up, down = (qgemm.quantize_weight(draw(4, n, 128) / 8, "w4a16") for n in (256, 128))
    weights, ids = torch.rand(5, 4, device=DEVICE).topk(2)
    arguments = draw(5, 128), ids, weights, gate_up, down
    expected, sizes = qgemm.moe(*arguments), []
    workspace = torch.full((1 << 20,), 255, dtype=torch.uint8, device=DEVICE)
    result = qgemm.moe(*arguments, workspace=lambda size: sizes.append(size) or workspace)
    [size] = sizes
    assert torch.equal(result, expected)
    assert (workspace[:size] != 255).any() and (workspace[size:] == 255).all()
    assert torch.equal(qgemm.moe(*arguments, workspace=workspace[:size]), expected)
    with pytest.raises(ValueError, match=f"but needs {size}"):
        qgemm.moe(*arguments, workspace=workspace[: size - 1])
    with pytest.raises(ValueError, match="overlaps an operand"):
        qgemm.moe(
            *arguments, out=workspace[:1280].view(torch.bfloat16).view(5, 128), workspace=workspace
        )


def test_what_is_supported(monkeypatch):
    qgemm.check_supported("w4a16", (8, N, K), DEVICE, group_size=32)
    with pytest.raises(ValueError, match="16"):
        qgemm.check_supported("w4a16", (N, K), DEVICE, group_size=24)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 6))
    qgemm.check_supported("w8a16-fp8", (N, K), "cuda")
    with pytest.raises(qgemm.UnsupportedError, match="cannot multiply e4m3"):
        qgemm.check_supported("fp8", (N, K), "cuda")
