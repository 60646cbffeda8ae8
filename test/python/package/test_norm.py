"""`rms_norm` beside Llama's in Transformers."""

import pytest
import torch
from support import DEVICE, draw
from transformers.models.llama.modeling_llama import LlamaRMSNorm

import qgemm

K, EPS = 256, 1e-2


def make_norm(width=K, dtype=torch.bfloat16):
    norm = LlamaRMSNorm(width, EPS).to(DEVICE, dtype).requires_grad_(False)
    norm.weight.copy_(draw(width))
    return norm


def assert_rounds_alike(found, expected):
    """The sum's order may tip a rounding, but seldom."""
    torch.testing.assert_close(found, expected, rtol=2 * torch.finfo(found.dtype).eps, atol=1e-6)
    assert (found != expected).sum() <= 0.01 * found.numel()


@pytest.mark.parametrize(
    ("dtype", "width"), [(torch.bfloat16, K), (torch.float16, 2880), (torch.bfloat16, 100)]
)
def test_matches_llama(dtype, width):
    norm, (x, residual) = make_norm(width, dtype), draw(2, 2, 3, width).to(dtype)
    assert_rounds_alike(qgemm.rms_norm(x, norm.weight, EPS), norm(x))
    normed, added = qgemm.rms_norm(x, norm.weight, EPS, residual)
    assert torch.equal(added, x + residual)
    assert_rounds_alike(normed, norm(added))


@pytest.mark.parametrize("scheme", ["w4a16", "fp8-block", "fp8", "w4a8-channel"])
def test_quantises_as_the_weight_needs(scheme):
    weight, gain, (x, residual) = qgemm.quantize_weight(draw(16, K), scheme), draw(K), draw(2, 3, K)
    a, added = qgemm.rms_norm(x, gain, EPS, residual, quantize_for=weight)
    assert isinstance(a, torch.Tensor if scheme == "w4a16" else qgemm.Quantized)
    assert torch.equal(added, x + residual)
    expected = qgemm.QuantLinear(weight)(qgemm.rms_norm(added, gain, EPS))
    assert torch.equal(qgemm.matmul(a, weight), expected)


def test_works_in_place():
    gain, (x, residual) = draw(K), draw(2, 3, K)
    expected = qgemm.rms_norm(x, gain, EPS, residual)
    qgemm.rms_norm(x, gain, EPS, residual, out=x, residual_out=residual)
    assert torch.equal(x, expected[0]) and torch.equal(residual, expected[1])


def test_compiles():
    weight, gain = qgemm.quantize_weight(draw(16, K), "fp8-block"), draw(K)

    def forward(x, residual):
        a, residual = qgemm.rms_norm(x, gain, EPS, residual, quantize_for=weight)
        return qgemm.matmul(a, weight), residual

    backend = "inductor" if DEVICE == "cuda" else "aot_eager"
    compiled = torch.compile(forward, fullgraph=True, dynamic=True, backend=backend)
    for m, stance in ((5, "default"), (3, "fail_on_recompile")):
        inputs = draw(m, K), draw(m, K)
        with torch.compiler.set_stance(stance):
            torch.testing.assert_close(compiled(*inputs), forward(*inputs), rtol=0, atol=0)


def test_no_gradient_is_cut():
    with pytest.raises(RuntimeError, match="has a derivative only"):
        qgemm.rms_norm(draw(2, K), torch.nn.Parameter(draw(K)), EPS).sum().backward()


@pytest.mark.parametrize(
    ("call", "kind", "cause"),
    [
        (lambda x, w: qgemm.rms_norm(x.float(), w, EPS), TypeError, "input is torch.float32"),
        (lambda x, w: qgemm.rms_norm(x, w[1:], EPS), ValueError, r"weight has shape \[255\]"),
        (lambda x, w: qgemm.rms_norm(x, w, -1.0), ValueError, "eps is -1"),
        (lambda x, w: qgemm.rms_norm(x, w, EPS, x[:1]), ValueError, "residual has shape"),
        (lambda x, w: qgemm.rms_norm(x, w, EPS, residual_out=x), ValueError, "no residual"),
        (
            lambda x, w: qgemm.rms_norm(x, w, EPS, quantize_for=qgemm.quantize_weight(x.T, "fp8")),
            ValueError,
            "256 columns, but quantize_for takes 16",
        ),
    ],
)
def test_bad_input_is_named(call, kind, cause):
    with pytest.raises(kind, match=cause):
        call(draw(16, K), draw(K))
