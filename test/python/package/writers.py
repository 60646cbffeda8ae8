"""Writes tiny checkpoints by each format's own formulas, sharing no code with the reader.

Each function returns a layer's tensors by suffix, and the exact weight that they stand for.
"""

import json
import struct
from itertools import accumulate

import torch

NAME = "model.layers.0.mlp.down_proj"
E4M3 = torch.float8_e4m3fn
E2M1_VALUES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
NF4_VALUES = torch.tensor(
    [
        *(-1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036),
        0,
        *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
    ]
)
DTYPES = {
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    E4M3: "F8_E4M3",
    torch.float8_e8m0fnu: "F8_E8M0",
    torch.int64: "I64",
    torch.int32: "I32",
    torch.int8: "I8",
    torch.uint8: "U8",
}


def save_tensors(path, tensors):
    """The header's length is odd, so that no tensor is aligned."""
    header, data = {}, b""
    for name, tensor in tensors.items():
        raw = bytes(tensor.contiguous().reshape(-1).view(torch.uint8).tolist())
        header[name] = {
            "dtype": DTYPES[tensor.dtype],
            "shape": list(tensor.shape),
            "data_offsets": [len(data), len(data) + len(raw)],
        }
        data += raw
    text = json.dumps(header).encode()
    text += b" " * (1 - len(text) % 2)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def save(folder, quantization, layers, **config):
    """`layers` maps each name to its tensors."""
    folder.mkdir(exist_ok=True)
    if quantization is not None:
        config["quantization_config"] = quantization
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    save_tensors(folder / "model.safetensors", flatten(layers))
    return folder


def write_index(folder, places):
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


def flatten(layers):
    return {name + end: tensor for name, ends in layers.items() for end, tensor in ends.items()}


def pack_words(codes, bits, order=None):
    """Packs the last axis, the first code lowest unless `order` lists each field's code."""
    count = 32 // bits
    codes = torch.nn.functional.pad(codes, (0, -codes.shape[-1] % count))
    fields = codes.long().unflatten(-1, (-1, count))[..., order or slice(None)]
    return (fields << bits * torch.arange(count)).sum(-1).int()


def pack_stream(codes, bits, planes=()):
    """As `pack_words`, at any width. With `planes`, each 32 codes are cut into such widths."""
    if planes:
        blocks, starts = codes.unflatten(-1, (-1, 32)), [0, *accumulate(planes)]
        parts = [
            pack_words(blocks >> at & 2**n - 1, n) for n, at in zip(planes, starts, strict=False)
        ]
        return torch.cat(parts, -1).flatten(-2)
    return pack_words((codes[..., None] >> torch.arange(bits) & 1).flatten(-2), 1)


def pack_pairs(codes):
    return (codes[..., ::2] | codes[..., 1::2] << 4).to(torch.uint8)


def draw_scales(*shape, dtype=torch.float16):
    return (0.01 + 0.02 * torch.rand(shape)).to(dtype)


