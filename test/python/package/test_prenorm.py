"""RMSNorm shared between two GEMMs: `matmul_prenorm`, and epilogues that reduce an operand."""

import pytest
import torch
import torch.nn.functional as F
from support import DEVICE, draw

import qgemm

K, EPS = 256, 1e-5


def normalize(y, sums):
    return y * torch.rsqrt(sums.sum(-1, keepdim=True) / K + EPS)


def gate(y, sums):
    return F.glu(normalize(y, sums))


@pytest.mark.parametrize(
    ("width", "blocks", "axes"), [(K, 4, (2, 3)), (96, 3, (1,)), (64, 1, (70,)), (100, 1, ())]
)
def test_gives_the_scaled_row_the_sum_and_its_squares(width, blocks, axes):
    weight = qgemm.quantize_weight(draw(width, K), "w4a16", batch_invariant=True)
    x, residual, gain = draw(*axes, K), draw(*axes, width), draw(width)
    scaled, h, sums = qgemm.matmul_prenorm(x, weight, residual, gain)
    assert torch.equal(h, qgemm.matmul(x, weight) + residual)
    assert torch.equal(scaled, h * gain)
    torch.testing.assert_close(sums, h.float().square().unflatten(-1, (blocks, -1)).sum(-1))


@pytest.mark.parametrize(
    ("scheme", "bound"), [("w4a16", 1e-2), ("fp8-block", 6e-2), ("w4a8-channel", 3e-2)]
)
def test_two_gemms_make_a_norm(scheme, bound):
    first, second = (qgemm.quantize_weight(draw(K, K) / 16, scheme) for _ in range(2))
    (x, residual), gain = draw(2, 5, K), draw(K)
    a, h, sums = qgemm.matmul_prenorm(x, first, residual, gain, quantize_for=second)
    assert isinstance(a, torch.Tensor if scheme == "w4a16" else qgemm.Quantized)
    found = qgemm.matmul(a, second, epilogue=gate, operands=(sums,))
    expected = F.glu(F.rms_norm(h.float(), (K,), gain.float(), EPS) @ second.dequantize().T)
    assert (found - expected).norm() < bound * expected.norm()


def test_a_row_does_not_depend_on_its_batch():
    weight = qgemm.quantize_weight(draw(K, K), "w4a16", batch_invariant=True)
    (x, residual), gain = draw(2, 130, K), draw(K)

    def forward(m):
        a, _, sums = qgemm.matmul_prenorm(x[:m], weight, residual[:m], gain)
        return sums[0], qgemm.matmul(a, weight, epilogue=normalize, operands=(sums,))[0]

    torch.testing.assert_close(forward(1), forward(130), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(2, 3, 40), (6, 300), (3, 7), (5,), (2, 3, 1)])
@pytest.mark.parametrize("reduce", [torch.sum, torch.mean, torch.amax])
def test_an_epilogue_reduces_an_operand(shape, reduce):
    weight = qgemm.quantize_weight(draw(32, K) / 16, "w4a16", batch_invariant=True)
    x, terms = draw(2, 3, K), draw(*shape).float()
    found = qgemm.matmul(
        x, weight, epilogue=lambda y, t: y + reduce(t, dim=-1, keepdim=True), operands=(terms,)
    )
    reduced = reduce(terms, dim=-1, keepdim=True)
    expected = qgemm.matmul(x, weight) + (reduced.view(2, 3, 1) if shape[0] == 6 else reduced)
    torch.testing.assert_close(found, expected.bfloat16())


@pytest.mark.parametrize("grouping", ["masked", "ragged"])
def test_experts_reduce_an_operand(grouping):
    weight = qgemm.quantize_weight(draw(2, 32, K), "w4a16", batch_invariant=True)
    axes = (2, 4) if grouping == "masked" else (8,)
    x, sums = draw(*axes, K), draw(*axes, 6).float().square()
    rows = {"groups": torch.tensor([4, 4], dtype=torch.int32, device=DEVICE), "grouping": grouping}
    found = qgemm.matmul(x, weight, epilogue=normalize, operands=(sums,), **rows)
    torch.testing.assert_close(found, normalize(qgemm.matmul(x, weight, **rows), sums).bfloat16())


def make_forward():
    weight, gain = qgemm.quantize_weight(draw(K, K), "fp8-block"), draw(K)

    def forward(x, residual):
        a, h, sums = qgemm.matmul_prenorm(x, weight, residual, gain, quantize_for=weight)
        return qgemm.matmul(a, weight, epilogue=gate, operands=(sums,)), h

    return forward


def test_compiles():
    forward, backend = make_forward(), "inductor" if DEVICE == "cuda" else "aot_eager"
    compiled = torch.compile(forward, fullgraph=True, dynamic=True, backend=backend)
    for m, stance in ((5, "default"), (3, "fail_on_recompile")):
        inputs = draw(m, K), draw(m, K)
        with torch.compiler.set_stance(stance):
            torch.testing.assert_close(compiled(*inputs), forward(*inputs), rtol=0, atol=0)


@pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
def test_is_captured_in_a_graph():
    forward, inputs, graph = make_forward(), draw(2, 5, K), torch.cuda.CUDAGraph()
    forward(*inputs)
    with torch.cuda.graph(graph):
        found = forward(*inputs)
    inputs.copy_(draw(2, 5, K))
    graph.replay()
    torch.testing.assert_close(found, forward(*inputs), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("epilogue", "cause"),
    [
        (lambda y, s: y * y.sum(-1, keepdim=True), "'sum', except of an operand"),
        (lambda y, s: y * s.square().mean(-1, keepdim=True), "'mean', except of an operand"),
        (lambda y, s: y * s.sum(-1), "except with dim=-1 and keepdim=True"),
        (lambda y, s: y * s.amax(0, keepdim=True), "except with dim=-1 and keepdim=True"),
    ],
)
def test_other_reductions_are_refused(epilogue, cause):
    weight = qgemm.quantize_weight(draw(32, K), "w4a16")
    with pytest.raises(qgemm.UnsupportedError, match=cause):
        qgemm.matmul(draw(3, K), weight, epilogue=epilogue, operands=(draw(3, 4),))


@pytest.mark.parametrize(
    ("stack", "change", "kind", "cause"),
    [
        ((), lambda r, g: (r[:1], g), ValueError, r"residual has shape \[1, 32\]"),
        ((), lambda r, g: (r.half(), g), TypeError, "residual is torch.float16"),
        ((), lambda r, g: (r, g[1:]), ValueError, r"gain has shape \[31\]"),
        ((), lambda r, g: (r, g.double()), TypeError, "gain is torch.float64"),
        ((2,), lambda r, g: (r, g), ValueError, "no weight that has experts"),
    ],
)
def test_bad_input_is_named(stack, change, kind, cause):
    weight = qgemm.quantize_weight(draw(*stack, 32, K), "w4a16")
    with pytest.raises(kind, match=cause):
        qgemm.matmul_prenorm(draw(3, K), weight, *change(draw(3, 32), draw(32)))
