"""What the tests share."""

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
E4M3 = torch.float8_e4m3fn
# The loosest bound of any product.
BOUND = 8e-3


def draw(*shape):
    return torch.randn(shape).bfloat16().to(DEVICE)


def error_of(found, expected):
    found, expected = found.detach().cpu().double(), expected.detach().cpu().double()
    assert found.shape == expected.shape
    return float((found - expected).norm() / expected.norm())


def values_of(quantized):
    codes, scale = quantized[:2]
    return codes.float() * scale.float().repeat_interleave(codes.shape[-1] // scale.shape[-1], -1)