def spread(factors, n, k, rows, columns):
    return factors.double()[torch.arange(n) // rows][:, torch.arange(k) // columns]


def gptq(n=32, k=192, bits=4, group=128, version=1, act_order=False, zero=None, planes=()):
    count = -(-k // group)
    codes = torch.randint(2**bits, (n, k))
    zeros = torch.randint(2**bits, (count, n)) if zero is None else torch.full((count, n), zero)
    scales = draw_scales(count, n)
    index = (torch.randperm(k) if act_order else torch.arange(k)) // group
    less = int(version == 1)
    if 32 % bits:
        stored = pack_stream((zeros - less) % 2**bits, bits, planes)
    else:
        stored = pack_words(zeros, bits) - less * pack_words(torch.ones_like(zeros), bits)
    tensors = {
        ".qweight": pack_stream(codes, bits, planes).T,
        ".qzeros": stored,
        ".scales": scales,
        ".g_idx": index.int(),
    }
    return tensors, (codes - zeros[index].T) * scales[index].T.double()


def awq(n=32, k=192, group=64, zero=None):
    codes, zeros = torch.randint(16, (k, n)), torch.randint(16, (k // group, n))
    zeros = zeros if zero is None else zeros.fill_(zero)
    scales = draw_scales(k // group, n)
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    tensors = {
        ".qweight": pack_words(codes, 4, order),
        ".qzeros": pack_words(zeros, 4, order),
        ".scales": scales,
    }
    return tensors, (codes.T - spread(zeros.T, n, k, 1, group)) * spread(scales.T, n, k, 1, group)


def packed(n=20, k=204, bits=4, group=64, zeros=None, act_order=False):
    """compressed-tensors' pack-quantized. `zeros` is None, "words" or "bytes"."""
    count, half = -(-k // group), 2 ** (bits - 1)
    codes = torch.randint(-half, half, (n, k))
    centres = torch.randint(-half, half, (n, count)) * (zeros is not None)
    scales = draw_scales(n, count, dtype=torch.bfloat16)
    index = (torch.randperm(k) if act_order else torch.arange(k)) // group
    tensors = {
        ".weight_packed": pack_stream(codes + half, bits),
        ".weight_shape": torch.tensor([n, k]),
        ".weight_scale": scales,
        ".weight_g_idx": index.int() if act_order else torch.full((k,), -1, dtype=torch.int32),
    }
    if zeros:
        words = pack_stream(centres.T + half, bits).T
        tensors[".weight_zero_point"] = words if zeros == "words" else centres.to(torch.int8)
    return tensors, (codes - centres[:, index]) * scales[:, index].double()


def plain(codes=E4M3, n=48, k=192, block=(1, 192), name=".weight_scale", scale=torch.float32):
    """A byte for each code. Scales of `torch.uint8` are exponents."""
    weight = (40 * torch.randn(n, k)).clamp(-128, 127).to(codes)
    shape = -(-n // block[0]), -(-k // block[1])
    if scale == torch.uint8:
        stored = torch.randint(118, 122, shape, dtype=scale)
        scales = 2.0 ** (stored.double() - 127)
    else:
        stored = scales = draw_scales(*shape, dtype=scale)
    tensors = {".weight": weight, name: stored.reshape(()) if shape == (1, 1) else stored}
    return tensors, weight.double() * spread(scales, n, k, *block)


def divided(n=48, k=192, block=(1, 192)):
    """GPTQModel's FP8."""
    tensors, _ = plain(n=n, k=k, block=block, name=".weight_scale_inv")
    divisors = 1 / tensors[".weight_scale_inv"]
    weight = tensors[".weight"].double() / spread(divisors.view(-1, k // block[1]), n, k, *block)
    return tensors | {".weight_scale_inv": divisors.squeeze()}, weight


def nvfp4(n=24, k=96, inverted=False):
    """As ModelOpt stores it, or with `inverted` as compressed-tensors does."""
    codes, scales = torch.randint(16, (n, k)), (1 + 400 * torch.rand(n, k // 16)).to(E4M3)
    tensors = {".weight_scale": scales}
    if inverted:
        tensors |= {
            ".weight_packed": pack_pairs(codes),
            ".weight_global_scale": torch.tensor([3e3]),
        }
    else:
        tensors |= {".weight": pack_pairs(codes), ".weight_scale_2": torch.tensor(1 / 3e3)}
    return tensors, E2M1_VALUES[codes] * spread(scales, n, k, 1, 16) / 3e3


def mxfp4(experts=3, n=24, k=96, stem="_"):
    codes = torch.randint(16, (experts, n, k))
    exponents = torch.randint(118, 124, (experts, n, k // 32), dtype=torch.uint8)
    tensors = {
        stem + "blocks": pack_pairs(codes).unflatten(-1, (-1, 16)),
        stem + "scales": exponents,
        "_bias": torch.randn(experts, n).bfloat16(),
    }
    return tensors, E2M1_VALUES[codes] * 2 ** (exponents.double() - 127).repeat_interleave(32, -1)


def mx_pairs(codes=".weight_packed", scales=".weight_scale", dtype=torch.uint8, n=24):
    """One MXFP4 matrix, under those names."""
    tensors, weights = mxfp4(1, n)
    pairs = tensors["_blocks"][0].flatten(1).view(dtype)
    return {codes: pairs, scales: tensors["_scales"][0]}, weights[0]


def int4_bytes(n=48, k=192, group=64):
    codes, scales = torch.randint(-8, 8, (n, k), dtype=torch.int8), draw_scales(n, k // group)
    return {".weight": codes, ".weight_scale": scales}, codes * spread(scales, n, k, 1, group)


def int4_pairs():
    """An expert of `w4afp8`."""
    tensors, weight = int4_bytes(k=256, group=128)
    pairs = pack_pairs(tensors[".weight"].long() & 15).view(torch.int8)
    return {".weight": pairs, ".weight_scale_inv": tensors[".weight_scale"].float()}, weight


def hqq(n=24, k=192, bits=4, group=64, axis=1, as_float=False):
    codes = torch.randint(2**bits, (n * k // group, group), dtype=torch.uint8)
    scales, zeros = draw_scales(len(codes), 1), (2**bits * torch.rand(len(codes), 1)).half()
    high, low = codes.chunk(2)
    stored = high << 4 | low if bits == 4 else codes
    settings = {".nbits": bits, ".group_size": group, ".axis": axis}
    tensors = {name: torch.tensor(value, dtype=torch.int32) for name, value in settings.items()} | {
        ".W_q": stored.view(torch.float16) if as_float else stored,
        ".scale": scales,
        ".zero": zeros,
        ".shape": torch.tensor([n, k]),
        ".packing": torch.tensor(list(f"{bits}bit_u8".encode()), dtype=torch.uint8),
    }
    return tensors, ((codes - zeros.double()) * scales.double()).reshape(n, k)


def nf4(n=24, k=192, nested=False):
    """bitsandbytes' blocks of 64 run on from one row into the next."""
    codes, blocks = torch.randint(16, (n * k,)), n * k // 64
    state = {"quant_type": "nf4", "blocksize": 64, "dtype": "bfloat16", "shape": [n, k]}
    scales = draw_scales(blocks, dtype=torch.float32)
    tensors = {".weight.absmax": scales}
    if nested:
        state |= {"nested_blocksize": 16, "nested_dtype": "float32", "nested_offset": 0.03125}
        table, outer = (
            torch.linspace(-1, 1, 256),
            draw_scales(-(-blocks // 16), dtype=torch.float32),
        )
        inner = torch.randint(256, (blocks,))
        scales = table[inner] * outer[torch.arange(blocks) // 16] + state["nested_offset"]
        tensors = {
            ".weight.absmax": inner.to(torch.uint8),
            ".weight.nested_absmax": outer,
            ".weight.nested_quant_map": table,
        }
    tensors |= {
        ".weight": (codes[::2] << 4 | codes[1::2]).to(torch.uint8)[:, None],
        ".weight.quant_map": NF4_VALUES,
        ".weight.quant_state.bitsandbytes__nf4": torch.tensor(
            list(json.dumps(state).encode()), dtype=torch.uint8
        ),
    }
    return tensors, (NF4_VALUES[codes].double() * scales.repeat_interleave(64)).view(n, k)


def floats(n=24, k=40, dtype=torch.bfloat16):
    weight = torch.randn(n, k).to(dtype)
    return {".weight": weight}, weight.double()


def gptq_config(**keys):
    return {"quant_method": "gptq", "bits": 4, "group_size": 128, **keys}


def group(form="pack-quantized", inputs=None, targets=("Linear",), **weights):
    """One of compressed-tensors' `config_groups`."""
    defaults = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 64}
    return {
        "format": form,
        "targets": list(targets),
        "weights": defaults | weights,
        "input_activations": inputs and {"num_bits": 8, "dynamic": True} | inputs,
    }


def compressed_config(*groups, **keys):
    named = {f"group_{index}": each for index, each in enumerate(groups)}
    return {"quant_method": "compressed-tensors", "config_groups": named, **keys}
